/* SPDX-License-Identifier: BSD-2-Clause */
#include "object/mr_route.h"

#include <stdlib.h>

#include "hmem/log.h"
#include "peer/peer.h"

#define HMEM_FLAGS (FI_HMEM_DEVICE_ONLY | FI_HMEM_HOST_ALLOC)

static int call_provider(const struct request *request)
{
	struct fid_domain *domain = request->domain->object.inner.domain;
	const struct fi_mr_attr *attr = &request->attr.attr;
	struct fid_mr **mr = &request->mr->object.inner.mr;

	if (request->form == FORM_REG)
		return fi_mr_reg(domain, attr->mr_iov->iov_base, attr->mr_iov->iov_len,
				 attr->access, attr->offset, attr->requested_key, request->flags,
				 mr, attr->context);
	if (request->form == FORM_REGV)
		return fi_mr_regv(domain, attr->mr_iov, attr->iov_count, attr->access, attr->offset,
				  attr->requested_key, request->flags, mr, attr->context);
	return fi_mr_regattr(domain, attr, request->flags, mr);
}

/* Our registrations must not cost the application its key or its room. */
static int register_inner(void *data)
{
	struct request *request = data;
	struct hmem_domain *domain = request->domain;
	const uint64_t key = request->attr.attr.requested_key;
	int ret = call_provider(request);

	if (!hmem_is_lack_of_room(ret) || !domain->own_mr_count)
		return ret;
	hmem_engine_flush(&domain->engine);
	ret = call_provider(request);
	if (ret != -FI_ENOKEY || !hmem_domain_uses_key(domain, key))
		return ret;
	if (wants_remote_access(request))
		return HMEM_REFUSE(
			FI_EAGAIN,
			"key %#llx is held for a transfer in flight; retry when it completes",
			(unsigned long long)key);

	/* No peer will use this key, so nobody can tell if the provider has another. */
	request->attr.attr.requested_key = hmem_domain_next_key(domain);
	request->mr->renamed = true;
	request->mr->object.outer.mr.key = key;
	return call_provider(request);
}

static void set_host_iface(struct request *request)
{
	request->attr.attr.iface = FI_HMEM_SYSTEM;
	request->attr.attr.device.reserved = 0;
	request->attr.tail.hmem_data = NULL;
	request->flags &= ~HMEM_FLAGS;
}

static int register_as_host(struct request *request)
{
	const struct hmem_terms *terms = &request->domain->terms;

	request->mr->region_count = 0;

	/* The provider must read the iface if and only if the application thinks that it does. */
	if (terms->asked != terms->enabled)
		set_host_iface(request);
	return register_inner(request);
}

/*
 * For device memory that will be staged. The provider registers a host byte in its place, so that
 * the handle, its key and its descriptor behave as they always do.
 */
static int register_stand_in(struct request *request)
{
	static char stand_in;
	const struct fi_mr_attr *attr = &request->attr.attr;
	struct iovec *iov = calloc(attr->iov_count, sizeof(*iov));
	const struct hmem_region *device = request->mr->regions;
	int ret;

	if (!iov)
		return -FI_ENOMEM;
	for (size_t i = 0, next = 0; i < attr->iov_count; i++) {
		iov[i] = attr->mr_iov[i];
		if (next < request->device_count &&
		    device[next].start == (uintptr_t)iov[i].iov_base) {
			iov[i] = (struct iovec){ &stand_in, sizeof(stand_in) };
			next++;
		}
	}
	request->attr.attr.mr_iov = iov;
	request->mr->region_count = 0;
	set_host_iface(request);
	ret = register_inner(request);
	free(iov);
	return ret;
}

/* An empty region holds the key, and fails the accesses of a peer that does not cooperate. */
static int register_served(struct request *request)
{
	static char nothing;
	const struct fi_mr_attr attr = request->attr.attr;
	const struct iovec empty = { &nothing, 0 };
	struct mr *mr = request->mr;
	int ret;

	if (attr.auth_key_size)
		return HMEM_REFUSE(FI_EOPNOTSUPP, "a served device region cannot have an auth_key");
	request->attr.attr.mr_iov = &empty;
	request->attr.attr.iov_count = 1;
	mr->region_count = 0;
	set_host_iface(request);
	ret = register_inner(request);
	request->attr.attr.mr_iov = NULL;
	if (ret)
		return ret;
	ret = hmem_peer_serve(request->domain->agent, &attr, mr->regions, request->device_count,
			      &mr->served);
	if (ret)
		hmem_fabric_discard(hmem_domain_fabric(request->domain), mr->object.inner.fid);
	return ret;
}

static int register_for_staging(struct request *request, enum fi_hook_hmem_reason reason)
{
	int ret;

	if (request->managed) {
		request->mr->region_count = 0;
		set_host_iface(request);
		return register_inner(request);
	}
	if (wants_remote_access(request) && !request->domain->agent)
		return HMEM_REFUSE(
			FI_EOPNOTSUPP,
			"cannot register device memory for remote access: %s, and a "
			"peer's reads and writes cannot be staged without its hook's help (%s); "
			"register it for local access only, or make a host buffer the target",
			hmem_reason_text(reason), request->domain->peer_obstacle);
	if (request->memory.runtime == HMEM_CUDA && request->domain->forbids_cuda_calls)
		return HMEM_REFUSE(
			FI_EOPNOTSUPP,
			"cannot register device memory: %s, and FI_OPT_CUDA_API_PERMITTED "
			"forbids the calls that would stage it",
			hmem_reason_text(reason));
	ret = hmem_engine_allow_staging(&request->domain->engine, reason);
	if (!ret && request->memory.runtime == HMEM_CUDA)
		request->domain->has_cuda_stand_ins = true;
	if (ret)
		return ret;
	return wants_remote_access(request) ? register_served(request) : register_stand_in(request);
}

