/* SPDX-License-Identifier: BSD-2-Clause */
/* The bounce pool, with a `mr_ops` that only keeps count. */
#include <string.h>
#include <unistd.h>

#include "hmem/bounce.h"
#include "rig.h"

#define SLAB (256 * HMEM_KIB)
#define PLENTY (256 * HMEM_MIB)

struct registrar {
	struct hmem_mr_ops ops;
	unsigned opened;
	unsigned closed;
	size_t max_len; /* A longer registration fails. */
};

static struct hmem_bounce_pool pool;
static struct hmem_counters counters;

static int open_mr(struct hmem_mr_ops *ops, const struct hmem_memory *memory, uintptr_t addr,
		   size_t len, struct hmem_registration *registration)
{
	struct registrar *registrar = HMEM_CONTAINER(ops, struct registrar, ops);

	assert_null(memory);
	if (len > registrar->max_len)
		return -FI_ENOSPC;
	registrar->opened++;
	registration->desc = registrar;
	return 0;
}

static void close_mr(struct hmem_mr_ops *ops, const struct hmem_registration *registration)
{
	struct registrar *registrar = HMEM_CONTAINER(ops, struct registrar, ops);

	assert_ptr_equal(registration->desc, registrar);
	registrar->closed++;
}

static struct registrar new_registrar(size_t max_len)
{
	return (struct registrar){ .ops = { open_mr, close_mr }, .max_len = max_len };
}

static void open_pool(size_t max_bytes, size_t max_idle_bytes)
{
	memset(&counters, 0, sizeof(counters));
	hmem_bounce_init(&pool, &(struct hmem_bounce_config){ .counters = &counters,
							      .max_bytes = max_bytes,
							      .max_idle_bytes = max_idle_bytes });
}

static void close_pool(void)
{
	hmem_bounce_flush(&pool);
	assert_int_equal(counters.pinned_bytes, 0);
	assert_false(hmem_bounce_flush(&pool));
}

static struct hmem_bounce *get_for(struct hmem_bounce_request request)
{
	struct hmem_bounce *bounce = NULL;

	OK(hmem_bounce_get(&pool, &request, &bounce));
	return bounce;
}

static struct hmem_bounce *get(size_t len)
{
	return get_for((struct hmem_bounce_request){ .len = len });
}

static struct hmem_bounce *get_registered(size_t len, struct registrar *registrar)
{
	return get_for((struct hmem_bounce_request){ .len = len, .mr_ops = &registrar->ops });
}

static void put(struct hmem_bounce *bounce)
{
	hmem_bounce_put(&pool, bounce);
}

static void short_lengths_round_up_to_a_power_of_two(void **state)
{
	static const size_t cases[][2] = {
		{ 0, 1024 }, { 1024, 1024 }, { 1025, 2048 }, { 5000, 8192 }, { 65537, 131072 }
	};

	for (size_t i = 0; i < HMEM_COUNT(cases); i++) {
		struct hmem_bounce *first;
		struct hmem_bounce *second;

		open_pool(PLENTY, SIZE_MAX);
		first = get(cases[i][0]);
		second = get(cases[i][0]);
		assert_int_equal(second->data - first->data, cases[i][1]);
		assert_int_equal(counters.pinned_bytes, SLAB);
		put(first);
		put(second);
		close_pool();
	}
}

static void long_lengths_waste_at_most_an_eighth(void **state)
{
	for (size_t len = SLAB; len < PLENTY / 2; len += len / 11) {
		open_pool(PLENTY, SIZE_MAX);
		put(get(len));
		assert_in_range(counters.pinned_bytes, len,
				hmem_align_up(len + len / 8, (size_t)getpagesize()));
		close_pool();
	}
}

static void an_impossible_length_is_refused(void **state)
{
	struct hmem_bounce *bounce = NULL;

	open_pool(PLENTY, SIZE_MAX);
	assert_int_equal(
		hmem_bounce_get(&pool, &(struct hmem_bounce_request){ .len = SIZE_MAX }, &bounce),
		-FI_ENOMEM);
	assert_null(bounce);
	close_pool();
}

