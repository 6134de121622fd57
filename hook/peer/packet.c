/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/packet.h"

#include <stdlib.h>
#include <string.h>

#include "peer/progress.h"

enum {
	MAILBOXES = 64,
	/* This is more than all that a connection may have outstanding can cause. */
	MOST_WAITING = 8 * HMEM_WIRE_MOST_MESSAGES
};

struct hmem_packet {
	struct hmem_control_op op;
	struct hmem_conn *conn;
	struct hmem_slot *slot;	    /* This is NULL for a message, or a slot that was cleared. */
	struct hmem_bounce *bounce; /* This has a chunk. */
	struct hmem_bounce *buffer; /* This has a copy of `bytes`, where they must be registered. */
	uint64_t tag;
	size_t len;
	TAILQ_ENTRY(hmem_packet) link;
	char bytes[];
};

struct mailbox {
	struct hmem_control_op op;
	struct hmem_mailboxes *all;
	char *bytes;
	SLIST_ENTRY(mailbox) link;
};

struct hmem_mailboxes {
	struct hmem_peer_domain *peers;
	struct hmem_bounce *buffer;
	SLIST_HEAD(, mailbox) idle;
	struct mailbox each[MAILBOXES];
};

static void destroy(struct hmem_packet *packet, struct hmem_packet_list *list)
{
	struct hmem_conn *conn = packet->conn;

	TAILQ_REMOVE(list, packet, link);
	conn->outbox_len -= list == &conn->outbox;
	if (packet->slot)
		packet->slot->packet = NULL;
	hmem_peers_put_bounce(conn->peers, &packet->bounce);
	if (packet->buffer)
		hmem_bounce_put(&conn->peers->control.buffers, packet->buffer);
	free(packet);
}

static void destroy_all(struct hmem_packet_list *list)
{
	struct hmem_packet *packet;
	struct hmem_packet *next;

	TAILQ_FOREACH_SAFE(packet, list, link, next)
		destroy(packet, list);
}

static ssize_t post_send(struct hmem_packet *packet)
{
	struct hmem_control *control = &packet->conn->peers->control;
	const struct hmem_bounce *source;

	if (!packet->bounce && !packet->buffer && hmem_control_mr_ops(control)) {
		struct hmem_bounce *buffer;
		const int ret = hmem_control_get_buffer(control, hmem_max(packet->len, 1), &buffer);

		if (ret)
			return ret;
		packet->buffer = buffer;
		memcpy(buffer->data, packet->bytes, packet->len);
	}
	source = packet->bounce ? packet->bounce : packet->buffer;
	return fi_tsend(control->ep, source ? source->data : packet->bytes, packet->len,
			source ? source->desc : NULL, packet->conn->addr->address, packet->tag,
			&packet->op);
}

bool hmem_packets_flush(struct hmem_conn *conn)
{
	struct hmem_packet *packet;
	bool any = false;

	while ((packet = TAILQ_FIRST(&conn->outbox))) {
		const ssize_t ret = post_send(packet);

		if (ret && ret != -FI_EAGAIN && ret != -FI_ENOMEM)
			hmem_conn_fail(conn, (int)-ret, fi_strerror((int)-ret));
		if (ret && !conn->refused_at)
			conn->refused_at = hmem_now_ms();
		if (ret)
			break;
		conn->refused_at = 0;
		TAILQ_REMOVE(&conn->outbox, packet, link);
		TAILQ_INSERT_TAIL(&conn->posted, packet, link);
		conn->outbox_len--;
		conn->sends_posted++;
		any = true;
	}
	return any;
}

static void complete_send(struct hmem_control_op *op, size_t len, int error)
{
	struct hmem_packet *packet = HMEM_CONTAINER(op, struct hmem_packet, op);

	packet->conn->sends_posted--;
	if (error)
		hmem_conn_fail(packet->conn, error, fi_strerror(error));
	destroy(packet, &packet->conn->posted);
}

static void complete_chunk(struct hmem_control_op *op, size_t len, int error)
{
	struct hmem_packet *packet = HMEM_CONTAINER(op, struct hmem_packet, op);

	if (packet->slot) {
		/* What a short chunk leaves in the buffer belongs to another message. */
		packet->slot->state =
			!error && len == packet->len ? HMEM_SLOT_LANDED : HMEM_SLOT_FAILED;
		packet->slot->bounce = packet->bounce;
		packet->bounce = NULL;
		packet->conn->heard_at = hmem_now_ms();
	}
	destroy(packet, &packet->conn->posted);
}

static struct hmem_packet *create(struct hmem_conn *conn, size_t len)
{
	struct hmem_packet *packet = hmem_alloc_nofail(sizeof(*packet) + len);

	packet->op.complete = complete_send;
	packet->conn = conn;
	packet->len = len;
	return packet;
}

static void dispatch(struct hmem_packet *packet)
{
	struct hmem_conn *conn = packet->conn;
	const bool first = TAILQ_EMPTY(&conn->outbox);

	conn->peers->hot = true;
	TAILQ_INSERT_TAIL(&conn->outbox, packet, link);
	if (++conn->outbox_len > MOST_WAITING)
		hmem_conn_fail(conn, FI_ENOBUFS, "it asks and asks, and does not read the answers");
	if (first)
		hmem_packets_flush(conn);

	/* For a connection that has ended, nothing would ever try again. */
	if (conn->ended)
		destroy_all(&conn->outbox);
	else if (!TAILQ_EMPTY(&conn->outbox))
		hmem_conn_wake(conn);
}

