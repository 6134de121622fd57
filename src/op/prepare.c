/* SPDX-License-Identifier: BSD-2-Clause */
/* Choosing each segment's path before an operation is posted. */
#include "hmem/host.h"
#include "hmem/log.h"
#include "op_internal.h"

/* The state of one hmem_op_prepare(). */
struct preparation {
	struct hmem_op *op;
	struct hmem_transfer *transfer;
	bool changed; /* some segment or descriptor is not the application's */
};

static bool is_vouched_for(struct hmem_engine *engine, const void *desc,
			   const struct hmem_memory *memory, uintptr_t addr, size_t len)
{
	return desc && engine->regions.count &&
	       hmem_regions_vouch(&engine->regions, desc, memory, addr, len);
}

/* Returns 0 with either an entry or a reason to stage. */
static int try_direct(struct hmem_engine *engine, struct hmem_space *space,
		      struct hmem_cache_front *front, struct hmem_hold *hold,
		      enum fi_hook_hmem_reason *reason)
{
	struct hmem_memory *memory = &hold->memory;
	int ret;

	*reason = hmem_engine_obstacle(engine, memory);
	if (*reason)
		return 0;
	if (memory->flags & HMEM_MEMORY_MAPPED) {
		ret = hmem_device_identify(memory, hold->addr, hold->len);
		*reason = hmem_engine_obstacle(engine, memory);

		/* Its ordering is a flag of the context, which can go while the registration stays.
		 */
		if (!ret && !*reason && !hmem_device_order(memory, hold->addr))
			*reason = FI_HOOK_HMEM_UNORDERED;
		if (ret || *reason)
			return ret;
	}
	if (front && !(memory->flags & HMEM_MEMORY_ANONYMOUS)) {
		hmem_lock(&front->lock);
		hold->entry = hmem_front_acquire(front, memory, hold->addr, hold->len);
		hmem_unlock(&front->lock);
		if (hold->entry)
			return 0;
	}
	hmem_raise(&engine->caching);
	ret = hmem_cache_acquire(&space->cache, front, memory, hold->addr, hold->len, &hold->entry);
	if (hmem_is_lack_of_room(ret) && hmem_engine_flush_others(engine, space))
		ret = hmem_cache_acquire(&space->cache, front, memory, hold->addr, hold->len,
					 &hold->entry);
	if (ret)
		*reason = hmem_engine_explain(engine, memory, ret);
	return 0;
}

static int stage_segment(struct preparation *prep, const struct hmem_list *list, size_t slot,
			 struct hmem_hold *hold, enum fi_hook_hmem_reason reason)
{
	struct hmem_transfer *transfer = prep->transfer;
	struct hmem_op *op = prep->op;
	int ret;

	if (transfer->triggered && (hold->memory.flags & HMEM_MEMORY_MANAGED ||
				    is_vouched_for(op->tracker->engine, op->desc[slot],
						   &hold->memory, hold->addr, hold->len)))
		return 0;
	if (transfer->triggered)
		return HMEM_REFUSE(
			FI_EOPNOTSUPP,
			"a triggered operation cannot be staged, and %s; use host memory",
			hmem_reason_text(reason));
	if (hold->len > transfer->most_bytes && hold->len - transfer->most_bytes > transfer->prefix)
		return HMEM_REFUSE(FI_EMSGSIZE, "cannot transfer %zu bytes: max_msg_size is %zu",
				   hold->len, transfer->most_bytes);
	ret = hmem_engine_allow_staging(op->tracker->engine, reason);
	if (!ret)
		ret = hmem_stage(op, transfer, list, hold);
	if (ret)
		return ret;
	op->iov[slot].iov_base = hold->bounce->data;
	op->desc[slot] = hold->bounce->desc;
	prep->changed = true;
	if (!transfer->reason)
		transfer->reason = reason;
	return 0;
}

static int place_segment(struct preparation *prep, const struct hmem_list *list, size_t slot,
			 struct hmem_hold *hold)
{
	struct hmem_op *op = prep->op;
	struct hmem_tracker *tracker = op->tracker;
	enum fi_hook_hmem_reason reason = prep->transfer->must_stage;
	int ret =
		hmem_device_check_bounds(&hold->memory, hold->addr, list->stretch ? 1 : hold->len);

