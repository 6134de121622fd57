/* SPDX-License-Identifier: BSD-2-Clause */
#include "object/extension.h"

#include <string.h>

#include "xfer/domain.h"
#include "xfer/route.h"

static struct hmem_domain *domain_of(struct fi_hook_hmem_ops *hook)
{
	return HMEM_CONTAINER(hook, struct hmem_domain, extension);
}

static int get_stats(struct fi_hook_hmem_ops *hook, struct fi_hook_hmem_stats *stats)
{
	struct fi_hook_hmem_stats all;

	if (!stats || stats->size <= sizeof(stats->size))
		return -FI_EINVAL;
	hmem_domain_stats(domain_of(hook), &all);
	all.size = hmem_min(stats->size, sizeof(all));
	memcpy(stats, &all, all.size);
	return 0;
}

static int query_buffer(struct fi_hook_hmem_ops *hook, const void *buf, size_t len,
			struct fi_hook_hmem_route *route)
{
	struct hmem_domain *domain = domain_of(hook);

	return route ? hmem_route_buffer(&domain->mr_ctx, buf, len, route) : -FI_EINVAL;
}

static int query_runtime(struct fi_hook_hmem_ops *hook, const char *runtime,
			 struct fi_hook_hmem_route *route)
{
	const struct hmem_domain *domain = domain_of(hook);
	const enum hmem_runtime_id id = runtime ? hmem_parse_runtime(runtime) : HMEM_RUNTIME_COUNT;

	if (id == HMEM_RUNTIME_COUNT || !route)
		return -FI_EINVAL;
	*route = (struct fi_hook_hmem_route){ FI_HOOK_HMEM_HOST, FI_HOOK_HMEM_NO_REASON };
	if (domain->settings.runtimes & 1U << id) {
		route->reason = domain->fallback[id];
		route->path = hmem_fallback_path(domain, route->reason);
	}
	return 0;
}

static int flush(struct fi_hook_hmem_ops *hook)
{
	struct hmem_domain *domain = domain_of(hook);

	hmem_domain_flush(domain);
	hmem_domain_purge_closed_mrs(domain);
	if (domain->peer)
		domain->peer_ops->flush(domain->peer);
	return 0;
}

static int query_cooperation(struct fi_hook_hmem_ops *hook,
			     struct fi_hook_hmem_cooperation *cooperation)
{
	const struct hmem_domain *domain = domain_of(hook);

	if (!cooperation)
		return -FI_EINVAL;
	cooperation->obstacle = domain->peer_off_reason;
	cooperation->copiers = domain->peer ? domain->peer_ops->copiers(domain->peer) : 0;
	return 0;
}

static size_t rendezvous_threshold(const struct hmem_domain *domain, bool within_node)
{
	return domain->peer ? domain->peer_ops->threshold(domain->peer, within_node) : SIZE_MAX;
}

static int query_rules(struct fi_hook_hmem_ops *hook, struct fi_hook_hmem_rules *rules)
{
	const struct hmem_domain *domain = domain_of(hook);
	struct fi_hook_hmem_rules all = {
		.rendezvous_within_node = rendezvous_threshold(domain, true),
		.rendezvous_between_nodes = rendezvous_threshold(domain, false),
		.injects = domain->needs_no_desc ? FI_HOOK_HMEM_NO_REASON : FI_HOOK_HMEM_INJECT,
		.transmits_within_node =
			domain->local_peers.count ? FI_HOOK_HMEM_SAME_NODE : FI_HOOK_HMEM_NO_REASON,
	};

	if (!rules || rules->size <= sizeof(rules->size))
		return -FI_EINVAL;
	all.size = hmem_min(rules->size, sizeof(all));
	memcpy(rules, &all, all.size);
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
	.query_rules = query_rules,
};
