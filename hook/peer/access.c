/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/access.h"

#include <stdlib.h>
#include <string.h>

#include "data/scan.h"
#include "hmem/log.h"
#include "peer/call.h"
#include "peer/contact.h"
#include "peer/lease.h"
#include "peer/offer.h"
#include "peer/parcel.h"
#include "peer/pull.h"
#include "xfer/cntr.h"

struct hmem_access {
	struct hmem_call call;
	struct hmem_peer_ep *member;
	struct hmem_link *link;
	struct hmem_tx_hold hold;
	fi_addr_t peer;
	uint64_t flags;
	uint64_t cq_data;
	bool needs_knock;
	bool knocking; /* it is on its link's queue */
	TAILQ_ENTRY(hmem_access) knock_link;
};

static int consult(struct hmem_peer_ep *member, fi_addr_t peer, uint64_t key,
		   struct hmem_link **link, unsigned *flags)
{
	const int ret = hmem_contact_link(member, peer, link);

	return ret ? ret : hmem_lease_check(*link, key, flags);
}

int hmem_access_route(struct hmem_ep *ep, fi_addr_t peer, uint64_t key)
{
	struct hmem_peer_domain *agent = ep->core->domain->peer;
	struct hmem_link *link;
	unsigned flags = 0;
	int ret;

	/* With no CQ we could not read the peer's card. Its provider will refuse a served key. */
	if (!ep->core->dirs[HMEM_TX].cq)
		return 0;
	hmem_agent_enter(agent);
	ret = consult(ep->core->peer, peer, key, &link, &flags);
	if (ret == -FI_EAGAIN)
		hmem_agent_turn(agent);
	hmem_agent_leave(agent);
	if (ret)
		return ret;
	return flags & HMEM_WIRE_SERVED ? HMEM_ROUTE_SERVED : 0;
}

static void release(struct hmem_call *call)
{
	struct hmem_access *access = HMEM_CONTAINER(call, struct hmem_access, call);

	if (access->knocking)
		TAILQ_REMOVE(&access->link->knocks, access, knock_link);
	hmem_tx_queue_remove_hold(access->member->ep->core, &access->hold);
}

static void finish(struct hmem_job *job, int error)
{
	struct hmem_access *access = HMEM_CONTAINER(job, struct hmem_access, call.job);

	if (error || !access->needs_knock) {
		hmem_call_report(&access->call, error);
		return;
	}
	access->knocking = true;
	TAILQ_INSERT_TAIL(&access->link->knocks, access, knock_link);
	hmem_link_wake(access->link);
}

/*
 * The data is there. An empty write now makes the providers do the rest as they always do: the
 * target's entry, with its source, its counter, and our own completion.
 */
static ssize_t knock(const struct hmem_access *access)
{
	struct fid_ep *ep = access->member->ep->object.inner.ep;
	const struct fi_rma_iov sink = { access->link->far_sink, 0, HMEM_SINK_KEY };
	const struct iovec iov = hmem_nothing;
	void *desc = NULL;
	const struct fi_msg_rma msg = { &iov,
					&desc,
					1,
					access->peer,
					&sink,
					1,
					access->call.result.entry.op_context,
					access->cq_data };

	if (!(access->flags & HMEM_INJECT_CALL))
		return fi_writemsg(ep, &msg, access->flags & ~(FI_MORE | FI_INJECT));
	if (access->flags & FI_REMOTE_CQ_DATA)
		return fi_inject_writedata(ep, iov.iov_base, 0, msg.data, msg.addr, sink.addr,
					   sink.key);
	return fi_inject_write(ep, iov.iov_base, 0, msg.addr, sink.addr, sink.key);
}

bool hmem_knocks_advance(struct hmem_link *link)
{
	struct hmem_access *access;
	struct hmem_access *next;
	bool any = false;

	TAILQ_FOREACH_SAFE(access, &link->knocks, knock_link, next) {
		ssize_t ret = -link->error;

		if (!ret)
			ret = access->member->closing ? -FI_EAGAIN : knock(access);
		if (ret == -FI_EAGAIN)
			break;
		if (!ret && access->call.cntr)
			access->call.cntr->adjust.finished++;
		if (ret)
			hmem_call_report(&access->call, (int)-ret);
		else
			hmem_call_drop(&access->call);
		any = true;
	}
	return any;
}

void hmem_access_on_answer(struct hmem_link *link, const struct hmem_message *message)
{
	struct hmem_pull *pull = hmem_pull_find(link, message->id);

	if (!pull)
		hmem_say(link, &(struct hmem_message){ .verb = HMEM_SAY_DONE,
						       .id = message->id,
						       .error = FI_ECANCELED });
	else if (pull->offered || message->offer.len != pull->view->len)
		hmem_link_accuse(link, "its answer does not fit the read");
	else
		hmem_pull_accept(pull, message);
}

