/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sending a long tagged message. An empty message with the same tag, the envelope, takes its place
 * in the provider's matching order. The envelope's entry is taken out of the application's CQ, and
 * its count out of the application's counter.
 */
#ifndef HMEM_HOOK_PEER_RNDV_SEND_H
#define HMEM_HOOK_PEER_RNDV_SEND_H

#include "peer/conn.h"
#include "xfer/comp_queue.h"

/* Under no lock: takes a tagged send, and returns what hmem_peer_ops.post would. */
ssize_t hmem_rndv_post_send(struct hmem_ep *ep, const struct hmem_xfer *xfer,
			    const struct hmem_scan *scan);

/* Under a CQ's lock, and not the domain's: returns whether this is the entry of an envelope. */
bool hmem_envelope_complete(struct hmem_peer_domain *peers, const struct hmem_comp *comp);

/* Fails the sends whose envelopes the provider could not deliver. */
void hmem_envelopes_fail_lost(struct hmem_peer_domain *peers);

/* Frees those that are left, once the application's domain has closed. */
void hmem_envelopes_free(struct hmem_peer_domain *peers);

#endif
