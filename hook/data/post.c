/* SPDX-License-Identifier: BSD-2-Clause */
#include "data/post.h"

#include <string.h>

#include <rdma/fi_trigger.h>

#include "binding.h"
#include "data/cntr.h"
#include "data/cq.h"
#include "hmem/log.h"

enum {
	/* A program need never read the CQ that its unsignalled operations would not have used. */
	SILENT_POSTS_PER_DRAIN = 16
};

#define UNUSUAL_FLAGS \
	(HMEM_INJECT_CALL | FI_INJECT | FI_FENCE | FI_TRIGGER | FI_MULTI_RECV | FI_CLAIM)

const struct iovec hmem_no_buffer;

/* Whether the operation needs only a descriptor now, and its context back in its one entry. */
HMEM_INLINE bool is_usual(const struct hmem_ep *ep, enum hmem_kind kind, uint64_t flags)
{
	const struct hmem_port *port = ep->port;
	const struct hmem_side *side = &port->sides[hmem_side_of(kind)];

	return !(flags & UNUSUAL_FLAGS) && side->cq &&
	       (flags & FI_COMPLETION || !side->selective) && !port->is_shared_rx &&
	       !port->profile.prefix_size && !hmem_may_divert(ep);
}

HMEM_INLINE bool is_diverted(const struct hmem_ep *ep)
{
	return hmem_may_divert(ep) &&
	       (ep->port->backlog || (ep->op_flags[HMEM_TX] | ep->op_flags[HMEM_RX]) & FI_TRIGGER);
}

HMEM_INLINE bool scan_segment(const struct hmem_ep *ep, const void *buf, size_t len,
			      struct hmem_scan *scan)
{
	if (HMEM_UNLIKELY(!hmem_thread_stack.high))
		hmem_host_learn_stack();
	scan->addr = (uintptr_t)buf;
	scan->len = len;
	scan->found = (len || ep->port->domain->engine.abilities.minds_empty_buffers) &&
		      !hmem_in_stack(buf) &&
		      hmem_device_query(ep->port->runtimes, buf, &scan->memory);
	return !scan->found;
}

bool hmem_scan_buffer(const struct hmem_ep *ep, const void *buf, size_t len, struct hmem_scan *scan)
{
	scan->host_segments = 0;
	return scan_segment(ep, buf, len, scan) && !is_diverted(ep);
}

static bool scan_more(const struct hmem_ep *ep, const struct iovec *iov, size_t count,
		      struct hmem_scan *scan)
{
	for (size_t i = 0; iov && i < count; i++, scan->host_segments++)
		if (!hmem_surely_host(iov[i].iov_base) &&
		    !scan_segment(ep, iov[i].iov_base, iov[i].iov_len, scan))
			return false;
	return true;
}

bool hmem_scan_vector(const struct hmem_ep *ep, const struct iovec *iov, size_t count,
		      struct hmem_scan *scan)
{
	scan->host_segments = 0;
	scan->found = false;
	return scan_more(ep, iov, count, scan) && !is_diverted(ep);
}

bool hmem_scan_lists(const struct hmem_ep *ep, const struct hmem_list *lists, size_t count,
		     struct hmem_scan *scan)
{
	scan->host_segments = 0;
	scan->found = false;
	for (size_t i = 0; i < count; i++)
		if (!scan_more(ep, lists[i].iov, lists[i].count, scan))
			return false;
	return !is_diverted(ep);
}

size_t hmem_vector_bytes(const struct iovec *iov, size_t count)
{
	size_t bytes = 0;

	for (size_t i = 0; iov && i < count; i++)
		if (__builtin_add_overflow(bytes, iov[i].iov_len, &bytes))
			return SIZE_MAX;
	return bytes;
}

void hmem_attend(struct hmem_port *port, enum hmem_kind kind, size_t bytes)
{
	const unsigned attention = port->attention[kind];

	if (attention & HMEM_ATTEND_STATS)
		hmem_count_traffic(&port->domain->engine.counters.host, bytes);
	if (attention & HMEM_ATTEND_COUNTER) {
		port->counters[kind].cntr->tally.mixed = true;
		port->attention[kind] &= (unsigned char)~HMEM_ATTEND_COUNTER;
	}
}

