/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls that wait for requests, test them or ask for their statuses. */
#include <stdlib.h>

#include "handlers.h"
#include "request.h"

/* A call with no more requests than this allocates nothing. */
enum {
	FEW_REQUESTS = 16
};

struct completion {
	struct mpi_call *call;
	struct mpi_handles *requests;
	size_t count;
	struct mpi_op **ops; /* It has one for each request, which is NULL if nothing is staged. */
	struct mpi_status *statuses;
	const struct mpi_op *failed; /* This is the last one whose results could not be copied. */
	int failure;		     /* This is the MPI error class for that. */
};

static bool has_many_statuses(const struct mpi_call *call)
{
	return mpi_has(call, ARG_STATUSES);
}

/*
 * Stands in for MPI_Request_get_status_any() and its kin where MPI lacks them. A program that looks
 * for them with weak symbols, as mpi4py does, finds the layer's.
 */
static int look_at_each(const struct completion *completion)
{
	struct mpi_call *call = completion->call;
	const bool all = mpi_has(call, ARG_FLAG) && has_many_statuses(call);
	const size_t most = has_many_statuses(call) ? completion->count : 1;
	int *indices = mpi_ints(call, mpi_has(call, ARG_INDEX) ? ARG_INDEX : ARG_INDICES);
	struct mpi_status *statuses =
		(struct mpi_status *)call->arg[has_many_statuses(call) ? ARG_STATUSES : ARG_STATUS];
	size_t active = 0;
	size_t found = 0;

	for (size_t i = 0; i < completion->count && found < most; i++) {
		const mpi_handle request = mpi_handle_at(completion->requests, i);
		const bool ignored = (mpi_word)statuses == (mpi_word)mpi_abi.status_ignore;
		int done = false;
		int code;

		if (!all && request == mpi_abi.request_null)
			continue;
		active++;
		code = pmpi.Request_get_status(request, &done,
					       ignored ? statuses : mpi_status_at(statuses, found));
		if (code)
			return code;
		if (done && !all)
			indices[found] = (int)i;
		found += done != 0;
	}
	if (mpi_has(call, ARG_OUTCOUNT))
		*mpi_ints(call, ARG_OUTCOUNT) = active ? (int)found : mpi_abi.undefined;
	else
		*mpi_ints(call, ARG_FLAG) = found == active || (found && !all);
	if (mpi_has(call, ARG_INDEX) && !found)
		*indices = mpi_abi.undefined;
	return 0;
}

static int ask_mpi(const struct completion *completion)
{
	return completion->call->next ? mpi_forward(completion->call) : look_at_each(completion);
}

/*
 * As soon as MPI has freed a request, it may give the handle to another thread. Sends that complete
 * at once even share one handle. So the call takes each operation out of the table and owns it
 * until put_back(). A persistent one has a handle of its own, and stays for MPI_Parrived() to find.
 */
static void claim(const struct completion *completion)
{
	pthread_mutex_lock(&mpi_requests.lock);
	for (size_t i = 0; i < completion->count; i++) {
		struct mpi_op *op = mpi_op_of(
			mpi_table_find(&mpi_requests, mpi_handle_at(completion->requests, i)));

		completion->ops[i] = op;
		if (op && !op->persistent)
			mpi_table_remove(&mpi_requests, &op->entry);
	}
	pthread_mutex_unlock(&mpi_requests.lock);
}

/* Open MPI frees even a persistent request if it has failed. */
static void put_back(const struct completion *completion)
{
	for (size_t i = 0; i < completion->count; i++) {
		struct mpi_op *op = completion->ops[i];
		const bool lives = mpi_handle_at(completion->requests, i) != mpi_abi.request_null;

		if (op && lives && !op->persistent)
			mpi_table_add(&mpi_requests, &op->entry, op->entry.handle);
		if (op && !lives && op->persistent)
			mpi_table_remove(&mpi_requests, &op->entry);
		if (op && !lives)
			mpi_op_free(op);
	}
}

/* Returns how many statuses MPI has filled in. */
static size_t count_reported(const struct completion *completion, bool errors_in_statuses)
{
	const struct mpi_call *call = completion->call;
	const enum mpi_arg number = mpi_has(call, ARG_OUTCOUNT) ? ARG_OUTCOUNT : ARG_INDEX;

	if (mpi_has(call, ARG_FLAG) && !*mpi_ints(call, ARG_FLAG) && !errors_in_statuses)
		return 0;
	if (!mpi_has(call, number))
		return completion->count;
	if (*mpi_ints(call, number) == mpi_abi.undefined)
		return 0;
	return number == ARG_INDEX ? 1 : (size_t)*mpi_ints(call, ARG_OUTCOUNT);
}

/* Returns the operation that the status at this place is about, or NULL. */
static struct mpi_op *reported_op(const struct completion *completion, size_t place)
{
	const struct mpi_call *call = completion->call;
	const enum mpi_arg indices = mpi_has(call, ARG_INDEX) ? ARG_INDEX : ARG_INDICES;
	const size_t index =
		mpi_has(call, indices) ? (size_t)mpi_ints(call, indices)[place] : place;

