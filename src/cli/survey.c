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
	facts->library = cli_format("%s", hmem_gpu_library(gpu));
	facts->devices = hmem_gpu_count(gpu);
	facts->simulated = hmem_gpu_is_simulated(gpu);

	/* The paths are to be those of a program that uses its GPU. */
	if (facts->devices)
		hmem_gpu_use(gpu, 0);
}

static void survey_domain(struct fi_info *info, struct cli_provider_facts *facts)
{
	struct cli_domain domain;
	const int ret = cli_domain_open(info, &domain);

	if (ret) {
		facts->problem = fi_strerror(-ret);
		return;
	}
	for (int id = 0; id < HMEM_RUNTIME_COUNT; id++) {
		cli_must(domain.hook->query_runtime(domain.hook, hmem_runtime_names[id],
						    &facts->routes[id]),
			 "asking for a runtime's path");
		facts->why[id] = cli_route_text(&domain, facts->routes[id]);
	}
	facts->cooperation = cli_domain_cooperation(&domain);
	cli_domain_close(&domain);
}

/* The offer that stood for all may be for another kind of endpoint than cooperation needs. */
static void survey_cooperation(struct cli_provider_facts *facts)
{
	struct fi_info *offers = cli_find_peer_offers(facts->name, facts->domain);
	struct fi_info *offer = offers;

	while (offer && strcmp(offer->fabric_attr->prov_name, facts->name) != 0)
		offer = offer->next;
	if (offer)
		survey_domain(offer, facts);
	fi_freeinfo(offers);
}

/* A domain is offered once for each address and endpoint type. The first stands for all. */
static void survey_offer(struct fi_info *info, struct cli_provider_facts **list)
{
	const char *name = info->fabric_attr->prov_name;
	const char *domain = info->domain_attr->name ? info->domain_attr->name : "";

	for (; *list; list = &(*list)->next)
		if (!strcmp((*list)->name, name) && !strcmp((*list)->domain, domain))
			return;
	*list = cli_alloc(sizeof(**list));
	(*list)->name = cli_format("%s", name);
	(*list)->domain = cli_format("%s", domain);
	survey_domain(info, *list);
}

static void survey_providers(const char *name, struct cli_survey *survey)
{
	struct fi_info *offers = cli_find_offers(name, NULL, FI_EP_UNSPEC);

	for (struct fi_info *offer = offers; offer; offer = offer->next)
		survey_offer(offer, &survey->providers);
	fi_freeinfo(offers);
}

void cli_survey_take(const struct cli_options *options, struct cli_survey *survey)
{
	*survey = (struct cli_survey){ .libfabric = cli_libfabric_path(),
				       .plugin = cli_installed("libfabric/" HMEM_PLUGIN_FILE) };
	survey->active_as_is = hmem_hook_is_named() && cli_plugin_is_picked();
	cli_add_hook(options);
	cli_prefer_loopback(options);
	survey->peer = cli_peer_is_set();
	unsetenv(HMEM_SETTING_PREFIX "STATS");
	if (!cli_plugin_is_picked())
		survey->problem = cli_explain_missing_plugin();
	for (int id = 0; id < HMEM_RUNTIME_COUNT; id++)
		survey_runtime(id, &survey->runtimes[id]);
	if (survey->problem)
		return;
	survey_providers(options->provider, survey);

	/* The simulated NIC answers only when it is named. */
	if (!options->provider && options->simulate != HMEM_RUNTIME_COUNT)
		survey_providers(SIMNIC_PROVIDER, survey);
	for (struct cli_provider_facts *facts = survey->providers; facts; facts = facts->next)
		if (survey->peer && facts->cooperation.obstacle)
			survey_cooperation(facts);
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
