/* SPDX-License-Identifier: BSD-2-Clause */
/* What is particular to libcudart.so.13, and to libcudart.so. */
#include "cudart.h"

SIMGPU_API int cudaRuntimeGetVersion(int *version)
{
	*version = 13000;
	return 0;
}

SIMGPU_API int cudaGetDeviceProperties(void *properties, int device)
{
	return cudart_read_properties(properties, device, 13);
}

SIMGPU_API int cudaMemAdvise(const void *addr, size_t len, int advice,
			     struct hmem_vmm_location location)
{
	return cudart_hint(addr, len, location);
}

SIMGPU_API int cudaMemPrefetchAsync(const void *addr, size_t len, struct hmem_vmm_location location,
				    unsigned flags, void *stream)
{
	return cudart_hint(addr, len, location);
}

SIM_ALIAS(cudaMemPrefetchAsync_ptsz, cudaMemPrefetchAsync);
