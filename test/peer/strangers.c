/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Peers that do not cooperate, or not in good faith. The forger is a node with no hook that speaks
 * the protocol itself, over its ordinary endpoint.
 */
#include <endian.h>
#include <unistd.h>

#include "peer/wire.h"
#include "peers.h"

enum {
	REGION = 64 * 1024,
	KEY = 77,
	FORGERS_ID = 1234,
	FORGERS_SECRET = 5678,
	CHUNK_TAG = 99
};

/* The application's own connection must be none the worse for the hook's question. */
static void expect_the_usual_paths(struct rig *rig)
{
	char *target = rig_host(rig, 8);
	const struct op *early = post_recv(rig, HOST, LEN, 0);
	const struct op *recv = trecv(rig, HOST, LONG, 0);
	const struct op *write;

	write = post_access(rig, CALL_WRITE, HOST, rig_expose(rig, &rig->b, target, 8), 0, 8);
	rig_done(rig, rig->a.cq[TX], write);
	expect_delivery(rig, recv, tsend(rig, DEVICE, LONG, 0));
	expect_delivery(rig, early, post_send(rig, DEVICE, LEN, 0));
	rig_expect(target, 8, write->seed);
	assert_int_equal(rig_stats(&rig->a).rendezvous.operations, 0);
	expect_all_quiet(rig);
	assert_int_equal(fi_cntr_read(rig->a.cntr[TX]), 3);
	assert_int_equal(fi_cntr_readerr(rig->a.cntr[TX]), 0);
}

static void works_with_a_peer_that_has_no_hook(struct rig *rig)
{
	OPEN(rig, .caps = PEER_CAPS, .counters = true, .unhooked = { false, true });
	expect_the_usual_paths(rig);
}

static void works_with_a_peer_of_another_version(struct rig *rig)
{
	struct hmem_card *card = (void *)rig_host(rig, sizeof(*card));
	struct fid_mr *mr;

	OPEN(rig, .caps = PEER_CAPS, .counters = true, .unhooked = { false, true });
	hmem_card_encode(card, &(struct hmem_who){ .id = 1, .name.len = 16 });
	card->stamp = htole64(HMEM_WIRE_STAMP + (1ULL << 32));
	OK(fi_mr_reg(rig->b.domain, card, sizeof(*card), FI_REMOTE_READ, 0, HMEM_CARD_KEY, 0, &mr,
		     NULL));
	expect_the_usual_paths(rig);
	OK(fi_close(&mr->fid));
}

static void gives_a_stranger_no_access_to_a_served_region(struct rig *rig)
{
	char *region = rig_device(rig, LEN);
	struct op *read;

	OPEN(rig, .caps = PEER_CAPS, .unhooked = { true, false });
	rig_fill(region, LEN, 1);
	read = post_access(rig, CALL_READ, HOST, rig_expose(rig, &rig->b, region, LEN), 0, 1);
	assert_int_not_equal(rig_wait(rig, rig->a.cq[TX]).err, 0);
	rig_expect_blank(read->buf, 1);
}

static void says_why_it_does_not_cooperate(struct rig *rig)
{
	struct fi_hook_hmem_cooperation cooperation;
	struct fid_mr *mr;

	for (int on = 0; on < 2; on++) {
		rig_set("PEER", on ? "yes" : NULL);
		nic->switches.mode |= FI_RX_CQ_DATA;
		OPEN(rig, .caps = PEER_CAPS);
		OK(rig->a.hook->query_cooperation(rig->a.hook, &cooperation));
		assert_non_null(
			strstr(cooperation.obstacle, on ? "FI_RX_CQ_DATA" : "PEER is not set"));
		assert_int_equal(fi_mr_reg(rig->a.domain, rig_device(rig, LEN), LEN, FI_REMOTE_READ,
					   0, 1, 0, &mr, NULL),
				 -FI_EOPNOTSUPP);
		exchange(rig, DEVICE);
		rig_close(rig);
	}
}

struct forger {
	struct rig *rig;
	fi_addr_t control;
	struct hmem_who far;
	uint64_t secret;
	uint64_t hellos;
	uint64_t alias; /* with another, the next greeting makes one more connection */
	struct hmem_hello heard_hello;
	char *memory; /* the region is the middle third */
	struct fid_mr *mr;
	struct fi_context2 context;
	char bytes[HMEM_WIRE_MOST_BYTES];
};

