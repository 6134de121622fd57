/* SPDX-License-Identifier: BSD-2-Clause */
/* CUDA as the runtime API would use the driver: one primary context per device. */
#include "backend.h"
#include "cuda_api.h"

struct cuda {
	struct hmem_gpu gpu;
	HMEM_CUDA_FUNCTIONS(HMEM_ABI_POINTER)
	HMEM_CUDA_CLIENT_FUNCTIONS(HMEM_ABI_POINTER)
};

static struct cuda *cuda_of(struct hmem_gpu *gpu)
{
	return HMEM_CONTAINER(gpu, struct cuda, gpu);
}

static const char *cuda_resolve(struct hmem_gpu *gpu)
{
	struct cuda *api = cuda_of(gpu);
	const struct hmem_symbol shared[] = { HMEM_CUDA_FUNCTIONS(HMEM_GPU_SYMBOL) };
	const struct hmem_symbol own[] = { HMEM_CUDA_CLIENT_FUNCTIONS(HMEM_GPU_SYMBOL) };
	const char *missing = hmem_symbols_resolve(gpu->library, shared, HMEM_COUNT(shared));

	return missing ? missing : hmem_symbols_resolve(gpu->library, own, HMEM_COUNT(own));
}

static int cuda_start(struct hmem_gpu *gpu)
{
	const struct cuda *api = cuda_of(gpu);
	const int result = api->cuInit(0);

	return result ? result : api->cuDeviceGetCount(&gpu->count);
}

static int cuda_use(struct hmem_gpu *gpu, int device)
{
	const struct cuda *api = cuda_of(gpu);
	void *context;
	const int result = api->cuDevicePrimaryCtxRetain(&context, device);

	return result ? result : api->cuCtxSetCurrent(context);
}

static void *cuda_context(struct hmem_gpu *gpu)
{
	void *context = NULL;

	cuda_of(gpu)->cuCtxGetCurrent(&context);
	return context;
}

static int need_context(struct hmem_gpu *gpu)
{
	return cuda_context(gpu) ? 0 : cuda_use(gpu, 0);
}

static int settle(const struct cuda *api, int result)
{
	return result ? result : api->cuStreamSynchronize(NULL);
}

static int cuda_alloc(struct hmem_gpu *gpu, enum hmem_gpu_memory kind, size_t len, void **addr)
{
	const struct cuda *api = cuda_of(gpu);
	unsigned long long device = 0;
	int result = need_context(gpu);

	if (result)
		return result;
	if (kind == HMEM_GPU_PINNED)
		return api->cuMemHostAlloc(addr, len, HMEM_CU_REGISTER_PORTABLE);
	if (kind == HMEM_GPU_PLAIN)
		result = api->cuMemAlloc_v2(&device, len);
	else if (kind == HMEM_GPU_MANAGED)
		result = api->cuMemAllocManaged(&device, len, HMEM_MANAGED_ATTACH_GLOBAL);
	else if (api->cuMemAllocAsync)
		result = settle(api, api->cuMemAllocAsync(&device, len, NULL));
	else
		result = HMEM_GPU_UNSUPPORTED;
	*addr = (void *)device;
	return result;
}

static int cuda_free(struct hmem_gpu *gpu, enum hmem_gpu_memory kind, void *addr)
{
	const struct cuda *api = cuda_of(gpu);
	const int result = need_context(gpu);

	if (result)
		return result;
	if (kind == HMEM_GPU_POOL)
		return settle(api, api->cuMemFreeAsync((uintptr_t)addr, NULL));
	return kind == HMEM_GPU_PINNED ? api->cuMemFreeHost(addr) :
					 api->cuMemFree_v2((uintptr_t)addr);
}

/* An upload from pageable memory returns before it has landed. */
static int cuda_copy(struct hmem_gpu *gpu, void *to, const void *from, size_t len, bool upload)
{
	const struct cuda *api = cuda_of(gpu);
	const int result = need_context(gpu);

	return result ? result : settle(api, api->cuMemcpy((uintptr_t)to, (uintptr_t)from, len));
}

static int cuda_reserve(struct hmem_gpu *gpu, size_t len, void **addr)
{
	const struct cuda *api = cuda_of(gpu);
	unsigned long long base = 0;
	int result = api->cuMemAddressReserve ? need_context(gpu) : HMEM_GPU_UNSUPPORTED;

	if (!result)
		result = api->cuMemAddressReserve(&base, len, HMEM_GPU_CHUNK, 0, 0);
	*addr = (void *)base;
	return result;
}

static int create_chunk(const struct cuda *api, struct hmem_vmm_location location,
			unsigned long long *physical)
{
	struct hmem_vmm_properties properties = { .type = HMEM_VMM_PINNED,
						  .location = location,
						  .rdma_capable = 1 };

	if (!api->cuMemCreate(physical, HMEM_GPU_CHUNK, &properties, 0))
		return 0;

	/* GPUs without GPUDirect RDMA refuse the flag. */
	properties.rdma_capable = 0;
	return api->cuMemCreate(physical, HMEM_GPU_CHUNK, &properties, 0);
}

static int cuda_map(struct hmem_gpu *gpu, void *chunk)
{
	const struct cuda *api = cuda_of(gpu);
	struct hmem_vmm_access access = { { HMEM_VMM_ON_DEVICE, 0 }, HMEM_VMM_READ_WRITE };
	unsigned long long physical;
	int result = api->cuMemCreate ? need_context(gpu) : HMEM_GPU_UNSUPPORTED;

	if (!result)
		result = api->cuCtxGetDevice(&access.location.id);
	if (!result)
		result = create_chunk(api, access.location, &physical);
	if (result)
		return result;
	result = api->cuMemMap((uintptr_t)chunk, HMEM_GPU_CHUNK, 0, physical, 0);

	/* The mapping keeps the memory alive. */
	api->cuMemRelease(physical);
	return result ? result : api->cuMemSetAccess((uintptr_t)chunk, HMEM_GPU_CHUNK, &access, 1);
}

static int cuda_unmap(struct hmem_gpu *gpu, void *chunk)
{
	const struct cuda *api = cuda_of(gpu);

	return api->cuMemUnmap ? api->cuMemUnmap((uintptr_t)chunk, HMEM_GPU_CHUNK) :
				 HMEM_GPU_UNSUPPORTED;
}

static int cuda_reset(struct hmem_gpu *gpu)
{
	const struct cuda *api = cuda_of(gpu);
	int device = 0;
	int result = need_context(gpu);

	if (!result)
		result = api->cuCtxGetDevice(&device);
	if (!result)
		result = api->cuDevicePrimaryCtxReset_v2(device);
	return result ? result : cuda_use(gpu, device);
}

const struct hmem_gpu_backend hmem_gpu_cuda = {
	.name = "CUDA",
	.libraries = { "libcuda.so.1" },
	.landmark = "cuInit",
	.size = sizeof(struct cuda),
	.no_device = HMEM_CU_NO_DEVICE,
	.resolve = cuda_resolve,
	.start = cuda_start,
	.use = cuda_use,
	.context = cuda_context,
	.alloc = cuda_alloc,
	.free = cuda_free,
	.copy = cuda_copy,
	.reserve = cuda_reserve,
	.map = cuda_map,
	.unmap = cuda_unmap,
	.reset = cuda_reset,
};
