/* SPDX-License-Identifier: BSD-2-Clause */
/* What is particular to libcudart.so.12. */
#include "cudart.h"

enum {
	CPU_DEVICE = -1
};

SIMGPU_API int cudaRuntimeGetVersion(int *version)
{
	*version = 12060;
	return 0;
}

SIMGPU_API int cudaGetDeviceProperties_v2(void *properties, int device)
{
	return cudart_read_properties(properties, device, 12);
}

static struct hmem_vmm_location location_of(int device)
{
	return (struct hmem_vmm_location){ device == CPU_DEVICE ? SIM_CU_LOCATION_HOST_NUMA :
								  HMEM_VMM_ON_DEVICE,
					   device };
}

SIMGPU_API int cudaMemAdvise(const void *addr, size_t len, int advice, int device)
{
	return cudart_hint(addr, len, location_of(device));
}

SIMGPU_API int cudaMemPrefetchAsync(const void *addr, size_t len, int device, void *stream)
{
	return cudart_hint(addr, len, location_of(device));
}

SIM_ALIAS(cudaMemPrefetchAsync_ptsz, cudaMemPrefetchAsync);
