/* SPDX-License-Identifier: BSD-2-Clause */
#include "exposed.h"

#include <stdlib.h>

#include "hmem/log.h"
#include "op.h"
#include "pool.h"
#include "stats.h"

/* MPI's counts are ints. */
#define MAX_BYTES_PER_CALL HMEM_GIB

/* One access that the origin does by itself. */
struct access {
	struct mpi_exposed *exposed;
	const struct mpi_call *call;
	int target;
	int64_t offset; /* This is where it starts in the target's window, in bytes. */
	struct mpi_datatype *datatype;
	size_t count;
	size_t len;
	char *current; /* What the target holds, packed. */
	char *operand; /* What the origin brings, packed. */
};

int mpi_exposed_open(struct mpi_exposed *exposed, const struct mpi_call *call)
{
	const mpi_handle comm = mpi_handle_arg(call, ARG_COMM);
	const int64_t unit = mpi_count(call, ARG_COUNT);
	int code;

	*exposed = (struct mpi_exposed){ .lock = PTHREAD_MUTEX_INITIALIZER,
					 .base = call->arg[ARG_BASE],
					 .size = call->arg[ARG_SIZE] };
	pmpi.Comm_rank(comm, &exposed->rank);
	pmpi.Comm_size(comm, &exposed->ranks);
	exposed->units = calloc((size_t)exposed->ranks, sizeof(*exposed->units));
	if (!exposed->units)
		return mpi_fail(call, -FI_ENOMEM);
	code = pmpi.Allgather(&unit, sizeof(unit), mpi_abi.byte, exposed->units, sizeof(unit),
			      mpi_abi.byte, comm);
	if (!code)
		code = pmpi.Win_create((void *)exposed->base, (int64_t)exposed->size, 1,
				       mpi_abi.info_null, comm, &exposed->window);
	if (code)
		free(exposed->units);
	return code;
}

void mpi_exposed_close(struct mpi_exposed *exposed)
{
	pmpi.Win_free(&exposed->window);
	free(exposed->units);
}

static int move_row(const struct access *access, enum mpi_action action, char *host, int64_t offset,
		    size_t len)
{
	const mpi_handle window = access->exposed->window;
	int code = 0;

	for (size_t done = 0; !code && done < len; done += MAX_BYTES_PER_CALL) {
		const int bytes = (int)hmem_min(len - done, MAX_BYTES_PER_CALL);
		const int64_t place = access->offset + offset + (int64_t)done;

		code = action == ACTION_COPY_IN ?
			       pmpi.Get(host + done, bytes, mpi_abi.byte, access->target, place,
					bytes, mpi_abi.byte, window) :
			       pmpi.Put(host + done, bytes, mpi_abi.byte, access->target, place,
					bytes, mpi_abi.byte, window);
	}
	return code;
}

static int move_remote(const struct access *access, enum mpi_action action, char *host)
{
	const struct mpi_typemap *map = &access->datatype->decoded.map;
	const struct mpi_repeat repeat = { map, access->count, 0, map->extent };
	int code = 0;

	for (size_t i = 0; i < map->count; i++)
		for (size_t j = 0; j < mpi_repeat_count(&repeat, &map->runs[i]); j++) {
			const struct mpi_run run = mpi_repeat_run(&repeat, &map->runs[i], j);

			for (size_t row = 0; !code && row < run.rows; row++)
				code = move_row(access, action,
						host + run.packed_offset + row * run.packed_stride,
						run.offset + (int64_t)row * run.stride, run.len);
		}
	if (pmpi.Win_flush(access->target, access->exposed->window) || code)
		return HMEM_REFUSE(FI_EIO,
				   "rank %d's window could not be reached; check the "
				   "displacement and the count",
				   access->target);
	return 0;
}

/* Reads or writes the target's elements. */
static int move_target(const struct access *access, enum mpi_action action, char *host)
{
	const struct mpi_exposed *exposed = access->exposed;
	const struct mpi_elements own = { access->datatype, access->count,
					  exposed->base + (uintptr_t)access->offset, host, true };
	int64_t low;
	int64_t high;

	if (access->target != exposed->rank)
		return move_remote(access, action, host);
	if (mpi_find_span(access->datatype, access->count, &low, &high) ||
	    !hmem_within((uintptr_t)(access->offset + low), (size_t)(high - low), 0, exposed->size))
		return HMEM_REFUSE(FI_EFAULT, "the access reaches outside the window; check the "
					      "displacement and the count");
	return mpi_copy(action, &own);
}

/* Reads or writes one of the origin's buffers, which must be as long as the target's elements. */
static int move_origin(const struct access *access, enum mpi_arg buffer, char *host)
{
	const struct mpi_part part = mpi_whole(access->call, buffer, FLOW_NONE);
	struct mpi_datatype *datatype;
	int ret = mpi_datatype_get(part.type, &datatype);

	if (ret)
		return ret;
	if ((size_t)part.count * datatype->decoded.map.size == access->len)
		ret = mpi_copy(buffer == ARG_RECV_BUF ? ACTION_COPY_OUT : ACTION_COPY_IN,
			       &(struct mpi_elements){ datatype, (size_t)part.count,
						       access->call->arg[buffer], host, true });
	else
		ret = HMEM_REFUSE(FI_EMSGSIZE, "the origin's data and the target's differ in "
					       "length; give both the same signature");
	mpi_datatype_put(datatype);
	return ret;
}

