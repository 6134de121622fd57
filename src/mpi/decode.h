/* SPDX-License-Identifier: BSD-2-Clause */
/* Working out a datatype's typemap from the calls that built it, which MPI can tell. */
#ifndef HMEM_MPI_DECODE_H
#define HMEM_MPI_DECODE_H

#include "library.h"
#include "typemap.h"

/* A datatype's signature is some number of copies of `type`, which has no gaps. */
struct mpi_signature {
	mpi_handle type;
	size_t size; /* This is 0 if there is no such type, as for the pairs that have padding. */
	bool owned;  /* The layer has made `type`, and must free it. */
};

struct mpi_decoded {
	struct mpi_typemap map;
	struct mpi_signature signature;
	/* It is predefined, or only repeats a predefined type, so any MPI sees that it has no gaps.
	 */
	bool simple;
};

/* Fills in `decoded`, which must be freed even after a failure. Returns 0 or -FI_E*. */
int mpi_decode(mpi_handle type, struct mpi_decoded *decoded);

/* Frees what a decoded type holds. */
void mpi_decoded_free(struct mpi_decoded *decoded);

#endif
