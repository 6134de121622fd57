/* SPDX-License-Identifier: BSD-2-Clause */
/* Everything that transfers are posted on: endpoints, their contexts and aliases. */
#ifndef HMEM_HOOK_ENDPOINT_H
#define HMEM_HOOK_ENDPOINT_H

#include "domain.h"
#include "hmem/tracker.h"

struct hmem_cq;
struct hmem_cntr;
struct hmem_ep;

struct hmem_ep_dir {
	struct hmem_cq *cq; /* referenced */
	bool selective;
	bool foreign_cq;	/* bound to a peer CQ, whose entries we never see */
	struct hmem_cq *own_cq; /* opened by us, because the application bound none */
	atomic_uint unsignalled_posts;
	struct hmem_progress_cb progress; /* drives the provider while a copy runs */
};

/* One counter binding. It is on the counter's list while `cntr` is set. */
struct hmem_cntr_binding {
	struct hmem_cntr *cntr; /* referenced */
	struct hmem_ep_core *core;
	enum hmem_kind kind;
	LIST_ENTRY(hmem_cntr_binding) link;
};

/* Reasons for a host operation to do more than return the provider's answer. */
enum hmem_host_notes {
	HMEM_NOTE_IN_STATS = 1 << 0, /* count it */
	HMEM_NOTE_IN_CNTR = 1 << 1   /* it is the first that its counter will see */
};

/*
 * What an endpoint shares with its aliases. Bindings are set by control calls, which the
 * application must serialise against transfers.
 */
struct hmem_ep_core {
	atomic_uchar host_notes[HMEM_COLLECTIVE + 1]; /* by enum hmem_kind */
	atomic_uint slow_path_reasons; /* not 0 if even a call with host memory may need us */
	atomic_uint backlog; /* chunked or served operations that later transmits must wait for */
	atomic_bool has_chunked;
	unsigned runtimes;
	bool is_shared_rx;
	struct hmem_op_pool *pool;
	struct hmem_domain *domain;
	struct hmem_ep_attr attr;
	struct hmem_ep_dir dirs[2];

	struct hmem_scope *scope; /* the domain's, the scalable endpoint's, or our own */
	bool owns_scope;
	struct fid_av *av;	   /* NULL until one is bound */
	struct hmem_ep *shared_rx; /* referenced; where this endpoint's receives are posted */
	struct hmem_cntr_binding counters[HMEM_COUNTED_KINDS];
	struct hmem_peer_ep *peer; /* NULL unless its domain cooperates with peers */
};

struct hmem_ep {
	struct hmem_object object;
	struct hmem_ep_core *core; /* `own_port`, unless this is an alias */
	uint64_t op_flags[2];
	struct hmem_ep_core own_core;
	union hmem_context_attr inner_attr; /* what the provider's context was opened with */
};

static inline enum hmem_dir hmem_dir_of(enum hmem_kind kind)
{
	return kind == HMEM_RECV ? HMEM_RX : HMEM_TX;
}

int hmem_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
		  void *context);
int hmem_endpoint2(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
		   uint64_t flags, void *context);
int hmem_scalable_ep(struct fid_domain *domain, struct fi_info *info, struct fid_ep **sep,
		     void *context);
int hmem_srx_ctx(struct fid_domain *domain, struct fi_rx_attr *attr, struct fid_ep **srx,
		 void *context);

#endif
