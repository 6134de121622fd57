/* SPDX-License-Identifier: BSD-2-Clause */
/* Staged transmits that the provider has no room for, and fences behind staged operations. */
#include <unistd.h>

#include "job.h"

enum {
	BYTES = 64, /* few enough for an inject and for an atomic */
	POLLS = 20,
	PEER_ONLY_MS = 200
};

/* How the endpoint is set up. With none of these, it has manual progress and reports by entries. */
struct setup {
	bool automatic;
	bool counted_only; /* transmits are unsignalled, and a counter reports them */
};

/* A transmit from node a, and the host memory of node b where its bytes arrive. */
struct transmit {
	struct call call;
	struct op *op;
	struct op *recv; /* NULL unless it is a message */
	char *target;
};

static const struct call plain_send = { "fi_send", CALL_SEND, FORM_PLAIN };
static const struct call plain_write = { "fi_write", CALL_WRITE, FORM_PLAIN };
static atomic_int accepted;

static void count_accepted(enum simnic_call call)
{
	accepted += call == SIMNIC_TRANSFER;
}

static void open_nodes(struct rig *rig, struct rig_options options)
{
	const struct setup *setup = rig->argument ? rig->argument : &(struct setup){ 0 };

	nic->switches.auto_progress = setup->automatic;
	options.caps |= FI_TAGGED | FI_RMA | FI_ATOMIC;
	options.selective |= setup->counted_only;
	options.counters |= setup->counted_only;
	rig_open(rig, &options);
	accepted = 0;
	nic->observer = count_accepted;
}

/* The NIC answers every post with this error from now on, or none if it is 0. */
static void refuse_posts(int error)
{
	nic->fail_kinds = error ? 1 << SIMNIC_POST : 0;
	if (!error)
		return;
	nic->fail_error = error;
	nic->fail_always = true;
	nic->fail_countdown = 1;
}

/* An atomic's target starts at zero, so that its sum is the operand. */
static struct transmit prepare(struct rig *rig, const struct call *call, enum memory memory)
{
	struct transmit transmit = { .call = *call, .op = new_send(rig, memory, BYTES) };

	if (call->family < CALL_WRITE) {
		transmit.recv = op_post(rig, rig->b.ep, new_recv(rig, HOST, BYTES),
					call->family + 1, FI_COMPLETION);
		transmit.target = transmit.recv->buf;
	} else {
		transmit.target = memset(rig_host(rig, BYTES), 0, BYTES);
		transmit.op->args.remote = rig_expose(rig, &rig->b, transmit.target, BYTES);
	}
	return transmit;
}

static ssize_t post(const struct rig *rig, const struct transmit *transmit)
{
	return call_post(&transmit->call, rig->a.ep, &transmit->op->args);
}

/* Takes the entry that node b gets, if it gets one. */
static void expect_arrival(struct rig *rig, const struct transmit *transmit)
{
	if (transmit->recv)
		rig_done(rig, rig->b.cq[RX], transmit->recv);
	else if (call_has_cq_data(&transmit->call))
		OK(rig_wait(rig, rig->b.cq[RX]).err);
	rig_expect(transmit->target, BYTES, transmit->op->seed);
}

static void expect_completion(struct rig *rig, const struct transmit *transmit, uint64_t count)
{
	if (rig->options.selective)
		rig_wait_count(rig, rig->a.cntr[TX], count);
	else
		rig_done(rig, rig->a.cq[TX], transmit->op);
	expect_arrival(rig, transmit);
}

/* Leaves the NIC refusing every post, and the transmit in the hook's queue. */
static struct transmit queue(struct rig *rig, const struct call *call)
{
	const struct transmit transmit = prepare(rig, call, DEVICE);

	refuse_posts(FI_EAGAIN);
	OK(post(rig, &transmit));
	return transmit;
}

static bool only_transmits(const struct call *call)
{
	return call->family == CALL_SEND || call->family == CALL_TSEND ||
	       call->family == CALL_WRITE || call->family == CALL_ATOMIC;
}

