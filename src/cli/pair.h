/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Running the two sides of check or bench: as this process and a child, as two ranks, or as two
 * commands with --listen and --connect. Whatever ends one side ends the other, with the same cause.
 */
#ifndef HMEM_CLI_PAIR_H
#define HMEM_CLI_PAIR_H

#include "link.h"

/* What a command does with the pair. */
struct cli_job {
	/* Runs on both sides with an open link, and leaves it open. */
	void (*side)(struct cli_link *link);
	/*
	 * If this is set, it is called before the failure is printed, on any thread, with the main
	 * one in any state. It finishes the current row of the output and returns a cure, or NULL.
	 */
	const char *(*on_failure)(const char *cause);
	const char *verdict; /* This follows PASS. */
};

/* Sets up the hook and runs the job. It returns only if both sides succeed. */
void cli_pair_run(const struct cli_options *options, const struct cli_job *job);

/* Names what both sides are doing, for the message if that fails. "" is for nothing. */
__attribute__((format(printf, 1, 2))) void cli_pair_doing(const char *format, ...);

/* Returns the name of the leader's host, or of its partner's. */
const char *cli_pair_host(bool leader);

#endif
