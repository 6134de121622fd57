/* SPDX-License-Identifier: BSD-2-Clause */
#include "hmem/records.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "hmem/log.h"

#define RANGE_BYTES (HMEM_MOST_RECORDS * sizeof(struct hmem_op))

enum {
	RECORDS_PER_STEP = 1024, /* a whole number of pages, for pages up to 64 KiB */
	MOST_ORPHANS = 4096
};

void hmem_records_init(struct hmem_records *records)
{
	*records = (struct hmem_records){ .lock = PTHREAD_MUTEX_INITIALIZER };
	TAILQ_INIT(&records->free);
	TAILQ_INIT(&records->orphans);
}

static struct hmem_op *all_records(const struct hmem_records *records)
{
	return (struct hmem_op *)atomic_load(&records->start);
}

void hmem_records_destroy(struct hmem_records *records)
{
	struct hmem_op *all = all_records(records);

	for (size_t i = 0; i < records->created; i++) {
		HMEM_UNPOISON(&all[i], HMEM_OP_LIVE_BYTES);
		free(all[i].holds);
	}
	for (size_t i = 0; i < records->usable; i += RECORDS_PER_STEP)
		HMEM_STOP_SCANNING(&all[i], RECORDS_PER_STEP * sizeof(*all));
	if (all)
		munmap(all, RANGE_BYTES);
}

static int reserve_range(struct hmem_records *records)
{
	void *range = mmap(NULL, RANGE_BYTES, PROT_NONE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (range == MAP_FAILED)
		return -FI_ENOMEM;
	records->start = (uintptr_t)range;
	records->span = RANGE_BYTES;
	return 0;
}

static int create_record(struct hmem_records *records, struct hmem_op **op)
{
	if (records->created == HMEM_MOST_RECORDS)
		return -FI_EAGAIN;
	if (!records->span && reserve_range(records))
		return -FI_ENOMEM;
	*op = &all_records(records)[records->created];
	if (records->created == records->usable) {
		if (mprotect(*op, RECORDS_PER_STEP * sizeof(**op), PROT_READ | PROT_WRITE))
			return -FI_ENOMEM;
		HMEM_SCAN_FOR_POINTERS(*op, RECORDS_PER_STEP * sizeof(**op));
		records->usable += RECORDS_PER_STEP;
	}
	records->created++;
	return 0;
}

int hmem_records_get(struct hmem_records *records, struct hmem_op **op)
{
	int ret = 0;

	pthread_mutex_lock(&records->lock);
	*op = TAILQ_FIRST(&records->free);
	if (*op)
		TAILQ_REMOVE(&records->free, *op, link);
	else
		ret = create_record(records, op);
	pthread_mutex_unlock(&records->lock);
	return ret;
}

static void push_free(struct hmem_records *records, struct hmem_op *op)
{
	HMEM_POISON(op, HMEM_OP_LIVE_BYTES);
	TAILQ_INSERT_HEAD(&records->free, op, link);
}

void hmem_records_put(struct hmem_records *records, struct hmem_op *op)
{
	pthread_mutex_lock(&records->lock);
	push_free(records, op);
	pthread_mutex_unlock(&records->lock);
}

void hmem_records_orphan(struct hmem_records *records, struct hmem_op *op)
{
	pthread_mutex_lock(&records->lock);
	TAILQ_INSERT_TAIL(&records->orphans, op, link);
	if (records->orphan_count < MOST_ORPHANS) {
		records->orphan_count++;
	} else {
		op = TAILQ_FIRST(&records->orphans);
		TAILQ_REMOVE(&records->orphans, op, link);
		push_free(records, op);
	}
	pthread_mutex_unlock(&records->lock);
}

int hmem_op_grow(struct hmem_op *op, size_t segments)
{
	const size_t each = sizeof(*op->holds) + sizeof(*op->iov) + sizeof(*op->desc);
	struct hmem_hold *holds;

	if (segments > UINT32_MAX)
		return -FI_ENOMEM;
	/* Whole cache lines, or two endpoints' records would share one. */
	holds = aligned_alloc(HMEM_CACHE_LINE, hmem_align_up(segments * each, HMEM_CACHE_LINE));
	if (!holds)
		return -FI_ENOMEM;
	free(op->holds);
	op->capacity = (uint32_t)segments;
	op->holds = holds;
	op->iov = (struct iovec *)&holds[segments];
	op->desc = (void **)&op->iov[segments];
	return 0;
}
