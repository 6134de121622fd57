/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An operation: the buffers of one call, from the time that they are described until MPI has
 * finished with them. A handler describes it on its stack and gives it to mpi_post(). Host buffers
 * cost no lock or allocation on the way.
 *
 * MPI lets only one thread at a time start or complete an operation, so it has no lock.
 */
#ifndef HMEM_MPI_OP_H
#define HMEM_MPI_OP_H

#include "buffer.h"

/* Buffers are indexed by ARG_SEND_BUF, ARG_RECV_BUF and ARG_COMPARE_BUF. */
#define OP_BUFFERS 3

/* Each of two buffers can have new counts, new displacements twice over, and new datatypes. */
#define OP_MAX_ARRAYS 8

/* The arguments that describe one buffer. A call has only some of them. */
struct mpi_buffer_args {
	enum mpi_arg count;
	enum mpi_arg counts;
	enum mpi_arg displs;
	enum mpi_arg type;
	enum mpi_arg types;
};

enum mpi_place {
	PLACE_UNKNOWN, /* It has no data so far, or under MPI_BOTTOM only host memory. */
	PLACE_AS_IS,   /* It is host memory, or device memory that MPI can be given. */
	PLACE_STAGED
};

struct mpi_op {
	/* A handler may set these. */
	int error;	 /* This is the first -FI_E* that describing it has met. */
	bool keeps_gaps; /* MPI must get the program's own datatype. */
	bool counted;	 /* Its status says how much has arrived, which may be less than fits. */
	size_t slots[OP_BUFFERS]; /* This is the length of a buffer's array of datatypes. */
	size_t partitions;

	struct mpi_entry entry;
	const char *name;
	struct mpi_object object;
	int target;	   /* This is the rank that a one-sided operation accesses. */
	uint64_t sequence; /* This orders one-sided operations by when their calls returned. */
	bool persistent;
	bool active;	/* It has been started, and its results have not been copied back. */
	bool *arrived;	/* These partitions have been copied back already. */
	int copy_error; /* This is 0, or the -FI_E* of its latest copies in or back. */

	enum mpi_place places[OP_BUFFERS];
	struct mpi_buffer buffers[OP_BUFFERS];
	/* MPI has these in place of the program's arrays. */
	void *arrays[OP_MAX_ARRAYS];
	size_t array_count;
};

/* Returns which arguments describe a buffer in this call. */
struct mpi_buffer_args mpi_buffer_args(const struct mpi_call *call, enum mpi_arg buffer);

/* Returns the part that a buffer's own count and datatype describe. With no count it has one. */
struct mpi_part mpi_whole(const struct mpi_call *call, enum mpi_arg buffer, unsigned flow);

/* Returns one element of an array of counts or of displacements. */
int64_t mpi_array_at(const struct mpi_call *call, enum mpi_arg array, size_t index);

/* Says that MPI will use this part of a buffer. The first that has data decides its place. */
void mpi_op_add(struct mpi_op *op, const struct mpi_call *call, enum mpi_arg buffer,
		struct mpi_part part);

/* Makes an array of `len` counts or displacements into ints, if the call is CALL_NARROWED. */
void mpi_op_narrow(struct mpi_op *op, struct mpi_call *call, enum mpi_arg array, size_t len);

/* Returns whether anything of the operation must be kept until MPI has finished with it. */
bool mpi_op_is_needed(const struct mpi_op *op);

/* Gets the host buffers, and puts them in the call's arguments. Returns 0 or -FI_E*. */
int mpi_op_stage(struct mpi_op *op, struct mpi_call *call);

/*
 * Starts to copy in what MPI will read, and checks what it will write. After the caller has waited
 * for `copies`, which several operations can share, `copy_error` has the result.
 */
void mpi_op_copy_in(struct mpi_op *op, struct hmem_copies *copies);

/*
 * In the same way, starts to copy back what MPI has written, unless that has been done. The
 * operation is then no longer active. Only a counted one needs the status.
 */
void mpi_op_copy_back(struct mpi_op *op, const struct mpi_status *status,
		      struct hmem_copies *copies);

/* These do the same for one operation, wait, and return 0 or -FI_E*. The first makes it active. */
int mpi_op_start(struct mpi_op *op);
int mpi_op_finish(struct mpi_op *op, const struct mpi_status *status);

/* Copies `count` partitions in or back. Threads may do so at once for different partitions. */
int mpi_op_copy_partitions(struct mpi_op *op, size_t first, size_t count);

/* Frees what the operation holds, but not the operation itself. */
void mpi_op_release(struct mpi_op *op);

/* Does the same for an operation on the heap, and frees that too. */
void mpi_op_free(struct mpi_op *op);

/* Returns the operation that an entry of a table belongs to. The entry may be NULL. */
static inline struct mpi_op *mpi_op_of(struct mpi_entry *entry)
{
	return entry ? HMEM_CONTAINER(entry, struct mpi_op, entry) : NULL;
}

#endif
