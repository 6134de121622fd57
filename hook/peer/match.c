/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/match.h"

#include "hmem/log.h"
#include "peer/call.h"
#include "peer/peer.h"
#include "peer/pull.h"
#include "xfer/cntr.h"

struct hmem_match {
	struct hmem_call call;
	uint64_t ticket;
	uint64_t flags; /* of the call: FI_PEEK, FI_CLAIM and FI_DISCARD */
	unsigned runtimes;
	bool flagged; /* the entry said that it had CQ data */
	bool waiting; /* it is on the agent's list */
	TAILQ_ENTRY(hmem_match) link;
	size_t count;
	struct iovec iov[];
};

static void stop_waiting(struct hmem_call *call)
{
	struct hmem_match *match = HMEM_CONTAINER(call, struct hmem_match, call);

	if (match->waiting)
		TAILQ_REMOVE(&call->agent->matches, match, link);
	match->waiting = false;
}

static struct hmem_cntr *counter_of(const struct hmem_cq *cq, const struct hmem_op *op)
{
	struct hmem_cntr_adjust *tally = op->pool->adjusts[HMEM_RECV];

	if (tally)
		return HMEM_CONTAINER(tally, struct hmem_cntr, adjust);
	return op->flags & HMEM_OP_SHARED ? cq->shared_rx_cntr : NULL;
}

/* The record has bounce buffers where the application has device memory. */
static struct hmem_match *describe(const struct hmem_op *op, uint64_t ticket)
{
	const size_t count = op->rndv.flags & (FI_PEEK | FI_DISCARD) ? 0 : op->rndv.iov_count;
	struct hmem_match *match = hmem_insist_on(sizeof(*match) + count * sizeof(match->iov[0]));

	match->ticket = ticket;
	match->flags = op->rndv.flags;
	match->runtimes = op->rndv.runtimes;
	match->count = count;
	for (size_t i = 0; i < count; i++)
		match->iov[i] = op->iov[i];
	for (uint32_t i = 0; count && i < op->segment_count; i++)
		match->iov[op->segments[i].index].iov_base = (void *)op->segments[i].addr;
	return match;
}

bool hmem_peer_take_ticket(struct hmem_cq *cq, struct hmem_op *op, struct hmem_comp *held,
			   const struct hmem_completion *completion)
{
	struct hmem_peer_domain *agent = cq->domain->peer;
	const uint64_t ticket = op->rndv.ticket ? op->rndv.ticket : held->entry.data;
	struct hmem_cntr *cntr = NULL;
	struct hmem_match *match;

	/* Under FI_SOURCE_ERR, FI_EADDRNOTAVAIL is a whole message from a sender not yet known. */
	if ((completion->error && completion->error != FI_EADDRNOTAVAIL) ||
	    !hmem_is_ticket(held->entry.len, ticket) || held->entry.flags & FI_REMOTE_WRITE)
		return false;
	match = describe(op, ticket);
	if (op->orphan) {
		match->flags = FI_DISCARD;
		held->error = FI_ECANCELED;
	} else if (!completion->error && !(match->flags & (FI_PEEK | FI_DISCARD))) {
		cntr = counter_of(cq, op);
	}
	if (cntr)
		cntr->adjust.hidden++;
	hmem_call_init(&match->call, op->orphan ? NULL : op->pool, cq, cntr);
	match->call.release = stop_waiting;
	match->flagged = held->entry.flags & FI_REMOTE_CQ_DATA;
	held->entry.flags &= ~FI_REMOTE_CQ_DATA;
	match->call.signalled = hmem_op_complete(op, completion) != HMEM_HIDE;
	match->call.result = *held;
	held->err_data = NULL;

	hmem_lock(&agent->inbox_lock);
	TAILQ_INSERT_TAIL(&agent->inbox, match, link);
	hmem_unlock(&agent->inbox_lock);
	agent->hot = true;
	return true;
}

void hmem_matches_collect(struct hmem_peer_domain *agent)
{
	struct hmem_match_list fresh = TAILQ_HEAD_INITIALIZER(fresh);
	struct hmem_match *match;

	hmem_lock(&agent->inbox_lock);
	TAILQ_CONCAT(&fresh, &agent->inbox, link);
	hmem_unlock(&agent->inbox_lock);
	TAILQ_FOREACH(match, &fresh, link) {
		hmem_call_enlist(&match->call);
		match->waiting = true;
	}
	TAILQ_CONCAT(&agent->matches, &fresh, link);
}

