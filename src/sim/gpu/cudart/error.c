/* SPDX-License-Identifier: BSD-2-Clause */
/* Each thread's last error, and the names of errors. */
#include "cudart.h"

static const struct description {
	int error;
	const char *name;
	const char *text;
} descriptions[] = {
	{ HMEM_CU_SUCCESS, "cudaSuccess", "no error" },
	{ HMEM_CU_INVALID_VALUE, "cudaErrorInvalidValue", "invalid argument" },
	{ HMEM_CU_OUT_OF_MEMORY, "cudaErrorMemoryAllocation", "out of memory" },
	{ HMEM_CU_NOT_INITIALIZED, "cudaErrorInitializationError", "initialization error" },
	{ HMEM_CU_DEINITIALIZED, "cudaErrorCudartUnloading", "driver shutting down" },
	{ CUDART_INVALID_PITCH, "cudaErrorInvalidPitchValue", "invalid pitch argument" },
	{ CUDART_INVALID_SYMBOL, "cudaErrorInvalidSymbol", "invalid device symbol" },
	{ CUDART_INVALID_DIRECTION, "cudaErrorInvalidMemcpyDirection",
	  "invalid copy direction for memcpy" },
	{ HMEM_CU_NO_DEVICE, "cudaErrorNoDevice", "no CUDA-capable device is detected" },
	{ HMEM_CU_INVALID_DEVICE, "cudaErrorInvalidDevice", "invalid device ordinal" },
	{ HMEM_CU_INVALID_CONTEXT, "cudaErrorDeviceUninitialized", "invalid device context" },
	{ HMEM_CU_INVALID_HANDLE, "cudaErrorInvalidResourceHandle", "invalid resource handle" },
	{ HMEM_CU_NOT_READY, "cudaErrorNotReady", "device not ready" },
	{ SIM_CU_PEER_ALREADY_ENABLED, "cudaErrorPeerAccessAlreadyEnabled",
	  "peer access is already enabled" },
	{ SIM_CU_PEER_NOT_ENABLED, "cudaErrorPeerAccessNotEnabled",
	  "peer access has not been enabled" },
	{ HMEM_CU_CONTEXT_IS_DESTROYED, "cudaErrorContextIsDestroyed", "context is destroyed" },
	{ HMEM_CU_ALREADY_REGISTERED, "cudaErrorHostMemoryAlreadyRegistered",
	  "the memory is already registered" },
	{ HMEM_CU_NOT_REGISTERED, "cudaErrorHostMemoryNotRegistered",
	  "the memory is not registered" },
	{ HMEM_CU_NOT_SUPPORTED, "cudaErrorNotSupported", "operation not supported" },
	{ HMEM_CU_CAPTURE_UNSUPPORTED, "cudaErrorStreamCaptureUnsupported",
	  "operation not permitted when stream is capturing" },
	{ HMEM_CU_UNKNOWN, "cudaErrorUnknown", "unknown error" },
};

static _Thread_local int last_error;

int cudart_record(int result)
{
	if (result && result != HMEM_CU_NOT_READY)
		last_error = result;
	return result;
}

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

static struct description describe(int error)
{
	for (size_t i = 0; i < HMEM_COUNT(descriptions); i++)
		if (descriptions[i].error == error)
			return descriptions[i];
	return (struct description){ error, "unrecognized error code", "unrecognized error code" };
}

SIMGPU_API const char *cudaGetErrorName(int error)
{
	return describe(error).name;
}

SIMGPU_API const char *cudaGetErrorString(int error)
{
	return describe(error).text;
}
