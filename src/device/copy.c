/* SPDX-License-Identifier: BSD-2-Clause */
/* Copies between device and host: who makes each, in which driver calls, and the wait for them. */
#include <stdlib.h>

#include "hmem/log.h"
#include "runtime.h"

/* A shorter copy is over before a call to make progress would be. */
#define MIN_BYTES_FOR_PROGRESS (128 * HMEM_KIB)

/* Each running copy needs a stream, and a GPU has only a few copy engines. */
#define MAX_RUNNING_COPIES 16

/* A longer copy keeps the engine busy until the next has been issued, so a batch saves nothing. */
#define MAX_BATCHED_BYTES (32 * HMEM_KIB)

/*
 * No 2-D call reaches further than this on either side. It is CUDA's and HIP's largest pitch, and
 * keeps Level Zero's sizes and offsets within their 32 bits.
 */
#define MAX_2D_EXTENT ((size_t)INT32_MAX)

/* Short copies in one context, which the driver gets in one call when they are waited for. */
struct hmem_batch {
	size_t count;
	struct hmem_copy copies[HMEM_MAX_BATCH];
	struct hmem_memory memories[HMEM_MAX_BATCH];
	int *errors[HMEM_MAX_BATCH];
};

/* Joins rows that have no gaps between them, and makes `rows` at least 1. */
static struct hmem_copy normalised(struct hmem_copy copy)
{
	if (copy.rows > 1 && (copy.device_pitch != copy.len || copy.host_pitch != copy.len))
		return copy;
	copy.len *= hmem_max(copy.rows, 1);
	copy.rows = 1;
	copy.device_pitch = copy.len;
	copy.host_pitch = copy.len;
	return copy;
}

static uintptr_t device_end(const struct hmem_copy *copy)
{
	return copy->device + (copy->rows - 1) * copy->device_pitch + copy->len;
}

/* Removes the first `rows` rows from `rest`, and returns them. */
static struct hmem_copy take_rows(struct hmem_copy *rest, size_t rows)
{
	struct hmem_copy part = *rest;

	part.rows = rows;
	rest->rows -= rows;
	rest->device += rows * rest->device_pitch;
	rest->host += rows * rest->host_pitch;
	return part;
}

static void report_failure(const struct hmem_memory *memory, const struct hmem_copy *copy, int ret,
			   int *error)
{
	*error = HMEM_REFUSE(ret == -FI_ENOMEM ? FI_ENOMEM : FI_EIO,
			     "%s could not copy %zu bytes %s %p; check that the memory is still "
			     "allocated and that no kernel has faulted",
			     hmem_runtime_names[memory->runtime], copy->len * copy->rows,
			     copy->direction == HMEM_TO_HOST ? "from" : "to", (void *)copy->device);
}

/* The argument of the functions below that run with the memory's context current. */
struct copy_work {
	struct hmem_copies *copies;
	const struct hmem_memory *memory;
	const struct hmem_copy *copy;
	size_t count;		    /* This is more than 1 for a batch. */
	struct hmem_stream *stream; /* This is NULL unless a copy is running. */
};

static int end_copy(struct copy_work *work, int ret)
{
	hmem_stream_put(work->memory->runtime, work->stream, ret == 0);
	work->stream = NULL;
	return ret;
}

static int run_test(void *data)
{
	struct copy_work *work = data;
	const int ret = hmem_runtimes[work->memory->runtime]->stream_wait(work->stream, false);

	return ret == -FI_EAGAIN ? ret : end_copy(work, ret);
}

static int run_wait(void *data)
{
	struct copy_work *work = data;
	const struct hmem_runtime *runtime = hmem_runtimes[work->memory->runtime];
	struct hmem_progress_cb *progress = work->copies->progress;
	int ret;

	if (!progress || work->copy->len * work->copy->rows < MIN_BYTES_FOR_PROGRESS)
		return end_copy(work, runtime->stream_wait(work->stream, true));
	while ((ret = run_test(work)) == -FI_EAGAIN)
		progress->run(progress);
	return ret;
}

static int run_start(void *data)
{
	struct copy_work *work = data;
	const int ret = hmem_stream_start(work->memory, work->copy, work->count, &work->stream);

	if (ret)
		return work->stream ? end_copy(work, ret) : ret;
	return work->copies->overlap ? 0 : run_wait(work);
}

/* Makes the driver call and waits. */
static int copy_now(const struct hmem_memory *memory, const struct hmem_copy *copy, size_t count)
{
	struct copy_work work = { &(struct hmem_copies){ 0 }, memory, copy, count, NULL };

	return hmem_device_run(memory, run_start, &work);
}

