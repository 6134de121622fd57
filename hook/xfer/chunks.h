/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Long staged reads and writes. One becomes a few chunks at a time, each with a record of its own,
 * so that the copies overlap the network and the bounce memory stays small. The transmit queue
 * (tx_queue.h) decides when more are posted, and keeps later transmits in order.
 */
#ifndef HMEM_HOOK_XFER_CHUNKS_H
#define HMEM_HOOK_XFER_CHUNKS_H

#include "xfer/ep.h"

#define HMEM_CHUNK_BYTES (2 * HMEM_MIB)
#define HMEM_MAX_UNCHUNKED_BYTES (HMEM_CHUNKS_IN_FLIGHT * HMEM_CHUNK_BYTES)

/* Returns the reason to stage a long call in chunks, or 0 if it goes direct or must stay whole. */
enum fi_hook_hmem_reason hmem_chunks_reason(struct hmem_ep_core *core,
					    const struct hmem_xfer *xfer);

/* Posts the first chunks and queues the rest. Returns what the application is to get. */
ssize_t hmem_chunks_start(struct hmem_ep_core *core, const struct hmem_xfer *xfer,
			  const struct hmem_scan *scan, enum fi_hook_hmem_reason reason);

/*
 * Whether the operation of a referenced chunk has failed. Once the error count has risen, the
 * application may have reused the buffer, so nothing more may be copied to it.
 */
static inline bool hmem_chunk_is_unwanted(const struct hmem_op *chunk)
{
	return chunk->whole->error != 0;
}

/*
 * Completes a chunk, under the CQ's lock. If it is the last, `comp` becomes the completion of the
 * whole operation, which so keeps its place among the entries.
 */
enum hmem_outcome hmem_chunk_complete(struct hmem_op *chunk,
				      const struct hmem_completion *completion,
				      struct hmem_comp *comp);

#endif
