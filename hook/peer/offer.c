/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/offer.h"

#include <stdlib.h>

#include "peer/parcel.h"

struct hmem_offer {
	uint64_t id;
	struct hmem_link *link;
	size_t len;
	bool is_inline;
	bool has_far;
	struct hmem_far_memory far;
	struct hmem_job *job; /* both NULL once it is withdrawn */
	const struct hmem_view *view;

	bool wanted; /* it is on the link's queue */
	bool active; /* it may hold bounce buffers */
	struct hmem_slot slots[HMEM_WIRE_SLOTS];
	RB_ENTRY(hmem_offer) node;
	TAILQ_ENTRY(hmem_offer) queue_link;
};

static int compare_offers(const struct hmem_offer *a, const struct hmem_offer *b)
{
	return hmem_compare(a->id, b->id);
}

HMEM_TREE(hmem_offer_tree, hmem_offer, node, compare_offers)

static struct hmem_offer *find(struct hmem_link *link, uint64_t id)
{
	struct hmem_offer key;

	key.id = id;
	return RB_FIND(hmem_offer_tree, &link->offers, &key);
}

bool hmem_offer_exists(struct hmem_link *link, uint64_t id)
{
	return find(link, id) != NULL;
}

/*
 * An IPC handle opens a whole allocation. The application has chosen to whom it sends, but anyone
 * can read, so a reader must be a process that we could read ourselves.
 */
static bool may_export(const struct hmem_link *link, uint64_t id)
{
	return link->neighbour && (!(id & HMEM_ID_READ) ||
				   hmem_neighbour_vital_sign(link->neighbour) == HMEM_SIGN_ALIVE);
}

int hmem_offer_describe(struct hmem_link *link, const struct hmem_view *view, char *scratch,
			struct hmem_message *message)
{
	const struct hmem_piece *piece = view->pieces;

	message->verb = HMEM_SAY_OFFER;
	message->offer.len = view->len;
	if (view->len <= HMEM_WIRE_MOST_INLINE) {
		message->flags |= HMEM_WIRE_INLINE;
		message->offer.bytes = scratch;
		return hmem_view_copy(view, HMEM_TO_HOST, 0, scratch, view->len, NULL);
	}
	if (view->count == 1 && may_export(link, message->id) &&
	    hmem_copiers_export(link->agent->copiers, hmem_piece_memory(piece), piece->addr,
				piece->len, &message->offer.far))
		message->flags |= HMEM_WIRE_FAR;
	return 0;
}

void hmem_offer_abandon(const struct hmem_message *message)
{
	if (message->flags & HMEM_WIRE_FAR)
		hmem_copiers_release(&message->offer.far);
}

void hmem_offer_make(struct hmem_link *link, const struct hmem_message *message,
		     const struct hmem_view *view, struct hmem_job *job)
{
	struct hmem_offer *offer = job->offer = hmem_insist_on(sizeof(*offer));

	offer->id = message->id;
	offer->link = link;
	offer->len = view->len;
	offer->is_inline = message->flags & HMEM_WIRE_INLINE;
	offer->has_far = message->flags & HMEM_WIRE_FAR;
	if (offer->has_far)
		offer->far = message->offer.far;
	offer->job = job;
	offer->view = view;
	RB_INSERT(hmem_offer_tree, &link->offers, offer);
	link->offered_messages += !!(offer->id & HMEM_ID_MESSAGE);
	link->accesses += !(offer->id & (HMEM_ID_MESSAGE | HMEM_ID_READ));
	hmem_say(link, message);
}

static struct hmem_job *detach(struct hmem_offer *offer)
{
	struct hmem_job *job = offer->job;

	offer->job = NULL;
	offer->view = NULL;
	if (job)
		job->offer = NULL;
	return job;
}

/* Lent buffers stay until DONE, or the puller could read another message's bytes in them. */
void hmem_offer_withdraw(struct hmem_offer *offer, int error)
{
	detach(offer);
	if (!offer->is_inline)
		hmem_say(offer->link, &(struct hmem_message){ .verb = HMEM_SAY_WITHDRAW,
							      .id = offer->id,
							      .error = (uint64_t)error });
}

void hmem_offer_fail(struct hmem_link *link, uint64_t id, int error)
{
	struct hmem_offer *offer = find(link, id);
	struct hmem_job *job = offer ? offer->job : NULL;

	if (!job)
		return;
	hmem_offer_withdraw(offer, error);
	job->finish(job, error);
}

/* The puller has posted a receive for each chunk, which only a send can give back. */
static void decline(struct hmem_link *link, struct hmem_slot *slot)
{
	const struct hmem_slot asked = { .tag = slot->state == HMEM_SLOT_ASKED ? slot->tag : 0 };

	hmem_slot_clear(link->agent, slot);
	if (!asked.tag || link->error)
		return;
	*slot = asked;
	hmem_send_chunk(link, slot);
	hmem_slot_clear(link->agent, slot);
}

