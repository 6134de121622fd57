/* SPDX-License-Identifier: BSD-2-Clause */
/* The life of an operation's record, from before its post to after its completion. */
#include "xfer/op.h"

#include <sched.h>
#include <stdlib.h>

#include "xfer/domain.h"

enum {
	MAX_SPARE_OPS = 256, /* for each endpoint */
	MAX_ORPHANS = 4096
};

/* The leading bytes of a record, which are poisoned while it is free. */
#define LIVE_BYTES offsetof(struct hmem_op, kind)

void hmem_op_table_init(struct hmem_op_table *table)
{
	*table = (struct hmem_op_table){ .arena.item_size = sizeof(struct hmem_op),
					 .lock = PTHREAD_MUTEX_INITIALIZER };
	TAILQ_INIT(&table->free);
	TAILQ_INIT(&table->orphans);
}

void hmem_op_table_destroy(struct hmem_op_table *table)
{
	const struct hmem_op *all = (const struct hmem_op *)atomic_load(&table->arena.start);

	for (size_t i = 0; i < table->arena.count; i++)
		free(all[i].segments);
	hmem_arena_destroy(&table->arena);
}

static int take_from_table(struct hmem_op_table *table, struct hmem_op **op)
{
	void *item;
	int ret = 0;

	pthread_mutex_lock(&table->lock);
	*op = TAILQ_FIRST(&table->free);
	if (*op)
		TAILQ_REMOVE(&table->free, *op, link);
	else if (!(ret = hmem_arena_add(&table->arena, &item)))
		*op = item;
	pthread_mutex_unlock(&table->lock);
	return ret;
}

/* An orphan is not reused until many more records have been orphaned. */
static void return_to_table(struct hmem_op_table *table, struct hmem_op *op, bool as_orphan)
{
	pthread_mutex_lock(&table->lock);
	if (as_orphan) {
		TAILQ_INSERT_TAIL(&table->orphans, op, link);
		op = table->orphan_count < MAX_ORPHANS ? NULL : TAILQ_FIRST(&table->orphans);
		if (op)
			TAILQ_REMOVE(&table->orphans, op, link);
		else
			table->orphan_count++;
	}
	if (op) {
		HMEM_POISON(op, LIVE_BYTES);
		TAILQ_INSERT_HEAD(&table->free, op, link);
	}
	pthread_mutex_unlock(&table->lock);
}

static void unlist_user_context(struct hmem_op_table *table, struct hmem_op *op)
{
	LIST_REMOVE(op, user_context_link);
	op->user_context_link.le_prev = NULL;
	table->user_context_count--;
}

struct hmem_op *hmem_op_take_by_user_context(struct hmem_op_table *table, const void *context)
{
	struct hmem_op *op;

	if (!table->user_context_count)
		return NULL;
	pthread_mutex_lock(&table->lock);
	LIST_FOREACH(op, &table->user_context_ops, user_context_link)
		if (op->context == context)
			break;
	if (op)
		unlist_user_context(table, op);
	pthread_mutex_unlock(&table->lock);
	return op;
}

/* Enters an operation in the lists and counts that its flags call for, or removes it from them. */
static HMEM_OUT_OF_LINE void account_for_flags(struct hmem_op *op, bool active)
{
	struct hmem_op_table *table = &op->pool->domain->op_table;
	const size_t change = active ? 1 : (size_t)-1;

	if (op->flags & HMEM_OP_MAY_RNDV)
		table->rndv_recvs += change;
	if (op->flags & HMEM_OP_COPIES_BACK) {
		table->copy_backs += change;
		if (op->kind == HMEM_READ)
			op->pool->staged_reads += change;
	}
	if (!(op->flags & HMEM_OP_USER_CONTEXT))
		return;
	pthread_mutex_lock(&table->lock);
	if (active) {
		LIST_INSERT_HEAD(&table->user_context_ops, op, user_context_link);
		table->user_context_count++;
	} else if (op->user_context_link.le_prev) {
		unlist_user_context(table, op);
	}
	pthread_mutex_unlock(&table->lock);
}

HMEM_INLINE void add_spare(struct hmem_op_pool *pool, struct hmem_op *op)
{
	HMEM_POISON(op, LIVE_BYTES);
	SLIST_INSERT_HEAD(&pool->spare, op, spare_link);
	pool->spare_count++;
}

