/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_hmem check: which trials it makes at which sizes, and its report. */
#include <stdio.h>
#include <string.h>

#include "advice.h"
#include "environment.h"
#include "hmem/stats.h"
#include "hmem/util.h"
#include "json.h"
#include "pair.h"
#include "trial.h"

/* This is just above the highest threshold that the hook has by default. */
#define DEFAULT_LARGEST (HMEM_RNDV_BYTES_ON_CPU + 1)
#define ROW "%-38s%-24s%-24s%s\n"

/* clang-format off */
static const struct cli_trial trials[] = {
	{ "host to host",                    0,         CLI_ONE_WAY,         CLI_HOST,    CLI_HOST,    CLI_LIKE_MPI,    false },
	{ "untagged, one way",               FI_MSG,    CLI_ONE_WAY,         CLI_DEVICE,  CLI_DEVICE,  CLI_LIKE_MPI,    false },
	{ "untagged, both ways",             FI_MSG,    CLI_BOTH_WAYS,       CLI_DEVICE,  CLI_DEVICE,  CLI_LIKE_MPI,    false },
	{ "untagged, inject",                FI_MSG,    CLI_BY_INJECT,       CLI_DEVICE,  CLI_DEVICE,  CLI_LIKE_MPI,    false },
	{ "tagged, one way",                 FI_TAGGED, CLI_ONE_WAY,         CLI_DEVICE,  CLI_DEVICE,  CLI_LIKE_MPI,    false },
	{ "tagged, both ways",               FI_TAGGED, CLI_BOTH_WAYS,       CLI_DEVICE,  CLI_DEVICE,  CLI_LIKE_MPI,    false },
	{ "tagged, inject",                  FI_TAGGED, CLI_BY_INJECT,       CLI_DEVICE,  CLI_DEVICE,  CLI_LIKE_MPI,    false },
	{ "tagged, unexpected",              FI_TAGGED, CLI_UNEXPECTED,      CLI_DEVICE,  CLI_DEVICE,  CLI_LIKE_MPI,    false },
	{ "device to host",                  0,         CLI_ONE_WAY,         CLI_DEVICE,  CLI_HOST,    CLI_LIKE_MPI,    false },
	{ "host to device",                  0,         CLI_ONE_WAY,         CLI_HOST,    CLI_DEVICE,  CLI_LIKE_MPI,    false },
	{ "to self",                         0,         CLI_TO_SELF,         CLI_DEVICE,  CLI_DEVICE,  CLI_LIKE_MPI,    false },
	{ "vector of device memory",         0,         CLI_BY_VECTOR,       CLI_DEVICE,  CLI_DEVICE,  CLI_LIKE_MPI,    false },
	{ "vector of device and host memory", 0,        CLI_BY_MIXED_VECTOR, CLI_DEVICE,  CLI_DEVICE,  CLI_LIKE_MPI,    false },
	{ "stream-ordered pool memory",      0,         CLI_ONE_WAY,         CLI_POOL,    CLI_POOL,    CLI_LIKE_MPI,    false },
	{ "managed memory",                  0,         CLI_ONE_WAY,         CLI_MANAGED, CLI_MANAGED, CLI_LIKE_MPI,    false },
	{ "pinned host memory",              0,         CLI_ONE_WAY,         CLI_PINNED,  CLI_PINNED,  CLI_LIKE_MPI,    false },
	{ "virtual memory, across mappings", 0,         CLI_ONE_WAY,         CLI_VIRTUAL, CLI_VIRTUAL, CLI_LIKE_MPI,    false },
	{ "write, device to host",           FI_RMA,    CLI_BY_WRITE,        CLI_DEVICE,  CLI_HOST,    CLI_LIKE_MPI,    false },
	{ "read, host to device",            FI_RMA,    CLI_BY_READ,         CLI_HOST,    CLI_DEVICE,  CLI_LIKE_MPI,    false },
	{ "write, device to device",         FI_RMA,    CLI_BY_WRITE,        CLI_DEVICE,  CLI_DEVICE,  CLI_LIKE_MPI,    false },
	{ "read, device to device",          FI_RMA,    CLI_BY_READ,         CLI_DEVICE,  CLI_DEVICE,  CLI_LIKE_MPI,    false },
	{ "blocking CQ reads",               0,         CLI_ONE_WAY,         CLI_DEVICE,  CLI_DEVICE,  CLI_LIKE_MPI,    true },
	{ "own MRs, message",                0,         CLI_ONE_WAY,         CLI_DEVICE,  CLI_DEVICE,  CLI_REGISTERING, false },
	{ "own MRs, write to host",          FI_RMA,    CLI_BY_WRITE,        CLI_DEVICE,  CLI_HOST,    CLI_REGISTERING, false },
	{ "own MRs, write to device",        FI_RMA,    CLI_BY_WRITE,        CLI_DEVICE,  CLI_DEVICE,  CLI_REGISTERING, false },
};
/* clang-format on */

