/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_hmem info: the survey as text and as JSON. */
#include <stdio.h>
#include <string.h>

#include "domain.h"
#include "hmem/stats.h"
#include "survey.h"

#define PROVIDER_ROW "%-18s %-12s %-12s %-8s %s\n"
#define PEER_ROW "%-18s %-12s %-12s %s\n"

static void print_runtime(const char *name, const struct cli_runtime_facts *facts)
{
	if (facts->problem)
		printf("%-11snot found: %s\n", name, facts->problem);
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

static const char *obstacle_of(const struct cli_provider_facts *facts)
{
	return facts->problem ? facts->problem : facts->cooperation.obstacle;
}

static void print_cooperation(const struct cli_provider_facts *providers)
{
	printf("\n" PEER_ROW, "provider", "domain", "cooperates", "engines in order, or why not");
	for (const struct cli_provider_facts *facts = providers; facts; facts = facts->next) {
		const char *obstacle = obstacle_of(facts);
		const struct cli_engines_text engines =
			cli_engines_text(facts->cooperation.copiers);

		printf(PEER_ROW, facts->name, facts->domain, obstacle ? "no" : "yes",
		       obstacle ? obstacle : engines.text);
	}
}

static void print_text(const struct cli_survey *survey)
{
	printf("libfabric  %u.%u, %s\n", FI_MAJOR(fi_version()), FI_MINOR(fi_version()),
	       survey->libfabric);
	printf("plugin     " PACKAGE_NAME " " PACKAGE_VERSION ", %s\n", survey->plugin);
	if (survey->problem)
		printf("hook       NOT picked: %s\n", survey->problem);
	else
		printf("hook       picked by libfabric under 'fi_hmem run', %s\n",
		       survey->active_as_is ? "and without it" : "but not without it");
	putchar('\n');
	for (int id = 0; id < HMEM_RUNTIME_COUNT; id++)
		print_runtime(hmem_runtime_names[id], &survey->runtimes[id]);
	if (survey->providers)
		printf("\n" PROVIDER_ROW, "provider", "domain", "runtimes", "path", "why");
	for (const struct cli_provider_facts *facts = survey->providers; facts; facts = facts->next)
		print_provider(facts);
	if (survey->providers && survey->peer)
		print_cooperation(survey->providers);
}

static void json_member(const char *name, const char *text, const char *after)
{
	printf("\"%s\": ", name);
	if (text)
		hmem_print_json_string(stdout, text);
	else
		fputs("null", stdout);
	fputs(after, stdout);
}

static const char *json_bool(bool value)
{
	return value ? "true" : "false";
}

static void json_runtime(const char *name, const struct cli_runtime_facts *facts)
{
	printf("    {\"name\": \"%s\", \"devices\": %d, \"simulated\": %s, ", name, facts->devices,
	       json_bool(facts->simulated));
	json_member("library", facts->library, ", ");
	json_member("error", facts->problem, "}");
}

static void json_cooperation(const struct cli_provider_facts *facts)
{
	const char *obstacle = obstacle_of(facts);
	const char *separator = "";

	printf("\"peer\": {\"cooperates\": %s, ", json_bool(!obstacle));
	json_member("why_not", obstacle, ", \"engines\": [");
	for (size_t i = 0; !obstacle && i < HMEM_COUNT(hmem_copier_order); i++) {
		const enum fi_hook_hmem_copier id = hmem_copier_order[i];

		if (!(facts->cooperation.copiers & 1U << id))
			continue;
		printf("%s\"%s\"", separator, hmem_copier_name(id));
		separator = ", ";
	}
	fputs("]}", stdout);
}

static void json_provider(const struct cli_provider_facts *facts)
{
	fputs("    {", stdout);
	json_member("name", facts->name, ", ");
	json_member("domain", facts->domain, ", ");
	json_member("error", facts->problem, ", \"paths\": {");
	for (int id = 0; !facts->problem && id < HMEM_RUNTIME_COUNT; id++) {
		printf("%s\n      \"%s\": {", id ? "," : "", hmem_runtime_names[id]);
		json_member("path", cli_path_name(facts->routes[id].path), ", ");
		json_member("reason", hmem_reason_name(facts->routes[id].reason), ", ");
		json_member("why", facts->why[id], "}");
	}
	fputs("},\n      ", stdout);
	json_cooperation(facts);
	putchar('}');
}

static void print_json(const struct cli_survey *survey)
{
	printf("{\n  \"version\": \"" PACKAGE_VERSION "\",\n");
	printf("  \"libfabric\": {\"version\": \"%u.%u\", ", FI_MAJOR(fi_version()),
	       FI_MINOR(fi_version()));
	json_member("library", survey->libfabric, "},\n");
	printf("  \"hook\": {\"picked\": %s, \"active_without_run\": %s, ",
	       json_bool(!survey->problem), json_bool(survey->active_as_is));
	json_member("plugin", survey->plugin, ", ");
	json_member("error", survey->problem, "},\n  \"runtimes\": [\n");
	for (int id = 0; id < HMEM_RUNTIME_COUNT; id++) {
		json_runtime(hmem_runtime_names[id], &survey->runtimes[id]);
		puts(id + 1 < HMEM_RUNTIME_COUNT ? "," : "");
	}
	puts("  ],\n  \"providers\": [");
	for (const struct cli_provider_facts *facts = survey->providers; facts;
	     facts = facts->next) {
		json_provider(facts);
		puts(facts->next ? "," : "");
	}
	puts("  ]\n}");
}

static int judge(const struct cli_options *options, const struct cli_survey *survey)
{
	if (survey->problem)
		return CLI_NO_HOOK;
	if (!survey->providers)
		cli_die(CLI_UNAVAILABLE, "found no provider %s",
			options->provider ? options->provider : "at all");
	for (const struct cli_provider_facts *facts = survey->providers; facts; facts = facts->next)
		if (!facts->problem)
			return CLI_OK;
	return CLI_FAILED;
}

int cli_info(const struct cli_options *options)
{
	struct cli_survey survey;
	int status;

	cli_survey_take(options, &survey);
	if (options->json)
		print_json(&survey);
	else
		print_text(&survey);
	status = judge(options, &survey);
	cli_survey_free(&survey);
	return status;
}
