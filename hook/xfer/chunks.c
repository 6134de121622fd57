/* SPDX-License-Identifier: BSD-2-Clause */
#include "xfer/chunks.h"

#include <stdlib.h>

#include "hmem/log.h"
#include "xfer/cntr.h"
#include "xfer/cq.h"
#include "xfer/route.h"
#include "xfer/stage.h"

enum {
	/* rxm answers -FI_EAGAIN for ever once the peer is dead, and reports nothing else. */
	RESTART_TIMEOUT_MS = 8000,
	/* Time in which the application does not poll is not the peer's fault. */
	MAX_MS_PER_REFUSAL = 100
};

enum fi_hook_hmem_reason hmem_chunks_reason(struct hmem_ep_core *core, const struct hmem_xfer *xfer)
{
	const struct hmem_list *list = xfer->lists;
	struct fi_hook_hmem_route route;

	if (!core->may_chunk || core->domain->counts_remote_access || xfer->family != FI_RMA ||
	    xfer->flags & (HMEM_INJECT_CALL | FI_INJECT | FI_FENCE | FI_TRIGGER))
		return FI_HOOK_HMEM_NO_REASON;
	if (list->count != 1 || xfer->rma_iov_count != 1 || !xfer->rma_iov ||
	    xfer->rma_iov->len != list->iov->iov_len ||
	    list->iov->iov_len > core->attr.max_msg_size)
		return FI_HOOK_HMEM_NO_REASON;
	/* The application's own descriptor may take it down the direct path. */
	if (hmem_first_desc(list) && core->domain->regions.count)
		return FI_HOOK_HMEM_NO_REASON;
	if (hmem_route_buffer(core->mr_ctx, list->iov->iov_base, list->iov->iov_len, &route) ||
	    route.path != FI_HOOK_HMEM_STAGED)
		return FI_HOOK_HMEM_NO_REASON;
	return route.reason;
}

/* A chunk whose copy has been started. */
struct chunk {
	struct hmem_op *op;
	struct hmem_staging staging;
};

/* Makes a record for the next `len` bytes and starts to stage them, or else returns false. */
static bool start_chunk(struct hmem_queued_tx *tx, size_t len, struct chunk *chunk)
{
	const bool reads = tx->xfer.kind == HMEM_READ;
	struct hmem_op *op;
	const int ret = hmem_op_get(tx->core->pool, &tx->xfer, 1, &op);

	if (ret) {
		/* -FI_EAGAIN means that every record is in use, which will pass. */
		hmem_queued_tx_fail(tx, ret == -FI_EAGAIN ? 0 : -ret);
		return false;
	}
	op->whole = tx;
	op->segment_count = 1;
	op->segments[0] = (struct hmem_segment){
		.addr = (uintptr_t)tx->buffer.iov_base + tx->staged_bytes,
		.len = len,
		.offset = tx->staged_bytes,
		.reason = FI_HOOK_HMEM_MODE_STAGE, /* Any reason makes stage.c take it. */
		.flow = reads ? HMEM_FLOW_IN : HMEM_FLOW_OUT,
		.memory = tx->memory,
		.room = len,
	};
	op->iov[0].iov_len = len;
	*chunk = (struct chunk){ .op = op, .staging.copies.overlap = true };
	hmem_stage_start(tx->core, op, &chunk->staging);
	tx->staged_bytes += len;
	return true;
}

/* Remote CQ data tells the target that everything is there, so only the last chunk has it. */
static uint64_t chunk_flags(const struct hmem_queued_tx *tx, bool last)
{
	const uint64_t weaker = FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE;
	uint64_t flags = tx->xfer.flags & ~FI_MORE;

	if (tx->core->dirs[HMEM_TX].selective)
		flags |= FI_COMPLETION;
	if (last || !(flags & FI_REMOTE_CQ_DATA))
		return flags;
	return (flags & ~(FI_REMOTE_CQ_DATA | weaker)) | FI_DELIVERY_COMPLETE;
}

static ssize_t call_provider(struct hmem_queued_tx *tx, struct hmem_op *op, bool last)
{
	const struct hmem_segment *segment = op->segments;
	const struct fi_rma_iov target = { tx->rma_iov->addr + segment->offset, segment->len,
					   tx->rma_iov->key };
	struct hmem_list list = hmem_byte_list(op->kind, op->iov, *op->desc ? op->desc : NULL, 1);
	struct hmem_xfer xfer = tx->xfer;

	xfer.lists = &list;
	xfer.rma_iov = &target;
	xfer.context = op;
	xfer.flags = chunk_flags(tx, last);
	return hmem_queued_tx_call(tx, &xfer);
}