static void a_full_slab_is_used_again_once_a_buffer_returns(void **state)
{
	struct hmem_bounce *halves[2];
	const char *data;

	open_pool(PLENTY, SIZE_MAX);
	halves[0] = get(SLAB / 2);
	halves[1] = get(SLAB / 2);
	data = halves[1]->data;
	put(halves[1]);
	halves[1] = get(SLAB / 2);
	assert_ptr_equal(halves[1]->data, data);
	assert_int_equal(counters.pinned_peak, SLAB);
	put(halves[0]);
	assert_false(hmem_bounce_flush(&pool));
	put(halves[1]);
	close_pool();
}

static void an_idle_slab_is_cut_again_for_any_size(void **state)
{
	struct registrar registrar = new_registrar(SIZE_MAX);

	open_pool(PLENTY, SIZE_MAX);
	for (size_t len = SLAB; len; len /= 2)
		put(get_registered(len, &registrar));
	put(get_registered(SLAB, &registrar));
	assert_int_equal(counters.pinned_peak, SLAB);
	assert_int_equal(registrar.opened, 1);
	close_pool();
	assert_int_equal(registrar.closed, 1);
}

static void a_long_slab_serves_a_short_buffer_only_at_the_limit(void **state)
{
	open_pool(PLENTY, SIZE_MAX);
	put(get(4 * HMEM_MIB));
	put(get(1));
	assert_int_equal(counters.pinned_bytes, 4 * HMEM_MIB + SLAB);
	close_pool();

	open_pool(4 * HMEM_MIB, SIZE_MAX);
	put(get(4 * HMEM_MIB));
	put(get(1));
	assert_int_equal(counters.pinned_bytes, 4 * HMEM_MIB);
	assert_int_equal(counters.bounce_overflows, 0);
	close_pool();
}

/* Each live buffer has its slot's number at both ends, so two that overlapped would show. */
static void churn(struct registrar *registrar, unsigned steps, uint64_t *seed)
{
	struct hmem_bounce *live[8] = { 0 };
	size_t lens[HMEM_COUNT(live)] = { 0 };

	for (unsigned step = 0; step < steps + HMEM_COUNT(live); step++) {
		size_t slot;

		*seed = *seed * 6364136223846793005ULL + 1442695040888963407ULL;
		slot = step < steps ? (*seed >> 60) % HMEM_COUNT(live) : step - steps;
		if (live[slot]) {
			assert_int_equal(live[slot]->data[0], slot);
			assert_int_equal(live[slot]->data[lens[slot] - 1], slot);
			put(live[slot]);
		}
		if (step >= steps)
			continue;
		lens[slot] = 1 + (*seed >> 20) % (HMEM_KIB << (*seed >> 50) % 13);
		live[slot] = get_registered(lens[slot], registrar);
		live[slot]->data[0] = live[slot]->data[lens[slot] - 1] = (char)slot;
	}
}

static void a_random_mix_reaches_a_steady_state(void **state)
{
	static const size_t limits[] = { 16 * HMEM_MIB, PLENTY };
	enum {
		STEPS = 20000
	};

	for (size_t i = 0; i < HMEM_COUNT(limits); i++) {
		struct registrar registrar = new_registrar(SIZE_MAX);
		uint64_t seed = 1;
		uint64_t slabs;

		open_pool(limits[i], SIZE_MAX);
		churn(&registrar, 5 * STEPS, &seed);
		slabs = registrar.opened - counters.bounce_overflows;
		churn(&registrar, STEPS, &seed);
		/* A rare peak may still need a slab. */
		assert_in_range(registrar.opened - counters.bounce_overflows, slabs, slabs + 3);
		assert_in_range(counters.pinned_peak, 1, limits[i]);
		close_pool();
		assert_int_equal(registrar.closed, registrar.opened);
	}
}

