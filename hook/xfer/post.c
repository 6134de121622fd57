/* SPDX-License-Identifier: BSD-2-Clause */
#include "xfer/post.h"

#include <string.h>

#include <rdma/fi_trigger.h>

#include "hmem/log.h"
#include "xfer/chain.h"
#include "xfer/chunks.h"
#include "xfer/cq.h"
#include "xfer/op_pool.h"
#include "xfer/route.h"
#include "xfer/stage.h"

/* A program with only unsignalled operations may never read its CQ, so the hook drains it. */
#define UNSIGNALLED_POSTS_PER_DRAIN 16

#define ANY_UNSIGNALLED (HMEM_OP_UNSIGNALLED | HMEM_OP_MAYBE_UNSIGNALLED)

/* One attempt to post a call with a record. */
struct attempt {
	struct hmem_xfer xfer; /* The call, as the provider gets it. */
	struct hmem_list lists[HMEM_MAX_LISTS];
	struct hmem_op *op;
	struct hmem_route route;
	struct fi_hook_hmem_traffic traffic;
	unsigned op_flags; /* enum hmem_op_flags */
	bool tracked;	   /* The record must be kept until the operation completes. */
	bool chained;	   /* It joins the chain instead of going to the provider now. */
};

size_t hmem_vector_bytes(const struct iovec *iov, size_t count)
{
	size_t bytes = 0;

	for (size_t i = 0; iov && i < count; i++)
		if (__builtin_add_overflow(bytes, iov[i].iov_len, &bytes))
			return SIZE_MAX;
	return bytes;
}

/* Returns the bytes in that many of the call's lists, or SIZE_MAX if the sum overflows. */
static size_t count_bytes(const struct hmem_xfer *xfer, size_t list_count)
{
	size_t sum = 0;

	for (size_t i = 0; i < list_count; i++) {
		const struct hmem_list *list = &xfer->lists[i];
		size_t bytes;

		if (__builtin_mul_overflow(hmem_vector_bytes(list->iov, list->count), list->unit,
					   &bytes) ||
		    __builtin_add_overflow(sum, bytes, &sum))
			return SIZE_MAX;
	}
	return sum;
}

void hmem_note_host_op(struct hmem_ep_core *core, enum hmem_kind kind, size_t bytes)
{
	const unsigned notes = core->host_notes[kind];

	if (notes & HMEM_NOTE_IN_STATS)
		hmem_count_traffic(&core->domain->counters.host, bytes);
	if (notes & HMEM_NOTE_IN_CNTR) {
		core->pool->adjusts[kind]->mixed = true;
		core->host_notes[kind] &= (unsigned char)~HMEM_NOTE_IN_CNTR;
	}
}

static ssize_t post_host(struct hmem_ep *ep, struct hmem_xfer *xfer)
{
	const size_t counted_lists = xfer->kind == HMEM_COLLECTIVE ? 1 : xfer->list_count;
	ssize_t ret;

	xfer->flags = hmem_host_flags(ep, xfer->flags);
	ret = xfer->call(ep->object.inner.ep, xfer);
	if (!ret && hmem_notes_host_ops(ep, xfer->kind))
		hmem_note_host_op(ep->core, xfer->kind, count_bytes(xfer, counted_lists));
	return ret;
}

/* The provider orders its own work, but not the copies of earlier staged reads from the peer. */
static int check_fence(struct hmem_ep_core *core, const struct hmem_xfer *xfer)
{
	const fi_addr_t addr =
		core->attr.connected || xfer->kind == HMEM_COLLECTIVE ? FI_ADDR_UNSPEC : xfer->addr;

	if (!hmem_op_pool_has_staged_read(core->pool, addr))
		return 0;
	hmem_cq_drain(core->dirs[HMEM_TX].cq);
	return hmem_op_pool_has_staged_read(core->pool, addr) ? -FI_EAGAIN : 0;
}

