/* SPDX-License-Identifier: BSD-2-Clause */
/* The part of Level Zero that we use. test/abi/abi_ze.c checks it against ze_api.h. */
#ifndef HMEM_DEVICE_ZE_ABI_H
#define HMEM_DEVICE_ZE_ABI_H

#include <stddef.h>
#include <stdint.h>

#include "abi.h"

/* X(our name, ze_api.h's name, value) */
#define HMEM_ZE_CONSTANTS(X) \
	X(HMEM_ZE_SUCCESS, ZE_RESULT_SUCCESS, 0) \
	X(HMEM_ZE_NOT_READY, ZE_RESULT_NOT_READY, 1) \
	X(HMEM_ZE_OUT_OF_HOST_MEMORY, ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY, 0x70000002) \
	X(HMEM_ZE_OUT_OF_DEVICE_MEMORY, ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY, 0x70000003) \
	X(HMEM_ZE_UNINITIALIZED, ZE_RESULT_ERROR_UNINITIALIZED, 0x78000001) \
	X(HMEM_ZE_UNSUPPORTED_FEATURE, ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, 0x78000003) \
	X(HMEM_ZE_INVALID_ARGUMENT, ZE_RESULT_ERROR_INVALID_ARGUMENT, 0x78000004) \
	X(HMEM_ZE_UNKNOWN, ZE_RESULT_ERROR_UNKNOWN, 0x7ffffffe) \
	X(HMEM_ZE_GROUP_PROPERTIES, ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES, 6) \
	X(HMEM_ZE_CONTEXT_DESC, ZE_STRUCTURE_TYPE_CONTEXT_DESC, 0xd) \
	X(HMEM_ZE_QUEUE_DESC, ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, 0xe) \
	X(HMEM_ZE_EVENT_POOL_DESC, ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, 0x10) \
	X(HMEM_ZE_EVENT_DESC, ZE_STRUCTURE_TYPE_EVENT_DESC, 0x11) \
	X(HMEM_ZE_DEVICE_ALLOC_DESC, ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC, 0x15) \
	X(HMEM_ZE_HOST_ALLOC_DESC, ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC, 0x16) \
	X(HMEM_ZE_PROPERTIES, ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES, 0x17) \
	X(HMEM_ZE_EXPORT_FD, ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_FD, 0x1a) \
	X(HMEM_ZE_PHYSICAL_DESC, ZE_STRUCTURE_TYPE_PHYSICAL_MEM_DESC, 0x20) \
	X(HMEM_ZE_PCI_PROPERTIES, ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES, 0x10008) \
	X(HMEM_ZE_MEMORY_UNKNOWN, ZE_MEMORY_TYPE_UNKNOWN, 0) \
	X(HMEM_ZE_MEMORY_HOST, ZE_MEMORY_TYPE_HOST, 1) \
	X(HMEM_ZE_MEMORY_DEVICE, ZE_MEMORY_TYPE_DEVICE, 2) \
	X(HMEM_ZE_MEMORY_SHARED, ZE_MEMORY_TYPE_SHARED, 3) \
	X(HMEM_ZE_GROUP_COMPUTE, ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE, 1) \
	X(HMEM_ZE_GROUP_COPY, ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY, 2) \
	X(HMEM_ZE_DRIVER_HANDLE, ZEL_HANDLE_DRIVER, 0) \
	X(HMEM_ZE_QUEUE_SYNCHRONOUS, ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS, 1) \
	X(HMEM_ZE_QUEUE_ASYNCHRONOUS, ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS, 2) \
	X(HMEM_ZE_POOL_HOST_VISIBLE, ZE_EVENT_POOL_FLAG_HOST_VISIBLE, 1) \
	X(HMEM_ZE_SCOPE_HOST, ZE_EVENT_SCOPE_FLAG_HOST, 4) \
	X(HMEM_ZE_DMA_BUF, ZE_EXTERNAL_MEMORY_TYPE_FLAG_DMA_BUF, 2)

enum {
	HMEM_ZE_CONSTANTS(HMEM_ABI_CONSTANT)
};

/* This describes both contexts and host allocations. */
struct hmem_ze_flags_desc {
	int stype;
	const void *next;
	uint32_t flags;
};

