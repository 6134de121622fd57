/* SPDX-License-Identifier: BSD-2-Clause */
/* The life of a record within its tracker, for the files of this folder. */
#ifndef HMEM_OP_OP_INTERNAL_H
#define HMEM_OP_OP_INTERNAL_H

#include "hmem/op.h"

#define HMEM_MOST_SPARE_RECORDS 256

/* Takes a record from the engine. Called with the tracker's lock, which it drops meanwhile. */
int hmem_tracker_restock(struct hmem_tracker *tracker);

/* Gives back what return_leases() could not. Needs a pin, and no lock. */
void hmem_op_release_holds(struct hmem_op *op);

/* The end of hmem_op_leave() for a record that cannot simply join the spares. */
void hmem_op_retire(struct hmem_op *op);

/* Gives a hold its bounce buffer, filled if the provider will read it. */
int hmem_stage(struct hmem_op *op, const struct hmem_transfer *transfer,
	       const struct hmem_list *list, struct hmem_hold *hold);

/* Copies to the device what the completion says has arrived, and corrects its `buf`. */
int hmem_unstage(const struct hmem_op *op, const struct hmem_completion *completion);

/* Returns whether the record now holds nothing. Needs the tracker's lock. */
HMEM_INLINE bool hmem_op_return_leases(struct hmem_op *op)
{
	bool all = true;

	for (uint32_t i = 0; i < op->hold_count; i++) {
		struct hmem_hold *hold = &op->holds[i];

		if (hold->entry && hmem_front_release(&op->tracker->front, hold->entry))
			hold->entry = NULL;
		all = all && !hold->entry && !hold->bounce;
	}
	return all;
}

/* Makes the first spare record an active one. Needs the tracker's lock. */
HMEM_INLINE struct hmem_op *hmem_op_activate(struct hmem_tracker *tracker, enum hmem_kind kind,
					     void *context, size_t bytes)
{
	struct hmem_op *op = TAILQ_FIRST(&tracker->spare);

	TAILQ_REMOVE(&tracker->spare, op, link);
	tracker->spare_count--;
	HMEM_UNPOISON(op, HMEM_OP_LIVE_BYTES);
	op->context = context;
	op->tracker = tracker;
	op->kind = (uint8_t)kind;
	op->path = FI_HOOK_HMEM_DIRECT;
	op->flags = 0;
	op->done = op->cancelled = op->orphan = false;
	op->hold_count = 0;
	TAILQ_INSERT_TAIL(&tracker->active, op, link);
	tracker->in_flight[kind]++;
	tracker->traffic[FI_HOOK_HMEM_DIRECT].operations++;
	tracker->traffic[FI_HOOK_HMEM_DIRECT].bytes += bytes;
	return op;
}

HMEM_INLINE void hmem_op_unlink(struct hmem_op *op)
{
	TAILQ_REMOVE(&op->tracker->active, op, link);
	op->tracker->in_flight[op->kind]--;
}

HMEM_INLINE void hmem_tracker_add_spare(struct hmem_tracker *tracker, struct hmem_op *op)
{
	HMEM_POISON(op, HMEM_OP_LIVE_BYTES);
	TAILQ_INSERT_HEAD(&tracker->spare, op, link);
	tracker->spare_count++;
}

/* Drops the tracker's lock, first freeing the record if it is done and nobody has it pinned. */
HMEM_INLINE void hmem_op_leave(struct hmem_op *op)
{
	struct hmem_tracker *tracker = op->tracker;

	if (HMEM_LIKELY(op->done && !op->pins)) {
		if (HMEM_UNLIKELY(!hmem_op_return_leases(op) || op->flags ||
				  tracker->spare_count >= HMEM_MOST_SPARE_RECORDS)) {
			hmem_op_retire(op);
			return;
		}
		hmem_op_unlink(op);
		hmem_tracker_add_spare(tracker, op);
	}
	hmem_unlock(&tracker->front.lock);
}

#endif
