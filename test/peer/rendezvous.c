/* SPDX-License-Identifier: BSD-2-Clause */
/* Long tagged messages between cooperating hooks. */
#include "peers.h"

#define RNDV (AS_PEERS & ~ON_SOCKETS)
#define CQ_DATA 0x9e7b0001

static void delivers_from_and_to_any_memory(struct rig *rig)
{
	static const size_t lens[] = { 256 * HMEM_KIB - 1, 256 * HMEM_KIB, LONG,
				       17 * HMEM_MIB + 1 };
	const enum fi_hook_hmem_copier copier =
		rig->peers == OVER_THE_WIRE ? FI_HOOK_HMEM_PROVIDER : FI_HOOK_HMEM_CMA;
	uint64_t offered = 0;

	OPEN(rig, .caps = PEER_CAPS);
	for (size_t i = 0; i < 4 * HMEM_COUNT(lens); i++) {
		const enum memory from = i & 1 ? DEVICE : HOST;
		const size_t len = rig_longest(rig, lens[i / 4] + i) - i;
		struct op *recv = trecv(rig, i & 2 ? DEVICE : HOST, len + i, i);
		struct op *send = tsend(rig, from, len, i);

		expect_delivery(rig, recv, send);
		offered += from == DEVICE && len >= 256 * HMEM_KIB ? len : 0;
		rig_free(rig, recv->buf);
		rig_free(rig, send->buf);
	}
	assert_int_equal(rig_stats(&rig->a).rendezvous.bytes, offered);
	assert_int_equal(rig_stats(&rig->b).pulled_bytes[copier], offered);
	expect_all_quiet(rig);
}

static void reports_length_tag_data_and_source(struct rig *rig)
{
	struct fi_cq_tagged_entry entry;

	OPEN(rig, .caps = PEER_CAPS | FI_SOURCE);
	exchange(rig, HOST);
	for (uint64_t flags = 0; flags <= FI_REMOTE_CQ_DATA; flags += FI_REMOTE_CQ_DATA) {
		struct op *recv = new_recv(rig, DEVICE, 2 * LONG);
		struct op *send = new_send(rig, DEVICE, LONG);
		fi_addr_t source = FI_ADDR_NOTAVAIL;

		recv->args.ignore = UINT64_MAX;
		send->args.cq_data = CQ_DATA;
		post_tagged(rig, recv, CALL_TRECV, 0, 0);
		post_tagged(rig, send, CALL_TSEND, UINT64_MAX >> 1, flags);
		assert_int_equal(RETRY(rig, fi_cq_readfrom(rig->b.cq[RX], &entry, 1, &source)), 1);
		assert_ptr_equal(entry.op_context, recv);
		assert_int_equal(entry.flags & ~FI_COMPLETION & ~FI_MSG,
				 FI_TAGGED | FI_RECV | flags);
		assert_int_equal(entry.len, LONG);
		assert_int_equal(entry.tag, UINT64_MAX >> 1);
		assert_int_equal(entry.data, flags ? CQ_DATA : 0);
		assert_int_equal(source, rig->b.peer);
		expect_data(recv, send);
		assert_int_equal(rig_done(rig, rig->a.cq[TX], send).flags, FI_TAGGED | FI_SEND);
	}
	expect_all_quiet(rig);
}

/* With no hook, 1.17's net reads no further while a message is unexpected. */
static bool mishandles_unexpected(const struct rig *rig)
{
	return rig->target == ON_TCP && before(1, 18);
}

