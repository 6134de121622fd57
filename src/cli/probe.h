/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Which hmem hook libfabric picks in the present environment. libfabric reads its variables once
 * and opens devices as it starts, so a child process asks. Call these before any fi_ call.
 */
#ifndef HMEM_CLI_PROBE_H
#define HMEM_CLI_PROBE_H

#include <stdbool.h>

bool cli_plugin_is_picked(void);

/* Exits with the reason if it is not. */
void cli_require_plugin(void);

/* Why it might not be. The caller frees the text. */
char *cli_explain_missing_plugin(void);

#endif
