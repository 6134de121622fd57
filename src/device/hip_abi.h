/* SPDX-License-Identifier: BSD-2-Clause */
/* The part of HIP and HSA that we use. test/abi/abi_hip.c checks it against their headers. */
#ifndef HMEM_DEVICE_HIP_ABI_H
#define HMEM_DEVICE_HIP_ABI_H

#include <stddef.h>
#include <stdint.h>

#include "abi.h"

/* X(our name, the vendor's name, value) */
#define HMEM_HIP_CONSTANTS(X) \
	X(HMEM_HIP_SUCCESS, hipSuccess, 0) \
	X(HMEM_HIP_INVALID_VALUE, hipErrorInvalidValue, 1) \
	X(HMEM_HIP_OUT_OF_MEMORY, hipErrorOutOfMemory, 2) \
	X(HMEM_HIP_DEINITIALIZED, hipErrorDeinitialized, 4) \
	X(HMEM_HIP_NO_DEVICE, hipErrorNoDevice, 100) \
	X(HMEM_HIP_INVALID_DEVICE, hipErrorInvalidDevice, 101) \
	X(HMEM_HIP_INVALID_HANDLE, hipErrorInvalidHandle, 400) \
	X(HMEM_HIP_NOT_FOUND, hipErrorNotFound, 500) \
	X(HMEM_HIP_NOT_READY, hipErrorNotReady, 600) \
	X(HMEM_HIP_CONTEXT_IS_DESTROYED, hipErrorContextIsDestroyed, 709) \
	X(HMEM_HIP_ALREADY_REGISTERED, hipErrorHostMemoryAlreadyRegistered, 712) \
	X(HMEM_HIP_NOT_REGISTERED, hipErrorHostMemoryNotRegistered, 713) \
	X(HMEM_HIP_NOT_SUPPORTED, hipErrorNotSupported, 801) \
	X(HMEM_HIP_CAPTURE_UNSUPPORTED, hipErrorStreamCaptureUnsupported, 900) \
	X(HMEM_HIP_UNKNOWN, hipErrorUnknown, 999) \
	X(HMEM_HIP_ATTR_MEMORY_TYPE, HIP_POINTER_ATTRIBUTE_MEMORY_TYPE, 2) \
	X(HMEM_HIP_ATTR_BUFFER_ID, HIP_POINTER_ATTRIBUTE_BUFFER_ID, 7) \
	X(HMEM_HIP_ATTR_IS_MANAGED, HIP_POINTER_ATTRIBUTE_IS_MANAGED, 8) \
	X(HMEM_HIP_ATTR_ORDINAL, HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9) \
	X(HMEM_HIP_ATTR_RANGE_START, HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11) \
	X(HMEM_HIP_ATTR_RANGE_SIZE, HIP_POINTER_ATTRIBUTE_RANGE_SIZE, 12) \
	X(HMEM_HIP_COPY_TO_DEVICE, hipMemcpyHostToDevice, 1) \
	X(HMEM_HIP_COPY_TO_HOST, hipMemcpyDeviceToHost, 2) \
	X(HMEM_HIP_COPY_ON_DEVICE, hipMemcpyDeviceToDevice, 3) \
	X(HMEM_HIP_STREAM_NON_BLOCKING, hipStreamNonBlocking, 1) \
	X(HMEM_HIP_CAPTURE_RELAXED, hipStreamCaptureModeRelaxed, 2) \
	X(HMEM_HIP_REGISTER_PORTABLE, hipHostRegisterPortable, 1) \
	X(HMEM_HIP_LOCATION_DEVICE, hipMemLocationTypeDevice, 1) \
	X(HMEM_HSA_NOT_INITIALIZED, HSA_STATUS_ERROR_NOT_INITIALIZED, 0x100b) \
	X(HMEM_HSA_INFO_VERSION_MAJOR, HSA_SYSTEM_INFO_VERSION_MAJOR, 0) \
	X(HMEM_HSA_POINTER_UNKNOWN, HSA_EXT_POINTER_TYPE_UNKNOWN, 0) \
	X(HMEM_HSA_POINTER_ALLOCATED, HSA_EXT_POINTER_TYPE_HSA, 1) \
	X(HMEM_HSA_POINTER_LOCKED, HSA_EXT_POINTER_TYPE_LOCKED, 2) \
	X(HMEM_HSA_POINTER_IMPORTED, HSA_EXT_POINTER_TYPE_IPC, 4) \
	X(HMEM_HSA_AGENT_KIND, HSA_AGENT_INFO_DEVICE, 17) \
	X(HMEM_HSA_AGENT_BDF, HSA_AMD_AGENT_INFO_BDFID, 0xa006) \
	X(HMEM_HSA_AGENT_DOMAIN, HSA_AMD_AGENT_INFO_DOMAIN, 0xa00f) \
	X(HMEM_HSA_CPU, HSA_DEVICE_TYPE_CPU, 0) \
	X(HMEM_HSA_GPU, HSA_DEVICE_TYPE_GPU, 1)

