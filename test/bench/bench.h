/* SPDX-License-Identifier: BSD-2-Clause */
/* What the benchmarks share. Any failure ends the process with a message. */
#ifndef HMEM_TEST_BENCH_BENCH_H
#define HMEM_TEST_BENCH_BENCH_H

#include <rdma/fi_endpoint.h>
#include <rdma/fi_ext_hook_hmem.h>

#include "hmem/client.h"
#include "hmem/simgpu.h"
#include "hmem/util.h"

enum bench_hook {
	NO_HOOK,
	NOOP_HOOK,
	BUILTIN_HOOK,
	OUR_HOOK
};

struct bench_port {
	struct fid_ep *ep;
	struct fid_cq *cq;
};

#define MUST(condition) ((condition) ? (void)0 : bench_fail(#condition))
_Noreturn void bench_fail(const char *what);

/* Once per process, as libfabric reads FI_HOOK once. */
void bench_choose_hook(enum bench_hook hook);

/* Chooses the hook, and opens the null provider. */
struct fid_domain *bench_domain(enum bench_hook hook);
struct bench_port bench_port(struct fid_domain *domain);
struct fi_hook_hmem_ops *bench_hook(struct fid_domain *domain);
struct fi_hook_hmem_stats bench_stats(struct fid_domain *domain);

/* The simulated CUDA. */
struct hmem_gpu *bench_gpu(struct simgpu_state **state);

/* The same for any runtime. `library` is a path under the simulators' folder. */
struct hmem_gpu *bench_runtime(enum hmem_runtime_id runtime, const char *library,
			       struct simgpu_state **state);

static inline double bench_now(void)
{
	return (double)hmem_clock_ns(CLOCK_MONOTONIC);
}

static inline double bench_least(double a, double b)
{
	return a < b ? a : b;
}

#endif
