/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The callbacks by which the MR cache and the bounce pool register memory, so that they need not
 * know the domain or its MR mode.
 */
#ifndef HMEM_MR_OPS_H
#define HMEM_MR_OPS_H

#include "hmem/device.h"

struct hmem_own_mr; /* Only the code that implements the callbacks looks inside this. */

struct hmem_registration {
	struct hmem_own_mr *mr; /* This is NULL if nothing is registered. */
	void *desc;
};

/* The errors by which open() itself declines to register memory. No provider returns them. */
enum {
	HMEM_ERROR_UNORDERED = -(FI_ERRNO_OFFSET + 1000),
	HMEM_ERROR_MAPPINGS = -(FI_ERRNO_OFFSET + 1001)
};

/* Both callbacks may block, so the caller must not hold a struct hmem_lock. */
struct hmem_mr_ops {
	/*
	 * Registers a range for local access. `memory` is NULL for host memory. A failure leaves
	 * `registration` empty.
	 */
	int (*open)(struct hmem_mr_ops *mr_ops, const struct hmem_memory *memory, uintptr_t addr,
		    size_t len, struct hmem_registration *registration);
	/* Closes a registration that open() made. */
	void (*close)(struct hmem_mr_ops *mr_ops, const struct hmem_registration *registration);
};

/* Returns whether closing other registrations might cure this failure of open(). */
static inline bool hmem_is_lack_of_room(int error)
{
	return error == -FI_ENOMEM || error == -FI_ENOSPC || error == -FI_ENOBUFS ||
	       error == -FI_EAGAIN || error == -FI_EMFILE || error == -FI_ENOKEY ||
	       error == -FI_EALREADY || error == -FI_EBUSY;
}

#endif
