/* SPDX-License-Identifier: BSD-2-Clause */
/* Copies between device and host, and the private streams and pinning that they use. */
#include <stdlib.h>

#include "hmem/lock.h"
#include "hmem/log.h"
#include "runtime.h"

/* A shorter copy is over before a call to make progress would be. */
#define MIN_BYTES_FOR_PROGRESS (128 * HMEM_KIB)

/* Each running copy needs a stream, and a GPU has only a few copy engines. */
#define MAX_RUNNING_COPIES 16

/*
 * No 2-D call reaches further than this on either side. It is CUDA's and HIP's largest pitch, and
 * keeps Level Zero's sizes and offsets within their 32 bits.
 */
#define MAX_2D_EXTENT ((size_t)INT32_MAX)

/*
 * Streams that no thread is using. They are kept for the life of the process: at exit the driver
 * may have gone first, and after a reset they must not be touched at all.
 */
static struct {
	struct hmem_lock lock; /* This guards `idle`. */
	SLIST_HEAD(, hmem_stream) idle;
	atomic_uint resets;
} streams[HMEM_RUNTIME_COUNT];

void hmem_device_note_reset(enum hmem_runtime_id runtime)
{
	streams[runtime].resets++;
}

unsigned hmem_device_pin_epoch(enum hmem_runtime_id runtime)
{
	return streams[runtime].resets + 1;
}

void hmem_streams_forked(void)
{
	for (int id = 0; id < HMEM_RUNTIME_COUNT; id++) {
		struct hmem_stream *stream;
		struct hmem_stream *next;

		/* A thread that held the lock is gone, and may have left the list half changed. */
		if (!streams[id].lock.held)
			SLIST_FOREACH_SAFE(stream, &streams[id].idle, link, next)
				free(stream);
		streams[id].lock.held = false;
		SLIST_INIT(&streams[id].idle);
	}
}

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

static struct hmem_stream *take_idle_stream(const struct hmem_memory *memory, uint64_t key)
{
	const enum hmem_runtime_id id = memory->runtime;
	struct hmem_stream **link;
	struct hmem_stream *stream;

	hmem_lock(&streams[id].lock);
	link = &SLIST_FIRST(&streams[id].idle);
	while ((stream = *link) && (stream->key != key || stream->library != memory->library))
		link = &SLIST_NEXT(stream, link);
	if (stream)
		*link = SLIST_NEXT(stream, link);
	hmem_unlock(&streams[id].lock);
	return stream;
}

static int open_stream(const struct hmem_memory *memory, uint64_t key, struct hmem_stream **opened)
{
	struct hmem_stream *stream = calloc(1, sizeof(*stream));
	int ret;

	if (!stream)
		return -FI_ENOMEM;
	stream->key = key;
	stream->library = memory->library;
	ret = hmem_runtimes[memory->runtime]->stream_open(memory, stream);
	if (ret)
		free(stream);
	else
		*opened = stream;
	return ret;
}

static void put_stream(enum hmem_runtime_id id, struct hmem_stream *stream, bool healthy)
{
	if (!healthy || stream->key == HMEM_STREAM_SINGLE_USE) {
		hmem_runtimes[id]->stream_close(stream);
		free(stream);
		return;
	}
	hmem_lock(&streams[id].lock);
	SLIST_INSERT_HEAD(&streams[id].idle, stream, link);
	hmem_unlock(&streams[id].lock);
}

/* Leaves `*stream` NULL if it could get none. */
static int start_on_stream(const struct hmem_memory *memory, const struct hmem_copy *copy,
			   struct hmem_stream **stream)
{
	const struct hmem_runtime *runtime = hmem_runtimes[memory->runtime];
	const uint64_t key = runtime->stream_key(memory);
	int ret;