/* Gives -FI_EAGAIN for a transmit that would overtake work which the hook has yet to do. */
static int check_order(struct hmem_ep_core *core, const struct hmem_xfer *xfer)
{
	if (xfer->kind == HMEM_RECV)
		return 0;
	if (core->slow_path_reasons &&
	    hmem_tx_queue_admit(core, xfer->kind == HMEM_COLLECTIVE ? FI_ADDR_UNSPEC : xfer->addr))
		return -FI_EAGAIN;
	return (xfer->flags & (FI_FENCE | FI_TRIGGER)) == FI_FENCE ? check_fence(core, xfer) : 0;
}

/* Refuses arguments that the hook cannot safely follow, and calls that it could not complete. */
static int check_call(const struct hmem_ep_core *core, const struct hmem_xfer *xfer,
		      const struct hmem_scan *scan)
{
	const struct hmem_ep_attr *attr = &core->attr;
	const size_t iov_limit = attr->iov_limit[hmem_dir_of(xfer->kind)];
	const size_t max_inject = attr->inject_size + attr->prefix_size;

	for (const struct hmem_list *list = xfer->lists; list < xfer->lists + xfer->list_count;
	     list++) {
		if (!list->iov && list->count)
			return HMEM_REFUSE(FI_EINVAL, "a list of %zu segments is NULL",
					   list->count);
		if (list->count > iov_limit)
			return HMEM_REFUSE(FI_EINVAL, "cannot post %zu segments: iov_limit is %zu",
					   list->count, iov_limit);
	}
	if (xfer->flags & FI_TRIGGER && !xfer->context)
		return HMEM_REFUSE(FI_EINVAL, "FI_TRIGGER needs a struct fi_triggered_context");
	if (!scan->found)
		return 0;
	if (!xfer->lists->unit)
		return HMEM_REFUSE(FI_EINVAL, "datatype %d is unknown", xfer->datatype);
	/* Most providers do not check this, and would overrun a buffer of their own. */
	if (hmem_is_inject(xfer) && attr->inject_size && count_bytes(xfer, 1) > max_inject)
		return HMEM_REFUSE(FI_EMSGSIZE, "cannot inject %zu bytes: inject_size is %zu",
				   count_bytes(xfer, 1), max_inject);
	if (xfer->kind == HMEM_RECV && xfer->flags & FI_MULTI_RECV &&
	    core->loses_multi_recv_entries)
		return HMEM_REFUSE(
			FI_EOPNOTSUPP,
			"cannot stage FI_MULTI_RECV: this provider would report only the "
			"first message; put FI_COMPLETION in rx_attr->op_flags");
	return 0;
}

/* Returns what the record of a tracked operation must know in order to complete it. */
static unsigned choose_op_flags(const struct hmem_ep_core *core, const struct attempt *attempt)
{
	const struct hmem_xfer *xfer = &attempt->xfer;
	unsigned flags = core->is_shared_rx ? HMEM_OP_SHARED : 0;

	/* Providers report collectives whether they are asked to or not. */
	if (!(xfer->flags & FI_COMPLETION) && xfer->kind != HMEM_COLLECTIVE)
		flags |= core->dirs[hmem_dir_of(xfer->kind)].unsignalled_flag;
	if (attempt->route.copies_back)
		flags |= HMEM_OP_COPIES_BACK;
	if (xfer->rndv)
		flags |= HMEM_OP_MAY_RNDV;
	if (xfer->kind == HMEM_RECV && xfer->flags & FI_MULTI_RECV && attempt->op->segment_count)
		flags |= HMEM_OP_MULTI_RECV;
	/* The provider finds a claimed message by the context of the peek, which had no record. */
	if (xfer->kind == HMEM_RECV && xfer->flags & FI_CLAIM)
		flags |= HMEM_OP_USER_CONTEXT;
	return flags;
}

/*
 * Providers follow every pointer in an array of descriptors. So where the application gave no
 * array, and a host segment is left with no descriptor, the provider gets no array either.
 */
static void **choose_descriptors(const struct hmem_list *list, void **desc,
				 bool passes_device_memory)
{
	void *any = NULL;
	bool whole = true;

	if (list->desc)
		return desc;
	for (size_t i = 0; i < list->count; i++) {
		any = desc[i] ? desc[i] : any;
		whole = whole && (desc[i] || !list->iov[i].iov_len);
	}
	if (!any || (!whole && !passes_device_memory))
		return NULL;
	for (size_t i = 0; i < list->count; i++)
		if (!desc[i] && !list->iov[i].iov_len)
			desc[i] = any;
	return desc;
}

