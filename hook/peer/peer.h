/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Cooperation between hooks, under the PEER setting: all that the rest of the hook needs of it.
 * docs/peers.md has the design. With it off, a domain has no agent, an endpoint is no member, and
 * none of these is called.
 *
 * Unless stated, call them under no lock.
 */
#ifndef HMEM_HOOK_PEER_PEER_H
#define HMEM_HOOK_PEER_PEER_H

#include "data/cq.h"
#include "endpoint.h"
#include "hmem/op.h"

struct hmem_peer_mr;

/* Before the inner domain opens. Sets either its `agent`, or its `peer_obstacle`. */
int hmem_peer_open(struct hmem_domain *domain, const struct fi_info *info);

/* The hook's remote-access MRs, which would keep the inner domain from closing. */
int hmem_peer_publish(struct hmem_peer_domain *agent);
void hmem_peer_unpublish(struct hmem_peer_domain *agent);

/* Waits up to a second for peers to hear the last of us. */
void hmem_peer_close(struct hmem_peer_domain *agent);

unsigned hmem_peer_copiers(const struct hmem_peer_domain *agent);
void hmem_peer_flush(struct hmem_peer_domain *agent);

/* For every read of a CQ or counter. */
void hmem_peer_drive(struct hmem_peer_domain *agent);

/*
 * Between reading a provider's counter and draining its CQs, under the counter's lock. Waits for
 * our thread, which may be between the provider's count and its entry.
 */
void hmem_peer_settle(struct hmem_peer_domain *agent);

/* For a new endpoint or alias: gives it the cooperating transfer calls. */
void hmem_peer_join(struct hmem_ep *ep);

/* Before the provider is asked to bind. May refuse. */
int hmem_peer_bind(struct hmem_peer_ep *member, struct fid *other, uint64_t flags);

/* Enables the inner endpoint. */
int hmem_peer_enable(struct hmem_peer_ep *member);

/* Around closing the inner endpoint. If that succeeds, leave instead of resuming. */
void hmem_peer_pause(struct hmem_peer_ep *member, bool paused);
void hmem_peer_leave(struct hmem_peer_ep *member);

/* Closes the inner counter. A shared receive's call can outlive the endpoint that it came to. */
int hmem_peer_close_counter(struct hmem_peer_domain *agent, struct hmem_cntr *cntr);

/* These addresses may come to mean other peers. */
void hmem_peer_forget(struct hmem_peer_domain *agent, const fi_addr_t *addresses, size_t count);

/* Under the CQ's lock, for an entry with no record. Returns true if it was the agent's own. */
bool hmem_peer_intercept(struct hmem_peer_domain *agent, struct hmem_comp *held);

/*
 * Under the CQ's lock, for a record with HMEM_OP_MAY_RNDV. If a ticket has come, takes the entry,
 * completes the record and returns true.
 */
bool hmem_peer_take_ticket(struct hmem_cq *cq, struct hmem_op *op, struct hmem_comp *held,
			   const struct hmem_completion *completion);

/* Serves the memory of `attr`, whose device segments are `device`, until hmem_peer_unserve(). */
int hmem_peer_serve(struct hmem_peer_domain *agent, const struct fi_mr_attr *attr,
		    const struct hmem_region *device, size_t device_count,
		    struct hmem_peer_mr **served);
void hmem_peer_unserve(struct hmem_peer_domain *agent, struct hmem_peer_mr *served);

/* For every other registration with remote access, before the application learns of it. */
void hmem_peer_note_native(struct hmem_peer_domain *agent, uint64_t key);

#endif
