/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The calls that take one buffer, such as fi_send, fi_trecv and fi_inject_write.
 *
 * All of this is inlined into each entry point, together with its `call`. That is why `xfer` goes
 * by value: the compiler then keeps it in registers, and writes it out only for hmem_post().
 */
#ifndef HMEM_HOOK_DATA_BUFFER_H
#define HMEM_HOOK_DATA_BUFFER_H

#include "data/scan.h"

/* Makes the call on the provider with these arguments. */
HMEM_INLINE ssize_t hmem_call_with(const struct hmem_ep *ep, struct hmem_xfer xfer,
				   struct iovec iov, void *desc, void *context)
{
	struct hmem_list list = hmem_byte_list(xfer.kind, &iov, &desc, 1);

	xfer.lists = &list;
	xfer.context = context;
	return xfer.call(ep->object.inner.ep, &xfer);
}

/* Posts a call that cannot be passed on as it is. */
HMEM_INLINE ssize_t hmem_post_scanned(struct hmem_ep *ep, struct hmem_xfer xfer, void *desc,
				      const struct hmem_scan *scan)
{
	struct hmem_op *op = NULL;
	struct hmem_xfer whole;
	struct hmem_list list;
	struct iovec iov;
	void *own_desc;
	ssize_t ret = 0;

	xfer.flags = hmem_implied_flags(ep, xfer.kind, xfer.form);
	if (scan->found && !ep->core->peer)
		op = hmem_get_routine_op(ep, &xfer, desc, scan);
	if (HMEM_LIKELY(op)) {
		ret = hmem_call_with(ep, xfer, (struct iovec){ (void *)scan->addr, scan->len },
				     hmem_op_cached_desc(op), op);
		if (HMEM_LIKELY(!ret))
			return 0;
	}
	iov = (struct iovec){ (void *)scan->addr, scan->len };
	own_desc = desc;
	list = hmem_byte_list(xfer.kind, &iov, &own_desc, 1);
	whole = xfer;
	whole.lists = &list;
	whole.list_count = 1;
	return op ? hmem_post_refused(ep, &whole, scan, op, ret) : hmem_post(ep, &whole, scan);
}

/* Does the rest of hmem_transfer_buffer(). `host` says that the buffer is surely host memory. */
HMEM_INLINE ssize_t hmem_scan_and_post(struct hmem_ep *ep, struct hmem_xfer xfer, const void *buf,
				       size_t len, void *desc, bool host, bool must_post)
{
	struct hmem_scan scan;

	scan.host_segments = 0;
	scan.addr = (uintptr_t)buf;
	scan.len = len;
	scan.found = !host && hmem_scan_finds_device(ep, &scan);
	if (scan.found || must_post || hmem_has_slow_path(ep))
		return hmem_post_scanned(ep, xfer, desc, &scan);
	return hmem_host_result(ep, xfer.kind, scan.len,
				hmem_call_with(ep, xfer,
					       (struct iovec){ (void *)scan.addr, scan.len }, desc,
					       xfer.context));
}

/*
 * Carries out the call, and returns the application's result. `xfer` needs no flags or lists. If
 * `must_post` is set, hook/peer has to see the call whatever its memory.
 */
HMEM_INLINE ssize_t hmem_transfer_buffer(struct hmem_ep *ep, struct hmem_xfer xfer, const void *buf,
					 size_t len, void *desc, bool must_post)
{
	const bool host = hmem_surely_host(buf);

	/* Nothing follows this call, so it is a jump, and no registers are saved for it. */
	if (host && !must_post && !hmem_has_slow_path(ep) &&
	    HMEM_LIKELY(!hmem_notes_host_ops(ep, xfer.kind)))
		return hmem_call_with(ep, xfer, (struct iovec){ (void *)buf, len }, desc,
				      xfer.context);
	return hmem_scan_and_post(ep, xfer, buf, len, desc, host, must_post);
}

#endif
