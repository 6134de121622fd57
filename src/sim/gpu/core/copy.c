/* SPDX-License-Identifier: BSD-2-Clause */
/* The copy engine. A copy or fill lands as late as it may, so that a missing wait shows. */
#include <stdlib.h>
#include <string.h>

#include "core.h"

#define ALWAYS_MOVED_BYTES 256

enum {
	POLLS_BEFORE_LANDING = 3
};

struct pending {
	TAILQ_ENTRY(pending) link;
	struct sim_stream stream;
	struct sim_copy copy;
	uint64_t ticket;
	int64_t due; /* 0 without a model of the engine */
	unsigned polls;
	char snapshot[];
};

static TAILQ_HEAD(pendings, pending) queue = TAILQ_HEAD_INITIALIZER(queue);
static uint64_t last_ticket;

uint64_t sim_last_ticket(void)
{
	return last_ticket;
}

/* Where the bytes really are. Shortens `len` to as many as lie together. */
static char *bytes_at(enum hmem_runtime_id runtime, uintptr_t addr, size_t *len)
{
	const struct sim_allocation *allocation;

	if (!simgpu_is_device_address((const void *)addr))
		return (char *)addr;
	allocation = sim_lookup(runtime, addr);
	if (!allocation)
		return NULL;
	addr -= allocation->memory.base;
	*len = hmem_min(*len, allocation->memory.size - addr);
	return allocation->block->bytes + allocation->offset + addr;
}

static void move_row(struct sim_copy rest)
{
	while (rest.len) {
		size_t len = rest.len;
		char *to = bytes_at(rest.runtime, rest.to, &len);
		const char *from = bytes_at(rest.runtime, rest.from, &len);

		if (!to || !from) {
			sim_fault("memory was freed while a copy was being started");
			return;
		}
		memmove(to, from, len);
		rest.to += len;
		rest.from += len;
		rest.len -= len;
	}
}

static size_t bytes_in(const struct sim_copy *copy)
{
	return copy->len * hmem_max(copy->rows, 1);
}

static void skip_rows(struct sim_copy *copy, size_t rows)
{
	copy->to += rows * copy->to_pitch;
	copy->from += rows * copy->from_pitch;
	copy->rows -= rows;
}

/* Moves the rows that lie together on both sides, or else the first row. Returns how many. */
static size_t move_some_rows(const struct sim_copy *copy)
{
	size_t to_room = sim_extent(copy, copy->to_pitch);
	size_t from_room = sim_extent(copy, copy->from_pitch);
	char *to = bytes_at(copy->runtime, copy->to, &to_room);
	const char *from = bytes_at(copy->runtime, copy->from, &from_room);
	size_t rows;

	if (!to || !from || to_room < copy->len || from_room < copy->len) {
		move_row(*copy);
		return 1;
	}
	rows = 1 + hmem_min((to_room - copy->len) / copy->to_pitch,
			    (from_room - copy->len) / copy->from_pitch);
	for (size_t row = 0; row < rows; row++)
		memmove(to + row * copy->to_pitch, from + row * copy->from_pitch, copy->len);
	return rows;
}

static void repeat(char *to, size_t len, const char *pattern, size_t size)
{
	if (size == 1)
		memset(to, *pattern, len);
	else
		for (size_t done = 0; done < len; done += size)
			memcpy(to + done, pattern, hmem_min(size, len - done));
}

static void fill(const struct sim_copy *copy)
{
	for (size_t done = 0, len; done < copy->len; done += len) {
		char *to;

		len = copy->len - done;
		to = bytes_at(copy->runtime, copy->to + done, &len);
		if (to)
			repeat(to, len, (const char *)copy->from, copy->pattern);
	}
}

static bool only_takes_time(const struct sim_copy *copy)
{
	return sim_state.model.moves_no_bytes && (copy->len > ALWAYS_MOVED_BYTES || copy->rows > 1);
}

static void move(struct sim_copy rest)
{
	if (only_takes_time(&rest))
		return;
	if (rest.pattern)
		fill(&rest);
	else if (rest.rows <= 1)
		move_row(rest);
	else
		while (rest.rows)
			skip_rows(&rest, move_some_rows(&rest));
}

/* Moves all of a copy but its last `kept` bytes, or but the rows that hold them. */
static void move_head(struct sim_copy *copy, size_t kept)
{
	struct sim_copy head = *copy;

	if (copy->rows > 1) {
		head.rows -= (kept + copy->len - 1) / copy->len;
		if (head.rows)
			move(head);
		skip_rows(copy, head.rows);
		return;
	}
	head.len -= kept;
	move(head);
	copy->to += head.len;
	copy->from += head.len;
	copy->len = kept;
}

static bool is_reachable(enum hmem_runtime_id runtime, uintptr_t addr, size_t len)
{
	if (sim_find(runtime, addr))
		return sim_covers(runtime, addr, len);
	return addr && !simgpu_is_device_address((const void *)addr);
}

static bool precedes(const struct pending *work, const struct sim_stream *stream, uint64_t ticket)
{
	const struct sim_stream *other = &work->stream;

	if (work->ticket > ticket || other->owner != stream->owner)
		return false;
	if (!stream->handle || stream->handle == other->handle)
		return true;
	return stream->blocking && other->blocking &&
	       (stream->handle == stream->owner || other->handle == other->owner);
}

