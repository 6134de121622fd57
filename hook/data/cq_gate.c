/* SPDX-License-Identifier: BSD-2-Clause */
#include "data/cq_gate.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "data/chunks.h"
#include "data/cntr.h"
#include "hmem/op.h"
#include "peer/peer.h"

enum {
	/* How long a sleeper can hold others up if the provider loses a signal. */
	SLEEP_SLICE_MS = 250,
	LOCK_RETRY_MS = 1
};

static bool lock_within(struct hmem_cq *cq, int milliseconds)
{
	const int64_t until = hmem_clock_ns(CLOCK_REALTIME) + (int64_t)milliseconds * 1000000;
	const struct timespec limit = { until / 1000000000, until % 1000000000 };

	return !pthread_mutex_timedlock(&cq->lock, &limit);
}

void hmem_cq_lock(struct hmem_cq *cq)
{
	if (!pthread_mutex_trylock(&cq->lock))
		return;
	cq->waiters++;
	do {
		if (cq->sleeping && cq->can_signal)
			fi_cq_signal(cq->object.inner.cq);
	} while (!lock_within(cq, LOCK_RETRY_MS));
	cq->waiters--;
}

void hmem_cq_unlock(struct hmem_cq *cq)
{
	/* Wakes whoever sleeps on the wait object. Each time, as any read may have cleared it. */
	if (cq->comps.count && cq->can_signal && cq->watched && !cq->closed)
		fi_cq_signal(cq->object.inner.cq);
	pthread_mutex_unlock(&cq->lock);
}

/* Makes the entry the application's. Returns HMEM_SHOW for one that already is. */
static enum hmem_outcome finish(struct hmem_cq *cq, struct hmem_comp *held)
{
	struct fi_cq_tagged_entry *entry = &held->entry;
	struct hmem_peer_domain *agent = cq->domain->peer;
	const struct hmem_completion completion = {
		.entry = entry,
		.error = abs(held->error), /* see HMEM_QUIRK_NEGATIVE_CQ_ERRORS */
		.prov_errno = held->prov_errno,
		.selective = cq->selective_shared_rx,
		.shared_adjust = cq->shared_rx_cntr ? &cq->shared_rx_cntr->adjust : NULL,
		.progress = &cq->progress,
	};
	struct hmem_op *op = hmem_cq_find_record(cq, (struct fi_cq_msg_entry *)entry);

	if (!op)
		op = hmem_op_find_by_user_context(cq->engine, entry->op_context);
	if (!op)
		return agent && hmem_peer_intercept(agent, held) ? HMEM_HIDE : HMEM_SHOW;
	if (op->flags & HMEM_OP_MAY_RNDV && hmem_peer_take_ticket(cq, op, held, &completion))
		return HMEM_HIDE;
	if (!(op->flags & HMEM_OP_CHUNK))
		return hmem_op_complete(op, &completion);
	if (!op->orphan) {
		hmem_chunks_complete(op, &completion);
		return HMEM_HIDE;
	}
	entry->op_context = op->context;
	return HMEM_HIDE;
}

static void absorb(struct hmem_cq *cq, const void *entries, size_t count, const fi_addr_t *sources)
{
	for (size_t i = 0; i < count; i++) {
		struct hmem_comp held = { .source = sources ? sources[i] : FI_ADDR_NOTAVAIL };
		enum hmem_outcome outcome;

		memcpy(&held.entry, (const char *)entries + i * cq->inner_size, cq->inner_size);
		outcome = finish(cq, &held);
		if (outcome == HMEM_FAIL) {
			held.error = FI_EIO;
			held.entry.len = 0;
		}
		if (outcome != HMEM_HIDE && !cq->is_private)
			hmem_comp_queue_push(&cq->comps, &held);
	}
}

/* An error entry begins like a tagged one, and every API version has that much of it. */
static void finish_in_place(struct hmem_cq *cq, struct fi_cq_err_entry *error)
{
	struct hmem_comp held = { .error = error->err ? error->err : FI_EOTHER,
				  .prov_errno = error->prov_errno };

	memcpy(&held.entry, error, sizeof(held.entry));
	finish(cq, &held);
	memcpy(error, &held.entry, sizeof(held.entry));
}

