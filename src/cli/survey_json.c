/* SPDX-License-Identifier: BSD-2-Clause */
/* The survey as JSON. fi_hmem(1) describes the members, all of which are released. */
#include <stdlib.h>

#include "hmem/stats.h"
#include "json.h"
#include "survey.h"

static void print_runtime(const char *name, const struct cli_runtime_facts *facts)
{
	cli_json_object(NULL);
	cli_json_text("name", name);
	cli_json_size("devices", (size_t)facts->devices);
	cli_json_bool("simulated", facts->simulated);
	cli_json_text("library", facts->library);
	cli_json_text("error", facts->problem);
	cli_json_end();
}

static void print_route(struct fi_hook_hmem_route route, const char *why)
{
	cli_json_text("path", cli_path_name(route.path));
	cli_json_text("reason", hmem_reason_name(route.reason));
	cli_json_text("why", why);
}

static void print_cooperation(const struct cli_provider_facts *facts)
{
	const char *obstacle = facts->problem ? facts->problem : facts->cooperation.obstacle;

	cli_json_object("peer");
	cli_json_bool("cooperates", !obstacle);
	cli_json_text("why_not", obstacle);
	cli_json_array("engines");
	for (size_t i = 0; !obstacle && i < HMEM_COUNT(hmem_copier_order); i++)
		if (facts->cooperation.copiers & 1U << hmem_copier_order[i])
			cli_json_text(NULL, hmem_copier_name(hmem_copier_order[i]));
	cli_json_end();
	cli_json_end();
}

static void print_forecast(const char *name, const struct cli_forecast *forecast)
{
	cli_json_object(name);
	print_route(forecast->route, forecast->why);
	cli_json_text("advice", forecast->advice);
	cli_json_array("operations");
	for (size_t i = 0; i < forecast->count; i++) {
		const struct cli_range *range = &forecast->rangees[i];

		cli_json_object(NULL);
		cli_json_text("operation", range->operation);
		cli_json_text("scope", range->scope);
		cli_json_size("min_size", range->min_size);
		cli_json_size("max_size", range->max_size);
		cli_json_text("path", range->path);
		cli_json_end();
	}
	cli_json_end();
	cli_json_end();
}

static void print_provider(const struct cli_provider_facts *facts)
{
	cli_json_object(NULL);
	cli_json_text("name", facts->name);
	cli_json_text("domain", facts->domain);
	cli_json_text("error", facts->problem);
	cli_json_object("paths");
	for (int id = 0; !facts->problem && id < HMEM_RUNTIME_COUNT; id++) {
		cli_json_object(hmem_runtime_names[id]);
		print_route(facts->routes[id], facts->why[id]);
		cli_json_end();
	}
	cli_json_end();
	print_cooperation(facts);
	cli_json_object("programs");
	if (!facts->problem) {
		print_forecast("mpi", &facts->forecasts[CLI_LIKE_MPI]);
		print_forecast("registering", &facts->forecasts[CLI_REGISTERING]);
	}
	cli_json_end();
	cli_json_end();
}

static void print_mpi(const struct cli_mpi_facts *mpi)
{
	if (!*mpi->library) {
		cli_json_text("mpi", NULL);
		return;
	}
	cli_json_object("mpi");
	cli_json_text("name", mpi->name);
	cli_json_text("library", mpi->library);
	cli_json_text("abi", *mpi->abi ? mpi->abi : NULL);
	cli_json_text("layer", cli_mpi_treatment(mpi));
	cli_json_end();
}

static void print_software(const struct cli_survey *survey)
{
	char *version = cli_format("%u.%u", FI_MAJOR(fi_version()), FI_MINOR(fi_version()));

	cli_json_text("version", PACKAGE_VERSION);
	cli_json_object("libfabric");
	cli_json_text("version", version);
	cli_json_text("library", survey->libfabric);
	cli_json_end();
	cli_json_object("hook");
	cli_json_bool("picked", !survey->problem);
	cli_json_bool("active_without_run", survey->active_as_is);
	cli_json_text("plugin", survey->plugin);
	cli_json_text("error", survey->problem);
	cli_json_end();
	print_mpi(&survey->mpi);
	free(version);
}

void cli_survey_print_json(const struct cli_survey *survey)
{
	cli_json_object(NULL);
	print_software(survey);
	cli_json_array("runtimes");
	for (int id = 0; id < HMEM_RUNTIME_COUNT; id++)
		print_runtime(hmem_runtime_names[id], &survey->runtimes[id]);
	cli_json_end();
	cli_json_text("runtime", hmem_runtime_names[survey->runtime]);
	cli_json_array("providers");
	for (const struct cli_provider_facts *facts = survey->providers; facts; facts = facts->next)
		print_provider(facts);
	cli_json_end();
	cli_json_end();
}
