/* SPDX-License-Identifier: BSD-2-Clause */
/* The layer's bounce pool, of which a process has one. Any thread may call these functions. */
#ifndef HMEM_MPI_POOL_H
#define HMEM_MPI_POOL_H

#include "hmem/bounce.h"

/*
 * Gets a buffer that is pinned for the memory's GPU. If `memory` is NULL it gets ordinary memory,
 * of which only the pages that are touched cost anything. Returns 0 or -FI_ENOMEM.
 */
int mpi_pool_get(size_t len, const struct hmem_memory *memory, struct hmem_bounce **bounce);

/* Gives a buffer back. */
void mpi_pool_put(struct hmem_bounce *bounce);

/* Frees the buffers that are not in use. */
void mpi_pool_flush(void);

/* Returns the most bytes that the pool has held. */
uint64_t mpi_pool_peak(void);

#endif
