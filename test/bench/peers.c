/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Cooperating peers, against plain staging, between two processes. The provider and CMA are real.
 * The GPU and its copy engine are models, so these figures show overlap, and no real hardware.
 *
 *	peers [WORD]	runs the rows whose names hold the word, or all
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "pair.h"

#define MESSAGE HMEM_GIB

enum {
	/* Slow enough that one core at each end can stand in for the engine and also run TCP. */
	COPY_BYTES_PER_SECOND = 1000000000,
	SLOW_LINK_BYTES_PER_SECOND = 500000000,
	ROUNDS = 2,
	SHORT_MESSAGE = 8,
	BATCHES = 201,
	BATCH = 200,
	BLANK = 0,
	SEED = 1
};

struct row {
	const char *name;
	const char *engines;
	enum fi_hook_hmem_copier copier; /* that must pull every byte, given engines */
	unsigned link_bytes_per_second;	 /* 0 for as fast as it goes */
};

/* One side of a row. The leader sends. */
struct side {
	struct cli_link *link;
	struct cli_buffer device; /* whose mirror serves as the host buffer */
	pid_t sender;
	void *senders_mirror;
};

static void pass(struct cli_link *link, void *buf, size_t len, bool sends)
{
	cli_link_post(link, &(struct cli_transfer){ .call = sends ? CLI_CALL_SEND : CLI_CALL_RECV,
						    .count = 1,
						    .iov = { { buf, len } } });
	cli_link_wait(link);
}

static void copy_out(struct side *side)
{
	if (side->link->leads)
		MUST(!hmem_gpu_download(side->link->gpu, side->device.mirror, side->device.data,
					MESSAGE));
}

static void copy_in(struct side *side)
{
	if (!side->link->leads)
		MUST(!hmem_gpu_upload(side->link->gpu, side->device.data, side->device.mirror,
				      MESSAGE));
}

static void transfer_by_provider(struct side *side)
{
	pass(side->link, side->device.mirror, MESSAGE, side->link->leads);
}

static void transfer_by_cma(struct side *side)
{
	const struct iovec to = { side->device.mirror, MESSAGE };
	const struct iovec from = { side->senders_mirror, MESSAGE };

	if (!side->link->leads)
		MUST(process_vm_readv(side->sender, &to, 1, &from, 1, 0) == MESSAGE);
}

static void whole_message(struct side *side)
{
	pass(side->link, side->device.data, MESSAGE, side->link->leads);
}

/* In milliseconds, from when both sides are ready until both are done. */
static double best_time(struct side *side, void (*stage)(struct side *side))
{
	double best = INFINITY;

	for (int round = 0; round < ROUNDS; round++) {
		double start;

		cli_link_agree(side->link, 0);
		start = bench_now();
		stage(side);
		cli_link_agree(side->link, 0);
		best = bench_least(best, bench_now() - start);
	}
	return best / 1e6;
}

static long status_kib(const char *field)
{
	FILE *file = fopen("/proc/self/status", "re");
	char line[256];
	long kib = -1;

	MUST(file);
	while (kib < 0 && fgets(line, sizeof(line), file))
		if (!strncmp(line, field, strlen(field)))
			kib = strtol(line + strlen(field), NULL, 10);
	MUST(!fclose(file) && kib >= 0);
	return kib;
}

/* Simulated device memory is shared memory, and IPC maps the other side's. That is no bounce. */
static long private_peak_kib(void)
{
	return status_kib("VmHWM:") - status_kib("RssShmem:");
}

static void forget_peak(void)
{
	FILE *file = fopen("/proc/self/clear_refs", "we");

	MUST(file && fputs("5", file) >= 0 && !fclose(file));
}

/* Makes the connections, of the hooks too, and leaves no bounce buffer behind. */
static void open_side(struct side *side, struct cli_link *link, const struct row *row)
{
	struct fi_hook_hmem_ops *hook = link->domain.hook;

	side->link = link;
	cli_buffer_open(&side->device, link, CLI_DEVICE, MESSAGE);
	cli_buffer_fill(&side->device, 0, MESSAGE, link->leads ? SEED : BLANK);
	side->sender = (pid_t)cli_link_agree(link, (uint64_t)getpid());
	side->senders_mirror = (void *)cli_link_agree(link, (uintptr_t)side->device.mirror);
	pass(link, side->device.data, HMEM_MIB, link->leads);
	cli_link_agree(link, 0);
	MUST(!hook->flush(hook));
	if (row->link_bytes_per_second)
		bench_pace_connections(row->link_bytes_per_second);
}

/* With IPC there is one copy, into the receiver's GPU, so that is the only stage. */
static void print_stages(struct side *side, const struct row *row, double whole)
{
	const bool one_copy = row->copier == FI_HOOK_HMEM_IPC;
	void (*const stages[])(struct side *) = { one_copy ? NULL : copy_out,
						  one_copy ? NULL :
						  row->copier == FI_HOOK_HMEM_CMA ?
							     transfer_by_cma :
							     transfer_by_provider,
						  copy_in };
	double slowest = 0;

	for (size_t i = 0; i < HMEM_COUNT(stages); i++) {
		const double time = stages[i] ? best_time(side, stages[i]) : 0;

		slowest = time > slowest ? time : slowest;
		if (side->link->leads && stages[i])
			printf(" %9.0f", time);
		else if (side->link->leads)
			printf(" %9s", "-");
	}
	if (side->link->leads)
		printf(" %7.3f", slowest / whole);
}

