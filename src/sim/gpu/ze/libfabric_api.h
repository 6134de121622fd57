/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The part of Level Zero that only libfabric uses, and without which it refuses the loader.
 * test/abi/abi_ze.c checks it against ze_api.h.
 */
#ifndef HMEM_SIM_GPU_ZE_LIBFABRIC_API_H
#define HMEM_SIM_GPU_ZE_LIBFABRIC_API_H

#include "../../../client/ze_api.h"

/* X(our name, ze_api.h's name, value) */
#define SIM_ZE_CONSTANTS(X) \
	X(SIM_ZE_LIST_DESC, ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC, 0xf) \
	X(SIM_ZE_GPU, ZE_DEVICE_TYPE_GPU, 1)

enum {
	SIM_ZE_CONSTANTS(HMEM_ABI_CONSTANT)
};

struct sim_ze_device_properties {
	int stype;
	void *next;
	int type;
	uint32_t vendor;
	uint64_t unmodelled[9];
	uint8_t uuid[16];
	char name[256];
};

#define SIM_ZE_FUNCTIONS(X) \
	X(zeDeviceGetProperties, true, (void *, struct sim_ze_device_properties *)) \
	X(zeDeviceCanAccessPeer, true, (void *, void *, uint8_t *)) \
	X(zeCommandQueueCreate, true, \
	  (void *, void *, const struct hmem_ze_queue_desc *, void **)) \
	X(zeCommandQueueDestroy, true, (void *)) \
	X(zeCommandQueueExecuteCommandLists, true, (void *, uint32_t, void **, void *)) \
	X(zeCommandListCreate, true, (void *, void *, const void *, void **)) \
	X(zeCommandListClose, true, (void *)) \
	X(zeCommandListReset, true, (void *))

#endif
