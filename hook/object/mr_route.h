/* SPDX-License-Identifier: BSD-2-Clause */
/* A wrapped MR, and choosing how the provider gets its memory. For this folder. */
#ifndef HMEM_HOOK_OBJECT_MR_ROUTE_H
#define HMEM_HOOK_OBJECT_MR_ROUTE_H

#include "hmem/compat.h"
#include "xfer/route.h"

struct mr {
	struct hmem_object object;
	struct hmem_domain *domain;
	struct hmem_object *bound_ep; /* referenced */
	struct hmem_peer_mr *served;  /* if our agent serves peers' accesses to it */
	bool renamed;	  /* the application's key was taken, and the inner MR has one of ours */
	bool hides_iface; /* the provider has registered device memory as host memory */
	bool listed;	  /* `regions` are in the domain's tree */
	union hmem_mr_attr inner_attr; /* kept in case the provider points into it */
	size_t region_count;
	struct hmem_region regions[]; /* the device memory that the provider has registered */
};

enum form {
	FORM_REG,
	FORM_REGV,
	FORM_REGATTR
};

struct request {
	struct hmem_domain *domain;
	enum form form; /* which call to make; anything that needs an iface makes regattr */
	union hmem_mr_attr attr;
	const struct fi_mr_attr *original; /* the application's, while `attr` is the same as that */
	uint64_t flags;
	struct mr *mr;

	size_t device_count;	   /* of the segments */
	struct hmem_memory memory; /* of the first of those */
	uintptr_t addr;
	bool uniform; /* every segment is memory of that device */
	bool managed; /* the CPU can use every segment */
};

static inline bool wants_remote_access(const struct request *request)
{
	return request->attr.attr.access & HMEM_FI_REMOTE_ACCESS;
}

/* Opens the inner MR of `request->mr`, as host memory, device memory, a dummy MR or a served one.
 */
int hmem_mr_route(struct request *request);

#endif
