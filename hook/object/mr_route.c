/* SPDX-License-Identifier: BSD-2-Clause */
#include "object/mr_route.h"

#include <stdlib.h>

#include "hmem/log.h"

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
	if (request->original)
		return fi_mr_regattr(domain, request->original, request->flags, mr);
	request->mr->inner_attr = request->attr;
	return fi_mr_regattr(domain, &request->mr->inner_attr.attr, request->flags, mr);
}

/* Registers with the provider, and retries if the hook's own MRs took the key or the room. */
static int register_inner(void *data)
{
	struct request *request = data;
	struct hmem_domain *domain = request->domain;
	const uint64_t key = request->attr.attr.requested_key;
	int ret = call_provider(request);

	if (!hmem_is_lack_of_room(ret) || !domain->own_mrs.count)
		return ret;
	hmem_domain_flush(domain);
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
	request->original = NULL;
	request->mr->renamed = true;
	request->mr->object.outer.mr.key = key;
	return call_provider(request);
}

static void set_host_iface(struct request *request)
{
	request->original = NULL;
	request->attr.attr.iface = FI_HMEM_SYSTEM;
	request->attr.attr.device.reserved = 0;
	request->attr.tail.hmem_data = NULL;
	request->flags &= ~HMEM_FLAGS;
}

static int register_as_host(struct request *request)
{
	const struct hmem_support *support = &request->domain->support;

	request->mr->region_count = 0;

	/* The provider must read the iface if and only if the application thinks that it does. */
	if (support->requested != support->domain.hmem)
		set_host_iface(request);
	return register_inner(request);
}

/* Registers these segments as host memory. The hook will not use the descriptor for the device. */
static int register_in_place_of_device(struct request *request, const struct iovec *iov,
				       size_t count)
{
	struct request changed = *request;

	request->mr->region_count = 0;
	changed.attr.attr.mr_iov = iov;
	changed.attr.attr.iov_count = count;
	set_host_iface(&changed);
	return register_inner(&changed);
}

/*
 * Registers a dummy MR for device memory that will be staged. The provider registers a host byte in
 * its place, so that the handle, its key and its descriptor behave as they always do.
 */
static int register_dummy(struct request *request)
{
	static char dummy;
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
			iov[i] = (struct iovec){ &dummy, sizeof(dummy) };
			next++;
		}
	}
	ret = register_in_place_of_device(request, iov, attr->iov_count);
	free(iov);
	return ret;
}

static bool uses_addresses(const struct hmem_domain *domain)
{
	return domain->mr_mode & (FI_MR_VIRT_ADDR | HMEM_FI_MR_BASIC);
}

/*
 * Makes a region that holds the key, and that no access by a peer can lie within. Where peers use
 * virtual addresses any host byte will do, and the providers that do so cannot register an empty
 * range. Where they use offsets, only an empty range is safe.
 */
static int register_unreachable(struct request *request, char *byte)
{
	return register_in_place_of_device(
		request, &(struct iovec){ byte, uses_addresses(request->domain) }, 1);
}

/* Some libraries register every buffer for remote access, also those that no peer will access. */
static bool is_initiator_only(const struct hmem_domain *domain)
{
	return domain->settings.initiator_only ||
	       (domain->caps & (FI_RMA | FI_ATOMIC) && !hmem_caps_allow_target(domain->caps));
}

/* Each has a byte of its own, as a provider's cache would otherwise give them all one key. */
static int register_served(struct request *request)
{
	struct hmem_domain *domain = request->domain;
	struct mr *mr = request->mr;
	const struct hmem_served_attr served = { &request->attr.attr, mr->regions,
						 request->device_count, &mr->stand_in };
	int ret = register_unreachable(request, &mr->stand_in_byte);

	if (ret)
		return ret;
	mr->stand_in = (struct fi_rma_iov){ .addr = uses_addresses(domain) ?
							    (uintptr_t)&mr->stand_in_byte :
							    0,
					    .key = mr->object.inner.mr->key };
	ret = domain->peer_ops->mr_open(domain->peer, &served, &mr->served,
					&mr->object.outer.mr.key);
	mr->renamed = !ret;
	if (!ret || (ret == -FI_EOPNOTSUPP && is_initiator_only(domain)))
		return 0;
	hmem_fabric_discard(hmem_domain_fabric(domain), mr->object.inner.fid);
	return ret;
}

