/* SPDX-License-Identifier: BSD-2-Clause */
/* What an application needs of CUDA, beyond cuda_abi.h. test/abi/abi_cuda.c checks it. */
#ifndef HMEM_CLIENT_CUDA_API_H
#define HMEM_CLIENT_CUDA_API_H

#include "../device/cuda_abi.h"
#include "vmm_api.h"

#define HMEM_CUDA_CLIENT_FUNCTIONS(X) \
	X(cuInit, true, (unsigned)) \
	X(cuGetErrorName, true, (int, const char **)) \
	X(cuDevicePrimaryCtxReset_v2, true, (int)) \
	X(cuCtxSetCurrent, true, (void *)) \
	X(cuMemFree_v2, true, (unsigned long long)) \
	X(cuMemAllocManaged, true, (unsigned long long *, size_t, unsigned)) \
	X(cuMemHostAlloc, true, (void **, size_t, unsigned)) \
	X(cuMemFreeHost, true, (void *)) \
	X(cuMemcpy, true, (unsigned long long, unsigned long long, size_t)) \
	X(cuMemAllocAsync, false, (unsigned long long *, size_t, void *)) \
	X(cuMemFreeAsync, false, (unsigned long long, void *)) \
	X(cuMemAddressReserve, false, \
	  (unsigned long long *, size_t, size_t, unsigned long long, unsigned long long)) \
	X(cuMemCreate, false, \
	  (unsigned long long *, size_t, const struct hmem_vmm_properties *, unsigned long long)) \
	X(cuMemRelease, false, (unsigned long long)) \
	X(cuMemMap, false, \
	  (unsigned long long, size_t, size_t, unsigned long long, unsigned long long)) \
	X(cuMemUnmap, false, (unsigned long long, size_t)) \
	X(cuMemSetAccess, false, \
	  (unsigned long long, size_t, const struct hmem_vmm_access *, size_t))

#endif
