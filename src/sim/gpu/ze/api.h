/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The part of Level Zero that only libfabric and ordinary programs use. test/abi/abi_ze.c checks it
 * against ze_api.h.
 */
#ifndef HMEM_SIM_GPU_ZE_API_H
#define HMEM_SIM_GPU_ZE_API_H

#include "../../../client/ze_api.h"

/* X(our name, ze_api.h's name, value) */
#define SIM_ZE_CONSTANTS(X) \
	X(SIM_ZE_LIST_DESC, ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC, 0xf) \
	X(SIM_ZE_FENCE_DESC, ZE_STRUCTURE_TYPE_FENCE_DESC, 0x12) \
	X(SIM_ZE_FENCE_SIGNALED, ZE_FENCE_FLAG_SIGNALED, 1) \
	X(SIM_ZE_GPU, ZE_DEVICE_TYPE_GPU, 1) \
	X(SIM_ZE_SUBDEVICE, ZE_DEVICE_PROPERTY_FLAG_SUBDEVICE, 2) \
	X(SIM_ZE_IPC_MEMORY, ZE_IPC_PROPERTY_FLAG_MEMORY, 1) \
	X(SIM_ZE_API_VERSION, ZE_API_VERSION_1_3, 0x10003) \
	X(SIM_ZE_INVALID_SIZE, ZE_RESULT_ERROR_INVALID_SIZE, 0x78000008)

enum {
	SIM_ZE_CONSTANTS(HMEM_ABI_CONSTANT)
};

struct sim_ze_driver_properties {
	int stype;
	void *next;
	uint8_t uuid[16];
	uint32_t version;
};

struct sim_ze_device_properties {
	int stype;
	void *next;
	int type;
	uint32_t vendor;
	uint32_t model;
	uint32_t flags;
	uint32_t subdevice;
	uint32_t clock_mhz;
	uint64_t largest_allocation;
	uint64_t unmodelled[6];
	uint8_t uuid[16];
	char name[256];
};

struct sim_ze_compute_properties {
	int stype;
	void *next;
	uint32_t group_size;
	uint32_t group_sizes[3];
	uint32_t group_counts[3];
	uint32_t local_memory;
	uint32_t subgroup_size_count;
	uint32_t subgroup_sizes[8];
};

struct sim_ze_memory_properties {
	int stype;
	void *next;
	uint32_t unmodelled[3];
	uint64_t size;
	char name[256];
};

struct sim_ze_list_desc {
	int stype;
	const void *next;
	uint32_t ordinal;
	uint32_t flags;
};

#define SIM_ZE_FUNCTIONS(X) \
	X(zeDriverGetApiVersion, true, (void *, int *)) \
	X(zeDriverGetProperties, true, (void *, struct sim_ze_driver_properties *)) \
	X(zeDriverGetIpcProperties, true, (void *, struct hmem_ze_flags_desc *)) \
	X(zeDriverGetExtensionProperties, true, (void *, uint32_t *, void *)) \
	X(zeDeviceGetProperties, true, (void *, struct sim_ze_device_properties *)) \
	X(zeDeviceGetComputeProperties, true, (void *, struct sim_ze_compute_properties *)) \
	X(zeDeviceGetMemoryProperties, true, \
	  (void *, uint32_t *, struct sim_ze_memory_properties *)) \
	X(zeDeviceCanAccessPeer, true, (void *, void *, uint8_t *)) \
	X(zeDeviceGetStatus, true, (void *)) \
	X(zeContextCreateEx, true, \
	  (void *, const struct hmem_ze_flags_desc *, uint32_t, void **, void **)) \
	X(zeContextDestroy, true, (void *)) \
	X(zeContextGetStatus, true, (void *)) \
	X(zeContextMakeMemoryResident, true, (void *, void *, void *, size_t)) \
	X(zeContextEvictMemory, true, (void *, void *, void *, size_t)) \
	X(zeCommandQueueCreate, true, \
	  (void *, void *, const struct hmem_ze_queue_desc *, void **)) \
	X(zeCommandQueueDestroy, true, (void *)) \
	X(zeCommandQueueExecuteCommandLists, true, (void *, uint32_t, void **, void *)) \
	X(zeCommandQueueSynchronize, true, (void *, uint64_t)) \
	X(zeCommandListCreate, true, (void *, void *, const struct sim_ze_list_desc *, void **)) \
	X(zeCommandListClose, true, (void *)) \
	X(zeCommandListReset, true, (void *)) \
	X(zeCommandListAppendBarrier, true, (void *, void *, uint32_t, void **)) \
	X(zeCommandListAppendMemoryFill, true, \
	  (void *, void *, const void *, size_t, size_t, void *, uint32_t, void **)) \
	X(zeCommandListAppendMemoryPrefetch, true, (void *, const void *, size_t)) \
	X(zeCommandListAppendMemAdvise, true, (void *, void *, const void *, size_t, int)) \
	X(zeCommandListAppendSignalEvent, true, (void *, void *)) \
	X(zeCommandListAppendWaitOnEvents, true, (void *, uint32_t, void **)) \
	X(zeCommandListAppendEventReset, true, (void *, void *)) \
	X(zeFenceCreate, true, (void *, const struct hmem_ze_flags_desc *, void **)) \
	X(zeFenceDestroy, true, (void *)) \
	X(zeFenceHostSynchronize, true, (void *, uint64_t)) \
	X(zeFenceQueryStatus, true, (void *)) \
	X(zeFenceReset, true, (void *)) \
	X(zeEventHostSignal, true, (void *)) \
	X(zeEventQueryStatus, true, (void *)) \
	X(zeVirtualMemFree, true, (void *, const void *, size_t)) \
	X(zeVirtualMemQueryPageSize, true, (void *, void *, size_t, size_t *))

#endif
