/* SPDX-License-Identifier: BSD-2-Clause */
#include "xfer/mr_ctx.h"

#include <stdlib.h>

#include "hmem/compat.h"
#include "xfer/domain.h"

/* Programs count their keys up from 0 or down from the top, or use addresses. */
#define FIRST_KEY 0xe5c3a1f7d9b8e6d2ULL

enum {
	MAX_KEY_TRIES = 256
};

struct hmem_own_mr {
	struct fid_mr *mr; /* This is NULL once the MR has been revoked. */
	const struct hmem_mr_ctx *mr_ctx;
	uint64_t key;
	bool is_device;
	bool stuck; /* The provider would not close it while its endpoint was open. */
	LIST_ENTRY(hmem_own_mr) link;
};

struct attempt {
	struct hmem_mr_ctx *mr_ctx;
	const struct hmem_memory *memory;
	uintptr_t addr;
	size_t len;
	struct hmem_own_mr *own;
};

/* FI_HMEM_DEVICE_ONLY is never set: see HMEM_QUIRK_DEVICE_ONLY_FAILS. */
void hmem_describe_device(const struct hmem_memory *memory, struct fi_mr_attr *attr)
{
	attr->iface = hmem_device_iface(memory->runtime);
	attr->device.reserved = 0;
	attr->device.cuda = memory->device; /* every vendor's member is this int */
}

int hmem_check_exportable(const struct hmem_domain *domain, const struct hmem_memory *memory,
			  uintptr_t addr, size_t len)
{
	struct hmem_dmabuf dmabuf;
	int ret;

	if (!hmem_has_quirk(domain->quirks, HMEM_QUIRK_GIVES_UP_DMABUF) ||
	    hmem_device_is_plain(memory))
		return 0;
	ret = hmem_device_open_dmabuf(memory, addr, len, &dmabuf);
	if (!ret)
		hmem_device_close_dmabuf(memory, &dmabuf);
	/* Where the driver exports nothing at all, the provider has nothing to give up. */
	return ret && ret != -FI_ENOSYS ? -FI_EOPNOTSUPP : 0;
}

uint64_t hmem_domain_next_key(struct hmem_domain *domain)
{
	const size_t bytes = domain->mr_key_size;
	const unsigned unused_bits =
		bytes && bytes < sizeof(uint64_t) ? 64 - 8 * (unsigned)bytes : 0;

	return ((FIRST_KEY >> unused_bits) - domain->own_mrs.keys_issued++) &
	       (UINT64_MAX >> unused_bits);
}

bool hmem_domain_uses_key(struct hmem_domain *domain, uint64_t key)
{
	const struct hmem_own_mr *own;

	pthread_mutex_lock(&domain->own_mrs.lock);
	LIST_FOREACH(own, &domain->own_mrs.list, link)
		if (own->key == key)
			break;
	pthread_mutex_unlock(&domain->own_mrs.lock);
	return own != NULL;
}

static int register_with_free_key(const struct attempt *attempt, union hmem_mr_attr *attr,
				  uint64_t flags)
{
	struct hmem_domain *domain = attempt->mr_ctx->domain;
	/* Under FI_ATOMIC, rxm refuses a key that verbs' cache gives out again, but only once. */
	const int tries = domain->mr_mode & FI_MR_PROV_KEY ? 2 : MAX_KEY_TRIES;
	int ret = -FI_ENOKEY;

	attr->attr.iov_count = 1;
	attr->attr.access = FI_SEND | FI_RECV | (domain->caps & (FI_READ | FI_WRITE));
	if (attempt->memory)
		hmem_describe_device(attempt->memory, &attr->attr);
	for (int i = 0; ret == -FI_ENOKEY && i < tries; i++) {
		attr->attr.requested_key = attempt->own->key = hmem_domain_next_key(domain);
		ret = fi_mr_regattr(domain->object.inner.domain, &attr->attr, flags,
				    &attempt->own->mr);
	}
	return ret;
}

static int register_address(const struct attempt *attempt)
{
	const struct iovec iov = { (void *)attempt->addr, attempt->len };
	union hmem_mr_attr attr = HMEM_EMPTY_MR_ATTR;

	attr.attr.mr_iov = &iov;
	return register_with_free_key(attempt, &attr, 0);
}

