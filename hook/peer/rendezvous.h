/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Long tagged messages. An empty message with the same tag takes the place of each in the
 * provider's matching order, and its remote CQ data is a ticket for the offer.
 */
#ifndef HMEM_HOOK_PEER_RENDEZVOUS_H
#define HMEM_HOOK_PEER_RENDEZVOUS_H

#include "peer/contact.h"

/* Shorter messages are over before the two round trips would be. */
#define HMEM_RENDEZVOUS_BYTES (256 * HMEM_KIB)

/*
 * Under no lock. Returns what fi_tsendmsg() would, or HMEM_OVERDUE if the peer's hook is slow to
 * answer and nothing was sent. Takes HMEM_INJECT_CALL for an empty message.
 */
ssize_t hmem_rendezvous_send(struct hmem_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags);

/* Fails the sends whose tickets the provider could not deliver. */
void hmem_rendezvous_fail_lost(struct hmem_peer_domain *agent);

void hmem_rendezvous_on_offer(struct hmem_link *link, const struct hmem_message *message);

#endif
