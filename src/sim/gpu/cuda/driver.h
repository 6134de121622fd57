/* SPDX-License-Identifier: BSD-2-Clause */
/* The simulated CUDA driver: what its files share, and what the simulated runtime calls. */
#ifndef HMEM_SIM_GPU_CUDA_DRIVER_H
#define HMEM_SIM_GPU_CUDA_DRIVER_H

#include "../sim.h"
#include "api.h"

HMEM_CUDA_FUNCTIONS(SIM_DECLARE)
HMEM_CUDA13_FUNCTIONS(SIM_DECLARE)
HMEM_CUDA_CLIENT_FUNCTIONS(SIM_DECLARE)

SIM_CUDA_FUNCTIONS(SIM_DECLARE)

/* Changed under sim_lock(). Contexts are never freed, so a dead one can be recognised. */
struct cu_context {
	_Atomic uint64_t id; /* 0 while it is not active */
	atomic_uint flags;
	atomic_int device;
	atomic_uint peers; /* a mask of the devices whose memory it has been given access to */
	unsigned retains;
};

/* 0 if the driver is running. */
static inline int cu_status(void)
{
	const enum sim_phase phase = sim_phases[HMEM_CUDA];

	if (HMEM_LIKELY(phase == SIM_RUNNING))
		return 0;
	return phase == SIM_SHUT_DOWN ? HMEM_CU_DEINITIALIZED : HMEM_CU_NOT_INITIALIZED;
}

/* Begins a call that tests count. */
static inline int cu_begin(enum simgpu_call call)
{
	return sim_call(call) ? cu_status() : HMEM_CU_UNKNOWN;
}

static inline bool cu_is_mapping(const struct sim_memory *memory)
{
	return memory->kind == SIMGPU_VMM || memory->kind == SIMGPU_VMM_ON_HOST;
}

/* The thread's context, which must be alive. */
int cu_current(struct cu_context **context);

/* The same, for calls that a graph capture forbids. */
int cu_current_uncaptured(struct cu_context **context);
int cu_check_capture(void);
int cu_check_device(int device);

int cu_find_stream(void *handle, struct sim_stream *stream);

/* The handle of a device's default pool is a small number. */
static inline uintptr_t cu_default_pool(int device)
{
	return (uintptr_t)device + 1;
}

#endif
