/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/link.h"

#include <stdlib.h>

#include "hmem/log.h"
#include "peer/parcel.h"
#include "peer/pull.h"

enum {
	/* Connecting can be slow while a large job starts. */
	GREETING_PATIENCE_MS = 60000,
	/* Providers answer -FI_EAGAIN for ever to a send to a process that has gone. */
	REFUSAL_PATIENCE_MS = 5000,
	QUIET_BEFORE_NUDGE_MS = 200,
	MOST_LINKS = 1 << 20
};

static int compare_secrets(const struct hmem_link *a, const struct hmem_link *b)
{
	return hmem_compare(a->secret & HMEM_TICKET_MASK, b->secret & HMEM_TICKET_MASK);
}

static int compare_agents(const struct hmem_link *a, const struct hmem_link *b)
{
	return hmem_compare(a->far_agent, b->far_agent);
}

HMEM_TREE(hmem_links_by_secret, hmem_link, by_secret, compare_secrets)
HMEM_TREE(hmem_links_by_agent, hmem_link, by_agent, compare_agents)

struct hmem_link *hmem_link_find(struct hmem_peer_domain *agent, uint64_t secret)
{
	struct hmem_link key;

	key.secret = secret;
	return RB_FIND(hmem_links_by_secret, &agent->links, &key);
}

static struct hmem_link *find_live(struct hmem_peer_domain *agent, uint64_t far_agent)
{
	struct hmem_link key;

	key.far_agent = far_agent;
	return RB_FIND(hmem_links_by_agent, &agent->live_links, &key);
}

struct hmem_link *hmem_link_first(struct hmem_peer_domain *agent)
{
	return RB_MIN(hmem_links_by_agent, &agent->live_links);
}

struct hmem_link *hmem_link_next(struct hmem_link *link)
{
	return RB_NEXT(hmem_links_by_agent, &link->agent->live_links, link);
}

void hmem_link_wake(struct hmem_link *link)
{
	if (!link->busy)
		TAILQ_INSERT_TAIL(&link->agent->busy_links, link, busy_link);
	link->busy = true;
}

static bool expects_answers(const struct hmem_link *link)
{
	return !RB_EMPTY(&link->offers) || !RB_EMPTY(&link->pulls) || link->questions ||
	       !TAILQ_EMPTY(&link->knocks) || !link->far_secret || link->awaited_offers;
}

void hmem_link_fail(struct hmem_link *link, int error, const char *why)
{
	if (link->error)
		return;
	if (expects_answers(link) && !link->said_bye)
		HMEM_WARN("lost a peer, so the operations with it fail: %s", why);
	link->error = error;
	RB_REMOVE(hmem_links_by_agent, &link->agent->live_links, link);
	hmem_link_wake(link);
}

void hmem_link_say_bye(struct hmem_link *link)
{
	link->said_bye = true;
	hmem_say(link, &(struct hmem_message){ .verb = HMEM_SAY_BYE });
}

void hmem_link_accuse(struct hmem_link *link, const char *fault)
{
	HMEM_WARN("breaking with a peer over a bad message: %s", fault);
	hmem_link_say_bye(link);
	hmem_link_fail(link, FI_EIO, fault);
}

/* The answer tells a closing peer that all it said has arrived. */
void hmem_link_on_bye(struct hmem_link *link)
{
	const bool answer = !link->said_bye;

	hmem_link_fail(link, FI_ECONNRESET, "it has closed its domain, or given up on us");
	if (answer)
		hmem_link_say_bye(link);
}

void hmem_link_on_moved(struct hmem_link *link, const struct hmem_message *message)
{
	link->moves++;
}

static void say_hello(struct hmem_link *link)
{
	const struct hmem_peer_domain *agent = link->agent;

	hmem_say(link,
		 &(struct hmem_message){
			 .verb = HMEM_SAY_HELLO,
			 .hello = { .agent = agent->id,
				    .secret = link->secret,
				    .answers = link->far_secret,
				    .card = agent->card_place,
				    .sink = agent->virtual_addresses ? HMEM_DIRECTORY_ADDRESS : 0,
				    .identity = *hmem_copiers_identity(agent->copiers),
				    .name = agent->channel.name } });
}

/* NULL if the channel has no room for it, or its name is no address. */
static struct hmem_link *create(struct hmem_peer_domain *agent, uint64_t far_agent,
				const struct hmem_name *name)
{
	struct hmem_link *link;
	fi_addr_t address;
	const int ret = agent->link_count < MOST_LINKS ?
				hmem_channel_insert(&agent->channel, name, &address) :
				-FI_ENOSPC;

	if (ret) {
		HMEM_WARN("cannot add a peer to the channel: %s", fi_strerror(-ret));
		return NULL;
	}
	link = hmem_insist_on(sizeof(*link));
	link->agent = agent;
	link->far_agent = far_agent;
	link->address = address;
	link->heard_at = hmem_now_ms();
	TAILQ_INIT(&link->outbox);
	TAILQ_INIT(&link->posted);
	TAILQ_INIT(&link->wanted_offers);
	TAILQ_INIT(&link->started_pulls);
	TAILQ_INIT(&link->knocks);
	TAILQ_INIT(&link->requests);
	do
		link->secret = hmem_random();
	while (RB_INSERT(hmem_links_by_secret, &agent->links, link));
	RB_INSERT(hmem_links_by_agent, &agent->live_links, link);
	agent->link_count++;
	link->name = *name;
	return link;
}

