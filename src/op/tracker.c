/* SPDX-License-Identifier: BSD-2-Clause */
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "op_internal.h"

/* Bounded, or cancelling every receive in turn would take quadratic time. */
#define TWIN_DISTANCE 256

static struct hmem_op_pool *create_pool(struct hmem_engine *engine)
{
	struct hmem_op_pool *pool = aligned_alloc(HMEM_CACHE_LINE, sizeof(*pool));

	if (!pool)
		return NULL;
	memset(pool, 0, sizeof(*pool));
	pool->ep_cache.lock.needless = engine->prov.single_threaded;
	pool->engine = engine;
	TAILQ_INIT(&pool->active);
	TAILQ_INIT(&pool->spare);
	SLIST_INSERT_HEAD(&engine->pools, pool, link);
	return pool;
}

int hmem_op_pool_open(struct hmem_engine *engine, struct hmem_space *space,
		      struct hmem_op_pool **opened)
{
	struct hmem_op_pool *pool;

	pthread_mutex_lock(&engine->lock);
	pool = SLIST_FIRST(&engine->closed_pools);
	if (pool)
		SLIST_REMOVE_HEAD(&engine->closed_pools, closed_link);
	else
		pool = create_pool(engine);
	pthread_mutex_unlock(&engine->lock);
	if (!pool)
		return -FI_ENOMEM;
	pool->space = space;
	hmem_cache_attach(&space->cache, &pool->ep_cache);
	*opened = pool;
	return 0;
}

int hmem_op_pool_restock(struct hmem_op_pool *pool)
{
	struct hmem_op *op;
	int ret;

	hmem_unlock(&pool->ep_cache.lock);
	ret = hmem_op_table_get(&pool->engine->op_table, &op);
	hmem_lock(&pool->ep_cache.lock);
	if (!ret)
		hmem_op_pool_add_spare(pool, op);
	return ret;
}

void hmem_op_release_segments(struct hmem_op *op)
{
	struct hmem_engine *engine = op->pool->engine;
	struct hmem_space *space = op->pool->space;

	for (uint32_t i = 0; i < op->segment_count; i++) {
		if (op->segments[i].entry)
			hmem_cache_release(&space->cache, op->segments[i].entry);
		if (op->segments[i].bounce)
			hmem_bounce_put(&space->bounces, op->segments[i].bounce);
	}
	if (op->flags & HMEM_OP_USER_CONTEXT)
		hmem_op_forget_user_context(engine, op);
	if (op->flags & HMEM_OP_COPIES_BACK)
		engine->copy_backs--;
}

/* Called with the operation pool's lock. Drops it. */
void hmem_op_retire(struct hmem_op *op)
{
	struct hmem_op_pool *pool = op->pool;
	struct hmem_op_table *op_table = &pool->engine->op_table;
	bool spare;

	/* It stays listed meanwhile, so that the endpoint cannot close under us. */
	op->refs++;
	hmem_unlock(&pool->ep_cache.lock);
	hmem_op_release_segments(op);
	hmem_lock(&pool->ep_cache.lock);
	op->refs--;
	hmem_op_unlink(op);

	/* After an error we cannot be sure that a multi-receive buffer has had its last entry. */
	op->orphan |= (op->flags & HMEM_OP_MULTI_RECV) != 0;
	spare = !op->orphan && pool->spare_count < HMEM_MAX_SPARE_OPS;
	if (spare)
		hmem_op_pool_add_spare(pool, op);
	hmem_unlock(&pool->ep_cache.lock);
	if (spare)
		return;
	if (op->orphan)
		hmem_op_table_orphan(op_table, op);
	else
		hmem_op_table_put(op_table, op);
}

static void orphan_active_records(struct hmem_op_pool *pool)
{
	struct hmem_op *op;

	hmem_lock(&pool->ep_cache.lock);
	while ((op = TAILQ_FIRST(&pool->active))) {
		if (op->refs) {
			/* Another thread is in the middle of its completion. */
			hmem_unlock(&pool->ep_cache.lock);
			sched_yield();
		} else {
			op->orphan = true;
			op->done = true;
			hmem_op_return_to_slots(op);
			hmem_op_retire(op);
		}
		hmem_lock(&pool->ep_cache.lock);
	}
	memset(pool->adjusts, 0, sizeof(pool->adjusts));
	hmem_unlock(&pool->ep_cache.lock);
}