uint64_t hmem_match_claimed_ticket(struct hmem_peer_domain *agent, const void *context)
{
	const struct hmem_pull *pull;
	uint64_t ticket = 0;

	hmem_agent_enter(agent);
	LIST_FOREACH(pull, &agent->claims, claim_link)
		if (!ticket && pull->claimed_by == context)
			ticket = hmem_ticket(pull->link->secret, pull->id);
	hmem_agent_leave(agent);
	return ticket;
}

static void set_claim(struct hmem_pull *pull, const void *context)
{
	if (pull->claimed_by)
		LIST_REMOVE(pull, claim_link);
	pull->claimed_by = context;
	if (context)
		LIST_INSERT_HEAD(&pull->link->agent->claims, pull, claim_link);
}

/* The post has waited for earlier copies. A second wait would be for kernels that came after it. */
static void receive(struct hmem_match *match, struct hmem_pull *pull)
{
	struct hmem_call *call = &match->call;
	const int ret = hmem_view_open(match->runtimes, match->iov, match->count, &call->view);

	set_claim(pull, NULL);
	if (ret) {
		hmem_pull_cancel(pull, 0);
		hmem_call_report(call, -ret);
		return;
	}
	if (pull->offered_len > call->view->len) {
		call->result.error = FI_ETRUNC;
		call->result.entry.len = call->view->len;
		call->result.olen = pull->offered_len - call->view->len;
	}
	hmem_pull_start(pull, call->view, &call->job);
}

static void pair(struct hmem_match *match, struct hmem_pull *pull)
{
	struct hmem_call *call = &match->call;
	struct fi_cq_tagged_entry *entry = &call->result.entry;

	stop_waiting(call);
	entry->len = pull->offered_len;
	entry->data = pull->cq_data;
	if (pull->flags & HMEM_WIRE_CQ_DATA) {
		entry->flags |= FI_REMOTE_CQ_DATA;
		call->signalled |=
			hmem_has_quirk(call->agent->domain->quirks, HMEM_QUIRK_SIGNALS_CQ_DATA);
	}
	if (!(match->flags & (FI_PEEK | FI_DISCARD))) {
		receive(match, pull);
		return;
	}
	if (match->flags & FI_DISCARD)
		hmem_pull_cancel(pull, 0);
	else if (match->flags & FI_CLAIM)
		set_claim(pull, entry->op_context);
	hmem_call_report(call, 0);
}

static bool is_on_its_way(const struct hmem_link *link, uint64_t ticket)
{
	return ((ticket - link->last_arrival - 1) & HMEM_TICKET_MASK) < HMEM_TICKET_MASK / 2;
}

/*
 * Some providers give a peek's CQ data without the flag, and leave that of an earlier message in
 * the entry of one that has none. That ticket has been used, or is for another tag.
 */
static bool is_for(const struct hmem_match *match, const struct hmem_pull *pull)
{
	const struct fi_cq_tagged_entry *entry = &match->call.result.entry;

	if (!pull || pull->job)
		return false;
	if (pull->claimed_by)
		return pull->claimed_by == entry->op_context && !(match->flags & FI_PEEK);
	return match->flagged || pull->tag == entry->tag;
}

/* Returns false if the offer is still on its way. */
static bool resolve(struct hmem_peer_domain *agent, struct hmem_match *match)
{
	struct hmem_link *link = hmem_link_find(agent, match->ticket >> HMEM_TICKET_BITS);
	struct hmem_pull *pull =
		link ? hmem_pull_find(link, HMEM_ID_MESSAGE | (match->ticket & HMEM_TICKET_MASK)) :
		       NULL;
	const bool overdue = link && !pull && is_on_its_way(link, match->ticket);

	if (overdue && !link->error) {
		link->awaited_offers = true;
		return false;
	}
	if (is_for(match, pull)) {
		pair(match, pull);
	} else if ((match->flagged || overdue) && !(match->flags & FI_DISCARD)) {
		HMEM_WARN("an empty message has the CQ data of a rendezvous that was not offered: "
			  "its sender has gone, took us for an earlier process, or "
			  "lacks " HMEM_SETTING_PREFIX "PEER=1");
		hmem_call_report(&match->call, FI_ECONNRESET);
	} else {
		/* It only looks like a ticket. */
		match->call.result.entry.flags |= match->flagged ? FI_REMOTE_CQ_DATA : 0;
		hmem_call_report(&match->call, 0);
	}
	return true;
}

bool hmem_matches_advance(struct hmem_peer_domain *agent)
{
	struct hmem_match *match;
	struct hmem_match *next;
	bool any = false;

	hmem_matches_collect(agent);
	TAILQ_FOREACH_SAFE(match, &agent->matches, link, next)
		any |= resolve(agent, match);
	return any;
}
