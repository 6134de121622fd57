/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Completion queues, and reading them once their domain is serialized.
 *
 * Until then a read takes no CQ lock: hook/object/cq.c passes the provider's entries on, and swaps
 * the context of those that have a record. After that, an entry may need a copy, may have to be
 * hidden, or may be taken early on behalf of a counter. So entries go through `comps` in three
 * steps:
 *
 *  1. Under `lock`, they are taken from the provider. Those that need no copy are completed.
 *  2. Under `copy_lock` alone, the data of all the others is copied to the device together.
 *  3. Under both locks, those are completed too, and the application may read them.
 *
 * Locks are taken in this order: a counter's, `copy_lock`, `lock`, and then that of the transmit
 * queue or of a pool of records. Unless it says otherwise, call a function here with no CQ's lock.
 */
#ifndef HMEM_HOOK_XFER_CQ_H
#define HMEM_HOOK_XFER_CQ_H

#include "xfer/comp_queue.h"
#include "xfer/domain.h"

/* The most entries that are taken from the provider in one call, if the hook has to store them. */
#define HMEM_CQ_BATCH 64

struct hmem_cq {
	struct hmem_object object;
	struct hmem_domain *domain;
	size_t entry_size; /* That of the application's format. */
	size_t inner_size; /* That of the provider's, which always has lengths. */
	bool is_private;   /* Only the hook reads it, and entries are dropped once completed. */
	bool can_signal;
	struct hmem_set_member wait_set;
	union hmem_queue_attr inner_attr;

	/* These are callbacks for the layers below. */
	struct hmem_progress_cb progress; /* Lets the provider make progress, but reads nothing. */
	struct hmem_progress_cb reclaim;  /* Finishes operations, to free their bounce buffers. */

	atomic_bool ordered;	   /* An endpoint was promised its completions in order. */
	atomic_bool wants_sources; /* The application has called fi_cq_readfrom() or its like. */
	atomic_bool has_wait_fd;   /* A thread may sleep on its wait object without calling us. */
	atomic_bool signalled;	   /* The application's fi_cq_signal() has yet to end a read. */
	atomic_bool sleeping;	   /* The holder of `lock` is in the provider's fi_cq_sread(). */
	atomic_uint lock_waiters; /* Threads that want `lock`, and will wake a sleeper to get it. */
	atomic_uint unlocked_readers; /* Reads that may have begun before it was serialized. */
	unsigned off_limits;	      /* While not 0, hook/peer's thread must not read it. */

	pthread_mutex_t copy_lock;
	pthread_mutex_t lock; /* Guards the rest. */
	struct hmem_comp_queue comps;
	STAILQ_HEAD(hmem_copy_list, hmem_comp_node) uncopied; /* Those that await step 2. */
	bool closed;
	bool lacks_readfrom;
	bool selective_shared_rx;	  /* Receives of a shared context need FI_COMPLETION. */
	struct hmem_cntr *shared_rx_cntr; /* It is referenced, and counts those receives. */
	struct fi_cq_tagged_entry batch[HMEM_CQ_BATCH];
	fi_addr_t batch_sources[HMEM_CQ_BATCH];
};

/* A thread that waits in the provider's CQ with no lock, for as long as the application likes. */
struct hmem_sleeper {
	struct hmem_cq *cq;
	LIST_ENTRY(hmem_sleeper) link;
};

/* The arguments of any of the four calls that read a CQ. */
struct hmem_cq_read {
	void *buf;
	size_t count;
	fi_addr_t *sources; /* It is NULL for the calls that give none. */
};

/* The further arguments of a blocking read. */
struct hmem_cq_wait {
	const void *condition;
	int timeout;
};

/* How many CQs' `lock` the thread holds. Only builds with assertions keep count. */
extern HMEM_THREAD_LOCAL unsigned hmem_cq_locks_held;

/* Makes whichever of the four calls has these arguments. The last two may be NULL. */
HMEM_INLINE ssize_t hmem_cq_call_provider(struct fid_cq *cq, void *buf, size_t count,
					  fi_addr_t *sources, const struct hmem_cq_wait *wait)
{
	if (wait && sources)
		return fi_cq_sreadfrom(cq, buf, count, sources, wait->condition, wait->timeout);
	if (wait)
		return fi_cq_sread(cq, buf, count, wait->condition, wait->timeout);
	return sources ? fi_cq_readfrom(cq, buf, count, sources) : fi_cq_read(cq, buf, count);
}

/*
 * Returns the record whose operation an entry completes, or NULL. A peer's read or write completes
 * none, unless it has consumed a receive. A record's address in such an entry is only a leftover,
 * and is replaced by NULL. See HMEM_QUIRK_STALE_REMOTE_CONTEXT.
 */
HMEM_INLINE struct hmem_op *hmem_cq_find_record(const struct hmem_cq *cq,
						struct fi_cq_msg_entry *entry)
{
	const uint64_t local = FI_SEND | FI_RECV | FI_READ | FI_WRITE;
	struct hmem_op *op = hmem_op_table_find(&cq->domain->op_table, entry->op_context);

	if (HMEM_LIKELY(!op || !(entry->flags & HMEM_FI_REMOTE_ACCESS)) || entry->flags & local ||
	    cq->domain->cq_data_takes_receive)
		return op;
	entry->op_context = NULL;
	return NULL;
}

/* Readies the locks, lists and callbacks of a zeroed CQ. */
void hmem_cq_init(struct hmem_cq *cq, struct hmem_domain *domain);

/* These take `lock`, waking a sleeper that has it, and release it. */
void hmem_cq_lock(struct hmem_cq *cq);
void hmem_cq_unlock(struct hmem_cq *cq);

/* These work like fi_cq_readfrom() and fi_cq_readerr(). */
ssize_t hmem_cq_read_serialized(struct hmem_cq *cq, const struct hmem_cq_read *read);
ssize_t hmem_cq_readerr_serialized(struct hmem_cq *cq, struct fi_cq_err_entry *error);

/* Works like fi_cq_sreadfrom(), but may return -FI_EAGAIN long before the deadline. */
ssize_t hmem_cq_sread_briefly(struct hmem_cq *cq, const struct hmem_cq_read *read,
			      const void *condition, int64_t deadline);

/* Finishes a read that took `count` entries with no lock, just as the domain was serialized. */
ssize_t hmem_cq_adopt(struct hmem_cq *cq, const void *entries, size_t count,
		      const struct hmem_cq_read *read);

/* Does the same for an error entry, which is in `error`. */
ssize_t hmem_cq_adopt_error(struct hmem_cq *cq, struct fi_cq_err_entry *error);

/* Finishes every operation that has completed by now, and keeps the application's entries. */
void hmem_cq_drain(struct hmem_cq *cq);

/* Does the same, but waits for no thread that is reading or copying anyway. */
void hmem_cq_try_drain(struct hmem_cq *cq);

/* Adds a completion that the hook has made up. */
void hmem_cq_report(struct hmem_cq *cq, const struct hmem_comp *comp);

/*
 * Until a domain has its first record, a blocking read sleeps in the provider with no lock. This
 * wakes such threads, so that they go on waiting in the way that records need. It returns false if
 * the provider would not wake one.
 */
bool hmem_cq_wake_sleepers(struct hmem_domain *domain);

#endif