static size_t first_list_bytes(const struct hmem_transfer *transfer)
{
	const struct hmem_list *list = &transfer->lists[0];

	return hmem_vector_bytes(list->iov, list->count) * list->unit;
}

/* The provider is done with an injected buffer when the call returns. */
static int plan_inject(const struct hmem_port *port, struct hmem_post *post, bool has_device_memory)
{
	struct hmem_transfer *transfer = &post->transfer;
	const size_t bytes = first_list_bytes(transfer);
	const size_t most = port->profile.inject_size + transfer->prefix;

	if (transfer->lists[0].flow != HMEM_FLOW_OUT || !has_device_memory)
		return 0;
	/* Most providers do not check, and would overrun a buffer of their own. */
	if (port->profile.inject_size && bytes > most)
		return HMEM_REFUSE(FI_EMSGSIZE, "cannot inject %zu bytes: inject_size is %zu",
				   bytes, most);
	if (!port->domain->engine.abilities.needs_no_desc)
		transfer->must_stage = FI_HOOK_HMEM_INJECT;
	transfer->transient = transfer->list_count == 1;
	return 0;
}

int hmem_post_await_turn(struct hmem_port *port)
{
	if (port->backlog)
		hmem_cq_try_drain(port->sides[HMEM_TX].cq);
	return port->backlog ? -FI_EAGAIN : 0;
}

/* The provider orders its own work, but not our copies: those of earlier reads must be over. */
static int await_reads(struct hmem_port *port)
{
	if (!hmem_tracker_in_flight(port->tracker, HMEM_READ))
		return 0;
	if (port->sides[HMEM_TX].cq)
		hmem_cq_drain(port->sides[HMEM_TX].cq);
	return hmem_tracker_in_flight(port->tracker, HMEM_READ) ? -FI_EAGAIN : 0;
}

static int plan_multi_recv(const struct hmem_port *port, struct hmem_transfer *transfer)
{
	transfer->op_flags |= HMEM_OP_MULTI_RECV;
	if (hmem_has_quirk(port->domain->quirks, HMEM_QUIRK_FORGETS_MULTI_RECV_FLAGS) &&
	    port->sides[HMEM_RX].selective && !(port->profile.op_flags[HMEM_RX] & FI_COMPLETION))
		return HMEM_REFUSE(
			FI_EOPNOTSUPP,
			"cannot stage FI_MULTI_RECV: this provider would report only the "
			"first message; put FI_COMPLETION in rx_attr->op_flags");
	return 0;
}

static void plan_completion(struct hmem_port *port, struct hmem_post *post)
{
	struct hmem_transfer *transfer = &post->transfer;
	struct hmem_side *side = &port->sides[hmem_side_of(transfer->kind)];

	if (port->is_shared_rx)
		transfer->op_flags |= HMEM_OP_SHARED;

	/* Providers report collectives whether asked or not. */
	if (post->flags & FI_COMPLETION || transfer->kind == HMEM_COLLECTIVE || transfer->transient)
		return;
	if (port->is_shared_rx)
		transfer->op_flags |= HMEM_OP_MAYBE_SILENT;
	else if (side->selective || !side->cq)
		transfer->op_flags |= HMEM_OP_SILENT;
}

