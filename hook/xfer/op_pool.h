/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening and closing an endpoint's pool of records, and searching the operations in it. */
#ifndef HMEM_HOOK_XFER_OP_POOL_H
#define HMEM_HOOK_XFER_OP_POOL_H

#include "xfer/op.h"

/* Gives a new endpoint its pool, which takes MRs from `mr_ctx`. */
int hmem_op_pool_open(struct hmem_domain *domain, struct hmem_mr_ctx *mr_ctx,
		      struct hmem_op_pool **pool);

/* Orphans what is still in flight. Call it once the provider has let go of the endpoint. */
void hmem_op_pool_close(struct hmem_op_pool *pool);

/* Names the counter that is bound for operations of this kind. `adjust` may be NULL. */
void hmem_op_pool_set_cntr_adjust(struct hmem_op_pool *pool, enum hmem_kind kind,
				  struct hmem_cntr_adjust *adjust);

/* Whether no record is in use. */
bool hmem_op_pool_is_idle(struct hmem_op_pool *pool);

void hmem_op_pool_add_stats(struct hmem_op_pool *pool, struct fi_hook_hmem_stats *stats);

/* Whether a read from this peer has yet to be copied to the device. FI_ADDR_UNSPEC means any. */
bool hmem_op_pool_has_staged_read(struct hmem_op_pool *pool, fi_addr_t addr);

/* Whether two receives that were posted close together have this context. */
bool hmem_op_pool_repeats_context(struct hmem_op_pool *pool, const void *context);

/* Matches every context in hmem_op_pool_pick(). No application has a use for this address. */
#define HMEM_ANY_CONTEXT ((const void *)&hmem_settings_default)

/*
 * Returns the oldest operation of this direction and context that has not been picked before, for
 * fi_cancel(). The caller gets a reference, and drops it with hmem_op_unref().
 */
struct hmem_op *hmem_op_pool_pick(struct hmem_op_pool *pool, const void *context,
				  enum hmem_dir dir);

#endif
