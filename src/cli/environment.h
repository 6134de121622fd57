/* SPDX-License-Identifier: BSD-2-Clause */
/* Changes to the environment. They add to what the user has set, and can be repeated. */
#ifndef HMEM_CLI_ENVIRONMENT_H
#define HMEM_CLI_ENVIRONMENT_H

#include "cli.h"

/* Returns whether LD_LIBRARY_PATH changed. Does nothing for HMEM_RUNTIME_COUNT. */
bool cli_add_simulated_gpu(enum hmem_runtime_id runtime);

/* The hook and its settings, and the simulated NIC under --simulate. Call before any fi_ call. */
void cli_add_hook(const struct cli_options *options);

/* After cli_add_hook(), these are the settings from the options and the user's own environment. */
struct hmem_settings cli_settings(void);

void cli_add_preload(void);

/* Makes the preload library say so if this process ends with no statistics to report. */
void cli_expect_statistics(void);

/* Adds the MPI layer to LD_PRELOAD. Call it after cli_add_preload(). */
void cli_add_mpi_layer(void);

/*
 * Makes Open MPI and MPICH send through libfabric, and says on the first rank what it has set.
 * `requested` is the provider, or "" for that of this node's NIC. FI_PROVIDER outranks both.
 */
void cli_select_mpi_ofi(const char *requested);

/* Confines the IP providers to this interface, unless the user chose an interface or a domain. */
void cli_prefer_interface(const struct cli_options *options, const char *interface);

/* Starts this program again in the present environment. */
__attribute__((noreturn)) void cli_restart(char **argv);

#endif
