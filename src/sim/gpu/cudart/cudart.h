/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The simulated CUDA runtime. Like the real one it starts the driver and a primary context on
 * demand. The two number their errors alike, as far as ours go.
 */
#ifndef HMEM_SIM_GPU_CUDART_H
#define HMEM_SIM_GPU_CUDART_H

#include "../cuda/driver.h"
#include "layout.h"

enum {
	CUDART_INVALID_PITCH = 12,
	CUDART_INVALID_SYMBOL = 13,
	CUDART_INVALID_DIRECTION = 21
};

/* Keeps a failure as the thread's last error, and returns `result`. */
int cudart_record(int result);
int cudart_need_context(void);

/* Makes a driver call once the driver has started, or once the thread has a context. */
#define STARTED(call) cudart_record(cuInit(0) ?: (call))
#define IN_CONTEXT(call) cudart_record(cudart_need_context() ?: (call))

/* These take what differs between the major versions, each of which has a file of its own. */
int cudart_read_properties(void *properties, int device, int major);
int cudart_hint(const void *addr, size_t len, struct hmem_vmm_location location);

SIMGPU_API int cudaMemcpy(void *to, const void *from, size_t len, int kind);

#endif
