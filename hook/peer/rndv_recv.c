/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/rndv_recv.h"

#include "hmem/log.h"
#include "peer/call.h"
#include "peer/inbound.h"
#include "xfer/cntr.h"
#include "xfer/post.h"

#define PEEK_FLAGS (FI_PEEK | FI_CLAIM | FI_DISCARD)

/* A receive or peek that has matched what may be an envelope. */
struct hmem_match {
	struct hmem_call call;
	uint64_t token;
	uint64_t flags; /* These are the call's PEEK_FLAGS. */
	unsigned runtimes;
	bool flagged;		/* The entry said that it had CQ data. */
	bool waiting;		/* It is on the domain's list. */
	struct hmem_conn *conn; /* This is set while it waits for the RTS or for this PING: */
	uint64_t ping;
	TAILQ_ENTRY(hmem_match) link;
	size_t count;
	struct iovec iov[];
};

/* Some providers do not repeat the CQ data when a claimed message is discarded. */
static uint64_t find_claimed_token(struct hmem_peer_domain *peers, const void *context)
{
	const struct hmem_inbound *in;
	uint64_t token = 0;

	hmem_peers_lock(peers);
	LIST_FOREACH(in, &peers->claims, claim_link)
		if (!token && in->claimed_by == context)
			token = in->conn->token_base | (in->id & ~HMEM_ID_MESSAGE);
	hmem_peers_unlock(peers);
	return token;
}

/* A sender must get its answer even if the program now sleeps until this receive completes. */
static void expect_long_message(struct hmem_peer_domain *peers, bool into_device)
{
	hmem_peers_notice_gpu(peers);
	if (!into_device || peers->has_thread)
		return;
	hmem_peers_lock(peers);
	hmem_peers_activate(peers);
	hmem_peers_unlock(peers);
}

ssize_t hmem_rndv_post_recv(struct hmem_ep *ep, const struct hmem_xfer *xfer,
			    const struct hmem_scan *scan)
{
	struct hmem_peer_domain *peers = ep->core->domain->peer;
	const size_t len = hmem_vector_bytes(xfer->lists->iov, xfer->lists->count);
	struct hmem_rndv_recv rndv = { .flags = xfer->flags & PEEK_FLAGS,
				       .iov_count = (uint32_t)xfer->lists->count,
				       .runtimes = ep->core->runtimes };
	struct hmem_xfer recorded = *xfer;

	if (ep->core->min_rndv_recv == SIZE_MAX || (!scan->found && !hmem_may_rndv(ep, len)))
		return HMEM_NOT_FOR_PEERS;
	if (len >= HMEM_MIN_RNDV_BYTES)
		expect_long_message(peers, scan->found);
	if (rndv.flags == (FI_CLAIM | FI_DISCARD))
		rndv.token = find_claimed_token(peers, xfer->context);
	/* Among the default flags, FI_MULTI_RECV is meant for untagged receives. */
	recorded.flags &= ~FI_MULTI_RECV;
	recorded.rndv = &rndv;
	return hmem_post(ep, &recorded, scan);
}

static void stop_waiting(struct hmem_call *call)
{
	struct hmem_match *match = HMEM_CONTAINER(call, struct hmem_match, call);

	if (match->waiting)
		TAILQ_REMOVE(&call->peers->matches, match, link);
	if (match->conn)
		match->conn->early_envelopes--;
	match->waiting = false;
	match->conn = NULL;
}

static struct hmem_cntr *counter_of(const struct hmem_cq *cq, const struct hmem_op *op)
{
	struct hmem_cntr_adjust *adjust = op->pool->adjusts[HMEM_RECV];

	if (adjust)
		return HMEM_CONTAINER(adjust, struct hmem_cntr, adjust);
	return op->flags & HMEM_OP_SHARED ? cq->shared_rx_cntr : NULL;
}

/* The record has bounce buffers where the application has device memory. */
static struct hmem_match *describe(const struct hmem_op *op)
{
	const size_t count = !op || op->orphan || op->rndv.flags & (FI_PEEK | FI_DISCARD) ?
				     0 :
				     op->rndv.iov_count;
	struct hmem_match *match =
		hmem_alloc_nofail(sizeof(*match) + count * sizeof(match->iov[0]));

