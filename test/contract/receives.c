/* SPDX-License-Identifier: BSD-2-Clause */
/* Receives that do not simply take one message: cancel, multi-receive, peek, claim and discard. */
#include "contract.h"

enum {
	TAG = 9,
	PIECES = 4,
	PIECE = 256
};

static void require_cancel(const struct rig *rig)
{
	rig_skip_if(rig->target == ON_VERBS_MSG, "verbs has no fi_cancel()");
}

static void cancel(struct rig *rig, void *context)
{
	OK(fi_cancel(&rig->b.ep->fid, context));
	expect_error(rig, rig->b.cq[RX], context, FI_ECANCELED);
}

static void cancels_the_receive_that_is_named(struct rig *rig)
{
	require_cancel(rig);
	OPEN(rig, .selective = true);
	exchange(rig, DEVICE);
	/* psm3 cannot cancel an unsignalled receive, which on host memory reaches it as it is. */
	for (int i = rig->target == ON_PSM3; i < 4; i++) {
		const struct op *kept = post_recv(rig, DEVICE, LEN, FI_COMPLETION);
		struct op *doomed =
			post_recv(rig, i % 2 ? DEVICE : HOST, LEN, i / 2 * FI_COMPLETION);

		cancel(rig, doomed);
		expect_delivery(rig, kept, post_send(rig, DEVICE, LEN, FI_COMPLETION));
		rig_expect_blank(doomed->buf, LEN);
	}
	assert_int_equal(rig_stats(&rig->b).in_flight, 0);
}

static struct op *post_with_context(struct rig *rig, enum memory memory, void *context)
{
	struct op *recv = new_recv(rig, memory, LEN);

	recv->args.context = context;
	return op_post(rig, rig->b.ep, recv, CALL_RECV, 0);
}

static void cancels_one_of_several_with_the_same_context(struct rig *rig)
{
	struct fi_context2 context;

	require_cancel(rig);
	OPEN(rig, 0);
	for (int i = 0; i < 3; i++)
		post_with_context(rig, i == 1 ? HOST : DEVICE, &context);
	for (int i = 0; i < 3; i++) {
		cancel(rig, &context);
		rig_expect_quiet(rig, rig->b.cq[RX]);
	}
	exchange(rig, DEVICE);
}

static void cancel_skips_a_twin_that_has_completed(struct rig *rig)
{
	struct fi_context2 context;
	const struct op *first;
	const struct op *send;

	require_cancel(rig);
	OPEN(rig, 0);
	first = post_with_context(rig, DEVICE, &context);
	post_with_context(rig, DEVICE, &context);
	send = post_send(rig, DEVICE, LEN, FI_DELIVERY_COMPLETE);
	rig_done(rig, rig->a.cq[TX], send);
	rig_expect_quiet(rig, rig->a.cq[TX]);
	OK(fi_cancel(&rig->b.ep->fid, &context));
	rig_done(rig, rig->b.cq[RX], &context);
	expect_data(first, send);
	expect_error(rig, rig->b.cq[RX], &context, FI_ECANCELED);
}

static void cancelling_an_unknown_context_does_nothing(struct rig *rig)
{
	struct fi_context2 unknown;
	const struct op *recv;

	OPEN(rig, .unhooked = { true, false });
	recv = post_recv(rig, DEVICE, LEN, 0);
	assert_int_equal(fi_cancel(&rig->b.ep->fid, &unknown),
			 fi_cancel(&rig->a.ep->fid, &unknown));
	expect_delivery(rig, recv, post_send(rig, HOST, LEN, 0));
}

/* Has room for PIECES. Releases disagree on when the limit may be set, so a large one is kept. */
static struct op *post_multi_recv(struct rig *rig, enum memory memory)
{
	struct fid *ep = &rig->b.ep->fid;
	size_t len = sizeof(size_t);
	size_t least = 0;

