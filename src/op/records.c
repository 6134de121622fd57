/* SPDX-License-Identifier: BSD-2-Clause */
#include "hmem/records.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "hmem/log.h"

#define RANGE_BYTES (HMEM_MAX_OPS * sizeof(struct hmem_op))

enum {
	RECORDS_PER_STEP = 1024, /* a whole number of pages, for pages up to 64 KiB */
	MAX_ORPHANS = 4096
};

void hmem_op_table_init(struct hmem_op_table *op_table)
{
	*op_table = (struct hmem_op_table){ .lock = PTHREAD_MUTEX_INITIALIZER };
	TAILQ_INIT(&op_table->free);
	TAILQ_INIT(&op_table->orphans);
}

static struct hmem_op *all_records(const struct hmem_op_table *op_table)
{
	return (struct hmem_op *)atomic_load(&op_table->start);
}

void hmem_op_table_destroy(struct hmem_op_table *op_table)
{
	struct hmem_op *all = all_records(op_table);

	for (size_t i = 0; i < op_table->created; i++) {
		HMEM_UNPOISON(&all[i], HMEM_OP_LIVE_BYTES);
		free(all[i].segments);
	}
	for (size_t i = 0; i < op_table->usable; i += RECORDS_PER_STEP)
		HMEM_STOP_SCANNING(&all[i], RECORDS_PER_STEP * sizeof(*all));
	if (all)
		munmap(all, RANGE_BYTES);
}

static int reserve_range(struct hmem_op_table *op_table)
{
	void *range = mmap(NULL, RANGE_BYTES, PROT_NONE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (range == MAP_FAILED)
		return -FI_ENOMEM;
	op_table->start = (uintptr_t)range;
	op_table->span = RANGE_BYTES;
	return 0;
}

static int create_record(struct hmem_op_table *op_table, struct hmem_op **op)
{
	if (op_table->created == HMEM_MAX_OPS)
		return -FI_EAGAIN;
	if (!op_table->span && reserve_range(op_table))
		return -FI_ENOMEM;
	*op = &all_records(op_table)[op_table->created];
	if (op_table->created == op_table->usable) {
		if (mprotect(*op, RECORDS_PER_STEP * sizeof(**op), PROT_READ | PROT_WRITE))
			return -FI_ENOMEM;
		HMEM_SCAN_FOR_POINTERS(*op, RECORDS_PER_STEP * sizeof(**op));
		op_table->usable += RECORDS_PER_STEP;
	}
	op_table->created++;
	return 0;
}

int hmem_op_table_get(struct hmem_op_table *op_table, struct hmem_op **op)
{
	int ret = 0;

	pthread_mutex_lock(&op_table->lock);
	*op = TAILQ_FIRST(&op_table->free);
	if (*op)
		TAILQ_REMOVE(&op_table->free, *op, link);
	else
		ret = create_record(op_table, op);
	pthread_mutex_unlock(&op_table->lock);
	return ret;
}

static void push_free(struct hmem_op_table *op_table, struct hmem_op *op)
{
	HMEM_POISON(op, HMEM_OP_LIVE_BYTES);
	TAILQ_INSERT_HEAD(&op_table->free, op, link);
}

void hmem_op_table_put(struct hmem_op_table *op_table, struct hmem_op *op)
{
	pthread_mutex_lock(&op_table->lock);
	push_free(op_table, op);
	pthread_mutex_unlock(&op_table->lock);
}

void hmem_op_table_orphan(struct hmem_op_table *op_table, struct hmem_op *op)
{
	pthread_mutex_lock(&op_table->lock);
	TAILQ_INSERT_TAIL(&op_table->orphans, op, link);
	if (op_table->orphan_count < MAX_ORPHANS) {
		op_table->orphan_count++;
	} else {
		op = TAILQ_FIRST(&op_table->orphans);
		TAILQ_REMOVE(&op_table->orphans, op, link);
		push_free(op_table, op);
	}
	pthread_mutex_unlock(&op_table->lock);
}

int hmem_op_grow(struct hmem_op *op, size_t iov_count)
{
	const size_t each = sizeof(*op->segments) + sizeof(*op->iov) + sizeof(*op->desc);
	struct hmem_segment *segments;

	if (iov_count > UINT32_MAX)
		return -FI_ENOMEM;
	/* Whole cache lines, or two endpoints' records would share one. */
	segments = aligned_alloc(HMEM_CACHE_LINE, hmem_align_up(iov_count * each, HMEM_CACHE_LINE));
	if (!segments)
		return -FI_ENOMEM;
	free(op->segments);
	op->capacity = (uint32_t)iov_count;
	op->segments = segments;
	op->iov = (struct iovec *)&segments[iov_count];
	op->desc = (void **)&op->iov[iov_count];
	return 0;
}