/* Puts the first spare record to use. */
HMEM_INLINE struct hmem_op *take_spare(struct hmem_op_pool *pool, enum hmem_kind kind,
				       void *context, enum hmem_op_state state)
{
	struct hmem_op *op = SLIST_FIRST(&pool->spare);

	HMEM_ASSERT_LOCKED(&pool->ep_cache.lock);
	SLIST_REMOVE_HEAD(&pool->spare, spare_link);
	pool->spare_count--;
	HMEM_UNPOISON(op, LIVE_BYTES);
	op->context = context;
	op->pool = pool;
	op->kind = (uint8_t)kind;
	op->path = FI_HOOK_HMEM_DIRECT;
	op->flags = 0;
	op->state = (uint8_t)state;
	op->cancelled = op->orphan = false;
	TAILQ_INSERT_TAIL(&pool->in_use, op, link);
	pool->in_flight++;
	return op;
}

/* Gives MRs back to the endpoint's cache, and returns whether the record now holds nothing. */
HMEM_INLINE bool release_cached_mrs(struct hmem_op *op)
{
	bool all = true;

	for (uint32_t i = 0; i < op->segment_count; i++) {
		struct hmem_segment *segment = &op->segments[i];

		if (segment->mr && hmem_ep_cache_release(&op->pool->ep_cache, segment->mr))
			segment->mr = NULL;
		all = all && !segment->mr && !segment->bounce;
	}
	return all;
}

/* Frees a record that holds more than cached MRs. It is called with the lock, and drops it. */
static HMEM_OUT_OF_LINE void retire(struct hmem_op *op)
{
	struct hmem_op_pool *pool = op->pool;
	struct hmem_domain *domain = pool->domain;
	bool spare;

	/* The reference keeps the endpoint from closing meanwhile. */
	op->refs++;
	hmem_unlock(&pool->ep_cache.lock);
	for (uint32_t i = 0; i < op->segment_count; i++) {
		if (op->segments[i].mr)
			hmem_cache_release(&pool->mr_ctx->cache, op->segments[i].mr);
		if (op->segments[i].bounce)
			hmem_bounce_put(&domain->bounces, op->segments[i].bounce);
	}
	if (op->flags)
		account_for_flags(op, false);
	hmem_lock(&pool->ep_cache.lock);
	op->refs--;
	TAILQ_REMOVE(&pool->in_use, op, link);

	/* No provider says for certain that a multi-receive buffer has had its last entry. */
	op->orphan |= (op->flags & HMEM_OP_MULTI_RECV) != 0;
	spare = !op->orphan && pool->spare_count < MAX_SPARE_OPS;
	if (spare)
		add_spare(pool, op);
	hmem_unlock(&pool->ep_cache.lock);
	if (!spare)
		return_to_table(&domain->op_table, op, op->orphan);
}

/* Moves a record on to HMEM_OP_LINGERING or HMEM_OP_DONE. */
HMEM_INLINE void set_final_state(struct hmem_op *op, enum hmem_op_state state)
{
	HMEM_ASSERT_LOCKED(&op->pool->ep_cache.lock);
	op->pool->in_flight -= op->state < HMEM_OP_LINGERING;
	op->state = (uint8_t)state;
}

/* Drops the pool's lock, and frees the record if it is done and has no reference. */
static void unlock_and_release(struct hmem_op *op)
{
	struct hmem_op_pool *pool = op->pool;

	if (HMEM_LIKELY(op->state == HMEM_OP_DONE && !op->refs)) {
		if (HMEM_UNLIKELY(!release_cached_mrs(op) || op->flags || op->orphan ||
				  pool->spare_count >= MAX_SPARE_OPS)) {
			retire(op);
			return;
		}
		TAILQ_REMOVE(&pool->in_use, op, link);
		add_spare(pool, op);
	}
	hmem_unlock(&pool->ep_cache.lock);
}

static int grow_arrays(struct hmem_op *op, size_t count)
{
	const size_t each = sizeof(*op->segments) + sizeof(*op->iov) + sizeof(*op->desc);
	struct hmem_segment *segments;

	if (count > UINT32_MAX)
		return -FI_ENOMEM;
	/* They take whole cache lines, or two endpoints' records would share one. */
	segments = aligned_alloc(HMEM_CACHE_LINE, hmem_align_up(count * each, HMEM_CACHE_LINE));
	if (!segments)
		return -FI_ENOMEM;
	free(op->segments);
	op->capacity = (uint32_t)count;
	op->segments = segments;
	op->iov = (struct iovec *)&segments[count];
	op->desc = (void **)&op->iov[count];
	return 0;
}