static void destroy(struct hmem_offer *offer, int error)
{
	struct hmem_link *link = offer->link;
	struct hmem_job *job = detach(offer);

	for (size_t i = 0; i < HMEM_WIRE_SLOTS; i++)
		decline(link, &offer->slots[i]);
	if (offer->wanted)
		TAILQ_REMOVE(&link->wanted_offers, offer, queue_link);
	link->agent->active_offers.all -= offer->active;
	link->active_offers -= offer->active;
	link->offered_messages -= !!(offer->id & HMEM_ID_MESSAGE);
	link->accesses -= !(offer->id & (HMEM_ID_MESSAGE | HMEM_ID_READ));
	if (offer->has_far)
		hmem_copiers_release(&offer->far);
	RB_REMOVE(hmem_offer_tree, &link->offers, offer);
	free(offer);
	if (job)
		job->finish(job, error);
}

void hmem_offer_on_fetch(struct hmem_link *link, const struct hmem_message *message)
{
	struct hmem_offer *offer = find(link, message->id);
	struct hmem_slot *slot = offer ? &offer->slots[message->fetch.slot] : NULL;

	if (!offer || offer->is_inline || slot->state == HMEM_SLOT_ASKED ||
	    !hmem_within(message->fetch.offset, message->fetch.len, 0, offer->len)) {
		hmem_link_accuse(link, "it asks for bytes that were not offered");
		return;
	}
	hmem_agent_put_bounce(link->agent, &slot->bounce);
	slot->state = HMEM_SLOT_ASKED;
	slot->offset = message->fetch.offset;
	slot->len = message->fetch.len;
	slot->tag = message->fetch.tag;
	if (!offer->wanted)
		TAILQ_INSERT_TAIL(&link->wanted_offers, offer, queue_link);
	offer->wanted = true;
	hmem_link_wake(link);
}

/* A read that was refused, or answered inline, has no offer by now. */
void hmem_offer_on_done(struct hmem_link *link, const struct hmem_message *message)
{
	struct hmem_offer *offer = find(link, message->id);

	if (!offer)
		return;
	if (message->flags & HMEM_WIRE_UNCONFIRMED && offer->job)
		hmem_say(link, &(struct hmem_message){ .verb = HMEM_SAY_CONFIRM, .id = offer->id });
	destroy(offer, (int)message->error);
}

static struct hmem_slot *next_asked(struct hmem_offer *offer)
{
	struct hmem_slot *next = NULL;

	for (struct hmem_slot *slot = offer->slots; slot < offer->slots + HMEM_WIRE_SLOTS; slot++)
		if (slot->state == HMEM_SLOT_ASKED && !slot->parcel &&
		    (!next || slot->offset < next->offset))
			next = slot;
	return next;
}

static int stage(struct hmem_offer *offer, struct hmem_slot *slot)
{
	struct hmem_peer_domain *agent = offer->link->agent;
	const int ret = hmem_agent_get_bounce(agent, hmem_view_device(offer->view), slot->len,
					      &slot->bounce);

	return ret ? ret :
		     hmem_view_copy(offer->view, HMEM_TO_HOST, slot->offset, slot->bounce->data,
				    slot->len, &agent->channel.idler);
}

static void answer(struct hmem_offer *offer, struct hmem_slot *slot)
{
	struct hmem_link *link = offer->link;
	const int ret = offer->job ? stage(offer, slot) : 0;

	if (ret)
		hmem_offer_fail(link, offer->id, -ret);
	if (!offer->job) {
		decline(link, slot);
	} else if (slot->tag) {
		slot->state = HMEM_SLOT_FREE;
		hmem_send_chunk(link, slot);
	} else {
		slot->state = HMEM_SLOT_LENT;
		hmem_say(link,
			 &(struct hmem_message){ .verb = HMEM_SAY_READY,
						 .id = offer->id,
						 .ready = { (uint64_t)(slot - offer->slots),
							    (uintptr_t)slot->bounce->data } });
	}
}

bool hmem_offers_advance(struct hmem_link *link)
{
	struct hmem_peer_domain *agent = link->agent;
	struct hmem_offer *offer;
	bool any = false;

	TAILQ_FOREACH(offer, &link->wanted_offers, queue_link) {
		struct hmem_slot *slot = next_asked(offer);

		if (!offer->active &&
		    !hmem_activity_admit(&agent->active_offers, &link->active_offers))
			break;
		offer->active = true;
		if (slot)
			answer(offer, slot);
		any |= slot != NULL;
	}
	return any;
}

void hmem_offers_end(struct hmem_link *link)
{
	while (!RB_EMPTY(&link->offers))
		destroy(RB_ROOT(&link->offers), link->error);
}
