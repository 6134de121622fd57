/* SPDX-License-Identifier: BSD-2-Clause */
#include "measure.h"

#include <stdlib.h>

#include "hmem/util.h"

#define WINDOW_TRANSFERS ((size_t)CLI_MOST_POSTED - 1)
#define WINDOW_BYTES (64 * HMEM_MIB)
#define TARGET_NS 100000000
#define MAX_SAMPLES ((size_t)1 << 20)

/* Figures cross the channel as whole numbers of this many parts. */
#define PARTS 1e6

enum {
	WARM_UP_ROUNDS = 2,
	SEED_BLANK = 0
};

static size_t window_of(size_t size)
{
	return hmem_max(1, hmem_min(WINDOW_TRANSFERS, WINDOW_BYTES / size));
}

/* Returns whether a window's data ends up on this side. */
static bool is_sink(const struct cli_meter *meter)
{
	return meter->link->leads == (meter->operation == CLI_READ);
}

bool cli_meter_open(struct cli_meter *meter, struct cli_link *link, enum cli_operation operation,
		    enum cli_placement placement, size_t largest)
{
	const bool on_device =
		placement == CLI_ON_DEVICE || (placement == CLI_MIXED && link->leads);
	const enum cli_memory memory = on_device ? CLI_DEVICE : CLI_HOST;
	const size_t window = hmem_max(largest, hmem_min(WINDOW_TRANSFERS * largest, WINDOW_BYTES));

	*meter = (struct cli_meter){ link, operation,
				     .samples = cli_alloc(MAX_SAMPLES * sizeof(*meter->samples)) };
	cli_buffer_open(&meter->ack, link, CLI_HOST, 1);
	cli_buffer_open(&meter->out, link, memory, largest);
	cli_buffer_open(&meter->in, link, memory, is_sink(meter) ? window : largest);
	return operation == CLI_MESSAGE ||
	       cli_buffer_expose(is_sink(meter) ? &meter->in : &meter->out);
}

void cli_meter_close(struct cli_meter *meter)
{
	cli_buffer_close(&meter->in);
	cli_buffer_close(&meter->out);
	cli_buffer_close(&meter->ack);
	free(meter->samples);
}

/* Writes `out` to a slot of the partner's `in`, or reads its `out` into a slot of ours. */
static void access_slot(struct cli_meter *meter, size_t slot)
{
	const bool writes = meter->operation == CLI_WRITE;
	struct cli_transfer transfer = { .call = writes ? CLI_CALL_WRITE : CLI_CALL_READ };
	const size_t offset = slot * meter->size;

	cli_buffer_add(writes ? &meter->out : &meter->in, writes ? 0 : offset, meter->size,
		       &transfer);
	transfer.target.addr += writes ? offset : -offset;
	cli_link_post(meter->link, &transfer);
}

/* Both sides post a receive before the send that will be answered, so none is unexpected. */
static void one_at_a_time(struct cli_meter *meter, bool is_first, bool is_last)
{
	struct cli_link *link = meter->link;

	if (meter->operation != CLI_MESSAGE) {
		access_slot(meter, 0);
		cli_link_wait(link);
		return;
	}
	if (!link->leads && is_first) {
		cli_buffer_post(&meter->in, CLI_CALL_RECV, 0, meter->size);
		cli_link_wait(link);
	}
	if (link->leads || !is_last)
		cli_buffer_post(&meter->in, CLI_CALL_RECV, 0, meter->size);
	cli_buffer_post(&meter->out, CLI_CALL_SEND, 0, meter->size);
	cli_link_wait(link);
}

static void one_window(struct cli_meter *meter, bool is_first, bool is_last)
{
	struct cli_link *link = meter->link;
	const bool sends_messages = meter->operation == CLI_MESSAGE && link->leads;

	if (sends_messages)
		cli_buffer_post(&meter->ack, CLI_CALL_RECV, 0, 1);
	for (size_t slot = 0; slot < window_of(meter->size); slot++)
		if (sends_messages)
			cli_buffer_post(&meter->out, CLI_CALL_SEND, 0, meter->size);
		else if (link->leads)
			access_slot(meter, slot);
		else
			cli_buffer_post(&meter->in, CLI_CALL_RECV, slot * meter->size, meter->size);
	cli_link_wait(link);
	if (!link->leads) {
		cli_buffer_post(&meter->ack, CLI_CALL_SEND, 0, 1);
		cli_link_wait(link);
	}
}

