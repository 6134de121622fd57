/* SPDX-License-Identifier: BSD-2-Clause */
/* Host or device memory to send from and receive into, with a copy that the CPU can examine. */
#ifndef HMEM_CLI_BUFFER_H
#define HMEM_CLI_BUFFER_H

#include "link.h"

enum cli_memory {
	CLI_HOST,
	CLI_DEVICE,
	CLI_POOL,
	CLI_MANAGED,
	CLI_PINNED,
	CLI_VIRTUAL /* Its first border between mappings comes after a few bytes. */
};

struct cli_buffer {
	struct cli_link *link;
	enum cli_memory memory;
	char *data;
	size_t len;
	void *desc;
	struct fid_mr *local_mr;
	struct fid_mr *remote_mr;
	unsigned char *mirror;
	struct fi_rma_iov twin; /* This is the partner's buffer, once that is exposed. */
};

/* Returns false, with nothing to close, if the runtime has no such allocator. */
bool cli_buffer_open(struct cli_buffer *buffer, struct cli_link *link, enum cli_memory memory,
		     size_t len);
void cli_buffer_close(struct cli_buffer *buffer);

/*
 * Both sides call this, and the one that is not the leader registers its buffer as a target. It
 * returns false if the hook cannot make that memory one.
 */
bool cli_buffer_expose(struct cli_buffer *buffer);

/* Returns the path that a send of the whole buffer would take. */
enum fi_hook_hmem_path cli_buffer_path(const struct cli_buffer *buffer);

/* Adds a part of the buffer to a transfer. Its target is the same part of the twin. */
void cli_buffer_add(const struct cli_buffer *buffer, size_t offset, size_t len,
		    struct cli_transfer *transfer);

/* Posts one part of the buffer. */
void cli_buffer_post(const struct cli_buffer *buffer, enum cli_call call, size_t offset,
		     size_t len);

/*
 * Fills the range from one long pattern, in which `seed` is the position to start from. Any two
 * seeds below 256 give different first bytes.
 */
void cli_buffer_fill(struct cli_buffer *buffer, size_t offset, size_t len, size_t seed);

/* Exits, naming `what` and the first wrong byte, unless the range holds the pattern. */
void cli_buffer_verify(struct cli_buffer *buffer, size_t offset, size_t len, size_t seed,
		       const char *what);

#endif
