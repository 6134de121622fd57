/* SPDX-License-Identifier: BSD-2-Clause */
/* A wrapped MR, and the choice of how the provider registers it. Only hook/object uses this. */
#ifndef HMEM_HOOK_OBJECT_MR_ROUTE_H
#define HMEM_HOOK_OBJECT_MR_ROUTE_H

#include "hmem/compat.h"
#include "xfer/route.h"

struct mr {
	struct hmem_object object;
	struct hmem_domain *domain;
	struct hmem_object *bound_ep; /* The MR holds a reference on this endpoint. */
	/* This is set if hook/peer serves peers' accesses to the MR. */
	struct hmem_peer_mr *served;
	struct fi_rma_iov stand_in; /* How a peer names the inner MR of a served region. */
	char stand_in_byte;	    /* The host memory of that MR. */
	/* The application's key differs from the inner MR's, as the hook has chosen one of them. */
	bool renamed;
	bool owes_key;	  /* hook/peer has yet to be told its key. */
	bool hides_iface; /* The provider has registered device memory as host memory. */
	bool listed;	  /* The `regions` are in the domain's tree. */
	union hmem_mr_attr inner_attr; /* These are kept in case the provider points into them. */
	size_t region_count;
	struct hmem_region regions[]; /* The device memory that the provider has registered. */
};

enum form {
	FORM_REG,
	FORM_REGV,
	FORM_REGATTR
};

/* One call of the application's to register memory. */
struct request {
	struct hmem_domain *domain;
	enum form form; /* Which call to make. Anything that needs an iface uses fi_mr_regattr(). */
	union hmem_mr_attr attr;
	/* The application's attributes, or NULL once `attr` differs from them. */
	const struct fi_mr_attr *original;
	uint64_t flags;
	struct mr *mr;

	size_t device_count;	   /* How many of the segments are device memory. */
	struct hmem_memory memory; /* The memory of the first device segment. */
	uintptr_t addr;
	bool uniform; /* Every segment is memory of the same device. */
	bool managed; /* The CPU can use every segment. */
};

/* Returns whether the application asked that peers may read or write the memory. */
static inline bool wants_remote_access(const struct request *request)
{
	return request->attr.attr.access & HMEM_FI_REMOTE_ACCESS;
}

/*
 * Opens the inner MR of `request->mr`. The provider registers the memory as host or device memory
 * if it can. Otherwise the inner MR is a dummy, and hook/peer may serve peers' accesses to it.
 */
int hmem_mr_route(struct request *request);

#endif