/* Whether an error may be the hook's own, which the application must not be sent to fetch. */
static bool may_hide_errors(const struct hmem_cq *cq)
{
	return !LIST_EMPTY(&cq->chunked) || cq->domain->peer;
}

static bool pull_error(struct hmem_cq *cq)
{
	union hmem_cq_err_entry error = { .tail.src_addr = FI_ADDR_NOTAVAIL };
	struct fid_cq *inner = cq->object.inner.cq;
	struct hmem_comp held;

	if (hmem_comp_queue_reserve(&cq->comps, 1) ||
	    inner->ops->readerr(inner, &error.entry, 0) <= 0)
		return false;
	held = hmem_comp_from_error(&error);
	if (finish(cq, &held) != HMEM_HIDE && !cq->is_private)
		hmem_comp_queue_push(&cq->comps, &held);
	else
		free(held.err_data);
	return true;
}

/* Moves one batch from the provider to the held entries, and returns what the provider did. */
static ssize_t pull(struct hmem_cq *cq, size_t count, bool with_sources,
		    const struct hmem_cq_wait *wait)
{
	struct fi_cq_tagged_entry batch[HMEM_CQ_BATCH];
	fi_addr_t addresses[HMEM_CQ_BATCH];
	fi_addr_t *sources = with_sources ? addresses : NULL;
	ssize_t ret;

	if (!LIST_EMPTY(&cq->chunked))
		hmem_chunks_advance(cq);
	ret = hmem_comp_queue_reserve(&cq->comps, count);
	if (ret)
		return ret;
	for (size_t i = 0; sources && i < count; i++)
		sources[i] = FI_ADDR_NOTAVAIL;
	ret = hmem_cq_call_provider(cq->object.inner.cq, batch, count, sources, wait);
	if (wait)
		cq->sleeping = false;
	if (ret > 0)
		absorb(cq, batch, (size_t)ret, sources);

	if (ret == -FI_EAVAIL && may_hide_errors(cq) && pull_error(cq))
		ret = 1;
	if (ret > 0 && !LIST_EMPTY(&cq->chunked))
		hmem_chunks_advance(cq);
	return ret;
}

/*
 * Reads ahead of the application, so it is not known which call will take these entries. Sources
 * are asked for only if that call may want them: see HMEM_QUIRK_READFROM_DIFFERS.
 */
static ssize_t pull_early(struct hmem_cq *cq)
{
	if ((cq->wants_sources || cq->domain->caps & FI_SOURCE) && !cq->lacks_readfrom) {
		const ssize_t ret = pull(cq, HMEM_CQ_BATCH, true, NULL);

		if (ret != -FI_ENOSYS)
			return ret;
		cq->lacks_readfrom = true;
	}
	return pull(cq, HMEM_CQ_BATCH, false, NULL);
}

/* Leaves the lock. */
static void drain_and_leave(struct hmem_cq *cq)
{
	ssize_t ret = cq->closed ? -FI_EAGAIN : 1;

	hmem_set_flag(&cq->engine->serialized);
	while (ret > 0 || (ret == -FI_EAVAIL && pull_error(cq)))
		ret = pull_early(cq);

	hmem_cq_unlock(cq);
}

void hmem_cq_drain(struct hmem_cq *cq)
{
	hmem_cq_lock(cq);
	drain_and_leave(cq);
}

void hmem_cq_try_drain(struct hmem_cq *cq)
{
	if (!pthread_mutex_trylock(&cq->lock))
		drain_and_leave(cq);
}

void hmem_cq_progress_locked(struct hmem_progress_cb *progress)
{
	struct hmem_cq *cq = HMEM_CONTAINER(progress, struct hmem_cq, progress);
	struct fi_cq_tagged_entry unused;

	if (!cq->closed)
		fi_cq_read(cq->object.inner.cq, &unused, 0);
}

void hmem_cq_progress(struct hmem_cq *cq)
{
	if (pthread_mutex_trylock(&cq->lock))
		return;
	hmem_cq_progress_locked(&cq->progress);
	hmem_cq_unlock(cq);
}

static ssize_t hand_over(struct hmem_cq *cq, const struct hmem_cq_read *read)
{
	return hmem_comp_queue_read(&cq->comps, read->buf, cq->entry_size, read->count,
				    read->sources);
}

