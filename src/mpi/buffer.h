/* SPDX-License-Identifier: BSD-2-Clause */
/* One buffer argument of a call, and the host buffer that MPI gets in its place. */
#ifndef HMEM_MPI_BUFFER_H
#define HMEM_MPI_BUFFER_H

#include "copier.h"
#include "hmem/bounce.h"

enum mpi_flow {
	FLOW_NONE = 0,	  /* MPI may use the memory, but what it holds does not matter. */
	FLOW_IN = 1 << 0, /* MPI reads it, so it is copied to the host first. */
	FLOW_OUT = 1 << 1 /* MPI writes it, so it is copied back afterwards. */
};

/* Consecutive elements of a buffer, such as one rank's share in a collective. */
struct mpi_part {
	mpi_handle type;
	int64_t count;
	int64_t index;	/* It begins this many elements into the buffer. */
	int64_t offset; /* It is then moved by this many bytes. */
	unsigned flow;	/* enum mpi_flow */
	size_t slot;	/* If each part has its own datatype, this is its place in the arrays. */
};

struct mpi_block {
	struct mpi_part part;
	struct mpi_datatype *datatype; /* The block holds a reference on it. */
	bool packed;		       /* MPI gets the datatype's `packed_type`. */
	int64_t host_offset;	       /* This is counted from the buffer's `host`. */
};

enum mpi_layout {
	LAYOUT_SAME,	/* The host buffer has the gaps too, so MPI gets the same datatype. */
	LAYOUT_PACKED,	/* The elements lose their gaps, but keep their indices. */
	LAYOUT_SEPARATE /* Each block is also given a new place, next to the one before. */
};

/* A zeroed buffer has no blocks, and needs only `user` to be set. */
struct mpi_buffer {
	uintptr_t user;
	struct hmem_memory memory; /* This is the allocation in which it was last found. */
	struct mpi_block *blocks;
	size_t count;
	size_t room;
	struct hmem_bounce *bounce; /* This is NULL unless the buffer is staged. */
	char *host;		    /* MPI gets this for `user`. It may lie outside `bounce`. */
};

/* Adds a part whose count is positive. Returns 0 or -FI_E*, as the next functions do. */
int mpi_buffer_add(struct mpi_buffer *buffer, const struct mpi_part *part);

/* Returns whether any of the last block is device memory, and if so sets `memory`. */
bool mpi_buffer_finds_device(struct mpi_buffer *buffer);

/* Places the blocks, and gets the host buffer. */
int mpi_buffer_stage(struct mpi_buffer *buffer, enum mpi_layout layout);

/* Returns a block in the form that a copier takes. */
struct mpi_elements mpi_buffer_elements(const struct mpi_buffer *buffer,
					const struct mpi_block *block);

/* Frees what the buffer holds. */
void mpi_buffer_free(struct mpi_buffer *buffer);

#endif
