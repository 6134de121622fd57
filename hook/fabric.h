/* SPDX-License-Identifier: BSD-2-Clause */
/* The wrapped fabric. */
#ifndef HMEM_HOOK_FABRIC_H
#define HMEM_HOOK_FABRIC_H

#include "object/object.h"

struct hmem_fabric {
	struct hmem_object object;
	const struct fi_provider *provider; /* the one that opened the inner fabric */
	struct fid *_Atomic leftover;	    /* a trial object of ours that would not close */
	bool passes_through; /* it turned out to be a provider's own, so nothing on it is wrapped */
};

/* fi_domain2() on the provider's fabric. Any fabric that this opens is left unhooked. */
int hmem_open_inner_domain(struct hmem_fabric *fabric, struct fi_info *info,
			   struct fid_domain **domain, uint64_t flags, void *context);

/* Closes a trial object, or else keeps it to try again before anything that it could hold open. */
void hmem_fabric_discard(struct hmem_fabric *fabric, struct fid *trial);
void hmem_fabric_close_leftover(struct hmem_fabric *fabric);

/* The provider's fabric() entry. A failure makes libfabric go on without the hook. */
int hmem_fabric_wrap(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context);

#endif
