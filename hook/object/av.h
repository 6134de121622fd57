/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Address vectors stay the provider's own objects, so that calls which later releases add, and
 * structures which embed the handle, keep working. We only reroute a few of their methods.
 */
#ifndef HMEM_HOOK_OBJECT_AV_H
#define HMEM_HOOK_OBJECT_AV_H

#include "inner/wrapper.h"

int hmem_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av,
		 void *context);

#endif
