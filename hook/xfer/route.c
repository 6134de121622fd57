/* SPDX-License-Identifier: BSD-2-Clause */
#include "xfer/route.h"

#include "hmem/host.h"
#include "hmem/log.h"

enum fi_hook_hmem_reason hmem_fallback_reason(const struct hmem_domain *domain,
					      const struct hmem_memory *memory)
{
	const enum fi_hook_hmem_reason reason = domain->fallback[memory->runtime];

	return !reason && memory->flags & HMEM_MEMORY_HOST_LOCATED ? FI_HOOK_HMEM_HOST_LOCATED :
								     reason;
}

enum fi_hook_hmem_reason hmem_fallback_for_error(struct hmem_domain *domain,
						 const struct hmem_memory *memory, int error)
{
	if (error == HMEM_ERROR_UNORDERED)
		return FI_HOOK_HMEM_UNORDERED;
	if (error == HMEM_ERROR_MAPPINGS)
		return FI_HOOK_HMEM_MAPPINGS;
	if (error == -FI_ENOSYS && hmem_device_is_plain(memory)) {
		domain->fallback[memory->runtime] = FI_HOOK_HMEM_NO_IFACE;
		return FI_HOOK_HMEM_NO_IFACE;
	}
	return hmem_is_lack_of_room(error) ? FI_HOOK_HMEM_REG_NO_ROOM : FI_HOOK_HMEM_REG_REFUSED;
}

enum fi_hook_hmem_path hmem_fallback_path(const struct hmem_domain *domain,
					  enum fi_hook_hmem_reason reason)
{
	if (!reason)
		return FI_HOOK_HMEM_DIRECT;
	return domain->settings.mode == HMEM_MODE_DIRECT ? FI_HOOK_HMEM_REFUSED :
							   FI_HOOK_HMEM_STAGED;
}

void hmem_fallback_warn(struct hmem_domain *domain, enum fi_hook_hmem_reason reason)
{
	const unsigned bit = 1U << reason;

	if (!(domain->warned & bit) && !(atomic_fetch_or(&domain->warned, bit) & bit))
		HMEM_WARN("staging device memory through the host: %s", hmem_reason_text(reason));
}

int hmem_fallback_allow(struct hmem_domain *domain, enum fi_hook_hmem_reason reason)
{
	switch (reason) {
	/* MODE=stage asks for staging, and the other reasons have no direct form. */
	case FI_HOOK_HMEM_MODE_STAGE:
	case FI_HOOK_HMEM_INJECT:
	case FI_HOOK_HMEM_COLLECTIVE:
	case FI_HOOK_HMEM_OPERAND:
	case FI_HOOK_HMEM_EMPTY:
	case FI_HOOK_HMEM_SAME_NODE:
	/* This one is only a guess until the provider has accepted the staged call. */
	case FI_HOOK_HMEM_POST_REFUSED:
		return 0;
	default:
		break;
	}
	if (domain->settings.mode == HMEM_MODE_DIRECT)
		return HMEM_REFUSE(
			reason == FI_HOOK_HMEM_REG_NO_ROOM ? FI_ENOMEM : FI_EOPNOTSUPP,
			"cannot move device memory directly: %s; set " HMEM_SETTING_PREFIX
			"MODE=auto to stage it",
			hmem_reason_text(reason));
	hmem_fallback_warn(domain, reason);
	return 0;
}

static bool has_valid_desc(struct hmem_domain *domain, const struct hmem_segment *segment,
			   const void *desc)
{
	return desc && domain->regions.count &&
	       hmem_regions_desc_is_valid(&domain->regions, desc, &segment->memory, segment->addr,
					  segment->len);
}

/* Sets the segment's `mr`, or else returns the provider's error. `ep_cache` may be NULL. */
static int acquire_mr(struct hmem_mr_ctx *mr_ctx, struct hmem_ep_cache *ep_cache,
		      struct hmem_segment *segment)
{
	struct hmem_memory *memory = &segment->memory;
	int ret;