/* Points the call at the record's segments and descriptors. */
static void substitute_lists(struct attempt *attempt)
{
	const struct hmem_op *op = attempt->op;
	size_t index = 0;

	for (size_t i = 0; i < attempt->xfer.list_count; index += attempt->lists[i++].count) {
		const struct hmem_list *list = &attempt->xfer.lists[i];

		attempt->lists[i] = *list;
		attempt->lists[i].iov = &op->iov[index];
		attempt->lists[i].desc = choose_descriptors(list, &op->desc[index],
							    attempt->route.passes_device_memory);
	}
	attempt->xfer.lists = attempt->lists;
}

/* The record takes the place of a triggered context too, with the provider's counter in it. */
static void copy_trigger(struct hmem_op *op)
{
	struct fi_triggered_context trigger;
	struct fid_cntr **cntr = &trigger.trigger.threshold.cntr;

	memcpy(&trigger, op->context, sizeof(trigger));
	if (trigger.event_type == FI_TRIGGER_THRESHOLD)
		*cntr = (struct fid_cntr *)hmem_unwrap((struct fid *)*cntr);
	memcpy(&op->provider_context, &trigger, sizeof(trigger));
}

/* Changes the context, flags and form so that the completion comes back to the record. */
static void rewrite_call(const struct hmem_ep *ep, struct attempt *attempt)
{
	struct hmem_xfer *xfer = &attempt->xfer;
	uint64_t flags = hmem_host_flags(ep, xfer->flags);

	if (attempt->route.reason || attempt->route.adds_desc)
		substitute_lists(attempt);
	if (attempt->tracked && !(attempt->op_flags & HMEM_OP_USER_CONTEXT))
		xfer->context = attempt->op;
	if (flags & FI_TRIGGER)
		copy_trigger(attempt->op);
	if (attempt->op_flags & ANY_UNSIGNALLED ||
	    (attempt->tracked && xfer->kind == HMEM_COLLECTIVE))
		flags |= FI_COMPLETION;
	/* A later call may have to wait for this operation, which must therefore start. */
	if (attempt->tracked && attempt->op->segment_count)
		flags &= ~FI_MORE;
	/*
	 * Only the msg forms take flags. Providers may ignore an endpoint's default flags, so the
	 * two that decide how long a bounce buffer is in use are spelt out as well.
	 */
	if (flags != xfer->flags || (attempt->route.reason && flags & (FI_INJECT | FI_MULTI_RECV)))
		xfer->form = HMEM_FORM_MSG;
	xfer->flags = flags;
}

/* Makes sure that the hook will see the completion, and that there is room for it. */
static int prepare_completion(struct hmem_ep *ep, struct attempt *attempt)
{
	struct hmem_ep_core *core = ep->core;
	const enum hmem_kind kind = attempt->xfer.kind;
	struct hmem_ep_dir *dir = &core->dirs[hmem_dir_of(kind)];
	const int ret = dir->cq ? 0 : hmem_ep_provide_cq(ep, hmem_dir_of(kind));

	if (ret)
		return ret;
	attempt->op_flags = choose_op_flags(core, attempt);
	/* hook/peer serializes the domain by itself, before a rendezvous can start. */
	if (attempt->op_flags & ~HMEM_OP_MAY_RNDV || attempt->route.reason ||
	    core->pool->adjusts[kind])
		hmem_domain_serialize(core->domain);
	if (attempt->op_flags & ANY_UNSIGNALLED && dir->cq &&
	    ++dir->unsignalled_posts % UNSIGNALLED_POSTS_PER_DRAIN == 0)
		hmem_cq_try_drain(dir->cq);
	return 0;
}

/* A call that turns out to go direct must not overtake the chain that it was to join. */
static int leave_chain(struct hmem_ep_core *core, struct attempt *attempt)
{
	attempt->chained = false;
	hmem_chain_end(&core->domain->tx_queue);
	return check_order(core, &attempt->xfer);
}

