/* SPDX-License-Identifier: BSD-2-Clause */
/* The record of an operation, and the context that it borrows. */
#include "op.h"

#include <stdlib.h>
#include <string.h>

static struct simnic_side *side_of(const struct simnic_op *op)
{
	return op->header.verb == SIMNIC_RECV ? &op->ep->rx : &op->ep->tx;
}

/* Saturates, so that an absurd length fails the size checks. */
static size_t scale_and_add(size_t total, size_t count, size_t unit)
{
	size_t len;

	if (__builtin_mul_overflow(count, unit, &len) || __builtin_add_overflow(total, len, &len))
		return SIZE_MAX;
	return len;
}

static void copy_vector(struct simnic_list *list, const struct simnic_vector *vector, size_t unit)
{
	list->count = vector->count;
	for (size_t i = 0; i < vector->count; i++) {
		list->segments[i] =
			(struct simnic_segment){ vector->iov[i].iov_base,
						 vector->iov[i].iov_len * unit,
						 vector->desc ? vector->desc[i] : NULL };
		list->len = scale_and_add(list->len, vector->iov[i].iov_len, unit);
	}
	/* The mode lends a provider only the vectors that have several segments. */
	if (simnic_mode() & FI_ASYNC_IOV && vector->count > 1)
		list->borrowed = *vector;
}

static void copy_targets(struct simnic_op *op, const struct simnic_request *request)
{
	struct simnic_header *header = &op->header;

	header->extent =
		op->lists[simnic_verb_fetches(header->verb) ? SIMNIC_SINK : SIMNIC_SOURCE].len;
	header->target_count = request->targets ? request->target_count : 1;
	header->targets[0] = (struct fi_rma_iov){ request->addr, header->extent, request->key };
	for (size_t i = 0; request->targets && i < request->target_count; i++) {
		header->targets[i] = request->targets[i];
		header->targets[i].len *= op->unit;
	}
}

static bool is_ignored(const struct simnic_request *request, enum simnic_role role)
{
	if (request->verb == SIMNIC_RECV)
		return request->tagged && request->flags & (FI_PEEK | FI_DISCARD);
	return role == SIMNIC_SOURCE && request->verb == SIMNIC_FETCH &&
	       request->atomic_op == FI_ATOMIC_READ;
}

struct simnic_op *simnic_op_create(struct simnic_ep *ep, const struct simnic_request *request)
{
	const struct simnic_vector *vectors = request->vectors;
	const size_t count = vectors[0].count + vectors[1].count + vectors[2].count;
	struct simnic_op *op = calloc(1, sizeof(*op) + count * sizeof(op->segments[0]));
	size_t used = 0;

	if (!op)
		return NULL;
	op->ep = ep;
	op->header.verb = request->verb;
	op->header.tagged = request->tagged;
	op->header.datatype = request->datatype;
	op->header.atomic_op = request->atomic_op;
	op->header.from = ep->address;
	op->header.tag = request->tag;
	op->header.data = request->data;
	op->ignore = request->ignore;
	op->context = request->context;
	op->unit = simnic_verb_is_atomic(request->verb) ? hmem_datatype_size(request->datatype) : 1;
	for (enum simnic_role role = 0; role < SIMNIC_ROLES; role++) {
		op->lists[role].segments = op->segments + used;
		if (!is_ignored(request, role))
			copy_vector(&op->lists[role], &vectors[role], op->unit);
		used += vectors[role].count;
	}
	if (request->verb != SIMNIC_RECV && request->verb != SIMNIC_SEND)
		copy_targets(op, request);
	else if (!is_ignored(request, SIMNIC_SINK))
		op->prefix = simnic_prefix_size();
	return op;
}

void simnic_op_release(struct simnic_op *op)
{
	side_of(op)->outstanding--;
	free(op->packet);
	free(op);
}

void simnic_ops_release(struct simnic_ops *ops)
{
	struct simnic_op *op;
	struct simnic_op *next;

	TAILQ_FOREACH_SAFE(op, ops, link, next)
		simnic_op_release(op);
	TAILQ_INIT(ops);
}

/* It differs between operations, so that sharing a context shows too. */
static struct fi_context2 scribble_of(const struct simnic_op *op)
{
	struct fi_context2 scribble;

	for (size_t i = 0; i < HMEM_COUNT(scribble.internal); i++)
		scribble.internal[i] = (void *)~(uintptr_t)(op->header.id << 3 | i);
	return scribble;
}

int simnic_op_take_context(struct simnic_op *op)
{
	const uint64_t mode = simnic_mode();
	const struct fi_context2 scribble = scribble_of(op);

	/* The modes do not cover an operation that reports no success. */
	if (!(mode & (FI_CONTEXT | FI_CONTEXT2)) || !op->signalled)
		return 0;
	if (!op->context || simnic_memory_is_device(op->context))
		return simnic_violation("no usable context under FI_CONTEXT", op->context);
	op->scribbled = mode & FI_CONTEXT2 ? sizeof(struct fi_context2) : sizeof(struct fi_context);
	memcpy(op->context, &scribble, op->scribbled);
	return 0;
}

static enum simnic_counted counted_as(enum simnic_verb verb)
{
	if (verb == SIMNIC_RECV)
		return SIMNIC_RECEIVES;
	if (verb == SIMNIC_SEND)
		return SIMNIC_SENDS;
	return simnic_verb_fetches(verb) ? SIMNIC_READS : SIMNIC_WRITES;
}

void simnic_op_report(struct simnic_op *op, struct simnic_event *event)
{
	const struct fi_context2 scribble = scribble_of(op);
	const uint64_t flags = event->entry.flags;

	if (op->scribbled && memcmp(op->context, &scribble, op->scribbled) != 0)
		event->error = -simnic_violation("context changed in flight", op->context);
	event->entry.op_context = op->context;
	if (!(op->flags & FI_PEEK) && !(flags & FI_REMOTE_WRITE))
		simnic_cntr_count(op->ep->cntrs[counted_as(op->header.verb)], event->error);
	if (event->error || op->signalled || flags & (FI_MULTI_RECV | FI_REMOTE_WRITE))
		simnic_cq_write(side_of(op)->cq, event);
}
