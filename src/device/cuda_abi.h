/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The part of the CUDA driver API that we use. test/abi/abi_cuda.c checks it against cuda.h.
 * Handles are void *, enums are int and device addresses are unsigned long long.
 */
#ifndef HMEM_DEVICE_CUDA_ABI_H
#define HMEM_DEVICE_CUDA_ABI_H

#include <stddef.h>

#include "abi.h"

/* X(our name, cuda.h's name, value) */
#define HMEM_CUDA_CONSTANTS(X) \
	X(HMEM_CU_SUCCESS, CUDA_SUCCESS, 0) \
	X(HMEM_CU_INVALID_VALUE, CUDA_ERROR_INVALID_VALUE, 1) \
	X(HMEM_CU_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY, 2) \
	X(HMEM_CU_NOT_INITIALIZED, CUDA_ERROR_NOT_INITIALIZED, 3) \
	X(HMEM_CU_DEINITIALIZED, CUDA_ERROR_DEINITIALIZED, 4) \
	X(HMEM_CU_STUB_LIBRARY, CUDA_ERROR_STUB_LIBRARY, 34) \
	X(HMEM_CU_NO_DEVICE, CUDA_ERROR_NO_DEVICE, 100) \
	X(HMEM_CU_INVALID_DEVICE, CUDA_ERROR_INVALID_DEVICE, 101) \
	X(HMEM_CU_INVALID_CONTEXT, CUDA_ERROR_INVALID_CONTEXT, 201) \
	X(HMEM_CU_INVALID_HANDLE, CUDA_ERROR_INVALID_HANDLE, 400) \
	X(HMEM_CU_NOT_FOUND, CUDA_ERROR_NOT_FOUND, 500) \
	X(HMEM_CU_NOT_READY, CUDA_ERROR_NOT_READY, 600) \
	X(HMEM_CU_CONTEXT_IS_DESTROYED, CUDA_ERROR_CONTEXT_IS_DESTROYED, 709) \
	X(HMEM_CU_ALREADY_REGISTERED, CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, 712) \
	X(HMEM_CU_NOT_REGISTERED, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, 713) \
	X(HMEM_CU_NOT_SUPPORTED, CUDA_ERROR_NOT_SUPPORTED, 801) \
	X(HMEM_CU_CAPTURE_UNSUPPORTED, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, 900) \
	X(HMEM_CU_UNKNOWN, CUDA_ERROR_UNKNOWN, 999) \
	X(HMEM_CU_ATTR_CONTEXT, CU_POINTER_ATTRIBUTE_CONTEXT, 1) \
	X(HMEM_CU_ATTR_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2) \
	X(HMEM_CU_ATTR_SYNC_MEMOPS, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, 6) \
	X(HMEM_CU_ATTR_BUFFER_ID, CU_POINTER_ATTRIBUTE_BUFFER_ID, 7) \
	X(HMEM_CU_ATTR_IS_MANAGED, CU_POINTER_ATTRIBUTE_IS_MANAGED, 8) \
	X(HMEM_CU_ATTR_ORDINAL, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9) \
	X(HMEM_CU_ATTR_RANGE_START, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11) \
	X(HMEM_CU_ATTR_RANGE_SIZE, CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12) \
	X(HMEM_CU_MEMORY_HOST, CU_MEMORYTYPE_HOST, 1) \
	X(HMEM_CU_MEMORY_DEVICE, CU_MEMORYTYPE_DEVICE, 2) \
	X(HMEM_CU_MEMORY_UNIFIED, CU_MEMORYTYPE_UNIFIED, 4) \
	X(HMEM_CU_STREAM_NON_BLOCKING, CU_STREAM_NON_BLOCKING, 1) \
	X(HMEM_CU_CAPTURE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED, 2) \
	X(HMEM_CU_REGISTER_PORTABLE, CU_MEMHOSTREGISTER_PORTABLE, 1) \
	X(HMEM_CU_ATTR_MAPPING_SIZE, CU_POINTER_ATTRIBUTE_MAPPING_SIZE, 18) \
	X(HMEM_CU_ATTR_MAPPING_BASE, CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, 19) \
	X(HMEM_CU_ATTR_BLOCK_ID, CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID, 20) \
	X(HMEM_CU_CTX_MAP_HOST, CU_CTX_MAP_HOST, 8) \
	X(HMEM_CU_CTX_SYNC_MEMOPS, CU_CTX_SYNC_MEMOPS, 0x80) \
	X(HMEM_CU_IPC_LAZY_PEER_ACCESS, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, 1) \
	X(HMEM_CU_HANDLE_DMA_BUF, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 1)

