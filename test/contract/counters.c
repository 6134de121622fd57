/* SPDX-License-Identifier: BSD-2-Clause */
/* Programs that wait on counters, and what they find on the device when the wait is over. */
#include <malloc.h>

#include "contract.h"

enum {
	WINDOW = 8
};

static size_t heap_in_use(void)
{
	const struct mallinfo2 heap = mallinfo2();

	return heap.uordblks + heap.hblkhd;
}

/* Reads no CQ. `done` is the number of messages so far. */
static void run_windows(struct rig *rig, struct op **recvs, struct op **sends, uint64_t *done,
			unsigned count)
{
	for (unsigned round = 0; round < count; round++) {
		for (size_t i = 0; i < WINDOW; i++) {
			sends[i]->seed += WINDOW;
			rig_fill(sends[i]->buf, LEN, sends[i]->seed);
			op_post(rig, rig->b.ep, recvs[i], CALL_RECV, 0);
			op_post(rig, rig->a.ep, sends[i], CALL_SEND, 0);
		}
		*done += WINDOW;
		rig_wait_count(rig, rig->b.cntr[RX], *done);
		expect_data(recvs[WINDOW - 1], sends[WINDOW - 1]);
		rig_wait_count(rig, rig->a.cntr[TX], *done);
	}
}

static void check_bounded_memory(struct rig *rig, unsigned rounds)
{
	struct op *recvs[WINDOW];
	struct op *sends[WINDOW];
	uint64_t done = 0;
	uint64_t pinned;
	size_t limit = 0;

	for (size_t i = 0; i < WINDOW; i++) {
		recvs[i] = new_recv(rig, DEVICE, LEN);
		sends[i] = new_send(rig, DEVICE, LEN);
	}
	run_windows(rig, recvs, sends, &done, 20);
	pinned = rig_stats(&rig->b).pinned_peak;
	/* A leak shows in every run, while a provider's pool may grow in one or two. */
	for (int run = 0; run == 0 || (run < 3 && heap_in_use() > limit); run++) {
		limit = heap_in_use() + rounds * WINDOW * 16;
		run_windows(rig, recvs, sends, &done, rounds);
	}
	assert_in_range(heap_in_use(), 0, limit);
	assert_int_equal(rig_stats(&rig->b).pinned_peak, pinned);
	assert_in_range(rig_stats(&rig->a).in_flight, 0, 4 * WINDOW);
	assert_in_range(rig_stats(&rig->b).in_flight, 0, 4 * WINDOW);
	assert_int_equal(fi_cntr_read(rig->b.cntr[RX]), done);
}

static void runs_on_counters_alone_in_bounded_memory(struct rig *rig)
{
	OPEN(rig, .counters = true, .selective = true, .cq_size = 64);
	check_bounded_memory(rig, rig->target & ON_NIC ? 500 : 100);
}

static void runs_without_a_cq(struct rig *rig)
{
	OPEN(rig, .counters = true, .no_cq = true);
	check_bounded_memory(rig, 100);
}

/* The sender waits for nothing at all, as it learns of its progress from the receiver. */
static void unsignalled_sends_do_not_pile_up(struct rig *rig)
{
	struct op *recv;
	struct op *send;

	OPEN(rig, .selective = true, .cq_size = 64);
	recv = new_recv(rig, HOST, LEN);
	send = new_send(rig, DEVICE, LEN);
	for (int i = 0; i < 500; i++) {
		op_post(rig, rig->b.ep, recv, CALL_RECV, FI_COMPLETION);
		op_post(rig, rig->a.ep, send, CALL_SEND, 0);
		rig_done(rig, rig->b.cq[RX], recv);
		assert_in_range(rig_stats(&rig->a).in_flight, 0, 64);
	}
}

static void check_counts_follow_data(struct rig *rig, bool with_host)
{
	for (uint64_t i = 1; i <= 20; i++) {
		const struct op *recv = post_recv(rig, with_host && i % 2 ? HOST : DEVICE, LEN, 0);
		const struct op *send = post_send(rig, DEVICE, LEN, 0);

		rig_wait_count(rig, rig->b.cntr[RX], i);
		expect_data(recv, send);
		assert_int_equal(fi_cntr_read(rig->b.cntr[RX]), i);
	}
}

static void never_counts_before_the_data(struct rig *rig)
{
	nic->switches.entry_delay = 25;
	OPEN(rig, .counters = true, .selective = true);
	check_counts_follow_data(rig, false);
}

static void never_counts_before_the_data_among_host_receives(struct rig *rig)
{
	nic->switches.auto_progress = true;
	OPEN(rig, .counters = true, .selective = true);
	check_counts_follow_data(rig, true);
}

static void never_counts_a_read_before_the_data(struct rig *rig)
{
	char *target = rig_host(rig, LEN);
	struct fi_rma_iov remote;

	nic->switches.entry_delay = 25;
	OPEN(rig, .caps = FI_RMA, .counters = true, .selective = true);
	remote = rig_expose(rig, &rig->b, target, LEN);
	for (unsigned i = 1; i <= 10; i++) {
		struct op *read = op_new(rig, &rig->a, DEVICE, LEN);

		rig_fill(target, LEN, i);
		read->args.remote = remote;
		op_post(rig, rig->a.ep, read, CALL_READ, 0);
		rig_wait_count(rig, rig->a.cntr[TX], i);
		rig_expect(read->buf, LEN, i);
	}
}

