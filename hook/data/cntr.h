/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Counters. The provider counts a staged receive when the data is in the bounce buffer, which is
 * too early. So before a count is shown, the CQs behind it are drained, which does the copies. That
 * also frees the records of a program that never reads its CQ.
 *
 * A provider may count an operation before it writes the entry. While a counter has seen nothing
 * but our operations, we know what it should read, and show no more. Once it is mixed, we rely on
 * the provider's CQ read to wait for the thread that is between the two steps.
 */
#ifndef HMEM_HOOK_DATA_CNTR_H
#define HMEM_HOOK_DATA_CNTR_H

#include "endpoint.h"
#include "object/sets.h"

struct hmem_cntr {
	struct hmem_object object;
	struct hmem_domain *domain;
	union hmem_queue_attr inner_attr;
	struct hmem_cntr_adjust adjust;
	atomic_uint chunked_operations; /* in progress, whose parts the provider counts */
	struct hmem_set_member wait_set;
	_Atomic int64_t behind_since; /* in ms, while we show less than the provider; else 0 */

	_Atomic uint64_t errors_known; /* to the application, for fi_cntr_wait() */
	atomic_uint errors_read;       /* the domain's figure when the last wait began */

	pthread_mutex_t lock; /* guards the rest; taken before a CQ's */
	LIST_HEAD(, hmem_cntr_binding) links;
	uint64_t base;		     /* what the counter would read if `finished` were 0 */
	uint64_t explained;	     /* base + finished when we last held back */
	_Atomic uint64_t drained_at; /* the provider's count at the last full drain */
	uint64_t errors_drained_at;
	uint64_t shown;
	uint64_t uncounted_at_set; /* our corrections, as they stood when each count was last set */
	uint64_t extra_errors_at_set;
};

int hmem_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **cntr,
		   void *context);

void hmem_cntr_link(struct hmem_cntr *cntr, struct hmem_cntr_binding *link);
void hmem_cntr_unlink(struct hmem_cntr_binding *link);

/* If the handle is a counter of ours: it will count things that we do not see. Takes NULL. */
void hmem_cntr_note_foreign(struct fid *fid);

#endif
