/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Bounce buffers hold the old bytes of other messages. So the rule here is that only bytes which
 * are known to have been written since are ever sent, or copied to the device.
 */
#include "xfer/stage.h"

#include <string.h>

#include "hmem/log.h"
#include "xfer/cq.h"

/*
 * After a truncation, providers report no length or the wrong one, and some deliver nothing. So the
 * end of each receive buffer gets a mark, and if that has gone, the buffer was filled. The mark is
 * a hash of the buffer's address, which no sender knows.
 */
static uint64_t end_mark(const struct hmem_segment *segment)
{
	return ((uintptr_t)segment->bounce->data ^ segment->len) * 0x9e3779b97f4a7c15ULL;
}

static void write_end_mark(const struct hmem_segment *segment)
{
	const uint64_t mark = end_mark(segment);
	const size_t len = hmem_min(segment->len, sizeof(mark));

	memcpy(segment->bounce->data + segment->len - len, &mark, len);
}

static bool was_filled(const struct hmem_segment *segment)
{
	const uint64_t mark = end_mark(segment);

	/* Data could match a shorter mark by chance. At worst, it is the mark that is copied. */
	return segment->len < sizeof(mark) ||
	       memcmp(segment->bounce->data + segment->len - sizeof(mark), &mark, sizeof(mark)) !=
		       0;
}

/* Starts to copy the bytes from `start` to `stop` of the segment. */
static void copy_range(const struct hmem_segment *segment, enum hmem_copy_direction direction,
		       size_t start, size_t stop, struct hmem_copies *copies, int *error)
{
	const struct hmem_copy copy = { .direction = direction,
					.device = segment->addr + start,
					.host = segment->bounce->data + start,
					.len = stop - start };

	if (start < stop)
		hmem_copy_start(copies, &segment->memory, &copy, error);
}

void hmem_stage_fill(const struct hmem_segment *segment, struct hmem_copies *copies, int *error)
{
	copy_range(segment, HMEM_TO_HOST, 0, segment->len, copies, error);
}

static int get_bounce(const struct hmem_ep_core *core, const struct hmem_op *op,
		      struct hmem_segment *segment, bool may_rndv)
{
	struct hmem_domain *domain = core->domain;
	struct hmem_cq *tx_cq = core->dirs[HMEM_TX].cq;
	const struct hmem_bounce_request request = {
		/* A buffer that the provider may or may not change is followed by a snapshot. */
		.len = segment->flow == HMEM_FLOW_EITHER ? 2 * segment->room : segment->room,
		.memory = &segment->memory,
		.mr_ops = domain->registers_host ? &core->mr_ctx->mr_ops : NULL,
		/* Finished transmits keep their buffers until their entries are read. */
		.reclaim = tx_cq && op->kind != HMEM_RECV ? &tx_cq->reclaim : NULL,
		/* Such a receive probably meets a rendezvous, and then never uses its buffer. */
		.unpooled = may_rndv && segment->room >= hmem_max(HMEM_RNDV_BYTES_ON_CPU,
								  domain->settings.peer_threshold),
	};
	int ret = hmem_bounce_get(&domain->bounces, &request, &segment->bounce);

	if (hmem_is_lack_of_room(ret) && hmem_domain_flush(domain))
		ret = hmem_bounce_get(&domain->bounces, &request, &segment->bounce);
	if (ret)
		return HMEM_REFUSE(
			-ret,
			"cannot get a bounce buffer of %zu bytes: %s; free host memory or "
			"raise the locked-memory limit",
			request.len, fi_strerror(-ret));
	return 0;
}

static void start_segment(const struct hmem_ep_core *core, struct hmem_op *op,
			  struct hmem_segment *segment, struct hmem_staging *staging)
{
	int ret = get_bounce(core, op, segment, staging->may_rndv);

