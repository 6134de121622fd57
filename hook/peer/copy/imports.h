/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The neighbours' allocations that are open here, since opening one costs far more than a copy.
 * Each may keep memory that its owner has freed, so they are few, and closed soon after their use.
 */
#ifndef HMEM_HOOK_PEER_COPY_IMPORTS_H
#define HMEM_HOOK_PEER_COPY_IMPORTS_H

#include "copier.h"

#define HMEM_MOST_IMPORTS 64
#define HMEM_MOST_IMPORTED_BYTES HMEM_GIB
#define HMEM_IMPORT_IDLE_MS 2000

struct hmem_imports {
	TAILQ_HEAD(hmem_import_list, hmem_kept_import) by_use; /* the longest idle first */
	unsigned count;
};

void hmem_imports_init(struct hmem_imports *imports);

/*
 * The open mapping of exactly this allocation, for copies to `near`, or NULL. Closes any that the
 * description shows to be out of date. The result is good until the next call here.
 */
const struct hmem_import *hmem_imports_find(struct hmem_imports *imports,
					    const struct hmem_neighbour *owner,
					    const struct hmem_far_memory *far,
					    const struct hmem_memory *near);

/* Once the above has found none. */
int hmem_imports_open(struct hmem_imports *imports, const struct hmem_neighbour *owner,
		      const struct hmem_far_memory *far, const struct hmem_memory *near,
		      const struct hmem_import **import);

/* Closes the mappings of this owner that overlap this allocation. NULL for either means any. */
void hmem_imports_close(struct hmem_imports *imports, const struct hmem_neighbour *owner,
			const struct hmem_far_memory *far);

void hmem_imports_sweep(struct hmem_imports *imports);

#endif
