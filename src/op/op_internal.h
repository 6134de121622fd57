/* SPDX-License-Identifier: BSD-2-Clause */
/* The life of a record within its operation pool, for the files of this folder. */
#ifndef HMEM_OP_OP_INTERNAL_H
#define HMEM_OP_OP_INTERNAL_H

#include "hmem/op.h"

#define HMEM_MAX_SPARE_OPS 256

/* Takes a record from the engine. Called with the operation pool's lock, which it drops meanwhile.
 */
int hmem_op_pool_restock(struct hmem_op_pool *pool);

/* Gives back what return_leases() could not. Needs a pin, and no lock. */
void hmem_op_release_segments(struct hmem_op *op);

/* The end of hmem_op_leave() for a record that cannot simply join the spares. */
void hmem_op_retire(struct hmem_op *op);

/* Gives a hold its bounce buffer, filled if the provider will read it. */
int hmem_stage(struct hmem_op *op, const struct hmem_transfer *transfer,
	       const struct hmem_list *list, struct hmem_segment *segment);

/* Copies to the device what the completion says has arrived, and corrects its `buf`. */
int hmem_unstage(const struct hmem_op *op, const struct hmem_completion *completion);

/* Returns whether the record now holds nothing. Needs the operation pool's lock. */
HMEM_INLINE bool hmem_op_return_to_slots(struct hmem_op *op)
{
	bool all = true;

	for (uint32_t i = 0; i < op->segment_count; i++) {
		struct hmem_segment *segment = &op->segments[i];

		if (segment->entry && hmem_ep_cache_release(&op->pool->ep_cache, segment->entry))
			segment->entry = NULL;
		all = all && !segment->entry && !segment->bounce;
	}
	return all;
}

/* Makes the first spare record an active one. Needs the operation pool's lock. */
HMEM_INLINE struct hmem_op *hmem_op_activate(struct hmem_op_pool *pool, enum hmem_kind kind,
					     void *context, size_t bytes)
{
	struct hmem_op *op = TAILQ_FIRST(&pool->spare);

	TAILQ_REMOVE(&pool->spare, op, link);
	pool->spare_count--;
	HMEM_UNPOISON(op, HMEM_OP_LIVE_BYTES);
	op->context = context;
	op->pool = pool;
	op->kind = (uint8_t)kind;
	op->path = FI_HOOK_HMEM_DIRECT;
	op->flags = 0;
	op->done = op->cancelled = op->orphan = false;
	op->segment_count = 0;
	TAILQ_INSERT_TAIL(&pool->active, op, link);
	pool->in_flight[kind]++;
	pool->traffic[FI_HOOK_HMEM_DIRECT].operations++;
	pool->traffic[FI_HOOK_HMEM_DIRECT].bytes += bytes;
	return op;
}

HMEM_INLINE void hmem_op_unlink(struct hmem_op *op)
{
	TAILQ_REMOVE(&op->pool->active, op, link);
	op->pool->in_flight[op->kind]--;
}

HMEM_INLINE void hmem_op_pool_add_spare(struct hmem_op_pool *pool, struct hmem_op *op)
{
	HMEM_POISON(op, HMEM_OP_LIVE_BYTES);
	TAILQ_INSERT_HEAD(&pool->spare, op, link);
	pool->spare_count++;
}

/* Drops the operation pool's lock, first freeing the record if it is done and nobody has it pinned.
 */
HMEM_INLINE void hmem_op_leave(struct hmem_op *op)
{
	struct hmem_op_pool *pool = op->pool;

	if (HMEM_LIKELY(op->done && !op->refs)) {
		if (HMEM_UNLIKELY(!hmem_op_return_to_slots(op) || op->flags ||
				  pool->spare_count >= HMEM_MAX_SPARE_OPS)) {
			hmem_op_retire(op);
			return;
		}
		hmem_op_unlink(op);
		hmem_op_pool_add_spare(pool, op);
	}
	hmem_unlock(&pool->ep_cache.lock);
}

#endif
