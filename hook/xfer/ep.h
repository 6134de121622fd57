/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The state of everything that transfers are posted on: endpoints, their contexts and their
 * aliases. hook/object/endpoint.c opens and closes them, and hook/object/binding.c binds them.
 */
#ifndef HMEM_HOOK_XFER_EP_H
#define HMEM_HOOK_XFER_EP_H

#include "xfer/domain.h"

struct hmem_cq;
struct hmem_cntr;

/* The transmit or the receive direction of an endpoint. */
struct hmem_ep_dir {
	struct hmem_cq *cq; /* A reference is held. */
	bool selective;
	bool foreign_cq;	/* It is bound to a peer CQ, whose entries the hook never sees. */
	struct hmem_cq *own_cq; /* The hook opened this, because the application bound none. */
	atomic_uint unsignalled_posts;

	/* hmem_ep_configure() sets the rest. */
	unsigned unsignalled_flag; /* The enum hmem_op_flags for a call with no FI_COMPLETION. */
	/* A call needs only a descriptor if its flags, under the mask, are `routine_flags`. */
	uint64_t routine_mask;
	uint64_t routine_flags;
};

/* One binding to a counter. It is on the counter's list while `cntr` is set. */
struct hmem_cntr_binding {
	struct hmem_cntr *cntr; /* A reference is held. */
	struct hmem_ep_core *core;
	enum hmem_kind kind;
	LIST_ENTRY(hmem_cntr_binding) link;
};

/* Where a host operation has to be recorded, once the provider has accepted it. */
enum hmem_host_notes {
	HMEM_NOTE_IN_STATS = 1 << 0,
	HMEM_NOTE_IN_CNTR = 1 << 1 /* It is the first host operation that its counter will see. */
};

/*
 * What an endpoint shares with its aliases. Bindings are set by control calls, which the
 * application must serialize against transfers.
 */
struct hmem_ep_core {
	atomic_uchar host_notes[HMEM_KINDS]; /* enum hmem_host_notes */
	/*
	 * While this is not 0, even calls with host memory go through hmem_post(). It counts the
	 * waiting transmits, the holds, and each default FI_TRIGGER or FI_FENCE.
	 */
	atomic_uint slow_path_reasons;
	atomic_uint chained; /* How many of its transmits are in the chain (chain.h). */
	unsigned runtimes;   /* Those whose memory the endpoint looks for. */
	/* hook/peer must see a tagged receive of at least this many bytes. */
	atomic_size_t min_rndv_recv;
	/* It must also see an access whose key, under the mask, is `served_key_bits`. */
	uint64_t served_key_mask;
	uint64_t served_key_bits;
	bool is_shared_rx;
	bool closing; /* Nothing queued may be posted. The transmit queue's lock guards it. */
	LIST_HEAD(, hmem_tx_hold) holds; /* That lock guards these too. */
	struct hmem_op_pool *pool;
	struct hmem_domain *domain;
	struct hmem_ep_attr attr;
	struct hmem_ep_dir dirs[2];

	/* hmem_ep_configure() sets these two. */
	bool may_chunk;
	bool loses_multi_recv_entries; /* See HMEM_QUIRK_FORGETS_MULTI_RECV_FLAGS. */

	struct hmem_mr_ctx *mr_ctx; /* The domain's, the scalable endpoint's, or its own. */
	bool owns_mr_ctx;
	struct fid_av *av; /* It is NULL until one is bound. */
	struct hmem_ep
		*shared_rx; /* A reference is held. This endpoint's receives are posted there. */
	struct hmem_cntr_binding counters[HMEM_COUNTED_KINDS];
	struct hmem_peer_ep *peer; /* It is NULL unless the domain cooperates with peers. */
};

struct hmem_ep {
	struct hmem_object object;
	struct hmem_ep_core *core; /* Points at `own_core`, unless this is an alias. */
	uint64_t op_flags[2];	   /* The default flags, by enum hmem_dir. */
	struct hmem_ep_core own_core;
	union hmem_context_attr inner_attr; /* What the provider's context was opened with. */
};

/* Returns the wrapper behind one of the hook's handles. */
static inline struct hmem_ep *hmem_ep(struct fid_ep *fid)
{
	return HMEM_SELF(struct hmem_ep, fid);
}

/* Returns the endpoint itself, which outlives its aliases. */
static inline struct hmem_ep *hmem_ep_of_core(struct hmem_ep_core *core)
{
	return HMEM_CONTAINER(core, struct hmem_ep, own_core);
}

/* Whether even a call with host memory has to go through hmem_post(). */
HMEM_INLINE bool hmem_has_slow_path(const struct hmem_ep *ep)
{
	return HMEM_UNLIKELY(
		atomic_load_explicit(&ep->core->slow_path_reasons, memory_order_relaxed));
}

/* Whether a tagged receive of this length may match the start of a rendezvous. */
HMEM_INLINE bool hmem_may_rndv(const struct hmem_ep *ep, size_t len)
{
	return HMEM_UNLIKELY(len >=
			     atomic_load_explicit(&ep->core->min_rndv_recv, memory_order_relaxed));
}

/* Whether this key may name a region that a peer's hook serves. */
HMEM_INLINE bool hmem_may_be_served(const struct hmem_ep *ep, uint64_t key)
{
	return HMEM_UNLIKELY((key & ep->core->served_key_mask) == ep->core->served_key_bits);
}

/* Returns the flags that apply to a call of a form which takes none. */
HMEM_INLINE uint64_t hmem_implied_flags(const struct hmem_ep *ep, enum hmem_kind kind,
					enum hmem_form form)
{
	const uint64_t data =
		form == HMEM_FORM_DATA || form == HMEM_FORM_INJECT_DATA ? FI_REMOTE_CQ_DATA : 0;

	return data |
	       (form >= HMEM_FORM_INJECT ? HMEM_INJECT_CALL : ep->op_flags[hmem_dir_of(kind)]);
}

/*
 * Works out all that follows from the attributes and bindings, so that no transfer has to. It runs
 * at fi_enable(), and also after each binding, as contexts can be used without being enabled.
 */
void hmem_ep_configure(struct hmem_ep_core *core);

/* Records the CQ of one direction, and takes a reference on it. `cq` may be NULL. */
void hmem_ep_set_cq(struct hmem_ep_core *core, enum hmem_dir dir, struct hmem_cq *cq,
		    bool selective);

/* Binds a CQ of the hook's own to a direction that has none, so that completions can be seen. */
int hmem_ep_provide_cq(struct hmem_ep *ep, enum hmem_dir dir);

/* Returns the CQ where this direction's operations complete, or NULL if none is known. */
struct hmem_cq *hmem_ep_cq(const struct hmem_ep_core *core, enum hmem_dir dir);

/* Finishes every operation that has completed on the endpoint's CQs. */
void hmem_ep_drain(struct hmem_ep_core *core);

#endif