/*
 * With a peer-memory module, the NIC can be a target although libfabric knows no GPU. The provider
 * then takes the memory for the host's, and its cache never hears that an allocation was freed.
 */
static int register_for_nic_alone(struct request *request)
{
	const struct fi_mr_attr *attr = &request->attr.attr;

	hmem_domain_note_closed_mr(request->domain);
	hmem_domain_purge_closed_mrs(request->domain);
	request->mr->hides_iface = true;
	return register_in_place_of_device(request, attr->mr_iov, attr->iov_count);
}

static int register_for_staging(struct request *request, enum fi_hook_hmem_reason reason)
{
	const struct fi_mr_attr *attr = &request->attr.attr;
	struct hmem_domain *domain = request->domain;
	const bool remote = wants_remote_access(request);
	static char elsewhere;
	int ret;

	if (request->managed)
		return register_in_place_of_device(request, attr->mr_iov, attr->iov_count);

	if (remote && !is_initiator_only(domain) &&
	    hmem_has_quirk(domain->quirks, HMEM_QUIRK_NIC_SERVES_RMA) &&
	    !register_for_nic_alone(request))
		return 0;
	if (remote && !domain->peer && !is_initiator_only(domain))
		return HMEM_REFUSE(
			FI_EOPNOTSUPP,
			"cannot register device memory for remote access: %s, and a "
			"peer's reads and writes cannot be staged without its hook's help (%s); "
			"make a host buffer the target, or set " HMEM_SETTING_PREFIX
			"INITIATOR_ONLY=1 if no peer accesses it",
			hmem_reason_text(reason), domain->peer_off_reason);
	if (request->memory.runtime == HMEM_CUDA && domain->forbids_cuda_calls)
		return HMEM_REFUSE(
			FI_EOPNOTSUPP,
			"cannot register device memory: %s, and FI_OPT_CUDA_API_PERMITTED "
			"forbids the calls that would stage it",
			hmem_reason_text(reason));
	ret = hmem_fallback_allow(domain, reason);
	if (ret)
		return ret;
	if (request->memory.runtime == HMEM_CUDA)
		domain->has_cuda_dummy_mrs = true;
	if (!remote)
		return register_dummy(request);
	return domain->peer ? register_served(request) : register_unreachable(request, &elsewhere);
}

/* Returns whether the error is about the request, so that host memory would have met it too. */
static bool is_callers_fault(int error)
{
	return error == -FI_ENOKEY || error == -FI_EKEYREJECTED || error == -FI_EBADFLAGS ||
	       error == -FI_EAGAIN;
}

/* Registers the memory under the iface that the application did not name. */
static int register_with_iface(void *data)
{
	struct request changed = *(const struct request *)data;
	const int ret = hmem_check_exportable(changed.domain, &changed.memory, changed.addr,
					      changed.mr->regions[0].len);

	changed.form = FORM_REGATTR;
	changed.original = NULL;
	changed.flags &= ~HMEM_FLAGS;
	hmem_describe_device(&changed.memory, &changed.attr.attr);
	return ret ? ret : register_inner(&changed);
}

/* A peer would use the key that the application asked for, and reach nothing or the wrong bytes. */
static int check_key(const struct request *request)
{
	struct hmem_domain *domain = request->domain;
	struct fid_mr *mr = request->mr->object.inner.mr;

	if (!hmem_has_quirk(domain->quirks, HMEM_QUIRK_SHARES_CACHED_MRS) ||
	    !wants_remote_access(request) || domain->mr_mode & FI_MR_PROV_KEY ||
	    !domain->counters.registrations || mr->key == request->attr.attr.requested_key)
		return 0;
	hmem_fabric_discard(hmem_domain_fabric(domain), &mr->fid);
	return HMEM_REFUSE(FI_ENOKEY,
			   "the provider has cached this memory under another key; register it "
			   "for remote access before it is first transferred");
}

