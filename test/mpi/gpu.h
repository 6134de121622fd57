/* SPDX-License-Identifier: BSD-2-Clause */
/* CUDA, found at run time so that mpicc alone can build the programs against any installation. */
#ifndef HMEM_TEST_MPI_GPU_H
#define HMEM_TEST_MPI_GPU_H

#include <dlfcn.h>

#include "jobs.h"

static inline void *driver(const char *name)
{
	void *library = dlopen("libcuda.so.1", RTLD_NOW);
	void *function = library ? dlsym(library, name) : NULL;

	require(function != NULL, name, "loading the CUDA driver");
	return function;
}

static inline void gpu_open(void)
{
	int (*init)(unsigned) = driver("cuInit");
	int (*retain)(void **, int) = driver("cuDevicePrimaryCtxRetain");
	int (*set_current)(void *) = driver("cuCtxSetCurrent");
	void *context;

	REQUIRE(!init(0) && !retain(&context, 0) && !set_current(context));
}

static inline char *gpu_allocate(size_t len)
{
	int (*allocate)(char **, size_t) = driver("cuMemAlloc_v2");
	char *device;

	REQUIRE(!allocate(&device, len));
	return device;
}

static inline void gpu_upload(void *device, const void *host, size_t len)
{
	int (*upload)(void *, const void *, size_t) = driver("cuMemcpyHtoD_v2");
	int (*synchronize)(void) = driver("cuCtxSynchronize");

	REQUIRE(!upload(device, host, len) && !synchronize());
}

static inline void gpu_download(void *host, const void *device, size_t len)
{
	int (*download)(void *, const void *, size_t) = driver("cuMemcpyDtoH_v2");

	REQUIRE(!download(host, device, len));
}

#endif
