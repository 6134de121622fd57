/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening and closing a domain, and its control calls. */
#ifndef HMEM_HOOK_OBJECT_DOMAIN_H
#define HMEM_HOOK_OBJECT_DOMAIN_H

#include "xfer/domain.h"

/* Works like fi_domain2(). */
int hmem_domain_open(struct hmem_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
		     uint64_t flags, void *context);

#endif
