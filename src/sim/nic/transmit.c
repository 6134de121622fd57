/* SPDX-License-Identifier: BSD-2-Clause */
/* The initiator's half of a transfer. */
#include <stdlib.h>

#include "wire.h"

struct simnic_packet *simnic_packet_create(const struct simnic_header *header)
{
	struct simnic_packet *packet = NULL;

	if (header->len < SIZE_MAX - sizeof(*packet))
		packet = malloc(sizeof(*packet) + header->len);
	if (packet) {
		packet->claimant = NULL;
		packet->header = *header;
	}
	return packet;
}

int simnic_tx_pack(struct simnic_op *op)
{
	const size_t source = op->lists[SIMNIC_SOURCE].len - op->prefix;
	const size_t comparand = op->lists[SIMNIC_COMPARAND].len;
	int ret;

	op->header.len = source + comparand;
	op->header.wants_reply = op->header.verb != SIMNIC_SEND || op->flags & FI_DELIVERY_COMPLETE;
	op->packet = simnic_packet_create(&op->header);
	if (!op->packet)
		return -FI_ENOMEM;
	simnic_buffers_mark_prefix(op, SIMNIC_SOURCE, 0);
	ret = simnic_buffers_copy(op, SIMNIC_SOURCE, op->prefix, op->packet->payload, source);
	if (!ret)
		ret = simnic_buffers_copy(op, SIMNIC_COMPARAND, 0, op->packet->payload + source,
					  comparand);
	/* The caller has these buffers back, so later checks must pass over them. */
	if (op->flags & FI_INJECT)
		op->lists[SIMNIC_SOURCE].count = op->lists[SIMNIC_COMPARAND].count = 0;
	return ret;
}

static uint64_t completion_flags(const struct simnic_header *header)
{
	if (header->verb == SIMNIC_SEND)
		return FI_SEND | (header->tagged ? FI_TAGGED : FI_MSG);
	return (simnic_verb_is_atomic(header->verb) ? FI_ATOMIC : FI_RMA) |
	       (simnic_verb_fetches(header->verb) ? FI_READ : FI_WRITE);
}

void simnic_tx_finish(struct simnic_op *op, int status, struct simnic_packet *reply)
{
	struct simnic_event event = { .entry.flags = completion_flags(&op->header),
				      .source = FI_ADDR_NOTAVAIL };

	if (!status && reply)
		status = reply->header.status;
	if (!status)
		status = simnic_buffers_check(op);
	if (!status && reply)
		status = simnic_buffers_copy(op, SIMNIC_SINK, 0, reply->payload, reply->header.len);
	event.error = -status;
	simnic_op_report(op, &event);
	simnic_op_release(op);
}

static void serve_here(struct simnic_op *op)
{
	struct simnic_packet *reply = simnic_serve(op->packet);

	op->packet = NULL;
	simnic_tx_finish(op, reply ? 0 : -FI_ENOMEM, reply);
	free(reply);
}

static void start(struct simnic_op *op)
{
	int ret = op->doom ? op->doom : simnic_buffers_check(op);

	if (!ret && !op->packet)
		ret = simnic_tx_pack(op);
	if (!ret && simnic_find_ep(&op->header.to)) {
		serve_here(op);
		return;
	}
	if (!ret)
		ret = simnic_wire_send(op);
	if (ret)
		simnic_tx_finish(op, ret, NULL);
}

bool simnic_tx_progress(struct simnic_ep *ep)
{
	struct simnic_op *op;
	bool moved = false;

	while ((op = TAILQ_FIRST(&ep->tx.ready)) && !(op->flags & FI_FENCE && ep->on_wire)) {
		TAILQ_REMOVE(&ep->tx.ready, op, link);
		start(op);
		moved = true;
	}
	return moved;
}
