/* SPDX-License-Identifier: BSD-2-Clause */
/* What is registered and kept, when the cache or the NIC has little room. */
#include "scene.h"

#define UNIT HMEM_MIB

static void registers_once_for_any_window(struct rig *rig)
{
	char *from = rig_device(rig, UNIT);
	char *to = rig_host(rig, 4096);
	uint64_t random = scene_seed(0);

	rig_open(rig, NULL);
	for (int i = 0; i < 10000; i++) {
		const size_t len = 1 + scene_random(&random, 4096);

		scene_send(rig, from + scene_random(&random, UNIT - len + 1), to, len);
	}
	for (int i = 0; i < 10000; i++)
		scene_send(rig, from, to, 8);
	assert_int_equal(rig_stats(&rig->a).registrations, 1);
	assert_int_equal(rig_stats(&rig->a).cache_hits, 19999);
}

static void moves_interior_pointers_exactly(struct rig *rig)
{
	static const size_t offsets[] = { 0, 8, 4095, 2 * HMEM_MIB + 8 };
	const size_t whole = 2 * HMEM_MIB + 64 * HMEM_KIB;
	const size_t len = 5000;

	rig_set("CACHE_MAX_COUNT", rig->argument);
	rig_open(rig, NULL);
	for (size_t i = 0; i < HMEM_COUNT(offsets); i++) {
		char *to = rig_device(rig, whole);

		rig_transfer(rig, rig_device(rig, whole) + offsets[i], to + offsets[i], len);
		rig_expect_blank(to, offsets[i]);
		rig_expect_blank(to + offsets[i] + len, whole - offsets[i] - len);
	}
}

static void keeps_the_most_recently_used(struct rig *rig)
{
	const char *const *limit = rig->argument;
	char *hot = rig_device(rig, 4096);
	char *to = rig_host(rig, 64);

	rig_set(limit[0], limit[1]);
	rig_open(rig, NULL);
	for (int i = 0; i < 20; i++) {
		rig_transfer(rig, hot, to, 64);
		rig_transfer(rig, rig_device(rig, 4096), to, 64);
		assert_in_range(nic->open_mrs, 2, 4);
	}
	assert_int_equal(rig_stats(&rig->a).registrations, 21);
	assert_int_equal(rig_stats(&rig->a).cache_evictions, 17);
}

static void never_evicts_what_is_in_use(struct rig *rig)
{
	struct fi_context2 contexts[8];
	struct fi_context2 send;
	char *from = rig_host(rig, 64);
	char *to[8];

	rig_set("CACHE_MAX_COUNT", "2");
	rig_open(rig, NULL);
	for (size_t i = 0; i < 8; i++) {
		to[i] = rig_device(rig, 64);
		POST(rig, fi_recv(rig->b.ep, to[i], 64, NULL, FI_ADDR_UNSPEC, &contexts[i]));
	}
	OK(rig->b.hook->flush(rig->b.hook));
	assert_int_equal(nic->open_mrs, 8);
	for (unsigned i = 0; i < 8; i++) {
		rig_fill(from, 64, i);
		POST(rig, fi_send(rig->a.ep, from, 64, NULL, rig->a.peer, &send));
		rig_done(rig, rig->b.cq[RX], &contexts[i]);
		rig_done(rig, rig->a.cq[TX], &send);
		rig_expect(to[i], 64, i);
	}
	assert_in_range(nic->open_mrs, 0, 2);
}

static void registers_part_of_an_allocation_that_is_too_large(struct rig *rig)
{
	char *from = rig_device(rig, HMEM_GIB);
	char *to = rig_host(rig, 2 * UNIT);

	nic->switches.pin_budget = 256 * HMEM_MIB;
	rig_open(rig, NULL);
	rig_transfer(rig, from + 500 * UNIT + 8, to, UNIT);
	assert_in_range(nic->pinned_bytes, UNIT, 2 * UNIT);

	/* These overlap the registered part at either end, and then lie within the last. */
	rig_transfer(rig, from + 500 * UNIT + UNIT / 2, to, UNIT);
	rig_transfer(rig, from + 499 * UNIT + 1, to, 2 * UNIT);
	rig_transfer(rig, from + 500 * UNIT, to, 64);
	rig_transfer(rig, from + HMEM_GIB - 1, to, 1);
	assert_int_equal(rig_stats(&rig->a).registrations, 4);
	assert_int_equal(rig_stats(&rig->a).staged.operations, 0);
}

static void evicts_to_make_room_on_the_nic(struct rig *rig)
{
	char *to = rig_host(rig, 64);
	char *buffers[10];

	nic->switches.pin_budget = 4 * UNIT;
	rig_open(rig, NULL);
	for (size_t i = 0; i < 30; i++) {
		if (i < 10)
			buffers[i] = rig_device(rig, UNIT);
		rig_transfer(rig, buffers[i % 10], to, 64);
		assert_int_equal(nic->last_registration.len, UNIT);
	}
	assert_int_equal(rig_stats(&rig->a).direct.operations, 30);
	assert_int_equal(nic->pinned_bytes, 4 * UNIT);
}

