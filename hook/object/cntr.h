/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls on a counter. */
#ifndef HMEM_HOOK_OBJECT_CNTR_H
#define HMEM_HOOK_OBJECT_CNTR_H

#include "xfer/cntr.h"

/* Works like fi_cntr_open(). */
int hmem_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **cntr,
		   void *context);

/* Adds an endpoint's binding, so that reading the counter drains that endpoint's CQs. */
void hmem_cntr_add_binding(struct hmem_cntr *cntr, struct hmem_cntr_binding *binding);

/* Removes a binding from its counter. */
void hmem_cntr_remove_binding(struct hmem_cntr_binding *binding);

/* If `fid` is a wrapped counter, records that it will count things that the hook does not see. */
void hmem_cntr_note_foreign(struct fid *fid);

#endif
