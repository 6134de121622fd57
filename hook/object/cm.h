/* SPDX-License-Identifier: BSD-2-Clause */
/* Connection management and passive endpoints, which only need their handles translated. */
#ifndef HMEM_HOOK_OBJECT_CM_H
#define HMEM_HOOK_OBJECT_CM_H

#include "inner/wrapper.h"

extern struct fi_ops_cm hmem_cm_ops;

/* Works like fi_passive_ep(). */
int hmem_passive_ep(struct fid_fabric *fabric, struct fi_info *info, struct fid_pep **pep,
		    void *context);

/* Passes fi_getopt() on to the provider, for an active or a passive endpoint. */
int hmem_getopt(fid_t fid, int level, int name, void *value, size_t *len);

/* Passes fi_setopt() on to the provider, for an active or a passive endpoint. */
int hmem_setopt(fid_t fid, int level, int name, const void *value, size_t len);

#endif
