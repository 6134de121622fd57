/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory registration. */
#include <stdlib.h>
#include <string.h>

#include "nic.h"

/* Descriptors are numbers that are never reused, and that fault if anyone follows them. */
#define FIRST_DESCRIPTOR ((uintptr_t)0xdec5 << (8 * sizeof(uintptr_t) - 16))
#define JUNK_HANDLE ((struct fid_mr *)0xbad0)

static int compare_descs(const struct simnic_mr *a, const struct simnic_mr *b)
{
	return hmem_compare((uintptr_t)a->fid.mem_desc, (uintptr_t)b->fid.mem_desc);
}

static int compare_keys(const struct simnic_mr *a, const struct simnic_mr *b)
{
	if (a->domain != b->domain)
		return hmem_compare((uintptr_t)a->domain, (uintptr_t)b->domain);
	return (a->fid.key > b->fid.key) - (a->fid.key < b->fid.key);
}

static RB_HEAD(desc_tree, simnic_mr) descs;
static RB_HEAD(key_tree, simnic_mr) keys;
HMEM_TREE(desc_tree, simnic_mr, by_desc, compare_descs)
HMEM_TREE(key_tree, simnic_mr, by_key, compare_keys)

struct simnic_mr *simnic_mr_by_desc(const struct simnic_domain *domain, void *desc)
{
	struct simnic_mr wanted = { .fid.mem_desc = desc };
	struct simnic_mr *mr = RB_FIND(desc_tree, &descs, &wanted);

	return mr && mr->domain == domain ? mr : NULL;
}

struct simnic_mr *simnic_mr_by_key(struct simnic_domain *domain, uint64_t key)
{
	struct simnic_mr wanted = { .fid.key = key, .domain = domain };

	return RB_FIND(key_tree, &keys, &wanted);
}

bool simnic_mr_serves(const struct simnic_mr *mr, const struct simnic_ep *ep)
{
	return !(mr->domain->mr_mode & FI_MR_ENDPOINT) || (mr->ep == ep && mr->enabled);
}

int simnic_mr_unbind_all(struct simnic_ep *ep)
{
	struct simnic_mr *mr;

	if (!ep->bound_mrs)
		return 0;
	if (!simnic_switches()->mr_outlives_ep)
		return -FI_EBUSY;
	RB_FOREACH(mr, desc_tree, &descs)
		if (mr->ep == ep)
			mr->ep = NULL;
	return 0;
}

static void destroy(struct simnic_mr *mr)
{
	if (mr->region.on_device)
		simnic_state()->pinned_bytes -= (int64_t)mr->region.len;
	simnic_region_unpin(&mr->region);
	RB_REMOVE(desc_tree, &descs, mr);
	RB_REMOVE(key_tree, &keys, mr);
	free(mr);
}

static int retire(struct simnic_mr *mr)
{
	if (mr->ep && simnic_switches()->mr_outlives_ep)
		return -FI_EBUSY;
	simnic_state()->open_mrs--;
	mr->domain->users--;
	if (--mr->handles)
		return 0;
	if (mr->ep)
		mr->ep->bound_mrs--;
	if (mr->cntr)
		mr->cntr->users--;
	mr->ep = NULL;
	mr->cntr = NULL;
	if (!mr->cached)
		destroy(mr);
	return 0;
}

static void hand_out(struct simnic_mr *mr)
{
	mr->handles++;
	mr->domain->users++;
	simnic_state()->open_mrs++;
}

static bool is_current(const struct simnic_mr *mr)
{
	return simnic_region_is_current(&mr->region, mr->region.addr, mr->region.len);
}

/* A real cache hears of each free from its memory monitor. This one looks when it is searched. */
static void drop_idle(const struct simnic_domain *domain, bool only_stale)
{
	struct simnic_mr *mr;
	struct simnic_mr *next;

	RB_FOREACH_SAFE(mr, desc_tree, &descs, next)
		if (mr->domain == domain && !mr->handles && !(only_stale && is_current(mr)))
			destroy(mr);
}

void simnic_mr_drop_cached(const struct simnic_domain *domain)
{
	simnic_lock();
	drop_idle(domain, false);
	simnic_unlock();
}