static void send_bytes(struct forger *forger, const char *bytes, size_t len, uint64_t tag)
{
	struct rig *rig = forger->rig;
	struct fi_context2 context;

	POST(rig, fi_tsend(rig->a.ep, bytes, len, NULL, forger->control, tag, &context));
	rig_done(rig, rig->a.cq[TX], &context);
}

static void say(struct forger *forger, struct hmem_message message)
{
	char bytes[HMEM_WIRE_MOST_BYTES];

	message.secret = message.secret ? message.secret : forger->secret;
	send_bytes(forger, bytes, hmem_wire_encode(&message, bytes), HMEM_CONTROL_TAG);
}

static struct hmem_message hear_next(struct forger *forger)
{
	struct rig *rig = forger->rig;
	struct hmem_message message;

	POST(rig, fi_trecv(rig->a.ep, forger->bytes, sizeof(forger->bytes), NULL, FI_ADDR_UNSPEC,
			   HMEM_CONTROL_TAG, 0, &forger->context));
	assert_null(hmem_wire_decode(forger->bytes,
				     rig_done(rig, rig->a.cq[RX], &forger->context).len, &message));
	return message;
}

static struct hmem_message hear_any(struct forger *forger)
{
	struct hmem_message message;

	do
		message = hear_next(forger);
	while (message.type == HMEM_MSG_PING || message.type == HMEM_MSG_EP_CLOSED ||
	       (message.type != HMEM_MSG_HELLO &&
		message.secret != FORGERS_SECRET + forger->hellos));
	return message;
}

static struct hmem_message hear(struct forger *forger, enum hmem_message_type type)
{
	const struct hmem_message message = hear_any(forger);

	assert_int_equal(message.type, type);
	return message;
}

/* Claims to be the very process that it talks to, once it has learnt who that is. */
static void greet(struct forger *forger)
{
	struct hmem_message hello = { .type = HMEM_MSG_HELLO,
				      .secret = forger->far.id,
				      .hello = { .who.id = FORGERS_ID + forger->alias,
						 .secret = FORGERS_SECRET + ++forger->hellos,
						 .proof_addr = forger->heard_hello.proof_addr,
						 .proof_fd = forger->heard_hello.proof_fd,
						 .identity = forger->heard_hello.identity } };
	size_t len = sizeof(hello.hello.who.name.bytes);
	struct hmem_message answer;

	OK(fi_getname(&forger->rig->a.ep->fid, hello.hello.who.name.bytes, &len));
	hello.hello.who.name.len = len;
	say(forger, hello);
	do
		answer = hear_any(forger);
	while (answer.type != HMEM_MSG_HELLO || answer.hello.answers != hello.hello.secret);
	forger->heard_hello = answer.hello;
	forger->secret = answer.hello.secret;
}

static struct forger *open_forger(struct rig *rig)
{
	struct forger *forger = memset(rig_host(rig, sizeof(*forger)), 0, sizeof(*forger));
	struct op *read;

	OPEN(rig, .caps = PEER_CAPS, .unhooked = { true, false });
	forger->rig = rig;
	forger->memory = rig_device(rig, 3 * REGION);
	rig->next_key = KEY - 1;
	rig_expose(rig, &rig->b, forger->memory + REGION, REGION);
	read = post_access(rig, CALL_READ, HOST, (struct fi_rma_iov){ .key = HMEM_CARD_KEY }, 0,
			   sizeof(struct hmem_card));
	rig_done(rig, rig->a.cq[TX], read);
	assert_int_equal(hmem_card_decode((void *)read->buf, &forger->far), HMEM_CARD_GPU);
	assert_int_equal(
		fi_av_insert(rig->a.av, forger->far.name.bytes, 1, &forger->control, 0, NULL), 1);
	greet(forger);
	return forger;
}

static void leave(struct forger *forger)
{
	say(forger, (struct hmem_message){ .type = HMEM_MSG_BYE });
	while (hear_any(forger).type != HMEM_MSG_BYE)
		continue;
	rig_expect_blank(forger->memory, REGION);
	rig_expect_blank(forger->memory + 2 * REGION, REGION);
}

