/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening and closing endpoints and their contexts, and their control calls. */
#ifndef HMEM_HOOK_OBJECT_ENDPOINT_H
#define HMEM_HOOK_OBJECT_ENDPOINT_H

#include "xfer/ep.h"

/* Works like fi_endpoint(). */
int hmem_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
		  void *context);

/* Works like fi_endpoint2(). */
int hmem_endpoint2(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
		   uint64_t flags, void *context);

/* Works like fi_scalable_ep(). */
int hmem_scalable_ep(struct fid_domain *domain, struct fi_info *info, struct fid_ep **sep,
		     void *context);

/* Works like fi_srx_context(). */
int hmem_srx_ctx(struct fid_domain *domain, struct fi_rx_attr *attr, struct fid_ep **srx,
		 void *context);

/* Overrides `ep_attr` with what the info states. */
void hmem_ep_attr_read(struct hmem_ep_attr *ep_attr, const struct fi_info *info);

#endif
