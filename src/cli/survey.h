/* SPDX-License-Identifier: BSD-2-Clause */
/* What fi_hmem info finds out, apart from how it is printed. The survey owns its strings. */
#ifndef HMEM_CLI_SURVEY_H
#define HMEM_CLI_SURVEY_H

#include "forecast.h"
#include "site_mpi.h"

struct cli_runtime_facts {
	char *library;
	char *problem; /* NULL if it has a GPU */
	struct hmem_gpu *gpu;
	int devices;
	bool simulated;
};

struct cli_provider_facts {
	struct cli_provider_facts *next;
	char *name;
	char *domain;
	const char *problem;			   /* NULL if the domain opened */
	struct cli_forecast forecasts[CLI_STYLES]; /* for the survey's `runtime` */

	/* These are for a program that asks as MPI does. */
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
	enum hmem_runtime_id
		runtime; /* that of the options, or else the first with a GPU, or CUDA */
	struct cli_mpi_facts mpi;
	struct cli_provider_facts *providers;
};

void cli_survey_take(const struct cli_options *options, struct cli_survey *survey);
void cli_survey_free(struct cli_survey *survey);

void cli_survey_print(const struct cli_survey *survey);
void cli_survey_print_json(const struct cli_survey *survey);

#endif