static int check_call(const struct hmem_ep_attr *profile, const struct fi_msg_rma *msg,
		      uint64_t flags, struct hmem_targets *targets)
{
	const size_t len = hmem_vector_bytes(msg->msg_iov, msg->iov_count);

	if (flags & (FI_TRIGGER | FI_FENCE))
		return HMEM_REFUSE(
			FI_EOPNOTSUPP,
			"an access to a peer's device memory cannot be triggered or fenced");
	if (msg->iov_count > profile->iov_limit[HMEM_TX] || (msg->iov_count && !msg->msg_iov) ||
	    msg->rma_iov_count > HMEM_WIRE_MOST_TARGETS)
		return HMEM_REFUSE(FI_EINVAL, "cannot post %zu segments to %zu targets",
				   msg->iov_count, msg->rma_iov_count);
	targets->count = msg->rma_iov_count;
	memcpy(targets->iov, msg->rma_iov, targets->count * sizeof(targets->iov[0]));
	if (len > profile->max_msg_size || (flags & (HMEM_INJECT_CALL | FI_INJECT) &&
					    profile->inject_size && len > profile->inject_size))
		return HMEM_REFUSE(FI_EMSGSIZE, "%zu bytes are over max_msg_size or inject_size",
				   len);
	if (len != hmem_targets_bytes(targets))
		return HMEM_REFUSE(FI_EINVAL, "the buffers have %zu bytes, and the targets %zu",
				   len, hmem_targets_bytes(targets));
	return 0;
}

/* Takes `message` as far as it can go before the access exists. */
static int prepare(struct hmem_access *access, const struct hmem_targets *targets, char *scratch,
		   struct hmem_message *message)
{
	struct hmem_peer_ep *member = access->member;
	unsigned terms = 0;
	int ret = consult(member, access->peer, targets->iov[0].key, &access->link, &terms);

	if (ret)
		return ret;
	if (access->link->accesses >= HMEM_WIRE_MOST_ACCESSES ||
	    hmem_tx_queue_holds_up(member->ep->core, access->peer))
		return -FI_EAGAIN;
	message->id |= ++access->link->last_number;
	if (message->id & HMEM_ID_READ) {
		message->verb = HMEM_SAY_READ;
		message->targets = *targets;
		return 0;
	}
	access->needs_knock = access->flags & FI_REMOTE_CQ_DATA || terms & HMEM_WIRE_COUNTS_WRITES;
	message->flags = access->flags & FI_REMOTE_CQ_DATA ? HMEM_WIRE_CQ_DATA : 0;
	message->offer.cq_data = access->cq_data;
	message->offer.targets = *targets;
	if (access->flags & (HMEM_INJECT_CALL | FI_INJECT))
		ret = hmem_view_snapshot(&access->call.view);
	return ret ? ret : hmem_offer_describe(access->link, access->call.view, scratch, message);
}

static void launch(struct hmem_access *access, enum hmem_kind kind, void *context,
		   const struct hmem_message *message)
{
	struct hmem_call *call = &access->call;

	hmem_call_init_transmit(call, access->member->ep->core, kind, context, access->flags);
	call->job.finish = finish;
	call->release = release;
	call->result.entry.flags = FI_RMA | (kind == HMEM_READ ? FI_READ : FI_WRITE);
	hmem_call_enlist(call);
	hmem_tx_queue_add_hold(access->member->ep->core, &access->hold, access->peer);
	hmem_count_traffic(&call->agent->counters->accesses, call->view->len);
	if (kind == HMEM_READ) {
		hmem_pull_start(hmem_pull_create(access->link, message->id, NULL), call->view,
				&call->job);
		hmem_say(access->link, message);
	} else {
		hmem_offer_make(access->link, message, call->view, &call->job);
	}
}

ssize_t hmem_access_start(struct hmem_ep *ep, enum hmem_kind kind, const struct fi_msg_rma *msg,
			  uint64_t flags)
{
	struct hmem_message message = { .id = kind == HMEM_READ ? HMEM_ID_READ : 0 };
	struct hmem_peer_domain *agent = ep->core->domain->peer;
	char scratch[HMEM_WIRE_MOST_INLINE];
	struct hmem_targets targets;
	struct hmem_access *access;
	int ret;

	if (kind == HMEM_READ)
		flags &= ~FI_INJECT; /* as a default flag, it is meant for writes */
	ret = check_call(&ep->core->attr, msg, flags, &targets);
	if (ret)
		return ret;
	access = malloc(sizeof(*access));
	if (!access)
		return -FI_ENOMEM;
	*access = (struct hmem_access){
		.member = ep->core->peer, .peer = msg->addr, .flags = flags, .cq_data = msg->data
	};
	ret = hmem_view_open(ep->core->runtimes, msg->msg_iov, msg->iov_count, &access->call.view);
	if (!ret)
		ret = hmem_view_sync(access->call.view);
	hmem_agent_enter(agent);
	if (!ret)
		ret = prepare(access, &targets, scratch, &message);
	if (!ret)
		launch(access, kind, msg->context, &message);
	else if (ret == -FI_EAGAIN)
		hmem_agent_turn(agent);
	hmem_agent_leave(agent);
	if (ret) {
		free(access->call.view);
		free(access);
	}
	return ret;
}
