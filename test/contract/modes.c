/* SPDX-License-Identifier: BSD-2-Clause */
/* The mode bits, flags and limits of providers such as EFA, verbs and CXI. */
#include "contract.h"

enum {
	PREFIX = SIMNIC_PREFIX_SIZE,
	CHAIN = 3
};

static void gives_the_provider_room_in_each_context(struct rig *rig)
{
	static const uint64_t modes[] = { FI_CONTEXT, FI_CONTEXT2 };

	for (size_t i = 0; i < HMEM_COUNT(modes); i++) {
		const struct op *recvs[CHAIN];
		const struct op *sends[CHAIN];

		nic->switches.mode = modes[i];
		OPEN(rig, 0);
		for (size_t n = 0; n < CHAIN; n++) {
			recvs[n] = post_recv(rig, n == 1 ? HOST : DEVICE, LEN, 0);
			sends[n] = post_send(rig, n == 1 ? HOST : DEVICE, LEN, 0);
		}
		for (size_t n = 0; n < CHAIN; n++)
			expect_delivery(rig, recvs[n], sends[n]);
		rig_close(rig);
	}
}

static void check_prefixed(struct rig *rig, enum memory from, enum memory to, enum call_form form)
{
	const size_t len = form == FORM_INJECT ? SIMNIC_INJECT_SIZE : LEN;
	const struct op *recv = post_recv(rig, to, PREFIX + len + 8, 0);
	struct op *send = new_send(rig, from, PREFIX + len);

	rig_fill(send->buf + PREFIX, len, send->seed);
	POST(rig, op_call(rig->a.ep, send, CALL_SEND, form));
	assert_int_equal(rig_done(rig, rig->b.cq[RX], recv).len, PREFIX + len);
	rig_expect(recv->buf + PREFIX, len, send->seed);
	rig_expect_blank(recv->buf + PREFIX + len, GUARD);
	if (form != FORM_INJECT)
		rig_done(rig, rig->a.cq[TX], send);
}

static void leaves_the_prefix_to_the_provider(struct rig *rig)
{
	nic->switches.mode |= FI_MSG_PREFIX;
	OPEN(rig, 0);
	for (int i = 0; i < 4; i++) {
		check_prefixed(rig, i % 2, i / 2, FORM_PLAIN);
		check_prefixed(rig, i % 2, i / 2, FORM_INJECT);
	}
}

static void rma_has_no_prefix(struct rig *rig)
{
	char *target = rig_host(rig, LEN);
	struct op *write;

	nic->switches.mode |= FI_MSG_PREFIX;
	OPEN(rig, .caps = FI_RMA);
	write = new_send(rig, DEVICE, LEN);
	write->args.remote = rig_expose(rig, &rig->b, target, LEN);
	rig_done(rig, rig->a.cq[TX], op_post(rig, rig->a.ep, write, CALL_WRITE, 0));
	rig_expect(target, LEN, write->seed);
	assert_int_equal(rig_stats(&rig->a).direct.operations, rig->direct);
}

static void fi_inject_flag_gives_the_buffer_back_at_once(struct rig *rig)
{
	OPEN(rig, 0);
	for (int i = 0; i < 4; i++) {
		const struct op *recv = post_recv(rig, DEVICE, LEN, 0);
		const struct op *send = post_send(rig, i ? DEVICE : HOST, 48, FI_INJECT);

		rig_fill(send->buf, send->len, 0);
		expect_delivery(rig, recv, send);
	}
}

static void fi_inject_flag_can_be_unsignalled(struct rig *rig)
{
	const struct op *recv;
	const struct op *send;

	rig_skip_if(signals_everything(rig), "the provider reports unsignalled operations too");
	OPEN(rig, .selective = true);
	recv = post_recv(rig, DEVICE, LEN, FI_COMPLETION);
	send = post_send(rig, DEVICE, 48, FI_INJECT);
	rig_done(rig, rig->b.cq[RX], recv);
	expect_data(recv, send);
	rig_expect_quiet(rig, rig->a.cq[TX]);
	assert_int_equal(rig_stats(&rig->a).in_flight, 0);
}

