/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One call of the program's, with its arguments filed by what they mean. calls.def describes each
 * MPI function in these terms, so that one handler serves a whole family of functions.
 */
#ifndef HMEM_MPI_CALL_H
#define HMEM_MPI_CALL_H

#include "library.h"

/* MPI_Rget_accumulate() has the most. */
#define CALL_MAX_ARGS 13

enum mpi_arg {
	/* MPI reads the first of these buffers, writes the second, and compares with the third. */
	ARG_SEND_BUF,
	ARG_RECV_BUF,
	ARG_COMPARE_BUF,

	ARG_SEND_COUNT,
	ARG_SEND_COUNTS,
	ARG_SEND_DISPLS,
	ARG_SEND_TYPE,
	ARG_SEND_TYPES,
	ARG_RECV_COUNT,
	ARG_RECV_COUNTS,
	ARG_RECV_DISPLS,
	ARG_RECV_TYPE,
	ARG_RECV_TYPES,
	/* These describe every buffer that has no count or type of its own. */
	ARG_COUNT,
	ARG_TYPE,

	ARG_COMM,
	ARG_WIN,
	ARG_FILE,
	ARG_DEST,
	ARG_SOURCE,
	ARG_ROOT,
	ARG_TARGET,
	ARG_TARGET_DISP,
	ARG_TARGET_COUNT,
	ARG_TARGET_TYPE,
	ARG_OP,
	ARG_MESSAGE,
	ARG_PARTITIONS,
	ARG_PACKED_SIZE,
	ARG_POSITION,
	ARG_DATAREP,
	ARG_BASE,
	ARG_SIZE,
	ARG_KEYVAL,
	ARG_VALUE,

	ARG_REQUEST,	 /* It points to the request that the call creates. */
	ARG_ONE_REQUEST, /* It is a request, passed by value. */
	ARG_REQUESTS,	 /* It points to LENGTH requests, or to one if the call has no LENGTH. */
	ARG_HANDLE,	 /* It points to the handle that the call creates or frees. */
	ARG_LENGTH,
	ARG_FIRST,
	ARG_LAST,
	ARG_FLAG,
	ARG_INDEX,
	ARG_INDICES,
	ARG_OUTCOUNT,
	ARG_STATUS,
	ARG_STATUSES,

	/* The layer only passes these on. */
	ARG_SEND_TAG,
	ARG_RECV_TAG,
	ARG_INFO,
	ARG_OFFSET,
	ARG_GROUP,
	ARG_SESSION,
	ARG_ASSERTIONS,
	ARG_LOCK_TYPE,

	ARGS
};

#define ARG_BIT(arg) ((uint64_t)1 << (arg))
#define ARG_IS_BUFFER(arg) ((arg) <= ARG_COMPARE_BUF)

enum mpi_call_flags {
	/*
	 * A call whose buffers are all host memory goes straight to MPI, unless it has one of these
	 * flags while the same bit is set in `mpi_watched`.
	 */
	WATCH_ALWAYS = 1 << 0,
	WATCH_REQUESTS = 1 << 1, /* A request has staged buffers. */
	WATCH_FREED = 1 << 2,	 /* Such a request was freed while active. Every call has this. */
	WATCH_HELD = 1 << 3,	 /* An operation on a window or a file has staged buffers. */
	WATCH_WINDOWS = 1 << 4,	 /* A window has device memory. */
	WATCH_TYPES = 1 << 5,	 /* A datatype's typemap is cached. */

	CALL_LARGE = 1 << 6,	/* Its counts and displacements have 64 bits. */
	CALL_AINT = 1 << 7,	/* Its byte displacements or positions have 64 bits in any case. */
	CALL_NARROWED = 1 << 8, /* MPI lacks this large-count form, and gets the int form. */
	CALL_PERSISTENT = 1 << 9, /* Its request does nothing until it is started. */
	CALL_UNTOUCHED = 1 << 10, /* MPI may hand a contiguous buffer to libfabric as it is. */
	CALL_HELD = 1 << 11,	  /* A later call on its window or file completes it. */
	CALL_EXCLUSIVE = 1 << 12, /* It is a scan that gives rank 0 no result. */
	CALL_COMPLETES = 1 << 13, /* It completes the process's accesses to a window. */
	CALL_PUBLISHES = 1 << 14, /* It makes the process's stores to its window visible. */
	CALL_ACQUIRES = 1 << 15,  /* It makes peers' updates of the window visible. */
	CALL_FENCES = 1 << 16	  /* It begins an epoch that a fence will end. */
};

