/* SPDX-License-Identifier: BSD-2-Clause */
/* The survey as tables. */
#include <stdio.h>
#include <string.h>

#include "survey.h"

#define PROVIDER_ROW "%-18s %-12s %-12s %-8s %s\n"
#define DETAIL_ROW "  %-32s%-26s%s\n"

static void print_runtime(const char *name, const struct cli_runtime_facts *facts)
{
	if (facts->problem)
		printf("%-11s%s\n", name, facts->problem);
	else
		printf("%-11s%d %sGPU%s, %s\n", name, facts->devices,
		       facts->simulated ? "simulated " : "", facts->devices == 1 ? "" : "s",
		       facts->library);
}

/* Runtimes that take the same path for the same reason share a row. */
static void print_provider(const struct cli_provider_facts *facts)
{
	unsigned printed = 0;

	if (facts->problem) {
		printf(PROVIDER_ROW, facts->name, facts->domain, "-", "error", facts->problem);
		return;
	}
	for (int first = 0; first < HMEM_RUNTIME_COUNT; first++) {
		char names[32] = "";
		char *end = names;

		if (printed & 1U << first)
			continue;
		for (int id = first; id < HMEM_RUNTIME_COUNT; id++) {
			if (strcmp(facts->why[id], facts->why[first]) != 0)
				continue;
			end = stpcpy(stpcpy(end, id > first ? "," : ""), hmem_runtime_names[id]);
			printed |= 1U << id;
		}
		printf(PROVIDER_ROW, facts->name, facts->domain, names,
		       cli_path_name(facts->routes[first].path), facts->why[first]);
	}
}

static void print_range(const struct cli_range *range)
{
	static const char *const titles[][2] = { { "untagged", "untagged messages" },
						 { "tagged", "tagged messages" },
						 { "inject", "injects" },
						 { "rma", "RMA, as the initiator" },
						 { "target", "RMA, as the target" } };
	char sizes[sizeof(struct cli_size_text) + 8] = "any size";
	char title[64];
	size_t i = 0;

	while (strcmp(titles[i][0], range->operation) != 0)
		i++;
	snprintf(title, sizeof(title), "%s%s%s", range->scope ? range->operation : titles[i][1],
		 range->scope ? ", " : "", range->scope ? range->scope : "");
	if (range->min_size > 1)
		snprintf(sizes, sizeof(sizes), "from %s", cli_size_text(range->min_size).text);
	else if (range->max_size != SIZE_MAX)
		snprintf(sizes, sizeof(sizes), "up to %s", cli_size_text(range->max_size).text);
	printf(DETAIL_ROW, title, sizes, range->path);
}

static void print_forecast(const struct cli_survey *survey, const struct cli_provider_facts *facts,
			   enum cli_style style, const char *whom)
{
	const struct cli_forecast *forecast = &facts->forecasts[style];
	const struct fi_hook_hmem_cooperation *cooperation = &facts->cooperation;

	printf("\n%s on %s, with %s memory, for %s\n", facts->name, facts->domain,
	       hmem_runtime_names[survey->runtime], whom);
	for (size_t i = 0; i < forecast->count; i++)
		print_range(&forecast->rangees[i]);
	if (forecast->route.reason)
		printf("  why: %s\n", forecast->why);
	if (survey->peer && cooperation->obstacle)
		printf("  peers: do not cooperate: %s\n", cooperation->obstacle);
	else if (survey->peer)
		printf("  peers: cooperate; engines in order: %s\n",
		       cli_engines_text(cooperation->copiers).text);
	if (forecast->advice)
		printf("  better: %s\n", forecast->advice);
}

static bool are_alike(const struct cli_forecast *a, const struct cli_forecast *b)
{
	return a->route.reason == b->route.reason && a->count == b->count &&
	       !memcmp(a->rangees, b->rangees, a->count * sizeof(*a->rangees));
}

static void print_details(const struct cli_survey *survey, const struct cli_provider_facts *facts)
{
	if (are_alike(&facts->forecasts[CLI_LIKE_MPI], &facts->forecasts[CLI_REGISTERING])) {
		print_forecast(survey, facts, CLI_LIKE_MPI, "MPI and any other program");
		return;
	}
	print_forecast(survey, facts, CLI_LIKE_MPI, "MPI");
	print_forecast(survey, facts, CLI_REGISTERING, "a program that registers its own memory");
}

static void print_mpi(struct cli_mpi_facts mpi)
{
	if (!*mpi.library) {
		puts("MPI        none found beside an mpirun on PATH, or by the loader");
		return;
	}
	cli_make_printable(mpi.name);
	printf("MPI        %s, %s\n           %s\n", mpi.name, mpi.library,
	       cli_mpi_treatment(&mpi));
}

void cli_survey_print(const struct cli_survey *survey)
{
	printf("libfabric  %u.%u, %s\n", FI_MAJOR(fi_version()), FI_MINOR(fi_version()),
	       survey->libfabric);
	printf("plugin     " PACKAGE_NAME " " PACKAGE_VERSION ", %s\n", survey->plugin);
	if (survey->problem)
		printf("hook       NOT picked: %s\n", survey->problem);
	else
		printf("hook       picked by libfabric under 'fi_hmem run', %s\n",
		       survey->active_as_is ? "and without it" : "but not without it");
	print_mpi(survey->mpi);
	putchar('\n');
	for (int id = 0; id < HMEM_RUNTIME_COUNT; id++)
		print_runtime(hmem_runtime_names[id], &survey->runtimes[id]);
	if (survey->providers)
		printf("\n" PROVIDER_ROW, "provider", "domain", "runtimes", "MPI path", "why");
	for (const struct cli_provider_facts *facts = survey->providers; facts; facts = facts->next)
		print_provider(facts);
	for (const struct cli_provider_facts *facts = survey->providers; facts; facts = facts->next)
		if (!facts->problem)
			print_details(survey, facts);
}
