/* SPDX-License-Identifier: BSD-2-Clause */
/* Tagged receives and peeks that have been given a ticket. */
#ifndef HMEM_HOOK_PEER_MATCH_H
#define HMEM_HOOK_PEER_MATCH_H

#include "peer/link.h"

/* Pairs tickets with their offers. Returns whether it did anything. */
bool hmem_matches_advance(struct hmem_peer_domain *agent);

/* Makes calls of the tickets that CQ readers have left in the inbox. */
void hmem_matches_collect(struct hmem_peer_domain *agent);

/*
 * Under no lock: the ticket of the message that a peek with this context has claimed, or 0. Some
 * providers do not repeat the CQ data when such a message is discarded.
 */
uint64_t hmem_match_claimed_ticket(struct hmem_peer_domain *agent, const void *context);

#endif
