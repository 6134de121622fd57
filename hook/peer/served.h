/* SPDX-License-Identifier: BSD-2-Clause */
/* The target's side of RMA: device regions, and each link's queue of accesses to them. */
#ifndef HMEM_HOOK_PEER_SERVED_H
#define HMEM_HOOK_PEER_SERVED_H

#include "peer/link.h"
#include "xfer/comp_queue.h"

void hmem_served_on_ask(struct hmem_link *link, const struct hmem_message *message);

/* For a READ, and the OFFER of a write. */
void hmem_served_on_access(struct hmem_link *link, const struct hmem_message *message);

/* Starts the link's next accesses, one after another. Returns whether there were any. */
bool hmem_served_advance(struct hmem_link *link);

/* For a failed link, once its offers and pulls have gone. */
void hmem_served_end(struct hmem_link *link);

/* Under a CQ's lock, and not the agent's: gives the entry of a served write its length. */
void hmem_served_mend_entry(struct hmem_peer_domain *agent, struct fi_cq_tagged_entry *entry);

#endif
