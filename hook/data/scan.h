/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The first step of every transfer call: finding out whether it can be passed on as it is. A call
 * that takes one buffer has the first of these shapes, and any other has the second:
 *
 *	if (hmem_buffer_passes(ep, kind, buf, len, &scan))
 *		return <the provider's call>;
 *	return hmem_post_buffer(ep, <the call's arguments, as a struct hmem_xfer>, desc, &scan);
 *
 *	if (hmem_vector_is_host(ep, iov, count, &scan))
 *		return hmem_host_vector_result(ep, kind, iov, count, <the provider's call>);
 *	return hmem_post(ep, <the call's arguments, as a struct hmem_xfer>, &scan);
 */
#ifndef HMEM_HOOK_DATA_SCAN_H
#define HMEM_HOOK_DATA_SCAN_H

#include "hmem/host.h"
#include "xfer/post.h"

/* A trigger names one of the hook's counters, and a fence must wait for the hook's copies too. */
#define HMEM_SLOW_PATH_FLAGS (FI_TRIGGER | FI_FENCE)

/* A peek or a discard moves no data, so it is given `hmem_no_buffer` in place of device memory. */
#define HMEM_MOVES_NO_DATA (FI_PEEK | FI_DISCARD)
extern const struct iovec hmem_no_buffer;

/* Finds the bounds of this thread's stack, and returns whether the buffer is on it. */
HMEM_COLD bool hmem_scan_stack(const void *buf);

/* Records one segment in `scan`, and returns whether it is device memory. It may ask the driver. */
HMEM_INLINE bool hmem_scan_segment(const struct hmem_ep *ep, const void *buf, size_t len,
				   struct hmem_scan *scan)
{
	scan->addr = (uintptr_t)buf;
	scan->len = len;
	scan->found = !hmem_surely_host(buf) &&
		      (HMEM_LIKELY(hmem_thread_stack.high) || !hmem_scan_stack(buf)) &&
		      (HMEM_LIKELY(len) || ep->core->domain->checks_empty_buffers) &&
		      hmem_device_query_buffer(ep->core->runtimes, buf, len, &scan->memory);
	return scan->found;
}

/* Returns true if the buffer is host memory and the hook has nothing to do, even after the call. */
HMEM_INLINE bool hmem_buffer_passes(const struct hmem_ep *ep, enum hmem_kind kind, const void *buf,
				    size_t len, struct hmem_scan *scan)
{
	return !hmem_scan_segment(ep, buf, len, scan) && !hmem_has_slow_path(ep) &&
	       HMEM_LIKELY(!hmem_notes_host_ops(ep, kind));
}

/* Carries out a call with the one buffer in `scan`. `xfer` needs no flags or lists. */
HMEM_INLINE ssize_t hmem_post_buffer(struct hmem_ep *ep, struct hmem_xfer *xfer, void *desc,
				     struct hmem_scan *scan)
{
	const struct iovec iov = { (void *)scan->addr, scan->len };
	struct hmem_list list = hmem_byte_list(xfer->kind, &iov, &desc, 1);

	xfer->flags = hmem_implied_flags(ep, xfer->kind, xfer->form);
	xfer->lists = &list;
	xfer->list_count = 1;
	scan->host_segments = 0;
	return hmem_post(ep, xfer, scan);
}

/*
 * Returns true if the call can be passed on, because the vector is host memory and the endpoint has
 * no reason for the slow path. Otherwise it fills in `scan` for hmem_post(). It stops at the first
 * device segment.
 */
bool hmem_scan_vector(const struct hmem_ep *ep, const struct iovec *iov, size_t count,
		      struct hmem_scan *scan);

/* Works like hmem_scan_vector() for several lists, such as those of an atomic. */
bool hmem_scan_lists(const struct hmem_ep *ep, const struct hmem_list *lists, size_t count,
		     struct hmem_scan *scan);

/* Works like hmem_scan_vector(), but answers the most common cases inline. */
HMEM_INLINE bool hmem_vector_is_host(const struct hmem_ep *ep, const struct iovec *iov,
				     size_t count, struct hmem_scan *scan)
{
	return ((hmem_no_runtime() || (count == 1 && iov && hmem_surely_host(iov->iov_base))) &&
		!hmem_has_slow_path(ep)) ||
	       hmem_scan_vector(ep, iov, count, scan);
}

/* Works like hmem_vector_is_host(), but never passes a call on if `must_post` is set. */
HMEM_INLINE bool hmem_vector_passes(const struct hmem_ep *ep, const struct iovec *iov, size_t count,
				    bool must_post, struct hmem_scan *scan)
{
	if (!must_post)
		return hmem_vector_is_host(ep, iov, count, scan);
	hmem_scan_vector(ep, iov, count, scan);
	return false;
}

/* Works like hmem_vector_is_host(), but also returns false if `flags` need the slow path. */
HMEM_INLINE bool hmem_msg_is_host(const struct hmem_ep *ep, const struct iovec *iov, size_t count,
				  uint64_t flags, struct hmem_scan *scan)
{
	return hmem_vector_passes(ep, iov, count, HMEM_UNLIKELY(flags & HMEM_SLOW_PATH_FLAGS),
				  scan);
}

/*
 * Returns `ret`, the provider's result for a call that was passed on. If the call succeeded, it
 * first records the operation for the statistics or the counter, where they need it.
 */
HMEM_INLINE ssize_t hmem_host_result(const struct hmem_ep *ep, enum hmem_kind kind, size_t bytes,
				     ssize_t ret)
{
	if (HMEM_UNLIKELY(hmem_notes_host_ops(ep, kind)) && !ret)
		hmem_note_host_op(ep->core, kind, bytes);
	return ret;
}

/* Works like hmem_host_result() for a call that has a vector. */
HMEM_INLINE ssize_t hmem_host_vector_result(const struct hmem_ep *ep, enum hmem_kind kind,
					    const struct iovec *iov, size_t count, ssize_t ret)
{
	if (HMEM_UNLIKELY(hmem_notes_host_ops(ep, kind)) && !ret)
		hmem_note_host_op(ep->core, kind, hmem_vector_bytes(iov, count));
	return ret;
}

#endif