static void keeps_its_place_in_the_matching_order(struct rig *rig)
{
	static const size_t lens[] = { 100, LONG, 0, LONG + 1, LONG + 2, 3000, LONG + 3, 1 };
	struct op *sends[HMEM_COUNT(lens)];
	struct op *recvs[HMEM_COUNT(lens)];

	OPEN(rig, .caps = PEER_CAPS);
	for (int unexpected = 0; unexpected < 2; unexpected++) {
		for (size_t i = 0; unexpected && i < HMEM_COUNT(lens); i++)
			sends[i] = tsend(rig, DEVICE, lens[i], i);
		rig_expect_quiet(rig, rig->b.cq[RX]);
		for (size_t i = 0; i < HMEM_COUNT(lens); i++) {
			recvs[i] = new_recv(rig, i % 3 ? DEVICE : HOST, LONG + 10);
			recvs[i]->args.ignore = 0xff;
			post_tagged(rig, recvs[i], CALL_TRECV, 0, 0);
		}
		for (size_t i = 0; !unexpected && i < HMEM_COUNT(lens); i++)
			sends[i] = tsend(rig, DEVICE, lens[i], i);
		await_all(rig, rig->b.cq[RX], recvs, HMEM_COUNT(lens));
		await_all(rig, rig->a.cq[TX], sends, HMEM_COUNT(lens));
		for (size_t i = 0; i < HMEM_COUNT(lens); i++)
			expect_data(recvs[i], sends[i]);
	}
	expect_all_quiet(rig);
}

static void completes_the_sender_only_once_received(struct rig *rig)
{
	struct op *send;

	OPEN(rig, .caps = PEER_CAPS);
	send = tsend(rig, DEVICE, LONG, 7);
	rig_expect_quiet(rig, rig->a.cq[TX]);
	assert_int_equal(rig_stats(&rig->a).in_flight, 1);
	assert_int_equal(rig_stats(&rig->a).pinned_peak + rig_stats(&rig->b).pinned_peak, 0);
	expect_delivery(rig, trecv(rig, DEVICE, LONG, 7), send);
}

static void gathers_and_scatters(struct rig *rig)
{
	char *bytes = rig_host(rig, 3 * LONG);
	struct op *ops[2];

	OPEN(rig, .caps = PEER_CAPS);
	rig_fill(bytes, 3 * LONG, 1);
	for (enum side side = TX; side <= RX; side++) {
		const size_t lens[2][4] = { { 1, LONG, 0, 2 * LONG - 1 },
					    { LONG + 7, 0, LONG - 7, LONG } };
		struct call_list *list;

		ops[side] = side == TX ? new_send(rig, HOST, 0) : new_recv(rig, HOST, 0);
		list = &ops[side]->args.data;
		list->count = 4;
		for (size_t i = 0, at = 0; i < 4; at += lens[side][i++]) {
			list->iov[i].iov_len = lens[side][i];
			list->iov[i].iov_base =
				((i + side) % 2 ? rig_device : rig_host)(rig, lens[side][i]);
			list->desc[i] = (i + side) % 2 || !lens[side][i] ?
						NULL :
						rig_desc(rig, side == TX ? &rig->a : &rig->b,
							 list->iov[i].iov_base);
			if (side == TX)
				rig_write(list->iov[i].iov_base, bytes + at, lens[side][i]);
		}
		post_tagged(rig, ops[side], side == TX ? CALL_TSEND : CALL_TRECV, 1, 0);
	}
	assert_int_equal(rig_done(rig, rig->b.cq[RX], ops[RX]).len, 3 * LONG);
	memset(bytes, 0, 3 * LONG);
	for (size_t i = 0, at = 0; i < 4; at += ops[RX]->args.data.iov[i++].iov_len)
		rig_read(bytes + at, ops[RX]->args.data.iov[i].iov_base,
			 ops[RX]->args.data.iov[i].iov_len);
	rig_expect(bytes, 3 * LONG, 1);
	rig_done(rig, rig->a.cq[TX], ops[TX]);
	assert_int_equal(rig_stats(&rig->a).rendezvous.operations, 1);
}

static void truncates_to_what_fits(struct rig *rig)
{
	static const size_t rooms[] = { 0, 1, 5000, LONG - 1 };

	OPEN(rig, .caps = PEER_CAPS, .counters = true);
	for (size_t i = 0; i < 2 * HMEM_COUNT(rooms); i++) {
		const size_t room = rooms[i / 2];
		const struct op *recv = trecv(rig, i % 2 ? DEVICE : HOST, room, 3);
		const struct op *send = tsend(rig, DEVICE, LONG, 3);
		const struct fi_cq_err_entry entry =
			expect_error(rig, rig->b.cq[RX], recv, FI_ETRUNC);

		assert_int_equal(entry.len, room);
		assert_int_equal(entry.olen, LONG - room);
		assert_int_equal(entry.tag, 3);
		rig_expect(recv->buf, room, send->seed);
		rig_expect_blank(recv->buf + room, GUARD);
		rig_done(rig, rig->a.cq[TX], send);
		assert_int_equal(fi_cntr_readerr(rig->b.cntr[RX]), i + 1);
		assert_int_equal(fi_cntr_read(rig->b.cntr[RX]), 0);
	}
	expect_all_quiet(rig);
}

