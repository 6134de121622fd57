/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The front of the disguised CUDA simulator. It accepts the kernel of test/gpu/spin.ptx, as a time
 * during which a wait for the default stream does not end.
 */
#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "hmem/simgpu.h"
#include "hmem/util.h"

enum {
	FILE_NOT_FOUND = 301,
	NAME_NOT_FOUND = 500
};

SIMGPU_API int cuModuleLoad(void **module, const char *path);
SIMGPU_API int cuModuleGetFunction(void **kernel, void *module, const char *name);
SIMGPU_API int cuLaunchKernel(void *kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
			      unsigned block_x, unsigned block_y, unsigned block_z,
			      unsigned shared_bytes, void *stream, void **arguments, void **extra);
SIMGPU_API int cuStreamSynchronize(void *stream);

static _Atomic int64_t busy_until_ns;

int cuModuleLoad(void **module, const char *path)
{
	*module = &busy_until_ns;
	return access(path, R_OK) ? FILE_NOT_FOUND : 0;
}

int cuModuleGetFunction(void **kernel, void *module, const char *name)
{
	*kernel = module;
	return strcmp(name, "spin") ? NAME_NOT_FOUND : 0;
}

int cuLaunchKernel(void *kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
		   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
		   void *stream, void **arguments, void **extra)
{
	busy_until_ns = hmem_clock_ns(CLOCK_MONOTONIC) + *(const int64_t *)arguments[0];
	return 0;
}

int cuStreamSynchronize(void *stream)
{
	int (*simulated)(void *stream) = dlsym(RTLD_NEXT, "cuStreamSynchronize");

	while (!stream && hmem_clock_ns(CLOCK_MONOTONIC) < busy_until_ns)
		usleep(1000);
	return simulated(stream);
}
