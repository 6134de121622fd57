/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint's life under an agent. */
#include <stdlib.h>

#include "hmem/log.h"
#include "peer/call.h"
#include "peer/contact.h"
#include "peer/match.h"
#include "peer/parcel.h"
#include "peer/peer.h"
#include "peer/pull.h"
#include "peer/tables.h"
#include "xfer/cntr.h"
#include "xfer/ep.h"

static bool is_plain(const struct hmem_peer_ep *member)
{
	return member->ep->object.inner.fid->fclass == FI_CLASS_EP;
}

/* Reading a CQ drives its endpoints, and one that is not enabled, or is closing, can crash rxm. */
static void put_off_limits(struct hmem_peer_ep *member, enum hmem_dir side, struct hmem_cq *cq)
{
	struct hmem_cq *before = member->off_limits[side];

	if (cq)
		hmem_object_hold(&cq->object);
	pthread_mutex_lock(&member->agent->tending);
	if (cq)
		cq->off_limits++;
	if (before)
		before->off_limits--;
	pthread_mutex_unlock(&member->agent->tending);
	if (before)
		hmem_object_release(&before->object);
	member->off_limits[side] = cq;
}

static void set_ready(struct hmem_peer_ep *member, bool ready)
{
	for (enum hmem_dir side = HMEM_TX; side <= HMEM_RX; side++)
		put_off_limits(member, side, ready ? NULL : member->ep->core->dirs[side].cq);
}

void hmem_peer_join(struct hmem_ep *ep)
{
	struct hmem_peer_domain *agent = ep->core->domain->peer;
	struct hmem_peer_ep *member;

	if (!hmem_has_quirk(ep->core->domain->quirks, HMEM_QUIRK_GARBLES_CQ_DATA))
		ep->object.outer.ep.tagged = &hmem_peer_tagged_ops;
	ep->object.outer.ep.rma = &hmem_peer_rma_ops;
	ep->object.outer.ep.atomic = &hmem_peer_atomic_ops;
	if (ep->core->peer)
		return;
	member = ep->core->peer = hmem_insist_on(sizeof(*member));
	member->agent = agent;
	member->ep = ep;
	member->card = HMEM_NO_CARD;

	hmem_agent_enter(agent);
	LIST_INSERT_HEAD(&agent->members, member, link);
	hmem_agent_leave(agent);
}

int hmem_peer_bind(struct hmem_peer_ep *member, struct fid *other, uint64_t flags)
{
	if (other->fclass == FI_CLASS_CQ && !hmem_object_of(other))
		return HMEM_REFUSE(FI_EOPNOTSUPP,
				   "a peer CQ would hide rendezvous messages from the "
				   "hook; unset " HMEM_SETTING_PREFIX "PEER");
	if (other->fclass == FI_CLASS_CNTR && flags & FI_REMOTE_READ)
		return HMEM_REFUSE(
			FI_EOPNOTSUPP,
			"a counter of remote reads would count those of the hook's card; "
			"bind it without FI_REMOTE_READ, or unset " HMEM_SETTING_PREFIX "PEER");
	if (other->fclass == FI_CLASS_CNTR && flags & FI_REMOTE_WRITE)
		member->agent->counts_writes = true;
	if (other->fclass == FI_CLASS_CQ && is_plain(member) && !member->enabled)
		put_off_limits(member, flags & FI_RECV ? HMEM_RX : HMEM_TX,
			       HMEM_SELF(struct hmem_cq, other));
	if (other->fclass == FI_CLASS_AV)
		member->av = (struct fid_av *)other;
	return 0;
}

