/* SPDX-License-Identifier: BSD-2-Clause */
#include "xfer/cq.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "xfer/chunks.h"
#include "xfer/cntr.h"
#include "xfer/stage.h"

enum {
	/* This is how long a sleeper can hold others up if the provider loses a signal. */
	MAX_SLEEP_MS = 250,
	LOCK_RETRY_MS = 1
};

HMEM_THREAD_LOCAL unsigned hmem_cq_locks_held;

/* Takes the result of a call that tries for `lock`, and returns whether it got it. */
static bool got_lock(int result)
{
#ifdef HMEM_ASSERTIONS
	hmem_cq_locks_held += !result;
#endif
	return !result;
}

static bool lock_within(struct hmem_cq *cq, int milliseconds)
{
	const int64_t until = hmem_clock_ns(CLOCK_REALTIME) + (int64_t)milliseconds * 1000000;
	const struct timespec limit = { until / 1000000000, until % 1000000000 };

	return got_lock(pthread_mutex_timedlock(&cq->lock, &limit));
}

void hmem_cq_lock(struct hmem_cq *cq)
{
	HMEM_ASSERT_MAY_BLOCK();
	HMEM_ASSERT(!hmem_cq_locks_held);
	if (got_lock(pthread_mutex_trylock(&cq->lock)))
		return;
	cq->lock_waiters++;
	do {
		if (cq->sleeping && cq->can_signal)
			fi_cq_signal(cq->object.inner.cq);
	} while (!lock_within(cq, LOCK_RETRY_MS));
	cq->lock_waiters--;
}

void hmem_cq_unlock(struct hmem_cq *cq)
{
	/* The wait object is signalled each time, because any read may have cleared it. */
	if (cq->comps.count && cq->can_signal && cq->has_wait_fd && !cq->closed)
		fi_cq_signal(cq->object.inner.cq);
#ifdef HMEM_ASSERTIONS
	assert(hmem_cq_locks_held > 0);
	hmem_cq_locks_held--;
#endif
	pthread_mutex_unlock(&cq->lock);
}

static struct hmem_completion describe(const struct hmem_cq *cq, struct hmem_comp_node *node)
{
	return (struct hmem_completion){
		.entry = &node->comp.entry,
		.error = abs(node->comp.error), /* See HMEM_QUIRK_NEGATIVE_CQ_ERRORS. */
		.copy_failed = node->copy_error != 0,
		.selective = cq->selective_shared_rx,
		.shared_adjust = cq->shared_rx_cntr ? &cq->shared_rx_cntr->adjust : NULL,
	};
}

/* Completes the operation of an entry, and makes the entry the application's or drops it. */
static void complete(struct hmem_cq *cq, struct hmem_comp_node *node, struct hmem_op *op)
{
	const struct hmem_completion completion = describe(cq, node);
	const enum hmem_outcome outcome =
		op->flags & HMEM_OP_CHUNK ? hmem_chunk_complete(op, &completion, &node->comp) :
					    hmem_op_complete(op, &completion);

	HMEM_ASSERT(hmem_cq_locks_held);
	if (outcome == HMEM_FAIL) {
		node->comp.error = FI_EIO;
		node->comp.entry.len = 0;
	}
	if (outcome == HMEM_HIDE || cq->is_private)
		hmem_comp_queue_remove(&cq->comps, node);
}

static bool is_taken_by_peer_protocol(struct hmem_cq *cq, struct hmem_comp_node *node,
				      struct hmem_op *op)
{
	const struct hmem_completion completion = describe(cq, node);

	return (!op || op->flags & HMEM_OP_MAY_RNDV) &&
	       cq->domain->peer_ops->take_entry(cq, op, &node->comp, &completion);
}

/* This is step 1, for one entry. */
static void add_completion(struct hmem_cq *cq, const struct hmem_comp *comp)
{
	struct hmem_comp_node *node = hmem_comp_queue_push(&cq->comps, comp);
	struct fi_cq_tagged_entry *entry = &node->comp.entry;
	struct hmem_op *op = hmem_cq_find_record(cq, (struct fi_cq_msg_entry *)entry);

	if (!op)
		op = hmem_op_take_by_user_context(&cq->domain->op_table, entry->op_context);
	node->has_record = op != NULL;
	if ((cq->domain->peer && is_taken_by_peer_protocol(cq, node, op)) ||
	    (!op && cq->is_private)) {
		hmem_comp_queue_remove(&cq->comps, node);
	} else if (op && (hmem_stage_has_data(op, abs(comp->error)) ||
			  /* A multi-receive's entries must be completed in their order. */
			  (op->flags & HMEM_OP_MULTI_RECV && op->flags & HMEM_OP_COPIES_BACK))) {
		node->copying = op;
		STAILQ_INSERT_TAIL(&cq->uncopied, node, copy_link);
	} else if (op) {
		complete(cq, node, op);
	}
}

