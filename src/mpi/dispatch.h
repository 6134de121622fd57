/* SPDX-License-Identifier: BSD-2-Clause */
/* The way from an exported function to its handler, for calls that may need the layer. */
#ifndef HMEM_MPI_DISPATCH_H
#define HMEM_MPI_DISPATCH_H

#include "call.h"

/* Does a call whose arguments are in `words`, of which there are CALL_MAX_ARGS. */
int mpi_dispatch(struct mpi_function *function, enum mpi_entry_name by, const mpi_word *words);

#endif
