/* SPDX-License-Identifier: BSD-2-Clause */
/* What the layer has done, for the STATS setting. Any thread may call these functions. */
#ifndef HMEM_MPI_STATS_H
#define HMEM_MPI_STATS_H

#include <stdbool.h>
#include <stddef.h>

/* Counts an operation that has a staged buffer. A persistent one counts at each start. */
void mpi_count_staged(void);

/* Counts a copy between device and host. */
void mpi_count_copy(size_t bytes);

/* Counts a device buffer that MPI is given as it is. */
void mpi_count_passed(void);

/* Records whether MPI uses libfabric. Call it before MPI closes its domains. */
void mpi_stats_note_libfabric(bool used);

/* Prints or writes the statistics, the first time that it is called. */
void mpi_stats_report(void);

#endif
