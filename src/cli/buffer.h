/* SPDX-License-Identifier: BSD-2-Clause */
/* Host or device memory to send from and receive into, with a copy that the CPU can examine. */
#ifndef HMEM_CLI_BUFFER_H
#define HMEM_CLI_BUFFER_H

#include "link.h"

struct cli_buffer {
	struct cli_link *link;
	bool on_device;
	char *data;
	void *desc;
	struct fid_mr *mr;
	unsigned char *mirror;
};

void cli_buffer_open(struct cli_buffer *buffer, struct cli_link *link, bool on_device, size_t len);
void cli_buffer_close(struct cli_buffer *buffer);

/* A pattern starts at `offset`. Those of two seeds less than 256 apart differ in every byte. */
void cli_buffer_fill(struct cli_buffer *buffer, size_t offset, size_t len, unsigned seed);

/* Exits, naming `what` and the first wrong byte, unless the range holds the pattern. */
void cli_buffer_verify(struct cli_buffer *buffer, size_t offset, size_t len, unsigned seed,
		       const char *what);

#endif