static void expect_one_copy(struct rig *rig, const struct call *call, uint64_t *count)
{
	const struct transmit first = prepare(rig, call, DEVICE);
	const struct transmit second = prepare(rig, call, DEVICE);
	const uint64_t before = sim()->copied_bytes;

	refuse_posts(FI_EAGAIN);
	OK(post(rig, &first));
	for (int i = 0; i < POLLS; i++) {
		assert_int_equal(post(rig, &second), -FI_EAGAIN);
		rig_progress(rig);
	}
	rig_expect_quiet(rig, rig->a.cq[TX]);
	refuse_posts(0);
	expect_completion(rig, &first, ++*count);
	assert_int_equal(sim()->copied_bytes - before, BYTES);
	POST(rig, post(rig, &second));
	expect_completion(rig, &second, ++*count);
	assert_int_equal(sim()->copied_bytes - before, 2 * BYTES);
}

static void a_refused_transmit_is_queued_and_copied_once(struct rig *rig)
{
	uint64_t count = 0;

	open_nodes(rig, (struct rig_options){ 0 });
	for (const struct call *call = calls; call < calls + CALL_COUNT; call++)
		if (only_transmits(call) && !call_is_inject(call))
			expect_one_copy(rig, call, &count);
	rig_expect_quiet(rig, rig->a.cq[TX]);
	assert_int_equal(accepted, count);
	assert_int_equal(rig_stats(&rig->a).staged.operations, count);
}

/* The program may reuse its lists when the call returns, unless the provider has FI_ASYNC_IOV. */
static void a_queued_transmit_keeps_its_own_arguments(struct rig *rig)
{
	uint64_t count = 0;

	open_nodes(rig, (struct rig_options){ 0 });
	for (const struct call *call = calls; call < calls + CALL_COUNT; call++) {
		struct transmit transmit;

		if (!only_transmits(call) || !call_takes_vector(call))
			continue;
		transmit = queue(rig, call);
		memset(&transmit.op->args, 0xff, sizeof(transmit.op->args));
		refuse_posts(0);
		expect_completion(rig, &transmit, ++count);
	}
}

static void a_later_host_send_stays_later(struct rig *rig)
{
	struct transmit first;
	struct transmit second;

	open_nodes(rig, (struct rig_options){ 0 });
	first = prepare(rig, &plain_send, DEVICE);
	second = prepare(rig, &plain_send, HOST);
	refuse_posts(FI_EAGAIN);
	OK(post(rig, &first));
	refuse_posts(0);
	POST(rig, post(rig, &second));
	expect_completion(rig, &first, 1);
	expect_completion(rig, &second, 2);
}

static void a_queued_send_leaves_with_no_further_call(struct rig *rig)
{
	const int64_t deadline = hmem_deadline(PATIENCE_MS);
	struct transmit transmit;

	open_nodes(rig, (struct rig_options){ 0 });
	transmit = queue(rig, &plain_send);
	refuse_posts(0);
	while (!accepted) {
		assert_true(hmem_time_left(deadline, 1));
		usleep(100);
	}
	expect_completion(rig, &transmit, 1);
}

/* A program that waits for the reply to its send may never read the transmit CQ. */
static void reading_the_receive_cq_sends_a_queued_send(struct rig *rig)
{
	const int64_t deadline = hmem_deadline(PATIENCE_MS);
	struct fi_cq_err_entry entry;
	struct transmit transmit;

	open_nodes(rig, (struct rig_options){ 0 });
	transmit = queue(rig, &plain_send);
	refuse_posts(0);
	while (!accepted) {
		assert_true(hmem_time_left(deadline, 1));
		assert_false(rig_poll(rig->a.cq[RX], &entry));
	}
	expect_completion(rig, &transmit, 1);
}

static void a_blocking_read_sends_a_queued_send(struct rig *rig)
{
	struct fi_cq_tagged_entry entry;
	struct transmit transmit;

	open_nodes(rig, (struct rig_options){ .wait_obj = FI_WAIT_UNSPEC });
	transmit = queue(rig, &plain_send);
	refuse_posts(0);
	assert_int_equal(fi_cq_sread(rig->a.cq[TX], &entry, 1, NULL, PATIENCE_MS), 1);
	assert_ptr_equal(entry.op_context, transmit.op);
	expect_arrival(rig, &transmit);
}

