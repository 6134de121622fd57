/* SPDX-License-Identifier: BSD-2-Clause */
/* Event queues: events name the provider's handles, and the application knows only ours. */
#ifndef HMEM_HOOK_OBJECT_EQ_H
#define HMEM_HOOK_OBJECT_EQ_H

#include "inner/wrapper.h"

/* Works like fi_eq_open(). */
int hmem_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **eq,
		 void *context);

#endif
