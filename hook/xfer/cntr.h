/* SPDX-License-Identifier: BSD-2-Clause */
/* The state of a wrapped counter. hook/object/cntr.c has its calls. */
#ifndef HMEM_HOOK_XFER_CNTR_H
#define HMEM_HOOK_XFER_CNTR_H

#include "xfer/cntr_adjust.h"
#include "xfer/ep.h"

struct hmem_cntr {
	struct hmem_object object;
	struct hmem_domain *domain;
	union hmem_queue_attr inner_attr;
	struct hmem_set_member wait_set;
	struct hmem_cntr_adjust adjust;
	atomic_uint chunked_operations; /* How many are in progress whose chunks it counts. */

	/* For fi_cntr_wait(), which ends when the error count changes. */
	_Atomic uint64_t errors_known; /* The error count that the application last saw. */
	atomic_uint errors_read;       /* The domain's `errors_read` when the last wait began. */

	pthread_mutex_t lock; /* Guards the rest, and is taken before a CQ's locks. */
	LIST_HEAD(, hmem_cntr_binding) bindings;
	struct hmem_cntr_view view;
	/* The provider's values when the CQs were last drained in full. */
	_Atomic uint64_t drained_at;
	uint64_t errors_drained_at;
};

#endif