/* The operation is counted in the statistics with its first chunk. */
static struct fi_hook_hmem_traffic traffic_of(const struct hmem_queued_tx *tx,
					      const struct hmem_op *op)
{
	return (struct fi_hook_hmem_traffic){ !tx->accepted, op->segments->len };
}

static void discard_ready(struct hmem_queued_tx *tx)
{
	for (unsigned i = 0; i < tx->ready_count; i++)
		hmem_op_abort(tx->ready[i], traffic_of(tx, tx->ready[i]));
	tx->ready_count = 0;
}

/*
 * A provider that reconnects by itself says -FI_EAGAIN meanwhile, and would then give the remaining
 * chunks to a restarted peer. Nothing tells that from a full queue. One operation either fails or
 * arrives whole, so the transfer starts again as one.
 */
static void note_refusal(struct hmem_queued_tx *tx)
{
	const int64_t now = hmem_coarse_ms();

	if (!tx->accepted || tx->core->attr.connected ||
	    hmem_has_quirk(tx->core->domain->quirks, HMEM_QUIRK_NEVER_RECONNECTS))
		return;
	if (tx->state == HMEM_QUEUED_RESTARTING)
		tx->refused_ms += (int64_t)hmem_min(now - tx->last_refusal_ms, MAX_MS_PER_REFUSAL);
	tx->state = HMEM_QUEUED_RESTARTING;
	tx->last_refusal_ms = now;
	if (tx->refused_ms > RESTART_TIMEOUT_MS)
		hmem_queued_tx_fail(tx,
				    -HMEM_REFUSE(FI_ETIMEDOUT,
						 "a peer has stopped answering in the middle of "
						 "a read or write; check that it is running"));
}

/* Posts the oldest ready chunk, and returns whether the provider took it. */
static bool post_oldest(struct hmem_queued_tx *tx)
{
	struct hmem_op *op = tx->ready[0];
	const bool last = op->segments->offset + op->segments->len == tx->buffer.iov_len;
	ssize_t ret;

	if (last && tx->xfer.flags & FI_REMOTE_CQ_DATA && tx->in_flight)
		return false;
	if (!(op->flags & HMEM_OP_CHUNK))
		hmem_op_activate(op, FI_HOOK_HMEM_STAGED,
				 HMEM_OP_CHUNK | (op->kind == HMEM_READ ? HMEM_OP_COPIES_BACK : 0),
				 traffic_of(tx, op));
	hmem_queued_tx_count_chunk(tx, 1);
	ret = call_provider(tx, op, last);
	if (!ret) {
		tx->accepted = true;
		for (unsigned i = 1; i < tx->ready_count; i++)
			tx->ready[i - 1] = tx->ready[i];
		tx->ready_count--;
		return true;
	}
	hmem_queued_tx_count_chunk(tx, -1);
	if (ret == -FI_EAGAIN)
		note_refusal(tx);
	else
		hmem_queued_tx_fail(tx, (int)-ret);
	return false;
}

/* Returns the length of the chunk to stage after `started` others, or 0 if there is no room. */
static size_t next_chunk_len(const struct hmem_queued_tx *tx, unsigned started)
{
	const size_t left = tx->buffer.iov_len - tx->staged_bytes;

	if (tx->state == HMEM_QUEUED_RESTARTING)
		return tx->in_flight ? 0 : left;
	return tx->in_flight + started < HMEM_CHUNKS_IN_FLIGHT ? hmem_min(left, HMEM_CHUNK_BYTES) :
								 0;
}

/* Posts the ready chunks, and returns whether the provider took them all. */
static bool post_ready(struct hmem_queued_tx *tx)
{
	while (tx->ready_count)
		if (tx->error || !post_oldest(tx))
			return false;
	return true;
}

