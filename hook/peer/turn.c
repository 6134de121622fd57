/* SPDX-License-Identifier: BSD-2-Clause */
/* One round of an agent's work: reading the channel, and moving each busy link on. */
#include "hmem/log.h"
#include "peer/access.h"
#include "peer/lease.h"
#include "peer/match.h"
#include "peer/offer.h"
#include "peer/parcel.h"
#include "peer/pull.h"
#include "peer/rendezvous.h"
#include "peer/served.h"

enum {
	SWEEP_INTERVAL_MS = 250,
	/* A peer that is merely waiting for us pings more often than this. */
	STALLED_MS = 1000,
	/* After this long with nothing to do, reads of a CQ mostly skip the channel. */
	COOLING_MS = 3
};

static void on_offer(struct hmem_link *link, const struct hmem_message *message)
{
	if (message->id & HMEM_ID_READ)
		hmem_access_on_answer(link, message);
	else if (hmem_pull_find(link, message->id))
		hmem_link_accuse(link, "it offers one id twice");
	else if (message->id & HMEM_ID_MESSAGE)
		hmem_rendezvous_on_offer(link, message);
	else
		hmem_served_on_access(link, message);
}

static void (*const handlers[HMEM_VERBS])(struct hmem_link *link,
					  const struct hmem_message *message) = {
	[HMEM_SAY_MOVED] = hmem_link_on_moved,
	[HMEM_SAY_ASK] = hmem_served_on_ask,
	[HMEM_SAY_TELL] = hmem_lease_on_tell,
	[HMEM_SAY_READ] = hmem_served_on_access,
	[HMEM_SAY_OFFER] = on_offer,
	[HMEM_SAY_FETCH] = hmem_offer_on_fetch,
	[HMEM_SAY_READY] = hmem_pull_on_ready,
	[HMEM_SAY_DONE] = hmem_offer_on_done,
	[HMEM_SAY_CONFIRM] = hmem_pull_on_confirm,
	[HMEM_SAY_WITHDRAW] = hmem_pull_on_withdraw,
};

static void deliver(struct hmem_peer_domain *agent, const char *bytes, size_t len)
{
	struct hmem_message message;
	const char *fault = hmem_wire_decode(bytes, len, &message);
	struct hmem_link *link = hmem_link_find(agent, message.secret);

	if (!fault && message.verb == HMEM_SAY_HELLO) {
		hmem_link_on_hello(agent, &message);
	} else if (!link || link->secret != message.secret || !link->far_secret) {
		HMEM_WARN("ignoring a message on the channel: %s",
			  fault ? fault : "no peer sent it");
	} else if (link->error) {
		if (message.verb != HMEM_SAY_BYE)
			hmem_link_say_bye(link);
	} else if (fault) {
		hmem_link_accuse(link, fault);
	} else if (message.verb == HMEM_SAY_BYE) {
		hmem_link_on_bye(link);
	} else {
		link->heard_at = hmem_now_ms();
		if (handlers[message.verb])
			handlers[message.verb](link, &message);
	}
}

static void wind_up(struct hmem_link *link)
{
	hmem_offers_end(link);
	hmem_pulls_end(link);
	hmem_served_end(link);
	hmem_knocks_advance(link);
	hmem_leases_sweep(link, 0);
	hmem_link_end(link);
}

static bool advance(struct hmem_link *link)
{
	bool any;

	if (link->error) {
		if (!link->ended)
			wind_up(link);
		return true;
	}
	any = hmem_parcels_flush(link);
	any |= hmem_served_advance(link);
	any |= hmem_offers_advance(link);
	any |= hmem_pulls_advance(link);
	any |= hmem_knocks_advance(link);
	return any;
}

static bool has_work(const struct hmem_link *link)
{
	if (link->error)
		return !link->ended;
	return !TAILQ_EMPTY(&link->outbox) || !TAILQ_EMPTY(&link->wanted_offers) ||
	       !TAILQ_EMPTY(&link->started_pulls) || !TAILQ_EMPTY(&link->requests) ||
	       !TAILQ_EMPTY(&link->knocks);
}

static bool advance_links(struct hmem_peer_domain *agent)
{
	struct hmem_link *link;
	struct hmem_link *next;
	bool any = false;

	TAILQ_FOREACH_SAFE(link, &agent->busy_links, busy_link, next) {
		any |= advance(link);
		link->busy = has_work(link);
		if (!link->busy)
			TAILQ_REMOVE(&agent->busy_links, link, busy_link);
	}
	/* So that each gets its turn to be the first to find room. */
	link = TAILQ_FIRST(&agent->busy_links);
	if (link) {
		TAILQ_REMOVE(&agent->busy_links, link, busy_link);
		TAILQ_INSERT_TAIL(&agent->busy_links, link, busy_link);
	}
	return any;
}

static void sweep(struct hmem_peer_domain *agent, int64_t now)
{
	struct hmem_link *next;

	agent->next_sweep = now + SWEEP_INTERVAL_MS;
	agent->active_offers.stalled = agent->active_pulls.stalled = 0;
	for (struct hmem_link *link = hmem_link_first(agent); link; link = next) {
		next = hmem_link_next(link);
		hmem_link_check(link, now);
		hmem_leases_sweep(link, now);
		if (now - link->heard_at > STALLED_MS) {
			agent->active_offers.stalled += link->active_offers;
			agent->active_pulls.stalled += link->active_pulls;
		}
	}
	hmem_copiers_sweep(agent->copiers);
}

bool hmem_agent_turn(struct hmem_peer_domain *agent)
{
	bool any = hmem_parcels_poll(agent, deliver);
	int64_t now;

	/* The application may be waiting on another CQ, for a peer that waits for us. */
	if (agent->unmatched)
		hmem_agent_tend(agent);
	hmem_rendezvous_fail_lost(agent);
	any |= hmem_matches_advance(agent);
	any |= advance_links(agent);
	now = hmem_now_ms();
	if (now >= agent->next_sweep)
		sweep(agent, now);
	if (any)
		agent->worked_at = now;
	agent->hot = now - agent->worked_at < COOLING_MS || !TAILQ_EMPTY(&agent->busy_links) ||
		     agent->counters->peer_calls;
	return any;
}