	return index < completion->count ? completion->ops[index] : NULL;
}

/* MPI sets the error fields only when it reports that one of them has an error. */
static void note_failure(struct completion *completion, size_t place, size_t reported,
			 bool errors_in_statuses)
{
	if (!has_many_statuses(completion->call))
		return;
	for (size_t i = 0; !errors_in_statuses && i < reported; i++)
		*mpi_status_error(mpi_status_at(completion->statuses, i)) = 0;
	*mpi_status_error(mpi_status_at(completion->statuses, place)) = completion->failure;
}

static void copy_back_together(const struct completion *completion, size_t reported,
			       bool errors_in_statuses)
{
	struct hmem_copies copies = { .overlap = true };

	for (size_t i = 0; i < reported; i++) {
		struct mpi_status *status = mpi_status_at(completion->statuses, i);
		struct mpi_op *op = reported_op(completion, i);
		const int error = errors_in_statuses ? *mpi_status_error(status) : 0;

		if (op && !error) {
			mpi_op_copy_back(op, status, &copies);
		} else if (op) {
			op->active &= error == mpi_abi.err_pending;
			op->copy_error = 0;
		}
	}
	hmem_copies_wait(&copies);
}

static void finish_reported(struct completion *completion, bool errors_in_statuses)
{
	const size_t reported = count_reported(completion, errors_in_statuses);

	copy_back_together(completion, reported, errors_in_statuses);
	for (size_t i = 0; i < reported; i++) {
		const struct mpi_op *op = reported_op(completion, i);

		if (!op || !op->copy_error)
			continue;
		completion->failure = mpi_explain(op->name, op->copy_error);
		note_failure(completion, i, reported, errors_in_statuses || completion->failed);
		completion->failed = op;
	}
}

/* A call that gives only one status has failed for the request that it was looking at. */
static void give_up_on_reported(const struct completion *completion)
{
	const struct mpi_call *call = completion->call;
	const size_t index = mpi_has(call, ARG_INDEX) && mpi_ints(call, ARG_INDEX) ?
				     (size_t)*mpi_ints(call, ARG_INDEX) :
				     0;

	if (!has_many_statuses(call) && index < completion->count && completion->ops[index] &&
	    completion->ops[index]->persistent)
		completion->ops[index]->active = false;
}

static int complete_staged(struct completion *completion)
{
	struct mpi_object object = { 0 };
	int error_class = 0;
	int code;

	claim(completion);
	code = ask_mpi(completion);
	if (code)
		pmpi.Error_class(code, &error_class);
	if (!code || (error_class == mpi_abi.err_in_status && has_many_statuses(completion->call)))
		finish_reported(completion, code != 0);
	else
		give_up_on_reported(completion);
	if (completion->failed)
		object = completion->failed->object;
	put_back(completion);
	if (code || !completion->failure)
		return code;
	return mpi_raise(object, has_many_statuses(completion->call) ? mpi_abi.err_in_status :
								       completion->failure);
}

/* The layer needs the statuses, even if the program does not. */
static int complete_with_room(struct completion *completion, struct mpi_op **ops,
			      struct mpi_status *own_statuses)
{
	struct mpi_call *call = completion->call;
	mpi_word *statuses = &call->arg[has_many_statuses(call) ? ARG_STATUSES : ARG_STATUS];

	if (*statuses ==
	    (mpi_word)(has_many_statuses(call) ? mpi_abi.statuses_ignore : mpi_abi.status_ignore))
		*statuses = (mpi_word)own_statuses;
	completion->statuses = (struct mpi_status *)*statuses;
	completion->ops = ops;
	return complete_staged(completion);
}

static int complete_many(struct completion *completion)
{
	struct mpi_op **ops = reallocarray(NULL, completion->count, sizeof(struct mpi_op *));
	struct mpi_status *statuses = reallocarray(NULL, completion->count, sizeof(*statuses));
	const int code = ops && statuses ? complete_with_room(completion, ops, statuses) :
					   mpi_fail(completion->call, -FI_ENOMEM);

	free(statuses);
	free(ops);
	return code;
}

int mpi_complete(struct mpi_call *call)
{
	const int length = mpi_has(call, ARG_LENGTH) ? mpi_int(call, ARG_LENGTH) : 1;
	struct completion completion = {
		.call = call,
		.requests = mpi_has(call, ARG_REQUESTS) ?
				    mpi_handles_arg(call, ARG_REQUESTS) :
				    (struct mpi_handles *)&call->arg[ARG_ONE_REQUEST],
		.count = length > 0 ? (size_t)length : 0
	};
	struct mpi_status statuses[FEW_REQUESTS];
	struct mpi_op *ops[FEW_REQUESTS];

	if (!mpi_any_is_staged(completion.requests, completion.count))
		return ask_mpi(&completion);
	if (completion.count > FEW_REQUESTS)
		return complete_many(&completion);
	return complete_with_room(&completion, ops, statuses);
}
