/* SPDX-License-Identifier: BSD-2-Clause */
/* Giving a described operation to MPI, and keeping it for whichever call completes it. */
#ifndef HMEM_MPI_POST_H
#define HMEM_MPI_POST_H

#include "op.h"

/* Stages the operation, makes the call, and releases `op`. Returns what the program is to get. */
int mpi_post(struct mpi_op *op, struct mpi_call *call);

/* Returns a number that is above the sequence number of every operation posted so far. */
uint64_t mpi_next_sequence(void);

/*
 * Finishes the operations that a call on a window or file has completed. They are those on its
 * object and, if it has one, on its target, whose sequence numbers are below `before`. Returns 0 or
 * -FI_E*.
 */
int mpi_finish_held(const struct mpi_call *call, uint64_t before);

#endif
