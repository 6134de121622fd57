/* SPDX-License-Identifier: BSD-2-Clause */
/* Virtual memory, which needs no context. */
#include "driver.h"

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

int cuMemGetAccess(unsigned long long *flags, const struct hmem_vmm_location *location,
		   unsigned long long addr)
{
	const struct sim_memory *memory = sim_find(HMEM_CUDA, addr);

	if (cu_status() || !memory || !cu_is_mapping(memory))
		return cu_status() ? cu_status() : HMEM_CU_INVALID_VALUE;
	*flags = location->type == HMEM_VMM_ON_DEVICE ? HMEM_VMM_READ_WRITE : 0;
	return 0;
}

int cuMemRetainAllocationHandle(unsigned long long *physical, void *addr)
{
	if (cu_status())
		return cu_status();
	*physical = (uintptr_t)sim_physical_retain(HMEM_CUDA, (uintptr_t)addr);
	return checked(*physical != 0);
}

int cuMemGetAllocationPropertiesFromHandle(struct hmem_vmm_properties *properties,
					   unsigned long long physical)
{
	struct sim_memory memory;

	if (cu_status() || !sim_physical_describe((void *)physical, &memory))
		return cu_status() ? cu_status() : HMEM_CU_INVALID_VALUE;
	*properties = (struct hmem_vmm_properties){
		.type = HMEM_VMM_PINNED,
		.location = { memory.kind == SIMGPU_VMM ? HMEM_VMM_ON_DEVICE :
							  SIM_CU_LOCATION_HOST_NUMA,
			      memory.device },
		.rdma_capable = memory.rdma_capable,
	};
	return 0;
}
