/* SPDX-License-Identifier: BSD-2-Clause */
/* What a user can change to give device memory a better path. */
#ifndef HMEM_CLI_ADVICE_H
#define HMEM_CLI_ADVICE_H

#include <rdma/fi_ext_hook_hmem.h>

/* Returns the one change that helps most against this reason to stage, or NULL if none does. */
const char *cli_advise(const struct fi_info *info, enum fi_hook_hmem_reason reason);

/* Returns how to make device memory a target of RMA where it is none. */
const char *cli_advise_on_targets(const struct fi_info *info);

#endif
