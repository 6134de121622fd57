/* SPDX-License-Identifier: BSD-2-Clause */
/* What happens to a record when the provider reports on its operation. */
#include "op_internal.h"

static void adjust(const struct hmem_op *op, const struct hmem_completion *completion, bool lost)
{
	struct hmem_cntr_adjust *adjust = op->pool->adjusts[op->kind];

	if (!adjust && op->flags & HMEM_OP_SHARED)
		adjust = completion->shared_adjust;
	if (!adjust || (op->flags & HMEM_OP_MULTI_RECV && !(completion->entry->flags & FI_RECV)))
		return;
	/* Providers differ in how they count a failure, so our sums no longer match theirs. */
	if (completion->error) {
		adjust->mixed = true;
		return;
	}
	adjust->lost += lost && !(op->flags & HMEM_OP_CHUNK);
	adjust->finished++;
}

/*
 * rxm releases a multi-receive buffer with the message that fills it, while a longer one before
 * that may still be arriving. So the messages must also add up, give or take their alignment.
 */
static bool is_used_up(struct hmem_op *op, const struct hmem_completion *completion)
{
	const struct fi_cq_tagged_entry *entry = completion->entry;
	const struct hmem_segment *segment = op->segments;
	const size_t position = (uintptr_t)entry->buf - segment->addr;
	const bool has_message = !completion->error && entry->flags & FI_RECV;

	/* Unless it was asked for, a cancellation may be of one message whose sender has gone. */
	if (completion->error == FI_ECANCELED && op->cancelled)
		return true;
	if (completion->error) {
		op->multi.received = SIZE_MAX;
	} else if (has_message && op->multi.received != SIZE_MAX) {
		op->multi.messages++;
		op->multi.received += entry->len;
	}
	if (entry->flags & FI_MULTI_RECV)
		op->multi.needed =
			has_message && position < segment->len ? position + entry->len : 0;
	return op->multi.needed != SIZE_MAX &&
	       op->multi.needed - hmem_min(op->multi.needed, op->multi.received) <=
		       (size_t)op->multi.messages * HMEM_CACHE_LINE;
}

static bool is_wanted(const struct hmem_op *op, const struct hmem_completion *completion)
{
	const uint64_t flags = completion->entry->flags;

	if (completion->error == FI_ECANCELED && op->pool->hides_cancels)
		return false;
	if (completion->error ||
	    !(op->flags & HMEM_OP_UNSIGNALLED ||
	      (op->flags & HMEM_OP_MAYBE_UNSIGNALLED && completion->selective)))
		return true;
	if (op->kind != HMEM_RECV)
		return false;
	/* What providers report of a receive even when it is unsignalled. */
	return flags & FI_REMOTE_WRITE || (flags & FI_MULTI_RECV && !(flags & FI_RECV)) ||
	       (flags & FI_REMOTE_CQ_DATA && op->pool->engine->prov.signals_cq_data);
}

enum hmem_outcome hmem_op_complete(struct hmem_op *op, const struct hmem_completion *completion)
{
	struct hmem_lock *lock = &op->pool->ep_cache.lock;
	enum hmem_outcome outcome;

	hmem_lock(lock);
	outcome = is_wanted(op, completion) ? HMEM_SHOW : HMEM_HIDE;
	completion->entry->op_context = op->context;
	if (op->flags & (HMEM_OP_UNSIGNALLED | HMEM_OP_MAYBE_UNSIGNALLED))
		completion->entry->flags &= ~FI_COMPLETION;
	if (op->done) {
		/* It was orphaned, and its bounce buffers went with the endpoint. */
		if (op->flags & HMEM_OP_COPIES_BACK && !completion->error && completion->entry->len)
			outcome = HMEM_FAIL;
		hmem_unlock(lock);
		return outcome;
	}
	if (op->path == FI_HOOK_HMEM_STAGED) {
		op->refs++;
		hmem_unlock(lock);
		if (hmem_unstage(op, completion) && !completion->error)
			outcome = HMEM_FAIL;
		hmem_lock(lock);
		op->refs--;
	}
	adjust(op, completion, outcome == HMEM_FAIL);
	op->done |= !(op->flags & HMEM_OP_MULTI_RECV) || is_used_up(op, completion);
	hmem_op_leave(op);
	return outcome;
}

void *hmem_op_complete_plain(struct hmem_op *op)
{
	struct hmem_lock *lock = &op->pool->ep_cache.lock;
	void *context = op->context;

	hmem_lock(lock);
	if (HMEM_UNLIKELY(op->done)) {
		hmem_unlock(lock);
	} else {
		op->done = true;
		hmem_op_leave(op);
	}
	return context;
}

static void unlist(struct hmem_engine *engine, struct hmem_op *op)
{
	LIST_REMOVE(op, user_context_link);
	op->user_context_link.le_prev = NULL;
	engine->user_context_count--;
}

struct hmem_op *hmem_op_find_by_user_context(struct hmem_engine *engine, const void *context)
{
	struct hmem_op *op;

	if (!engine->user_context_count)
		return NULL;
	hmem_lock(&engine->user_context_lock);
	LIST_FOREACH(op, &engine->user_context_ops, user_context_link)
		if (op->context == context)
			break;
	if (op)
		unlist(engine, op);
	hmem_unlock(&engine->user_context_lock);
	return op;
}

void hmem_op_forget_user_context(struct hmem_engine *engine, struct hmem_op *op)
{
	hmem_lock(&engine->user_context_lock);
	if (op->user_context_link.le_prev)
		unlist(engine, op);
	hmem_unlock(&engine->user_context_lock);
}
