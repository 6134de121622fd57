/* SPDX-License-Identifier: BSD-2-Clause */
#include "inner/negotiate.h"

#include <stdlib.h>
#include <string.h>

#include "hmem/compat.h"
#include "hmem/device.h"
#include "inner/ifaces.h"
#include "inner/library.h"
#include "inner/nesting.h"

/* FI_MR_HMEM makes a provider demand FI_MR_ALLOCATED too. The hook's MRs meet both. */
#define HMEM_MR_MODES (FI_MR_HMEM | FI_MR_ALLOCATED)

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

/* Queries with the hints, and sets `caps` from the first answer that can replace `info`. */
static int query(uint32_t version, const struct fi_info *hints, const struct fi_info *info,
		 struct hmem_inner_caps *caps)
{
	struct fi_info *offers = NULL;
	int ret;

	hmem_nesting_enter();
	ret = hmem_library()->getinfo(version, NULL, NULL, 0, hints, &offers);
	hmem_nesting_leave();
	if (ret)
		return ret == -FI_ENOMEM ? ret : 0;
	for (const struct fi_info *offer = offers; offer && !caps->hmem; offer = offer->next) {
		if (!is_acceptable(offer, info))
			continue;
		caps->hmem = true;
		if (offer->domain_attr->mr_mode & FI_MR_HMEM)
			caps->mr_mode = offer->domain_attr->mr_mode & HMEM_MR_MODES;
		caps->inject_size = offer->tx_attr->inject_size;
	}
	hmem_library()->freeinfo(offers);
	return 0;
}

/*
 * Clears what could make the query fail: an address may be in use, and a handle may be the hook's.
 * The domain's name is enough to select the NIC.
 */
static void forget_addresses_and_handles(struct fi_info *hints)
{
	free(hints->src_addr);
	free(hints->dest_addr);
	hints->src_addr = hints->dest_addr = NULL;
	hints->src_addrlen = hints->dest_addrlen = 0;
	hints->handle = NULL;
	hints->domain_attr->domain = NULL;
	hints->fabric_attr->fabric = NULL;
}

/* Sets `caps` if the provider has a variant of this info with FI_HMEM. */
static int find_hmem_variant(const struct hmem_fabric *fabric, const struct fi_info *info,
			     struct hmem_inner_caps *caps)
{
	const struct hmem_inner_caps wanted = { .hmem = true,
						.mr_mode = HMEM_MR_MODES,
						.inject_size = SIZE_MAX };
	const uint32_t version = fabric->object.outer.fabric.api_version;
	struct fi_info *hints;
	int ret;

	/* The old MR modes are values and not bits, so FI_MR_HMEM cannot be added to them. */
	if (!info->domain_attr || !info->fabric_attr || version < FI_VERSION(1, 5) ||
	    info->domain_attr->mr_mode & (HMEM_FI_MR_BASIC | HMEM_FI_MR_SCALABLE))
		return 0;
	if (hmem_has_quirk(hmem_quirks_find(info), HMEM_QUIRK_FAILED_QUERY_BREAKS))
		return 0;
	hints = hmem_library()->dupinfo(info);
	if (!hints)
		return -FI_ENOMEM;
	hmem_inner_caps_apply(&wanted, hints);
	forget_addresses_and_handles(hints);

	/* Intel's libfabric finds a layered provider only by the name of its core. */
	if (hints->fabric_attr->prov_name)
		*strchrnul(hints->fabric_attr->prov_name, ';') = '\0';
	ret = query(version, hints, info, caps);
	if (!ret && !caps->hmem && hints->tx_attr && hints->tx_attr->inject_size) {
		hints->tx_attr->inject_size = 0;
		ret = query(version, hints, info, caps);
	}
	hmem_library()->freeinfo(hints);
	return ret;
}

int hmem_negotiate_requested(const struct hmem_fabric *fabric, const struct fi_info *info,
			     struct hmem_support *support)
{
	int ret = 0;

	*support = (struct hmem_support){ .requested = info->caps & FI_HMEM,
					  .domain.inject_size = SIZE_MAX };
	if (!support->requested)
		return 0;

	/* The preload never shows FI_MR_HMEM, so an info that has it is the provider's own. */
	if (info->domain_attr && info->domain_attr->mr_mode & FI_MR_HMEM)
		support->domain.hmem = true;
	else
		ret = find_hmem_variant(fabric, info, &support->domain);
	support->native = support->domain.hmem && !support->domain.mr_mode;
	support->endpoints = support->domain;
	return ret;
}

/*
 * A provider that is loaded as a plugin has GPU support of its own, of which shm knows nothing. For
 * such a provider, the first registration of each runtime's memory decides.
 */
static unsigned supported_runtimes(const struct hmem_fabric *fabric, struct hmem_quirks quirks)
{
	if (hmem_has_quirk(quirks, HMEM_QUIRK_SAFE_TO_PROBE) ||
	    hmem_library_holds(fabric->provider))
		return hmem_libfabric_runtimes();
	return HMEM_ALL_RUNTIMES;
}