static void measure_row(struct cli_link *link, const struct bench_pair *pair)
{
	const struct row *row = pair->data;
	struct side side;
	long growth;
	long theirs;
	double whole;

	open_side(&side, link, row);
	forget_peak();
	growth = -private_peak_kib();
	whole = best_time(&side, whole_message);
	growth += private_peak_kib();
	theirs = (long)cli_link_swap(link, (uint64_t)growth);
	if (link->leads) {
		printf("%-26s %9.0f", row->name, whole);
	} else {
		cli_buffer_verify(&side.device, 0, MESSAGE, SEED, "the message");
		MUST(bench_stats(link->domain.domain).pulled_bytes[row->copier] ==
		     (row->engines ? HMEM_MIB + ROUNDS * MESSAGE : 0));
	}
	print_stages(&side, row, whole);
	if (link->leads)
		printf(" %9.1f %9.1f\n", (double)growth / 1024, (double)theirs / 1024);
	cli_buffer_close(&side.device);
}

static void print_long_messages(const char *word)
{
	static const struct row rows[] = {
		{ "staged", NULL, FI_HOOK_HMEM_PROVIDER, 0 },
		{ "rendezvous, provider", "none", FI_HOOK_HMEM_PROVIDER, 0 },
		{ "rendezvous, CMA", "cma", FI_HOOK_HMEM_CMA, 0 },
		{ "rendezvous, IPC", "ipc", FI_HOOK_HMEM_IPC, 0 },
		{ "slow link: staged", NULL, FI_HOOK_HMEM_PROVIDER, SLOW_LINK_BYTES_PER_SECOND },
		{ "slow link: rendezvous", "none", FI_HOOK_HMEM_PROVIDER,
		  SLOW_LINK_BYTES_PER_SECOND },
	};

	printf("Simulated GPU, copy engine modelled at %g GB/s. tcp on loopback; the slow link is "
	       "paced to %g GB/s.\n"
	       "Bounce memory is the growth of peak resident memory.\n\n",
	       COPY_BYTES_PER_SECOND / 1e9, SLOW_LINK_BYTES_PER_SECOND / 1e9);
	printf("%-26s %9s %29s %7s %19s\n", "", "", "each stage alone, ms", "", "bounce, MiB");
	printf("%-26s %9s %9s %9s %9s %7s %9s %9s\n", "1 GiB, device to device", "time, ms",
	       "copy out", "transfer", "copy in", "share", "sender", "receiver");
	for (size_t i = 0; i < HMEM_COUNT(rows); i++)
		if (strstr(rows[i].name, word))
			bench_pair_run(&(struct bench_pair){ rows[i].engines, COPY_BYTES_PER_SECOND,
							     measure_row, &rows[i], "tcp" });
}

/* Returns the microseconds that each of a batch of round trips takes. */
static double time_round_trips(struct cli_link *link)
{
	char bytes[SHORT_MESSAGE] = "";
	const double start = bench_now();

	for (int i = 0; i < BATCH; i++) {
		pass(link, bytes, sizeof(bytes), link->leads);
		pass(link, bytes, sizeof(bytes), !link->leads);
	}
	return (bench_now() - start) / BATCH / 1e3;
}

static int compare_doubles(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static double median(double *values)
{
	qsort(values, BATCHES, sizeof(*values), compare_doubles);
	return values[BATCHES / 2];
}

/* The same two processes take turns on a domain without PEER and on one with it. */
static void measure_ping_pong(struct cli_link *plain, const struct bench_pair *pair)
{
	struct cli_link cooperating = { .options = plain->options,
					.channel = plain->channel,
					.leads = plain->leads };
	double ratios[BATCHES];
	double times[BATCHES];

	setenv(HMEM_SETTING_PREFIX "PEER", "1", 1);
	cli_link_open(&cooperating);
	for (int i = 0; i < BATCHES; i++) {
		times[i] = time_round_trips(plain);
		ratios[i] = time_round_trips(&cooperating) / times[i];
	}
	if (plain->leads)
		printf("host ping-pong on %-4s %9.2f us a round trip, and %.3f times that with "
		       "PEER\n",
		       pair->provider, median(times), median(ratios));
	cli_link_close(&cooperating);
}

/* The target polls its CQ meanwhile, as it waits to agree. */
static void measure_served_write(struct cli_link *link, const struct bench_pair *pair)
{
	struct cli_buffer buffer;
	double times[BATCHES];

	cli_buffer_open(&buffer, link, link->leads ? CLI_HOST : CLI_DEVICE, SHORT_MESSAGE);
	MUST(cli_buffer_expose(&buffer));
	for (int batch = 0; batch < BATCHES; batch++) {
		const double start = bench_now();

		for (int i = 0; link->leads && i < BATCH; i++) {
			cli_buffer_post(&buffer, CLI_CALL_WRITE, 0, SHORT_MESSAGE);
			cli_link_wait(link);
		}
		times[batch] = (bench_now() - start) / BATCH / 1e3;
		cli_link_agree(link, 0);
	}
	if (link->leads)
		printf("served write on %-6s %9.2f us until it is delivered\n", pair->provider,
		       median(times));
	else
		MUST(bench_stats(link->domain.domain).served.operations ==
		     (uint64_t)BATCHES * BATCH);
	cli_buffer_close(&buffer);
}

static void print_latencies(const char *word)
{
	static const char *const providers[] = { "tcp", "shm" };

	printf("\nThese are for 8 bytes, and are medians of %d turns.\n", BATCHES);
	for (size_t i = 0; i < HMEM_COUNT(providers) && strstr("ping-pong", word); i++)
		bench_pair_run(
			&(struct bench_pair){ NULL, 0, measure_ping_pong, NULL, providers[i] });
	if (strstr("served write", word))
		bench_pair_run(&(struct bench_pair){ "all", 0, measure_served_write, NULL, "tcp" });
}

int main(int argc, char **argv)
{
	const char *word = argc > 1 ? argv[1] : "";

	print_long_messages(word);
	print_latencies(word);
	return 0;
}
