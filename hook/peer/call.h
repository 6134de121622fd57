/* SPDX-License-Identifier: BSD-2-Clause */
/* An operation of the application's whose completion the protocol reports itself. */
#ifndef HMEM_HOOK_PEER_CALL_H
#define HMEM_HOOK_PEER_CALL_H

#include "peer/conn.h"
#include "peer/view.h"
#include "xfer/cq.h"

/* This is the start of a block from malloc(). */
struct hmem_call {
	struct hmem_task task;
	struct hmem_peer_domain *peers;
	const struct hmem_op_pool *pool; /* This stands for its endpoint. */
	struct hmem_cq *cq;		 /* A reference is held. */
	struct hmem_cntr *cntr;		 /* Likewise, unless it is not to be counted. */
	bool signalled;			 /* A success gets an entry too. */
	struct hmem_comp result;
	struct hmem_view *view;			 /* This is owned. */
	void (*release)(struct hmem_call *call); /* If set, it runs before the report. */
	LIST_ENTRY(hmem_call) link;
};

/* Takes references, and makes hmem_call_report() the end of the task. It needs no lock. */
void hmem_call_init(struct hmem_call *call, const struct hmem_op_pool *pool, struct hmem_cq *cq,
		    struct hmem_cntr *cntr);

/* Puts the call on the domain's list. */
void hmem_call_enlist(struct hmem_call *call);

/* Does both of those for a transmit. */
void hmem_call_init_transmit(struct hmem_call *call, const struct hmem_ep_core *core,
			     const struct hmem_xfer *xfer);

/* Under no lock: sets `view` to a transmit's buffers, and waits for earlier copies to them. */
int hmem_call_open_view(struct hmem_call *call, const struct hmem_ep_core *core,
			const struct hmem_xfer *xfer);

/* These free the call, and end its transfer. `error` is positive, or 0. */
void hmem_call_report(struct hmem_call *call, int error);
void hmem_call_drop(struct hmem_call *call);

/* Drops the calls of an endpoint that has closed. Like most providers, it reports nothing. */
void hmem_calls_abandon(struct hmem_peer_domain *peers, const struct hmem_op_pool *pool);

/* Ends the task's transfer, if it has one, without finishing the task. */
void hmem_task_abort(struct hmem_task *task, int error);

/* Makes this call on the provider's endpoint, but with no data. It changes `xfer`. */
ssize_t hmem_call_empty(const struct hmem_ep *ep, struct hmem_xfer *xfer);

#endif