/* Failures that are about the request, and that host memory would have met as well. */
static bool is_callers_fault(int error)
{
	return error == -FI_ENOKEY || error == -FI_EKEYREJECTED || error == -FI_EBADFLAGS ||
	       error == -FI_EAGAIN;
}

static int register_device(struct request *request)
{
	struct hmem_engine *engine = &request->domain->engine;
	const struct hmem_terms *terms = &request->domain->terms;
	enum fi_hook_hmem_reason reason = hmem_engine_obstacle(engine, &request->memory);
	const bool named = terms->asked && terms->enabled && request->attr.attr.iface;
	int ret;

	/* An application that names the iface gets the provider's own answer first. */
	if (named && reason != FI_HOOK_HMEM_MODE_STAGE)
		reason = FI_HOOK_HMEM_NO_REASON;
	else if (!reason && !request->uniform)
		reason = FI_HOOK_HMEM_MIXED_VECTOR;
	if (reason)
		return register_for_staging(request, reason);

	if (!named) {
		request->form = FORM_REGATTR;
		request->flags = (request->flags & ~HMEM_FLAGS) |
				 hmem_describe_device(&request->memory, &request->attr.attr);
		hmem_device_order(&request->memory, request->addr);
	}
	ret = hmem_device_run(&request->memory, register_inner, request);
	if (!ret || is_callers_fault(ret) ||
	    (wants_remote_access(request) && ret != -FI_ENOSYS && !request->managed))
		return ret;
	return register_for_staging(request, hmem_engine_explain(engine, &request->memory, ret));
}

static int classify_segment(struct request *request, const struct iovec *segment)
{
	const struct hmem_terms *terms = &request->domain->terms;
	const uintptr_t addr = (uintptr_t)segment->iov_base;
	struct hmem_memory memory;
	bool fits;

	if (!segment->iov_len || !hmem_device_query(request->domain->engine.settings.runtimes,
						    segment->iov_base, &memory)) {
		request->uniform = request->uniform && !segment->iov_len;
		return 0;
	}
	/* GPU-aware programs round their registrations out to whole pages, which is legal. */
	fits = hmem_within(addr, segment->iov_len, memory.base, memory.size);
	if (!fits &&
	    (!(terms->asked && request->attr.attr.iface) || memory.flags & HMEM_MEMORY_UNKNOWN)) {
		const int ret = hmem_device_check_bounds(&memory, addr, segment->iov_len);

		if (ret)
			return ret;
	}
	if (!request->device_count) {
		request->memory = memory;
		request->addr = addr;
	}
	request->uniform = request->uniform && memory.runtime == request->memory.runtime &&
			   memory.device == request->memory.device;
	request->managed = request->managed && memory.flags & HMEM_MEMORY_MANAGED;
	request->mr->regions[request->device_count++] = (struct hmem_region){
		.start = addr,
		.len = segment->iov_len,
		.id = memory.id,
		.has_id = fits && !(memory.flags & (HMEM_MEMORY_MAPPED | HMEM_MEMORY_ANONYMOUS)),
	};
	request->mr->region_count = request->device_count;
	return 0;
}

/* The application has described the memory in a way that only the provider can act on. */
static int register_opaque(struct request *request, bool dmabuf)
{
	const struct hmem_fi_mr_dmabuf *parts = (const void *)request->attr.attr.mr_iov;

	if (request->domain->terms.asked && !request->domain->terms.enabled)
		return HMEM_REFUSE(FI_EOPNOTSUPP,
				   "the provider does not offer FI_HMEM, so it cannot register %s",
				   dmabuf ? "a dma-buf; register the address instead" :
					    "this iface");
	for (size_t i = 0; dmabuf && i < request->attr.attr.iov_count; i++)
		request->mr->regions[request->mr->region_count++] = (struct hmem_region){
			.start = (uintptr_t)parts[i].base_addr + parts[i].offset,
			.len = parts[i].len,
		};
	return register_inner(request);
}

int hmem_mr_route(struct request *request)
{
	const struct fi_mr_attr *attr = &request->attr.attr;
	const bool dmabuf = request->form == FORM_REGATTR && request->flags & HMEM_FI_MR_DMABUF &&
			    request->domain->api_version >= FI_VERSION(1, 20);

	if (!attr->mr_iov)
		return register_as_host(request);
	if (dmabuf || (request->domain->terms.asked && attr->iface > FI_HMEM_ZE))
		return register_opaque(request, dmabuf);
	request->uniform = request->managed = true;
	for (size_t i = 0; i < attr->iov_count; i++) {
		const int ret = classify_segment(request, &attr->mr_iov[i]);

		if (ret)
			return ret;
	}
	return request->device_count ? register_device(request) : register_as_host(request);
}
