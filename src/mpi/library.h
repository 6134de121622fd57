/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The MPI library of this process. It is found at the first call that the layer sees, because
 * Python and others load it late. All that is declared here is constant from then on.
 */
#ifndef HMEM_MPI_LIBRARY_H
#define HMEM_MPI_LIBRARY_H

#include <string.h>

#include "abi.h"
#include "hmem/settings.h"
#include "hmem/util.h"

/* It is called with the arguments that it really has. */
typedef void (*mpi_any_function)(void);

struct mpi_library {
	bool recognised; /* If it is not, the layer passes every call on unchanged. */
	int version;	 /* This is MPI_VERSION. */
	char name[80];	 /* This is the first line of its description of itself. */
};

extern struct mpi_library mpi_library;
extern struct mpi_abi mpi_abi;
extern struct mpi_functions pmpi;
extern struct hmem_settings mpi_settings;

/* Finds the library, unless that has been done. Returns false if the process has no MPI yet. */
bool mpi_library_find(void);

/* Returns the definition that a call would reach if the layer were not loaded, or NULL. */
mpi_any_function mpi_library_symbol(const char *name);

/* Returns whether a function is part of the MPI library itself, and not of a tool. */
bool mpi_library_holds(mpi_any_function function);

/* Clears the part of an argument that is not the handle. MPICH's file handles are whole words. */
static inline mpi_handle mpi_handle_of(mpi_word word)
{
	return mpi_abi.handle_size == sizeof(uint32_t) ? (uint32_t)word : word;
}

/* These read and write one element of an array of handles. */
static inline mpi_handle mpi_handle_at(const struct mpi_handles *array, size_t index)
{
	return mpi_abi.handle_size == sizeof(uint32_t) ? ((const uint32_t *)array)[index] :
							 ((const mpi_handle *)array)[index];
}

static inline void mpi_set_handle_at(struct mpi_handles *array, size_t index, mpi_handle handle)
{
	memcpy((char *)array + index * (size_t)mpi_abi.handle_size, &handle,
	       (size_t)mpi_abi.handle_size);
}

/* Returns one element of an array of statuses. */
static inline struct mpi_status *mpi_status_at(struct mpi_status *array, size_t index)
{
	return (struct mpi_status *)((char *)array + index * (size_t)mpi_abi.status_size);
}

/* Returns the MPI_ERROR field of a status. */
static inline int *mpi_status_error(struct mpi_status *status)
{
	return (int *)((char *)status + mpi_abi.status_error);
}

#endif
