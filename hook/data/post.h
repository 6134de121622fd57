/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the transfer calls share. Each has the same shape:
 *
 *	if (hmem_buffer_is_host(ep, buf, len, &scan))
 *		return hmem_host_result(ep, kind, len, <the same call on the provider>);
 *	return <describe it as a message, and post that>;
 *
 * and each family posts a message between hmem_post_begin() and hmem_post_end().
 */
#ifndef HMEM_HOOK_DATA_POST_H
#define HMEM_HOOK_DATA_POST_H

#include "endpoint.h"
#include "hmem/host.h"
#include "hmem/op.h"

/* Marks the inject calls, which have no flags, context or completion. Never reaches a provider. */
#define HMEM_INJECT_CALL (1ULL << 23)

static inline struct hmem_ep *hmem_ep(struct fid_ep *fid)
{
	return HMEM_SELF(struct hmem_ep, fid);
}

HMEM_INLINE bool hmem_may_divert(const struct hmem_ep *ep)
{
	return HMEM_UNLIKELY(atomic_load_explicit(&ep->port->diversions, memory_order_relaxed));
}

/*
 * These return true if the call can be passed on: all is host memory, no chunked operation is
 * ahead of it, and FI_TRIGGER is not a default flag. `scan` is valid if they return false.
 */
bool hmem_scan_buffer(const struct hmem_ep *ep, const void *buf, size_t len,
		      struct hmem_scan *scan);
bool hmem_scan_vector(const struct hmem_ep *ep, const struct iovec *iov, size_t count,
		      struct hmem_scan *scan);
bool hmem_scan_lists(const struct hmem_ep *ep, const struct hmem_list *lists, size_t count,
		     struct hmem_scan *scan);

HMEM_INLINE bool hmem_buffer_is_host(const struct hmem_ep *ep, const void *buf, size_t len,
				     struct hmem_scan *scan)
{
	return (hmem_surely_host(buf) && !hmem_may_divert(ep)) ||
	       hmem_scan_buffer(ep, buf, len, scan);
}

HMEM_INLINE bool hmem_vector_is_host(const struct hmem_ep *ep, const struct iovec *iov,
				     size_t count, struct hmem_scan *scan)
{
	return ((hmem_no_runtime() || (count == 1 && iov && hmem_surely_host(iov->iov_base))) &&
		!hmem_may_divert(ep)) ||
	       hmem_scan_vector(ep, iov, count, scan);
}

/* A triggered operation names a counter of ours, so it cannot be passed on even for host memory. */
HMEM_INLINE bool hmem_msg_is_host(const struct hmem_ep *ep, const struct iovec *iov, size_t count,
				  uint64_t flags, struct hmem_scan *scan)
{
	if (HMEM_LIKELY(!(flags & FI_TRIGGER)))
		return hmem_vector_is_host(ep, iov, count, scan);
	hmem_scan_vector(ep, iov, count, scan);
	return false;
}

/*
 * After FI_MORE a provider may sit on its work until the next call, and if that one has device
 * memory we may refuse it before the provider hears of it. So the hint goes, once that can happen.
 */
HMEM_INLINE uint64_t hmem_host_flags(const struct hmem_ep *ep, uint64_t flags)
{
	if (HMEM_UNLIKELY(flags & FI_MORE) && !hmem_no_runtime() &&
	    hmem_device_loaded(ep->port->runtimes))
		return flags & ~FI_MORE;
	return flags;
}

void hmem_attend(struct hmem_port *port, enum hmem_kind kind, size_t bytes);
size_t hmem_vector_bytes(const struct iovec *iov, size_t count);

HMEM_INLINE bool hmem_needs_attention(const struct hmem_ep *ep, enum hmem_kind kind)
{
	return atomic_load_explicit(&ep->port->attention[kind], memory_order_relaxed);
}

HMEM_INLINE ssize_t hmem_host_result(const struct hmem_ep *ep, enum hmem_kind kind, size_t bytes,
				     ssize_t ret)
{
	if (HMEM_UNLIKELY(hmem_needs_attention(ep, kind)) && !ret)
		hmem_attend(ep->port, kind, bytes);
	return ret;
}

HMEM_INLINE ssize_t hmem_host_vector_result(const struct hmem_ep *ep, enum hmem_kind kind,
					    const struct iovec *iov, size_t count, ssize_t ret)
{
	if (HMEM_UNLIKELY(hmem_needs_attention(ep, kind)) && !ret)
		hmem_attend(ep->port, kind, hmem_vector_bytes(iov, count));
	return ret;
}

