/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The datatypes that have been used with device memory. Each is decoded once, and kept until the
 * program has freed it and no operation needs it. Any thread may call these functions.
 */
#ifndef HMEM_MPI_DATATYPE_H
#define HMEM_MPI_DATATYPE_H

#include "decode.h"
#include "table.h"

/* All but `entry` and `refs` is constant. */
struct mpi_datatype {
	struct mpi_entry entry;
	atomic_size_t refs;
	struct mpi_decoded decoded;
	/* The data of one element lies within these offsets. */
	int64_t true_lb;
	int64_t true_ub;
	/*
	 * This has the same signature and no gaps, and describes the data while it is staged. It is
	 * 0 if the datatype is contiguous itself, or if no such type can be made.
	 */
	mpi_handle packed_type;
};

/* Sets `*datatype` and takes a reference on it. Returns 0 or -FI_E*. */
int mpi_datatype_get(mpi_handle handle, struct mpi_datatype **datatype);

/* Drops a reference. */
void mpi_datatype_put(struct mpi_datatype *datatype);

/* Forgets every datatype, while MPI can still free those that the layer has made. */
void mpi_datatypes_forget(void);

#endif
