/* SPDX-License-Identifier: BSD-2-Clause */
/* The connection to one other domain's hook: making it, checking it, and ending it. */
#ifndef HMEM_HOOK_PEER_CONN_H
#define HMEM_HOOK_PEER_CONN_H

#include "peer/domain.h"
#include "peer/keys.h"

/* What the outbound or the inbound half of a transfer works for. */
struct hmem_task {
	/* This is called once, when the task no longer has either. `error` is positive, or 0. */
	void (*finish)(struct hmem_task *task, int error);
	/* If it is set, the inbound half calls this when all has arrived, just before its FIN. */
	void (*landed)(struct hmem_task *task);
	struct hmem_outbound *out;
	struct hmem_inbound *in;
	/* FIN carries these from the task of a write's target to that of its initiator. */
	bool notifies;
	struct fi_rma_iov notify;
};

enum hmem_slot_state {
	HMEM_SLOT_FREE,
	HMEM_SLOT_ASKED,
	HMEM_SLOT_COPYING, /* The GPU is filling its buffer, or emptying it. */
	HMEM_SLOT_LENT,	   /* The chunk is in the sender's bounce buffer, for a copy engine. */
	HMEM_SLOT_LANDED,  /* It is in the receiver's. */
	HMEM_SLOT_FAILED
};

/* One chunk on its way, at either end. */
struct hmem_slot {
	enum hmem_slot_state state;
	size_t offset;
	size_t len;
	uint64_t tag;
	uintptr_t far_addr;
	struct hmem_bounce *bounce;
	struct hmem_packet *packet; /* This is set while the provider has the chunk. */
	struct hmem_copies copies;  /* These are between `bounce` and the view. */
	int copy_error;
};

TAILQ_HEAD(hmem_packet_list, hmem_packet);

/* Only hmem_conns_sweep() frees one, so whatever outlasts a call keeps its `secret` instead. */
struct hmem_conn {
	struct hmem_peer_domain *peers;
	uint64_t secret;     /* Messages to this side carry it. */
	uint64_t token_base; /* Envelopes to this side carry this part of it. */
	uint64_t far_secret; /* This is 0 until the peer's HELLO has come. */
	struct hmem_who far;
	struct hmem_control_addr *addr; /* It is given back soon after the end. */
	struct hmem_neighbour *neighbour;

	int error;  /* Once this is set, the next round of progress ends its work. */
	bool ended; /* That has been done. */
	bool sent_bye;
	bool is_settled; /* Its BYE has said that no envelope can come any more. */
	bool seemed_dead;
	bool busy;	     /* It is on the domain's list of those with work. */
	unsigned closed_eps; /* This counts the peer's EP_CLOSED. */
	int64_t heard_at;
	int64_t refused_at; /* This is when the provider began to say -FI_EAGAIN. */
	uint64_t last_ping;
	uint64_t last_pong;

	struct hmem_packet_list outbox;
	struct hmem_packet_list posted;
	size_t outbox_len;
	size_t sends_posted;
	uint64_t last_number; /* Accesses and chunks are numbered from this. */

	RB_HEAD(hmem_outbound_tree, hmem_outbound) outbound;
	TAILQ_HEAD(, hmem_outbound) asked_outbound; /* They have an RTR. Active ones come first. */
	unsigned active_outbound;
	RB_HEAD(hmem_inbound_tree, hmem_inbound) inbound;
	TAILQ_HEAD(, hmem_inbound) started_inbound; /* Active ones come first. */
	unsigned active_inbound;

	unsigned char *message_ids; /* This has a bit for each id that is taken, or is NULL. */
	size_t messages;
	uint64_t last_message;
	size_t early_envelopes; /* These have come ahead of their RTS. */

	struct hmem_key_set known_keys; /* The peer has been asked about these. */
	struct hmem_key_set told_keys;	/* The peer has been told about these. */
	size_t queries;
	uint64_t flush_ping; /* This is the PING that followed the latest KEY_FLUSH. */

	size_t holds;	       /* This counts this side's accesses. */
	atomic_bool contested; /* Another transmit is waiting for them. */
	TAILQ_HEAD(, hmem_access) notifications;
	TAILQ_HEAD(, hmem_request)
	requests; /* Of these, the peer's accesses, the first is served. */
	size_t request_count;

	RB_ENTRY(hmem_conn) by_token;
	RB_ENTRY(hmem_conn) by_id;
	TAILQ_ENTRY(hmem_conn) busy_link;
	TAILQ_ENTRY(hmem_conn) ended_link;
};

/* Finds the connection to that domain, or begins one. */
int hmem_conn_get(struct hmem_peer_domain *peers, const struct hmem_who *far,
		  struct hmem_conn **conn);

void hmem_conn_on_hello(struct hmem_peer_domain *peers, const struct hmem_message *message);
void hmem_conn_on_bye(struct hmem_conn *conn, const struct hmem_message *message);
void hmem_conn_on_ping(struct hmem_conn *conn, const struct hmem_message *message);
void hmem_conn_on_pong(struct hmem_conn *conn, const struct hmem_message *message);
void hmem_conn_on_ep_closed(struct hmem_conn *conn, const struct hmem_message *message);

/* These return a connection, which may have ended, or NULL. The inbox lock is enough for them. */
struct hmem_conn *hmem_conn_find(struct hmem_peer_domain *peers, uint64_t secret);
struct hmem_conn *hmem_conn_of_token(struct hmem_peer_domain *peers, uint64_t token);

/* These go through the connections that have not failed. */
struct hmem_conn *hmem_conn_first(struct hmem_peer_domain *peers);
struct hmem_conn *hmem_conn_next(struct hmem_conn *conn);

static inline bool hmem_conn_is_up(const struct hmem_conn *conn)
{
	return conn->far_secret && !conn->error;
}

/* Takes the id for a message, and gives the token for its envelope. Returns 0 if none is free. */
uint64_t hmem_conn_get_message_id(struct hmem_conn *conn, uint64_t *token);

/* Gives it back, unless the message has failed and its envelope may yet be received. */
void hmem_conn_put_message_id(struct hmem_conn *conn, uint64_t id, bool failed);

/* Sends a PING, and returns the value that `last_pong` will have once it is answered. */
uint64_t hmem_conn_ping(struct hmem_conn *conn);

/* Makes the next round of progress look at the connection. */
void hmem_conn_wake(struct hmem_conn *conn);

/* These only mark the connection, so they are safe anywhere. `error` is positive. */
void hmem_conn_fail(struct hmem_conn *conn, int error, const char *why);
void hmem_conn_reject(struct hmem_conn *conn, const char *fault);
void hmem_conn_drop(struct hmem_conn *conn); /* This one logs and sends nothing. */

void hmem_conn_send_bye(struct hmem_conn *conn);

/* Ends a connection that has failed, once its transfers have gone. */
void hmem_conn_end(struct hmem_conn *conn);

/*
 * Call this every few hundred milliseconds. It fails the connections whose peers are seen to have
 * gone, and frees what ended ones no longer need.
 */
void hmem_conns_sweep(struct hmem_peer_domain *peers, int64_t now);

/* Lets the ended connections know that the control endpoint has stopped. */
void hmem_conns_detach(struct hmem_peer_domain *peers);

/* Frees them, after that. */
void hmem_conns_free(struct hmem_peer_domain *peers);

#endif
