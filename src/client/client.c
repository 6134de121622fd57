/* SPDX-License-Identifier: BSD-2-Clause */
/* Loading a runtime, and turning its results into messages. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend.h"

static const struct hmem_gpu_backend *const backends[HMEM_RUNTIME_COUNT] = {
	[HMEM_CUDA] = &hmem_gpu_cuda,
	[HMEM_HIP] = &hmem_gpu_hip,
	[HMEM_ZE] = &hmem_gpu_ze,
};

/* Keeps what was opened reachable, for leak checkers. */
static struct hmem_gpu *_Atomic opened;
static _Thread_local char message[512];

const char *hmem_gpu_error(void)
{
	return message;
}

static int check(const struct hmem_gpu *gpu, int result, const char *action)
{
	if (result == HMEM_GPU_UNSUPPORTED)
		snprintf(message, sizeof(message), "this %s has no way to %s", gpu->backend->name,
			 action);
	else if (result)
		snprintf(message, sizeof(message),
			 result > 0xffff ? "%s could not %s: error %#x" :
					   "%s could not %s: error %d",
			 gpu->backend->name, action, result);
	return result ? -1 : 0;
}

static void *load(const struct hmem_gpu_backend *backend, const char *path)
{
	const char *const chosen[] = { path, NULL };

	for (const char *const *name = path ? chosen : backend->libraries; *name; name++) {
		void *library = dlopen(*name, RTLD_NOW);

		if (library)
			return library;
		snprintf(message, sizeof(message), "cannot load %s: %s", backend->name, dlerror());
	}
	return NULL;
}

static int start(struct hmem_gpu *gpu)
{
	const char *missing = gpu->backend->resolve(gpu);
	Dl_info info;
	int result;

	if (missing) {
		snprintf(message, sizeof(message), "the %s library lacks %s", gpu->backend->name,
			 missing);
		return -1;
	}
	if (dladdr(hmem_gpu_symbol(gpu, gpu->backend->landmark), &info) &&
	    !realpath(info.dli_fname, gpu->path))
		snprintf(gpu->path, sizeof(gpu->path), "%s", info.dli_fname);
	result = gpu->backend->start(gpu);
	if (result != gpu->backend->no_device && check(gpu, result, "start"))
		return -1;
	if (!result && gpu->count > 0)
		return 0;
	snprintf(message, sizeof(message), "%s is installed, but finds no GPU", gpu->backend->name);
	return -1;
}

/* A library that fails stays loaded, since few runtimes survive being unloaded. */
struct hmem_gpu *hmem_gpu_open(enum hmem_runtime_id runtime, const char *library)
{
	const struct hmem_gpu_backend *backend = backends[runtime];
	struct hmem_gpu *gpu = calloc(1, backend->size);

	if (!gpu) {
		snprintf(message, sizeof(message), "out of memory");
		return NULL;
	}
	gpu->backend = backend;
	gpu->runtime = runtime;
	gpu->library = load(backend, library);
	if (!gpu->library || start(gpu)) {
		free(gpu);
		return NULL;
	}
	gpu->next = atomic_exchange(&opened, gpu);
	return gpu;
}

struct hmem_gpu *hmem_gpu_open_any(void)
{
	char reasons[sizeof(message)] = "";

	for (enum hmem_runtime_id id = 0; id < HMEM_RUNTIME_COUNT; id++) {
		struct hmem_gpu *gpu = hmem_gpu_open(id, NULL);
		const size_t used = strlen(reasons);

		if (gpu)
			return gpu;
		snprintf(reasons + used, sizeof(reasons) - used, "%s%.160s", id ? "; " : "",
			 message);
	}
	memcpy(message, reasons, sizeof(message));
	return NULL;
}

enum hmem_runtime_id hmem_gpu_runtime(const struct hmem_gpu *gpu)
{
	return gpu->runtime;
}

const char *hmem_gpu_library(const struct hmem_gpu *gpu)
{
	return gpu->path;
}

bool hmem_gpu_is_simulated(const struct hmem_gpu *gpu)
{
	return hmem_gpu_symbol(gpu, "simgpu_state") != NULL;
}

int hmem_gpu_count(const struct hmem_gpu *gpu)
{
	return gpu->count;
}

void *hmem_gpu_symbol(const struct hmem_gpu *gpu, const char *name)
{
	void *symbol = dlsym(gpu->library, name);

	if (!symbol)
		dlerror();
	return symbol;
}

int hmem_gpu_use(struct hmem_gpu *gpu, int device)
{
	if (device >= 0 && device < gpu->count)
		return check(gpu, gpu->backend->use(gpu, device), "use the device");
	snprintf(message, sizeof(message), "%s has no device %d; it has %d", gpu->backend->name,
		 device, gpu->count);
	return -1;
}

void *hmem_gpu_context(struct hmem_gpu *gpu)
{
	return gpu->backend->context ? gpu->backend->context(gpu) : NULL;
}

void *hmem_gpu_alloc(struct hmem_gpu *gpu, enum hmem_gpu_memory kind, size_t len)
{
	void *addr = NULL;
	const int result = gpu->backend->alloc(gpu, kind, hmem_max(len, 1), &addr);

	return check(gpu, result, "allocate such memory") ? NULL : addr;
}

int hmem_gpu_free(struct hmem_gpu *gpu, enum hmem_gpu_memory kind, void *addr)
{
	return addr ? check(gpu, gpu->backend->free(gpu, kind, addr), "free the memory") : 0;
}

int hmem_gpu_upload(struct hmem_gpu *gpu, void *device, const void *host, size_t len)
{
	return len ? check(gpu, gpu->backend->copy(gpu, device, host, len, true), "upload") : 0;
}

int hmem_gpu_download(struct hmem_gpu *gpu, void *host, const void *device, size_t len)
{
	return len ? check(gpu, gpu->backend->copy(gpu, host, device, len, false), "download") : 0;
}

void *hmem_gpu_reserve(struct hmem_gpu *gpu, size_t len)
{
	void *addr = NULL;

	return check(gpu, gpu->backend->reserve(gpu, len, &addr), "reserve addresses") ? NULL :
											 addr;
}

int hmem_gpu_map(struct hmem_gpu *gpu, void *chunk)
{
	return check(gpu, gpu->backend->map(gpu, chunk), "map memory");
}

int hmem_gpu_unmap(struct hmem_gpu *gpu, void *chunk)
{
	return check(gpu, gpu->backend->unmap(gpu, chunk), "unmap memory");
}

int hmem_gpu_reset(struct hmem_gpu *gpu)
{
	return check(gpu, gpu->backend->reset ? gpu->backend->reset(gpu) : HMEM_GPU_UNSUPPORTED,
		     "reset the device");
}
