/* SPDX-License-Identifier: BSD-2-Clause */
/* An operation of the application's whose completion the agent reports itself. */
#ifndef HMEM_HOOK_PEER_CALL_H
#define HMEM_HOOK_PEER_CALL_H

#include "peer/link.h"
#include "peer/view.h"
#include "xfer/cq.h"

/* The start of a block from malloc(). */
struct hmem_call {
	struct hmem_job job;
	struct hmem_peer_domain *agent;
	const struct hmem_op_pool *tracker; /* stands for its endpoint */
	struct hmem_cq *cq;		    /* referenced */
	struct hmem_cntr *cntr;		    /* referenced; NULL if it is not to be counted */
	bool signalled;			    /* a success gets an entry too */
	struct hmem_comp result;
	struct hmem_view *view;			 /* owned */
	void (*release)(struct hmem_call *call); /* optional; just before it is freed */
	LIST_ENTRY(hmem_call) link;
};

/* Needs no lock. Takes references, and makes hmem_call_report() the job's end. */
void hmem_call_init(struct hmem_call *call, const struct hmem_op_pool *tracker, struct hmem_cq *cq,
		    struct hmem_cntr *cntr);

/* The same for a transmit with these flags. */
void hmem_call_init_transmit(struct hmem_call *call, const struct hmem_ep_core *port,
			     enum hmem_kind kind, void *context, uint64_t flags);

void hmem_call_enlist(struct hmem_call *call);

/* These free the call, and end its offer or pull. `error` is positive, or 0. */
void hmem_call_report(struct hmem_call *call, int error);
void hmem_call_drop(struct hmem_call *call);

/* For an endpoint that has closed. Like most providers, reports nothing. */
void hmem_calls_abandon(struct hmem_peer_domain *agent, const struct hmem_op_pool *tracker);

/* Ends the job's offer or pull, if any, without finishing it. */
void hmem_job_abort(struct hmem_job *job, int error);

#endif
