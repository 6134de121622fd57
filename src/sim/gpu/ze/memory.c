/* SPDX-License-Identifier: BSD-2-Clause */
/* Allocating and mapping, and questions about pointers. */
#include "loader.h"

#define LARGEST_POOLED (2 * HMEM_MIB)
#define DEVICE_PAGE (64 * HMEM_KIB)

enum {
	EXPORT_DESC = 0x18,
	RELAXED_LIMITS_DESC = 0x20001
};

static int check_device_desc(const struct hmem_ze_device_alloc_desc *desc)
{
	if (!desc || desc->stype != HMEM_ZE_DEVICE_ALLOC_DESC)
		return desc ? HMEM_ZE_INVALID_ARGUMENT : ZE_INVALID_POINTER;
	for (const struct ze_header *link = desc->next; link; link = link->next)
		if (link->stype != EXPORT_DESC && link->stype != RELAXED_LIMITS_DESC)
			return HMEM_ZE_INVALID_ARGUMENT;
	return 0;
}

static struct sim_memory describe(void *context, void *device, enum simgpu_kind kind, size_t size)
{
	return (struct sim_memory){ .runtime = HMEM_ZE,
				    .kind = kind,
				    .device = device ? ze_device_index(device) : 0,
				    .owner = context,
				    .size = size,
				    .rdma_capable = kind != SIMGPU_MANAGED };
}

static int check_wanted(const struct sim_memory *wanted)
{
	const int result = ze_check_context(wanted->owner);

	if (result || wanted->device < 0)
		return result ? result : ZE_INVALID_HANDLE;
	return wanted->size ? 0 : ZE_UNSUPPORTED_SIZE;
}

static int allocate(int result, struct sim_memory wanted, void **addr)
{
	const bool plain = wanted.kind == SIMGPU_PLAIN;

	if (!result)
		result = check_wanted(&wanted);
	if (result)
		return result;
	if (plain && sim_state.switches.ze_pools_small_allocations && wanted.size <= LARGEST_POOLED)
		*addr = (void *)sim_alloc_slice(&wanted);
	else if (plain && sim_state.switches.ze_reuses_ids)
		*addr = (void *)sim_alloc_recycled(&wanted);
	else
		*addr = (void *)sim_alloc(&wanted);
	return *addr ? 0 : HMEM_ZE_OUT_OF_DEVICE_MEMORY;
}

int zeMemAllocDevice(void *context, const struct hmem_ze_device_alloc_desc *desc, size_t size,
		     size_t alignment, void *device, void **addr)
{
	return allocate(device ? check_device_desc(desc) : ZE_INVALID_HANDLE,
			describe(context, device, SIMGPU_PLAIN, size), addr);
}

int zeMemAllocShared(void *context, const struct hmem_ze_device_alloc_desc *desc,
		     const struct hmem_ze_flags_desc *host, size_t size, size_t alignment,
		     void *device, void **addr)
{
	const int result = check_device_desc(desc);

	return allocate(result ? result : ze_check_desc(host, HMEM_ZE_HOST_ALLOC_DESC),
			describe(context, device, SIMGPU_MANAGED, size), addr);
}

int zeMemAllocHost(void *context, const struct hmem_ze_flags_desc *desc, size_t size,
		   size_t alignment, void **addr)
{
	return allocate(sim_call(SIMGPU_PIN) ? ze_check_desc(desc, HMEM_ZE_HOST_ALLOC_DESC) :
					       HMEM_ZE_OUT_OF_HOST_MEMORY,
			describe(context, NULL, SIMGPU_PINNED_HOST, size), addr);
}

static int checked(int result, bool valid)
{
	return result || valid ? result : HMEM_ZE_INVALID_ARGUMENT;
}

int zeMemFree(void *context, void *addr)
{
	const int result = ze_check_context(context);
	const struct sim_memory *memory = ze_find(context, addr);

	if (result || !memory || memory->kind == SIMGPU_VMM)
		return checked(result, false);
	if (memory->kind == SIMGPU_PLAIN && sim_state.switches.ze_reuses_ids)
		return checked(0, sim_park(HMEM_ZE, (uintptr_t)addr));
	return checked(0, sim_free(HMEM_ZE, (uintptr_t)addr));
}

/* All memory is always resident, so these two only check their arguments. */
int zeContextMakeMemoryResident(void *context, void *device, void *addr, size_t size)
{
	return checked(ze_check_context(context) ?: ze_check_device(device),
		       ze_find(context, addr));
}

SIM_ALIAS(zeContextEvictMemory, zeContextMakeMemoryResident);

static int export_fd(const struct sim_memory *memory, struct hmem_ze_export_fd *exported)
{
	const int result = ze_check_desc(exported, HMEM_ZE_EXPORT_FD);
	const bool mapping = memory->kind == SIMGPU_VMM;

	if (result || exported->flags != HMEM_ZE_DMA_BUF)
		return checked(result, false);
	if (sim_state.switches.no_dmabuf || memory->kind == SIMGPU_MANAGED)
		return HMEM_ZE_UNSUPPORTED_FEATURE;
	if (!sim_state.switches.ze_new_fd_per_export)
		exported->fd = sim_export_owned(HMEM_ZE, memory->base);
	else if (mapping)
		exported->fd = sim_export(HMEM_ZE, memory->base, memory->size);
	else
		exported->fd = sim_export(HMEM_ZE, memory->outer_base,
					  hmem_max(memory->outer_size, memory->size));
	return exported->fd < 0 ? HMEM_ZE_OUT_OF_HOST_MEMORY : 0;
}