/* At these lengths the hook's copies, or the protocols of common providers, change. */
static const size_t fixed_thresholds[] = { 64,
					   256,
					   2 * HMEM_KIB,
					   4 * HMEM_KIB,
					   8 * HMEM_KIB,
					   16 * HMEM_KIB,
					   32 * HMEM_KIB,
					   64 * HMEM_KIB,
					   128 * HMEM_KIB,
					   HMEM_MIN_RNDV_BYTES,
					   HMEM_RNDV_BYTES_ON_CPU };

enum verdict {
	PASSED,
	SKIPPED,
	FAILED
};

/* Consecutive sizes of one trial that have had the same path and verdict. */
struct row {
	const struct cli_trial *trial;
	size_t first; /* This is 0 if the row has no size. */
	size_t last;
	struct cli_path path;
};

/* This is static, as a failure on any thread has to report it. */
static struct {
	const struct cli_link *link;
	struct row passed; /* It has not been printed yet. */
	struct row trying;
	bool goes_direct;

	/* What the summary is to explain. */
	const char *cures[FI_HOOK_HMEM_MAX_REASONS];
	unsigned reasons;
	const char *target_cure;
} report;

static void print_row_as_json(const struct row *row, enum verdict verdict, const char *why,
			      const char *cure)
{
	static const char *const verdicts[] = {
		[PASSED] = "ok", [SKIPPED] = "skipped", [FAILED] = "failed"
	};

	cli_json_object(NULL);
	cli_json_text("test", row->trial->name);
	cli_json_size("min_size", row->first ? row->first : SIZE_MAX);
	cli_json_size("max_size", row->first ? row->last : SIZE_MAX);
	cli_json_text("path", *row->path.text ? row->path.text : NULL);
	cli_json_text("reason", hmem_reason_name(row->path.reason));
	cli_json_text("verdict", verdicts[verdict]);
	cli_json_text("why", why);
	cli_json_text("cure", cure);
	cli_json_end();
}

static void print_row(const struct row *row, enum verdict verdict, const char *why,
		      const char *cure)
{
	static const char *const verdicts[] = {
		[PASSED] = "ok", [SKIPPED] = "skipped: ", [FAILED] = "FAILED"
	};
	char sizes[2 * sizeof(struct cli_size_text) + 8] = "-";
	char outcome[128];

	if (!report.link->prints)
		return;
	if (report.link->options->json) {
		print_row_as_json(row, verdict, why, cure);
		return;
	}
	if (row->first)
		snprintf(sizes, sizeof(sizes), "%s%s%s", cli_size_text(row->first).text,
			 row->last > row->first ? " to " : "",
			 row->last > row->first ? cli_size_text(row->last).text : "");
	snprintf(outcome, sizeof(outcome), "%s%s", verdicts[verdict],
		 verdict == SKIPPED ? why : "");
	printf(ROW, row->trial->name, sizes, *row->path.text ? row->path.text : "-", outcome);
}

static void print_passed(void)
{
	const enum fi_hook_hmem_reason reason = report.passed.path.reason;

	if (report.passed.first)
		print_row(&report.passed, PASSED, reason ? hmem_reason_text(reason) : NULL,
			  report.cures[reason]);
	report.passed.first = 0;
}

static const char *find_cure(const struct cli_trial *trial)
{
	const struct cli_channel *channel = report.link->channel;

	/* A partner that has been killed says nothing about the setup. */
	if (channel->ended && !*channel->partners_failure)
		return NULL;
	if (trial == trials)
		return "no GPU memory is involved, so check the network, the firewall, --provider "
		       "and --domain, and that both sides have the same libfabric";
	if (report.goes_direct)
		return "if --mode stage passes, run jobs with " HMEM_SETTING_PREFIX "MODE=stage";
	if (cli_settings().peer)
		return "try " HMEM_SETTING_PREFIX "PEER_ENGINES=none, and then leaving out --peer";
	return "host messages passed, so try " HMEM_SETTING_PREFIX
	       "CPU_COPY=off, and then another --provider";
}

static const char *report_failure(const char *cause)
{
	const char *cure;

	if (!report.trying.trial)
		return NULL;
	cure = find_cure(report.trying.trial);
	print_passed();
	print_row(&report.trying, FAILED, cause, cure);
	return cure;
}