/* Returns why the provider must not get the memory under its iface, or FI_HOOK_HMEM_NO_REASON. */
static enum fi_hook_hmem_reason find_fallback_reason(const struct request *request, bool named)
{
	const enum fi_hook_hmem_reason reason =
		hmem_fallback_reason(request->domain, &request->memory);

	/* An application that names the iface gets the provider's own answer first. */
	if (named && reason != FI_HOOK_HMEM_MODE_STAGE)
		return FI_HOOK_HMEM_NO_REASON;

	/*
	 * DESC_IGNORED and SHARED_MRS concern only local buffers. The target of an RMA is found by
	 * its key, and not by its descriptor.
	 */
	if (reason && !(wants_remote_access(request) && request->domain->support.domain.hmem &&
			(reason == FI_HOOK_HMEM_DESC_IGNORED || reason == FI_HOOK_HMEM_SHARED_MRS)))
		return reason;
	return request->uniform ? FI_HOOK_HMEM_NO_REASON : FI_HOOK_HMEM_MIXED_VECTOR;
}

/* Returns whether the failure is final, because staging cannot give peers access instead. */
static bool has_no_fallback(const struct request *request, int error)
{
	return wants_remote_access(request) && error != -FI_ENOSYS && error != -FI_EOPNOTSUPP &&
	       !request->managed && !is_initiator_only(request->domain);
}

static int register_device(struct request *request)
{
	struct hmem_domain *domain = request->domain;
	const struct hmem_support *support = &request->domain->support;
	const bool named = support->requested && support->domain.hmem && request->attr.attr.iface;
	const enum fi_hook_hmem_reason reason = find_fallback_reason(request, named);
	int ret;

	if (reason)
		return register_for_staging(request, reason);
	/* A peer's access will not pass through the hook, so earlier copies must land now. */
	if (!named)
		hmem_device_sync(&request->memory, request->addr);
	ret = hmem_device_run(&request->memory, named ? register_inner : register_with_iface,
			      request);
	if (!ret && !named &&
	    hmem_fallback_reason(domain, &request->memory) == FI_HOOK_HMEM_DESC_IGNORED)
		request->mr->region_count = 0; /* It is then staged when it is a local buffer. */
	if (!ret)
		return check_key(request);
	if (is_callers_fault(ret) || has_no_fallback(request, ret))
		return ret;
	return register_for_staging(request,
				    hmem_fallback_for_error(domain, &request->memory, ret));
}

static int classify_segment(struct request *request, const struct iovec *segment)
{
	const bool named = request->domain->support.requested && request->attr.attr.iface;
	const uintptr_t addr = (uintptr_t)segment->iov_base;
	struct hmem_memory memory;
	bool fits;

	if (!segment->iov_len ||
	    !hmem_device_query(request->domain->settings.runtimes, segment->iov_base, &memory)) {
		request->uniform = request->uniform && !segment->iov_len;
		return 0;
	}
	/* GPU-aware programs round their registrations out to whole pages, which is legal. */
	fits = hmem_within(addr, segment->iov_len, memory.base, memory.size);
	if (!fits && (!named || memory.flags & HMEM_MEMORY_UNKNOWN)) {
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

	if (request->domain->support.requested && !request->domain->support.domain.hmem)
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
	if (dmabuf || (request->domain->support.requested && attr->iface > FI_HMEM_ZE))
		return register_opaque(request, dmabuf);
	request->uniform = request->managed = true;
	for (size_t i = 0; i < attr->iov_count; i++) {
		const int ret = classify_segment(request, &attr->mr_iov[i]);

		if (ret)
			return ret;
	}
	return request->device_count ? register_device(request) : register_as_host(request);
}