/* It has no record, so the hook does not know its buffer. */
static void truncates_a_short_receive_from_before_the_first_contact(struct rig *rig)
{
	struct fi_cq_err_entry entry;
	const struct op *recv;
	const struct op *send;

	OPEN(rig, .caps = PEER_CAPS);
	recv = trecv(rig, HOST, 100, 3);
	send = tsend(rig, DEVICE, LONG, 3);
	entry = expect_error(rig, rig->b.cq[RX], recv, FI_ETRUNC);
	assert_true(entry.len == 0 && entry.olen == LONG);
	rig_done(rig, rig->a.cq[TX], send);
	expect_all_quiet(rig);
}

static void cancels_a_receive_until_it_is_matched(struct rig *rig)
{
	OPEN(rig, .caps = PEER_CAPS);
	for (enum memory memory = HOST; memory <= DEVICE; memory++) {
		struct op *cancelled = trecv(rig, memory, 8 * HMEM_MIB, 1);
		struct op *recv = trecv(rig, memory, 8 * HMEM_MIB, 1);
		int64_t deadline = 0;
		struct op *send;
		uint64_t before;

		OK(fi_cancel(&rig->b.ep->fid, cancelled));
		expect_error(rig, rig->b.cq[RX], cancelled, FI_ECANCELED);
		before = rig_stats(&rig->b).pulled_bytes[FI_HOOK_HMEM_CMA] +
			 rig_stats(&rig->b).pulled_bytes[FI_HOOK_HMEM_PROVIDER];
		send = tsend(rig, DEVICE, 8 * HMEM_MIB, 1);
		while (before == rig_stats(&rig->b).pulled_bytes[FI_HOOK_HMEM_CMA] +
					 rig_stats(&rig->b).pulled_bytes[FI_HOOK_HMEM_PROVIDER])
			assert_true(rig_retry(rig, &deadline));
		fi_cancel(&rig->b.ep->fid, recv);
		expect_delivery(rig, recv, send);
		rig_expect_blank(cancelled->buf, cancelled->len);
	}
	expect_all_quiet(rig);
}

static void counts_each_message_once_when_it_is_there(struct rig *rig)
{
	OPEN(rig, .caps = PEER_CAPS, .counters = true, .selective = true);
	for (uint64_t count = 1; count <= 6; count++) {
		struct op *recv = new_recv(rig, count % 2 ? DEVICE : HOST, LONG);
		struct op *send = new_send(rig, DEVICE, count % 3 ? LONG : 100);

		op_post(rig, rig->b.ep, recv, CALL_TRECV, 0);
		op_post(rig, rig->a.ep, send, CALL_TSEND, 0);
		if (count < 4 || ignores_timeouts(rig))
			rig_wait_count(rig, rig->b.cntr[RX], count);
		else
			OK(fi_cntr_wait(rig->b.cntr[RX], count, PATIENCE_MS));
		expect_data(recv, send);
		rig_wait_count(rig, rig->a.cntr[TX], count);
		assert_int_equal(fi_cntr_read(rig->a.cntr[TX]), count);
		assert_int_equal(fi_cntr_read(rig->b.cntr[RX]), count);
	}
	if (!signals_everything(rig))
		expect_all_quiet(rig);
}

/* Repeats the peek until the message has come. */
static struct fi_cq_err_entry peek(struct rig *rig, struct op *op, uint64_t tag, uint64_t flags)
{
	int64_t deadline = 0;
	struct fi_cq_err_entry entry;

