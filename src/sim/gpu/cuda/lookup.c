/* SPDX-License-Identifier: BSD-2-Clause */
/* Finding the driver's functions by name, and the functions that exist only to refuse. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "driver.h"

enum {
	SYMBOL_NOT_FOUND = 1,
	FIRST_WITH_CREATE_V3 = 11040,
	FIRST_WITH_CREATE_V4 = 12050,
	FIRST_WITH_LOOKUP_V2 = 12000,
	FIRST_WITH_BATCH_V2 = 13000
};

static void *find_own(const char *name, const char *suffix)
{
	void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
	void *function;
	char symbol[128];

	if (!driver)
		return NULL;
	snprintf(symbol, sizeof(symbol), "%s%s", name, suffix);
	function = dlsym(driver, symbol);
	dlclose(driver);
	dlerror();
	return function;
}

/* Returns the form of a function that the header of that version calls. */
static void *find_version(const char *name, int version)
{
	void *function;

	if (strncmp(name, "cu", 2) != 0)
		return NULL;
	if (!strcmp(name, "cuCtxCreate") && version >= FIRST_WITH_CREATE_V3)
		return find_own(name, version >= FIRST_WITH_CREATE_V4 ? "_v4" : "_v3");
	if ((!strcmp(name, "cuGetProcAddress") && version < FIRST_WITH_LOOKUP_V2) ||
	    (!strcmp(name, "cuMemcpyBatchAsync") && version < FIRST_WITH_BATCH_V2))
		return find_own(name, "");
	function = find_own(name, "_v2");
	return function ? function : find_own(name, "");
}

/* A name that is missing is still a success. */
SIMGPU_API int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
				   int *status)
{
	if (!name || !function)
		return HMEM_CU_INVALID_VALUE;
	*function = find_version(name, version);
	if (status)
		*status = *function ? 0 : SYMBOL_NOT_FOUND;
	return 0;
}

SIMGPU_API int cuGetProcAddress(const char *name, void **function, int version, uint64_t flags)
{
	const int result = cuGetProcAddress_v2(name, function, version, flags, NULL);

	return result || *function ? result : HMEM_CU_NOT_FOUND;
}

/* NVIDIA's cudart starts by asking for the driver's private tables, which no document describes. */
SIMGPU_API int cuGetExportTable(const void **table, const void *id)
{
	static atomic_bool told;

	sim_explain(&told, "NVIDIA's own cudart cannot run on the simulator; link with `nvcc "
			   "-cudart shared`, and with no RPATH to the toolkit (a RUNPATH is fine)");
	return HMEM_CU_NOT_SUPPORTED;
}

static int refuse_kernel(void)
{
	sim_explain_launch();
	return HMEM_CU_NOT_SUPPORTED;
}

SIM_ALIAS(cuLaunchKernel, refuse_kernel);
SIM_ALIAS(cuModuleGetFunction, refuse_kernel);
SIM_ALIAS(cuModuleLoad, refuse_kernel);
SIM_ALIAS(cuModuleLoadData, refuse_kernel);
SIM_ALIAS(cuModuleLoadDataEx, refuse_kernel);
SIM_ALIAS(cuModuleUnload, refuse_kernel);

/* The devices report no shareable handles. UCX links to these anyway. */
static int refuse_sharing(void)
{
	return HMEM_CU_NOT_SUPPORTED;
}

SIM_ALIAS(cuMemExportToShareableHandle, refuse_sharing);
SIM_ALIAS(cuMemImportFromShareableHandle, refuse_sharing);
SIM_ALIAS(cuMemPoolExportPointer, refuse_sharing);
SIM_ALIAS(cuMemPoolExportToShareableHandle, refuse_sharing);
SIM_ALIAS(cuMemPoolImportFromShareableHandle, refuse_sharing);
SIM_ALIAS(cuMemPoolImportPointer, refuse_sharing);
