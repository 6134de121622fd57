/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/parcel.h"

#include <stdlib.h>
#include <string.h>

enum {
	MAILBOXES = 64,
	/* More than all that a link may have outstanding can cause. */
	MOST_WAITING = 8 * HMEM_WIRE_MOST_MESSAGES
};

enum role {
	MAILBOX,
	OUTGOING,
	INCOMING_CHUNK
};

struct hmem_parcel {
	struct fi_context2 context;
	enum role role;
	struct hmem_link *link;
	struct hmem_slot *slot; /* NULL once it has been cleared */
	struct hmem_bounce *bounce;
	uint64_t tag;
	char *bytes;
	size_t len;
	TAILQ_ENTRY(hmem_parcel) queue_link;
};

struct hmem_mailbox {
	struct hmem_parcel parcel;
	bool posted;
	char bytes[HMEM_WIRE_MOST_BYTES];
};

static void destroy(struct hmem_parcel *parcel, struct hmem_parcel_list *list)
{
	TAILQ_REMOVE(list, parcel, queue_link);
	parcel->link->outbox_len -= list == &parcel->link->outbox;
	if (parcel->slot)
		parcel->slot->parcel = NULL;
	hmem_agent_put_bounce(parcel->link->agent, &parcel->bounce);
	free(parcel);
}

static void destroy_all(struct hmem_parcel_list *list)
{
	struct hmem_parcel *parcel;
	struct hmem_parcel *next;

	TAILQ_FOREACH_SAFE(parcel, list, queue_link, next)
		destroy(parcel, list);
}

bool hmem_parcels_flush(struct hmem_link *link)
{
	struct hmem_parcel *parcel;
	bool any = false;

	while ((parcel = TAILQ_FIRST(&link->outbox))) {
		const ssize_t ret = fi_tsend(link->agent->channel.ep, parcel->bytes, parcel->len,
					     NULL, link->address, parcel->tag, &parcel->context);

		if (ret && ret != -FI_EAGAIN && ret != -FI_ENOMEM)
			hmem_link_fail(link, (int)-ret, fi_strerror((int)-ret));
		if (ret && !link->refused_at)
			link->refused_at = hmem_now_ms();
		if (ret)
			break;
		link->refused_at = 0;
		TAILQ_REMOVE(&link->outbox, parcel, queue_link);
		TAILQ_INSERT_TAIL(&link->posted, parcel, queue_link);
		link->outbox_len--;
		link->sends_posted++;
		any = true;
	}
	return any;
}

static struct hmem_parcel *create(struct hmem_link *link, enum role role, size_t room)
{
	struct hmem_parcel *parcel = hmem_insist_on(sizeof(*parcel) + room);

	parcel->role = role;
	parcel->link = link;
	parcel->bytes = (char *)(parcel + 1);
	parcel->len = room;
	return parcel;
}

static void dispatch(struct hmem_parcel *parcel)
{
	struct hmem_link *link = parcel->link;
	const bool first = TAILQ_EMPTY(&link->outbox);

	link->agent->hot = true;
	TAILQ_INSERT_TAIL(&link->outbox, parcel, queue_link);
	if (++link->outbox_len > MOST_WAITING)
		hmem_link_fail(link, FI_ENOBUFS, "it asks and asks, and does not read the answers");
	if (first)
		hmem_parcels_flush(link);

	/* Nothing would ever try again. */
	if (link->ended)
		destroy_all(&link->outbox);
	else if (!TAILQ_EMPTY(&link->outbox))
		hmem_link_wake(link);
}

void hmem_say(struct hmem_link *link, const struct hmem_message *message)
{
	struct hmem_message addressed = *message;
	char bytes[HMEM_WIRE_MOST_BYTES];
	struct hmem_parcel *parcel;

	if (link->error && message->verb != HMEM_SAY_BYE)
		return;
	addressed.secret = message->verb == HMEM_SAY_HELLO ? link->far_agent : link->far_secret;
	parcel = create(link, OUTGOING, hmem_wire_encode(&addressed, bytes));
	parcel->tag = HMEM_CONTROL_TAG;
	memcpy(parcel->bytes, bytes, parcel->len);
	dispatch(parcel);
}

static struct hmem_parcel *wrap_slot(struct hmem_link *link, enum role role, struct hmem_slot *slot)
{
	struct hmem_parcel *parcel = create(link, role, 0);

