/* SPDX-License-Identifier: BSD-2-Clause */
/* The application's own registrations of device memory, so that we can check its descriptors. */
#ifndef HMEM_REGIONS_H
#define HMEM_REGIONS_H

#include "hmem/device.h"
#include "hmem/lock.h"

/* Owned by the caller, who fills in the fields before `node`. */
struct hmem_region {
	const void *desc;
	uintptr_t start;
	size_t len;
	uint64_t id; /* of the allocation at `start` when it was registered */
	bool has_id; /* if not, the application alone knows when the region goes stale */
	RB_ENTRY(hmem_region) node;
};

/* Starts zeroed. */
struct hmem_regions {
	atomic_size_t count;
	struct hmem_lock lock; /* guards the tree; nothing is taken under it */
	RB_HEAD(hmem_region_tree, hmem_region) tree;
};

void hmem_regions_add(struct hmem_regions *regions, struct hmem_region *region);
void hmem_regions_remove(struct hmem_regions *regions, struct hmem_region *region);

/* Whether `desc` covers the buffer and was registered for the allocation that is there now. */
bool hmem_regions_desc_is_valid(struct hmem_regions *regions, const void *desc,
				const struct hmem_memory *memory, uintptr_t addr, size_t len);

#endif
