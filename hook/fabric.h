/* SPDX-License-Identifier: BSD-2-Clause */
/* The wrapped fabric. */
#ifndef HMEM_HOOK_FABRIC_H
#define HMEM_HOOK_FABRIC_H

#include "object/object.h"

struct hmem_fabric {
	struct hmem_object object;
	bool passes_through; /* it turned out to be a provider's own, so nothing on it is wrapped */
};

/* The provider's fabric() entry. A failure makes libfabric go on without the hook. */
int hmem_fabric_wrap(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context);

#endif
