/* SPDX-License-Identifier: BSD-2-Clause */
/* Questions about pointers. */
#include "driver.h"

enum {
	ATTR_DEVICE_POINTER = 3,
	ATTR_HOST_POINTER = 4,
	ATTR_IPC_CAPABLE = 10,
	ATTR_MAPPED = 13,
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

/* The attributes that the batch call is documented to have. False for any other. */
HMEM_INLINE bool read_common(const struct sim_memory *memory, uintptr_t addr, int name, void *to)
{
	switch (name) {
	case HMEM_CU_ATTR_CONTEXT:
		*(void **)to = memory->owner;
		return true;
	case HMEM_CU_ATTR_MEMORY_TYPE:
		*(unsigned *)to = !memory->size	     ? 0 :
				  is_on_host(memory) ? HMEM_CU_MEMORY_HOST :
						       HMEM_CU_MEMORY_DEVICE;
		return true;
	case ATTR_DEVICE_POINTER:
		*(uintptr_t *)to = memory->size ? addr : 0;
		return true;
	case ATTR_HOST_POINTER:
		*(uintptr_t *)to = simgpu_is_device_address((void *)addr) ? 0 : addr;
		return true;
	case HMEM_CU_ATTR_SYNC_MEMOPS:
		*(unsigned *)to = memory->ordered;
		return true;
	case HMEM_CU_ATTR_BUFFER_ID:
		*(uint64_t *)to = buffer_id(memory);
		return true;
	case HMEM_CU_ATTR_IS_MANAGED:
		*(unsigned *)to = memory->kind == SIMGPU_MANAGED;
		return true;
	case HMEM_CU_ATTR_ORDINAL:
		*(int *)to = !memory->size && sim_state.switches.cuda_negative_host_ordinal ?
				     INVALID_ORDINAL :
				     memory->device;
		return true;
	case ATTR_IPC_CAPABLE:
		*(unsigned *)to = memory->size && memory->kind == SIMGPU_PLAIN;
		return true;
	case HMEM_CU_ATTR_RANGE_START:
		*(uintptr_t *)to = shows_outer_range(memory) ? memory->outer_base : memory->base;
		return true;
	case HMEM_CU_ATTR_RANGE_SIZE:
		*(size_t *)to = shows_outer_range(memory) ? memory->outer_size : memory->size;
		return true;
	case ATTR_MAPPED:
		*(unsigned *)to = memory->size != 0;
		return true;
	case ATTR_POOL:
		*(uintptr_t *)to = memory->kind == SIMGPU_POOL ? (uintptr_t)memory->device + 1 : 0;
		return true;
	default:
		return false;
	}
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
	if (!memory)
		memory = &nothing;
	for (unsigned i = 0; i < count; i++)
		if (!read_common(memory, addr, names[i], values[i]))
			return HMEM_CU_INVALID_VALUE;
	return 0;
}

int cuPointerGetAttribute(void *value, int name, unsigned long long addr)
{
	const int result = begin_query(SIMGPU_RANGE);
	const struct sim_memory *memory = result ? NULL : sim_find(HMEM_CUDA, addr);

	if (!memory || !value)
		return result ? result : HMEM_CU_INVALID_VALUE;
	if (name == ATTR_RDMA_CAPABLE)
		*(unsigned *)value = memory->rdma_capable;
	else if (!read_common(memory, addr, name, value) && !read_mapping(memory, name, value))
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
