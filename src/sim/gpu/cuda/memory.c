/* SPDX-License-Identifier: BSD-2-Clause */
/* Allocating and pinning. */
#include "driver.h"

static int allocate(enum simgpu_kind kind, size_t size, unsigned long long *addr)
{
	struct sim_memory wanted = { .runtime = HMEM_CUDA, .kind = kind, .size = size };
	struct cu_context *context;
	const int result = cu_current_uncaptured(&context);

	if (result || !size || !addr)
		return result ? result : HMEM_CU_INVALID_VALUE;
	wanted.device = context->device;
	wanted.owner = context;
	wanted.rdma_capable = kind != SIMGPU_MANAGED;
	*addr = sim_alloc(&wanted);
	return *addr ? 0 : HMEM_CU_OUT_OF_MEMORY;
}

/* `kinds` is a mask of those that the call may free. */
static int release(uintptr_t addr, unsigned kinds)
{
	struct cu_context *context;
	const int result = cu_current_uncaptured(&context);
	const struct sim_memory *memory = sim_find(HMEM_CUDA, addr);

	if (result || !addr)
		return result;
	if (!memory || !(kinds & 1U << memory->kind) || memory->origin != SIM_ALLOCATED)
		return HMEM_CU_INVALID_VALUE;
	sim_wait(&(struct sim_stream){ .owner = context, .blocking = true }, SIM_ALL_WORK);
	return sim_free(HMEM_CUDA, addr) ? 0 : HMEM_CU_INVALID_VALUE;
}

int cuMemAlloc_v2(unsigned long long *addr, size_t size)
{
	return allocate(SIMGPU_PLAIN, size, addr);
}

int cuMemAllocManaged(unsigned long long *addr, size_t size, unsigned flags)
{
	return flags ? allocate(SIMGPU_MANAGED, size, addr) : HMEM_CU_INVALID_VALUE;
}

int cuMemFree_v2(unsigned long long addr)
{
	return release(addr, 1U << SIMGPU_PLAIN | 1U << SIMGPU_MANAGED | 1U << SIMGPU_POOL);
}

int cuMemHostAlloc(void **addr, size_t size, unsigned flags)
{
	return sim_call(SIMGPU_PIN) ?
		       allocate(SIMGPU_PINNED_HOST, size, (unsigned long long *)addr) :
		       HMEM_CU_OUT_OF_MEMORY;
}

SIMGPU_API int cuMemAllocHost_v2(void **addr, size_t size)
{
	return cuMemHostAlloc(addr, size, 0);
}

int cuMemFreeHost(void *addr)
{
	return release((uintptr_t)addr, 1U << SIMGPU_PINNED_HOST);
}

/* Pools belong to the device, so their memory has no context. */
int cuMemAllocAsync(unsigned long long *addr, size_t size, void *handle)
{
	struct sim_memory wanted = { .runtime = HMEM_CUDA, .kind = SIMGPU_POOL, .size = size };
	struct sim_stream stream;
	const int result = cu_find_stream(handle, &stream);

	if (result || !addr)
		return result ? result : HMEM_CU_INVALID_VALUE;
	wanted.device = ((const struct cu_context *)stream.owner)->device;
	*addr = sim_alloc_slice(&wanted);
	return *addr || !size ? 0 : HMEM_CU_OUT_OF_MEMORY;
}

int cuMemFreeAsync(unsigned long long addr, void *handle)
{
	struct sim_stream stream;
	const int result = cu_find_stream(handle, &stream);
	const struct sim_memory *memory = sim_find(HMEM_CUDA, addr);

	if (result || !addr)
		return result;
	if (!memory || (memory->kind != SIMGPU_POOL && memory->kind != SIMGPU_PLAIN))
		return HMEM_CU_INVALID_VALUE;
	return sim_free(HMEM_CUDA, addr) ? 0 : HMEM_CU_INVALID_VALUE;
}

