/* SPDX-License-Identifier: BSD-2-Clause */
/* Deciding whether to ask the provider for FI_HMEM on the application's behalf. */
#ifndef HMEM_HOOK_NEGOTIATE_H
#define HMEM_HOOK_NEGOTIATE_H

#include <rdma/fi_ext_hook_hmem.h>

#include "fabric.h"
#include "hmem/settings.h"
#include "inner_info.h"
#include "quirks.h"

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

#endif
