/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Which device buffers MPI is given as they are. That is so if MPI has GPU support of its own, or
 * if it is known to hand the buffer to libfabric untouched, where the hook takes over. In doubt a
 * buffer is staged, which is always right. Any thread may call these functions.
 */
#ifndef HMEM_MPI_ROUTE_H
#define HMEM_MPI_ROUTE_H

#include "buffer.h"

/* Returns whether MPI's own GPU support covers this kind of call on this memory. */
bool mpi_route_is_native(const struct mpi_call *call, const struct hmem_memory *memory);

/* Returns whether MPI is to get this device buffer, of which `part` is the first that it uses. */
bool mpi_route_passes(const struct mpi_call *call, enum mpi_arg buffer, const struct mpi_part *part,
		      const struct hmem_memory *memory);

/*
 * Returns whether MPI does Put and Get between any two ranks with libfabric's RMA. Every rank gets
 * the same answer.
 */
bool mpi_route_has_rma(void);

/* Returns whether the hook then makes this memory a target for that RMA. */
bool mpi_route_exposes(const struct hmem_memory *memory);

/* Returns whether MPI has a hooked endpoint open. */
bool mpi_route_uses_libfabric(void);

#endif