static void land(const struct sim_stream *stream, uint64_t ticket)
{
	struct pending *work;
	struct pending *next;

	TAILQ_FOREACH_SAFE(work, &queue, link, next) {
		if (precedes(work, stream, ticket)) {
			TAILQ_REMOVE(&queue, work, link);
			move(work->copy);
			free(work);
		}
	}
}

/* Moves all but the tail now, and keeps that. */
static void take_snapshot(struct pending *work, size_t kept)
{
	struct sim_copy *copy = &work->copy;

	if (bytes_in(copy) > kept)
		land(&work->stream, SIM_ALL_WORK);
	while (bytes_in(copy) > kept)
		move_head(copy, kept);
	memcpy(work->snapshot, (const void *)copy->from, kept);
	copy->from = (uintptr_t)work->snapshot;
}

static struct pending *last_before(const struct sim_stream *stream, uint64_t ticket)
{
	struct pending *work = TAILQ_LAST(&queue, pendings);

	while (work && !precedes(work, stream, ticket))
		work = TAILQ_PREV(work, pendings, link);
	return work;
}

/* A fill takes no time of its own, but it follows the copies before it. */
static int64_t due_after(const struct sim_stream *stream)
{
	const struct pending *last = last_before(stream, SIM_ALL_WORK);

	return last ? last->due : 0;
}

static bool is_valid(const struct sim_copy *copy)
{
	if (copy->pattern)
		return sim_covers(copy->runtime, copy->to, copy->len);
	return is_reachable(copy->runtime, copy->to, sim_extent(copy, copy->to_pitch)) &&
	       is_reachable(copy->runtime, copy->from, sim_extent(copy, copy->from_pitch));
}

bool sim_copy_start(const struct sim_stream *stream, const struct sim_copy *copy)
{
	const bool snapshot = copy->snapshot && !only_takes_time(copy);
	const size_t kept = snapshot ? hmem_min(copy->len, SIM_STAGING_SIZE) : 0;
	struct pending *work;
	bool waits;

	if (!copy->len)
		return true;
	work = is_valid(copy) ? malloc(sizeof(*work) + kept + copy->pattern) : NULL;
	if (!work)
		return false;
	sim_spend(copy->batched ? 0 : sim_state.model.issue_ns);
	sim_lock();
	waits = sim_model_page(copy);
	*work = (struct pending){ .stream = *stream, .copy = *copy, .ticket = ++last_ticket };
	if (copy->pattern) {
		work->due = due_after(stream);
		work->copy.from =
			(uintptr_t)memcpy(work->snapshot, (const void *)copy->from, copy->pattern);
	} else {
		work->due = sim_model_schedule(simgpu_is_device_address((const void *)copy->to),
					       bytes_in(copy));
		hmem_count(&sim_state.copied_bytes, bytes_in(copy));
	}
	if (kept)
		take_snapshot(work, kept);
	TAILQ_INSERT_TAIL(&queue, work, link);
	sim_unlock();
	if (waits)
		sim_wait(stream, SIM_ALL_WORK);
	return true;
}

static void check_default_stream(const struct sim_stream *stream)
{
	if (stream->blocking && sim_state.default_stream_blocked)
		sim_fault("waited for the default stream, which a running kernel holds");
}

void sim_wait(const struct sim_stream *stream, uint64_t ticket)
{
	const struct pending *last;
	int64_t due;

	check_default_stream(stream);
	sim_lock();
	last = last_before(stream, ticket);
	due = last ? last->due : 0;
	land(stream, ticket);
	sim_unlock();
	sim_spin_until(due);
}

/* A modelled engine moves bytes all along. Left to the end, our memmove() would add to its time. */
static void catch_up(struct pending *work)
{
	const double ns_left = (double)(work->due - hmem_clock_ns(CLOCK_MONOTONIC));
	const double bytes_left = ns_left * (double)sim_state.model.bytes_per_second / 1e9;

	if (!work->copy.pattern && bytes_left >= 1 && bytes_left < (double)bytes_in(&work->copy))
		move_head(&work->copy, (size_t)bytes_left);
}

bool sim_poll(const struct sim_stream *stream, uint64_t ticket)
{
	struct pending *last;
	bool done = true;

	check_default_stream(stream);
	sim_lock();
	last = last_before(stream, ticket);
	if (last)
		done = last->due ? hmem_clock_ns(CLOCK_MONOTONIC) >= last->due :
				   ++last->polls >= POLLS_BEFORE_LANDING;
	if (done)
		land(stream, ticket);
	else if (last->due && last == TAILQ_FIRST(&queue))
		catch_up(last);
	sim_unlock();
	return done;
}

static bool touches(const struct sim_copy *copy, uintptr_t addr, size_t len)
{
	return (copy->to < addr + len && addr < copy->to + sim_extent(copy, copy->to_pitch)) ||
	       (!copy->pattern && copy->from < addr + len &&
		addr < copy->from + sim_extent(copy, copy->from_pitch));
}

static struct pending *first_touching(uintptr_t addr, size_t len)
{
	struct pending *work;

	TAILQ_FOREACH(work, &queue, link)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): land() unlinks what it frees */
		if (touches(&work->copy, addr, len))
			break;
	return work;
}

void sim_copies_land(uintptr_t addr, size_t len)
{
	const struct pending *work;

	while ((work = first_touching(addr, len))) {
		const struct sim_stream stream = work->stream;

		land(&stream, work->ticket);
	}
}

void sim_copies_drop(void)
{
	struct pending *work;
	struct pending *next;

	TAILQ_FOREACH_SAFE(work, &queue, link, next)
		free(work);
	TAILQ_INIT(&queue);
}
