/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A domain's side of the protocol. Whichever thread reads a CQ or a counter makes its progress, and
 * the domain's own thread does so when none does.
 *
 * Locks are taken in this order: `lock` or a counter's, `drain_lock`, a CQ's, and `inbox_lock`.
 * Unless a header of this folder says otherwise, its functions need `lock`.
 */
#ifndef HMEM_HOOK_PEER_DOMAIN_H
#define HMEM_HOOK_PEER_DOMAIN_H

#include <unistd.h>

#include "peer/control.h"
#include "xfer/ep.h"

/* Under FI_MR_PROV_KEY, the keys of served regions have these bits under this mask. */
#define HMEM_MARKED_KEY_MASK (UINT64_MAX << 20)
#define HMEM_MARKED_KEY_BITS 0xffe00000ULL

#define HMEM_NOTED_WRITES 1024

/* This many transfers in each direction hold bounce buffers at one time. */
#define HMEM_MOST_ACTIVE 4
/* This is enough to start one message while another ends. */
#define HMEM_MOST_ACTIVE_PER_CONN 2

/* How many transfers in one direction hold bounce buffers. */
struct hmem_activity {
	unsigned all;
	unsigned stalled; /* Their peers have stopped, and must not hold up the others. */
};

/* Counts one more transfer here and in `of_conn`, if there is room. */
static inline bool hmem_activity_admit(struct hmem_activity *activity, unsigned *of_conn)
{
	if (*of_conn == HMEM_MOST_ACTIVE_PER_CONN ||
	    activity->all >= HMEM_MOST_ACTIVE + activity->stalled)
		return false;
	activity->all++;
	(*of_conn)++;
	return true;
}

/* How peers find the control endpoint. docs/protocol.md says which provider uses which way. */
enum hmem_discovery {
	HMEM_BY_READ,
	HMEM_BY_FILE,
	HMEM_BY_NAME
};

/* One of the application's endpoints. */
struct hmem_peer_ep {
	struct hmem_peer_domain *peers;
	struct hmem_ep *ep; /* This is not an alias. */
	bool enabled;
	atomic_bool needs_early_records; /* Its receives are counted, or can be unsignalled. */
	struct hmem_cq *off_limits[2];	 /* It has raised their `off_limits`, and has references. */
	LIST_ENTRY(hmem_peer_ep) enabled_link;

	/* The domain's lock guards the rest. */
	uint64_t name_hash; /* This is 0 until its name is known. */
	struct hmem_card_file *card_file;
	bool closing;
	RB_HEAD(hmem_contact_tree, hmem_contact) contacts;
	LIST_ENTRY(hmem_peer_ep) link;
};

struct hmem_noted_write {
	uint64_t cq_data;
	size_t len;
};

struct hmem_peer_domain {
	/* These are constant. */
	struct hmem_domain *domain;
	struct hmem_counters *counters;
	enum hmem_discovery discovery;
	bool marks_keys; /* It has FI_MR_PROV_KEY. */
	uint32_t addr_format;
	uint64_t cq_data_mask;
	uint64_t message_ids; /* A token has room for this many, which is a power of two. */

	/* These may be read with no lock. */
	atomic_bool has_control; /* The control endpoint is open. */
	atomic_bool noticed_gpu;
	_Atomic int64_t file_known_at; /* By then, no peer believes that the card has no file. */
	atomic_bool has_full_card;     /* The card has `who`, so peers ask the hook itself. */
	atomic_bool has_thread;
	atomic_bool has_connected;
	atomic_bool hot;	   /* Something is expected soon, so every read makes progress. */
	_Atomic int64_t polled_at; /* This is by the coarse clock. */
	atomic_uint reads;	   /* These are the application's. Counts may be lost. */
	atomic_uint waiters;	   /* These threads are waiting for the lock. */
	atomic_size_t unmatched;   /* This many RTS are still without their envelopes. */
	atomic_size_t region_count;