struct pattern {
	void (*round)(struct cli_meter *meter, bool is_first, bool is_last);
	size_t slots; /* This many of this side's slots get data. */
};

/* Returns the nanoseconds of all rounds. It blanks the slots first, and verifies them last. */
static int64_t time_rounds(struct cli_meter *meter, struct pattern pattern, size_t rounds)
{
	const size_t seed = SEED_BLANK + 1 + meter->runs++ % 255;
	const bool is_active = meter->link->leads || meter->operation == CLI_MESSAGE;
	int64_t start;
	int64_t end;

	cli_buffer_fill(&meter->out, 0, meter->size, seed);
	for (size_t slot = 0; slot < pattern.slots; slot++)
		cli_buffer_fill(&meter->in, slot * meter->size, meter->size, SEED_BLANK);
	cli_link_agree(meter->link, 0);
	start = end = hmem_clock_ns(CLOCK_MONOTONIC);
	for (size_t round = 0; is_active && round < rounds; round++) {
		const int64_t before = end;

		pattern.round(meter, round == 0, round + 1 == rounds);
		end = hmem_clock_ns(CLOCK_MONOTONIC);
		meter->samples[round % MAX_SAMPLES] = end - before;
	}
	cli_link_agree(meter->link, 0);
	for (size_t slot = 0; slot < pattern.slots; slot++)
		cli_buffer_verify(&meter->in, slot * meter->size, meter->size, seed,
				  "what arrived");
	return end - start;
}

/* The first run connects, registers and pins. The second tells how many rounds fit. */
static size_t choose_rounds(struct cli_meter *meter, struct pattern pattern)
{
	int64_t elapsed;

	time_rounds(meter, pattern, WARM_UP_ROUNDS);
	if (meter->link->options->iterations)
		return (size_t)meter->link->options->iterations;
	elapsed = time_rounds(meter, pattern, WARM_UP_ROUNDS);
	return WARM_UP_ROUNDS +
	       hmem_min(cli_link_agree(meter->link, (uint64_t)WARM_UP_ROUNDS * TARGET_NS /
							    ((uint64_t)elapsed + 1)),
			MAX_SAMPLES);
}

static int compare_samples(const void *a, const void *b)
{
	return (*(const int64_t *)a > *(const int64_t *)b) -
	       (*(const int64_t *)a < *(const int64_t *)b);
}

static double leaders(struct cli_link *link, double figure)
{
	return (double)cli_link_agree(link, link->leads ? (uint64_t)(figure * PARTS) : 0) / PARTS;
}

static void measure_latency(struct cli_meter *meter, struct cli_figures *figures)
{
	const bool is_round_trip = meter->operation == CLI_MESSAGE;
	const struct pattern pattern = { one_at_a_time, is_round_trip || is_sink(meter) };
	const size_t rounds = choose_rounds(meter, pattern);
	const size_t count = hmem_min(rounds, MAX_SAMPLES);
	const double ns_per_us = is_round_trip ? 2e3 : 1e3;
	const size_t median = count / 2;
	const size_t p99 = (count * 99 + 99) / 100 - 1;

	time_rounds(meter, pattern, rounds);
	qsort(meter->samples, count, sizeof(*meter->samples), compare_samples);
	figures->median = leaders(meter->link, (double)meter->samples[median] / ns_per_us);
	figures->p99 = leaders(meter->link, (double)meter->samples[p99] / ns_per_us);
}

struct cli_figures cli_measure(struct cli_meter *meter, size_t size)
{
	struct cli_link *link = meter->link;
	const struct pattern pattern = { one_window, is_sink(meter) ? window_of(size) : 0 };
	const struct cli_role role = { !is_sink(meter), meter->operation != CLI_MESSAGE &&
								!link->leads &&
								meter->in.memory != CLI_HOST };
	struct fi_hook_hmem_stats before;
	struct cli_figures figures;
	size_t rounds;
	int64_t elapsed;

	meter->size = size;
	measure_latency(meter, &figures);
	rounds = choose_rounds(meter, pattern);
	before = cli_domain_stats(&link->domain);
	elapsed = time_rounds(meter, pattern, rounds);
	figures.megabytes_per_second =
		leaders(link, 1e3 * (double)rounds * (double)(window_of(size) * size) /
				      (double)(elapsed + 1));
	figures.path = cli_path_since(link, &before, role);
	return figures;
}
