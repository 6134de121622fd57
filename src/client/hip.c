/* SPDX-License-Identifier: BSD-2-Clause */
/* ROCm HIP 5, 6 and 7. */
#include "backend.h"
#include "hip_api.h"

enum {
	FIRST_WITH_VIRTUAL_MEMORY = 50300000
};

struct hip {
	struct hmem_gpu gpu;
	HMEM_HIP_FUNCTIONS(HMEM_ABI_POINTER)
	HMEM_HIP_CLIENT_FUNCTIONS(HMEM_ABI_POINTER)
};

static struct hip *hip_of(struct hmem_gpu *gpu)
{
	return HMEM_CONTAINER(gpu, struct hip, gpu);
}

static const char *hip_resolve(struct hmem_gpu *gpu)
{
	struct hip *api = hip_of(gpu);
	const struct hmem_symbol shared[] = { HMEM_HIP_FUNCTIONS(HMEM_GPU_SYMBOL) };
	const struct hmem_symbol own[] = { HMEM_HIP_CLIENT_FUNCTIONS(HMEM_GPU_SYMBOL) };
	const char *missing = hmem_symbols_resolve(gpu->library, shared, HMEM_COUNT(shared));

	return missing ? missing : hmem_symbols_resolve(gpu->library, own, HMEM_COUNT(own));
}

static int hip_start(struct hmem_gpu *gpu)
{
	return hip_of(gpu)->hipGetDeviceCount(&gpu->count);
}

static int hip_use(struct hmem_gpu *gpu, int device)
{
	return hip_of(gpu)->hipSetDevice(device);
}

static int settle(const struct hip *api, int result)
{
	return result ? result : api->hipStreamSynchronize(NULL);
}

static int hip_alloc(struct hmem_gpu *gpu, enum hmem_gpu_memory kind, size_t len, void **addr)
{
	const struct hip *api = hip_of(gpu);

	switch (kind) {
	case HMEM_GPU_PLAIN:
		return api->hipMalloc(addr, len);
	case HMEM_GPU_MANAGED:
		return api->hipMallocManaged(addr, len, HMEM_MANAGED_ATTACH_GLOBAL);
	case HMEM_GPU_PINNED:
		return api->hipHostMalloc(addr, len, HMEM_HIP_REGISTER_PORTABLE);
	default:
		return api->hipMallocAsync ? settle(api, api->hipMallocAsync(addr, len, NULL)) :
					     HMEM_GPU_UNSUPPORTED;
	}
}

static int hip_free(struct hmem_gpu *gpu, enum hmem_gpu_memory kind, void *addr)
{
	const struct hip *api = hip_of(gpu);

	if (kind == HMEM_GPU_POOL)
		return settle(api, api->hipFreeAsync(addr, NULL));
	return kind == HMEM_GPU_PINNED ? api->hipHostFree(addr) : api->hipFree(addr);
}

/* HIP copies within one mapping at a time, and ours end where chunks do. */
static int hip_copy(struct hmem_gpu *gpu, void *to, const void *from, size_t len, bool upload)
{
	const struct hip *api = hip_of(gpu);
	const uintptr_t device = (uintptr_t)(upload ? to : from);
	int result = 0;

	for (size_t done = 0, part; !result && done < len; done += part) {
		part = hmem_min(len - done, HMEM_GPU_CHUNK - (device + done) % HMEM_GPU_CHUNK);
		result = api->hipMemcpy((char *)to + done, (const char *)from + done, part,
					HMEM_HIP_COPY_DEFAULT);
	}
	return settle(api, result);
}

/* HIP 5.2 has the calls, but lays their structures out in a way of its own. */
static bool has_virtual_memory(const struct hip *api)
{
	int version = 0;

	return api->hipMemAddressReserve && !api->hipRuntimeGetVersion(&version) &&
	       version >= FIRST_WITH_VIRTUAL_MEMORY;
}

static int hip_reserve(struct hmem_gpu *gpu, size_t len, void **addr)
{
	const struct hip *api = hip_of(gpu);

	return has_virtual_memory(api) ?
		       api->hipMemAddressReserve(addr, len, HMEM_GPU_CHUNK, NULL, 0) :
		       HMEM_GPU_UNSUPPORTED;
}

static int hip_map(struct hmem_gpu *gpu, void *chunk)
{
	const struct hip *api = hip_of(gpu);
	struct hmem_vmm_access access = { { HMEM_VMM_ON_DEVICE, 0 }, HMEM_VMM_READ_WRITE };
	struct hmem_vmm_properties properties = { .type = HMEM_VMM_PINNED };
	void *physical;
	int result =
		api->hipMemCreate ? api->hipGetDevice(&access.location.id) : HMEM_GPU_UNSUPPORTED;

	properties.location = access.location;
	if (!result)
		result = api->hipMemCreate(&physical, HMEM_GPU_CHUNK, &properties, 0);
	if (result)
		return result;
	result = api->hipMemMap(chunk, HMEM_GPU_CHUNK, 0, physical, 0);

	/* The mapping keeps the memory alive. */
	api->hipMemRelease(physical);
	return result ? result : api->hipMemSetAccess(chunk, HMEM_GPU_CHUNK, &access, 1);
}

static int hip_unmap(struct hmem_gpu *gpu, void *chunk)
{
	const struct hip *api = hip_of(gpu);

	return api->hipMemUnmap ? api->hipMemUnmap(chunk, HMEM_GPU_CHUNK) : HMEM_GPU_UNSUPPORTED;
}

static int hip_reset(struct hmem_gpu *gpu)
{
	return hip_of(gpu)->hipDeviceReset();
}

const struct hmem_gpu_backend hmem_gpu_hip = {
	.name = "HIP",
	.libraries = { "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5" },
	.landmark = "hipMalloc",
	.size = sizeof(struct hip),
	.no_device = HMEM_HIP_NO_DEVICE,
	.resolve = hip_resolve,
	.start = hip_start,
	.use = hip_use,
	.alloc = hip_alloc,
	.free = hip_free,
	.copy = hip_copy,
	.reserve = hip_reserve,
	.map = hip_map,
	.unmap = hip_unmap,
	.reset = hip_reset,
};