int hmem_link_reach(struct hmem_peer_domain *agent, uint64_t far_agent,
		    const struct hmem_name *name, struct hmem_link **link)
{
	*link = find_live(agent, far_agent);
	if (*link)
		return 0;
	*link = create(agent, far_agent, name);
	if (!*link)
		return -FI_EADDRNOTAVAIL;
	say_hello(*link);
	return 0;
}

/* Our secret went to that name, so only the process whose directory lists it can use the link. */
static void establish(struct hmem_link *link, const struct hmem_hello *hello)
{
	struct hmem_card card;
	const struct hmem_proof proof = { HMEM_DIRECTORY_ADDRESS + hello->card * sizeof(card),
					  &card, sizeof(card) };

	link->far_secret = hello->secret;
	link->far_sink = hello->sink;
	link->heard_at = hmem_now_ms();
	hmem_card_write(&card, link->far_agent, 0, &link->name);
	link->neighbour = hmem_neighbour_meet(link->agent->copiers, &hello->identity, &proof);
}

/* An answer never makes a link, or two agents could greet each other for ever. */
static void on_answer(struct hmem_peer_domain *agent, const struct hmem_hello *hello)
{
	struct hmem_link *link = hmem_link_find(agent, hello->answers);

	if (!link || link->secret != hello->answers || link->far_secret == hello->secret)
		return;
	if (!link->far_secret && !link->error) {
		establish(link, hello);
		return;
	}
	hmem_link_fail(link, FI_ECONNRESET, "it has given up on us, and starts again");
	link->far_secret = hello->secret;
	hmem_link_say_bye(link);
}

static void on_greeting(struct hmem_peer_domain *agent, const struct hmem_hello *hello)
{
	struct hmem_link *link = find_live(agent, hello->agent);

	if (link && link->far_secret && link->far_secret != hello->secret) {
		hmem_link_fail(link, FI_ECONNRESET, "it has given up on us, and starts again");
		link = NULL;
	}
	if (!link && !(link = create(agent, hello->agent, &hello->name)))
		return;
	if (!link->far_secret)
		establish(link, hello);
	say_hello(link);
}

void hmem_link_on_hello(struct hmem_peer_domain *agent, const struct hmem_message *message)
{
	if (message->secret == agent->id && !agent->closing)
		(message->hello.answers ? on_answer : on_greeting)(agent, &message->hello);
}

void hmem_link_end(struct hmem_link *link)
{
	link->ended = true;
	hmem_parcels_abandon(link);
	if (!link->said_bye && link->far_secret && !link->seemed_dead)
		hmem_link_say_bye(link);
	hmem_neighbour_forget(link->neighbour);
	link->neighbour = NULL;
}

static bool is_unreachable(const struct hmem_link *link, int64_t now)
{
	if (!link->far_secret)
		return now - link->heard_at > GREETING_PATIENCE_MS;
	return !TAILQ_EMPTY(&link->outbox) && now - link->heard_at > REFUSAL_PATIENCE_MS &&
	       now - link->refused_at > REFUSAL_PATIENCE_MS;
}

/* Only a send makes a provider notice that a process has gone, or a hook say that it gave up. */
static void nudge(struct hmem_link *link)
{
	if (!TAILQ_EMPTY(&link->outbox) || link->sends_posted)
		return;
	if (link->far_secret)
		hmem_say(link, &(struct hmem_message){ .verb = HMEM_SAY_PING });
	else
		say_hello(link);
}

void hmem_link_check(struct hmem_link *link, int64_t now)
{
	const enum hmem_vital_sign sign = hmem_neighbour_vital_sign(link->neighbour);

	/* An idle link must end with its neighbour too, as it holds a descriptor. */
	if (sign != HMEM_SIGN_DEAD && !expects_answers(link) && TAILQ_EMPTY(&link->outbox))
		return;
	link->awaited_offers = false;
	/* Not at the first sight, as its last words may still be on their way. */
	if (sign == HMEM_SIGN_DEAD && link->seemed_dead)
		hmem_link_fail(link, FI_ECONNRESET, "its process has ended");
	else if (sign == HMEM_SIGN_UNKNOWN && is_unreachable(link, now))
		hmem_link_fail(link, FI_ETIMEDOUT, "the provider cannot reach it");
	else if (sign != HMEM_SIGN_DEAD && now - link->heard_at > QUIET_BEFORE_NUDGE_MS)
		nudge(link);
	link->seemed_dead = sign == HMEM_SIGN_DEAD;
}

void hmem_links_free(struct hmem_peer_domain *agent)
{
	struct hmem_link *link;
	struct hmem_link *next;

	RB_FOREACH_SAFE(link, hmem_links_by_secret, &agent->links, next) {
		RB_REMOVE(hmem_links_by_secret, &agent->links, link);
		hmem_pulls_free(link);
		hmem_parcels_free(link);
		free(link);
	}
}
