/* SPDX-License-Identifier: BSD-2-Clause */
/* What hipcc's generated code calls: kernels, which never run, and device variables. */
#include <pthread.h>
#include <stdlib.h>

#include "runtime.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): the compiler chose these names */

/* A device variable. It starts as zeros, as its initialiser is in the binary. */
struct variable {
	SLIST_ENTRY(variable) link;
	void **module;
	const void *symbol;
	size_t size;
	struct {
		void *addr;
		uint64_t id; /* This shows whether a reset has freed it. */
	} on[SIMGPU_DEVICES];
};

static pthread_mutex_t variables_lock = PTHREAD_MUTEX_INITIALIZER;
static SLIST_HEAD(, variable) variables;

/* The binary's own address serves as the module's handle. */
SIMGPU_API void **__hipRegisterFatBinary(void *binary)
{
	return binary;
}

SIMGPU_API void __hipUnregisterFatBinary(void **module)
{
	struct variable **link = &SLIST_FIRST(&variables);
	struct variable *variable;

	pthread_mutex_lock(&variables_lock);
	while ((variable = *link)) {
		if (variable->module == module) {
			*link = SLIST_NEXT(variable, link);
			free(variable);
		} else {
			link = &SLIST_NEXT(variable, link);
		}
	}
	pthread_mutex_unlock(&variables_lock);
}

SIMGPU_API void __hipRegisterVar(void **module, void *symbol, char *host_name, char *device_name,
				 int external, size_t size, int constant, int global)
{
	struct variable *variable = malloc(sizeof(*variable));

	if (!variable)
		return;
	*variable = (struct variable){ .module = module, .symbol = symbol, .size = size };
	pthread_mutex_lock(&variables_lock);
	SLIST_INSERT_HEAD(&variables, variable, link);
	pthread_mutex_unlock(&variables_lock);
}

/* The launch reports the error, so neither a kernel nor its configuration has to be kept. */
static int accept_kernel(void)
{
	return 0;
}

SIM_ALIAS(__hipRegisterFunction, accept_kernel);
SIM_ALIAS(__hipPushCallConfiguration, accept_kernel);
SIM_ALIAS(__hipPopCallConfiguration, accept_kernel);

/* NOLINTEND(bugprone-reserved-identifier) */

static int refuse_launch(void)
{
	sim_explain_launch();
	return hip_return(HMEM_HIP_NOT_SUPPORTED);
}

SIM_ALIAS(hipLaunchKernel, refuse_launch);
SIM_ALIAS(hipLaunchKernel_spt, refuse_launch);
SIM_ALIAS(hipExtLaunchKernel, refuse_launch);
SIM_ALIAS(hipLaunchCooperativeKernel, refuse_launch);
SIM_ALIAS(hipFuncGetAttributes, refuse_launch);
SIM_ALIAS(hipFuncSetAttribute, refuse_launch);
SIM_ALIAS(hipModuleLoad, refuse_launch);
SIM_ALIAS(hipModuleLoadData, refuse_launch);
SIM_ALIAS(hipModuleGetFunction, refuse_launch);
SIM_ALIAS(hipModuleLaunchKernel, refuse_launch);
SIM_ALIAS(hipModuleUnload, refuse_launch);

/* Creates the variable on the current device, unless it is there. */
static int place(struct variable *variable, void **addr)
{
	const int device = hip_thread.device;
	const struct sim_memory *memory = sim_find(HMEM_HIP, (uintptr_t)variable->on[device].addr);
	int result;

	*addr = variable->on[device].addr;
	if (memory && memory->id == variable->on[device].id)
		return 0;
	result = hipMalloc(addr, variable->size) ?: hipMemset(*addr, 0, variable->size);
	memory = result ? NULL : sim_find(HMEM_HIP, (uintptr_t)*addr);
	if (!memory)
		return result ?: HIP_INVALID_SYMBOL;
	variable->on[device].addr = *addr;
	variable->on[device].id = memory->id;
	return hipStreamSynchronize(NULL);
}

static int locate(const void *symbol, void **addr, size_t *size)
{
	struct variable *variable;
	int result = hip_status();

	pthread_mutex_lock(&variables_lock);
	SLIST_FOREACH(variable, &variables, link)
		if (variable->symbol == symbol)
			break;
	if (!result)
		result = variable ? place(variable, addr) : HIP_INVALID_SYMBOL;
	*size = variable ? variable->size : 0;
	pthread_mutex_unlock(&variables_lock);
	return result;
}

static int locate_part(const void *symbol, size_t offset, size_t len, char **addr)
{
	size_t size;
	const int result = locate(symbol, (void **)addr, &size);

	if (result || !hmem_within(offset, len, 0, size))
		return result ?: HMEM_HIP_INVALID_VALUE;
	*addr += offset;
	return 0;
}

SIMGPU_API int hipGetSymbolAddress(void **addr, const void *symbol)
{
	size_t size;

	return hip_return(locate(symbol, addr, &size));
}

SIMGPU_API int hipGetSymbolSize(size_t *size, const void *symbol)
{
	void *addr;

	return hip_return(locate(symbol, &addr, size));
}

SIMGPU_API int hipMemcpyToSymbol(const void *symbol, const void *from, size_t len, size_t offset,
				 int kind)
{
	char *to = NULL;

	return hip_return(locate_part(symbol, offset, len, &to) ?: hipMemcpy(to, from, len, kind));
}

SIMGPU_API int hipMemcpyFromSymbol(void *to, const void *symbol, size_t len, size_t offset,
				   int kind)
{
	char *from = NULL;

	return hip_return(locate_part(symbol, offset, len, &from) ?:
								    hipMemcpy(to, from, len, kind));
}
