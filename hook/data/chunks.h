/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Long staged reads and writes. One becomes a few parts at a time, each an ordinary staged
 * operation, so that the copies overlap the network and the bounce memory stays small.
 *
 * The CQ's reads drive the work, and its lock guards all of it. Until the last part is posted, the
 * endpoint answers later transmits with -FI_EAGAIN, which keeps them in order.
 */
#ifndef HMEM_HOOK_DATA_CHUNKS_H
#define HMEM_HOOK_DATA_CHUNKS_H

#include <rdma/fi_rma.h>

#include "data/cq.h"
#include "endpoint.h"
#include "hmem/op.h"

#define HMEM_CHUNK_BYTES (2 * HMEM_MIB)
#define HMEM_CHUNKS_IN_FLIGHT 4

/* For a message longer than this, ask hmem_chunks_apply(). */
#define HMEM_UNCHUNKED_BYTES (HMEM_CHUNKS_IN_FLIGHT * HMEM_CHUNK_BYTES)

/* Whether it will be staged, and nobody could tell its parts from the whole. */
bool hmem_chunks_apply(struct hmem_ep *ep, const struct fi_msg_rma *msg, uint64_t flags);

/* Returns what fi_readmsg() or fi_writemsg() would. */
ssize_t hmem_chunks_start(struct hmem_ep *ep, enum hmem_kind kind, const struct fi_msg_rma *msg,
			  uint64_t flags);

/* Under the CQ's lock: finishes a part, whose entry the application never sees. */
void hmem_chunks_complete(struct hmem_op *part, const struct hmem_completion *completion);

/* Under the CQ's lock: posts what can be posted, and reports the operations that are over. */
void hmem_chunks_advance(struct hmem_cq *cq);

/* Under no CQ's lock: advances one of the domain's operations, each in turn. */
void hmem_chunks_progress(struct hmem_domain *domain);

/* Around closing an endpoint: no part may be posted on it meanwhile. */
void hmem_chunks_pause(struct hmem_ep_core *core, bool paused);

/* Closes the endpoint's operation pool, and drops what has not finished: it never will. */
void hmem_chunks_abandon(struct hmem_ep_core *core);

#endif
