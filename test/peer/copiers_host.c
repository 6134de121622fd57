/* SPDX-License-Identifier: BSD-2-Clause */
/* XPMEM and CMA, and knowing which process a neighbour is. */
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "copiers.h"

#define PAGE ((size_t)sysconf(_SC_PAGESIZE))

enum {
	SEED = 7,
	UNTOUCHED = 0x5a
};

static const int host_engines[] = { FI_HOOK_HMEM_XPMEM, FI_HOOK_HMEM_CMA };
static const long no_cma[] = { SYS_process_vm_readv, SYS_process_vm_writev, -1 };
static char landing[MOST_FILLED + 2];

static struct hmem_far_memory far_buffer(size_t len)
{
	return command((struct order){ .verb = MAP_HOST, .len = len, .seed = SEED });
}

static int pull(const struct hmem_far_memory *far, size_t offset, size_t len)
{
	const struct hmem_near_memory near = { (uintptr_t)landing + 1, NULL };

	memset(landing, UNTOUCHED, hmem_min(len, MOST_FILLED) + 2);
	return hmem_neighbour_copy(scene.neighbour, far, offset, &near, len);
}

static void assert_pulled_by(int engine, const struct hmem_far_memory *far, size_t offset,
			     size_t len)
{
	assert_int_equal(pull(far, offset, len), engine);
	assert_pattern(landing + 1, offset, len, SEED);
	assert_int_equal(landing[0], UNTOUCHED);
	assert_int_equal(landing[len + 1], UNTOUCHED);
}

/* The first of the tests, as the library stays once it has been loaded. */
static void without_libxpmem_cma_takes_over(void **state)
{
	const struct hmem_far_memory far = far_buffer(PAGE);
	const bool installed = dlopen("libxpmem.so.0", RTLD_NOW) || dlopen("libxpmem.so", RTLD_NOW);

	skip_unless(!installed, "a libxpmem is installed");
	meet(HMEM_LOCAL_COPIERS);
	assert_int_equal(hmem_copiers_available(scene.copiers), IPC | CMA);
	assert_int_equal(hmem_copiers_identity(scene.copiers)->xpmem_segment, -1);
	assert_null(dlerror());
	assert_pulled_by(FI_HOOK_HMEM_CMA, &far, 0, PAGE);
}

static void each_engine_moves_exactly_the_bytes_asked_for(void **state)
{
	const struct hmem_far_memory far = far_buffer(MOST_FILLED);

	for (size_t i = 0; i < HMEM_COUNT(host_engines); i++) {
		meet(1U << host_engines[i]);
		assert_true(hmem_neighbour_is_readable(scene.neighbour));
		assert_pulled_by(host_engines[i], &far, 0, 0);
		assert_pulled_by(host_engines[i], &far, PAGE - 1, 2);
		assert_pulled_by(host_engines[i], &far, MOST_FILLED - 1, 1);
		assert_pulled_by(host_engines[i], &far, 13, MOST_FILLED - 13);
	}
}

static void a_second_copy_sees_new_contents(void **state)
{
	const struct hmem_far_memory far = far_buffer(PAGE);

	for (unsigned i = 0; i < HMEM_COUNT(host_engines); i++) {
		meet(1U << host_engines[i]);
		assert_int_equal(pull(&far, 0, PAGE), host_engines[i]);
		command((struct order){ .verb = REFILL, .far = far, .len = PAGE, .seed = i });
		assert_int_equal(pull(&far, 0, PAGE), host_engines[i]);
		assert_pattern(landing + 1, 0, PAGE, i);
	}
}