static ssize_t read_locked(struct hmem_cq *cq, const struct hmem_cq_read *read)
{
	ssize_t ret;
	size_t want;

	/* Even with enough held, the application relies on this call for progress. */
	do {
		want = hmem_min(read->count - hmem_min(read->count, cq->comps.count),
				HMEM_CQ_BATCH);
		ret = pull(cq, want, read->sources != NULL, NULL);
	} while (ret > 0 && cq->comps.count < read->count &&
		 ((size_t)ret == want || !cq->comps.count));
	return (cq->comps.count || ret > 0) && ret != -FI_ENOSYS ? hand_over(cq, read) : ret;
}

ssize_t hmem_cq_read_serialized(struct hmem_cq *cq, const struct hmem_cq_read *read)
{
	ssize_t ret;

	hmem_domain_progress(cq->domain);

	/* A sleeper means that the queue is empty, and that it will get the next entry. */
	if (cq->sleeping)
		return -FI_EAGAIN;
	hmem_cq_lock(cq);
	ret = read_locked(cq, read);
	hmem_cq_unlock(cq);
	return ret;
}

ssize_t hmem_cq_adopt(struct hmem_cq *cq, const void *entries, size_t count,
		      const struct hmem_cq_read *read)
{
	ssize_t ret;

	hmem_cq_lock(cq);
	hmem_comp_queue_reserve_nofail(&cq->comps, count);
	absorb(cq, entries, count, read->sources);
	ret = hand_over(cq, read);
	hmem_cq_unlock(cq);
	return ret;
}

static ssize_t sread_locked(struct hmem_cq *cq, const struct hmem_cq_read *read,
			    struct hmem_cq_wait *sleep)
{
	ssize_t ret;

	if (cq->comps.count)
		return read_locked(cq, read);
	cq->sleeping = true;
	if (cq->waiters || cq->signalled)
		sleep->timeout = 0;
	else if (cq->domain->has_backlog && sleep->timeout)
		sleep->timeout = 1;
	ret = pull(cq, hmem_min(read->count, HMEM_CQ_BATCH), read->sources != NULL, sleep);
	cq->sleeping = false;
	if (ret <= 0 && !cq->comps.count)
		return ret;
	return (size_t)ret == HMEM_CQ_BATCH && cq->comps.count < read->count ?
		       read_locked(cq, read) :
		       hand_over(cq, read);
}

/* Hidden entries and our own signals end the provider's wait, but must not end the application's.
 */
ssize_t hmem_cq_sread(struct hmem_cq *cq, const struct hmem_cq_read *read, const void *condition,
		      int64_t deadline)
{
	ssize_t ret = -FI_EAGAIN;

	for (;;) {
		hmem_domain_idle(cq->domain);
		hmem_domain_progress(cq->domain);
		if (cq->waiters) {
			sched_yield();
		} else if (lock_within(cq, hmem_time_left(deadline, 10 * LOCK_RETRY_MS))) {
			struct hmem_cq_wait sleep = { condition,
						      hmem_time_left(deadline, SLEEP_SLICE_MS) };

			ret = sread_locked(cq, read, &sleep);
			hmem_cq_unlock(cq);
		}
		if (!hmem_cq_wait_was_empty(ret) || atomic_exchange(&cq->signalled, false))
			return ret;
		if (!hmem_time_left(deadline, 1))
			return ret == -FI_ECANCELED ? -FI_EAGAIN : ret;
	}
}

ssize_t hmem_cq_readerr(struct hmem_cq *cq, struct fi_cq_err_entry *error, uint64_t flags)
{
	struct fid_cq *inner = cq->object.inner.cq;
	ssize_t ret;

	hmem_cq_lock(cq);
	if (!cq->comps.count && may_hide_errors(cq))
		pull_error(cq);
	if (cq->comps.count || may_hide_errors(cq)) {
		ret = hmem_comp_queue_read_error(&cq->comps, error, cq->domain->api_version);
	} else {
		/* Not fi_cq_readerr(): in 2.x headers it writes a field that the caller may lack.
		 */
		ret = inner->ops->readerr(inner, error, flags);
		if (ret > 0)
			finish_in_place(cq, error);
	}
	hmem_cq_unlock(cq);
	if (ret > 0)
		cq->domain->errors_read++;
	return ret;
}
