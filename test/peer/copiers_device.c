/* SPDX-License-Identifier: BSD-2-Clause */
/* GPU IPC: what is offered, what is copied, and what is refused. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../../src/device/ze_abi.h"
#include "copiers.h"

enum {
	SEED = 3,
	SMALL = 1000
};

struct hmem_far_memory far_allocation(size_t len, unsigned seed)
{
	return command((struct order){ .verb = ALLOCATE, .len = len, .seed = seed });
}

void set_switches(struct simgpu_switches switches)
{
	sim()->switches = switches;
	command((struct order){ .verb = SET_SWITCHES, .switches = switches });
}

int pull_into(char *device, const struct hmem_far_memory *far, size_t offset, size_t len)
{
	struct hmem_memory memory;
	const struct hmem_near_memory near = { (uintptr_t)device, &memory };

	if (!hmem_device_query(HMEM_ALL_RUNTIMES, device, &memory) ||
	    hmem_device_check_bounds(&memory, near.addr, len))
		return -FI_EFAULT;
	return hmem_neighbour_copy(scene.neighbour, far, offset, &near, len);
}

int try_pull(const struct hmem_far_memory *far, size_t offset, size_t len)
{
	char *device = hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, len);
	const int result = pull_into(device, far, offset, len);

	hmem_gpu_free(gpu, HMEM_GPU_PLAIN, device);
	return result;
}

static void assert_holds(const char *device, size_t offset, size_t len, unsigned seed)
{
	static char seen[2 * LARGE];

	assert_int_equal(hmem_gpu_download(gpu, seen, device, len), 0);
	assert_pattern(seen, offset, len, seed);
}

void assert_pulls(const struct hmem_far_memory *far, size_t offset, size_t len, unsigned seed)
{
	char *device = hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, len);

	assert_int_equal(pull_into(device, far, offset, len), FI_HOOK_HMEM_IPC);
	assert_holds(device, offset, len, seed);
	assert_int_equal(hmem_gpu_free(gpu, HMEM_GPU_PLAIN, device), 0);
}

static bool is_on(enum hmem_runtime_id runtime)
{
	return hmem_gpu_runtime(gpu) == runtime;
}

static bool is_offered(void *addr, size_t len, struct hmem_far_memory *far)
{
	struct hmem_memory memory;

	assert_true(hmem_device_query(HMEM_ALL_RUNTIMES, addr, &memory));
	return hmem_copiers_export(scene.copiers, &memory, (uintptr_t)addr, len, far);
}

static bool is_kind_offered(enum hmem_gpu_memory kind, size_t size, size_t len)
{
	void *addr = hmem_gpu_alloc(gpu, kind, size);
	struct hmem_far_memory far;
	const bool offered = is_offered(addr, len, &far);

	assert_int_equal(hmem_gpu_free(gpu, kind, addr), 0);
	return offered;
}

static void a_buffer_takes_one_copy(void **state)
{
	const struct hmem_far_memory far = far_allocation(LARGE, SEED);

	assert_int_equal(try_pull(&far, 0, LARGE), FI_HOOK_HMEM_IPC);
	assert_counted(copied_bytes, LARGE);
	assert_counted(calls[SIMGPU_COPY], 1);
	assert_pulls(&far, 0, LARGE, SEED);
}

static void a_buffer_may_start_inside_its_allocation(void **state)
{
	struct hmem_far_memory far = far_allocation(LARGE, SEED);
	char *device = hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, LARGE);

	far.addr += 4099;
	assert_int_equal(pull_into(device + 1, &far, 5, SMALL), FI_HOOK_HMEM_IPC);
	assert_holds(device + 1, 4099 + 5, SMALL, SEED);
}

static void an_allocation_may_pass_4_gib(void **state)
{
	const size_t size = 4 * HMEM_GIB + LARGE;
	const struct hmem_far_memory far = far_allocation(size, SEED);

	assert_int_equal(far.size, size);
	assert_pulls(&far, size - 2 * LARGE, 2 * LARGE, SEED);
}

static void the_destination_may_span_mappings(void **state)
{
	const struct hmem_far_memory far = far_allocation(LARGE, SEED);
	char *base = hmem_gpu_reserve(gpu, 2 * HMEM_GPU_CHUNK);

	assert_int_equal(hmem_gpu_map(gpu, base), 0);
	assert_int_equal(hmem_gpu_map(gpu, base + HMEM_GPU_CHUNK), 0);
	assert_int_equal(pull_into(base, &far, 0, LARGE), FI_HOOK_HMEM_IPC);
	assert_holds(base, 0, HMEM_GPU_CHUNK, SEED);
	assert_holds(base + HMEM_GPU_CHUNK, HMEM_GPU_CHUNK, LARGE - HMEM_GPU_CHUNK, SEED);
}

static void only_plain_allocations_are_offered(void **state)
{
	char *mapping = hmem_gpu_reserve(gpu, HMEM_GPU_CHUNK);
	struct hmem_far_memory far;

	if (simulator)
		simulator->switches.ze_pools_small_allocations = true;
	assert_int_equal(hmem_gpu_map(gpu, mapping), 0);
	assert_false(is_offered(mapping, SMALL, &far));
	assert_false(is_kind_offered(HMEM_GPU_MANAGED, LARGE, LARGE));
	assert_false(!is_on(HMEM_ZE) && is_kind_offered(HMEM_GPU_POOL, LARGE, LARGE));
	assert_false(is_kind_offered(HMEM_GPU_PLAIN, LARGE, LARGE + 1));
	if (simulator)
		assert_int_equal(is_kind_offered(HMEM_GPU_PLAIN, SMALL, SMALL), !is_on(HMEM_ZE));
	assert_true(is_kind_offered(HMEM_GPU_PLAIN, LARGE, LARGE));
}

static void ipc_that_is_not_allowed_is_not_used(void **state)
{
	const struct hmem_far_memory far = far_allocation(LARGE, SEED);

	meet(CMA);
	assert_false(is_kind_offered(HMEM_GPU_PLAIN, LARGE, LARGE));
	assert_int_equal(try_pull(&far, 0, SMALL), REFUSED);
	assert_counted(calls[SIMGPU_IPC_EXPORT], 0);
	assert_counted(calls[SIMGPU_IPC_OPEN], 0);
}

static void a_driver_without_ipc_is_soon_left_alone(void **state)
{
	const struct hmem_far_memory far = far_allocation(LARGE, SEED);

	sim()->switches.no_ipc = true;
	for (int i = 0; i < 20; i++) {
		assert_false(is_kind_offered(HMEM_GPU_PLAIN, LARGE, LARGE));
		assert_int_equal(try_pull(&far, 0, SMALL), REFUSED);
	}
	assert_int_equal(sim()->calls[SIMGPU_IPC_EXPORT], 1);
	assert_in_range(sim()->calls[SIMGPU_IPC_OPEN], 1, 6);
}

static void any_one_driver_call_may_fail(void **state)
{
	const struct hmem_far_memory far = far_allocation(LARGE, SEED);
	char *device = hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, SMALL);
	struct hmem_memory memory;
	const struct hmem_near_memory near = { (uintptr_t)device, &memory };
	unsigned refusals = 0;

	assert_true(hmem_device_query(HMEM_ALL_RUNTIMES, device, &memory));
	for (long nth = 1; nth == 1 || !sim()->fail_countdown; nth++) {
		sim()->fail_countdown = nth;
		sim()->fail_kinds = ~0U;
		refusals += hmem_neighbour_copy(scene.neighbour, &far, 0, &near, SMALL) == REFUSED;
		sim()->fail_kinds = 0;
		assert_pulls(&far, (size_t)nth, SMALL, SEED);
		hmem_copiers_flush(scene.copiers);
		assert_int_equal(sim()->ipc_mappings, 0);
	}
	assert_in_range(refusals, 3, 100);
}

static void a_claimed_size_is_checked_against_the_mapping(void **state)
{
	struct hmem_far_memory far = far_allocation(LARGE, SEED);

	assert_int_equal(try_pull(&far, LARGE - 1, 2), REFUSED);
	assert_int_equal(sim()->calls[SIMGPU_IPC_OPEN], 0);
	far.size = HMEM_GIB;
	assert_pulls(&far, LARGE - 1, 1, SEED);

	/* So that there is device memory past the mapping's end. */
	assert_non_null(hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, LARGE));
	sim()->calls[SIMGPU_COPY] = 0;
	for (size_t offset = LARGE - 1; offset < 10 * LARGE; offset += HMEM_MIB)
		assert_int_equal(try_pull(&far, offset, 2), REFUSED);
	assert_int_equal(sim()->calls[SIMGPU_COPY], 0);
}

