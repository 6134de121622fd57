/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/conn.h"

#include <stdlib.h>

#include "hmem/log.h"
#include "peer/card.h"
#include "peer/inbound.h"
#include "peer/packet.h"

enum {
	/* Connecting can be slow while a large job starts. */
	HELLO_PATIENCE_MS = 60000,
	/* Providers answer -FI_EAGAIN for ever to a send to a process that has gone. */
	REFUSAL_PATIENCE_MS = 5000,
	BUSY_PING_MS = 200,
	IDLE_PING_MS = 30000,
	MOST_CONNS = 1 << 20,
	MOST_ENDED_CONNS = 1024
};

/* No token is a small number, which is what applications put in their CQ data. */
#define SECRET_BITS (1ULL << 63 | 1ULL << 31)

static int compare_tokens(const struct hmem_conn *a, const struct hmem_conn *b)
{
	return hmem_compare(a->token_base, b->token_base);
}

static int compare_ids(const struct hmem_conn *a, const struct hmem_conn *b)
{
	return hmem_compare(a->far.id, b->far.id);
}

HMEM_TREE(hmem_conns_by_token, hmem_conn, by_token, compare_tokens)
HMEM_TREE(hmem_conns_by_id, hmem_conn, by_id, compare_ids)

static uint64_t token_base(const struct hmem_peer_domain *peers, uint64_t token)
{
	return token & peers->cq_data_mask & ~(peers->message_ids - 1);
}

struct hmem_conn *hmem_conn_of_token(struct hmem_peer_domain *peers, uint64_t token)
{
	struct hmem_conn key;

	key.token_base = token_base(peers, token);
	return RB_FIND(hmem_conns_by_token, &peers->conns, &key);
}

struct hmem_conn *hmem_conn_find(struct hmem_peer_domain *peers, uint64_t secret)
{
	struct hmem_conn *conn = hmem_conn_of_token(peers, secret);

	return conn && conn->secret == secret ? conn : NULL;
}

static struct hmem_conn *find_live(struct hmem_peer_domain *peers, uint64_t far_id)
{
	struct hmem_conn key;

	key.far.id = far_id;
	return RB_FIND(hmem_conns_by_id, &peers->live_conns, &key);
}

struct hmem_conn *hmem_conn_first(struct hmem_peer_domain *peers)
{
	return RB_MIN(hmem_conns_by_id, &peers->live_conns);
}

struct hmem_conn *hmem_conn_next(struct hmem_conn *conn)
{
	return RB_NEXT(hmem_conns_by_id, &conn->peers->live_conns, conn);
}

uint64_t hmem_conn_get_message_id(struct hmem_conn *conn, uint64_t *token)
{
	const uint64_t count = conn->peers->message_ids;
	uint64_t number;

	if (!conn->message_ids)
		conn->message_ids = calloc(count / CHAR_BIT, 1);
	if (!conn->message_ids || conn->messages == count)
		return 0;
	do
		number = ++conn->last_message % count;
	while (conn->message_ids[number / CHAR_BIT] & 1U << number % CHAR_BIT);
	conn->message_ids[number / CHAR_BIT] |= 1U << number % CHAR_BIT;
	conn->messages++;
	*token = token_base(conn->peers, conn->far_secret) | number;
	return HMEM_ID_MESSAGE | number;
}

void hmem_conn_put_message_id(struct hmem_conn *conn, uint64_t id, bool failed)
{
	const uint64_t number = id & ~HMEM_ID_MESSAGE;

	if (failed)
		return;
	conn->message_ids[number / CHAR_BIT] &= (unsigned char)~(1U << number % CHAR_BIT);
	conn->messages--;
}

void hmem_conn_wake(struct hmem_conn *conn)
{
	if (!conn->busy)
		TAILQ_INSERT_TAIL(&conn->peers->busy_conns, conn, busy_link);
	conn->busy = true;
}

