/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A window whose device memory MPI is given as it is, because the hook makes that a target for RMA.
 *
 * MPI uses RMA only for a contiguous Put or Get to another rank. For any other access the target's
 * CPU would touch the memory. So the origin does such an access itself, at once, with contiguous
 * Gets and Puts. Those go through a second window on the same memory, whose exclusive lock makes
 * the access atomic.
 */
#ifndef HMEM_MPI_EXPOSED_H
#define HMEM_MPI_EXPOSED_H

#include <pthread.h>

#include "call.h"

/* All is constant once it is open. */
struct mpi_exposed {
	pthread_mutex_t lock; /* This is held during an epoch on `window`. */
	mpi_handle window;    /* Its displacements are in bytes. */
	int64_t *units;	      /* This has each rank's displacement unit in the program's window. */
	int ranks;
	int rank;
	uintptr_t base;
	size_t size;
};

/* Opens it for a call of MPI_Win_create(). This is collective, and returns an MPI error code. */
int mpi_exposed_open(struct mpi_exposed *exposed, const struct mpi_call *call);

/* Does a one-sided call on the program's window, and returns what the program is to get. */
int mpi_exposed_access(struct mpi_exposed *exposed, struct mpi_call *call);

/* Closes it. This is collective. */
void mpi_exposed_close(struct mpi_exposed *exposed);

#endif