/* The endpoint must also be fit to send again. */
static void expect_never_sent(struct rig *rig, struct transmit *transmit)
{
	refuse_posts(0);
	rig_expect_quiet(rig, rig->a.cq[TX]);
	assert_int_equal(accepted, 0);
	assert_int_equal(rig_stats(&rig->a).in_flight, 0);
	transmit->op = new_send(rig, DEVICE, BYTES);
	OK(post(rig, transmit));
	expect_completion(rig, transmit, 1);
}

/* The address could next be given to another peer, which must not get the message. */
static void removing_its_address_ends_a_queued_send(struct rig *rig)
{
	struct transmit transmit;

	open_nodes(rig, (struct rig_options){ 0 });
	transmit = queue(rig, &plain_send);
	OK(fi_av_remove(rig->a.av, &rig->a.peer, 1, 0));
	refuse_posts(0);
	assert_true(expect_error(rig, rig->a.cq[TX], transmit.op, FI_ECANCELED).flags & FI_SEND);
	assert_int_equal(accepted, 0);
	assert_int_equal(rig_stats(&rig->a).in_flight, 0);
}

static void a_later_refusal_gives_an_error_entry_and_count(struct rig *rig)
{
	struct transmit transmit;

	open_nodes(rig, (struct rig_options){ .counters = true });
	transmit = queue(rig, &plain_send);
	refuse_posts(FI_EHOSTUNREACH);
	expect_error(rig, rig->a.cq[TX], transmit.op, FI_EHOSTUNREACH);
	assert_int_equal(fi_cntr_readerr(rig->a.cntr[TX]), 1);
	assert_int_equal(fi_cntr_read(rig->a.cntr[TX]), 0);
	expect_never_sent(rig, &transmit);
	assert_int_equal(fi_cntr_readerr(rig->a.cntr[TX]), 1);
	assert_int_equal(fi_cntr_read(rig->a.cntr[TX]), 1);
}

static int try_wait(struct fid_fabric *fabric, struct fid *fid)
{
	return fi_trywait(fabric, &fid, 1);
}

/* Reads node a's CQs until the provider itself has no objection to sleep. */
static void await_idle_provider(const struct node *a, struct fid_cq *cq)
{
	const int64_t deadline = hmem_deadline(PATIENCE_MS);
	struct fi_cq_err_entry entry;

	do {
		assert_true(hmem_time_left(deadline, 1));
		assert_false(rig_poll(a->cq[TX], &entry) || rig_poll(a->cq[RX], &entry));
	} while (try_wait(rig_inner(a, a->fabric), rig_inner(a, cq)));
}

/*
 * No wait object would wake a program that went to sleep with a send in the hook's queue. rxm
 * refuses the send until node b has been driven, and so has accepted the connection.
 */
static void a_queued_send_forbids_sleep(struct rig *rig)
{
	const struct node *a = &rig->a;
	const struct op *recv;
	struct op *send;

	/* At this level the hook has no thread to retry it. */
	OPEN(rig, .wait_obj = FI_WAIT_FD, .threading = FI_THREAD_DOMAIN, .manual_progress = true);
	recv = post_recv(rig, HOST, 128 * HMEM_KIB, 0);
	send = new_send(rig, DEVICE, 128 * HMEM_KIB);
	OK(op_call(a->ep, send, CALL_SEND, FORM_PLAIN));
	for (int i = 0; i < POLLS; i++) {
		await_idle_provider(a, a->cq[i % 2]);
		assert_int_equal(try_wait(a->fabric, &a->cq[i % 2]->fid), -FI_EAGAIN);
	}
	expect_delivery(rig, recv, send);
	OK(RETRY(rig, try_wait(a->fabric, &a->cq[TX]->fid)));
}

/* Otherwise a dead peer would cost the program a core. */
static void a_send_that_the_thread_retries_allows_sleep(struct rig *rig)
{
	const struct node *a = &rig->a;
	const int64_t deadline = hmem_deadline(PATIENCE_MS);
	struct transmit transmit;

	OPEN(rig, .wait_obj = FI_WAIT_FD);
	transmit = prepare(rig, &plain_send, DEVICE);
	OK(post(rig, &transmit));
	do {
		assert_true(hmem_time_left(deadline, 1));
		await_idle_provider(a, a->cq[RX]);
	} while (try_wait(a->fabric, &a->cq[RX]->fid));
	expect_completion(rig, &transmit, 1);
}

