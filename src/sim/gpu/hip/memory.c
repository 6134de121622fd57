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

SIM_ALIAS(hipHostAlloc, hipHostMalloc);

SIMGPU_API int hipMallocHost(void **addr, size_t size)
{
	return hipHostMalloc(addr, size, 0);
}

/* The flags choose how the GPU's caches treat the memory, which only kernels could see. */
SIMGPU_API int hipExtMallocWithFlags(void **addr, size_t size, unsigned flags)
{
	return hipMalloc(addr, size);
}

SIMGPU_API int hipMallocPitch(void **addr, size_t *pitch, size_t width, size_t height)
{
	const size_t alignment = 256;
	size_t size;

	if (!pitch || width > SIM_MAX_PITCH ||
	    __builtin_mul_overflow(hmem_align_up(width, alignment), height, &size))
		return hip_checked(hip_status(), false);
	*pitch = hmem_align_up(width, alignment);
	return hipMalloc(addr, size);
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

SIM_ALIAS(hipFreeHost, hipHostFree);

/* A block that comes back from the pool keeps its id. */
static int allocate_from_pool(void **addr, size_t size, int device)
{
	const struct sim_memory wanted = on_device(device, SIMGPU_POOL, size);

	return allocated(addr, sim_alloc_recycled(&wanted), size);
}

int hipMallocAsync(void **addr, size_t size, void *handle)
{
	struct sim_stream stream;
	int device;
	const int result = hip_find_stream(handle, &stream, &device);

	return result || !addr ? hip_checked(result, false) :
				 allocate_from_pool(addr, size, device);
}

/* Each device has its default pool only, whose handle is the device's owner. */
SIMGPU_API int hipDeviceGetDefaultMemPool(void **pool, int device)
{
	const int result = hip_check_device(device);

	if (!result && pool)
		*pool = hip_owner(device);
	return hip_checked(result, pool);
}

SIM_ALIAS(hipDeviceGetMemPool, hipDeviceGetDefaultMemPool);

static bool is_pool(const void *pool)
{
	return (uintptr_t)pool - (uintptr_t)hip_owners < (size_t)sim_device_count(HMEM_HIP);
}

SIMGPU_API int hipMallocFromPoolAsync(void **addr, size_t size, void *pool, void *handle)
{
	struct sim_stream stream;
	int device;
	const int result = hip_find_stream(handle, &stream, &device);

	if (result || !addr || !is_pool(pool))
		return hip_checked(result, false);
	return allocate_from_pool(addr, size, (int)((char *)pool - hip_owners));
}

/* These two only decide when idle memory goes back to the system, so they have no effect. */
SIMGPU_API int hipMemPoolSetAttribute(void *pool, int name, void *value)
{
	return hip_checked(hip_status(), is_pool(pool) && value);
}

SIMGPU_API int hipMemPoolTrimTo(void *pool, size_t kept)
{
	return hip_checked(hip_status(), is_pool(pool));
}

/* Advice and prefetches only affect speed, so they are checked and have no effect. */
static int take_hint(const void *addr, size_t len, int device)
{
	const int result = device == HIP_CPU_DEVICE ? hip_status() : hip_check_device(device);

	return hip_checked(result, sim_is_managed(HMEM_HIP, (uintptr_t)addr, len));
}

SIMGPU_API int hipMemAdvise(const void *addr, size_t len, int advice, int device)
{
	return take_hint(addr, len, device);
}

SIMGPU_API int hipMemPrefetchAsync(const void *addr, size_t len, int device, void *stream)
{
	return take_hint(addr, len, device);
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

SIMGPU_API int hipHostGetDevicePointer(void **addr, void *host, unsigned flags)
{
	const int result = hip_status();
	const struct sim_memory *memory = sim_find(HMEM_HIP, (uintptr_t)host);

	if (result || !addr || flags || !memory || memory->kind != SIMGPU_PINNED_HOST)
		return hip_checked(result, false);
	*addr = host;
	return hip_return(0);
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