static bool expects_answers(const struct hmem_conn *conn)
{
	return !RB_EMPTY(&conn->outbound) || !RB_EMPTY(&conn->inbound) || conn->queries ||
	       !TAILQ_EMPTY(&conn->notifications) || !conn->far_secret || conn->early_envelopes;
}

void hmem_conn_fail(struct hmem_conn *conn, int error, const char *why)
{
	if (conn->error)
		return;
	if (expects_answers(conn) && !conn->sent_bye)
		HMEM_WARN("lost a peer, so the operations with it fail: %s", why);
	conn->error = error;
	RB_REMOVE(hmem_conns_by_id, &conn->peers->live_conns, conn);
	hmem_conn_wake(conn);
}

void hmem_conn_send_bye(struct hmem_conn *conn)
{
	conn->sent_bye = true;
	if (conn->addr ||
	    !hmem_control_get_addr(&conn->peers->control, &conn->far.name, &conn->addr))
		hmem_conn_send(conn, &(struct hmem_message){
					     .type = HMEM_MSG_BYE,
					     .flags = conn->messages ? 0 : HMEM_WIRE_SETTLED });
}

void hmem_conn_reject(struct hmem_conn *conn, const char *fault)
{
	HMEM_WARN("breaking with a peer over a bad message: %s", fault);
	hmem_conn_send_bye(conn);
	hmem_conn_fail(conn, FI_EIO, fault);
}

void hmem_conn_drop(struct hmem_conn *conn)
{
	conn->sent_bye = true;
	hmem_conn_fail(conn, FI_ECANCELED, "");
}

/* The answer tells a closing peer that all that it sent has arrived. */
void hmem_conn_on_bye(struct hmem_conn *conn, const struct hmem_message *message)
{
	conn->is_settled = message->flags & HMEM_WIRE_SETTLED;
	hmem_conn_fail(conn, FI_ECONNRESET, "it has closed its domain, or given up on us");
	if (!conn->sent_bye)
		hmem_conn_send_bye(conn);
}

uint64_t hmem_conn_ping(struct hmem_conn *conn)
{
	hmem_conn_send(conn,
		       &(struct hmem_message){ .type = HMEM_MSG_PING, .id = ++conn->last_ping });
	return conn->last_ping;
}

void hmem_conn_on_ping(struct hmem_conn *conn, const struct hmem_message *message)
{
	hmem_conn_send(conn, &(struct hmem_message){ .type = HMEM_MSG_PONG, .id = message->id });
}

void hmem_conn_on_pong(struct hmem_conn *conn, const struct hmem_message *message)
{
	if (message->id > conn->last_pong && message->id <= conn->last_ping)
		conn->last_pong = message->id;
	else
		hmem_conn_reject(conn, "it answers a PING that was not sent");
}

void hmem_conn_on_ep_closed(struct hmem_conn *conn, const struct hmem_message *message)
{
	conn->closed_eps++;
}

static void send_hello(struct hmem_conn *conn)
{
	const struct hmem_peer_domain *peers = conn->peers;

	hmem_conn_send(conn, &(struct hmem_message){
				     .type = HMEM_MSG_HELLO,
				     .hello = { .who = peers->who,
						.secret = conn->secret,
						.answers = conn->far_secret,
						.identity = *hmem_copiers_identity(peers->copiers),
						.proof_addr = (uintptr_t)&peers->who,
						.proof_fd = (uint64_t)peers->proof_fd } });
}

static void choose_secret(struct hmem_conn *conn)
{
	struct hmem_peer_domain *peers = conn->peers;

	do {
		conn->secret = hmem_random() | SECRET_BITS;
		conn->token_base = token_base(peers, conn->secret);
	} while (hmem_conn_of_token(peers, conn->secret));
	hmem_lock(&peers->inbox_lock);
	RB_INSERT(hmem_conns_by_token, &peers->conns, conn);
	hmem_unlock(&peers->inbox_lock);
}

