/* SPDX-License-Identifier: BSD-2-Clause */
/* What check and bench print around their tables. Only the leader prints. */
#ifndef HMEM_CLI_DESCRIBE_H
#define HMEM_CLI_DESCRIBE_H

#include "buffer.h"

/* The provider, the GPU and the path of a device buffer. Exits if the buffer has no path, or if
 * --peer has no effect. */
void cli_describe_setup(const struct cli_buffer *buffer);

struct fi_hook_hmem_stats cli_read_stats(const struct cli_link *link);

/* "staged" or "rendezvous by ipc": the path that device memory has taken since `before` was read.
 */
struct cli_path_text {
	char text[96];
};

struct cli_path_text cli_path_since(const struct cli_link *link,
				    const struct fi_hook_hmem_stats *before);

void cli_describe_totals(const struct cli_link *link);

/* The message size after `size`, or 0 after the last. */
size_t cli_next_size(const struct cli_options *options, size_t size);

#endif
