/* SPDX-License-Identifier: BSD-2-Clause */
/* What programs ask about the driver and its devices. What is not modelled reads as 0. */
#include "loader.h"

enum {
	INTEL = 0x8086,
	CLOCK_MHZ = 1600,
	GROUP_SIZE = 1024,
	SUBGROUP_SIZE = 32
};

/* Passes on a failure, or else fails if there is nowhere to put the answer. */
static int answerable(int result, const void *answer)
{
	return result || answer ? result : ZE_INVALID_POINTER;
}

/* Sets `count` as every such query does, and returns how many elements of the array to fill. */
static uint32_t count_answers(uint32_t total, uint32_t *count, const void *array)
{
	const bool fills = *count && array;

	if (!fills || *count > total)
		*count = total;
	return fills ? *count : 0;
}

int zeDriverGetApiVersion(void *driver, int *version)
{
	const int result = answerable(ze_check_driver(driver), version);

	if (!result)
		*version = SIM_ZE_API_VERSION;
	return result;
}

int zeDriverGetProperties(void *driver, struct sim_ze_driver_properties *found)
{
	const int result = answerable(ze_check_driver(driver), found);

	if (!result)
		*found = (struct sim_ze_driver_properties){ found->stype, found->next, { 1 }, 1 };
	return result;
}

int zeDriverGetIpcProperties(void *driver, struct hmem_ze_flags_desc *found)
{
	const int result = answerable(ze_check_driver(driver), found);

	if (!result)
		found->flags = sim_state.switches.no_ipc ? 0 : SIM_ZE_IPC_MEMORY;
	return result;
}

int zeDriverGetExtensionProperties(void *driver, uint32_t *count, void *extensions)
{
	const int result = answerable(ze_check_driver(driver), count);

	if (!result)
		*count = 0;
	return result;
}

int zeDeviceGetStatus(void *device)
{
	return ze_check_device(device);
}

int zeDeviceGetProperties(void *device, struct sim_ze_device_properties *found)
{
	const int result = answerable(ze_check_device(device), found);
	const int tile = ze_tile_index(device);

	if (result)
		return result;
	*found = (struct sim_ze_device_properties){ .stype = found->stype,
						    .next = found->next,
						    .type = SIM_ZE_GPU,
						    .vendor = INTEL,
						    .flags = tile < 0 ? 0 : SIM_ZE_SUBDEVICE,
						    .subdevice = tile < 0 ? 0 : (uint32_t)tile,
						    .clock_mhz = CLOCK_MHZ,
						    .largest_allocation = SIM_MEMORY_SIZE,
						    .name = SIM_DEVICE_NAME };
	sim_slot_uuid(ze_device_index(device), found->uuid);
	found->uuid[SIM_UUID_BYTES - 1] = (uint8_t)(tile + 1);
	return 0;
}

int zeDeviceGetComputeProperties(void *device, struct sim_ze_compute_properties *found)
{
	const int result = answerable(ze_check_device(device), found);

	if (result)
		return result;
	*found = (struct sim_ze_compute_properties){
		.stype = found->stype,
		.next = found->next,
		.group_size = GROUP_SIZE,
		.group_sizes = { GROUP_SIZE, GROUP_SIZE, GROUP_SIZE },
		.group_counts = { UINT32_MAX, UINT32_MAX, UINT32_MAX },
		.local_memory = 64 * HMEM_KIB,
		.subgroup_size_count = 1,
		.subgroup_sizes = { SUBGROUP_SIZE },
	};
	return 0;
}

int zeDeviceGetMemoryProperties(void *device, uint32_t *count,
				struct sim_ze_memory_properties *found)
{
	const int result = answerable(ze_check_device(device), count);

	if (!result && count_answers(1, count, found))
		*found = (struct sim_ze_memory_properties){ .stype = found->stype,
							    .next = found->next,
							    .size = SIM_MEMORY_SIZE,
							    .name = "HBM" };
	return result;
}

/* The specification has -1 for a speed that is not known. */
int zeDevicePciGetPropertiesExt(void *device, struct hmem_ze_pci_properties *found)
{
	const int result = answerable(ze_check_device(device), found);

	if (result)
		return result;
	*found = (struct hmem_ze_pci_properties){ .stype = found->stype,
						  .next = found->next,
						  .speed = { -1, -1 } };
	found->address.bus = (uint32_t)sim_slot_pci_bus(ze_device_index(device));
	return 0;
}

/* As on Intel's data-centre GPUs, the first group does everything and the second only copies. */
int zeDeviceGetCommandQueueGroupProperties(void *device, uint32_t *count,
					   struct hmem_ze_queue_group *groups)
{
	const int result = answerable(ze_check_device(device), count);
	const uint32_t filled = result ? 0 : count_answers(ZE_QUEUE_GROUPS, count, groups);

	for (uint32_t i = 0; i < filled; i++) {
		groups[i].flags = HMEM_ZE_GROUP_COPY | (i ? 0 : HMEM_ZE_GROUP_COMPUTE);
		groups[i].longest_fill_pattern = i ? 1 : ZE_LONGEST_PATTERN;
		groups[i].queues = 1;
	}
	return result;
}

int zeDeviceCanAccessPeer(void *device, void *peer, uint8_t *can)
{
	const int result = answerable(ze_check_device(device) ?: ze_check_device(peer), can);

	if (!result)
		*can = true;
	return result;
}
