/* SPDX-License-Identifier: BSD-2-Clause */
/* The buffers of point-to-point calls, of packing, and of file accesses. */
#include "handlers.h"
#include "hmem/log.h"
#include "post.h"
#include "route.h"

static void add_message(struct mpi_op *op, const struct mpi_call *call, enum mpi_arg buffer,
			unsigned flow)
{
	struct mpi_part part = mpi_whole(call, buffer, flow);

	if (mpi_has(call, ARG_PARTITIONS)) {
		const int partitions = mpi_int(call, ARG_PARTITIONS);

		if (partitions <= 0 || __builtin_mul_overflow(part.count, partitions, &part.count))
			return;
		op->partitions = (size_t)partitions;
	}
	mpi_op_add(op, call, buffer, part);
}

int mpi_exchange(struct mpi_call *call)
{
	const bool both_ways = mpi_has(call, ARG_DEST) && mpi_has(call, ARG_SOURCE);
	const bool replaces = both_ways && !mpi_has(call, ARG_SEND_BUF);
	/*
	 * The status of MPI_Isendrecv() does not tell the length in all MPIs. So its whole buffer
	 * goes to the host and back, and keeps its bytes where none arrive.
	 */
	const bool length_unknown = both_ways && mpi_has(call, ARG_REQUEST);
	const bool receives = mpi_has(call, ARG_RECV_BUF) && !mpi_is_nobody(call, ARG_SOURCE);
	struct mpi_op op = { .counted = receives && !length_unknown &&
					!mpi_has(call, ARG_PARTITIONS) };

	if (mpi_has(call, ARG_SEND_BUF) && !mpi_is_nobody(call, ARG_DEST))
		add_message(&op, call, ARG_SEND_BUF, FLOW_IN);
	if (receives || replaces)
		add_message(&op, call, ARG_RECV_BUF,
			    (receives ? FLOW_OUT : 0) | (replaces || length_unknown ? FLOW_IN : 0));
	return mpi_post(&op, call);
}

/* Returns the bytes of the packed buffer that the call will use, or none if it is to fail. */
static struct mpi_part packed_part(const struct mpi_call *call, const struct mpi_part *typed,
				   unsigned flow)
{
	const bool wide = call->flags & (CALL_LARGE | CALL_AINT);
	const int64_t room =
		wide ? (int64_t)call->arg[ARG_PACKED_SIZE] : mpi_int(call, ARG_PACKED_SIZE);
	struct mpi_part part = { .type = mpi_abi.byte, .flow = flow };
	int64_t size = 0;

	if (!call->arg[ARG_POSITION] || typed->count <= 0 || typed->type == mpi_abi.datatype_null)
		return part;
	part.offset =
		wide ? *(const int64_t *)call->arg[ARG_POSITION] : *mpi_ints(call, ARG_POSITION);
	if (mpi_has(call, ARG_DATAREP))
		pmpi.Pack_external_size((const char *)call->arg[ARG_DATAREP], 1, typed->type,
					&size);
	else
		pmpi.Type_size_x(typed->type, &size);
	if (__builtin_mul_overflow(size, typed->count, &part.count) ||
	    part.count > room - part.offset)
		part.count = room - part.offset;
	return part;
}

/* With too little packed data MPICH does what it can and succeeds, so the rest must survive. */
int mpi_pack(struct mpi_call *call)
{
	const bool packs = mpi_has(call, ARG_SEND_TYPE);
	struct mpi_part typed =
		mpi_whole(call, packs ? ARG_SEND_BUF : ARG_RECV_BUF, packs ? FLOW_IN : FLOW_OUT);
	const struct mpi_part packed = packed_part(call, &typed, packs ? FLOW_OUT : FLOW_IN);
	struct mpi_op op = { 0 };
	int64_t size = 0;

	if (!packs && typed.count > 0 && typed.type != mpi_abi.datatype_null &&
	    !pmpi.Type_size_x(typed.type, &size) && packed.count / typed.count < size)
		typed.flow |= FLOW_IN;
	mpi_op_add(&op, call, ARG_SEND_BUF, packs ? typed : packed);
	mpi_op_add(&op, call, ARG_RECV_BUF, packs ? packed : typed);
	return mpi_post(&op, call);
}

/*
 * A collective read may report more bytes than the file had. So a buffer that is read into goes to
 * the host first, and keeps its bytes where none arrive.
 */
int mpi_file_access(struct mpi_call *call)
{
	const bool reads = mpi_has(call, ARG_RECV_BUF);
	const enum mpi_arg buffer = reads ? ARG_RECV_BUF : ARG_SEND_BUF;
	struct mpi_op op = { 0 };

	mpi_op_add(&op, call, buffer, mpi_whole(call, buffer, FLOW_IN | (reads ? FLOW_OUT : 0)));
	return mpi_post(&op, call);
}

/* MPI does not use the buffer argument of the second half of a split collective. */
int mpi_file_end(struct mpi_call *call)
{
	const int code = mpi_forward(call);
	const int ret = mpi_finish_held(call, UINT64_MAX);

	return ret && !code ? mpi_fail(call, ret) : code;
}

/* MPI would use this memory at times that the layer cannot see. */
int mpi_attach(struct mpi_call *call)
{
	struct hmem_memory memory;

	if (!mpi_is_device(call->arg[ARG_BASE], &memory) || mpi_route_is_native(call, &memory))
		return mpi_forward(call);
	return mpi_fail(call,
			HMEM_REFUSE(FI_EOPNOTSUPP,
				    "%p is device memory, which cannot be attached; %s",
				    (void *)call->arg[ARG_BASE],
				    mpi_has(call, ARG_WIN) ?
					    "expose it with MPI_Win_create, or attach host memory" :
					    "attach host memory, which serves device sends too"));
}
