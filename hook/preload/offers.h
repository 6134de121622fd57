/* SPDX-License-Identifier: BSD-2-Clause */
/* Answering a query for FI_HMEM with every provider that the hook can serve. */
#ifndef HMEM_PRELOAD_OFFERS_H
#define HMEM_PRELOAD_OFFERS_H

#include "lookup.h"
#include "variables.h"

/* One call of fi_getinfo, with libfabric's functions for the caller's structure layout. */
struct hmem_query {
	uint32_t version;
	const char *node;
	const char *service;
	uint64_t flags;
	const struct fi_info *hints;
	struct hmem_libfabric libfabric;
};

/*
 * Appends to `offers`, which is libfabric's own answer or NULL, the providers that were left out
 * for lack of FI_HMEM or because they need FI_MR_HMEM. Each retry sees `variables` restored.
 */
void hmem_offers_widen(const struct hmem_query *query, const struct hmem_variable *variables,
		       struct fi_info **offers);

#endif
