/* SPDX-License-Identifier: BSD-2-Clause */
/* The wrapped fabric, which is where the hook attaches. */
#ifndef HMEM_HOOK_OBJECT_FABRIC_H
#define HMEM_HOOK_OBJECT_FABRIC_H

#include "inner/fabric.h"

/* Wraps the fabric in `attr`. A failure makes libfabric go on without the hook. */
int hmem_fabric_wrap(struct fi_fabric_attr *attr, const struct fi_provider *provider,
		     const struct hmem_peer_ops *peer_ops, struct fid_fabric **fabric);

#endif
