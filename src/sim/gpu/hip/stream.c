/* SPDX-License-Identifier: BSD-2-Clause */
/* Streams, events and copies. */
#include "runtime.h"

enum {
	STREAM_PER_THREAD = 2 /* the highest handle that names a default stream */
};

static struct sim_stream null_stream(int device)
{
	return (struct sim_stream){ hip_owner(device), hip_owner(device), true };
}

int hip_find_stream(void *handle, struct sim_stream *stream, int *device)
{
	const int result = hip_status();
	struct sim_object object;

	*device = hip_thread.device;
	*stream = null_stream(*device);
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

struct side {
	bool pageable;
	bool fits;  /* each mapping is an object of its own, and a copy stays within one */
	int device; /* -1 if it makes no difference */
};

static struct side side_at(const void *addr, size_t len)
{
	const struct sim_memory *memory = sim_find(HMEM_HIP, (uintptr_t)addr);

	if (!memory)
		return (struct side){ true, true, -1 };
	return (struct side){ false, hmem_within((uintptr_t)addr, len, memory->base, memory->size),
			      simgpu_is_device_address(addr) && memory->origin != SIM_BYPASSED ?
				      memory->device :
				      -1 };
}

static int copy(const struct sim_copy *job, int direction, void *handle, bool synchronous)
{
	int result = hip_begin(SIMGPU_COPY);
	const struct side to = side_at((void *)job->to, sim_extent(job, job->to_pitch));
	const struct side from = side_at((void *)job->from, sim_extent(job, job->from_pitch));
	const int owner = to.device >= 0 ? to.device : from.device;
	const bool pageable = to.pageable || from.pageable;
	struct sim_stream stream;
	int device;

	if (result || direction < 0 || direction > HMEM_HIP_COPY_DEFAULT)
		return result ? result : HIP_INVALID_DIRECTION;
	result = hip_trust_stream(handle, &stream, &device);
	if (!result && stream.blocking)
		result = hip_uncaptured(0);
	if (result)
		return result;

	/* From 5.6 on, a copy within one GPU is only queued. */
	if (to.device >= 0 && to.device == from.device)
		synchronous = false;
	/* A stream of the wrong device diverts the copy, and then has to wait for it. */
	if (owner >= 0 && device != to.device && device != from.device) {
		stream = null_stream(owner);
		synchronous = synchronous || handle;
	}
	if (!to.fits || !from.fits || !sim_copy_start(&stream, job))
		return HMEM_HIP_INVALID_VALUE;
	if (pageable && !synchronous)
		sim_state.pageable_copies++;
	if (pageable || synchronous)
		sim_wait(&stream, SIM_ALL_WORK);
	return 0;
}

static struct sim_copy linear(void *to, const void *from, size_t len)
{
	return (struct sim_copy){
		.runtime = HMEM_HIP, .to = (uintptr_t)to, .from = (uintptr_t)from, .len = len
	};
}

int hipMemcpy(void *to, const void *from, size_t len, int direction)
{
	const struct sim_copy job = linear(to, from, len);

	return hip_return(copy(&job, direction, NULL, true));
}

int hipMemcpyAsync(void *to, const void *from, size_t len, int direction, void *stream)
{
	const struct sim_copy job = linear(to, from, len);

	return hip_return(copy(&job, direction, stream, false));
}

int hipMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width,
		     size_t height, int direction, void *stream)
{
	struct sim_copy job = linear(to, from, height ? width : 0);

	if (job.len && (width > to_pitch || width > from_pitch))
		return hip_return(HIP_INVALID_PITCH);
	job.rows = height;
	job.to_pitch = to_pitch;
	job.from_pitch = from_pitch;
	return hip_return(copy(&job, direction, stream, false));
}

/* Even the synchronous form is only queued if it begins a device allocation. */
static int fill(void *addr, const void *value, size_t size, size_t count, void *handle,
		bool synchronous)
{
	const struct sim_memory *memory = sim_find(HMEM_HIP, (uintptr_t)addr);
	const bool queued =
		!synchronous || (memory && (memory->ordered || (memory->base == (uintptr_t)addr &&
								simgpu_is_device_address(addr))));
	struct sim_copy job = linear(addr, value, size * count);
	struct sim_stream stream;
	int device;
	const int result = hip_trust_stream(handle, &stream, &device);

	job.pattern = size;
	if (result || !side_at(addr, job.len).fits || !sim_copy_start(&stream, &job))
		return hip_checked(result, false);
	if (!queued)
		sim_wait(&stream, SIM_ALL_WORK);
	return hip_return(0);
}

SIMGPU_API int hipMemset(void *addr, int value, size_t len)
{
	return fill(addr, &(char){ (char)value }, 1, len, NULL, true);
}

SIMGPU_API int hipMemsetAsync(void *addr, int value, size_t len, void *stream)
{
	return fill(addr, &(char){ (char)value }, 1, len, stream, false);
}

SIMGPU_API int hipMemsetD32(void *addr, int value, size_t count)
{
	return fill(addr, &value, sizeof(value), count, NULL, true);
}