static int accumulate(const struct access *access, mpi_handle op)
{
	const struct mpi_signature *signature = &access->datatype->decoded.signature;

	if (!signature->size || access->len / signature->size > INT_MAX ||
	    pmpi.Reduce_local(access->operand, access->current,
			      (int)(access->len / signature->size), signature->type, op))
		return HMEM_REFUSE(FI_EOPNOTSUPP, "this operation and datatype cannot be used on a "
						  "window that the hook exposes; use host memory");
	return move_target(access, ACTION_COPY_OUT, access->current);
}

static int update(const struct access *access, mpi_handle op)
{
	int ret = 0;

	if (mpi_has(access->call, ARG_COMPARE_BUF)) {
		ret = move_origin(access, ARG_COMPARE_BUF, access->operand);
		if (ret || memcmp(access->operand, access->current, access->len) != 0)
			return ret;
	}
	ret = move_origin(access, ARG_SEND_BUF, access->operand);
	if (ret)
		return ret;
	return op == mpi_abi.replace ? move_target(access, ACTION_COPY_OUT, access->operand) :
				       accumulate(access, op);
}

/* The caller holds the lock on the target. */
static int read_and_update(const struct access *access)
{
	const struct mpi_call *call = access->call;
	const mpi_handle op =
		mpi_has(call, ARG_OP) ? mpi_handle_arg(call, ARG_OP) : mpi_abi.replace;
	const bool fetches = mpi_has(call, ARG_RECV_BUF);
	int ret = 0;

	if (fetches || op != mpi_abi.replace)
		ret = move_target(access, ACTION_COPY_IN, access->current);
	if (!ret && fetches)
		ret = move_origin(access, ARG_RECV_BUF, access->current);
	if (!ret && mpi_has(call, ARG_SEND_BUF) && op != mpi_abi.no_op)
		ret = update(access, op);
	return ret;
}

static int do_access(struct access *access)
{
	struct mpi_exposed *exposed = access->exposed;
	const size_t room = hmem_align_up(access->len, HMEM_CACHE_LINE);
	struct hmem_bounce *bounce;
	int ret = mpi_pool_get(2 * room, NULL, &bounce);

	if (ret)
		return ret;
	access->current = bounce->data;
	access->operand = bounce->data + room;
	mpi_count_staged();
	pthread_mutex_lock(&exposed->lock);
	pmpi.Win_lock(mpi_abi.lock_exclusive, access->target, 0, exposed->window);
	ret = read_and_update(access);
	pmpi.Win_unlock(access->target, exposed->window);
	pthread_mutex_unlock(&exposed->lock);
	mpi_pool_put(bounce);
	return ret;
}

static bool is_simple(mpi_handle type)
{
	struct mpi_datatype *datatype;
	bool simple;

	if (mpi_datatype_get(type, &datatype))
		return false;
	simple = datatype->decoded.simple;
	mpi_datatype_put(datatype);
	return simple;
}

static bool goes_by_rma(const struct mpi_exposed *exposed, const struct mpi_call *call)
{
	return !mpi_has(call, ARG_OP) && !mpi_has(call, ARG_COMPARE_BUF) &&
	       mpi_int(call, ARG_TARGET) != exposed->rank &&
	       is_simple(mpi_handle_arg(call, ARG_TARGET_TYPE)) &&
	       is_simple(mpi_handle_arg(call, mpi_has(call, ARG_SEND_TYPE) ? ARG_SEND_TYPE :
									     ARG_RECV_TYPE));
}

/* A target or a count that is not valid is left for MPI to report. */
int mpi_exposed_access(struct mpi_exposed *exposed, struct mpi_call *call)
{
	const bool is_single = mpi_has(call, ARG_TYPE);
	const int64_t count = is_single ? 1 : mpi_count(call, ARG_TARGET_COUNT);
	struct access access = { exposed, call, mpi_int(call, ARG_TARGET), .count = (size_t)count };
	int ret;

	if (access.target < 0 || access.target >= exposed->ranks || count <= 0)
		return mpi_forward(call);
	if (goes_by_rma(exposed, call)) {
		mpi_count_passed();
		return mpi_forward(call);
	}
	ret = mpi_datatype_get(mpi_handle_arg(call, is_single ? ARG_TYPE : ARG_TARGET_TYPE),
			       &access.datatype);
	if (ret)
		return mpi_fail(call, ret);
	access.offset = (int64_t)call->arg[ARG_TARGET_DISP] * exposed->units[access.target];
	access.len = access.count * access.datatype->decoded.map.size;
	ret = access.len ? do_access(&access) : 0;
	mpi_datatype_put(access.datatype);
	/* The same call to nobody checks the other arguments, and makes any request that is due. */
	call->arg[ARG_TARGET] = (mpi_word)mpi_abi.proc_null;
	return ret ? mpi_fail(call, ret) : mpi_forward(call);
}
