/* SPDX-License-Identifier: BSD-2-Clause */
/* The functions of struct hmem_peer_ops. hook/xfer/peer_ops.h says when each is called. */
#ifndef HMEM_HOOK_PEER_PEER_H
#define HMEM_HOOK_PEER_PEER_H

#include "xfer/cq.h"
#include "xfer/ep.h"

int hmem_peer_open(struct hmem_domain *domain, const struct fi_info *info);
int hmem_peer_publish(struct hmem_peer_domain *peers);
void hmem_peer_unpublish(struct hmem_peer_domain *peers);
void hmem_peer_close(struct hmem_peer_domain *peers);
unsigned hmem_peer_copiers(struct hmem_peer_domain *peers);
size_t hmem_peer_threshold(struct hmem_peer_domain *peers, bool within_node);
void hmem_peer_flush(struct hmem_peer_domain *peers);
void hmem_peer_progress(struct hmem_peer_domain *peers);
void hmem_peer_sync(struct hmem_peer_domain *peers);
void hmem_peer_ep_open(struct hmem_ep *ep);
int hmem_peer_ep_bind(struct hmem_peer_ep *endpoint, struct fid *other, uint64_t flags);
int hmem_peer_ep_enable(struct hmem_peer_ep *endpoint);
void hmem_peer_ep_pause(struct hmem_peer_ep *endpoint, bool paused);
void hmem_peer_ep_close(struct hmem_peer_ep *endpoint);
void hmem_peer_extend_own_name(struct hmem_peer_ep *endpoint, const struct hmem_name_buffer *name);
void hmem_peer_extend_name(struct hmem_peer_domain *peers, const struct fid_av *av,
			   fi_addr_t address, const struct hmem_name_buffer *name);
size_t hmem_peer_plain_name_len(const struct hmem_peer_domain *peers, const char *name, size_t len);
int hmem_peer_av_insert(struct hmem_peer_domain *peers, const struct fi_ops_av *inner,
			const struct hmem_av_insert *call);
void hmem_peer_av_remove(struct hmem_peer_domain *peers, const struct fid_av *av,
			 fi_addr_t address);
int hmem_peer_cntr_close(struct hmem_peer_domain *peers, struct hmem_cntr *cntr);
int hmem_peer_mr_open(struct hmem_peer_domain *peers, const struct hmem_served_attr *region,
		      struct hmem_peer_mr **opened, uint64_t *key);
void hmem_peer_mr_close(struct hmem_peer_domain *peers, struct hmem_peer_mr *served);
void hmem_peer_mr_note_key(struct hmem_peer_domain *peers, uint64_t key);

#endif