	if (ret)
		return ret;
	if (!reason && prep->transfer->stages_operands && list->flow == HMEM_FLOW_OUT)
		reason = FI_HOOK_HMEM_OPERAND;
	if (!reason && !hold->len && hold->memory.runtime == HMEM_ZE &&
	    tracker->engine->abilities.hangs_on_empty_ze)
		reason = FI_HOOK_HMEM_EMPTY;
	if (!reason &&
	    is_vouched_for(tracker->engine, op->desc[slot], &hold->memory, hold->addr, hold->len))
		return 0;
	if (!reason)
		ret = try_direct(tracker->engine, tracker->space, &tracker->front, hold, &reason);
	if (ret || reason)
		return ret ? ret : stage_segment(prep, list, slot, hold, reason);

	/* The registration has shown that the provider can move the memory, which is all it needs.
	 */
	if (tracker->engine->abilities.needs_no_desc)
		return 0;
	op->desc[slot] = hold->entry->registration.desc;
	prep->changed = true;
	return 0;
}

/* Stages the direct segments of a list that has any other kind of memory as well. */
static int make_uniform(struct preparation *prep, const struct hmem_list *list, size_t first_slot,
			struct hmem_hold *holds)
{
	const size_t count = (size_t)(&prep->op->holds[prep->op->hold_count] - holds);
	bool uniform = count == list->count;
	int ret = 0;

	for (size_t i = 0; i < count; i++)
		uniform = uniform && !holds[i].bounce &&
			  holds[i].memory.runtime == holds[0].memory.runtime &&
			  holds[i].memory.device == holds[0].memory.device;
	for (size_t i = 0; !uniform && !ret && i < count; i++)
		if (!holds[i].bounce)
			ret = stage_segment(prep, list, first_slot + holds[i].index, &holds[i],
					    FI_HOOK_HMEM_MIXED_VECTOR);
	return ret;
}

static bool classify(const struct preparation *prep, const struct hmem_scan *scan, size_t slot,
		     struct hmem_memory *memory)
{
	const struct iovec *segment = &prep->op->iov[slot];

	if (!scan->found || slot < scan->host_segments)
		return false;
	if (slot == scan->host_segments) {
		*memory = scan->memory;
		return true;
	}
	return (segment->iov_len || prep->op->tracker->engine->abilities.minds_empty_buffers) &&
	       !hmem_surely_host(segment->iov_base) &&
	       hmem_device_query(prep->transfer->runtimes, segment->iov_base, memory);
}

static int place_list(struct preparation *prep, const struct hmem_scan *scan,
		      const struct hmem_list *list, size_t first_slot)
{
	struct hmem_op *op = prep->op;
	struct hmem_hold *first_hold = &op->holds[op->hold_count];
	size_t offset = 0;

	for (size_t i = 0; i < list->count; offset += list->iov[i++].iov_len * list->unit) {
		struct hmem_hold *hold = &op->holds[op->hold_count];
		const size_t slot = first_slot + i;
		int ret;

		op->iov[slot] = list->iov[i];
		op->desc[slot] = list->desc ? list->desc[i] : NULL;
		if (!classify(prep, scan, slot, &hold->memory))
			continue;
		hold->entry = NULL;
		hold->bounce = NULL;
		hold->addr = (uintptr_t)list->iov[i].iov_base;
		hold->len = list->iov[i].iov_len * list->unit;
		hold->offset = offset;
		hold->index = (uint32_t)i;
		op->hold_count++;
		ret = place_segment(prep, list, slot, hold);
		if (ret)
			return ret;
	}
	if (list->count > 1 && op->tracker->engine->abilities.uniform_vectors)
		return make_uniform(prep, list, first_slot, first_hold);
	return 0;
}

/*
 * Providers follow every pointer in an array of descriptors. So where the application gave no
 * array, and a host segment is left with no descriptor, the provider gets no array either.
 */
static void **choose_descriptors(struct hmem_op *op, const struct hmem_list *list,
				 size_t first_slot, bool has_direct_segment)
{
	void **desc = &op->desc[first_slot];
	void *any = NULL;
	bool whole = true;

	if (list->desc)
		return desc;
	for (size_t i = 0; i < list->count; i++) {
		any = desc[i] ? desc[i] : any;
		whole = whole && (desc[i] || !list->iov[i].iov_len);
	}
	if (!any || (!whole && !has_direct_segment))
		return NULL;
	for (size_t i = 0; i < list->count; i++)
		if (!desc[i] && !list->iov[i].iov_len)
			desc[i] = any;
	return desc;
}

static bool has_unstaged_hold(const struct hmem_op *op)
{
	for (uint32_t i = 0; i < op->hold_count; i++)
		if (!op->holds[i].bounce)
			return true;
	return false;
}

