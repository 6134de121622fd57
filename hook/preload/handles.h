/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Hints and answers can name an open fabric, domain or passive endpoint. Providers cast the handles
 * in hints to their own types, and programs use those in answers in place of opening their own.
 */
#ifndef HMEM_PRELOAD_HANDLES_H
#define HMEM_PRELOAD_HANDLES_H

#include "offers.h"
#include "plugin.h"

/*
 * Sets `copy` to the query's hints with the provider's handles, or to NULL if they hold none of the
 * hook's. The caller frees it. Returns 0 or -FI_ENOMEM.
 */
int hmem_handles_unwrap(const struct hmem_plugin *plugins, const struct hmem_query *query,
			struct fi_info **copy);

/* Puts the hook's handles in place of the provider's, in every offer. */
void hmem_handles_wrap(const struct hmem_plugin *plugins, struct fi_info *offers);

#endif
