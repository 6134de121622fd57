/* SPDX-License-Identifier: BSD-2-Clause */
/* Copies between device and host, and the private streams and pinning that they use. */
#include <stdlib.h>

#include "hmem/lock.h"
#include "hmem/log.h"
#include "runtime.h"

/* Shorter copies are over before a turn of the network would be. */
#define IDLE_WORK_MIN_BYTES (128 * HMEM_KIB)

/*
 * Streams that no thread is using. They are kept for the life of the process: at exit the driver
 * may have gone first, and after a reset they must not be touched at all.
 */
static struct {
	struct hmem_lock lock; /* guards `idle` */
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
		hmem_unlock(&streams[id].lock);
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

/* Leaves `*queue` NULL if it found none to start the copy on. */
static int start_copy(const struct hmem_memory *memory, const struct hmem_copy *copy,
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

struct copy_work {
	const struct hmem_memory *memory;
	struct hmem_copy copy;
	struct hmem_progress_cb *progress;
};

static int run_copy(void *data)
{
	const struct copy_work *job = data;
	const struct hmem_runtime *runtime = hmem_runtimes[job->memory->runtime];
	const bool block = !job->progress || job->copy.len < IDLE_WORK_MIN_BYTES;
	struct hmem_stream *stream;
	int ret = start_copy(job->memory, &job->copy, &stream);

	if (!ret)
		while ((ret = runtime->stream_wait(stream, block)) == -FI_EAGAIN && !block)
			job->progress->run(job->progress);
	if (stream)
		put_stream(job->memory->runtime, stream, ret == 0);
	return ret;
}

/* Runtimes that show each mapping as an allocation also copy within one at a time. */
static int copy_by_mapping(enum hmem_runtime_id id, struct hmem_copy rest,
			   struct hmem_progress_cb *progress)
{
	struct hmem_memory mapping;
	int ret = 0;

	while (!ret && rest.len) {
		struct copy_work job = { &mapping, rest, progress };

		if (!hmem_device_query(1U << id, (const void *)rest.device, &mapping))
			return -FI_EFAULT;
		hmem_device_measure(&mapping);
		if (!hmem_within(rest.device, 1, mapping.base, mapping.size))
			return -FI_EFAULT;
		job.copy.len = hmem_min(rest.len, mapping.base + mapping.size - rest.device);
		ret = hmem_device_run(&mapping, run_copy, &job);
		rest.device += job.copy.len;
		rest.host += job.copy.len;
		rest.len -= job.copy.len;
	}
	return ret;
}

int hmem_device_copy(const struct hmem_memory *memory, const struct hmem_copy *copy,
		     struct hmem_progress_cb *progress)
{
	struct copy_work job = { memory, *copy, progress };
	int ret;

	if (!copy->len)
		return 0;
	if (memory->flags & HMEM_MEMORY_SPANNING && hmem_runtimes[memory->runtime]->is_mapping)
		ret = copy_by_mapping(memory->runtime, *copy, progress);
	else
		ret = hmem_device_run(memory, run_copy, &job);
	if (!ret)
		return 0;
	return HMEM_REFUSE(ret == -FI_ENOMEM ? FI_ENOMEM : FI_EIO,
			   "%s could not copy %zu bytes %s %p; check that the memory is still "
			   "allocated and that no kernel has faulted",
			   hmem_runtime_names[memory->runtime], copy->len,
			   copy->direction == HMEM_TO_HOST ? "from" : "to", (void *)copy->device);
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