enum {
	HMEM_HIP_CONSTANTS(HMEM_ABI_CONSTANT)
};

/* hipMemoryType was renumbered in HIP 6. */
enum {
	HMEM_HIP5_MEMORY_HOST = 0,
	HMEM_HIP5_MEMORY_DEVICE = 1,
	HMEM_HIP6_MEMORY_HOST = 1,
	HMEM_HIP6_MEMORY_DEVICE = 2,
	HMEM_HIP6_MEMORY_MANAGED = 3,
	HMEM_HIP_VERSION_PER_MAJOR = 10000000
};

/* hipIpcMemLazyEnablePeerAccess changed its value during HIP 5. A runtime takes only its own. */
enum {
	HMEM_HIP5_IPC_LAZY_PEER_ACCESS = 0,
	HMEM_HIP6_IPC_LAZY_PEER_ACCESS = 1
};

struct hmem_hip_location {
	int type;
	int id;
};

/* HSA fills in only the first `size` bytes, so later releases' further members do not matter. */
struct hmem_hsa_pointer {
	uint32_t size;
	int type;
	void *agent_base;
	void *host_base;
	size_t bytes;
	void *user_data;
	uint64_t owner;
};

/* HSA wraps this in a structure, which is passed in the same way. */
#define HMEM_HSA_AGENT uint64_t

/* X(symbol, required, parameters). HIP's library brings HSA's with it. */
#define HMEM_HIP_FUNCTIONS(X) \
	X(hipRuntimeGetVersion, true, (int *)) \
	X(hipPeekAtLastError, true, (void)) \
	X(hipGetLastError, true, (void)) \
	X(hipDrvPointerGetAttributes, true, (unsigned, int *, void **, void *)) \
	X(hipMemGetAddressRange, true, (void **, size_t *, void *)) \
	X(hipMemGetAccess, false, \
	  (unsigned long long *, const struct hmem_hip_location *, void *)) \
	X(hipMalloc, true, (void **, size_t)) \
	X(hipFree, true, (void *)) \
	X(hipDeviceGetByPCIBusId, false, (int *, const char *)) \
	X(hipDeviceGetPCIBusId, false, (char *, int, int)) \
	X(hipGetDevice, true, (int *)) \
	X(hipSetDevice, true, (int)) \
	X(hipThreadExchangeStreamCaptureMode, false, (int *)) \
	X(hipStreamCreateWithFlags, true, (void **, unsigned)) \
	X(hipStreamDestroy, true, (void *)) \
	X(hipStreamQuery, false, (void *)) \
	X(hipStreamSynchronize, true, (void *)) \
	X(hipMemcpyAsync, true, (void *, const void *, size_t, int, void *)) \
	X(hipMemcpy2DAsync, false, \
	  (void *, size_t, const void *, size_t, size_t, size_t, int, void *)) \
	X(hipHostRegister, false, (void *, size_t, unsigned)) \
	X(hipHostUnregister, false, (void *)) \
	X(hipIpcGetMemHandle, false, (struct hmem_ipc_handle *, void *)) \
	X(hipIpcOpenMemHandle, false, (void **, struct hmem_ipc_handle, unsigned)) \
	X(hipIpcCloseMemHandle, false, (void *)) \
	X(hsa_system_get_info, false, (int, void *)) \
	X(hsa_agent_get_info, false, (HMEM_HSA_AGENT, int, void *)) \
	X(hsa_amd_pointer_info, false, \
	  (const void *, struct hmem_hsa_pointer *, void *, uint32_t *, void **)) \
	X(hsa_amd_portable_export_dmabuf, false, (const void *, size_t, int *, uint64_t *)) \
	X(hsa_amd_portable_close_dmabuf, false, (int))

#endif
