/* SPDX-License-Identifier: BSD-2-Clause */
/* What programs ask before they hand MPI a device buffer. HMEM_TEST_ANSWER=0 expects a no. */
#include <dlfcn.h>

#include "cases.h"

static bool expected;

/* An MPI declares only some of these, and one that is missing is a no. */
static void asking_by_name(void)
{
	static const char *const names[] = { "MPIX_Query_cuda_support", "MPIX_Query_hip_support",
					     "MPIX_Query_rocm_support", "MPIX_Query_ze_support" };

	FOR_EACH(name, names) {
		int (*query)(void) = dlsym(RTLD_DEFAULT, *name);

		if ((query && query()) != expected)
			fail("%s gives the wrong answer", *name);
	}
}

#ifdef MPIX_GPU_SUPPORT_CUDA
static void asking_by_type(void)
{
	static const int types[] = { MPIX_GPU_SUPPORT_CUDA, MPIX_GPU_SUPPORT_ZE,
				     MPIX_GPU_SUPPORT_HIP };

	FOR_EACH(type, types) {
		int supported = -1;

		EXPECT(!MPIX_GPU_query_support(*type, &supported) && supported == expected);
	}
}
#endif

#if MPI_VERSION >= 5
static void asking_for_kinds(void)
{
	static const char *const kinds[] = { [HMEM_CUDA] = "cuda", "rocm", "level_zero" };
	char value[MPI_MAX_INFO_VAL + 1] = "";
	int len = sizeof(value);
	MPI_Info info;
	int found;

	MPI_Comm_get_info(WORLD, &info);
	MPI_Info_get_string(info, "mpi_memory_alloc_kinds", &len, value, &found);
	EXPECT(found && strstr(value, "mpi") && strstr(value, "system"));
	EXPECT((strstr(value, kinds[hmem_gpu_runtime(gpu)]) != NULL) == expected);
	MPI_Info_free(&info);
}
#endif

/* Programs choose their GPU by their rank on the node. */
static void finding_the_node(void)
{
	MPI_Comm node;
	int size;

	MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
	MPI_Comm_size(node, &size);
	EXPECT(size == RANKS);
	MPI_Comm_free(&node);
}

void query_cases(void)
{
	expected = setting("HMEM_TEST_ANSWER", true);
	check(asking_by_name, "query/support");
#ifdef MPIX_GPU_SUPPORT_CUDA
	check(asking_by_type, "query/GPU_query_support");
#endif
#if MPI_VERSION >= 5
	check(asking_for_kinds, "query/memory-kinds");
#endif
	check(finding_the_node, "node/Comm_split_type");
}
