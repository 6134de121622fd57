/* SPDX-License-Identifier: BSD-2-Clause */
/* An operation's local buffers: the rules for their descriptors, and copying. */
#include <string.h>

#include "op.h"

int simnic_buffers_check_region(const struct simnic_ep *ep, const struct simnic_region *region,
				const void *addr, size_t len)
{
	if (!region->on_device)
		return simnic_memory_is_device(addr) ?
			       simnic_violation("device memory in a host registration", addr) :
			       0;
	if (!(ep->caps & FI_HMEM))
		return simnic_violation("device memory on an endpoint without FI_HMEM", addr);
	if (!simnic_region_is_current(region, addr, len))
		return simnic_violation("stale registration", addr);
	return 0;
}

/* The registration that the NIC goes by. NULL if there is none, or if it maps the buffer itself. */
static const struct simnic_mr *find_mr(const struct simnic_domain *domain, void *desc)
{
	if (simnic_profile()->maps_buffers && !(domain->cxi_options & SIMNIC_CXI_HYBRID_MR_DESC))
		return NULL;
	return simnic_mr_by_desc(domain, desc);
}

static bool maps_itself(const struct simnic_domain *domain, const struct simnic_segment *segment)
{
	return simnic_profile()->maps_buffers &&
	       (!segment->desc || !(domain->cxi_options & SIMNIC_CXI_HYBRID_MR_DESC));
}

/* The kernel refuses device memory that is mapped as host memory, but the CPU faults on it. */
static int check_mappable(const struct simnic_ep *ep, const struct simnic_segment *segment,
			  bool injected)
{
	const struct simnic_switches *switches = simnic_switches();
	struct simnic_facts facts;

	if (!simnic_memory_is_device(segment->addr))
		return 0;
	if (!(ep->caps & FI_HMEM))
		return simnic_violation("device memory on an endpoint without FI_HMEM",
					segment->addr);
	if (switches->no_gpu_support && injected && switches->fork_safe)
		return simnic_violation("device memory injected without GPU support",
					segment->addr);
	if (switches->no_gpu_support || !simnic_memory_describe(segment->addr, &facts))
		return -FI_EFAULT;
	return facts.rdma_capable ? 0 : -FI_EFAULT;
}

static int check_segment(const struct simnic_ep *ep, const struct simnic_segment *segment,
			 uint64_t access)
{
	const char *addr = segment->addr;
	const struct simnic_mr *mr;

	if (maps_itself(ep->domain, segment))
		return check_mappable(ep, segment, false);
	if (!segment->desc) {
		if (ep->domain->mr_mode & FI_MR_LOCAL || simnic_memory_is_device(addr))
			return simnic_violation("missing descriptor", addr);
		return 0;
	}
	mr = simnic_mr_by_desc(ep->domain, segment->desc);
	if (!mr)
		return simnic_violation("unknown or closed descriptor", addr);
	if (!hmem_within((uintptr_t)addr, segment->len, (uintptr_t)mr->region.addr, mr->region.len))
		return simnic_violation("descriptor does not cover the buffer", addr);
	if (!(mr->access & access))
		return simnic_violation("descriptor lacks the access", addr);
	if (!simnic_mr_serves(mr, ep))
		return simnic_violation("descriptor not enabled for this endpoint", addr);
	return simnic_buffers_check_region(ep, &mr->region, addr, segment->len);
}

static bool is_injected(const struct simnic_op *op, enum simnic_role role)
{
	return op->flags & FI_INJECT && role != SIMNIC_SINK;
}

static uint64_t access_for(const struct simnic_op *op, enum simnic_role role)
{
	if (role == SIMNIC_SINK)
		return op->header.verb == SIMNIC_RECV ? FI_RECV : FI_READ;
	return op->header.verb == SIMNIC_SEND ? FI_SEND : FI_WRITE;
}

static int check_borrowed(const struct simnic_list *list, size_t unit)
{
	const struct simnic_vector *vector = &list->borrowed;

	for (size_t i = 0; i < vector->count; i++)
		if (vector->iov[i].iov_base != list->segments[i].addr ||
		    vector->iov[i].iov_len * unit != list->segments[i].len ||
		    (vector->desc && vector->desc[i] != list->segments[i].desc))
			return simnic_violation("vector changed under FI_ASYNC_IOV", vector->iov);
	return 0;
}

static int check_list(const struct simnic_op *op, enum simnic_role role)
{
	const struct simnic_list *list = &op->lists[role];
	const bool injected = is_injected(op, role);
	int ret = injected ? 0 : check_borrowed(list, op->unit);

	for (size_t i = 0; !ret && i < list->count; i++) {
		const struct simnic_segment *segment = &list->segments[i];
		const bool for_cpu = injected || (op->prefix && !i);

		if (!segment->len)
			continue;
		if (injected && simnic_profile()->maps_buffers)
			ret = check_mappable(op->ep, segment, true);
		else if (for_cpu && simnic_memory_is_device(segment->addr))
			ret = simnic_violation("device memory injected, or used as a prefix",
					       segment->addr);
		else if (!injected)
			ret = check_segment(op->ep, segment, access_for(op, role));
	}
	return ret;
}

bool simnic_buffers_on_device(const struct simnic_op *op)
{
	for (const struct simnic_list *list = op->lists; list < op->lists + SIMNIC_ROLES; list++)
		for (size_t i = 0; i < list->count; i++)
			if (list->segments[i].len &&
			    simnic_memory_is_device(list->segments[i].addr))
				return true;
	return false;
}

int simnic_buffers_check(const struct simnic_op *op)
{
	int ret = 0;

	for (enum simnic_role role = 0; !ret && role < SIMNIC_ROLES; role++)
		ret = check_list(op, role);
	return ret;
}

void simnic_buffers_mark_prefix(const struct simnic_op *op, enum simnic_role role, size_t offset)
{
	if (op->prefix && !is_injected(op, role))
		memset(op->lists[role].segments[0].addr + offset, 0xa5, op->prefix);
}

static int copy_part(const struct simnic_mr *mr, char *addr, char *bytes, size_t len, bool to_addr)
{
	struct simnic_region mapping = { .addr = addr, .len = len };
	int ret;

	if (mr || !simnic_profile()->maps_buffers || !simnic_memory_is_device(addr))
		return simnic_region_copy(mr ? &mr->region : NULL, addr, bytes, len, to_addr);
	if (!simnic_region_pin(&mapping, NULL))
		return -FI_EFAULT;
	ret = simnic_region_copy(&mapping, addr, bytes, len, to_addr);
	simnic_region_unpin(&mapping);
	return ret;
}

int simnic_buffers_copy(const struct simnic_op *op, enum simnic_role role, size_t offset,
			char *bytes, size_t len)
{
	const struct simnic_list *list = &op->lists[role];
	int ret = 0;

	for (size_t i = 0; !ret && len && i < list->count; i++) {
		const struct simnic_segment *segment = &list->segments[i];
		const size_t skipped = hmem_min(offset, segment->len);
		const size_t part = hmem_min(len, segment->len - skipped);
		const struct simnic_mr *mr = NULL;

		offset -= skipped;
		if (!part)
			continue;
		if (!is_injected(op, role))
			mr = find_mr(op->ep->domain, segment->desc);
		ret = copy_part(mr, segment->addr + skipped, bytes, part, role == SIMNIC_SINK);
		bytes += part;
		len -= part;
	}
	return ret;
}
