/* SPDX-License-Identifier: BSD-2-Clause */
/* Our Level Zero declarations against ze_api.h. */
#include "../../src/sim/gpu/ze/api.h"
#include "../../src/sim/gpu/ze/tables.h"
#include "abi_check.h"

#if defined(HAVE_LEVEL_ZERO_ZE_API_H)
#include <level_zero/loader/ze_loader.h>
#include <level_zero/ze_api.h>
#include <level_zero/ze_ddi.h>

/* Older headers lack this one. Its stand-in has the one type that matches every other. */
#if !HAVE_DECL_ZEMEMPUTIPCHANDLE
void not_in_this_version(void);
#define zeMemPutIpcHandle not_in_this_version
#endif

static void constants_match(void **state)
{
	HMEM_ZE_CONSTANTS(SAME_CONSTANT);
	SIM_ZE_CONSTANTS(SAME_CONSTANT);
	SAME_VALUE(HMEM_ZE_INIT_GPU_ONLY, ZE_INIT_FLAG_GPU_ONLY);
	SAME_VALUE(HMEM_ZE_READ_WRITE, ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE);
}

static void queue_structures_match(void **state)
{
	SAME_SIZE(hmem_ze_flags_desc, ze_context_desc_t);
	SAME_FIELD(hmem_ze_flags_desc, stype, ze_context_desc_t, stype);
	SAME_FIELD(hmem_ze_flags_desc, next, ze_context_desc_t, pNext);
	SAME_FIELD(hmem_ze_flags_desc, flags, ze_context_desc_t, flags);
	SAME_SIZE(hmem_ze_queue_desc, ze_command_queue_desc_t);
	SAME_FIELD(hmem_ze_queue_desc, stype, ze_command_queue_desc_t, stype);
	SAME_FIELD(hmem_ze_queue_desc, next, ze_command_queue_desc_t, pNext);
	SAME_FIELD(hmem_ze_queue_desc, ordinal, ze_command_queue_desc_t, ordinal);
	SAME_FIELD(hmem_ze_queue_desc, index, ze_command_queue_desc_t, index);
	SAME_FIELD(hmem_ze_queue_desc, flags, ze_command_queue_desc_t, flags);
	SAME_FIELD(hmem_ze_queue_desc, mode, ze_command_queue_desc_t, mode);
	SAME_FIELD(hmem_ze_queue_desc, priority, ze_command_queue_desc_t, priority);
	SAME_SIZE(hmem_ze_event_pool_desc, ze_event_pool_desc_t);
	SAME_FIELD(hmem_ze_event_pool_desc, stype, ze_event_pool_desc_t, stype);
	SAME_FIELD(hmem_ze_event_pool_desc, next, ze_event_pool_desc_t, pNext);
	SAME_FIELD(hmem_ze_event_pool_desc, flags, ze_event_pool_desc_t, flags);
	SAME_FIELD(hmem_ze_event_pool_desc, count, ze_event_pool_desc_t, count);
	SAME_SIZE(hmem_ze_event_desc, ze_event_desc_t);
	SAME_FIELD(hmem_ze_event_desc, stype, ze_event_desc_t, stype);
	SAME_FIELD(hmem_ze_event_desc, next, ze_event_desc_t, pNext);
	SAME_FIELD(hmem_ze_event_desc, index, ze_event_desc_t, index);
	SAME_FIELD(hmem_ze_event_desc, signal, ze_event_desc_t, signal);
	SAME_FIELD(hmem_ze_event_desc, wait, ze_event_desc_t, wait);
	SAME_SIZE(hmem_ze_region, ze_copy_region_t);
	SAME_FIELD(hmem_ze_region, x, ze_copy_region_t, originX);
	SAME_FIELD(hmem_ze_region, y, ze_copy_region_t, originY);
	SAME_FIELD(hmem_ze_region, z, ze_copy_region_t, originZ);
	SAME_FIELD(hmem_ze_region, width, ze_copy_region_t, width);
	SAME_FIELD(hmem_ze_region, height, ze_copy_region_t, height);
	SAME_FIELD(hmem_ze_region, depth, ze_copy_region_t, depth);
}

