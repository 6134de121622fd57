/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A domain's side of the protocol. Work is done in turns, by whichever thread reads a CQ or a
 * counter, or else by the agent's own.
 *
 * Locks, outermost first: `lock` or a counter's; `tending`; a CQ's; `inbox_lock`. Unless a header
 * of this folder says otherwise, its functions need `lock`.
 */
#ifndef HMEM_HOOK_PEER_AGENT_H
#define HMEM_HOOK_PEER_AGENT_H

#include <unistd.h>

#include "peer/card.h"
#include "peer/channel.h"
#include "xfer/ep.h"

#define HMEM_LEASE_BUCKETS 1024
#define HMEM_NOTED_WRITES 1024

/* Of the offers, and of the pulls, that hold bounce buffers at one time. */
#define HMEM_MOST_ACTIVE 4
/* Enough to start one message while another ends. */
#define HMEM_MOST_ACTIVE_PER_LINK 2

/* How many offers, or pulls, hold bounce buffers. */
struct hmem_activity {
	unsigned all;
	unsigned stalled; /* with peers that have stopped, and must not hold up the others */
};

/* Counts one more here and in `of_link`, if there is room. */
static inline bool hmem_activity_admit(struct hmem_activity *activity, unsigned *of_link)
{
	if (*of_link == HMEM_MOST_ACTIVE_PER_LINK ||
	    activity->all >= HMEM_MOST_ACTIVE + activity->stalled)
		return false;
	activity->all++;
	(*of_link)++;
	return true;
}

/* An endpoint of the application's. */
struct hmem_peer_ep {
	struct hmem_peer_domain *agent;
	struct hmem_ep *ep; /* not an alias */
	struct fid_av *av;
	size_t card;	   /* its place in the directory */
	uint64_t endpoint; /* the hash of its name, as on a card */
	bool enabled;
	struct hmem_cq *off_limits[2]; /* referenced; CQs whose `off_limits` we have raised */

	/* Guarded by the agent's lock. */
	bool closing;
	RB_HEAD(hmem_contact_tree, hmem_contact) contacts;
	LIST_ENTRY(hmem_peer_ep) link;

	LIST_ENTRY(hmem_peer_ep) tended_link; /* while it is enabled */
};

struct hmem_noted_write {
	uint64_t cq_data;
	size_t len;
};

struct hmem_peer_domain {
	/* Constant. */
	struct hmem_domain *domain;
	struct hmem_counters *counters;
	uint64_t id;
	struct hmem_card card;
	size_t card_place;
	bool virtual_addresses;
	bool uses_directory; /* peers read that, and not `card` */
	uint32_t addr_format;
	struct fid_mr *published[2];

	atomic_bool counts_writes;
	atomic_bool hot;	 /* something is expected soon, so every read takes a turn */
	atomic_uint reads;	 /* by the application; counts may be lost */
	atomic_uint waiters;	 /* for the lock */
	atomic_size_t unmatched; /* offered messages whose tickets we have yet to see */

	pthread_mutex_t lock; /* guards this group, and all that it leads to */
	struct hmem_channel channel;
	struct hmem_copiers *copiers;
	struct hmem_mailbox *mailboxes;
	size_t idle_mailboxes;
	RB_HEAD(hmem_links_by_secret, hmem_link) links; /* ended ones too, for late tickets */
	RB_HEAD(hmem_links_by_agent, hmem_link) live_links;
	size_t link_count;
	TAILQ_HEAD(, hmem_link) busy_links;
	LIST_HEAD(, hmem_pull) claims;
	LIST_HEAD(, hmem_peer_ep) members;
	LIST_HEAD(, hmem_call) calls;
	TAILQ_HEAD(hmem_match_list, hmem_match) matches; /* whose offers have yet to come */
	RB_HEAD(hmem_served_tree, hmem_peer_mr) regions;
	struct hmem_activity active_offers;
	struct hmem_activity active_pulls;
	bool closing; /* so it takes no new links */
	int64_t next_sweep;
	int64_t worked_at;
	int64_t leased_until[HMEM_LEASE_BUCKETS][2]; /* by key, and by whether it was served */

	/* What CQ readers share with the rest. Nothing is taken under it. */
	struct hmem_lock inbox_lock;
	struct hmem_match_list inbox;
	RB_HEAD(hmem_errand_tree, hmem_errand) errands;
	atomic_size_t errand_count;
	SLIST_HEAD(, hmem_errand) lost_tickets;
	struct hmem_noted_write noted_writes[HMEM_NOTED_WRITES]; /* a ring */
	size_t first_noted_write;
	size_t noted_write_count;

	/* Held while we read the application's CQs on our own account. Guards this group. */
	pthread_mutex_t tending;
	LIST_HEAD(, hmem_peer_ep) tended;

	/* thread.c's. */
	pthread_t thread;
	pid_t thread_owner; /* 0 if it is not running */
	atomic_bool stopping;
	LIST_ENTRY(hmem_peer_domain) running_link;
};

/* Takes the lock, ahead of any thread that would only take a turn. */
void hmem_agent_enter(struct hmem_peer_domain *agent);
void hmem_agent_leave(struct hmem_peer_domain *agent);

/* Returns whether anything happened. */
bool hmem_agent_turn(struct hmem_peer_domain *agent);

/* With or without the lock: finishes what has completed on the application's CQs. */
void hmem_agent_tend(struct hmem_peer_domain *agent);

/* Needs no lock. For each use of a GPU runtime: the threads must stop before it shuts down. */
void hmem_agents_precede_at_exit(enum hmem_runtime_id runtime);

/* Under no lock. */
int hmem_agent_start_thread(struct hmem_peer_domain *agent);
void hmem_agent_stop_thread(struct hmem_peer_domain *agent);

int hmem_agent_get_bounce(struct hmem_peer_domain *agent, const struct hmem_memory *memory,
			  size_t len, struct hmem_bounce **bounce);

/* Sets `*bounce` to NULL, which it may already be. */
void hmem_agent_put_bounce(struct hmem_peer_domain *agent, struct hmem_bounce **bounce);

/*
 * Zeroed memory for a small record of something that has already happened, where failing would
 * leave a peer waiting for ever. Waits until there is some. Needs no lock.
 */
void *hmem_insist_on(size_t bytes);

/* An empty buffer with an address, as some providers want one. */
extern const struct iovec hmem_nothing;

/* Never 0. Needs no lock. */
uint64_t hmem_random(void);

static inline int64_t hmem_now_ms(void)
{
	return hmem_clock_ns(CLOCK_MONOTONIC) / 1000000;
}

#endif
