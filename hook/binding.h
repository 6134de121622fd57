/* SPDX-License-Identifier: BSD-2-Clause */
/* Which CQs, counters and shared context an endpoint is bound to. */
#ifndef HMEM_HOOK_BINDING_H
#define HMEM_HOOK_BINDING_H

#include "endpoint.h"

void hmem_ep_init_bindings(struct hmem_ep_core *core);
void hmem_ep_inherit_bindings(struct hmem_ep_core *core, const struct hmem_ep_core *scalable);
int hmem_ep_bind(struct hmem_object *object, struct fid *other, uint64_t flags);
void hmem_ep_unbind(struct hmem_ep_core *core);

/* The CQ where this side's operations complete, as far as we know. May be NULL. */
struct hmem_cq *hmem_ep_cq(const struct hmem_ep_core *core, enum hmem_dir dir);

/* Finishes every operation that has completed on the endpoint's CQs. */
void hmem_ep_drain(struct hmem_ep_core *core);

/* For a side with no CQ: binds one of our own, so that we learn of completions. */
int hmem_ep_provide_cq(struct hmem_ep *ep, enum hmem_dir dir);

#endif