void hmem_op_pool_close(struct hmem_op_pool *pool)
{
	struct hmem_engine *engine = pool->engine;
	struct hmem_op *op;

	orphan_active_records(pool);
	while ((op = TAILQ_FIRST(&pool->spare))) {
		TAILQ_REMOVE(&pool->spare, op, link);
		hmem_op_table_put(&engine->op_table, op);
	}
	pool->spare_count = 0;
	hmem_cache_detach(&pool->space->cache, &pool->ep_cache);

	pthread_mutex_lock(&engine->lock);
	SLIST_INSERT_HEAD(&engine->closed_pools, pool, closed_link);
	pthread_mutex_unlock(&engine->lock);
}

void hmem_op_pool_set_cntr_adjust(struct hmem_op_pool *pool, enum hmem_kind kind,
				  struct hmem_cntr_adjust *adjust)
{
	hmem_lock(&pool->ep_cache.lock);
	pool->adjusts[kind] = adjust;
	hmem_unlock(&pool->ep_cache.lock);
}

size_t hmem_op_pool_in_flight(struct hmem_op_pool *pool, enum hmem_kind kind)
{
	size_t count;

	hmem_lock(&pool->ep_cache.lock);
	count = pool->in_flight[kind];
	hmem_unlock(&pool->ep_cache.lock);
	return count;
}

bool hmem_op_pool_is_idle(struct hmem_op_pool *pool)
{
	bool idle;

	hmem_lock(&pool->ep_cache.lock);
	idle = TAILQ_EMPTY(&pool->active);
	hmem_unlock(&pool->ep_cache.lock);
	return idle;
}

static void add_traffic(struct fi_hook_hmem_traffic *sum, const struct fi_hook_hmem_traffic *more)
{
	sum->operations += more->operations;
	sum->bytes += more->bytes;
}

void hmem_op_pool_add_stats(struct hmem_op_pool *pool, struct fi_hook_hmem_stats *stats)
{
	hmem_lock(&pool->ep_cache.lock);
	add_traffic(&stats->direct, &pool->traffic[FI_HOOK_HMEM_DIRECT]);
	add_traffic(&stats->staged, &pool->traffic[FI_HOOK_HMEM_STAGED]);
	stats->cache_hits += pool->ep_cache.hits;
	for (size_t kind = 0; kind < HMEM_COUNT(pool->in_flight); kind++)
		stats->in_flight += pool->in_flight[kind];
	hmem_unlock(&pool->ep_cache.lock);
}

/* Looks at no more than `most` records from `op` on. */
static struct hmem_op *find_cancellable(struct hmem_op *op, const void *context, bool receive,
					size_t max)
{
	for (; op && max; op = TAILQ_NEXT(op, link), max--)
		if ((op->context == context || context == HMEM_ANY_CONTEXT) &&
		    (op->kind == HMEM_RECV) == receive && !op->done && !op->cancelled)
			return op;
	return NULL;
}

bool hmem_op_pool_has_twins(struct hmem_op_pool *pool, const void *context)
{
	struct hmem_op *op;

	hmem_lock(&pool->ep_cache.lock);
	op = find_cancellable(TAILQ_FIRST(&pool->active), context, true, SIZE_MAX);
	if (op)
		op = find_cancellable(TAILQ_NEXT(op, link), context, true, TWIN_DISTANCE);
	hmem_unlock(&pool->ep_cache.lock);
	return op != NULL;
}

struct hmem_op *hmem_op_pool_pick(struct hmem_op_pool *pool, const void *context, bool receive)
{
	struct hmem_op *op;

	hmem_lock(&pool->ep_cache.lock);
	op = find_cancellable(TAILQ_FIRST(&pool->active), context, receive, SIZE_MAX);
	if (op) {
		/* Out of the way of the next search. */
		TAILQ_REMOVE(&pool->active, op, link);
		TAILQ_INSERT_TAIL(&pool->active, op, link);
		op->cancelled = true;
		op->refs++;
	}
	hmem_unlock(&pool->ep_cache.lock);
	return op;
}

void hmem_op_unref(struct hmem_op *op)
{
	hmem_lock(&op->pool->ep_cache.lock);
	op->refs--;
	hmem_op_leave(op);
}
