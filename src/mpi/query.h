/* SPDX-License-Identifier: BSD-2-Clause */
/* The questions that programs ask before they give MPI a device buffer. */
#ifndef HMEM_MPI_QUERY_H
#define HMEM_MPI_QUERY_H

#include "library.h"

/* Returns MPI's own answer for a runtime. */
bool mpi_library_supports(enum hmem_runtime_id runtime);

/* These say yes if MPI does, or if the layer serves this MPI and this runtime. */
HMEM_EXPORT int MPIX_Query_cuda_support(void);
HMEM_EXPORT int MPIX_Query_hip_support(void);
HMEM_EXPORT int MPIX_Query_rocm_support(void);
HMEM_EXPORT int MPIX_Query_ze_support(void);
HMEM_EXPORT int MPIX_GPU_query_support(int gpu_type, int *supported);

#endif
