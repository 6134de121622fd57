/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What libfabric does in the present environment. libfabric reads its variables once
 * and opens devices as it starts, so a child process asks. Call these before any fi_ call.
 */
#ifndef HMEM_CLI_PROBE_H
#define HMEM_CLI_PROBE_H

#include <stdbool.h>
#include <stddef.h>

/* Has a child process fill in the answer. Returns false if that dies first. */
bool cli_ask_in_child(void (*ask)(void *answer), void *answer, size_t len);

/* Whether our plugin outranks the built-in hook. */
bool cli_plugin_is_picked(void);

/* Exits with the reason if it is not. */
void cli_require_plugin(void);

/* Why it might not be. The caller frees the text. */
char *cli_explain_missing_plugin(void);

/* The provider for this node's NIC, or tcp if it has none. */
const char *cli_network_provider(void);

#endif
