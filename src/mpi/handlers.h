/* SPDX-License-Identifier: BSD-2-Clause */
/* The handlers that calls.def names, by the files that define them. */
#ifndef HMEM_MPI_HANDLERS_H
#define HMEM_MPI_HANDLERS_H

#include "call.h"

/* transfer.c */
mpi_handler mpi_exchange;
mpi_handler mpi_pack;
mpi_handler mpi_file_access;
mpi_handler mpi_file_end;
mpi_handler mpi_attach;

/* collective.c */
mpi_handler mpi_broadcast;
mpi_handler mpi_gather;
mpi_handler mpi_scatter;
mpi_handler mpi_alltoall;
mpi_handler mpi_reduce;
mpi_handler mpi_reduce_scatter;
mpi_handler mpi_reduce_local;
mpi_handler mpi_neighbor_gather;
mpi_handler mpi_neighbor_alltoall;

/* request.c */
mpi_handler mpi_start;
mpi_handler mpi_free_request;
mpi_handler mpi_free_comm;
mpi_handler mpi_disconnect;
mpi_handler mpi_ready;
mpi_handler mpi_arrived;

/* complete.c */
mpi_handler mpi_complete;

/* window.c */
mpi_handler mpi_create_window;
mpi_handler mpi_free_window;
mpi_handler mpi_describe_window;
mpi_handler mpi_access;
mpi_handler mpi_synchronise;
mpi_handler mpi_barrier;

/* datatype.c */
mpi_handler mpi_free_type;

/* query.c */
mpi_handler mpi_list_memory_kinds;

/* dispatch.c */
mpi_handler mpi_finalize;

#endif
