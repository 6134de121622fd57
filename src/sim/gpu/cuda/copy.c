/* SPDX-License-Identifier: BSD-2-Clause */
/* Copies and memsets. */
#include "driver.h"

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

/* Counts the driver call, and finds where its copies will run. */
static int begin_call(void *handle, struct cu_context **context, struct sim_stream *stream)
{
	int result = sim_call(SIMGPU_COPY) ? cu_current(context) : HMEM_CU_UNKNOWN;

	if (!result)
		result = cu_find_stream(handle, stream);
	return !result && stream->blocking ? cu_check_capture() : result;
}

static int enqueue(struct sim_copy job, const struct cu_context *context,
		   const struct sim_stream *stream, bool synchronous)
{
	const struct side target = side_at(job.to);
	const struct side source = side_at(job.from);
	const bool waits = synchronous ? !returns_early(target, source, context) : target.pageable;

	if (synchronous)
		sim_wait(stream, SIM_ALL_WORK);
	else if (target.pageable || source.pageable)
		sim_state.pageable_copies++;
	job.runtime = HMEM_CUDA;
	job.snapshot = source.pageable && !waits;
	if (!sim_copy_start(stream, &job))
		return HMEM_CU_INVALID_VALUE;
	if (waits)
		sim_wait(stream, SIM_ALL_WORK);
	return 0;
}

static int copy(struct sim_copy job, void *handle, bool synchronous)
{
	struct cu_context *context = NULL;
	struct sim_stream stream;
	const int result = begin_call(handle, &context, &stream);

	return result ? result : enqueue(job, context, &stream, synchronous);
}

/* No order is promised within a batch, so here the last copy runs first. */
int cuMemcpyBatchAsync_v2(unsigned long long *to, unsigned long long *from, size_t *lens,
			  size_t count, struct hmem_cuda_copy_attributes *attributes,
			  size_t *firsts, size_t attribute_count, void *handle)
{
	struct cu_context *context = NULL;
	struct sim_stream stream;
	int result = begin_call(handle, &context, &stream);

	if (!result && (!handle || !to || !from || !lens || !attributes || !firsts ||
			!attribute_count || attribute_count > count || *firsts))
		result = HMEM_CU_INVALID_VALUE;
	for (size_t i = 0; !result && i < attribute_count; i++)
		if (!attributes[i].source_order)
			result = HMEM_CU_INVALID_VALUE;
	for (size_t i = count; !result && i--;) {
		const struct sim_copy job = {
			.to = to[i], .from = from[i], .len = lens[i], .batched = i + 1 < count
		};

		result = enqueue(job, context, &stream, false);
	}
	return result;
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

int cuMemcpy2D_v2(const struct hmem_cuda_copy_2d *rows)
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

/* A memset of device memory is only queued, whatever its name, unless SYNC_MEMOPS is set. */
static int fill(uintptr_t addr, const void *value, size_t size, size_t count, void *handle,
		bool synchronous)
{
	const struct sim_copy job = { .runtime = HMEM_CUDA,
				      .to = addr,
				      .from = (uintptr_t)value,
				      .len = size * count,
				      .pattern = size };
	const struct side source = { .on_device = true };
	struct sim_stream stream;
	const int result = cu_find_stream(handle, &stream);

	if (result || addr % size || !sim_copy_start(&stream, &job))
		return result ? result : HMEM_CU_INVALID_VALUE;
	if (synchronous && !returns_early(side_at(addr), source, stream.owner))
		sim_wait(&stream, SIM_ALL_WORK);
	return 0;
}

int cuMemsetD8_v2(unsigned long long addr, unsigned char value, size_t len)
{
	return fill(addr, &value, sizeof(value), len, NULL, true);
}

int cuMemsetD8Async(unsigned long long addr, unsigned char value, size_t len, void *stream)
{
	return fill(addr, &value, sizeof(value), len, stream, false);
}

int cuMemsetD32_v2(unsigned long long addr, unsigned value, size_t count)
{
	return fill(addr, &value, sizeof(value), count, NULL, true);
}

int cuMemsetD32Async(unsigned long long addr, unsigned value, size_t count, void *stream)
{
	return fill(addr, &value, sizeof(value), count, stream, false);
}
