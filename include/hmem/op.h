/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One operation with device buffers: prepare it, post it, and then either abort it or wait for its
 * completion.
 */
#ifndef HMEM_OP_H
#define HMEM_OP_H

#include <rdma/fi_eq.h>

#include "hmem/tracker.h"

/* An array of struct iovec, or of struct fi_ioc, which has the same layout. */
struct hmem_list {
	const struct iovec *iov;
	void **desc; /* may be NULL */
	size_t count;
	size_t unit; /* bytes per unit of iov_len */
	enum hmem_flow flow;
	/* For collectives: each segment may be up to this many times as long, or shorter. Else 0.
	 */
	size_t stretch;
};

/* How far the caller got in looking for device memory, so that no buffer is queried twice. */
struct hmem_scan {
	size_t host_segments; /* counted across the lists; the one after them is `memory` */
	struct hmem_memory memory;
	uintptr_t addr;
	size_t len; /* in units */
	bool found; /* false if every segment is host memory */
};

#define HMEM_MAX_LISTS 3

struct hmem_transfer {
	enum hmem_kind kind;
	unsigned runtimes;
	enum fi_hook_hmem_reason must_stage; /* if the call itself rules out the direct path */
	bool stages_operands; /* an atomic whose outgoing lists the provider reads with the CPU */
	unsigned op_flags;    /* enum hmem_op_flags */
	bool transient;	      /* the provider is done with the buffers when the call returns */
	bool triggered;	      /* it runs later, so nothing can be staged; always gets a record */
	bool may_rndv;	      /* for HMEM_OP_MAY_RNDV; always gets a record too */
	size_t prefix;	      /* leading bytes that are the provider's and not data */
	size_t max_bytes;     /* a longer segment is refused rather than copied for nothing */
	struct hmem_chunked *whole; /* what it is a part of, or NULL */
	bool continues;		    /* a part but not the first, so not counted as an operation */
	struct hmem_progress_cb *progress;
	size_t list_count;

	/* hmem_op_prepare() replaces these with what to post. */
	void *context;
	struct hmem_list lists[HMEM_MAX_LISTS];

	/* Results of hmem_op_prepare(). */
	struct hmem_op *op;
	bool tracked; /* the record waits for a completion, which the caller must ask for */
	enum fi_hook_hmem_reason reason; /* why it is staged, if it is */
	bool shows_device_memory;	 /* the provider gets the address of some */
	size_t bytes;
};

/*
 * Gives each device segment a descriptor or a bounce buffer. On failure nothing is left behind. On
 * success the caller posts, and then calls hmem_op_posted() with the result.
 */
int hmem_op_prepare(struct hmem_op_pool *pool, struct hmem_transfer *transfer,
		    const struct hmem_scan *scan);

/*
 * The short way to the same end, for the one buffer of the scan, if its endpoint has a slot on it.
 * NULL if not. The caller posts the record with its `iov` and `desc`, or calls hmem_op_withdraw().
 */
struct hmem_op *hmem_op_prepare_cached(struct hmem_op_pool *pool, enum hmem_kind kind,
				       void *context, const struct hmem_scan *scan);

/* Frees a record whose operation, of that many bytes, was refused. */
void hmem_op_withdraw(struct hmem_op *op, size_t bytes);

void hmem_op_end_post(struct hmem_op_pool *pool, const struct hmem_transfer *transfer,
		      bool accepted);

/* Does not touch an accepted record: another thread may already have completed it. */
HMEM_INLINE void hmem_op_posted(struct hmem_op_pool *pool, const struct hmem_transfer *transfer,
				ssize_t result)
{
	if (HMEM_UNLIKELY(result || !transfer->tracked || transfer->reason))
		hmem_op_end_post(pool, transfer, result == 0);
}

/* The path that a buffer would take, and why. Registers it if that is the only way to know. */
int hmem_op_route(struct hmem_engine *engine, struct hmem_space *space, const void *buf, size_t len,
		  struct fi_hook_hmem_route *route);

/* Whether the buffer can be given to the provider as it is, with this descriptor. */
bool hmem_op_is_ready(struct hmem_engine *engine, const void *buf, size_t len, void *desc);

struct hmem_completion {
	struct fi_cq_tagged_entry *entry;
	int error; /* a positive FI_E* code, or 0 */
	int prov_errno;
	bool selective; /* receives that complete on this CQ need FI_COMPLETION */
	struct hmem_cntr_adjust
		*shared_adjust; /* of the counter for shared receives on this CQ, if any */
	struct hmem_progress_cb *progress;
};

enum hmem_outcome {
	HMEM_SHOW,
	HMEM_HIDE,
	HMEM_FAIL /* a success for the provider, but the data did not reach the device */
};

/* Copies back, puts the application's context and buffer in the entry, and frees the record. */
enum hmem_outcome hmem_op_complete(struct hmem_op *op, const struct hmem_completion *completion);

/* The same for an engine that is not serialized, where the entry only needs this context back. */
void *hmem_op_complete_plain(struct hmem_op *op);

/* The HMEM_OP_USER_CONTEXT record for the application's context, if any. Finds each only once. */
struct hmem_op *hmem_op_find_by_user_context(struct hmem_engine *engine, const void *context);
void hmem_op_forget_user_context(struct hmem_engine *engine, struct hmem_op *op);

#endif
