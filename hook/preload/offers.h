/* SPDX-License-Identifier: BSD-2-Clause */
/* Answering a query for FI_HMEM with every provider that the hook can serve. */
#ifndef HMEM_PRELOAD_OFFERS_H
#define HMEM_PRELOAD_OFFERS_H

#include <rdma/fabric.h>

/* One call of fi_getinfo, with libfabric's functions for the caller's structure layout. */
struct hmem_query {
	uint32_t version;
	const char *node;
	const char *service;
	uint64_t flags;
	const struct fi_info *hints;

	int (*getinfo)(uint32_t version, const char *node, const char *service, uint64_t flags,
		       const struct fi_info *hints, struct fi_info **info);
	struct fi_info *(*dupinfo)(const struct fi_info *info);
	void (*freeinfo)(struct fi_info *info);
};

/*
 * Appends to `offers`, which is libfabric's own answer or NULL, the providers that were left out
 * for lack of FI_HMEM or because they need FI_MR_HMEM.
 */
void hmem_offers_widen(const struct hmem_query *query, struct fi_info **offers);

#endif
