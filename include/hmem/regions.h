/* SPDX-License-Identifier: BSD-2-Clause */
/* The application's own registrations of device memory, kept in order to check its descriptors. */
#ifndef HMEM_REGIONS_H
#define HMEM_REGIONS_H

#include "hmem/device.h"
#include "hmem/lock.h"

/* One registered range. The caller owns it, and fills in the fields before `node`. */
struct hmem_region {
	const void *desc;
	uintptr_t start;
	size_t len;
	uint64_t id; /* The id that the allocation at `start` had when it was registered. */
	bool has_id; /* If this is false, only the application knows when the region goes stale. */
	RB_ENTRY(hmem_region) node;
};

/* The regions of one domain. A zeroed structure is an empty set. */
struct hmem_regions {
	atomic_size_t count;
	struct hmem_lock lock; /* This guards the tree. No other lock is taken under it. */
	RB_HEAD(hmem_region_tree, hmem_region) tree;
};

/* Adds a region, which must stay valid until it is removed. */
void hmem_regions_add(struct hmem_regions *regions, struct hmem_region *region);

/* Removes a region that was added. It does not free it. */
void hmem_regions_remove(struct hmem_regions *regions, struct hmem_region *region);

/* Returns whether `desc` covers the buffer and was registered for the allocation now there. */
bool hmem_regions_desc_is_valid(struct hmem_regions *regions, const void *desc,
				const struct hmem_memory *memory, uintptr_t addr, size_t len);

#endif