void hmem_conn_send(struct hmem_conn *conn, const struct hmem_message *message)
{
	struct hmem_message addressed = *message;
	char bytes[HMEM_WIRE_MOST_BYTES];
	struct hmem_packet *packet;

	if (conn->error && message->type != HMEM_MSG_BYE)
		return;
	addressed.secret = message->type == HMEM_MSG_HELLO ? conn->far.id : conn->far_secret;
	packet = create(conn, hmem_wire_encode(&addressed, bytes));
	packet->tag = HMEM_CONTROL_TAG;
	memcpy(packet->bytes, bytes, packet->len);
	dispatch(packet);
}

static struct hmem_packet *wrap_slot(struct hmem_conn *conn, struct hmem_slot *slot)
{
	struct hmem_packet *packet = create(conn, 0);

	packet->tag = slot->tag;
	packet->slot = slot;
	packet->bounce = slot->bounce;
	packet->len = slot->bounce ? slot->len : 0;
	slot->bounce = NULL;
	slot->packet = packet;
	return packet;
}

void hmem_send_chunk(struct hmem_conn *conn, struct hmem_slot *slot)
{
	dispatch(wrap_slot(conn, slot));
}

int hmem_receive_chunk(struct hmem_conn *conn, struct hmem_slot *slot)
{
	const struct hmem_bounce *bounce = slot->bounce;
	struct hmem_packet *packet = wrap_slot(conn, slot);
	ssize_t ret;

	packet->op.complete = complete_chunk;
	TAILQ_INSERT_TAIL(&conn->posted, packet, link);
	ret = fi_trecv(conn->peers->control.ep, bounce->data, packet->len, bounce->desc,
		       FI_ADDR_UNSPEC, packet->tag, 0, &packet->op);
	if (ret)
		destroy(packet, &conn->posted);
	return (int)ret;
}

void hmem_slot_start_copy(struct hmem_slot *slot, const struct hmem_view *view,
			  enum hmem_copy_direction direction)
{
	slot->state = HMEM_SLOT_COPYING;
	slot->copies.overlap = true;
	hmem_view_start_copy(view, direction, slot->offset, slot->bounce->data, slot->len,
			     &slot->copies, &slot->copy_error);
}

struct hmem_slot *hmem_slot_first(struct hmem_slot slots[HMEM_WIRE_SLOTS],
				  enum hmem_slot_state state)
{
	struct hmem_slot *first = NULL;

	for (struct hmem_slot *slot = slots; slot < slots + HMEM_WIRE_SLOTS; slot++)
		if (slot->state == state && !slot->packet &&
		    (!first || slot->offset < first->offset))
			first = slot;
	return first;
}

void hmem_slot_clear(struct hmem_peer_domain *peers, struct hmem_slot *slot)
{
	if (slot->packet)
		slot->packet->slot = NULL;
	hmem_copies_wait(&slot->copies);
	hmem_peers_put_bounce(peers, &slot->bounce);
	*slot = (struct hmem_slot){ .state = HMEM_SLOT_FREE };
}

void hmem_packets_abandon(struct hmem_conn *conn)
{
	struct hmem_packet *packet;

	destroy_all(&conn->outbox);
	TAILQ_FOREACH(packet, &conn->posted, link)
		if (packet->op.complete == complete_chunk)
			fi_cancel(&conn->peers->control.ep->fid, &packet->op);
}

void hmem_packets_free(struct hmem_conn *conn)
{
	destroy_all(&conn->outbox);
	destroy_all(&conn->posted);
}

static void complete_mailbox(struct hmem_control_op *op, size_t len, int error)
{
	struct mailbox *mailbox = HMEM_CONTAINER(op, struct mailbox, op);

	if (!error)
		hmem_peers_deliver(mailbox->all->peers, mailbox->bytes,
				   hmem_min(len, HMEM_WIRE_MOST_BYTES));
	SLIST_INSERT_HEAD(&mailbox->all->idle, mailbox, link);
}

void hmem_mailboxes_post(struct hmem_mailboxes *mailboxes)
{
	struct mailbox *mailbox;

	while ((mailbox = SLIST_FIRST(&mailboxes->idle)) &&
	       !fi_trecv(mailboxes->peers->control.ep, mailbox->bytes, HMEM_WIRE_MOST_BYTES,
			 mailboxes->buffer->desc, FI_ADDR_UNSPEC, HMEM_CONTROL_TAG, 0,
			 &mailbox->op))
		SLIST_REMOVE_HEAD(&mailboxes->idle, link);
}

int hmem_mailboxes_open(struct hmem_peer_domain *peers)
{
	struct hmem_mailboxes *all = calloc(1, sizeof(*all));
	const int ret =
		all ? hmem_control_get_buffer(&peers->control, MAILBOXES * HMEM_WIRE_MOST_BYTES,
					      &all->buffer) :
		      -FI_ENOMEM;

	if (ret) {
		free(all);
		return ret;
	}
	all->peers = peers;
	for (size_t i = 0; i < MAILBOXES; i++) {
		all->each[i] =
			(struct mailbox){ .op.complete = complete_mailbox,
					  .all = all,
					  .bytes = all->buffer->data + i * HMEM_WIRE_MOST_BYTES };
		SLIST_INSERT_HEAD(&all->idle, &all->each[i], link);
	}
	hmem_mailboxes_post(all);
	peers->mailboxes = all;
	return 0;
}

void hmem_mailboxes_free(struct hmem_peer_domain *peers)
{
	if (peers->mailboxes)
		hmem_bounce_put(&peers->control.buffers, peers->mailboxes->buffer);
	free(peers->mailboxes);
	peers->mailboxes = NULL;
}