static int create(struct hmem_peer_domain *peers, const struct hmem_who *far,
		  struct hmem_conn **created)
{
	struct hmem_control_addr *addr;
	struct hmem_conn *conn;
	int ret = peers->conn_count < MOST_CONNS ? hmem_peers_expect_transfers(peers) : -FI_ENOSPC;

	if (!ret)
		ret = hmem_control_get_addr(&peers->control, &far->name, &addr);
	if (ret) {
		HMEM_WARN("cannot connect to a peer's hook: %s", fi_strerror(-ret));
		return ret;
	}
	conn = *created = hmem_alloc_nofail(sizeof(*conn));
	conn->peers = peers;
	conn->far = *far;
	conn->addr = addr;
	conn->heard_at = hmem_now_ms();
	TAILQ_INIT(&conn->outbox);
	TAILQ_INIT(&conn->posted);
	TAILQ_INIT(&conn->asked_outbound);
	TAILQ_INIT(&conn->started_inbound);
	TAILQ_INIT(&conn->notifications);
	TAILQ_INIT(&conn->requests);
	choose_secret(conn);
	RB_INSERT(hmem_conns_by_id, &peers->live_conns, conn);
	peers->conn_count++;
	peers->questions++;
	return 0;
}

int hmem_conn_get(struct hmem_peer_domain *peers, const struct hmem_who *far,
		  struct hmem_conn **conn)
{
	int ret;

	*conn = find_live(peers, far->id);
	if (*conn)
		return 0;
	ret = create(peers, far, conn);
	if (!ret)
		send_hello(*conn);
	return ret;
}

/* Our secret went to that name, so only the process that proves it its own can use the engines. */
static void establish(struct hmem_conn *conn, const struct hmem_hello *hello)
{
	const struct hmem_proof proof = { hello->proof_addr, &conn->far, sizeof(conn->far) };
	const bool is_proven =
		hello->identity.node == hmem_copiers_identity(conn->peers->copiers)->node &&
		hmem_card_check_proof(&conn->far, hello->identity.pid, hello->proof_fd);

	conn->far_secret = hello->secret;
	conn->heard_at = hmem_now_ms();
	conn->neighbour = hmem_neighbour_meet(conn->peers->copiers, &hello->identity,
					      is_proven ? &proof : NULL);
}

/* An answer never makes a connection, or two domains could greet each other for ever. */
static void on_answer(struct hmem_peer_domain *peers, const struct hmem_hello *hello)
{
	struct hmem_conn *conn = hmem_conn_find(peers, hello->answers);

	if (!conn || conn->far_secret == hello->secret)
		return;
	if (!conn->far_secret && !conn->error) {
		establish(conn, hello);
		return;
	}
	hmem_conn_fail(conn, FI_ECONNRESET, "it has given up on us, and starts again");
	conn->far_secret = hello->secret;
	hmem_conn_send_bye(conn);
}

static void on_greeting(struct hmem_peer_domain *peers, const struct hmem_hello *hello)
{
	struct hmem_conn *conn = find_live(peers, hello->who.id);

	if (conn && conn->far_secret && conn->far_secret != hello->secret) {
		hmem_conn_fail(conn, FI_ECONNRESET, "it has given up on us, and starts again");
		conn = NULL;
	}
	if (!conn && create(peers, &hello->who, &conn))
		return;
	if (!conn->far_secret)
		establish(conn, hello);
	send_hello(conn);
}

void hmem_conn_on_hello(struct hmem_peer_domain *peers, const struct hmem_message *message)
{
	if (message->secret == peers->who.id && !peers->closing)
		(message->hello.answers ? on_answer : on_greeting)(peers, &message->hello);
}

void hmem_conn_end(struct hmem_conn *conn)
{
	conn->ended = true;
	hmem_packets_abandon(conn);
	if (!conn->sent_bye && conn->far_secret && !conn->seemed_dead)
		hmem_conn_send_bye(conn);
	hmem_neighbour_forget(conn->neighbour);
	conn->neighbour = NULL;
	hmem_key_set_clear(&conn->known_keys);
	hmem_key_set_clear(&conn->told_keys);
	free(conn->message_ids);
	conn->message_ids = NULL;
	TAILQ_INSERT_TAIL(&conn->peers->ended_conns, conn, ended_link);
	conn->peers->ended_count++;
}