static int memory_type(const struct sim_memory *memory)
{
	if (!memory)
		return HMEM_ZE_MEMORY_UNKNOWN;
	if (memory->kind == SIMGPU_PINNED_HOST)
		return HMEM_ZE_MEMORY_HOST;
	return memory->kind == SIMGPU_MANAGED ? HMEM_ZE_MEMORY_SHARED : HMEM_ZE_MEMORY_DEVICE;
}

int zeMemGetAllocProperties(void *context, const void *addr, struct hmem_ze_properties *found,
			    void **device)
{
	const struct sim_memory *memory;
	int result;

	if (!addr || !found)
		return ZE_INVALID_POINTER;
	result = sim_call(found->next ? SIMGPU_EXPORT : SIMGPU_QUERY) ? ze_check_context(context) :
									HMEM_ZE_UNKNOWN;
	if (result || !ze_type_is(found->stype, HMEM_ZE_PROPERTIES))
		return checked(result, false);
	memory = ze_find(context, addr);
	found->type = memory_type(memory);
	if (!memory)
		return 0;

	/* The slices of a pool all have the pool's id, and ids have 32 bits. */
	found->id = (uint32_t)(memory->kind == SIMGPU_VMM ? memory->id : memory->outer_id);
	found->page_size = found->type == HMEM_ZE_MEMORY_HOST ? SIM_PAGE : DEVICE_PAGE;
	if (device)
		*device = found->type == HMEM_ZE_MEMORY_HOST ? NULL : ze_device(memory->device);
	return found->next ? export_fd(memory, found->next) : 0;
}

int zeMemGetAddressRange(void *context, const void *addr, void **base, size_t *size)
{
	const int result = sim_call(SIMGPU_RANGE) ? ze_check_context(context) : HMEM_ZE_UNKNOWN;
	const struct sim_memory *memory = ze_find(context, addr);

	if (result || !memory)
		return result ? result : HMEM_ZE_UNKNOWN;
	if (base)
		*base = (void *)memory->base;
	if (size)
		*size = memory->size;
	return 0;
}

int zeVirtualMemQueryPageSize(void *context, void *device, size_t size, size_t *page)
{
	*page = SIM_GRANULE;
	return ze_check_context(context);
}

int zeVirtualMemReserve(void *context, const void *hint, size_t size, void **addr)
{
	const int result = ze_check_context(context);

	if (result || !size || size % SIM_GRANULE)
		return result ? result : ZE_UNSUPPORTED_SIZE;
	*addr = (void *)sim_reserve(size);
	return *addr ? 0 : HMEM_ZE_OUT_OF_HOST_MEMORY;
}

int zeVirtualMemFree(void *context, const void *addr, size_t size)
{
	const int result = ze_check_context(context);

	return checked(result, !result && sim_unreserve(HMEM_ZE, (uintptr_t)addr, size));
}

int zePhysicalMemCreate(void *context, void *device, struct hmem_ze_physical_desc *desc,
			void **physical)
{
	const struct sim_memory wanted =
		describe(context, device, SIMGPU_VMM, desc ? desc->size : 0);
	int result = ze_check_desc(desc, HMEM_ZE_PHYSICAL_DESC);

	if (!result)
		result = check_wanted(&wanted);
	if (result || wanted.size % SIM_GRANULE)
		return result ? result : ZE_UNSUPPORTED_SIZE;
	*physical = sim_physical_create(&wanted);
	return *physical ? 0 : HMEM_ZE_OUT_OF_DEVICE_MEMORY;
}

int zePhysicalMemDestroy(void *context, void *physical)
{
	const int result = ze_check_context(context);

	return checked(result, !result && sim_object_destroy(physical, SIM_PHYSICAL));
}

int zeVirtualMemMap(void *context, const void *addr, size_t size, void *physical, size_t offset,
		    int access)
{
	const int result = ze_check_context(context);

	return checked(result, !result && sim_map((uintptr_t)addr, size, physical, offset));
}

int zeVirtualMemUnmap(void *context, const void *addr, size_t size)
{
	const int result = ze_check_context(context);

	return checked(result, !result && sim_unmap(HMEM_ZE, (uintptr_t)addr, size));
}

int zeVirtualMemGetAccessAttribute(void *context, const void *addr, size_t size, int *access,
				   size_t *extent)
{
	const int result = sim_call(SIMGPU_RANGE) ? ze_check_context(context) : HMEM_ZE_UNKNOWN;
	const struct sim_memory *memory = ze_find(context, addr);

	if (result || !memory || memory->kind != SIMGPU_VMM)
		return checked(result, false);
	*access = HMEM_ZE_READ_WRITE;
	*extent = memory->base + memory->size - (uintptr_t)addr;
	return 0;
}
