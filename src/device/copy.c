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
	SLIST_HEAD(, hmem_queue) idle;
	atomic_uint resets;
} queues[HMEM_RUNTIME_COUNT];

void hmem_device_note_reset(enum hmem_runtime_id runtime)
{
	queues[runtime].resets++;
}

unsigned hmem_device_pin_epoch(enum hmem_runtime_id runtime)
{
	return queues[runtime].resets + 1;
}

void hmem_queues_forked(void)
{
	for (int id = 0; id < HMEM_RUNTIME_COUNT; id++) {
		struct hmem_queue *queue;
		struct hmem_queue *next;

		/* A thread that held the lock is gone, and may have left the list half changed. */
		if (!queues[id].lock.held)
			SLIST_FOREACH_SAFE(queue, &queues[id].idle, link, next)
				free(queue);
		hmem_unlock(&queues[id].lock);
		SLIST_INIT(&queues[id].idle);
	}
}

static struct hmem_queue *take_idle_queue(enum hmem_runtime_id id, uint64_t key)
{
	struct hmem_queue **link;
	struct hmem_queue *queue;

	hmem_lock(&queues[id].lock);
	link = &SLIST_FIRST(&queues[id].idle);
	while ((queue = *link) && queue->key != key)
		link = &SLIST_NEXT(queue, link);
	if (queue)
		*link = SLIST_NEXT(queue, link);
	hmem_unlock(&queues[id].lock);
	return queue;
}

static int open_queue(const struct hmem_memory *memory, uint64_t key, struct hmem_queue **opened)
{
	struct hmem_queue *queue = calloc(1, sizeof(*queue));
	int ret;

	if (!queue)
		return -FI_ENOMEM;
	queue->key = key;
	ret = hmem_runtimes[memory->runtime]->queue_open(memory, queue);
	if (ret)
		free(queue);
	else
		*opened = queue;
	return ret;
}

static void put_queue(enum hmem_runtime_id id, struct hmem_queue *queue, bool healthy)
{
	if (!healthy || queue->key == HMEM_QUEUE_UNKEPT) {
		hmem_runtimes[id]->queue_close(queue);
		free(queue);
		return;
	}
	hmem_lock(&queues[id].lock);
	SLIST_INSERT_HEAD(&queues[id].idle, queue, link);
	hmem_unlock(&queues[id].lock);
}

/* Leaves `*queue` NULL if it found none to start the copy on. */
static int start_copy(const struct hmem_memory *memory, const struct hmem_copy *copy,
		      struct hmem_queue **queue)
{
	const struct hmem_runtime *runtime = hmem_runtimes[memory->runtime];
	const uint64_t key = runtime->queue_key(memory);
	int ret;

	while ((*queue = take_idle_queue(memory->runtime, key))) {
		ret = runtime->queue_copy(*queue, copy);
		if (ret != -FI_EOPBADSTATE)
			return ret;
		hmem_device_note_reset(memory->runtime);
		free(*queue);
	}
	ret = open_queue(memory, key, queue);
	return ret ? ret : runtime->queue_copy(*queue, copy);
}

struct copy_work {
	const struct hmem_memory *memory;
	struct hmem_copy copy;
	struct hmem_idler *idler;
};

static int run_copy(void *data)
{
	const struct copy_work *job = data;
	const struct hmem_runtime *runtime = hmem_runtimes[job->memory->runtime];
	const bool block = !job->idler || job->copy.len < IDLE_WORK_MIN_BYTES;
	struct hmem_queue *queue;
	int ret = start_copy(job->memory, &job->copy, &queue);

	if (!ret)
		while ((ret = runtime->queue_wait(queue, block)) == -FI_EAGAIN && !block)
			job->idler->run(job->idler);
	if (queue)
		put_queue(job->memory->runtime, queue, ret == 0);
	return ret;
}

/* Runtimes that show each mapping as an allocation also copy within one at a time. */
static int copy_by_mapping(enum hmem_runtime_id id, struct hmem_copy rest, struct hmem_idler *idler)
{
	struct hmem_memory mapping;
	int ret = 0;

	while (!ret && rest.len) {
		struct copy_work job = { &mapping, rest, idler };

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
		     struct hmem_idler *idler)
{
	struct copy_work job = { memory, *copy, idler };
	int ret;

	if (!copy->len)
		return 0;
	if (memory->flags & HMEM_MEMORY_SPANNING && hmem_runtimes[memory->runtime]->is_mapping)
		ret = copy_by_mapping(memory->runtime, *copy, idler);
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