static void memory_structures_match(void **state)
{
	SAME_SIZE(hmem_ze_flags_desc, ze_host_mem_alloc_desc_t);
	SAME_FIELD(hmem_ze_flags_desc, stype, ze_host_mem_alloc_desc_t, stype);
	SAME_FIELD(hmem_ze_flags_desc, next, ze_host_mem_alloc_desc_t, pNext);
	SAME_FIELD(hmem_ze_flags_desc, flags, ze_host_mem_alloc_desc_t, flags);
	SAME_SIZE(hmem_ze_properties, ze_memory_allocation_properties_t);
	SAME_FIELD(hmem_ze_properties, stype, ze_memory_allocation_properties_t, stype);
	SAME_FIELD(hmem_ze_properties, next, ze_memory_allocation_properties_t, pNext);
	SAME_FIELD(hmem_ze_properties, type, ze_memory_allocation_properties_t, type);
	SAME_FIELD(hmem_ze_properties, id, ze_memory_allocation_properties_t, id);
	SAME_FIELD(hmem_ze_properties, page_size, ze_memory_allocation_properties_t, pageSize);
	SAME_SIZE(hmem_ipc_handle, ze_ipc_mem_handle_t);
	SAME_SIZE(hmem_ze_export_fd, ze_external_memory_export_fd_t);
	SAME_FIELD(hmem_ze_export_fd, stype, ze_external_memory_export_fd_t, stype);
	SAME_FIELD(hmem_ze_export_fd, next, ze_external_memory_export_fd_t, pNext);
	SAME_FIELD(hmem_ze_export_fd, flags, ze_external_memory_export_fd_t, flags);
	SAME_FIELD(hmem_ze_export_fd, fd, ze_external_memory_export_fd_t, fd);
	SAME_SIZE(hmem_ze_device_alloc_desc, ze_device_mem_alloc_desc_t);
	SAME_FIELD(hmem_ze_device_alloc_desc, stype, ze_device_mem_alloc_desc_t, stype);
	SAME_FIELD(hmem_ze_device_alloc_desc, next, ze_device_mem_alloc_desc_t, pNext);
	SAME_FIELD(hmem_ze_device_alloc_desc, flags, ze_device_mem_alloc_desc_t, flags);
	SAME_FIELD(hmem_ze_device_alloc_desc, ordinal, ze_device_mem_alloc_desc_t, ordinal);
	SAME_SIZE(hmem_ze_physical_desc, ze_physical_mem_desc_t);
	SAME_FIELD(hmem_ze_physical_desc, stype, ze_physical_mem_desc_t, stype);
	SAME_FIELD(hmem_ze_physical_desc, next, ze_physical_mem_desc_t, pNext);
	SAME_FIELD(hmem_ze_physical_desc, flags, ze_physical_mem_desc_t, flags);
	SAME_FIELD(hmem_ze_physical_desc, size, ze_physical_mem_desc_t, size);
}

static void device_structures_match(void **state)
{
	SAME_SIZE(sim_ze_device_properties, ze_device_properties_t);
	SAME_FIELD(sim_ze_device_properties, type, ze_device_properties_t, type);
	SAME_FIELD(sim_ze_device_properties, vendor, ze_device_properties_t, vendorId);
	SAME_FIELD(sim_ze_device_properties, uuid, ze_device_properties_t, uuid);
	SAME_FIELD(sim_ze_device_properties, name, ze_device_properties_t, name);
	SAME_SIZE(hmem_ze_queue_group, ze_command_queue_group_properties_t);
	SAME_FIELD(hmem_ze_queue_group, flags, ze_command_queue_group_properties_t, flags);
	SAME_FIELD(hmem_ze_queue_group, longest_fill_pattern, ze_command_queue_group_properties_t,
		   maxMemoryFillPatternSize);
	SAME_FIELD(hmem_ze_queue_group, queues, ze_command_queue_group_properties_t, numQueues);
}

static void property_structures_match(void **state)
{
	SAME_FIELD(sim_ze_device_properties, flags, ze_device_properties_t, flags);
	SAME_FIELD(sim_ze_device_properties, subdevice, ze_device_properties_t, subdeviceId);
	SAME_FIELD(sim_ze_device_properties, clock_mhz, ze_device_properties_t, coreClockRate);
	SAME_FIELD(sim_ze_device_properties, largest_allocation, ze_device_properties_t,
		   maxMemAllocSize);
	SAME_SIZE(sim_ze_driver_properties, ze_driver_properties_t);
	SAME_FIELD(sim_ze_driver_properties, version, ze_driver_properties_t, driverVersion);
	SAME_FIELD(hmem_ze_flags_desc, flags, ze_driver_ipc_properties_t, flags);
	SAME_FIELD(hmem_ze_flags_desc, flags, ze_fence_desc_t, flags);
	SAME_SIZE(sim_ze_compute_properties, ze_device_compute_properties_t);
	SAME_FIELD(sim_ze_compute_properties, local_memory, ze_device_compute_properties_t,
		   maxSharedLocalMemory);
	SAME_FIELD(sim_ze_compute_properties, subgroup_sizes, ze_device_compute_properties_t,
		   subGroupSizes);
	SAME_SIZE(sim_ze_memory_properties, ze_device_memory_properties_t);
	SAME_FIELD(sim_ze_memory_properties, size, ze_device_memory_properties_t, totalSize);
	SAME_SIZE(hmem_ze_pci_properties, ze_pci_ext_properties_t);
	SAME_FIELD(hmem_ze_pci_properties, address.bus, ze_pci_ext_properties_t, address.bus);
	SAME_FIELD(sim_ze_list_desc, ordinal, ze_command_list_desc_t, commandQueueGroupOrdinal);
}

#define SAME_SLOT(table, index, member, function, minor) \
	SAME_VALUE((index) * sizeof(void *), offsetof(ze_##table##_dditable_t, pfn##member));

static void driver_tables_match(void **state)
{
	SIM_ZE_SLOTS(SAME_SLOT);
#ifdef ZE_API_VERSION_CURRENT_M
	SIM_ZE_NEW_SLOTS(SAME_SLOT);
#endif
}

/* It is passed by value, where only the very type compares equal. Its size is checked above. */
#define hmem_ipc_handle _ze_ipc_mem_handle_t

static void functions_match(void **state)
{
	HMEM_ZE_FUNCTIONS(SAME_FUNCTION);
	HMEM_ZE_CLIENT_FUNCTIONS(SAME_FUNCTION);
	SIM_ZE_FUNCTIONS(SAME_FUNCTION);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(constants_match),
		cmocka_unit_test(queue_structures_match),
		cmocka_unit_test(memory_structures_match),
		cmocka_unit_test(device_structures_match),
		cmocka_unit_test(property_structures_match),
		cmocka_unit_test(driver_tables_match),
		cmocka_unit_test(functions_match),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
#else
int main(void)
{
	print_message("skipped: ze_api.h was not found\n");
	return EXIT_SKIPPED;
}
#endif
