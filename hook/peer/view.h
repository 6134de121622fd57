/* SPDX-License-Identifier: BSD-2-Clause */
/* Buffers of any kind of memory, seen as one run of bytes. Free a view with free(). */
#ifndef HMEM_HOOK_PEER_VIEW_H
#define HMEM_HOOK_PEER_VIEW_H

#include <sys/uio.h>

#include "hmem/device.h"

struct hmem_piece {
	uintptr_t addr;
	size_t len; /* This is never 0. */
	bool on_device;
	struct hmem_memory memory;
};

struct hmem_view {
	size_t len;
	size_t count;
	struct hmem_piece pieces[];
};

/* Returns an empty view with room for that many pieces, or NULL. */
struct hmem_view *hmem_view_alloc(size_t room);

/* Appends a buffer, and checks its bounds. */
int hmem_view_add(struct hmem_view *view, unsigned runtimes, uintptr_t addr, size_t len);

/* Does both of the above, for a vector. */
int hmem_view_open(unsigned runtimes, const struct iovec *iov, size_t count,
		   struct hmem_view **view);

/* Waits for the application's own copies to the buffers, as hmem_device_sync() does. */
int hmem_view_sync(struct hmem_view *view);

/* Replaces the view with one that owns a copy of its bytes. On failure it stays as it was. */
int hmem_view_snapshot(struct hmem_view **view);

/* Returns the piece with the byte at `offset`, which must exist, and how far into it that is. */
const struct hmem_piece *hmem_view_locate(const struct hmem_view *view, size_t offset,
					  size_t *within);

/* Returns the memory to pin bounce buffers for, or NULL if the view is all host memory. */
const struct hmem_memory *hmem_view_device(const struct hmem_view *view);

/*
 * Works like hmem_copy_start(), but starts nothing if `*error` is set. HMEM_TO_HOST fills `host`
 * from the view, and HMEM_TO_DEVICE fills the view.
 */
void hmem_view_start_copy(const struct hmem_view *view, enum hmem_copy_direction direction,
			  size_t offset, char *host, size_t len, struct hmem_copies *copies,
			  int *error);

/* Does the same and waits. `progress` may be NULL. */
int hmem_view_copy(const struct hmem_view *view, enum hmem_copy_direction direction, size_t offset,
		   char *host, size_t len, struct hmem_progress_cb *progress);

static inline const struct hmem_memory *hmem_piece_memory(const struct hmem_piece *piece)
{
	return piece->on_device ? &piece->memory : NULL;
}

#endif
