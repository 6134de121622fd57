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
	size_t len;
	struct fi_rma_iov twin; /* the other side's buffer, once both are exposed */
};

void cli_buffer_open(struct cli_buffer *buffer, struct cli_link *link, bool on_device, size_t len);
void cli_buffer_close(struct cli_buffer *buffer);

/* Lets the other side, which does the same with its own, write and read a device buffer. */
void cli_buffer_expose(struct cli_buffer *buffer);
struct fi_rma_iov cli_buffer_target(const struct cli_buffer *buffer, size_t offset, size_t len);

/* A pattern starts at `offset`. Those of two seeds less than 256 apart differ in every byte. */
void cli_buffer_fill(struct cli_buffer *buffer, size_t offset, size_t len, unsigned seed);

/* Exits, naming `what` and the first wrong byte, unless the range holds the pattern. */
void cli_buffer_verify(struct cli_buffer *buffer, size_t offset, size_t len, unsigned seed,
		       const char *what);

#endif
