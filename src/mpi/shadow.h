/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A host copy of a window in device memory. In MPI's separate memory model it is the public copy,
 * which peers access, and the device memory is the private copy, which the program uses.
 *
 * Neither side tells what it has changed. So a third copy holds what both had at the last merge,
 * and each side's changes are the bytes that differ from that.
 */
#ifndef HMEM_MPI_SHADOW_H
#define HMEM_MPI_SHADOW_H

#include "hmem/bounce.h"

struct mpi_shadow {
	uintptr_t device;
	size_t size;
	struct hmem_bounce *public_copy;
	struct hmem_bounce *merged;
};

/* Makes the copies of a shadow whose range is set. Returns 0 or -FI_E*, as the next two do. */
int mpi_shadow_open(struct mpi_shadow *shadow);

/* Gives each side the other's changes. The caller serializes the merges of one shadow. */
int mpi_shadow_merge(struct mpi_shadow *shadow);

/* Does half of a merge for one range: the public copy gets the program's changes. */
int mpi_shadow_publish(struct mpi_shadow *shadow, size_t offset, size_t len);

/* Frees the copies, even after a failure to open. */
void mpi_shadow_close(struct mpi_shadow *shadow);

#endif
