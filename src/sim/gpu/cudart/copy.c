/* SPDX-License-Identifier: BSD-2-Clause */
/* Copies and memsets. */
#include "cudart.h"

enum {
	LAST_KIND = 4 /* cudaMemcpyDefault */
};

/* With unified addressing, the pointers say what a valid kind does. */
static int check_kind(int kind)
{
	return kind >= 0 && kind <= LAST_KIND ? 0 : CUDART_INVALID_DIRECTION;
}

int cudaMemcpy(void *to, const void *from, size_t len, int kind)
{
	return IN_CONTEXT(check_kind(kind) ?: cuMemcpy((uintptr_t)to, (uintptr_t)from, len));
}

SIMGPU_API int cudaMemcpyAsync(void *to, const void *from, size_t len, int kind, void *stream)
{
	return IN_CONTEXT(check_kind(kind) ?:
				  cuMemcpyAsync((uintptr_t)to, (uintptr_t)from, len, stream));
}

static int check_devices(int first, int second)
{
	return sim_is_device(HMEM_CUDA, first) && sim_is_device(HMEM_CUDA, second) ?
		       0 :
		       HMEM_CU_INVALID_DEVICE;
}

SIMGPU_API int cudaMemcpyPeer(void *to, int to_device, const void *from, int from_device,
			      size_t len)
{
	return IN_CONTEXT(check_devices(to_device, from_device) ?:
				  cuMemcpy((uintptr_t)to, (uintptr_t)from, len));
}

SIMGPU_API int cudaMemcpyPeerAsync(void *to, int to_device, const void *from, int from_device,
				   size_t len, void *stream)
{
	return IN_CONTEXT(check_devices(to_device, from_device) ?:
				  cuMemcpyAsync((uintptr_t)to, (uintptr_t)from, len, stream));
}

static struct hmem_cuda_copy_side side_at(const void *addr, size_t pitch)
{
	return (struct hmem_cuda_copy_side){ .type = HMEM_CU_MEMORY_UNIFIED,
					     .device = (uintptr_t)addr,
					     .pitch = pitch };
}

static int check_rows(const struct hmem_cuda_copy_2d *rows, int kind)
{
	if (rows->width > hmem_min(rows->to.pitch, rows->from.pitch) ||
	    hmem_max(rows->to.pitch, rows->from.pitch) > SIM_MAX_PITCH)
		return CUDART_INVALID_PITCH;
	return check_kind(kind);
}

SIMGPU_API int cudaMemcpy2D(void *to, size_t to_pitch, const void *from, size_t from_pitch,
			    size_t width, size_t height, int kind)
{
	const struct hmem_cuda_copy_2d rows = { side_at(from, from_pitch), side_at(to, to_pitch),
						width, height };

	return IN_CONTEXT(check_rows(&rows, kind) ?: cuMemcpy2D_v2(&rows));
}

SIMGPU_API int cudaMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch,
				 size_t width, size_t height, int kind, void *stream)
{
	const struct hmem_cuda_copy_2d rows = { side_at(from, from_pitch), side_at(to, to_pitch),
						width, height };

	return IN_CONTEXT(check_rows(&rows, kind) ?: cuMemcpy2DAsync_v2(&rows, stream));
}

SIMGPU_API int cudaMemset(void *addr, int value, size_t len)
{
	return IN_CONTEXT(cuMemsetD8_v2((uintptr_t)addr, (unsigned char)value, len));
}

SIMGPU_API int cudaMemsetAsync(void *addr, int value, size_t len, void *stream)
{
	return IN_CONTEXT(cuMemsetD8Async((uintptr_t)addr, (unsigned char)value, len, stream));
}

/* Each thread's default stream is the legacy one here, which only orders more. */
SIM_ALIAS(cudaMemcpy_ptds, cudaMemcpy);
SIM_ALIAS(cudaMemcpy2D_ptds, cudaMemcpy2D);
SIM_ALIAS(cudaMemset_ptds, cudaMemset);
SIM_ALIAS(cudaMemcpyAsync_ptsz, cudaMemcpyAsync);
SIM_ALIAS(cudaMemcpy2DAsync_ptsz, cudaMemcpy2DAsync);
SIM_ALIAS(cudaMemsetAsync_ptsz, cudaMemsetAsync);
