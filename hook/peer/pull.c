/* SPDX-License-Identifier: BSD-2-Clause */
/* The life of a pull. Moving its bytes is in fetch.c. */
#include "peer/pull.h"

#include <stdlib.h>
#include <string.h>

#include "peer/fetch.h"
#include "peer/parcel.h"

static int compare_pulls(const struct hmem_pull *a, const struct hmem_pull *b)
{
	return hmem_compare(a->id, b->id);
}

HMEM_TREE(hmem_pull_tree, hmem_pull, node, compare_pulls)

struct hmem_pull *hmem_pull_find(struct hmem_link *link, uint64_t id)
{
	struct hmem_pull key;

	key.id = id;
	return RB_FIND(hmem_pull_tree, &link->pulls, &key);
}

static bool is_unmatched(const struct hmem_pull *pull)
{
	return pull->id & HMEM_ID_MESSAGE && !pull->job;
}

struct hmem_pull *hmem_pull_create(struct hmem_link *link, uint64_t id, struct hmem_job *job)
{
	struct hmem_pull *pull = hmem_insist_on(sizeof(*pull));

	pull->id = id;
	pull->link = link;
	pull->job = job;
	if (job)
		job->pull = pull;
	RB_INSERT(hmem_pull_tree, &link->pulls, pull);
	link->arrivals += !!(id & HMEM_ID_MESSAGE);
	link->accesses += !!(id & HMEM_ID_READ);
	link->agent->unmatched += is_unmatched(pull);
	return pull;
}

static void stop(struct hmem_pull *pull)
{
	struct hmem_link *link = pull->link;

	for (size_t i = 0; i < HMEM_WIRE_SLOTS; i++)
		hmem_slot_clear(link->agent, &pull->slots[i]);
	if (pull->queued)
		TAILQ_REMOVE(&link->started_pulls, pull, queue_link);
	link->agent->active_pulls.all -= pull->active;
	link->active_pulls -= pull->active;
	pull->queued = pull->active = false;
}

static struct hmem_job *destroy(struct hmem_pull *pull)
{
	struct hmem_link *link = pull->link;
	struct hmem_job *job = pull->job;

	stop(pull);
	link->arrivals -= !!(pull->id & HMEM_ID_MESSAGE);
	link->accesses -= !!(pull->id & HMEM_ID_READ);
	link->agent->unmatched -= is_unmatched(pull);
	if (pull->claimed_by)
		LIST_REMOVE(pull, claim_link);
	RB_REMOVE(hmem_pull_tree, &link->pulls, pull);
	if (job)
		job->pull = NULL;
	free(pull->bytes);
	free(pull);
	return job;
}

static void say_done(struct hmem_pull *pull, int error, unsigned flags)
{
	/* An inline answer to a read leaves nothing at the target. */
	if (!pull->said_done && !(pull->id & HMEM_ID_READ && pull->flags & HMEM_WIRE_INLINE))
		hmem_say(pull->link, &(struct hmem_message){ .verb = HMEM_SAY_DONE,
							     .flags = flags,
							     .id = pull->id,
							     .error = (uint64_t)error });
	pull->said_done = true;
}

void hmem_pull_cancel(struct hmem_pull *pull, int error)
{
	say_done(pull, error, 0);
	destroy(pull);
}

static void finish(struct hmem_pull *pull, int error)
{
	struct hmem_job *job;

	/* The job first: what the target notes of a write must be there before DONE is. */
	if (!error && pull->job && pull->job->landed)
		pull->job->landed(pull->job);
	say_done(pull, error, 0);
	job = destroy(pull);
	if (job)
		job->finish(job, error);
}

/* Only the owner knows whether its memory was still the message while an engine read it. */
static void conclude(struct hmem_pull *pull)
{
	if (!pull->borrowed || !(pull->id & (HMEM_ID_MESSAGE | HMEM_ID_READ))) {
		finish(pull, 0);
		return;
	}
	stop(pull);
	say_done(pull, 0, HMEM_WIRE_UNCONFIRMED);
}

static void begin(struct hmem_pull *pull)
{
	if (!pull->offered || !pull->view)
		return;
	pull->len = hmem_min(pull->offered_len, pull->view->len);
	if (pull->error) {
		finish(pull, pull->error);
	} else if (pull->flags & HMEM_WIRE_INLINE || !pull->len) {
		finish(pull, -hmem_fetch_inline(pull));
	} else {
		pull->queued = true;
		TAILQ_INSERT_TAIL(&pull->link->started_pulls, pull, queue_link);
		hmem_link_wake(pull->link);
	}
}

