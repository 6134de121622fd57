/* SPDX-License-Identifier: BSD-2-Clause */
/* The MPI that a user of this shell would get, and what the MPI layer would do under it. */
#ifndef HMEM_CLI_SITE_MPI_H
#define HMEM_CLI_SITE_MPI_H

#include <limits.h>

struct cli_mpi_facts {
	char library[PATH_MAX]; /* This is empty if there is no MPI. */
	char name[128];
	char abi[16]; /* "openmpi", "mpich", "standard", or empty for one that the layer lacks */
};

/* A child process loads the library, so call this before any fi_ call. It does not start MPI. */
struct cli_mpi_facts cli_find_mpi(void);

/* Says what the MPI layer would do with device buffers under this MPI. */
const char *cli_mpi_treatment(const struct cli_mpi_facts *facts);

#endif
