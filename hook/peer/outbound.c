/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/outbound.h"

#include <stdlib.h>

#include "peer/packet.h"

struct hmem_outbound {
	uint64_t id;
	struct hmem_conn *conn;
	size_t len;
	bool is_inline;
	bool has_far;
	struct hmem_far_memory far;
	struct hmem_task *task; /* This and `view` are NULL once it has been aborted. */
	const struct hmem_view *view;

	bool asked;  /* It is on the connection's queue. */
	bool active; /* It may hold bounce buffers. */
	struct hmem_slot slots[HMEM_WIRE_SLOTS];
	RB_ENTRY(hmem_outbound) node;
	TAILQ_ENTRY(hmem_outbound) queue_link;
};

static int compare_ids(const struct hmem_outbound *a, const struct hmem_outbound *b)
{
	return hmem_compare(a->id, b->id);
}

HMEM_TREE(hmem_outbound_tree, hmem_outbound, node, compare_ids)

static struct hmem_outbound *find(struct hmem_conn *conn, uint64_t id)
{
	struct hmem_outbound key;

	key.id = id;
	return RB_FIND(hmem_outbound_tree, &conn->outbound, &key);
}

bool hmem_outbound_exists(struct hmem_conn *conn, uint64_t id)
{
	return find(conn, id) != NULL;
}

/*
 * An IPC handle opens a whole allocation. The application has chosen to whom it sends, but anyone
 * can read, so a reader must be a process that we could read ourselves.
 */
static bool may_export(const struct hmem_conn *conn, uint64_t id)
{
	return conn->neighbour && (!(id & HMEM_ID_READ) ||
				   hmem_neighbour_vital_sign(conn->neighbour) == HMEM_SIGN_ALIVE);
}

int hmem_outbound_describe(struct hmem_conn *conn, const struct hmem_view *view, char *scratch,
			   struct hmem_message *message)
{
	const struct hmem_piece *piece = view->pieces;

	message->type = HMEM_MSG_RTS;
	message->rts.len = view->len;
	if (view->len <= HMEM_WIRE_MOST_INLINE) {
		message->flags |= HMEM_WIRE_INLINE;
		message->rts.bytes = scratch;
		return hmem_view_copy(view, HMEM_TO_HOST, 0, scratch, view->len, NULL);
	}
	if (view->count == 1 && may_export(conn, message->id) &&
	    hmem_copiers_export(conn->peers->copiers, hmem_piece_memory(piece), piece->addr,
				piece->len, &message->rts.far))
		message->flags |= HMEM_WIRE_FAR;
	return 0;
}

void hmem_outbound_abandon(const struct hmem_message *message)
{
	if (message->flags & HMEM_WIRE_FAR)
		hmem_copiers_release(&message->rts.far);
}

void hmem_outbound_start(struct hmem_conn *conn, const struct hmem_message *message,
			 const struct hmem_view *view, struct hmem_task *task)
{
	struct hmem_outbound *out = task->out = hmem_alloc_nofail(sizeof(*out));

	out->id = message->id;
	out->conn = conn;
	out->len = view->len;
	out->is_inline = message->flags & HMEM_WIRE_INLINE;
	out->has_far = message->flags & HMEM_WIRE_FAR;
	if (out->has_far)
		out->far = message->rts.far;
	out->task = task;
	out->view = view;
	RB_INSERT(hmem_outbound_tree, &conn->outbound, out);
	hmem_conn_send(conn, message);
}

static struct hmem_task *detach(struct hmem_outbound *out)
{
	struct hmem_task *task = out->task;

	/* The application may free its buffer as soon as it hears that the transfer is over. */
	for (size_t i = 0; i < HMEM_WIRE_SLOTS; i++)
		hmem_copies_wait(&out->slots[i].copies);
	out->task = NULL;
	out->view = NULL;
	if (task)
		task->out = NULL;
	return task;
}

/* Lent buffers stay until FIN, or the peer could read another message's bytes in them. */
void hmem_outbound_abort(struct hmem_outbound *out, int error)
{
	detach(out);
	if (!out->is_inline)
		hmem_conn_send(out->conn, &(struct hmem_message){ .type = HMEM_MSG_ABORT,
								  .id = out->id,
								  .error = (uint64_t)error });
}

void hmem_outbound_fail(struct hmem_conn *conn, uint64_t id, int error)
{
	struct hmem_outbound *out = find(conn, id);
	struct hmem_task *task = out ? out->task : NULL;

	if (!task)
		return;
	hmem_outbound_abort(out, error);
	task->finish(task, error);
}

static bool is_unanswered(const struct hmem_slot *slot)
{
	return slot->state == HMEM_SLOT_ASKED || slot->state == HMEM_SLOT_COPYING;
}