/* Every part of it is the same memory, which therefore ends up with the last. */
static char *map_repeatedly(size_t len, size_t part)
{
	const int fd = memfd_create("repeated", MFD_CLOEXEC);
	char *start =
		mmap(NULL, len, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	assert_int_equal(ftruncate(fd, (off_t)part), 0);
	assert_ptr_not_equal(start, MAP_FAILED);
	for (size_t at = 0; at < len; at += part)
		assert_ptr_equal(mmap(start + at, part, PROT_READ | PROT_WRITE,
				      MAP_SHARED | MAP_FIXED, fd, 0),
				 start + at);
	close(fd);
	return start;
}

static void cma_copies_more_than_one_call_can(void **state)
{
	const size_t part = 16 * HMEM_MIB;
	const size_t len = 2 * HMEM_GIB + part;
	const struct hmem_far_memory far = far_buffer(len);
	char *to = map_repeatedly(len, part);
	const struct hmem_near_memory near = { (uintptr_t)to, NULL };

	meet(CMA);
	assert_int_equal(hmem_neighbour_copy(scene.neighbour, &far, 0, &near, len),
			 FI_HOOK_HMEM_CMA);
	assert_pattern(to, len - part, part, SEED);
	munmap(to, len);
}

static void cma_comes_first_and_xpmem_stops_when_its_segment_has_gone(void **state)
{
	const struct hmem_far_memory far = far_buffer(PAGE);

	meet(HMEM_LOCAL_COPIERS);
	assert_int_equal(hmem_copiers_available(scene.copiers), HMEM_LOCAL_COPIERS);
	assert_pulled_by(FI_HOOK_HMEM_CMA, &far, 0, PAGE);
	meet(XPMEM);
	assert_pulled_by(FI_HOOK_HMEM_XPMEM, &far, 0, PAGE);
	command((struct order){ .verb = CLOSE_COPIERS });
	assert_int_equal(pull(&far, 0, PAGE), REFUSED);
}

static void a_false_segment_is_refused(void **state)
{
	const struct hmem_far_memory far = far_buffer(PAGE);
	const int64_t segments[] = { -1, 0, INT64_MAX, INT64_MIN };

	for (size_t i = 0; i < HMEM_COUNT(segments); i++) {
		scene.greeting.identity.xpmem_segment = segments[i];
		meet(XPMEM);
		assert_int_equal(pull(&far, 0, PAGE), REFUSED);
	}
	hmem_neighbour_forget(scene.neighbour);
	scene.greeting.identity.xpmem_segment = hmem_copiers_identity(scene.copiers)->xpmem_segment;
	scene.neighbour = meet_as(&scene.greeting);
	assert_int_equal(pull(&far, 0, PAGE), REFUSED);
}

static void with_no_host_engine_nothing_is_offered_or_read(void **state)
{
	struct hmem_far_memory far = far_buffer(PAGE);

	meet(IPC);
	assert_false(hmem_neighbour_is_readable(scene.neighbour));
	assert_int_equal(hmem_neighbour_vital_sign(scene.neighbour), HMEM_SIGN_ALIVE);
	assert_int_equal(pull(&far, 0, PAGE), REFUSED);
	assert_false(hmem_copiers_export(scene.copiers, NULL, (uintptr_t)landing, PAGE, &far));
}

struct attempt {
	unsigned allowed; /* 0 to go on with the present meeting */
	struct hmem_far_memory far;
	size_t len;
	int result;
};

static void make_attempt(void *data)
{
	struct attempt *attempt = data;

	if (attempt->allowed)
		meet(attempt->allowed);
	attempt->result = pull(&attempt->far, 0, attempt->len);
}

static void forbidden_cma_fails_its_probe(void **state)
{
	struct attempt attempt = { IPC | CMA, far_buffer(PAGE), PAGE, 0 };
	const int errors[] = { EPERM, ENOSYS };

	for (size_t i = 0; i < HMEM_COUNT(errors); i++) {
		with_forbidden(no_cma, errors[i], make_attempt, &attempt);
		assert_int_equal(hmem_copiers_available(scene.copiers), IPC);
		assert_int_equal(attempt.result, REFUSED);
	}
}

static void cma_that_is_forbidden_later_is_not_tried_again(void **state)
{
	struct attempt attempt = { 0, far_buffer(PAGE), PAGE, 0 };

	meet(CMA);
	with_forbidden(no_cma, EPERM, make_attempt, &attempt);
	assert_int_equal(attempt.result, REFUSED);
	assert_false(hmem_neighbour_is_readable(scene.neighbour));
	assert_int_equal(pull(&attempt.far, 0, PAGE), REFUSED);
}

static void punch_hole(struct hmem_far_memory far, size_t offset)
{
	far.addr += offset;
	command((struct order){ .verb = RELEASE, .far = far, .len = PAGE });
}

static void xpmem_works_and_is_guarded_where_cma_is_forbidden(void **state)
{
	struct attempt attempt = { XPMEM | CMA, far_buffer(LARGE), LARGE, 0 };

	with_forbidden(no_cma, EPERM, make_attempt, &attempt);
	assert_int_equal(attempt.result, FI_HOOK_HMEM_XPMEM);
	assert_pattern(landing + 1, 0, LARGE, SEED);

	punch_hole(attempt.far, HMEM_MIB + PAGE);
	with_forbidden(no_cma, EPERM, make_attempt, &attempt);
	assert_int_equal(attempt.result, REFUSED);
	assert_pulled_by(FI_HOOK_HMEM_XPMEM, &attempt.far, 5, HMEM_MIB);
}

static void wild_addresses_are_refused_and_spoil_nothing(void **state)
{
	const struct hmem_far_memory far = far_buffer(4 * PAGE);
	const uint64_t addresses[] = {
		0, 1, UINT64_C(1) << 60, INT64_MAX, UINT64_C(1) << 63, UINT64_MAX - PAGE, UINT64_MAX
	};
	struct hmem_far_memory wild = far;

	punch_hole(far, 2 * PAGE);
	for (size_t i = 0; i < HMEM_COUNT(host_engines); i++) {
		meet(1U << host_engines[i]);
		for (size_t j = 0; j < HMEM_COUNT(addresses); j++) {
			wild.addr = addresses[j];
			assert_int_equal(pull(&wild, 0, 2 * PAGE), REFUSED);
		}
		assert_int_equal(pull(&wild, far.addr + 1, 1), REFUSED);
		assert_int_equal(pull(&far, 0, 4 * PAGE), REFUSED);
		assert_int_equal(pull(&far, 1, 2 * PAGE), REFUSED);
		assert_pulled_by(host_engines[i], &far, 0, 2 * PAGE);
	}
}

static void device_memory_does_not_go_to_the_host(void **state)
{
	struct hmem_far_memory far = far_buffer(PAGE);

	meet(HMEM_LOCAL_COPIERS);
	far.runtime = HMEM_CUDA;
	assert_int_equal(pull(&far, 0, PAGE), REFUSED);
	far.runtime = UINT8_MAX;
	assert_int_equal(pull(&far, 0, PAGE), REFUSED);
}

static void assert_unproven(struct hmem_neighbour *neighbour)
{
	assert_non_null(neighbour);
	assert_false(hmem_neighbour_is_readable(neighbour));
	assert_int_equal(hmem_neighbour_vital_sign(neighbour), HMEM_SIGN_UNKNOWN);
	hmem_neighbour_forget(neighbour);
}

static void a_false_proof_opens_nothing(void **state)
{
	const struct greeting *genuine = &scene.greeting;
	const struct hmem_proof proofs[] = {
		{ genuine->proof_addr, landing, sizeof(genuine->proof) },
		{ 0, genuine->proof, sizeof(genuine->proof) },
		{ UINTPTR_MAX, genuine->proof, sizeof(genuine->proof) },
		{ genuine->proof_addr, genuine->proof, 0 },
		{ genuine->proof_addr, landing, HMEM_MOST_PROOF_BYTES + 1 },
	};

	for (size_t i = 0; i < HMEM_COUNT(host_engines); i++) {
		meet(1U << host_engines[i]);
		for (size_t j = 0; j < HMEM_COUNT(proofs); j++)
			assert_unproven(
				hmem_neighbour_meet(scene.copiers, &genuine->identity, &proofs[j]));
	}
}

static void a_false_process_id_opens_nothing(void **state)
{
	const int64_t ids[] = { getpid(), 0, -1, INT32_MAX, scene.owner + (INT64_C(1) << 32) };
	struct greeting forged = scene.greeting;

	meet(CMA);
	for (size_t i = 0; i < HMEM_COUNT(ids); i++) {
		forged.identity.pid = ids[i];
		assert_unproven(meet_as(&forged));
	}
}

/* As it would be under a process that has taken over the id. */
static void both_engines_stop_once_the_proof_has_gone(void **state)
{
	const struct hmem_far_memory far = far_buffer(PAGE);

	meet(XPMEM | CMA);
	assert_pulled_by(FI_HOOK_HMEM_CMA, &far, 0, PAGE);
	command((struct order){ .verb = SPOIL_PROOF });
	assert_int_equal(pull(&far, 0, PAGE), REFUSED);
}

static void a_process_on_another_node_is_no_neighbour(void **state)
{
	meet(HMEM_LOCAL_COPIERS);
	assert_int_equal(hmem_copiers_identity(scene.copiers)->node, scene.greeting.identity.node);
	scene.greeting.identity.node++;
	assert_null(meet_as(&scene.greeting));
	scene.greeting.identity.node = 0;
	assert_null(meet_as(&scene.greeting));
	assert_false(hmem_neighbour_is_readable(NULL));
	assert_int_equal(hmem_neighbour_vital_sign(NULL), HMEM_SIGN_UNKNOWN);
}

static void a_process_can_be_its_own_neighbour(void **state)
{
	struct hmem_far_memory far;
	char own[100];

	fill_pattern(own, 0, sizeof(own), SEED);
	scene.greeting.identity.pid = getpid();
	scene.greeting.proof_addr = (uintptr_t)scene.greeting.proof;
	meet(IPC | CMA);
	assert_int_equal(hmem_neighbour_vital_sign(scene.neighbour), HMEM_SIGN_ALIVE);
	assert_true(hmem_copiers_export(scene.copiers, NULL, (uintptr_t)own, sizeof(own), &far));
	assert_pulled_by(FI_HOOK_HMEM_CMA, &far, 0, sizeof(own));
}

static void follow_to_the_grave(const struct hmem_far_memory *far)
{
	siginfo_t info;

	assert_int_equal(hmem_neighbour_vital_sign(scene.neighbour), HMEM_SIGN_ALIVE);
	assert_int_equal(kill(scene.owner, SIGSTOP), 0);
	assert_int_equal(waitid(P_PID, (id_t)scene.owner, &info, WSTOPPED), 0);
	assert_int_equal(hmem_neighbour_vital_sign(scene.neighbour), HMEM_SIGN_ALIVE);
	kill_owner();
	assert_int_equal(hmem_neighbour_vital_sign(scene.neighbour), HMEM_SIGN_DEAD);
	assert_int_equal(pull(far, 0, PAGE), REFUSED);
	reap_owner();
	assert_int_equal(hmem_neighbour_vital_sign(scene.neighbour), HMEM_SIGN_DEAD);
	assert_int_equal(pull(far, 0, PAGE), REFUSED);
	assert_false(hmem_neighbour_is_readable(scene.neighbour));
}

static void the_stopped_live_and_zombies_are_dead(void **state)
{
	const struct hmem_far_memory far = far_buffer(PAGE);

	meet(HMEM_LOCAL_COPIERS);
	follow_to_the_grave(&far);
}

static void vital_signs_need_no_pidfd(void **state)
{
	const long no_pidfd[] = { SYS_pidfd_open, -1 };
	struct attempt attempt = { CMA, far_buffer(PAGE), PAGE, 0 };

	with_forbidden(no_pidfd, ENOSYS, make_attempt, &attempt);
	assert_int_equal(attempt.result, FI_HOOK_HMEM_CMA);
	follow_to_the_grave(&attempt.far);
}

static int load_simulated_xpmem(void **state)
{
	return load_xpmem() ? 0 : -1;
}

int run_host_tests(void)
{
	const struct CMUnitTest without_xpmem[] = { SCENE_TEST(without_libxpmem_cma_takes_over) };
	const struct CMUnitTest tests[] = {
		SCENE_TEST(each_engine_moves_exactly_the_bytes_asked_for),
		SCENE_TEST(a_second_copy_sees_new_contents),
		SCENE_TEST(cma_copies_more_than_one_call_can),
		SCENE_TEST(cma_comes_first_and_xpmem_stops_when_its_segment_has_gone),
		SCENE_TEST(a_false_segment_is_refused),
		SCENE_TEST(with_no_host_engine_nothing_is_offered_or_read),
		SCENE_TEST(forbidden_cma_fails_its_probe),
		SCENE_TEST(cma_that_is_forbidden_later_is_not_tried_again),
		SCENE_TEST(xpmem_works_and_is_guarded_where_cma_is_forbidden),
		SCENE_TEST(wild_addresses_are_refused_and_spoil_nothing),
		SCENE_TEST(device_memory_does_not_go_to_the_host),
		SCENE_TEST(a_false_proof_opens_nothing),
		SCENE_TEST(a_false_process_id_opens_nothing),
		SCENE_TEST(both_engines_stop_once_the_proof_has_gone),
		SCENE_TEST(a_process_on_another_node_is_no_neighbour),
		SCENE_TEST(a_process_can_be_its_own_neighbour),
		SCENE_TEST(the_stopped_live_and_zombies_are_dead),
		SCENE_TEST(vital_signs_need_no_pidfd),
	};
	const int failed = cmocka_run_group_tests(without_xpmem, NULL, NULL);

	return failed + cmocka_run_group_tests_name("host", tests, load_simulated_xpmem, NULL);
}