static bool uses_cache(const struct simnic_registration *asked)
{
	const uint32_t from = simnic_profile()->shares_mrs_from;
	struct simnic_facts facts;

	return from && fi_version() >= from && !(asked->flags & HMEM_FI_MR_DMABUF) &&
	       simnic_memory_describe(asked->addr, &facts) && facts.iface != FI_HMEM_ZE;
}

static struct simnic_mr *find_cached(const struct simnic_domain *domain,
				     const struct simnic_registration *asked)
{
	struct simnic_mr *mr;

	drop_idle(domain, true);
	RB_FOREACH(mr, desc_tree, &descs)
		if (mr->domain == domain && mr->cached && is_current(mr) &&
		    hmem_within((uintptr_t)asked->addr, asked->len, (uintptr_t)mr->region.addr,
				mr->region.len))
			return mr;
	return NULL;
}

static int mr_close(struct fid *fid)
{
	int ret;

	simnic_lock();
	ret = retire((struct simnic_mr *)fid);
	simnic_unlock();
	return ret;
}

static int mr_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct simnic_mr *mr = (struct simnic_mr *)fid;
	struct simnic_cntr *cntr = simnic_as_cntr(other);
	struct simnic_ep *ep = simnic_as_ep(other);
	int ret = 0;

	simnic_lock();
	if (cntr && !mr->cntr) {
		mr->cntr = cntr;
		cntr->users++;
	} else if (!ep || ep->domain != mr->domain || mr->ep || mr->enabled) {
		ret = -FI_EINVAL;
	} else if (mr->domain->mr_mode & FI_MR_ENDPOINT) {
		mr->ep = ep;
		ep->bound_mrs++;
	}
	simnic_unlock();
	return ret;
}

static int mr_control(struct fid *fid, int command, void *arg)
{
	struct simnic_mr *mr = (struct simnic_mr *)fid;
	int ret = command == FI_ENABLE ? simnic_enter(SIMNIC_REGISTER) : -FI_ENOSYS;

	if (ret)
		return ret;
	simnic_lock();
	if (mr->domain->mr_mode & FI_MR_ENDPOINT && !mr->ep)
		ret = -FI_EOPBADSTATE;
	else
		mr->enabled = true;
	simnic_unlock();
	return ret;
}

static struct fi_ops fid_ops = SIMNIC_FID_OPS(mr_close, mr_bind, mr_control);

static int choose_key(struct simnic_mr *mr, uint64_t requested)
{
	enum {
		MOST_TRIES = 1 << 16 /* enough to visit every key of two bytes */
	};
	const uint64_t widest = UINT64_MAX >> (64 - 8 * simnic_key_size());
	static uint64_t issued;

	if (!(mr->domain->mr_mode & FI_MR_PROV_KEY)) {
		mr->fid.key = requested;
		if (requested > widest)
			return -FI_EKEYREJECTED;
		return simnic_mr_by_key(mr->domain, requested) ? -FI_ENOKEY : 0;
	}
	for (int i = 0; i < MOST_TRIES; i++) {
		/* An odd factor scatters the keys, so that none can be guessed by counting. */
		mr->fid.key = ++issued * 0x9e3779b97f4a7c15ULL & widest;
		if (!simnic_mr_by_key(mr->domain, mr->fid.key))
			return 0;
	}
	return -FI_ENOSPC;
}

/* Each mapping has its own flag, and none is smaller than a step. */
static bool is_rdma_capable(const struct simnic_registration *asked)
{
	const size_t step = 64 * HMEM_KIB;
	const uintptr_t end = (uintptr_t)asked->addr + asked->len;
	struct simnic_facts facts;

	for (uintptr_t at = (uintptr_t)asked->addr; at < end; at = hmem_align_down(at, step) + step)
		if (!simnic_memory_describe((const void *)at, &facts) || !facts.rdma_capable)
			return false;
	return true;
}