static void past_the_limit_a_buffer_is_ordinary_memory(void **state)
{
	struct hmem_bounce *pooled;
	struct hmem_bounce *extra;

	open_pool(2 * HMEM_MIB, SIZE_MAX);
	pooled = get(2 * HMEM_MIB);
	assert_int_equal(counters.bounce_overflows, 0);
	extra = get(100);
	memset(extra->data, 1, 100);
	assert_int_equal(counters.bounce_overflows, 1);
	assert_int_equal(counters.pinned_peak, 2 * HMEM_MIB);
	put(extra);
	put(pooled);
	close_pool();
}

static void idle_slabs_give_way_only_if_that_makes_room(void **state)
{
	open_pool(4 * HMEM_MIB, SIZE_MAX);
	put(get(2 * HMEM_MIB));
	put(get(8 * HMEM_MIB));
	assert_int_equal(counters.pinned_bytes, 2 * HMEM_MIB);
	assert_int_equal(counters.bounce_overflows, 1);
	put(get(3 * HMEM_MIB));
	assert_int_equal(counters.pinned_peak, 3 * HMEM_MIB);
	assert_int_equal(counters.bounce_overflows, 1);
	close_pool();
}

static void one_size_does_not_take_all_of_a_small_limit(void **state)
{
	struct hmem_bounce *held;

	open_pool(SLAB, SIZE_MAX);
	held = get(1);
	put(get(SLAB / 2));
	assert_int_equal(counters.bounce_overflows, 0);
	put(held);
	close_pool();
}

struct reclaimer {
	struct hmem_progress_cb callback;
	struct hmem_bounce *finished;
	unsigned calls;
};

static void reclaim(struct hmem_progress_cb *callback)
{
	struct reclaimer *reclaimer = HMEM_CONTAINER(callback, struct reclaimer, callback);

	reclaimer->calls++;
	put(reclaimer->finished);
}

static void finished_buffers_are_reclaimed_before_the_pool_grows(void **state)
{
	struct reclaimer reclaimer = { .callback.run = reclaim };
	const struct hmem_bounce_request request = { .len = SLAB, .reclaim = &reclaimer.callback };

	open_pool(PLENTY, SIZE_MAX);
	reclaimer.finished = get(SLAB);
	put(get_for(request));
	assert_int_equal(reclaimer.calls, 1);
	put(get_for(request));
	assert_int_equal(reclaimer.calls, 1);
	assert_int_equal(counters.pinned_peak, SLAB);
	close_pool();
}

static void a_slab_has_one_mr_for_each_registrar(void **state)
{
	struct registrar registrars[] = { new_registrar(SIZE_MAX), new_registrar(SIZE_MAX) };
	struct hmem_bounce *bounces[4];

	open_pool(PLENTY, SIZE_MAX);
	for (size_t i = 0; i < HMEM_COUNT(bounces); i++) {
		bounces[i] = get_registered(100, &registrars[i % 2]);
		assert_ptr_equal(bounces[i]->desc, &registrars[i % 2]);
	}
	for (size_t i = 0; i < HMEM_COUNT(bounces); i++)
		put(bounces[i]);
	bounces[0] = get(100);
	assert_null(bounces[0]->desc);
	put(bounces[0]);
	close_pool();
	for (size_t i = 0; i < HMEM_COUNT(registrars); i++) {
		assert_int_equal(registrars[i].opened, 1);
		assert_int_equal(registrars[i].closed, 1);
	}
}

static void closing_mrs_spares_those_in_use_and_those_of_others(void **state)
{
	struct registrar ours = new_registrar(SIZE_MAX);
	struct registrar theirs = new_registrar(SIZE_MAX);
	struct hmem_bounce *held;

	open_pool(PLENTY, SIZE_MAX);
	held = get_registered(100, &ours);
	put(get_registered(100, &theirs));
	hmem_bounce_close_mrs(&pool, &ours.ops);
	assert_int_equal(ours.closed, 0);
	put(held);
	hmem_bounce_close_mrs(&pool, &ours.ops);
	assert_int_equal(ours.closed, 1);
	assert_int_equal(theirs.closed, 0);
	put(get_registered(100, &ours));
	assert_int_equal(ours.opened, 2);
	close_pool();
}

