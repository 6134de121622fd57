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

static struct hmem_stream *take_idle_stream(enum hmem_runtime_id id, uint64_t key)
{
	struct hmem_stream **link;
	struct hmem_stream *stream;

	hmem_lock(&streams[id].lock);
	link = &SLIST_FIRST(&streams[id].idle);
	while ((stream = *link) && stream->key != key)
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

	while ((*stream = take_idle_stream(memory->runtime, key))) {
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
			     hmem_runtime_names[memory->runtime], copy->len,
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
	const bool block = !progress || work->copy->len < MIN_BYTES_FOR_PROGRESS;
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

static bool must_wait_first(const struct hmem_copies *copies, const struct hmem_copy *copy)
{
	const struct hmem_stream *stream;

	SLIST_FOREACH(stream, &copies->running, link)
		if (copy->device < stream->copy.device + stream->copy.len &&
		    stream->copy.device < copy->device + copy->len)
			return true;
	return copies->count == MAX_RUNNING_COPIES;
}

static int start(struct hmem_copies *copies, const struct hmem_memory *memory,
		 const struct hmem_copy *copy, int *error)
{
	struct copy_work work = { copies, memory, copy, NULL };
	int ret;

	if (must_wait_first(copies, copy))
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

/* A runtime that shows each virtual mapping as an allocation also copies within one at a time. */
static int start_by_mapping(struct hmem_copies *copies, enum hmem_runtime_id id,
			    struct hmem_copy rest, int *error)
{
	struct hmem_memory mapping;
	int ret = 0;

	while (!ret && rest.len) {
		struct hmem_copy part = rest;

		if (!hmem_device_query(1U << id, (const void *)rest.device, &mapping))
			return -FI_EFAULT;
		hmem_device_measure(&mapping);
		if (!hmem_within(rest.device, 1, mapping.base, mapping.size))
			return -FI_EFAULT;
		part.len = hmem_min(rest.len, mapping.base + mapping.size - rest.device);
		ret = start(copies, &mapping, &part, error);
		rest.device += part.len;
		rest.host += part.len;
		rest.len -= part.len;
	}
	return ret;
}

void hmem_copy_start(struct hmem_copies *copies, const struct hmem_memory *memory,
		     const struct hmem_copy *copy, int *error)
{
	int ret;

	if (!copy->len)
		return;
	if (memory->flags & HMEM_MEMORY_SPANNING && hmem_runtimes[memory->runtime]->is_mapping)
		ret = start_by_mapping(copies, memory->runtime, *copy, error);
	else
		ret = start(copies, memory, copy, error);
	if (ret)
		report_failure(memory, copy, ret, error);
}

int hmem_device_copy(const struct hmem_memory *memory, const struct hmem_copy *copy,
		     struct hmem_progress_cb *progress)
{
	int error = 0;

	hmem_copy_start(&(struct hmem_copies){ .progress = progress }, memory, copy, &error);
	return error;
}

struct pin_work {
	const struct hmem_runtime *runtime;
	void *host;
	size_t len;
};

static int run_pin(void *data)
{
	const struct pin_work *job = data;

	job->runtime->pin(job->host, job->len);
	return 0;
}

void hmem_device_pin(const struct hmem_memory *memory, void *host, size_t len)
{
	struct pin_work job = { hmem_runtimes[memory->runtime], host, len };

	hmem_device_run(memory, run_pin, &job);
}

void hmem_device_unpin(enum hmem_runtime_id runtime, void *host)
{
	hmem_runtimes[runtime]->unpin(host);
}