static void keeps_the_entries_behind_a_count(struct rig *rig)
{
	const struct op *recvs[WINDOW];
	const struct op *sends[WINDOW];

	need_ordered_completions(rig);
	OPEN(rig, .counters = true);
	for (size_t i = 0; i < WINDOW; i++) {
		recvs[i] = post_recv(rig, i % 2 ? HOST : DEVICE, LEN, 0);
		sends[i] = post_send(rig, i % 3 ? DEVICE : HOST, LEN, 0);
	}
	rig_wait_count(rig, rig->b.cntr[RX], WINDOW);
	rig_wait_count(rig, rig->a.cntr[TX], WINDOW);
	for (size_t i = 0; i < WINDOW; i++)
		expect_delivery(rig, recvs[i], sends[i]);
}

static void counts_injects(struct rig *rig)
{
	OPEN(rig, .counters = true);
	for (uint64_t i = 1; i <= 4; i++) {
		const struct op *recv = post_recv(rig, DEVICE, LEN, 0);
		struct op *send = new_send(rig, DEVICE, 32);
		const int64_t start = now_ms();

		POST(rig, op_call(rig->a.ep, send, CALL_SEND, i % 2 ? FORM_PLAIN : FORM_INJECT));
		rig_done(rig, rig->b.cq[RX], recv);
		rig_wait_count(rig, rig->a.cntr[TX], i);
		assert_in_range(now_ms() - start, 0, 900);
		expect_data(recv, send);
	}
}

static void counts_a_failed_copy_as_an_error(struct rig *rig)
{
	const struct op *recv;
	struct fid_cntr *cntr;

	rig_set("MODE", "stage");
	OPEN(rig, .counters = true);
	cntr = rig->b.cntr[RX];
	exchange(rig, DEVICE);
	recv = post_recv(rig, DEVICE, LEN, 0);
	fail_next_copy();
	rig_done(rig, rig->a.cq[TX], post_send(rig, HOST, LEN, 0));
	assert_int_equal(fi_cntr_wait(cntr, 2, PATIENCE_MS), -FI_EAVAIL);
	assert_int_equal(fi_cntr_readerr(cntr), 1);
	assert_int_equal(fi_cntr_read(cntr), 1);
	expect_error(rig, rig->b.cq[RX], recv, FI_EIO);
	exchange(rig, DEVICE);
	rig_wait_count(rig, cntr, 2);
	assert_int_equal(fi_cntr_read(cntr), 2);
	OK(fi_cntr_seterr(cntr, 0));
	assert_int_equal(fi_cntr_readerr(cntr), 0);
}

static void counts_a_failed_transfer_as_an_error(struct rig *rig)
{
	OPEN(rig, .counters = true, .selective = true);
	fail_next_transfer(FI_EIO);
	post_send(rig, DEVICE, LEN, 0);
	assert_int_equal(fi_cntr_wait(rig->a.cntr[TX], 1, PATIENCE_MS), -FI_EAVAIL);
	assert_int_equal(fi_cntr_readerr(rig->a.cntr[TX]), 1);
	assert_int_equal(fi_cntr_read(rig->a.cntr[TX]), 0);
}

static void sets_adds_and_waits(struct rig *rig)
{
	const struct op *recv;
	const struct op *send;
	struct fid_cntr *cntr;
	int64_t start;

	nic->switches.entry_delay = 3;
	/* With no hook too, efa 1.22 to 2.6 takes a lock twice in a thread-safe fi_cntr_wait(). */
	OPEN(rig, .counters = true, .threading = rig->target == ON_EFA ? FI_THREAD_DOMAIN : 0);
	cntr = rig->b.cntr[RX];
	exchange(rig, DEVICE);
	rig_wait_count(rig, cntr, 1);
	OK(fi_cntr_set(cntr, 100));
	OK(fi_cntr_add(cntr, 10));
	assert_int_equal(fi_cntr_read(cntr), 110);
	recv = post_recv(rig, DEVICE, LEN, 0);
	start = now_ms();
	if (!ignores_timeouts(rig)) {
		assert_int_equal(fi_cntr_wait(cntr, 111, 20), -FI_ETIMEDOUT);
		assert_in_range(now_ms() - start, 18, PATIENCE_MS);
	}

	send = post_send(rig, DEVICE, LEN, 0);
	rig_done(rig, rig->a.cq[TX], send);
	OK(fi_cntr_wait(cntr, 111, PATIENCE_MS));
	expect_data(recv, send);
	OK(fi_cntr_set(cntr, 0));
	assert_int_equal(fi_cntr_read(cntr), 0);
	OK(fi_cntr_adderr(cntr, 3));
	assert_int_equal(fi_cntr_readerr(cntr), 3);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(runs_on_counters_alone_in_bounded_memory, ON_ALL),
		RIG_TEST(runs_without_a_cq, ON_SOCKETS),
		RIG_TEST(unsignalled_sends_do_not_pile_up,
			 ON_BOTH_PATHS | ON_SHM | ON_RXM | ON_VERBS),
		RIG_TEST(never_counts_before_the_data, ON_ALL),
		RIG_TEST(never_counts_before_the_data_among_host_receives, ON_ALL),
		RIG_TEST(never_counts_a_read_before_the_data, ON_ALL),
		RIG_TEST(keeps_the_entries_behind_a_count, ON_ALL),
		RIG_TEST(counts_injects, ON_ALL),
		RIG_TEST(counts_a_failed_copy_as_an_error, ON_NIC_STAGED | ON_REAL),
		RIG_TEST(counts_a_failed_transfer_as_an_error, ON_BOTH_PATHS),
		RIG_TEST(sets_adds_and_waits, ON_BOTH_PATHS | ON_REAL),
	};

	return rig_main(tests, HMEM_COUNT(tests));
}