void hmem_pull_accept(struct hmem_pull *pull, const struct hmem_message *offer)
{
	pull->offered = true;
	pull->flags = offer->flags;
	pull->offered_len = offer->offer.len;
	pull->cq_data = offer->offer.cq_data;
	pull->tag = offer->offer.tag;
	pull->endpoint = offer->offer.endpoint;
	pull->far = offer->offer.far;
	if (pull->flags & HMEM_WIRE_INLINE && pull->offered_len)
		pull->bytes = memcpy(hmem_insist_on(pull->offered_len), offer->offer.bytes,
				     pull->offered_len);
	begin(pull);
}

void hmem_pull_start(struct hmem_pull *pull, const struct hmem_view *view, struct hmem_job *job)
{
	pull->link->agent->unmatched -= is_unmatched(pull);
	pull->job = job;
	pull->view = view;
	job->pull = pull;
	begin(pull);
}

/* Answers cross with the DONE of a pull that gave up, so an unknown id is no fault. */
void hmem_pull_on_ready(struct hmem_link *link, const struct hmem_message *message)
{
	struct hmem_pull *pull = hmem_pull_find(link, message->id);
	struct hmem_slot *slot = pull ? &pull->slots[message->ready.slot] : NULL;

	if (!pull)
		return;
	if (slot->state != HMEM_SLOT_ASKED || slot->tag) {
		hmem_link_accuse(link, "it lends a chunk that was not asked for");
		return;
	}
	slot->state = HMEM_SLOT_LENT;
	slot->far_addr = message->ready.addr;
}

void hmem_pull_on_confirm(struct hmem_link *link, const struct hmem_message *message)
{
	struct hmem_pull *pull = hmem_pull_find(link, message->id);

	if (pull && pull->said_done && pull->job)
		finish(pull, 0);
	else if (pull)
		hmem_link_accuse(link, "it confirms a transfer that is not over");
}

/* An empty message is whole already, and its sender has been told so. */
static void spoil(struct hmem_pull *pull, int error)
{
	if (!pull->error && pull->offered_len)
		pull->error = error;
	say_done(pull, error, 0);
}

void hmem_pull_on_withdraw(struct hmem_link *link, const struct hmem_message *message)
{
	struct hmem_pull *pull = hmem_pull_find(link, message->id);

	if (pull)
		(pull->job ? finish : spoil)(pull, (int)message->error);
}

bool hmem_pulls_advance(struct hmem_link *link)
{
	struct hmem_peer_domain *agent = link->agent;
	struct hmem_pull *pull = TAILQ_FIRST(&link->started_pulls);
	bool any = false;

	for (int i = 0; pull && i < HMEM_MOST_ACTIVE_PER_LINK; i++) {
		struct hmem_pull *next = TAILQ_NEXT(pull, queue_link);
		int ret;

		if (!pull->active &&
		    !hmem_activity_admit(&agent->active_pulls, &link->active_pulls))
			break;
		pull->active = true;
		ret = hmem_fetch_more(pull);
		any |= ret != -FI_EAGAIN;
		if (ret && ret != -FI_EAGAIN)
			finish(pull, -ret);
		else if (pull->landed == pull->len)
			conclude(pull);
		pull = next;
	}
	return any;
}

void hmem_pulls_spoil(struct hmem_link *link, uint64_t endpoint)
{
	const bool all = LIST_EMPTY(&link->agent->members);
	struct hmem_pull *pull;

	RB_FOREACH(pull, hmem_pull_tree, &link->pulls)
		if (!pull->job && (all || (endpoint && pull->endpoint == endpoint)))
			spoil(pull, FI_ECONNRESET);
}

void hmem_pulls_end(struct hmem_link *link)
{
	struct hmem_pull *pull;
	struct hmem_pull *next;

	RB_FOREACH_SAFE(pull, hmem_pull_tree, &link->pulls, next)
		(pull->job ? finish : spoil)(pull, link->error);
}

void hmem_pulls_free(struct hmem_link *link)
{
	struct hmem_pull *pull;
	struct hmem_pull *next;

	RB_FOREACH_SAFE(pull, hmem_pull_tree, &link->pulls, next)
		destroy(pull);
}
