/* SPDX-License-Identifier: BSD-2-Clause */
/* Allocators that keep physical memory across a free: slabs cut into slices, and recycling. */
#include <stdlib.h>

#include "core.h"

#define SLAB_SIZE (32 * HMEM_MIB)

enum {
	MOST_PARKED = 64
};

struct sim_slab {
	LIST_ENTRY(sim_slab) link;
	enum hmem_runtime_id runtime;
	int device;
	uintptr_t base;
	struct sim_block *block;
	struct sim_space space;
	size_t slices;
};

static LIST_HEAD(, sim_slab) slabs;
static LIST_HEAD(, sim_allocation) parked;
static unsigned parked_count;

static void destroy_slab(struct sim_slab *slab)
{
	LIST_REMOVE(slab, link);
	if (slab->base)
		sim_addresses_give(slab->base, slab->block->size);
	if (slab->block)
		sim_block_release(slab->block);
	sim_space_clear(&slab->space);
	free(slab);
}

static struct sim_slab *create_slab(const struct sim_memory *wanted)
{
	const size_t size = hmem_align_up(wanted->size, SLAB_SIZE);
	struct sim_slab *slab = calloc(1, sizeof(*slab));

	if (!slab)
		return NULL;
	LIST_INSERT_HEAD(&slabs, slab, link);
	slab->runtime = wanted->runtime;
	slab->device = wanted->device;
	slab->block = sim_block_in_file(size);
	slab->base = slab->block ? sim_addresses_take(size) : 0;
	if (!slab->base) {
		destroy_slab(slab);
		return NULL;
	}
	sim_space_give(&slab->space, slab->base, size);
	return slab;
}

static uintptr_t cut_slice(struct sim_slab *slab, const struct sim_memory *wanted)
{
	const uintptr_t base = sim_space_take(&slab->space, sim_footprint(wanted->size), 1);
	struct sim_allocation *slice = base ? sim_place(wanted, slab->block, base) : NULL;

	if (!slice)
		return 0;
	slice->slab = slab;
	slice->offset = base - slab->base;
	slice->memory.outer_base = slab->base;
	slice->memory.outer_size = slab->block->size;
	slice->memory.outer_id = slab->block->id;
	slab->slices++;
	return base;
}

uintptr_t sim_alloc_slice(const struct sim_memory *wanted)
{
	struct sim_slab *slab;
	uintptr_t base = 0;

	if (!wanted->size || wanted->size > SIM_MEMORY_SIZE)
		return 0;
	sim_lock();
	LIST_FOREACH(slab, &slabs, link)
		if (slab->runtime == wanted->runtime && slab->device == wanted->device &&
		    (base = cut_slice(slab, wanted)))
			break;
	if (!base && (slab = create_slab(wanted)))
		base = cut_slice(slab, wanted);
	sim_unlock();
	return base;
}

/* By default a stream-ordered pool gives back what it does not use. A driver's own pool stays. */
void sim_slab_give(struct sim_allocation *slice)
{
	struct sim_slab *slab = slice->slab;

	if (!sim_state.switches.fresh_addresses)
		sim_space_give(&slab->space, slice->memory.base, sim_footprint(slice->memory.size));
	if (!--slab->slices && slice->memory.kind == SIMGPU_POOL)
		destroy_slab(slab);
}

static void unpark(struct sim_allocation *allocation)
{
	LIST_REMOVE(allocation, parked_link);
	parked_count--;
}

bool sim_park(enum hmem_runtime_id runtime, uintptr_t base)
{
	struct sim_allocation *allocation;
	bool found;

	sim_lock();
	allocation = sim_lookup(runtime, base);
	found = allocation && allocation->memory.base == base;
	if (found && allocation->addresses && parked_count < MOST_PARKED &&
	    !sim_state.switches.fresh_addresses) {
		sim_index_remove(allocation);
		LIST_INSERT_HEAD(&parked, allocation, parked_link);
		parked_count++;
	} else if (found) {
		sim_free(runtime, base);
	}
	sim_unlock();
	return found;
}

static bool suits(const struct sim_allocation *allocation, const struct sim_memory *wanted)
{
	const struct sim_memory *memory = &allocation->memory;

	return memory->runtime == wanted->runtime && memory->kind == wanted->kind &&
	       memory->device == wanted->device && wanted->size <= allocation->block->size &&
	       wanted->size >= allocation->block->size / 4;
}

uintptr_t sim_alloc_recycled(const struct sim_memory *wanted)
{
	struct sim_allocation *allocation;
	uintptr_t base = 0;

	sim_lock();
	LIST_FOREACH(allocation, &parked, parked_link)
		if (wanted->size && suits(allocation, wanted))
			break;
	if (allocation) {
		unpark(allocation);
		allocation->memory.size = wanted->size;
		allocation->memory.owner = wanted->owner;
		sim_index_add(allocation);
		base = allocation->memory.base;
	}
	sim_unlock();
	return base ? base : sim_alloc(wanted);
}

void sim_pools_drop(enum hmem_runtime_id runtime)
{
	struct sim_allocation *allocation;
	struct sim_allocation *next_allocation;
	struct sim_slab *slab;
	struct sim_slab *next_slab;

	LIST_FOREACH_SAFE(allocation, &parked, parked_link, next_allocation) {
		if (allocation->memory.runtime == runtime) {
			unpark(allocation);
			sim_discard(allocation);
		}
	}
	LIST_FOREACH_SAFE(slab, &slabs, link, next_slab)
		if (slab->runtime == runtime && !slab->slices)
			destroy_slab(slab);
}
