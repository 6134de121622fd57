/* SPDX-License-Identifier: BSD-2-Clause */
/* Streams and events. */
#include "runtime.h"

enum {
	STREAM_PER_THREAD = 2 /* the highest handle that names a default stream */
};

int hip_find_stream(void *handle, struct sim_stream *stream, int *device)
{
	const int result = hip_status();
	struct sim_object object;

	*device = hip_thread.device;
	*stream = hip_null_stream(*device);
	if (result || (uintptr_t)handle <= STREAM_PER_THREAD)
		return result;
	if (!sim_object_get(handle, SIM_STREAM, &object))
		return HMEM_HIP_CONTEXT_IS_DESTROYED;
	*device = object.device;
	*stream = (struct sim_stream){ handle, object.owner,
				       !(object.flags & HMEM_HIP_STREAM_NON_BLOCKING) };
	return 0;
}

int hip_trust_stream(void *handle, struct sim_stream *stream, int *device)
{
	const int result = hip_find_stream(handle, stream, device);

	if (result == HMEM_HIP_CONTEXT_IS_DESTROYED)
		sim_fault("a HIP stream was used after it was destroyed, or its device was reset");
	return result;
}

static int create(void **handle, enum sim_type type, unsigned flags)
{
	const int result = hip_begin(SIMGPU_STREAM);

	if (result || !handle)
		return hip_checked(result, false);
	*handle = sim_object_create(&(struct sim_object){ .type = type,
							  .device = hip_thread.device,
							  .owner = hip_owner(hip_thread.device),
							  .flags = flags });
	return hip_return(*handle ? 0 : HMEM_HIP_OUT_OF_MEMORY);
}

static int destroy(void *handle, enum sim_type type)
{
	const int result = hip_status();

	return hip_return(result || sim_object_destroy(handle, type) ? result :
								       HMEM_HIP_INVALID_HANDLE);
}

static int await(int result, const struct sim_stream *stream, uint64_t ticket, bool block)
{
	result = hip_uncaptured(result);
	if (!result && block)
		sim_wait(stream, ticket);
	else if (!result && ((stream->blocking && sim_state.default_stream_blocked) ||
			     !sim_poll(stream, ticket)))
		result = HMEM_HIP_NOT_READY;
	return hip_return(result);
}

static int await_stream(void *handle, bool block)
{
	struct sim_stream stream = { 0 };
	int device;
	const int result = hip_begin(SIMGPU_WAIT);

	return await(result ? result : hip_find_stream(handle, &stream, &device), &stream,
		     SIM_ALL_WORK, block);
}

static int await_event(void *handle, bool block)
{
	struct sim_object event = { 0 };
	int result = hip_begin(SIMGPU_WAIT);

	if (!result && !sim_object_get(handle, SIM_EVENT, &event))
		result = HMEM_HIP_INVALID_HANDLE;
	return await(result, &event.stream, event.ticket, block);
}

int hipStreamCreateWithFlags(void **stream, unsigned flags)
{
	return create(stream, SIM_STREAM, flags);
}

SIMGPU_API int hipStreamCreate(void **stream)
{
	return create(stream, SIM_STREAM, 0);
}

/* Work that is queued still runs. */
int hipStreamDestroy(void *handle)
{
	struct sim_stream stream;
	int device;
	const int result = hip_find_stream(handle, &stream, &device);

	if (result)
		return hip_return(result);
	stream.blocking = false;
	sim_wait(&stream, SIM_ALL_WORK);
	return destroy(handle, SIM_STREAM);
}

int hipStreamQuery(void *stream)
{
	return await_stream(stream, false);
}

int hipStreamSynchronize(void *stream)
{
	return await_stream(stream, true);
}

SIMGPU_API int hipEventCreateWithFlags(void **event, unsigned flags)
{
	return create(event, SIM_EVENT, flags);
}

SIMGPU_API int hipEventCreate(void **event)
{
	return create(event, SIM_EVENT, 0);
}

SIMGPU_API int hipEventDestroy(void *event)
{
	return destroy(event, SIM_EVENT);
}

