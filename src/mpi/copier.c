/* SPDX-License-Identifier: BSD-2-Clause */
#include "copier.h"

#include "hmem/host.h"
#include "hmem/log.h"
#include "pool.h"
#include "stats.h"

/* A call to the driver takes about as long as copying this many bytes more does. */
#define BYTES_PER_CALL (16 * HMEM_KIB)

/* A snapshot that is not this small is at most MAX_SNAPSHOT_WASTE times the size of its data. */
#define SMALL_SNAPSHOT (2 * HMEM_MIB)

enum {
	MAX_SNAPSHOT_WASTE = 32,
	MANY_CALLS = 16
};

/* What is left to do of one run. */
struct rows {
	size_t len;
	size_t count;
	uintptr_t user;
	int64_t user_stride;
	char *host;
	int64_t host_stride;
};

/* The CPU can touch managed memory, so MPI needs no help with it. */
bool mpi_is_device(uintptr_t addr, struct hmem_memory *memory)
{
	return !hmem_surely_host((const void *)addr) &&
	       hmem_device_query(mpi_settings.runtimes, (const void *)addr, memory) &&
	       !(memory->flags & HMEM_MEMORY_MANAGED);
}

int mpi_find_span(const struct mpi_datatype *datatype, size_t count, int64_t *low, int64_t *high)
{
	const struct mpi_typemap *map = &datatype->decoded.map;
	int64_t reach;
	int64_t bytes;

	if (__builtin_mul_overflow(count - 1, map->extent, &reach) ||
	    __builtin_mul_overflow(count, map->size, &bytes) ||
	    __builtin_add_overflow(datatype->true_lb, reach < 0 ? reach : 0, low) ||
	    __builtin_add_overflow(datatype->true_ub, reach > 0 ? reach : 0, high))
		return HMEM_REFUSE(FI_EMSGSIZE,
				   "%zu elements of this datatype do not fit in "
				   "memory; check the count",
				   count);
	return 0;
}

static void skip_rows(struct rows *rows, size_t count)
{
	rows->count -= count;
	rows->user += (uintptr_t)((int64_t)count * rows->user_stride);
	rows->host += (int64_t)count * rows->host_stride;
}

/* Returns whether a row is device memory, which is then `copier->memory`. */
static bool find_row(struct mpi_copier *copier, uintptr_t addr, size_t len)
{
	struct hmem_memory memory;
	int ret;

	if (hmem_within(addr, len, copier->memory.base, copier->memory.size))
		return true;
	if (!mpi_is_device(addr, &memory))
		return false;
	ret = hmem_device_check_bounds(&memory, addr, len);
	if (!ret && copier->syncs)
		ret = hmem_device_sync(&memory, addr);
	if (ret)
		*copier->error = ret;
	else
		copier->memory = memory;
	return true;
}

/* Does as many rows as one 2-D copy can, starting with one that is in `copier->memory`. */
static void do_device_rows(struct mpi_copier *copier, struct rows *rows)
{
	const size_t room = copier->memory.base + copier->memory.size - rows->user - rows->len;
	const bool ascends = rows->count > 1 && rows->user_stride >= (int64_t)rows->len &&
			     rows->host_stride >= (int64_t)rows->len;
	const struct hmem_copy copy = {
		.direction = copier->action == ACTION_COPY_IN ? HMEM_TO_HOST : HMEM_TO_DEVICE,
		.device = rows->user,
		.host = rows->host,
		.len = rows->len,
		.rows = ascends ? hmem_min(rows->count, room / (size_t)rows->user_stride + 1) : 1,
		.device_pitch = (size_t)rows->user_stride,
		.host_pitch = (size_t)rows->host_stride
	};

	if (copier->action != ACTION_CHECK) {
		hmem_copy_start(copier->copies, &copier->memory, &copy, copier->error);
		mpi_count_copy(copy.len * copy.rows);
	}
	skip_rows(rows, copy.rows);
}

static void copy_with_cpu(const struct mpi_copier *copier, struct rows *rows, size_t count)
{
	struct rows rest = *rows;

	for (size_t i = 0; copier->action != ACTION_CHECK && i < count; i++, skip_rows(&rest, 1))
		if (copier->action == ACTION_COPY_IN)
			memcpy(rest.host, (const void *)rest.user, rest.len);
		else
			memcpy((void *)rest.user, rest.host, rest.len);
	skip_rows(rows, count);
}

static bool is_host(uintptr_t addr)
{
	struct hmem_memory memory;

	return hmem_in_heap((const void *)addr) || hmem_in_stack((const void *)addr) ||
	       (!mpi_is_device(addr, &memory) && hmem_host_can_read((const void *)addr));
}

/* A datatype that runs off the end of a device allocation also gets here, and must not crash. */
static void do_host_rows(struct mpi_copier *copier, struct rows *rows)
{
	const uintptr_t last =
		rows->user + (uintptr_t)((int64_t)(rows->count - 1) * rows->user_stride);

	if (is_host(rows->user))
		copy_with_cpu(copier, rows, rows->count > 1 && is_host(last) ? rows->count : 1);
	else
		*copier->error = HMEM_REFUSE(FI_EFAULT,
					     "the buffer reaches %p, which is neither device nor "
					     "host memory; check the count and the datatype",
					     (void *)rows->user);
}

/* Does one row that begins in `copier->memory` and ends outside it. */
static void do_row_in_pieces(struct mpi_copier *copier, struct rows *rows)
{
	for (size_t done = 0; done < rows->len && !*copier->error;) {
		struct rows piece = { .len = rows->len - done,
				      .count = 1,
				      .user = rows->user + done,
				      .host = rows->host + done };

		if (!find_row(copier, piece.user, 1)) {
			do_host_rows(copier, &piece);
		} else if (!*copier->error) {
			piece.len = hmem_device_reach(&copier->memory, piece.user, piece.len);
			do_device_rows(copier, &piece);
		}
		done += piece.len;
	}
	skip_rows(rows, 1);
}

