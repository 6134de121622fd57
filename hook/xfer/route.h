/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Choosing between the direct and the staged path for device memory. Every reason to stage, and
 * the rule for when MODE=direct forbids it, is in route.c.
 */
#ifndef HMEM_HOOK_XFER_ROUTE_H
#define HMEM_HOOK_XFER_ROUTE_H

#include "xfer/ep.h"

/* What the choice for an operation's segments adds up to. */
struct hmem_route {
	/* The first reason to stage a segment, if any. If the caller sets it, all are staged. */
	enum fi_hook_hmem_reason reason;
	bool adds_desc;		   /* A segment goes direct with a descriptor of the hook's. */
	bool passes_device_memory; /* The provider will get a device address. */
	bool copies_back;	   /* The provider may write to a staged segment. */
};

/*
 * Fills in a new record from the call's lists. Each device segment is left with a referenced MR,
 * with a reason to be staged, or with neither if the application's own descriptor will do.
 */
int hmem_route_op(const struct hmem_ep_core *core, const struct hmem_xfer *xfer,
		  const struct hmem_scan *scan, struct hmem_op *op, struct hmem_route *route);

/* Finds the path that a buffer would take, and registers it if that is the only way to know. */
int hmem_route_buffer(struct hmem_mr_ctx *mr_ctx, const void *buf, size_t len,
		      struct fi_hook_hmem_route *route);

/* Whether the provider can be given the buffer as it is, with this descriptor. */
bool hmem_route_is_ready(struct hmem_domain *domain, const void *buf, size_t len, const void *desc);

/* Returns why this memory cannot go direct, as far as is known without trying to register it. */
enum fi_hook_hmem_reason hmem_fallback_reason(const struct hmem_domain *domain,
					      const struct hmem_memory *memory);

/* Returns the reason that a failed registration gives, and remembers an unsupported runtime. */
enum fi_hook_hmem_reason hmem_fallback_for_error(struct hmem_domain *domain,
						 const struct hmem_memory *memory, int error);

/* Returns the path of device memory that has this reason against going direct, or has none. */
enum fi_hook_hmem_path hmem_fallback_path(const struct hmem_domain *domain,
					  enum fi_hook_hmem_reason reason);

/* Logs that device memory is being staged, once for each reason. */
void hmem_fallback_warn(struct hmem_domain *domain, enum fi_hook_hmem_reason reason);

/* Returns 0 if staging for this reason is allowed. If MODE=direct forbids it, it logs why. */
int hmem_fallback_allow(struct hmem_domain *domain, enum fi_hook_hmem_reason reason);

#endif