static struct hmem_message read_of(uint64_t addr, size_t len, uint64_t key)
{
	return (struct hmem_message){ .type = HMEM_MSG_READ,
				      .id = HMEM_ID_READ | 1,
				      .targets = { 1, { { addr, len, key } } } };
}

static struct hmem_message write_of(uint64_t addr, size_t len, unsigned flags)
{
	static const char zeros[HMEM_WIRE_MOST_INLINE];

	return (struct hmem_message){
		.type = HMEM_MSG_RTS,
		.flags = flags,
		.id = 1,
		.rts = { .len = len, .targets = { 1, { { addr, len, KEY } } }, .bytes = zeros }
	};
}

static void serves_nothing_outside_the_region(struct rig *rig)
{
	struct forger *forger = open_forger(rig);

	say(forger, read_of(0, 8, HMEM_CARD_KEY));
	assert_int_equal(hear(forger, HMEM_MSG_ABORT).error, FI_ENOKEY);
	say(forger, read_of(UINT64_MAX - 3, 8, KEY));
	assert_int_equal(hear(forger, HMEM_MSG_ABORT).error, FI_EACCES);
	say(forger, write_of(REGION - 7, 8, HMEM_WIRE_INLINE));
	assert_int_equal(hear(forger, HMEM_MSG_FIN).error, FI_EACCES);

	/* An offer of half the region, and then a chunk that runs on into the other half. */
	say(forger, read_of(0, REGION / 2, KEY));
	assert_int_equal(hear(forger, HMEM_MSG_RTS).rts.len, REGION / 2);
	say(forger, (struct hmem_message){ .type = HMEM_MSG_RTR,
					   .id = HMEM_ID_READ | 1,
					   .rtr = { 0, 1, REGION / 2, CHUNK_TAG } });
	hear(forger, HMEM_MSG_BYE);
	greet(forger);
	leave(forger);
	rig_expect_blank(forger->memory + REGION, REGION);
}

static void reads_no_process_on_a_peers_word_alone(struct rig *rig)
{
	struct forger *forger = open_forger(rig);
	struct hmem_message write = write_of(0, REGION, HMEM_WIRE_FAR);
	char *private = rig_host(rig, REGION);
	struct hmem_message fetch;

	greet(forger);
	/* An IPC handle would open the whole allocation to it. */
	say(forger, read_of(0, REGION, KEY));
	assert_false(hear(forger, HMEM_MSG_RTS).flags & HMEM_WIRE_FAR);
	say(forger, (struct hmem_message){ .type = HMEM_MSG_FIN, .id = HMEM_ID_READ | 1 });

	rig_fill(private, REGION, 1);
	write.rts.far =
		(struct hmem_far_memory){ .addr = (uintptr_t) private, .runtime = HMEM_FAR_HOST };
	say(forger, write);
	fetch = hear(forger, HMEM_MSG_RTR);
	assert_int_not_equal(fetch.rtr.tag, 0);

	/* Nor does a short chunk let the rest of the bounce buffer through. */
	send_bytes(forger, private, fetch.rtr.len - 1, fetch.rtr.tag);
	assert_int_equal(hear(forger, HMEM_MSG_FIN).error, FI_EIO);
	leave(forger);
	rig_expect_blank(forger->memory + REGION, REGION);
}

static void ignores_strangers_and_ends_at_a_malformed_message(struct rig *rig)
{
	struct forger *forger = open_forger(rig);
	struct hmem_message write = write_of(0, 8, HMEM_WIRE_INLINE);
	char bytes[HMEM_WIRE_MOST_BYTES];
	size_t len;

	write.secret = forger->secret ^ 1ULL << 40;
	say(forger, write);
	write.secret = forger->secret;
	len = hmem_wire_encode(&write, bytes);
	bytes[4]++;
	send_bytes(forger, bytes, len, HMEM_CONTROL_TAG);
	say(forger, read_of(0, 8, KEY));
	rig_expect_blank(hear(forger, HMEM_MSG_RTS).rts.bytes, 8);
	bytes[4]--;
	send_bytes(forger, bytes, len - 1, HMEM_CONTROL_TAG);
	hear(forger, HMEM_MSG_BYE);
	rig_expect_blank(forger->memory, 3 * REGION);
}