	op->args.data.count = 0;
	do {
		assert_true(rig_retry(rig, &deadline));
		post_tagged(rig, op, CALL_TRECV, tag, FI_PEEK | flags);
		entry = rig_wait(rig, rig->b.cq[RX]);
		assert_ptr_equal(entry.op_context, op);
	} while (entry.err == FI_ENOMSG);
	assert_int_equal(entry.err, 0);
	op->args.data.count = 1;
	return entry;
}

static struct op *send_with_data(struct rig *rig, uint64_t tag, uint64_t data)
{
	struct op *send = new_send(rig, DEVICE, LONG);

	send->args.cq_data = data;
	return post_tagged(rig, send, CALL_TSEND, tag, FI_REMOTE_CQ_DATA);
}

static void open_for_peeking(struct rig *rig)
{
	/* Before 1.18 shm takes a peek for a receive. */
	skip_if((rig->target == ON_SHM && before(1, 18)) || mishandles_unexpected(rig));
	OPEN(rig, .caps = PEER_CAPS);
}

static void peeks_and_claims_see_the_real_message(struct rig *rig)
{
	open_for_peeking(rig);
	for (enum memory memory = HOST; memory <= DEVICE; memory++) {
		struct op *first = send_with_data(rig, 5, 55);
		struct op *second = send_with_data(rig, 5, 66);
		struct op *claim = new_recv(rig, memory, LONG);
		struct fi_cq_err_entry entry = peek(rig, claim, 5, 0);

		assert_true(entry.len == LONG && entry.data == 55 && entry.tag == 5);
		entry = peek(rig, claim, 5, FI_CLAIM);
		assert_true(entry.len == LONG && entry.data == 55);
		expect_delivery(rig, trecv(rig, memory, LONG, 5), second);
		expect_delivery(rig, post_tagged(rig, claim, CALL_TRECV, 5, FI_CLAIM), first);
	}
	expect_all_quiet(rig);
}

static void takes_no_empty_message_for_an_earlier_envelope(struct rig *rig)
{
	struct op *probe;
	struct op *send;

	open_for_peeking(rig);
	probe = new_recv(rig, DEVICE, LONG);
	for (uint64_t tag = 1; tag <= 2; tag++) {
		send = tsend(rig, DEVICE, LONG, 1);
		if (tag == 1)
			expect_delivery(rig, trecv(rig, DEVICE, LONG, 1), send);
		POST(rig, fi_tinject(rig->a.ep, probe->args.data.iov, 0, rig->a.peer, tag));
		assert_int_equal(peek(rig, probe, tag, 0).len, 0);
		assert_int_equal(rig_done(rig, rig->b.cq[RX], trecv(rig, DEVICE, LONG, tag)).len,
				 0);
	}
	expect_delivery(rig, trecv(rig, DEVICE, LONG, 1), send);
}

static void stages_as_usual_where_cq_data_is_unreliable(struct rig *rig)
{
	OPEN(rig, .caps = PEER_CAPS);
	expect_delivery(rig, trecv(rig, DEVICE, LONG, 0), tsend(rig, DEVICE, LONG, 0));
	assert_int_equal(rig_stats(&rig->a).staged.bytes, LONG);
}

static void discarding_completes_the_sender(struct rig *rig)
{
	struct op *op;
	struct op *send;

	open_for_peeking(rig);
	op = new_recv(rig, DEVICE, LONG);
	send = send_with_data(rig, 1, 11);
	peek(rig, op, 1, FI_DISCARD);
	rig_done(rig, rig->a.cq[TX], send);

	send = send_with_data(rig, 2, 22);
	peek(rig, op, 2, FI_CLAIM);
	rig_done(rig, rig->b.cq[RX], post_tagged(rig, op, CALL_TRECV, 2, FI_CLAIM | FI_DISCARD));
	rig_done(rig, rig->a.cq[TX], send);
	rig_expect_blank(op->buf, LONG);
	expect_all_quiet(rig);
}

