/* SPDX-License-Identifier: BSD-2-Clause */
/* The sender, and the arrival of its offer. Matching that with a receive is in match.c. */
#include "peer/rendezvous.h"

#include <stdlib.h>

#include "data/scan.h"
#include "peer/call.h"
#include "peer/errand.h"
#include "peer/offer.h"
#include "peer/pull.h"

static uint64_t choose_id(struct hmem_link *link)
{
	uint64_t id = link->last_message;

	do
		id = HMEM_ID_MESSAGE | ((id + 1) & HMEM_TICKET_MASK);
	while (hmem_offer_exists(link, id));
	return id;
}

static int send_ticket(struct hmem_peer_ep *member, struct hmem_link *link, uint64_t id,
		       const struct fi_msg_tagged *msg)
{
	struct hmem_errand *errand = calloc(1, sizeof(*errand));
	void *desc = NULL;
	const struct fi_msg_tagged empty = {
		&hmem_nothing, &desc, 1,      msg->addr,
		msg->tag,      0,     errand, hmem_ticket(link->far_secret, id)
	};
	ssize_t ret;

	if (!errand)
		return -FI_ENOMEM;
	errand->link = link;
	errand->offer = id;
	hmem_errand_begin(member, HMEM_SEND, errand);
	ret = fi_tsendmsg(member->ep->object.inner.ep, &empty, FI_COMPLETION | FI_REMOTE_CQ_DATA);
	(ret ? hmem_errand_abort : hmem_errand_let_go)(member->agent, errand);
	return (int)ret;
}

void hmem_rendezvous_fail_lost(struct hmem_peer_domain *agent)
{
	struct hmem_errand *ticket;

	while ((ticket = hmem_errand_take_lost(agent))) {
		hmem_offer_fail(ticket->link, ticket->offer, ticket->error);
		free(ticket);
	}
}

static int offer(struct hmem_ep *ep, struct hmem_call *call, const struct fi_msg_tagged *msg,
		 uint64_t flags)
{
	struct hmem_message message = { .flags =
						flags & FI_REMOTE_CQ_DATA ? HMEM_WIRE_CQ_DATA : 0 };
	char scratch[HMEM_WIRE_MOST_INLINE];
	struct hmem_link *link = NULL;
	int ret = hmem_contact_link_soon(ep->core->peer, msg->addr, &link, &message.offer.endpoint);

	if (ret)
		return ret;
	if (link->offered_messages >= HMEM_WIRE_MOST_MESSAGES)
		return -FI_EAGAIN;
	message.id = choose_id(link);
	message.offer.cq_data = message.flags ? msg->data : 0;
	message.offer.tag = msg->tag;
	ret = hmem_offer_describe(link, call->view, scratch, &message);
	if (!ret)
		ret = send_ticket(ep->core->peer, link, message.id, msg);
	if (ret) {
		hmem_offer_abandon(&message);
		return ret;
	}
	link->last_message = message.id;
	hmem_call_init_transmit(call, ep->core, HMEM_SEND, msg->context, flags);
	call->result.entry.flags = FI_TAGGED | FI_SEND;
	hmem_call_enlist(call);
	hmem_count_traffic(&call->agent->counters->rendezvous, call->view->len);
	hmem_offer_make(link, &message, call->view, &call->job);

	/* An empty message need not wait for its receive. */
	if (!call->view->len)
		hmem_call_report(call, 0);
	return 0;
}

ssize_t hmem_rendezvous_send(struct hmem_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct hmem_peer_domain *agent = ep->core->domain->peer;
	struct hmem_call *call;
	int ret = hmem_tx_queue_admit(ep->core, msg->addr);

	if (ret)
		return ret;
	call = calloc(1, sizeof(*call));
	if (!call)
		return -FI_ENOMEM;
	ret = hmem_view_open(ep->core->runtimes, msg->msg_iov, msg->iov_count, &call->view);
	if (!ret)
		ret = hmem_view_sync(call->view);
	hmem_agent_enter(agent);
	if (!ret)
		ret = offer(ep, call, msg, flags);
	if (ret == -FI_EAGAIN)
		hmem_agent_turn(agent);
	hmem_agent_leave(agent);
	if (ret) {
		free(call->view);
		free(call);
	}
	return ret;
}

void hmem_rendezvous_on_offer(struct hmem_link *link, const struct hmem_message *message)
{
	link->last_arrival = message->id;

	/* With some slack for withdrawn ones, which wait here for their receives. */
	if (link->arrivals >= 4 * HMEM_WIRE_MOST_MESSAGES)
		hmem_link_accuse(link, "it has too many messages outstanding");
	else
		hmem_pull_accept(hmem_pull_create(link, message->id, NULL), message);
	if (LIST_EMPTY(&link->agent->members))
		hmem_pulls_spoil(link, 0);
}
