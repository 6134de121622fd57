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

static bool has_valid_desc(struct hmem_engine *engine, const void *desc,
			   const struct hmem_memory *memory, uintptr_t addr, size_t len)
{
	return desc && engine->regions.count &&
	       hmem_regions_desc_is_valid(&engine->regions, desc, memory, addr, len);
}

/* Returns 0 with either an entry or a reason to stage. */
static int try_direct(struct hmem_engine *engine, struct hmem_space *space,
		      struct hmem_ep_cache *ep_cache, struct hmem_segment *segment,
		      enum fi_hook_hmem_reason *reason)
{
	struct hmem_memory *memory = &segment->memory;
	int ret;

	*reason = hmem_engine_fallback(engine, memory);
	if (*reason)
		return 0;
	if (memory->flags & HMEM_MEMORY_MAPPED) {
		ret = hmem_device_identify(memory, segment->addr, segment->len);
		*reason = hmem_engine_fallback(engine, memory);

		/* Its ordering is a flag of the context, which can go while the registration stays.
		 */
		if (!ret && !*reason && !hmem_device_set_sync_memops(memory, segment->addr))
			*reason = FI_HOOK_HMEM_UNORDERED;
		if (ret || *reason)
			return ret;
	}
	if (ep_cache && !(memory->flags & HMEM_MEMORY_ANONYMOUS)) {
		hmem_lock(&ep_cache->lock);
		segment->entry =
			hmem_ep_cache_acquire(ep_cache, memory, segment->addr, segment->len);
		hmem_unlock(&ep_cache->lock);
		if (segment->entry)
			return 0;
	}
	hmem_set_flag(&engine->caching);
	ret = hmem_cache_acquire(&space->cache, ep_cache, memory, segment->addr, segment->len,
				 &segment->entry);
	if (hmem_is_lack_of_room(ret) && hmem_engine_flush_others(engine, space))
		ret = hmem_cache_acquire(&space->cache, ep_cache, memory, segment->addr,
					 segment->len, &segment->entry);
	if (ret)
		*reason = hmem_engine_explain(engine, memory, ret);
	return 0;
}

static int stage_segment(struct preparation *prep, const struct hmem_list *list, size_t index,
			 struct hmem_segment *segment, enum fi_hook_hmem_reason reason)
{
	struct hmem_transfer *transfer = prep->transfer;
	struct hmem_op *op = prep->op;
	int ret;

	if (transfer->triggered && (segment->memory.flags & HMEM_MEMORY_MANAGED ||
				    has_valid_desc(op->pool->engine, op->desc[index],
						   &segment->memory, segment->addr, segment->len)))
		return 0;
	if (transfer->triggered)
		return HMEM_REFUSE(
			FI_EOPNOTSUPP,
			"a triggered operation cannot be staged, and %s; use host memory",
			hmem_reason_text(reason));
	if (segment->len > transfer->max_bytes &&
	    segment->len - transfer->max_bytes > transfer->prefix)
		return HMEM_REFUSE(FI_EMSGSIZE, "cannot transfer %zu bytes: max_msg_size is %zu",
				   segment->len, transfer->max_bytes);
	ret = hmem_engine_allow_staging(op->pool->engine, reason);
	if (!ret)
		ret = hmem_stage(op, transfer, list, segment);
	if (ret)
		return ret;
	op->iov[index].iov_base = segment->bounce->data;
	op->desc[index] = segment->bounce->desc;
	prep->changed = true;
	if (!transfer->reason)
		transfer->reason = reason;
	return 0;
}

static int place_segment(struct preparation *prep, const struct hmem_list *list, size_t index,
			 struct hmem_segment *segment)
{
	struct hmem_op *op = prep->op;
	struct hmem_op_pool *pool = op->pool;
	enum fi_hook_hmem_reason reason = prep->transfer->must_stage;
	int ret = hmem_device_check_bounds(&segment->memory, segment->addr,
					   list->stretch ? 1 : segment->len);

	if (ret)
		return ret;
	if (!reason && prep->transfer->stages_operands && list->flow == HMEM_FLOW_OUT)
		reason = FI_HOOK_HMEM_OPERAND;
	if (!reason && has_valid_desc(pool->engine, op->desc[index], &segment->memory,
				      segment->addr, segment->len))
		return 0;
	if (!reason)
		ret = try_direct(pool->engine, pool->space, &pool->ep_cache, segment, &reason);
	if (ret || reason)
		return ret ? ret : stage_segment(prep, list, index, segment, reason);

