/* SPDX-License-Identifier: BSD-2-Clause */
/* Copies and memsets. Some that look synchronous are only queued, as in the real runtime. */
#include "runtime.h"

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
		stream = hip_null_stream(owner);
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

SIMGPU_API int hipMemcpyWithStream(void *to, const void *from, size_t len, int direction,
				   void *stream)
{
	const struct sim_copy job = linear(to, from, len);

	return hip_return(copy(&job, direction, stream, true));
}

/* The runtime finds out for itself where each side is, so the driver-style names do the same. */
SIMGPU_API int hipMemcpyDtoD(void *to, const void *from, size_t len)
{
	return hipMemcpy(to, from, len, HMEM_HIP_COPY_DEFAULT);
}

SIMGPU_API int hipMemcpyDtoDAsync(void *to, const void *from, size_t len, void *stream)
{
	return hipMemcpyAsync(to, from, len, HMEM_HIP_COPY_DEFAULT, stream);
}

SIM_ALIAS(hipMemcpyHtoD, hipMemcpyDtoD);
SIM_ALIAS(hipMemcpyDtoH, hipMemcpyDtoD);
SIM_ALIAS(hipMemcpyHtoDAsync, hipMemcpyDtoDAsync);
SIM_ALIAS(hipMemcpyDtoHAsync, hipMemcpyDtoDAsync);

SIMGPU_API int hipMemcpyPeer(void *to, int to_device, const void *from, int from_device, size_t len)
{
	const int result = hip_check_device(to_device) ?: hip_check_device(from_device);

	return result ? hip_return(result) : hipMemcpyDtoD(to, from, len);
}

SIMGPU_API int hipMemcpyPeerAsync(void *to, int to_device, const void *from, int from_device,
				  size_t len, void *stream)
{
	const int result = hip_check_device(to_device) ?: hip_check_device(from_device);

	return result ? hip_return(result) : hipMemcpyDtoDAsync(to, from, len, stream);
}

static struct sim_copy rows(void *to, size_t to_pitch, const void *from, size_t from_pitch,
			    size_t width, size_t height)
{
	struct sim_copy job = linear(to, from, height ? width : 0);

	job.rows = height;
	job.to_pitch = to_pitch;
	job.from_pitch = from_pitch;
	return job;
}

static int copy_rows(struct sim_copy job, int direction, void *stream, bool synchronous)
{
	if (job.len > job.to_pitch || job.len > job.from_pitch)
		return hip_return(HIP_INVALID_PITCH);
	return hip_return(copy(&job, direction, stream, synchronous));
}

SIMGPU_API int hipMemcpy2D(void *to, size_t to_pitch, const void *from, size_t from_pitch,
			   size_t width, size_t height, int direction)
{
	return copy_rows(rows(to, to_pitch, from, from_pitch, width, height), direction, NULL,
			 true);
}

int hipMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width,
		     size_t height, int direction, void *stream)
{
	return copy_rows(rows(to, to_pitch, from, from_pitch, width, height), direction, stream,
			 false);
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

int hipMemset(void *addr, int value, size_t len)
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

SIMGPU_API int hipMemsetD8(void *addr, unsigned char value, size_t count)
{
	return fill(addr, &value, sizeof(value), count, NULL, true);
}

SIMGPU_API int hipMemsetD32Async(void *addr, int value, size_t count, void *stream)
{
	return fill(addr, &value, sizeof(value), count, stream, false);
}

SIM_ALIAS(hipMemcpy_spt, hipMemcpy);
SIM_ALIAS(hipMemcpyAsync_spt, hipMemcpyAsync);
SIM_ALIAS(hipMemcpy2D_spt, hipMemcpy2D);
SIM_ALIAS(hipMemcpy2DAsync_spt, hipMemcpy2DAsync);
SIM_ALIAS(hipMemset_spt, hipMemset);
SIM_ALIAS(hipMemsetAsync_spt, hipMemsetAsync);