static int register_dmabuf(const struct attempt *attempt)
{
	const struct hmem_domain *domain = attempt->mr_ctx->domain;
	union hmem_mr_attr attr = HMEM_EMPTY_MR_ATTR;
	struct hmem_fi_mr_dmabuf part;
	struct hmem_dmabuf dmabuf;
	int ret;

	if (domain->api_version < FI_VERSION(1, 20) ||
	    !hmem_has_quirk(domain->quirks, HMEM_QUIRK_IMPORTS_DMABUF))
		return -FI_EOPNOTSUPP;
	/* Such a provider would register the buffer again by its address, which has just failed. */
	if (hmem_has_quirk(domain->quirks, HMEM_QUIRK_IGNORES_DESC) && !domain->registers_host)
		return -FI_EOPNOTSUPP;
	ret = hmem_device_open_dmabuf(attempt->memory, attempt->addr, attempt->len, &dmabuf);
	if (ret)
		return ret;
	part = (struct hmem_fi_mr_dmabuf){ dmabuf.fd, dmabuf.offset, attempt->len,
					   (void *)(attempt->addr - dmabuf.offset) };
	attr.attr.mr_iov = (const void *)&part;
	ret = register_with_free_key(attempt, &attr, HMEM_FI_MR_DMABUF);

	/* The kernel's MR has its own reference, so a full cache costs no file descriptors. */
	hmem_device_close_dmabuf(attempt->memory, &dmabuf);
	return ret;
}

/*
 * Registering by address is tried first. A provider that prefers dma-buf exports one itself, and
 * one that does not know the flag may take our structure for an iovec.
 */
static int register_device(void *data)
{
	const struct attempt *attempt = data;
	const struct hmem_domain *domain = attempt->mr_ctx->domain;
	int dmabuf_ret;
	int ret;

	/* A provider's cache could answer with an MR from before one of the mappings changed. */
	if (attempt->memory->flags & HMEM_MEMORY_SPANNING &&
	    !hmem_has_quirk(domain->quirks, HMEM_QUIRK_HAS_NO_MR_CACHE))
		ret = HMEM_ERROR_MAPPINGS;
	else
		ret = hmem_check_exportable(domain, attempt->memory, attempt->addr, attempt->len);
	if (!ret)
		ret = register_address(attempt);
	if (!ret || ret == -FI_ENOSYS || ret == -FI_ENOKEY)
		return ret;
	dmabuf_ret = register_dmabuf(attempt);
	return !dmabuf_ret || hmem_is_lack_of_room(dmabuf_ret) ? dmabuf_ret : ret;
}

static int bind_and_enable(struct fid_mr *mr, struct fid_ep *ep)
{
	int ret = fi_mr_bind(mr, &ep->fid, 0);

	if (!ret)
		ret = fi_mr_enable(mr);
	if (ret)
		fi_close(&mr->fid);
	return ret;
}

static int make_registration(struct attempt *attempt)
{
	struct hmem_memory memory;

	if (!attempt->memory)
		return register_address(attempt);

	/* The NIC knows nothing of the driver's streams, and would overtake a cudaMemcpy(). */
	memory = *attempt->memory;
	if (!hmem_device_set_sync_memops(&memory, attempt->addr))
		return HMEM_ERROR_UNORDERED;
	return hmem_device_run(attempt->memory, register_device, attempt);
}

static int open_mr(struct hmem_mr_ops *mr_ops, const struct hmem_memory *memory, uintptr_t addr,
		   size_t len, struct hmem_registration *registration)
{
	struct hmem_mr_ctx *mr_ctx = HMEM_CONTAINER(mr_ops, struct hmem_mr_ctx, mr_ops);
	struct hmem_domain *domain = mr_ctx->domain;
	struct hmem_own_mr *own = calloc(1, sizeof(*own));
	struct attempt attempt = { mr_ctx, memory, addr, len, own };
	int ret = own ? make_registration(&attempt) : -FI_ENOMEM;

	if (!ret && mr_ctx->bind_to)
		ret = bind_and_enable(own->mr, mr_ctx->bind_to);
	if (ret) {
		free(own);
		return ret;
	}
	pthread_mutex_lock(&domain->own_mrs.lock);
	own->mr_ctx = mr_ctx;
	own->is_device = memory != NULL;
	LIST_INSERT_HEAD(&domain->own_mrs.list, own, link);
	domain->own_mrs.count++;
	pthread_mutex_unlock(&domain->own_mrs.lock);
	registration->mr = own;
	registration->desc = domain->hides_descriptors ? NULL : fi_mr_desc(own->mr);
	return 0;
}

/* The caller holds domain->own_mrs.lock. */
static void forget(struct hmem_domain *domain, struct hmem_own_mr *own)
{
	LIST_REMOVE(own, link);
	domain->own_mrs.count--;
	free(own);
}