	pthread_mutex_t lock; /* Guards this group, and all that it leads to. */
	struct hmem_control control;
	struct hmem_who who;
	struct hmem_card card;
	struct fid_mr *card_mr; /* This is on the application's domain. */
	int proof_fd;
	struct hmem_copiers *copiers;
	struct hmem_mailboxes *mailboxes;
	RB_HEAD(hmem_conns_by_id, hmem_conn) live_conns;
	TAILQ_HEAD(, hmem_conn) ended_conns; /* The oldest comes first. */
	size_t conn_count;
	size_t ended_count;
	TAILQ_HEAD(, hmem_conn) busy_conns;
	LIST_HEAD(, hmem_probe) probes;
	LIST_HEAD(, hmem_inbound) claims;
	LIST_HEAD(, hmem_peer_ep) endpoints;
	LIST_HEAD(, hmem_call) calls;
	TAILQ_HEAD(hmem_match_list, hmem_match) matches; /* Their RTS have yet to come. */
	RB_HEAD(hmem_served_tree, hmem_peer_mr) regions;
	uint64_t keys_issued;
	uint64_t questions; /* This counts the probes, connections and KEY_QUERY that it has begun.
			     */
	struct hmem_activity active_outbound;
	struct hmem_activity active_inbound;
	const char *hidden_because; /* If this is set, no more peers can find the domain. */
	bool gave_plain_name;
	bool gave_long_name;
	bool closing; /* It takes no new connections. */
	int64_t next_sweep;
	int64_t worked_at;

	/* Guards this group, which is used under other locks or none. Nothing is taken under it. */
	struct hmem_lock inbox_lock;
	/* This has ended connections too. It is changed under both locks, and read under either. */
	RB_HEAD(hmem_conns_by_token, hmem_conn) conns;
	RB_HEAD(hmem_suffix_tree, hmem_kept_suffix) suffixes;
	struct hmem_match_list inbox;
	RB_HEAD(hmem_envelope_tree, hmem_envelope) envelopes;
	atomic_size_t envelope_count;
	SLIST_HEAD(, hmem_envelope) lost_envelopes;
	struct hmem_noted_write noted_writes[HMEM_NOTED_WRITES]; /* This is a ring. */
	size_t first_noted_write;
	size_t noted_write_count;

	/* Is held while the protocol reads the application's CQs, and guards the list. */
	pthread_mutex_t drain_lock;
	LIST_HEAD(, hmem_peer_ep) enabled_eps;

	/* These belong to thread.c. */
	pthread_t thread;
	pid_t thread_owner; /* This is 0 if the thread is not running. */
	atomic_bool stopping;
	LIST_ENTRY(hmem_peer_domain) running_link;
};

/* These take the lock, ahead of any thread that would only make progress, and release it. */
void hmem_peers_lock(struct hmem_peer_domain *peers);
void hmem_peers_unlock(struct hmem_peer_domain *peers);

/* Returns the endpoint's AV, which a context may have through its scalable endpoint, or NULL. */
struct fid_av *hmem_peer_ep_av(const struct hmem_peer_ep *endpoint);

/* Makes sure that the endpoint has a record for each receive that needs one by now. */
void hmem_peer_ep_watch_receives(const struct hmem_peer_ep *endpoint);

/* Opens the control endpoint, unless it is open. */
int hmem_peers_open_control(struct hmem_peer_domain *peers);

/* Replaces it, while there is no connection, with one that has a new name and an empty AV. */
void hmem_peers_replace_control(struct hmem_peer_domain *peers);

/* Under no lock: tries once to complete the card, when the process has begun to use a GPU. */
void hmem_peers_notice_gpu(struct hmem_peer_domain *peers);

/* Does all that is needed to answer peers at any time, unless it has been done. */
int hmem_peers_activate(struct hmem_peer_domain *peers);

/* Does the same for a connection, and from then on watches every tagged receive. */
int hmem_peers_expect_transfers(struct hmem_peer_domain *peers);

/* Gets a buffer for a chunk, which the control endpoint can send or receive. */
int hmem_peers_get_bounce(struct hmem_peer_domain *peers, const struct hmem_memory *memory,
			  size_t len, struct hmem_bounce **bounce);

/* Gives it back and sets `*bounce` to NULL, which it may already be. */
void hmem_peers_put_bounce(struct hmem_peer_domain *peers, struct hmem_bounce **bounce);

/*
 * Returns zeroed memory for a small record of something that has already happened, where failing
 * would leave a peer waiting for ever. It waits until there is some, and needs no lock.
 */
void *hmem_alloc_nofail(size_t bytes);

/* Never returns 0, and needs no lock. */
uint64_t hmem_random(void);

static inline int64_t hmem_now_ms(void)
{
	return hmem_clock_ns(CLOCK_MONOTONIC) / 1000000;
}

#endif