static HMEM_OUT_OF_LINE int plan_unusual(struct hmem_port *port, struct hmem_post *post,
					 const struct hmem_scan *scan)
{
	struct hmem_transfer *transfer = &post->transfer;
	struct hmem_side *side = &port->sides[hmem_side_of(transfer->kind)];
	const uint64_t flags = post->flags;
	int ret = 0;

	if (transfer->whole) {
		transfer->op_flags = HMEM_OP_PART;
		transfer->idler = &side->cq->idler; /* we have its lock */
		return 0;
	}
	if (transfer->kind != HMEM_RECV && hmem_post_await_turn(port))
		return -FI_EAGAIN;
	if (transfer->prefix)
		transfer->must_stage = FI_HOOK_HMEM_PREFIX;
	if (transfer->kind == HMEM_COLLECTIVE)
		transfer->must_stage = FI_HOOK_HMEM_COLLECTIVE;
	else if (flags & (HMEM_INJECT_CALL | FI_INJECT))
		ret = plan_inject(port, post, scan->found);
	if (flags & FI_TRIGGER) {
		transfer->triggered = true;
		if (!transfer->context)
			return HMEM_REFUSE(FI_EINVAL,
					   "FI_TRIGGER needs a struct fi_triggered_context");
	} else if (!ret && flags & FI_FENCE && transfer->kind != HMEM_RECV) {
		ret = await_reads(port);
	}
	if (!ret && transfer->kind == HMEM_RECV && flags & FI_MULTI_RECV && scan->found)
		ret = plan_multi_recv(port, transfer);

	/* The provider finds the message by the context of the peek, which we never saw. */
	if (transfer->kind == HMEM_RECV && flags & FI_CLAIM)
		transfer->op_flags |= HMEM_OP_UNSWAPPED;
	if (transfer->watched)
		transfer->op_flags |= HMEM_OP_WATCHED;
	plan_completion(port, post);
	if (transfer->op_flags & (HMEM_OP_SILENT | HMEM_OP_MAYBE_SILENT) && side->cq &&
	    ++side->silent_posts % SILENT_POSTS_PER_DRAIN == 0)
		hmem_cq_try_drain(side->cq);
	return ret;
}

/* The record stands in for the triggered context as well, with the provider's counter in it. */
static void copy_trigger(struct hmem_op *op)
{
	struct fi_triggered_context trigger;
	struct fid_cntr **cntr = &trigger.trigger.threshold.cntr;

	memcpy(&trigger, op->context, sizeof(trigger));
	if (trigger.event_type == FI_TRIGGER_THRESHOLD)
		*cntr = (struct fid_cntr *)hmem_unwrap((struct fid *)*cntr);
	memcpy(&op->provider_context, &trigger, sizeof(trigger));
}

static HMEM_OUT_OF_LINE int finish_unusual(struct hmem_ep *ep, struct hmem_post *post)
{
	const struct hmem_transfer *transfer = &post->transfer;
	const enum hmem_side_id side = hmem_side_of(transfer->kind);
	int ret;

	if (!transfer->tracked)
		return 0;
	if (transfer->triggered)
		copy_trigger(transfer->op);
	if (transfer->op_flags & (HMEM_OP_SILENT | HMEM_OP_MAYBE_SILENT) ||
	    transfer->kind == HMEM_COLLECTIVE)
		post->flags |= FI_COMPLETION;
	ret = ep->port->sides[side].cq ? 0 : hmem_ep_provide_cq(ep, side);
	if (ret)
		hmem_op_settle(ep->port->tracker, transfer, false);
	return ret;
}

static HMEM_OUT_OF_LINE int refuse_list(const struct hmem_list *list, size_t limit)
{
	if (!list->iov)
		return HMEM_REFUSE(FI_EINVAL, "a list of %zu segments is NULL", list->count);
	return HMEM_REFUSE(FI_EINVAL, "cannot post %zu segments: iov_limit is %zu", list->count,
			   limit);
}

