/* SPDX-License-Identifier: BSD-2-Clause */
#include "call.h"

#include <stdarg.h>
#include <stdio.h>

#include <rdma/fi_errno.h>

#include "hmem/log.h"

typedef int mpi_longest_function(mpi_word, mpi_word, mpi_word, mpi_word, mpi_word, mpi_word,
				 mpi_word, mpi_word, mpi_word, mpi_word, mpi_word, mpi_word,
				 mpi_word);

atomic_uint mpi_watched = WATCH_ALWAYS;

static _Thread_local char last_warning[HMEM_LOG_LINE_BYTES];

/*
 * The layer is not linked to libfabric, and so has no log. A warning is kept instead, as it says
 * why the call that is under way will fail.
 */
void hmem_log(enum fi_log_level level, const char *function, int line, const char *format, ...)
{
	va_list args;

	if (level != FI_LOG_WARN)
		return;
	va_start(args, format);
	vsnprintf(last_warning, sizeof(last_warning), format, args);
	va_end(args);
}

/* The caller removes the arguments again, so a function that takes fewer is not harmed. */
int mpi_invoke(mpi_any_function next, const mpi_word *words)
{
	return ((mpi_longest_function *)next)(words[0], words[1], words[2], words[3], words[4],
					      words[5], words[6], words[7], words[8], words[9],
					      words[10], words[11], words[12]);
}

int mpi_forward(struct mpi_call *call)
{
	mpi_word words[CALL_MAX_ARGS] = { 0 };

	if (!call->next)
		return mpi_fail(call, HMEM_REFUSE(FI_EOPNOTSUPP,
						  "%s does not have this function; use a later MPI",
						  mpi_library.name));
	for (size_t i = 0; i < call->function->arg_count; i++)
		words[i] = call->arg[call->function->args[i]];
	return mpi_invoke(call->next, words);
}

struct mpi_object mpi_object_of(const struct mpi_call *call)
{
	static const enum mpi_arg kinds[] = { ARG_WIN, ARG_FILE, ARG_COMM };

	for (size_t i = 0; i < HMEM_COUNT(kinds); i++)
		if (mpi_has(call, kinds[i]))
			return (struct mpi_object){ kinds[i], mpi_handle_arg(call, kinds[i]) };
	return (struct mpi_object){ .kind = ARGS };
}

int mpi_explain(const char *name, int error)
{
	hmem_complain("%s: %s", name,
		      error == -FI_ENOMEM ? "there is not enough host memory to stage its device "
					    "buffers; move less data at a time" :
					    last_warning);
	switch (-error) {
	case FI_EFAULT:
		return mpi_abi.err_buffer;
	case FI_EMSGSIZE:
		return mpi_abi.err_count;
	case FI_EINVAL:
		return mpi_abi.err_type;
	case FI_ENOMEM:
		return mpi_abi.err_no_mem;
	case FI_EOPNOTSUPP:
		return mpi_abi.err_unsupported;
	default:
		return mpi_abi.err_other;
	}
}

int mpi_raise(struct mpi_object object, int code)
{
	if (object.kind == ARG_WIN)
		pmpi.Win_call_errhandler(object.handle, code);
	else if (object.kind == ARG_FILE)
		pmpi.File_call_errhandler(object.handle, code);
	else if (object.kind == ARG_COMM)
		pmpi.Comm_call_errhandler(object.handle, code);
	else /* MPI 4 moved the errors that have no object from the world to MPI_COMM_SELF. */
		pmpi.Comm_call_errhandler(
			mpi_library.version < 4 ? mpi_abi.comm_world : mpi_abi.comm_self, code);
	return code;
}

int mpi_fail(const struct mpi_call *call, int error)
{
	return mpi_raise(mpi_object_of(call), mpi_explain(call->function->name, error));
}
