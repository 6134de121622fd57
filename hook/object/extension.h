/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls of <rdma/fi_ext_hook_hmem.h>. */
#ifndef HMEM_HOOK_OBJECT_EXTENSION_H
#define HMEM_HOOK_OBJECT_EXTENSION_H

#include <rdma/fi_ext_hook_hmem.h>

/*
 * Each domain embeds a copy of this table. The calls find their domain from the copy's address,
 * which works even when another hook has wrapped the domain.
 */
extern const struct fi_hook_hmem_ops hmem_extension;

#endif
