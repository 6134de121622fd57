/* SPDX-License-Identifier: BSD-2-Clause */
#include "terms.h"

#include <stdlib.h>
#include <string.h>

#include "hmem/compat.h"
#include "library.h"
#include "nesting.h"
#include "object/cm.h"

int hmem_open_inner_domain(struct hmem_fabric *fabric, struct fi_info *info,
			   struct fid_domain **domain, uint64_t flags, void *context)
{
	int ret;

	hmem_nesting_enter();
	ret = fi_domain2(fabric->object.inner.fabric, info, domain, flags, context);
	hmem_nesting_leave();
	return ret;
}

/* Only in the directions that are in use: each other would need a CQ. */
static uint64_t add_rma(uint64_t caps)
{
	const uint64_t out = FI_SEND | FI_READ | FI_WRITE;
	const uint64_t in = FI_RECV | HMEM_FI_REMOTE_ACCESS;

	if (!(caps & (out | in)))
		return caps | FI_RMA;
	/* The first direction that is named for RMA turns the unnamed ones off. */
	if (caps & (FI_RMA | FI_ATOMIC) && !(caps & (FI_READ | FI_WRITE | HMEM_FI_REMOTE_ACCESS)))
		return caps | FI_RMA;
	if (caps & (FI_MSG | FI_TAGGED) && !(caps & (FI_SEND | FI_RECV)))
		caps |= FI_SEND | FI_RECV;
	return caps | FI_RMA | (caps & out ? FI_READ : 0) | (caps & in ? FI_REMOTE_READ : 0);
}

/* Capabilities of 0 mean "those of the info", and must stay so. */
static uint64_t adjust_caps(const struct hmem_terms *terms, uint64_t caps)
{
	if (terms->cooperates && caps)
		caps = add_rma(caps);
	if (!terms->enabled)
		return caps & ~FI_HMEM;
	return caps ? caps | FI_HMEM : 0;
}

void hmem_terms_apply_tx(const struct hmem_terms *terms, struct fi_tx_attr *attr)
{
	attr->caps = adjust_caps(terms, attr->caps);
	if (terms->enabled)
		attr->inject_size = hmem_min(attr->inject_size, terms->inject_size);
}

void hmem_terms_apply_rx(const struct hmem_terms *terms, struct fi_rx_attr *attr)
{
	attr->caps = adjust_caps(terms, attr->caps);
}

static void adjust_info(const struct hmem_terms *terms, struct fi_info *info)
{
	info->caps = terms->enabled ? info->caps | FI_HMEM : info->caps & ~FI_HMEM;
	if (terms->cooperates)
		info->caps = add_rma(info->caps);
	if (terms->cooperates && info->domain_attr)
		info->domain_attr->threading = FI_THREAD_SAFE;
	if (info->tx_attr)
		hmem_terms_apply_tx(terms, info->tx_attr);
	if (info->rx_attr)
		hmem_terms_apply_rx(terms, info->rx_attr);
	if (info->domain_attr && terms->enabled && terms->needs_mr_hmem)
		info->domain_attr->mr_mode |= FI_MR_HMEM;
}

int hmem_terms_apply(const struct hmem_terms *terms, struct fi_info *info, struct fi_info **inner)
{
	const bool has_our_handle = hmem_is_passive_ep(info->handle);

	*inner = info;
	if (!terms->enabled && !terms->cooperates && !(info->caps & FI_HMEM) && !has_our_handle)
		return 0;
	*inner = hmem_library()->dupinfo(info);
	if (!*inner)
		return -FI_ENOMEM;
	if (has_our_handle)
		(*inner)->handle = hmem_unwrap(info->handle);
	adjust_info(terms, *inner);
	return 0;
}

void hmem_terms_free(const struct fi_info *info, struct fi_info *inner)
{
	if (inner != info)
		hmem_library()->freeinfo(inner);
}

static bool same_name(const char *a, const char *b)
{
	return !a || !b || !strcmp(a, b);
}

/* Host injects must keep working. shm reports a size of 0 with FI_HMEM, yet they still do. */
static bool is_acceptable(const struct fi_info *offer, const struct fi_info *info)
{
	return offer->caps & FI_HMEM &&
	       same_name(offer->domain_attr->name, info->domain_attr->name) &&
	       same_name(offer->fabric_attr->prov_name, info->fabric_attr->prov_name) &&
	       (!info->tx_attr || !offer->tx_attr->inject_size ||
		offer->tx_attr->inject_size >= info->tx_attr->inject_size);
}