/* Counts the segments and the bytes. */
static int measure(struct hmem_transfer *transfer, size_t *segments)
{
	*segments = 0;
	transfer->bytes = 0;
	for (size_t l = 0; l < transfer->list_count; l++) {
		const struct hmem_list *list = &transfer->lists[l];

		for (size_t i = 0; i < list->count; i++) {
			size_t bytes;

			if (__builtin_mul_overflow(list->iov[i].iov_len, list->unit, &bytes) ||
			    __builtin_add_overflow(transfer->bytes, bytes, &transfer->bytes))
				return HMEM_REFUSE(FI_EMSGSIZE, "the buffer lengths overflow");
		}
		*segments += list->count;
	}
	return 0;
}

static int open_record(struct hmem_tracker *tracker, struct preparation *prep)
{
	struct hmem_transfer *transfer = prep->transfer;
	int ret = 0;

	hmem_lock(&tracker->front.lock);
	if (TAILQ_EMPTY(&tracker->spare))
		ret = hmem_tracker_restock(tracker);
	if (!ret)
		prep->op = transfer->op = hmem_op_activate(tracker, transfer->kind,
							   transfer->context, transfer->bytes);
	hmem_unlock(&tracker->front.lock);
	return ret;
}

/* One visit to the tracker gets both the record and the registration. */
struct hmem_op *hmem_op_prepare_leased(struct hmem_tracker *tracker, enum hmem_kind kind,
				       void *context, const struct hmem_scan *scan)
{
	struct hmem_cache_entry *entry = NULL;
	struct hmem_op *op;

	/* The id of any other memory takes more questions to the driver. */
	if (scan->memory.flags & ~(HMEM_MEMORY_MANAGED | HMEM_MEMORY_UNORDERED))
		return NULL;
	hmem_lock(&tracker->front.lock);
	op = TAILQ_FIRST(&tracker->spare);
	if (op && op->capacity)
		entry = hmem_front_acquire(&tracker->front, &scan->memory, scan->addr, scan->len);
	if (entry)
		hmem_op_activate(tracker, kind, context, scan->len);
	hmem_unlock(&tracker->front.lock);
	if (!entry)
		return NULL;
	op->hold_count = 1;
	op->holds->entry = entry;
	op->holds->bounce = NULL;
	*op->iov = (struct iovec){ (void *)scan->addr, scan->len };
	*op->desc = entry->registration.desc;
	if (HMEM_UNLIKELY(tracker->tallies[kind]))
		hmem_raise(&tracker->engine->gated);
	return op;
}

/* Every record starts out counted as direct, so that the usual case needs no second visit. */
static void recount(struct hmem_op *op, size_t bytes, enum fi_hook_hmem_path path)
{
	struct fi_hook_hmem_traffic *traffic = op->tracker->traffic;

	traffic[op->path].operations--;
	traffic[op->path].bytes -= bytes;
	op->path = (uint8_t)path;
	traffic[path].operations++;
	traffic[path].bytes += bytes;
}

static void apply_special_cases(struct hmem_op *op, const struct hmem_transfer *transfer)
{
	struct hmem_tracker *tracker = op->tracker;
	struct hmem_engine *engine = tracker->engine;
	unsigned flags = transfer->tracked ? transfer->op_flags : 0;

	for (uint32_t i = 0; i < op->hold_count; i++)
		if (op->holds[i].bounce && op->holds[i].flow != HMEM_FLOW_OUT)
			flags |= HMEM_OP_COPIES_BACK;
	if (flags & HMEM_OP_COPIES_BACK)
		engine->copy_backs++;
	if (flags || (transfer->tracked && (transfer->reason || tracker->tallies[op->kind])))
		hmem_raise(&engine->gated);

	hmem_lock(&tracker->front.lock);
	op->flags = (uint8_t)flags;
	op->whole = transfer->whole;
	op->multi.messages = 0;
	op->multi.received = 0;
	op->multi.needed = SIZE_MAX;
	if (transfer->reason || !op->hold_count)
		recount(op, transfer->bytes,
			transfer->reason ? FI_HOOK_HMEM_STAGED : FI_HOOK_HMEM_HOST);
	hmem_unlock(&tracker->front.lock);

	if (flags & HMEM_OP_UNSWAPPED) {
		hmem_lock(&engine->unswapped_lock);
		LIST_INSERT_HEAD(&engine->unswapped, op, unswapped_link);
		engine->unswapped_count++;
		hmem_unlock(&engine->unswapped_lock);
	}
}

