/* SPDX-License-Identifier: BSD-2-Clause */
/* The wrapped domain, which owns the engine. */
#ifndef HMEM_HOOK_DOMAIN_H
#define HMEM_HOOK_DOMAIN_H

#include "hmem/compat.h"
#include "local_peers.h"
#include "negotiate.h"
#include "registrar.h"

enum hmem_dir {
	HMEM_TX,
	HMEM_RX
};

/* What the application was promised for an endpoint. Contexts inherit it. */
struct hmem_ep_attr {
	uint64_t caps;
	uint64_t op_flags[2]; /* by enum hmem_dir, as are the limits */
	size_t iov_limit[2];
	size_t inject_size;
	size_t prefix_size;
	size_t max_msg_size;
};

struct hmem_domain {
	struct hmem_object object;
	struct hmem_engine engine;
	struct hmem_scope scope;
	struct fi_hook_hmem_ops extension;

	/* Constant. */
	struct hmem_quirks quirks;
	struct hmem_support support;
	struct hmem_local_peers local_peers; /* empty unless transmits to them must be staged */
	struct hmem_ep_attr ep_attr;
	uint32_t api_version;
	int mr_mode;
	size_t mr_key_size;
	bool has_collectives;
	bool cq_data_takes_receive; /* FI_RX_CQ_DATA */
	bool may_chunk;
	bool hides_descriptors; /* they are optional, and would have to be bound to each endpoint */
	bool binds_mrs;		/* so each endpoint has a scope of its own */
	struct hmem_peer_domain *peer; /* NULL unless it cooperates with peers */
	const char *peer_off_reason;   /* if not, why */
	char name[2 * FI_NAME_MAX];

	/* At most one is set: an endpoint that may not look for CUDA memory would miss a dummy MR.
	 */
	atomic_bool forbids_cuda_calls;
	atomic_bool has_cuda_dummy_mrs;

	_Atomic uint64_t caps;	/* those of its own info and of all its endpoints' together */
	atomic_bool drops_more; /* FI_MORE is taken out of every call: see hmem_host_flags() */
	struct hmem_stx_attr *_Atomic stx_attrs; /* a list of what the provider may still read */

	pthread_mutex_t sleeper_lock;	    /* guards the list; the provider is called under it */
	LIST_HEAD(, hmem_sleeper) sleepers; /* see hmem_cq_wake_sleepers() */
	atomic_size_t sleeper_count;

	bool has_eq;
	atomic_size_t max_peers;
	atomic_uint errors_read; /* from its CQs, by the application */
	_Atomic uint64_t keys_issued;

	struct hmem_lock backlog_lock;	    /* guards the list; nothing is taken under it */
	TAILQ_HEAD(, hmem_chunked) backlog; /* chunked operations with parts still to post */
	atomic_bool has_backlog;

	pthread_mutex_t own_mr_lock; /* guards the hook's own registrations */
	LIST_HEAD(, hmem_own_mr) own_mrs;
	atomic_size_t own_mr_count;
	bool has_stuck_mrs;
	atomic_bool has_closed_mrs; /* that the provider's own cache may still hold */

	LIST_ENTRY(hmem_domain) report_link; /* report.c's */
};

static inline struct hmem_fabric *hmem_domain_fabric(const struct hmem_domain *domain)
{
	return HMEM_SELF(struct hmem_fabric, domain->object.parent);
}

int hmem_domain_open(struct hmem_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
		     uint64_t flags, void *context);

/* For moments when the application is only waiting: gives freed GPU memory back. */
static inline void hmem_domain_idle(struct hmem_domain *domain)
{
	if (atomic_load_explicit(&domain->engine.caching, memory_order_relaxed) &&
	    hmem_engine_sweep_if_due(&domain->engine))
		hmem_domain_purge_closed_mrs(domain);
}

/* Notes the capabilities of a new endpoint, which the hook's MRs must have the access flags for. */
void hmem_domain_add_caps(struct hmem_domain *domain, uint64_t caps);

/* Under no lock. Programs may wait on any CQ or counter, and expect progress of all from it. */
void hmem_domain_progress(struct hmem_domain *domain);

/* Overrides `profile` with what the info or attributes state. Each may be NULL. */
void hmem_ep_attr_read(struct hmem_ep_attr *ep_attr, const struct fi_info *info);
void hmem_ep_attr_read_tx(struct hmem_ep_attr *ep_attr, const struct fi_tx_attr *attr);
void hmem_ep_attr_read_rx(struct hmem_ep_attr *ep_attr, const struct fi_rx_attr *attr);

#endif
