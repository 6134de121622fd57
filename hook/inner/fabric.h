/* SPDX-License-Identifier: BSD-2-Clause */
/* The state of a wrapped fabric, and the calls that the hook makes on the provider's. */
#ifndef HMEM_HOOK_INNER_FABRIC_H
#define HMEM_HOOK_INNER_FABRIC_H

#include "inner/wrapper.h"

struct hmem_peer_ops;

struct hmem_fabric {
	struct hmem_object object;
	const struct fi_provider *provider;   /* The one that opened the inner fabric. */
	const struct hmem_peer_ops *peer_ops; /* For its domains. */
	struct fid *_Atomic leftover; /* A trial object of the hook's that would not close. */
	bool passes_through; /* It turned out to be a provider's own, so nothing on it is wrapped.
			      */
};

/* Calls fi_domain2() on the provider's fabric. Any fabric that this opens is left unhooked. */
int hmem_open_inner_domain(struct hmem_fabric *fabric, struct fi_info *info,
			   struct fid_domain **domain, uint64_t flags, void *context);

/* Closes a trial object, or else keeps it for hmem_fabric_close_leftover(). */
void hmem_fabric_discard(struct hmem_fabric *fabric, struct fid *trial);

/* Tries again to close such an object. Call it before closing anything that it could hold open. */
void hmem_fabric_close_leftover(struct hmem_fabric *fabric);

#endif
