/* SPDX-License-Identifier: BSD-2-Clause */
/* What nvcc's generated code calls: kernels, which never run, and device variables. */
#include <pthread.h>
#include <stdlib.h>

#include "cudart.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): nvcc chose these names */

/* A __device__ or __constant__ variable. It starts as zeros, as its initialiser is in the binary.
 */
struct variable {
	SLIST_ENTRY(variable) link;
	void **module;
	const void *symbol;
	size_t size;
	struct {
		unsigned long long context; /* The id of the context that holds it, or 0. */
		unsigned long long addr;
	} on[SIMGPU_DEVICES];
};

static SLIST_HEAD(, variable) variables; /* under sim_lock() */

/* The binary's own address serves as the module's handle. */
SIMGPU_API void **__cudaRegisterFatBinary(void *binary)
{
	return binary;
}

SIMGPU_API void __cudaUnregisterFatBinary(void **module)
{
	struct variable **link = &SLIST_FIRST(&variables);
	struct variable *variable;

	sim_lock();
	while ((variable = *link)) {
		if (variable->module == module) {
			*link = SLIST_NEXT(variable, link);
			free(variable);
		} else {
			link = &SLIST_NEXT(variable, link);
		}
	}
	sim_unlock();
}

/* No code is loaded, so nothing has to be kept about a module or its kernels. */
static void ignore(void)
{
}

SIM_ALIAS(__cudaRegisterFatBinaryEnd, ignore);
SIM_ALIAS(__cudaRegisterFunction, ignore);

SIMGPU_API char __cudaInitModule(void **module)
{
	return cudart_need_context() ? 0 : 1;
}

/* The launch that follows reports the error, so its configuration need not be kept. */
static int accept_launch(void)
{
	return 0;
}

SIM_ALIAS(__cudaPushCallConfiguration, accept_launch);
SIM_ALIAS(__cudaPopCallConfiguration, accept_launch);
SIM_ALIAS(__cudaGetKernel, accept_launch);

static int refuse_launch(void)
{
	sim_explain_launch();
	return cudart_record(HMEM_CU_NOT_SUPPORTED);
}

SIM_ALIAS(__cudaLaunchKernel, refuse_launch);
SIM_ALIAS(__cudaLaunchKernel_ptsz, refuse_launch);
SIM_ALIAS(cudaLaunchKernel, refuse_launch);
SIM_ALIAS(cudaLaunchKernel_ptsz, refuse_launch);
SIM_ALIAS(cudaLaunchKernelExC, refuse_launch);
SIM_ALIAS(cudaLaunchCooperativeKernel, refuse_launch);
SIM_ALIAS(cudaFuncGetAttributes, refuse_launch);
SIM_ALIAS(cudaFuncSetAttribute, refuse_launch);

SIMGPU_API void __cudaRegisterVar(void **module, char *symbol, char *device_symbol,
				  const char *name, int external, size_t size, int constant,
				  int global)
{
	struct variable *variable = malloc(sizeof(*variable));

	if (!variable)
		return;
	*variable = (struct variable){ .module = module, .symbol = symbol, .size = size };
	sim_lock();
	SLIST_INSERT_HEAD(&variables, variable, link);
	sim_unlock();
}

/* NOLINTEND(bugprone-reserved-identifier) */

static struct variable *find_variable(const void *symbol)
{
	struct variable *variable;

	sim_lock();
	SLIST_FOREACH(variable, &variables, link)
		if (variable->symbol == symbol)
			break;
	sim_unlock();
	return variable;
}

static int allocate_zeros(unsigned long long *addr, size_t size)
{
	return cuMemAlloc_v2(addr, size)	     ?:
		       cuMemsetD8_v2(*addr, 0, size) ?:
						       cuStreamSynchronize(NULL);
}

/* Finds part of a variable on the current device, and creates it there at the first use. */
static int locate(const void *symbol, size_t offset, size_t len, void **addr)
{
	static pthread_mutex_t creation = PTHREAD_MUTEX_INITIALIZER;
	struct variable *variable = find_variable(symbol);
	unsigned long long context = 0;
	int device = 0;
	int result = cuCtxGetId(NULL, &context) ?: cuCtxGetDevice(&device);

	if (result || !variable)
		return result ?: CUDART_INVALID_SYMBOL;
	if (!hmem_within(offset, len, 0, variable->size))
		return HMEM_CU_INVALID_VALUE;
	pthread_mutex_lock(&creation);
	if (variable->on[device].context != context)
		result = allocate_zeros(&variable->on[device].addr, variable->size);
	if (!result)
		variable->on[device].context = context;
	*addr = (void *)(variable->on[device].addr + offset);
	pthread_mutex_unlock(&creation);
	return result;
}

SIMGPU_API int cudaGetSymbolAddress(void **addr, const void *symbol)
{
	return IN_CONTEXT(locate(symbol, 0, 0, addr));
}

SIMGPU_API int cudaGetSymbolSize(size_t *size, const void *symbol)
{
	const struct variable *variable = find_variable(symbol);

	if (!variable)
		return cudart_record(CUDART_INVALID_SYMBOL);
	*size = variable->size;
	return 0;
}

SIMGPU_API int cudaMemcpyToSymbol(const void *symbol, const void *from, size_t len, size_t offset,
				  int kind)
{
	void *to = NULL;

	return IN_CONTEXT(locate(symbol, offset, len, &to) ?: cudaMemcpy(to, from, len, kind));
}

SIMGPU_API int cudaMemcpyFromSymbol(void *to, const void *symbol, size_t len, size_t offset,
				    int kind)
{
	void *from = NULL;

	return IN_CONTEXT(locate(symbol, offset, len, &from) ?: cudaMemcpy(to, from, len, kind));
}

SIM_ALIAS(cudaMemcpyToSymbol_ptds, cudaMemcpyToSymbol);
SIM_ALIAS(cudaMemcpyFromSymbol_ptds, cudaMemcpyFromSymbol);