	while ((*stream = take_idle_stream(memory, key))) {
		ret = runtime->stream_copy(*stream, copy);
		if (ret != -FI_EOPBADSTATE)
			return ret;
		hmem_device_note_reset(memory->runtime);
		free(*stream);
	}
	ret = open_stream(memory, key, stream);
	return ret ? ret : runtime->stream_copy(*stream, copy);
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

/* The argument of the two functions below, which run with the memory's context current. */
struct copy_work {
	struct hmem_copies *copies;
	const struct hmem_memory *memory;
	const struct hmem_copy *copy;
	struct hmem_stream *stream; /* This is NULL unless a copy is running. */
};

static int run_wait(void *data)
{
	struct copy_work *work = data;
	const struct hmem_runtime *runtime = hmem_runtimes[work->memory->runtime];
	struct hmem_progress_cb *progress = work->copies->progress;
	const bool block = !progress || work->copy->len * work->copy->rows < MIN_BYTES_FOR_PROGRESS;
	int ret;

	while ((ret = runtime->stream_wait(work->stream, block)) == -FI_EAGAIN && !block)
		progress->run(progress);
	put_stream(work->memory->runtime, work->stream, ret == 0);
	work->stream = NULL;
	return ret;
}

static int run_start(void *data)
{
	struct copy_work *work = data;
	const int ret = start_on_stream(work->memory, work->copy, &work->stream);

	if (!ret)
		return work->copies->overlap ? 0 : run_wait(work);
	if (work->stream)
		put_stream(work->memory->runtime, work->stream, false);
	work->stream = NULL;
	return ret;
}

void hmem_copies_wait(struct hmem_copies *copies)
{
	struct hmem_stream *stream;

	while ((stream = SLIST_FIRST(&copies->running))) {
		/* Another thread may take the stream as soon as the copy is over. */
		const struct hmem_memory memory = stream->memory;
		const struct hmem_copy copy = stream->copy;
		struct copy_work work = { copies, &memory, &copy, stream };
		int *error = stream->error;
		int ret;

		SLIST_REMOVE_HEAD(&copies->running, link);
		ret = hmem_device_run(&memory, run_wait, &work);
		/* Even if its context cannot be entered, the copy must not outlast its buffer. */
		if (work.stream)
			ret = run_wait(&work);
		if (ret)
			report_failure(&memory, &copy, ret, error);
	}
	copies->count = 0;
}

static bool overlaps_running(const struct hmem_copies *copies, const struct hmem_copy *copy)
{
	const struct hmem_stream *stream;

	SLIST_FOREACH(stream, &copies->running, link)
		if (copy->device < device_end(&stream->copy) &&
		    stream->copy.device < device_end(copy))
			return true;
	return false;
}

static int start(struct hmem_copies *copies, const struct hmem_memory *memory,
		 const struct hmem_copy *copy, int *error)
{
	struct copy_work work = { copies, memory, copy, NULL };
	int ret;

	if (copies->count == MAX_RUNNING_COPIES || overlaps_running(copies, copy))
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
	    !hmem_runtimes[memory->runtime]->copies_rows(memory->library))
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
	int error = 0;

	return start_rows(&(struct hmem_copies){ 0 }, memory, *copy, &error);
}

static bool copy_with_cpu(struct hmem_copies *copies, const struct hmem_memory *memory,
			  const struct hmem_copy *copy)
{
	hmem_device_sweep_mappings();
	if (!hmem_cpu_may_copy(memory, copy))
		return false;
	if (overlaps_running(copies, copy))
		hmem_copies_wait(copies);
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
	int error = 0;

	hmem_copy_start(&(struct hmem_copies){ .progress = progress }, memory, copy, &error);
	return error;
}

struct pin_work {
	const struct hmem_memory *memory;
	void *host;
	size_t len;
};

static int run_pin(void *data)
{
	const struct pin_work *job = data;

	hmem_runtimes[job->memory->runtime]->pin(job->memory->library, job->host, job->len);
	return 0;
}

void hmem_device_pin(const struct hmem_memory *memory, void *host, size_t len)
{
	struct pin_work job = { memory, host, len };

	hmem_device_run(memory, run_pin, &job);
}

void hmem_device_unpin(enum hmem_runtime_id runtime, void *host)
{
	const struct hmem_libraries *libraries = &hmem_libraries[runtime];

	for (unsigned i = 0; i < libraries->count; i++)
		if (libraries->each[i].has_run)
			hmem_runtimes[runtime]->unpin(i, host);
}
