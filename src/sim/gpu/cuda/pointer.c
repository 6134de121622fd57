/* SPDX-License-Identifier: BSD-2-Clause */
/* Questions about pointers. */
#include "driver.h"

enum {
	ATTR_DEVICE_POINTER = 3,
	ATTR_HOST_POINTER = 4,
	ATTR_IPC_CAPABLE = 10,
	ATTR_MAPPED = 13,
	ATTR_HANDLE_TYPES = 14,
	ATTR_RDMA_CAPABLE = 15,
	ATTR_POOL = 17,
	INVALID_ORDINAL = -2
};

static bool is_on_host(const struct sim_memory *memory)
{
	return memory->kind == SIMGPU_PINNED_HOST || memory->kind == SIMGPU_VMM_ON_HOST;
}

HMEM_INLINE bool shows_whole_pool(const struct sim_memory *memory)
{
	return memory->kind == SIMGPU_POOL && sim_state.switches.cuda_pool_id_per_pool;
}

HMEM_INLINE bool shows_outer_range(const struct sim_memory *memory)
{
	return cu_is_mapping(memory) || shows_whole_pool(memory);
}

HMEM_INLINE uint64_t buffer_id(const struct sim_memory *memory)
{
	if (cu_is_mapping(memory) && sim_state.switches.cuda_vmm_id_per_reservation)
		return memory->outer_id;
	return shows_whole_pool(memory) ? memory->outer_id : memory->id;
}

/* The attributes that the batch call is documented to have, as masks of 1 << name. */
enum {
	WIDE = 1 << HMEM_CU_ATTR_CONTEXT | 1 << ATTR_DEVICE_POINTER | 1 << ATTR_HOST_POINTER |
	       1 << HMEM_CU_ATTR_BUFFER_ID | 1 << HMEM_CU_ATTR_RANGE_START |
	       1 << HMEM_CU_ATTR_RANGE_SIZE | 1 << ATTR_HANDLE_TYPES | 1 << ATTR_POOL,
	NARROW = 1 << HMEM_CU_ATTR_MEMORY_TYPE | 1 << HMEM_CU_ATTR_SYNC_MEMOPS |
		 1 << HMEM_CU_ATTR_IS_MANAGED | 1 << HMEM_CU_ATTR_ORDINAL | 1 << ATTR_IPC_CAPABLE |
		 1 << ATTR_MAPPED
};

/* Working them all out is cheaper than a jump for each that is asked for. */
HMEM_INLINE void answer_all(const struct sim_memory *memory, uintptr_t addr, uint64_t *answers)
{
	const bool known = memory->size;
	const bool outer = shows_outer_range(memory);
	const bool negative = !known && sim_state.switches.cuda_negative_host_ordinal;
	const unsigned type = is_on_host(memory) ? HMEM_CU_MEMORY_HOST : HMEM_CU_MEMORY_DEVICE;
	const bool readable = memory->kind == SIMGPU_PINNED_HOST || memory->kind == SIMGPU_MANAGED;

	answers[HMEM_CU_ATTR_CONTEXT] = (uintptr_t)memory->owner;
	answers[HMEM_CU_ATTR_MEMORY_TYPE] = known ? type : 0;
	answers[ATTR_DEVICE_POINTER] = known ? addr : 0;
	answers[ATTR_HOST_POINTER] = readable || !known ? addr : 0;
	answers[HMEM_CU_ATTR_SYNC_MEMOPS] = memory->ordered;
	answers[HMEM_CU_ATTR_BUFFER_ID] = buffer_id(memory);
	answers[HMEM_CU_ATTR_IS_MANAGED] = memory->kind == SIMGPU_MANAGED;
	answers[HMEM_CU_ATTR_ORDINAL] = (uint32_t)(negative ? INVALID_ORDINAL : memory->device);
	answers[ATTR_IPC_CAPABLE] = known && memory->kind == SIMGPU_PLAIN;
	answers[HMEM_CU_ATTR_RANGE_START] = outer ? memory->outer_base : memory->base;
	answers[HMEM_CU_ATTR_RANGE_SIZE] = outer ? memory->outer_size : memory->size;
	answers[ATTR_MAPPED] = known;
	answers[ATTR_HANDLE_TYPES] = 0;
	answers[ATTR_POOL] = memory->kind == SIMGPU_POOL ? cu_default_pool(memory->device) : 0;
}