/* Chooses each segment's path, and stages those that need it. */
static int fill_record(struct hmem_ep *ep, const struct hmem_scan *scan, struct attempt *attempt)
{
	const struct hmem_xfer *xfer = &attempt->xfer;
	const struct hmem_route *route = &attempt->route;
	/* The provider is done with an injected buffer on return, but not with a result. */
	const bool transient = hmem_is_inject(xfer) && xfer->list_count == 1;
	struct hmem_staging staging = { .may_rndv = xfer->rndv != NULL };
	int ret = hmem_route_op(ep->core, xfer, scan, attempt->op, &attempt->route);

	attempt->tracked = xfer->flags & FI_TRIGGER || xfer->rndv ||
			   ((route->reason || route->adds_desc) && !transient);
	if (!ret && attempt->chained && !route->reason)
		ret = leave_chain(ep->core, attempt);
	if (!ret && attempt->tracked)
		ret = prepare_completion(ep, attempt);
	if (ret || !route->reason)
		return ret;
	staging.chained = attempt->chained;
	hmem_stage_start(ep->core, attempt->op, &staging);
	return hmem_stage_wait(attempt->op, &staging);
}

/* On success, the attempt has an active record and the call to make. */
static int prepare(struct hmem_ep *ep, const struct hmem_scan *scan, struct attempt *attempt)
{
	const struct hmem_xfer *xfer = &attempt->xfer;
	enum fi_hook_hmem_path path = FI_HOOK_HMEM_HOST;
	size_t iov_count = 0;
	int ret;

	attempt->traffic = (struct fi_hook_hmem_traffic){ 1, count_bytes(xfer, xfer->list_count) };
	if (attempt->traffic.bytes == SIZE_MAX && scan->found)
		return HMEM_REFUSE(FI_EMSGSIZE, "the buffer lengths overflow");
	for (size_t i = 0; i < xfer->list_count; i++)
		iov_count += xfer->lists[i].count;
	ret = hmem_op_get(ep->core->pool, xfer, iov_count, &attempt->op);
	if (ret)
		return ret;
	ret = fill_record(ep, scan, attempt);
	if (ret) {
		hmem_op_abort(attempt->op, attempt->traffic);
		attempt->route.passes_device_memory = false;
		return ret;
	}
	rewrite_call(ep, attempt);
	if (scan->found)
		path = attempt->route.reason ? FI_HOOK_HMEM_STAGED : FI_HOOK_HMEM_DIRECT;
	hmem_op_activate(attempt->op, path, attempt->op_flags, attempt->traffic);
	return 0;
}

/* Whether to queue a call that met -FI_EAGAIN, rather than have its data copied again. */
static bool is_worth_queueing(const struct hmem_ep_core *core, const struct attempt *attempt)
{
	const struct hmem_xfer *xfer = &attempt->xfer;

	return attempt->route.reason && !attempt->route.passes_device_memory &&
	       (xfer->kind == HMEM_SEND || xfer->kind == HMEM_WRITE) && !hmem_is_inject(xfer) &&
	       hmem_tx_queue_will_retry(core, xfer->kind, attempt->traffic.bytes,
					attempt->op_flags & ANY_UNSIGNALLED);
}

/* Once a tracked call is accepted, another thread may complete it and free the record. */
static ssize_t hand_over(struct hmem_ep *ep, struct attempt *attempt)
{
	struct hmem_ep_core *core = ep->core;
	struct hmem_cq *cq = core->dirs[hmem_dir_of(attempt->xfer.kind)].cq;
	ssize_t ret;

	if (attempt->chained)
		return hmem_tx_queue_add(core, &attempt->xfer, attempt->op, HMEM_QUEUED_CHAINED);
	HMEM_ASSERT_MAY_BLOCK();
	ret = attempt->xfer.call(ep->object.inner.ep, &attempt->xfer);
	if (ret != -FI_EAGAIN)
		return ret;
	/* The CQ may be full of entries that the application does not know to read. */
	if (cq && attempt->op_flags & ANY_UNSIGNALLED)
		hmem_cq_try_drain(cq);
	if (is_worth_queueing(core, attempt))
		return hmem_tx_queue_add(core, &attempt->xfer, attempt->op, HMEM_QUEUED_REFUSED);
	return ret;
}