	if (ep_cache && !(memory->flags & HMEM_MEMORY_ANONYMOUS)) {
		hmem_lock(&ep_cache->lock);
		segment->mr = hmem_ep_cache_acquire(ep_cache, memory, segment->addr, segment->len);
		hmem_unlock(&ep_cache->lock);
		if (segment->mr)
			return 0;
	}
	hmem_set_flag(&mr_ctx->domain->needs_sweeps);
	ret = hmem_cache_acquire(&mr_ctx->cache, ep_cache, memory, segment->addr, segment->len,
				 &segment->mr);
	if (hmem_is_lack_of_room(ret) && hmem_domain_make_room(mr_ctx->domain, mr_ctx))
		ret = hmem_cache_acquire(&mr_ctx->cache, ep_cache, memory, segment->addr,
					 segment->len, &segment->mr);
	return ret;
}

/* Returns 0 once the segment has either an `mr` or a `reason`. */
static int try_direct(struct hmem_mr_ctx *mr_ctx, struct hmem_ep_cache *ep_cache,
		      struct hmem_segment *segment)
{
	struct hmem_domain *domain = mr_ctx->domain;
	struct hmem_memory *memory = &segment->memory;
	enum fi_hook_hmem_reason reason = hmem_fallback_reason(domain, memory);
	int ret;

	if (!reason && memory->flags & HMEM_MEMORY_MAPPED) {
		ret = hmem_device_identify(memory, segment->addr, segment->len);
		if (ret)
			return ret;
		reason = hmem_fallback_reason(domain, memory);
		/* Here SYNC_MEMOPS is set on the context, and can go while the MR stays. */
		if (!reason && !hmem_device_set_sync_memops(memory, segment->addr))
			reason = FI_HOOK_HMEM_UNORDERED;
	}
	ret = reason ? 0 : acquire_mr(mr_ctx, ep_cache, segment);
	segment->reason = (uint8_t)(ret ? hmem_fallback_for_error(domain, memory, ret) : reason);
	return 0;
}

/* An application that registers its own device memory has chosen what the provider does with it. */
static bool would_use_ipc(const struct hmem_ep_core *core, const struct hmem_xfer *xfer)
{
	const struct hmem_domain *domain = core->domain;

	return xfer->kind != HMEM_RECV && domain->local_peers.count &&
	       !(domain->support.native && hmem_first_desc(xfer->lists)) &&
	       hmem_is_local_peer(&domain->local_peers, core->av, xfer->addr);
}

static size_t prefix_of(const struct hmem_ep_core *core, const struct hmem_xfer *xfer)
{
	return xfer->family & (FI_MSG | FI_TAGGED) ? core->attr.prefix_size : 0;
}

/* Returns why the call itself rules out the direct path for one of its lists, if it does. */
static enum fi_hook_hmem_reason reason_of_call(const struct hmem_ep_core *core,
					       const struct hmem_xfer *xfer,
					       const struct hmem_list *list,
					       const struct hmem_segment *segment)
{
	const struct hmem_domain *domain = core->domain;

	if (xfer->kind == HMEM_COLLECTIVE)
		return FI_HOOK_HMEM_COLLECTIVE;
	if (hmem_is_inject(xfer) && !domain->needs_no_desc)
		return FI_HOOK_HMEM_INJECT;
	if (prefix_of(core, xfer))
		return FI_HOOK_HMEM_PREFIX;
	/* Memory that is staged in any case is reported under the more general reason. */
	if (hmem_fallback_reason(domain, &segment->memory))
		return FI_HOOK_HMEM_NO_REASON;
	if (!segment->len && segment->memory.runtime == HMEM_ZE && domain->hangs_on_empty_ze)
		return FI_HOOK_HMEM_EMPTY;
	if (would_use_ipc(core, xfer))
		return FI_HOOK_HMEM_SAME_NODE;
	if (xfer->family == FI_ATOMIC && list->flow == HMEM_FLOW_OUT &&
	    !hmem_has_quirk(domain->quirks, HMEM_QUIRK_TAKES_DEVICE_OPERANDS))
		return FI_HOOK_HMEM_OPERAND;
	return FI_HOOK_HMEM_NO_REASON;
}

/* The arguments of one hmem_route_op(). */
struct routing {
	const struct hmem_ep_core *core;
	const struct hmem_xfer *xfer;
	const struct hmem_scan *scan;
	struct hmem_op *op;
	enum fi_hook_hmem_reason forced_reason;
	struct hmem_route *route;
};

