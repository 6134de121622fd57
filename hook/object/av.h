/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Address vectors stay the provider's own objects, so that calls which later releases add, and
 * structures which embed the handle, keep working. We only reroute a few of their methods.
 */
#ifndef HMEM_HOOK_OBJECT_AV_H
#define HMEM_HOOK_OBJECT_AV_H

#include "inner/wrapper.h"

/* Works like fi_av_open(), and returns the provider's own handle with some methods replaced. */
int hmem_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av,
		 void *context);

#endif
