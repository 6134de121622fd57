/* SPDX-License-Identifier: BSD-2-Clause */
/* Questions about pointers, with the truncations of the real runtime. */
#include "runtime.h"

enum {
	ATTR_SYNC_MEMOPS = 6,
	INVALID_ORDINAL = -2,
	PLACEHOLDER_ID = 0x7fffffff
};

struct pointer_attributes {
	int type;
	int device;
	void *device_pointer;
	void *host_pointer;
	int managed;
	unsigned flags;
};

/* All that was allocated through HSA looks like this one object. */
static const struct sim_memory placeholder = { .kind = SIMGPU_PLAIN,
					       .size = SIZE_MAX,
					       .id = PLACEHOLDER_ID };

static HMEM_OUT_OF_LINE const struct sim_memory *find_through_hsa(const void *addr)
{
	const struct sim_memory *memory = hip_hsa_find(addr);

	return memory && memory->origin != SIM_REGISTERED ? &placeholder : NULL;
}

HMEM_INLINE const struct sim_memory *find(const void *addr)
{
	const struct sim_memory *memory = sim_find(HMEM_HIP, (uintptr_t)addr);

	if (!memory)
		return sim_state.switches.hip_placeholder_everywhere ? &placeholder : NULL;
	return hip_owns(memory) ? memory : find_through_hsa(addr);
}

HMEM_INLINE unsigned memory_type(const struct sim_memory *memory)
{
	if (memory->kind == SIMGPU_MANAGED && SIM_HIP_MAJOR >= 7)
		return HMEM_HIP6_MEMORY_MANAGED;
	if (memory->kind == SIMGPU_MANAGED || memory->kind == SIMGPU_PINNED_HOST)
		return SIM_HIP_MAJOR == 5 ? HMEM_HIP5_MEMORY_HOST : HMEM_HIP6_MEMORY_HOST;
	return SIM_HIP_MAJOR == 5 ? HMEM_HIP5_MEMORY_DEVICE : HMEM_HIP6_MEMORY_DEVICE;
}

/* Writes an answer for plain host memory too, though that counts as a failure. */
HMEM_INLINE bool read_attribute(const struct sim_memory *memory, int name, void *to)
{
	switch (name) {
	case HMEM_HIP_ATTR_MEMORY_TYPE:
		*(uint32_t *)to = memory ? memory_type(memory) : 0;
		break;
	case ATTR_SYNC_MEMOPS:
		*(bool *)to = memory && memory->ordered;
		break;
	case HMEM_HIP_ATTR_BUFFER_ID:
		*(uint32_t *)to = memory ? (uint32_t)memory->id : 0;
		break;
	case HMEM_HIP_ATTR_IS_MANAGED:
		*(bool *)to = memory && memory->kind == SIMGPU_MANAGED;
		break;
	case HMEM_HIP_ATTR_ORDINAL:
		*(int *)to = memory ? memory->device : INVALID_ORDINAL;
		break;
	case HMEM_HIP_ATTR_RANGE_START:
		*(uintptr_t *)to = memory ? memory->base : 0;
		break;
	case HMEM_HIP_ATTR_RANGE_SIZE:
		*(uint32_t *)to = memory ? (uint32_t)memory->size : 0;
		break;
	default:
		return false;
	}
	return memory != NULL;
}

/* It hides the failures of single attributes. */
int hipDrvPointerGetAttributes(unsigned count, int *names, void **values, void *addr)
{
	const int result = hip_begin(SIMGPU_QUERY);
	const struct sim_memory *memory;

	if (result || !count || !names || !values || !addr)
		return hip_checked(result, false);
	memory = find(addr);
	for (unsigned i = 0; i < count; i++)
		read_attribute(memory, names[i], values[i]);
	return hip_return(0);
}

SIMGPU_API int hipPointerGetAttribute(void *value, int name, void *addr)
{
	const int result = hip_begin(SIMGPU_RANGE);

	return hip_checked(result, !result && value && read_attribute(find(addr), name, value));
}

SIMGPU_API int hipPointerGetAttributes(struct pointer_attributes *found, const void *addr)
{
	const int result = hip_begin(SIMGPU_QUERY);
	const struct sim_memory *memory = find(addr);

	if (result || !found || (!memory && SIM_HIP_MAJOR == 5))
		return hip_checked(result, false);
	*found = (struct pointer_attributes){ .device = INVALID_ORDINAL };
	if (memory) {
		found->managed = memory->kind == SIMGPU_MANAGED;
		found->type = found->managed && SIM_HIP_MAJOR > 5 ? HMEM_HIP6_MEMORY_MANAGED :
								    (int)memory_type(memory);
		found->device = memory->device;
		found->device_pointer = (void *)addr;
		found->host_pointer = simgpu_is_device_address(addr) ? NULL : (void *)addr;
	}
	return hip_return(0);
}

#if SIM_HIP_MAJOR > 5
/* The value is kept, and no copy looks at it. */
SIMGPU_API int hipPointerSetAttribute(const void *value, int name, void *addr)
{
	const int result = hip_begin(SIMGPU_ORDER);
	const bool valid = !result && value && name == ATTR_SYNC_MEMOPS && find(addr);

	if (valid)
		sim_set_ordered(HMEM_HIP, (uintptr_t)addr, *(const unsigned char *)value);
	return hip_checked(result, valid);
}
#endif

int hipMemGetAddressRange(void **base, size_t *size, void *addr)
{
	const int result = hip_begin(SIMGPU_RANGE);
	const struct sim_memory *memory = find(addr);

	if (result || !memory)
		return hip_return(result ? result : HMEM_HIP_NOT_FOUND);
	*base = (void *)memory->base;
	*size = memory->size;
	return hip_return(0);
}

int hipMemGetAccess(unsigned long long *flags, const struct hmem_hip_location *location, void *addr)
{
	const int result = hip_begin(SIMGPU_RANGE);
	const struct sim_memory *memory = find(addr);

	if (result || !flags || !location || !addr)
		return hip_checked(result, false);
	if (sim_state.switches.hip_access_always_succeeds)
		return hip_return(0);
	if (!memory || memory->kind != SIMGPU_VMM || !sim_is_device(HMEM_HIP, location->id))
		return hip_return(HMEM_HIP_INVALID_VALUE);
	*flags = HMEM_VMM_READ_WRITE;
	return hip_return(0);
}
