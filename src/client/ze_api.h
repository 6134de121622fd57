/* SPDX-License-Identifier: BSD-2-Clause */
/* What an application needs of Level Zero, beyond ze_abi.h. test/abi/abi_ze.c checks it. */
#ifndef HMEM_CLIENT_ZE_API_H
#define HMEM_CLIENT_ZE_API_H

#include "../device/ze_abi.h"

enum {
	HMEM_ZE_INIT_GPU_ONLY = 1,
	HMEM_ZE_READ_WRITE = 1
};

struct hmem_ze_device_alloc_desc {
	int stype;
	const void *next;
	uint32_t flags;
	uint32_t ordinal;
};

struct hmem_ze_physical_desc {
	int stype;
	const void *next;
	uint32_t flags;
	size_t size;
};

#define HMEM_ZE_CLIENT_FUNCTIONS(X) \
	X(zeInit, true, (uint32_t)) \
	X(zeMemAllocDevice, true, \
	  (void *, const struct hmem_ze_device_alloc_desc *, size_t, size_t, void *, void **)) \
	X(zeMemAllocShared, true, \
	  (void *, const struct hmem_ze_device_alloc_desc *, const struct hmem_ze_flags_desc *, \
	   size_t, size_t, void *, void **)) \
	X(zeMemAllocHost, true, \
	  (void *, const struct hmem_ze_flags_desc *, size_t, size_t, void **)) \
	X(zeMemFree, true, (void *, void *)) \
	X(zeVirtualMemReserve, true, (void *, const void *, size_t, void **)) \
	X(zePhysicalMemCreate, true, (void *, void *, struct hmem_ze_physical_desc *, void **)) \
	X(zePhysicalMemDestroy, true, (void *, void *)) \
	X(zeVirtualMemMap, true, (void *, const void *, size_t, void *, size_t, int)) \
	X(zeVirtualMemUnmap, true, (void *, const void *, size_t))

#endif
