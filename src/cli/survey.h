/* SPDX-License-Identifier: BSD-2-Clause */
/* What fi_hmem info finds out, apart from how it is printed. The survey owns its strings. */
#ifndef HMEM_CLI_SURVEY_H
#define HMEM_CLI_SURVEY_H

#include <rdma/fi_ext_hook_hmem.h>

#include "cli.h"

struct cli_runtime_facts {
	char *library;
	char *problem; /* NULL if it has a GPU */
	int devices;
	bool simulated;
};

struct cli_provider_facts {
	struct cli_provider_facts *next;
	char *name;
	char *domain;
	const char *problem; /* NULL if the domain opened */
	struct fi_hook_hmem_route routes[HMEM_RUNTIME_COUNT];
	const char *why[HMEM_RUNTIME_COUNT];
	struct fi_hook_hmem_cooperation cooperation;
};

struct cli_survey {
	char *libfabric;
	char *plugin;
	char *problem;	   /* NULL if libfabric picks the plugin under fi_hmem */
	bool active_as_is; /* for a program that is started without fi_hmem */
	bool peer;	   /* the PEER setting */
	struct cli_runtime_facts runtimes[HMEM_RUNTIME_COUNT];
	struct cli_provider_facts *providers;
};

void cli_survey_take(const struct cli_options *options, struct cli_survey *survey);
void cli_survey_free(struct cli_survey *survey);

#endif
