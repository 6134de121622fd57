/* SPDX-License-Identifier: BSD-2-Clause */
/* All that is posted on the channel: messages, and chunks of data. Sends keep their order. */
#ifndef HMEM_HOOK_PEER_PARCEL_H
#define HMEM_HOOK_PEER_PARCEL_H

#include "peer/link.h"

/* A message to the link's peer. After the link has failed, only BYE is sent. */
void hmem_say(struct hmem_link *link, const struct hmem_message *message);

/*
 * Sends `len` bytes of the slot's bounce buffer under the slot's tag, and takes the buffer. With no
 * buffer, the chunk is empty: the puller then knows that it has failed. `slot->parcel` is set until
 * the send is over.
 */
void hmem_send_chunk(struct hmem_link *link, struct hmem_slot *slot);

/* Posts the slot's bounce buffer. It comes back with the state HMEM_SLOT_LANDED, or else FAILED. */
int hmem_receive_chunk(struct hmem_link *link, struct hmem_slot *slot);

/* Frees the slot's buffer, now or when the provider has finished with it. */
void hmem_slot_clear(struct hmem_peer_domain *agent, struct hmem_slot *slot);

/* Posts what is waiting. Returns whether it posted anything. */
bool hmem_parcels_flush(struct hmem_link *link);

/* For a failed link: drops what is waiting, and cancels the receives. */
void hmem_parcels_abandon(struct hmem_link *link);

/* Once the channel has closed. */
void hmem_parcels_free(struct hmem_link *link);

/* The receive buffers for messages. Free `agent->mailboxes` once the channel has closed. */
int hmem_mailboxes_open(struct hmem_peer_domain *agent);

/* Passes each message that has come to `deliver`. Returns whether anything happened. */
bool hmem_parcels_poll(struct hmem_peer_domain *agent,
		       void (*deliver)(struct hmem_peer_domain *agent, const char *bytes,
				       size_t len));

#endif
