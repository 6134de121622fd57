/* SPDX-License-Identifier: BSD-2-Clause */
/* The state of a wrapped domain. hook/object/domain.c opens and closes it. */
#ifndef HMEM_HOOK_XFER_DOMAIN_H
#define HMEM_HOOK_XFER_DOMAIN_H

#include "hmem/compat.h"
#include "hmem/regions.h"
#include "inner/local_peers.h"
#include "inner/negotiate.h"
#include "xfer/mr_ctx.h"
#include "xfer/op.h"
#include "xfer/peer_ops.h"
#include "xfer/tx_queue.h"

/* What the application was promised for an endpoint. Arrays are indexed by enum hmem_dir. */
struct hmem_ep_attr {
	uint64_t caps;
	uint64_t op_flags[2];
	size_t iov_limit[2];
	bool ordered_completions[2];
	bool connected; /* It has one peer, so the address in a call means nothing. */
	size_t inject_size;
	size_t prefix_size;
	size_t max_msg_size;
};

struct hmem_domain {
	struct hmem_object object;

	/*
	 * This is set for good by the first operation whose completion needs more than its context
	 * back. From then on, each of the provider's CQs is read by one thread at a time. See cq.h.
	 */
	atomic_bool serialized;
	atomic_bool
		needs_sweeps; /* Something has been registered that may since have been freed. */
	atomic_bool slow_cq_reads; /* It is serialized or has a counter. */
	atomic_bool drops_more;	   /* FI_MORE is taken out of every call. See hmem_host_flags(). */
	/* Why each runtime's memory cannot go direct, if it cannot: enum fi_hook_hmem_reason. */
	atomic_int fallback[HMEM_RUNTIME_COUNT];
	struct hmem_op_table op_table;
	struct hmem_regions regions; /* The application's own MRs of device memory. */

	/* From here to `name`, all is constant once the domain is open. */
	struct hmem_quirks quirks;
	struct hmem_support support;
	struct hmem_local_peers
		local_peers; /* It is empty unless transmits to them must be staged. */
	struct hmem_ep_attr ep_attr;
	uint32_t api_version;
	int mr_mode;
	size_t mr_key_size;
	enum fi_threading threading;
	bool manual_progress;
	bool single_threaded; /* Nothing needs a lock. */
	bool registers_host;  /* It has FI_MR_LOCAL. */
	bool needs_no_desc;   /* The application has FI_HMEM without FI_MR_HMEM or FI_MR_LOCAL. */
	bool hangs_on_empty_ze;
	bool checks_empty_buffers;  /* An empty one needs a descriptor, or must be host memory. */
	bool cq_data_takes_receive; /* It has FI_RX_CQ_DATA. */
	bool hides_descriptors;	    /* They are optional, and would have to be bound. */
	bool binds_mrs; /* MRs are bound, so each endpoint has its own struct hmem_mr_ctx. */
	const struct hmem_peer_ops *peer_ops;
	struct hmem_peer_domain *peer; /* It is NULL unless the domain cooperates with peers. */
	const char *peer_off_reason;   /* If it does not, this says why. */
	struct hmem_settings settings;
	struct fi_hook_hmem_ops extension;
	char name[2 * FI_NAME_MAX];

	/*
	 * An endpoint that may make no CUDA calls cannot tell that a buffer with a dummy MR is
	 * device memory. So whichever of these comes first rules out the other.
	 */
	atomic_bool forbids_cuda_calls;
	atomic_bool has_cuda_dummy_mrs;

	_Atomic uint64_t caps;		  /* Those of its own info and of all its endpoints. */
	atomic_bool counts_remote_access; /* A counter is bound for peers' reads or writes. */
	bool has_eq;
	atomic_size_t max_peers; /* How many addresses its AVs hold, which bounds a collective. */
	atomic_uint errors_read; /* How many the application has read from its CQs. */
	struct hmem_stx_attr *_Atomic stx_attrs; /* A list of what the provider may still read. */
	LIST_ENTRY(hmem_domain) report_link;	 /* Belongs to hook/object/report.c. */

