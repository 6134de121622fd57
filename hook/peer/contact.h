/* SPDX-License-Identifier: BSD-2-Clause */
/* From an address in the application's AV to a link, by reading the peer's card. */
#ifndef HMEM_HOOK_PEER_CONTACT_H
#define HMEM_HOOK_PEER_CONTACT_H

#include "peer/link.h"

/* Gives a link that is up, -FI_EAGAIN until there is one, or a logged refusal. */
int hmem_contact_link(struct hmem_peer_ep *member, fi_addr_t address, struct hmem_link **link);

/*
 * The same for a message, which has another way to go: gives HMEM_OVERDUE in place of -FI_EAGAIN
 * once the peer has been silent for too long. Sets `endpoint` as for an offer.
 */
#define HMEM_OVERDUE 1
int hmem_contact_link_soon(struct hmem_peer_ep *member, fi_addr_t address, struct hmem_link **link,
			   uint64_t *endpoint);

void hmem_contact_forget(struct hmem_peer_ep *member, fi_addr_t address);
void hmem_contacts_forget(struct hmem_peer_ep *member);

#endif
