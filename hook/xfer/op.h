/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Operation records. A record takes the place of the application's context from post to completion,
 * and holds the MRs and bounce buffers that the operation uses.
 *
 * All records of a domain lie in one arena. So a context in a completion is a record exactly when
 * it lies there: nothing foreign is dereferenced, and host operations need no record.
 *
 * Unless it says otherwise, a function here takes the lock of the record's pool, and may block.
 */
#ifndef HMEM_HOOK_XFER_OP_H
#define HMEM_HOOK_XFER_OP_H

#include <rdma/fi_eq.h>

#include "hmem/arena.h"
#include "hmem/bounce.h"
#include "hmem/cache.h"
#include "xfer/cntr_adjust.h"
#include "xfer/xfer.h"

struct hmem_domain;
struct hmem_mr_ctx;
struct hmem_queued_tx;

/* One segment of an operation that is in device memory. */
struct hmem_segment {
	struct hmem_cache_entry *mr; /* The hook's MR for it, if any, with a reference. */
	struct hmem_bounce *bounce;  /* It is set once the segment has been staged. */
	uintptr_t addr;
	size_t len;
	size_t offset;	/* Where it starts in the message. */
	uint32_t index; /* Its place in the record's `iov`. */
	uint8_t reason; /* Why it is to be staged, if it is: enum fi_hook_hmem_reason. */
	uint8_t flow;	/* enum hmem_flow */
	struct hmem_memory memory;
	size_t skip; /* How many leading bytes are the provider's message prefix. */
	size_t room; /* How many bytes the provider may use, which for a collective can be more. */
};

enum hmem_op_state {
	HMEM_OP_PREPARING, /* Only the thread that got the record uses it. */
	HMEM_OP_ACTIVE,	   /* It is with the provider, or queued for it. */
	/*
	 * The provider has released this multi-receive buffer, but may still write to it. The
	 * record stays until the messages add up or the endpoint closes.
	 */
	HMEM_OP_LINGERING,
	HMEM_OP_DONE /* It is freed as soon as no thread has a reference. */
};

enum hmem_op_flags {
	HMEM_OP_UNSIGNALLED = 1 << 0,	    /* The application wants no entry for a success. */
	HMEM_OP_MAYBE_UNSIGNALLED = 1 << 1, /* The same on a shared context, if its CQ says so. */
	HMEM_OP_COPIES_BACK = 1 << 2,	    /* Data goes to the device when it completes. */
	HMEM_OP_MULTI_RECV = 1 << 3,
	HMEM_OP_USER_CONTEXT = 1 << 4, /* It is posted under the application's own context. */
	HMEM_OP_SHARED = 1 << 5,       /* It is posted on a shared receive context. */
	HMEM_OP_CHUNK = 1 << 6,	       /* It is one chunk of a long read or write. */
	HMEM_OP_MAY_RNDV = 1 << 7      /* It is a receive that hook/peer must see complete. */
};

/* How far a receive with HMEM_OP_MULTI_RECV has got. */
struct hmem_multi_recv {
	size_t received; /* The sum of its messages' lengths. */
	size_t extent;	 /* Where in the buffer the furthest of them ends. */
	bool uncertain;	 /* An error has left it unknown what else the provider will write. */
};

struct hmem_op {
	_Alignas(HMEM_CACHE_LINE) struct fi_context2 provider_context;

	/* These are constant once it is active. */
	void *context; /* The application's. */
	struct hmem_op_pool *pool;
	struct hmem_queued_tx *whole; /* For HMEM_OP_CHUNK, the operation that it is part of. */
	fi_addr_t addr;		      /* The peer, for a staged read. */
	uint8_t kind;		      /* enum hmem_kind */
	uint8_t path;		      /* enum fi_hook_hmem_path */
	uint8_t flags;		      /* enum hmem_op_flags */

	/* The pool's lock guards these. */
	uint8_t state;	/* enum hmem_op_state */
	bool cancelled; /* fi_cancel() has already picked it. */
	bool orphan;	/* It holds nothing, and is kept only in case of a late completion. */
	uint16_t refs;	/* How many threads are using it outside the lock. */
	union {
		struct hmem_multi_recv multi;
		struct hmem_rndv_recv rndv;
	};

	/* The three arrays are one allocation, which outlasts the operation. */
	uint32_t segment_count;
	uint32_t capacity;
	struct hmem_segment *segments;
	struct iovec *iov; /* What the provider gets, for all lists, one after another. */
	void **desc;

	union {
		TAILQ_ENTRY(hmem_op) link;
		SLIST_ENTRY(hmem_op) spare_link;
	};
	LIST_ENTRY(hmem_op) user_context_link; /* le_prev is NULL while it is off the list. */
};

TAILQ_HEAD(hmem_op_list, hmem_op);

/* All the records of a domain. */
struct hmem_op_table {
	struct hmem_arena arena;
	atomic_size_t copy_backs;	  /* How many records have HMEM_OP_COPIES_BACK. */
	atomic_size_t rndv_recvs;	  /* How many have HMEM_OP_MAY_RNDV. */
	atomic_size_t user_context_count; /* The length of `user_context_ops`. */

