/* SPDX-License-Identifier: BSD-2-Clause */
/* Streams and events. */
#include "driver.h"

enum {
	STREAM_PER_THREAD = 2 /* the highest handle that names a default stream */
};

static int dead_handle(void)
{
	sim_fault("a CUDA stream or event was used after it or its context was destroyed");
	return HMEM_CU_INVALID_HANDLE;
}

static int find(void *handle, enum sim_type type, struct sim_object *object)
{
	const int result = cu_status();

	return result || sim_object_get(handle, type, object) ? result : dead_handle();
}

int cu_find_stream(void *handle, struct sim_stream *stream)
{
	struct sim_object object = { 0 };
	struct cu_context *context;
	int result;

	if ((uintptr_t)handle <= STREAM_PER_THREAD) {
		result = cu_current(&context);
		*stream = (struct sim_stream){ context, context, true };
		return result;
	}
	result = find(handle, SIM_STREAM, &object);
	*stream = (struct sim_stream){ handle, object.owner,
				       !(object.flags & HMEM_CU_STREAM_NON_BLOCKING) };
	return result;
}

static int create(void **handle, enum sim_type type, unsigned flags)
{
	struct cu_context *context;
	const int result = sim_call(SIMGPU_STREAM) ? cu_current(&context) : HMEM_CU_OUT_OF_MEMORY;

	if (result)
		return result;
	*handle = sim_object_create(
		&(struct sim_object){ .type = type, .owner = context, .flags = flags });
	return *handle ? 0 : HMEM_CU_OUT_OF_MEMORY;
}

static int destroy(void *handle, enum sim_type type)
{
	const int result = cu_status();

	return result || sim_object_destroy(handle, type) ? result : dead_handle();
}

static int await(const struct sim_stream *stream, uint64_t ticket, bool block)
{
	const int result = cu_check_capture();

	if (result)
		return result;
	if (!block)
		return sim_poll(stream, ticket) ? 0 : HMEM_CU_NOT_READY;
	sim_wait(stream, ticket);
	return 0;
}

static int await_stream(void *handle, bool block)
{
	struct sim_stream stream;
	const int result =
		sim_call(SIMGPU_WAIT) ? cu_find_stream(handle, &stream) : HMEM_CU_UNKNOWN;

	return result ? result : await(&stream, SIM_ALL_WORK, block);
}

static int await_event(void *handle, bool block)
{
	struct sim_object event;
	const int result =
		sim_call(SIMGPU_WAIT) ? find(handle, SIM_EVENT, &event) : HMEM_CU_UNKNOWN;

	return result ? result : await(&event.stream, event.ticket, block);
}

int cuStreamCreate(void **stream, unsigned flags)
{
	return create(stream, SIM_STREAM, flags);
}

/* Work that is queued still runs. */
int cuStreamDestroy_v2(void *handle)
{
	struct sim_stream stream;
	const int result = cu_find_stream(handle, &stream);

	if (result)
		return result;
	stream.blocking = false;
	sim_wait(&stream, SIM_ALL_WORK);
	return destroy(handle, SIM_STREAM);
}

int cuStreamQuery(void *stream)
{
	return await_stream(stream, false);
}

int cuStreamSynchronize(void *stream)
{
	return await_stream(stream, true);
}

int cuEventCreate(void **event, unsigned flags)
{
	return create(event, SIM_EVENT, flags);
}

int cuEventDestroy_v2(void *event)
{
	return destroy(event, SIM_EVENT);
}

/* Another process cannot make our work land, so an event that it may wait for is never pending. */
int cuEventRecord(void *event, void *handle)
{
	struct sim_stream stream;
	struct sim_object found;
	const int result = cu_find_stream(handle, &stream) ?: find(event, SIM_EVENT, &found);

	if (result)
		return result;
	if (found.flags & SIM_CU_EVENT_INTERPROCESS)
		sim_wait(&stream, SIM_ALL_WORK);
	return sim_event_record(event, &stream) ? 0 : dead_handle();
}

/* So its handle needs to hold nothing but the event's flags. */
SIMGPU_API int cuIpcGetEventHandle(struct hmem_ipc_handle *handle, void *event)
{
	struct sim_object found;
	const int result = find(event, SIM_EVENT, &found);

	if (result || !(found.flags & SIM_CU_EVENT_INTERPROCESS))
		return result ? result : HMEM_CU_INVALID_HANDLE;
	*handle = (struct hmem_ipc_handle){ { (char)found.flags } };
	return 0;
}

SIMGPU_API int cuIpcOpenEventHandle(void **event, struct hmem_ipc_handle handle)
{
	const unsigned flags = (unsigned char)handle.bytes[0];

	return flags & SIM_CU_EVENT_INTERPROCESS ? cuEventCreate(event, flags) :
						   HMEM_CU_INVALID_HANDLE;
}

int cuEventQuery(void *event)
{
	return await_event(event, false);
}

int cuEventSynchronize(void *event)
{
	return await_event(event, true);
}

int cuStreamCreateWithPriority(void **stream, unsigned flags, int priority)
{
	return cuStreamCreate(stream, flags);
}

int cuStreamWaitEvent(void *handle, void *event, unsigned flags)
{
	struct sim_stream stream;
	struct sim_object found;
	int result = cu_find_stream(handle, &stream);

	if (!result)
		result = find(event, SIM_EVENT, &found);
	if (!result)
		sim_land_before(&found);
	return result;
}

/* The simulator has no thread of its own, so it runs the stream now and then the function. */
int cuLaunchHostFunc(void *stream, void (*function)(void *), void *data)
{
	const int result = function ? cuStreamSynchronize(stream) : HMEM_CU_INVALID_VALUE;

	if (!result)
		function(data);
	return result;
}

int cuStreamAddCallback(void *stream, void (*function)(void *, int, void *), void *data,
			unsigned flags)
{
	const int result = function && !flags ? cuStreamSynchronize(stream) : HMEM_CU_INVALID_VALUE;

	if (!result)
		function(stream, 0, data);
	return result;
}

int cuStreamIsCapturing(void *handle, int *status)
{
	struct sim_stream stream;

	*status = 0;
	return cu_find_stream(handle, &stream);
}

int cuStreamBeginCapture_v2(void *stream, int mode)
{
	static atomic_bool told;

	sim_explain(&told, "graphs cannot run here, so no stream can be captured");
	return HMEM_CU_NOT_SUPPORTED;
}

static int find_timed(void *handle, struct sim_object *event)
{
	const int result = find(handle, SIM_EVENT, event);

	if (result || !event->stream.handle || event->flags & SIM_CU_EVENT_DISABLE_TIMING)
		return result ? result : HMEM_CU_INVALID_HANDLE;
	return await(&event->stream, event->ticket, false);
}

int cuEventElapsedTime_v2(float *ms, void *start, void *end)
{
	struct sim_object first;
	struct sim_object last;
	int result = find_timed(start, &first);

	if (!result)
		result = find_timed(end, &last);
	if (!result)
		*ms = sim_elapsed_ms(&first, &last);
	return result;
}

SIM_ALIAS(cuEventElapsedTime, cuEventElapsedTime_v2);
