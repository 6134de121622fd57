/* SPDX-License-Identifier: BSD-2-Clause */
/* The life of an inbound half. Moving its bytes is in fetch.c. */
#include "peer/inbound.h"

#include <stdlib.h>
#include <string.h>

#include "peer/fetch.h"
#include "peer/packet.h"

static int compare_ids(const struct hmem_inbound *a, const struct hmem_inbound *b)
{
	return hmem_compare(a->id, b->id);
}

HMEM_TREE(hmem_inbound_tree, hmem_inbound, node, compare_ids)

struct hmem_inbound *hmem_inbound_find(struct hmem_conn *conn, uint64_t id)
{
	struct hmem_inbound key;

	key.id = id;
	return RB_FIND(hmem_inbound_tree, &conn->inbound, &key);
}

static bool is_unmatched(const struct hmem_inbound *in)
{
	return in->id & HMEM_ID_MESSAGE && !in->task && !in->error;
}

struct hmem_inbound *hmem_inbound_create(struct hmem_conn *conn, uint64_t id,
					 struct hmem_task *task)
{
	struct hmem_inbound *in = hmem_alloc_nofail(sizeof(*in));

	in->id = id;
	in->conn = conn;
	in->task = task;
	if (task)
		task->in = in;
	RB_INSERT(hmem_inbound_tree, &conn->inbound, in);
	conn->peers->unmatched += is_unmatched(in);
	return in;
}

static void stop(struct hmem_inbound *in)
{
	struct hmem_conn *conn = in->conn;

	for (size_t i = 0; i < HMEM_WIRE_SLOTS; i++)
		hmem_slot_clear(conn->peers, &in->slots[i]);
	/* The owner may free its buffer after FIN, and CUDA forbids that while it is mapped here.
	 */
	if (in->active && in->far.runtime == HMEM_CUDA && in->far.size &&
	    !conn->peers->domain->settings.peer_ipc_cache)
		hmem_neighbour_unmap(conn->neighbour, &in->far);
	if (in->queued)
		TAILQ_REMOVE(&conn->started_inbound, in, queue_link);
	conn->peers->active_inbound.all -= in->active;
	conn->active_inbound -= in->active;
	in->queued = in->active = false;
}

static struct hmem_task *destroy(struct hmem_inbound *in)
{
	struct hmem_conn *conn = in->conn;
	struct hmem_task *task = in->task;

	stop(in);
	conn->peers->unmatched -= is_unmatched(in);
	if (in->claimed_by)
		LIST_REMOVE(in, claim_link);
	RB_REMOVE(hmem_inbound_tree, &conn->inbound, in);
	if (task)
		task->in = NULL;
	free(in->bytes);
	free(in);
	return task;
}

static void send_fin(struct hmem_inbound *in, int error, unsigned flags)
{
	struct hmem_message fin = {
		.type = HMEM_MSG_FIN, .flags = flags, .id = in->id, .error = (uint64_t)error
	};

	if (in->task && in->task->notifies) {
		fin.flags |= HMEM_WIRE_NOTIFY;
		fin.notify = in->task->notify;
	}
	/* An inline answer to a read leaves nothing at the target. */
	if (!in->sent_fin && !(in->id & HMEM_ID_READ && in->flags & HMEM_WIRE_INLINE))
		hmem_conn_send(in->conn, &fin);
	in->sent_fin = true;
}

void hmem_inbound_cancel(struct hmem_inbound *in, int error)
{
	stop(in);
	send_fin(in, error, 0);
	destroy(in);
}

static void finish(struct hmem_inbound *in, int error)
{
	struct hmem_task *task;

	stop(in);
	/* What the target notes of a write must be there before the notification can come. */
	if (!error && in->task && in->task->landed)
		in->task->landed(in->task);
	send_fin(in, error, 0);
	task = destroy(in);
	if (task)
		task->finish(task, error);
}

/* Only the owner knows whether its memory was still the message while an engine read it. */
static void conclude(struct hmem_inbound *in)
{
	if (!in->borrowed || !(in->id & (HMEM_ID_MESSAGE | HMEM_ID_READ))) {
		finish(in, 0);
		return;
	}
	stop(in);
	send_fin(in, 0, HMEM_WIRE_NEEDS_ACK);
}