static void needs_little_bounce_memory_for_many_long_messages(struct rig *rig)
{
	enum {
		COUNT = 12
	};
	struct op *sends[COUNT];
	struct op *recvs[COUNT];

	OPEN(rig, .caps = PEER_CAPS);
	for (size_t i = 0; i < COUNT; i++) {
		recvs[i] = trecv(rig, DEVICE, 16 * HMEM_MIB, i);
		sends[i] = new_send(rig, DEVICE, 16 * HMEM_MIB);
	}
	for (size_t i = 0; i < COUNT; i++)
		post_tagged(rig, sends[i], CALL_TSEND, i, 0);
	await_all(rig, rig->a.cq[TX], sends, COUNT);
	await_all(rig, rig->b.cq[RX], recvs, COUNT);
	for (size_t i = 0; i < COUNT; i++)
		expect_data(recvs[i], sends[i]);
	for (const struct node *node = &rig->a; node <= &rig->b; node++) {
		assert_in_range(rig_stats(node).pinned_peak, 1, 32 * HMEM_MIB);
		assert_int_equal(rig_stats(node).bounce_overflows, 0);
	}
}

static void wakes_a_sleeping_reader(struct rig *rig)
{
	struct fi_cq_tagged_entry entry;
	const struct op *recv;
	const struct op *send;

	OPEN(rig, .caps = PEER_CAPS, .wait_obj = FI_WAIT_UNSPEC);
	recv = trecv(rig, DEVICE, LONG, 0);
	send = tsend(rig, DEVICE, LONG, 0);

	/* The sender first: nobody reads the receiver's CQ meanwhile. */
	assert_int_equal(fi_cq_sread(rig->a.cq[TX], &entry, 1, NULL, PATIENCE_MS), 1);
	assert_ptr_equal(entry.op_context, send);
	assert_int_equal(fi_cq_sread(rig->b.cq[RX], &entry, 1, NULL, PATIENCE_MS), 1);
	assert_int_equal(entry.len, LONG);
	expect_data(recv, send);
}

static void sends_to_itself(struct rig *rig)
{
	struct op *recv;
	struct op *send;

	OPEN(rig, .caps = PEER_CAPS);
	recv = op_post(rig, rig->a.ep, new_recv(rig, DEVICE, LONG), CALL_TRECV, 0);
	send = new_send(rig, DEVICE, LONG);
	send->args.peer = rig_address(&rig->a, rig->a.ep);
	post_tagged(rig, send, CALL_TSEND, 0, 0);
	rig_done(rig, rig->a.cq[RX], recv);
	rig_done(rig, rig->a.cq[TX], send);
	expect_data(recv, send);
}

static void fails_the_receive_of_a_message_whose_sender_closed(struct rig *rig)
{
	struct op *send;
	struct op *recv;

	skip_if(mishandles_unexpected(rig));
	OPEN(rig, .caps = PEER_CAPS);
	send = tsend(rig, DEVICE, LONG, 1);
	exchange(rig, DEVICE);
	close_ep(&rig->a.ep);
	rig_free(rig, send->buf);
	recv = trecv(rig, DEVICE, LONG, 1);
	assert_int_equal(expect_error(rig, rig->b.cq[RX], recv, FI_ECANCELED).len, 0);
	rig_expect_blank(recv->buf, LONG);
	expect_all_quiet(rig);
}

static void fails_the_send_of_a_message_whose_receiver_closed(struct rig *rig)
{
	struct fid_ep *second;
	struct op *sends[2];

	skip_if(mishandles_unexpected(rig));
	OPEN(rig, .caps = PEER_CAPS);
	OK(fi_endpoint(rig->b.domain, rig->b.info, &second, NULL));
	rig_bind(rig, &rig->b, second);
	sends[0] = new_send(rig, DEVICE, LONG);
	sends[0]->args.peer = rig_address(&rig->a, second);
	post_tagged(rig, sends[0], CALL_TSEND, 1, 0);
	sends[1] = tsend(rig, DEVICE, LONG, 1);

	/* Offers come in order, so this shows that both have. */
	expect_delivery(rig, trecv(rig, DEVICE, LONG, 2), tsend(rig, DEVICE, LONG, 2));
	close_ep(&second);
	expect_error(rig, rig->a.cq[TX], sends[0], FI_ECONNRESET);
	rig_expect_quiet(rig, rig->a.cq[TX]);
	close_ep(&rig->b.ep);
	expect_error(rig, rig->a.cq[TX], sends[1], FI_ECONNRESET);
}

