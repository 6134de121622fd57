/* SPDX-License-Identifier: BSD-2-Clause */
/* Allocating, pinning and mapping. */
#include "runtime.h"

static struct sim_memory on_device(int device, enum simgpu_kind kind, size_t size)
{
	return (struct sim_memory){ .runtime = HMEM_HIP,
				    .kind = kind,
				    .device = device,
				    .owner = hip_owner(device),
				    .size = size,
				    .rdma_capable = kind != SIMGPU_MANAGED };
}

static int allocated(void **addr, uintptr_t base, size_t size)
{
	*addr = (void *)base;
	return hip_return(base || !size ? 0 : HMEM_HIP_OUT_OF_MEMORY);
}

static int allocate(int result, enum simgpu_kind kind, size_t size, void **addr)
{
	const struct sim_memory wanted = on_device(hip_thread.device, kind, size);

	result = hip_uncaptured(result);
	if (result || !addr)
		return hip_checked(result, false);
	return allocated(addr, sim_alloc(&wanted), size);
}

int hipMalloc(void **addr, size_t size)
{
	const int result =
		sim_state.switches.hip_out_of_memory ? HMEM_HIP_OUT_OF_MEMORY : hip_status();

	return allocate(result, SIMGPU_PLAIN, size, addr);
}

int hipMallocManaged(void **addr, size_t size, unsigned flags)
{
	return allocate(hip_status(), SIMGPU_MANAGED, size, addr);
}

int hipHostMalloc(void **addr, size_t size, unsigned flags)
{
	return allocate(hip_begin(SIMGPU_PIN), SIMGPU_PINNED_HOST, size, addr);
}

static bool is_freeable(const struct sim_memory *memory)
{
	return memory && memory->origin == SIM_ALLOCATED && memory->kind != SIMGPU_VMM;
}

int hipFree(void *addr)
{
	const int result = hip_uncaptured(hip_status());
	const struct sim_memory *memory = sim_find(HMEM_HIP, (uintptr_t)addr);

	if (result || !is_freeable(memory))
		return hip_checked(result, !addr);
	sim_wait(&(struct sim_stream){ .owner = memory->owner, .blocking = true }, SIM_ALL_WORK);
	return hip_checked(0, sim_free(HMEM_HIP, (uintptr_t)addr));
}

int hipHostFree(void *addr)
{
	return hipFree(addr);
}

/* A block that comes back from the pool keeps its id. */
int hipMallocAsync(void **addr, size_t size, void *handle)
{
	struct sim_stream stream;
	struct sim_memory wanted;
	int device;
	const int result = hip_find_stream(handle, &stream, &device);

	if (result || !addr)
		return hip_checked(result, false);
	wanted = on_device(device, SIMGPU_POOL, size);
	return allocated(addr, sim_alloc_recycled(&wanted), size);
}

int hipFreeAsync(void *addr, void *handle)
{
	struct sim_stream stream;
	int device;
	const int result = hip_find_stream(handle, &stream, &device);
	const struct sim_memory *memory = sim_find(HMEM_HIP, (uintptr_t)addr);

	if (result || !is_freeable(memory))
		return hip_checked(result, false);
	return hip_checked(0, memory->kind == SIMGPU_POOL ? sim_park(HMEM_HIP, (uintptr_t)addr) :
							    sim_free(HMEM_HIP, (uintptr_t)addr));
}

int hipHostRegister(void *host, size_t size, unsigned flags)
{
	struct sim_memory wanted = on_device(hip_thread.device, SIMGPU_PINNED_HOST, size);
	const int result = hip_uncaptured(hip_begin(SIMGPU_PIN));

	if (result || !host || !size || simgpu_is_device_address(host))
		return hip_checked(result, false);
	wanted.origin = SIM_REGISTERED;
	return hip_return(sim_register(&wanted, (uintptr_t)host) ? 0 : HMEM_HIP_ALREADY_REGISTERED);
}

int hipHostUnregister(void *host)
{
	const int result = hip_uncaptured(hip_status());
	const struct sim_memory *memory = sim_find(HMEM_HIP, (uintptr_t)host);

	if (result || !memory || memory->origin != SIM_REGISTERED)
		return hip_return(result ? result : HMEM_HIP_NOT_REGISTERED);
	return hip_checked(0, sim_free(HMEM_HIP, (uintptr_t)host));
}

SIMGPU_API int hipMemGetAllocationGranularity(size_t *granularity, const void *properties,
					      int which)
{
	*granularity = SIM_GRANULE;
	return hip_return(hip_status());
}

int hipMemAddressReserve(void **addr, size_t size, size_t alignment, void *hint,
			 unsigned long long flags)
{
	const int result = hip_status();

	if (result || !size || size % SIM_GRANULE || flags)
		return hip_checked(result, false);
	return allocated(addr, sim_reserve(size), size);
}

SIMGPU_API int hipMemAddressFree(void *addr, size_t size)
{
	const int result = hip_status();

	return hip_checked(result, !result && sim_unreserve(HMEM_HIP, (uintptr_t)addr, size));
}

int hipMemCreate(void **physical, size_t size, const struct hmem_vmm_properties *properties,
		 unsigned long long flags)
{
	const int result = hip_status();
	struct sim_memory wanted;

	if (result || properties->type != HMEM_VMM_PINNED ||
	    properties->location.type != HMEM_VMM_ON_DEVICE ||
	    !sim_is_device(HMEM_HIP, properties->location.id) || !size || size % SIM_GRANULE ||
	    flags)
		return hip_checked(result, false);
	wanted = on_device(properties->location.id, SIMGPU_VMM, size);
	return allocated(physical, (uintptr_t)sim_physical_create(&wanted), size);
}

int hipMemRelease(void *physical)
{
	const int result = hip_status();

	return hip_checked(result, !result && sim_object_destroy(physical, SIM_PHYSICAL));
}

int hipMemMap(void *addr, size_t size, size_t offset, void *physical, unsigned long long flags)
{
	const int result = hip_status();

	return hip_checked(result, !result && !offset && !flags &&
					   sim_map((uintptr_t)addr, size, physical, 0));
}

int hipMemUnmap(void *addr, size_t size)
{
	const int result = hip_status();

	return hip_checked(result, !result && sim_unmap(HMEM_HIP, (uintptr_t)addr, size));
}

int hipMemSetAccess(void *addr, size_t size, const struct hmem_vmm_access *access, size_t count)
{
	return hip_checked(hip_status(), count && sim_covers(HMEM_HIP, (uintptr_t)addr, size));
}