static bool ignores_descriptors(const struct fi_info *info, struct hmem_quirks quirks)
{
	return hmem_has_quirk(quirks, HMEM_QUIRK_IGNORES_DESC) &&
	       !(info->domain_attr->mr_mode & FI_MR_LOCAL) &&
	       !(hmem_has_quirk(quirks, HMEM_QUIRK_CAN_DETECT_IFACE) &&
		 hmem_fi_env_is_true("FI_OFI_RXM_DETECT_HMEM_IFACE"));
}

/*
 * FI_HMEM can slow host traffic down and create a GPU context, so a process that uses no GPU is
 * spared it. If it uses one later, its buffers are staged. The target of an RMA cannot be staged,
 * so a domain that may become one gets FI_HMEM all the same.
 */
static bool may_need_hmem(const struct fi_info *info, const struct hmem_settings *settings,
			  struct hmem_quirks quirks, unsigned runtimes)
{
	return hmem_has_quirk(quirks, HMEM_QUIRK_HMEM_COSTS_NOTHING) ||
	       settings->mode == HMEM_MODE_DIRECT || hmem_caps_allow_target(info->caps) ||
	       hmem_device_in_use(runtimes);
}

/* Returns why memory cannot go direct although the provider offers FI_HMEM, if it cannot. */
static enum fi_hook_hmem_reason find_fallback_reason(const struct fi_info *info,
						     struct hmem_quirks quirks)
{
	const int addressing = info->domain_attr->mr_mode & (FI_MR_PROV_KEY | FI_MR_VIRT_ADDR);

	if (ignores_descriptors(info, quirks))
		return FI_HOOK_HMEM_DESC_IGNORED;

	/* The application could get an MR of the hook's, and nothing would show its wrong base. */
	if (hmem_has_quirk(quirks, HMEM_QUIRK_SHARES_CACHED_MRS) &&
	    hmem_caps_allow_target(info->caps) && addressing == FI_MR_PROV_KEY)
		return FI_HOOK_HMEM_SHARED_MRS;
	return FI_HOOK_HMEM_NO_REASON;
}

static void set_fallback(struct hmem_support *support, unsigned runtimes,
			 enum fi_hook_hmem_reason reason)
{
	for (enum hmem_runtime_id id = 0; id < HMEM_RUNTIME_COUNT; id++)
		if (runtimes & 1U << id)
			support->fallback[id] = reason;
}

/*
 * Sets each runtime's fallback on a provider that offers FI_HMEM, and returns whether the domain
 * has a use for that capability.
 */
static bool weigh_hmem(const struct hmem_fabric *fabric, const struct fi_info *info,
		       const struct hmem_settings *settings, struct hmem_quirks quirks,
		       struct hmem_support *support)
{
	const unsigned runtimes = settings->runtimes & supported_runtimes(fabric, quirks);
	enum fi_hook_hmem_reason reason = find_fallback_reason(info, quirks);

	if (!reason && !support->requested && !may_need_hmem(info, settings, quirks, runtimes))
		reason = FI_HOOK_HMEM_GPU_NOT_IN_USE;
	set_fallback(support, ~runtimes, FI_HOOK_HMEM_NO_IFACE);
	set_fallback(support, runtimes, reason);
	return runtimes && (!reason || hmem_caps_allow_target(info->caps));
}

int hmem_negotiate(const struct hmem_fabric *fabric, const struct fi_info *info,
		   const struct hmem_settings *settings, struct hmem_quirks quirks,
		   struct hmem_support *support)
{
	const bool stages_all = settings->mode == HMEM_MODE_STAGE;
	int ret = hmem_negotiate_requested(fabric, info, support);

	if (!ret && !support->requested && !stages_all && settings->runtimes)
		ret = find_hmem_variant(fabric, info, &support->domain);
	if (ret)
		return ret;
	if (stages_all)
		set_fallback(support, HMEM_ALL_RUNTIMES, FI_HOOK_HMEM_MODE_STAGE);
	else if (!support->domain.hmem)
		set_fallback(
			support, HMEM_ALL_RUNTIMES,
			hmem_has_quirk(quirks, HMEM_QUIRK_FIRST_QUERY_DECIDES) ||
					hmem_has_quirk(quirks, HMEM_QUIRK_FAILED_QUERY_BREAKS) ?
				FI_HOOK_HMEM_FIRST_QUERY :
				FI_HOOK_HMEM_NO_FI_HMEM);
	else if (!weigh_hmem(fabric, info, settings, quirks, support))
		support->domain.hmem = support->requested;

	support->endpoints = support->domain;
	if (hmem_has_quirk(quirks, HMEM_QUIRK_HMEM_ON_DOMAIN_SUFFICES) && !support->native)
		support->endpoints.hmem = false;
	return 0;
}

static atomic_bool has_seen_hints;
static atomic_bool has_seen_rma_event;

void hmem_note_hints(const struct fi_info *hints)
{
	/* Hints with no capabilities ask for whatever the provider has. */
	if (!hints || !hints->caps ||
	    (hints->caps | (hints->rx_attr ? hints->rx_attr->caps : 0)) & FI_RMA_EVENT)
		has_seen_rma_event = true;
	has_seen_hints = true;
}

bool hmem_may_want_rma_events(void)
{
	return !has_seen_hints || has_seen_rma_event;
}