static bool is_device_segment(const struct routing *routing, size_t index,
			      struct hmem_memory *memory)
{
	const struct iovec *iov = &routing->op->iov[index];
	const struct hmem_scan *scan = routing->scan;

	if (!scan->found || index < scan->host_segments)
		return false;
	if (index == scan->host_segments) {
		*memory = scan->memory;
		return true;
	}
	return (iov->iov_len || routing->core->domain->checks_empty_buffers) &&
	       !hmem_surely_host(iov->iov_base) &&
	       hmem_device_query_buffer(routing->core->runtimes, iov->iov_base, iov->iov_len,
					memory);
}

/* The NIC would overtake work that HIP has only queued. Staging waits for that by itself. */
static int order_direct(struct hmem_segment *segment)
{
	return !segment->reason && segment->memory.flags & HMEM_MEMORY_QUEUED ?
		       hmem_device_sync(&segment->memory, segment->addr) :
		       0;
}

static int choose_path(const struct routing *routing, const struct hmem_list *list,
		       struct hmem_segment *segment)
{
	const struct hmem_ep_core *core = routing->core;
	int ret = hmem_device_check_bounds(&segment->memory, segment->addr,
					   list->stretch ? 1 : segment->len);

	if (ret)
		return ret;
	segment->reason = (uint8_t)(routing->forced_reason ?
					    routing->forced_reason :
					    reason_of_call(core, routing->xfer, list, segment));
	if (segment->reason)
		return 0;
	/* A program that would work without the hook already orders its own transfers. */
	if (has_valid_desc(core->domain, segment, routing->op->desc[segment->index]))
		return core->domain->support.native ? 0 : order_direct(segment);
	ret = try_direct(core->mr_ctx, &core->pool->ep_cache, segment);
	return ret ? ret : order_direct(segment);
}

/* Most providers judge a whole vector by its first descriptor, so a mixed one is all staged. */
static void make_uniform(const struct hmem_list *list, struct hmem_segment *segments, size_t count)
{
	bool uniform = count == list->count;

	for (size_t i = 0; i < count; i++)
		uniform = uniform && !segments[i].reason &&
			  segments[i].memory.runtime == segments[0].memory.runtime &&
			  segments[i].memory.device == segments[0].memory.device;
	for (size_t i = 0; !uniform && i < count; i++)
		if (!segments[i].reason)
			segments[i].reason = FI_HOOK_HMEM_MIXED_VECTOR;
}

/* Checks that the segment may be staged, and works out how much bounce buffer it needs. */
static int plan_staging(const struct routing *routing, const struct hmem_list *list,
			struct hmem_segment *segment)
{
	const struct hmem_ep_core *core = routing->core;
	const size_t prefix = prefix_of(core, routing->xfer);
	const size_t max = routing->xfer->kind == HMEM_RECV ? SIZE_MAX : core->attr.max_msg_size;

	if (routing->xfer->flags & FI_TRIGGER)
		return HMEM_REFUSE(
			FI_EOPNOTSUPP,
			"a triggered operation cannot be staged, and %s; use host memory",
			hmem_reason_text(segment->reason));
	if (segment->len > max && segment->len - max > prefix)
		return HMEM_REFUSE(FI_EMSGSIZE, "cannot transfer %zu bytes: max_msg_size is %zu",
				   segment->len, max);
	segment->skip = prefix - hmem_min(prefix, segment->offset);
	segment->room = segment->len;
	if (list->stretch) {
		if (__builtin_mul_overflow(segment->len, list->stretch, &segment->room) ||
		    segment->room > SIZE_MAX / 2)
			return HMEM_REFUSE(FI_EMSGSIZE, "the buffer lengths overflow");
		segment->len = hmem_device_reach(&segment->memory, segment->addr, segment->room);
	}
	return hmem_fallback_allow(core->domain, segment->reason);
}

/* Acts on the final choice for a segment, and adds it to the operation's route. */
static int apply_path(const struct routing *routing, const struct hmem_list *list,
		      struct hmem_segment *segment)
{
	struct hmem_domain *domain = routing->core->domain;
	struct hmem_route *route = routing->route;
	void **desc = &routing->op->desc[segment->index];