static void add_entries(struct hmem_cq *cq, const void *entries, size_t count,
			const fi_addr_t *sources)
{
	for (size_t i = 0; i < count; i++) {
		struct hmem_comp comp = { .source = sources ? sources[i] : FI_ADDR_NOTAVAIL };

		memcpy(&comp.entry, (const char *)entries + i * cq->inner_size, cq->inner_size);
		add_completion(cq, &comp);
	}
}

static void start_copy(struct hmem_comp_node *node, struct hmem_copies *copies)
{
	const int error = abs(node->comp.error);
	struct hmem_op *op = node->copying;

	node->referenced = hmem_op_ref(op);
	if (!hmem_stage_has_data(op, error))
		return;
	/* If the endpoint has closed, the bounce buffers have gone with it. */
	if (!node->referenced)
		node->copy_error = node->comp.entry.len ? -FI_EIO : 0;
	else if (!(op->flags & HMEM_OP_CHUNK && hmem_chunk_is_unwanted(op)))
		hmem_stage_copy_back(op, &node->comp.entry, error == FI_ETRUNC, copies,
				     &node->copy_error);
}

/* These are steps 2 and 3. It is called with both locks, and returns with `lock` alone. */
static void copy_and_complete(struct hmem_cq *cq)
{
	struct hmem_comp_node *first = STAILQ_FIRST(&cq->uncopied);
	struct hmem_copies copies = { .progress = &cq->progress };
	struct hmem_comp_node *next;

	if (first) {
		copies.overlap = STAILQ_NEXT(first, copy_link) != NULL;
		STAILQ_INIT(&cq->uncopied);
		hmem_cq_unlock(cq);
		for (struct hmem_comp_node *node = first; node; node = STAILQ_NEXT(node, copy_link))
			start_copy(node, &copies);
		hmem_copies_wait(&copies);
		hmem_cq_lock(cq);
	}
	for (struct hmem_comp_node *node = first; node; node = next) {
		struct hmem_op *op = node->copying;
		const bool referenced = node->referenced;

		next = STAILQ_NEXT(node, copy_link);
		node->copying = NULL;
		complete(cq, node, op);
		if (referenced)
			hmem_op_unref(op);
	}
	pthread_mutex_unlock(&cq->copy_lock);
}

/* If another thread is copying, the work is left for a later call. */
static void try_to_copy(struct hmem_cq *cq)
{
	if (!STAILQ_EMPTY(&cq->uncopied) && !pthread_mutex_trylock(&cq->copy_lock))
		copy_and_complete(cq);
}

static bool pull_error(struct hmem_cq *cq)
{
	union hmem_cq_err_entry error = { .tail.src_addr = FI_ADDR_NOTAVAIL };
	struct fid_cq *inner = cq->object.inner.cq;
	struct hmem_comp comp;

	if (hmem_comp_queue_reserve(&cq->comps, 1) ||
	    inner->ops->readerr(inner, &error.entry, 0) <= 0)
		return false;
	comp = hmem_comp_from_error(&error);
	add_completion(cq, &comp);
	return true;
}

/* Whether an error may be the hook's own, which the application must not be sent to fetch. */
static bool may_hide_errors(const struct hmem_cq *cq)
{
	return cq->domain->tx_queue.chunked || cq->domain->peer;
}

/* Takes up to `count` entries from the provider, and returns how many, or else its error. */
static ssize_t pull(struct hmem_cq *cq, size_t count, bool with_sources,
		    const struct hmem_cq_wait *wait)
{
	fi_addr_t *sources = with_sources ? cq->batch_sources : NULL;
	ssize_t ret = hmem_comp_queue_reserve(&cq->comps, count);

	HMEM_ASSERT(hmem_cq_locks_held);
	for (size_t i = 0; sources && i < count; i++)
		sources[i] = FI_ADDR_NOTAVAIL;
	if (!ret)
		ret = hmem_cq_call_provider(cq->object.inner.cq, cq->batch, count, sources, wait);
	if (wait)
		cq->sleeping = false;
	if (ret > 0)
		add_entries(cq, cq->batch, (size_t)ret, sources);
	return ret == -FI_EAVAIL && may_hide_errors(cq) && pull_error(cq) ? 1 : ret;
}