extern atomic_uint mpi_watched;

struct mpi_call;

/* A handler does all that the call needs, and returns what the program is to get. Success is 0. */
typedef int mpi_handler(struct mpi_call *call);

enum mpi_entry_name {
	BY_MPI_NAME,
	BY_PMPI_NAME
};

/* One row of calls.def. */
struct mpi_function {
	/*
	 * This is where a call by each name goes next. The two differ if a tool stands between the
	 * layer and MPI. They are NULL until the first call, and stay so if MPI lacks the function.
	 */
	_Atomic mpi_any_function next[2];
	_Atomic mpi_any_function substitute; /* This stands in for a function that MPI lacks. */
	atomic_bool resolved;

	const char *name;
	mpi_handler *handler;
	unsigned flags;
	uint8_t arg_count;
	uint8_t args[CALL_MAX_ARGS]; /* enum mpi_arg */
};

struct mpi_call {
	const struct mpi_function *function;
	mpi_any_function next; /* This is NULL if MPI has neither the function nor a substitute. */
	unsigned flags;
	uint64_t present; /* It has the ARG_BIT() of each argument. The others are undefined. */
	mpi_word arg[ARGS];
};

/* What an error is raised on. Without one, `kind` is ARGS. */
struct mpi_object {
	enum mpi_arg kind;
	mpi_handle handle;
};

/* Returns whether the function has this argument. */
static inline bool mpi_has(const struct mpi_call *call, enum mpi_arg arg)
{
	return call->present & ARG_BIT(arg);
}

/* These return an argument as an int, as a handle, as a count, and as a pointer to int. */
static inline int mpi_int(const struct mpi_call *call, enum mpi_arg arg)
{
	return (int)call->arg[arg];
}

static inline mpi_handle mpi_handle_arg(const struct mpi_call *call, enum mpi_arg arg)
{
	return arg == ARG_FILE ? call->arg[arg] : mpi_handle_of(call->arg[arg]);
}

static inline int64_t mpi_count(const struct mpi_call *call, enum mpi_arg arg)
{
	return call->flags & CALL_LARGE ? (int64_t)call->arg[arg] : mpi_int(call, arg);
}

static inline int *mpi_ints(const struct mpi_call *call, enum mpi_arg arg)
{
	return (int *)call->arg[arg];
}

/* Returns an argument that points to one or more handles. */
static inline struct mpi_handles *mpi_handles_arg(const struct mpi_call *call, enum mpi_arg arg)
{
	return (struct mpi_handles *)call->arg[arg];
}

/* Returns whether the call has this rank argument and it is MPI_PROC_NULL. */
static inline bool mpi_is_nobody(const struct mpi_call *call, enum mpi_arg arg)
{
	return mpi_has(call, arg) && mpi_int(call, arg) == mpi_abi.proc_null;
}

/* Returns whether a buffer argument is MPI_IN_PLACE. */
static inline bool mpi_is_in_place(const struct mpi_call *call, enum mpi_arg arg)
{
	return (intptr_t)call->arg[arg] == mpi_abi.in_place;
}

/* Calls `next` with the words, of which there are CALL_MAX_ARGS. */
int mpi_invoke(mpi_any_function next, const mpi_word *words);

/* Passes the call to MPI, with its arguments as they are now. */
int mpi_forward(struct mpi_call *call);

/* Returns the call's window, file or communicator. */
struct mpi_object mpi_object_of(const struct mpi_call *call);

/*
 * Prints one line with the name of the function and the last thing that this thread logged, and
 * returns the MPI error class for `error`, which is -FI_E*.
 */
int mpi_explain(const char *name, int error);

/* Gives an MPI error code to the object's error handler, and returns it. */
int mpi_raise(struct mpi_object object, int code);

/* Does both for a call that cannot be done. */
int mpi_fail(const struct mpi_call *call, int error);

#endif