static void begin(struct hmem_inbound *in)
{
	if (!in->has_rts || !in->view)
		return;
	in->len = hmem_min(in->rts_len, in->view->len);
	if (in->error) {
		finish(in, in->error);
	} else if (in->flags & HMEM_WIRE_INLINE || !in->len) {
		finish(in, -hmem_fetch_inline(in));
	} else {
		in->queued = true;
		TAILQ_INSERT_TAIL(&in->conn->started_inbound, in, queue_link);
		hmem_conn_wake(in->conn);
	}
}

void hmem_inbound_accept(struct hmem_inbound *in, const struct hmem_message *message)
{
	in->has_rts = true;
	in->flags = message->flags;
	in->rts_len = message->rts.len;
	in->cq_data = message->rts.cq_data;
	in->tag = message->rts.tag;
	in->endpoint = message->rts.endpoint;
	in->far = message->rts.far;
	if (in->flags & HMEM_WIRE_INLINE && in->rts_len)
		in->bytes = memcpy(hmem_alloc_nofail(in->rts_len), message->rts.bytes, in->rts_len);
	begin(in);
}

void hmem_inbound_start(struct hmem_inbound *in, const struct hmem_view *view,
			struct hmem_task *task)
{
	in->conn->peers->unmatched -= is_unmatched(in);
	in->task = task;
	in->view = view;
	task->in = in;
	begin(in);
}

/* Answers cross with the FIN of a transfer that gave up, so an unknown id is no fault. */
void hmem_inbound_on_chunk_ready(struct hmem_conn *conn, const struct hmem_message *message)
{
	struct hmem_inbound *in = hmem_inbound_find(conn, message->id);
	struct hmem_slot *slot = in ? &in->slots[message->ready.slot] : NULL;

	if (!in)
		return;
	if (slot->state != HMEM_SLOT_ASKED || slot->tag) {
		hmem_conn_reject(conn, "it lends a chunk that was not asked for");
		return;
	}
	slot->state = HMEM_SLOT_LENT;
	slot->far_addr = message->ready.addr;
}

void hmem_inbound_on_fin_ack(struct hmem_conn *conn, const struct hmem_message *message)
{
	struct hmem_inbound *in = hmem_inbound_find(conn, message->id);

	if (in && in->sent_fin && in->task)
		finish(in, 0);
	else if (in)
		hmem_conn_reject(conn, "it confirms a transfer that is not over");
}

/* Fails a message that no receive has matched yet. It stays, for its envelope to find. */
static void spoil(struct hmem_inbound *in, int error)
{
	in->conn->peers->unmatched -= is_unmatched(in);
	if (!in->error)
		in->error = error;
	send_fin(in, error, 0);
}

void hmem_inbound_on_abort(struct hmem_conn *conn, const struct hmem_message *message)
{
	struct hmem_inbound *in = hmem_inbound_find(conn, message->id);

	if (in)
		(in->task ? finish : spoil)(in, (int)message->error);
}

bool hmem_inbound_advance(struct hmem_conn *conn)
{
	struct hmem_peer_domain *peers = conn->peers;
	struct hmem_inbound *in = TAILQ_FIRST(&conn->started_inbound);
	bool any = false;

	for (int i = 0; in && i < HMEM_MOST_ACTIVE_PER_CONN; i++) {
		struct hmem_inbound *next = TAILQ_NEXT(in, queue_link);
		int ret;

		if (!in->active &&
		    !hmem_activity_admit(&peers->active_inbound, &conn->active_inbound))
			break;
		in->active = true;
		ret = hmem_fetch_more(in);
		any |= ret != -FI_EAGAIN;
		if (ret && ret != -FI_EAGAIN)
			finish(in, -ret);
		else if (in->landed == in->len)
			conclude(in);
		in = next;
	}
	return any;
}

void hmem_inbound_spoil(struct hmem_conn *conn, uint64_t endpoint)
{
	const bool all = LIST_EMPTY(&conn->peers->endpoints);
	struct hmem_inbound *in;

	RB_FOREACH(in, hmem_inbound_tree, &conn->inbound)
		if (!in->task && (all || (endpoint && in->endpoint == endpoint)))
			spoil(in, FI_ECONNRESET);
}

void hmem_inbound_end(struct hmem_conn *conn)
{
	struct hmem_inbound *in;
	struct hmem_inbound *next;

	RB_FOREACH_SAFE(in, hmem_inbound_tree, &conn->inbound, next)
		(in->task ? finish : spoil)(in, conn->error);
}

void hmem_inbound_free(struct hmem_conn *conn)
{
	struct hmem_inbound *in;
	struct hmem_inbound *next;

	RB_FOREACH_SAFE(in, hmem_inbound_tree, &conn->inbound, next)
		destroy(in);
}
