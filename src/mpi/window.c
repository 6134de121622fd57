/* SPDX-License-Identifier: BSD-2-Clause */
/* One-sided calls, and the windows that have device memory. */
#include <stdlib.h>

#include "exposed.h"
#include "handlers.h"
#include "post.h"
#include "route.h"
#include "shadow.h"

struct window {
	struct mpi_entry entry;
	int rank;
	bool is_exposed; /* If it is not, it has a shadow. */
	struct mpi_exposed exposed;
	atomic_bool after_fence; /* An access that is made now will be completed by a fence. */
	pthread_mutex_t lock;	 /* This is held during a merge. */
	struct mpi_shadow shadow;
};

/* What the ranks tell each other before they make a window. */
enum window_vote {
	HAS_DEVICE_MEMORY = 1 << 0,
	CANNOT_EXPOSE = 1 << 1
};

static struct mpi_table windows = TABLE_INITIALIZER(WATCH_WINDOWS);

static struct window *window_of(struct mpi_entry *entry)
{
	return entry ? HMEM_CONTAINER(entry, struct window, entry) : NULL;
}

static struct window *find(const struct mpi_call *call)
{
	return window_of(mpi_table_find(&windows, mpi_handle_arg(call, ARG_WIN)));
}

/* Every origin must know of an exposed window, so the ranks decide together. */
static bool agree_to_expose(const struct mpi_call *call, const struct hmem_memory *device)
{
	const mpi_handle comm = mpi_handle_arg(call, ARG_COMM);
	unsigned char mine = 0;
	unsigned char all = 0;

	if (!mpi_route_has_rma() || comm == mpi_abi.comm_null)
		return false;
	if (device)
		mine = HAS_DEVICE_MEMORY | (mpi_route_exposes(device) ? 0 : CANNOT_EXPOSE);
	return !pmpi.Allreduce(&mine, &all, 1, mpi_abi.byte, mpi_abi.bor, comm) &&
	       all == HAS_DEVICE_MEMORY;
}

static void close_window(struct window *window)
{
	if (window->is_exposed)
		mpi_exposed_close(&window->exposed);
	mpi_shadow_close(&window->shadow);
	free(window);
}

static int open_shadow(struct window *window, struct mpi_call *call)
{
	int ret;

	window->shadow.device = call->arg[ARG_BASE];
	window->shadow.size = call->arg[ARG_SIZE];
	ret = mpi_shadow_open(&window->shadow);
	if (ret)
		return mpi_fail(call, ret);
	call->arg[ARG_BASE] = (mpi_word)window->shadow.public_copy->data;
	return 0;
}

int mpi_create_window(struct mpi_call *call)
{
	struct hmem_memory memory;
	const bool on_device = (int64_t)call->arg[ARG_SIZE] > 0 &&
			       mpi_is_device(call->arg[ARG_BASE], &memory) &&
			       !mpi_route_is_native(call, &memory);
	const bool exposes = agree_to_expose(call, on_device ? &memory : NULL);
	struct window *window;
	int code;

	if (!on_device && !exposes)
		return mpi_forward(call);
	window = calloc(1, sizeof(*window));
	if (!window)
		return mpi_fail(call, -FI_ENOMEM);
	pthread_mutex_init(&window->lock, NULL);
	code = exposes ? mpi_exposed_open(&window->exposed, call) : open_shadow(window, call);
	window->is_exposed = exposes && !code;
	if (!code)
		code = mpi_forward(call);
	if (code) {
		close_window(window);
		return code;
	}
	pmpi.Comm_rank(mpi_handle_arg(call, ARG_COMM), &window->rank);
	mpi_table_add(&windows, &window->entry,
		      mpi_handle_at(mpi_handles_arg(call, ARG_HANDLE), 0));
	return 0;
}

static int merge(struct window *window)
{
	int ret;

	if (window->is_exposed)
		return 0;
	pthread_mutex_lock(&window->lock);
	ret = mpi_shadow_merge(&window->shadow);
	pthread_mutex_unlock(&window->lock);
	return ret;
}

/* Many programs free a window's memory before the window, and then want nothing back from it. */
static bool still_has_memory(const struct window *window)
{
	struct hmem_memory memory;

	return mpi_is_device(window->shadow.device, &memory);
}

int mpi_free_window(struct mpi_call *call)
{
	const struct mpi_handles *handle = mpi_handles_arg(call, ARG_HANDLE);
	struct window *window =
		handle ? window_of(mpi_table_take(&windows, mpi_handle_at(handle, 0))) : NULL;
	const int code = mpi_forward(call);
	int ret;

	if (window && code)
		mpi_table_add(&windows, &window->entry, window->entry.handle);
	if (!window || code)
		return code;
	ret = still_has_memory(window) ? merge(window) : 0;
	close_window(window);
	return ret ? mpi_fail(call, ret) : 0;
}

int mpi_describe_window(struct mpi_call *call)
{
	const struct window *window = find(call);
	const int code = mpi_forward(call);
	const void **value = (const void **)call->arg[ARG_VALUE];

	if (code || !window || window->is_exposed)
		return code;
	if (mpi_int(call, ARG_KEYVAL) == mpi_abi.win_base)
		*value = (const void *)window->shadow.device;
	else if (mpi_int(call, ARG_KEYVAL) == mpi_abi.win_model)
		*value = &mpi_abi.win_separate;
	return 0;
}

