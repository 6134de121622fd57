/* SPDX-License-Identifier: BSD-2-Clause */
/* What check and bench say of their setup, and of the path that data took. Both sides call these.
 */
#ifndef HMEM_CLI_DESCRIBE_H
#define HMEM_CLI_DESCRIBE_H

#include "buffer.h"

/*
 * Prints the hosts, the provider, the GPUs and the path of device memory. With --json it
 * leaves the array "rows" open. Exits if that memory has no path, or if --peer has no effect.
 */
void cli_describe_setup(struct cli_link *link);

/* What the statistics of both sides show of some transfers. */
struct cli_path {
	char text[64]; /* For example "staged", "direct to staged" or "rendezvous by ipc". */
	enum fi_hook_hmem_reason reason; /* This is why either side has staged. */
	bool direct;			 /* The provider was given device memory on either side. */
	bool by_peers;
};

/* What a side has done with device memory, apart from what its statistics show. */
struct cli_role {
	bool sources;	     /* The data came from this side. */
	bool exposes_device; /* The provider may have accessed device memory for the partner. */
};

/* Returns the path since `before` was read. */
struct cli_path cli_path_since(struct cli_link *link, const struct fi_hook_hmem_stats *before,
			       struct cli_role role);

#endif