	OK(fi_getopt(ep, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least, &len));
	if (least < PIECE) {
		least = PIECE;
		OK(fi_setopt(ep, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least, len));
	}
	return post_recv(rig, memory, least + PIECES * PIECE - PIECE / 2, FI_MULTI_RECV);
}

/* Returns the entry's flags. */
static uint64_t send_piece(struct rig *rig, const struct op *recv, size_t index)
{
	const struct op *send = post_send(rig, DEVICE, PIECE, 0);
	const struct fi_cq_err_entry entry = rig_done(rig, rig->b.cq[RX], recv);
	const char *piece = recv->buf + index * PIECE;

	assert_int_equal(entry.len, PIECE);
	assert_ptr_equal(entry.buf, piece);
	rig_expect(piece, PIECE, send->seed);
	rig_expect_blank(piece + PIECE, PIECE / 2);
	rig_done(rig, rig->a.cq[TX], send);
	return entry.flags;
}

static void multi_recv_delivers_each_message_in_place(struct rig *rig)
{
	OPEN(rig, .caps = FI_MULTI_RECV);
	for (int round = 0; round < 3; round++) {
		const struct op *recv = post_multi_recv(rig, round ? DEVICE : HOST);

		for (size_t i = 0; i + 1 < PIECES; i++)
			assert_false(send_piece(rig, recv, i) & FI_MULTI_RECV);
		if (!(send_piece(rig, recv, PIECES - 1) & FI_MULTI_RECV))
			assert_true(rig_done(rig, rig->b.cq[RX], recv).flags & FI_MULTI_RECV);
		assert_int_equal(rig_stats(&rig->b).in_flight, 0);
	}
}

/* The application owns a piece once it is reported, and may write to it. */
static void multi_recv_leaves_earlier_pieces_alone(struct rig *rig)
{
	struct op *recv;

	OPEN(rig, .caps = FI_MULTI_RECV);
	recv = post_multi_recv(rig, DEVICE);
	send_piece(rig, recv, 0);
	rig_fill(recv->buf, PIECE, 0);
	send_piece(rig, recv, 1);
	rig_expect(recv->buf, PIECE, 0);
	cancel(rig, recv);
	rig_expect(recv->buf, PIECE, 0);
	assert_int_equal(rig_stats(&rig->b).in_flight, 0);
}

static void multi_recv_works_with_counters_and_small_entries(struct rig *rig)
{
	const struct op *recv;

	OPEN(rig, .caps = FI_MULTI_RECV, .format = FI_CQ_FORMAT_CONTEXT, .counters = true);
	recv = post_multi_recv(rig, DEVICE);
	for (size_t i = 0; i < PIECES; i++) {
		const struct op *send = post_send(rig, DEVICE, PIECE, 0);

		rig_wait_count(rig, rig->b.cntr[RX], i + 1);
		rig_expect(recv->buf + i * PIECE, PIECE, send->seed);
		rig_done(rig, rig->b.cq[RX], recv);
	}
}

static struct op *send_unexpected(struct rig *rig, size_t len)
{
	struct op *send = new_send(rig, DEVICE, len);

	send->args.tag = TAG;
	return op_post(rig, rig->a.ep, send, CALL_TSEND, 0);
}

static struct fi_cq_err_entry peek_once(struct rig *rig, struct op *recv, uint64_t flags)
{
	struct fi_cq_err_entry entry;

	recv->args.tag = TAG;
	op_post(rig, rig->b.ep, recv, CALL_TRECV, FI_PEEK | flags);
	entry = rig_wait(rig, rig->b.cq[RX]);
	assert_ptr_equal(entry.op_context, recv);
	return entry;
}

/* Returns the message's length. */
static size_t peek(struct rig *rig, struct op *recv, uint64_t flags)
{
	struct fi_cq_err_entry entry;
	int64_t deadline = 0;

	while ((entry = peek_once(rig, recv, flags)).err == FI_ENOMSG)
		assert_true(rig_retry(rig, &deadline));
	assert_int_equal(entry.err, 0);
	assert_int_equal(entry.tag, TAG);
	return entry.len;
}