static void a_fence_waits_for_a_queued_write(struct rig *rig)
{
	struct transmit fenced;
	struct transmit write;

	open_nodes(rig, (struct rig_options){ .caps = FI_FENCE });
	fenced = prepare(rig, &(struct call){ "fi_sendmsg", CALL_SEND, FORM_MSG }, HOST);
	fenced.op->args.flags = FI_FENCE;
	write = queue(rig, &plain_write);
	refuse_posts(0);
	POST(rig, post(rig, &fenced));
	expect_arrival(rig, &fenced);
	expect_arrival(rig, &write);
	rig_done(rig, rig->a.cq[TX], write.op);
	rig_done(rig, rig->a.cq[TX], fenced.op);
}

/* The rig checks that no MR and no pinned memory is left either. */
static void closing_drops_a_queued_send(struct rig *rig)
{
	open_nodes(rig, (struct rig_options){ 0 });
	queue(rig, &plain_send);
	close_ep(&rig->a.ep);
	refuse_posts(0);
	assert_int_equal(rig_stats(&rig->a).in_flight, 0);
	rig_expect_quiet(rig, rig->a.cq[TX]);
	rig_expect_quiet(rig, rig->b.cq[RX]);
	assert_int_equal(accepted, 0);
	OK(rig->a.hook->flush(rig->a.hook));
	assert_int_equal(rig_stats(&rig->a).pinned_bytes, 0);
}

static void expect_refusal(struct rig *rig, const struct call *call)
{
	const struct transmit transmit = prepare(rig, call, DEVICE);

	refuse_posts(FI_EAGAIN);
	assert_int_equal(post(rig, &transmit), -FI_EAGAIN);
	refuse_posts(0);
	rig_expect_quiet(rig, rig->b.cq[RX]);
	assert_int_equal(accepted, 0);
	assert_int_equal(rig_stats(&rig->a).in_flight, 0);
}

/* Nothing would make the program call again, or tell it if the transmit failed. */
static void an_inject_is_not_queued(struct rig *rig)
{
	open_nodes(rig, (struct rig_options){ .counters = true });
	for (const struct call *call = calls; call < calls + CALL_COUNT; call++)
		if (call_is_inject(call))
			expect_refusal(rig, call);
}

/* At this threading level the hook has no thread, and nothing would make the program poll. */
static void an_unsignalled_uncounted_transmit_is_not_queued(struct rig *rig)
{
	open_nodes(rig, (struct rig_options){ .selective = true, .threading = FI_THREAD_DOMAIN });
	for (const struct call *call = calls; call < calls + CALL_COUNT; call++)
		if (only_transmits(call))
			expect_refusal(rig, call);
}

static void a_transmit_reaches_a_willing_provider_during_its_post(struct rig *rig)
{
	int posted = 0;

	open_nodes(rig, (struct rig_options){ 0 });
	for (const struct call *call = calls; call < calls + CALL_COUNT; call++) {
		struct transmit transmit;

		if (!only_transmits(call))
			continue;
		transmit = prepare(rig, call, DEVICE);
		OK(post(rig, &transmit));
		assert_int_equal(accepted, ++posted);
	}
}

/* Node a is driven only if the message does not come otherwise, as that could hide a fault. */
static void await_at_the_peer(struct rig *rig, const struct op *recv)
{
	const int64_t deadline = hmem_deadline(PEER_ONLY_MS);
	struct fi_cq_err_entry entry;

	while (hmem_time_left(deadline, 1)) {
		if (rig_poll(rig->b.cq[RX], &entry)) {
			OK(entry.err);
			return;
		}
		usleep(100);
	}
	rig_done(rig, rig->b.cq[RX], recv);
}

