/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Copying the bytes of a datatype, and no others, between the program's memory and the host. The
 * program's side may lie in several allocations, and partly in host memory, as with MPI_BOTTOM.
 */
#ifndef HMEM_MPI_COPIER_H
#define HMEM_MPI_COPIER_H

#include "datatype.h"
#include "hmem/device.h"

enum mpi_action {
	ACTION_CHECK, /* This only finds the memory and checks its bounds. */
	ACTION_COPY_IN,
	ACTION_COPY_OUT /* This writes the program's memory. */
};

/* Consecutive elements of one datatype. */
struct mpi_elements {
	const struct mpi_datatype *datatype;
	size_t count;
	uintptr_t user; /* This is the address to which the first element's offsets are added. */
	char *host;	/* This corresponds to `user`, or is the first byte if `packed` is set. */
	bool packed;	/* If it is not set, the host has the gaps that the program's memory has. */
};

/* The caller sets the first five fields and zeroes the rest. One thread uses a copier. */
struct mpi_copier {
	enum mpi_action action;
	struct hmem_copies *copies; /* The caller waits for these. ACTION_CHECK needs none. */
	int *error; /* A failure sets this to -FI_E*, now or during that wait, and stops the rest.
		     */
	/* Each allocation that it finds must first finish the program's earlier copies. */
	bool syncs;
	/* This is the last allocation that it has found. It may start as a guess, or as zero. */
	struct hmem_memory memory;

	/* If `snapshot` is set, it is a copy of the program's memory from `snapshot_of` on. */
	const char *snapshot;
	uintptr_t snapshot_of;
};

/* Returns whether the address is memory that only a GPU can touch, and if so describes it. */
bool mpi_is_device(uintptr_t addr, struct hmem_memory *memory);

/* Finds the offsets within which `count` elements lie. Returns 0 or -FI_EMSGSIZE. */
int mpi_find_span(const struct mpi_datatype *datatype, size_t count, int64_t *low, int64_t *high);

/* Starts the action on the elements, as far as the first `limit` bytes of their message go. */
void mpi_copier_add(struct mpi_copier *copier, const struct mpi_elements *elements, size_t limit);

/* Does that after the program's earlier copies, waits, and returns 0 or -FI_E*. */
int mpi_copy(enum mpi_action action, const struct mpi_elements *elements);

#endif
