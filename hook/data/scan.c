/* SPDX-License-Identifier: BSD-2-Clause */
#include "data/scan.h"

const struct iovec hmem_no_buffer;

/* Records one segment in `scan`, and returns true if it is host memory. */
HMEM_INLINE bool scan_segment(const struct hmem_ep *ep, const void *buf, size_t len,
			      struct hmem_scan *scan)
{
	if (HMEM_UNLIKELY(!hmem_thread_stack.high))
		hmem_host_learn_stack();
	scan->addr = (uintptr_t)buf;
	scan->len = len;
	scan->found = (len || ep->core->domain->checks_empty_buffers) && !hmem_in_stack(buf) &&
		      hmem_device_query_buffer(ep->core->runtimes, buf, len, &scan->memory);
	return !scan->found;
}

bool hmem_scan_buffer(const struct hmem_ep *ep, const void *buf, size_t len, struct hmem_scan *scan)
{
	scan->host_segments = 0;
	return scan_segment(ep, buf, len, scan) && !hmem_has_slow_path(ep);
}

/* Continues the scan with another list, and returns true if that is all host memory too. */
static bool scan_more(const struct hmem_ep *ep, const struct iovec *iov, size_t count,
		      struct hmem_scan *scan)
{
	for (size_t i = 0; iov && i < count; i++, scan->host_segments++)
		if (!hmem_surely_host(iov[i].iov_base) &&
		    !scan_segment(ep, iov[i].iov_base, iov[i].iov_len, scan))
			return false;
	return true;
}

bool hmem_scan_vector(const struct hmem_ep *ep, const struct iovec *iov, size_t count,
		      struct hmem_scan *scan)
{
	scan->host_segments = 0;
	scan->found = false;
	return scan_more(ep, iov, count, scan) && !hmem_has_slow_path(ep);
}

bool hmem_scan_lists(const struct hmem_ep *ep, const struct hmem_list *lists, size_t count,
		     struct hmem_scan *scan)
{
	scan->host_segments = 0;
	scan->found = false;
	for (size_t i = 0; i < count; i++)
		if (!scan_more(ep, lists[i].iov, lists[i].count, scan))
			return false;
	return !hmem_has_slow_path(ep);
}
