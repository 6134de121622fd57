/* SPDX-License-Identifier: BSD-2-Clause */
#include "domain.h"

#include <string.h>

#include <rdma/fi_errno.h>

#include "cli.h"
#include "hmem/util.h"

#define COOPERATIVE_MR_MODES (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED)
#define ALL_MR_MODES (COOPERATIVE_MR_MODES | FI_MR_LOCAL | FI_MR_PROV_KEY | FI_MR_ENDPOINT)

void cli_must(long result, const char *call)
{
	if (result < 0)
		cli_die(CLI_FAILED, "%s failed: %s; FI_LOG_LEVEL=warn may tell why", call,
			fi_strerror((int)-result));
}

static struct fi_info *find_offers(const char *provider, const char *domain, enum fi_ep_type type,
				   uint64_t caps, int mr_mode)
{
	struct fi_info *hints = fi_allocinfo();
	struct fi_info *offers = NULL;
	int ret;

	if (!hints)
		cli_die(CLI_FAILED, "out of memory");
	hints->caps = caps;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = type;
	hints->domain_attr->mr_mode = mr_mode;
	hints->domain_attr->name = domain ? cli_format("%s", domain) : NULL;
	hints->fabric_attr->prov_name = provider ? cli_format("%s", provider) : NULL;

	/* The oldest release that the plugin runs on, and not that of the headers. */
	ret = fi_getinfo(FI_VERSION(1, 15), NULL, NULL, 0, hints, &offers);
	fi_freeinfo(hints);
	if (ret == -FI_ENODATA)
		return NULL;
	cli_must(ret, "fi_getinfo");
	return offers;
}

struct fi_info *cli_find_offers(const char *provider, const char *domain, enum fi_ep_type type)
{
	return find_offers(provider, domain, type, FI_MSG, ALL_MR_MODES);
}

/* Some providers take up any mode that they are allowed. */
struct fi_info *cli_find_peer_offers(const char *provider, const char *domain)
{
	const uint64_t caps = FI_TAGGED | FI_RMA;
	struct fi_info *offers =
		find_offers(provider, domain, FI_EP_RDM, caps, COOPERATIVE_MR_MODES);

	return offers ? offers : find_offers(provider, domain, FI_EP_RDM, caps, ALL_MR_MODES);
}

int cli_domain_open(struct fi_info *info, struct cli_domain *domain)
{
	int ret = fi_fabric(info->fabric_attr, &domain->fabric, NULL);

	if (ret)
		return ret;
	ret = fi_domain(domain->fabric, info, &domain->domain, NULL);
	if (ret) {
		fi_close(&domain->fabric->fid);
		return ret;
	}
	if (fi_open_ops(&domain->domain->fid, FI_HOOK_HMEM_OPS, 0, (void **)&domain->hook, NULL))
		cli_die(CLI_NO_HOOK, "%s opened without hmem-hook; FI_LOG_LEVEL=warn may tell why",
			info->fabric_attr->prov_name);
	return 0;
}

void cli_domain_close(struct cli_domain *domain)
{
	cli_must(fi_close(&domain->domain->fid), "closing the domain");
	cli_must(fi_close(&domain->fabric->fid), "closing the fabric");
}

struct fi_hook_hmem_cooperation cli_domain_cooperation(const struct cli_domain *domain)
{
	struct fi_hook_hmem_cooperation cooperation;

	cli_must(domain->hook->query_cooperation(domain->hook, &cooperation),
		 "asking whether the domain cooperates");
	return cooperation;
}

struct cli_engines_text cli_engines_text(unsigned copiers)
{
	struct cli_engines_text result = { "" };
	char *end = result.text;

	for (size_t i = 0; i < HMEM_COUNT(hmem_copier_order); i++)
		if (copiers & 1U << hmem_copier_order[i])
			end = stpcpy(stpcpy(end, end > result.text ? ", " : ""),
				     hmem_copier_name(hmem_copier_order[i]));
	return result;
}

const char *cli_path_name(enum fi_hook_hmem_path path)
{
	static const char *const names[] = { "host", "direct", "staged", "refused" };

	return path <= FI_HOOK_HMEM_REFUSED ? names[path] : "unknown";
}

const char *cli_route_text(const struct cli_domain *domain, struct fi_hook_hmem_route route)
{
	return route.path == FI_HOOK_HMEM_HOST ? "this runtime is not in " HMEM_SETTING_PREFIX
						 "RUNTIMES" :
						 domain->hook->reason_text(route.reason);
}