/*
 * Reads ahead of the application, so it is not known which call will take these entries. Sources
 * are asked for only if that call may want them. See HMEM_QUIRK_READFROM_DIFFERS.
 */
static void pull_all(struct hmem_cq *cq)
{
	ssize_t ret = !cq->closed;

	while (ret > 0) {
		const bool with_sources =
			(cq->wants_sources || cq->domain->caps & FI_SOURCE) && !cq->lacks_readfrom;

		ret = pull(cq, HMEM_CQ_BATCH, with_sources, NULL);
		if (ret == -FI_ENOSYS && with_sources) {
			cq->lacks_readfrom = true;
			ret = 1;
		} else if (ret == -FI_EAVAIL) {
			ret = pull_error(cq);
		}
	}
}

bool hmem_cq_wake_sleepers(struct hmem_domain *domain)
{
	const struct hmem_sleeper *sleeper;
	bool all = true;

	pthread_mutex_lock(&domain->sleeper_lock);
	LIST_FOREACH(sleeper, &domain->sleepers, link)
		all &= !fi_cq_signal(sleeper->cq->object.inner.cq);
	pthread_mutex_unlock(&domain->sleeper_lock);
	return all;
}

void hmem_cq_drain(struct hmem_cq *cq)
{
	hmem_domain_serialize(cq->domain);

	/* A reader without the lock may have an entry that hmem_cq_adopt() has yet to get. */
	while (cq->unlocked_readers && hmem_cq_wake_sleepers(cq->domain))
		sched_yield();
	pthread_mutex_lock(&cq->copy_lock);
	hmem_cq_lock(cq);
	pull_all(cq);
	copy_and_complete(cq);
	hmem_cq_unlock(cq);
}

void hmem_cq_try_drain(struct hmem_cq *cq)
{
	if (!got_lock(pthread_mutex_trylock(&cq->lock)))
		return;
	hmem_domain_serialize(cq->domain);
	pull_all(cq);
	try_to_copy(cq);
	hmem_cq_unlock(cq);
}

void hmem_cq_report(struct hmem_cq *cq, const struct hmem_comp *comp)
{
	if (cq->is_private)
		return;
	hmem_cq_lock(cq);
	hmem_comp_queue_reserve_nofail(&cq->comps, 1);
	hmem_comp_queue_push(&cq->comps, comp)->has_record = true;
	hmem_cq_unlock(cq);
}

static void run_progress(struct hmem_progress_cb *progress)
{
	struct hmem_cq *cq = HMEM_CONTAINER(progress, struct hmem_cq, progress);

	if (!got_lock(pthread_mutex_trylock(&cq->lock)))
		return;
	if (!cq->closed)
		fi_cq_read(cq->object.inner.cq, cq->batch, 0);
	hmem_cq_unlock(cq);
}

static void run_reclaim(struct hmem_progress_cb *reclaim)
{
	struct hmem_cq *cq = HMEM_CONTAINER(reclaim, struct hmem_cq, reclaim);

	/* Until the domain is serialized, no operation in flight has a bounce buffer. */
	if (cq->domain->serialized)
		hmem_cq_try_drain(cq);
}

void hmem_cq_init(struct hmem_cq *cq, struct hmem_domain *domain)
{
	cq->domain = domain;
	cq->progress.run = run_progress;
	cq->reclaim.run = run_reclaim;
	/* A peer's notification may stand for data that an earlier entry brings. */
	cq->ordered = domain->peer != NULL;
	pthread_mutex_init(&cq->copy_lock, NULL);
	pthread_mutex_init(&cq->lock, NULL);
	hmem_comp_queue_init(&cq->comps);
	STAILQ_INIT(&cq->uncopied);
}

static ssize_t hand_over(struct hmem_cq *cq, const struct hmem_cq_read *read)
{
	try_to_copy(cq);
	return hmem_comp_queue_read(&cq->comps, cq->ordered, read->buf, cq->entry_size, read->count,
				    read->sources);
}

/* Returns how many entries to ask the provider for, to fill the application's array. */
static size_t shortfall(const struct hmem_cq *cq, const struct hmem_cq_read *read)
{
	const struct hmem_comp_node *first = TAILQ_FIRST(&cq->comps.nodes);
	/* Behind another thread's copy, it is the later entries that this read can have. */
	const size_t kept = first && first->copying && !cq->ordered ? 0 : cq->comps.count;

	return hmem_min(read->count - hmem_min(read->count, kept), HMEM_CQ_BATCH);
}

