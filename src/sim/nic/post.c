/* SPDX-License-Identifier: BSD-2-Clause */
/* What all 37 calls share: checking a request and queueing it. */
#include <stdlib.h>

#include "op.h"

static void record(const struct simnic_request *request)
{
	const bool sinks = request->verb == SIMNIC_RECV || request->verb == SIMNIC_READ;
	const struct simnic_vector *vector = &request->vectors[sinks ? SIMNIC_SINK : SIMNIC_SOURCE];

	simnic_state()->last_post = (struct simnic_post){
		.call = request->call,
		.context = request->context,
		.flags = request->form == SIMNIC_MSG ? request->flags : 0,
		.buf = vector->count && vector->iov ? vector->iov->iov_base : NULL,
		.desc = vector->count && vector->desc ? *vector->desc : NULL,
		.count = vector->count,
	};
}

static bool is_refused_writemsg(const struct simnic_request *request)
{
	return simnic_profile()->refuses_writemsg_data && request->verb == SIMNIC_WRITE &&
	       request->form == SIMNIC_MSG && request->flags & FI_REMOTE_CQ_DATA;
}

static int check_request(const struct simnic_request *request)
{
	for (enum simnic_role role = 0; role < SIMNIC_ROLES; role++)
		if (request->vectors[role].count > simnic_iov_limit())
			return -FI_EINVAL;
	if (request->target_count > simnic_target_limit())
		return -FI_EINVAL;
	if (request->flags & FI_TRIGGER || is_refused_writemsg(request))
		return -FI_EBADFLAGS;
	if (simnic_verb_is_atomic(request->verb) &&
	    !simnic_alu_supports(request->verb, request->datatype, request->atomic_op))
		return -FI_EOPNOTSUPP;
	return 0;
}

static void settle_flags(struct simnic_op *op, const struct simnic_request *request,
			 const struct simnic_side *side)
{
	op->flags = request->flags;
	if (request->form == SIMNIC_PLAIN)
		op->flags |= side->op_flags;
	if (request->form == SIMNIC_INJECT)
		op->flags |= FI_INJECT;
	if (request->verb == SIMNIC_RECV || request->verb == SIMNIC_READ)
		op->flags &= ~FI_INJECT;
	if (request->verb != SIMNIC_RECV || !request->tagged)
		op->flags &= ~(FI_PEEK | FI_CLAIM | FI_DISCARD);
	if (request->tagged && !(op->ep->caps & HMEM_FI_TAGGED_MULTI_RECV))
		op->flags &= ~FI_MULTI_RECV;
	op->header.has_data = op->flags & FI_REMOTE_CQ_DATA && request->verb != SIMNIC_READ;
	op->signalled = request->form != SIMNIC_INJECT &&
			(!side->selective || op->flags & (FI_COMPLETION | FI_PEEK));
}

static int find_peer(struct simnic_op *op, fi_addr_t addr)
{
	const struct simnic_address *peer;

	if (op->header.verb == SIMNIC_RECV &&
	    (addr == FI_ADDR_UNSPEC || !(op->ep->caps & FI_DIRECTED_RECV) ||
	     (op->flags & (FI_PEEK | FI_CLAIM)) == FI_CLAIM))
		return 0;
	peer = simnic_av_resolve(op->ep->av, addr);
	if (!peer)
		return -FI_EINVAL;
	op->header.to = *peer;
	return 0;
}

static bool lengths_agree(const struct simnic_op *op)
{
	const struct simnic_header *header = &op->header;
	size_t total = 0;

	for (size_t i = 0; i < header->target_count; i++)
		total += header->targets[i].len;
	if (header->verb == SIMNIC_COMPARE && op->lists[SIMNIC_COMPARAND].len != total)
		return false;
	if (simnic_verb_is_atomic(header->verb) && header->atomic_op != FI_ATOMIC_READ &&
	    op->lists[SIMNIC_SOURCE].len != total)
		return false;
	return total == header->extent;
}

static int check_lengths(const struct simnic_op *op)
{
	const bool receives = op->header.verb == SIMNIC_RECV;
	const struct simnic_list *list = &op->lists[receives ? SIMNIC_SINK : SIMNIC_SOURCE];
	const size_t len = hmem_max(list->len - op->prefix, op->header.extent);

	if (op->prefix && (!list->count || list->segments[0].len < op->prefix))
		return simnic_violation("no room for the prefix", op->context);
	if (receives)
		return op->flags & FI_MULTI_RECV && list->count != 1 ? -FI_EINVAL : 0;
	if (len > simnic_max_msg_size() || (op->flags & FI_INJECT && len > simnic_inject_size()))
		return -FI_EMSGSIZE;
	return lengths_agree(op) ? 0 : -FI_EINVAL;
}

/* lnx does this on a libfabric without GPU support, as it registers buffers only when they are
 * posted. */
static int refuse_device_memory(const struct simnic_op *op)
{
	const int error = simnic_switches()->device_post_error;

	if (!error || !simnic_buffers_on_device(op))
		return 0;
	simnic_state()->refused_posts++;
	return -error;
}

static int admit(struct simnic_op *op, const struct simnic_request *request,
		 struct simnic_side *side)
{
	const size_t depth = simnic_switches()->queue_depth;
	static uint64_t issued;
	int ret;

	if (!op->ep->enabled)
		return -FI_EOPBADSTATE;
	if (side == &op->ep->tx && depth && side->outstanding >= depth)
		return -FI_EAGAIN;
	op->header.id = ++issued;
	settle_flags(op, request, side);
	ret = find_peer(op, request->peer);
	if (!ret)
		ret = check_lengths(op);
	if (!ret)
		ret = refuse_device_memory(op);
	if (!ret)
		ret = simnic_buffers_check(op);
	if (!ret && op->flags & FI_INJECT)
		ret = simnic_tx_pack(op);
	if (!ret)
		ret = simnic_op_take_context(op);
	if (!ret)
		side->outstanding++;
	return ret;
}

/* Even a failed call ends a batch. So does a full queue, which could otherwise never drain. */
static void enqueue(struct simnic_side *side, struct simnic_op *op, uint64_t flags, int ret)
{
	simnic_lock();
	if (op)
		TAILQ_INSERT_TAIL(&side->held, op, link);
	if (!simnic_switches()->holds_more || !(flags & FI_MORE) || ret == -FI_EAGAIN)
		TAILQ_CONCAT(&side->ready, &side->held, link);
	simnic_unlock();
}

ssize_t simnic_post(struct fid_ep *fid, const struct simnic_request *request)
{
	struct simnic_ep *ep = (struct simnic_ep *)fid;
	struct simnic_side *side = request->verb == SIMNIC_RECV ? &ep->rx : &ep->tx;
	struct simnic_op *op = NULL;
	int ret = simnic_enter(SIMNIC_POST);

	if (!ret)
		ret = check_request(request);
	if (!ret && !(op = simnic_op_create(ep, request)))
		ret = -FI_ENOMEM;
	simnic_lock();
	record(request);
	if (op)
		ret = admit(op, request, side);
	simnic_unlock();
	if (op && ret) {
		free(op->packet);
		free(op);
		op = NULL;
	}
	/* Asked now, because progress runs under the lock and the observer must not. */
	if (op && side == &ep->tx)
		op->doom = simnic_enter(SIMNIC_TRANSFER);
	enqueue(side, op, request->flags, ret);
	return ret;
}
