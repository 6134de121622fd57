/* SPDX-License-Identifier: BSD-2-Clause */
/* The functions of struct hmem_peer_ops. hook/xfer/peer_ops.h says when each is called. */
#ifndef HMEM_HOOK_PEER_PEER_H
#define HMEM_HOOK_PEER_PEER_H

#include "xfer/cq.h"
#include "xfer/ep.h"
#include "xfer/route.h"

int hmem_peer_open(struct hmem_domain *domain, const struct fi_info *info);
int hmem_peer_publish(struct hmem_peer_domain *agent);
void hmem_peer_unpublish(struct hmem_peer_domain *agent);
void hmem_peer_close(struct hmem_peer_domain *agent);
unsigned hmem_peer_copiers(const struct hmem_peer_domain *agent);
void hmem_peer_flush(struct hmem_peer_domain *agent);
void hmem_peer_drive(struct hmem_peer_domain *agent);
void hmem_peer_settle(struct hmem_peer_domain *agent);
void hmem_peer_join(struct hmem_ep *ep);
int hmem_peer_bind(struct hmem_peer_ep *member, struct fid *other, uint64_t flags);
int hmem_peer_enable(struct hmem_peer_ep *member);
void hmem_peer_pause(struct hmem_peer_ep *member, bool paused);
void hmem_peer_leave(struct hmem_peer_ep *member);
int hmem_peer_close_counter(struct hmem_peer_domain *agent, struct hmem_cntr *cntr);
void hmem_peer_forget(struct hmem_peer_domain *agent, const fi_addr_t *addresses, size_t count);
bool hmem_peer_intercept(struct hmem_peer_domain *agent, struct hmem_comp *held);
bool hmem_peer_take_ticket(struct hmem_cq *cq, struct hmem_op *op, struct hmem_comp *held,
			   const struct hmem_completion *completion);
int hmem_peer_serve(struct hmem_peer_domain *agent, const struct fi_mr_attr *attr,
		    const struct hmem_region *device, size_t device_count,
		    struct hmem_peer_mr **served);
void hmem_peer_unserve(struct hmem_peer_domain *agent, struct hmem_peer_mr *served);
void hmem_peer_note_native(struct hmem_peer_domain *agent, uint64_t key);

#endif