/*
 * A row of a derived datatype may join blocks of two allocations that lie back to back. With a
 * simple datatype, a row that leaves its allocation is an overrun.
 */
static void do_rows(struct mpi_copier *copier, struct rows rows, bool simple)
{
	if (copier->snapshot) {
		rows.user = (uintptr_t)copier->snapshot + (rows.user - copier->snapshot_of);
		copy_with_cpu(copier, &rows, rows.count);
	}
	while (rows.count && rows.len && !*copier->error)
		if (!find_row(copier, rows.user, simple ? rows.len : 1))
			do_host_rows(copier, &rows);
		else if (!hmem_within(rows.user, rows.len, copier->memory.base,
				      copier->memory.size))
			do_row_in_pieces(copier, &rows);
		else if (!*copier->error)
			do_device_rows(copier, &rows);
}

/* A short message may end in the middle of a row. */
static void do_run(struct mpi_copier *copier, const struct mpi_elements *elements,
		   const struct mpi_run *run, size_t limit)
{
	const bool simple = elements->datatype->decoded.simple;
	const size_t room = limit - hmem_min(limit, run->packed_offset);
	const size_t whole =
		room < run->len ? 0 :
				  hmem_min(run->rows, (room - run->len) / run->packed_stride + 1);
	struct rows rows = { .len = run->len,
			     .count = whole,
			     .user = elements->user + (uintptr_t)run->offset,
			     .user_stride = run->stride,
			     .host = elements->host +
				     (elements->packed ? (int64_t)run->packed_offset : run->offset),
			     .host_stride =
				     elements->packed ? (int64_t)run->packed_stride : run->stride };

	do_rows(copier, rows, simple);
	if (whole < run->rows && room > whole * run->packed_stride) {
		skip_rows(&rows, whole);
		rows.count = 1;
		rows.len = room - whole * run->packed_stride;
		do_rows(copier, rows, simple);
	}
}

static size_t count_calls(const struct mpi_repeat *repeat)
{
	size_t calls = 0;

	for (size_t i = 0; i < repeat->map->count; i++)
		calls += mpi_repeat_count(repeat, &repeat->map->runs[i]);
	return calls;
}

/* Returns whether the elements lie in one allocation, and if so sets the range of `span`. */
static bool lie_together(struct mpi_copier *copier, const struct mpi_elements *elements,
			 struct hmem_copy *span)
{
	int64_t low;
	int64_t high;

	if (mpi_find_span(elements->datatype, elements->count, &low, &high))
		return false;
	span->device = elements->user + (uintptr_t)low;
	span->len = (size_t)(high - low);
	return find_row(copier, span->device, 1) && !(copier->memory.flags & HMEM_MEMORY_MAPPED) &&
	       hmem_within(span->device, span->len, copier->memory.base, copier->memory.size);
}

/*
 * Many small pieces are quicker to fetch in one copy, gaps and all, and to pick out on the host.
 * Returns that copy, or NULL if the pieces are to be fetched one by one. There is no such way to
 * write them, as the gaps belong to the program.
 */
static struct hmem_bounce *take_snapshot(struct mpi_copier *copier, struct hmem_copy span,
					 size_t calls, size_t bytes)
{
	struct hmem_bounce *snapshot;

	if (span.len / BYTES_PER_CALL > calls ||
	    span.len > hmem_max(MAX_SNAPSHOT_WASTE * bytes, SMALL_SNAPSHOT) ||
	    mpi_pool_get(span.len, &copier->memory, &snapshot))
		return NULL;
	span.host = snapshot->data;
	hmem_copy_start(copier->copies, &copier->memory, &span, copier->error);
	hmem_copies_wait(copier->copies);
	mpi_count_copy(span.len);
	copier->snapshot = snapshot->data;
	copier->snapshot_of = span.device;
	return snapshot;
}

void mpi_copier_add(struct mpi_copier *copier, const struct mpi_elements *elements, size_t limit)
{
	const struct mpi_typemap *map = &elements->datatype->decoded.map;
	struct mpi_repeat repeat = { .map = map, .stride = map->extent };
	struct hmem_copy span = { .direction = HMEM_TO_HOST };
	struct hmem_bounce *snapshot = NULL;
	size_t calls;

	if (!elements->count || !map->size)
		return;
	repeat.count = hmem_min(elements->count - 1, limit / map->size) + 1;
	calls = count_calls(&repeat);
	if (copier->action != ACTION_COPY_OUT && calls >= MANY_CALLS &&
	    lie_together(copier, elements, &span)) {
		if (copier->action == ACTION_CHECK)
			return;
		snapshot = take_snapshot(copier, span, calls, repeat.count * map->size);
	}
	for (size_t i = 0; i < map->count && !*copier->error; i++)
		for (size_t j = 0; j < mpi_repeat_count(&repeat, &map->runs[i]); j++) {
			const struct mpi_run run = mpi_repeat_run(&repeat, &map->runs[i], j);

			do_run(copier, elements, &run, limit);
		}
	copier->snapshot = NULL;
	if (snapshot)
		mpi_pool_put(snapshot);
}

int mpi_copy(enum mpi_action action, const struct mpi_elements *elements)
{
	struct hmem_copies copies = { .overlap = true };
	int error = 0;
	struct mpi_copier copier = {
		.action = action, .copies = &copies, .error = &error, .syncs = true
	};

	mpi_copier_add(&copier, elements, SIZE_MAX);
	hmem_copies_wait(&copies);
	return error;
}
