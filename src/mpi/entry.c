/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The functions that the library exports, one under each of the MPI and PMPI names of every row of
 * calls.def. The PMPI names catch the calls of Open MPI's Fortran bindings, and those of a tool in
 * front of the layer.
 */
#include "dispatch.h"
#include "each.h"
#include "handlers.h"
#include "hmem/host.h"

/* MPI_IN_PLACE is 1 or -1. */
HMEM_INLINE bool needs_nothing(enum mpi_arg arg, mpi_word word)
{
	return !ARG_IS_BUFFER(arg) || hmem_surely_host((const void *)word) || word == 1 ||
	       word == (mpi_word)-1;
}

/* clang-format off */

#define AS_ARG(arg) ARG_##arg
#define AS_PARAMETER(arg) mpi_word arg_##arg
#define AS_WORD(arg) arg_##arg
#define AS_TEST(arg) needs_nothing(ARG_##arg, arg_##arg)

/* A call that needs nothing from the layer costs a few comparisons and a jump. */
#define ENTRY(name, function, by, flags, ...) \
	HMEM_EXPORT int name(EACH(AS_PARAMETER, __VA_ARGS__)); \
	int name(EACH(AS_PARAMETER, __VA_ARGS__)) \
	{ \
		const mpi_any_function next = (function).next[by]; \
		if (HMEM_LIKELY(next && !(mpi_watched & ((flags) | WATCH_FREED)) && \
				ALL(AS_TEST, __VA_ARGS__))) \
			return ((__typeof__(name) *)next)(EACH(AS_WORD, __VA_ARGS__)); \
		return mpi_dispatch(&(function), by, \
			     (const mpi_word[CALL_MAX_ARGS]){ EACH(AS_WORD, __VA_ARGS__) }); \
	}

#define CALL(mpi_name, its_handler, its_flags, ...) \
	static struct mpi_function function_##mpi_name = { \
		.name = #mpi_name, .handler = mpi_##its_handler, .flags = (its_flags), \
		.arg_count = COUNT_OF(__VA_ARGS__), .args = { EACH(AS_ARG, __VA_ARGS__) } \
	}; \
	ENTRY(mpi_name, function_##mpi_name, BY_MPI_NAME, its_flags, __VA_ARGS__) \
	ENTRY(P##mpi_name, function_##mpi_name, BY_PMPI_NAME, its_flags, __VA_ARGS__)

/* clang-format on */

#include "calls.def"

static struct mpi_function function_finalize = { .name = "MPI_Finalize", .handler = mpi_finalize };

HMEM_EXPORT int MPI_Finalize(void);
HMEM_EXPORT int PMPI_Finalize(void);

int MPI_Finalize(void)
{
	return mpi_dispatch(&function_finalize, BY_MPI_NAME, (const mpi_word[CALL_MAX_ARGS]){ 0 });
}

int PMPI_Finalize(void)
{
	return mpi_dispatch(&function_finalize, BY_PMPI_NAME, (const mpi_word[CALL_MAX_ARGS]){ 0 });
}
