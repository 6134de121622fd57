/* SPDX-License-Identifier: BSD-2-Clause */
/* Deciding whether to ask the provider for FI_HMEM on the application's behalf. */
#ifndef HMEM_HOOK_INNER_NEGOTIATE_H
#define HMEM_HOOK_INNER_NEGOTIATE_H

#include <rdma/fi_ext_hook_hmem.h>

#include "hmem/settings.h"
#include "inner/fabric.h"
#include "inner/info.h"
#include "inner/quirks.h"

/* What came of FI_HMEM on one domain. */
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

/* Finds out only whether FI_HMEM that the application has requested is real. Sets no `fallback`. */
int hmem_negotiate_requested(const struct hmem_fabric *fabric, const struct fi_info *info,
			     struct hmem_support *support);

/* Decides for a domain that is about to be opened. The provider sees nothing but queries. */
int hmem_negotiate(const struct hmem_fabric *fabric, const struct fi_info *info,
		   const struct hmem_settings *settings, struct hmem_quirks quirks,
		   struct hmem_support *support);

/* Records the hints of one of the program's queries, which only the preload library can see. */
void hmem_note_hints(const struct fi_info *hints);

/* Whether FI_RMA_EVENT in an info may have been asked for. Some providers add it in any case. */
bool hmem_may_want_rma_events(void);

#endif
