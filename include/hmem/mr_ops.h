/* SPDX-License-Identifier: BSD-2-Clause */
/* How the engine registers memory without knowing the domain or its MR mode. */
#ifndef HMEM_MR_OPS_H
#define HMEM_MR_OPS_H

#include "hmem/device.h"

struct hmem_own_mr; /* the `mr_ops`'s own */

struct hmem_registration {
	struct hmem_own_mr *mr; /* NULL if there is none */
	void *desc;
};

/* Failures of open() that are the `mr_ops`'s own verdict, and not the provider's. */
enum {
	HMEM_ERROR_UNORDERED = -(FI_ERRNO_OFFSET + 1000),
	HMEM_ERROR_MAPPINGS = -(FI_ERRNO_OFFSET + 1001)
};

/* Both calls may block, and run under no struct hmem_lock. Only local access is asked for. */
struct hmem_mr_ops {
	/* `memory` is NULL for host memory. On failure, leaves `registration` empty. */
	int (*open)(struct hmem_mr_ops *mr_ops, const struct hmem_memory *memory, uintptr_t addr,
		    size_t len, struct hmem_registration *registration);
	void (*close)(struct hmem_mr_ops *mr_ops, const struct hmem_registration *registration);
};

/* Whether closing other registrations might cure this failure of open(). */
static inline bool hmem_is_lack_of_room(int error)
{
	return error == -FI_ENOMEM || error == -FI_ENOSPC || error == -FI_ENOBUFS ||
	       error == -FI_EAGAIN || error == -FI_EMFILE || error == -FI_ENOKEY ||
	       error == -FI_EALREADY || error == -FI_EBUSY;
}

#endif