static void note_pass(const struct cli_link *link, size_t size, const struct cli_path *path)
{
	struct row *passed = &report.passed;

	if (strcmp(path->text, passed->path.text) != 0 || path->reason != passed->path.reason)
		print_passed();
	*passed = (struct row){ report.trying.trial, passed->first ? passed->first : size, size,
				*path };
	report.reasons |= 1U << path->reason;
	/* That a NIC refuses pool or managed memory is no fault of the site's. */
	if (report.trying.trial->from == CLI_DEVICE)
		report.cures[path->reason] = cli_advise(link->info, path->reason);
}

/* Returns the first of `threshold` and its two neighbours that lies between `size` and `next`. */
static size_t approach(size_t threshold, size_t size, size_t next)
{
	const size_t candidate = hmem_max(threshold - 1, size + 1);

	return threshold && threshold != SIZE_MAX && candidate <= threshold + 1 ?
		       hmem_min(candidate, next) :
		       next;
}

/* Returns the size after `size`, or 0 after the last. The leader decides for both sides. */
static size_t next_size(struct cli_link *link, size_t size, size_t largest)
{
	const struct fi_hook_hmem_rules rules = cli_domain_rules(&link->domain);
	size_t next = 1;

	if (size >= largest)
		return 0;
	while (next <= size)
		next *= 4;
	for (size_t i = 0; i < HMEM_COUNT(fixed_thresholds); i++)
		next = approach(fixed_thresholds[i], size, next);
	next = approach(link->info->tx_attr->inject_size, size, next);
	next = approach(rules.rendezvous_within_node, size, next);
	next = approach(rules.rendezvous_between_nodes, size, next);
	return hmem_min(hmem_max(cli_link_agree(link, next), size + 1), largest);
}

static void try_sizes(struct cli_trial_state *state)
{
	struct cli_link *link = state->link;

	for (size_t size = link->options->min_size; size;
	     size = next_size(link, size, state->largest)) {
		struct cli_path path;

		report.trying.first = report.trying.last = size;
		cli_pair_doing("%s, %s", state->trial->name, cli_size_text(size).text);
		path = cli_trial_run(state, size);
		note_pass(link, size, &path);
	}
	print_passed();
}

static void reopen_for(struct cli_link *link, const struct cli_trial *trial)
{
	if (link->style == trial->style && link->wants_to_block == trial->blocks)
		return;
	cli_link_close(link);
	link->style = trial->style;
	link->wants_to_block = trial->blocks;
	cli_link_open(link);
}

static bool either_side_goes_direct(struct cli_link *link)
{
	struct fi_hook_hmem_ops *hook = link->domain.hook;
	struct fi_hook_hmem_route route;

	cli_must(hook->query_runtime(hook, hmem_runtime_names[hmem_gpu_runtime(link->gpu)], &route),
		 "asking for the path");
	return !cli_link_both(link, route.path != FI_HOOK_HMEM_DIRECT);
}

static void try(struct cli_link *link, const struct cli_trial *trial)
{
	struct cli_trial_state state;
	struct cli_obstacle obstacle;

	report.trying = (struct row){ .trial = trial };
	cli_pair_doing("%s", trial->name);
	reopen_for(link, trial);
	report.goes_direct = either_side_goes_direct(link);
	obstacle = cli_trial_begin(&state, link, trial, cli_link_largest(link, DEFAULT_LARGEST));
	if (obstacle.why)
		print_row(&report.trying, SKIPPED, obstacle.why, obstacle.cure);
	else
		try_sizes(&state);
	if (obstacle.cure)
		report.target_cure = obstacle.cure;
	cli_trial_end(&state);
	cli_link_agree(link, 0);
	report.trying.trial = NULL;
}

static void print_summary(void)
{
	putchar('\n');
	for (enum fi_hook_hmem_reason reason = 1; reason < FI_HOOK_HMEM_MAX_REASONS; reason++) {
		if (!(report.reasons & 1U << reason))
			continue;
		printf("staged    %s: %s\n", hmem_reason_name(reason), hmem_reason_text(reason));
		if (report.cures[reason])
			printf("  better  %s\n", report.cures[reason]);
	}
	if (report.target_cure)
		printf("RMA       device memory cannot be a target, as in a one-sided window; %s\n",
		       report.target_cure);
}

static void check_side(struct cli_link *link)
{
	const bool prints_text = link->prints && !link->options->json;

	report.link = link;
	cli_describe_setup(link);
	if (prints_text)
		printf("\n" ROW, "test", "sizes", "path", "verdict");
	for (size_t i = 0; i < HMEM_COUNT(trials); i++)
		try(link, &trials[i]);
	if (prints_text)
		print_summary();
}

int cli_check(const struct cli_options *options)
{
	static const struct cli_job job = { check_side, report_failure, "every byte verified" };

	cli_pair_run(options, &job);
	return CLI_OK;
}
