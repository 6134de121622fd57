/* SPDX-License-Identifier: BSD-2-Clause */
/* Device addresses, and plain allocations. */
#include <stdlib.h>
#include <sys/mman.h>

#include "core.h"

#define SMALL_ALIGNMENT ((size_t)512)

static _Atomic uintptr_t device_base;
static struct sim_space addresses;

bool sim_addresses_init(void)
{
	void *range;

	if (device_base)
		return true;
	range = mmap(NULL, SIM_MEMORY_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
		     -1, 0);
	if (range == MAP_FAILED)
		return false;
	device_base = (uintptr_t)range;

	/* With a margin, a buffer that overruns the first or last allocation still faults. */
	sim_space_give(&addresses, hmem_align_up(device_base + 1, SIM_GRANULE),
		       SIM_MEMORY_SIZE - 2 * SIM_GRANULE);
	return true;
}

bool simgpu_is_device_address(const void *addr)
{
	const uintptr_t base = device_base;

	return base && (uintptr_t)addr - base < SIM_MEMORY_SIZE;
}

size_t sim_footprint(size_t size)
{
	return hmem_align_up(size, size < HMEM_MIB ? SMALL_ALIGNMENT : SIM_PAGE);
}

uintptr_t sim_addresses_take(size_t size)
{
	return sim_space_take(&addresses, sim_footprint(size),
			      size < HMEM_MIB ? SMALL_ALIGNMENT : SIM_GRANULE);
}

void sim_addresses_give(uintptr_t base, size_t size)
{
	if (!sim_state.switches.fresh_addresses)
		sim_space_give(&addresses, base, sim_footprint(size));
}

struct sim_allocation *sim_place(const struct sim_memory *wanted, struct sim_block *block,
				 uintptr_t base)
{
	struct sim_allocation *allocation = calloc(1, sizeof(*allocation));
	struct sim_memory *memory;

	if (allocation && !base) {
		allocation->addresses = wanted->size;
		base = sim_addresses_take(wanted->size);
	}
	if (!allocation || !base) {
		free(allocation);
		return NULL;
	}
	memory = &allocation->memory;
	*memory = *wanted;
	memory->base = memory->outer_base = base;
	memory->outer_size = memory->size;
	memory->id = memory->outer_id = sim_new_id();
	memory->block_id = block->id;
	allocation->block = block;
	block->users++;
	sim_index_add(allocation);
	return allocation;
}

static struct sim_block *host_block(size_t size)
{
	void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	struct sim_block *block;

	if (bytes == MAP_FAILED)
		return NULL;
	block = sim_block_wrap(SIM_IN_MAPPING, bytes, size);
	if (!block)
		munmap(bytes, size);
	return block;
}

uintptr_t sim_alloc(const struct sim_memory *wanted)
{
	const bool on_host = wanted->kind == SIMGPU_MANAGED || wanted->kind == SIMGPU_PINNED_HOST;
	struct sim_block *block;
	uintptr_t base = 0;

	sim_lock();
	block = on_host ? host_block(wanted->size) : sim_block_in_file(wanted->size);
	if (block) {
		const struct sim_allocation *allocation =
			sim_place(wanted, block, on_host ? (uintptr_t)block->bytes : 0);

		base = allocation ? allocation->memory.base : 0;
		if (!on_host)
			sim_block_align(block, base);
		if (base && wanted->kind == SIMGPU_PINNED_HOST)
			sim_model_pin(base, wanted->size);
		sim_block_release(block);
	}
	sim_unlock();
	return base;
}

bool sim_register(const struct sim_memory *wanted, uintptr_t base)
{
	struct sim_block *block = NULL;
	bool registered = false;

	sim_lock();
	if (!sim_first_in(wanted->runtime, base, wanted->size))
		block = sim_block_wrap(SIM_BORROWED, (void *)base, wanted->size);
	if (block) {
		registered = sim_place(wanted, block, base) != NULL;
		sim_model_pin(base, wanted->size);
		sim_block_release(block);
	}
	sim_unlock();
	return registered;
}

void sim_discard(struct sim_allocation *allocation)
{
	if (allocation->memory.origin == SIM_IMPORTED)
		sim_ipc_forget(allocation);
	sim_block_release(allocation->block);
	if (allocation->slab)
		sim_slab_give(allocation);
	if (allocation->addresses)
		sim_addresses_give(allocation->memory.base, allocation->addresses);
	free(allocation);
}

bool sim_free(enum hmem_runtime_id runtime, uintptr_t base)
{
	struct sim_allocation *allocation;
	bool found;

	sim_lock();
	allocation = sim_lookup(runtime, base);
	found = allocation && allocation->memory.base == base;
	if (found) {
		sim_index_remove(allocation);
		sim_discard(allocation);
	}
	sim_unlock();
	return found;
}

void sim_free_all(enum hmem_runtime_id runtime, bool every_owner, const void *owner)
{
	struct sim_allocation *allocation;
	uintptr_t addr = 0;

	while ((allocation = sim_first_in(runtime, addr, SIZE_MAX))) {
		addr = allocation->memory.base + allocation->memory.size;
		if (every_owner)
			allocation->addresses = 0;
		if (every_owner || allocation->memory.owner == owner)
			sim_free(runtime, allocation->memory.base);
	}
}
