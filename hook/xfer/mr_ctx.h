/* SPDX-License-Identifier: BSD-2-Clause */
/* The hook's own registrations, made in whatever way the domain's MR mode demands. */
#ifndef HMEM_HOOK_XFER_MR_CTX_H
#define HMEM_HOOK_XFER_MR_CTX_H

#include <pthread.h>

#include "hmem/cache.h"

struct hmem_domain;

/* The MRs that are valid for the whole domain, or for one endpoint under FI_MR_ENDPOINT. */
struct hmem_mr_ctx {
	struct hmem_cache cache;
	struct hmem_mr_ops mr_ops; /* The callbacks by which the cache and the pool register. */
	struct hmem_domain *domain;
	struct fid_ep *bind_to;	      /* The provider's endpoint, under FI_MR_ENDPOINT. */
	LIST_ENTRY(hmem_mr_ctx) link; /* The domain's lock guards it. */
};

/* All the MRs that the hook has open in one domain. */
struct hmem_own_mrs {
	_Atomic uint64_t keys_issued;
	atomic_bool provider_may_cache; /* Its cache may hold MRs that have been closed. */
	atomic_size_t count;

	pthread_mutex_t lock; /* Guards the rest. */
	LIST_HEAD(, hmem_own_mr) list;
	bool has_stuck; /* The provider has refused to close one. */
};

/* Sets up a zeroed context with an empty cache. */
void hmem_mr_ctx_open(struct hmem_mr_ctx *mr_ctx, struct hmem_domain *domain);

/* Closes the MRs that no operation is using, those of bounce buffers included. */
void hmem_mr_ctx_flush(struct hmem_mr_ctx *mr_ctx);

/* Closes the MRs that are still in use, so that their endpoint can close. */
void hmem_mr_ctx_revoke(const struct hmem_mr_ctx *mr_ctx);

/* Call this once no pool of records uses it. */
void hmem_mr_ctx_close(struct hmem_mr_ctx *mr_ctx);

/* Closes the MRs that the provider would not let go of while their endpoint was open. */
void hmem_domain_close_stuck_mrs(struct hmem_domain *domain);

/* Records that an MR of device memory has closed, which the provider's own cache may keep. */
void hmem_domain_note_closed_mr(struct hmem_domain *domain);

/* Makes such a provider let go of the device memory whose MRs have closed. */
void hmem_domain_purge_closed_mrs(struct hmem_domain *domain);

/* Returns a key that the application is unlikely to want. */
uint64_t hmem_domain_next_key(struct hmem_domain *domain);

/* Whether one of the hook's own MRs has this key. */
bool hmem_domain_uses_key(struct hmem_domain *domain, uint64_t key);

/* Sets the iface and the device of `attr`. */
void hmem_describe_device(const struct hmem_memory *memory, struct fi_mr_attr *attr);

/*
 * Gives -FI_EOPNOTSUPP for memory that must not be registered under its iface, because the provider
 * would fail to export it and then give up dma-buf for good. Call it inside hmem_device_run().
 */
int hmem_check_exportable(const struct hmem_domain *domain, const struct hmem_memory *memory,
			  uintptr_t addr, size_t len);

#endif
