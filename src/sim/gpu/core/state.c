/* SPDX-License-Identifier: BSD-2-Clause */
/* The life of the simulated runtimes, and the counters and failures that tests control. */
#include <pthread.h>
#include <stdio.h>

#include "core.h"

enum {
	CAPTURE_GLOBAL = 0
};

struct simgpu_state sim_state;
_Atomic enum sim_phase sim_phases[HMEM_RUNTIME_COUNT];

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static bool ready;

struct simgpu_state *simgpu_state(void)
{
	return &sim_state;
}

void sim_lock(void)
{
	pthread_mutex_lock(&lock);
}

void sim_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

/* The child keeps its parent's device addresses reserved, with nothing behind them. */
static void forked(void)
{
	/* The unlock fails, as our thread id has changed, but ThreadSanitizer needs to see it. */
	sim_unlock();
	lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
	sim_blocks_forked();
	sim_copies_drop();
	sim_objects_drop(true, NULL);
	for (enum hmem_runtime_id id = 0; id < HMEM_RUNTIME_COUNT; id++) {
		if (sim_phases[id] == SIM_RUNNING)
			sim_phases[id] = SIM_FORKED;
		sim_free_all(id, true, NULL);
		sim_pools_drop(id);
	}
}

bool sim_start(enum hmem_runtime_id runtime)
{
	bool started = sim_call(SIMGPU_INIT);

	sim_lock();
	if (started && !ready)
		ready = sim_addresses_init() && sim_blocks_init() &&
			!pthread_atfork(sim_lock, sim_unlock, forked);
	started = started && ready;
	if (started)
		sim_phases[runtime] = SIM_RUNNING;
	sim_unlock();
	return started;
}

void simgpu_shut_down(enum hmem_runtime_id runtime)
{
	sim_phases[runtime] = SIM_SHUT_DOWN;
}

void sim_reset(enum hmem_runtime_id runtime, const void *owner)
{
	sim_lock();
	sim_free_all(runtime, false, owner);
	sim_objects_drop(false, owner);
	sim_pools_drop(runtime);
	sim_unlock();
}

void sim_fault(const char *what)
{
	sim_state.faults++;
	fprintf(stderr, "simulated GPU: %s\n", what);
}

void sim_explain(atomic_bool *told, const char *why)
{
	if (!atomic_exchange(told, true))
		fprintf(stderr, "simulated GPU: %s\n", why);
}

void sim_explain_launch(void)
{
	static atomic_bool told;

	sim_explain(&told, "kernels cannot run here, so each launch fails; fill the buffers with "
			   "copies or memsets");
}

uint64_t sim_new_id(void)
{
	static _Atomic uint64_t last;

	return ++last;
}

static bool is_due_to_fail(void)
{
	long left = sim_state.fail_countdown;

	while (left > 0) {
		if (left == 1 && sim_state.fail_always)
			return true;
		if (atomic_compare_exchange_weak(&sim_state.fail_countdown, &left, left - 1))
			return left == 1;
	}
	return false;
}

bool sim_count_call(enum simgpu_call call)
{
	void (*observer)(enum simgpu_call) = sim_state.observer;

	hmem_count(&sim_state.calls[call], 1);
	if (observer)
		observer(call);
	return !(sim_state.fail_kinds & 1U << call && is_due_to_fail());
}

bool sim_capture_allows(int mode)
{
	if (!sim_state.capturing || mode != CAPTURE_GLOBAL)
		return true;
	sim_fault("a call spoilt a graph capture");
	return false;
}
