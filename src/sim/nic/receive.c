/* SPDX-License-Identifier: BSD-2-Clause */
/* Matching messages with receives. Both queues are searched from their oldest entry. */
#include <stdlib.h>

#include "op.h"

static bool matches(const struct simnic_op *op, const struct simnic_packet *packet)
{
	const struct simnic_address *wanted = &op->header.to;

	return (!wanted->node || simnic_same_address(wanted, &packet->header.from)) &&
	       !((op->header.tag ^ packet->header.tag) & ~op->ignore);
}

static struct simnic_event describe(const struct simnic_ep *ep, const struct simnic_header *header)
{
	struct simnic_event event = { .entry.tag = header->tag, .source = FI_ADDR_NOTAVAIL };

	if (header->verb == SIMNIC_SEND) {
		event.entry.flags = FI_RECV | (header->tagged ? FI_TAGGED : FI_MSG);
		event.entry.len = simnic_prefix_size() + header->len;
	} else {
		event.entry.flags =
			FI_REMOTE_WRITE | (header->verb == SIMNIC_WRITE ? FI_RMA : FI_ATOMIC);
		event.entry.len = header->extent;
	}
	if (header->has_data) {
		event.entry.flags |= FI_REMOTE_CQ_DATA;
		event.entry.data = header->data;
	}
	if (ep->caps & FI_SOURCE)
		event.source = simnic_av_find(ep->av, &header->from);
	return event;
}

static void fail(struct simnic_op *op, int error)
{
	struct simnic_event event = {
		.entry.flags = FI_RECV | (op->header.tagged ? FI_TAGGED : FI_MSG) |
			       (op->flags & FI_MULTI_RECV),
		.entry.tag = op->header.tag,
		.source = FI_ADDR_NOTAVAIL,
		.error = error,
	};

	simnic_op_report(op, &event);
	simnic_op_release(op);
}

/* False if the buffer proved unusable. */
static bool place(struct simnic_op *op, struct simnic_packet *packet, struct simnic_event *event)
{
	const struct simnic_list *sink = &op->lists[SIMNIC_SINK];
	const size_t len = hmem_min(event->entry.len, sink->len - op->used);
	int ret = simnic_buffers_check(op);

	if (!ret) {
		simnic_buffers_mark_prefix(op, SIMNIC_SINK, op->used);
		ret = simnic_buffers_copy(op, SIMNIC_SINK, op->used + op->prefix, packet->payload,
					  len - op->prefix);
	}
	if (ret) {
		event->entry.len = 0;
		event->error = -ret;
		return false;
	}
	if (op->flags & FI_MULTI_RECV)
		event->entry.buf = sink->segments[0].addr + op->used;
	event->overflow = event->entry.len - len;
	event->entry.len = len;
	event->error = event->overflow ? FI_ETRUNC : 0;
	op->used += len;
	return true;
}

static bool has_room(const struct simnic_op *op)
{
	const size_t left = op->lists[SIMNIC_SINK].len - op->used;

	return op->flags & FI_MULTI_RECV && left > op->prefix && left >= op->ep->min_multi_recv;
}

/* Consumes the packet. Returns whether the receive takes more; if not, the caller releases it. */
static bool deliver(struct simnic_op *op, struct simnic_packet *packet)
{
	struct simnic_event event = describe(op->ep, &packet->header);
	const bool copies = packet->header.verb == SIMNIC_SEND && !(op->flags & FI_DISCARD);
	const bool stays = (!copies || place(op, packet, &event)) && has_room(op);

	if (!stays)
		event.entry.flags |= op->flags & FI_MULTI_RECV;
	simnic_op_report(op, &event);
	free(packet);
	return stays;
}

static void peek(struct simnic_op *op)
{
	struct simnic_packets *unexpected = &op->ep->unexpected[true];
	struct simnic_packet *packet;
	struct simnic_event event;

	TAILQ_FOREACH(packet, unexpected, link)
		if (matches(op, packet))
			break;
	if (!packet) {
		fail(op, FI_ENOMSG);
		return;
	}
	event = describe(op->ep, &packet->header);
	if (op->flags & (FI_CLAIM | FI_DISCARD))
		TAILQ_REMOVE(unexpected, packet, link);
	if (op->flags & FI_DISCARD) {
		free(packet);
	} else if (op->flags & FI_CLAIM) {
		packet->claimant = op->context;
		TAILQ_INSERT_TAIL(&op->ep->claimed, packet, link);
	}
	simnic_op_report(op, &event);
	simnic_op_release(op);
}