/* A batch fails as a whole. Its copies are then repeated, so that only a bad one gets an error. */
static void run_batch(struct hmem_copies *copies)
{
	struct hmem_batch *batch = copies->batch;
	const bool done =
		batch->count > 1 && !copy_now(batch->memories, batch->copies, batch->count);

	for (size_t i = 0; !done && i < batch->count; i++) {
		const int ret = copy_now(&batch->memories[i], &batch->copies[i], 1);

		if (ret)
			report_failure(&batch->memories[i], &batch->copies[i], ret,
				       batch->errors[i]);
	}
	copies->batch = NULL;
	free(batch);
}

/* Ends the running copies with `finish`, and returns false if that finds one still running. */
static bool finish_all(struct hmem_copies *copies, int (*finish)(void *work))
{
	struct hmem_stream *stream;

	if (copies->batch)
		run_batch(copies);
	while ((stream = SLIST_FIRST(&copies->running))) {
		/* Another thread may take the stream as soon as the copy is over. */
		const struct hmem_stream was = *stream;
		struct copy_work work = { copies, &was.memory, &was.copy, 1, stream };
		int ret = hmem_device_run(&was.memory, finish, &work);

		if (work.stream && ret == -FI_EAGAIN)
			return false;
		/* Even if its context cannot be entered, the copy must not outlast its buffer. */
		if (work.stream)
			ret = run_wait(&work);
		if (ret)
			report_failure(&was.memory, &was.copy, ret, was.error);
		SLIST_FIRST(&copies->running) = SLIST_NEXT(&was, link);
		copies->count--;
	}
	return true;
}

void hmem_copies_wait(struct hmem_copies *copies)
{
	finish_all(copies, run_wait);
}

bool hmem_copies_test(struct hmem_copies *copies)
{
	return finish_all(copies, run_test);
}

static bool conflict(const struct hmem_copy *a, const struct hmem_copy *b)
{
	return (a->direction != HMEM_TO_HOST || b->direction != HMEM_TO_HOST) &&
	       a->device < device_end(b) && b->device < device_end(a);
}

/* Streams run in any order, and so do the copies of a batch. */
static void wait_for_conflicts(struct hmem_copies *copies, const struct hmem_copy *copy)
{
	const struct hmem_stream *stream;
	bool found = false;

	SLIST_FOREACH(stream, &copies->running, link)
		found |= conflict(copy, &stream->copy);
	for (size_t i = 0; copies->batch && i < copies->batch->count; i++)
		found |= conflict(copy, &copies->batch->copies[i]);
	if (found)
		hmem_copies_wait(copies);
}

static bool suits_a_batch(const struct hmem_memory *memory, const struct hmem_copy *copy)
{
	const struct hmem_runtime *runtime = hmem_runtimes[memory->runtime];

	return copy->rows == 1 && copy->len <= MAX_BATCHED_BYTES &&
	       copy->direction != HMEM_FROM_IMPORT && !(memory->flags & ~HMEM_MEMORY_UNORDERED) &&
	       runtime->can_batch && runtime->can_batch(memory->library);
}

static bool share_a_context(const struct hmem_memory *a, const struct hmem_memory *b)
{
	return a->runtime == b->runtime && a->library == b->library && a->owner == b->owner;
}

static bool add_to_batch(struct hmem_copies *copies, const struct hmem_memory *memory,
			 const struct hmem_copy *copy, int *error)
{
	struct hmem_batch *batch = copies->batch;

	if (!copies->overlap || !suits_a_batch(memory, copy) ||
	    (batch && !share_a_context(memory, batch->memories)))
		return false;
	if (!batch) {
		batch = copies->batch = malloc(sizeof(*batch));
		/* With memory so short, it is better not to open a stream for each copy. */
		copies->overlap = batch != NULL;
		if (!batch)
			return false;
		batch->count = 0;
	}
	batch->copies[batch->count] = *copy;
	batch->memories[batch->count] = *memory;
	batch->errors[batch->count] = error;
	if (++batch->count == HMEM_MAX_BATCH)
		run_batch(copies);
	return true;
}

static int start(struct hmem_copies *copies, const struct hmem_memory *memory,
		 const struct hmem_copy *copy, int *error)
{
	struct copy_work work = { copies, memory, copy, 1, NULL };
	int ret;

	wait_for_conflicts(copies, copy);
	if (add_to_batch(copies, memory, copy, error))
		return 0;
	if (copies->count == MAX_RUNNING_COPIES)
		hmem_copies_wait(copies);
	ret = hmem_device_run(memory, run_start, &work);
	if (work.stream) {
		work.stream->memory = *memory;
		work.stream->copy = *copy;
		work.stream->error = error;
		SLIST_INSERT_HEAD(&copies->running, work.stream, link);
		copies->count++;
	}
	return ret;
}

