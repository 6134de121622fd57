/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The half of a transfer that gets the bytes of an RTS into a view. It uses a copy engine if one
 * can serve, and otherwise asks for chunks. It always ends with FIN.
 */
#ifndef HMEM_HOOK_PEER_INBOUND_H
#define HMEM_HOOK_PEER_INBOUND_H

#include "peer/conn.h"
#include "peer/view.h"

struct hmem_inbound {
	uint64_t id;
	struct hmem_conn *conn;
	struct hmem_task *task; /* This is NULL for a message that no receive has matched. */

	/* These come from the RTS. */
	bool has_rts;
	unsigned flags;
	size_t rts_len;
	uint64_t cq_data;
	uint64_t tag;
	uint64_t endpoint;
	struct hmem_far_memory far;
	char *bytes; /* These are owned. */

	int error;		/* This is set if it failed before it had a task. */
	const void *claimed_by; /* This is the context of a peek that has claimed it. */

	const struct hmem_view *view; /* This is NULL until it is started. */
	size_t len;		      /* This is no more than fits. */
	size_t asked;
	size_t landed;
	bool queued;
	bool active;   /* It may hold bounce buffers. */
	bool borrowed; /* An engine has read memory that the owner may have let go of. */
	bool sent_fin;
	bool by_provider; /* An engine has failed. */
	struct hmem_slot slots[HMEM_WIRE_SLOTS];
	RB_ENTRY(hmem_inbound) node;
	TAILQ_ENTRY(hmem_inbound) queue_link;
	LIST_ENTRY(hmem_inbound) claim_link;
};

/* Returns NULL if there is none. */
struct hmem_inbound *hmem_inbound_find(struct hmem_conn *conn, uint64_t id);

/* The id must be new. `task` may be NULL. */
struct hmem_inbound *hmem_inbound_create(struct hmem_conn *conn, uint64_t id,
					 struct hmem_task *task);

/* These two come in either order. The second may finish the task before it returns. */
void hmem_inbound_accept(struct hmem_inbound *in, const struct hmem_message *message);
void hmem_inbound_start(struct hmem_inbound *in, const struct hmem_view *view,
			struct hmem_task *task);

/* Sends FIN with that error, which may be 0, and frees the transfer. Its task is not told. */
void hmem_inbound_cancel(struct hmem_inbound *in, int error);

void hmem_inbound_on_chunk_ready(struct hmem_conn *conn, const struct hmem_message *message);
void hmem_inbound_on_fin_ack(struct hmem_conn *conn, const struct hmem_message *message);
void hmem_inbound_on_abort(struct hmem_conn *conn, const struct hmem_message *message);

/* Makes at most one long copy for each active transfer, and returns whether it did anything. */
bool hmem_inbound_advance(struct hmem_conn *conn);

/*
 * Fails the unmatched messages that went to an endpoint which has closed, or all of them if the
 * domain has none left. They stay, for their envelopes to find.
 */
void hmem_inbound_spoil(struct hmem_conn *conn, uint64_t endpoint);

/* Fails the transfers of a connection that has failed. Unmatched messages stay likewise. */
void hmem_inbound_end(struct hmem_conn *conn);

/* Frees those that have stayed. */
void hmem_inbound_free(struct hmem_conn *conn);

#endif
