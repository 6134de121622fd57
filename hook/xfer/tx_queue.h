/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Staged transmits that the hook has accepted, and that the provider does not yet have in full.
 * There are three sorts: one that the provider refused with -FI_EAGAIN after its data had been
 * copied, a long read or write that goes in chunks (chunks.h), and one of a chain (chain.h).
 *
 * While such a transmit waits, later ones from its endpoint to the same peer get -FI_EAGAIN, which
 * keeps them in order. Traffic to other peers is not held up. Any poll of a CQ or counter advances
 * the queue, and so does a post to that peer.
 *
 * Call these functions under no lock.
 */
#ifndef HMEM_HOOK_XFER_TX_QUEUE_H
#define HMEM_HOOK_XFER_TX_QUEUE_H

#include "xfer/comp_queue.h"
#include "xfer/op.h"

struct hmem_ep_core;

#define HMEM_CHUNKS_IN_FLIGHT 4

/* The bits above these can name a receive context of the peer. */
#define HMEM_ADDRESS_BITS (UINT64_MAX >> 16)

enum hmem_queued_state {
	HMEM_QUEUED_CHAINED,  /* Its data is copied when the chain ends, and others may join it. */
	HMEM_QUEUED_REFUSED,  /* It has one record, which is posted until the provider takes it. */
	HMEM_QUEUED_CHUNKING, /* More chunks are to be posted. */
	HMEM_QUEUED_RESTARTING, /* The connection may have broken, so it goes again whole. */
	HMEM_QUEUED_POSTED	/* Nothing is left to post, and it holds up no other transmit. */
};

struct hmem_queued_tx {
	/* These are constant. */
	struct hmem_ep_core *core;
	/* Posts what it can, and returns true when nothing is left. It is called under no lock. */
	bool (*post)(struct hmem_queued_tx *tx, bool may_copy);
	bool chunked;
	uint64_t sequence; /* This gives the order of the calls. */
	struct hmem_xfer xfer;
	struct hmem_list list;

	/* The queue's lock guards these, but the thread that has set `busy` may begin a restart. */
	_Atomic enum hmem_queued_state state;
	bool blocked; /* It is from a chain, and an earlier transmit to its peer is waiting. */
	bool busy;    /* One thread is posting or reporting it. */
	TAILQ_ENTRY(hmem_queued_tx) link;
	atomic_uint
		in_flight; /* How many chunks the provider has. This may be read with no lock. */

	atomic_bool accepted; /* The provider has taken some of it. */
	/* Its first failure, as a positive FI_E* code. Any thread may set it. */
	atomic_int error;
	/* Completions write these under the CQ's lock, and they are read once all have come. */
	struct hmem_comp result;
	bool error_counted; /* The provider has counted a failure. */

	/* The rest belongs to the thread that has set `busy`. */
	struct hmem_op *ready[HMEM_CHUNKS_IN_FLIGHT]; /* Staged records to post, oldest first. */
	unsigned ready_count;
	struct iovec buffer; /* The whole of a chunked operation. */
	struct hmem_memory memory;
	size_t staged_bytes;
	int64_t last_refusal_ms;
	int64_t refused_ms; /* For how long the provider has been refusing a restart. */

	struct fi_rma_iov rma_iov[];
};

/* An access that hook/peer does in the provider's place, and that later transmits must not pass. */
struct hmem_tx_hold {
	fi_addr_t addr;
	atomic_bool *contested; /* This is set whenever a transmit is refused because of it. */
	LIST_ENTRY(hmem_tx_hold) link;
};

/* The queued transmits of all of a domain's endpoints. */
struct hmem_tx_queue {
	atomic_size_t waiting; /* How many are not yet HMEM_QUEUED_POSTED. */
	atomic_size_t chunked; /* How many are chunked, whatever their state. */
	atomic_size_t chained; /* How many are HMEM_QUEUED_CHAINED. */

	pthread_mutex_t lock; /* Guards the rest. Nothing is taken under it. */
	TAILQ_HEAD(, hmem_queued_tx) all;
	uint64_t next_sequence;
	pid_t thread_owner; /* The process in which the retrying thread runs, or 0 if it does not.
			     */
};

