/* SPDX-License-Identifier: BSD-2-Clause */
/* The simulated HIP runtime, built once for each SIM_HIP_MAJOR. */
#ifndef HMEM_SIM_GPU_HIP_RUNTIME_H
#define HMEM_SIM_GPU_HIP_RUNTIME_H

#include "../../../client/hip_api.h"
#include "../sim.h"

#ifndef SIM_HIP_MAJOR
#define SIM_HIP_MAJOR 7
#endif

HMEM_HIP_FUNCTIONS(SIM_DECLARE)
HMEM_HIP_CLIENT_FUNCTIONS(SIM_DECLARE)

enum {
	HIP_NOT_INITIALIZED = 3,
	HIP_INVALID_PITCH = 12,
	HIP_INVALID_DIRECTION = 21
};

struct hip_thread {
	int last_error;
	int device;
	int capture_mode;
};

extern HMEM_THREAD_LOCAL struct hip_thread hip_thread;

int hip_start(void);

/* Every call begins with one of these two, and so starts the runtime. */
static inline int hip_status(void)
{
	return HMEM_LIKELY(sim_phases[HMEM_HIP] == SIM_RUNNING) ? 0 : hip_start();
}

static inline int hip_begin(enum simgpu_call call)
{
	return sim_call(call) ? hip_status() : HMEM_HIP_UNKNOWN;
}

/* Every call ends here. Before 7.0 even a success overwrites the last error. */
static inline int hip_return(int result)
{
	if (SIM_HIP_MAJOR < 7 || (result && result != HMEM_HIP_NOT_READY))
		hip_thread.last_error = result;
	return result;
}

/* Ends a call that did not begin well, or else was or was not `valid`. */
static inline int hip_checked(int result, bool valid)
{
	return hip_return(result || valid ? result : HMEM_HIP_INVALID_VALUE);
}

/* Passes on a failure, or else fails if a graph capture forbids allocating and waiting. */
int hip_uncaptured(int result);

/* Stands for the device as the owner of memory and streams. */
void *hip_owner(int device);
int hip_find_stream(void *handle, struct sim_stream *stream, int *device);

#endif