/* Some providers settle the name only on enabling, and others can be reached the moment after. */
static int enter_card(struct hmem_peer_ep *member)
{
	const struct hmem_peer_domain *agent = member->agent;
	char name[4 * FI_NAME_MAX] = "";
	size_t len = sizeof(name);
	const uint64_t before = member->endpoint;
	struct hmem_card card;

	if (fi_getname(member->ep->object.inner.fid, name, &len))
		return 0;
	member->endpoint = hmem_card_endpoint(agent->addr_format, name, len);
	if (!agent->uses_directory || (member->card != HMEM_NO_CARD && member->endpoint == before))
		return 0;
	hmem_card_write(&card, agent->id, member->endpoint, &agent->channel.name);
	hmem_cards_strike(member->card);
	member->card = hmem_cards_enter(&card);
	if (member->card != HMEM_NO_CARD)
		return 0;
	return HMEM_REFUSE(FI_ENOSPC,
			   "under " HMEM_SETTING_PREFIX
			   "PEER, a process can have only %d domains and "
			   "endpoints on this provider",
			   HMEM_WIRE_CARDS);
}

int hmem_peer_enable(struct hmem_peer_ep *member)
{
	struct hmem_peer_domain *agent = member->agent;
	int ret = is_plain(member) && agent->uses_directory ? enter_card(member) : 0;

	if (!ret)
		ret = fi_enable(member->ep->object.inner.ep);
	if (ret || member->enabled)
		return ret;
	if (is_plain(member))
		enter_card(member);
	set_ready(member, true);
	pthread_mutex_lock(&agent->tending);
	member->enabled = true;
	LIST_INSERT_HEAD(&agent->tended, member, tended_link);
	pthread_mutex_unlock(&agent->tending);
	return 0;
}

void hmem_peer_pause(struct hmem_peer_ep *member, bool paused)
{
	hmem_agent_enter(member->agent);
	member->closing = paused;
	hmem_agent_leave(member->agent);
	if (member->enabled)
		set_ready(member, !paused);
}

static void tell_peers_of_closing(const struct hmem_peer_ep *member)
{
	struct hmem_link *next;

	for (struct hmem_link *link = hmem_link_first(member->agent); link; link = next) {
		next = hmem_link_next(link);
		if (!hmem_link_is_up(link) ||
		    hmem_neighbour_vital_sign(link->neighbour) == HMEM_SIGN_DEAD)
			continue;
		hmem_say(link, &(struct hmem_message){ .verb = HMEM_SAY_MOVED });
		hmem_pulls_spoil(link, member->endpoint);
	}
}

void hmem_peer_leave(struct hmem_peer_ep *member)
{
	struct hmem_peer_domain *agent = member->agent;

	hmem_cards_strike(member->card);
	if (agent->errand_count)
		hmem_ep_drain(member->ep->core);
	hmem_agent_enter(agent);
	hmem_matches_collect(agent);
	hmem_calls_abandon(agent, member->ep->core->pool);
	hmem_contacts_forget(member);
	LIST_REMOVE(member, link);
	tell_peers_of_closing(member);
	hmem_agent_leave(agent);

	pthread_mutex_lock(&agent->tending);
	if (member->enabled)
		LIST_REMOVE(member, tended_link);
	pthread_mutex_unlock(&agent->tending);
	set_ready(member, true);
	member->ep->core->peer = NULL;
	free(member);
}

int hmem_peer_close_counter(struct hmem_peer_domain *agent, struct hmem_cntr *cntr)
{
	struct hmem_call *call;
	int ret;

	hmem_agent_enter(agent);
	hmem_matches_collect(agent);
	ret = fi_close(cntr->object.inner.fid);
	LIST_FOREACH(call, &agent->calls, link) {
		if (!ret && call->cntr == cntr) {
			call->cntr = NULL;
			hmem_object_release(&cntr->object);
		}
	}
	hmem_agent_leave(agent);
	return ret;
}

void hmem_peer_forget(struct hmem_peer_domain *agent, const fi_addr_t *addresses, size_t count)
{
	struct hmem_peer_ep *member;

	hmem_agent_enter(agent);
	LIST_FOREACH(member, &agent->members, link)
		for (size_t i = 0; i < count; i++)
			hmem_contact_forget(member, addresses[i]);
	hmem_agent_leave(agent);
}
