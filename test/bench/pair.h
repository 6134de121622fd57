/* SPDX-License-Identifier: BSD-2-Clause */
/* Two fresh processes under the hook, joined on loopback by fi_hmem's own link. */
#ifndef HMEM_TEST_BENCH_PAIR_H
#define HMEM_TEST_BENCH_PAIR_H

#include "../../src/cli/buffer.h"
#include "bench.h"

struct bench_pair {
	const char *engines;		/* the PEER_ENGINES setting, or NULL to leave PEER off */
	uint64_t copy_bytes_per_second; /* 0 for no model */
	void (*side)(struct cli_link *link, const struct bench_pair *pair);
	const void *data;
	const char *provider;
};

/* Runs `side` in both, with the simulated CUDA. The caller must not have used libfabric. */
void bench_pair_run(const struct bench_pair *pair);

/* Models a slower link: the kernel paces each TCP connection that this process has made so far. */
void bench_pace_connections(unsigned bytes_per_second);

#endif
