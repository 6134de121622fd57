/* SPDX-License-Identifier: BSD-2-Clause */
/* The cache of opened handles: bounded, emptied in time, and never stale. */
#include <unistd.h>

#include "copiers.h"
#include "peer/copy/imports.h"

enum {
	OLD = 1,
	NEW = 2,
	SMALL = 1000
};

static void release(const struct hmem_far_memory *far)
{
	command((struct order){ .verb = RELEASE, .far = *far });
}

/* Frees an allocation that is open here, and returns its successor at the same address. */
static struct hmem_far_memory replace(struct hmem_far_memory *old, size_t new_size)
{
	struct hmem_far_memory new;

	*old = far_allocation(2 * LARGE, OLD);
	assert_pulls(old, 0, SMALL, OLD);
	release(old);
	new = far_allocation(new_size, NEW);
	skip_unless(simulator || new.base == old->base, "the driver chose another address");
	assert_int_equal(new.base, old->base);
	return new;
}

static void a_handle_is_opened_once_and_shows_new_contents(void **state)
{
	const struct hmem_far_memory far = far_allocation(LARGE, OLD);

	assert_pulls(&far, 0, SMALL, OLD);
	if (simulator)
		simulator->calls[SIMGPU_IPC_OPEN] = 0;
	command((struct order){ .verb = REFILL, .far = far, .len = LARGE, .seed = NEW });
	assert_pulls(&far, 0, LARGE, NEW);
	assert_counted(calls[SIMGPU_IPC_OPEN], 0);
}

static void a_new_allocation_at_the_same_address_is_opened_afresh(void **state)
{
	struct hmem_far_memory old;
	const struct hmem_far_memory new = replace(&old, 2 * LARGE);

	assert_pulls(&new, 0, SMALL, NEW);
	assert_counted(ipc_mappings, 1);
}

static void a_reused_id_deceives_nobody(void **state)
{
	struct hmem_far_memory old;
	struct hmem_far_memory new = replace(&old, 2 * LARGE);

	new.id = old.id;
	assert_pulls(&new, 0, SMALL, NEW);
}

static void memory_that_the_driver_recycles_is_read_as_it_is_now(void **state)
{
	struct hmem_far_memory old;
	struct hmem_far_memory new;

	set_switches((struct simgpu_switches){ .ze_reuses_ids = true });
	new = replace(&old, LARGE);
	assert_pulls(&new, 0, LARGE, NEW);
	assert_int_equal(sim()->ipc_mappings, 1);
}

static void one_allocation_displaces_all_that_it_overlaps(void **state)
{
	const struct hmem_far_memory parts[] = { far_allocation(LARGE, OLD),
						 far_allocation(LARGE, OLD) };
	struct hmem_far_memory whole;

	skip_unless(simulator, "this needs the simulator's choice of addresses");
	for (size_t i = HMEM_COUNT(parts); i--;) {
		assert_pulls(&parts[i], 0, SMALL, OLD);
		release(&parts[i]);
	}
	assert_int_equal(sim()->ipc_mappings, 2);
	whole = far_allocation(4 * LARGE, NEW);
	for (size_t i = 0; i < HMEM_COUNT(parts); i++)
		assert_true(hmem_within(parts[i].base, LARGE, whole.base, whole.size));
	assert_pulls(&whole, 0, 2 * LARGE, NEW);
	assert_int_equal(sim()->ipc_mappings, 1);
}

static void a_freed_allocation_cannot_be_opened(void **state)
{
	const struct hmem_far_memory far = far_allocation(LARGE, OLD);

	skip_unless(simulator, "no driver promises what a false handle does");
	release(&far);
	assert_int_equal(try_pull(&far, 0, SMALL), REFUSED);
}

static void two_endpoints_of_one_process_share_their_mappings(void **state)
{
	struct hmem_neighbour *first = scene.neighbour;
	struct hmem_neighbour *second = meet_as(&scene.greeting);
	struct hmem_far_memory old;
	const struct hmem_far_memory new = replace(&old, 2 * LARGE);

	scene.neighbour = second;
	assert_pulls(&new, 0, SMALL, NEW);
	scene.neighbour = first;
	assert_pulls(&new, 0, SMALL, NEW);
	assert_counted(calls[SIMGPU_IPC_CLOSE], 1);
	hmem_neighbour_forget(second);
	assert_pulls(&new, 0, SMALL, NEW);
}

static void another_destination_device_has_its_own_mapping(void **state)
{
	const struct hmem_far_memory far = far_allocation(LARGE, OLD);

	skip_unless(simulator, "this needs two GPUs that reach each other");
	assert_pulls(&far, 0, SMALL, OLD);
	assert_int_equal(hmem_gpu_use(gpu, 1), 0);
	assert_pulls(&far, 0, SMALL, OLD);
	assert_int_equal(sim()->calls[SIMGPU_IPC_CLOSE], 1);
	assert_int_equal(sim()->ipc_mappings, 1);
}

