/* SPDX-License-Identifier: BSD-2-Clause */
/* Asking the provider for FI_HMEM on the application's behalf, and learning what it can do. */
#ifndef HMEM_HOOK_TERMS_H
#define HMEM_HOOK_TERMS_H

#include "fabric.h"
#include "hmem/engine.h"

struct hmem_terms {
	bool asked;   /* the application's info has FI_HMEM, perhaps only thanks to our preload */
	bool enabled; /* the provider's will */
	bool needs_mr_hmem;
	bool cooperates; /* so the hook itself needs RMA, and calls the provider from its thread */
	size_t inject_size; /* what the provider allows with FI_HMEM */
};

/* Settles only whether FI_HMEM that the application asked for is real. */
int hmem_terms_as_asked(struct hmem_fabric *fabric, const struct fi_info *info,
			struct hmem_terms *terms);

/* The terms for a domain. May open and close a trial one. */
int hmem_terms_negotiate(struct hmem_fabric *fabric, struct fi_info *info,
			 const struct hmem_settings *settings, struct hmem_terms *terms,
			 struct hmem_abilities *abilities);

/* The info to give the provider: `info` itself, or a copy. Release it with hmem_terms_free(). */
int hmem_terms_apply(const struct hmem_terms *terms, struct fi_info *info, struct fi_info **inner);
void hmem_terms_free(const struct fi_info *info, struct fi_info *inner);

/* The same for the attributes of a context, in place. */
void hmem_terms_apply_tx(const struct hmem_terms *terms, struct fi_tx_attr *attr);
void hmem_terms_apply_rx(const struct hmem_terms *terms, struct fi_rx_attr *attr);

/* fi_domain2() on the provider's fabric, with nested fabrics kept unhooked. */
int hmem_open_inner_domain(struct hmem_fabric *fabric, struct fi_info *info,
			   struct fid_domain **domain, uint64_t flags, void *context);

#endif