static int ask(uint32_t version, const struct fi_info *hints, const struct fi_info *info,
	       struct hmem_terms *terms)
{
	struct fi_info *offers = NULL;
	int ret;

	hmem_nesting_enter();
	ret = hmem_library()->getinfo(version, NULL, NULL, 0, hints, &offers);
	hmem_nesting_leave();
	if (ret)
		return ret == -FI_ENOMEM ? ret : 0;
	for (const struct fi_info *offer = offers; offer && !terms->enabled; offer = offer->next) {
		if (!is_acceptable(offer, info))
			continue;
		terms->enabled = true;
		terms->needs_mr_hmem = offer->domain_attr->mr_mode & FI_MR_HMEM;
		terms->inject_size = offer->tx_attr->inject_size;
	}
	hmem_library()->freeinfo(offers);
	return 0;
}

/* Sets `enabled` if the provider has a variant of this info with FI_HMEM. */
static int find_offer(struct hmem_fabric *fabric, const struct fi_info *info,
		      struct hmem_terms *terms)
{
	const struct hmem_terms wish = { .enabled = true,
					 .needs_mr_hmem = true,
					 .inject_size = SIZE_MAX };
	const uint32_t version = fabric->object.outer.fabric.api_version;
	struct fi_info *hints;
	int ret;

	/* The old MR modes are values and not bits, so FI_MR_HMEM cannot be added to them. */
	if (!info->domain_attr || !info->fabric_attr || version < FI_VERSION(1, 5) ||
	    info->domain_attr->mr_mode & (HMEM_FI_MR_BASIC | HMEM_FI_MR_SCALABLE))
		return 0;
	hints = hmem_library()->dupinfo(info);
	if (!hints)
		return -FI_ENOMEM;
	adjust_info(&wish, hints);
	hints->handle = NULL;
	hints->domain_attr->domain = NULL;
	hints->fabric_attr->fabric = NULL;
	ret = ask(version, hints, info, terms);
	if (!ret && !terms->enabled && hints->tx_attr && hints->tx_attr->inject_size) {
		hints->tx_attr->inject_size = 0;
		ret = ask(version, hints, info, terms);
	}
	hmem_library()->freeinfo(hints);
	return ret;
}

int hmem_terms_as_asked(struct hmem_fabric *fabric, const struct fi_info *info,
			struct hmem_terms *terms)
{
	*terms = (struct hmem_terms){ .asked = info->caps & FI_HMEM, .inject_size = SIZE_MAX };
	if (!terms->asked)
		return 0;

	/* Our preload never shows FI_MR_HMEM, so this came from the provider. */
	terms->enabled = info->domain_attr && info->domain_attr->mr_mode & FI_MR_HMEM;
	return terms->enabled ? 0 : find_offer(fabric, info, terms);
}

/* A libfabric without support for an iface says -FI_ENOSYS before it looks at the memory. */
static bool knows_iface(struct fid_domain *domain, enum fi_hmem_iface iface)
{
	static char byte;
	const struct iovec iov = { &byte, sizeof(byte) };
	union hmem_mr_attr trial = HMEM_EMPTY_MR_ATTR;
	struct fid_mr *mr;
	int ret;

	trial.attr.mr_iov = &iov;
	trial.attr.iov_count = 1;
	trial.attr.access = FI_SEND;
	trial.attr.iface = iface;
	ret = fi_mr_regattr(domain, &trial.attr, 0, &mr);
	if (!ret)
		fi_close(&mr->fid);
	return ret != -FI_ENOSYS;
}

/*
 * shm offers FI_HMEM even when libfabric knows no GPU, and gives up single-copy transfers for it.
 * So we find out on a domain that we throw away.
 */
static int try_ifaces(struct hmem_fabric *fabric, struct fi_info *info,
		      const struct hmem_terms *terms, unsigned wanted, unsigned *supported)
{
	struct fid_domain *domain;
	struct fi_info *inner;
	int ret = hmem_terms_apply(terms, info, &inner);

	*supported = 0;
	if (ret)
		return ret;
	ret = hmem_open_inner_domain(fabric, inner, &domain, 0, NULL);
	hmem_terms_free(info, inner);
	if (ret)
		return ret == -FI_ENOMEM ? ret : 0;
	for (enum hmem_runtime_id id = 0; id < HMEM_RUNTIME_COUNT; id++)
		if (wanted & 1U << id && knows_iface(domain, hmem_device_iface(id)))
			*supported |= 1U << id;
	hmem_fabric_discard(fabric, &domain->fid);
	return 0;
}

