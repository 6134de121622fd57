/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The agent's own operations on the application's endpoints: reading a card, and sending a ticket.
 * Their entries are taken out of the application's CQ, and their counts out of its counter.
 */
#ifndef HMEM_HOOK_PEER_ERRAND_H
#define HMEM_HOOK_PEER_ERRAND_H

#include "peer/agent.h"
#include "xfer/comp_queue.h"

/* The start of a block from malloc(). Its address is the operation's context. */
struct hmem_errand {
	struct fi_context2 context;
	struct hmem_cntr_adjust *tally;
	struct hmem_link *link; /* for a ticket, with its offer's id */
	uint64_t offer;

	/* Guarded by the inbox lock. */
	bool done;
	bool unwatched;
	int error; /* positive */
	RB_ENTRY(hmem_errand) node;
	SLIST_ENTRY(hmem_errand) lost_link;
};

/* Before the post. */
void hmem_errand_begin(struct hmem_peer_ep *member, enum hmem_kind kind,
		       struct hmem_errand *errand);

/* If the provider refuses the post. Frees it. */
void hmem_errand_abort(struct hmem_peer_domain *agent, struct hmem_errand *errand);

/* Once true, `error` is final. */
bool hmem_errand_is_done(struct hmem_peer_domain *agent, const struct hmem_errand *errand);

/* Frees it, now or when it completes. A ticket that fails goes to hmem_errand_take_lost(). */
void hmem_errand_let_go(struct hmem_peer_domain *agent, struct hmem_errand *errand);

/* NULL if there is none. The caller frees it. */
struct hmem_errand *hmem_errand_take_lost(struct hmem_peer_domain *agent);

/* Under a CQ's lock, and not the agent's. Returns whether the entry was an errand's. */
bool hmem_errand_complete(struct hmem_peer_domain *agent, const struct hmem_comp *held);

/* Once the inner domain has closed. */
void hmem_errands_free(struct hmem_peer_domain *agent);

#endif