/* Whether the memory is what the caller says it is, and of a kind that a NIC can reach. */
static int check_claim(const struct simnic_registration *asked, int device)
{
	struct simnic_facts facts;

	if (!simnic_memory_describe(asked->addr, &facts))
		return -FI_EFAULT;
	if (facts.lacks_context) {
		simnic_state()->last_registration.lacked_context = true;
		simnic_state()->contextless_registrations++;
	}
	if ((int)facts.iface != asked->iface)
		return simnic_violation("registered under the wrong iface", asked->addr);
	if (facts.device >= 0 && facts.device != device)
		return simnic_violation("registered under the wrong device", asked->addr);
	if (facts.managed && asked->flags & FI_HMEM_DEVICE_ONLY)
		return simnic_violation("FI_HMEM_DEVICE_ONLY on managed memory", asked->addr);
	return is_rdma_capable(asked) ? 0 : -FI_EFAULT;
}

/* For the profiles that go by the address, and not by what the caller says of it. */
static int check_address(const struct simnic_registration *asked)
{
	return !simnic_switches()->no_gpu_support && is_rdma_capable(asked) ? 0 : -FI_EFAULT;
}

static int pin(struct simnic_mr *mr, const struct simnic_registration *asked,
	       const struct fi_mr_attr *attr)
{
	const struct simnic_switches *switches = simnic_switches();
	const struct simnic_profile *profile = simnic_profile();
	const void *dmabuf =
		asked->flags & HMEM_FI_MR_DMABUF && !profile->ignores_dmabuf ? attr->mr_iov : NULL;
	int ret;

	/* Without FI_HMEM the iface is ignored, and device memory fails only when it is used. */
	if (!mr->domain->hmem)
		return 0;
	if (profile->ignores_iface && !simnic_memory_is_device(asked->addr))
		return 0;
	if (!profile->ignores_iface && asked->iface == FI_HMEM_SYSTEM)
		return asked->len && simnic_memory_is_device(asked->addr) ?
			       simnic_violation("device memory registered as host", asked->addr) :
			       0;
	ret = profile->ignores_iface ? check_address(asked) : check_claim(asked, attr->device.cuda);
	if (ret)
		return ret;
	if (switches->dmabuf_only && !dmabuf)
		return -FI_EFAULT;
	if (switches->pin_budget && !hmem_within((uintptr_t)simnic_state()->pinned_bytes,
						 asked->len, 0, switches->pin_budget))
		return -FI_ENOMEM;
	return simnic_region_pin(&mr->region, dmabuf) ? 0 : -FI_EFAULT;
}

static void publish(struct simnic_mr *mr)
{
	static uintptr_t issued;
	struct simnic_state *state = simnic_state();

	mr->fid.mem_desc = (void *)(FIRST_DESCRIPTOR + 8 * ++issued);
	RB_INSERT(desc_tree, &descs, mr);
	RB_INSERT(key_tree, &keys, mr);
	if (mr->access & HMEM_FI_REMOTE_ACCESS)
		state->remote_registrations++;
	if (mr->region.on_device) {
		state->device_registrations++;
		state->pinned_bytes += (int64_t)mr->region.len;
	} else {
		state->host_registrations++;
	}
}

static struct simnic_registration summarise(const struct fi_mr_attr *attr, uint64_t flags)
{
	const struct hmem_fi_mr_dmabuf *dmabuf = (const void *)attr->mr_iov;
	struct simnic_registration asked = { .access = attr->access,
					     .key = attr->requested_key,
					     .flags = flags,
					     .iface = (int)attr->iface,
					     .device = attr->device.reserved };

	if (attr->iov_count && flags & HMEM_FI_MR_DMABUF) {
		asked.addr = (const void *)((uintptr_t)dmabuf->base_addr + dmabuf->offset);
		asked.len = dmabuf->len;
	} else if (attr->iov_count) {
		asked.addr = attr->mr_iov->iov_base;
		asked.len = attr->mr_iov->iov_len;
	}
	return asked;
}

static void record(const struct simnic_registration *asked)
{
	struct simnic_state *state = simnic_state();
	struct simnic_facts facts;

	state->last_registration = *asked;
	state->dmabuf_registrations += !!(asked->flags & HMEM_FI_MR_DMABUF);
	if (asked->iface != FI_HMEM_SYSTEM && !simnic_memory_is_device(asked->addr) &&
	    !simnic_memory_describe(asked->addr, &facts))
		state->mislabelled_registrations++;
}