static void claim(struct simnic_op *op)
{
	struct simnic_packet *packet;

	TAILQ_FOREACH(packet, &op->ep->claimed, link)
		if (packet->claimant == op->context)
			break;
	if (!packet) {
		fail(op, -simnic_violation("claim with a context that no peek had", op->context));
		return;
	}
	TAILQ_REMOVE(&op->ep->claimed, packet, link);
	op->flags &= ~FI_MULTI_RECV;
	deliver(op, packet);
	simnic_op_release(op);
}

static void match_or_post(struct simnic_op *op)
{
	struct simnic_packets *unexpected = &op->ep->unexpected[op->header.tagged];
	struct simnic_packet *packet;
	struct simnic_packet *next;

	TAILQ_FOREACH_SAFE(packet, unexpected, link, next) {
		if (!matches(op, packet))
			continue;
		TAILQ_REMOVE(unexpected, packet, link);
		if (!deliver(op, packet)) {
			simnic_op_release(op);
			return;
		}
	}
	TAILQ_INSERT_TAIL(&op->ep->posted[op->header.tagged], op, link);
}

/* Starts new receives in order, up to the first that has one of the flags. */
static bool start_until(struct simnic_ep *ep, uint64_t flags)
{
	struct simnic_op *op;
	bool moved = false;

	while ((op = TAILQ_FIRST(&ep->rx.ready)) && !(op->flags & flags)) {
		TAILQ_REMOVE(&ep->rx.ready, op, link);
		if (op->flags & FI_PEEK)
			peek(op);
		else if (op->flags & FI_CLAIM)
			claim(op);
		else
			match_or_post(op);
		moved = true;
	}
	return moved;
}

bool simnic_rx_progress(struct simnic_ep *ep)
{
	return start_until(ep, 0);
}

void simnic_rx_arrive(struct simnic_ep *ep, struct simnic_packet *packet)
{
	const bool tagged = packet->header.tagged;
	struct simnic_op *op;

	/* Peeks wait, so that they see every message that was sent before them. */
	start_until(ep, FI_PEEK);
	if (packet->header.verb != SIMNIC_SEND && !(simnic_mode() & FI_RX_CQ_DATA)) {
		const struct simnic_event event = describe(ep, &packet->header);

		simnic_cq_write(ep->rx.cq, &event);
		free(packet);
		return;
	}
	TAILQ_FOREACH(op, &ep->posted[tagged], link)
		if (matches(op, packet))
			break;
	if (!op) {
		TAILQ_INSERT_TAIL(&ep->unexpected[tagged], packet, link);
	} else if (!deliver(op, packet)) {
		TAILQ_REMOVE(&ep->posted[tagged], op, link);
		simnic_op_release(op);
	}
}

static bool cancel_in(struct simnic_ops *ops, const void *context)
{
	struct simnic_op *op;

	TAILQ_FOREACH(op, ops, link)
		if (op->context == context && !(op->flags & (FI_PEEK | FI_CLAIM)))
			break;
	if (!op)
		return false;
	TAILQ_REMOVE(ops, op, link);
	fail(op, FI_ECANCELED);
	return true;
}

void simnic_rx_cancel(struct simnic_ep *ep, const void *context)
{
	struct simnic_ops *const queues[] = { &ep->posted[false], &ep->posted[true], &ep->rx.ready,
					      &ep->rx.held };

	for (size_t i = 0; i < HMEM_COUNT(queues); i++)
		if (cancel_in(queues[i], context))
			break;
}

void simnic_packets_release(struct simnic_packets *packets)
{
	struct simnic_packet *packet;
	struct simnic_packet *next;

	TAILQ_FOREACH_SAFE(packet, packets, link, next)
		free(packet);
	TAILQ_INIT(packets);
}

void simnic_rx_drop(struct simnic_ep *ep)
{
	simnic_ops_release(&ep->rx.held);
	simnic_ops_release(&ep->rx.ready);
	for (size_t i = 0; i < HMEM_COUNT(ep->posted); i++) {
		simnic_ops_release(&ep->posted[i]);
		simnic_packets_release(&ep->unexpected[i]);
	}
	simnic_packets_release(&ep->claimed);
}