	/* A triggered operation runs later, so memory that can do without staging has to. */
	if (routing->xfer->flags & FI_TRIGGER &&
	    (segment->memory.flags & HMEM_MEMORY_MANAGED || has_valid_desc(domain, segment, *desc)))
		segment->reason = FI_HOOK_HMEM_NO_REASON;
	if (segment->reason) {
		route->reason = route->reason ? route->reason : segment->reason;
		route->copies_back |= list->flow != HMEM_FLOW_OUT;
		return plan_staging(routing, list, segment);
	}
	route->passes_device_memory = true;
	/* Where descriptors are optional, the MR has only shown that the provider can do it. */
	if (segment->mr && !domain->needs_no_desc) {
		*desc = segment->mr->registration.desc;
		route->adds_desc = true;
	}
	return 0;
}

static int route_list(const struct routing *routing, const struct hmem_list *list,
		      size_t first_index)
{
	struct hmem_op *op = routing->op;
	const uint32_t first = op->segment_count;
	size_t offset = 0;
	int ret = 0;

	for (size_t i = 0; !ret && i < list->count; offset += list->iov[i++].iov_len * list->unit) {
		struct hmem_segment *segment = &op->segments[op->segment_count];
		const size_t index = first_index + i;

		op->iov[index] = list->iov[i];
		op->desc[index] = list->desc ? list->desc[i] : NULL;
		if (!is_device_segment(routing, index, &segment->memory))
			continue;
		segment->mr = NULL;
		segment->bounce = NULL;
		segment->addr = (uintptr_t)list->iov[i].iov_base;
		segment->len = list->iov[i].iov_len * list->unit;
		segment->offset = offset;
		segment->index = (uint32_t)index;
		segment->flow = (uint8_t)list->flow;
		op->segment_count++;
		ret = choose_path(routing, list, segment);
	}
	if (!ret && list->count > 1 &&
	    !hmem_has_quirk(routing->core->domain->quirks, HMEM_QUIRK_TAKES_MIXED_VECTORS))
		make_uniform(list, &op->segments[first], op->segment_count - first);
	for (uint32_t i = first; !ret && i < op->segment_count; i++)
		ret = apply_path(routing, list, &op->segments[i]);
	return ret;
}

int hmem_route_op(const struct hmem_ep_core *core, const struct hmem_xfer *xfer,
		  const struct hmem_scan *scan, struct hmem_op *op, struct hmem_route *route)
{
	const struct routing routing = { core, xfer, scan, op, route->reason, route };
	size_t index = 0;
	int ret = 0;

	for (size_t i = 0; !ret && i < xfer->list_count; index += xfer->lists[i++].count)
		ret = route_list(&routing, &xfer->lists[i], index);
	return ret;
}

int hmem_route_buffer(struct hmem_mr_ctx *mr_ctx, const void *buf, size_t len,
		      struct fi_hook_hmem_route *route)
{
	struct hmem_segment segment = { .addr = (uintptr_t)buf, .len = len };
	int ret;

	*route = (struct fi_hook_hmem_route){ FI_HOOK_HMEM_HOST, FI_HOOK_HMEM_NO_REASON };
	if (!len || !hmem_device_query(mr_ctx->domain->settings.runtimes, buf, &segment.memory))
		return 0;
	ret = hmem_device_check_bounds(&segment.memory, segment.addr, len);
	if (!ret)
		ret = try_direct(mr_ctx, NULL, &segment);
	if (segment.mr)
		hmem_cache_release(&mr_ctx->cache, segment.mr);
	route->reason = segment.reason;
	route->path = hmem_fallback_path(mr_ctx->domain, route->reason);
	return ret;
}

bool hmem_route_is_ready(struct hmem_domain *domain, const void *buf, size_t len, const void *desc)
{
	struct hmem_segment segment = { .addr = (uintptr_t)buf, .len = len };

	return !len || !hmem_device_query(domain->settings.runtimes, buf, &segment.memory) ||
	       segment.memory.flags & HMEM_MEMORY_MANAGED || has_valid_desc(domain, &segment, desc);
}
