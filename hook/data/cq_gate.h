/* SPDX-License-Identifier: BSD-2-Clause */
/* Reading a CQ under its lock. For this folder. */
#ifndef HMEM_HOOK_DATA_CQ_GATE_H
#define HMEM_HOOK_DATA_CQ_GATE_H

#include "data/cq.h"

struct hmem_cq_read {
	void *buf;
	size_t count;
	fi_addr_t *sources; /* NULL for the calls that give none */
};

/* The arguments of a blocking read. */
struct hmem_cq_wait {
	const void *condition;
	int timeout;
};

/* Makes the one of the four read calls that has these arguments. Both pointers may be NULL. */
HMEM_INLINE ssize_t hmem_cq_call_provider(struct fid_cq *cq, void *buf, size_t count,
					  fi_addr_t *sources, const struct hmem_cq_wait *wait)
{
	if (wait && sources)
		return fi_cq_sreadfrom(cq, buf, count, sources, wait->condition, wait->timeout);
	if (wait)
		return fi_cq_sread(cq, buf, count, wait->condition, wait->timeout);
	return sources ? fi_cq_readfrom(cq, buf, count, sources) : fi_cq_read(cq, buf, count);
}

/* Whether a blocking read timed out or was signalled. See HMEM_QUIRK_SIGNAL_CANCELS_READ. */
static inline bool hmem_cq_wait_was_empty(ssize_t ret)
{
	return ret == -FI_EAGAIN || ret == -FI_ETIMEDOUT || ret == -FI_ECANCELED;
}

/*
 * The record whose operation an entry completes, or NULL. A peer's read or write completes none,
 * unless it has consumed a receive, so a record's address in such an entry is only a leftover.
 * That is replaced by NULL: see HMEM_QUIRK_STALE_REMOTE_CONTEXT.
 */
HMEM_INLINE struct hmem_op *hmem_cq_find_record(const struct hmem_cq *cq,
						struct fi_cq_msg_entry *entry)
{
	const uint64_t local = FI_SEND | FI_RECV | FI_READ | FI_WRITE;
	struct hmem_op *op = hmem_op_table_find(&cq->engine->op_table, entry->op_context);

	if (HMEM_LIKELY(!op || !(entry->flags & HMEM_FI_REMOTE_ACCESS)) || entry->flags & local ||
	    cq->domain->cq_data_takes_receive)
		return op;
	entry->op_context = NULL;
	return NULL;
}

/* Takes the lock, waking a sleeper who has it. */
void hmem_cq_lock(struct hmem_cq *cq);
void hmem_cq_unlock(struct hmem_cq *cq);

ssize_t hmem_cq_read_serialized(struct hmem_cq *cq, const struct hmem_cq_read *read);
ssize_t hmem_cq_sread(struct hmem_cq *cq, const struct hmem_cq_read *read, const void *condition,
		      int64_t deadline);
ssize_t hmem_cq_readerr(struct hmem_cq *cq, struct fi_cq_err_entry *error, uint64_t flags);

/* For entries that were taken without the lock just as the engine became serialized. */
ssize_t hmem_cq_adopt(struct hmem_cq *cq, const void *entries, size_t count,
		      const struct hmem_cq_read *read);

/* The CQ's progress. */
void hmem_cq_progress_locked(struct hmem_progress_cb *progress);

#endif
