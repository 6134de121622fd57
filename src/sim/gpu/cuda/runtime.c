/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The simulated CUDA runtime, libcudart.so. Like the real one it starts the driver and a primary
 * context on demand. The two number their errors alike, as far as ours go.
 */
#include "driver.h"

struct pointer_attributes {
	int type;
	int device;
	void *device_pointer;
	void *host_pointer;
};

enum {
	ATTR_DEVICE_POINTER = 3,
	ATTR_HOST_POINTER = 4,
	MEMORY_MANAGED = 3
};

static _Thread_local int last_error;

static int record(int result)
{
	if (result && result != HMEM_CU_NOT_READY)
		last_error = result;
	return result;
}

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

static int need_context(void)
{
	unsigned long long id;

	return cuCtxGetId(NULL, &id) ? use(current_device()) : 0;
}

/* The driver's answer without a context says why there is none, so the call is always made. */
#define IN_CONTEXT(call) (need_context(), record(call))

SIMGPU_API int cudaGetLastError(void)
{
	const int error = last_error;

	last_error = 0;
	return error;
}

SIMGPU_API int cudaPeekAtLastError(void)
{
	return last_error;
}

SIMGPU_API const char *cudaGetErrorName(int error)
{
	const char *name;

	return cuGetErrorName(error, &name) ? "unrecognized error code" : name;
}

SIMGPU_API const char *cudaGetErrorString(int error)
{
	return cudaGetErrorName(error);
}

SIMGPU_API int cudaGetDeviceCount(int *count)
{
	const int result = cuInit(0);

	return record(result ? result : cuDeviceGetCount(count));
}

SIMGPU_API int cudaGetDevice(int *device)
{
	const int result = cuInit(0);

	*device = current_device();
	return record(result);
}

SIMGPU_API int cudaSetDevice(int device)
{
	return record(use(device));
}

SIMGPU_API int cudaDeviceReset(void)
{
	const int result = cuInit(0);

	return record(result ? result : cuDevicePrimaryCtxReset_v2(current_device()));
}

SIMGPU_API int cudaPointerGetAttributes(struct pointer_attributes *found, const void *addr)
{
	int names[] = { HMEM_CU_ATTR_MEMORY_TYPE, HMEM_CU_ATTR_ORDINAL, ATTR_DEVICE_POINTER,
			ATTR_HOST_POINTER, HMEM_CU_ATTR_IS_MANAGED };
	unsigned managed = 0;
	void *values[] = { &found->type, &found->device, &found->device_pointer,
			   &found->host_pointer, &managed };
	const int result = IN_CONTEXT(
		cuPointerGetAttributes(HMEM_COUNT(names), names, values, (uintptr_t)addr));

	if (managed)
		found->type = MEMORY_MANAGED;
	return result;
}

SIMGPU_API int cudaMalloc(void **addr, size_t size)
{
	*addr = NULL;
	return IN_CONTEXT(size ? cuMemAlloc_v2((unsigned long long *)addr, size) : 0);
}

SIMGPU_API int cudaDeviceSynchronize(void)
{
	return IN_CONTEXT(cuCtxSynchronize());
}

SIMGPU_API int cudaMallocManaged(void **addr, size_t size, unsigned flags)
{
	return IN_CONTEXT(cuMemAllocManaged((unsigned long long *)addr, size, flags));
}

SIMGPU_API int cudaMallocAsync(void **addr, size_t size, void *stream)
{
	return IN_CONTEXT(cuMemAllocAsync((unsigned long long *)addr, size, stream));
}

SIMGPU_API int cudaFree(void *addr)
{
	return IN_CONTEXT(cuMemFree_v2((uintptr_t)addr));
}

SIMGPU_API int cudaFreeAsync(void *addr, void *stream)
{
	return IN_CONTEXT(cuMemFreeAsync((uintptr_t)addr, stream));
}

