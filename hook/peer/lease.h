/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Whether a peer's key is served by its hook or by the provider. Applications choose their keys and
 * reuse them, and using the provider on a served key can cost the connection, so the answer must
 * never be stale. It is therefore lent for a time, and a registration that would change it waits
 * until that time is up.
 */
#ifndef HMEM_HOOK_PEER_LEASE_H
#define HMEM_HOOK_PEER_LEASE_H

#include "peer/link.h"

/* Gives the flags of the peer's TELL, or asks and gives -FI_EAGAIN. */
int hmem_lease_check(struct hmem_link *link, uint64_t key, unsigned *flags);
void hmem_lease_on_tell(struct hmem_link *link, const struct hmem_message *message);

/* Forgets the leases that ran out long ago, or all of them if the link has failed. */
void hmem_leases_sweep(struct hmem_link *link, int64_t now);

/* The target's side. */
void hmem_lease_grant(struct hmem_link *link, const struct hmem_message *ask, bool served);

/* Under no lock: waits until no peer can still believe the opposite of the key. */
void hmem_leases_outwait(struct hmem_peer_domain *agent, uint64_t key, bool served);

#endif