static void fence_a_read(struct rig *rig, const struct call *call)
{
	const struct transmit fenced = prepare(rig, call, HOST);
	const struct op *source = new_send(rig, HOST, BYTES);
	struct op *read = op_new(rig, &rig->a, DEVICE, BYTES);

	read->args.remote = rig_expose(rig, &rig->b, source->buf, BYTES);
	fenced.op->args.flags = FI_FENCE | FI_COMPLETION;
	op_post(rig, rig->a.ep, read, CALL_READ, FI_COMPLETION);
	POST(rig, post(rig, &fenced));
	await_at_the_peer(rig, fenced.recv);
	rig_expect(read->buf, BYTES, source->seed);
	rig_done(rig, rig->a.cq[TX], read);
	rig_done(rig, rig->a.cq[TX], fenced.op);
}

/* The calls that take flags do not use the endpoint's default flags, and the others only those. */
static void fence_reads(struct rig *rig, bool by_default)
{
	OPEN(rig, .caps = FI_TAGGED | FI_RMA | FI_FENCE, .op_flags[TX] = by_default ? FI_FENCE : 0);
	for (const struct call *call = calls; call < calls + CALL_COUNT; call++)
		if ((call->family == CALL_SEND || call->family == CALL_TSEND) &&
		    !call_is_inject(call) && (call->form != FORM_MSG) == by_default)
			fence_a_read(rig, call);
}

static void a_fenced_host_send_waits_for_a_staged_read(struct rig *rig)
{
	fence_reads(rig, false);
}

static void a_default_fence_waits_for_a_staged_read(struct rig *rig)
{
	fence_reads(rig, true);
}

#define ON_STAGING_NIC (ON_NIC_STAGED | ON_STRICT_STAGED)
#define TEST_WITH(function, setup) \
	{ \
		.name = #function "+" #setup, .run = (function), .targets = ON_NIC_STAGED, \
		.argument = &(setup) \
	}

int main(void)
{
	static const struct setup automatic = { .automatic = true };
	static const struct setup counted_only = { .counted_only = true };
	static const struct rig_test tests[] = {
		RIG_TEST(a_refused_transmit_is_queued_and_copied_once, ON_STAGING_NIC),
		TEST_WITH(a_refused_transmit_is_queued_and_copied_once, automatic),
		TEST_WITH(a_refused_transmit_is_queued_and_copied_once, counted_only),
		RIG_TEST(a_queued_transmit_keeps_its_own_arguments, ON_NIC_STAGED),
		RIG_TEST(a_later_host_send_stays_later, ON_STAGING_NIC),
		TEST_WITH(a_later_host_send_stays_later, automatic),
		TEST_WITH(a_queued_send_leaves_with_no_further_call, automatic),
		RIG_TEST(reading_the_receive_cq_sends_a_queued_send, ON_NIC_STAGED),
		RIG_TEST(a_blocking_read_sends_a_queued_send, ON_NIC_STAGED),
		RIG_TEST(removing_its_address_ends_a_queued_send, ON_STAGING_NIC),
		TEST_WITH(removing_its_address_ends_a_queued_send, automatic),
		RIG_TEST(a_later_refusal_gives_an_error_entry_and_count, ON_STAGING_NIC),
		TEST_WITH(a_later_refusal_gives_an_error_entry_and_count, automatic),
		TEST_WITH(a_later_refusal_gives_an_error_entry_and_count, counted_only),
		RIG_TEST(a_queued_send_forbids_sleep, ON_RXM),
		RIG_TEST(a_send_that_the_thread_retries_allows_sleep, ON_RXM),
		RIG_TEST(a_fence_waits_for_a_queued_write, ON_STAGING_NIC),
		RIG_TEST(closing_drops_a_queued_send, ON_NIC_STAGED),
		TEST_WITH(closing_drops_a_queued_send, automatic),
		RIG_TEST(an_inject_is_not_queued, ON_NIC_STAGED),
		RIG_TEST(an_unsignalled_uncounted_transmit_is_not_queued, ON_NIC_STAGED),
		RIG_TEST(a_transmit_reaches_a_willing_provider_during_its_post, ON_NIC_STAGED),
		TEST_WITH(a_transmit_reaches_a_willing_provider_during_its_post, automatic),
		RIG_TEST(a_fenced_host_send_waits_for_a_staged_read, ON_STAGING_NIC | ON_SOCKETS),
		RIG_TEST(a_default_fence_waits_for_a_staged_read, ON_STAGING_NIC),
	};

	return scene_main(tests, HMEM_COUNT(tests));
}