	pthread_mutex_t lock; /* Guards the arena and the lists. Nothing is taken under it. */
	struct hmem_op_list free;
	struct hmem_op_list orphans; /* The oldest comes first. */
	size_t orphan_count;
	LIST_HEAD(, hmem_op) user_context_ops;
};

/*
 * The records of one endpoint. A pool belongs to the domain and is reused but never freed, because
 * a completion can arrive after its endpoint has closed.
 */
struct hmem_op_pool {
	/* The lock of this cache is also the pool's lock, so that a cache hit takes only one. */
	_Alignas(HMEM_CACHE_LINE) struct hmem_ep_cache ep_cache;
	struct hmem_op_list in_use; /* In the order of posting. */
	SLIST_HEAD(, hmem_op) spare;
	size_t spare_count;
	size_t in_flight; /* How many of `in_use` are not lingering. */
	struct fi_hook_hmem_traffic traffic[FI_HOOK_HMEM_STAGED + 1]; /* By path. */
	struct hmem_cntr_adjust *adjusts[HMEM_KINDS]; /* Of the bound counters, or NULL. */

	atomic_size_t staged_reads; /* How many reads in flight have HMEM_OP_COPIES_BACK. */
	atomic_bool hides_cancels;  /* The hook is cancelling, so that the endpoint can close. */

	struct hmem_domain *domain;
	struct hmem_mr_ctx *mr_ctx;
	SLIST_ENTRY(hmem_op_pool) link; /* The domain's lock guards both links. */
	SLIST_ENTRY(hmem_op_pool) closed_link;
};

/* These set up an empty table, and free one whose pools have all been closed. */
void hmem_op_table_init(struct hmem_op_table *table);
void hmem_op_table_destroy(struct hmem_op_table *table);

/* Returns the record that `context` is, or NULL if it is the application's. It takes no lock. */
HMEM_INLINE struct hmem_op *hmem_op_table_find(const struct hmem_op_table *table, void *context)
{
	return hmem_arena_contains(&table->arena, context) ? context : NULL;
}

/* Finds the record with HMEM_OP_USER_CONTEXT and this context, and takes it off that list. */
struct hmem_op *hmem_op_take_by_user_context(struct hmem_op_table *table, const void *context);

/* Gets a record to prepare, with room for `iov_count` segments. */
int hmem_op_get(struct hmem_op_pool *pool, const struct hmem_xfer *xfer, size_t iov_count,
		struct hmem_op **op);

/* Makes a prepared record active just before it is posted, and adds `traffic` to the statistics. */
void hmem_op_activate(struct hmem_op *op, enum fi_hook_hmem_path path, unsigned flags,
		      struct fi_hook_hmem_traffic traffic);

/*
 * Combines hmem_op_get(), hmem_route_op() and hmem_op_activate() for the one buffer of `scan`, if
 * its MR is in the endpoint's cache. Returns NULL if the MR is not there. The record's `iov` and
 * `desc` have room for the buffer, but are not set. If the operation is counted, this
 * serializes the domain.
 */
struct hmem_op *hmem_op_get_cached(struct hmem_op_pool *pool, enum hmem_kind kind, void *context,
				   const struct hmem_scan *scan);

/* Returns the descriptor to post with a record from hmem_op_get_cached(). It takes no lock. */
HMEM_INLINE void *hmem_op_cached_desc(const struct hmem_op *op)
{
	return op->segments->mr->registration.desc;
}

/* Frees a record that the provider never accepted, and takes its `traffic` back if it is active. */
void hmem_op_abort(struct hmem_op *op, struct fi_hook_hmem_traffic traffic);

/* Frees the record of an accepted operation whose completion the hook does not need. */
void hmem_op_free_untracked(struct hmem_op *op);

/* Keeps the record and its buffers until hmem_op_unref(). Returns false if it is already done. */
bool hmem_op_ref(struct hmem_op *op);

/* Drops that reference, and frees the record if it is done. */
void hmem_op_unref(struct hmem_op *op);

/* A completion, with what the CQ knows about it. */
struct hmem_completion {
	struct fi_cq_tagged_entry *entry;
	int error;	  /* A positive FI_E* code, or 0. */
	bool copy_failed; /* The data could not be copied to the device. */
	bool selective;	  /* The CQ is selective for receives of a shared context. */
	struct hmem_cntr_adjust *shared_adjust; /* Of the counter for those receives, or NULL. */
};

/* What is to become of a completion's entry. */
enum hmem_outcome {
	HMEM_SHOW,
	HMEM_HIDE,
	HMEM_FAIL /* The provider reported success, but the application must get an error. */
};

/*
 * Completes an operation whose copies are over. It puts the application's context and buffer in the
 * entry, adjusts the counter, and frees the record unless more completions may follow.
 */
enum hmem_outcome hmem_op_complete(struct hmem_op *op, const struct hmem_completion *completion);

/* Takes a receive that was counted at its post out of the statistics, as a peer will fill it. */
void hmem_op_uncount(struct hmem_op *op, size_t bytes);

/* Works like hmem_op_complete() in a domain that is not serialized, and returns the application's
 * context. */
void *hmem_op_complete_plain(struct hmem_op *op);

/* Frees all of the pool's records. Those in use become orphans. For hmem_op_pool_close(). */
void hmem_op_release_all(struct hmem_op_pool *pool);

#endif