#define HMEM_UNUSUAL_FLAGS \
	(HMEM_INJECT_CALL | FI_INJECT | FI_FENCE | FI_TRIGGER | FI_MULTI_RECV | FI_CLAIM)

/* Whether the operation needs only a descriptor now, and its context back in its one entry. */
HMEM_INLINE bool hmem_is_usual(const struct hmem_ep *ep, enum hmem_kind kind, uint64_t flags)
{
	const struct hmem_port *port = ep->port;
	const struct hmem_side *side = &port->sides[hmem_side_of(kind)];

	return !(flags & HMEM_UNUSUAL_FLAGS) && side->cq &&
	       (flags & FI_COMPLETION || !side->selective) && !port->is_shared_rx &&
	       !port->profile.prefix_size && !hmem_may_divert(ep);
}

/*
 * Most device traffic is one buffer that has been sent before. For that, this returns a record to
 * post with its own `iov` and `desc`, and the result goes through hmem_quick_result(). Else NULL.
 */
HMEM_INLINE struct hmem_op *hmem_post_quickly(struct hmem_ep *ep, enum hmem_kind kind, size_t count,
					      void *const *desc, void *context, uint64_t flags,
					      const struct hmem_scan *scan)
{
	const struct hmem_engine *engine = &ep->port->domain->engine;

	if (count != 1 || !scan->found || flags & FI_MORE || !hmem_is_usual(ep, kind, flags) ||
	    (desc && *desc && engine->regions.count) ||
	    atomic_load_explicit(&engine->abilities.obstacle[scan->memory.runtime],
				 memory_order_relaxed))
		return NULL;
	return hmem_op_prepare_leased(ep->port->tracker, kind, context, scan);
}

HMEM_INLINE ssize_t hmem_quick_result(struct hmem_op *op, const struct hmem_scan *scan, ssize_t ret)
{
	if (HMEM_UNLIKELY(ret))
		hmem_op_withdraw(op, scan->len);
	return ret;
}

/* Points a message of any family at a record's, or a list's, segments. */
#define HMEM_REDIRECT(msg, segments, new_context) \
	((msg)->msg_iov = (segments)->iov, (msg)->desc = (segments)->desc, \
	 (msg)->context = (new_context))

struct hmem_post {
	uint64_t flags; /* hmem_post_begin() replaces them with those to post */
	struct hmem_transfer transfer;
};

/* Starts a post that has no list yet. */
HMEM_INLINE void hmem_post_init(struct hmem_post *post, enum hmem_kind kind, void *context,
				uint64_t flags)
{
	post->flags = flags;
	post->transfer.kind = kind;
	post->transfer.context = context;
	post->transfer.list_count = 0;
	post->transfer.prefix = 0;
	post->transfer.whole = NULL;
	post->transfer.watched = false;
	post->transfer.tracked = false;
	post->transfer.reason = FI_HOOK_HMEM_NO_REASON;
}

HMEM_INLINE const struct hmem_list *hmem_post_add(struct hmem_post *post, struct hmem_list list)
{
	post->transfer.lists[post->transfer.list_count] = list;
	return &post->transfer.lists[post->transfer.list_count++];
}

/* The usual case: one list of bytes. */
HMEM_INLINE const struct hmem_list *
hmem_post_vector(struct hmem_post *post, const struct iovec *iov, void **desc, size_t count)
{
	const enum hmem_kind kind = post->transfer.kind;
	const bool in = kind == HMEM_RECV || kind == HMEM_READ;

	return hmem_post_add(post, (struct hmem_list){ iov, desc, count, 1,
						       in ? HMEM_FLOW_IN : HMEM_FLOW_OUT, 0 });
}

/*
 * On success, the caller posts the lists, the context and the flags as they now stand, and returns
 * hmem_post_end() of the result.
 */
int hmem_post_begin(struct hmem_ep *ep, struct hmem_post *post, const struct hmem_scan *scan);

/* For a transmit: -FI_EAGAIN while a chunked operation is still ahead of it. */
int hmem_post_await_turn(struct hmem_port *port);

void hmem_post_refused(struct hmem_ep *ep, const struct hmem_post *post, ssize_t ret);

HMEM_INLINE ssize_t hmem_post_end(struct hmem_ep *ep, const struct hmem_post *post, ssize_t ret)
{
	hmem_op_posted(ep->port->tracker, &post->transfer, ret);
	if (HMEM_UNLIKELY(ret))
		hmem_post_refused(ep, post, ret);
	return ret;
}

/* A peek or discard moves no data, and must not show the provider a device address. */
#define HMEM_MOVES_NO_DATA (FI_PEEK | FI_DISCARD)
extern const struct iovec hmem_no_buffer;

#endif
