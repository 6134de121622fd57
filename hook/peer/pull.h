/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The other half: getting an offer's bytes into a view, by a copy engine if one can, and else in
 * chunks through the provider. Every pull ends with DONE.
 */
#ifndef HMEM_HOOK_PEER_PULL_H
#define HMEM_HOOK_PEER_PULL_H

#include "peer/link.h"
#include "peer/view.h"

struct hmem_pull {
	uint64_t id;
	struct hmem_link *link;
	struct hmem_job *job; /* NULL for a message that no receive has matched */

	/* What was offered. */
	bool offered;
	unsigned flags; /* enum hmem_wire_flags */
	size_t offered_len;
	uint64_t cq_data;
	uint64_t tag;
	uint64_t endpoint;
	struct hmem_far_memory far;
	char *bytes;		/* owned */
	int error;		/* why it was withdrawn, if that was before it had a job */
	const void *claimed_by; /* the context of a peek that has claimed it */

	const struct hmem_view *view; /* NULL until it is started */
	size_t len;		      /* no more than fits */

	size_t asked;
	size_t landed;
	bool queued;
	bool active;   /* it may hold bounce buffers */
	bool borrowed; /* an engine has read memory that the owner may have let go of */
	bool said_done;
	bool by_provider; /* an engine has failed */
	struct hmem_slot slots[HMEM_WIRE_SLOTS];
	RB_ENTRY(hmem_pull) node;
	TAILQ_ENTRY(hmem_pull) queue_link;
	LIST_ENTRY(hmem_pull) claim_link;
};

/* NULL if there is none. */
struct hmem_pull *hmem_pull_find(struct hmem_link *link, uint64_t id);

/* The id must be new. `job` may be NULL. */
struct hmem_pull *hmem_pull_create(struct hmem_link *link, uint64_t id, struct hmem_job *job);

/* These two come in either order. The second may finish the job before it returns. */
void hmem_pull_accept(struct hmem_pull *pull, const struct hmem_message *offer);
void hmem_pull_start(struct hmem_pull *pull, const struct hmem_view *view, struct hmem_job *job);

/* Says DONE with that error, which may be 0, and frees the pull. Its job is not told. */
void hmem_pull_cancel(struct hmem_pull *pull, int error);

void hmem_pull_on_ready(struct hmem_link *link, const struct hmem_message *message);
void hmem_pull_on_confirm(struct hmem_link *link, const struct hmem_message *message);
void hmem_pull_on_withdraw(struct hmem_link *link, const struct hmem_message *message);

/* Makes at most one long copy for each active pull. Returns whether it did anything. */
bool hmem_pulls_advance(struct hmem_link *link);

/*
 * Fails the unmatched messages that went to an endpoint that has closed, or all of them if the
 * agent has none left. They stay, for their tickets to find.
 */
void hmem_pulls_spoil(struct hmem_link *link, uint64_t endpoint);

/* For a failed link. */
void hmem_pulls_end(struct hmem_link *link);

/* Frees the spoilt ones. */
void hmem_pulls_free(struct hmem_link *link);

#endif
