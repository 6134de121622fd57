/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/call.h"

#include <stdlib.h>

#include "peer/inbound.h"
#include "peer/outbound.h"
#include "xfer/cntr.h"
#include "xfer/cq.h"

static void finish(struct hmem_task *task, int error)
{
	hmem_call_report(HMEM_CONTAINER(task, struct hmem_call, task), error);
}

void hmem_call_init(struct hmem_call *call, const struct hmem_op_pool *pool, struct hmem_cq *cq,
		    struct hmem_cntr *cntr)
{
	call->task.finish = finish;
	call->peers = cq->domain->peer;
	call->pool = pool;
	call->cq = cq;
	call->cntr = cntr;
	hmem_object_hold(&cq->object);
	if (cntr)
		hmem_object_hold(&cntr->object);
	call->peers->counters->peer_calls++;
}

void hmem_call_enlist(struct hmem_call *call)
{
	LIST_INSERT_HEAD(&call->peers->calls, call, link);
}

void hmem_call_init_transmit(struct hmem_call *call, const struct hmem_ep_core *core,
			     const struct hmem_xfer *xfer)
{
	static const uint64_t kind_flags[HMEM_KINDS] = {
		[HMEM_SEND] = FI_SEND, [HMEM_READ] = FI_READ, [HMEM_WRITE] = FI_WRITE
	};
	const struct hmem_ep_dir *dir = &core->dirs[HMEM_TX];

	hmem_call_init(call, core->pool, dir->cq, core->counters[xfer->kind].cntr);
	call->signalled = !(xfer->flags & HMEM_INJECT_CALL) &&
			  (xfer->flags & FI_COMPLETION || !dir->selective);
	call->result.entry.op_context = xfer->context;
	call->result.entry.flags = xfer->family | kind_flags[xfer->kind];
	call->result.source = FI_ADDR_NOTAVAIL;
	hmem_call_enlist(call);
}

int hmem_call_open_view(struct hmem_call *call, const struct hmem_ep_core *core,
			const struct hmem_xfer *xfer)
{
	const int ret =
		hmem_view_open(core->runtimes, xfer->lists->iov, xfer->lists->count, &call->view);

	return ret ? ret : hmem_view_sync(call->view);
}

/* Some providers want an address and a descriptor array even for nothing, and keep the vector. */
ssize_t hmem_call_empty(const struct hmem_ep *ep, struct hmem_xfer *xfer)
{
	static const struct iovec nothing = { (void *)&nothing, 0 };
	static void *no_desc;
	const bool needs_mr =
		hmem_has_quirk(ep->core->domain->quirks, HMEM_QUIRK_EMPTY_SEGMENTS_NEED_MRS);
	struct hmem_list list = hmem_byte_list(xfer->kind, &nothing, &no_desc, 1);

	if (needs_mr && xfer->kind == HMEM_SEND)
		list.count = 0;
	else if (needs_mr && xfer->form < HMEM_FORM_INJECT)
		xfer->flags |= FI_INJECT;
	if (xfer->form < HMEM_FORM_INJECT &&
	    (needs_mr || xfer->flags != hmem_implied_flags(ep, xfer->kind, xfer->form)))
		xfer->form = HMEM_FORM_MSG;
	xfer->lists = &list;
	return xfer->call(ep->object.inner.ep, xfer);
}

void hmem_task_abort(struct hmem_task *task, int error)
{
	if (task->out)
		hmem_outbound_abort(task->out, error);
	if (task->in)
		hmem_inbound_cancel(task->in, error);
}

/* Releases all but what reporting needs, so that whoever sees the completion finds nothing in
 * flight. */
static void retire(struct hmem_call *call)
{
	hmem_task_abort(&call->task, FI_ECANCELED);
	if (call->release)
		call->release(call);
	LIST_REMOVE(call, link);
	call->peers->counters->peer_calls--;
}

static void destroy(struct hmem_call *call)
{
	hmem_object_release(&call->cq->object);
	if (call->cntr)
		hmem_object_release(&call->cntr->object);
	free(call->result.err_data);
	free(call->view);
	free(call);
}

void hmem_call_drop(struct hmem_call *call)
{
	retire(call);
	destroy(call);
}

/* This is done under the CQ's lock, so that a reader sees the entry and the count together. */
void hmem_call_report(struct hmem_call *call, int error)
{
	struct hmem_comp *result = &call->result;
	struct hmem_cq *cq = call->cq;

	if (error) {
		result->error = error;
		result->entry.len = result->olen = 0;
	}
	retire(call);
	hmem_cq_lock(cq);
	if ((result->error || call->signalled) && !cq->is_private) {
		hmem_comp_queue_reserve_nofail(&cq->comps, 1);
		hmem_comp_queue_push(&cq->comps, result);
		result->err_data = NULL;
	}
	if (call->cntr)
		(result->error ? fi_cntr_adderr : fi_cntr_add)(call->cntr->object.inner.cntr, 1);
	if (call->cntr && !result->error)
		call->cntr->adjust.finished++;
	hmem_cq_unlock(cq);
	destroy(call);
}

void hmem_calls_abandon(struct hmem_peer_domain *peers, const struct hmem_op_pool *pool)
{
	struct hmem_call *call;
	struct hmem_call *next;

	LIST_FOREACH_SAFE(call, &peers->calls, link, next)
		if (call->pool == pool)
			hmem_call_drop(call);
}