	/* The registration has shown that the provider can move the memory, which is all it needs.
	 */
	if (pool->engine->prov.needs_no_desc)
		return 0;
	op->desc[index] = segment->entry->registration.desc;
	prep->changed = true;
	return 0;
}

/* Stages the direct segments of a list that has any other kind of memory as well. */
static int make_uniform(struct preparation *prep, const struct hmem_list *list, size_t first_index,
			struct hmem_segment *segments)
{
	const size_t count = (size_t)(&prep->op->segments[prep->op->segment_count] - segments);
	bool uniform = count == list->count;
	int ret = 0;

	for (size_t i = 0; i < count; i++)
		uniform = uniform && !segments[i].bounce &&
			  segments[i].memory.runtime == segments[0].memory.runtime &&
			  segments[i].memory.device == segments[0].memory.device;
	for (size_t i = 0; !uniform && !ret && i < count; i++)
		if (!segments[i].bounce)
			ret = stage_segment(prep, list, first_index + segments[i].index,
					    &segments[i], FI_HOOK_HMEM_MIXED_VECTOR);
	return ret;
}

static bool classify(const struct preparation *prep, const struct hmem_scan *scan, size_t index,
		     struct hmem_memory *memory)
{
	const struct iovec *iov = &prep->op->iov[index];

	if (!scan->found || index < scan->host_segments)
		return false;
	if (index == scan->host_segments) {
		*memory = scan->memory;
		return true;
	}
	return (iov->iov_len || prep->op->pool->engine->prov.registers_host) &&
	       !hmem_surely_host(iov->iov_base) &&
	       hmem_device_query(prep->transfer->runtimes, iov->iov_base, memory);
}

static int place_list(struct preparation *prep, const struct hmem_scan *scan,
		      const struct hmem_list *list, size_t first_index)
{
	struct hmem_op *op = prep->op;
	struct hmem_segment *first_segment = &op->segments[op->segment_count];
	size_t offset = 0;

	for (size_t i = 0; i < list->count; offset += list->iov[i++].iov_len * list->unit) {
		struct hmem_segment *segment = &op->segments[op->segment_count];
		const size_t index = first_index + i;
		int ret;

		op->iov[index] = list->iov[i];
		op->desc[index] = list->desc ? list->desc[i] : NULL;
		if (!classify(prep, scan, index, &segment->memory))
			continue;
		segment->entry = NULL;
		segment->bounce = NULL;
		segment->addr = (uintptr_t)list->iov[i].iov_base;
		segment->len = list->iov[i].iov_len * list->unit;
		segment->offset = offset;
		segment->index = (uint32_t)i;
		op->segment_count++;
		ret = place_segment(prep, list, index, segment);
		if (ret)
			return ret;
	}
	if (list->count > 1 && op->pool->engine->prov.uniform_vectors)
		return make_uniform(prep, list, first_index, first_segment);
	return 0;
}

/*
 * Providers follow every pointer in an array of descriptors. So where the application gave no
 * array, and a host segment is left with no descriptor, the provider gets no array either.
 */
static void **choose_descriptors(struct hmem_op *op, const struct hmem_list *list,
				 size_t first_index, bool has_direct_segment)
{
	void **desc = &op->desc[first_index];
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
	for (uint32_t i = 0; i < op->segment_count; i++)
		if (!op->segments[i].bounce)
			return true;
	return false;
}

/* Counts the segments and the bytes. */
static int measure(struct hmem_transfer *transfer, size_t *iov_count)
{
	*iov_count = 0;
	transfer->bytes = 0;
	for (size_t l = 0; l < transfer->list_count; l++) {
		const struct hmem_list *list = &transfer->lists[l];

		for (size_t i = 0; i < list->count; i++) {
			size_t bytes;

			if (__builtin_mul_overflow(list->iov[i].iov_len, list->unit, &bytes) ||
			    __builtin_add_overflow(transfer->bytes, bytes, &transfer->bytes))
				return HMEM_REFUSE(FI_EMSGSIZE, "the buffer lengths overflow");
		}
		*iov_count += list->count;
	}
	return 0;
}