SIMGPU_API int hipEventRecord(void *event, void *handle)
{
	struct sim_stream stream;
	int device;
	const int result = hip_find_stream(handle, &stream, &device);

	return hip_return(result || sim_event_record(event, &stream) ? result :
								       HMEM_HIP_INVALID_HANDLE);
}

SIMGPU_API int hipEventQuery(void *event)
{
	return await_event(event, false);
}

SIMGPU_API int hipEventSynchronize(void *event)
{
	return await_event(event, true);
}

SIMGPU_API int hipEventElapsedTime(float *ms, void *first, void *second)
{
	struct sim_object start;
	struct sim_object end;
	const int result = hip_status();

	if (result || !ms)
		return hip_checked(result, false);
	if (!sim_object_get(first, SIM_EVENT, &start) || !sim_object_get(second, SIM_EVENT, &end) ||
	    !start.stream.handle || !end.stream.handle ||
	    (start.flags | end.flags) & HIP_EVENT_DISABLE_TIMING)
		return hip_return(HMEM_HIP_INVALID_HANDLE);
	if (!sim_poll(&start.stream, start.ticket) || !sim_poll(&end.stream, end.ticket))
		return hip_return(HMEM_HIP_NOT_READY);
	*ms = sim_elapsed_ms(&start, &end);
	return hip_return(0);
}

SIMGPU_API int hipStreamCreateWithPriority(void **stream, unsigned flags, int priority)
{
	return create(stream, SIM_STREAM, flags);
}

SIMGPU_API int hipStreamWaitEvent(void *handle, void *awaited, unsigned flags)
{
	struct sim_stream stream;
	struct sim_object event;
	int device;
	const int result = hip_find_stream(handle, &stream, &device);

	if (result || !sim_object_get(awaited, SIM_EVENT, &event))
		return hip_return(result ?: HMEM_HIP_INVALID_HANDLE);
	sim_land_before(&event);
	return hip_return(0);
}

/* These two run the function at once, on the caller's thread, after the work before it. */
SIMGPU_API int hipStreamAddCallback(void *stream, void (*function)(void *, int, void *), void *data,
				    unsigned flags)
{
	const int result = function && !flags ? await_stream(stream, true) : HMEM_HIP_INVALID_VALUE;

	if (!result)
		function(stream, 0, data);
	return hip_return(result);
}

SIMGPU_API int hipLaunchHostFunc(void *stream, void (*function)(void *), void *data)
{
	const int result = function ? await_stream(stream, true) : HMEM_HIP_INVALID_VALUE;

	if (!result)
		function(data);
	return hip_return(result);
}

SIMGPU_API int hipStreamIsCapturing(void *handle, int *status)
{
	struct sim_stream stream;
	int device;

	if (status)
		*status = 0;
	return hip_checked(hip_find_stream(handle, &stream, &device), status);
}

static int refuse_graph(void)
{
	static atomic_bool told;

	sim_explain(&told, "graphs cannot be captured here; run the program without them");
	return hip_return(HMEM_HIP_NOT_SUPPORTED);
}

SIM_ALIAS(hipStreamBeginCapture, refuse_graph);
SIM_ALIAS(hipStreamEndCapture, refuse_graph);
SIM_ALIAS(hipGraphInstantiate, refuse_graph);
SIM_ALIAS(hipGraphLaunch, refuse_graph);
SIM_ALIAS(hipGraphExecDestroy, refuse_graph);
SIM_ALIAS(hipGraphDestroy, refuse_graph);

/* Each thread's own default stream is modelled as the one null stream. */
SIM_ALIAS(hipStreamQuery_spt, hipStreamQuery);
SIM_ALIAS(hipStreamSynchronize_spt, hipStreamSynchronize);
SIM_ALIAS(hipStreamWaitEvent_spt, hipStreamWaitEvent);
SIM_ALIAS(hipStreamAddCallback_spt, hipStreamAddCallback);
SIM_ALIAS(hipLaunchHostFunc_spt, hipLaunchHostFunc);
SIM_ALIAS(hipEventRecord_spt, hipEventRecord);