/* The source or the destination of a 2-D copy. `type` says which of the three addresses counts. */
struct hmem_cuda_copy_side {
	size_t x;
	size_t y;
	int type;
	const void *host;
	unsigned long long device;
	void *array;
	size_t pitch;
};

struct hmem_cuda_copy_2d {
	struct hmem_cuda_copy_side from;
	struct hmem_cuda_copy_side to;
	size_t width;
	size_t height;
};

/* What CUDA 13 needs to know of the copies in a batch. */
struct hmem_cuda_copy_attributes {
	int source_order;
	int location_hints[4];
	unsigned flags;
};

/* X(symbol, required, parameters). Without _v2, a name resolves to the old 32-bit function. */
#define HMEM_CUDA_FUNCTIONS(X) \
	X(cuPointerGetAttributes, true, (unsigned, int *, void **, unsigned long long)) \
	X(cuPointerGetAttribute, false, (void *, int, unsigned long long)) \
	X(cuPointerSetAttribute, false, (const void *, int, unsigned long long)) \
	X(cuDeviceGetCount, false, (int *)) \
	X(cuDeviceGetPCIBusId, false, (char *, int, int)) \
	X(cuDevicePrimaryCtxGetState, false, (int, unsigned *, int *)) \
	X(cuDevicePrimaryCtxRetain, false, (void **, int)) \
	X(cuDevicePrimaryCtxRelease_v2, false, (int)) \
	X(cuCtxGetCurrent, false, (void **)) \
	X(cuCtxGetDevice, false, (int *)) \
	X(cuCtxGetApiVersion, false, (void *, unsigned *)) \
	X(cuCtxPushCurrent_v2, true, (void *)) \
	X(cuCtxPopCurrent_v2, true, (void **)) \
	X(cuCtxGetId, false, (void *, unsigned long long *)) \
	X(cuCtxGetFlags, false, (unsigned *)) \
	X(cuCtxSetFlags, false, (unsigned)) \
	X(cuThreadExchangeStreamCaptureMode, false, (int *)) \
	X(cuStreamCreate, true, (void **, unsigned)) \
	X(cuStreamDestroy_v2, true, (void *)) \
	X(cuStreamQuery, false, (void *)) \
	X(cuStreamSynchronize, true, (void *)) \
	X(cuMemcpyAsync, true, (unsigned long long, unsigned long long, size_t, void *)) \
	X(cuMemcpy2DAsync_v2, false, (const struct hmem_cuda_copy_2d *, void *)) \
	X(cuMemAlloc_v2, false, (unsigned long long *, size_t)) \
	X(cuMemHostRegister_v2, false, (void *, size_t, unsigned)) \
	X(cuMemHostUnregister, false, (void *)) \
	X(cuIpcGetMemHandle, false, (struct hmem_ipc_handle *, unsigned long long)) \
	X(cuIpcOpenMemHandle_v2, false, (unsigned long long *, struct hmem_ipc_handle, unsigned)) \
	X(cuIpcCloseMemHandle, false, (unsigned long long)) \
	X(cuMemGetHandleForAddressRange, false, \
	  (void *, unsigned long long, size_t, int, unsigned long long))

/* These are kept apart, so that the rest can be checked against the header of CUDA 12. */
#define HMEM_CUDA13_CONSTANTS(X) \
	X(HMEM_CU_SOURCE_IN_STREAM_ORDER, CU_MEMCPY_SRC_ACCESS_ORDER_STREAM, 1)
#define HMEM_CUDA13_FUNCTIONS(X) \
	X(cuMemcpyBatchAsync_v2, false, \
	  (unsigned long long *, unsigned long long *, size_t *, size_t, \
	   struct hmem_cuda_copy_attributes *, size_t *, size_t, void *))

enum {
	HMEM_CUDA_CONSTANTS(HMEM_ABI_CONSTANT) HMEM_CUDA13_CONSTANTS(HMEM_ABI_CONSTANT)
};

#endif
