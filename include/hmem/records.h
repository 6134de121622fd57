/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Operation records. A record stands in for the application's context from post to completion,
 * and holds the registrations and bounce buffers that the operation uses.
 *
 * All records of a domain lie in one reserved address range. So a context in a completion is ours
 * exactly when it lies there: nothing foreign is dereferenced, and host operations need no record.
 */
#ifndef HMEM_RECORDS_H
#define HMEM_RECORDS_H

#include <pthread.h>
#include <sys/uio.h>

#include "hmem/bounce.h"
#include "hmem/cache.h"

#define HMEM_MAX_OPS ((size_t)1 << 20)

/* The first four are also the ways to bind a counter. */
enum hmem_kind {
	HMEM_SEND,
	HMEM_RECV,
	HMEM_READ,  /* and fetching atomics */
	HMEM_WRITE, /* and plain atomics */
	HMEM_COLLECTIVE
};

#define HMEM_COUNTED_KINDS HMEM_COLLECTIVE

/* What the provider does with a buffer. */
enum hmem_flow {
	HMEM_FLOW_OUT,	 /* reads it */
	HMEM_FLOW_IN,	 /* writes it */
	HMEM_FLOW_EITHER /* may do both or neither, depending on things that we cannot see */
};

/* One device segment of an operation. */
struct hmem_segment {
	struct hmem_cache_entry *entry; /* if registered by us */
	struct hmem_bounce *bounce;	/* if staged */
	uintptr_t addr;
	size_t len;
	size_t offset;	/* in the message */
	uint32_t index; /* in its list */
	struct hmem_memory memory;

	/* Set only if it is staged. */
	uint8_t flow; /* enum hmem_flow */
	size_t skip;  /* leading bytes that are the provider's message prefix */
	size_t room;  /* what the provider may use; HMEM_FLOW_EITHER keeps a snapshot after it */
};

enum hmem_op_flags {
	HMEM_OP_UNSIGNALLED = 1 << 0, /* the application wants no entry for a success */
	HMEM_OP_MAYBE_UNSIGNALLED = 1
				    << 1, /* likewise, if the CQ that it arrives on is selective */
	HMEM_OP_COPIES_BACK = 1 << 2,
	HMEM_OP_MULTI_RECV = 1 << 3,
	HMEM_OP_USER_CONTEXT = 1 << 4, /* posted under the application's own context */
	HMEM_OP_SHARED = 1 << 5,       /* posted on a shared receive context */
	HMEM_OP_CHUNK = 1 << 6,	       /* of a chunked operation, which does its own reporting */
	HMEM_OP_MAY_RNDV = 1 << 7, /* a receive that a cooperating peer may answer with a ticket */
};

/* How far a receive with HMEM_OP_MULTI_RECV has got. */
struct hmem_multi {
	uint32_t messages;
	size_t received; /* in those; SIZE_MAX once an error has left that unknown */
	size_t needed;	 /* how much of the buffer was used; SIZE_MAX until it is released */
};

/* What the hook notes of a receive with HMEM_OP_MAY_RNDV. */
struct hmem_rndv_recv {
	uint64_t flags;
	uint64_t ticket;
	uint32_t iov_count;
	unsigned runtimes;
};

struct hmem_op_pool;
struct hmem_chunked; /* the hook's */

struct hmem_op {
	_Alignas(HMEM_CACHE_LINE) struct fi_context2 provider_context;

	/* Set before the post, and constant after it. */
	void *context;
	struct hmem_op_pool *pool;
	struct hmem_chunked *whole; /* for HMEM_OP_CHUNK */
	uint8_t kind;		    /* enum hmem_kind */
	uint8_t path;		    /* enum fi_hook_hmem_path */
	uint8_t flags;		    /* enum hmem_op_flags */

	/* Guarded by the operation pool's lock. */
	bool done;	/* its last completion has come; it goes with its last pin */
	bool cancelled; /* fi_cancel() has already picked it */
	bool orphan;	/* holds nothing, and is kept only for a late completion */
	uint16_t refs;	/* threads that use it outside the lock */
	uint32_t segment_count;
	union {
		struct hmem_multi multi;
		struct hmem_rndv_recv rndv; /* set before the post */
	};

	/* These outlast the operation. One allocation, at `holds`, has all three arrays. */
	uint32_t capacity;
	struct hmem_segment *segments;
	struct iovec *iov;
	void **desc;
	TAILQ_ENTRY(hmem_op) link;
	LIST_ENTRY(hmem_op) user_context_link; /* le_prev is NULL while off the list */
};

TAILQ_HEAD(hmem_op_list, hmem_op);

struct hmem_op_table {
	/* The range. Empty until the first record is needed. */
	_Atomic uintptr_t start;
	atomic_size_t span;

	pthread_mutex_t lock; /* guards the rest; nothing is taken under it */
	size_t created;
	size_t usable; /* records whose pages are mapped */
	struct hmem_op_list free;
	struct hmem_op_list orphans; /* oldest first */
	size_t orphan_count;
};

void hmem_op_table_init(struct hmem_op_table *op_table);
void hmem_op_table_destroy(struct hmem_op_table *op_table);

/* -FI_EAGAIN when HMEM_MAX_OPS are in use. */
int hmem_op_table_get(struct hmem_op_table *op_table, struct hmem_op **op);
void hmem_op_table_put(struct hmem_op_table *op_table, struct hmem_op *op);

/* Like put, but the record is not reused until many more have been orphaned. */
void hmem_op_table_orphan(struct hmem_op_table *op_table, struct hmem_op *op);

/* Makes room for that many segments, discarding what the arrays held. */
int hmem_op_grow(struct hmem_op *op, size_t iov_count);

/* The record that `context` is, or NULL if it is the application's. */
HMEM_INLINE struct hmem_op *hmem_op_table_find(const struct hmem_op_table *op_table, void *context)
{
	const size_t span = atomic_load_explicit(&op_table->span, memory_order_acquire);
	const uintptr_t start = atomic_load_explicit(&op_table->start, memory_order_relaxed);

	return (uintptr_t)context - start < span ? context : NULL;
}

/* Whether no record has ever been needed, so that no context can be ours. */
HMEM_INLINE bool hmem_op_table_unused(const struct hmem_op_table *op_table)
{
	return !atomic_load_explicit(&op_table->span, memory_order_acquire);
}

/* The part of a record that means nothing while it is free. */
#define HMEM_OP_LIVE_BYTES offsetof(struct hmem_op, kind)

#endif
