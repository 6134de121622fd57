/* SPDX-License-Identifier: BSD-2-Clause */
/* The target's side of RMA: device regions, and each connection's queue of accesses to them. */
#ifndef HMEM_HOOK_PEER_SERVED_H
#define HMEM_HOOK_PEER_SERVED_H

#include "peer/conn.h"
#include "xfer/comp_queue.h"

void hmem_served_on_key_query(struct hmem_conn *conn, const struct hmem_message *message);

/* Handles a READ, or the RTS of a write. */
void hmem_served_on_access(struct hmem_conn *conn, const struct hmem_message *message);

/* Starts the connection's next accesses, one after another. Returns whether there were any. */
bool hmem_served_advance(struct hmem_conn *conn);

/* Drops those of a connection that has failed, once its transfers have gone. */
void hmem_served_end(struct hmem_conn *conn);

/* Under a CQ's lock, and not the domain's: gives the entry of a notification its length. */
void hmem_served_mend_entry(struct hmem_peer_domain *peers, struct fi_cq_tagged_entry *entry);

#endif