static void stages_a_message_that_is_too_large_for_the_nic(struct rig *rig)
{
	char *from = rig_device(rig, 2 * UNIT);
	char *to = rig_host(rig, 2 * UNIT);

	nic->switches.pin_budget = UNIT;
	rig_open(rig, NULL);
	rig_transfer(rig, from, to, 2 * UNIT);
	assert_int_equal(rig_stats(&rig->a).fallbacks[FI_HOOK_HMEM_REG_NO_ROOM], 1);
	rig_transfer(rig, from, to, 64);
	assert_int_equal(rig_stats(&rig->a).direct.operations, 1);
}

static void stages_while_the_room_is_in_use(struct rig *rig)
{
	struct fi_context2 contexts[2];
	char *busy = rig_device(rig, UNIT);
	char *from = rig_device(rig, UNIT);
	char *host = rig_host(rig, UNIT);

	nic->switches.pin_budget = UNIT;
	rig_open(rig, NULL);
	POST(rig, fi_recv(rig->a.ep, busy, UNIT, NULL, FI_ADDR_UNSPEC, &contexts[RX]));
	rig_transfer(rig, from, host, UNIT);
	assert_int_equal(rig_stats(&rig->a).fallbacks[FI_HOOK_HMEM_REG_NO_ROOM], 1);

	rig_fill(host, UNIT, 1);
	POST(rig, fi_send(rig->b.ep, host, UNIT, rig_desc(rig, &rig->b, host), rig->b.peer,
			  &contexts[TX]));
	rig_done(rig, rig->a.cq[RX], &contexts[RX]);
	rig_done(rig, rig->b.cq[TX], &contexts[TX]);
	rig_expect(busy, UNIT, 1);
	rig_transfer(rig, from, host, UNIT);
	assert_int_equal(rig_stats(&rig->a).staged.operations, 1);
}

static void evicts_what_another_endpoint_left_idle(struct rig *rig)
{
	char *to = rig_host(rig, UNIT);
	struct fid_ep *first;

	nic->switches.pin_budget = UNIT;
	rig_open(rig, NULL);
	rig_transfer(rig, rig_device(rig, UNIT), to, UNIT);
	first = rig->a.ep;
	OK(fi_endpoint(rig->a.domain, rig->a.info, &rig->a.ep, NULL));
	rig_bind(rig, &rig->a, rig->a.ep);
	rig_transfer(rig, rig_device(rig, UNIT), to, UNIT);
	OK(fi_close(&first->fid));
	assert_int_equal(rig_stats(&rig->a).direct.operations, 2);
}

static void makes_room_for_the_programs_own_registration(struct rig *rig)
{
	nic->switches.pin_budget = UNIT;
	rig_open(rig, NULL);
	rig_transfer(rig, rig_device(rig, UNIT), rig_host(rig, 64), 64);
	rig_register(rig, &rig->a, rig_device(rig, UNIT), UNIT, FI_SEND);
	assert_int_equal(rig_stats(&rig->a).cache_entries, 0);
}

int main(void)
{
	static const char *const by_count[] = { "CACHE_MAX_COUNT", "4" };
	static const char *const by_size[] = { "CACHE_MAX_SIZE", "16K" };
	static const struct rig_test tests[] = {
		RIG_TEST(registers_once_for_any_window, ON_NIC_DIRECT, WITH_ANY),
		RIG_TEST(moves_interior_pointers_exactly, ON_BOTH_PATHS, WITH_ANY, "unlimited"),
		RIG_TEST(moves_interior_pointers_exactly, ON_STRICT_DIRECT, WITH_ANY, "0"),
		RIG_TEST(keeps_the_most_recently_used, ON_NIC_DIRECT, WITH_ANY, by_count),
		RIG_TEST(keeps_the_most_recently_used, ON_NIC_DIRECT, WITH_CUDA, by_size),
		RIG_TEST(never_evicts_what_is_in_use, ON_NIC_DIRECT, WITH_ANY),
		RIG_TEST(registers_part_of_an_allocation_that_is_too_large, ON_DIRECT, WITH_ANY),
		RIG_TEST(evicts_to_make_room_on_the_nic, ON_NIC_DIRECT, WITH_ANY),
		RIG_TEST(stages_a_message_that_is_too_large_for_the_nic, ON_DIRECT, WITH_ANY),
		RIG_TEST(stages_while_the_room_is_in_use, ON_DIRECT, WITH_ANY),
		RIG_TEST(evicts_what_another_endpoint_left_idle, ON_DIRECT),
		RIG_TEST(makes_room_for_the_programs_own_registration, ON_DIRECT),
	};

	return scene_main(tests, HMEM_COUNT(tests));
}
