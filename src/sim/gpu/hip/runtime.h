/* SPDX-License-Identifier: BSD-2-Clause */
/* The simulated HIP runtime, built once for each SIM_HIP_MAJOR. */
#ifndef HMEM_SIM_GPU_HIP_RUNTIME_H
#define HMEM_SIM_GPU_HIP_RUNTIME_H

#include "../../../client/hip_api.h"
#include "../sim.h"
#include "layout.h"

#ifndef SIM_HIP_MAJOR
#define SIM_HIP_MAJOR 7
#endif

HMEM_HIP_FUNCTIONS(SIM_DECLARE)
HMEM_HIP_CLIENT_FUNCTIONS(SIM_DECLARE)

struct hip_thread {
	int last_error;
	int device;
	int capture_mode;
};

extern HMEM_THREAD_LOCAL struct hip_thread hip_thread;

/*
 * The simulator's phase is HSA's, which all copies of this library share. Each copy starts its own
 * HIP on top of that, and sees the others' memory as it sees HSA's.
 */
extern atomic_bool hip_started;

int hip_start(void);

/* Starts HSA, and returns false if it has no device. */
bool hip_start_hsa(void);

/* Returns the memory at the address if this copy's HSA knows it, and otherwise NULL. */
const struct sim_memory *hip_hsa_find(const void *addr);

/* Every call begins with one of these two, and so starts the runtime. */
static inline int hip_status(void)
{
	return HMEM_LIKELY(hip_started && sim_phases[HMEM_HIP] == SIM_RUNNING) ? 0 : hip_start();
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
extern char hip_owners[SIMGPU_DEVICES];

static inline void *hip_owner(int device)
{
	return &hip_owners[device];
}

static inline struct sim_stream hip_null_stream(int device)
{
	return (struct sim_stream){ hip_owner(device), hip_owner(device), true };
}

/* Returns whether this copy of HIP allocated or registered the memory. */
static inline bool hip_owns(const struct sim_memory *memory)
{
	return (uintptr_t)memory->owner - (uintptr_t)hip_owners < SIMGPU_DEVICES;
}

int hip_check_device(int device);
SIMGPU_API int hipMemset(void *addr, int value, size_t len);

/* Only some of HIP's calls check a stream's handle. The second function is for the others. */
int hip_find_stream(void *handle, struct sim_stream *stream, int *device);
int hip_trust_stream(void *handle, struct sim_stream *stream, int *device);

#endif