/* Starts the copies of as many chunks as there is room for, and posts each as its copy ends. */
static void stage_and_post(struct hmem_queued_tx *tx)
{
	struct chunk chunks[HMEM_CHUNKS_IN_FLIGHT];
	unsigned count = 0;
	bool taking = true;
	size_t len;

	while (!tx->error && (len = next_chunk_len(tx, count)) &&
	       start_chunk(tx, len, &chunks[count]))
		count++;
	for (struct chunk *chunk = chunks; chunk < chunks + count; chunk++) {
		hmem_queued_tx_fail(tx, -hmem_stage_wait(chunk->op, &chunk->staging));
		tx->ready[tx->ready_count++] = chunk->op;
		taking = taking && post_ready(tx);
	}
}

static bool post_chunks(struct hmem_queued_tx *tx, bool may_copy)
{
	const enum hmem_queued_state state = tx->state;

	/* The application may be polling some other CQ, and this one says when there is room. */
	if (tx->in_flight)
		hmem_cq_try_drain(tx->core->dirs[HMEM_TX].cq);
	if (post_ready(tx) && may_copy)
		stage_and_post(tx);
	if (tx->error || tx->state != state)
		discard_ready(tx);
	if (tx->state != state)
		tx->staged_bytes = 0;
	return tx->error || (tx->staged_bytes == tx->buffer.iov_len && !tx->ready_count);
}

ssize_t hmem_chunks_start(struct hmem_ep_core *core, const struct hmem_xfer *xfer,
			  const struct hmem_scan *scan, enum fi_hook_hmem_reason reason)
{
	struct hmem_domain *domain = core->domain;
	struct hmem_queued_tx *tx;
	bool all_posted;
	int error;

	hmem_domain_serialize(domain);
	tx = hmem_queued_tx_create(core, xfer, HMEM_QUEUED_CHUNKING);
	if (!tx)
		return -FI_ENOMEM;
	tx->post = post_chunks;
	tx->buffer = *xfer->lists->iov;
	tx->memory = scan->memory;
	hmem_queued_tx_fail(tx, -hmem_device_check_bounds(&tx->memory, scan->addr, scan->len));
	hmem_queued_tx_fail(tx, -hmem_fallback_allow(domain, reason));
	/* If this were left to the chunks, they would wait for kernels that start after the post.
	 */
	if (!tx->error)
		hmem_queued_tx_fail(tx, -hmem_device_sync(&tx->memory, scan->addr));
	all_posted = post_chunks(tx, true);
	if (domain->sleeper_count)
		hmem_cq_wake_sleepers(domain);

	error = tx->accepted ? 0 : tx->error;
	if (error) {
		hmem_queued_tx_destroy(tx);
		return -error;
	}
	/* Another thread may be asleep in the provider until something of this one completes. */
	if (!tx->accepted)
		hmem_tx_queue_start_thread(core);
	hmem_count(&domain->counters.fallbacks[reason], 1);
	hmem_queued_tx_release(tx, all_posted);
	return 0;
}

/* The provider counts every chunk, and the application must see one success or one error. */
static void hide_count(struct hmem_queued_tx *tx, int error)
{
	struct hmem_cntr *cntr = tx->core->counters[tx->xfer.kind].cntr;

	if (cntr && !error)
		cntr->adjust.hidden++;
	else if (cntr && tx->error_counted)
		cntr->adjust.hidden_errors++;
	tx->error_counted |= error != 0;
}

enum hmem_outcome hmem_chunk_complete(struct hmem_op *chunk,
				      const struct hmem_completion *completion,
				      struct hmem_comp *comp)
{
	struct hmem_queued_tx *tx = chunk->whole;
	enum hmem_outcome outcome = HMEM_HIDE;

	/* The reference keeps the endpoint, and with it `tx`, from going. */
	if (!hmem_op_ref(chunk))
		return HMEM_HIDE;
	hide_count(tx, completion->error);
	if (!tx->error) {
		tx->result.prov_errno = comp->prov_errno;
		tx->result.entry.flags = comp->entry.flags;
		/* Only some providers give a length for these operations. */
		tx->result.entry.len = comp->entry.len ? tx->buffer.iov_len : 0;
	}
	hmem_queued_tx_fail(tx, completion->copy_failed ? FI_EIO : completion->error);
	hmem_op_complete(chunk, completion);
	if (hmem_queued_tx_count_chunk(tx, -1)) {
		if (hmem_queued_tx_conclude(tx))
			outcome = HMEM_SHOW;
		free(comp->err_data);
		*comp = tx->result;
		hmem_queued_tx_destroy(tx);
	}
	hmem_op_unref(chunk);
	return outcome;
}
