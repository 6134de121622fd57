/* SPDX-License-Identifier: BSD-2-Clause */
#include "xfer/chain.h"

#include "xfer/stage.h"

#define MAX_LENGTH 64

/* A longer message is better sent while the next one is being copied. */
#define MAX_MESSAGE_BYTES (128 * HMEM_KIB)

/* Whether the call is a send, or a write that only the provider can carry out. */
static bool is_plain_transmit(const struct hmem_ep *ep, const struct hmem_xfer *xfer)
{
	if (xfer->family != FI_RMA)
		return xfer->kind == HMEM_SEND;
	return xfer->kind == HMEM_WRITE && xfer->rma_iov && xfer->rma_iov_count == 1 &&
	       !hmem_may_be_served(ep, xfer->rma_iov->key);
}

bool hmem_chain_takes(const struct hmem_ep *ep, const struct hmem_xfer *xfer,
		      const struct hmem_scan *scan)
{
	const struct hmem_ep_core *core = ep->core;

	return (xfer->flags & FI_MORE || core->chained) && scan->found &&
	       is_plain_transmit(ep, xfer) && xfer->lists->count == 1 &&
	       scan->len <= MAX_MESSAGE_BYTES && !hmem_is_inject(xfer) &&
	       !(xfer->flags & (FI_FENCE | FI_TRIGGER)) &&
	       /* By the time that the provider may refuse it, its call will have returned. */
	       hmem_tx_queue_will_retry(core, xfer->kind, scan->len,
					!(xfer->flags & FI_COMPLETION) &&
						core->dirs[HMEM_TX].unsignalled_flag);
}

bool hmem_chain_is_full(const struct hmem_tx_queue *queue)
{
	return queue->chained >= MAX_LENGTH;
}

static void copy_and_post(struct hmem_queued_tx **chain, size_t length)
{
	struct hmem_copies copies = { .overlap = length > 1 };
	int errors[MAX_LENGTH] = { 0 };

	for (size_t i = 0; i < length; i++)
		hmem_stage_fill(chain[i]->ready[0]->segments, &copies, &errors[i]);
	hmem_copies_wait(&copies);
	for (size_t i = 0; i < length; i++) {
		hmem_queued_tx_fail(chain[i], -errors[i]);
		hmem_queued_tx_unchain(chain[i]);
	}
}

void hmem_chain_end(struct hmem_tx_queue *queue)
{
	struct hmem_queued_tx *chain[MAX_LENGTH];
	size_t length;

	/* Threads that add to the chain at the same time can take it past MAX_LENGTH. */
	while (queue->chained && (length = hmem_tx_queue_claim_chain(queue, chain, MAX_LENGTH)))
		copy_and_post(chain, length);
}
