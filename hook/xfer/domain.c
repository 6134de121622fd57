/* SPDX-License-Identifier: BSD-2-Clause */
#include "xfer/domain.h"

#include <linux/capability.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "xfer/op_pool.h"

enum {
	SWEEP_INTERVAL_MS = 1000,
	ENTRIES_PER_SWEEP = 256
};

static bool may_lock_any_amount(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct capabilities[_LINUX_CAPABILITY_U32S_3];

	return !syscall(SYS_capget, &header, capabilities) &&
	       capabilities[0].effective & 1U << CAP_IPC_LOCK;
}

/*
 * Registered memory counts against RLIMIT_MEMLOCK. The provider needs some for itself, and the hook
 * never hears when that fails, so idle bounce buffers may keep only a small part of the limit.
 */
static size_t max_idle_bounce_bytes(const struct hmem_domain *domain)
{
	struct rlimit limit;

	if (!domain->registers_host || getrlimit(RLIMIT_MEMLOCK, &limit) || may_lock_any_amount())
		return SIZE_MAX;
	return limit.rlim_cur / 8;
}

void hmem_domain_init(struct hmem_domain *domain)
{
	const struct hmem_bounce_config bounces = { .counters = &domain->counters,
						    .max_bytes = domain->settings.bounce_max_size,
						    .max_idle_bytes = max_idle_bounce_bytes(domain),
						    .single_threaded = domain->single_threaded };

	pthread_mutex_init(&domain->lock, NULL);
	pthread_mutex_init(&domain->sleeper_lock, NULL);
	pthread_mutex_init(&domain->own_mrs.lock, NULL);
	hmem_op_table_init(&domain->op_table);
	hmem_bounce_init(&domain->bounces, &bounces);
	hmem_tx_queue_init(&domain->tx_queue);
	hmem_mr_ctx_open(&domain->mr_ctx, domain);
}

void hmem_domain_destroy(struct hmem_domain *domain)
{
	struct hmem_op_pool *pool;
	struct hmem_op_pool *next;

	hmem_tx_queue_destroy(&domain->tx_queue);
	hmem_mr_ctx_close(&domain->mr_ctx);
	hmem_bounce_flush(&domain->bounces);
	SLIST_FOREACH_SAFE(pool, &domain->pools, link, next)
		free(pool);
	hmem_op_table_destroy(&domain->op_table);
}

bool hmem_domain_make_room(struct hmem_domain *domain, const struct hmem_mr_ctx *except)
{
	struct hmem_mr_ctx *mr_ctx;
	bool any = false;

	pthread_mutex_lock(&domain->lock);
	LIST_FOREACH(mr_ctx, &domain->mr_ctxs, link)
		if (mr_ctx != except)
			any |= hmem_cache_flush(&mr_ctx->cache);
	pthread_mutex_unlock(&domain->lock);
	/* The CPU's mappings of device memory take up the same BAR as a NIC's. */
	any |= hmem_device_flush_mappings();
	/* Bounce buffers compete with device memory only if they are registered too. */
	if (!except || domain->registers_host)
		any |= hmem_bounce_flush(&domain->bounces);
	return any;
}

bool hmem_domain_flush(struct hmem_domain *domain)
{
	return hmem_domain_make_room(domain, NULL);
}

void hmem_domain_add_caps(struct hmem_domain *domain, uint64_t caps)
{
	const uint64_t directions = hmem_rma_directions(caps);
	const uint64_t before = atomic_fetch_or(&domain->caps, caps | directions);

	if (directions & ~before && domain->own_mrs.count)
		hmem_domain_flush(domain);
}

void hmem_domain_sweep(struct hmem_domain *domain)
{
	const int64_t now = hmem_coarse_ms();
	struct hmem_mr_ctx *mr_ctx;
	bool first;

	hmem_device_sweep_mappings();
	if (now < domain->next_sweep || pthread_mutex_trylock(&domain->lock))
		return;
	first = !domain->next_sweep;
	domain->next_sweep = now + SWEEP_INTERVAL_MS;
	LIST_FOREACH(mr_ctx, &domain->mr_ctxs, link)
		hmem_cache_sweep(&mr_ctx->cache, first ? 0 : ENTRIES_PER_SWEEP);
	pthread_mutex_unlock(&domain->lock);
	hmem_domain_purge_closed_mrs(domain);
}

void hmem_domain_stats(struct hmem_domain *domain, struct fi_hook_hmem_stats *stats)
{
	struct hmem_op_pool *pool;

	hmem_counters_read(&domain->counters, stats);
	pthread_mutex_lock(&domain->lock);
	SLIST_FOREACH(pool, &domain->pools, link)
		hmem_op_pool_add_stats(pool, stats);
	pthread_mutex_unlock(&domain->lock);
}