static void refuses_an_oversized_inject(struct rig *rig)
{
	struct op *send;

	OPEN(rig, 0);
	send = new_send(rig, DEVICE, rig->a.info->tx_attr->inject_size + 1);
	send->args.flags = FI_INJECT;
	assert_int_equal(op_call(rig->a.ep, send, CALL_SEND, FORM_INJECT), -FI_EMSGSIZE);
	assert_int_equal(op_call(rig->a.ep, send, CALL_SEND, FORM_MSG), -FI_EMSGSIZE);
	exchange(rig, DEVICE);
}

static void completes_an_fi_more_chain(struct rig *rig)
{
	const struct op *recvs[CHAIN];
	const struct op *sends[CHAIN];

	need_ordered_completions(rig);
	nic->switches.holds_more = true;
	OPEN(rig, 0);
	exchange(rig, DEVICE);
	for (size_t i = 0; i < CHAIN; i++)
		recvs[i] = post_recv(rig, i == 1 ? HOST : DEVICE, LEN, i + 1 < CHAIN ? FI_MORE : 0);
	for (size_t i = 0; i < CHAIN; i++)
		sends[i] = post_send(rig, i == 1 ? HOST : DEVICE, LEN, i + 1 < CHAIN ? FI_MORE : 0);
	for (size_t i = 0; i < CHAIN; i++)
		expect_delivery(rig, recvs[i], sends[i]);
}

/* The buffer runs past its allocation, so the hook refuses it and the provider sees no call. */
static void post_refused(struct rig *rig, struct fid_ep *ep, enum call_family family,
			 uint64_t flags)
{
	struct op *op = op_new(rig, &rig->a, DEVICE, LEN);

	op->args.data.iov[0].iov_len = 4 * HMEM_MIB;
	op->args.flags = flags;
	assert_in_range(-op_call(ep, op, family, FORM_MSG), FI_EAGAIN + 1, FI_ERRNO_MAX);
}

static void a_refusal_strands_no_fi_more_work(struct rig *rig)
{
	nic->switches.holds_more = true;
	OPEN(rig, 0);
	for (int i = 0; i < 4; i++) {
		const uint64_t last_flags = i / 2 ? FI_MORE : 0;
		const struct op *recv = post_recv(rig, i % 2, LEN, FI_MORE);
		const struct op *send = post_send(rig, i % 2, LEN, FI_MORE);

		post_refused(rig, rig->b.ep, CALL_RECV, last_flags);
		post_refused(rig, rig->a.ep, CALL_SEND, last_flags);
		expect_delivery(rig, recv, send);
	}
}

static void a_fenced_send_carries_what_a_read_fetched(struct rig *rig)
{
	char *target = rig_host(rig, LEN);
	const struct op *recv;
	struct op *read;
	struct op *send;

	OPEN(rig, .caps = FI_RMA | FI_FENCE);
	exchange(rig, HOST);
	recv = post_recv(rig, DEVICE, LEN, 0);
	read = op_new(rig, &rig->a, DEVICE, LEN);
	read->args.remote = rig_expose(rig, &rig->b, target, LEN);
	send = new_send(rig, DEVICE, LEN);
	send->args.data = read->args.data;
	rig_fill(target, LEN, send->seed);
	op_post(rig, rig->a.ep, read, CALL_READ, 0);
	op_post(rig, rig->a.ep, send, CALL_SEND, FI_FENCE);
	rig_done(rig, rig->a.cq[TX], read);
	expect_delivery(rig, recv, send);
}

static void keeps_to_max_msg_size(struct rig *rig)
{
	enum {
		MOST = 8192
	};
	const struct op *recv;

	nic->switches.max_msg_size = MOST;
	OPEN(rig, 0);
	recv = post_recv(rig, DEVICE, 2 * MOST, 0);
	assert_int_equal(op_call(rig->a.ep, new_send(rig, DEVICE, MOST + 1), CALL_SEND, FORM_PLAIN),
			 -FI_EMSGSIZE);
	assert_int_equal(rig_stats(&rig->a).in_flight, 0);
	expect_delivery(rig, recv, post_send(rig, DEVICE, MOST, 0));
}