static void forged_descriptions_are_refused(void **state)
{
	const struct hmem_far_memory far = far_allocation(LARGE, SEED);
	struct hmem_far_memory forged[8];

	skip_unless(simulator, "no driver promises what a false handle does");
	for (size_t i = 0; i < HMEM_COUNT(forged); i++)
		forged[i] = far;
	forged[0].addr--;
	forged[1].addr = UINT64_MAX;
	forged[2].size = 0;
	forged[3].base = 0;
	forged[3].size = UINT64_MAX;
	forged[4].runtime = (far.runtime + 1) % HMEM_RUNTIME_COUNT;
	forged[5].runtime = HMEM_FAR_HOST;
	memset(forged[6].handle, 0, sizeof(far.handle));
	memset(forged[7].handle, 0xff, sizeof(far.handle));
	for (size_t i = 0; i < HMEM_COUNT(forged); i++) {
		assert_pulls(&far, 0, SMALL, SEED);
		assert_int_equal(try_pull(&forged[i], 0, SMALL), REFUSED);
	}
}

/* Some bytes of a handle mean nothing, and so it may still open what it did. */
static void a_damaged_handle_never_gives_other_bytes(void **state)
{
	const struct hmem_far_memory far = far_allocation(LARGE, SEED);
	unsigned refusals = 0;

	skip_unless(simulator, "no driver promises what a false handle does");
	far_allocation(LARGE, SEED + 1);
	/* The simulators begin with a process id, and damage to its low bytes could name a
	 * stranger. */
	for (size_t i = sizeof(pid_t) - 1; i < sizeof(far.handle); i++) {
		struct hmem_far_memory damaged = far;

		damaged.handle[i] ^= 0x80;
		assert_pulls(&far, 0, SMALL, SEED);
		if (try_pull(&damaged, 0, SMALL) == REFUSED)
			refusals++;
		else
			assert_pulls(&damaged, 0, SMALL, SEED);
	}
	assert_in_range(refusals, 8, sizeof(far.handle));
}