/* CUDA may refuse a 2-D copy between device addresses unless its own allocator chose the pitch. */
static size_t rows_per_call(const struct hmem_memory *memory, const struct hmem_copy *copy)
{
	const size_t pitch = hmem_max(copy->device_pitch, copy->host_pitch);

	if (copy->direction == HMEM_FROM_IMPORT ||
	    !hmem_runtimes[memory->runtime]->can_copy_rows(memory->library))
		return 1;
	return hmem_max(MAX_2D_EXTENT / pitch, 1);
}

/* Starts as few driver calls as the limits on a 2-D copy allow. */
static int start_rows(struct hmem_copies *copies, const struct hmem_memory *memory,
		      struct hmem_copy rest, int *error)
{
	const size_t most = rest.rows > 1 ? rows_per_call(memory, &rest) : 1;
	int ret = 0;

	while (!ret && rest.rows) {
		const struct hmem_copy part = take_rows(&rest, hmem_min(rest.rows, most));

		ret = start(copies, memory, &part, error);
	}
	return ret;
}

/* Finds the mapping under `addr`. Returns how many of its bytes begin there, or 0 for a hole. */
static size_t room_in_mapping(enum hmem_runtime_id id, uintptr_t addr, struct hmem_memory *mapping)
{
	if (!hmem_device_query(1U << id, (const void *)addr, mapping))
		return 0;
	hmem_device_measure(mapping);
	return hmem_within(addr, 1, mapping->base, mapping->size) ?
		       mapping->base + mapping->size - addr :
		       0;
}

static int start_row_by_mapping(struct hmem_copies *copies, enum hmem_runtime_id id,
				struct hmem_copy rest, int *error)
{
	struct hmem_memory mapping;
	int ret = 0;

	while (!ret && rest.len) {
		struct hmem_copy part = rest;

		part.len = hmem_min(rest.len, room_in_mapping(id, rest.device, &mapping));
		ret = part.len ? start(copies, &mapping, &part, error) : -FI_EFAULT;
		rest.device += part.len;
		rest.host += part.len;
		rest.len -= part.len;
	}
	return ret;
}

/* A runtime that shows each virtual mapping as an allocation also copies within one at a time. */
static int start_by_mapping(struct hmem_copies *copies, enum hmem_runtime_id id,
			    struct hmem_copy rest, int *error)
{
	struct hmem_memory mapping;
	int ret = 0;

	while (!ret && rest.rows) {
		const size_t room = rest.rows > 1 ? room_in_mapping(id, rest.device, &mapping) : 0;
		const size_t whole_rows =
			room < rest.len ?
				0 :
				hmem_min(rest.rows, (room - rest.len) / rest.device_pitch + 1);

		if (whole_rows)
			ret = start_rows(copies, &mapping, take_rows(&rest, whole_rows), error);
		else
			ret = start_row_by_mapping(copies, id, take_rows(&rest, 1), error);
	}
	return ret;
}

int hmem_engine_copy(const struct hmem_memory *memory, const struct hmem_copy *copy)
{
	return copy_now(memory, copy, 1);
}

static bool copy_with_cpu(struct hmem_copies *copies, const struct hmem_memory *memory,
			  const struct hmem_copy *copy)
{
	hmem_device_sweep_mappings();
	if (!hmem_cpu_may_copy(memory, copy))
		return false;
	wait_for_conflicts(copies, copy);
	return hmem_cpu_copy(memory, copy);
}

void hmem_copy_start(struct hmem_copies *copies, const struct hmem_memory *memory,
		     const struct hmem_copy *copy, int *error)
{
	const struct hmem_copy whole = normalised(*copy);
	int ret;

	if (!whole.len)
		return;
	HMEM_ASSERT(whole.device_pitch >= whole.len && whole.host_pitch >= whole.len);
	if (copy_with_cpu(copies, memory, &whole))
		return;
	if (memory->flags & HMEM_MEMORY_SPANNING && hmem_runtimes[memory->runtime]->is_mapping)
		ret = start_by_mapping(copies, memory->runtime, whole, error);
	else
		ret = start_rows(copies, memory, whole, error);
	if (ret)
		report_failure(memory, &whole, ret, error);
}

int hmem_device_copy(const struct hmem_memory *memory, const struct hmem_copy *copy,
		     struct hmem_progress_cb *progress)
{
	struct hmem_copies copies = { .progress = progress };
	int error = 0;

	hmem_copy_start(&copies, memory, copy, &error);
	hmem_copies_wait(&copies);
	return error;
}
