/* SPDX-License-Identifier: BSD-2-Clause */
/* The initiator's side of reads and writes of served regions. */
#ifndef HMEM_HOOK_PEER_ACCESS_H
#define HMEM_HOOK_PEER_ACCESS_H

#include "peer/conn.h"

/* Under no lock: takes an RMA or atomic call, and returns what hmem_peer_ops.post would. */
ssize_t hmem_access_post(struct hmem_ep *ep, const struct hmem_xfer *xfer);

/* Handles the RTS that answers a READ. */
void hmem_access_on_rts(struct hmem_conn *conn, const struct hmem_message *message);

/* Posts the notifications that are due, or fails them. Returns whether there were any. */
bool hmem_access_notify(struct hmem_conn *conn);

#endif
