/* SPDX-License-Identifier: BSD-2-Clause */
/* The conversation with one other agent: greeting it, sending in order, and noticing its end. */
#ifndef HMEM_HOOK_PEER_LINK_H
#define HMEM_HOOK_PEER_LINK_H

#include "peer/agent.h"

/* What an offer or a pull works for. */
struct hmem_job {
	/* Called once, when the job no longer has either. `error` is positive, or 0. */
	void (*finish)(struct hmem_job *job, int error);
	/* Optional. A pull calls it when all has arrived, and the owner does not know yet. */
	void (*landed)(struct hmem_job *job);
	struct hmem_offer *offer;
	struct hmem_pull *pull;
};

enum hmem_slot_state {
	HMEM_SLOT_FREE,
	HMEM_SLOT_ASKED,
	HMEM_SLOT_LENT,	  /* the chunk is in the owner's bounce buffer, for a copy engine */
	HMEM_SLOT_LANDED, /* it is in the puller's */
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
	struct hmem_parcel *parcel; /* while the provider has it */
};

TAILQ_HEAD(hmem_parcel_list, hmem_parcel);

/* Lives as long as its agent. */
struct hmem_link {
	struct hmem_peer_domain *agent;
	uint64_t secret;     /* in messages to us */
	uint64_t far_secret; /* 0 until its HELLO has come */
	uint64_t far_agent;
	uint64_t far_sink;
	struct hmem_name name;
	fi_addr_t address;
	struct hmem_neighbour *neighbour;

	int error;	/* once it has failed; the next turn then ends its work */
	unsigned moves; /* how often it has said MOVED */
	bool ended;
	bool said_bye;
	bool seemed_dead;
	bool busy; /* it is on the agent's list */
	int64_t heard_at;
	int64_t refused_at; /* when the provider began to say -FI_EAGAIN */

	struct hmem_parcel_list outbox;
	struct hmem_parcel_list posted;
	size_t outbox_len;
	size_t sends_posted;
	uint64_t last_number; /* for ids and tags */

	RB_HEAD(hmem_offer_tree, hmem_offer) offers;
	TAILQ_HEAD(, hmem_offer) wanted_offers; /* with a FETCH to answer; active ones first */
	unsigned active_offers;
	size_t offered_messages;
	uint64_t last_message;
	bool awaited_offers; /* since the last check, a ticket has been ahead of its offer */
	RB_HEAD(hmem_pull_tree, hmem_pull) pulls;
	TAILQ_HEAD(, hmem_pull) started_pulls; /* active ones first */
	unsigned active_pulls;
	uint64_t last_arrival; /* the id of the latest message that it has offered */
	size_t arrivals;       /* pulls of messages */

	RB_HEAD(hmem_lease_tree, hmem_key_lease) leases;
	size_t questions;
	size_t accesses; /* ours */
	TAILQ_HEAD(, hmem_access) knocks;
	TAILQ_HEAD(, hmem_request) requests; /* the peer's accesses; only the first is served */
	size_t request_count;

	RB_ENTRY(hmem_link) by_secret;
	RB_ENTRY(hmem_link) by_agent;
	TAILQ_ENTRY(hmem_link) busy_link;
};

/* Finds the link to that agent, or greets it. */
int hmem_link_reach(struct hmem_peer_domain *agent, uint64_t far_agent,
		    const struct hmem_name *name, struct hmem_link **link);
void hmem_link_on_hello(struct hmem_peer_domain *agent, const struct hmem_message *message);
void hmem_link_on_bye(struct hmem_link *link);
void hmem_link_on_moved(struct hmem_link *link, const struct hmem_message *message);

/* Only the bits of the secret that a ticket has are compared. NULL if there is none. */
struct hmem_link *hmem_link_find(struct hmem_peer_domain *agent, uint64_t secret);
struct hmem_link *hmem_link_first(struct hmem_peer_domain *agent);
struct hmem_link *hmem_link_next(struct hmem_link *link);

static inline bool hmem_link_is_up(const struct hmem_link *link)
{
	return link->far_secret && !link->error;
}

/* Makes the next turn look at the link. */
void hmem_link_wake(struct hmem_link *link);

/* These only mark the link, so they are safe anywhere. `error` is positive. */
void hmem_link_fail(struct hmem_link *link, int error, const char *why);
void hmem_link_accuse(struct hmem_link *link, const char *fault);

/* For a failed link, once its offers and pulls have gone. */
void hmem_link_end(struct hmem_link *link);

/* Every few hundred milliseconds: fails the link if its peer is seen to have gone. */
void hmem_link_check(struct hmem_link *link, int64_t now);

void hmem_link_say_bye(struct hmem_link *link);

/* Once the channel has closed and every link has ended. */
void hmem_links_free(struct hmem_peer_domain *agent);

#endif