	match->flags = !op ? 0 : op->orphan ? FI_DISCARD : op->rndv.flags;
	match->runtimes = op ? op->rndv.runtimes : 0;
	match->count = count;
	for (size_t i = 0; i < count; i++)
		match->iov[i] = op->iov[i];
	for (uint32_t i = 0; count && i < op->segment_count; i++)
		match->iov[op->segments[i].index].iov_base = (void *)op->segments[i].addr;
	return match;
}

/* Some providers give the CQ data of a peek without the flag. */
static bool may_be_envelope(struct hmem_peer_domain *peers, const struct hmem_op *op,
			    const struct fi_cq_tagged_entry *entry, uint64_t token)
{
	bool found;

	if (entry->len || entry->flags & FI_REMOTE_WRITE || (!op && !(entry->flags & FI_TAGGED)) ||
	    !(entry->flags & FI_REMOTE_CQ_DATA || (op && op->rndv.flags)))
		return false;
	hmem_lock(&peers->inbox_lock);
	found = hmem_conn_of_token(peers, token) != NULL;
	hmem_unlock(&peers->inbox_lock);
	return found;
}

/* A receive with no record is too short for a long message, and gets none of its bytes. */
bool hmem_rndv_take_entry(struct hmem_cq *cq, struct hmem_op *op, struct hmem_comp *comp,
			  const struct hmem_completion *completion)
{
	struct hmem_peer_domain *peers = cq->domain->peer;
	const uint64_t token = op && op->rndv.token ? op->rndv.token : comp->entry.data;
	struct hmem_cntr *cntr = NULL;
	struct hmem_match *match;

	/* Under FI_SOURCE_ERR, FI_EADDRNOTAVAIL is a whole message from a sender not yet known. */
	if ((completion->error && completion->error != FI_EADDRNOTAVAIL) ||
	    (!op && !(comp->entry.flags & FI_RECV)) ||
	    !may_be_envelope(peers, op, &comp->entry, token))
		return false;
	match = describe(op);
	match->token = token;
	if (match->count)
		hmem_op_uncount(op, hmem_vector_bytes(match->iov, match->count));
	if (op && op->orphan)
		comp->error = FI_ECANCELED;
	else if (op && !completion->error && !(match->flags & (FI_PEEK | FI_DISCARD)))
		cntr = counter_of(cq, op);
	if (cntr)
		cntr->adjust.hidden++;
	hmem_call_init(&match->call, op && !op->orphan ? op->pool : NULL, cq, cntr);
	match->call.release = stop_waiting;
	match->flagged = comp->entry.flags & FI_REMOTE_CQ_DATA;
	comp->entry.flags &= ~FI_REMOTE_CQ_DATA;
	match->call.signalled = !op || hmem_op_complete(op, completion) != HMEM_HIDE;
	match->call.result = *comp;
	comp->err_data = NULL;

	hmem_lock(&peers->inbox_lock);
	TAILQ_INSERT_TAIL(&peers->inbox, match, link);
	hmem_unlock(&peers->inbox_lock);
	peers->hot = true;
	return true;
}

void hmem_rndv_on_rts(struct hmem_conn *conn, const struct hmem_message *message)
{
	hmem_inbound_accept(hmem_inbound_create(conn, message->id, NULL), message);
	if (LIST_EMPTY(&conn->peers->endpoints))
		hmem_inbound_spoil(conn, 0);
}

void hmem_matches_collect(struct hmem_peer_domain *peers)
{
	struct hmem_match_list fresh = TAILQ_HEAD_INITIALIZER(fresh);
	struct hmem_match *match;

	hmem_lock(&peers->inbox_lock);
	TAILQ_CONCAT(&fresh, &peers->inbox, link);
	hmem_unlock(&peers->inbox_lock);
	TAILQ_FOREACH(match, &fresh, link) {
		hmem_call_enlist(&match->call);
		match->waiting = true;
	}
	TAILQ_CONCAT(&peers->matches, &fresh, link);
}

