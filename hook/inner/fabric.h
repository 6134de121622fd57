/* SPDX-License-Identifier: BSD-2-Clause */
/* The state of a wrapped fabric, and the calls that the hook makes on the provider's. */
#ifndef HMEM_HOOK_INNER_FABRIC_H
#define HMEM_HOOK_INNER_FABRIC_H

#include "inner/wrapper.h"

struct hmem_peer_ops;

struct hmem_fabric {
	struct hmem_object object;
	const struct fi_provider *provider; /* The provider that opened the inner fabric. */
	/* The callbacks that its domains use to reach hook/peer. */
	const struct hmem_peer_ops *peer_ops;
	/* An object that the hook opened as a trial, and that the provider would not close. */
	struct fid *_Atomic leftover;
	/* A provider opened this fabric for its own use, so nothing on it is wrapped. */
	bool passes_through;
};

/* Calls fi_domain2() on the provider's fabric. Any fabric that this opens is left unhooked. */
int hmem_open_inner_domain(struct hmem_fabric *fabric, struct fi_info *info,
			   struct fid_domain **domain, uint64_t flags, void *context);

/* Closes a trial object. If that fails, it keeps the object for hmem_fabric_close_leftover(). */
void hmem_fabric_discard(struct hmem_fabric *fabric, struct fid *trial);

/* Tries again to close a trial object. Call it before closing anything that one could keep open. */
void hmem_fabric_close_leftover(struct hmem_fabric *fabric);

#endif