static bool is_unreachable(const struct hmem_conn *conn, int64_t now)
{
	if (!conn->far_secret)
		return now - conn->heard_at > HELLO_PATIENCE_MS;
	return !TAILQ_EMPTY(&conn->outbox) && now - conn->heard_at > REFUSAL_PATIENCE_MS &&
	       now - conn->refused_at > REFUSAL_PATIENCE_MS;
}

/* Only a send makes a provider notice that a process has gone, or a hook say that it gave up. */
static void nudge(struct hmem_conn *conn, enum hmem_vital_sign sign, int64_t now)
{
	const bool expects = expects_answers(conn);
	const bool is_due = conn->early_envelopes ||
			    now - conn->heard_at >= (expects ? BUSY_PING_MS : IDLE_PING_MS);

	if (!is_due || (!expects && sign == HMEM_SIGN_ALIVE) ||
	    (!conn->early_envelopes && (!TAILQ_EMPTY(&conn->outbox) || conn->sends_posted)))
		return;
	if (conn->far_secret)
		hmem_conn_ping(conn);
	else
		send_hello(conn);
}

static void check(struct hmem_conn *conn, int64_t now)
{
	const enum hmem_vital_sign sign = hmem_neighbour_vital_sign(conn->neighbour);

	/* It is not ended at the first sight, as its last messages may still be on their way. */
	if (sign == HMEM_SIGN_DEAD && conn->seemed_dead)
		hmem_conn_fail(conn, FI_ECONNRESET, "its process has ended");
	else if (sign == HMEM_SIGN_UNKNOWN && is_unreachable(conn, now))
		hmem_conn_fail(conn, FI_ETIMEDOUT, "the provider cannot reach it");
	else if (sign != HMEM_SIGN_DEAD)
		nudge(conn, sign, now);
	conn->seemed_dead = sign == HMEM_SIGN_DEAD;
}

static void destroy(struct hmem_conn *conn)
{
	struct hmem_peer_domain *peers = conn->peers;

	hmem_lock(&peers->inbox_lock);
	RB_REMOVE(hmem_conns_by_token, &peers->conns, conn);
	hmem_unlock(&peers->inbox_lock);
	TAILQ_REMOVE(&peers->ended_conns, conn, ended_link);
	peers->ended_count--;
	peers->conn_count--;
	hmem_inbound_free(conn);
	free(conn);
}

/* Until an ended connection is freed, a late envelope fails its receive, as it should. */
static void tidy(struct hmem_conn *conn)
{
	if (conn->busy || !TAILQ_EMPTY(&conn->posted))
		return;
	hmem_control_put_addr(&conn->peers->control, &conn->addr);
	if (!conn->early_envelopes &&
	    (conn->is_settled || conn->peers->ended_count > MOST_ENDED_CONNS))
		destroy(conn);
}

void hmem_conns_sweep(struct hmem_peer_domain *peers, int64_t now)
{
	struct hmem_conn *conn;
	struct hmem_conn *next;

	for (conn = hmem_conn_first(peers); conn; conn = next) {
		next = hmem_conn_next(conn);
		check(conn, now);
	}
	TAILQ_FOREACH_SAFE(conn, &peers->ended_conns, ended_link, next)
		tidy(conn);
}

void hmem_conns_detach(struct hmem_peer_domain *peers)
{
	struct hmem_conn *conn;

	TAILQ_FOREACH(conn, &peers->ended_conns, ended_link) {
		hmem_packets_free(conn);
		conn->addr = NULL;
	}
}

void hmem_conns_free(struct hmem_peer_domain *peers)
{
	struct hmem_conn *conn;
	struct hmem_conn *next;

	TAILQ_FOREACH_SAFE(conn, &peers->ended_conns, ended_link, next)
		destroy(conn);
}
