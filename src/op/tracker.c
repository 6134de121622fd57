/* SPDX-License-Identifier: BSD-2-Clause */
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "op_internal.h"

/* Bounded, or cancelling every receive in turn would take quadratic time. */
#define TWIN_DISTANCE 256

static struct hmem_tracker *create_tracker(struct hmem_engine *engine)
{
	struct hmem_tracker *tracker = aligned_alloc(HMEM_CACHE_LINE, sizeof(*tracker));

	if (!tracker)
		return NULL;
	memset(tracker, 0, sizeof(*tracker));
	tracker->front.lock.needless = engine->abilities.single_threaded;
	tracker->engine = engine;
	TAILQ_INIT(&tracker->active);
	TAILQ_INIT(&tracker->spare);
	SLIST_INSERT_HEAD(&engine->trackers, tracker, link);
	return tracker;
}

int hmem_tracker_open(struct hmem_engine *engine, struct hmem_space *space,
		      struct hmem_tracker **opened)
{
	struct hmem_tracker *tracker;

	pthread_mutex_lock(&engine->lock);
	tracker = SLIST_FIRST(&engine->closed_trackers);
	if (tracker)
		SLIST_REMOVE_HEAD(&engine->closed_trackers, closed_link);
	else
		tracker = create_tracker(engine);
	pthread_mutex_unlock(&engine->lock);
	if (!tracker)
		return -FI_ENOMEM;
	tracker->space = space;
	hmem_cache_attach(&space->cache, &tracker->front);
	*opened = tracker;
	return 0;
}

int hmem_tracker_restock(struct hmem_tracker *tracker)
{
	struct hmem_op *op;
	int ret;

	hmem_unlock(&tracker->front.lock);
	ret = hmem_records_get(&tracker->engine->records, &op);
	hmem_lock(&tracker->front.lock);
	if (!ret)
		hmem_tracker_add_spare(tracker, op);
	return ret;
}

void hmem_op_release_holds(struct hmem_op *op)
{
	struct hmem_engine *engine = op->tracker->engine;
	struct hmem_space *space = op->tracker->space;

	for (uint32_t i = 0; i < op->hold_count; i++) {
		if (op->holds[i].entry)
			hmem_cache_release(&space->cache, op->holds[i].entry);
		if (op->holds[i].bounce)
			hmem_bounce_put(&space->bounces, op->holds[i].bounce);
	}
	if (op->flags & HMEM_OP_UNSWAPPED)
		hmem_op_forget_unswapped(engine, op);
	if (op->flags & HMEM_OP_COPIES_BACK)
		engine->copy_backs--;
}

/* Called with the tracker's lock. Drops it. */
void hmem_op_retire(struct hmem_op *op)
{
	struct hmem_tracker *tracker = op->tracker;
	struct hmem_records *records = &tracker->engine->records;
	bool spare;

	/* It stays listed meanwhile, so that the endpoint cannot close under us. */
	op->pins++;
	hmem_unlock(&tracker->front.lock);
	hmem_op_release_holds(op);
	hmem_lock(&tracker->front.lock);
	op->pins--;
	hmem_op_unlink(op);

	/* After an error we cannot be sure that a multi-receive buffer has had its last entry. */
	op->orphan |= (op->flags & HMEM_OP_MULTI_RECV) != 0;
	spare = !op->orphan && tracker->spare_count < HMEM_MOST_SPARE_RECORDS;
	if (spare)
		hmem_tracker_add_spare(tracker, op);
	hmem_unlock(&tracker->front.lock);
	if (spare)
		return;
	if (op->orphan)
		hmem_records_orphan(records, op);
	else
		hmem_records_put(records, op);
}

static void orphan_active_records(struct hmem_tracker *tracker)
{
	struct hmem_op *op;

	hmem_lock(&tracker->front.lock);
	while ((op = TAILQ_FIRST(&tracker->active))) {
		if (op->pins) {
			/* Another thread is in the middle of its completion. */
			hmem_unlock(&tracker->front.lock);
			sched_yield();
		} else {
			op->orphan = true;
			op->done = true;
			hmem_op_return_leases(op);
			hmem_op_retire(op);
		}
		hmem_lock(&tracker->front.lock);
	}
	memset(tracker->tallies, 0, sizeof(tracker->tallies));
	hmem_unlock(&tracker->front.lock);
}

