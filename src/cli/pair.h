/* SPDX-License-Identifier: BSD-2-Clause */
/* Running the two sides of a test, each in a process. */
#ifndef HMEM_CLI_PAIR_H
#define HMEM_CLI_PAIR_H

#include "link.h"

/* Sets up the hook and runs `side` on both ends of a link. Returns only if both succeed. */
void cli_pair_run(const struct cli_options *options, void (*side)(struct cli_link *link));

#endif