static void a_slab_that_cannot_be_registered_gives_way_to_a_short_buffer(void **state)
{
	struct registrar registrar = new_registrar(100);
	struct hmem_bounce *bounce;

	open_pool(PLENTY, SIZE_MAX);
	bounce = get_registered(100, &registrar);
	assert_ptr_equal(bounce->desc, &registrar);
	assert_int_equal(counters.bounce_overflows, 1);
	put(bounce);
	assert_int_equal(registrar.closed, 1);
	close_pool();
}

static void a_failed_registration_leaves_no_buffer_in_use(void **state)
{
	struct registrar registrar = new_registrar(0);
	const struct hmem_bounce_request request = { .len = 100, .mr_ops = &registrar.ops };
	struct hmem_bounce *bounce = NULL;

	open_pool(PLENTY, SIZE_MAX);
	assert_int_equal(hmem_bounce_get(&pool, &request, &bounce), -FI_ENOSPC);
	assert_null(bounce);
	close_pool();
	assert_int_equal(registrar.closed, 0);
}

static void the_largest_idle_slabs_go_when_too_many_are_idle(void **state)
{
	struct hmem_bounce *small;
	struct hmem_bounce *large;

	open_pool(PLENTY, HMEM_MIB);
	small = get(SLAB);
	large = get(HMEM_MIB);
	put(large);
	assert_int_equal(counters.pinned_bytes, HMEM_MIB + SLAB);
	put(small);
	assert_int_equal(counters.pinned_bytes, SLAB);
	close_pool();
}

static void an_unpooled_buffer_leaves_the_pool_alone(void **state)
{
	struct registrar registrar = new_registrar(SIZE_MAX);

	open_pool(PLENTY, SIZE_MAX);
	for (size_t len = 0; len <= SLAB; len += SLAB / 2) {
		struct hmem_bounce *bounce = get_for((struct hmem_bounce_request){
			.len = len, .mr_ops = &registrar.ops, .unpooled = true });

		memset(bounce->data, 1, len);
		assert_ptr_equal(bounce->desc, &registrar);
		put(bounce);
		assert_int_equal(registrar.closed, registrar.opened);
	}
	assert_int_equal(counters.pinned_peak, 0);
	assert_int_equal(counters.bounce_overflows, 0);
	close_pool();
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(short_lengths_round_up_to_a_power_of_two),
		cmocka_unit_test(long_lengths_waste_at_most_an_eighth),
		cmocka_unit_test(an_impossible_length_is_refused),
		cmocka_unit_test(a_full_slab_is_used_again_once_a_buffer_returns),
		cmocka_unit_test(an_idle_slab_is_cut_again_for_any_size),
		cmocka_unit_test(a_long_slab_serves_a_short_buffer_only_at_the_limit),
		cmocka_unit_test(a_random_mix_reaches_a_steady_state),
		cmocka_unit_test(past_the_limit_a_buffer_is_ordinary_memory),
		cmocka_unit_test(idle_slabs_give_way_only_if_that_makes_room),
		cmocka_unit_test(one_size_does_not_take_all_of_a_small_limit),
		cmocka_unit_test(finished_buffers_are_reclaimed_before_the_pool_grows),
		cmocka_unit_test(a_slab_has_one_mr_for_each_registrar),
		cmocka_unit_test(closing_mrs_spares_those_in_use_and_those_of_others),
		cmocka_unit_test(a_slab_that_cannot_be_registered_gives_way_to_a_short_buffer),
		cmocka_unit_test(a_failed_registration_leaves_no_buffer_in_use),
		cmocka_unit_test(the_largest_idle_slabs_go_when_too_many_are_idle),
		cmocka_unit_test(an_unpooled_buffer_leaves_the_pool_alone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