/* Finds the bytes of the window that the call's results span. Returns false if they leave it. */
static bool find_results(const struct mpi_shadow *shadow, const struct mpi_call *call,
			 size_t *offset, size_t *len)
{
	const struct mpi_part part = mpi_whole(call, ARG_RECV_BUF, FLOW_OUT);
	const uintptr_t user = call->arg[ARG_RECV_BUF];
	struct mpi_datatype *datatype;
	int64_t low;
	int64_t high;
	int ret;

	if (!hmem_within(user, 1, shadow->device, shadow->size) || part.count <= 0 ||
	    part.type == mpi_abi.datatype_null || mpi_datatype_get(part.type, &datatype))
		return false;
	ret = mpi_find_span(datatype, (size_t)part.count, &low, &high);
	mpi_datatype_put(datatype);
	if (ret)
		return false;
	*offset = user - shadow->device + (size_t)low;
	*len = (size_t)(high - low);
	return hmem_within(*offset, *len, 0, shadow->size);
}

/*
 * Peers may read the result of a Get into the window as soon as their own fence returns, which can
 * be before this rank has merged. So MPI puts it straight into the public copy, from where that
 * merge takes it. Earlier stores to those bytes are published first, or they would overwrite it.
 */
static int receive_in_public_copy(struct window *window, struct mpi_call *call)
{
	struct mpi_shadow *shadow = &window->shadow;
	size_t offset;
	size_t len;
	int ret;

	if (!find_results(shadow, call, &offset, &len))
		return 0;
	pthread_mutex_lock(&window->lock);
	ret = mpi_shadow_publish(shadow, offset, len);
	pthread_mutex_unlock(&window->lock);
	call->arg[ARG_RECV_BUF] += (uintptr_t)shadow->public_copy->data - shadow->device;
	return ret;
}

int mpi_access(struct mpi_call *call)
{
	const bool has_operand =
		mpi_has(call, ARG_SEND_BUF) &&
		!(mpi_has(call, ARG_OP) && mpi_handle_arg(call, ARG_OP) == mpi_abi.no_op);
	struct window *window = find(call);
	struct mpi_op op = { 0 };

	if (mpi_is_nobody(call, ARG_TARGET))
		return mpi_forward(call);
	if (window && window->is_exposed)
		return mpi_exposed_access(&window->exposed, call);
	if (window && window->after_fence && mpi_has(call, ARG_RECV_BUF))
		op.error = receive_in_public_copy(window, call);
	if (has_operand)
		mpi_op_add(&op, call, ARG_SEND_BUF, mpi_whole(call, ARG_SEND_BUF, FLOW_IN));
	if (mpi_has(call, ARG_COMPARE_BUF))
		mpi_op_add(&op, call, ARG_COMPARE_BUF, mpi_whole(call, ARG_COMPARE_BUF, FLOW_IN));
	if (mpi_has(call, ARG_RECV_BUF))
		mpi_op_add(&op, call, ARG_RECV_BUF, mpi_whole(call, ARG_RECV_BUF, FLOW_OUT));
	return mpi_post(&op, call);
}

/*
 * A call that fails to publish still takes its part in the synchronisation, so that the other ranks
 * do not hang. The results of Gets go back before the merge, as they may lie in the window.
 */
int mpi_synchronise(struct mpi_call *call)
{
	struct window *window = find(call);
	const bool merges =
		window && (!mpi_has(call, ARG_TARGET) || mpi_int(call, ARG_TARGET) == window->rank);
	const uint64_t before = mpi_next_sequence();
	int ret = merges && call->flags & CALL_PUBLISHES ? merge(window) : 0;
	const int code = mpi_forward(call);

	if (code)
		return code;
	if (window)
		window->after_fence = call->flags & CALL_FENCES;
	if (call->flags & CALL_COMPLETES) {
		const int finished = mpi_finish_held(call, before);

		ret = ret ? ret : finished;
	}
	if (!ret && merges && call->flags & CALL_ACQUIRES &&
	    (!mpi_has(call, ARG_FLAG) || *mpi_ints(call, ARG_FLAG)))
		ret = merge(window);
	return ret ? mpi_fail(call, ret) : 0;
}

struct merge_all {
	struct mpi_visitor visitor;
	int error;
};

static void merge_one(struct mpi_visitor *visitor, struct mpi_entry *entry)
{
	struct merge_all *all = HMEM_CONTAINER(visitor, struct merge_all, visitor);
	struct window *window = window_of(entry);

	if (!all->error && still_has_memory(window))
		all->error = merge(window);
}

/* Programs that take the unified model for granted mostly order their accesses with a barrier. */
int mpi_barrier(struct mpi_call *call)
{
	struct merge_all all = { { merge_one }, 0 };
	int code;

	mpi_table_visit(&windows, &all.visitor);
	code = mpi_forward(call);
	mpi_table_visit(&windows, &all.visitor);
	return all.error && !code ? mpi_fail(call, all.error) : code;
}
