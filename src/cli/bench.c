/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_hmem bench: which figures it measures, and its report. */
#include <stdio.h>
#include <unistd.h>

#include "advice.h"
#include "hmem/util.h"
#include "json.h"
#include "measure.h"
#include "pair.h"

#define DEFAULT_LARGEST (4 * HMEM_MIB)

/* This returns to the start of a terminal's line, and clears it. */
#define CLEAR_LINE "\r\033[K"

/* One operation on one kind of memory. */
struct series {
	enum cli_operation operation;
	enum cli_placement placement;
};

static struct {
	bool shows;
	unsigned done;
	unsigned all;
} progress;

/* Returns the size after `size`, or 0 after the last. */
static size_t next_size(size_t size, size_t largest)
{
	return size < largest ? hmem_min(4 * size, largest) : 0;
}

static const char *clear_progress(const char *unused)
{
	if (progress.shows)
		fputs(CLEAR_LINE, stderr);
	return NULL;
}

static void begin_json_row(struct series series)
{
	cli_json_object(NULL);
	cli_json_text("operation", cli_operation_names[series.operation]);
	cli_json_text("memory", cli_placement_names[series.placement]);
}

static void print_row(const struct cli_link *link, struct series series, size_t size,
		      const struct cli_figures *figures)
{
	if (!link->options->json) {
		printf("%-10s%-8s%10s  %10.2f %10.2f %10.2f  %s%s\n",
		       cli_operation_names[series.operation], cli_placement_names[series.placement],
		       cli_size_text(size).text, figures->median, figures->p99,
		       figures->megabytes_per_second, figures->path.text,
		       series.placement != CLI_ON_HOST && hmem_gpu_is_simulated(link->gpu) ?
			       ", simulated" :
			       "");
		return;
	}
	begin_json_row(series);
	cli_json_size("size", size);
	cli_json_figure("median_us", figures->median);
	cli_json_figure("p99_us", figures->p99);
	cli_json_figure("megabytes_per_second", figures->megabytes_per_second);
	cli_json_text("path", figures->path.text);
	cli_json_end();
}

static void print_skipped(const struct cli_link *link, struct series series)
{
	static const char why[] = "device memory cannot be the target of RMA here";
	const char *cure = cli_advise_on_targets(link->info);

	if (!link->options->json) {
		printf("%-10s%-8sskipped: %s; %s\n", cli_operation_names[series.operation],
		       cli_placement_names[series.placement], why, cure);
		return;
	}
	begin_json_row(series);
	cli_json_text("skipped", why);
	cli_json_text("cure", cure);
	cli_json_end();
}

static void measure_row(struct cli_meter *meter, struct series series, size_t size)
{
	const char *operation = cli_operation_names[series.operation];
	const char *memory = cli_placement_names[series.placement];
	struct cli_figures figures;

	cli_pair_doing("%s, %s memory, %s", operation, memory, cli_size_text(size).text);
	if (progress.shows)
		fprintf(stderr, CLEAR_LINE "measuring %u of %u: %s, %s memory, %s",
			progress.done + 1, progress.all, operation, memory,
			cli_size_text(size).text);
	figures = cli_measure(meter, size);
	clear_progress(NULL);
	if (meter->link->prints)
		print_row(meter->link, series, size, &figures);
}

static void measure_series(struct cli_link *link, struct series series, size_t largest)
{
	struct cli_meter meter;
	const bool works =
		cli_meter_open(&meter, link, series.operation, series.placement, largest);

	if (link->prints && !link->options->json)
		putchar('\n');
	if (!works && link->prints)
		print_skipped(link, series);
	for (size_t size = link->options->min_size; size; size = next_size(size, largest)) {
		if (works)
			measure_row(&meter, series, size);
		progress.done++;
	}
	cli_meter_close(&meter);
}

static void print_heading(const struct cli_link *link)
{
	printf("latency   half a round trip for %s messages, and until completion for RMA\n",
	       link->tagged ? "tagged" : "untagged");
	if (hmem_gpu_is_simulated(link->gpu))
		puts("note      figures marked simulated say nothing of real hardware");
	printf("\n%-10s%-8s%10s  %10s %10s %10s  %s\n", "operation", "memory", "size", "median, us",
	       "p99, us", "MB/s", "path");
}

/* Fills in the series that the options ask for, and returns their number. */
static size_t choose_series(const struct cli_link *link, struct series *all)
{
	const struct cli_options *options = link->options;
	size_t count = 0;

	for (enum cli_operation operation = 0; operation < CLI_OPERATIONS; operation++)
		for (enum cli_placement placement = 0; placement < CLI_PLACEMENTS; placement++)
			if (options->operations & 1U << operation &&
			    options->placements & 1U << placement)
				all[count++] = (struct series){ operation, placement };
	if (count && all[count - 1].operation != CLI_MESSAGE && !(link->info->caps & FI_RMA))
		cli_die(CLI_UNAVAILABLE, "%s has no RMA; use --operation message",
			link->info->fabric_attr->prov_name);
	return count;
}

static void bench_side(struct cli_link *link)
{
	const size_t largest = cli_link_largest(link, DEFAULT_LARGEST);
	struct series series[CLI_OPERATIONS * CLI_PLACEMENTS];
	const size_t count = choose_series(link, series);

	cli_describe_setup(link);
	if (link->prints && !link->options->json)
		print_heading(link);
	progress.shows = link->prints && isatty(STDERR_FILENO);
	for (size_t size = link->options->min_size; size; size = next_size(size, largest))
		progress.all += (unsigned)count;
	for (size_t i = 0; i < count; i++)
		measure_series(link, series[i], largest);
	if (link->prints && !link->options->json)
		putchar('\n');
}

int cli_bench(const struct cli_options *options)
{
	static const struct cli_job job = { bench_side, clear_progress,
					    "every byte of the buffers verified after each run" };

	cli_pair_run(options, &job);
	return CLI_OK;
}