/* Whether any layer of the provider, as in "verbs;ofi_rxm", is one of the names. */
static bool has_layer(const struct fi_info *info, const char *const *names)
{
	const char *layer = info->fabric_attr ? info->fabric_attr->prov_name : NULL;

	while (layer && *layer) {
		const size_t len = strcspn(layer, ";");

		for (const char *const *name = names; *name; name++)
			if (strlen(*name) == len && !strncmp(layer, *name, len))
				return true;
		layer += len + (layer[len] == ';');
	}
	return false;
}

#define HAS_LAYER(info, ...) has_layer(info, (const char *const[]){ __VA_ARGS__, NULL })

/* Without FI_MR_LOCAL, rxm registers large buffers again by itself, as host memory. */
static bool ignores_descriptors(const struct fi_info *info)
{
	const char *detect = getenv("FI_OFI_RXM_DETECT_HMEM_IFACE");

	if (!HAS_LAYER(info, "ofi_rxm") || info->domain_attr->mr_mode & FI_MR_LOCAL)
		return false;
	return fi_version() < FI_VERSION(1, 21) || !detect || !*detect || !strchr("1yYtT", *detect);
}

/* No attribute tells of these habits. They are from reading each provider's source. */
static void learn_habits(const struct fi_info *info, struct hmem_abilities *abilities)
{
	abilities->registers_host =
		info->domain_attr->mr_mode & FI_MR_LOCAL || info->mode & HMEM_FI_LOCAL_MR;
	abilities->single_threaded = info->domain_attr->threading == FI_THREAD_DOMAIN;
	abilities->uniform_vectors =
		HAS_LAYER(info, "ofi_rxm", "efa", "opx", "psm3", "cxi", "shm", "lnx");
	abilities->caches_registrations =
		HAS_LAYER(info, "verbs", "efa", "opx", "psm3", "cxi", "lnx");
	abilities->forgets_multi_flags =
		HAS_LAYER(info, "tcp", "net") && !HAS_LAYER(info, "ofi_rxm");
	abilities->garbles_cq_data = HAS_LAYER(info, "sockets");
	abilities->hides_rma_errors = HAS_LAYER(info, "shm");
	abilities->signals_cq_data = HAS_LAYER(info, "shm");
}

/* Finds the terms, and the runtimes whose memory can go direct under them. */
static int settle(struct hmem_fabric *fabric, struct fi_info *info,
		  const struct hmem_settings *settings, struct hmem_terms *terms,
		  unsigned *supported)
{
	int ret = hmem_terms_as_asked(fabric, info, terms);

	*supported = 0;
	if (ret || settings->mode == HMEM_MODE_STAGE || !settings->runtimes)
		return ret;
	if (!terms->asked)
		ret = find_offer(fabric, info, terms);
	if (ret || !terms->enabled || ignores_descriptors(info))
		return ret;
	return try_ifaces(fabric, info, terms, settings->runtimes, supported);
}

int hmem_terms_negotiate(struct hmem_fabric *fabric, struct fi_info *info,
			 const struct hmem_settings *settings, struct hmem_terms *terms,
			 struct hmem_abilities *abilities)
{
	enum fi_hook_hmem_reason obstacle = FI_HOOK_HMEM_NO_IFACE;
	unsigned supported;
	const int ret = settle(fabric, info, settings, terms, &supported);

	if (ret)
		return ret;
	if (settings->mode == HMEM_MODE_STAGE)
		obstacle = FI_HOOK_HMEM_MODE_STAGE;
	else if (!terms->enabled)
		obstacle = FI_HOOK_HMEM_NO_FI_HMEM;
	else if (ignores_descriptors(info))
		obstacle = FI_HOOK_HMEM_DESC_IGNORED;
	for (int id = 0; id < HMEM_RUNTIME_COUNT; id++)
		abilities->obstacle[id] = supported & 1U << id ? FI_HOOK_HMEM_NO_REASON : obstacle;
	if (!supported && !terms->asked)
		terms->enabled = false;
	learn_habits(info, abilities);
	return 0;
}