int hmem_op_get(struct hmem_op_pool *pool, const struct hmem_xfer *xfer, size_t iov_count,
		struct hmem_op **op)
{
	int ret;

	hmem_lock(&pool->ep_cache.lock);
	if (SLIST_EMPTY(&pool->spare)) {
		hmem_unlock(&pool->ep_cache.lock);
		ret = take_from_table(&pool->domain->op_table, op);
		if (ret)
			return ret;
		hmem_lock(&pool->ep_cache.lock);
		add_spare(pool, *op);
	}
	*op = take_spare(pool, xfer->kind, xfer->context, HMEM_OP_PREPARING);
	hmem_unlock(&pool->ep_cache.lock);

	(*op)->segment_count = 0;
	(*op)->addr = xfer->addr;
	if (xfer->rndv)
		(*op)->rndv = *xfer->rndv;
	else
		(*op)->multi = (struct hmem_multi_recv){ 0 };
	ret = (*op)->capacity < iov_count ? grow_arrays(*op, iov_count) : 0;
	if (ret)
		hmem_op_abort(*op, (struct fi_hook_hmem_traffic){ 0 });
	return ret;
}

void hmem_op_activate(struct hmem_op *op, enum fi_hook_hmem_path path, unsigned flags,
		      struct fi_hook_hmem_traffic traffic)
{
	struct hmem_op_pool *pool = op->pool;

	hmem_lock(&pool->ep_cache.lock);
	HMEM_ASSERT(op->state == HMEM_OP_PREPARING);
	op->state = HMEM_OP_ACTIVE;
	op->path = (uint8_t)path;
	op->flags = (uint8_t)flags;
	pool->traffic[path].operations += traffic.operations;
	pool->traffic[path].bytes += traffic.bytes;
	hmem_unlock(&pool->ep_cache.lock);
	if (flags)
		account_for_flags(op, true);
}

struct hmem_op *hmem_op_get_cached(struct hmem_op_pool *pool, enum hmem_kind kind, void *context,
				   const struct hmem_scan *scan)
{
	struct hmem_cache_entry *entry = NULL;
	struct hmem_op *op;

	hmem_lock(&pool->ep_cache.lock);
	op = SLIST_FIRST(&pool->spare);
	if (HMEM_LIKELY(op && op->capacity))
		entry = hmem_ep_cache_acquire(&pool->ep_cache, &scan->memory, scan->addr,
					      scan->len);
	if (HMEM_LIKELY(entry)) {
		pool->traffic[FI_HOOK_HMEM_DIRECT].operations++;
		pool->traffic[FI_HOOK_HMEM_DIRECT].bytes += scan->len;
		take_spare(pool, kind, context, HMEM_OP_ACTIVE);
		op->segment_count = 1;
		op->segments->mr = entry;
		op->segments->bounce = NULL;
	}
	hmem_unlock(&pool->ep_cache.lock);
	if (HMEM_UNLIKELY(!entry))
		return NULL;
	if (HMEM_UNLIKELY(pool->adjusts[kind]))
		hmem_domain_serialize(pool->domain);
	return op;
}

void hmem_op_abort(struct hmem_op *op, struct fi_hook_hmem_traffic traffic)
{
	struct hmem_op_pool *pool = op->pool;

	hmem_lock(&pool->ep_cache.lock);
	if (op->state == HMEM_OP_ACTIVE) {
		pool->traffic[op->path].operations -= traffic.operations;
		pool->traffic[op->path].bytes -= traffic.bytes;
	}
	op->flags &= (uint8_t)~HMEM_OP_MULTI_RECV;
	set_final_state(op, HMEM_OP_DONE);
	unlock_and_release(op);
}