	pthread_mutex_t sleeper_lock;	    /* Guards the list. The provider is called under it. */
	LIST_HEAD(, hmem_sleeper) sleepers; /* See hmem_cq_wake_sleepers(). */
	atomic_size_t sleeper_count;

	struct hmem_own_mrs own_mrs;
	struct hmem_mr_ctx mr_ctx;
	struct hmem_bounce_pool bounces;
	struct hmem_tx_queue tx_queue;

	_Alignas(HMEM_CACHE_LINE) struct hmem_counters counters;
	atomic_uint warned; /* It has a bit for each reason to stage that has been logged. */
	_Atomic int64_t next_sweep;

	/* Guards the lists. It is taken before any lock of a cache or pool, and no hit needs it. */
	pthread_mutex_t lock;
	LIST_HEAD(, hmem_mr_ctx) mr_ctxs;
	SLIST_HEAD(, hmem_op_pool) pools; /* This has the closed ones too. */
	SLIST_HEAD(, hmem_op_pool) closed_pools;
};

/* Returns the fabric that the domain was opened on. */
static inline struct hmem_fabric *hmem_domain_fabric(const struct hmem_domain *domain)
{
	return HMEM_SELF(struct hmem_fabric, domain->object.parent);
}

/* Sets `serialized`, before an operation that needs it is posted. */
static inline void hmem_domain_serialize(struct hmem_domain *domain)
{
	if (!domain->serialized) {
		domain->slow_cq_reads = true;
		domain->serialized = true;
	}
}

/* Readies the records, caches and pools of a domain whose constant fields are set. */
void hmem_domain_init(struct hmem_domain *domain);

/* Frees them, after every endpoint has gone. */
void hmem_domain_destroy(struct hmem_domain *domain);

/* Closes every idle MR and frees every idle bounce buffer. Returns whether there was any. */
bool hmem_domain_flush(struct hmem_domain *domain);

/* Does the same after a failed registration, but leaves out the cache that has already tried. */
bool hmem_domain_make_room(struct hmem_domain *domain, const struct hmem_mr_ctx *except);

/* Notes the capabilities of a new endpoint, which the hook's MRs must have the access flags for. */
void hmem_domain_add_caps(struct hmem_domain *domain, uint64_t caps);

/* Adds up the statistics of the domain and of all its endpoints. */
void hmem_domain_stats(struct hmem_domain *domain, struct fi_hook_hmem_stats *stats);

/* Closes the MRs of GPU memory that has been freed, if a second has passed since it last did. */
void hmem_domain_sweep(struct hmem_domain *domain);

/* Uses a moment in which the application is only waiting. */
static inline void hmem_domain_idle(struct hmem_domain *domain)
{
	if (atomic_load_explicit(&domain->needs_sweeps, memory_order_relaxed) ||
	    atomic_load_explicit(&hmem_device_mapping_count, memory_order_relaxed))
		hmem_domain_sweep(domain);
	/* A serialized domain has already made this progress, in hmem_domain_progress(). */
	if (HMEM_UNLIKELY(domain->peer) && !domain->serialized)
		domain->peer_ops->progress(domain->peer);
}

/* Whether a queued transmit depends on the application's polling, so that it must not sleep. */
static inline bool hmem_domain_needs_polling(const struct hmem_domain *domain)
{
	return domain->tx_queue.waiting && (domain->tx_queue.chunked || domain->tx_queue.chained ||
					    domain->threading != FI_THREAD_SAFE);
}

/*
 * Does a bounded amount of the hook's own work. A program may poll any CQ or counter and expect
 * progress on all, so each of those calls begins with this, under no lock.
 */
static inline void hmem_domain_progress(struct hmem_domain *domain)
{
	if (domain->tx_queue.waiting)
		hmem_tx_queue_progress(&domain->tx_queue);
	if (domain->peer)
		domain->peer_ops->progress(domain->peer);
}

#endif
