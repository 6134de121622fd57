/* SPDX-License-Identifier: BSD-2-Clause */
/* Streams and events. */
#include "cudart.h"

SIMGPU_API int cudaStreamCreate(void **stream)
{
	return IN_CONTEXT(cuStreamCreate(stream, 0));
}

SIMGPU_API int cudaStreamCreateWithFlags(void **stream, unsigned flags)
{
	return IN_CONTEXT(cuStreamCreate(stream, flags));
}

SIMGPU_API int cudaStreamCreateWithPriority(void **stream, unsigned flags, int priority)
{
	return IN_CONTEXT(cuStreamCreateWithPriority(stream, flags, priority));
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

SIMGPU_API int cudaStreamWaitEvent(void *stream, void *event, unsigned flags)
{
	return IN_CONTEXT(cuStreamWaitEvent(stream, event, flags));
}

SIMGPU_API int cudaStreamAddCallback(void *stream, void (*function)(void *, int, void *),
				     void *data, unsigned flags)
{
	return IN_CONTEXT(cuStreamAddCallback(stream, function, data, flags));
}

SIMGPU_API int cudaLaunchHostFunc(void *stream, void (*function)(void *), void *data)
{
	return IN_CONTEXT(cuLaunchHostFunc(stream, function, data));
}

SIMGPU_API int cudaStreamIsCapturing(void *stream, int *status)
{
	return IN_CONTEXT(cuStreamIsCapturing(stream, status));
}

SIMGPU_API int cudaStreamBeginCapture(void *stream, int mode)
{
	return IN_CONTEXT(cuStreamBeginCapture_v2(stream, mode));
}

SIMGPU_API int cudaThreadExchangeStreamCaptureMode(int *mode)
{
	return cudart_record(cuThreadExchangeStreamCaptureMode(mode));
}

/* No capture can begin, so there is never a graph for these. */
static int refuse_graph(void)
{
	return cudart_record(HMEM_CU_NOT_SUPPORTED);
}

SIM_ALIAS(cudaStreamEndCapture, refuse_graph);
SIM_ALIAS(cudaStreamEndCapture_ptsz, refuse_graph);
SIM_ALIAS(cudaGraphInstantiate, refuse_graph);
SIM_ALIAS(cudaGraphLaunch, refuse_graph);
SIM_ALIAS(cudaGraphLaunch_ptsz, refuse_graph);
SIM_ALIAS(cudaGraphExecDestroy, refuse_graph);
SIM_ALIAS(cudaGraphDestroy, refuse_graph);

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

SIMGPU_API int cudaEventElapsedTime(float *ms, void *start, void *end)
{
	return IN_CONTEXT(cuEventElapsedTime_v2(ms, start, end));
}

SIM_ALIAS(cudaStreamQuery_ptsz, cudaStreamQuery);
SIM_ALIAS(cudaStreamSynchronize_ptsz, cudaStreamSynchronize);
SIM_ALIAS(cudaStreamWaitEvent_ptsz, cudaStreamWaitEvent);
SIM_ALIAS(cudaStreamAddCallback_ptsz, cudaStreamAddCallback);
SIM_ALIAS(cudaLaunchHostFunc_ptsz, cudaLaunchHostFunc);
SIM_ALIAS(cudaStreamIsCapturing_ptsz, cudaStreamIsCapturing);
SIM_ALIAS(cudaStreamBeginCapture_ptsz, cudaStreamBeginCapture);
SIM_ALIAS(cudaEventRecord_ptsz, cudaEventRecord);