void hmem_op_uncount(struct hmem_op *op, size_t bytes)
{
	struct hmem_op_pool *pool = op->pool;
	uint32_t first = 0;

	hmem_lock(&pool->ep_cache.lock);
	pool->traffic[op->path].operations--;
	pool->traffic[op->path].bytes -= bytes;
	hmem_unlock(&pool->ep_cache.lock);
	if (op->path != FI_HOOK_HMEM_STAGED)
		return;
	while (!op->segments[first].reason)
		first++;
	pool->domain->counters.fallbacks[op->segments[first].reason]--;
}

void hmem_op_free_untracked(struct hmem_op *op)
{
	struct hmem_cntr_adjust *adjust = op->pool->adjusts[op->kind];

	/* A transmit has nothing left for the hook to do, but when a receive ends is unknown. */
	if (adjust && op->kind == HMEM_RECV)
		adjust->mixed = true;
	else if (adjust)
		adjust->finished++;
	hmem_lock(&op->pool->ep_cache.lock);
	set_final_state(op, HMEM_OP_DONE);
	unlock_and_release(op);
}

bool hmem_op_ref(struct hmem_op *op)
{
	bool alive;

	hmem_lock(&op->pool->ep_cache.lock);
	alive = op->state != HMEM_OP_DONE;
	op->refs += alive;
	hmem_unlock(&op->pool->ep_cache.lock);
	return alive;
}

void hmem_op_unref(struct hmem_op *op)
{
	hmem_lock(&op->pool->ep_cache.lock);
	op->refs--;
	unlock_and_release(op);
}

static bool is_wanted(const struct hmem_op *op, const struct hmem_completion *completion)
{
	const uint64_t flags = completion->entry->flags;
	const bool unsignalled = op->flags & HMEM_OP_UNSIGNALLED ||
				 (op->flags & HMEM_OP_MAYBE_UNSIGNALLED && completion->selective);

	if (completion->error == FI_ECANCELED && op->pool->hides_cancels)
		return false;
	if (completion->error || !unsignalled)
		return true;
	if (op->kind != HMEM_RECV)
		return false;
	/* Providers report these things of a receive even when it is unsignalled. */
	return flags & FI_REMOTE_WRITE || (flags & FI_MULTI_RECV && !(flags & FI_RECV)) ||
	       (flags & FI_REMOTE_CQ_DATA &&
		hmem_has_quirk(op->pool->domain->quirks, HMEM_QUIRK_SIGNALS_CQ_DATA));
}

/* Returns the device address that `buf` stands for, if it points into a bounce buffer. */
static void *translate_buf(const struct hmem_op *op, void *buf)
{
	void *translated = buf;

	for (uint32_t i = 0; i < op->segment_count; i++) {
		const struct hmem_segment *segment = &op->segments[i];
		const size_t position = segment->bounce ?
						(uintptr_t)buf - (uintptr_t)segment->bounce->data :
						SIZE_MAX;

		/* The end of one buffer may be the start of another, which is the better match. */
		if (position < segment->len)
			return (void *)(segment->addr + position);
		if (position == segment->len)
			translated = (void *)(segment->addr + position);
	}
	return translated;
}

static void adjust_counter(const struct hmem_op *op, const struct hmem_completion *completion)
{
	struct hmem_cntr_adjust *adjust = op->pool->adjusts[op->kind];

	if (!adjust && op->flags & HMEM_OP_SHARED)
		adjust = completion->shared_adjust;
	if (!adjust || (op->flags & HMEM_OP_MULTI_RECV && !(completion->entry->flags & FI_RECV)))
		return;
	/* Providers differ in how they count a failure, so the sums no longer match theirs. */
	if (completion->error) {
		adjust->mixed = true;
		return;
	}
	adjust->lost += completion->copy_failed && !(op->flags & HMEM_OP_CHUNK);
	adjust->finished++;
}

/*
 * rxm releases a multi-receive buffer with the message that fills it, and several providers do so
 * when it is cancelled, while an earlier and longer message may still be arriving. So the buffer is
 * free only when the messages that have been reported leave no gap.
 */
