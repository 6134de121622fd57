/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The part of the CUDA driver API that only the simulated cudart and other people's programs use.
 * test/abi/abi_cuda.c checks it against cuda.h.
 */
#ifndef HMEM_SIM_GPU_CUDA_API_H
#define HMEM_SIM_GPU_CUDA_API_H

#include <stdint.h>

#include "../../../client/cuda_api.h"

/* X(our name, cuda.h's name, value) */
#define SIM_CUDA_CONSTANTS(X) \
	X(SIM_CU_PEER_ALREADY_ENABLED, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, 704) \
	X(SIM_CU_PEER_NOT_ENABLED, CUDA_ERROR_PEER_ACCESS_NOT_ENABLED, 705) \
	X(SIM_CU_EVENT_DISABLE_TIMING, CU_EVENT_DISABLE_TIMING, 2) \
	X(SIM_CU_EVENT_INTERPROCESS, CU_EVENT_INTERPROCESS, 4) \
	X(SIM_CU_LOCATION_HOST_NUMA, CU_MEM_LOCATION_TYPE_HOST_NUMA, 3) \
	X(SIM_CU_RANGE_PREFERRED_LOCATION, CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION, 2) \
	X(SIM_CU_POOL_RELEASE_THRESHOLD, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 4) \
	X(SIM_CU_PCI_BUS_ID, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, 33) \
	X(SIM_CU_DMA_BUF_SUPPORTED, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, 124)

enum {
	SIM_CUDA_CONSTANTS(HMEM_ABI_CONSTANT)
};

/* X(the attribute's name after CU_DEVICE_ATTRIBUTE_, its number, the simulated device's value) */
#define SIM_CUDA_ATTRIBUTES(X) \
	X(MAX_THREADS_PER_BLOCK, 1, 1024) \
	X(MAX_BLOCK_DIM_X, 2, 1024) \
	X(MAX_BLOCK_DIM_Y, 3, 1024) \
	X(MAX_BLOCK_DIM_Z, 4, 64) \
	X(MAX_GRID_DIM_X, 5, INT32_MAX) \
	X(MAX_GRID_DIM_Y, 6, 65535) \
	X(MAX_GRID_DIM_Z, 7, 65535) \
	X(MAX_SHARED_MEMORY_PER_BLOCK, 8, 49152) \
	X(WARP_SIZE, 10, 32) \
	X(MAX_PITCH, 11, INT32_MAX) \
	X(MAX_REGISTERS_PER_BLOCK, 12, 65536) \
	X(MULTIPROCESSOR_COUNT, 16, 1) \
	X(CAN_MAP_HOST_MEMORY, 19, 1) \
	X(MAX_THREADS_PER_MULTIPROCESSOR, 39, 2048) \
	X(ASYNC_ENGINE_COUNT, 40, 2) \
	X(UNIFIED_ADDRESSING, 41, 1) \
	X(COMPUTE_CAPABILITY_MAJOR, 75, 9) \
	X(MANAGED_MEMORY, 83, 1) \
	X(CONCURRENT_MANAGED_ACCESS, 89, 1) \
	X(HOST_REGISTER_SUPPORTED, 99, 1) \
	X(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 102, 1) \
	X(GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, 110, 1) \
	X(MEMORY_POOLS_SUPPORTED, 115, 1) \
	X(GPU_DIRECT_RDMA_SUPPORTED, 116, 1) \
	X(GPU_DIRECT_RDMA_WRITES_ORDERING, 118, 100)

/* How CUmemPoolProps begins. */
struct sim_cuda_pool_properties {
	int type;
	int handle_types;
	struct hmem_vmm_location location;
};

#define SIM_CUDA_FUNCTIONS(X) \
	X(cuGetErrorString, true, (int, const char **)) \
	X(cuDriverGetVersion, true, (int *)) \
	X(cuDeviceGetName, true, (char *, int, int)) \
	X(cuDeviceGetUuid_v2, true, (void *, int)) \
	X(cuDeviceGetAttribute, true, (int *, int, int)) \
	X(cuDeviceTotalMem_v2, true, (size_t *, int)) \
	X(cuDeviceCanAccessPeer, true, (int *, int, int)) \
	X(cuDevicePrimaryCtxSetFlags_v2, true, (int, unsigned)) \
	X(cuCtxSynchronize, true, (void)) \
	X(cuCtxGetStreamPriorityRange, true, (int *, int *)) \
	X(cuCtxEnablePeerAccess, true, (void *, unsigned)) \
	X(cuCtxDisablePeerAccess, true, (void *)) \
	X(cuMemGetInfo_v2, true, (size_t *, size_t *)) \
	X(cuMemAllocPitch_v2, true, (unsigned long long *, size_t *, size_t, size_t, unsigned)) \
	X(cuMemHostGetDevicePointer_v2, true, (unsigned long long *, void *, unsigned)) \
	X(cuMemRangeGetAttribute, true, (void *, size_t, int, unsigned long long, size_t)) \
	X(cuMemGetAccess, true, \
	  (unsigned long long *, const struct hmem_vmm_location *, unsigned long long)) \
	X(cuMemRetainAllocationHandle, true, (unsigned long long *, void *)) \
	X(cuMemGetAllocationPropertiesFromHandle, true, \
	  (struct hmem_vmm_properties *, unsigned long long)) \
	X(cuDeviceGetDefaultMemPool, true, (void **, int)) \
	X(cuMemPoolCreate, true, (void **, const struct sim_cuda_pool_properties *)) \
	X(cuMemPoolDestroy, true, (void *)) \
	X(cuMemPoolTrimTo, true, (void *, size_t)) \
	X(cuMemPoolSetAttribute, true, (void *, int, void *)) \
	X(cuMemPoolSetAccess, true, (void *, const struct hmem_vmm_access *, size_t)) \
	X(cuMemPoolGetAccess, true, (int *, void *, struct hmem_vmm_location *)) \
	X(cuMemAllocFromPoolAsync, true, (unsigned long long *, size_t, void *, void *)) \
	X(cuMemcpy2D_v2, true, (const struct hmem_cuda_copy_2d *)) \
	X(cuMemsetD8_v2, true, (unsigned long long, unsigned char, size_t)) \
	X(cuMemsetD8Async, true, (unsigned long long, unsigned char, size_t, void *)) \
	X(cuMemsetD32_v2, true, (unsigned long long, unsigned, size_t)) \
	X(cuMemsetD32Async, true, (unsigned long long, unsigned, size_t, void *)) \
	X(cuStreamCreateWithPriority, true, (void **, unsigned, int)) \
	X(cuStreamWaitEvent, true, (void *, void *, unsigned)) \
	X(cuStreamIsCapturing, true, (void *, int *)) \
	X(cuStreamBeginCapture_v2, true, (void *, int)) \
	X(cuStreamAddCallback, true, (void *, void (*)(void *, int, void *), void *, unsigned)) \
	X(cuLaunchHostFunc, true, (void *, void (*)(void *), void *)) \
	X(cuEventCreate, true, (void **, unsigned)) \
	X(cuEventDestroy_v2, true, (void *)) \
	X(cuEventRecord, true, (void *, void *)) \
	X(cuEventQuery, true, (void *)) \
	X(cuEventSynchronize, true, (void *)) \
	X(cuEventElapsedTime_v2, true, (float *, void *, void *))

#endif