static void set_claim(struct hmem_inbound *in, const void *context)
{
	if (in->claimed_by)
		LIST_REMOVE(in, claim_link);
	in->claimed_by = context;
	if (context)
		LIST_INSERT_HEAD(&in->conn->peers->claims, in, claim_link);
}

/* The post has waited for earlier copies. A second wait would be for kernels that came after it. */
static void receive(struct hmem_match *match, struct hmem_inbound *in)
{
	struct hmem_call *call = &match->call;
	const int ret = hmem_view_open(match->runtimes, match->iov, match->count, &call->view);

	set_claim(in, NULL);
	if (ret) {
		hmem_inbound_cancel(in, 0);
		hmem_call_report(call, -ret);
		return;
	}
	if (in->rts_len > call->view->len) {
		call->result.error = FI_ETRUNC;
		call->result.entry.len = call->view->len;
		call->result.olen = in->rts_len - call->view->len;
	}
	hmem_inbound_start(in, call->view, &call->task);
}

static void pair(struct hmem_match *match, struct hmem_inbound *in)
{
	struct hmem_call *call = &match->call;
	struct fi_cq_tagged_entry *entry = &call->result.entry;

	stop_waiting(call);
	entry->len = in->rts_len;
	entry->data = in->cq_data;
	if (in->flags & HMEM_WIRE_CQ_DATA) {
		entry->flags |= FI_REMOTE_CQ_DATA;
		call->signalled |=
			hmem_has_quirk(call->peers->domain->quirks, HMEM_QUIRK_SIGNALS_CQ_DATA);
	}
	if (!(match->flags & (FI_PEEK | FI_DISCARD))) {
		receive(match, in);
		return;
	}
	if (match->flags & FI_DISCARD)
		hmem_inbound_cancel(in, 0);
	else if (match->flags & FI_CLAIM)
		set_claim(in, entry->op_context);
	hmem_call_report(call, 0);
}

/* The entry of a peek can also have the CQ data of an earlier message, whose token was used. */
static bool is_for(const struct hmem_match *match, const struct hmem_inbound *in)
{
	const struct fi_cq_tagged_entry *entry = &match->call.result.entry;

	if (!in || in->task)
		return false;
	if (in->claimed_by)
		return in->claimed_by == entry->op_context && !(match->flags & FI_PEEK);
	return in->tag == entry->tag;
}

/* With the flag, the RTS is all but certain to come, and the next PING in due course will do. */
static bool awaits_rts(struct hmem_match *match, struct hmem_conn *conn)
{
	if (!match->conn) {
		match->conn = conn;
		conn->early_envelopes++;
		match->ping = match->flagged ? conn->last_ping + 1 : hmem_conn_ping(conn);
	}
	return conn->last_pong < match->ping;
}

/* Returns false if the RTS may still be on its way. */
static bool resolve(struct hmem_peer_domain *peers, struct hmem_match *match)
{
	struct hmem_conn *conn = hmem_conn_of_token(peers, match->token);
	const uint64_t id = HMEM_ID_MESSAGE | (match->token & (peers->message_ids - 1));
	struct hmem_inbound *in = conn ? hmem_inbound_find(conn, id) : NULL;

	if (conn && !in && !conn->error && awaits_rts(match, conn))
		return false;
	if (is_for(match, in)) {
		pair(match, in);
	} else if (conn && !in && conn->error && match->flagged && !(match->flags & FI_DISCARD)) {
		HMEM_WARN("the sender of a long message was lost before its RTS came");
		hmem_call_report(&match->call, FI_ECONNRESET);
	} else {
		/* It is the application's own empty message. */
		match->call.result.entry.flags |= match->flagged ? FI_REMOTE_CQ_DATA : 0;
		hmem_call_report(&match->call, 0);
	}
	return true;
}

bool hmem_matches_advance(struct hmem_peer_domain *peers)
{
	struct hmem_match *match;
	struct hmem_match *next;
	bool any = false;

	hmem_matches_collect(peers);
	TAILQ_FOREACH_SAFE(match, &peers->matches, link, next)
		any |= resolve(peers, match);
	return any;
}