int cuMemHostRegister_v2(void *host, size_t size, unsigned flags)
{
	struct sim_memory wanted = { .runtime = HMEM_CUDA,
				     .kind = SIMGPU_PINNED_HOST,
				     .origin = SIM_REGISTERED,
				     .size = size,
				     .rdma_capable = true };
	struct cu_context *context;
	const int result =
		sim_call(SIMGPU_PIN) ? cu_current_uncaptured(&context) : HMEM_CU_OUT_OF_MEMORY;

	if (result || !host || !size || simgpu_is_device_address(host))
		return result ? result : HMEM_CU_INVALID_VALUE;
	wanted.device = context->device;
	wanted.owner = context;
	return sim_register(&wanted, (uintptr_t)host) ? 0 : HMEM_CU_ALREADY_REGISTERED;
}

int cuMemHostUnregister(void *host)
{
	struct cu_context *context;
	const int result = cu_current_uncaptured(&context);
	const struct sim_memory *memory = sim_find(HMEM_CUDA, (uintptr_t)host);

	if (result || !memory || memory->origin != SIM_REGISTERED)
		return result ? result : HMEM_CU_NOT_REGISTERED;
	return sim_free(HMEM_CUDA, (uintptr_t)host) ? 0 : HMEM_CU_INVALID_VALUE;
}

/* Virtual memory needs no context. */

static int checked(bool valid)
{
	return valid ? 0 : HMEM_CU_INVALID_VALUE;
}

SIMGPU_API int cuMemGetAllocationGranularity(size_t *granularity, const void *properties, int which)
{
	*granularity = SIM_GRANULE;
	return cu_status();
}

int cuMemAddressReserve(unsigned long long *addr, size_t size, size_t alignment,
			unsigned long long hint, unsigned long long flags)
{
	const int result = cu_status();

	if (result || !size || size % SIM_GRANULE || flags)
		return result ? result : HMEM_CU_INVALID_VALUE;
	*addr = sim_reserve(size);
	return *addr ? 0 : HMEM_CU_OUT_OF_MEMORY;
}

SIMGPU_API int cuMemAddressFree(unsigned long long addr, size_t size)
{
	return cu_status() ? cu_status() : checked(sim_unreserve(HMEM_CUDA, addr, size));
}

int cuMemCreate(unsigned long long *physical, size_t size,
		const struct hmem_vmm_properties *properties, unsigned long long flags)
{
	const bool on_device = properties->location.type == HMEM_VMM_ON_DEVICE;
	const struct sim_memory wanted = { .runtime = HMEM_CUDA,
					   .kind = on_device ? SIMGPU_VMM : SIMGPU_VMM_ON_HOST,
					   .device = on_device ? properties->location.id : 0,
					   .size = size,
					   .rdma_capable = properties->rdma_capable };
	const int result = cu_check_device(wanted.device);

	if (result || properties->type != HMEM_VMM_PINNED || !properties->location.type || !size ||
	    size % SIM_GRANULE || flags)
		return result ? result : HMEM_CU_INVALID_VALUE;
	*physical = (uintptr_t)sim_physical_create(&wanted);
	return *physical ? 0 : HMEM_CU_OUT_OF_MEMORY;
}

int cuMemRelease(unsigned long long physical)
{
	return cu_status() ? cu_status() :
			     checked(sim_object_destroy((void *)physical, SIM_PHYSICAL));
}

int cuMemMap(unsigned long long addr, size_t size, size_t offset, unsigned long long physical,
	     unsigned long long flags)
{
	return cu_status() ? cu_status() :
			     checked(!offset && !flags && sim_map(addr, size, (void *)physical, 0));
}

int cuMemUnmap(unsigned long long addr, size_t size)
{
	return cu_status() ? cu_status() : checked(sim_unmap(HMEM_CUDA, addr, size));
}

/* Devices may always touch a mapping here, and the CPU never. */
int cuMemSetAccess(unsigned long long addr, size_t size, const struct hmem_vmm_access *access,
		   size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (access[i].location.type != HMEM_VMM_ON_DEVICE)
			return HMEM_CU_NOT_SUPPORTED;
	return cu_status() ? cu_status() : checked(sim_covers(HMEM_CUDA, addr, size));
}
