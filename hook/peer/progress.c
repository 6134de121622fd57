/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/progress.h"

#include "hmem/log.h"
#include "peer/access.h"
#include "peer/inbound.h"
#include "peer/outbound.h"
#include "peer/packet.h"
#include "peer/rndv_recv.h"
#include "peer/rndv_send.h"
#include "peer/served.h"
#include "peer/thread.h"

enum {
	SWEEP_INTERVAL_MS = 250,
	/* A peer that is running answers a PING sooner than this. */
	STALLED_MS = 1000,
	/* After this long with nothing to do, most reads of a CQ skip the control endpoint. */
	COOLING_MS = 3
};

static void on_rts(struct hmem_conn *conn, const struct hmem_message *message)
{
	if (message->id & HMEM_ID_READ)
		hmem_access_on_rts(conn, message);
	else if (hmem_inbound_find(conn, message->id))
		hmem_conn_reject(conn, "it uses one id twice");
	else if (message->id & HMEM_ID_MESSAGE)
		hmem_rndv_on_rts(conn, message);
	else
		hmem_served_on_access(conn, message);
}

static void (*const handlers[HMEM_MSG_TYPES])(struct hmem_conn *conn,
					      const struct hmem_message *message) = {
	[HMEM_MSG_BYE] = hmem_conn_on_bye,
	[HMEM_MSG_PING] = hmem_conn_on_ping,
	[HMEM_MSG_PONG] = hmem_conn_on_pong,
	[HMEM_MSG_EP_CLOSED] = hmem_conn_on_ep_closed,
	[HMEM_MSG_KEY_QUERY] = hmem_served_on_key_query,
	[HMEM_MSG_KEY_REPLY] = hmem_keys_on_reply,
	[HMEM_MSG_KEY_FLUSH] = hmem_keys_on_flush,
	[HMEM_MSG_READ] = hmem_served_on_access,
	[HMEM_MSG_RTS] = on_rts,
	[HMEM_MSG_RTR] = hmem_outbound_on_rtr,
	[HMEM_MSG_CHUNK_READY] = hmem_inbound_on_chunk_ready,
	[HMEM_MSG_FIN] = hmem_outbound_on_fin,
	[HMEM_MSG_FIN_ACK] = hmem_inbound_on_fin_ack,
	[HMEM_MSG_ABORT] = hmem_inbound_on_abort,
};

void hmem_peers_deliver(struct hmem_peer_domain *peers, const char *bytes, size_t len)
{
	struct hmem_message message;
	const char *fault = hmem_wire_decode(bytes, len, &message);
	struct hmem_conn *conn = hmem_conn_find(peers, message.secret);

	if (!fault && message.type == HMEM_MSG_HELLO) {
		hmem_conn_on_hello(peers, &message);
	} else if (!conn || !conn->far_secret) {
		HMEM_WARN("ignoring a message on the control endpoint: %s",
			  fault ? fault : "no peer sent it");
	} else if (conn->error && (fault || message.type != HMEM_MSG_BYE)) {
		hmem_conn_send_bye(conn);
	} else if (fault) {
		hmem_conn_reject(conn, fault);
	} else {
		conn->heard_at = hmem_now_ms();
		handlers[message.type](conn, &message);
	}
}

static void wind_up(struct hmem_conn *conn)
{
	hmem_outbound_end(conn);
	hmem_inbound_end(conn);
	hmem_served_end(conn);
	hmem_access_notify(conn);
	hmem_conn_end(conn);
}

static bool advance(struct hmem_conn *conn)
{
	bool any;

	if (conn->error) {
		if (!conn->ended)
			wind_up(conn);
		return true;
	}
	any = hmem_packets_flush(conn);
	any |= hmem_served_advance(conn);
	any |= hmem_outbound_advance(conn);
	any |= hmem_inbound_advance(conn);
	any |= hmem_access_notify(conn);
	return any;
}

static bool has_work(const struct hmem_conn *conn)
{
	if (conn->error)
		return !conn->ended;
	return !TAILQ_EMPTY(&conn->outbox) || !TAILQ_EMPTY(&conn->asked_outbound) ||
	       !TAILQ_EMPTY(&conn->started_inbound) || !TAILQ_EMPTY(&conn->requests) ||
	       !TAILQ_EMPTY(&conn->notifications);
}

static bool advance_conns(struct hmem_peer_domain *peers)
{
	struct hmem_conn *conn;
	struct hmem_conn *next;
	bool any = false;

	TAILQ_FOREACH_SAFE(conn, &peers->busy_conns, busy_link, next) {
		any |= advance(conn);
		conn->busy = has_work(conn);
		if (!conn->busy)
			TAILQ_REMOVE(&peers->busy_conns, conn, busy_link);
	}
	/* The list rotates, so that each connection is in turn the first to find room. */
	conn = TAILQ_FIRST(&peers->busy_conns);
	if (conn) {
		TAILQ_REMOVE(&peers->busy_conns, conn, busy_link);
		TAILQ_INSERT_TAIL(&peers->busy_conns, conn, busy_link);
	}
	return any;
}

static void sweep(struct hmem_peer_domain *peers, int64_t now)
{
	const struct hmem_conn *conn;

	peers->next_sweep = now + SWEEP_INTERVAL_MS;
	hmem_conns_sweep(peers, now);
	peers->active_outbound.stalled = peers->active_inbound.stalled = 0;
	TAILQ_FOREACH(conn, &peers->busy_conns, busy_link) {
		if (now - conn->heard_at > STALLED_MS) {
			peers->active_outbound.stalled += conn->active_outbound;
			peers->active_inbound.stalled += conn->active_inbound;
		}
	}
	if (peers->copiers)
		hmem_copiers_sweep(peers->copiers);
}

/* This does something only after a replacement of the control endpoint has failed. */
static bool reopen_control(struct hmem_peer_domain *peers)
{
	if (!peers->has_connected || peers->closing || hmem_now_ms() < peers->next_sweep)
		return false;
	peers->next_sweep = hmem_now_ms() + SWEEP_INTERVAL_MS;
	return !hmem_peers_activate(peers);
}

bool hmem_peers_progress(struct hmem_peer_domain *peers)
{
	int64_t now;
	bool any;

	if (!peers->has_control)
		return reopen_control(peers);
	any = hmem_control_poll(&peers->control);
	hmem_mailboxes_post(peers->mailboxes);

	/* The application may be waiting on another CQ, for a peer that waits for us. */
	if (peers->unmatched && peers->domain->op_table.rndv_recvs)
		hmem_peers_drain_cqs(peers);
	hmem_envelopes_fail_lost(peers);
	any |= hmem_matches_advance(peers);
	any |= advance_conns(peers);
	now = hmem_now_ms();
	if (now >= peers->next_sweep)
		sweep(peers, now);
	if (any)
		peers->worked_at = now;
	peers->hot = now - peers->worked_at < COOLING_MS || !TAILQ_EMPTY(&peers->busy_conns) ||
		     peers->counters->peer_calls;
	if (hmem_control_is_crowded(&peers->control) && !hmem_conn_first(peers) &&
	    TAILQ_EMPTY(&peers->busy_conns) && !peers->closing)
		hmem_peers_replace_control(peers);
	return any;
}
