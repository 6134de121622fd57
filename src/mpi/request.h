/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The operations that have requests. The program holds MPI's own request, so the layer must see
 * every call that starts, completes or frees one.
 */
#ifndef HMEM_MPI_REQUEST_H
#define HMEM_MPI_REQUEST_H

#include "op.h"

/* The table owns these operations, which it files under their requests. */
extern struct mpi_table mpi_requests;

/* Returns whether that table has any of these requests. The array may be NULL. */
bool mpi_any_is_staged(const struct mpi_handles *requests, size_t count);

/* Finishes those operations whose requests the program has freed and which are now complete. */
void mpi_finish_freed(void);

/* Hands the rest of them to MPI, which is about to be finalized. */
void mpi_abandon_freed(void);

#endif
