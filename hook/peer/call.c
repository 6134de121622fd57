/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/call.h"

#include <stdlib.h>

#include "data/scan.h"
#include "peer/offer.h"
#include "peer/pull.h"
#include "xfer/cntr.h"
#include "xfer/cq.h"

static void finish(struct hmem_job *job, int error)
{
	hmem_call_report(HMEM_CONTAINER(job, struct hmem_call, job), error);
}

void hmem_call_init(struct hmem_call *call, const struct hmem_op_pool *tracker, struct hmem_cq *cq,
		    struct hmem_cntr *cntr)
{
	call->job.finish = finish;
	call->agent = cq->domain->peer;
	call->tracker = tracker;
	call->cq = cq;
	call->cntr = cntr;
	hmem_object_hold(&cq->object);
	if (cntr)
		hmem_object_hold(&cntr->object);
	call->agent->counters->peer_calls++;
}

void hmem_call_init_transmit(struct hmem_call *call, const struct hmem_ep_core *port,
			     enum hmem_kind kind, void *context, uint64_t flags)
{
	const struct hmem_ep_dir *side = &port->dirs[HMEM_TX];

	hmem_call_init(call, port->pool, side->cq, port->counters[kind].cntr);
	call->signalled =
		!(flags & HMEM_INJECT_CALL) && (flags & FI_COMPLETION || !side->selective);
	call->result.entry.op_context = context;
	call->result.source = FI_ADDR_NOTAVAIL;
}

void hmem_call_enlist(struct hmem_call *call)
{
	LIST_INSERT_HEAD(&call->agent->calls, call, link);
}

void hmem_job_abort(struct hmem_job *job, int error)
{
	if (job->offer)
		hmem_offer_withdraw(job->offer, error);
	if (job->pull)
		hmem_pull_cancel(job->pull, error);
}

/* All but what reporting needs, so that whoever sees the completion finds nothing in flight. */
static void retire(struct hmem_call *call)
{
	hmem_job_abort(&call->job, FI_ECANCELED);
	if (call->release)
		call->release(call);
	LIST_REMOVE(call, link);
	call->agent->counters->peer_calls--;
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

/* Under the CQ's lock, so that a reader sees the entry and the count together. */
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

void hmem_calls_abandon(struct hmem_peer_domain *agent, const struct hmem_op_pool *tracker)
{
	struct hmem_call *call;
	struct hmem_call *next;

	LIST_FOREACH_SAFE(call, &agent->calls, link, next)
		if (call->tracker == tracker)
			hmem_call_drop(call);
}