static void our_own_handles_are_left_unopened(void **state)
{
	void *own = hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, LARGE);
	struct hmem_far_memory far;

	scene.greeting.identity.pid = getpid();
	scene.greeting.proof_addr = (uintptr_t)scene.greeting.proof;
	meet(IPC | CMA);
	assert_true(is_offered(own, LARGE, &far));
	assert_int_equal(try_pull(&far, 0, SMALL), REFUSED);
	assert_counted(calls[SIMGPU_IPC_OPEN], 0);
	assert_int_equal(hmem_gpu_free(gpu, HMEM_GPU_PLAIN, own), 0);
}

static void only_level_zero_needs_a_proven_process(void **state)
{
	const struct hmem_far_memory far = far_allocation(LARGE, SEED);

	scene.greeting.proof[0]++;
	meet(IPC | CMA);
	assert_int_equal(try_pull(&far, 0, SMALL), is_on(HMEM_ZE) ? REFUSED : FI_HOOK_HMEM_IPC);
}

struct attempt {
	struct hmem_far_memory far;
	char *device;
	int result;
};

static void meet_and_pull(void *data)
{
	struct attempt *attempt = data;

	meet(IPC | CMA);
	attempt->result = pull_into(attempt->device, &attempt->far, 0, SMALL);
}

static void ipc_needs_no_cma_and_level_zero_needs_pidfd_getfd(void **state)
{
	const long no_cma[] = { SYS_process_vm_readv, -1 };
	const long no_getfd[] = { SYS_pidfd_getfd, -1 };
	struct attempt attempt = { far_allocation(LARGE, SEED),
				   hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, SMALL), 0 };

	with_forbidden(no_cma, EPERM, meet_and_pull, &attempt);
	assert_int_equal(attempt.result, FI_HOOK_HMEM_IPC);
	assert_holds(attempt.device, 0, SMALL, SEED);
	with_forbidden(no_getfd, EPERM, meet_and_pull, &attempt);
	assert_int_equal(attempt.result, is_on(HMEM_ZE) ? REFUSED : FI_HOOK_HMEM_IPC);
}

static void an_opaque_handle_must_name_the_neighbour(void **state)
{
	const pid_t other = getpid();
	struct hmem_far_memory far;

	set_switches((struct simgpu_switches){ .ze_opaque_handles = true });
	far = far_allocation(LARGE, SEED);
	assert_pulls(&far, 0, LARGE, SEED);
	memcpy(far.handle + offsetof(struct hmem_ze_ipc_head, pid), &other, sizeof(other));
	assert_int_equal(try_pull(&far, 0, SMALL), REFUSED);
	assert_int_equal(sim()->calls[SIMGPU_IPC_OPEN], 1);
}

