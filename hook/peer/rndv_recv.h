/* SPDX-License-Identifier: BSD-2-Clause */
/* Receiving a long tagged message: pairing its envelope, which a receive has matched, with its RTS.
 */
#ifndef HMEM_HOOK_PEER_RNDV_RECV_H
#define HMEM_HOOK_PEER_RNDV_RECV_H

#include "peer/conn.h"
#include "xfer/cq.h"

/* Under no lock: takes a tagged receive or peek, and returns what hmem_peer_ops.post would. */
ssize_t hmem_rndv_post_recv(struct hmem_ep *ep, const struct hmem_xfer *xfer,
			    const struct hmem_scan *scan);

/* Under the CQ's lock, and not the domain's: takes an entry if it may be that of an envelope. */
bool hmem_rndv_take_entry(struct hmem_cq *cq, struct hmem_op *op, struct hmem_comp *comp,
			  const struct hmem_completion *completion);

void hmem_rndv_on_rts(struct hmem_conn *conn, const struct hmem_message *message);

/* Makes calls of the envelopes that readers of CQs have left in the inbox. */
void hmem_matches_collect(struct hmem_peer_domain *peers);

/* Does that, and pairs envelopes with their RTS. Returns whether it did anything. */
bool hmem_matches_advance(struct hmem_peer_domain *peers);

#endif
