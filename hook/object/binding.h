/* SPDX-License-Identifier: BSD-2-Clause */
/* Recording which CQs, counters and shared context an endpoint is bound to. */
#ifndef HMEM_HOOK_OBJECT_BINDING_H
#define HMEM_HOOK_OBJECT_BINDING_H

#include "xfer/ep.h"

/* Works like fi_ep_bind(). */
int hmem_ep_bind(struct hmem_object *object, struct fid *other, uint64_t flags);

/* Gives a new context the bindings of its scalable endpoint. */
void hmem_ep_inherit_bindings(struct hmem_ep_core *core, const struct hmem_ep_core *scalable);

/* Drops the bindings of an endpoint that has closed. */
void hmem_ep_unbind(struct hmem_ep_core *core);

#endif
