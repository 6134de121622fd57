/* SPDX-License-Identifier: BSD-2-Clause */
/* Copying staged receives to the device: what is copied, when, and who must wait for it. */
#include <pthread.h>

#include "gate.h"

enum {
	LONGEST_TRUNCATED = 16,
	BATCH = 8,
	BATCH_LEN = 64 * 1024,
	/* A hook may rightly make one thread wait for another that is held, so such holds end. */
	BRIEF_HOLD_MS = 200
};

/* Sends one byte more than fits, and checks that those that fit have arrived, and no other. */
static void truncate_into(struct rig *rig, struct op *recv, const unsigned char *message)
{
	unsigned char found[LONGEST_TRUNCATED + 1];

	POST(rig, fi_send(rig->a.ep, message, recv->len + 1, NULL, rig->a.peer, NULL));
	expect_error(rig, rig->b.cq[RX], recv, FI_ETRUNC);
	rig_wait(rig, rig->a.cq[TX]);
	rig_read(found, recv->buf, recv->len + 1);
	assert_memory_equal(found, message, recv->len);
	assert_int_equal(found[recv->len], RIG_BLANK);
}

/* Each value differs from the one before, so that a buffer that was left alone is noticed. */
static void a_truncated_receive_gets_every_value(struct rig *rig)
{
	unsigned char message[LONGEST_TRUNCATED + 1];

	rig_open(rig, NULL);
	for (size_t len = 1; len <= LONGEST_TRUNCATED; len++) {
		struct op *recv = new_recv(rig, DEVICE, len);
		const int step = rig->target & ON_NIC || len == 1 ? 1 : 17;

		for (int value = 0; value <= UINT8_MAX; value += step) {
			op_post(rig, rig->b.ep, recv, CALL_RECV, FI_COMPLETION);
			truncate_into(rig, recv, memset(message, value, sizeof(message)));
		}
	}
}

static atomic_int copies_started;
static atomic_int copies_before_a_wait;

static void count_copies(enum simgpu_call call)
{
	copies_started += call == SIMGPU_COPY;
	if (call == SIMGPU_WAIT && !copies_before_a_wait)
		copies_before_a_wait = copies_started;
}

/* The simulated NIC has delivered a message when its sender has the entry. */
static const struct op *deliver(struct rig *rig, size_t len)
{
	const struct op *send = post_send(rig, HOST, len, FI_COMPLETION);
	struct fi_cq_err_entry entry;

	assert_true(rig_poll(rig->a.cq[TX], &entry));
	OK(entry.err);
	return send;
}

static void the_receives_of_one_poll_are_copied_together(struct rig *rig)
{
	struct fi_cq_tagged_entry entries[BATCH];
	const struct op *recvs[BATCH];
	const struct op *sends[BATCH];

	rig_open(rig, NULL);
	for (size_t i = 0; i < BATCH; i++)
		recvs[i] = post_recv(rig, DEVICE, BATCH_LEN, FI_COMPLETION);
	for (size_t i = 0; i < BATCH; i++)
		sends[i] = deliver(rig, BATCH_LEN);
	copies_started = copies_before_a_wait = 0;
	sim()->observer = count_copies;
	assert_int_equal(fi_cq_read(rig->b.cq[RX], entries, BATCH), BATCH);
	sim()->observer = NULL;
	assert_in_range(copies_before_a_wait, BATCH / 2, BATCH);
	for (size_t i = 0; i < BATCH; i++) {
		assert_ptr_equal(entries[i].op_context, recvs[i]);
		expect_data(recvs[i], sends[i]);
	}
}

/* A second thread, which reads node b's receive CQ once. */
static struct {
	pthread_t thread;
	enum simgpu_call held_at;
	struct gate gates[2];
	struct fi_cq_tagged_entry entry;
	ssize_t ret;
} reader;
static _Thread_local bool is_reader;

static void *read_once(void *cq)
{
	is_reader = true;
	reader.ret = fi_cq_read(cq, &reader.entry, 1);
	return NULL;
}

static void start_reader(const struct rig *rig)
{
	gate_reset(&reader.gates[0]);
	gate_reset(&reader.gates[1]);
	OK(pthread_create(&reader.thread, NULL, read_once, rig->b.cq[RX]));
	assert_true(gate_await(&reader.gates[0].reached, PATIENCE_MS));
}

static void hold_in_the_driver(enum simgpu_call call)
{
	if (is_reader && call == reader.held_at)
		gate_hold(&reader.gates[0], PATIENCE_MS);
}

