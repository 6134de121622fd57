/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls of <rdma/fi_ext_hook_hmem.h>. */
#ifndef HMEM_HOOK_OBJECT_EXTENSION_H
#define HMEM_HOOK_OBJECT_EXTENSION_H

#include <rdma/fi_ext_hook_hmem.h>

/* Each domain embeds a copy, by which the calls find it even under another hook. */
extern const struct fi_hook_hmem_ops hmem_extension;

#endif
