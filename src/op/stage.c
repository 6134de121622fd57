/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Moving data through bounce buffers. They hold other messages' old bytes, so the rule here is
 * that only bytes known to have been written since are ever sent or copied back.
 */
#include <string.h>

#include "hmem/log.h"
#include "op_internal.h"

/* A longer receive that may get a ticket is likely to, and then never uses its buffer. */
#define MOST_PINNED_FOR_WATCHED (4 * HMEM_MIB)

/*
 * After a truncation, providers report no length, or the wrong one, and some deliver nothing. So
 * the end of each receive buffer gets a mark. If that has been overwritten, the buffer was filled.
 */
static const unsigned char end_mark[] = { 0x9d, 0xe3, 0x17, 0xb5, 0x6b, 0xc1, 0x59, 0xa7 };

static size_t mark_len(const struct hmem_hold *hold)
{
	return hmem_min(hold->len, sizeof(end_mark));
}

static char *mark_position(const struct hmem_hold *hold)
{
	return hold->bounce->data + hold->len - mark_len(hold);
}

static bool was_filled(const struct hmem_hold *hold)
{
	return memcmp(mark_position(hold), end_mark, mark_len(hold)) != 0;
}

/* Copies the bytes from `start` to `stop` of the segment. */
static int copy_part(const struct hmem_hold *hold, enum hmem_direction direction, size_t start,
		     size_t stop, struct hmem_idler *idler)
{
	const struct hmem_copy copy = { direction, hold->addr + start, hold->bounce->data + start,
					stop - start };

	return start < stop ? hmem_device_copy(&hold->memory, &copy, idler) : 0;
}

static int get_bounce(struct hmem_tracker *tracker, struct hmem_hold *hold, size_t bytes,
		      bool watched)
{
	struct hmem_space *space = tracker->space;
	struct hmem_bounce *bounce;
	int ret = watched && bytes > MOST_PINNED_FOR_WATCHED ?
			  hmem_bounce_get_unpooled(&space->bounces, bytes, &bounce) :
			  hmem_bounce_get(&space->bounces, &hold->memory, bytes, &bounce);

	if (hmem_is_lack_of_room(ret) && tracker->engine->abilities.registers_host) {
		hmem_space_flush(space);
		ret = hmem_bounce_get(&space->bounces, &hold->memory, bytes, &bounce);
	}
	if (ret)
		return HMEM_REFUSE(
			-ret,
			"cannot get a bounce buffer of %zu bytes: %s; free host memory or "
			"raise the locked-memory limit",
			bytes, fi_strerror(-ret));
	hold->bounce = bounce;
	return 0;
}

int hmem_stage(struct hmem_op *op, const struct hmem_transfer *transfer,
	       const struct hmem_list *list, struct hmem_hold *hold)
{
	const bool either = list->flow == HMEM_FLOW_EITHER;
	size_t room = hold->len;
	int ret;

	if (list->stretch) {
		if (__builtin_mul_overflow(hold->len, list->stretch, &room) || room > SIZE_MAX / 2)
			return HMEM_REFUSE(FI_EMSGSIZE, "the buffer lengths overflow");
		hold->len = hmem_device_reach(&hold->memory, hold->addr, room);
	}
	hold->flow = (uint8_t)list->flow;
	hold->skip = hold->offset < transfer->prefix ? transfer->prefix - hold->offset : 0;
	hold->room = room;
	ret = get_bounce(op->tracker, hold, either ? 2 * room : room, transfer->watched);
	if (ret)
		return ret;

	/* The application's last cudaMemcpy() may not have landed, and our stream would pass it. */
	ret = hmem_device_settle(&hold->memory, hold->addr);
	if (ret)
		return ret;
	if (list->flow == HMEM_FLOW_IN) {
		memcpy(mark_position(hold), end_mark, mark_len(hold));
		return 0;
	}
	memset(hold->bounce->data + hold->len, 0, room - hold->len);
	ret = copy_part(hold, HMEM_TO_HOST, 0, hold->len, transfer->idler);
	if (!ret && either)
		memcpy(hold->bounce->data + room, hold->bounce->data, hold->len);
	return ret;
}

/* Copies back the span that differs from the snapshot. All of it is the provider's to write. */
static int copy_changes(const struct hmem_hold *hold, struct hmem_idler *idler)
{
	const char *now = hold->bounce->data;
	const char *before = now + hold->room;
	size_t start = 0;
	size_t stop = hold->len;

	while (stop && now[stop - 1] == before[stop - 1])
		stop--;
	while (start < stop && now[start] == before[start])
		start++;
	return copy_part(hold, HMEM_TO_DEVICE, start, stop, idler);
}

/* How far into the segment the entry's `buf` points, or SIZE_MAX if it points elsewhere. */
static size_t position_in(const struct hmem_hold *hold, const void *buf)
{
	const size_t position = (uintptr_t)buf - (uintptr_t)hold->bounce->data;

	return position <= hold->len ? position : SIZE_MAX;
}

static int copy_received(const struct hmem_op *op, const struct hmem_hold *hold,
			 const struct hmem_completion *completion)
{
	const struct fi_cq_tagged_entry *entry = completion->entry;
	size_t len = entry->len - hmem_min(entry->len, hold->offset);
	const bool truncated = completion->error == FI_ETRUNC;
	size_t start = 0;

	/* Under FI_RX_CQ_DATA, a remote write consumes a receive and puts nothing in it. */
	if (entry->flags & FI_REMOTE_WRITE)
		return 0;
	if (op->flags & HMEM_OP_MULTI_RECV && (entry->buf || truncated)) {
		start = position_in(hold, entry->buf);
		if (start == SIZE_MAX)
			return 0;
	}
	if (truncated)
		len = was_filled(hold) ? hold->len : 0;
	return copy_part(hold, HMEM_TO_DEVICE, start + hold->skip,
			 start + hmem_min(len, hold->len - start), completion->idler);
}

static int copy_back(const struct hmem_op *op, const struct hmem_hold *hold,
		     const struct hmem_completion *completion)
{
	/* Under FI_SOURCE_ERR, FI_EADDRNOTAVAIL is a whole message from a sender not yet known. */
	if (op->kind == HMEM_RECV && (!completion->error || completion->error == FI_ETRUNC ||
				      completion->error == FI_EADDRNOTAVAIL))
		return copy_received(op, hold, completion);
	if (completion->error || hold->flow == HMEM_FLOW_OUT)
		return 0;
	if (hold->flow == HMEM_FLOW_EITHER)
		return copy_changes(hold, completion->idler);
	return copy_part(hold, HMEM_TO_DEVICE, 0, hold->len, completion->idler);
}

int hmem_unstage(const struct hmem_op *op, const struct hmem_completion *completion)
{
	void *buf = completion->entry->buf;
	bool translated = false;
	int ret = 0;

	for (uint32_t i = 0; i < op->hold_count; i++) {
		const struct hmem_hold *hold = &op->holds[i];
		size_t position;

		if (!hold->bounce)
			continue;
		if (!ret)
			ret = copy_back(op, hold, completion);
		position = position_in(hold, completion->entry->buf);
		if (position != SIZE_MAX && (!translated || position < hold->len)) {
			buf = (void *)(hold->addr + position);
			translated = true;
		}
	}
	completion->entry->buf = buf;
	return ret;
}
