/* SPDX-License-Identifier: BSD-2-Clause */
/* Posting a transfer call that an entry point cannot simply pass on to the provider. */
#ifndef HMEM_HOOK_XFER_POST_H
#define HMEM_HOOK_XFER_POST_H

#include "xfer/ep.h"

/* Posts the call, and returns the application's result. It may change `xfer` and its lists. */
ssize_t hmem_post(struct hmem_ep *ep, struct hmem_xfer *xfer, const struct hmem_scan *scan);

/* Returns the sum of the lengths, or SIZE_MAX if that overflows. */
size_t hmem_vector_bytes(const struct iovec *iov, size_t count);

/* Whether the endpoint wants hmem_note_host_op() for host operations of this kind. */
HMEM_INLINE bool hmem_notes_host_ops(const struct hmem_ep *ep, enum hmem_kind kind)
{
	return atomic_load_explicit(&ep->core->host_notes[kind], memory_order_relaxed);
}

/* Records a host operation that the provider has accepted. */
void hmem_note_host_op(struct hmem_ep_core *core, enum hmem_kind kind, size_t bytes);

/*
 * Returns the flags to give the provider. After FI_MORE it may hold its work back until the next
 * call. If that call has device memory, the hook may refuse it before the provider hears of it, and
 * the work would never start. So the flag is dropped in a process that relies on the hook for a
 * GPU.
 */
HMEM_INLINE uint64_t hmem_host_flags(const struct hmem_ep *ep, uint64_t flags)
{
	return HMEM_UNLIKELY(flags & FI_MORE) && ep->core->domain->drops_more ? flags & ~FI_MORE :
										flags;
}

#endif
