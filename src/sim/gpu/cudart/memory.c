/* SPDX-License-Identifier: BSD-2-Clause */
/* Allocating, pinning and sharing memory. */
#include "cudart.h"

struct pointer_attributes {
	int type;
	int device;
	void *device_pointer;
	void *host_pointer;
};

enum {
	ATTR_DEVICE_POINTER = 3,
	ATTR_HOST_POINTER = 4,
	MEMORY_MANAGED = 3
};

SIMGPU_API int cudaPointerGetAttributes(struct pointer_attributes *found, const void *addr)
{
	int names[] = { HMEM_CU_ATTR_MEMORY_TYPE, HMEM_CU_ATTR_ORDINAL, ATTR_DEVICE_POINTER,
			ATTR_HOST_POINTER, HMEM_CU_ATTR_IS_MANAGED };
	unsigned managed = 0;
	void *values[] = { &found->type, &found->device, &found->device_pointer,
			   &found->host_pointer, &managed };
	const int result = IN_CONTEXT(
		cuPointerGetAttributes(HMEM_COUNT(names), names, values, (uintptr_t)addr));

	if (managed)
		found->type = MEMORY_MANAGED;
	return result;
}

SIMGPU_API int cudaMalloc(void **addr, size_t size)
{
	*addr = NULL;
	return IN_CONTEXT(size ? cuMemAlloc_v2((unsigned long long *)addr, size) : 0);
}

SIMGPU_API int cudaMallocPitch(void **addr, size_t *pitch, size_t width, size_t height)
{
	return IN_CONTEXT(
		cuMemAllocPitch_v2((unsigned long long *)addr, pitch, width, height, sizeof(int)));
}

SIMGPU_API int cudaMallocManaged(void **addr, size_t size, unsigned flags)
{
	return IN_CONTEXT(cuMemAllocManaged((unsigned long long *)addr, size, flags));
}

SIMGPU_API int cudaMallocAsync(void **addr, size_t size, void *stream)
{
	return IN_CONTEXT(cuMemAllocAsync((unsigned long long *)addr, size, stream));
}

SIMGPU_API int cudaFree(void *addr)
{
	return IN_CONTEXT(cuMemFree_v2((uintptr_t)addr));
}

SIMGPU_API int cudaFreeAsync(void *addr, void *stream)
{
	return IN_CONTEXT(cuMemFreeAsync((uintptr_t)addr, stream));
}

SIMGPU_API int cudaHostAlloc(void **addr, size_t size, unsigned flags)
{
	return IN_CONTEXT(cuMemHostAlloc(addr, size, flags));
}

SIMGPU_API int cudaMallocHost(void **addr, size_t size)
{
	return IN_CONTEXT(cuMemHostAlloc(addr, size, 0));
}

SIMGPU_API int cudaFreeHost(void *addr)
{
	return IN_CONTEXT(cuMemFreeHost(addr));
}

SIMGPU_API int cudaHostRegister(void *addr, size_t size, unsigned flags)
{
	return IN_CONTEXT(cuMemHostRegister_v2(addr, size, flags));
}

SIMGPU_API int cudaHostUnregister(void *addr)
{
	return IN_CONTEXT(cuMemHostUnregister(addr));
}

SIMGPU_API int cudaHostGetDevicePointer(void **addr, void *host, unsigned flags)
{
	return IN_CONTEXT(cuMemHostGetDevicePointer_v2((unsigned long long *)addr, host, flags));
}

SIMGPU_API int cudaMemGetInfo(size_t *free_bytes, size_t *total)
{
	return IN_CONTEXT(cuMemGetInfo_v2(free_bytes, total));
}

/* Advice and prefetches only affect speed, so they are checked and have no effect. */
int cudart_hint(const void *addr, size_t len, struct hmem_vmm_location location)
{
	if (location.type == HMEM_VMM_ON_DEVICE && !cuInit(0) &&
	    !sim_is_device(HMEM_CUDA, location.id))
		return cudart_record(HMEM_CU_INVALID_DEVICE);
	return IN_CONTEXT(sim_is_managed(HMEM_CUDA, (uintptr_t)addr, len) ? 0 :
									    HMEM_CU_INVALID_VALUE);
}

SIMGPU_API int cudaDeviceGetDefaultMemPool(void **pool, int device)
{
	return STARTED(cuDeviceGetDefaultMemPool(pool, device));
}

SIM_ALIAS(cudaDeviceGetMemPool, cudaDeviceGetDefaultMemPool);

SIMGPU_API int cudaMemPoolCreate(void **pool, const struct sim_cuda_pool_properties *properties)
{
	return STARTED(cuMemPoolCreate(pool, properties));
}

SIMGPU_API int cudaMemPoolDestroy(void *pool)
{
	return STARTED(cuMemPoolDestroy(pool));
}

SIMGPU_API int cudaMemPoolTrimTo(void *pool, size_t kept)
{
	return STARTED(cuMemPoolTrimTo(pool, kept));
}

SIMGPU_API int cudaMemPoolSetAttribute(void *pool, int name, void *value)
{
	return STARTED(cuMemPoolSetAttribute(pool, name, value));
}

SIMGPU_API int cudaMemPoolSetAccess(void *pool, const struct hmem_vmm_access *access, size_t count)
{
	return STARTED(cuMemPoolSetAccess(pool, access, count));
}

SIMGPU_API int cudaMallocFromPoolAsync(void **addr, size_t size, void *pool, void *stream)
{
	return IN_CONTEXT(cuMemAllocFromPoolAsync((unsigned long long *)addr, size, pool, stream));
}

SIMGPU_API int cudaIpcGetMemHandle(struct hmem_ipc_handle *handle, void *addr)
{
	return IN_CONTEXT(cuIpcGetMemHandle(handle, (uintptr_t)addr));
}

SIMGPU_API int cudaIpcOpenMemHandle(void **addr, struct hmem_ipc_handle handle, unsigned flags)
{
	return IN_CONTEXT(cuIpcOpenMemHandle_v2((unsigned long long *)addr, handle, flags));
}

SIMGPU_API int cudaIpcCloseMemHandle(void *addr)
{
	return IN_CONTEXT(cuIpcCloseMemHandle((uintptr_t)addr));
}

SIM_ALIAS(cudaMallocAsync_ptsz, cudaMallocAsync);
SIM_ALIAS(cudaMallocFromPoolAsync_ptsz, cudaMallocFromPoolAsync);
SIM_ALIAS(cudaFreeAsync_ptsz, cudaFreeAsync);
