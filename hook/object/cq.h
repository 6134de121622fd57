/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls on a CQ. hook/xfer/cq.h has its state, and explains the two ways to read it. */
#ifndef HMEM_HOOK_OBJECT_CQ_H
#define HMEM_HOOK_OBJECT_CQ_H

#include "xfer/cq.h"

/* Works like fi_cq_open(). */
int hmem_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq,
		 void *context);

/*
 * Records how the receives of a shared context complete on this CQ: whether completion is
 * selective, and which counter counts them. `cntr` may be NULL.
 */
void hmem_cq_serve_shared_rx(struct hmem_cq *cq, bool selective, struct hmem_cntr *cntr);

#endif
