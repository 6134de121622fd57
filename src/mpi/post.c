/* SPDX-License-Identifier: BSD-2-Clause */
#include "post.h"

#include <stdlib.h>

#include "request.h"

/* The operations that have no request, by their windows and files. */
static struct mpi_table held = TABLE_INITIALIZER(WATCH_HELD);
static _Atomic uint64_t sequence;

uint64_t mpi_next_sequence(void)
{
	return sequence;
}

static int run_blocking(struct mpi_op *op, struct mpi_call *call)
{
	struct mpi_status own_status;
	const struct mpi_status *status = NULL;
	int code;
	int ret;

	if (op->counted) {
		if (call->arg[ARG_STATUS] == (mpi_word)mpi_abi.status_ignore)
			call->arg[ARG_STATUS] = (mpi_word)&own_status;
		status = (const struct mpi_status *)call->arg[ARG_STATUS];
	}
	code = mpi_forward(call);
	ret = code ? 0 : mpi_op_finish(op, status);
	mpi_op_release(op);
	return ret ? mpi_fail(call, ret) : code;
}

/*
 * MPI gives one shared request to all operations that it has completed at once, so that request
 * does not say whose results to copy back. A receive that has data never gets it.
 */
static int keep_for_request(struct mpi_op *op, const struct mpi_call *call)
{
	const mpi_handle request = mpi_handle_at(mpi_handles_arg(call, ARG_REQUEST), 0);
	struct mpi_status status;
	int done = false;
	int ret = 0;

	if (op->active && op->places[ARG_RECV_BUF] == PLACE_STAGED && !op->counted &&
	    !pmpi.Request_get_status(request, &done, &status) && done) {
		ret = mpi_op_finish(op, NULL);
		mpi_op_free(op);
	} else {
		mpi_table_add(&mpi_requests, &op->entry, request);
	}
	return ret ? mpi_fail(call, ret) : 0;
}

static int run_deferred(struct mpi_op *described, struct mpi_call *call)
{
	struct mpi_op *op = malloc(sizeof(*op));
	int code;

	if (!op) {
		mpi_op_release(described);
		return mpi_fail(call, -FI_ENOMEM);
	}
	*op = *described;
	code = mpi_forward(call);
	if (code) {
		mpi_op_free(op);
		return code;
	}
	if (op->object.kind != ARG_COMM) {
		op->target = mpi_has(call, ARG_TARGET) ? mpi_int(call, ARG_TARGET) : 0;
		op->sequence = sequence++;
	}
	if (mpi_has(call, ARG_REQUEST))
		return keep_for_request(op, call);
	mpi_table_add(&held, &op->entry, op->object.handle);
	return 0;
}

int mpi_post(struct mpi_op *op, struct mpi_call *call)
{
	const bool needed = mpi_op_is_needed(op);
	int ret = op->error;

	if (!ret && needed)
		ret = mpi_op_stage(op, call);
	if (!ret && needed && !op->persistent)
		ret = mpi_op_start(op);
	if (ret || !needed) {
		mpi_op_release(op);
		return ret ? mpi_fail(call, ret) : mpi_forward(call);
	}
	if (mpi_has(call, ARG_REQUEST) || call->flags & CALL_HELD)
		return run_deferred(op, call);
	return run_blocking(op, call);
}

struct completion {
	struct mpi_visitor visitor;
	const struct mpi_call *call;
	struct mpi_object object;
	uint64_t before;
	bool frees;
	int error;
};

static void finish_if_complete(struct mpi_visitor *visitor, struct mpi_entry *entry)
{
	struct completion *completion = HMEM_CONTAINER(visitor, struct completion, visitor);
	struct mpi_op *op = mpi_op_of(entry);
	int ret;

	if (op->object.kind != completion->object.kind ||
	    op->object.handle != completion->object.handle || op->sequence >= completion->before ||
	    (mpi_has(completion->call, ARG_TARGET) &&
	     op->target != mpi_int(completion->call, ARG_TARGET)))
		return;
	ret = mpi_op_finish(op, NULL);
	if (ret)
		completion->error = ret;
	if (completion->frees) {
		mpi_table_remove(&held, entry);
		mpi_op_free(op);
	}
}

/* The results are copied under the table's lock, so a second thread's flush waits for them. */
int mpi_finish_held(const struct mpi_call *call, uint64_t before)
{
	struct completion completion = {
		{ finish_if_complete }, call, mpi_object_of(call), before, .frees = true
	};

	mpi_table_visit(&held, &completion.visitor);
	/* A flush also completes the accesses that have requests, which the program still holds. */
	completion.frees = false;
	if (completion.object.kind == ARG_WIN)
		mpi_table_visit(&mpi_requests, &completion.visitor);
	return completion.error;
}
