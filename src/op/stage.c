/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Moving data through bounce buffers. They hold other messages' old bytes, so the rule here is
 * that only bytes known to have been written since are ever sent or copied back.
 */
#include <string.h>

#include "hmem/log.h"
#include "op_internal.h"

/* A longer receive that may get a ticket is likely to, and then never uses its buffer. */
#define MAX_PINNED_FOR_WATCHED (4 * HMEM_MIB)

/*
 * After a truncation, providers report no length, or the wrong one, and some deliver nothing. So
 * the end of each receive buffer gets a mark. If that has been overwritten, the buffer was filled.
 */
static const unsigned char end_mark[] = { 0x9d, 0xe3, 0x17, 0xb5, 0x6b, 0xc1, 0x59, 0xa7 };

static size_t mark_len(const struct hmem_segment *segment)
{
	return hmem_min(segment->len, sizeof(end_mark));
}

static char *mark_position(const struct hmem_segment *segment)
{
	return segment->bounce->data + segment->len - mark_len(segment);
}

static bool was_filled(const struct hmem_segment *segment)
{
	return memcmp(mark_position(segment), end_mark, mark_len(segment)) != 0;
}

/* Copies the bytes from `start` to `stop` of the segment. */
static int copy_part(const struct hmem_segment *segment, enum hmem_copy_direction direction,
		     size_t start, size_t stop, struct hmem_progress_cb *progress)
{
	const struct hmem_copy copy = { direction, segment->addr + start,
					segment->bounce->data + start, stop - start };

	return start < stop ? hmem_device_copy(&segment->memory, &copy, progress) : 0;
}

static int get_bounce(struct hmem_op_pool *pool, struct hmem_segment *segment, size_t bytes,
		      bool watched)
{
	struct hmem_space *space = pool->space;
	struct hmem_bounce *bounce;
	int ret = watched && bytes > MAX_PINNED_FOR_WATCHED ?
			  hmem_bounce_get_unpooled(&space->bounces, bytes, &bounce) :
			  hmem_bounce_get(&space->bounces, &segment->memory, bytes, &bounce);

	if (hmem_is_lack_of_room(ret) && pool->engine->prov.registers_host) {
		hmem_space_flush(space);
		ret = hmem_bounce_get(&space->bounces, &segment->memory, bytes, &bounce);
	}
	if (ret)
		return HMEM_REFUSE(
			-ret,
			"cannot get a bounce buffer of %zu bytes: %s; free host memory or "
			"raise the locked-memory limit",
			bytes, fi_strerror(-ret));
	segment->bounce = bounce;
	return 0;
}

int hmem_stage(struct hmem_op *op, const struct hmem_transfer *transfer,
	       const struct hmem_list *list, struct hmem_segment *segment)
{
	const bool either = list->flow == HMEM_FLOW_EITHER;
	size_t room = segment->len;
	int ret;

	if (list->stretch) {
		if (__builtin_mul_overflow(segment->len, list->stretch, &room) ||
		    room > SIZE_MAX / 2)
			return HMEM_REFUSE(FI_EMSGSIZE, "the buffer lengths overflow");
		segment->len = hmem_device_reach(&segment->memory, segment->addr, room);
	}
	segment->flow = (uint8_t)list->flow;
	segment->skip = segment->offset < transfer->prefix ? transfer->prefix - segment->offset : 0;
	segment->room = room;
	ret = get_bounce(op->pool, segment, either ? 2 * room : room, transfer->may_rndv);
	if (ret)
		return ret;

	/* The application's last cudaMemcpy() may not have landed, and our stream would pass it. */
	ret = hmem_device_sync(&segment->memory, segment->addr);
	if (ret)
		return ret;
	if (list->flow == HMEM_FLOW_IN) {
		memcpy(mark_position(segment), end_mark, mark_len(segment));
		return 0;
	}
	memset(segment->bounce->data + segment->len, 0, room - segment->len);
	ret = copy_part(segment, HMEM_TO_HOST, 0, segment->len, transfer->progress);
	if (!ret && either)
		memcpy(segment->bounce->data + room, segment->bounce->data, segment->len);
	return ret;
}

/* Copies back the span that differs from the snapshot. All of it is the provider's to write. */
static int copy_changes(const struct hmem_segment *segment, struct hmem_progress_cb *progress)
{
	const char *now = segment->bounce->data;
	const char *before = now + segment->room;
	size_t start = 0;
	size_t stop = segment->len;

	while (stop && now[stop - 1] == before[stop - 1])
		stop--;
	while (start < stop && now[start] == before[start])
		start++;
	return copy_part(segment, HMEM_TO_DEVICE, start, stop, progress);
}

/* How far into the segment the entry's `buf` points, or SIZE_MAX if it points elsewhere. */
static size_t position_in(const struct hmem_segment *segment, const void *buf)
{
	const size_t position = (uintptr_t)buf - (uintptr_t)segment->bounce->data;

	return position <= segment->len ? position : SIZE_MAX;
}

static int copy_received(const struct hmem_op *op, const struct hmem_segment *segment,
			 const struct hmem_completion *completion)
{
	const struct fi_cq_tagged_entry *entry = completion->entry;
	size_t len = entry->len - hmem_min(entry->len, segment->offset);
	const bool truncated = completion->error == FI_ETRUNC;
	size_t start = 0;

	/* Under FI_RX_CQ_DATA, a remote write consumes a receive and puts nothing in it. */
	if (entry->flags & FI_REMOTE_WRITE)
		return 0;
	if (op->flags & HMEM_OP_MULTI_RECV && (entry->buf || truncated)) {
		start = position_in(segment, entry->buf);
		if (start == SIZE_MAX)
			return 0;
	}
	if (truncated)
		len = was_filled(segment) ? segment->len : 0;
	return copy_part(segment, HMEM_TO_DEVICE, start + segment->skip,
			 start + hmem_min(len, segment->len - start), completion->progress);
}

static int copy_back(const struct hmem_op *op, const struct hmem_segment *segment,
		     const struct hmem_completion *completion)
{
	/* Under FI_SOURCE_ERR, FI_EADDRNOTAVAIL is a whole message from a sender not yet known. */
	if (op->kind == HMEM_RECV && (!completion->error || completion->error == FI_ETRUNC ||
				      completion->error == FI_EADDRNOTAVAIL))
		return copy_received(op, segment, completion);
	if (completion->error || segment->flow == HMEM_FLOW_OUT)
		return 0;
	if (segment->flow == HMEM_FLOW_EITHER)
		return copy_changes(segment, completion->progress);
	return copy_part(segment, HMEM_TO_DEVICE, 0, segment->len, completion->progress);
}

int hmem_unstage(const struct hmem_op *op, const struct hmem_completion *completion)
{
	void *buf = completion->entry->buf;
	bool translated = false;
	int ret = 0;

	for (uint32_t i = 0; i < op->segment_count; i++) {
		const struct hmem_segment *segment = &op->segments[i];
		size_t position;

		if (!segment->bounce)
			continue;
		if (!ret)
			ret = copy_back(op, segment, completion);
		position = position_in(segment, completion->entry->buf);
		if (position != SIZE_MAX && (!translated || position < segment->len)) {
			buf = (void *)(segment->addr + position);
			translated = true;
		}
	}
	completion->entry->buf = buf;
	return ret;
}
