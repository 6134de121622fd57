/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/ops.h"

#include "peer/access.h"
#include "peer/peer.h"
#include "peer/rndv_recv.h"
#include "peer/rndv_send.h"
#include "peer/served.h"

static ssize_t post(struct hmem_ep *ep, const struct hmem_xfer *xfer, const struct hmem_scan *scan)
{
	if (xfer->family & (FI_RMA | FI_ATOMIC))
		return hmem_access_post(ep, xfer);
	if (xfer->family != FI_TAGGED)
		return HMEM_NOT_FOR_PEERS;
	return (xfer->kind == HMEM_RECV ? hmem_rndv_post_recv : hmem_rndv_post_send)(ep, xfer,
										     scan);
}

static bool take_entry(struct hmem_cq *cq, struct hmem_op *op, struct hmem_comp *comp,
		       const struct hmem_completion *completion)
{
	const uint64_t notification = FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA;
	struct hmem_peer_domain *peers = cq->domain->peer;

	if (!peers->has_connected)
		return false;
	if ((comp->entry.flags & notification) == notification && !comp->entry.len && !comp->error)
		hmem_served_mend_entry(peers, &comp->entry);
	return (!op && hmem_envelope_complete(peers, comp)) ||
	       hmem_rndv_take_entry(cq, op, comp, completion);
}

const struct hmem_peer_ops hmem_peer_ops = {
	.open = hmem_peer_open,
	.publish = hmem_peer_publish,
	.unpublish = hmem_peer_unpublish,
	.close = hmem_peer_close,
	.copiers = hmem_peer_copiers,
	.threshold = hmem_peer_threshold,
	.flush = hmem_peer_flush,
	.progress = hmem_peer_progress,
	.sync = hmem_peer_sync,
	.ep_open = hmem_peer_ep_open,
	.ep_bind = hmem_peer_ep_bind,
	.ep_enable = hmem_peer_ep_enable,
	.ep_pause = hmem_peer_ep_pause,
	.ep_close = hmem_peer_ep_close,
	.extend_own_name = hmem_peer_extend_own_name,
	.extend_name = hmem_peer_extend_name,
	.plain_name_len = hmem_peer_plain_name_len,
	.av_insert = hmem_peer_av_insert,
	.av_remove = hmem_peer_av_remove,
	.cntr_close = hmem_peer_cntr_close,
	.post = post,
	.take_entry = take_entry,
	.mr_open = hmem_peer_mr_open,
	.mr_close = hmem_peer_mr_close,
	.mr_note_key = hmem_peer_mr_note_key,
};
