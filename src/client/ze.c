/* SPDX-License-Identifier: BSD-2-Clause */
/* Level Zero: the first driver, with one context for all its devices. */
#include <pthread.h>
#include <stdlib.h>

#include "backend.h"
#include "ze_api.h"

enum {
	MOST_DEVICES = 64
};

/* Level Zero wants physical memory kept until it has been unmapped. */
struct chunk {
	LIST_ENTRY(chunk) link;
	void *addr;
	void *physical;
};

struct ze {
	struct hmem_gpu gpu;
	HMEM_ZE_FUNCTIONS(HMEM_ABI_POINTER)
	HMEM_ZE_CLIENT_FUNCTIONS(HMEM_ABI_POINTER)
	void *context;
	void *devices[MOST_DEVICES];
	pthread_mutex_t lock; /* guards `chunks` */
	LIST_HEAD(, chunk) chunks;
};

static _Thread_local int current_device;

static struct ze *ze_of(struct hmem_gpu *gpu)
{
	return HMEM_CONTAINER(gpu, struct ze, gpu);
}

static const char *ze_resolve(struct hmem_gpu *gpu)
{
	struct ze *api = ze_of(gpu);
	const struct hmem_symbol shared[] = { HMEM_ZE_FUNCTIONS(HMEM_GPU_SYMBOL) };
	const struct hmem_symbol own[] = { HMEM_ZE_CLIENT_FUNCTIONS(HMEM_GPU_SYMBOL) };
	const char *missing = hmem_symbols_resolve(gpu->library, shared, HMEM_COUNT(shared));

	return missing ? missing : hmem_symbols_resolve(gpu->library, own, HMEM_COUNT(own));
}

static int ze_start(struct hmem_gpu *gpu)
{
	const struct hmem_ze_flags_desc desc = { .stype = HMEM_ZE_CONTEXT_DESC };
	struct ze *api = ze_of(gpu);
	uint32_t drivers = 1;
	uint32_t devices = MOST_DEVICES;
	void *driver;
	int result = api->zeInit(HMEM_ZE_INIT_GPU_ONLY);

	if (!result)
		result = api->zeDriverGet(&drivers, &driver);
	if (result || !drivers)
		return result;
	pthread_mutex_init(&api->lock, NULL);
	result = api->zeDeviceGet(driver, &devices, api->devices);
	gpu->count = (int)devices;
	return result ? result : api->zeContextCreate(driver, &desc, &api->context);
}

static int ze_use(struct hmem_gpu *gpu, int device)
{
	current_device = device;
	return 0;
}

static void *ze_context(struct hmem_gpu *gpu)
{
	return ze_of(gpu)->context;
}

static int ze_alloc(struct hmem_gpu *gpu, enum hmem_gpu_memory kind, size_t len, void **addr)
{
	const struct hmem_ze_device_alloc_desc desc = { .stype = HMEM_ZE_DEVICE_ALLOC_DESC };
	const struct hmem_ze_flags_desc host = { .stype = HMEM_ZE_HOST_ALLOC_DESC };
	const struct ze *api = ze_of(gpu);
	void *device = api->devices[current_device];

	switch (kind) {
	case HMEM_GPU_PLAIN:
		return api->zeMemAllocDevice(api->context, &desc, len, 0, device, addr);
	case HMEM_GPU_MANAGED:
		return api->zeMemAllocShared(api->context, &desc, &host, len, 0, device, addr);
	case HMEM_GPU_PINNED:
		return api->zeMemAllocHost(api->context, &host, len, 0, addr);
	default:
		return HMEM_GPU_UNSUPPORTED;
	}
}

static int ze_free(struct hmem_gpu *gpu, enum hmem_gpu_memory kind, void *addr)
{
	const struct ze *api = ze_of(gpu);

	return api->zeMemFree(api->context, addr);
}

/* A list for each copy, since threads may not share one. */
static int ze_copy(struct hmem_gpu *gpu, void *to, const void *from, size_t len, bool upload)
{
	const struct hmem_ze_queue_desc desc = { .stype = HMEM_ZE_QUEUE_DESC,
						 .mode = HMEM_ZE_QUEUE_SYNCHRONOUS };
	const struct ze *api = ze_of(gpu);
	void *list;
	int result = api->zeCommandListCreateImmediate(api->context, api->devices[current_device],
						       &desc, &list);

	if (result)
		return result;
	result = api->zeCommandListAppendMemoryCopy(list, to, from, len, NULL, 0, NULL);
	api->zeCommandListDestroy(list);
	return result;
}

static int ze_reserve(struct hmem_gpu *gpu, size_t len, void **addr)
{
	const struct ze *api = ze_of(gpu);

	return api->zeVirtualMemReserve(api->context, NULL, len, addr);
}

static int back_chunk(const struct ze *api, struct chunk *chunk)
{
	struct hmem_ze_physical_desc desc = { .stype = HMEM_ZE_PHYSICAL_DESC,
					      .size = HMEM_GPU_CHUNK };
	int result = api->zePhysicalMemCreate(api->context, api->devices[current_device], &desc,
					      &chunk->physical);

	if (result)
		return result;
	result = api->zeVirtualMemMap(api->context, chunk->addr, HMEM_GPU_CHUNK, chunk->physical, 0,
				      HMEM_ZE_READ_WRITE);
	if (result)
		api->zePhysicalMemDestroy(api->context, chunk->physical);
	return result;
}

static int ze_map(struct hmem_gpu *gpu, void *addr)
{
	struct ze *api = ze_of(gpu);
	struct chunk *chunk = malloc(sizeof(*chunk));
	int result;

	if (!chunk)
		return HMEM_ZE_OUT_OF_HOST_MEMORY;
	chunk->addr = addr;
	result = back_chunk(api, chunk);
	if (result) {
		free(chunk);
		return result;
	}
	pthread_mutex_lock(&api->lock);
	LIST_INSERT_HEAD(&api->chunks, chunk, link);
	pthread_mutex_unlock(&api->lock);
	return 0;
}

static struct chunk *take_chunk(struct ze *api, const void *addr)
{
	struct chunk *chunk;

	pthread_mutex_lock(&api->lock);
	LIST_FOREACH(chunk, &api->chunks, link)
		if (chunk->addr == addr)
			break;
	if (chunk)
		LIST_REMOVE(chunk, link);
	pthread_mutex_unlock(&api->lock);
	return chunk;
}

static int ze_unmap(struct hmem_gpu *gpu, void *addr)
{
	struct ze *api = ze_of(gpu);
	struct chunk *chunk = take_chunk(api, addr);
	int result;

	if (!chunk)
		return HMEM_ZE_INVALID_ARGUMENT;
	result = api->zeVirtualMemUnmap(api->context, addr, HMEM_GPU_CHUNK);
	if (!result)
		result = api->zePhysicalMemDestroy(api->context, chunk->physical);
	free(chunk);
	return result;
}

const struct hmem_gpu_backend hmem_gpu_ze = {
	.name = "Level Zero",
	.libraries = { "libze_loader.so.1" },
	.landmark = "zeInit",
	.size = sizeof(struct ze),
	.no_device = HMEM_ZE_UNINITIALIZED,
	.resolve = ze_resolve,
	.start = ze_start,
	.use = ze_use,
	.context = ze_context,
	.alloc = ze_alloc,
	.free = ze_free,
	.copy = ze_copy,
	.reserve = ze_reserve,
	.map = ze_map,
	.unmap = ze_unmap,
};
