/* SPDX-License-Identifier: BSD-2-Clause */
/* What programs ask about a device. */
#include <stdio.h>
#include <string.h>

#include "runtime.h"

#define ARCHITECTURE "gfx90a"

#define PROPERTY(field, size, offset5, offset6, attribute, number, value) \
	{ size, offset5, offset6, number, value },

static const struct property {
	size_t size;
	size_t offset5;
	size_t offset6;
	int attribute;
	int value;
} properties[] = { SIM_HIP_PROPERTIES(PROPERTY) };

/* What is not modelled reads as 0. */
static int attribute_of(int attribute, int device)
{
	if (attribute == HIP_ATTRIBUTE_PCI_BUS)
		return sim_slot_pci_bus(sim_device_slot(HMEM_HIP, device));
	for (size_t i = 0; i < HMEM_COUNT(properties); i++)
		if (properties[i].attribute == attribute)
			return properties[i].value;
	return attribute == HIP_ATTRIBUTE_UNIFIED || attribute == HIP_ATTRIBUTE_POOLS;
}

SIMGPU_API int hipDeviceGetAttribute(int *value, int attribute, int device)
{
	const int result = hip_check_device(device);

	if (!result && value)
		*value = attribute_of(attribute, device);
	return hip_checked(result, value);
}

static int read_properties(char *to, int device, bool old)
{
	const int result = hip_check_device(device);

	if (result || !to)
		return hip_checked(result, false);
	memset(to, 0, old ? SIM_HIP5_PROPERTIES_SIZE : SIM_HIP6_PROPERTIES_SIZE);
	snprintf(to, SIM_HIP_NAME_BYTES, SIM_DEVICE_NAME);
	snprintf(to + (old ? SIM_HIP5_ARCHITECTURE_OFFSET : SIM_HIP6_ARCHITECTURE_OFFSET),
		 SIM_HIP_NAME_BYTES, ARCHITECTURE);
	*(size_t *)(to + (old ? SIM_HIP5_MEMORY_OFFSET : SIM_HIP6_MEMORY_OFFSET)) = SIM_MEMORY_SIZE;
	for (const struct property *each = properties; each < properties + HMEM_COUNT(properties);
	     each++)
		sim_store(to + (old ? each->offset5 : each->offset6), each->size,
			  attribute_of(each->attribute, device));
	return hip_return(0);
}

/* From HIP 6 on, the header turns this name into the next, and the library keeps both. */
SIMGPU_API int hipGetDeviceProperties(void *to, int device)
{
	return read_properties(to, device, true);
}

#if SIM_HIP_MAJOR > 5
SIMGPU_API int hipGetDevicePropertiesR0600(void *to, int device)
{
	return read_properties(to, device, false);
}
#endif

SIMGPU_API int hipDeviceGet(int *device, int ordinal)
{
	const int result = hip_check_device(ordinal);

	if (!result && device)
		*device = ordinal;
	return hip_checked(result, device);
}

SIMGPU_API int hipDeviceGetName(char *name, int len, int device)
{
	const int result = hip_check_device(device);

	if (result || !name || len <= 0)
		return hip_checked(result, false);
	snprintf(name, (size_t)len, SIM_DEVICE_NAME);
	return hip_return(0);
}

SIMGPU_API int hipDeviceGetUuid(void *uuid, int device)
{
	const int result = hip_check_device(device);

	if (!result && uuid)
		sim_slot_uuid(sim_device_slot(HMEM_HIP, device), uuid);
	return hip_checked(result, uuid);
}

SIMGPU_API int hipDeviceTotalMem(size_t *bytes, int device)
{
	if (bytes)
		*bytes = SIM_MEMORY_SIZE;
	return hip_checked(hip_check_device(device), bytes);
}

SIMGPU_API int hipMemGetInfo(size_t *free_bytes, size_t *total)
{
	const int result = hip_status();

	if (!result && free_bytes)
		*free_bytes = sim_free_bytes(HMEM_HIP);
	if (!result && total)
		*total = SIM_MEMORY_SIZE;
	return hip_return(result);
}

/* A device without priorities reports 0 for both. */
SIMGPU_API int hipDeviceGetStreamPriorityRange(int *least, int *greatest)
{
	if (least)
		*least = 0;
	if (greatest)
		*greatest = 0;
	return hip_return(hip_status());
}
