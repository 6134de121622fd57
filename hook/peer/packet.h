/* SPDX-License-Identifier: BSD-2-Clause */
/* Messages and chunks on the control endpoint. What is sent to one peer keeps its order. */
#ifndef HMEM_HOOK_PEER_PACKET_H
#define HMEM_HOOK_PEER_PACKET_H

#include "peer/conn.h"
#include "peer/view.h"

/* Sends a message. After the connection has failed, only BYE is sent. */
void hmem_conn_send(struct hmem_conn *conn, const struct hmem_message *message);

/*
 * Sends `len` bytes of the slot's bounce buffer under the slot's tag, and takes the buffer. With no
 * buffer the chunk is empty, which tells the peer that it has failed. `slot->packet` is set until
 * the send is over.
 */
void hmem_send_chunk(struct hmem_conn *conn, struct hmem_slot *slot);

/* Posts the slot's bounce buffer. It comes back with the state HMEM_SLOT_LANDED, or else FAILED. */
int hmem_receive_chunk(struct hmem_conn *conn, struct hmem_slot *slot);

/* Starts the copy between the slot's buffer and its part of the view. */
void hmem_slot_start_copy(struct hmem_slot *slot, const struct hmem_view *view,
			  enum hmem_copy_direction direction);

/* Returns the slot in this state that has the lowest offset and is not being sent, or NULL. */
struct hmem_slot *hmem_slot_first(struct hmem_slot slots[HMEM_WIRE_SLOTS],
				  enum hmem_slot_state state);

/* Waits for the slot's copies, and frees its buffer, now or when the provider has finished with it.
 */
void hmem_slot_clear(struct hmem_peer_domain *peers, struct hmem_slot *slot);

/* Posts what is waiting, and returns whether it posted anything. */
bool hmem_packets_flush(struct hmem_conn *conn);

/* For a connection that has failed, drops what is waiting and cancels the receives. */
void hmem_packets_abandon(struct hmem_conn *conn);

/* Frees them all, once the control endpoint has stopped. */
void hmem_packets_free(struct hmem_conn *conn);

/* These manage the receive buffers for messages. Free them once the endpoint has stopped. */
int hmem_mailboxes_open(struct hmem_peer_domain *peers);
void hmem_mailboxes_post(struct hmem_mailboxes *mailboxes);
void hmem_mailboxes_free(struct hmem_peer_domain *peers);

#endif