static ssize_t read_locked(struct hmem_cq *cq, const struct hmem_cq_read *read)
{
	size_t want = shortfall(cq, read);
	ssize_t ret;

	/*
	 * The provider is called even if enough is kept, as the application relies on that for
	 * progress. It is called again if all that it gave was hidden, or if it may have more.
	 */
	while ((ret = pull(cq, want, read->sources != NULL, NULL)) > 0 &&
	       cq->comps.count < read->count && ((size_t)ret == want || !cq->comps.count))
		want = hmem_min(read->count - cq->comps.count, HMEM_CQ_BATCH);
	return (cq->comps.count || ret > 0) && ret != -FI_ENOSYS ? hand_over(cq, read) : ret;
}

ssize_t hmem_cq_read_serialized(struct hmem_cq *cq, const struct hmem_cq_read *read)
{
	ssize_t ret;

	/* A sleeper means that the queue is empty, and that it will get the next entry. */
	if (cq->sleeping)
		return -FI_EAGAIN;
	hmem_cq_lock(cq);
	ret = read_locked(cq, read);
	hmem_cq_unlock(cq);
	return ret;
}

static ssize_t sread_locked(struct hmem_cq *cq, const struct hmem_cq_read *read,
			    struct hmem_cq_wait *wait)
{
	ssize_t ret;

	if (cq->comps.count)
		return read_locked(cq, read);
	cq->sleeping = true;
	if (cq->lock_waiters || cq->signalled)
		wait->timeout = 0;
	else if (hmem_domain_needs_polling(cq->domain) && wait->timeout)
		wait->timeout = 1;
	ret = pull(cq, hmem_min(read->count, HMEM_CQ_BATCH), read->sources != NULL, wait);
	if (ret <= 0)
		return ret;
	return (size_t)ret == HMEM_CQ_BATCH && cq->comps.count < read->count ?
		       read_locked(cq, read) :
		       hand_over(cq, read);
}

ssize_t hmem_cq_sread_briefly(struct hmem_cq *cq, const struct hmem_cq_read *read,
			      const void *condition, int64_t deadline)
{
	ssize_t ret = -FI_EAGAIN;

	if (!cq->lock_waiters && lock_within(cq, hmem_time_left(deadline, 10 * LOCK_RETRY_MS))) {
		struct hmem_cq_wait wait = { condition, hmem_time_left(deadline, MAX_SLEEP_MS) };

		ret = sread_locked(cq, read, &wait);
		hmem_cq_unlock(cq);
	}
	/* Another thread needs the lock, or is copying what this one is waiting for. */
	if (ret == -FI_EAGAIN && (cq->lock_waiters || cq->comps.count))
		sched_yield();
	return ret;
}

ssize_t hmem_cq_adopt(struct hmem_cq *cq, const void *entries, size_t count,
		      const struct hmem_cq_read *read)
{
	ssize_t ret;

	hmem_cq_lock(cq);
	hmem_comp_queue_reserve_nofail(&cq->comps, count);
	add_entries(cq, entries, count, read->sources);
	ret = hand_over(cq, read);
	hmem_cq_unlock(cq);
	return ret;
}

ssize_t hmem_cq_readerr_serialized(struct hmem_cq *cq, struct fi_cq_err_entry *error)
{
	ssize_t ret;

	hmem_cq_lock(cq);
	if (!cq->comps.count)
		pull_error(cq);
	try_to_copy(cq);
	ret = hmem_comp_queue_read_error(&cq->comps, cq->ordered, error, cq->domain->api_version);
	hmem_cq_unlock(cq);
	return ret;
}

ssize_t hmem_cq_adopt_error(struct hmem_cq *cq, struct fi_cq_err_entry *error)
{
	union hmem_cq_err_entry whole = { .tail.src_addr = FI_ADDR_NOTAVAIL };
	struct hmem_comp comp;

	memcpy(&whole, error, hmem_cq_err_entry_size(cq->domain->api_version));
	comp = hmem_comp_from_error(&whole);
	hmem_cq_lock(cq);
	hmem_comp_queue_reserve_nofail(&cq->comps, 1);
	add_completion(cq, &comp);
	hmem_cq_unlock(cq);
	return hmem_cq_readerr_serialized(cq, error);
}