SIMGPU_API int cudaHostAlloc(void **addr, size_t size, unsigned flags)
{
	return IN_CONTEXT(cuMemHostAlloc(addr, size, flags));
}

SIMGPU_API int cudaMallocHost(void **addr, size_t size)
{
	return IN_CONTEXT(cuMemHostAlloc(addr, size, 0));
}

SIMGPU_API int cudaFreeHost(void *addr)
{
	return IN_CONTEXT(cuMemFreeHost(addr));
}

SIMGPU_API int cudaHostRegister(void *addr, size_t size, unsigned flags)
{
	return IN_CONTEXT(cuMemHostRegister_v2(addr, size, flags));
}

SIMGPU_API int cudaHostUnregister(void *addr)
{
	return IN_CONTEXT(cuMemHostUnregister(addr));
}

SIMGPU_API int cudaMemcpy(void *to, const void *from, size_t len, int kind)
{
	return IN_CONTEXT(cuMemcpy((uintptr_t)to, (uintptr_t)from, len));
}

SIMGPU_API int cudaMemcpyAsync(void *to, const void *from, size_t len, int kind, void *stream)
{
	return IN_CONTEXT(cuMemcpyAsync((uintptr_t)to, (uintptr_t)from, len, stream));
}

SIMGPU_API int cudaMemset(void *addr, int value, size_t len)
{
	return IN_CONTEXT(cuMemsetD8_v2((uintptr_t)addr, (unsigned char)value, len));
}

SIMGPU_API int cudaMemsetAsync(void *addr, int value, size_t len, void *stream)
{
	return IN_CONTEXT(cuMemsetD8_v2((uintptr_t)addr, (unsigned char)value, len));
}

SIMGPU_API int cudaStreamCreate(void **stream)
{
	return IN_CONTEXT(cuStreamCreate(stream, 0));
}

SIMGPU_API int cudaStreamCreateWithFlags(void **stream, unsigned flags)
{
	return IN_CONTEXT(cuStreamCreate(stream, flags));
}

SIMGPU_API int cudaStreamDestroy(void *stream)
{
	return IN_CONTEXT(cuStreamDestroy_v2(stream));
}

SIMGPU_API int cudaStreamQuery(void *stream)
{
	return IN_CONTEXT(cuStreamQuery(stream));
}

SIMGPU_API int cudaStreamSynchronize(void *stream)
{
	return IN_CONTEXT(cuStreamSynchronize(stream));
}

SIMGPU_API int cudaEventCreate(void **event)
{
	return IN_CONTEXT(cuEventCreate(event, 0));
}

SIMGPU_API int cudaEventCreateWithFlags(void **event, unsigned flags)
{
	return IN_CONTEXT(cuEventCreate(event, flags));
}

SIMGPU_API int cudaEventDestroy(void *event)
{
	return IN_CONTEXT(cuEventDestroy_v2(event));
}

SIMGPU_API int cudaEventRecord(void *event, void *stream)
{
	return IN_CONTEXT(cuEventRecord(event, stream));
}

SIMGPU_API int cudaEventQuery(void *event)
{
	return IN_CONTEXT(cuEventQuery(event));
}

SIMGPU_API int cudaEventSynchronize(void *event)
{
	return IN_CONTEXT(cuEventSynchronize(event));
}

SIMGPU_API int cudaIpcGetMemHandle(struct hmem_ipc_handle *handle, void *addr)
{
	return IN_CONTEXT(cuIpcGetMemHandle(handle, (uintptr_t)addr));
}

SIMGPU_API int cudaIpcOpenMemHandle(void **addr, struct hmem_ipc_handle handle, unsigned flags)
{
	return IN_CONTEXT(cuIpcOpenMemHandle_v2((unsigned long long *)addr, handle, flags));
}

SIMGPU_API int cudaIpcCloseMemHandle(void *addr)
{
	return IN_CONTEXT(cuIpcCloseMemHandle((uintptr_t)addr));
}
