/* SPDX-License-Identifier: BSD-2-Clause */
/* The initiator's side of RMA to served regions. */
#ifndef HMEM_HOOK_PEER_ACCESS_H
#define HMEM_HOOK_PEER_ACCESS_H

#include "peer/link.h"

/* hmem_access_route() returns this, 0 for the provider, or an error. */
#define HMEM_ROUTE_SERVED 1

/* Under no lock: who serves that key of that peer. May be -FI_EAGAIN. */
int hmem_access_route(struct hmem_ep *ep, fi_addr_t peer, uint64_t key);

/* Under no lock. Returns what fi_readmsg() or fi_writemsg() would. Takes HMEM_INJECT_CALL. */
ssize_t hmem_access_start(struct hmem_ep *ep, enum hmem_kind kind, const struct fi_msg_rma *msg,
			  uint64_t flags);

/* For the OFFER that answers a READ. */
void hmem_access_on_answer(struct hmem_link *link, const struct hmem_message *message);

/* Posts the empty writes that are due, or fails them with their link. Returns whether any was. */
bool hmem_knocks_advance(struct hmem_link *link);

#endif