int hmem_post_begin(struct hmem_ep *ep, struct hmem_post *post, const struct hmem_scan *scan)
{
	struct hmem_transfer *transfer = &post->transfer;
	const enum hmem_side_id side_id = hmem_side_of(transfer->kind);
	struct hmem_port *port = ep->port;
	struct hmem_side *side = &port->sides[side_id];
	const bool unusual = !is_usual(ep, transfer->kind, post->flags) ||
			     transfer->kind == HMEM_COLLECTIVE || transfer->whole ||
			     transfer->watched;
	int ret;

	for (size_t i = 0; i < transfer->list_count; i++)
		if (HMEM_UNLIKELY(transfer->lists[i].count > port->profile.iov_limit[side_id] ||
				  (!transfer->lists[i].iov && transfer->lists[i].count)))
			return refuse_list(&transfer->lists[i], port->profile.iov_limit[side_id]);
	if (scan->found && !port->domain->support.native)
		hmem_raise(&port->domain->drops_more);
	post->flags = hmem_host_flags(ep, post->flags);
	transfer->runtimes = port->runtimes;
	transfer->op_flags = 0;
	transfer->transient = transfer->triggered = false;
	transfer->idler = &side->idler;
	transfer->most_bytes = side_id == HMEM_TX ? port->profile.max_msg_size : SIZE_MAX;

	ret = HMEM_UNLIKELY(unusual) ? plan_unusual(port, post, scan) : 0;
	if (!ret)
		ret = hmem_op_prepare(port->tracker, transfer, scan);
	if (HMEM_UNLIKELY(ret)) {
		hmem_post_refused(ep, post, ret);
		return ret;
	}
	if (HMEM_UNLIKELY(port->domain->sleeper_count))
		hmem_cq_wake_sleepers(port->domain);

	/* A later call may have to wait for this operation, which must therefore start. */
	if (transfer->tracked && scan->found)
		post->flags &= ~FI_MORE;
	return HMEM_UNLIKELY(unusual) ? finish_unusual(ep, post) : 0;
}

/* What is full may be the CQ, with entries that the application does not know to read. */
void hmem_post_refused(struct hmem_ep *ep, const struct hmem_post *post, ssize_t ret)
{
	struct hmem_cq *cq = ep->port->sides[hmem_side_of(post->transfer.kind)].cq;

	if (ret == -FI_EAGAIN && cq &&
	    post->transfer.op_flags & (HMEM_OP_SILENT | HMEM_OP_MAYBE_SILENT))
		hmem_cq_try_drain(cq);
}

/*
 * Only the msg forms take flags. Providers may ignore an endpoint's default flags, so the two that
 * decide how long a bounce buffer is in use are spelt out as well.
 */
static bool needs_msg_form(const struct hmem_xfer *xfer, const struct hmem_post *post)
{
	return post->flags != xfer->flags ||
	       (post->transfer.reason && post->flags & (FI_INJECT | FI_MULTI_RECV));
}

/* One try at a call. */
static ssize_t post_once(struct hmem_ep *ep, const struct hmem_xfer *xfer, struct hmem_post *post,
			 const struct hmem_scan *scan)
{
	struct hmem_xfer inner = *xfer;
	int ret;

	for (size_t i = 0; i < xfer->list_count; i++)
		hmem_post_add(post, xfer->lists[i]);
	ret = hmem_post_begin(ep, post, scan);
	if (ret)
		return ret;
	inner.lists = post->transfer.lists;
	inner.context = post->transfer.context;
	inner.flags = post->flags;
	if (needs_msg_form(xfer, post))
		inner.form = HMEM_FORM_MSG;
	return hmem_post_end(ep, post, xfer->call(ep->object.inner.ep, &inner));
}

/* Errors by which a provider may mean that it cannot move this kind of memory. */
static bool may_concern_memory(ssize_t error)
{
	return error == -FI_ENOSYS || error == -FI_EOPNOTSUPP || error == -FI_EINVAL ||
	       error == -FI_EFAULT || error == -FI_EACCES || error == -FI_EPERM ||
	       error == -FI_ENOMEM;
}