int hmem_op_prepare(struct hmem_tracker *tracker, struct hmem_transfer *transfer,
		    const struct hmem_scan *scan)
{
	struct preparation prep = { .transfer = transfer };
	size_t segments;
	size_t slot = 0;
	int ret = measure(transfer, &segments);

	transfer->reason = FI_HOOK_HMEM_NO_REASON;
	if (!ret)
		ret = open_record(tracker, &prep);
	if (ret)
		return ret;
	if (HMEM_UNLIKELY(prep.op->capacity < segments))
		ret = hmem_op_grow(prep.op, segments);
	for (size_t l = 0; !ret && l < transfer->list_count; slot += transfer->lists[l++].count)
		ret = place_list(&prep, scan, &transfer->lists[l], slot);
	if (HMEM_UNLIKELY(ret)) {
		hmem_op_settle(tracker, transfer, false);
		return ret;
	}

	transfer->tracked =
		transfer->triggered || transfer->watched || (prep.changed && !transfer->transient);
	transfer->shows_device_memory = has_unstaged_hold(prep.op);
	slot = 0;
	for (size_t l = 0; prep.changed && l < transfer->list_count; l++) {
		transfer->lists[l].desc = choose_descriptors(prep.op, &transfer->lists[l], slot,
							     transfer->shows_device_memory);
		transfer->lists[l].iov = &prep.op->iov[slot];
		slot += transfer->lists[l].count;
	}
	if (transfer->tracked && !(transfer->op_flags & HMEM_OP_UNSWAPPED))
		transfer->context = prep.op;
	if (HMEM_UNLIKELY(transfer->op_flags || transfer->reason || !prep.op->hold_count ||
			  tracker->tallies[transfer->kind]))
		apply_special_cases(prep.op, transfer);
	return 0;
}

void hmem_op_withdraw(struct hmem_op *op, size_t bytes)
{
	hmem_lock(&op->tracker->front.lock);
	recount(op, bytes, FI_HOOK_HMEM_HOST);
	op->flags &= (uint8_t)~HMEM_OP_MULTI_RECV;
	op->done = true;
	hmem_op_leave(op);
}

/* Frees the record of an accepted operation that needs no completion. */
static void dismiss(struct hmem_tracker *tracker, struct hmem_op *op)
{
	struct hmem_tally *tally = tracker->tallies[op->kind];

	hmem_lock(&tracker->front.lock);
	if (tally && op->kind == HMEM_RECV)
		tally->mixed = true;
	else if (tally)
		tally->finished++;
	op->done = true;
	hmem_op_leave(op);
}

void hmem_op_settle(struct hmem_tracker *tracker, const struct hmem_transfer *transfer,
		    bool accepted)
{
	if (!accepted) {
		hmem_op_withdraw(transfer->op, transfer->bytes);
		return;
	}
	if (transfer->reason && transfer->whole && transfer->continues) {
		hmem_lock(&tracker->front.lock);
		tracker->traffic[FI_HOOK_HMEM_STAGED].operations--;
		hmem_unlock(&tracker->front.lock);
	} else if (transfer->reason) {
		hmem_count(&tracker->engine->counters.fallbacks[transfer->reason], 1);
	}
	if (!transfer->tracked)
		dismiss(tracker, transfer->op);
}

int hmem_op_route(struct hmem_engine *engine, struct hmem_space *space, const void *buf, size_t len,
		  struct fi_hook_hmem_route *route)
{
	struct hmem_hold hold = { .addr = (uintptr_t)buf, .len = len };
	int ret;

	*route = (struct fi_hook_hmem_route){ FI_HOOK_HMEM_HOST, FI_HOOK_HMEM_NO_REASON };
	if (!len || !hmem_device_query(engine->settings.runtimes, buf, &hold.memory))
		return 0;
	ret = hmem_device_check_bounds(&hold.memory, hold.addr, len);
	if (!ret)
		ret = try_direct(engine, space, NULL, &hold, &route->reason);
	if (hold.entry)
		hmem_cache_release(&space->cache, hold.entry);
	route->path = hmem_engine_path(engine, route->reason);
	return ret;
}

bool hmem_op_is_ready(struct hmem_engine *engine, const void *buf, size_t len, void *desc)
{
	struct hmem_memory memory;

	return !len || !hmem_device_query(engine->settings.runtimes, buf, &memory) ||
	       memory.flags & HMEM_MEMORY_MANAGED ||
	       is_vouched_for(engine, desc, &memory, (uintptr_t)buf, len);
}
