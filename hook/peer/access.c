/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/access.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "hmem/log.h"
#include "peer/call.h"
#include "peer/contact.h"
#include "peer/inbound.h"
#include "peer/outbound.h"
#include "peer/packet.h"
#include "peer/progress.h"
#include "peer/thread.h"
#include "xfer/cntr.h"
#include "xfer/post.h"

enum {
	MANUAL_WAIT_NS = 200000,
	AUTOMATIC_WAIT_NS = 250000000
};

struct hmem_access {
	struct hmem_call call;
	struct hmem_peer_ep *endpoint;
	struct hmem_conn *conn;
	struct hmem_xfer xfer; /* Its lists and targets are valid only during the post. */
	struct hmem_tx_hold hold;
	bool is_queued; /* It is on its connection's list of notifications. */
	TAILQ_ENTRY(hmem_access) link;
};

static void release(struct hmem_call *call)
{
	struct hmem_access *access = HMEM_CONTAINER(call, struct hmem_access, call);

	if (access->is_queued)
		TAILQ_REMOVE(&access->conn->notifications, access, link);
	hmem_tx_queue_remove_hold(access->endpoint->ep->core, &access->hold);
	access->conn->holds--;
}

static void finish(struct hmem_task *task, int error)
{
	struct hmem_access *access = HMEM_CONTAINER(task, struct hmem_access, call.task);

	if (error || !task->notifies) {
		hmem_call_report(&access->call, error);
		return;
	}
	access->is_queued = true;
	TAILQ_INSERT_TAIL(&access->conn->notifications, access, link);
	hmem_conn_wake(access->conn);
}

/*
 * The data is there. An empty write now makes the providers do the rest as they always do: the
 * target's entry, with its source, its counter, and our own completion.
 */
static ssize_t notify(struct hmem_access *access)
{
	struct hmem_xfer xfer = access->xfer;

	xfer.flags &= ~(FI_MORE | FI_INJECT);
	xfer.rma_iov = &access->call.task.notify;
	xfer.rma_iov_count = 1;
	return hmem_call_empty(access->endpoint->ep, &xfer);
}

