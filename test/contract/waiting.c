/* SPDX-License-Identifier: BSD-2-Clause */
/* Nobody sleeps through an entry, even one that the hook has taken from the provider. */
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include "contract.h"

struct message {
	const struct op *recv;
	const struct op *send;
};

/* Reading the counter moves the receive's entry from the provider's CQ to the hook. */
static struct message hold_an_entry(struct rig *rig)
{
	const uint64_t count = fi_cntr_read(rig->b.cntr[RX]);
	struct message message = { .recv = post_recv(rig, DEVICE, LEN, 0) };

	message.send = post_send(rig, DEVICE, LEN, 0);
	rig_wait_count(rig, rig->b.cntr[RX], count + 1);
	rig_wait_count(rig, rig->a.cntr[TX], count + 1);
	return message;
}

static int try_wait(const struct rig *rig, struct fid *fid)
{
	return fi_trywait(rig->b.fabric, &fid, 1);
}

static int wait_fd(struct fid *fid)
{
	int fd = -1;

	OK(fi_control(fid, FI_GETWAIT, &fd));
	return fd;
}

static bool wakes(int fd)
{
	return poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, PATIENCE_MS) == 1;
}

static void trywait_sees_a_held_entry(struct rig *rig)
{
	struct message message;

	OPEN(rig, .counters = true, .wait_obj = FI_WAIT_FD);
	message = hold_an_entry(rig);
	for (int i = 0; i < 3; i++)
		assert_int_equal(try_wait(rig, &rig->b.cq[RX]->fid), -FI_EAGAIN);
	expect_delivery(rig, message.recv, message.send);
	rig_expect_quiet(rig, rig->b.cq[RX]);
	POST(rig, try_wait(rig, &rig->b.cq[RX]->fid));
}

static void trywait_takes_a_long_list(struct rig *rig)
{
	struct message message;
	struct fid *fids[40];

	OPEN(rig, .counters = true, .wait_obj = FI_WAIT_FD);
	message = hold_an_entry(rig);
	for (size_t i = 0; i < HMEM_COUNT(fids); i++)
		fids[i] = &rig->b.cq[i + 1 < HMEM_COUNT(fids) ? TX : RX]->fid;
	POST(rig, fi_trywait(rig->b.fabric, fids, HMEM_COUNT(fids) - 1));
	assert_int_equal(fi_trywait(rig->b.fabric, fids, HMEM_COUNT(fids)), -FI_EAGAIN);
	expect_delivery(rig, message.recv, message.send);
}

/* The entry is taken after fi_trywait() has said that it is safe to sleep. */
static void a_wait_object_wakes_for_a_held_entry(struct rig *rig)
{
	struct message message;
	int fd;

	OPEN(rig, .counters = true, .wait_obj = FI_WAIT_FD);
	fd = wait_fd(&rig->b.cq[RX]->fid);
	message = hold_an_entry(rig);
	expect_delivery(rig, message.recv, message.send);
	rig_expect_quiet(rig, rig->b.cq[RX]);
	POST(rig, try_wait(rig, &rig->b.cq[RX]->fid));
	message = hold_an_entry(rig);
	assert_true(wakes(fd));
	expect_delivery(rig, message.recv, message.send);
}

static void a_wait_object_wakes_for_a_message(struct rig *rig)
{
	int fd;

	OPEN(rig, .wait_obj = FI_WAIT_FD);
	fd = wait_fd(&rig->b.cq[RX]->fid);
	for (enum memory memory = HOST; memory <= DEVICE; memory++) {
		const struct op *recv;
		const struct op *send;

		exchange(rig, memory);
		recv = post_recv(rig, memory, LEN, 0);
		rig_expect_quiet(rig, rig->b.cq[RX]);
		POST(rig, try_wait(rig, &rig->b.cq[RX]->fid));
		send = post_send(rig, memory, LEN, 0);
		assert_true(wakes(fd));
		expect_delivery(rig, recv, send);
	}
}

static void an_error_that_ends_sread_can_be_read(struct rig *rig)
{
	struct fi_cq_tagged_entry entry;
	struct op *recv;

	OPEN(rig, .wait_obj = FI_WAIT_UNSPEC);
	recv = post_recv(rig, DEVICE, LEN, 0);
	OK(fi_cancel(&rig->b.ep->fid, recv));
	assert_int_equal(fi_cq_sread(rig->b.cq[RX], &entry, 1, NULL, PATIENCE_MS), -FI_EAVAIL);
	expect_error(rig, rig->b.cq[RX], recv, FI_ECANCELED);
}

static void sread_returns_a_held_entry_at_once(struct rig *rig)
{
	struct fi_cq_tagged_entry entries[4];
	struct message message;
	int64_t start;

	OPEN(rig, .counters = true, .wait_obj = FI_WAIT_UNSPEC);
	message = hold_an_entry(rig);
	start = now_ms();
	assert_int_equal(fi_cq_sread(rig->b.cq[RX], entries, 4, NULL, PATIENCE_MS), 1);
	assert_in_range(now_ms() - start, 0, PATIENCE_MS / 2);
	assert_ptr_equal(entries[0].op_context, message.recv);
	expect_data(message.recv, message.send);
}

static void *sleep_for_an_entry(void *cq)
{
	struct fi_cq_tagged_entry entry;

	return fi_cq_sread(cq, &entry, 1, NULL, PATIENCE_MS) == 1 ? entry.op_context : NULL;
}

