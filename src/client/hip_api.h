/* SPDX-License-Identifier: BSD-2-Clause */
/* What an application needs of HIP, beyond hip_abi.h. test/abi/abi_hip.c checks it. */
#ifndef HMEM_CLIENT_HIP_API_H
#define HMEM_CLIENT_HIP_API_H

#include "../device/hip_abi.h"
#include "vmm_api.h"

enum {
	HMEM_HIP_COPY_DEFAULT = 4
};

#define HMEM_HIP_CLIENT_FUNCTIONS(X) \
	X(hipGetDeviceCount, true, (int *)) \
	X(hipDeviceReset, true, (void)) \
	X(hipMallocManaged, true, (void **, size_t, unsigned)) \
	X(hipHostMalloc, true, (void **, size_t, unsigned)) \
	X(hipHostFree, true, (void *)) \
	X(hipMemcpy, true, (void *, const void *, size_t, int)) \
	X(hipMallocAsync, false, (void **, size_t, void *)) \
	X(hipFreeAsync, false, (void *, void *)) \
	X(hipMemAddressReserve, false, (void **, size_t, size_t, void *, unsigned long long)) \
	X(hipMemCreate, false, \
	  (void **, size_t, const struct hmem_vmm_properties *, unsigned long long)) \
	X(hipMemRelease, false, (void *)) \
	X(hipMemMap, false, (void *, size_t, size_t, void *, unsigned long long)) \
	X(hipMemUnmap, false, (void *, size_t)) \
	X(hipMemSetAccess, false, (void *, size_t, const struct hmem_vmm_access *, size_t))

#endif
