/* SPDX-License-Identifier: BSD-2-Clause */
#include "domain.h"

#include <stdlib.h>
#include <string.h>

#include <rdma/fi_errno.h>

#include "hmem/simnic.h"
#include "hmem/util.h"

#define MPI_MR_MODES (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT)
#define ALL_MR_MODES (MPI_MR_MODES | FI_MR_LOCAL)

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
	hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_ASYNC_IOV;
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

struct fi_info *cli_list_offers(const char *provider, const char *domain, enum fi_ep_type type)
{
	/* This comes first, as lnx only ever offers what the first query of a process asked for. */
	struct fi_info *tagged = find_offers(provider, domain, type, FI_TAGGED, ALL_MR_MODES);
	struct fi_info *offers = find_offers(provider, domain, type, FI_MSG, ALL_MR_MODES);
	struct fi_info **end = &offers;

	while (*end)
		end = &(*end)->next;
	*end = tagged;
	return offers;
}

bool cli_same_domain(const struct fi_info *a, const struct fi_info *b)
{
	const char *first = a->domain_attr->name;
	const char *second = b->domain_attr->name;

	return !strcmp(a->fabric_attr->prov_name, b->fabric_attr->prov_name) &&
	       !strcmp(first ? first : "", second ? second : "");
}

static struct fi_info *find_again(const char *provider, const struct fi_info *listed, uint64_t caps,
				  int mr_mode)
{
	struct fi_info *offers = find_offers(provider, listed->domain_attr->name,
					     listed->ep_attr->type, caps, mr_mode);
	const struct fi_info *offer = offers;
	struct fi_info *chosen;

	while (offer && !cli_same_domain(offer, listed))
		offer = offer->next;
	chosen = offer ? fi_dupinfo(offer) : NULL;
	fi_freeinfo(offers);
	return chosen;
}

struct fi_info *cli_choose_offer(const char *provider, const struct fi_info *listed,
				 enum cli_style style)
{
	static const uint64_t caps[] = { FI_MSG | FI_TAGGED | FI_RMA,
					 FI_TAGGED | FI_RMA,
					 FI_MSG | FI_TAGGED,
					 FI_MSG | FI_RMA,
					 FI_TAGGED,
					 FI_MSG };
	struct fi_info *chosen = NULL;

	for (size_t i = 0; !chosen && i < HMEM_COUNT(caps); i++) {
		if (style == CLI_LIKE_MPI)
			chosen = find_again(provider, listed, caps[i], MPI_MR_MODES);
		if (!chosen)
			chosen = find_again(provider, listed, caps[i], ALL_MR_MODES);
	}
	/* Intel's mlx claims all three, but the other two work only as Intel MPI uses them. */
	if (chosen && !strcmp(chosen->fabric_attr->prov_name, "mlx"))
		chosen->caps &= ~(FI_MSG | FI_RMA);
	return chosen;
}

void cli_die_of_no_provider(const struct cli_options *options)
{
	const char *filter = getenv("FI_PROVIDER");
	const char *hint = "'fi_hmem info' lists the providers and domains";

	if (filter && *filter && !(options->provider && !strcasecmp(filter, options->provider)))
		hint = cli_format("FI_PROVIDER=%s hides the others, so unset it", filter);
	else if (options->provider && !strcasecmp(options->provider, SIMNIC_PROVIDER))
		hint = "it needs --simulate";
	cli_die(CLI_UNAVAILABLE, "found no provider %s%s%s%s; %s",
		options->provider ? options->provider : "at all",
		strcmp(options->command, "info") ? " with RDM endpoints" : "",
		options->domain ? " on domain " : "", options->domain ? options->domain : "", hint);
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

/* lnx has only this form of the call. */
int cli_domain_register(const struct cli_domain *domain, struct iovec range, uint64_t access,
			struct fid_mr **mr)
{
	static uint64_t keys;
	/* A later libfabric's structure is longer, and it may read all of that. */
	const struct fi_mr_attr attr[2] = {
		{ .mr_iov = &range, .iov_count = 1, .access = access, .requested_key = ++keys }
	};

	return fi_mr_regattr(domain->domain, attr, 0, mr);
}

struct fi_hook_hmem_cooperation cli_domain_cooperation(const struct cli_domain *domain)
{
	struct fi_hook_hmem_cooperation cooperation;

	cli_must(domain->hook->query_cooperation(domain->hook, &cooperation),
		 "asking whether the domain cooperates");
	return cooperation;
}

struct fi_hook_hmem_rules cli_domain_rules(const struct cli_domain *domain)
{
	struct fi_hook_hmem_rules rules = { .size = sizeof(rules) };

	if (domain->hook->size < sizeof(*domain->hook))
		cli_die(CLI_NO_HOOK,
			"libfabric has loaded an older plugin; check FI_PROVIDER_PATH");
	cli_must(domain->hook->query_rules(domain->hook, &rules), "asking for the thresholds");
	return rules;
}

struct fi_hook_hmem_stats cli_domain_stats(const struct cli_domain *domain)
{
	struct fi_hook_hmem_stats stats = { .size = sizeof(stats) };

	cli_must(domain->hook->get_stats(domain->hook, &stats), "reading the statistics");
	return stats;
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