static int check_arguments(const struct simnic_domain *domain,
			   const struct simnic_registration *asked, size_t iov_count)
{
	if (iov_count != 1 ||
	    (simnic_profile()->refuses_device_only && asked->flags & FI_HMEM_DEVICE_ONLY))
		return -FI_EINVAL;
	if (simnic_profile()->ignores_iface)
		return 0;
	if ((unsigned)asked->iface > FI_HMEM_ZE)
		return domain->hmem ? -FI_ENOSYS : 0;
	return simnic_switches()->deaf_ifaces & 1U << asked->iface ? -FI_ENOSYS : 0;
}

static int establish(struct simnic_mr *mr, const struct simnic_registration *asked,
		     const struct fi_mr_attr *attr)
{
	int ret;

	mr->fid.fid = (struct fid){ FI_CLASS_MR, attr->context, &fid_ops };
	mr->region = (struct simnic_region){ .addr = (char *)asked->addr, .len = asked->len };
	mr->access = asked->access;
	ret = choose_key(mr, asked->key);
	if (!ret)
		ret = pin(mr, asked, attr);
	if (ret)
		return ret;
	mr->cached = mr->region.on_device && uses_cache(asked);
	if (mr->cached)
		mr->access = FI_SEND | FI_RECV | FI_READ | FI_WRITE | HMEM_FI_REMOTE_ACCESS;
	publish(mr);
	return 0;
}

static int obtain(struct simnic_domain *domain, const struct simnic_registration *asked,
		  const struct fi_mr_attr *attr, struct fid_mr **result)
{
	struct simnic_mr *mr = uses_cache(asked) ? find_cached(domain, asked) : NULL;
	int ret = 0;

	if (mr) {
		simnic_state()->shared_registrations++;
	} else {
		mr = calloc(1, sizeof(*mr));
		if (!mr)
			return -FI_ENOMEM;
		mr->domain = domain;
		ret = establish(mr, asked, attr);
	}
	if (ret) {
		free(mr);
		return ret;
	}
	hand_out(mr);
	*result = &mr->fid;
	return 0;
}

static int register_memory(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
			   struct fid_mr **result)
{
	struct simnic_domain *domain = (struct simnic_domain *)fid;
	int ret = simnic_enter(SIMNIC_REGISTER);
	struct simnic_registration asked;

	*result = JUNK_HANDLE;
	if (flags & HMEM_FI_MR_DMABUF && domain->api_version < FI_VERSION(1, 20))
		return -FI_EBADFLAGS;
	asked = summarise(attr, flags);
	simnic_lock();
	record(&asked);
	if (!ret)
		ret = check_arguments(domain, &asked, attr->iov_count);
	if (!ret)
		ret = obtain(domain, &asked, attr, result);
	simnic_unlock();
	return ret;
}

static int mr_regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
		      struct fid_mr **result)
{
	union hmem_mr_attr whole = HMEM_EMPTY_MR_ATTR;
	const struct simnic_domain *domain = (struct simnic_domain *)fid;
	const size_t least = domain->hmem ? offsetof(union hmem_mr_attr, tail.hmem_data) : 0;

	memcpy(&whole, attr, hmem_max(least, hmem_mr_attr_size(domain->api_version)));
	return register_memory(fid, &whole.attr, flags, result);
}

static int mr_regv(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
		   uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **result,
		   void *context)
{
	const struct fi_mr_attr attr = { .mr_iov = iov,
					 .iov_count = count,
					 .access = access,
					 .requested_key = key,
					 .context = context };

	if (flags & HMEM_FI_MR_DMABUF)
		return -FI_EBADFLAGS;
	return register_memory(fid, &attr, flags, result);
}

static int mr_reg(struct fid *fid, const void *buf, size_t len, uint64_t access, uint64_t offset,
		  uint64_t key, uint64_t flags, struct fid_mr **result, void *context)
{
	const struct iovec iov = { (void *)buf, len };

	return mr_regv(fid, &iov, 1, access, offset, key, flags, result, context);
}

struct fi_ops_mr simnic_mr_ops = {
	.size = sizeof(simnic_mr_ops),
	.reg = mr_reg,
	.regv = mr_regv,
	.regattr = mr_regattr,
};