static void a_sleeper_gets_what_a_counter_read_takes(struct rig *rig)
{
	need_blocking_reads(rig);
	OPEN(rig, .counters = true, .wait_obj = FI_WAIT_UNSPEC);
	for (uint64_t i = 1; i <= 5; i++) {
		const struct op *recv = post_recv(rig, DEVICE, LEN, 0);
		struct op *send = new_send(rig, DEVICE, LEN);
		const int64_t start = now_ms();
		pthread_t thread;
		void *context;

		OK(pthread_create(&thread, NULL, sleep_for_an_entry, rig->b.cq[RX]));
		usleep(2000);
		op_post(rig, rig->a.ep, send, CALL_SEND, 0);
		rig_wait_count(rig, rig->b.cntr[RX], i);
		OK(pthread_join(thread, &context));
		assert_ptr_equal(context, recv);
		assert_in_range(now_ms() - start, 0, PATIENCE_MS / 2);
		expect_data(recv, send);
		rig_done(rig, rig->a.cq[TX], send);
	}
}

/* That thread sleeps in the provider with no lock, which is safe only until the first record. */
static void a_sleeper_from_before_any_device_traffic_is_woken(struct rig *rig)
{
	const struct op *recv;
	const struct op *send;
	pthread_t thread;
	void *context;
	int64_t start;

	need_blocking_reads(rig);
	OPEN(rig, .counters = true, .wait_obj = FI_WAIT_UNSPEC);
	exchange(rig, HOST);
	OK(pthread_create(&thread, NULL, sleep_for_an_entry, rig->b.cq[RX]));
	usleep(20000);
	start = now_ms();
	recv = post_recv(rig, DEVICE, LEN, 0);
	send = post_send(rig, DEVICE, LEN, 0);
	rig_wait_count(rig, rig->b.cntr[RX], 2);
	OK(pthread_join(thread, &context));
	assert_ptr_equal(context, recv);
	assert_in_range(now_ms() - start, 0, PATIENCE_MS / 2);
	expect_data(recv, send);
	rig_done(rig, rig->a.cq[TX], send);
}

static void a_wait_set_sees_a_held_entry(struct rig *rig)
{
	struct message message;

	OPEN(rig, .counters = true, .wait_obj = FI_WAIT_SET);
	message = hold_an_entry(rig);
	for (int i = 0; i < 3; i++)
		OK(fi_wait(rig->b.wait_set, PATIENCE_MS));
	expect_delivery(rig, message.recv, message.send);
}

static bool is_polled(struct fid_poll *set, const void *context)
{
	void *contexts[4];
	const int count = fi_poll(set, contexts, HMEM_COUNT(contexts));
	int found = 0;

	assert_in_range(count, 0, 2);
	for (int i = 0; i < count; i++)
		found += contexts[i] == context;
	assert_in_range(found, 0, 1);
	return found;
}

static void a_poll_set_names_the_cq_with_an_entry(struct rig *rig)
{
	struct fi_poll_attr attr = { 0 };
	struct message message;
	struct fid_poll *set;
	int64_t deadline = 0;
	int ret;

	OPEN(rig, .counters = true);
	ret = fi_poll_open(rig->b.domain, &attr, &set);
	if (ret)
		rig_skip_as_unsupported(
			ret, fi_poll_open(rig_inner(&rig->b, rig->b.domain), &attr, &set));
	OK(fi_poll_add(set, &rig->b.cq[TX]->fid, 0));
	OK(fi_poll_add(set, &rig->b.cq[RX]->fid, 0));
	message = hold_an_entry(rig);
	assert_true(is_polled(set, &rig->b.cq[RX]));
	assert_false(is_polled(set, &rig->b.cq[TX]));
	expect_delivery(rig, message.recv, message.send);
	assert_false(is_polled(set, &rig->b.cq[RX]));

	message.recv = post_recv(rig, DEVICE, LEN, 0);
	message.send = post_send(rig, DEVICE, LEN, 0);
	while (!is_polled(set, &rig->b.cq[RX]))
		assert_true(rig_retry(rig, &deadline));
	rig_wait_count(rig, rig->b.cntr[RX], 2);
	OK(fi_poll_del(set, &rig->b.cq[RX]->fid, 0));
	assert_false(is_polled(set, &rig->b.cq[RX]));
	OK(fi_poll_del(set, &rig->b.cq[TX]->fid, 0));
	OK(fi_close(&set->fid));
	expect_delivery(rig, message.recv, message.send);
}

int main(void)
{
	/* shm and the simulated NIC have no file descriptor to wait on. */
	enum {
		WITH_FD = ON_RXM | ON_TCP | ON_SOCKETS | ON_VERBS
	};
	static const struct rig_test tests[] = {
		RIG_TEST(trywait_sees_a_held_entry, WITH_FD),
		RIG_TEST(trywait_takes_a_long_list, ON_RXM | ON_SOCKETS),
		RIG_TEST(a_wait_object_wakes_for_a_held_entry, WITH_FD),
		RIG_TEST(a_wait_object_wakes_for_a_message, WITH_FD),
		RIG_TEST(an_error_that_ends_sread_can_be_read, ON_BOTH_PATHS),
		RIG_TEST(sread_returns_a_held_entry_at_once, ON_BOTH_PATHS | ON_REAL),
		RIG_TEST(a_sleeper_gets_what_a_counter_read_takes, ON_BOTH_PATHS | ON_REAL),
		RIG_TEST(a_sleeper_from_before_any_device_traffic_is_woken,
			 ON_BOTH_PATHS | ON_REAL),
		RIG_TEST(a_wait_set_sees_a_held_entry, WITH_FD),
		RIG_TEST(a_poll_set_names_the_cq_with_an_entry, ON_REAL),
	};

	return rig_main(tests, HMEM_COUNT(tests));
}
