/* SPDX-License-Identifier: BSD-2-Clause */
/* Making the hook's own registrations, in whatever way the domain's MR mode demands. */
#ifndef HMEM_HOOK_REGISTRAR_H
#define HMEM_HOOK_REGISTRAR_H

#include "hmem/engine.h"

struct hmem_domain;

/* A space of the engine, with the `mr_ops` that serves it. */
struct hmem_scope {
	struct hmem_space space;
	struct hmem_mr_ops mr_ops;
	struct hmem_domain *domain;
	struct fid_ep *bind_to; /* the inner endpoint, under FI_MR_ENDPOINT */
};

void hmem_scope_open(struct hmem_scope *scope, struct hmem_domain *domain, struct fid_ep *bind_to);

/* Closes the MRs that the provider would not let go of before. Call it when an endpoint has gone.
 */
void hmem_domain_close_stuck_mrs(struct hmem_domain *domain);

/* Closes the MRs that are still in use, so that their endpoint can close. */
void hmem_scope_revoke(const struct hmem_scope *scope);

/* Records that an MR of device memory has closed, which the provider's own cache may keep. */
void hmem_domain_note_closed_mr(struct hmem_domain *domain);

/* Makes a provider with a cache of its own let go of the device memory whose MRs we have closed. */
void hmem_domain_purge_closed_mrs(struct hmem_domain *domain);

/* Sets the iface and device. */
void hmem_describe_device(const struct hmem_memory *memory, struct fi_mr_attr *attr);

/*
 * Gives -FI_EOPNOTSUPP for memory that must not be registered under its iface, because the provider
 * would fail to export it and then give up dma-buf for good. Call it inside hmem_device_run().
 */
int hmem_check_exportable(const struct hmem_domain *domain, const struct hmem_memory *memory,
			  uintptr_t addr, size_t len);

/* A key that the application is unlikely to want. */
uint64_t hmem_domain_next_key(struct hmem_domain *domain);

/* Whether one of the hook's own registrations has this key. */
bool hmem_domain_uses_key(struct hmem_domain *domain, uint64_t key);

#endif
