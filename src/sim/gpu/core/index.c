/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finding memory by address. Each runtime has a tree of its own, since several can pin one page.
 * Benchmarks subtract the cost of a query, so a thread that repeats one takes no lock.
 */
#include "core.h"

struct gap {
	uintptr_t base;
	size_t size;
};

struct recent {
	uint64_t generation;
	struct sim_memory hits[2]; /* a send buffer and a receive buffer */
	struct gap gaps[HMEM_RUNTIME_COUNT];
	unsigned older;
};

static RB_HEAD(allocations, sim_allocation) trees[HMEM_RUNTIME_COUNT];
static _Atomic uint64_t generation; /* changes with any tree */
static HMEM_THREAD_LOCAL struct recent recent;

/* Ranges that overlap are equal. */
static int compare_ranges(const struct sim_allocation *a, const struct sim_allocation *b)
{
	const struct sim_memory *x = &a->memory;
	const struct sim_memory *y = &b->memory;

	return x->base >= y->base ? x->base - y->base >= y->size : -(y->base - x->base >= x->size);
}

HMEM_TREE(allocations, sim_allocation, link, compare_ranges)

static struct sim_allocation *at_or_after(enum hmem_runtime_id runtime, uintptr_t addr)
{
	struct sim_allocation key = { .memory = { .base = addr, .size = 1 } };

	return RB_NFIND(allocations, &trees[runtime], &key);
}

struct sim_allocation *sim_first_in(enum hmem_runtime_id runtime, uintptr_t addr, size_t len)
{
	struct sim_allocation *found = at_or_after(runtime, addr);

	return found && (found->memory.base <= addr || found->memory.base - addr < len) ? found :
											  NULL;
}

struct sim_allocation *sim_lookup(enum hmem_runtime_id runtime, uintptr_t addr)
{
	return sim_first_in(runtime, addr, 1);
}

struct sim_allocation *sim_lookup_any(uintptr_t addr)
{
	struct sim_allocation *found = NULL;

	for (enum hmem_runtime_id id = 0; id < HMEM_RUNTIME_COUNT && !found; id++)
		found = sim_lookup(id, addr);
	return found;
}

static bool is_pinned(const struct sim_allocation *allocation)
{
	return allocation->memory.kind == SIMGPU_PINNED_HOST;
}

void sim_index_add(struct sim_allocation *allocation)
{
	RB_INSERT(allocations, &trees[allocation->memory.runtime], allocation);
	if (is_pinned(allocation))
		sim_state.pinned_host_bytes += allocation->memory.size;
	generation++;
}

void sim_index_remove(struct sim_allocation *allocation)
{
	sim_copies_land(allocation->memory.base, allocation->memory.size);
	RB_REMOVE(allocations, &trees[allocation->memory.runtime], allocation);
	if (is_pinned(allocation))
		sim_state.pinned_host_bytes -= allocation->memory.size;
	generation++;
}

static struct gap gap_before(enum hmem_runtime_id runtime, struct sim_allocation *next)
{
	const struct sim_allocation *previous = next ? RB_PREV(allocations, &trees[runtime], next) :
						       RB_MAX(allocations, &trees[runtime]);
	const uintptr_t base = previous ? previous->memory.base + previous->memory.size : 0;

	return (struct gap){ base, (next ? next->memory.base : UINTPTR_MAX) - base };
}

static HMEM_OUT_OF_LINE const struct sim_memory *search(enum hmem_runtime_id runtime,
							uintptr_t addr)
{
	struct sim_memory *hit = NULL;
	struct sim_allocation *next;

	sim_lock();
	if (recent.generation != generation)
		recent = (struct recent){ .generation = generation };
	next = at_or_after(runtime, addr);
	if (next && next->memory.base <= addr) {
		hit = &recent.hits[recent.older++ % HMEM_COUNT(recent.hits)];
		*hit = next->memory;
	} else {
		recent.gaps[runtime] = gap_before(runtime, next);
	}
	sim_unlock();
	return hit;
}

const struct sim_memory *sim_find(enum hmem_runtime_id runtime, uintptr_t addr)
{
	if (HMEM_LIKELY(recent.generation ==
			atomic_load_explicit(&generation, memory_order_acquire))) {
		for (size_t i = 0; i < HMEM_COUNT(recent.hits); i++) {
			const struct sim_memory *hit = &recent.hits[i];

			if (addr - hit->base < hit->size && hit->runtime == runtime)
				return hit;
		}
		if (addr - recent.gaps[runtime].base < recent.gaps[runtime].size)
			return NULL;
	}
	return search(runtime, addr);
}

size_t sim_free_bytes(enum hmem_runtime_id runtime)
{
	struct sim_allocation *allocation;
	size_t used = 0;

	sim_lock();
	RB_FOREACH(allocation, allocations, &trees[runtime])
		if (allocation->block->backing == SIM_IN_FILE)
			used += sim_footprint(allocation->memory.size);
	sim_unlock();
	return SIM_MEMORY_SIZE - used;
}

void sim_set_ordered(enum hmem_runtime_id runtime, uintptr_t addr, bool ordered)
{
	struct sim_allocation *allocation;

	sim_lock();
	allocation = sim_lookup(runtime, addr);
	if (allocation && allocation->memory.ordered != ordered) {
		sim_copies_land(allocation->memory.base, allocation->memory.size);
		allocation->memory.ordered = ordered;
		generation++;
	}
	sim_unlock();
}

static bool is_mapping(const struct sim_memory *memory)
{
	return memory && (memory->kind == SIMGPU_VMM || memory->kind == SIMGPU_VMM_ON_HOST);
}

bool sim_covers(enum hmem_runtime_id runtime, uintptr_t addr, size_t len)
{
	const struct sim_memory *memory = sim_find(runtime, addr);

	while (memory && !hmem_within(addr, len, memory->base, memory->size)) {
		const uintptr_t end = memory->base + memory->size;

		if (!is_mapping(memory))
			return false;
		len -= end - addr;
		addr = end;
		memory = sim_find(runtime, addr);
		if (!is_mapping(memory))
			return false;
	}
	return memory != NULL;
}
