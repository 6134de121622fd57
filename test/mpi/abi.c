/* SPDX-License-Identifier: BSD-2-Clause */
/* Compares the MPI layer's constants and handles with those of the mpi.h that it is built with. */
#include <dlfcn.h>
#include <stddef.h>

#include "../../src/mpi/abi.h"
#include "jobs.h"

#if defined(MPI_ABI_VERSION)
#define OURS(open_mpi, mpich, standard) (standard)
#elif defined(OPEN_MPI)
#define OURS(open_mpi, mpich, standard) (open_mpi)
#else
#define OURS(open_mpi, mpich, standard) (mpich)
#endif

#define CHECK_CONSTANT(name, meaning, open_mpi, mpich, standard) \
	require((intptr_t)(meaning) == OURS(open_mpi, mpich, standard), #meaning, "abi.h");
#define CHECK_HANDLE(name, meaning, open_mpi, mpich, standard) \
	CHECK_CONSTANT(name, meaning, (intptr_t)dlsym(RTLD_DEFAULT, #open_mpi), mpich, standard)

int main(void)
{
	MPI_Init(NULL, NULL);
	ABI_CONSTANTS(CHECK_CONSTANT)
	ABI_HANDLES(CHECK_HANDLE)
	REQUIRE(sizeof(MPI_Status) <= sizeof(struct mpi_status));
	REQUIRE(sizeof(MPI_Aint) == sizeof(int64_t) && sizeof(MPI_Count) == sizeof(int64_t));
	REQUIRE(sizeof(MPI_File) == sizeof(mpi_word));
	REQUIRE(MPI_SUCCESS == 0 && MPI_BOTTOM == NULL);
	REQUIRE(MPI_MAX_LIBRARY_VERSION_STRING <= ABI_MAX_VERSION_LEN);
	REQUIRE(MPI_MAX_INFO_VAL >= ABI_MAX_INFO_LEN);
#ifdef MPIX_GPU_SUPPORT_CUDA
	REQUIRE(MPIX_GPU_SUPPORT_CUDA == ABI_GPU_CUDA && MPIX_GPU_SUPPORT_ZE == ABI_GPU_ZE &&
		MPIX_GPU_SUPPORT_HIP == ABI_GPU_HIP);
#endif
	report(0, "the ABI");
	return MPI_Finalize();
}