static void expect_own_message(struct forger *forger, uint64_t token, bool needs_pong)
{
	struct rig *rig = forger->rig;
	const struct op *recv = trecv(rig, DEVICE, LONG, 0);
	struct hmem_message ping;
	struct fi_cq_err_entry entry;

	POST(rig, fi_tinjectdata(rig->a.ep, recv, 0, token, rig->a.peer, 0));
	while (needs_pong && (ping = hear_next(forger)).type != HMEM_MSG_PING)
		continue;
	if (needs_pong)
		say(forger, (struct hmem_message){ .type = HMEM_MSG_PONG, .id = ping.id });
	entry = rig_done(rig, rig->b.cq[RX], recv);
	assert_true(!entry.len && entry.data == token && entry.flags & FI_REMOTE_CQ_DATA);
}

/* The forger knows what real tokens are, as no application can. */
static void leaves_every_cq_data_value_to_the_application(struct rig *rig)
{
	struct forger *forger = open_forger(rig);
	const uint64_t base = forger->secret & ~(uint64_t)(HMEM_WIRE_MOST_MESSAGES - 1);

	expect_own_message(forger, base ^ 1ULL << 40, false);
	expect_own_message(forger, base | 1, true);
	say(forger, (struct hmem_message){ .type = HMEM_MSG_RTS,
					   .id = HMEM_ID_MESSAGE | 1,
					   .rts = { .len = LONG, .tag = 9 } });
	expect_own_message(forger, base | 1, false);
	leave(forger);
}

static void fails_an_envelope_whose_rts_can_no_longer_come(struct rig *rig)
{
	struct forger *forger = open_forger(rig);
	const struct op *recv = trecv(rig, DEVICE, LONG, 0);

	send_bytes(forger,
		   (const char *)&(uint64_t[]){ htole64(HMEM_WIRE_STAMP), htole64(forger->secret) },
		   2 * sizeof(uint64_t), HMEM_CONTROL_TAG);
	hear(forger, HMEM_MSG_BYE);
	POST(rig, fi_tinjectdata(rig->a.ep, recv, 0, forger->secret, rig->a.peer, 0));
	expect_error(rig, rig->b.cq[RX], recv, FI_ECONNRESET);
}

/* Its address may be another process's by now, and an envelope would cost that one a receive. */
static void sends_no_envelope_to_a_silent_peer_unasked(struct rig *rig)
{
	struct forger *forger = open_forger(rig);
	struct hmem_card *card = memset(rig_host(rig, sizeof(*card)), 0, sizeof(*card));
	struct op *send = op_new(rig, &rig->b, DEVICE, LONG);
	struct hmem_who who = { .id = FORGERS_ID };
	size_t len = sizeof(who.name.bytes);
	struct fi_cq_err_entry entry;
	int64_t deadline = 0;

	OK(fi_getname(&rig->a.ep->fid, who.name.bytes, &len));
	who.name.len = len;
	card->stamp = htole64(HMEM_WIRE_STAMP);
	hmem_card_encode(card, &who);
	rig->next_key = HMEM_CARD_KEY - 1;
	rig_expose(rig, &rig->a, card, sizeof(*card));
	send->args.tag = CHUNK_TAG;
	usleep(1100000);
	POST(rig, fi_trecv(rig->a.ep, forger->bytes, sizeof(forger->bytes), NULL, FI_ADDR_UNSPEC,
			   HMEM_CONTROL_TAG, 0, &forger->context));
	while (!rig_poll(rig->a.cq[RX], &entry)) {
		assert_int_equal(op_call(rig->b.ep, send, CALL_TSEND, FORM_PLAIN), -FI_EAGAIN);
		assert_true(rig_retry(rig, &deadline));
	}
	say(forger, (struct hmem_message){ .type = HMEM_MSG_PONG, .id = 1 });
	op_post(rig, rig->b.ep, send, CALL_TSEND, 0);
	hear(forger, HMEM_MSG_RTS);
	leave(forger);
	expect_error(rig, rig->b.cq[TX], send, FI_ECONNRESET);
}

/* More than are served at one time, and none ever delivers. */
static void is_not_held_up_by_peers_that_have_stopped(struct rig *rig)
{
	struct forger *forger = open_forger(rig);

	for (int i = 0; i < 5; i++) {
		say(forger, write_of(0, REGION, 0));
		hear(forger, HMEM_MSG_RTR);
		forger->alias++;
		greet(forger);
	}
	assert_int_equal(rig_stats(&rig->b).served.operations, 5);
	leave(forger);
}

