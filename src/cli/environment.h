/* SPDX-License-Identifier: BSD-2-Clause */
/* Changes to the environment. They add to what the user has set, and can be repeated. */
#ifndef HMEM_CLI_ENVIRONMENT_H
#define HMEM_CLI_ENVIRONMENT_H

#include "cli.h"

/* Returns whether LD_LIBRARY_PATH changed. Does nothing for HMEM_RUNTIME_COUNT. */
bool cli_add_simulated_gpu(enum hmem_runtime_id runtime);

/* The hook and its settings, and the simulated NIC under --simulate. Call before any fi_ call. */
void cli_add_hook(const struct cli_options *options);

/* After cli_add_hook(): by --peer, or by the user's own environment. */
bool cli_peer_is_set(void);

void cli_add_preload(void);

/* Adds the MPI layer to LD_PRELOAD. Call it after cli_add_preload(). */
void cli_add_mpi_layer(void);

/*
 * Makes Open MPI and MPICH send through libfabric, and says on the first rank what it has set.
 * `requested` is the provider, or "" for that of this node's NIC. FI_PROVIDER outranks both.
 */
void cli_select_mpi_ofi(const char *requested);

/* Confines the IP providers to loopback, unless the user chose an interface or a domain. */
void cli_prefer_loopback(const struct cli_options *options);

/* Starts this program again in the present environment. */
__attribute__((noreturn)) void cli_restart(char **argv);

#endif
