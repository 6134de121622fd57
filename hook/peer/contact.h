/* SPDX-License-Identifier: BSD-2-Clause */
/* From an address in the application's AV to a connection, or to the certainty that none is needed.
 */
#ifndef HMEM_HOOK_PEER_CONTACT_H
#define HMEM_HOOK_PEER_CONTACT_H

#include "peer/conn.h"

/*
 * Each of these two gives 0 and a connection that is up, HMEM_NOT_FOR_PEERS if the call is to take
 * the usual path, -FI_EAGAIN until that is known, or a logged error.
 */

/* This is for an access with this key. */
int hmem_contact_route_key(struct hmem_peer_ep *endpoint, fi_addr_t address, uint64_t key,
			   struct hmem_conn **conn);

/* This is for a long message. It also gives the hash of the name at that address. */
int hmem_contact_route_message(struct hmem_peer_ep *endpoint, fi_addr_t address,
			       struct hmem_conn **conn, uint64_t *name_hash);

/* Forgets what is known about an address. FI_ADDR_UNSPEC means all. */
void hmem_contact_forget(struct hmem_peer_ep *endpoint, fi_addr_t address);

#endif