static int open_record(struct hmem_op_pool *pool, struct preparation *prep)
{
	struct hmem_transfer *transfer = prep->transfer;
	int ret = 0;

	hmem_lock(&pool->ep_cache.lock);
	if (TAILQ_EMPTY(&pool->spare))
		ret = hmem_op_pool_restock(pool);
	if (!ret)
		prep->op = transfer->op =
			hmem_op_activate(pool, transfer->kind, transfer->context, transfer->bytes);
	hmem_unlock(&pool->ep_cache.lock);
	return ret;
}

/* One visit to the operation pool gets both the record and the registration. */
struct hmem_op *hmem_op_prepare_cached(struct hmem_op_pool *pool, enum hmem_kind kind,
				       void *context, const struct hmem_scan *scan)
{
	struct hmem_cache_entry *entry = NULL;
	struct hmem_op *op;

	/* The id of any other memory takes more questions to the driver. */
	if (scan->memory.flags & ~(HMEM_MEMORY_MANAGED | HMEM_MEMORY_UNORDERED))
		return NULL;
	hmem_lock(&pool->ep_cache.lock);
	op = TAILQ_FIRST(&pool->spare);
	if (op && op->capacity)
		entry = hmem_ep_cache_acquire(&pool->ep_cache, &scan->memory, scan->addr,
					      scan->len);
	if (entry)
		hmem_op_activate(pool, kind, context, scan->len);
	hmem_unlock(&pool->ep_cache.lock);
	if (!entry)
		return NULL;
	op->segment_count = 1;
	op->segments->entry = entry;
	op->segments->bounce = NULL;
	*op->iov = (struct iovec){ (void *)scan->addr, scan->len };
	*op->desc = entry->registration.desc;
	if (HMEM_UNLIKELY(pool->adjusts[kind]))
		hmem_set_flag(&pool->engine->serialized);
	return op;
}

/* Every record starts out counted as direct, so that the usual case needs no second visit. */
static void recount(struct hmem_op *op, size_t bytes, enum fi_hook_hmem_path path)
{
	struct fi_hook_hmem_traffic *traffic = op->pool->traffic;

	traffic[op->path].operations--;
	traffic[op->path].bytes -= bytes;
	op->path = (uint8_t)path;
	traffic[path].operations++;
	traffic[path].bytes += bytes;
}

static void apply_special_cases(struct hmem_op *op, const struct hmem_transfer *transfer)
{
	struct hmem_op_pool *pool = op->pool;
	struct hmem_engine *engine = pool->engine;
	unsigned flags = transfer->tracked ? transfer->op_flags : 0;

	for (uint32_t i = 0; i < op->segment_count; i++)
		if (op->segments[i].bounce && op->segments[i].flow != HMEM_FLOW_OUT)
			flags |= HMEM_OP_COPIES_BACK;
	if (flags & HMEM_OP_COPIES_BACK)
		engine->copy_backs++;
	if (flags || (transfer->tracked && (transfer->reason || pool->adjusts[op->kind])))
		hmem_set_flag(&engine->serialized);

	hmem_lock(&pool->ep_cache.lock);
	op->flags = (uint8_t)flags;
	op->whole = transfer->whole;
	op->multi.messages = 0;
	op->multi.received = 0;
	op->multi.needed = SIZE_MAX;
	if (transfer->reason || !op->segment_count)
		recount(op, transfer->bytes,
			transfer->reason ? FI_HOOK_HMEM_STAGED : FI_HOOK_HMEM_HOST);
	hmem_unlock(&pool->ep_cache.lock);

	if (flags & HMEM_OP_USER_CONTEXT) {
		hmem_lock(&engine->user_context_lock);
		LIST_INSERT_HEAD(&engine->user_context_ops, op, user_context_link);
		engine->user_context_count++;
		hmem_unlock(&engine->user_context_lock);
	}
}

