/* SPDX-License-Identifier: BSD-2-Clause */
#include "hmem/regions.h"

/* Providers that cache give one descriptor to several registrations. */
static int compare_regions(const struct hmem_region *a, const struct hmem_region *b)
{
	const int order = hmem_compare((uintptr_t)a->desc, (uintptr_t)b->desc);

	return order ? order : hmem_compare((uintptr_t)a, (uintptr_t)b);
}

HMEM_TREE(hmem_region_tree, hmem_region, node, compare_regions)

void hmem_regions_add(struct hmem_regions *regions, struct hmem_region *region)
{
	hmem_lock(&regions->lock);
	RB_INSERT(hmem_region_tree, &regions->tree, region);
	regions->count++;
	hmem_unlock(&regions->lock);
}

void hmem_regions_remove(struct hmem_regions *regions, struct hmem_region *region)
{
	hmem_lock(&regions->lock);
	RB_REMOVE(hmem_region_tree, &regions->tree, region);
	regions->count--;
	hmem_unlock(&regions->lock);
}

static struct hmem_region *first_with(struct hmem_regions *regions, const void *desc)
{
	struct hmem_region *first = NULL;

	for (struct hmem_region *region = RB_ROOT(&regions->tree); region;) {
		if (region->desc == desc)
			first = region;
		region = (uintptr_t)region->desc < (uintptr_t)desc ? RB_RIGHT(region, node) :
								     RB_LEFT(region, node);
	}
	return first;
}

bool hmem_regions_desc_is_valid(struct hmem_regions *regions, const void *desc,
				const struct hmem_memory *memory, uintptr_t addr, size_t len)
{
	bool valid = false;

	hmem_lock(&regions->lock);
	for (struct hmem_region *region = first_with(regions, desc);
	     !valid && region && region->desc == desc;
	     region = RB_NEXT(hmem_region_tree, &regions->tree, region))
		valid = hmem_within(addr, len, region->start, region->len) &&
			(!region->has_id || region->id == memory->id);
	hmem_unlock(&regions->lock);
	return valid;
}