/* What we allocate after the reset takes the addresses that the mapping had. */
static void a_reset_here_is_noticed(void **state)
{
	const struct hmem_far_memory far = far_allocation(LARGE, OLD);

	skip_unless(hmem_gpu_runtime(gpu) != HMEM_ZE, "Level Zero has no reset");
	for (int round = 0; round < 2; round++) {
		assert_int_equal(hmem_gpu_reset(gpu), 0);
		assert_int_equal(hmem_gpu_use(gpu, 0), 0);
		if (round)
			assert_non_null(hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, 4 * LARGE));
		assert_pulls(&far, 0, SMALL, OLD);
	}
	assert_counted(calls[SIMGPU_IPC_CLOSE], 0);
}

static void the_longest_idle_makes_room(void **state)
{
	const struct hmem_far_memory busy = far_allocation(LARGE, OLD);

	for (unsigned i = 1; i < 2 * HMEM_MOST_IMPORTS; i++) {
		const struct hmem_far_memory other = far_allocation(LARGE, 0);

		assert_pulls(&busy, 0, SMALL, OLD);
		assert_int_equal(try_pull(&other, 0, SMALL), FI_HOOK_HMEM_IPC);
		assert_int_equal(sim()->ipc_mappings, hmem_min(i + 1, HMEM_MOST_IMPORTS));
	}
	assert_int_equal(sim()->calls[SIMGPU_IPC_CLOSE], HMEM_MOST_IMPORTS);
}

static void large_allocations_make_room_sooner(void **state)
{
	const size_t sizes[] = { HMEM_MOST_IMPORTED_BYTES / 2, HMEM_MOST_IMPORTED_BYTES / 2, LARGE,
				 HMEM_MOST_IMPORTED_BYTES + LARGE };
	const unsigned mappings[] = { 1, 2, 2, 1 };

	skip_unless(simulator, "this needs the simulator's controls");
	for (size_t i = 0; i < HMEM_COUNT(sizes); i++) {
		const struct hmem_far_memory far = far_allocation(sizes[i], 0);

		assert_int_equal(try_pull(&far, 0, SMALL), FI_HOOK_HMEM_IPC);
		assert_int_equal(sim()->ipc_mappings, mappings[i]);
	}
}

static void a_sweep_closes_only_the_idle(void **state)
{
	const struct hmem_far_memory idle = far_allocation(LARGE, OLD);
	const struct hmem_far_memory busy = far_allocation(LARGE, NEW);
	const int64_t start = hmem_coarse_ms();

	skip_unless(simulator, "this needs the simulator's controls");
	assert_pulls(&idle, 0, SMALL, OLD);
	do {
		usleep(50000);
		assert_pulls(&busy, 0, SMALL, NEW);
		hmem_copiers_sweep(scene.copiers);
	} while (sim()->ipc_mappings == 2 && hmem_coarse_ms() - start < 5 * HMEM_IMPORT_IDLE_MS);
	assert_true(hmem_coarse_ms() - start >= HMEM_IMPORT_IDLE_MS);
	assert_int_equal(sim()->ipc_mappings, 1);
	assert_int_equal(sim()->calls[SIMGPU_IPC_CLOSE], 1);
	hmem_copiers_flush(scene.copiers);
	assert_int_equal(sim()->ipc_mappings, 0);
}

static void the_mappings_of_the_dead_are_closed_unread(void **state)
{
	const struct hmem_far_memory far = far_allocation(LARGE, OLD);

	assert_pulls(&far, 0, SMALL, OLD);
	kill_owner();
	assert_int_equal(try_pull(&far, 0, SMALL), REFUSED);
	assert_counted(ipc_mappings, 0);
}

static void kill_owner_in_copy(enum simgpu_call call)
{
	if (call != SIMGPU_COPY)
		return;
	sim()->observer = NULL;
	kill_owner();
}

static void a_death_during_the_copy_fails_it(void **state)
{
	const struct hmem_far_memory far = far_allocation(LARGE, OLD);

	sim()->observer = kill_owner_in_copy;
	assert_int_equal(try_pull(&far, 0, SMALL), REFUSED);
	assert_null(sim()->observer);
}

int run_cache_tests(const char *name)
{
	const struct CMUnitTest tests[] = {
		SCENE_TEST(a_handle_is_opened_once_and_shows_new_contents),
		SCENE_TEST(a_new_allocation_at_the_same_address_is_opened_afresh),
		SCENE_TEST(a_reused_id_deceives_nobody),
		SCENE_TEST(memory_that_the_driver_recycles_is_read_as_it_is_now),
		SCENE_TEST(one_allocation_displaces_all_that_it_overlaps),
		SCENE_TEST(a_freed_allocation_cannot_be_opened),
		SCENE_TEST(two_endpoints_of_one_process_share_their_mappings),
		SCENE_TEST(another_destination_device_has_its_own_mapping),
		SCENE_TEST(a_reset_here_is_noticed),
		SCENE_TEST(the_longest_idle_makes_room),
		SCENE_TEST(large_allocations_make_room_sooner),
		SCENE_TEST(a_sweep_closes_only_the_idle),
		SCENE_TEST(the_mappings_of_the_dead_are_closed_unread),
		SCENE_TEST(a_death_during_the_copy_fails_it),
	};

	return cmocka_run_group_tests_name(name, tests, NULL, NULL);
}
