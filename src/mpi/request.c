/* SPDX-License-Identifier: BSD-2-Clause */
/* Starting and freeing requests, and their partitions. complete.c has the calls that wait. */
#include "request.h"

#include "handlers.h"

struct mpi_table mpi_requests = TABLE_INITIALIZER(WATCH_REQUESTS);

/* The program has freed these requests while they were active, and the layer now owns them. */
static struct mpi_table freed = TABLE_INITIALIZER(WATCH_FREED);

static struct mpi_op *find(mpi_handle request)
{
	return mpi_op_of(mpi_table_find(&mpi_requests, request));
}

bool mpi_any_is_staged(const struct mpi_handles *requests, size_t count)
{
	for (size_t i = 0; requests && i < count; i++)
		if (find(mpi_handle_at(requests, i)))
			return true;
	return false;
}

static int fail(const struct mpi_call *call, const struct mpi_op *op, int error)
{
	return mpi_raise(op->object, mpi_explain(call->function->name, error));
}

/* Starting a request that is not persistent, or is active, is an error for MPI to report. */
static struct mpi_op *find_startable(mpi_handle request)
{
	struct mpi_op *op = find(request);

	return op && op->persistent && !op->active ? op : NULL;
}

static void copy_in_together(const struct mpi_handles *requests, size_t count)
{
	struct hmem_copies copies = { .overlap = true };

	for (size_t i = 0; i < count; i++) {
		struct mpi_op *op = find_startable(mpi_handle_at(requests, i));

		if (op)
			mpi_op_copy_in(op, &copies);
	}
	hmem_copies_wait(&copies);
}

/* Open MPI gives the program a new request if the old one is still sending a buffered message. */
static int start_one(const struct mpi_call *call, mpi_handle *request)
{
	struct mpi_op *op = find_startable(*request);
	int code;

	if (!op)
		return pmpi.Start(request);
	if (op->copy_error)
		return fail(call, op, op->copy_error);
	mpi_table_remove(&mpi_requests, &op->entry);
	code = pmpi.Start(request);
	op->active = !code;
	mpi_table_add(&mpi_requests, &op->entry, *request);
	return code;
}

/* The standard defines MPI_Startall() as a start of each request in turn. */
int mpi_start(struct mpi_call *call)
{
	struct mpi_handles *requests = mpi_handles_arg(call, ARG_REQUESTS);
	const int count = mpi_has(call, ARG_LENGTH) ? mpi_int(call, ARG_LENGTH) : 1;
	int code = 0;

	if (count <= 0 || !mpi_any_is_staged(requests, (size_t)count))
		return mpi_forward(call);
	copy_in_together(requests, (size_t)count);
	for (size_t i = 0; !code && i < (size_t)count; i++) {
		mpi_handle request = mpi_handle_at(requests, i);

		code = start_one(call, &request);
		mpi_set_handle_at(requests, i, request);
	}
	return code;
}

int mpi_free_request(struct mpi_call *call)
{
	struct mpi_handles *request = mpi_handles_arg(call, ARG_REQUESTS);
	struct mpi_op *op =
		request ? mpi_op_of(mpi_table_take(&mpi_requests, mpi_handle_at(request, 0))) :
			  NULL;
	int code;

	if (op && op->active) {
		mpi_table_add(&freed, &op->entry, op->entry.handle);
		mpi_set_handle_at(request, 0, mpi_abi.request_null);
		return 0;
	}
	code = mpi_forward(call);
	if (op)
		mpi_op_free(op);
	return code;
}

/* There is no call through which a failure could reach the program, so it is only printed. */
static void finish_if_complete(struct mpi_visitor *visitor, struct mpi_entry *entry)
{
	struct mpi_op *op = mpi_op_of(entry);
	mpi_handle request = entry->handle;
	struct mpi_status status;
	int done = false;
	const int code = pmpi.Test(&request, &done, &status);
	const int ret = !code && done ? mpi_op_finish(op, &status) : 0;

	if (ret)
		mpi_explain(op->name, ret);
	if (!code && !done)
		return;
	mpi_table_remove(&freed, entry);
	if (request != mpi_abi.request_null)
		pmpi.Request_free(&request);
	mpi_op_free(op);
}

void mpi_finish_freed(void)
{
	/* MPI can make calls of its own while it tests a request. */
	static _Thread_local bool busy;

	if (busy)
		return;
	busy = true;
	mpi_table_visit(&freed, &(struct mpi_visitor){ finish_if_complete });
	busy = false;
}