static ssize_t post_with_record(struct hmem_ep *ep, const struct hmem_scan *scan,
				struct attempt *attempt)
{
	struct hmem_ep_core *core = ep->core;
	ssize_t ret = prepare(ep, scan, attempt);

	if (ret)
		return ret;
	if (HMEM_UNLIKELY(core->domain->sleeper_count))
		hmem_cq_wake_sleepers(core->domain);
	/* It is counted first, as its completion may take it out of the statistics again. */
	if (attempt->route.reason)
		core->domain->counters.fallbacks[attempt->route.reason]++;
	ret = hand_over(ep, attempt);
	if (ret) {
		if (attempt->route.reason)
			core->domain->counters.fallbacks[attempt->route.reason]--;
		hmem_op_abort(attempt->op, attempt->traffic);
		return ret;
	}
	if (!attempt->tracked)
		hmem_op_free_untracked(attempt->op);
	return 0;
}

/* These are the errors by which a provider may mean that it cannot move this kind of memory. */
static bool may_concern_memory(ssize_t error)
{
	return error == -FI_ENOSYS || error == -FI_EOPNOTSUPP || error == -FI_EINVAL ||
	       error == -FI_EFAULT || error == -FI_EACCES || error == -FI_EPERM ||
	       error == -FI_ENOMEM;
}

/* Stages a call that the provider has refused with `error` on the direct path. */
static HMEM_OUT_OF_LINE ssize_t post_staged_instead(struct hmem_ep *ep,
						    const struct hmem_xfer *xfer,
						    const struct hmem_scan *scan, ssize_t error)
{
	struct hmem_domain *domain = ep->core->domain;
	struct attempt attempt = { .xfer = *xfer, .route.reason = FI_HOOK_HMEM_POST_REFUSED };
	ssize_t ret;

	if (!may_concern_memory(error) || domain->settings.mode == HMEM_MODE_DIRECT ||
	    xfer->flags & FI_TRIGGER)
		return error;
	ret = post_with_record(ep, scan, &attempt);
	if (ret)
		return ret == -FI_EAGAIN ? ret : error;
	hmem_fallback_warn(domain, FI_HOOK_HMEM_POST_REFUSED);
	if (error == -FI_ENOSYS && hmem_device_is_plain(&scan->memory))
		domain->fallback[scan->memory.runtime] = FI_HOOK_HMEM_POST_REFUSED;
	return 0;
}

/* Takes any call through every step. */
static HMEM_OUT_OF_LINE ssize_t post_in_full(struct hmem_ep *ep, struct hmem_xfer *xfer,
					     const struct hmem_scan *scan, bool chained)
{
	struct hmem_ep_core *core = ep->core;
	struct attempt attempt;
	ssize_t ret = check_order(core, xfer);

	if (ret)
		return ret;
	if (!scan->found && !(xfer->flags & FI_TRIGGER) && !xfer->rndv)
		return post_host(ep, xfer);
	ret = check_call(core, xfer, scan);
	if (ret)
		return ret;
	if (scan->found && !core->domain->support.native)
		hmem_set_flag(&core->domain->drops_more);
	if (scan->found && scan->len > HMEM_MAX_UNCHUNKED_BYTES) {
		const enum fi_hook_hmem_reason reason = hmem_chunks_reason(core, xfer);

		if (reason)
			return hmem_chunks_start(core, xfer, scan, reason);
	}

	attempt.xfer = *xfer;
	attempt.route = (struct hmem_route){ 0 };
	attempt.op_flags = 0;
	attempt.chained = chained;
	ret = post_with_record(ep, scan, &attempt);
	return ret && attempt.route.passes_device_memory ?
		       post_staged_instead(ep, xfer, scan, ret) :
		       ret;
}

static ssize_t post_in_chain(struct hmem_ep *ep, struct hmem_xfer *xfer,
			     const struct hmem_scan *scan)
{
	struct hmem_tx_queue *queue = &ep->core->domain->tx_queue;
	const ssize_t ret = post_in_full(ep, xfer, scan, true);

	if (ret || !(xfer->flags & FI_MORE) || hmem_chain_is_full(queue))
		hmem_chain_end(queue);
	return ret;
}

