/* SPDX-License-Identifier: BSD-2-Clause */
#include "dispatch.h"

#include <stdio.h>
#include <unistd.h>

#include "datatype.h"
#include "handlers.h"
#include "hmem/host.h"
#include "hmem/log.h"
#include "pool.h"
#include "request.h"
#include "route.h"
#include "stats.h"

#define SCALAR_COUNTS \
	(ARG_BIT(ARG_SEND_COUNT) | ARG_BIT(ARG_RECV_COUNT) | ARG_BIT(ARG_COUNT) | \
	 ARG_BIT(ARG_TARGET_COUNT))

/* No ABI has a class of errors for a missing MPI, but in all of them this one is an error. */
enum {
	ANY_ERROR = 1
};

/* This is the process that has used MPI. A child that it forks has no statistics to report. */
static pid_t user_of_mpi;

/* A stub MPI often has no PMPI names. */
static mpi_any_function find_in_mpi(const char *prefix, const char *stem, size_t len)
{
	mpi_any_function function;
	char name[64];

	snprintf(name, sizeof(name), "P%s%.*s", prefix, (int)len, stem);
	function = mpi_library_symbol(name);
	return function ? function : mpi_library_symbol(name + 1);
}

/*
 * A program that looks for a newer function with a weak symbol, as mpi4py does, finds the layer's
 * even if MPI has none. It must then get what it would have fallen back on: the int form of a
 * large-count call, or the MPIX name.
 */
static mpi_any_function find_substitute(const char *name)
{
	const char *stem = strchr(name, '_');
	const bool is_large = !strcmp(stem + strlen(stem) - 2, "_c");
	const size_t len = strlen(stem) - (is_large ? 2 : 0);
	const mpi_any_function function = find_in_mpi("MPI", stem, len);

	return function ? function : find_in_mpi("MPIX", stem, len);
}

static void resolve(struct mpi_function *function)
{
	const mpi_any_function own = find_in_mpi("", function->name, strlen(function->name));
	const mpi_any_function first = mpi_library_symbol(function->name);

	if (!own)
		function->substitute = find_substitute(function->name);
	function->next[BY_PMPI_NAME] = own;
	function->next[BY_MPI_NAME] = first && !mpi_library_holds(first) ? first : own;
	function->resolved = true;
	user_of_mpi = getpid();
}

/* The machine is little-endian, so a pointer to a count that fits serves as a pointer to an int. */
static int narrow(struct mpi_call *call)
{
	const uint64_t counts =
		SCALAR_COUNTS | (call->flags & CALL_AINT ? 0 : ARG_BIT(ARG_PACKED_SIZE));

	call->flags = (call->flags & ~(unsigned)CALL_LARGE) | CALL_NARROWED;
	for (enum mpi_arg arg = 0; arg < ARGS; arg++)
		if (call->present & counts & ARG_BIT(arg) &&
		    (int64_t)call->arg[arg] != mpi_int(call, arg))
			return HMEM_REFUSE(FI_EMSGSIZE,
					   "%s has no large counts; use counts that fit in "
					   "an int, or a later MPI",
					   mpi_library.name);
	return 0;
}

static int handle(const struct mpi_function *function, const mpi_word *words)
{
	struct mpi_call call;
	int code;
	int ret = 0;

	call.function = function;
	call.next = function->next[BY_PMPI_NAME];
	call.flags = function->flags;
	call.present = 0;
	for (size_t i = 0; i < function->arg_count; i++) {
		call.present |= ARG_BIT(function->args[i]);
		call.arg[function->args[i]] = words[i];
	}
	if (!call.next && (call.next = function->substitute) && call.flags & CALL_LARGE &&
	    !mpi_has(&call, ARG_PARTITIONS))
		ret = narrow(&call);
	if (HMEM_UNLIKELY(!hmem_thread_stack.high))
		hmem_host_learn_stack();
	code = ret ? mpi_fail(&call, ret) : function->handler(&call);
	if (mpi_watched & WATCH_FREED)
		mpi_finish_freed();
	return code;
}

/*
 * The two names lead to different functions only if a tool stands behind the layer. That tool must
 * see the program's own arguments, so the layer waits for it to call back by the PMPI name.
 */
int mpi_dispatch(struct mpi_function *function, enum mpi_entry_name by, const mpi_word *words)
{
	mpi_any_function next;

	if (!function->resolved && mpi_library_find())
		resolve(function);
	next = function->next[by];
	if (function->resolved && mpi_library.recognised && next == function->next[BY_PMPI_NAME])
		return handle(function, words);
	if (next)
		return mpi_invoke(next, words);
	hmem_complain("%s was called, but no MPI that is loaded has it; `fi_hmem run --no-mpi` "
		      "hides the function from programs that look for it",
		      function->name);
	return ANY_ERROR;
}

/* The pool goes before the program's exit handlers can shut the GPU's runtime down. */
int mpi_finalize(struct mpi_call *call)
{
	int code;

	mpi_stats_note_libfabric(mpi_route_uses_libfabric());
	mpi_abandon_freed();
	mpi_datatypes_forget();
	code = mpi_forward(call);
	mpi_pool_flush();
	mpi_stats_report();
	return code;
}

/* A program that uses sessions, or that ends early, never calls MPI_Finalize(). */
__attribute__((destructor)) static void report_at_exit(void)
{
	if (user_of_mpi != getpid() || !mpi_library.recognised)
		return;
	mpi_stats_note_libfabric(mpi_route_uses_libfabric());
	mpi_stats_report();
}
