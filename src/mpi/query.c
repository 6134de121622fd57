/* SPDX-License-Identifier: BSD-2-Clause */
#include "query.h"

#include <stdio.h>

#include "handlers.h"

#define KINDS_KEY "mpi_memory_alloc_kinds"

static bool library_says_yes(const char *query)
{
	int (*ask)(void) = (int (*)(void))mpi_library_symbol(query);

	return ask && ask();
}

bool mpi_library_supports(enum hmem_runtime_id runtime)
{
	if (runtime == HMEM_CUDA)
		return library_says_yes("MPIX_Query_cuda_support");
	if (runtime == HMEM_ZE)
		return library_says_yes("MPIX_Query_ze_support");
	return library_says_yes("MPIX_Query_hip_support") ||
	       library_says_yes("MPIX_Query_rocm_support");
}

static bool layer_serves(enum hmem_runtime_id runtime)
{
	return mpi_library.recognised && mpi_settings.runtimes & 1U << runtime;
}

static bool answer(enum hmem_runtime_id runtime)
{
	return mpi_library_find() && (layer_serves(runtime) || mpi_library_supports(runtime));
}

int MPIX_Query_cuda_support(void)
{
	return answer(HMEM_CUDA);
}

int MPIX_Query_hip_support(void)
{
	return answer(HMEM_HIP);
}

int MPIX_Query_rocm_support(void)
{
	return answer(HMEM_HIP);
}

int MPIX_Query_ze_support(void)
{
	return answer(HMEM_ZE);
}

/* Where the layer has no yes to give, MPICH answers, and so reports a bad argument. */
int MPIX_GPU_query_support(int gpu_type, int *supported)
{
	static const enum hmem_runtime_id runtimes[] = {
		[ABI_GPU_CUDA] = HMEM_CUDA, [ABI_GPU_ZE] = HMEM_ZE, [ABI_GPU_HIP] = HMEM_HIP
	};
	const bool found = mpi_library_find();
	int (*ask)(int, int *) =
		found ? (int (*)(int, int *))mpi_library_symbol("MPIX_GPU_query_support") : NULL;
	const bool yes = found && (size_t)gpu_type < HMEM_COUNT(runtimes) &&
			 layer_serves(runtimes[gpu_type]);

	if (ask && (!yes || !supported))
		return ask(gpu_type, supported);
	if (supported)
		*supported = yes;
	return 0;
}

/* An MPI before 4.1 has no such key, and gets none. */
int mpi_list_memory_kinds(struct mpi_call *call)
{
	static const char *const kinds[HMEM_RUNTIME_COUNT] = { "cuda", "rocm", "level_zero" };
	const int code = mpi_forward(call);
	char value[ABI_MAX_INFO_LEN];
	mpi_handle info;
	int found = false;

	if (code)
		return code;
	info = mpi_handle_at(mpi_handles_arg(call, ARG_HANDLE), 0);
	if (info == mpi_abi.info_null ||
	    pmpi.Info_get(info, KINDS_KEY, ABI_MAX_INFO_LEN - 1, value, &found) || !found)
		return 0;
	for (enum hmem_runtime_id id = 0; id < HMEM_RUNTIME_COUNT; id++) {
		const size_t len = strlen(value);

		if (layer_serves(id) && !strstr(value, kinds[id]))
			snprintf(value + len, sizeof(value) - len, ",%s", kinds[id]);
	}
	pmpi.Info_set(info, KINDS_KEY, value);
	return 0;
}