	/* The application's last cudaMemcpy() may not have landed, and our stream would pass it. */
	if (!ret)
		ret = hmem_device_sync(&segment->memory, segment->addr);
	if (ret) {
		staging->error = ret;
		return;
	}
	op->iov[segment->index].iov_base = segment->bounce->data;
	op->desc[segment->index] = segment->bounce->desc;
	if (segment->flow == HMEM_FLOW_IN) {
		write_end_mark(segment);
		return;
	}
	memset(segment->bounce->data + segment->len, 0, segment->room - segment->len);
	if (!staging->chained)
		hmem_stage_fill(segment, &staging->copies, &staging->error);
}

void hmem_stage_start(const struct hmem_ep_core *core, struct hmem_op *op,
		      struct hmem_staging *staging)
{
	struct hmem_cq *cq = core->dirs[hmem_dir_of(op->kind)].cq;

	HMEM_ASSERT(!hmem_cq_locks_held);
	staging->copies.progress = cq ? &cq->progress : NULL;
	staging->copies.overlap |= op->segment_count > 1;
	for (uint32_t i = 0; i < op->segment_count && !staging->error; i++)
		if (op->segments[i].reason)
			start_segment(core, op, &op->segments[i], staging);
}

int hmem_stage_wait(const struct hmem_op *op, struct hmem_staging *staging)
{
	hmem_copies_wait(&staging->copies);
	for (uint32_t i = 0; i < op->segment_count && !staging->error; i++) {
		const struct hmem_segment *segment = &op->segments[i];

		if (segment->bounce && segment->flow == HMEM_FLOW_EITHER)
			memcpy(segment->bounce->data + segment->room, segment->bounce->data,
			       segment->len);
	}
	return staging->error;
}

/* A range of a segment's bytes. */
struct range {
	size_t start;
	size_t stop;
};

/* Returns the span that differs from the snapshot. All of it is the provider's to write. */
static struct range changed_range(const struct hmem_segment *segment)
{
	const char *now = segment->bounce->data;
	const char *before = now + segment->room;
	struct range range = { 0, segment->len };

	while (range.stop && now[range.stop - 1] == before[range.stop - 1])
		range.stop--;
	while (range.start < range.stop && now[range.start] == before[range.start])
		range.start++;
	return range;
}

/* Returns the part of the segment that the entry's message has filled. */
static struct range received_range(const struct hmem_op *op, const struct hmem_segment *segment,
				   const struct fi_cq_tagged_entry *entry, bool truncated)
{
	size_t len = entry->len - hmem_min(entry->len, segment->offset);
	size_t start = 0;

	if (op->flags & HMEM_OP_MULTI_RECV && (entry->buf || truncated))
		start = (uintptr_t)entry->buf - (uintptr_t)segment->bounce->data;
	/* Under FI_RX_CQ_DATA, a remote write consumes a receive and puts nothing in it. */
	if (start > segment->len || entry->flags & FI_REMOTE_WRITE)
		return (struct range){ 0, 0 };
	if (truncated)
		len = was_filled(segment) ? segment->len : 0;
	return (struct range){ start + segment->skip, start + hmem_min(len, segment->len - start) };
}

void hmem_stage_copy_back(const struct hmem_op *op, const struct fi_cq_tagged_entry *entry,
			  bool truncated, struct hmem_copies *copies, int *copy_error)
{
	HMEM_ASSERT(!hmem_cq_locks_held);
	for (uint32_t i = 0; i < op->segment_count; i++) {
		const struct hmem_segment *segment = &op->segments[i];
		struct range range = { 0, segment->len };

		if (!segment->bounce || segment->flow == HMEM_FLOW_OUT)
			continue;
		if (op->kind == HMEM_RECV)
			range = received_range(op, segment, entry, truncated);
		else if (segment->flow == HMEM_FLOW_EITHER)
			range = changed_range(segment);
		copy_range(segment, HMEM_TO_DEVICE, range.start, range.stop, copies, copy_error);
	}
}
