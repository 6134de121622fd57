/* SPDX-License-Identifier: BSD-2-Clause */
#include "survey.h"

#include <rdma/fi_errno.h>

#include "domain.h"
#include "environment.h"
#include "hmem/client.h"
#include "hmem/simnic.h"
#include "layout.h"
#include "preload/hook_list.h"
#include "probe.h"

static void survey_runtime(enum hmem_runtime_id id, struct cli_runtime_facts *facts)
{
	struct hmem_gpu *gpu = hmem_gpu_open(id, NULL);

	if (!gpu) {
		facts->problem = cli_format("%s", hmem_gpu_error());
		return;
	}
	facts->gpu = gpu;
	facts->library = cli_format("%s", hmem_gpu_library(gpu));
	facts->devices = hmem_gpu_count(gpu);
	facts->simulated = hmem_gpu_is_simulated(gpu);

	/* The paths are to be those of a program that uses its GPU. */
	if (facts->devices)
		hmem_gpu_use(gpu, 0);
}

static void survey_runtimes(const struct cli_options *options, struct cli_survey *survey)
{
	survey->runtime = options->runtime;
	for (enum hmem_runtime_id id = 0; id < HMEM_RUNTIME_COUNT; id++) {
		survey_runtime(id, &survey->runtimes[id]);
		if (survey->runtime == HMEM_RUNTIME_COUNT && survey->runtimes[id].gpu)
			survey->runtime = id;
	}
	if (survey->runtime == HMEM_RUNTIME_COUNT)
		survey->runtime = HMEM_CUDA;
}

static void survey_routes(const struct cli_survey *survey, const struct cli_domain *domain,
			  struct cli_provider_facts *facts)
{
	for (enum hmem_runtime_id id = 0; id < HMEM_RUNTIME_COUNT; id++) {
		facts->routes[id] = facts->forecasts[CLI_LIKE_MPI].route;
		if (id != survey->runtime)
			cli_must(domain->hook->query_runtime(domain->hook, hmem_runtime_names[id],
							     &facts->routes[id]),
				 "asking for a runtime's path");
		facts->why[id] = cli_route_text(domain, facts->routes[id]);
	}
	facts->cooperation = cli_domain_cooperation(domain);
}

static void survey_style(const struct cli_survey *survey, struct fi_info *info,
			 enum cli_style style, struct cli_provider_facts *facts)
{
	struct cli_domain domain;
	const int ret = info ? cli_domain_open(info, &domain) : -FI_ENODATA;

	if (ret) {
		facts->problem = fi_strerror(-ret);
		return;
	}
	cli_forecast(&domain, info, survey->runtime, survey->runtimes[survey->runtime].gpu,
		     &facts->forecasts[style]);
	if (style == CLI_LIKE_MPI)
		survey_routes(survey, &domain, facts);
	cli_domain_close(&domain);
}

/* A domain is offered for each address and endpoint type. MPI would take its first RDM endpoint. */
static const struct fi_info *find_typical(const struct fi_info *first)
{
	for (const struct fi_info *offer = first; offer; offer = offer->next)
		if (cli_same_domain(offer, first) && offer->ep_attr->type == FI_EP_RDM)
			return offer;
	return first;
}

static void survey_offer(const char *provider, const struct fi_info *offer,
			 struct cli_survey *survey)
{
	const char *name = offer->fabric_attr->prov_name;
	const char *domain = offer->domain_attr->name ? offer->domain_attr->name : "";
	struct cli_provider_facts **list = &survey->providers;

	for (; *list; list = &(*list)->next)
		if (!strcmp((*list)->name, name) && !strcmp((*list)->domain, domain))
			return;
	*list = cli_alloc(sizeof(**list));
	(*list)->name = cli_format("%s", name);
	(*list)->domain = cli_format("%s", domain);
	for (enum cli_style style = 0; style < CLI_STYLES && !(*list)->problem; style++) {
		struct fi_info *info = cli_choose_offer(provider, find_typical(offer), style);

		survey_style(survey, info, style, *list);
		fi_freeinfo(info);
	}
}

static void survey_providers(const char *provider, const char *domain, struct cli_survey *survey)
{
	struct fi_info *offers = cli_list_offers(provider, domain, FI_EP_UNSPEC);

	for (const struct fi_info *offer = offers; offer; offer = offer->next)
		survey_offer(provider, offer, survey);
	fi_freeinfo(offers);
}

void cli_survey_take(const struct cli_options *options, struct cli_survey *survey)
{
	*survey = (struct cli_survey){ .libfabric = cli_libfabric_path(),
				       .plugin = cli_installed("libfabric/" HMEM_PLUGIN_FILE),
				       .mpi = cli_find_mpi() };
	survey->active_as_is = hmem_hook_is_named() && cli_plugin_is_picked();
	cli_add_hook(options);
	cli_prefer_interface(options, "lo");
	survey->peer = cli_settings().peer;
	unsetenv(HMEM_SETTING_PREFIX "STATS");
	if (!cli_plugin_is_picked())
		survey->problem = cli_explain_missing_plugin();
	survey_runtimes(options, survey);
	if (survey->problem)
		return;
	survey_providers(options->provider, options->domain, survey);

	/* The simulated NIC answers only when it is named. */
	if (!options->provider && options->simulate != HMEM_RUNTIME_COUNT)
		survey_providers(SIMNIC_PROVIDER, options->domain, survey);
}

void cli_survey_free(struct cli_survey *survey)
{
	while (survey->providers) {
		struct cli_provider_facts *facts = survey->providers;

		survey->providers = facts->next;
		free(facts->name);
		free(facts->domain);
		free(facts);
	}
	for (int id = 0; id < HMEM_RUNTIME_COUNT; id++) {
		free(survey->runtimes[id].library);
		free(survey->runtimes[id].problem);
	}
	free(survey->libfabric);
	free(survey->plugin);
	free(survey->problem);
}