/* These set up an empty queue, and wait for the thread of one that is empty again. */
void hmem_tx_queue_init(struct hmem_tx_queue *queue);
void hmem_tx_queue_destroy(struct hmem_tx_queue *queue);

/* While a hold is there, transmits to its peer wait. These may be called under any lock. */
void hmem_tx_queue_add_hold(struct hmem_ep_core *core, struct hmem_tx_hold *hold);
void hmem_tx_queue_remove_hold(struct hmem_ep_core *core, struct hmem_tx_hold *hold);

/*
 * Tries to clear the way for a transmit to this peer, and gives -FI_EAGAIN if it must wait. One to
 * FI_ADDR_UNSPEC waits for every hold.
 */
int hmem_tx_queue_admit(struct hmem_ep_core *core, fi_addr_t addr);

/* Whether an earlier transmit to this peer is waiting. This one may be called under any lock. */
bool hmem_tx_queue_holds_up(struct hmem_ep_core *core, fi_addr_t addr);

/* Whether a refused transmit of this sort is certain to be tried again if it is queued. */
bool hmem_tx_queue_will_retry(const struct hmem_ep_core *core, enum hmem_kind kind, size_t bytes,
			      bool unsignalled);

/* Takes over a refused or chained call and its active record, or else gives -FI_EAGAIN. */
int hmem_tx_queue_add(struct hmem_ep_core *core, const struct hmem_xfer *xfer, struct hmem_op *op,
		      enum hmem_queued_state state);

/* Advances a few of the waiting transmits, each in its turn. */
void hmem_tx_queue_progress(struct hmem_tx_queue *queue);

/*
 * Fails the transmits that wait for an address which is about to be removed from `av`, as it may
 * come to mean another peer. They get FI_ECANCELED.
 */
void hmem_tx_queue_forget(struct hmem_tx_queue *queue, const struct fid_av *av, fi_addr_t addr);

/* Stops posting on an endpoint while it is being closed, or resumes if that has failed. */
void hmem_tx_queue_pause(struct hmem_ep_core *core, bool paused);

/* Drops the transmits of an endpoint that has closed, after its records have been orphaned. */
void hmem_tx_queue_abandon(struct hmem_ep_core *core);

/* The rest is for chain.c and chunks.c. A "busy" transmit is one that the calling thread has
 * claimed. */

/* Adds a busy transmit with a copy of the call, which has one list. Returns NULL for no memory. */
struct hmem_queued_tx *hmem_queued_tx_create(struct hmem_ep_core *core,
					     const struct hmem_xfer *xfer,
					     enum hmem_queued_state state);

/* Makes up to `max` chained transmits busy, oldest first, and returns how many it has found. */
size_t hmem_tx_queue_claim_chain(struct hmem_tx_queue *queue, struct hmem_queued_tx **chain,
				 size_t max);

/* Posts one of those after its data has been copied, or else leaves it to be retried. */
void hmem_queued_tx_unchain(struct hmem_queued_tx *tx);

/* Starts the thread that retries refusals, if the domain may have one. Returns false on failure. */
bool hmem_tx_queue_start_thread(struct hmem_ep_core *core);

/* Makes a call for a queued transmit, in the same form if the default flags still allow that. */
ssize_t hmem_queued_tx_call(struct hmem_queued_tx *tx, struct hmem_xfer *xfer);

/* Records a failure, unless there has been one or `error` is 0. */
void hmem_queued_tx_fail(struct hmem_queued_tx *tx, int error);

/* Adds `change` to the chunks in flight. If that ends the transmit, makes it busy and says so. */
bool hmem_queued_tx_count_chunk(struct hmem_queued_tx *tx, int change);

/* Ends the caller's turn with a busy transmit, which is reported and freed if it is over. */
void hmem_queued_tx_release(struct hmem_queued_tx *tx, bool all_posted);

/* Adjusts the counter of a transmit that is over, and returns whether `result` is to be shown. */
bool hmem_queued_tx_conclude(struct hmem_queued_tx *tx);

/* Frees a busy transmit. */
void hmem_queued_tx_destroy(struct hmem_queued_tx *tx);

#endif
