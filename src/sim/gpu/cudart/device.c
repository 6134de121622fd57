/* SPDX-License-Identifier: BSD-2-Clause */
/* Choosing devices, and asking about them. */
#include <string.h>

#include "cudart.h"

static int use(int device)
{
	void *context;
	int result = cuInit(0);

	if (!result)
		result = cuDevicePrimaryCtxRetain(&context, device);
	return result ? result : cuCtxSetCurrent(context);
}

static int current_device(void)
{
	int device = 0;

	cuCtxGetDevice(&device);
	return device;
}

int cudart_need_context(void)
{
	unsigned long long id;

	return cuCtxGetId(NULL, &id) ? use(current_device()) : 0;
}

SIMGPU_API int cudaGetDeviceCount(int *count)
{
	*count = 0;
	return STARTED(cuDeviceGetCount(count));
}

SIMGPU_API int cudaGetDevice(int *device)
{
	const int result = cuInit(0);

	*device = current_device();
	return cudart_record(result);
}

SIMGPU_API int cudaSetDevice(int device)
{
	return cudart_record(use(device));
}

SIMGPU_API int cudaDeviceReset(void)
{
	return STARTED(cuDevicePrimaryCtxReset_v2(current_device()));
}

SIMGPU_API int cudaDeviceSynchronize(void)
{
	return IN_CONTEXT(cuCtxSynchronize());
}

SIMGPU_API int cudaDriverGetVersion(int *version)
{
	return cudart_record(cuDriverGetVersion(version));
}

SIMGPU_API int cudaSetDeviceFlags(unsigned flags)
{
	return STARTED(
		cuDevicePrimaryCtxSetFlags_v2(current_device(), flags & ~HMEM_CU_CTX_MAP_HOST));
}

SIMGPU_API int cudaGetDeviceFlags(unsigned *flags)
{
	return IN_CONTEXT(cuCtxGetFlags(flags));
}

SIMGPU_API int cudaDeviceGetAttribute(int *value, int attribute, int device)
{
	return STARTED(cuDeviceGetAttribute(value, attribute, device));
}

SIMGPU_API int cudaDeviceGetPCIBusId(char *id, int len, int device)
{
	return STARTED(cuDeviceGetPCIBusId(id, len, device));
}

SIMGPU_API int cudaDeviceGetStreamPriorityRange(int *least, int *greatest)
{
	return IN_CONTEXT(cuCtxGetStreamPriorityRange(least, greatest));
}

SIMGPU_API int cudaDeviceCanAccessPeer(int *can, int device, int peer)
{
	return STARTED(cuDeviceCanAccessPeer(can, device, peer));
}

SIMGPU_API int cudaDeviceEnablePeerAccess(int peer, unsigned flags)
{
	void *context;

	return IN_CONTEXT(cuDevicePrimaryCtxRetain(&context, peer) ?:
				  cuCtxEnablePeerAccess(context, flags));
}

SIMGPU_API int cudaDeviceDisablePeerAccess(int peer)
{
	void *context;

	return IN_CONTEXT(cuDevicePrimaryCtxRetain(&context, peer) ?:
								     cuCtxDisablePeerAccess(context));
}

#define PROPERTY(field, size, offset12, offset13, attribute) \
	{ size, offset12, offset13, attribute },

static int read_properties(char *properties, int device, int major)
{
	static const struct {
		size_t size;
		size_t offset12;
		size_t offset13;
		int attribute;
	} fields[] = { SIM_CUDART_PROPERTIES(PROPERTY) };
	int result;

	memset(properties, 0,
	       major == 12 ? SIM_CUDART12_PROPERTIES_SIZE : SIM_CUDART13_PROPERTIES_SIZE);
	result = cuDeviceGetName(properties, SIM_CUDART_UUID_OFFSET, device)		 ?:
			 cuDeviceGetUuid_v2(properties + SIM_CUDART_UUID_OFFSET, device) ?:
			 cuDeviceTotalMem_v2((size_t *)(properties + SIM_CUDART_MEMORY_OFFSET),
					     device);
	for (size_t i = 0; !result && i < HMEM_COUNT(fields); i++) {
		int value = 0;

		result = cuDeviceGetAttribute(&value, fields[i].attribute, device);
		sim_store(properties + (major == 12 ? fields[i].offset12 : fields[i].offset13),
			  fields[i].size, value);
	}
	return result;
}

int cudart_read_properties(void *properties, int device, int major)
{
	return STARTED(properties ? read_properties(properties, device, major) :
				    HMEM_CU_INVALID_VALUE);
}