/* Most device traffic is one buffer that has been posted before, and needs only its descriptor. */
HMEM_INLINE bool is_routine(const struct hmem_ep *ep, const struct hmem_xfer *xfer,
			    const struct hmem_scan *scan)
{
	const struct hmem_ep_dir *dir = &ep->core->dirs[hmem_dir_of(xfer->kind)];
	const struct hmem_domain *domain = ep->core->domain;

	/* The id of any other kind of memory takes more questions to the driver. */
	return scan->found && scan->len &&
	       !(scan->memory.flags & ~(HMEM_MEMORY_MANAGED | HMEM_MEMORY_UNORDERED)) &&
	       (xfer->flags & dir->routine_mask) == dir->routine_flags &&
	       xfer->family & (FI_MSG | FI_TAGGED | FI_RMA) && xfer->lists->count == 1 &&
	       !xfer->rndv && !hmem_has_slow_path(ep) &&
	       !(domain->regions.count && hmem_first_desc(xfer->lists)) &&
	       !atomic_load_explicit(&domain->fallback[scan->memory.runtime], memory_order_relaxed);
}

/* Posts a call with its record from hmem_op_get_cached(). */
HMEM_INLINE ssize_t post_routine(struct hmem_ep *ep, struct hmem_xfer *xfer,
				 const struct hmem_scan *scan, struct hmem_op *op)
{
	struct hmem_list *list = xfer->lists;
	const struct iovec *iov = list->iov;
	void **desc = list->desc;
	void *context = xfer->context;
	ssize_t ret;

	*op->iov = (struct iovec){ (void *)scan->addr, scan->len };
	*op->desc = hmem_op_cached_desc(op);
	list->iov = op->iov;
	list->desc = op->desc;
	xfer->context = op;
	ret = xfer->call(ep->object.inner.ep, xfer);
	if (HMEM_LIKELY(!ret))
		return 0;
	list->iov = iov;
	list->desc = desc;
	xfer->context = context;
	hmem_op_abort(op, (struct fi_hook_hmem_traffic){ 1, scan->len });
	return post_staged_instead(ep, xfer, scan, ret);
}

/* Without this capability, FI_MULTI_RECV is meant for untagged receives only. */
static bool has_tagged_multi_recv(const struct hmem_ep_core *core)
{
	return core->domain->api_version >= FI_VERSION(2, 0) &&
	       core->attr.caps & HMEM_FI_TAGGED_MULTI_RECV;
}

/* Offers the call to the chain and to hook/peer, before it goes the usual way. */
static HMEM_OUT_OF_LINE ssize_t offer_or_post(struct hmem_ep *ep, struct hmem_xfer *xfer,
					      const struct hmem_scan *scan)
{
	ssize_t ret = HMEM_NOT_FOR_PEERS;

	if (hmem_chain_takes(ep, xfer, scan))
		return post_in_chain(ep, xfer, scan);
	if (ep->core->chained)
		hmem_chain_end(&ep->core->domain->tx_queue);
	if (xfer->flags & FI_MULTI_RECV && xfer->family == FI_TAGGED && scan->found &&
	    !has_tagged_multi_recv(ep->core))
		xfer->flags &= ~FI_MULTI_RECV;
	if (ep->core->peer && !xfer->rndv)
		ret = ep->core->domain->peer_ops->post(ep, xfer, scan);
	return ret == HMEM_NOT_FOR_PEERS ? post_in_full(ep, xfer, scan, false) : ret;
}

ssize_t hmem_post(struct hmem_ep *ep, struct hmem_xfer *xfer, const struct hmem_scan *scan)
{
	struct hmem_op *op = NULL;

	/* A send that goes direct never needs hook/peer, but any other operation may. */
	if (is_routine(ep, xfer, scan) && (!ep->core->peer || xfer->kind == HMEM_SEND))
		op = hmem_op_get_cached(ep->core->pool, xfer->kind, xfer->context, scan);
	return op ? post_routine(ep, xfer, scan, op) : offer_or_post(ep, xfer, scan);
}
