/* SPDX-License-Identifier: BSD-2-Clause */
/* Reserved addresses, and the physical memory that is mapped into them. */
#include <stdlib.h>

#include "core.h"

struct reservation {
	RB_ENTRY(reservation) link;
	uintptr_t base;
	size_t size;
	uint64_t id;
};

static RB_HEAD(reservations, reservation) reservations;

static int compare_ranges(const struct reservation *a, const struct reservation *b)
{
	return (a->base >= b->base + b->size) - (b->base >= a->base + a->size);
}

HMEM_TREE(reservations, reservation, link, compare_ranges)

static struct reservation *reservation_around(uintptr_t addr, size_t size)
{
	struct reservation key = { .base = addr, .size = 1 };
	struct reservation *found = RB_FIND(reservations, &reservations, &key);

	return found && hmem_within(addr, size, found->base, found->size) ? found : NULL;
}

static bool is_granular(size_t size)
{
	return size && size <= SIM_MEMORY_SIZE && size % SIM_GRANULE == 0;
}

uintptr_t sim_reserve(size_t size)
{
	struct reservation *reservation = is_granular(size) ? malloc(sizeof(*reservation)) : NULL;
	uintptr_t base;

	if (!reservation)
		return 0;
	sim_lock();
	base = sim_addresses_take(size);
	*reservation = (struct reservation){ .base = base, .size = size, .id = sim_new_id() };
	if (base)
		RB_INSERT(reservations, &reservations, reservation);
	else
		free(reservation);
	sim_unlock(); /* NOLINT(clang-analyzer-unix.Malloc): the tree has it */
	return base;
}

bool sim_unreserve(enum hmem_runtime_id runtime, uintptr_t base, size_t size)
{
	struct reservation *reservation;
	bool unused;

	sim_lock();
	reservation = reservation_around(base, size);
	unused = reservation && reservation->size == size && !sim_first_in(runtime, base, size);
	if (unused) {
		RB_REMOVE(reservations, &reservations, reservation);
		sim_addresses_give(base, size);
		free(reservation);
	}
	sim_unlock();
	return unused;
}

void *sim_physical_create(const struct sim_memory *wanted)
{
	struct sim_block *block;
	void *handle;

	sim_lock();
	block = is_granular(wanted->size) ? sim_block_in_file(wanted->size) : NULL;
	handle = block ? sim_object_adopt(wanted, block) : NULL;
	if (block && !handle)
		sim_block_release(block);
	sim_unlock();
	return handle;
}

void *sim_physical_retain(enum hmem_runtime_id runtime, uintptr_t addr)
{
	const struct sim_allocation *mapping;
	void *handle = NULL;

	sim_lock();
	mapping = reservation_around(addr, 1) ? sim_lookup(runtime, addr) : NULL;
	if (mapping)
		handle = sim_object_adopt(&mapping->memory, mapping->block);
	if (handle)
		mapping->block->users++;
	sim_unlock();
	return handle;
}

bool sim_physical_describe(const void *physical, struct sim_memory *memory)
{
	bool found;

	sim_lock();
	found = sim_object_block(physical, memory) != NULL;
	sim_unlock();
	return found;
}

static bool map(uintptr_t addr, size_t size, const void *physical, size_t offset)
{
	const struct reservation *reservation = reservation_around(addr, size);
	struct sim_allocation *mapping;
	struct sim_memory wanted;
	struct sim_block *block = sim_object_block(physical, &wanted);

	if (!reservation || !block || !hmem_within(offset, size, 0, block->size) ||
	    sim_first_in(wanted.runtime, addr, size))
		return false;
	wanted.size = size;
	mapping = sim_place(&wanted, block, addr);
	if (!mapping)
		return false;
	mapping->offset = offset;
	mapping->memory.outer_base = reservation->base;
	mapping->memory.outer_size = reservation->size;
	mapping->memory.outer_id = reservation->id;
	return true;
}

bool sim_map(uintptr_t addr, size_t size, const void *physical, size_t offset)
{
	bool mapped;

	sim_lock();
	mapped = is_granular(size) && (addr | offset) % SIM_GRANULE == 0 &&
		 map(addr, size, physical, offset);
	sim_unlock();
	return mapped;
}

static bool is_whole_mappings(enum hmem_runtime_id runtime, uintptr_t addr, size_t size)
{
	const struct sim_allocation *first = sim_lookup(runtime, addr);
	const struct sim_allocation *last = sim_lookup(runtime, addr + size - 1);

	return first && last && reservation_around(addr, size) && first->memory.base == addr &&
	       last->memory.base + last->memory.size == addr + size;
}

bool sim_unmap(enum hmem_runtime_id runtime, uintptr_t addr, size_t size)
{
	const struct sim_allocation *mapping;
	bool whole;

	sim_lock();
	whole = is_granular(size) && is_whole_mappings(runtime, addr, size);
	while (whole && (mapping = sim_first_in(runtime, addr, size)))
		sim_free(runtime, mapping->memory.base);
	sim_unlock();
	return whole;
}
