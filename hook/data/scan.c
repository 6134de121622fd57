/* SPDX-License-Identifier: BSD-2-Clause */
#include "data/scan.h"

const struct iovec hmem_no_buffer;

bool hmem_scan_stack(const void *buf)
{
	hmem_host_learn_stack();
	return hmem_in_stack(buf);
}

/* Continues the scan with another list, and returns true if that is all host memory too. */
static bool scan_more(const struct hmem_ep *ep, const struct iovec *iov, size_t count,
		      struct hmem_scan *scan)
{
	for (size_t i = 0; iov && i < count; i++, scan->host_segments++)
		if (hmem_scan_segment(ep, iov[i].iov_base, iov[i].iov_len, scan))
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
