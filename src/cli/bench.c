/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_hmem bench. */
#include <stdio.h>

#include "describe.h"
#include "hmem/util.h"
#include "pair.h"

#define WINDOW_MESSAGES ((size_t)CLI_MOST_POSTED - 1)
#define WINDOW_BYTES (64 * HMEM_MIB)
#define TARGET_SECONDS 0.1

enum {
	WARM_UP_ROUNDS = 2,
	SEED_BLANK = 0
};

/* One kind of memory. Each message of a window lands in a slot of its own. */
struct bench {
	struct cli_link *link;
	struct cli_buffer out;
	struct cli_buffer in;
	struct cli_buffer *ack;
	size_t size;
	unsigned runs;
};

struct figures {
	double microseconds;
	double megabytes_per_second;
};

static size_t window_of(size_t size)
{
	return hmem_max(1, hmem_min(WINDOW_MESSAGES, WINDOW_BYTES / size));
}

static void send_message(struct bench *bench)
{
	cli_link_send(bench->link, bench->out.data, bench->size, bench->out.desc);
}

static void post_receive(struct bench *bench, size_t slot)
{
	cli_link_recv(bench->link, bench->in.data + slot * bench->size, bench->size,
		      bench->in.desc);
}

/* Both sides post a receive before the send that will be answered, so none is unexpected. */
static void ping_pong(struct bench *bench, long rounds)
{
	const bool leads = bench->link->leads;

	if (!leads) {
		post_receive(bench, 0);
		cli_link_wait(bench->link);
	}
	for (long round = 1; round <= rounds; round++) {
		if (leads || round < rounds)
			post_receive(bench, 0);
		send_message(bench);
		cli_link_wait(bench->link);
	}
}

static void stream(struct bench *bench, long rounds)
{
	struct cli_link *link = bench->link;
	const size_t window = window_of(bench->size);

	while (rounds--) {
		if (link->leads) {
			cli_link_recv(link, bench->ack->data, 1, bench->ack->desc);
			for (size_t i = 0; i < window; i++)
				send_message(bench);
		} else {
			for (size_t slot = 0; slot < window; slot++)
				post_receive(bench, slot);
			cli_link_wait(link);
			cli_link_send(link, bench->ack->data, 1, bench->ack->desc);
		}
		cli_link_wait(link);
	}
}

/* Seconds per round. This side's `slots` are blanked before, and verified after, the timing. */
static double time_rounds(struct bench *bench, void (*test)(struct bench *, long), long rounds,
			  size_t slots)
{
	const unsigned seed = SEED_BLANK + 1 + bench->runs++ % 255;
	int64_t elapsed;

	cli_buffer_fill(&bench->out, 0, bench->size, seed);
	for (size_t slot = 0; slot < slots; slot++)
		cli_buffer_fill(&bench->in, slot * bench->size, bench->size, SEED_BLANK);
	rounds = cli_link_agree(bench->link, rounds);
	elapsed = -hmem_clock_ns(CLOCK_MONOTONIC);
	test(bench, rounds);
	elapsed += hmem_clock_ns(CLOCK_MONOTONIC);
	cli_link_agree(bench->link, 0);
	for (size_t slot = 0; slot < slots; slot++)
		cli_buffer_verify(&bench->in, slot * bench->size, bench->size, seed,
				  "a received message");
	return (double)elapsed / 1e9 / (double)rounds;
}

/* The first run connects, registers and pins. The second tells how many rounds fit. */
static double measure(struct bench *bench, void (*test)(struct bench *, long), size_t slots)
{
	long rounds = bench->link->options->iterations;

	time_rounds(bench, test, WARM_UP_ROUNDS, slots);
	if (!rounds)
		rounds = WARM_UP_ROUNDS +
			 (long)(TARGET_SECONDS / time_rounds(bench, test, WARM_UP_ROUNDS, slots));
	return time_rounds(bench, test, rounds, slots);
}

static struct figures measure_size(struct bench *bench, size_t size)
{
	const size_t window = window_of(size);
	struct figures figures;

	bench->size = size;
	figures.microseconds = measure(bench, ping_pong, 1) / 2 * 1e6;
	figures.megabytes_per_second = (double)(window * size) / 1e6 /
				       measure(bench, stream, bench->link->leads ? 0 : window);
	return figures;
}

static void open_bench(struct bench *bench, struct cli_buffer *ack, bool on_device)
{
	struct cli_link *link = ack->link;
	const size_t largest = link->options->max_size;
	const size_t window = hmem_max(largest, hmem_min(WINDOW_MESSAGES * largest, WINDOW_BYTES));

	*bench = (struct bench){ .link = link, .ack = ack };
	cli_buffer_open(&bench->out, link, on_device, largest);
	cli_buffer_open(&bench->in, link, on_device, link->leads ? largest : window);
}

static void print_heading(const struct cli_link *link)
{
	if (hmem_gpu_is_simulated(link->gpu))
		puts("note      figures marked simulated say nothing of real hardware");
	printf("\n%10s  %21s  %21s\n", "", "one-way latency, us", "bandwidth, MB/s");
	printf("%10s  %10s %10s  %10s %10s  %s\n", "size", "host", "device", "host", "device",
	       "path");
}

static void measure_row(struct bench *host, struct bench *device, size_t size)
{
	const struct cli_link *link = host->link;
	const struct figures on_host = measure_size(host, size);
	const struct fi_hook_hmem_stats before = cli_read_stats(link);
	const struct figures on_device = measure_size(device, size);

	if (link->leads)
		printf("%10s  %10.2f %10.2f  %10.2f %10.2f  %s%s\n", cli_size_text(size).text,
		       on_host.microseconds, on_device.microseconds, on_host.megabytes_per_second,
		       on_device.megabytes_per_second, cli_path_since(link, &before).text,
		       hmem_gpu_is_simulated(link->gpu) ? ", simulated" : "");
}

static void bench_side(struct cli_link *link)
{
	struct cli_buffer ack;
	struct bench host;
	struct bench device;

	cli_buffer_open(&ack, link, false, 1);
	open_bench(&host, &ack, false);
	open_bench(&device, &ack, true);
	cli_describe_setup(&device.out);
	if (link->leads)
		print_heading(link);
	for (size_t size = link->options->min_size; size; size = cli_next_size(link->options, size))
		measure_row(&host, &device, size);
	cli_describe_totals(link);
	cli_buffer_close(&device.in);
	cli_buffer_close(&device.out);
	cli_buffer_close(&host.in);
	cli_buffer_close(&host.out);
	cli_buffer_close(&ack);
}

int cli_bench(const struct cli_options *options)
{
	cli_pair_run(options, bench_side);
	puts("PASS      every byte of the buffers verified after each run");
	return CLI_OK;
}
