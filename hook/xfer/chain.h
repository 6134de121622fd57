/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Chains of staged transmits. FI_MORE promises that another call follows at once, so a transmit
 * with that flag waits in the queue (tx_queue.h) with its data still on the device. When the chain
 * ends, all of its copies are made together, and its transmits are posted in their order.
 *
 * A domain has one chain, and any poll ends it. So does a call on an endpoint that has transmits in
 * the chain, if that call has no FI_MORE, cannot join the chain, or fails. Call these functions
 * under no lock.
 */
#ifndef HMEM_HOOK_XFER_CHAIN_H
#define HMEM_HOOK_XFER_CHAIN_H

#include "xfer/ep.h"

/* Whether the call is to start the chain or to join it, provided that it is staged. */
bool hmem_chain_takes(const struct hmem_ep *ep, const struct hmem_xfer *xfer,
		      const struct hmem_scan *scan);

/* Whether the chain must end even if its last call had FI_MORE. */
bool hmem_chain_is_full(const struct hmem_tx_queue *queue);

/* Copies and posts the chain, if there is one. Failures become error entries. */
void hmem_chain_end(struct hmem_tx_queue *queue);

#endif