/* This makes no assertion, so that the reader is always joined. */
static bool gets_entry_while_held(const struct rig *rig, const struct op *recv)
{
	struct fi_cq_tagged_entry entry = { 0 };

	while (!reader.gates[0].passed && fi_cq_read(rig->b.cq[RX], &entry, 1) == -FI_EAGAIN)
		rig_progress(rig);
	return !reader.gates[0].passed && entry.op_context == recv;
}

static void overtake_a_copy(struct rig *rig, enum simgpu_call held_at)
{
	const struct op *device = post_recv(rig, DEVICE, BATCH_LEN, FI_COMPLETION);
	const struct op *host = post_recv(rig, HOST, LEN, FI_COMPLETION);
	const struct op *first = deliver(rig, BATCH_LEN);
	const struct op *second;
	bool overtook;

	reader.held_at = held_at;
	start_reader(rig);
	second = deliver(rig, LEN);
	overtook = gets_entry_while_held(rig, host);
	reader.gates[0].open = true;
	OK(pthread_join(reader.thread, NULL));
	assert_true(overtook);
	assert_int_equal(reader.ret, 1);
	assert_ptr_equal(reader.entry.op_context, device);
	expect_data(device, first);
	expect_data(host, second);
}

static void a_stuck_copy_holds_up_no_host_completion(struct rig *rig)
{
	OPEN(rig, .counters = rig->argument != NULL);
	rig_skip_if(rig->b.info->rx_attr->comp_order & FI_ORDER_STRICT,
		    "the provider promises entries in order");
	sim()->observer = hold_in_the_driver;
	overtake_a_copy(rig, SIMGPU_COPY);
	overtake_a_copy(rig, SIMGPU_WAIT);
}

static struct fi_ops_cq *provider_ops;

/* Holds the reader on its way into the provider's read, and again on its way out. */
static ssize_t read_slowly(struct fid_cq *cq, void *buf, size_t count, fi_addr_t *sources)
{
	ssize_t ret;

	if (is_reader)
		gate_hold(&reader.gates[0], BRIEF_HOLD_MS);
	ret = provider_ops->readfrom(cq, buf, count, sources);
	if (is_reader)
		gate_hold(&reader.gates[1], BRIEF_HOLD_MS);
	return ret;
}

static ssize_t read_slowly_without_sources(struct fid_cq *cq, void *buf, size_t count)
{
	return read_slowly(cq, buf, count, NULL);
}

/* The simulated NIC has no observer for reads, so this puts one in its table of operations. */
static void slow_down_reads(const struct node *node, struct fid_cq *cq)
{
	static struct fi_ops_cq ops;
	struct fid_cq *inner = rig_inner(node, cq);

	provider_ops = inner->ops;
	ops = *provider_ops;
	ops.read = read_slowly_without_sources;
	ops.readfrom = read_slowly;
	inner->ops = &ops;
}

/*
 * The reader enters the provider while the domain has seen only host memory, and comes out with the
 * entry of its first staged receive. The counter has counted a host receive too, so its value alone
 * does not tell the hook that an entry is still on its way.
 */
static void a_count_waits_for_a_copy_in_another_thread(struct rig *rig)
{
	const struct op *recv;
	const struct op *send;
	char found[LEN];

	OPEN(rig, .counters = true);
	exchange(rig, HOST);
	slow_down_reads(&rig->b, rig->b.cq[RX]);
	recv = new_recv(rig, DEVICE, LEN);
	start_reader(rig);
	OK(fi_recv(rig->b.ep, recv->buf, LEN, NULL, FI_ADDR_UNSPEC, recv->args.context));
	send = deliver(rig, LEN);
	reader.gates[0].open = true;
	assert_true(gate_await(&reader.gates[1].reached, PATIENCE_MS));
	rig_wait_count(rig, rig->b.cntr[RX], 2);
	rig_read(found, recv->buf, LEN);
	reader.gates[1].open = true;
	OK(pthread_join(reader.thread, NULL));
	assert_true(!memcmp(found, send->buf, LEN));
	if (reader.ret != 1)
		rig_done(rig, rig->b.cq[RX], recv);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(a_truncated_receive_gets_every_value, ON_NIC_STAGED | ON_SOCKETS),
		RIG_TEST(the_receives_of_one_poll_are_copied_together, ON_NIC_STAGED,
			 WITH_CUDA | WITH_HIP7 | WITH_ZE),
		RIG_TEST(a_stuck_copy_holds_up_no_host_completion, ON_NIC_STAGED),
		{ "a_stuck_copy_holds_up_no_host_completion+counters",
		  a_stuck_copy_holds_up_no_host_completion, ON_NIC_STAGED, .argument = "counters" },
		RIG_TEST(a_count_waits_for_a_copy_in_another_thread, ON_NIC_STAGED),
	};

	return scene_main(tests, HMEM_COUNT(tests));
}
