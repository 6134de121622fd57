/* SPDX-License-Identifier: BSD-2-Clause */
/* Where the bytes of a datatype lie, in a form that suits the runtimes' 2-D copies. */
#ifndef HMEM_MPI_TYPEMAP_H
#define HMEM_MPI_TYPEMAP_H

#include "hmem/util.h"

/*
 * Equal rows at equal distances. Each has one place in the program's memory, and another in the
 * message, which is the data with no gaps and in the datatype's order.
 */
struct mpi_run {
	size_t len;
	size_t rows;
	int64_t offset;
	int64_t stride; /* This may be negative. With one row it is `len`. */
	size_t packed_offset;
	size_t packed_stride;
};

/* A zeroed typemap is empty. The runs need not be in the order of the message. */
struct mpi_typemap {
	size_t size;	/* This is the number of bytes of data. */
	int64_t extent; /* This is the distance from one element to the next. */
	struct mpi_run *runs;
	size_t count;
	size_t room;
	bool failed; /* There was no memory for a run. */
};

/* `count` copies of a typemap, `stride` apart, of which the first is moved by `offset`. */
struct mpi_repeat {
	const struct mpi_typemap *map;
	size_t count;
	int64_t offset;
	int64_t stride;
};

/* Returns how many runs it takes to describe the copies of one of the typemap's runs. */
size_t mpi_repeat_count(const struct mpi_repeat *repeat, const struct mpi_run *run);

/* Returns one of those runs. */
struct mpi_run mpi_repeat_run(const struct mpi_repeat *repeat, const struct mpi_run *run,
			      size_t index);

/* Adds the copies to the end of the message. */
void mpi_typemap_append(struct mpi_typemap *map, const struct mpi_repeat *repeat);

/* Adds contiguous bytes to the end of the message. */
void mpi_typemap_append_bytes(struct mpi_typemap *map, int64_t offset, size_t len);

/* Returns whether any number of elements lie in memory just as they do in the message. */
static inline bool mpi_typemap_is_contiguous(const struct mpi_typemap *map)
{
	return map->count == 1 && map->runs[0].rows == 1 && !map->runs[0].offset &&
	       map->extent == (int64_t)map->size;
}

#endif
