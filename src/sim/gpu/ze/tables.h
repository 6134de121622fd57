/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Where a driver puts its functions in the loader's tables. test/abi/abi_ze.c checks it against
 * ze_ddi.h.
 */
#ifndef HMEM_SIM_GPU_ZE_TABLES_H
#define HMEM_SIM_GPU_ZE_TABLES_H

/* X(table, index, the member without "pfn", function, the minor version that added it) */
#define SIM_ZE_SLOTS(X) \
	X(global, 0, Init, zeInit, 0) \
	X(driver, 0, Get, zeDriverGet, 0) \
	X(driver, 1, GetApiVersion, zeDriverGetApiVersion, 0) \
	X(driver, 2, GetProperties, zeDriverGetProperties, 0) \
	X(driver, 3, GetIpcProperties, zeDriverGetIpcProperties, 0) \
	X(driver, 4, GetExtensionProperties, zeDriverGetExtensionProperties, 0) \
	X(driver, 5, GetExtensionFunctionAddress, zeDriverGetExtensionFunctionAddress, 1) \
	X(device, 0, Get, zeDeviceGet, 0) \
	X(device, 1, GetSubDevices, zeDeviceGetSubDevices, 0) \
	X(device, 2, GetProperties, zeDeviceGetProperties, 0) \
	X(device, 3, GetComputeProperties, zeDeviceGetComputeProperties, 0) \
	X(device, 5, GetCommandQueueGroupProperties, zeDeviceGetCommandQueueGroupProperties, 0) \
	X(device, 6, GetMemoryProperties, zeDeviceGetMemoryProperties, 0) \
	X(device, 12, CanAccessPeer, zeDeviceCanAccessPeer, 0) \
	X(device, 13, GetStatus, zeDeviceGetStatus, 0) \
	X(device, 17, PciGetPropertiesExt, zeDevicePciGetPropertiesExt, 3) \
	X(context, 0, Create, zeContextCreate, 0) \
	X(context, 1, Destroy, zeContextDestroy, 0) \
	X(context, 2, GetStatus, zeContextGetStatus, 0) \
	X(context, 4, MakeMemoryResident, zeContextMakeMemoryResident, 0) \
	X(context, 5, EvictMemory, zeContextEvictMemory, 0) \
	X(context, 8, CreateEx, zeContextCreateEx, 1) \
	X(command_queue, 0, Create, zeCommandQueueCreate, 0) \
	X(command_queue, 1, Destroy, zeCommandQueueDestroy, 0) \
	X(command_queue, 2, ExecuteCommandLists, zeCommandQueueExecuteCommandLists, 0) \
	X(command_queue, 3, Synchronize, zeCommandQueueSynchronize, 0) \
	X(command_list, 0, Create, zeCommandListCreate, 0) \
	X(command_list, 1, CreateImmediate, zeCommandListCreateImmediate, 0) \
	X(command_list, 2, Destroy, zeCommandListDestroy, 0) \
	X(command_list, 3, Close, zeCommandListClose, 0) \
	X(command_list, 4, Reset, zeCommandListReset, 0) \
	X(command_list, 6, AppendBarrier, zeCommandListAppendBarrier, 0) \
	X(command_list, 8, AppendMemoryCopy, zeCommandListAppendMemoryCopy, 0) \
	X(command_list, 9, AppendMemoryFill, zeCommandListAppendMemoryFill, 0) \
	X(command_list, 10, AppendMemoryCopyRegion, zeCommandListAppendMemoryCopyRegion, 0) \
	X(command_list, 16, AppendMemoryPrefetch, zeCommandListAppendMemoryPrefetch, 0) \
	X(command_list, 17, AppendMemAdvise, zeCommandListAppendMemAdvise, 0) \
	X(command_list, 18, AppendSignalEvent, zeCommandListAppendSignalEvent, 0) \
	X(command_list, 19, AppendWaitOnEvents, zeCommandListAppendWaitOnEvents, 0) \
	X(command_list, 20, AppendEventReset, zeCommandListAppendEventReset, 0) \
	X(fence, 0, Create, zeFenceCreate, 0) \
	X(fence, 1, Destroy, zeFenceDestroy, 0) \
	X(fence, 2, HostSynchronize, zeFenceHostSynchronize, 0) \
	X(fence, 3, QueryStatus, zeFenceQueryStatus, 0) \
	X(fence, 4, Reset, zeFenceReset, 0) \
	X(event_pool, 0, Create, zeEventPoolCreate, 0) \
	X(event_pool, 1, Destroy, zeEventPoolDestroy, 0) \
	X(event, 0, Create, zeEventCreate, 0) \
	X(event, 1, Destroy, zeEventDestroy, 0) \
	X(event, 2, HostSignal, zeEventHostSignal, 0) \
	X(event, 3, HostSynchronize, zeEventHostSynchronize, 0) \
	X(event, 4, QueryStatus, zeEventQueryStatus, 0) \
	X(event, 5, HostReset, zeEventHostReset, 0) \
	X(mem, 0, AllocShared, zeMemAllocShared, 0) \
	X(mem, 1, AllocDevice, zeMemAllocDevice, 0) \
	X(mem, 2, AllocHost, zeMemAllocHost, 0) \
	X(mem, 3, Free, zeMemFree, 0) \
	X(mem, 4, GetAllocProperties, zeMemGetAllocProperties, 0) \
	X(mem, 5, GetAddressRange, zeMemGetAddressRange, 0) \
	X(mem, 6, GetIpcHandle, zeMemGetIpcHandle, 0) \
	X(mem, 7, OpenIpcHandle, zeMemOpenIpcHandle, 0) \
	X(mem, 8, CloseIpcHandle, zeMemCloseIpcHandle, 0) \
	X(physical_mem, 0, Create, zePhysicalMemCreate, 0) \
	X(physical_mem, 1, Destroy, zePhysicalMemDestroy, 0) \
	X(virtual_mem, 0, Reserve, zeVirtualMemReserve, 0) \
	X(virtual_mem, 1, Free, zeVirtualMemFree, 0) \
	X(virtual_mem, 2, QueryPageSize, zeVirtualMemQueryPageSize, 0) \
	X(virtual_mem, 3, Map, zeVirtualMemMap, 0) \
	X(virtual_mem, 4, Unmap, zeVirtualMemUnmap, 0) \
	X(virtual_mem, 6, GetAccessAttribute, zeVirtualMemGetAccessAttribute, 0) \
	X(module, 0, Create, ze_refuse_kernel, 0)

/* These are newer than Debian's header. */
#define SIM_ZE_NEW_SLOTS(X) \
	X(global, 1, InitDrivers, zeInitDrivers, 10) \
	X(command_list, 28, HostSynchronize, zeCommandListHostSynchronize, 6) \
	X(mem, 10, PutIpcHandle, zeMemPutIpcHandle, 6)

#endif
