/* SPDX-License-Identifier: BSD-2-Clause */
/* The private streams and pinned pages that copies use. A device reset takes both away. */
#include <stdlib.h>

#include "hmem/lock.h"
#include "runtime.h"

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

void hmem_stream_put(enum hmem_runtime_id id, struct hmem_stream *stream, bool healthy)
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

static int enqueue(const struct hmem_runtime *runtime, struct hmem_stream *stream,
		   const struct hmem_copy *copies, size_t count)
{
	return count > 1 ? runtime->stream_copy_batch(stream, copies, count) :
			   runtime->stream_copy(stream, copies);
}

int hmem_stream_start(const struct hmem_memory *memory, const struct hmem_copy *copies,
		      size_t count, struct hmem_stream **stream)
{
	const struct hmem_runtime *runtime = hmem_runtimes[memory->runtime];
	const uint64_t key = runtime->stream_key(memory);
	int ret;

	while ((*stream = take_idle_stream(memory, key))) {
		ret = enqueue(runtime, *stream, copies, count);
		if (ret != -FI_EOPBADSTATE)
			return ret;
		hmem_device_note_reset(memory->runtime);
		free(*stream);
	}
	ret = open_stream(memory, key, stream);
	return ret ? ret : enqueue(runtime, *stream, copies, count);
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