	parcel->tag = slot->tag;
	parcel->slot = slot;
	parcel->bounce = slot->bounce;
	if (slot->bounce) {
		parcel->bytes = slot->bounce->data;
		parcel->len = slot->len;
	}
	slot->bounce = NULL;
	slot->parcel = parcel;
	return parcel;
}

void hmem_send_chunk(struct hmem_link *link, struct hmem_slot *slot)
{
	dispatch(wrap_slot(link, OUTGOING, slot));
}

int hmem_receive_chunk(struct hmem_link *link, struct hmem_slot *slot)
{
	struct hmem_parcel *parcel = wrap_slot(link, INCOMING_CHUNK, slot);
	const ssize_t ret = fi_trecv(link->agent->channel.ep, parcel->bytes, parcel->len, NULL,
				     FI_ADDR_UNSPEC, parcel->tag, 0, &parcel->context);

	TAILQ_INSERT_TAIL(&link->posted, parcel, queue_link);
	if (ret)
		destroy(parcel, &link->posted);
	return (int)ret;
}

void hmem_slot_clear(struct hmem_peer_domain *agent, struct hmem_slot *slot)
{
	if (slot->parcel)
		slot->parcel->slot = NULL;
	hmem_agent_put_bounce(agent, &slot->bounce);
	*slot = (struct hmem_slot){ .state = HMEM_SLOT_FREE };
}

void hmem_parcels_abandon(struct hmem_link *link)
{
	struct hmem_parcel *parcel;

	destroy_all(&link->outbox);
	TAILQ_FOREACH(parcel, &link->posted, queue_link)
		if (parcel->role == INCOMING_CHUNK)
			fi_cancel(&link->agent->channel.ep->fid, &parcel->context);
}

void hmem_parcels_free(struct hmem_link *link)
{
	destroy_all(&link->outbox);
	destroy_all(&link->posted);
}

static void post_mailboxes(struct hmem_peer_domain *agent)
{
	for (size_t i = 0; agent->idle_mailboxes && i < MAILBOXES; i++) {
		struct hmem_mailbox *mailbox = &agent->mailboxes[i];

		if (mailbox->posted)
			continue;
		if (fi_trecv(agent->channel.ep, mailbox->bytes, sizeof(mailbox->bytes), NULL,
			     FI_ADDR_UNSPEC, HMEM_CONTROL_TAG, 0, &mailbox->parcel.context))
			return;
		mailbox->posted = true;
		agent->idle_mailboxes--;
	}
}

int hmem_mailboxes_open(struct hmem_peer_domain *agent)
{
	agent->mailboxes = calloc(MAILBOXES, sizeof(*agent->mailboxes));
	if (!agent->mailboxes)
		return -FI_ENOMEM;
	agent->idle_mailboxes = MAILBOXES;
	post_mailboxes(agent);
	return 0;
}

static void complete(struct hmem_parcel *parcel, const struct hmem_channel_event *event)
{
	struct hmem_link *link = parcel->link;

	if (parcel->role == OUTGOING) {
		link->sends_posted--;
		if (event->error)
			hmem_link_fail(link, event->error, fi_strerror(event->error));
	} else if (parcel->slot) {
		/* What a short chunk leaves in the buffer belongs to another message. */
		parcel->slot->state = !event->error && event->len == parcel->len ?
					      HMEM_SLOT_LANDED :
					      HMEM_SLOT_FAILED;
		parcel->slot->bounce = parcel->bounce;
		parcel->bounce = NULL;
		link->heard_at = hmem_now_ms();
	}
	destroy(parcel, &link->posted);
}

bool hmem_parcels_poll(struct hmem_peer_domain *agent,
		       void (*deliver)(struct hmem_peer_domain *agent, const char *bytes,
				       size_t len))
{
	struct hmem_channel_event events[HMEM_CHANNEL_BATCH];
	const size_t count = hmem_channel_poll(&agent->channel, events);

	for (size_t i = 0; i < count; i++) {
		struct hmem_parcel *parcel = events[i].context;
		struct hmem_mailbox *mailbox = events[i].context;

		if (parcel->role != MAILBOX) {
			complete(parcel, &events[i]);
			continue;
		}
		if (!events[i].error)
			deliver(agent, mailbox->bytes,
				hmem_min(events[i].len, sizeof(mailbox->bytes)));
		mailbox->posted = false;
		agent->idle_mailboxes++;
	}
	post_mailboxes(agent);
	return count > 0;
}
