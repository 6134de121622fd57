/* SPDX-License-Identifier: BSD-2-Clause */
/* Streams, events and copies. */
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

int cuEventRecord(void *event, void *handle)
{
	struct sim_stream stream;
	const int result = cu_find_stream(handle, &stream);

	return result || sim_event_record(event, &stream) ? result : dead_handle();
}

int cuEventQuery(void *event)
{
	return await_event(event, false);
}

int cuEventSynchronize(void *event)
{
	return await_event(event, true);
}

struct side {
	bool pageable;
	bool on_device;
	bool ordered;
};

/* Memory of another process counts as ordered: its owner has no way to make our copy land. */
static struct side side_at(uintptr_t addr)
{
	const struct sim_memory *memory = sim_find(HMEM_CUDA, addr);

	return (struct side){ !memory, simgpu_is_device_address((void *)addr),
			      memory && (memory->ordered || memory->origin == SIM_IMPORTED) };
}

/* Even a "synchronous" copy to the device returns early, unless its source is pinned. */
static bool returns_early(struct side to, struct side from, const struct cu_context *context)
{
	return to.on_device && (from.pageable || from.on_device) && !to.ordered && !from.ordered &&
	       !(context->flags & HMEM_CU_CTX_SYNC_MEMOPS);
}

static int copy(struct sim_copy job, void *handle, bool synchronous)
{
	struct cu_context *context;
	struct sim_stream stream;
	int result = sim_call(SIMGPU_COPY) ? cu_current(&context) : HMEM_CU_UNKNOWN;
	const struct side target = side_at(job.to);
	const struct side source = side_at(job.from);
	bool waits;

	if (!result)
		result = cu_find_stream(handle, &stream);
	if (!result && stream.blocking)
		result = cu_check_capture();
	if (result)
		return result;
	if (synchronous)
		sim_wait(&stream, SIM_ALL_WORK);
	else if (target.pageable || source.pageable)
		sim_state.pageable_copies++;
	waits = synchronous ? !returns_early(target, source, context) : target.pageable;
	job.runtime = HMEM_CUDA;
	job.snapshot = source.pageable && !waits;
	if (!sim_copy_start(&stream, &job))
		return HMEM_CU_INVALID_VALUE;
	if (waits)
		sim_wait(&stream, SIM_ALL_WORK);
	return 0;
}

int cuMemcpy(unsigned long long to, unsigned long long from, size_t len)
{
	return copy((struct sim_copy){ .to = to, .from = from, .len = len }, NULL, true);
}

int cuMemcpyAsync(unsigned long long to, unsigned long long from, size_t len, void *stream)
{
	return copy((struct sim_copy){ .to = to, .from = from, .len = len }, stream, false);
}

/* Returns the address of the side's first byte, or 0 if the side is not valid. */
static uintptr_t start_of(const struct hmem_cuda_copy_side *side, size_t width)
{
	const bool on_host = side->type == HMEM_CU_MEMORY_HOST;
	const uintptr_t base = on_host ? (uintptr_t)side->host : side->device;

	if (!base || side->pitch > SIM_MAX_PITCH || side->pitch < side->x + width)
		return 0;
	if (on_host ? simgpu_is_device_address(side->host) :
		      side->type != HMEM_CU_MEMORY_DEVICE && side->type != HMEM_CU_MEMORY_UNIFIED)
		return 0;
	return base + side->y * side->pitch + side->x;
}

static int copy_2d(const struct hmem_cuda_copy_2d *rows, void *stream, bool synchronous)
{
	struct sim_copy job;

	if (!rows)
		return HMEM_CU_INVALID_VALUE;
	job = (struct sim_copy){ .to = start_of(&rows->to, rows->width),
				 .from = start_of(&rows->from, rows->width),
				 .len = rows->height ? rows->width : 0,
				 .rows = rows->height,
				 .to_pitch = rows->to.pitch,
				 .from_pitch = rows->from.pitch };
	return copy(job, stream, synchronous);
}

SIMGPU_API int cuMemcpy2D_v2(const struct hmem_cuda_copy_2d *rows)
{
	return copy_2d(rows, NULL, true);
}

int cuMemcpy2DAsync_v2(const struct hmem_cuda_copy_2d *rows, void *stream)
{
	return copy_2d(rows, stream, false);
}

SIMGPU_API int cuMemcpyHtoD_v2(unsigned long long to, const void *from, size_t len)
{
	return cuMemcpy(to, (uintptr_t)from, len);
}

SIMGPU_API int cuMemcpyDtoH_v2(void *to, unsigned long long from, size_t len)
{
	return cuMemcpy((uintptr_t)to, from, len);
}

SIMGPU_API int cuMemcpyDtoD_v2(unsigned long long to, unsigned long long from, size_t len)
{
	return cuMemcpy(to, from, len);
}

SIMGPU_API int cuMemcpyHtoDAsync_v2(unsigned long long to, const void *from, size_t len,
				    void *stream)
{
	return cuMemcpyAsync(to, (uintptr_t)from, len, stream);
}

SIMGPU_API int cuMemcpyDtoHAsync_v2(void *to, unsigned long long from, size_t len, void *stream)
{
	return cuMemcpyAsync((uintptr_t)to, from, len, stream);
}

SIMGPU_API int cuMemcpyDtoDAsync_v2(unsigned long long to, unsigned long long from, size_t len,
				    void *stream)
{
	return cuMemcpyAsync(to, from, len, stream);
}

int cuMemsetD8_v2(unsigned long long addr, unsigned char value, size_t len)
{
	struct cu_context *context;
	const int result = cu_current(&context);

	return result || sim_fill(HMEM_CUDA, addr, value, len) ? result : HMEM_CU_INVALID_VALUE;
}

SIMGPU_API int cuMemsetD8Async(unsigned long long addr, unsigned char value, size_t len,
			       void *stream)
{
	return cuMemsetD8_v2(addr, value, len);
}
