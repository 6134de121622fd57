/* SPDX-License-Identifier: BSD-2-Clause */
#include "forecast.h"

#include <string.h>

#include "advice.h"
#include "environment.h"
#include "hmem/util.h"

#define SAMPLE_BYTES (64 * HMEM_KIB)
#define WITHIN_NODE "within a node"
#define BETWEEN_NODES "between nodes"

/* What decides the paths to one sort of peer. */
struct reach {
	const char *scope;
	const char *path;
	size_t rendezvous_from;
};

static void add(struct cli_forecast *forecast, struct cli_range range)
{
	forecast->rangees[forecast->count++] = range;
}

static void add_reach(struct cli_forecast *forecast, const char *operation, struct reach reach)
{
	const bool changes = reach.rendezvous_from != SIZE_MAX;

	add(forecast,
	    (struct cli_range){ operation, reach.scope, 1,
				changes ? reach.rendezvous_from - 1 : SIZE_MAX, reach.path });
	if (changes)
		add(forecast, (struct cli_range){ operation, reach.scope, reach.rendezvous_from,
						  SIZE_MAX, "rendezvous" });
}

static void add_transfers(struct cli_forecast *forecast, const struct fi_info *info,
			  const char *operation, const struct fi_hook_hmem_rules *rules,
			  bool may_rndv)
{
	const enum fi_hook_hmem_path path = forecast->route.path;
	const bool stages_near = path == FI_HOOK_HMEM_DIRECT && rules->transmits_within_node;
	const bool pipelines = may_rndv && path == FI_HOOK_HMEM_STAGED;
	struct reach near = { WITHIN_NODE, cli_path_name(stages_near ? FI_HOOK_HMEM_STAGED : path),
			      pipelines ? rules->rendezvous_within_node : SIZE_MAX };
	const struct reach far = { BETWEEN_NODES, cli_path_name(path),
				   pipelines ? rules->rendezvous_between_nodes : SIZE_MAX };

	if (!strcmp(info->fabric_attr->prov_name, "shm") ||
	    (!stages_near && near.rendezvous_from == far.rendezvous_from))
		near.scope = NULL;
	add_reach(forecast, operation, near);
	if (near.scope)
		add_reach(forecast, operation, far);
}

/* Returns whether the domain takes device memory as a target. Without a sample it has to judge. */
static bool takes_target(const struct cli_domain *domain, const struct cli_forecast *forecast,
			 void *sample)
{
	const bool cooperates = !cli_domain_cooperation(domain).obstacle;
	const enum fi_hook_hmem_path path = forecast->route.path;
	struct fid_mr *mr;

	if (!sample || cli_settings().initiator_only)
		return path == FI_HOOK_HMEM_DIRECT || (path == FI_HOOK_HMEM_STAGED && cooperates);
	if (cli_domain_register(domain, (struct iovec){ sample, SAMPLE_BYTES },
				FI_REMOTE_READ | FI_REMOTE_WRITE, &mr))
		return false;
	cli_must(fi_close(&mr->fid), "closing an MR");
	return true;
}

static void add_target(struct cli_forecast *forecast, const struct cli_domain *domain, void *sample)
{
	const bool is_served = forecast->route.path != FI_HOOK_HMEM_DIRECT &&
			       !cli_domain_cooperation(domain).obstacle;
	const char *path = is_served ? "served" : "direct";

	if (forecast->route.path == FI_HOOK_HMEM_HOST || !takes_target(domain, forecast, sample))
		path = "unavailable";
	add(forecast, (struct cli_range){ "target", NULL, 1, SIZE_MAX, path });
}

void cli_forecast(const struct cli_domain *domain, const struct fi_info *info,
		  enum hmem_runtime_id runtime, struct hmem_gpu *gpu, struct cli_forecast *forecast)
{
	const struct fi_hook_hmem_rules rules = cli_domain_rules(domain);
	struct fi_hook_hmem_route *route = &forecast->route;
	struct fi_hook_hmem_ops *hook = domain->hook;
	void *sample = gpu ? hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, SAMPLE_BYTES) : NULL;
	/* A provider's cache can refuse to expose memory that it has under another key. */
	void *target = sample ? hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, SAMPLE_BYTES) : NULL;

	cli_must(sample ? hook->query_buffer(hook, sample, SAMPLE_BYTES, route) :
			  hook->query_runtime(hook, hmem_runtime_names[runtime], route),
		 "asking for a path");
	forecast->why = cli_route_text(domain, *route);
	forecast->advice = cli_advise(info, route->reason);
	if (info->caps & FI_MSG)
		add_transfers(forecast, info, "untagged", &rules, false);
	if (info->caps & FI_TAGGED)
		add_transfers(forecast, info, "tagged", &rules, true);
	if (info->tx_attr->inject_size)
		add(forecast,
		    (struct cli_range){
			    "inject", NULL, 1, info->tx_attr->inject_size,
			    cli_path_name(rules.injects && route->path != FI_HOOK_HMEM_HOST ?
						  FI_HOOK_HMEM_STAGED :
						  route->path) });
	if (info->caps & FI_RMA) {
		add_transfers(forecast, info, "rma", &rules, false);
		add_target(forecast, domain, target);
	}
	hook->flush(hook);
	if (target)
		hmem_gpu_free(gpu, HMEM_GPU_PLAIN, target);
	if (sample)
		hmem_gpu_free(gpu, HMEM_GPU_PLAIN, sample);
}
