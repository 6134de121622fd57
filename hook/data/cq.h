/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Completion queues.
 *
 * Until the engine is serialized, a read takes no lock: it passes the provider's entries on, and
 * swaps the context of those that are ours. Once it is serialized, entries can need a copy, be
 * hidden, or be taken early on behalf of a counter. Then one thread at a time reads the provider's
 * queue, and has finished all that it took before the next one starts.
 *
 * Locks: a counter's, then the CQ's, then an operation pool's.
 */
#ifndef HMEM_HOOK_DATA_CQ_H
#define HMEM_HOOK_DATA_CQ_H

#include "data/held.h"
#include "domain.h"
#include "object/sets.h"

#define HMEM_CQ_BATCH 64

struct hmem_cntr;

struct hmem_cq {
	struct hmem_object object;
	struct hmem_engine *engine;
	size_t entry_size; /* the application's */
	size_t inner_size; /* at least as rich, as we need lengths and buffers */
	struct hmem_domain *domain;
	struct hmem_progress_cb progress; /* for use under the lock */
	struct hmem_set_member wait_set;
	bool is_private; /* ours alone: whatever is not ours is dropped */
	bool can_signal;
	union hmem_queue_attr inner_attr;

	atomic_bool wants_sources; /* the application has called fi_cq_readfrom() or its like */
	atomic_bool watched;	   /* someone may be asleep on its wait object, outside our calls */
	atomic_bool signalled; /* by the application, and no fi_cq_sread() has returned for it */
	atomic_bool sleeping;  /* the lock's holder is in the provider's fi_cq_sread() */
	atomic_uint waiters;   /* for the lock, who will not wait for a sleeper */

	unsigned off_limits; /* to the agent's thread; guarded by its `tending` */

	pthread_mutex_t lock; /* guards the rest */
	struct hmem_comp_queue comps;
	LIST_HEAD(, hmem_chunked) chunked;
	bool closed;
	bool lacks_readfrom;
	bool selective_shared_rx;
	struct hmem_cntr *shared_rx_cntr; /* referenced */
};

int hmem_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq,
		 void *context);
int hmem_cq_open_private(struct hmem_domain *domain, struct hmem_cq **cq);

/* Says how the receives of a shared context behave when they complete here. `cntr` may be NULL. */
void hmem_cq_serve_shared_rx(struct hmem_cq *cq, bool selective, struct hmem_cntr *cntr);

/*
 * Until a domain has its first record, a blocking read sleeps in the provider with no lock and no
 * limit. This wakes such threads, so that they go on waiting in the way that records need.
 */
void hmem_cq_wake_sleepers(struct hmem_domain *domain);

/* Finishes every operation that has completed by now, and holds the application's entries. */
void hmem_cq_drain(struct hmem_cq *cq);

/* The same, unless another thread is reading the CQ anyway. */
void hmem_cq_try_drain(struct hmem_cq *cq);

/* Lets the provider make progress, and takes nothing. */
void hmem_cq_progress(struct hmem_cq *cq);

#endif