struct hmem_ze_queue_group {
	int stype;
	void *next;
	uint32_t flags;
	size_t longest_fill_pattern;
	uint32_t queues;
};

struct hmem_ze_queue_desc {
	int stype;
	const void *next;
	uint32_t ordinal;
	uint32_t index;
	uint32_t flags;
	int mode;
	int priority;
};

struct hmem_ze_event_pool_desc {
	int stype;
	const void *next;
	uint32_t flags;
	uint32_t count;
};

struct hmem_ze_event_desc {
	int stype;
	const void *next;
	uint32_t index;
	uint32_t signal;
	uint32_t wait;
};

struct hmem_ze_properties {
	int stype;
	void *next;
	int type;
	uint64_t id;
	uint64_t page_size;
};

struct hmem_ze_pci_properties {
	int stype;
	void *next;
	struct {
		uint32_t domain, bus, device, function;
	} address;
	int64_t speed[2];
};

struct hmem_ze_export_fd {
	int stype;
	const void *next;
	uint32_t flags;
	int fd;
};

/* The depth of a 2-D region is 0. */
struct hmem_ze_region {
	uint32_t x;
	uint32_t y;
	uint32_t z;
	uint32_t width;
	uint32_t height;
	uint32_t depth;
};

/* The layout of the start of an IPC handle in Intel's driver, which no public header documents. */
struct hmem_ze_ipc_head {
	int32_t fd;
	uint32_t unused;
	uint64_t pool_offset;
	uint32_t pid; /* This is 0 unless the importing driver fetches the descriptor by itself. */
};

/* X(symbol, required, parameters) */
#define HMEM_ZE_FUNCTIONS(X) \
	X(zeDriverGet, true, (uint32_t *, void **)) \
	X(zeDriverGetExtensionFunctionAddress, false, (void *, const char *, void **)) \
	X(zelLoaderTranslateHandle, false, (int, void *, void **)) \
	X(zeDeviceGet, true, (void *, uint32_t *, void **)) \
	X(zeDeviceGetSubDevices, false, (void *, uint32_t *, void **)) \
	X(zeDeviceGetCommandQueueGroupProperties, false, \
	  (void *, uint32_t *, struct hmem_ze_queue_group *)) \
	X(zeDevicePciGetPropertiesExt, false, (void *, struct hmem_ze_pci_properties *)) \
	X(zeContextCreate, true, (void *, const struct hmem_ze_flags_desc *, void **)) \
	X(zeMemGetAllocProperties, true, \
	  (void *, const void *, struct hmem_ze_properties *, void **)) \
	X(zeMemGetAddressRange, true, (void *, const void *, void **, size_t *)) \
	X(zeVirtualMemGetAccessAttribute, false, (void *, const void *, size_t, int *, size_t *)) \
	X(zeMemGetIpcHandle, false, (void *, const void *, struct hmem_ipc_handle *)) \
	X(zeMemPutIpcHandle, false, (void *, struct hmem_ipc_handle)) \
	X(zeMemOpenIpcHandle, false, (void *, void *, struct hmem_ipc_handle, uint32_t, void **)) \
	X(zeMemCloseIpcHandle, false, (void *, const void *)) \
	X(zeCommandListCreateImmediate, true, \
	  (void *, void *, const struct hmem_ze_queue_desc *, void **)) \
	X(zeCommandListDestroy, true, (void *)) \
	X(zeCommandListAppendMemoryCopy, true, \
	  (void *, void *, const void *, size_t, void *, uint32_t, void **)) \
	X(zeCommandListAppendMemoryCopyRegion, false, \
	  (void *, void *, const struct hmem_ze_region *, uint32_t, uint32_t, const void *, \
	   const struct hmem_ze_region *, uint32_t, uint32_t, void *, uint32_t, void **)) \
	X(zeEventPoolCreate, true, \
	  (void *, const struct hmem_ze_event_pool_desc *, uint32_t, void **, void **)) \
	X(zeEventPoolDestroy, true, (void *)) \
	X(zeEventCreate, true, (void *, const struct hmem_ze_event_desc *, void **)) \
	X(zeEventDestroy, true, (void *)) \
	X(zeEventHostSynchronize, true, (void *, uint64_t)) \
	X(zeEventHostReset, true, (void *))

#endif
