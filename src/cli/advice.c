/* SPDX-License-Identifier: BSD-2-Clause */
#include "advice.h"

#include "environment.h"
#include "hmem/util.h"

#define OTHER_PROVIDER \
	"use a provider with GPU support, such as verbs, efa or cxi in a libfabric that was " \
	"built for this GPU"

static const char *const cures[] = {
	[FI_HOOK_HMEM_MODE_STAGE] = "use --mode auto, which goes direct where the provider can",
	[FI_HOOK_HMEM_NO_FI_HMEM] = OTHER_PROVIDER,
	[FI_HOOK_HMEM_NO_IFACE] = "use a libfabric that was configured --with-cuda, --with-rocr or "
				  "--with-ze, to suit the GPU",
	[FI_HOOK_HMEM_DESC_IGNORED] = "use libfabric 1.21 or later with "
				      "FI_OFI_RXM_DETECT_HMEM_IFACE=1, which fi_hmem run sets",
	[FI_HOOK_HMEM_REG_REFUSED] = "give the NIC's driver access to the GPU, by dma-buf or a "
				     "module such as nvidia-peermem",
	[FI_HOOK_HMEM_REG_NO_ROOM] =
		"raise ulimit -l, or lower " HMEM_SETTING_PREFIX "CACHE_MAX_SIZE",
	[FI_HOOK_HMEM_FIRST_QUERY] = "let the program ask for FI_HMEM in its first fi_getinfo()",
	[FI_HOOK_HMEM_GPU_NOT_IN_USE] = "select the GPU before opening the domain",
	[FI_HOOK_HMEM_POST_REFUSED] = OTHER_PROVIDER,
	[FI_HOOK_HMEM_SHARED_MRS] = "let the program offer FI_MR_VIRT_ADDR, or ask for no RMA",
};

static bool may_gain_by_peers(const struct fi_info *info)
{
	return !cli_settings().peer && info->ep_attr->type == FI_EP_RDM && info->caps & FI_RMA &&
	       info->caps & FI_TAGGED;
}

const char *cli_advise(const struct fi_info *info, enum fi_hook_hmem_reason reason)
{
	if (reason == FI_HOOK_HMEM_NO_FI_HMEM && cli_settings().mode == HMEM_MODE_DIRECT)
		return "use --mode auto, which stages what the provider cannot move";
	if (reason == FI_HOOK_HMEM_NO_FI_HMEM && may_gain_by_peers(info))
		return "add --peer on every process, to make device memory a target of RMA and "
		       "speed up long messages";
	return (size_t)reason < HMEM_COUNT(cures) ? cures[reason] : NULL;
}

const char *cli_advise_on_targets(const struct fi_info *info)
{
	if (cli_settings().initiator_only)
		return "unset " HMEM_SETTING_PREFIX "INITIATOR_ONLY";
	return may_gain_by_peers(info) ? "add --peer on every process" : OTHER_PROVIDER;
}