static void a_lent_context_takes_the_mapping(void **state)
{
	const struct hmem_far_memory far = far_allocation(LARGE, SEED);

	sim()->switches.ze_private_contexts = true;
	hmem_ze_use_context(hmem_gpu_context(gpu));
	assert_pulls(&far, 0, LARGE, SEED);
	hmem_copiers_flush(scene.copiers);
	hmem_ze_use_context(NULL);
}

static void the_thread_keeps_its_device_and_a_capture_goes_on(void **state)
{
	const struct hmem_far_memory far = far_allocation(LARGE, SEED);
	char *device = hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, SMALL);
	struct hmem_memory later;

	skip_unless(simulator, "this needs the simulator's controls");
	assert_int_equal(hmem_gpu_use(gpu, 1), 0);
	sim()->contexts_created[0] = sim()->contexts_created[2] = 0;
	sim()->capturing = sim()->default_stream_blocked = true;
	assert_int_equal(pull_into(device, &far, 0, SMALL), FI_HOOK_HMEM_IPC);
	sim()->default_stream_blocked = false;
	hmem_copiers_flush(scene.copiers);
	sim()->capturing = false;
	assert_int_equal(sim()->contexts_created[0] + sim()->contexts_created[2], 0);
	assert_true(hmem_device_query(HMEM_ALL_RUNTIMES, hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, SMALL),
				      &later));
	assert_int_equal(later.device, 1);
}

static void the_last_error_is_left_as_it_was(void **state)
{
	const struct hmem_far_memory far = far_allocation(LARGE, SEED);
	struct hmem_far_memory forged = far;
	char *device = hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, SMALL);
	int (*last_error)(void);
	int (*set_device)(int device);
	int pending;

	skip_unless(simulator, "no driver promises what a false handle does");
	*(void **)&last_error = hmem_gpu_symbol(gpu, "hipGetLastError");
	*(void **)&set_device = hmem_gpu_symbol(gpu, "hipSetDevice");
	memset(forged.handle, 0, sizeof(forged.handle));
	last_error();
	assert_int_equal(pull_into(device, &forged, 0, SMALL), REFUSED);
	assert_int_equal(last_error(), 0);

	pending = set_device(SIMGPU_DEVICES);
	assert_int_not_equal(pending, 0);
	assert_int_equal(pull_into(device, &far, 0, SMALL), FI_HOOK_HMEM_IPC);
	assert_int_equal(pull_into(device, &forged, 0, SMALL), REFUSED);
	assert_int_equal(last_error(), pending);
}

int run_device_tests(const char *name)
{
	const struct CMUnitTest tests[] = {
		SCENE_TEST(a_buffer_takes_one_copy),
		SCENE_TEST(a_buffer_may_start_inside_its_allocation),
		SCENE_TEST(an_allocation_may_pass_4_gib),
		SCENE_TEST(the_destination_may_span_mappings),
		SCENE_TEST(only_plain_allocations_are_offered),
		SCENE_TEST(ipc_that_is_not_allowed_is_not_used),
		SCENE_TEST(a_driver_without_ipc_is_soon_left_alone),
		SCENE_TEST(any_one_driver_call_may_fail),
		SCENE_TEST(a_claimed_size_is_checked_against_the_mapping),
		SCENE_TEST(forged_descriptions_are_refused),
		SCENE_TEST(a_damaged_handle_never_gives_other_bytes),
		SCENE_TEST(our_own_handles_are_left_unopened),
		SCENE_TEST(only_level_zero_needs_a_proven_process),
		SCENE_TEST(ipc_needs_no_cma_and_level_zero_needs_pidfd_getfd),
		SCENE_TEST(the_thread_keeps_its_device_and_a_capture_goes_on),
	};
	const struct CMUnitTest hip[] = { SCENE_TEST(the_last_error_is_left_as_it_was) };
	const struct CMUnitTest ze[] = {
		SCENE_TEST(an_opaque_handle_must_name_the_neighbour),
		SCENE_TEST(a_lent_context_takes_the_mapping),
	};
	int failed = cmocka_run_group_tests_name(name, tests, NULL, NULL);

	if (is_on(HMEM_HIP))
		failed += cmocka_run_group_tests(hip, NULL, NULL);
	if (is_on(HMEM_ZE))
		failed += cmocka_run_group_tests(ze, NULL, NULL);
	return failed;
}