void hmem_tracker_close(struct hmem_tracker *tracker)
{
	struct hmem_engine *engine = tracker->engine;
	struct hmem_op *op;

	orphan_active_records(tracker);
	while ((op = TAILQ_FIRST(&tracker->spare))) {
		TAILQ_REMOVE(&tracker->spare, op, link);
		hmem_records_put(&engine->records, op);
	}
	tracker->spare_count = 0;
	hmem_cache_detach(&tracker->space->cache, &tracker->front);

	pthread_mutex_lock(&engine->lock);
	SLIST_INSERT_HEAD(&engine->closed_trackers, tracker, closed_link);
	pthread_mutex_unlock(&engine->lock);
}

void hmem_tracker_set_tally(struct hmem_tracker *tracker, enum hmem_kind kind,
			    struct hmem_tally *tally)
{
	hmem_lock(&tracker->front.lock);
	tracker->tallies[kind] = tally;
	hmem_unlock(&tracker->front.lock);
}

size_t hmem_tracker_in_flight(struct hmem_tracker *tracker, enum hmem_kind kind)
{
	size_t count;

	hmem_lock(&tracker->front.lock);
	count = tracker->in_flight[kind];
	hmem_unlock(&tracker->front.lock);
	return count;
}

bool hmem_tracker_is_idle(struct hmem_tracker *tracker)
{
	bool idle;

	hmem_lock(&tracker->front.lock);
	idle = TAILQ_EMPTY(&tracker->active);
	hmem_unlock(&tracker->front.lock);
	return idle;
}

static void add_traffic(struct fi_hook_hmem_traffic *sum, const struct fi_hook_hmem_traffic *more)
{
	sum->operations += more->operations;
	sum->bytes += more->bytes;
}

void hmem_tracker_add_stats(struct hmem_tracker *tracker, struct fi_hook_hmem_stats *stats)
{
	hmem_lock(&tracker->front.lock);
	add_traffic(&stats->direct, &tracker->traffic[FI_HOOK_HMEM_DIRECT]);
	add_traffic(&stats->staged, &tracker->traffic[FI_HOOK_HMEM_STAGED]);
	stats->cache_hits += tracker->front.hits;
	for (size_t kind = 0; kind < HMEM_COUNT(tracker->in_flight); kind++)
		stats->in_flight += tracker->in_flight[kind];
	hmem_unlock(&tracker->front.lock);
}

/* Looks at no more than `most` records from `op` on. */
static struct hmem_op *find_cancellable(struct hmem_op *op, const void *context, bool receive,
					size_t most)
{
	for (; op && most; op = TAILQ_NEXT(op, link), most--)
		if ((op->context == context || context == HMEM_ANY_CONTEXT) &&
		    (op->kind == HMEM_RECV) == receive && !op->done && !op->cancelled)
			return op;
	return NULL;
}

bool hmem_tracker_has_twins(struct hmem_tracker *tracker, const void *context)
{
	struct hmem_op *op;

	hmem_lock(&tracker->front.lock);
	op = find_cancellable(TAILQ_FIRST(&tracker->active), context, true, SIZE_MAX);
	if (op)
		op = find_cancellable(TAILQ_NEXT(op, link), context, true, TWIN_DISTANCE);
	hmem_unlock(&tracker->front.lock);
	return op != NULL;
}

struct hmem_op *hmem_tracker_pick(struct hmem_tracker *tracker, const void *context, bool receive)
{
	struct hmem_op *op;

	hmem_lock(&tracker->front.lock);
	op = find_cancellable(TAILQ_FIRST(&tracker->active), context, receive, SIZE_MAX);
	if (op) {
		/* Out of the way of the next search. */
		TAILQ_REMOVE(&tracker->active, op, link);
		TAILQ_INSERT_TAIL(&tracker->active, op, link);
		op->cancelled = true;
		op->pins++;
	}
	hmem_unlock(&tracker->front.lock);
	return op;
}

void hmem_op_unpin(struct hmem_op *op)
{
	hmem_lock(&op->tracker->front.lock);
	op->pins--;
	hmem_op_leave(op);
}
