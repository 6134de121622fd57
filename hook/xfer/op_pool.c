/* SPDX-License-Identifier: BSD-2-Clause */
#include "xfer/op_pool.h"

#include <string.h>

#include "xfer/domain.h"

/* The search for a repeated context is short, or cancelling every receive would be quadratic. */
#define MAX_REPEAT_DISTANCE 256

static struct hmem_op_pool *create_pool(struct hmem_domain *domain)
{
	struct hmem_op_pool *pool = hmem_object_alloc(sizeof(*pool));

	if (!pool)
		return NULL;
	pool->ep_cache.lock.needless = domain->single_threaded;
	pool->domain = domain;
	TAILQ_INIT(&pool->in_use);
	SLIST_INIT(&pool->spare);
	SLIST_INSERT_HEAD(&domain->pools, pool, link);
	return pool;
}

int hmem_op_pool_open(struct hmem_domain *domain, struct hmem_mr_ctx *mr_ctx,
		      struct hmem_op_pool **opened)
{
	struct hmem_op_pool *pool;

	pthread_mutex_lock(&domain->lock);
	pool = SLIST_FIRST(&domain->closed_pools);
	if (pool)
		SLIST_REMOVE_HEAD(&domain->closed_pools, closed_link);
	else
		pool = create_pool(domain);
	pthread_mutex_unlock(&domain->lock);
	if (!pool)
		return -FI_ENOMEM;
	pool->mr_ctx = mr_ctx;
	hmem_cache_attach(&mr_ctx->cache, &pool->ep_cache);
	*opened = pool;
	return 0;
}

void hmem_op_pool_close(struct hmem_op_pool *pool)
{
	struct hmem_domain *domain = pool->domain;

	hmem_op_release_all(pool);
	for (enum hmem_kind kind = 0; kind < HMEM_KINDS; kind++)
		hmem_op_pool_set_cntr_adjust(pool, kind, NULL);
	hmem_cache_detach(&pool->mr_ctx->cache, &pool->ep_cache);

	pthread_mutex_lock(&domain->lock);
	SLIST_INSERT_HEAD(&domain->closed_pools, pool, closed_link);
	pthread_mutex_unlock(&domain->lock);
}

void hmem_op_pool_set_cntr_adjust(struct hmem_op_pool *pool, enum hmem_kind kind,
				  struct hmem_cntr_adjust *adjust)
{
	hmem_lock(&pool->ep_cache.lock);
	pool->adjusts[kind] = adjust;
	hmem_unlock(&pool->ep_cache.lock);
}

bool hmem_op_pool_is_idle(struct hmem_op_pool *pool)
{
	bool idle;

	hmem_lock(&pool->ep_cache.lock);
	idle = TAILQ_EMPTY(&pool->in_use);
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
	if (pool->domain->settings.report != HMEM_REPORT_NONE)
		add_traffic(&stats->host, &pool->traffic[FI_HOOK_HMEM_HOST]);
	add_traffic(&stats->direct, &pool->traffic[FI_HOOK_HMEM_DIRECT]);
	add_traffic(&stats->staged, &pool->traffic[FI_HOOK_HMEM_STAGED]);
	stats->cache_hits += pool->ep_cache.hits;
	stats->in_flight += pool->in_flight;
	hmem_unlock(&pool->ep_cache.lock);
}

bool hmem_op_pool_has_staged_read(struct hmem_op_pool *pool, fi_addr_t addr)
{
	const struct hmem_op *op;

	if (!pool->staged_reads)
		return false;
	hmem_lock(&pool->ep_cache.lock);
	TAILQ_FOREACH(op, &pool->in_use, link)
		if (op->state == HMEM_OP_ACTIVE && op->kind == HMEM_READ &&
		    op->flags & HMEM_OP_COPIES_BACK && (addr == FI_ADDR_UNSPEC || op->addr == addr))
			break;
	hmem_unlock(&pool->ep_cache.lock);
	return op != NULL;
}

/* Looks at no more than `max` records, from `op` on. */
static struct hmem_op *find_cancellable(struct hmem_op *op, const void *context, enum hmem_dir dir,
					size_t max)
{
	for (; op && max; op = TAILQ_NEXT(op, link), max--)
		if (op->state == HMEM_OP_ACTIVE && !op->cancelled && hmem_dir_of(op->kind) == dir &&
		    (op->context == context || context == HMEM_ANY_CONTEXT))
			return op;
	return NULL;
}

bool hmem_op_pool_repeats_context(struct hmem_op_pool *pool, const void *context)
{
	struct hmem_op *op;

	hmem_lock(&pool->ep_cache.lock);
	op = find_cancellable(TAILQ_FIRST(&pool->in_use), context, HMEM_RX, SIZE_MAX);
	if (op)
		op = find_cancellable(TAILQ_NEXT(op, link), context, HMEM_RX, MAX_REPEAT_DISTANCE);
	hmem_unlock(&pool->ep_cache.lock);
	return op != NULL;
}

struct hmem_op *hmem_op_pool_pick(struct hmem_op_pool *pool, const void *context, enum hmem_dir dir)
{
	struct hmem_op *op;

	hmem_lock(&pool->ep_cache.lock);
	op = find_cancellable(TAILQ_FIRST(&pool->in_use), context, dir, SIZE_MAX);
	if (op) {
		/* It moves to the end, out of the way of the next search. */
		TAILQ_REMOVE(&pool->in_use, op, link);
		TAILQ_INSERT_TAIL(&pool->in_use, op, link);
		op->cancelled = true;
		op->refs++;
	}
	hmem_unlock(&pool->ep_cache.lock);
	return op;
}