/* MPI may still use the host buffers, so they are never freed. */
static void abandon(struct mpi_visitor *visitor, struct mpi_entry *entry)
{
	mpi_handle request = entry->handle;

	mpi_table_remove(&freed, entry);
	pmpi.Request_free(&request);
}

void mpi_abandon_freed(void)
{
	mpi_finish_freed();
	mpi_table_visit(&freed, &(struct mpi_visitor){ abandon });
}

struct comm_visitor {
	struct mpi_visitor visitor;
	mpi_handle comm;
	size_t found;
};

static bool is_on_comm(struct mpi_visitor *visitor, struct mpi_entry *entry)
{
	struct comm_visitor *search = HMEM_CONTAINER(visitor, struct comm_visitor, visitor);
	const struct mpi_object object = mpi_op_of(entry)->object;

	return object.kind == ARG_COMM && object.handle == search->comm;
}

static void forget_comm(struct mpi_visitor *visitor, struct mpi_entry *entry)
{
	if (is_on_comm(visitor, entry))
		mpi_op_of(entry)->object.kind = ARGS;
}

static void count_on_comm(struct mpi_visitor *visitor, struct mpi_entry *entry)
{
	HMEM_CONTAINER(visitor, struct comm_visitor, visitor)->found += is_on_comm(visitor, entry);
}

static mpi_handle comm_to_free(const struct mpi_call *call)
{
	const struct mpi_handles *comm = mpi_handles_arg(call, ARG_HANDLE);

	return comm ? mpi_handle_at(comm, 0) : 0;
}

/* A request may outlive its communicator, on which no error can be raised after that. */
int mpi_free_comm(struct mpi_call *call)
{
	struct comm_visitor search = { { forget_comm }, comm_to_free(call), 0 };

	mpi_table_visit(&mpi_requests, &search.visitor);
	mpi_table_visit(&freed, &search.visitor);
	return mpi_forward(call);
}

/* MPICH waits in this call until the communicator has no requests, those of the layer included. */
int mpi_disconnect(struct mpi_call *call)
{
	struct comm_visitor search = { { count_on_comm }, comm_to_free(call), 0 };

	do {
		search.found = 0;
		mpi_finish_freed();
		mpi_table_visit(&freed, &search.visitor);
	} while (search.found);
	return mpi_free_comm(call);
}

/* Returns the active operation with partitions in this staged buffer, or NULL. */
static struct mpi_op *find_partitioned(const struct mpi_call *call, enum mpi_arg buffer)
{
	struct mpi_op *op = find(mpi_handle_arg(call, ARG_ONE_REQUEST));

	return op && op->active && op->partitions && op->places[buffer] == PLACE_STAGED ? op : NULL;
}

/* A number that is out of range is left for MPI to report. */
static int copy_range(struct mpi_op *op, int first, int last)
{
	if (first < 0 || last < first || (size_t)last >= op->partitions)
		return 0;
	return mpi_op_copy_partitions(op, (size_t)first, (size_t)(last - first) + 1);
}

int mpi_ready(struct mpi_call *call)
{
	struct mpi_op *op = find_partitioned(call, ARG_SEND_BUF);
	int ret = 0;

	if (op && mpi_has(call, ARG_FIRST)) {
		ret = copy_range(op, mpi_int(call, ARG_FIRST),
				 mpi_int(call, mpi_has(call, ARG_LAST) ? ARG_LAST : ARG_FIRST));
	} else if (op) {
		const int *list = mpi_ints(call, ARG_INDICES);

		for (int i = 0; !ret && list && i < mpi_int(call, ARG_LENGTH); i++)
			ret = copy_range(op, list[i], list[i]);
	}
	return ret ? fail(call, op, ret) : mpi_forward(call);
}

/* Threads may ask about one partition at once, and none may return before the data is there. */
int mpi_arrived(struct mpi_call *call)
{
	const int partition = mpi_int(call, ARG_FIRST);
	const int code = mpi_forward(call);
	struct mpi_op *op =
		!code && *mpi_ints(call, ARG_FLAG) ? find_partitioned(call, ARG_RECV_BUF) : NULL;
	int ret = 0;

	if (!op || (size_t)partition >= op->partitions)
		return code;
	pthread_mutex_lock(&mpi_requests.lock);
	if (!op->arrived[partition])
		ret = copy_range(op, partition, partition);
	pthread_mutex_unlock(&mpi_requests.lock);
	return ret ? fail(call, op, ret) : 0;
}