/* The peer has posted a receive for each chunk, which only a send can give back. */
static void decline(struct hmem_conn *conn, struct hmem_slot *slot)
{
	const struct hmem_slot asked = { .tag = is_unanswered(slot) ? slot->tag : 0 };

	hmem_slot_clear(conn->peers, slot);
	if (!asked.tag || conn->error)
		return;
	*slot = asked;
	hmem_send_chunk(conn, slot);
	hmem_slot_clear(conn->peers, slot);
}

static void destroy(struct hmem_outbound *out, int error)
{
	struct hmem_conn *conn = out->conn;
	struct hmem_task *task = detach(out);

	for (size_t i = 0; i < HMEM_WIRE_SLOTS; i++)
		decline(conn, &out->slots[i]);
	if (out->asked)
		TAILQ_REMOVE(&conn->asked_outbound, out, queue_link);
	conn->peers->active_outbound.all -= out->active;
	conn->active_outbound -= out->active;
	if (out->id & HMEM_ID_MESSAGE)
		hmem_conn_put_message_id(conn, out->id, error != 0);
	if (out->has_far)
		hmem_copiers_release(&out->far);
	RB_REMOVE(hmem_outbound_tree, &conn->outbound, out);
	free(out);
	if (task)
		task->finish(task, error);
}

void hmem_outbound_on_rtr(struct hmem_conn *conn, const struct hmem_message *message)
{
	struct hmem_outbound *out = find(conn, message->id);
	struct hmem_slot *slot = out ? &out->slots[message->rtr.slot] : NULL;

	if (!out || out->is_inline || is_unanswered(slot) ||
	    !hmem_within(message->rtr.offset, message->rtr.len, 0, out->len)) {
		hmem_conn_reject(conn, "it asks for bytes that were not offered");
		return;
	}
	hmem_peers_put_bounce(conn->peers, &slot->bounce);
	slot->state = HMEM_SLOT_ASKED;
	slot->offset = message->rtr.offset;
	slot->len = message->rtr.len;
	slot->tag = message->rtr.tag;
	if (!out->asked)
		TAILQ_INSERT_TAIL(&conn->asked_outbound, out, queue_link);
	out->asked = true;
	hmem_conn_wake(conn);
}

/* A read that was refused, or answered inline, has no outbound half by now. */
void hmem_outbound_on_fin(struct hmem_conn *conn, const struct hmem_message *message)
{
	struct hmem_outbound *out = find(conn, message->id);

	if (!out)
		return;
	if (message->flags & HMEM_WIRE_NOTIFY && out->task) {
		out->task->notifies = true;
		out->task->notify = message->notify;
	}
	if (message->flags & HMEM_WIRE_NEEDS_ACK && out->task)
		hmem_conn_send(conn,
			       &(struct hmem_message){ .type = HMEM_MSG_FIN_ACK, .id = out->id });
	destroy(out, (int)message->error);
}

static void stage(struct hmem_outbound *out, struct hmem_slot *slot)
{
	slot->state = HMEM_SLOT_COPYING;
	if (out->task)
		slot->copy_error = hmem_peers_get_bounce(
			out->conn->peers, hmem_view_device(out->view), slot->len, &slot->bounce);
	if (slot->bounce)
		hmem_slot_start_copy(slot, out->view, HMEM_TO_HOST);
}

static void answer(struct hmem_outbound *out, struct hmem_slot *slot)
{
	struct hmem_conn *conn = out->conn;

	if (slot->copy_error)
		hmem_outbound_fail(conn, out->id, -slot->copy_error);
	if (!out->task) {
		decline(conn, slot);
	} else if (slot->tag) {
		slot->state = HMEM_SLOT_FREE;
		hmem_send_chunk(conn, slot);
	} else {
		slot->state = HMEM_SLOT_LENT;
		hmem_conn_send(
			conn, &(struct hmem_message){ .type = HMEM_MSG_CHUNK_READY,
						      .id = out->id,
						      .ready = { (uint64_t)(slot - out->slots),
								 (uintptr_t)slot->bounce->data } });
	}
}

/* The GPU copies the later chunks while the provider sends the first. */
static bool advance(struct hmem_outbound *out)
{
	struct hmem_slot *slot;

	while ((slot = hmem_slot_first(out->slots, HMEM_SLOT_ASKED)))
		stage(out, slot);
	slot = hmem_slot_first(out->slots, HMEM_SLOT_COPYING);
	if (slot && hmem_copies_test(&slot->copies))
		answer(out, slot);
	return slot != NULL;
}

bool hmem_outbound_advance(struct hmem_conn *conn)
{
	struct hmem_outbound *out;
	bool any = false;

	TAILQ_FOREACH(out, &conn->asked_outbound, queue_link) {
		if (!out->active &&
		    !hmem_activity_admit(&conn->peers->active_outbound, &conn->active_outbound))
			break;
		out->active = true;
		any |= advance(out);
	}
	return any;
}

void hmem_outbound_end(struct hmem_conn *conn)
{
	while (!RB_EMPTY(&conn->outbound))
		destroy(RB_ROOT(&conn->outbound), conn->error);
}