/* Plausible messages in no sensible order, a third of them with a byte changed or cut short. */
static size_t invent(struct forger *forger, uint64_t *random, char *bytes)
{
	static const uint64_t kinds[] = { 0, HMEM_ID_READ, HMEM_ID_MESSAGE };
	const uint64_t addr = scene_random(random, 2 * REGION) - REGION / 2;
	const size_t size = 1 + scene_random(random, scene_random(random, 2) ? 100 : REGION);
	struct hmem_message message = {
		.type = HMEM_MSG_PING + scene_random(random, HMEM_MSG_TYPES - HMEM_MSG_PING)
	};
	size_t len;

	if (message.type == HMEM_MSG_READ)
		message = read_of(addr, size, KEY);
	else if (message.type == HMEM_MSG_RTS)
		message = write_of(addr, size, size <= 100 ? HMEM_WIRE_INLINE : 0);
	else if (message.type == HMEM_MSG_RTR)
		message = (struct hmem_message){ .type = HMEM_MSG_RTR,
						 .rtr = { size % 4, addr, size, 0 } };
	else
		message.error = size % 4;
	message.id = (message.id & HMEM_ID_READ ? HMEM_ID_READ : kinds[scene_random(random, 3)]) |
		     scene_random(random, 2);
	message.secret = forger->secret;
	len = hmem_wire_encode(&message, bytes);
	if (!scene_random(random, 6))
		bytes[scene_random(random, len)] = (char)scene_random(random, 256);
	return scene_random(random, 6) ? len : scene_random(random, len);
}

static void outlasts_a_storm_of_nonsense(struct rig *rig)
{
	struct forger *forger = open_forger(rig);
	char bytes[HMEM_WIRE_MOST_BYTES];
	uint64_t random = scene_seed(0);

	for (size_t round = 0; round < scene_size(500, 20000); round++) {
		for (int i = 0; i < 6; i++) {
			send_bytes(forger, bytes, invent(forger, &random, bytes), HMEM_CONTROL_TAG);
			for (int turns = 0; turns < 4; turns++)
				rig_progress(rig);
		}
		greet(forger);
	}
	assert_true(rig_stats(&rig->b).served.operations > 0);
	say(forger, write_of(0, 8, HMEM_WIRE_INLINE));
	assert_int_equal(hear(forger, HMEM_MSG_FIN).error, 0);
	leave(forger);
}

int main(void)
{
	enum {
		ON_IP = ON_RXM | ON_TCP | ONLY_AS_NEIGHBOURS,
		FORGED = ON_RXM | ON_NIC_STAGED | ONLY_AS_NEIGHBOURS
	};
	static const struct rig_test tests[] = {
		RIG_TEST(works_with_a_peer_that_has_no_hook,
			 ON_IP | ON_SHM | ON_SOCKETS | ON_NIC_STAGED | ON_RDMA),
		RIG_TEST(works_with_a_peer_of_another_version, ON_IP),
		/* shm does not tell the initiator of an access that it refuses. */
		RIG_TEST(gives_a_stranger_no_access_to_a_served_region, ON_IP),
		RIG_TEST(says_why_it_does_not_cooperate, ON_STRICT_STAGED),
		RIG_TEST(serves_nothing_outside_the_region, FORGED),
		RIG_TEST(reads_no_process_on_a_peers_word_alone, FORGED),
		RIG_TEST(ignores_strangers_and_ends_at_a_malformed_message, FORGED),
		RIG_TEST(leaves_every_cq_data_value_to_the_application, FORGED),
		RIG_TEST(fails_an_envelope_whose_rts_can_no_longer_come, FORGED),
		RIG_TEST(sends_no_envelope_to_a_silent_peer_unasked,
			 ON_NIC_STAGED | ONLY_AS_NEIGHBOURS),
		RIG_TEST(is_not_held_up_by_peers_that_have_stopped, ON_RXM | ONLY_AS_NEIGHBOURS),
		RIG_TEST(outlasts_a_storm_of_nonsense, FORGED),
	};

	return scene_main(tests, HMEM_COUNT(tests));
}