void hmem_domain_note_closed_mr(struct hmem_domain *domain)
{
	if (!hmem_has_quirk(domain->quirks, HMEM_QUIRK_KEEPS_CLOSED_MRS))
		return;
	domain->own_mrs.provider_may_cache = true;
	hmem_set_flag(&domain->needs_sweeps);
}

static void close_mr(struct hmem_mr_ops *mr_ops, const struct hmem_registration *registration)
{
	struct hmem_domain *domain = HMEM_CONTAINER(mr_ops, struct hmem_mr_ctx, mr_ops)->domain;
	struct hmem_own_mr *own = registration->mr;
	const int ret = own->mr ? fi_close(&own->mr->fid) : 0;

	if (own->is_device)
		hmem_domain_note_closed_mr(domain);
	pthread_mutex_lock(&domain->own_mrs.lock);
	if (ret) {
		own->stuck = true;
		domain->own_mrs.has_stuck = true;
	} else {
		forget(domain, own);
	}
	pthread_mutex_unlock(&domain->own_mrs.lock);
}

/*
 * No call empties a provider's cache, but libfabric's caches drop every idle MR before they let a
 * registration fail. Nothing can be mapped at this address, so registering it always fails.
 */
void hmem_domain_purge_closed_mrs(struct hmem_domain *domain)
{
	const void *const unmapped = (const void *)1;
	struct fid_mr *mr;

	if (domain->own_mrs.provider_may_cache &&
	    atomic_exchange(&domain->own_mrs.provider_may_cache, false) &&
	    !fi_mr_reg(domain->object.inner.domain, unmapped, 1, FI_SEND, 0,
		       hmem_domain_next_key(domain), 0, &mr, NULL))
		fi_close(&mr->fid);
}

void hmem_domain_close_stuck_mrs(struct hmem_domain *domain)
{
	struct hmem_own_mr *own;
	struct hmem_own_mr *next;

	pthread_mutex_lock(&domain->own_mrs.lock);
	for (own = domain->own_mrs.has_stuck ? LIST_FIRST(&domain->own_mrs.list) : NULL; own;
	     own = next) {
		next = LIST_NEXT(own, link);
		if (own->stuck && !fi_close(&own->mr->fid))
			forget(domain, own);
	}
	pthread_mutex_unlock(&domain->own_mrs.lock);
}

void hmem_mr_ctx_revoke(const struct hmem_mr_ctx *mr_ctx)
{
	struct hmem_domain *domain = mr_ctx->domain;
	struct hmem_own_mr *own;

	pthread_mutex_lock(&domain->own_mrs.lock);
	LIST_FOREACH(own, &domain->own_mrs.list, link)
		if (own->mr_ctx == mr_ctx && !own->stuck && own->mr && !fi_close(&own->mr->fid))
			own->mr = NULL;
	pthread_mutex_unlock(&domain->own_mrs.lock);
}

void hmem_mr_ctx_open(struct hmem_mr_ctx *mr_ctx, struct hmem_domain *domain)
{
	const struct hmem_cache_config config = {
		.mr_ops = &mr_ctx->mr_ops,
		.counters = &domain->counters,
		.max_count = domain->settings.cache_max_count,
		.max_bytes = domain->settings.cache_max_size,
		/* Where a refusal is an error, the application's retry deserves a real try. */
		.remember_refusals = domain->settings.mode != HMEM_MODE_DIRECT,
		.single_threaded = domain->single_threaded,
	};

	mr_ctx->mr_ops = (struct hmem_mr_ops){ open_mr, close_mr };
	mr_ctx->domain = domain;
	hmem_cache_init(&mr_ctx->cache, &config);
	pthread_mutex_lock(&domain->lock);
	LIST_INSERT_HEAD(&domain->mr_ctxs, mr_ctx, link);
	pthread_mutex_unlock(&domain->lock);
}

void hmem_mr_ctx_flush(struct hmem_mr_ctx *mr_ctx)
{
	hmem_cache_flush(&mr_ctx->cache);
	hmem_bounce_close_mrs(&mr_ctx->domain->bounces, &mr_ctx->mr_ops);
}

void hmem_mr_ctx_close(struct hmem_mr_ctx *mr_ctx)
{
	pthread_mutex_lock(&mr_ctx->domain->lock);
	LIST_REMOVE(mr_ctx, link);
	pthread_mutex_unlock(&mr_ctx->domain->lock);
	hmem_mr_ctx_flush(mr_ctx);
}