bool hmem_access_notify(struct hmem_conn *conn)
{
	struct hmem_access *access;
	struct hmem_access *next;
	bool any = false;

	TAILQ_FOREACH_SAFE(access, &conn->notifications, link, next) {
		ssize_t ret = -conn->error;

		if (!ret)
			ret = access->endpoint->closing ? -FI_EAGAIN : notify(access);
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

void hmem_access_on_rts(struct hmem_conn *conn, const struct hmem_message *message)
{
	struct hmem_inbound *in = hmem_inbound_find(conn, message->id);

	if (!in)
		hmem_conn_send(conn, &(struct hmem_message){ .type = HMEM_MSG_FIN,
							     .id = message->id,
							     .error = FI_ECANCELED });
	else if (in->has_rts || message->rts.len != in->view->len)
		hmem_conn_reject(conn, "its answer does not fit the read");
	else
		hmem_inbound_accept(in, message);
}

/* Gives 0 and a connection if every target is served, as hmem_contact_route_key() does for one. */
static int route(struct hmem_peer_ep *endpoint, const struct hmem_xfer *xfer,
		 struct hmem_conn **conn)
{
	size_t served = 0;

	for (size_t i = 0; i < xfer->rma_iov_count; i++) {
		const uint64_t key = xfer->rma_iov[i].key;
		const int ret = hmem_may_be_served(endpoint->ep, key) ?
					hmem_contact_route_key(endpoint, xfer->addr, key, conn) :
					HMEM_NOT_FOR_PEERS;

		if (ret < 0)
			return ret;
		served += !ret;
	}
	if (!served)
		return HMEM_NOT_FOR_PEERS;
	if (xfer->family == FI_ATOMIC)
		return HMEM_REFUSE(
			FI_EOPNOTSUPP,
			"the target is a peer's device memory, where staged copies cannot "
			"be atomic; keep the targets of atomics in host memory");
	if (served < xfer->rma_iov_count)
		return HMEM_REFUSE(FI_EOPNOTSUPP, "one operation cannot reach both host and device "
						  "regions of a peer; post one for each kind");
	return 0;
}

static int check_call(const struct hmem_ep_core *core, const struct hmem_xfer *xfer,
		      struct hmem_targets *targets)
{
	const struct hmem_ep_attr *attr = &core->attr;
	const struct hmem_list *list = xfer->lists;
	const size_t len = hmem_vector_bytes(list->iov, list->count);

	if (xfer->flags & (FI_TRIGGER | FI_FENCE))
		return HMEM_REFUSE(
			FI_EOPNOTSUPP,
			"an access to a peer's device memory cannot be triggered or fenced");
	if (list->count > attr->iov_limit[HMEM_TX] || (list->count && !list->iov) ||
	    xfer->rma_iov_count > HMEM_WIRE_MOST_TARGETS)
		return HMEM_REFUSE(FI_EINVAL, "cannot post %zu segments to %zu targets",
				   list->count, xfer->rma_iov_count);
	targets->count = xfer->rma_iov_count;
	memcpy(targets->iov, xfer->rma_iov, targets->count * sizeof(targets->iov[0]));
	if (len > attr->max_msg_size ||
	    (hmem_is_inject(xfer) && attr->inject_size && len > attr->inject_size))
		return HMEM_REFUSE(FI_EMSGSIZE, "%zu bytes are over max_msg_size or inject_size",
				   len);
	if (len != hmem_targets_bytes(targets))
		return HMEM_REFUSE(FI_EINVAL, "the buffers have %zu bytes, and the targets %zu",
				   len, hmem_targets_bytes(targets));
	return 0;
}

/*
 * Other transmits to the peer wait for the accesses in flight. Once one has had to, new accesses
 * wait until those are over and then once more, so that it is not starved.
 */
static bool must_yield(struct hmem_conn *conn)
{
	return conn->contested && (conn->holds || atomic_exchange(&conn->contested, false));
}

/* Takes `message` as far as it can go before the access exists. */
static int prepare(struct hmem_access *access, const struct hmem_targets *targets, char *scratch,
		   struct hmem_message *message)
{
	const struct hmem_xfer *xfer = &access->xfer;
	int ret = route(access->endpoint, xfer, &access->conn);

	if (ret)
		return ret;
	if (access->conn->holds >= HMEM_WIRE_MOST_ACCESSES || must_yield(access->conn) ||
	    hmem_tx_queue_holds_up(access->endpoint->ep->core, xfer->addr))
		return -FI_EAGAIN;
	message->id = ++access->conn->last_number;
	if (xfer->kind == HMEM_READ) {
		message->type = HMEM_MSG_READ;
		message->id |= HMEM_ID_READ;
		message->targets = *targets;
		return 0;
	}
	message->flags = xfer->flags & FI_REMOTE_CQ_DATA ? HMEM_WIRE_CQ_DATA : 0;
	message->rts.cq_data = xfer->data;
	message->rts.targets = *targets;
	if (hmem_is_inject(xfer))
		ret = hmem_view_snapshot(&access->call.view);
	return ret ? ret :
		     hmem_outbound_describe(access->conn, access->call.view, scratch, message);
}

static void launch(struct hmem_access *access, const struct hmem_message *message)
{
	struct hmem_ep_core *core = access->endpoint->ep->core;
	struct hmem_conn *conn = access->conn;
	struct hmem_call *call = &access->call;

	hmem_call_init_transmit(call, core, &access->xfer);
	call->task.finish = finish;
	call->release = release;
	access->hold =
		(struct hmem_tx_hold){ .addr = access->xfer.addr, .contested = &conn->contested };
	hmem_tx_queue_add_hold(core, &access->hold);
	conn->holds++;
	hmem_count_traffic(&call->peers->counters->accesses, call->view->len);
	if (access->xfer.kind == HMEM_READ) {
		hmem_inbound_start(hmem_inbound_create(conn, message->id, NULL), call->view,
				   &call->task);
		hmem_conn_send(conn, message);
	} else {
		hmem_outbound_start(conn, message, call->view, &call->task);
	}
}

/* The buffers are examined with no lock, so the route is found again afterwards. */
static ssize_t post_served(struct hmem_ep_core *core, const struct hmem_xfer *xfer)
{
	struct hmem_peer_domain *peers = core->domain->peer;
	struct hmem_message message = { 0 };
	char scratch[HMEM_WIRE_MOST_INLINE];
	struct hmem_targets targets;
	struct hmem_access *access;
	int ret = check_call(core, xfer, &targets);

	if (ret)
		return ret;
	access = malloc(sizeof(*access));
	if (!access)
		return -FI_ENOMEM;
	*access = (struct hmem_access){ .endpoint = core->peer, .xfer = *xfer };
	ret = hmem_call_open_view(&access->call, core, xfer);
	hmem_peers_lock(peers);
	if (!ret)
		ret = prepare(access, &targets, scratch, &message);
	if (!ret)
		launch(access, &message);
	else if (ret == -FI_EAGAIN)
		hmem_peers_progress(peers);
	hmem_peers_unlock(peers);
	if (ret) {
		free(access->call.view);
		free(access);
	}
	return ret;
}

/*
 * Some programs never retry on a provider that never says -FI_EAGAIN. So the call waits for the
 * answer to a fresh question, and for longer where the peer's provider answers by itself. The peer
 * may be waiting for the same from any endpoint of ours.
 */
static int await_route(struct hmem_peer_ep *endpoint, const struct hmem_xfer *xfer)
{
	struct hmem_peer_domain *peers = endpoint->peers;
	const int64_t patience =
		peers->domain->manual_progress ? MANUAL_WAIT_NS : AUTOMATIC_WAIT_NS;
	struct hmem_conn *conn;
	int64_t deadline = 0;
	int ret;

	for (;;) {
		uint64_t questions;

		hmem_peers_lock(peers);
		questions = peers->questions;
		ret = route(endpoint, xfer, &conn);
		if (peers->questions != questions)
			deadline = hmem_clock_ns(CLOCK_MONOTONIC) + patience;
		if (ret == -FI_EAGAIN)
			hmem_peers_progress(peers);
		hmem_peers_unlock(peers);
		if (ret != -FI_EAGAIN)
			return ret;
		hmem_peers_drive_endpoints(peers);
		if (!hmem_time_left(deadline, 1))
			return ret;
		sched_yield();
	}
}

ssize_t hmem_access_post(struct hmem_ep *ep, const struct hmem_xfer *xfer)
{
	bool may_be_served = false;
	int ret;

	for (size_t i = 0; xfer->rma_iov && i < xfer->rma_iov_count; i++)
		may_be_served |= hmem_may_be_served(ep, xfer->rma_iov[i].key);
	if (!may_be_served)
		return HMEM_NOT_FOR_PEERS;
	ret = await_route(ep->core->peer, xfer);
	if (!ret && !ep->core->dirs[HMEM_TX].cq)
		ret = hmem_ep_provide_cq(ep, HMEM_TX);
	return ret ? ret : post_served(ep->core, xfer);
}
