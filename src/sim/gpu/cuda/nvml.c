/* SPDX-License-Identifier: BSD-2-Clause */
/* The little of NVML that UCX and libfabric need. Like the real one, it sees every device. */
#include <stdio.h>

#include "../sim.h"

enum {
	NVML_INVALID_ARGUMENT = 2,
	NVML_NOT_SUPPORTED = 3
};

/* nvmlPciInfo_t */
struct pci_info {
	char short_id[16];
	unsigned domain;
	unsigned bus;
	unsigned device;
	unsigned product;
	unsigned subsystem;
	char id[32];
};

/* A device's handle is the address of one of these. */
static char devices[SIMGPU_DEVICES];

/* There is no state to set up or to free. */
SIMGPU_API int nvmlInit_v2(void)
{
	return 0;
}

SIM_ALIAS(nvmlShutdown, nvmlInit_v2);

SIMGPU_API const char *nvmlErrorString(int error)
{
	if (error == NVML_INVALID_ARGUMENT)
		return "Invalid Argument";
	if (error == NVML_NOT_SUPPORTED)
		return "Not Supported";
	return error ? "Unknown Error" : "Success";
}

SIMGPU_API int nvmlDeviceGetCount_v2(unsigned *count)
{
	if (!count)
		return NVML_INVALID_ARGUMENT;
	*count = SIMGPU_DEVICES;
	return 0;
}

SIMGPU_API int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device)
{
	if (index >= SIMGPU_DEVICES || !device)
		return NVML_INVALID_ARGUMENT;
	*device = &devices[index];
	return 0;
}

SIMGPU_API int nvmlDeviceGetPciInfo_v3(void *device, struct pci_info *info)
{
	const uintptr_t slot = (uintptr_t)device - (uintptr_t)devices;

	if (slot >= SIMGPU_DEVICES || !info)
		return NVML_INVALID_ARGUMENT;
	*info = (struct pci_info){ .bus = (unsigned)sim_slot_pci_bus((int)slot) };
	snprintf(info->short_id, sizeof(info->short_id), "0000:%02X:00.0", info->bus);
	snprintf(info->id, sizeof(info->id), "00000000:%02X:00.0", info->bus);
	return 0;
}

/* The devices have no NVLink. */
static int refuse(void)
{
	return NVML_NOT_SUPPORTED;
}

SIM_ALIAS(nvmlDeviceGetFieldValues, refuse);
SIM_ALIAS(nvmlDeviceGetGpuFabricInfo, refuse);
SIM_ALIAS(nvmlDeviceGetGpuFabricInfoV, refuse);
SIM_ALIAS(nvmlDeviceGetNvLinkRemotePciInfo_v2, refuse);
