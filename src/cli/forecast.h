/* SPDX-License-Identifier: BSD-2-Clause */
/* The path that each kind of operation would take on one domain, for one style of program. */
#ifndef HMEM_CLI_FORECAST_H
#define HMEM_CLI_FORECAST_H

#include "domain.h"
#include "hmem/client.h"

#define CLI_MAX_RANGES 16

/* One kind of operation, over the sizes for which its path is the same. Its texts are constants. */
struct cli_range {
	const char *operation; /* "untagged", "tagged", "inject", "rma" or "target" */
	const char *scope;     /* "within a node", "between nodes", or NULL for both */
	size_t min_size;
	size_t max_size;  /* This is SIZE_MAX for no limit but the provider's. */
	const char *path; /* One of cli_path_name(), "rendezvous", "served" or "unavailable" */
};

struct cli_forecast {
	struct fi_hook_hmem_route route; /* This is the path of a plain send. */
	const char *why;
	const char *advice; /* This is NULL if nothing would help. */
	struct cli_range rangees[CLI_MAX_RANGES];
	size_t count;
};

/*
 * Some providers show only when they are given device memory that they cannot take it, so this
 * registers a buffer if there is a GPU. `gpu` may be NULL.
 */
void cli_forecast(const struct cli_domain *domain, const struct fi_info *info,
		  enum hmem_runtime_id runtime, struct hmem_gpu *gpu,
		  struct cli_forecast *forecast);

#endif
