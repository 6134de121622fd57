/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The providers' own tables for fi_open_ops(). Their functions take the provider's handles, and
 * would read and write past the end of one of the hook's.
 */
#ifndef HMEM_HOOK_INNER_VENDOR_OPS_H
#define HMEM_HOOK_INNER_VENDOR_OPS_H

#include <rdma/fabric.h>

/*
 * Calls fi_open_ops() on the provider's object. A table that the hook knows is replaced by one that
 * unwraps the handles. Any other is refused, unless the application can unwrap them itself.
 */
int hmem_vendor_ops_open(struct fid *inner, const char *name, uint64_t flags, void **ops,
			 void *context);

/* Records that the application has the hook's own table, and with it the `unwrap` call. */
void hmem_vendor_ops_allow_unknown(void);

#endif
