/* SPDX-License-Identifier: BSD-2-Clause */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench.h"
#include "null.h"

static struct fi_info *info;

void bench_fail(const char *what)
{
	fprintf(stderr, "benchmark failed: %s\n", what);
	exit(1);
}

static const char *prefix(void)
{
	MUST(getenv("HMEM_TEST_PREFIX"));
	return getenv("HMEM_TEST_PREFIX");
}

void bench_choose_hook(enum bench_hook hook)
{
	static const char *const names[] = { "", "noop", "hmem", "hmem" };
	char path[2 * PATH_MAX];

	snprintf(path, sizeof(path), "%s/bench:%s/lib/%s", prefix(), prefix(),
		 hook == OUR_HOOK ? "libfabric" : "none");
	setenv("FI_PROVIDER_PATH", path, 1);
	if (hook == NO_HOOK)
		unsetenv("FI_HOOK");
	else
		setenv("FI_HOOK", names[hook], 1);
}

struct fid_domain *bench_domain(enum bench_hook hook)
{
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fi_info *hints;
	void *ours;

	bench_choose_hook(hook);
	hints = fi_allocinfo();
	MUST(hints);
	hints->caps = FI_MSG | FI_RMA;
	hints->ep_attr->type = FI_EP_RDM;
	hints->fabric_attr->prov_name = strdup(NULL_PROVIDER);
	MUST(!fi_getinfo(FI_VERSION(1, 15), NULL, NULL, 0, hints, &info));
	fi_freeinfo(hints);
	MUST(!fi_fabric(info->fabric_attr, &fabric, NULL));
	MUST(!fi_domain(fabric, info, &domain, NULL));
	MUST(!fi_open_ops(&domain->fid, FI_HOOK_HMEM_OPS, 0, &ours, NULL) == (hook == OUR_HOOK));
	return domain;
}

struct bench_port bench_port(struct fid_domain *domain)
{
	struct fi_cq_attr attr = { .format = FI_CQ_FORMAT_DATA };
	struct bench_port port;

	MUST(!fi_cq_open(domain, &attr, &port.cq, NULL));
	MUST(!fi_endpoint(domain, info, &port.ep, NULL));
	MUST(!fi_ep_bind(port.ep, &port.cq->fid, FI_TRANSMIT | FI_RECV));
	MUST(!fi_enable(port.ep));
	return port;
}

struct fi_hook_hmem_ops *bench_hook(struct fid_domain *domain)
{
	struct fi_hook_hmem_ops *hook;

	MUST(!fi_open_ops(&domain->fid, FI_HOOK_HMEM_OPS, 0, (void **)&hook, NULL));
	return hook;
}

struct fi_hook_hmem_stats bench_stats(struct fid_domain *domain)
{
	struct fi_hook_hmem_ops *hook = bench_hook(domain);
	struct fi_hook_hmem_stats stats = { .size = sizeof(stats) };

	MUST(!hook->get_stats(hook, &stats));
	return stats;
}

struct hmem_gpu *bench_runtime(enum hmem_runtime_id runtime, const char *library,
			       struct simgpu_state **state)
{
	struct simgpu_state *(*find_state)(void);
	struct hmem_gpu *gpu;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/lib/hmem-hook/sim/%s", prefix(), library);
	gpu = hmem_gpu_open(runtime, path);
	MUST(gpu && !hmem_gpu_use(gpu, 0));
	find_state = hmem_gpu_symbol(gpu, "simgpu_state");
	MUST(find_state);
	*state = find_state();
	(*state)->uncounted = true;
	return gpu;
}

struct hmem_gpu *bench_gpu(struct simgpu_state **state)
{
	return bench_runtime(HMEM_CUDA, "cuda/libcuda.so.1", state);
}
