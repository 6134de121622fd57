/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/ops.h"

#include "peer/peer.h"

const struct hmem_peer_ops hmem_peer_ops = {
	.open = hmem_peer_open,
	.publish = hmem_peer_publish,
	.unpublish = hmem_peer_unpublish,
	.close = hmem_peer_close,
	.copiers = hmem_peer_copiers,
	.flush = hmem_peer_flush,
	.progress = hmem_peer_drive,
	.sync = hmem_peer_settle,
	.ep_open = hmem_peer_join,
	.ep_bind = hmem_peer_bind,
	.ep_enable = hmem_peer_enable,
	.ep_pause = hmem_peer_pause,
	.ep_close = hmem_peer_leave,
	.cntr_close = hmem_peer_close_counter,
	.av_remove = hmem_peer_forget,
	.take_entry = hmem_peer_intercept,
	.take_rndv = hmem_peer_take_ticket,
	.mr_open = hmem_peer_serve,
	.mr_close = hmem_peer_unserve,
	.mr_note_key = hmem_peer_note_native,
};