int hmem_op_prepare(struct hmem_op_pool *pool, struct hmem_transfer *transfer,
		    const struct hmem_scan *scan)
{
	struct preparation prep = { .transfer = transfer };
	size_t iov_count;
	size_t index = 0;
	int ret = measure(transfer, &iov_count);

	transfer->reason = FI_HOOK_HMEM_NO_REASON;
	if (!ret)
		ret = open_record(pool, &prep);
	if (ret)
		return ret;
	if (HMEM_UNLIKELY(prep.op->capacity < iov_count))
		ret = hmem_op_grow(prep.op, iov_count);
	for (size_t l = 0; !ret && l < transfer->list_count; index += transfer->lists[l++].count)
		ret = place_list(&prep, scan, &transfer->lists[l], index);
	if (HMEM_UNLIKELY(ret)) {
		hmem_op_end_post(pool, transfer, false);
		return ret;
	}

	transfer->tracked =
		transfer->triggered || transfer->may_rndv || (prep.changed && !transfer->transient);
	transfer->shows_device_memory = has_unstaged_hold(prep.op);
	index = 0;
	for (size_t l = 0; prep.changed && l < transfer->list_count; l++) {
		transfer->lists[l].desc = choose_descriptors(prep.op, &transfer->lists[l], index,
							     transfer->shows_device_memory);
		transfer->lists[l].iov = &prep.op->iov[index];
		index += transfer->lists[l].count;
	}
	if (transfer->tracked && !(transfer->op_flags & HMEM_OP_USER_CONTEXT))
		transfer->context = prep.op;
	if (HMEM_UNLIKELY(transfer->op_flags || transfer->reason || !prep.op->segment_count ||
			  pool->adjusts[transfer->kind]))
		apply_special_cases(prep.op, transfer);
	return 0;
}

void hmem_op_withdraw(struct hmem_op *op, size_t bytes)
{
	hmem_lock(&op->pool->ep_cache.lock);
	recount(op, bytes, FI_HOOK_HMEM_HOST);
	op->flags &= (uint8_t)~HMEM_OP_MULTI_RECV;
	op->done = true;
	hmem_op_leave(op);
}

/* Frees the record of an accepted operation that needs no completion. */
static void dismiss(struct hmem_op_pool *pool, struct hmem_op *op)
{
	struct hmem_cntr_adjust *adjust = pool->adjusts[op->kind];

	hmem_lock(&pool->ep_cache.lock);
	if (adjust && op->kind == HMEM_RECV)
		adjust->mixed = true;
	else if (adjust)
		adjust->finished++;
	op->done = true;
	hmem_op_leave(op);
}

void hmem_op_end_post(struct hmem_op_pool *pool, const struct hmem_transfer *transfer,
		      bool accepted)
{
	if (!accepted) {
		hmem_op_withdraw(transfer->op, transfer->bytes);
		return;
	}
	if (transfer->reason && transfer->whole && transfer->continues) {
		hmem_lock(&pool->ep_cache.lock);
		pool->traffic[FI_HOOK_HMEM_STAGED].operations--;
		hmem_unlock(&pool->ep_cache.lock);
	} else if (transfer->reason) {
		hmem_count(&pool->engine->counters.fallbacks[transfer->reason], 1);
	}
	if (!transfer->tracked)
		dismiss(pool, transfer->op);
}

int hmem_op_route(struct hmem_engine *engine, struct hmem_space *space, const void *buf, size_t len,
		  struct fi_hook_hmem_route *route)
{
	struct hmem_segment segment = { .addr = (uintptr_t)buf, .len = len };
	int ret;

	*route = (struct fi_hook_hmem_route){ FI_HOOK_HMEM_HOST, FI_HOOK_HMEM_NO_REASON };
	if (!len || !hmem_device_query(engine->settings.runtimes, buf, &segment.memory))
		return 0;
	ret = hmem_device_check_bounds(&segment.memory, segment.addr, len);
	if (!ret)
		ret = try_direct(engine, space, NULL, &segment, &route->reason);
	if (segment.entry)
		hmem_cache_release(&space->cache, segment.entry);
	route->path = hmem_engine_path(engine, route->reason);
	return ret;
}

bool hmem_op_is_ready(struct hmem_engine *engine, const void *buf, size_t len, void *desc)
{
	struct hmem_memory memory;

	return !len || !hmem_device_query(engine->settings.runtimes, buf, &memory) ||
	       memory.flags & HMEM_MEMORY_MANAGED ||
	       has_valid_desc(engine, desc, &memory, (uintptr_t)buf, len);
}
