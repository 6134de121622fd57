/* SPDX-License-Identifier: BSD-2-Clause */
/* Which CQs, counters and shared context an endpoint is bound to. */
#ifndef HMEM_HOOK_BINDING_H
#define HMEM_HOOK_BINDING_H

#include "endpoint.h"

void hmem_port_init_bindings(struct hmem_port *port);
void hmem_port_inherit_bindings(struct hmem_port *port, const struct hmem_port *scalable);
int hmem_ep_bind(struct hmem_object *object, struct fid *other, uint64_t flags);
void hmem_port_unbind(struct hmem_port *port);

/* The CQ where this side's operations complete, as far as we know. May be NULL. */
struct hmem_cq *hmem_port_cq(const struct hmem_port *port, enum hmem_side_id side);

/* Finishes every operation that has completed on the port's CQs. */
void hmem_port_drain(struct hmem_port *port);

/* For a side with no CQ: binds one of our own, so that we learn of completions. */
int hmem_ep_provide_cq(struct hmem_ep *ep, enum hmem_side_id side);

#endif
