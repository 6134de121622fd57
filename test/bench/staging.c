/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Staging, against a program that stages for itself with a pinned buffer. Both the copy engine and
 * the link are models, so these figures show overlap and the hook's own cost, and no real hardware.
 */
#include <stdio.h>
#include <stdlib.h>

#include <rdma/fi_rma.h>

#include "bench.h"
#include "null.h"

#define LARGEST (256 * HMEM_MIB)
#define COPY_LATENCY_NS 8000
#define COPY_BYTES_PER_SECOND 1000000000
#define LINK_BYTES_PER_SECOND "1.25e9"

enum {
	WINDOW = 64,
	LEAST_ROUNDS = 5
};

enum operation {
	SEND,
	RECEIVE,
	WRITE,
	READ
};

static const char *const operation_names[] = { "send", "receive", "write", "read" };

/* Who moves the data between the device and the link. */
enum stager {
	THE_HOOK,
	THE_PROGRAM,
	COPY_ONLY,
	LINK_ONLY
};

static struct bench_port hooked;
static struct bench_port bare;
static char *device;
static char *pinned;
static void *stream;
static int (*copy_async)(uintptr_t to, uintptr_t from, size_t len, void *stream);
static int (*synchronize)(void *stream);

static void copy(char *to, const char *from, size_t len)
{
	MUST(!copy_async((uintptr_t)to, (uintptr_t)from, len, stream) && !synchronize(stream));
}

static void post(const struct bench_port *port, enum operation operation, char *buf, size_t len)
{
	const struct iovec iov = { buf, len };
	const struct fi_rma_iov remote = { 0, len, 0 };
	const struct fi_msg_rma msg = { &iov, NULL, 1, 0, &remote, 1, NULL, 0 };

	if (operation == SEND)
		MUST(!fi_send(port->ep, buf, len, NULL, 0, NULL));
	else if (operation == RECEIVE)
		MUST(!fi_recv(port->ep, buf, len, NULL, 0, NULL));
	else
		MUST(!(operation == WRITE ? fi_writemsg : fi_readmsg)(port->ep, &msg,
								      FI_COMPLETION));
}

static void await(const struct bench_port *port)
{
	struct fi_cq_data_entry entry;
	ssize_t ret;

	while ((ret = fi_cq_read(port->cq, &entry, 1)) == -FI_EAGAIN)
		continue;
	MUST(ret == 1);
}

static double time_once(enum stager stager, enum operation operation, size_t len, size_t count)
{
	const struct bench_port *port = stager == THE_HOOK ? &hooked : &bare;
	const bool copies = stager == THE_PROGRAM || stager == COPY_ONLY;
	const bool outward = operation == SEND || operation == WRITE;
	const double start = bench_now();

	for (size_t at = 0; at < count * len; at += len) {
		if (copies && outward)
			copy(pinned + at, device + at, len);
		if (stager != COPY_ONLY)
			post(port, operation, (stager == THE_HOOK ? device : pinned) + at, len);
	}
	for (size_t at = 0; at < count * len; at += len) {
		if (stager != COPY_ONLY)
			await(port);
		if (copies && !outward)
			copy(device + at, pinned + at, len);
	}
	return bench_now() - start;
}

static double best_time(enum stager stager, enum operation operation, size_t len, size_t count)
{
	const double until = bench_now() + 5e7;
	double best = time_once(stager, operation, len, count);

	for (int round = 0; round < LEAST_ROUNDS || bench_now() < until; round++)
		best = bench_least(best, time_once(stager, operation, len, count));
	return best;
}

static void print_latencies(void)
{
	static const size_t sizes[] = { 8, 4096, 256 * HMEM_KIB, 4 * HMEM_MIB, 64 * HMEM_MIB };

	printf("%-10s %10s %12s %12s %7s  (target 1.05)\n", "latency", "bytes", "program, us",
	       "hook, us", "ratio");
	for (enum operation operation = SEND; operation <= RECEIVE; operation++) {
		for (size_t i = 0; i < HMEM_COUNT(sizes); i++) {
			const double theirs = best_time(THE_PROGRAM, operation, sizes[i], 1);
			const double ours = best_time(THE_HOOK, operation, sizes[i], 1);

			printf("%-10s %10zu %12.2f %12.2f %7.3f\n", operation_names[operation],
			       sizes[i], theirs / 1e3, ours / 1e3, ours / theirs);
		}
	}
}

static void print_overlap(struct fid_domain *domain, enum operation operation, size_t len,
			  size_t count)
{
	const double copies = best_time(COPY_ONLY, operation, len, count);
	const double link = best_time(LINK_ONLY, operation, len, count);
	struct fi_hook_hmem_ops *hook = bench_hook(domain);
	double ours;

	hook->flush(hook);
	ours = best_time(THE_HOOK, operation, len, count);
	printf("%-10s %3zu x %3zu MiB %9.1f %9.1f %9.1f %7.3f %8zu\n", operation_names[operation],
	       count, len / HMEM_MIB, copies / 1e6, link / 1e6, ours / 1e6,
	       (copies > link ? copies : link) / ours,
	       (size_t)bench_stats(domain).pinned_bytes / HMEM_MIB);
}

int main(void)
{
	struct simgpu_state *state;
	struct hmem_gpu *gpu = bench_gpu(&state);
	int (*create_stream)(void **stream, unsigned flags) =
		hmem_gpu_symbol(gpu, "cuStreamCreate");
	struct fid_domain *domain;

	setenv(NULL_LINK_VARIABLE, LINK_BYTES_PER_SECOND, 1);
	setenv(HMEM_SETTING_PREFIX "MODE", "stage", 1);
	state->model.latency_ns = COPY_LATENCY_NS;
	state->model.bytes_per_second = COPY_BYTES_PER_SECOND;
	copy_async = hmem_gpu_symbol(gpu, "cuMemcpyAsync");
	synchronize = hmem_gpu_symbol(gpu, "cuStreamSynchronize");
	device = hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, LARGEST);
	pinned = hmem_gpu_alloc(gpu, HMEM_GPU_PINNED, LARGEST);
	MUST(device && pinned && !create_stream(&stream, 1));
	domain = bench_domain(OUR_HOOK);
	hooked = bench_port(domain);
	bare = bench_port((struct fid_domain *)bench_hook(domain)->unwrap(&domain->fid));

	puts("Modelled: copy engine 8 us + 1 GB/s, link 1.25 GB/s.\n");
	print_latencies();
	printf("\n%-24s %9s %9s %9s %7s %8s  (target 0.9)\n", "overlap", "copy, ms", "link, ms",
	       "hook, ms", "share", "MiB held");
	for (enum operation operation = SEND; operation <= RECEIVE; operation++)
		print_overlap(domain, operation, HMEM_MIB, WINDOW);
	for (enum operation operation = WRITE; operation <= READ; operation++)
		for (size_t len = 64 * HMEM_MIB; len <= LARGEST; len *= 4)
			print_overlap(domain, operation, len, 1);
	return 0;
}
