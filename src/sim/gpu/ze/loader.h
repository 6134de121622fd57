/* SPDX-License-Identifier: BSD-2-Clause */
/* The simulated Level Zero: a loader with one driver, which behaves as Intel's does. */
#ifndef HMEM_SIM_GPU_ZE_LOADER_H
#define HMEM_SIM_GPU_ZE_LOADER_H

#include "../sim.h"
#include "api.h"

HMEM_ZE_FUNCTIONS(SIM_DECLARE)
HMEM_ZE_CLIENT_FUNCTIONS(SIM_DECLARE)
SIM_ZE_FUNCTIONS(SIM_DECLARE)

/* These are newer than Debian's header. */
SIMGPU_API int zeInitDrivers(uint32_t *count, void **drivers, const void *desc);
SIMGPU_API int zeCommandListHostSynchronize(void *list, uint64_t timeout);

/* This stands for every call that builds or launches a kernel. */
int ze_refuse_kernel(void);

enum {
	ZE_INVALID_HANDLE = 0x78000005,
	ZE_INVALID_POINTER = 0x78000007,
	ZE_UNSUPPORTED_SIZE = 0x78000009
};

enum {
	ZE_QUEUE_GROUPS = 2,
	ZE_LONGEST_PATTERN = 128
};

/* How every descriptor begins. */
struct ze_header {
	int stype;
	const void *next;
};

static inline int ze_status(void)
{
	return HMEM_LIKELY(sim_phases[HMEM_ZE] == SIM_RUNNING) ? 0 : HMEM_ZE_UNINITIALIZED;
}

/* Begins a call that tests count. */
static inline int ze_begin(enum simgpu_call call)
{
	return sim_call(call) ? ze_status() : HMEM_ZE_UNKNOWN;
}

/* 0 if the driver is running and the handle is its own. */
int ze_check_driver(const void *handle);
int ze_check_device(const void *device);

/* 0 if the driver is running and the context is alive. */
int ze_check_context(const void *context);

/* 0 if the descriptor has this type and nothing chained to it. */
int ze_check_desc(const void *desc, int stype);

/* Intel's driver does not look at a structure's type, and libfabric leaves some of them at 0. */
static inline bool ze_type_is(int stype, int expected)
{
	return stype == expected || !stype;
}

/* One entry of a list. It waits for its events, does its work if it has any, and signals. */
struct ze_command {
	bool copies;
	struct sim_copy copy;
	void *event_to_reset;
	void *event;
	uint32_t wait_count;
	void **waits;
};

/* Whether it is an ordinary list, whose commands wait for a queue. The other two need one. */
bool ze_list_records(const void *list);
int ze_list_record(void *list, const struct ze_command *command);
void ze_list_destroy(void *list);

/* Starts a command on an immediate list or a queue. */
int ze_run(void *handle, const struct ze_command *command);

int ze_tile_index(const void *device); /* -1 for a root device */
void *ze_device(int index);
int ze_device_index(const void *device); /* a sub-device has its root's; -1 if it is none */

/* NULL also for memory that this context cannot see, and for pages that were only imported. */
static inline const struct sim_memory *ze_find(const void *context, const void *addr)
{
	const struct sim_memory *memory = sim_find(HMEM_ZE, (uintptr_t)addr);

	if (!memory || memory->origin == SIM_REGISTERED)
		return NULL;
	return sim_state.switches.ze_private_contexts && memory->owner != context ? NULL : memory;
}

#endif
