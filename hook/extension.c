/* SPDX-License-Identifier: BSD-2-Clause */
#include "extension.h"

#include <string.h>

#include "domain.h"
#include "hmem/op.h"
#include "peer/peer.h"

static struct hmem_domain *domain_of(struct fi_hook_hmem_ops *hook)
{
	return HMEM_CONTAINER(hook, struct hmem_domain, extension);
}

static int get_stats(struct fi_hook_hmem_ops *hook, struct fi_hook_hmem_stats *stats)
{
	struct fi_hook_hmem_stats all;

	if (!stats || stats->size <= sizeof(stats->size))
		return -FI_EINVAL;
	hmem_engine_stats(&domain_of(hook)->engine, &all);
	all.size = hmem_min(stats->size, sizeof(all));
	memcpy(stats, &all, all.size);
	return 0;
}

static int query_buffer(struct fi_hook_hmem_ops *hook, const void *buf, size_t len,
			struct fi_hook_hmem_route *route)
{
	struct hmem_domain *domain = domain_of(hook);

	return route ? hmem_op_route(&domain->engine, &domain->scope.space, buf, len, route) :
		       -FI_EINVAL;
}

static int query_runtime(struct fi_hook_hmem_ops *hook, const char *runtime,
			 struct fi_hook_hmem_route *route)
{
	const struct hmem_engine *engine = &domain_of(hook)->engine;
	const enum hmem_runtime_id id = runtime ? hmem_parse_runtime(runtime) : HMEM_RUNTIME_COUNT;

	if (id == HMEM_RUNTIME_COUNT || !route)
		return -FI_EINVAL;
	*route = (struct fi_hook_hmem_route){ FI_HOOK_HMEM_HOST, FI_HOOK_HMEM_NO_REASON };
	if (engine->settings.runtimes & 1U << id) {
		route->reason = engine->prov.fallback[id];
		route->path = hmem_engine_path(engine, route->reason);
	}
	return 0;
}

static int flush(struct fi_hook_hmem_ops *hook)
{
	struct hmem_domain *domain = domain_of(hook);

	hmem_engine_flush(&domain->engine);
	hmem_domain_purge_closed_mrs(domain);
	if (domain->peer)
		hmem_peer_flush(domain->peer);
	return 0;
}

static int query_cooperation(struct fi_hook_hmem_ops *hook,
			     struct fi_hook_hmem_cooperation *cooperation)
{
	const struct hmem_domain *domain = domain_of(hook);

	if (!cooperation)
		return -FI_EINVAL;
	cooperation->obstacle = domain->peer_off_reason;
	cooperation->copiers = domain->peer ? hmem_peer_copiers(domain->peer) : 0;
	return 0;
}

static int set_ze_context(struct fi_hook_hmem_ops *hook, void *context)
{
	hmem_ze_use_context(context);
	return 0;
}

const struct fi_hook_hmem_ops hmem_extension = {
	.size = sizeof(struct fi_hook_hmem_ops),
	.version = PACKAGE_VERSION,
	.get_stats = get_stats,
	.query_buffer = query_buffer,
	.query_runtime = query_runtime,
	.flush = flush,
	.reason_name = hmem_reason_name,
	.reason_text = hmem_reason_text,
	.unwrap = hmem_unwrap,
	.set_ze_context = set_ze_context,
	.query_cooperation = query_cooperation,
	.copier_name = hmem_copier_name,
};
