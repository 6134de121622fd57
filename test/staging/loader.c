/* SPDX-License-Identifier: BSD-2-Clause */
/* Threads race while the hook notices a new GPU runtime. Each test has a process of its own. */
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>

#include "constructor.h"
#include "gate.h"

enum {
	HOST_QUERIES = 5000, /* enough for the hook to decide that no more libraries are coming */
	HEAD_START_MS = 200,
	DEADLOCK_SECONDS = 30
};

/* A second thread, which asks the hook about a device buffer. */
static struct {
	struct rig *rig;
	pthread_t thread;
	char *device;
	struct gate gate;
	atomic_bool answered;
	struct fi_hook_hmem_route route;
} asker;
static _Thread_local bool is_asker;

/* Neither heap nor stack, so only a driver can say that it is host memory. */
static char global[64];

static void *ask(void *unused)
{
	is_asker = true;
	asker.route = scene_route(&asker.rig->a, asker.device, LEN);
	asker.answered = true;
	return NULL;
}

/* The hook has yet to notice this runtime when the function returns. */
static void load_a_runtime(struct rig *rig)
{
	gpu = rig_load_gpu(WITH_CUDA);
	assert_non_null(gpu);
	asker.rig = rig;
	asker.device = rig_device(rig, LEN);
}

static void expect_device_memory(void)
{
	OK(pthread_join(asker.thread, NULL));
	assert_int_equal(asker.route.path, FI_HOOK_HMEM_STAGED);
}

static void hold_the_asker(enum simgpu_call call)
{
	if (is_asker && call == SIMGPU_QUERY)
		gate_hold(&asker.gate, PATIENCE_MS);
}

/*
 * The asker is held in the driver of a runtime that the hook knew already. Meanwhile this thread
 * makes the hook attach the buffer's runtime, so that nothing looks new when the asker goes on.
 */
static void a_pointer_is_known_though_another_thread_found_its_runtime(struct rig *rig)
{
	const char *substitute = getenv("HMEM_TEST_GPU");
	const bool second_is_hip = substitute && !strncmp(substitute, "hip", 3);
	struct hmem_gpu *first = rig_load_gpu(second_is_hip ? WITH_ZE : WITH_HIP7);
	char *known;

	assert_non_null(first);
	known = hmem_gpu_alloc(first, HMEM_GPU_PLAIN, LEN);
	rig_open(rig, NULL);
	assert_int_equal(scene_route(&rig->a, known, LEN).path, FI_HOOK_HMEM_STAGED);
	load_a_runtime(rig);
	sim()->observer = hold_the_asker;
	OK(pthread_create(&asker.thread, NULL, ask, NULL));
	assert_true(gate_await(&asker.gate.reached, PATIENCE_MS));
	for (int i = 0; i < HOST_QUERIES; i++)
		assert_int_equal(scene_route(&rig->a, global, 1).path, FI_HOOK_HMEM_HOST);
	asker.gate.open = true;
	expect_device_memory();
	OK(hmem_gpu_free(first, HMEM_GPU_PLAIN, known));
}

static void *ask_when_told(void *unused)
{
	gate_hold(&asker.gate, PATIENCE_MS);
	return ask(NULL);
}

/* The asker gets time to reach dlopen(), where it waits until this constructor has returned. */
void run_in_constructor(void)
{
	const struct node *b = &asker.rig->b;
	struct fid_domain *domain;

	asker.gate.open = true;
	assert_true(gate_await(&asker.gate.passed, PATIENCE_MS));
	gate_await(&asker.answered, HEAD_START_MS);
	OK(fi_domain(b->fabric, b->info, &domain, NULL));
	OK(fi_close(&domain->fid));
}

/* A deadlock cannot be undone, so the alarm ends the process. */
static void a_constructor_opens_a_domain_while_the_hook_looks_for_runtimes(struct rig *rig)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/../test/staging/constructor.so",
		 getenv("HMEM_TEST_PREFIX"));
	rig_open(rig, NULL);
	load_a_runtime(rig);
	alarm(DEADLOCK_SECONDS);
	OK(pthread_create(&asker.thread, NULL, ask_when_told, NULL));
	assert_true(gate_await(&asker.gate.reached, PATIENCE_MS));
	if (!dlopen(path, RTLD_NOW))
		fail_msg("%s", dlerror());
	expect_device_memory();
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(a_pointer_is_known_though_another_thread_found_its_runtime, ON_NIC_STAGED,
			 WITH_NO_GPU),
		RIG_TEST(a_constructor_opens_a_domain_while_the_hook_looks_for_runtimes,
			 ON_NIC_STAGED, WITH_NO_GPU),
	};

	scene_abort_on_failure();
	return scene_main_apart(tests, HMEM_COUNT(tests));
}
