/* SPDX-License-Identifier: BSD-2-Clause */
/* What each staged message asks of the GPU's driver, once its buffers have been used before. */
#include "contract.h"
#include "scene.h"

enum {
	MESSAGES = 16
};

static uint64_t calls_before[SIMGPU_CALL_KINDS];
static uint64_t pageable_before;

static void start_counting(void)
{
	for (int kind = 0; kind < SIMGPU_CALL_KINDS; kind++)
		calls_before[kind] = sim()->calls[kind];
	pageable_before = sim()->pageable_copies;
}

static uint64_t counted(enum simgpu_call kind)
{
	return sim()->calls[kind] - calls_before[kind];
}

static void post_window(struct rig *rig, char *from, char *to, size_t len, size_t count)
{
	static struct fi_context2 contexts[2][MESSAGES];

	for (size_t i = 0; i < count; i++)
		POST(rig, fi_trecv(rig->b.ep, to + i * len, len, NULL, FI_ADDR_UNSPEC, 0, 0,
				   &contexts[RX][i]));
	for (size_t i = 0; i < count; i++)
		POST(rig, fi_tsend(rig->a.ep, from, len, NULL, rig->a.peer, 0, &contexts[TX][i]));
}

static void move_window(struct rig *rig, char *from, char *to, size_t len, size_t count)
{
	struct fi_cq_tagged_entry entries[MESSAGES];

	post_window(rig, from, to, len, count);
	for (size_t i = 0; i < count; i++)
		OK(rig_wait(rig, rig->a.cq[TX]).err);
	assert_int_equal(RETRY(rig, fi_cq_read(rig->b.cq[RX], entries, count)), count);
}

/* Counts the calls of the last of three windows, as the first ones connect and fill the pools. */
static void count_window(struct rig *rig, size_t len, size_t count)
{
	char *from = rig_device(rig, len);
	char *to = rig_device(rig, count * len);

	move_window(rig, from, to, len, count);
	move_window(rig, from, to, len, count);
	start_counting();
	move_window(rig, from, to, len, count);
	assert_int_equal(counted(SIMGPU_PIN), 0);
	assert_int_equal(counted(SIMGPU_STREAM), 0);
	assert_int_equal(counted(SIMGPU_ORDER), 0);
	assert_int_equal(sim()->pageable_copies, pageable_before);
}

static void a_message_takes_a_query_a_copy_and_a_wait_on_each_side(struct rig *rig)
{
	OPEN(rig, .caps = FI_TAGGED);
	count_window(rig, 64 * HMEM_KIB, 1);
	assert_int_equal(counted(SIMGPU_QUERY), 2);
	assert_int_equal(counted(SIMGPU_RANGE), 0);
	assert_int_equal(counted(SIMGPU_COPY), 2);
	assert_int_equal(counted(SIMGPU_WAIT), 2);
}

static void receives_that_arrive_together_share_a_copy_and_a_wait(struct rig *rig)
{
	OPEN(rig, .caps = FI_TAGGED);
	count_window(rig, 4 * HMEM_KIB, MESSAGES);
	assert_int_equal(counted(SIMGPU_COPY), MESSAGES + 1);
	assert_int_equal(counted(SIMGPU_WAIT), MESSAGES + 1);
}

static void a_short_message_needs_no_copy_engine_with_gdrcopy(struct rig *rig)
{
	scene_offer_mappings();
	OPEN(rig, .caps = FI_TAGGED);
	count_window(rig, 8, 1);
	assert_int_equal(counted(SIMGPU_COPY), 0);
	assert_int_equal(counted(SIMGPU_WAIT), 0);
}

static void a_rendezvous_takes_a_copy_on_each_side_for_each_chunk(struct rig *rig)
{
	OPEN(rig, .caps = FI_TAGGED);
	count_window(rig, HMEM_MIB, 1);
	assert_int_equal(counted(SIMGPU_COPY), 2 * 8);
}

static void over_tcp_only_a_very_long_message_goes_by_rendezvous(struct rig *rig)
{
	const size_t len = 8 * HMEM_MIB;
	char *from = rig_device(rig, len);
	char *to = rig_device(rig, len);

	rig_set("PEER_THRESHOLD", NULL);
	OPEN(rig, .caps = FI_TAGGED);
	move_window(rig, from, to, len - 1, 1);
	assert_int_equal(rig_stats(&rig->a).rendezvous.operations, 0);
	move_window(rig, from, to, len, 1);
	assert_int_equal(rig_stats(&rig->a).rendezvous.operations, 1);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(a_message_takes_a_query_a_copy_and_a_wait_on_each_side, ON_NIC_STAGED),
		RIG_TEST(receives_that_arrive_together_share_a_copy_and_a_wait, ON_NIC_STAGED),
		RIG_TEST(a_short_message_needs_no_copy_engine_with_gdrcopy, ON_NIC_STAGED),
		RIG_TEST(a_rendezvous_takes_a_copy_on_each_side_for_each_chunk,
			 ON_NIC_STAGED | ONLY_OVER_THE_WIRE),
		RIG_TEST(over_tcp_only_a_very_long_message_goes_by_rendezvous,
			 ON_RXM | ONLY_OVER_THE_WIRE),
	};

	return scene_main(tests, HMEM_COUNT(tests));
}