static void open_for_peeks(struct rig *rig)
{
	/* Before 1.18, shm takes a peek for an ordinary receive. */
	skip_if(rig->target == ON_SHM && before(1, 18));
	OPEN(rig, .caps = FI_TAGGED);
	exchange(rig, DEVICE);
}

static void peek_reports_a_length_and_moves_no_data(struct rig *rig)
{
	const struct op *send;
	struct op *recv;

	open_for_peeks(rig);
	recv = new_recv(rig, DEVICE, LEN);
	assert_int_equal(peek_once(rig, recv, 0).err, FI_ENOMSG);
	send = send_unexpected(rig, LEN / 2);
	assert_int_equal(peek(rig, recv, 0), LEN / 2);
	rig_expect_blank(recv->buf, LEN);
	expect_delivery(rig, op_post(rig, rig->b.ep, recv, CALL_TRECV, 0), send);
}

static void claims_messages_in_any_order(struct rig *rig)
{
	const struct op *sends[3];
	struct op *recvs[3];

	need_ordered_completions(rig);
	open_for_peeks(rig);
	for (size_t i = 0; i < 3; i++) {
		sends[i] = send_unexpected(rig, 100 + i);
		recvs[i] = new_recv(rig, i == 1 ? HOST : DEVICE, LEN);
		recvs[i]->args.data.count = 0;
		assert_int_equal(peek(rig, recvs[i], FI_CLAIM), 100 + i);
		recvs[i]->args.data.count = 1;
	}
	for (size_t i = 3; i-- > 0;)
		op_post(rig, rig->b.ep, recvs[i], CALL_TRECV, FI_CLAIM);
	for (size_t i = 3; i-- > 0;) {
		assert_int_equal(rig_done(rig, rig->b.cq[RX], recvs[i]).len, 100 + i);
		expect_data(recvs[i], sends[i]);
		assert_int_equal(rig_wait(rig, rig->a.cq[TX]).err, 0);
	}
}

static void discards_without_touching_the_buffer(struct rig *rig)
{
	struct op *recv;

	rig_skip_if(always_uses_rendezvous(rig),
		    "rxm never answers a rendezvous that is discarded");
	open_for_peeks(rig);
	recv = new_recv(rig, DEVICE, LEN);
	send_unexpected(rig, LEN);
	peek(rig, recv, FI_DISCARD);
	send_unexpected(rig, LEN);
	peek(rig, recv, FI_CLAIM);
	rig_done(rig, rig->b.cq[RX],
		 op_post(rig, rig->b.ep, recv, CALL_TRECV, FI_CLAIM | FI_DISCARD));
	assert_int_equal(peek_once(rig, recv, 0).err, FI_ENOMSG);
	rig_expect_blank(recv->buf, LEN);
	assert_int_equal(rig_stats(&rig->b).in_flight, 0);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(cancels_the_receive_that_is_named, ON_ALL),
		RIG_TEST(cancels_one_of_several_with_the_same_context, ON_BOTH_PATHS | ON_REAL),
		RIG_TEST(cancel_skips_a_twin_that_has_completed, ON_BOTH_PATHS | ON_REAL),
		RIG_TEST(cancelling_an_unknown_context_does_nothing, ON_BOTH_PATHS | ON_SOCKETS),
		RIG_TEST(multi_recv_delivers_each_message_in_place, ON_ALL | ON_RXD),
		RIG_TEST(multi_recv_leaves_earlier_pieces_alone, ON_ALL),
		RIG_TEST(multi_recv_works_with_counters_and_small_entries, ON_BOTH_PATHS | ON_REAL),
		RIG_TEST(peek_reports_a_length_and_moves_no_data, ON_ALL),
		RIG_TEST(claims_messages_in_any_order, ON_ALL),
		RIG_TEST(discards_without_touching_the_buffer, ON_ALL),
	};

	return rig_main(tests, HMEM_COUNT(tests));
}