static void passes_on_a_full_queue(struct rig *rig)
{
	const struct op *recvs[2];
	const struct op *first;
	struct op *second;

	nic->switches.queue_depth = 1;
	/* At this level a short staged send is not queued. test/staging has the queue. */
	OPEN(rig, .threading = FI_THREAD_DOMAIN);
	recvs[0] = post_recv(rig, DEVICE, LEN, 0);
	recvs[1] = post_recv(rig, DEVICE, LEN, 0);
	second = new_send(rig, DEVICE, LEN);
	first = post_send(rig, DEVICE, LEN, 0);
	assert_int_equal(op_call(rig->a.ep, second, CALL_SEND, FORM_PLAIN), -FI_EAGAIN);
	assert_int_equal(rig_stats(&rig->a).in_flight, 1);
	expect_delivery(rig, recvs[0], first);
	expect_delivery(rig, recvs[1], op_post(rig, rig->a.ep, second, CALL_SEND, 0));
}

static void cq_data_consumes_a_receive_without_filling_it(struct rig *rig)
{
	char *target = rig_host(rig, LEN);
	const struct op *recv;
	struct op *write;

	nic->switches.mode |= FI_RX_CQ_DATA;
	OPEN(rig, .caps = FI_RMA);
	exchange(rig, DEVICE);
	recv = post_recv(rig, DEVICE, LEN, 0);
	write = new_send(rig, DEVICE, LEN);
	write->args.remote = rig_expose(rig, &rig->b, target, LEN);
	write->args.cq_data = 7;
	op_post(rig, rig->a.ep, write, CALL_WRITE, FI_REMOTE_CQ_DATA);
	assert_int_equal(rig_done(rig, rig->b.cq[RX], recv).data, 7);
	rig_expect_blank(recv->buf, LEN);
	rig_expect(target, LEN, write->seed);
	assert_int_equal(rig_stats(&rig->b).in_flight, 0);
}

static void split(struct rig *rig, const struct node *node, struct op *op, size_t count)
{
	const size_t each = op->len / count;

	op->args.data.count = count;
	for (size_t i = 0; i < count; i++) {
		op->args.data.iov[i] = (struct iovec){ op->buf + i * each, each };
		op->args.data.desc[i] = rig_desc(rig, node, op->buf);
	}
}

static void takes_as_many_segments_as_the_provider(struct rig *rig)
{
	nic->switches.iov_limit = CALL_MOST_SEGMENTS - 1;
	OPEN(rig, 0);
	for (int i = 0; i < 4; i++) {
		const size_t limit = rig->a.info->tx_attr->iov_limit;
		struct op *recv = new_recv(rig, i % 2, 40 * limit);
		struct op *send = new_send(rig, DEVICE, 40 * limit);

		send->args.data.no_desc_array = i / 2;
		split(rig, &rig->a, send, limit + 1);
		assert_int_equal(op_call(rig->a.ep, send, CALL_SEND, FORM_VECTOR), -FI_EINVAL);
		split(rig, &rig->a, send, limit);
		split(rig, &rig->b, recv, hmem_min(limit, rig->b.info->rx_attr->iov_limit));
		op_post(rig, rig->b.ep, recv, CALL_RECV, 0);
		expect_delivery(rig, recv, op_post(rig, rig->a.ep, send, CALL_SEND, 0));
	}
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(gives_the_provider_room_in_each_context, ON_BOTH_PATHS),
		RIG_TEST(leaves_the_prefix_to_the_provider, ON_NIC),
		RIG_TEST(rma_has_no_prefix, ON_BOTH_PATHS),
		RIG_TEST(fi_inject_flag_gives_the_buffer_back_at_once, ON_ALL),
		RIG_TEST(fi_inject_flag_can_be_unsignalled, ON_ALL | ON_RXD),
		RIG_TEST(refuses_an_oversized_inject, ON_BOTH_PATHS | ON_SHM),
		RIG_TEST(completes_an_fi_more_chain, ON_ALL),
		RIG_TEST(a_refusal_strands_no_fi_more_work, ON_NIC),
		RIG_TEST(a_fenced_send_carries_what_a_read_fetched, ON_NIC | ON_SOCKETS),
		RIG_TEST(keeps_to_max_msg_size, ON_NIC),
		RIG_TEST(passes_on_a_full_queue, ON_NIC),
		RIG_TEST(cq_data_consumes_a_receive_without_filling_it, ON_NIC),
		RIG_TEST(takes_as_many_segments_as_the_provider, ON_ALL),
	};

	return rig_main(tests, HMEM_COUNT(tests));
}
