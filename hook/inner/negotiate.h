/* SPDX-License-Identifier: BSD-2-Clause */
/* Deciding whether to ask the provider for FI_HMEM on the application's behalf. */
#ifndef HMEM_HOOK_INNER_NEGOTIATE_H
#define HMEM_HOOK_INNER_NEGOTIATE_H

#include <rdma/fi_ext_hook_hmem.h>

#include "hmem/settings.h"
#include "inner/fabric.h"
#include "inner/info.h"
#include "inner/quirks.h"

/* The outcome of negotiating FI_HMEM for one domain. */
struct hmem_support {
	/* The application's info has FI_HMEM, though perhaps only because the preload added it. */
	bool requested;
	/* The application would have had FI_HMEM with no hook, so it looks after its own MRs. */
	bool native;
	struct hmem_inner_caps domain;
	struct hmem_inner_caps endpoints;
	/* Why each runtime's memory cannot take the direct path, if it cannot. */
	enum fi_hook_hmem_reason fallback[HMEM_RUNTIME_COUNT];
};

/*
 * Finds out whether the provider really supports an FI_HMEM that is in `info`, as the preload
 * library may have added it. It fills in all of `support` except `fallback`.
 */
int hmem_negotiate_requested(const struct hmem_fabric *fabric, const struct fi_info *info,
			     struct hmem_support *support);

/*
 * Decides whether a domain that is about to be opened gets FI_HMEM, and which runtimes' memory must
 * be staged on it. It only queries the domain's provider, and opens nothing on its fabric.
 */
int hmem_negotiate(const struct hmem_fabric *fabric, const struct fi_info *info,
		   const struct hmem_settings *settings, struct hmem_quirks quirks,
		   struct hmem_support *support);

/* Records the hints of one of the program's queries, which only the preload library can see. */
void hmem_note_hints(const struct fi_info *hints);

/*
 * Returns whether the program may have asked for FI_RMA_EVENT. The info cannot tell, because some
 * providers add that capability unasked.
 */
bool hmem_may_want_rma_events(void);

#endif