/* False if one of the names is not among those above. */
HMEM_INLINE bool read_common(const struct sim_memory *memory, uintptr_t addr, unsigned count,
			     const int *names, void **values)
{
	uint64_t answers[ATTR_POOL + 1];

	answer_all(memory, addr, answers);
	for (unsigned i = 0; i < count; i++) {
		const unsigned name = (unsigned)names[i];

		if (name > ATTR_POOL || !((WIDE | NARROW) >> name & 1))
			return false;
		if (WIDE >> name & 1)
			*(uint64_t *)values[i] = answers[name];
		else
			*(uint32_t *)values[i] = (uint32_t)answers[name];
	}
	return true;
}

static bool read_mapping(const struct sim_memory *memory, int name, uint64_t *to)
{
	const bool pooled = memory->kind == SIMGPU_POOL;

	if (sim_state.switches.cuda_no_mapping_attributes)
		return false;
	if (name == HMEM_CU_ATTR_MAPPING_BASE)
		*to = pooled ? memory->outer_base : memory->base;
	else if (name == HMEM_CU_ATTR_MAPPING_SIZE)
		*to = pooled ? memory->outer_size : memory->size;
	else if (name == HMEM_CU_ATTR_BLOCK_ID)
		*to = memory->block_id;
	else
		return false;
	return true;
}

HMEM_INLINE int begin_query(enum simgpu_call call)
{
	const int result = cu_begin(call);

	if (!result && sim_state.switches.cuda_query_needs_context && !sim_context_depth)
		return HMEM_CU_INVALID_CONTEXT;
	return result;
}

int cuPointerGetAttributes(unsigned count, int *names, void **values, unsigned long long addr)
{
	static const struct sim_memory nothing;
	const int result = begin_query(SIMGPU_QUERY);
	const struct sim_memory *memory;

	if (result || !names || !values)
		return result ? result : HMEM_CU_INVALID_VALUE;
	memory = sim_find(HMEM_CUDA, addr);
	return read_common(memory ? memory : &nothing, addr, count, names, values) ?
		       0 :
		       HMEM_CU_INVALID_VALUE;
}

int cuPointerGetAttribute(void *value, int name, unsigned long long addr)
{
	const int result = begin_query(SIMGPU_RANGE);
	const struct sim_memory *memory = result ? NULL : sim_find(HMEM_CUDA, addr);

	if (!memory || !value)
		return result ? result : HMEM_CU_INVALID_VALUE;
	if (name == ATTR_RDMA_CAPABLE)
		*(unsigned *)value = memory->rdma_capable;
	else if (!read_common(memory, addr, 1, &name, &value) && !read_mapping(memory, name, value))
		return HMEM_CU_INVALID_VALUE;
	return 0;
}

int cuPointerSetAttribute(const void *value, int name, unsigned long long addr)
{
	const int result = cu_begin(SIMGPU_ORDER);
	const struct sim_memory *memory = result ? NULL : sim_find(HMEM_CUDA, addr);

	if (!memory || !value || name != HMEM_CU_ATTR_SYNC_MEMOPS)
		return result ? result : HMEM_CU_INVALID_VALUE;
	if (cu_is_mapping(memory))
		return HMEM_CU_NOT_SUPPORTED;
	sim_set_ordered(HMEM_CUDA, addr, *(const unsigned char *)value);
	return 0;
}

SIMGPU_API int cuMemGetAddressRange_v2(unsigned long long *base, size_t *size,
				       unsigned long long addr)
{
	struct cu_context *context;
	const int result = sim_call(SIMGPU_RANGE) ? cu_current(&context) : HMEM_CU_UNKNOWN;
	const struct sim_memory *memory = result ? NULL : sim_find(HMEM_CUDA, addr);

	if (!memory)
		return result ? result : HMEM_CU_NOT_FOUND;
	if (base)
		*base = shows_whole_pool(memory) ? memory->outer_base : memory->base;
	if (size)
		*size = shows_whole_pool(memory) ? memory->outer_size : memory->size;
	return 0;
}
