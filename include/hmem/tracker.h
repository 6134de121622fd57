/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The operations in flight on one endpoint. An operation pool belongs to its engine and is
 * recycled, never freed, because a completion can arrive after the endpoint has closed.
 */
#ifndef HMEM_TRACKER_H
#define HMEM_TRACKER_H

#include "hmem/engine.h"

/* What a counter needs to know of our operations. See hook/data/cntr.c. */
struct hmem_cntr_adjust {
	_Atomic uint64_t finished;     /* the provider counts them as successes, and we are done */
	_Atomic uint64_t lost;	       /* of those, the ones whose data never reached the device */
	_Atomic uint64_t parts;	       /* of those, the ones that are only part of an operation */
	_Atomic uint64_t failed_parts; /* errors after an operation's first */
	atomic_bool mixed; /* the provider also counts things that `finished` does not */
};

struct hmem_op_pool {
	_Alignas(HMEM_CACHE_LINE) struct hmem_ep_cache ep_cache; /* its lock guards what follows */
	struct hmem_op_list active;				 /* in posting order */
	struct hmem_op_list spare;
	size_t spare_count;
	size_t in_flight[HMEM_COLLECTIVE + 1];
	/* By path. The host slot takes what is not to be reported, such as refused operations. */
	struct fi_hook_hmem_traffic traffic[FI_HOOK_HMEM_STAGED + 1];
	struct hmem_cntr_adjust *adjusts[HMEM_COLLECTIVE + 1]; /* by kind; NULL without a counter */

	atomic_bool hides_cancels; /* we are cancelling, only so that the endpoint can close */

	struct hmem_engine *engine;
	struct hmem_space *space;
	SLIST_ENTRY(hmem_op_pool) link; /* both guarded by the engine's lock */
	SLIST_ENTRY(hmem_op_pool) closed_link;
};

int hmem_op_pool_open(struct hmem_engine *engine, struct hmem_space *space,
		      struct hmem_op_pool **pool);

/* Once the provider has let go of the endpoint: orphans what is still in flight. */
void hmem_op_pool_close(struct hmem_op_pool *pool);

void hmem_op_pool_set_cntr_adjust(struct hmem_op_pool *pool, enum hmem_kind kind,
				  struct hmem_cntr_adjust *adjust);
size_t hmem_op_pool_in_flight(struct hmem_op_pool *pool, enum hmem_kind kind);
bool hmem_op_pool_is_idle(struct hmem_op_pool *pool);
void hmem_op_pool_add_stats(struct hmem_op_pool *pool, struct fi_hook_hmem_stats *stats);

/* For hmem_op_pool_pick(). No application has a reason to use this address. */
#define HMEM_ANY_CONTEXT ((const void *)&hmem_settings_default)

/* Whether two receives that were posted close together have this context. */
bool hmem_op_pool_has_twins(struct hmem_op_pool *pool, const void *context);

/*
 * For fi_cancel(): the oldest receive, or transmit, with this context that has not been picked
 * before. It stays valid until hmem_op_unref().
 */
struct hmem_op *hmem_op_pool_pick(struct hmem_op_pool *pool, const void *context, bool receive);
void hmem_op_unref(struct hmem_op *op);

#endif
