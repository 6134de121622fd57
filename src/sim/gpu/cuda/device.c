/* SPDX-License-Identifier: BSD-2-Clause */
/* Starting the driver, its devices, and the names of its errors. */
#include <stdio.h>

#include "driver.h"

enum {
	DRIVER_VERSION = 13000,
	UNIFIED_ADDRESSING = 41,
	CAPABILITY_MAJOR = 75,
	MANAGED_MEMORY = 83,
	VIRTUAL_MEMORY = 102,
	RDMA_WITH_VIRTUAL_MEMORY = 110,
	MEMORY_POOLS = 115,
	GPU_DIRECT_RDMA = 116,
	RDMA_WRITES_ORDERING = 118,
	DMA_BUF = 124,
	ORDERED_FOR_OWNER = 100
};

int cuInit(unsigned flags)
{
	if (flags)
		return HMEM_CU_INVALID_VALUE;
	if (sim_phases[HMEM_CUDA] == SIM_COLD && !sim_start(HMEM_CUDA))
		return HMEM_CU_NO_DEVICE;
	return cu_status();
}

int cu_check_device(int device)
{
	const int result = cu_status();

	return result || sim_is_device(device) ? result : HMEM_CU_INVALID_DEVICE;
}

SIMGPU_API int cuDriverGetVersion(int *version)
{
	*version = DRIVER_VERSION;
	return 0;
}

int cuDeviceGetCount(int *count)
{
	const int result = cu_status();

	if (!result)
		*count = SIMGPU_DEVICES;
	return result;
}

SIMGPU_API int cuDeviceGet(int *device, int ordinal)
{
	const int result = cu_check_device(ordinal);

	if (!result)
		*device = ordinal;
	return result;
}

SIMGPU_API int cuDeviceGetName(char *name, int len, int device)
{
	const int result = len > 0 ? cu_check_device(device) : HMEM_CU_INVALID_VALUE;

	if (!result)
		snprintf(name, (size_t)len, "Simulated GPU");
	return result;
}

SIMGPU_API int cuDeviceTotalMem_v2(size_t *bytes, int device)
{
	*bytes = SIM_MEMORY_SIZE;
	return cu_check_device(device);
}

SIMGPU_API int cuDeviceCanAccessPeer(int *can, int device, int peer)
{
	const int result = cu_check_device(device);

	*can = device != peer;
	return result ? result : cu_check_device(peer);
}

static int device_attribute(int attribute)
{
	switch (attribute) {
	case UNIFIED_ADDRESSING:
	case MANAGED_MEMORY:
	case VIRTUAL_MEMORY:
	case RDMA_WITH_VIRTUAL_MEMORY:
	case MEMORY_POOLS:
	case GPU_DIRECT_RDMA:
		return 1;
	case CAPABILITY_MAJOR:
		return 9;
	case RDMA_WRITES_ORDERING:
		return ORDERED_FOR_OWNER;
	case DMA_BUF:
		return !sim_state.switches.no_dmabuf;
	default:
		return 0;
	}
}

SIMGPU_API int cuDeviceGetAttribute(int *value, int attribute, int device)
{
	const int result = cu_check_device(device);

	if (!result)
		*value = device_attribute(attribute);
	return result;
}

#define NAME_OF(ours, theirs, value) { #theirs, value },

/* Errors come first in the list, and CUDA_ERROR_UNKNOWN is the last of them. */
int cuGetErrorName(int error, const char **name)
{
	static const struct {
		const char *name;
		int value;
	} names[] = { HMEM_CUDA_CONSTANTS(NAME_OF) };
	size_t i = 0;

	while (names[i].value != error && names[i].value != HMEM_CU_UNKNOWN)
		i++;
	*name = names[i].value == error ? names[i].name : NULL;
	return *name ? 0 : HMEM_CU_INVALID_VALUE;
}

int cuGetErrorString(int error, const char **text)
{
	return cuGetErrorName(error, text);
}
