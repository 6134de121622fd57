/* SPDX-License-Identifier: BSD-2-Clause */
/* Stream-ordered pools. All of a device's pools share its slabs, and every device may use them. */
#include "driver.h"

/* Pools belong to the device, so their memory has no context. */
static int allocate(unsigned long long *addr, size_t size, int device)
{
	const struct sim_memory wanted = {
		.runtime = HMEM_CUDA, .kind = SIMGPU_POOL, .device = device, .size = size
	};

	if (!addr)
		return HMEM_CU_INVALID_VALUE;
	*addr = sim_alloc_slice(&wanted);
	return *addr || !size ? 0 : HMEM_CU_OUT_OF_MEMORY;
}

int cuMemAllocAsync(unsigned long long *addr, size_t size, void *handle)
{
	struct sim_stream stream;
	const int result = cu_find_stream(handle, &stream);

	return result ? result :
			allocate(addr, size, ((const struct cu_context *)stream.owner)->device);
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

/* Sets `device` to the pool's. */
static int find_pool(const void *pool, int *device)
{
	const int result = cu_status();
	struct sim_object object;

	for (*device = 0; !result && sim_is_device(HMEM_CUDA, *device); ++*device)
		if ((uintptr_t)pool == cu_default_pool(*device))
			return 0;
	if (result || !sim_object_get(pool, SIM_MEMORY_POOL, &object))
		return result ? result : HMEM_CU_INVALID_VALUE;
	*device = object.device;
	return 0;
}

static int check_pool(const void *pool)
{
	int device;

	return find_pool(pool, &device);
}

int cuMemAllocFromPoolAsync(unsigned long long *addr, size_t size, void *pool, void *handle)
{
	struct sim_stream stream;
	int device;
	int result = find_pool(pool, &device);

	if (!result)
		result = cu_find_stream(handle, &stream);
	return result ? result : allocate(addr, size, device);
}

int cuDeviceGetDefaultMemPool(void **pool, int device)
{
	*pool = (void *)cu_default_pool(device);
	return cu_check_device(device);
}

SIM_ALIAS(cuDeviceGetMemPool, cuDeviceGetDefaultMemPool);

int cuMemPoolCreate(void **pool, const struct sim_cuda_pool_properties *properties)
{
	const int result = cu_check_device(properties->location.id);

	if (result || properties->type != HMEM_VMM_PINNED)
		return result ? result : HMEM_CU_INVALID_VALUE;
	if (properties->handle_types || properties->location.type != HMEM_VMM_ON_DEVICE)
		return HMEM_CU_NOT_SUPPORTED;
	*pool = sim_object_create(
		&(struct sim_object){ .type = SIM_MEMORY_POOL, .device = properties->location.id });
	return *pool ? 0 : HMEM_CU_OUT_OF_MEMORY;
}

int cuMemPoolDestroy(void *pool)
{
	const int result = cu_status();

	return result || sim_object_destroy(pool, SIM_MEMORY_POOL) ? result : HMEM_CU_INVALID_VALUE;
}

/* A slab goes as soon as it is empty, so there is never anything to trim. */
int cuMemPoolTrimTo(void *pool, size_t kept)
{
	return check_pool(pool);
}

/* The attributes up to the threshold only tune reuse, and the simulator ignores them. */
int cuMemPoolSetAttribute(void *pool, int name, void *value)
{
	return value && name > 0 && name <= SIM_CU_POOL_RELEASE_THRESHOLD ? check_pool(pool) :
									    HMEM_CU_INVALID_VALUE;
}

int cuMemPoolSetAccess(void *pool, const struct hmem_vmm_access *access, size_t count)
{
	int result = check_pool(pool);

	for (size_t i = 0; !result && i < count; i++)
		result = access[i].location.type == HMEM_VMM_ON_DEVICE ?
				 cu_check_device(access[i].location.id) :
				 HMEM_CU_NOT_SUPPORTED;
	return result;
}

int cuMemPoolGetAccess(int *flags, void *pool, struct hmem_vmm_location *location)
{
	*flags = location->type == HMEM_VMM_ON_DEVICE ? HMEM_VMM_READ_WRITE : 0;
	return check_pool(pool);
}