/* Stages a call that the provider has refused with `error` on the direct path. */
static HMEM_OUT_OF_LINE ssize_t post_again(struct hmem_ep *ep, const struct hmem_xfer *xfer,
					   const struct hmem_scan *scan, ssize_t error)
{
	struct hmem_engine *engine = &ep->port->domain->engine;
	struct hmem_post post;
	ssize_t ret;

	if (!may_concern_memory(error) || engine->settings.mode == HMEM_MODE_DIRECT ||
	    xfer->flags & FI_TRIGGER)
		return error;
	hmem_post_init(&post, xfer->kind, xfer->context, xfer->flags);
	post.transfer.must_stage = FI_HOOK_HMEM_POST_REFUSED;
	ret = post_once(ep, xfer, &post, scan);
	if (ret)
		return ret == -FI_EAGAIN ? ret : error;
	hmem_engine_warn_of_staging(engine, FI_HOOK_HMEM_POST_REFUSED);
	if (error == -FI_ENOSYS && hmem_device_is_plain(&scan->memory))
		engine->abilities.obstacle[scan->memory.runtime] = FI_HOOK_HMEM_POST_REFUSED;
	return 0;
}

/* An application that registers its own device memory has chosen what the provider does with it. */
static bool would_use_ipc(const struct hmem_port *port, const struct hmem_xfer *xfer)
{
	const struct hmem_domain *domain = port->domain;

	return xfer->kind != HMEM_RECV && domain->local_peers.count &&
	       !(domain->support.native && hmem_first_desc(xfer->lists)) &&
	       hmem_is_local_peer(&domain->local_peers, port->av, xfer->peer);
}

static HMEM_OUT_OF_LINE ssize_t post_fully(struct hmem_ep *ep, const struct hmem_xfer *xfer,
					   size_t prefix, const struct hmem_scan *scan)
{
	const struct hmem_domain *domain = ep->port->domain;
	const bool goes_direct =
		scan->found && !hmem_engine_obstacle(&domain->engine, &scan->memory);
	struct hmem_post post;
	ssize_t ret;

	hmem_post_init(&post, xfer->kind, xfer->context, xfer->flags);
	post.transfer.prefix = prefix;
	if (goes_direct && would_use_ipc(ep->port, xfer))
		post.transfer.must_stage = FI_HOOK_HMEM_SAME_NODE;
	post.transfer.stages_operands =
		goes_direct && xfer->is_atomic &&
		!hmem_has_quirk(domain->quirks, HMEM_QUIRK_TAKES_DEVICE_OPERANDS);
	ret = post_once(ep, xfer, &post, scan);
	return ret && post.transfer.shows_device_memory ? post_again(ep, xfer, scan, ret) : ret;
}

/* Most device traffic is one buffer that has been sent before, and needs only its descriptor. */
HMEM_INLINE bool is_routine(const struct hmem_ep *ep, const struct hmem_xfer *xfer,
			    const struct hmem_scan *scan)
{
	const struct hmem_domain *domain = ep->port->domain;
	const struct hmem_engine *engine = &domain->engine;

	return xfer->lists->count == 1 && !xfer->is_atomic && scan->found && scan->len &&
	       !engine->abilities.needs_no_desc && !(xfer->flags & FI_MORE) &&
	       is_usual(ep, xfer->kind, xfer->flags) &&
	       !(hmem_first_desc(xfer->lists) && engine->regions.count) &&
	       !atomic_load_explicit(&engine->abilities.obstacle[scan->memory.runtime],
				     memory_order_relaxed) &&
	       !would_use_ipc(ep->port, xfer);
}

ssize_t hmem_post(struct hmem_ep *ep, struct hmem_xfer *xfer, size_t prefix,
		  const struct hmem_scan *scan)
{
	const struct iovec *iov = xfer->lists->iov;
	void **desc = xfer->lists->desc;
	void *context = xfer->context;
	struct hmem_op *op = NULL;
	ssize_t ret;

	if (is_routine(ep, xfer, scan))
		op = hmem_op_prepare_leased(ep->port->tracker, xfer->kind, context, scan);
	if (!op)
		return post_fully(ep, xfer, prefix, scan);
	xfer->lists->iov = op->iov;
	xfer->lists->desc = op->desc;
	xfer->context = op;
	ret = xfer->call(ep->object.inner.ep, xfer);
	if (HMEM_LIKELY(!ret))
		return 0;
	hmem_op_withdraw(op, scan->len);
	xfer->lists->iov = iov;
	xfer->lists->desc = desc;
	xfer->context = context;
	return post_again(ep, xfer, scan, ret);
}