static void advance_multi_recv(struct hmem_op *op, const struct hmem_completion *completion)
{
	const struct fi_cq_tagged_entry *entry = completion->entry;
	const size_t position = (uintptr_t)entry->buf - (uintptr_t)op->segments->addr;
	struct hmem_multi_recv *multi = &op->multi;

	/* Under FI_SOURCE_ERR, FI_EADDRNOTAVAIL is a whole message from a sender not yet known. */
	if (completion->error && completion->error != FI_EADDRNOTAVAIL) {
		multi->uncertain = true;
	} else if (entry->flags & FI_RECV && position <= op->segments->len) {
		multi->received += entry->len;
		multi->extent = hmem_max(multi->extent, position + entry->len);
	}
	/* Unless it was asked for, a cancellation may be of one message whose sender has gone. */
	if ((completion->error == FI_ECANCELED && op->cancelled) || entry->flags & FI_MULTI_RECV)
		set_final_state(op, HMEM_OP_LINGERING);
	if (op->state == HMEM_OP_LINGERING && !multi->uncertain && multi->received >= multi->extent)
		set_final_state(op, HMEM_OP_DONE);
}

enum hmem_outcome hmem_op_complete(struct hmem_op *op, const struct hmem_completion *completion)
{
	struct fi_cq_tagged_entry *entry = completion->entry;
	struct hmem_lock *lock = &op->pool->ep_cache.lock;
	enum hmem_outcome outcome;

	hmem_lock(lock);
	outcome = is_wanted(op, completion) ? HMEM_SHOW : HMEM_HIDE;
	if (completion->copy_failed && !completion->error)
		outcome = HMEM_FAIL;
	entry->op_context = op->context;
	if (op->flags & (HMEM_OP_UNSIGNALLED | HMEM_OP_MAYBE_UNSIGNALLED))
		entry->flags &= ~FI_COMPLETION;
	if (op->state == HMEM_OP_DONE) {
		hmem_unlock(lock);
		return outcome;
	}
	if (op->path == FI_HOOK_HMEM_STAGED)
		entry->buf = translate_buf(op, entry->buf);
	adjust_counter(op, completion);
	if (op->flags & HMEM_OP_MULTI_RECV)
		advance_multi_recv(op, completion);
	else
		set_final_state(op, HMEM_OP_DONE);
	unlock_and_release(op);
	return outcome;
}

/* Whether the operation is in flight, and one MR is all that stands between it and its reuse. */
HMEM_INLINE bool holds_only_one_mr(const struct hmem_op *op)
{
	return op->path == FI_HOOK_HMEM_DIRECT && !op->flags && op->state == HMEM_OP_ACTIVE &&
	       !op->refs && op->segment_count == 1 && op->segments->mr;
}

/* Completes any other record for hmem_op_complete_plain(), and drops the lock. */
static HMEM_OUT_OF_LINE void *complete_in_full(struct hmem_op *op)
{
	void *context = op->context;

	if (op->state == HMEM_OP_ACTIVE) {
		set_final_state(op, HMEM_OP_DONE);
		unlock_and_release(op);
	} else {
		hmem_unlock(&op->pool->ep_cache.lock);
	}
	return context;
}

void *hmem_op_complete_plain(struct hmem_op *op)
{
	struct hmem_op_pool *pool = op->pool;
	void *context;

	hmem_lock(&pool->ep_cache.lock);
	if (HMEM_UNLIKELY(!holds_only_one_mr(op) || pool->spare_count >= MAX_SPARE_OPS ||
			  !hmem_ep_cache_release(&pool->ep_cache, op->segments->mr)))
		return complete_in_full(op);
	context = op->context;
	set_final_state(op, HMEM_OP_DONE);
	TAILQ_REMOVE(&pool->in_use, op, link);
	add_spare(pool, op);
	hmem_unlock(&pool->ep_cache.lock);
	return context;
}

void hmem_op_release_all(struct hmem_op_pool *pool)
{
	struct hmem_op *op;

	hmem_lock(&pool->ep_cache.lock);
	while ((op = TAILQ_FIRST(&pool->in_use))) {
		if (op->refs) {
			/* Another thread is in the middle of its completion. */
			hmem_unlock(&pool->ep_cache.lock);
			sched_yield();
		} else {
			op->orphan = true;
			set_final_state(op, HMEM_OP_DONE);
			unlock_and_release(op);
		}
		hmem_lock(&pool->ep_cache.lock);
	}
	hmem_unlock(&pool->ep_cache.lock);

	while ((op = SLIST_FIRST(&pool->spare))) {
		SLIST_REMOVE_HEAD(&pool->spare, spare_link);
		return_to_table(&pool->domain->op_table, op, false);
	}
	pool->spare_count = 0;
}
