/* SPDX-License-Identifier: BSD-2-Clause */
/* The application's own registrations. */
#ifndef HMEM_HOOK_OBJECT_MR_H
#define HMEM_HOOK_OBJECT_MR_H

#include "inner/wrapper.h"

extern struct fi_ops_mr hmem_domain_mr_ops;

#endif
