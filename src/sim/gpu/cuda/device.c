/* SPDX-License-Identifier: BSD-2-Clause */
/* Starting the driver, its devices, and the names of its errors. */
#include <stdio.h>

#include "driver.h"

enum {
	DRIVER_VERSION = 13000
};

int cuInit(unsigned flags)
{
	if (flags)
		return HMEM_CU_INVALID_VALUE;
	if (sim_phases[HMEM_CUDA] == SIM_COLD &&
	    !(sim_choose_devices(HMEM_CUDA) && sim_start(HMEM_CUDA)))
		return HMEM_CU_NO_DEVICE;
	return cu_status();
}

int cu_check_device(int device)
{
	const int result = cu_status();

	return result || sim_is_device(HMEM_CUDA, device) ? result : HMEM_CU_INVALID_DEVICE;
}

int cuDriverGetVersion(int *version)
{
	*version = DRIVER_VERSION;
	return 0;
}

int cuDeviceGetCount(int *count)
{
	const int result = cu_status();

	if (!result)
		*count = sim_device_count(HMEM_CUDA);
	return result;
}

SIMGPU_API int cuDeviceGet(int *device, int ordinal)
{
	const int result = cu_check_device(ordinal);

	if (!result)
		*device = ordinal;
	return result;
}

int cuDeviceGetName(char *name, int len, int device)
{
	const int result = len > 0 ? cu_check_device(device) : HMEM_CU_INVALID_VALUE;

	if (!result)
		snprintf(name, (size_t)len, SIM_DEVICE_NAME);
	return result;
}

int cuDeviceGetUuid_v2(void *uuid, int device)
{
	const int result = cu_check_device(device);

	if (!result)
		sim_slot_uuid(sim_device_slot(HMEM_CUDA, device), uuid);
	return result;
}

SIM_ALIAS(cuDeviceGetUuid, cuDeviceGetUuid_v2);

static int pci_bus(int device)
{
	return sim_slot_pci_bus(sim_device_slot(HMEM_CUDA, device));
}

int cuDeviceGetPCIBusId(char *id, int len, int device)
{
	const int result = len > 0 ? cu_check_device(device) : HMEM_CU_INVALID_VALUE;

	if (!result)
		snprintf(id, (size_t)len, "0000:%02X:00.0", pci_bus(device));
	return result;
}

int cuDeviceTotalMem_v2(size_t *bytes, int device)
{
	*bytes = SIM_MEMORY_SIZE;
	return cu_check_device(device);
}

int cuDeviceCanAccessPeer(int *can, int device, int peer)
{
	const int result = cu_check_device(device);

	*can = device != peer;
	return result ? result : cu_check_device(peer);
}

#define VALUE_OF(name, number, value) [number] = (value),

static int device_attribute(int attribute, int device)
{
	static const int values[] = { SIM_CUDA_ATTRIBUTES(VALUE_OF) };

	if (attribute == SIM_CU_PCI_BUS_ID)
		return pci_bus(device);
	if (attribute == SIM_CU_DMA_BUF_SUPPORTED)
		return !sim_state.switches.no_dmabuf;
	return (size_t)attribute < HMEM_COUNT(values) ? values[attribute] : 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device)
{
	const int result = cu_check_device(device);

	if (!result)
		*value = device_attribute(attribute, device);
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