/* tcp reads nothing more from a connection behind an unexpected untagged message. */
static void does_not_wait_for_a_peer_that_waits_for_it(struct rig *rig)
{
	struct op *sends[2];
	struct op *recvs[2];

	OPEN(rig, .caps = PEER_CAPS);
	sends[0] = post_send(rig, HOST, LEN, 0);
	sends[1] = tsend(rig, DEVICE, LONG, 0);
	recvs[0] = post_recv(rig, HOST, LEN, 0);
	recvs[1] = trecv(rig, DEVICE, LONG, 0);
	await_all(rig, rig->b.cq[RX], recvs, 2);
	await_all(rig, rig->a.cq[TX], sends, 2);
	expect_data(recvs[1], sends[1]);
	assert_int_equal(rig_stats(&rig->a).rendezvous.operations, 1);
}

static void a_failed_copy_is_an_error_at_both_ends(struct rig *rig)
{
	const struct op *after;
	OPEN(rig, .caps = PEER_CAPS, .counters = true);
	for (enum memory memory = HOST; memory <= DEVICE; memory++) {
		struct op *recv = trecv(rig, memory, LONG, 0);
		struct op *send = new_send(rig, DEVICE, LONG);

		/* Its ten chunks take ten copies at each end that has device memory. */
		sim()->fail_kinds = 1 << SIMGPU_COPY;
		sim()->fail_countdown = memory == HOST ? 3 : 16;
		post_tagged(rig, send, CALL_TSEND, 0, 0);
		expect_error(rig, rig->b.cq[RX], recv, FI_EIO);
		expect_error(rig, rig->a.cq[TX], send, FI_EIO);
	}
	assert_int_equal(fi_cntr_readerr(rig->a.cntr[TX]), 2);
	assert_int_equal(fi_cntr_readerr(rig->b.cntr[RX]), 2);
	assert_int_equal(fi_cntr_read(rig->a.cntr[TX]) + fi_cntr_read(rig->b.cntr[RX]), 0);
	after = trecv(rig, DEVICE, LONG, 0);
	expect_delivery(rig, after, tsend(rig, DEVICE, LONG, 0));
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(delivers_from_and_to_any_memory, RNDV),
		RIG_TEST(reports_length_tag_data_and_source, RNDV),
		RIG_TEST(keeps_its_place_in_the_matching_order, RNDV),
		RIG_TEST(completes_the_sender_only_once_received, RNDV),
		RIG_TEST(gathers_and_scatters, RNDV),
		RIG_TEST(gathers_and_scatters, ON_NIC_STAGED | ONLY_AS_PEERS, WITH_HIP | WITH_ZE),
		RIG_TEST(truncates_to_what_fits, RNDV),
		RIG_TEST(cancels_a_receive_until_it_is_matched, RNDV),
		RIG_TEST(counts_each_message_once_when_it_is_there, RNDV),
		RIG_TEST(peeks_and_claims_see_the_real_message, RNDV),
		RIG_TEST(takes_no_empty_message_for_an_earlier_envelope, RNDV),
		RIG_TEST(stages_as_usual_where_cq_data_is_unreliable, ON_SOCKETS | ONLY_AS_PEERS),
		RIG_TEST(discarding_completes_the_sender, RNDV),
		RIG_TEST(truncates_a_short_receive_from_before_the_first_contact, RNDV),
		RIG_TEST(needs_little_bounce_memory_for_many_long_messages, ON_RXM | ONLY_AS_PEERS),
		RIG_TEST(wakes_a_sleeping_reader, RNDV),
		RIG_TEST(sends_to_itself, RNDV),
		RIG_TEST(fails_the_receive_of_a_message_whose_sender_closed, RNDV),
		RIG_TEST(fails_the_send_of_a_message_whose_receiver_closed, RNDV),
		RIG_TEST(does_not_wait_for_a_peer_that_waits_for_it, ON_TCP | ONLY_AS_NEIGHBOURS),
		RIG_TEST(a_failed_copy_is_an_error_at_both_ends, RNDV),
	};

	return scene_main(tests, HMEM_COUNT(tests));
}
