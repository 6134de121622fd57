/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Collectives. Providers run them on the CPU, so device buffers are always staged.
 *
 * How much of a buffer a collective uses depends on the size of the group and on who is the root,
 * and no call tells us either. So a buffer is staged at the most that it could need, and only what
 * the provider changed is copied back.
 */
#include "data/scan.h"
#include "data/tables.h"
#include "hmem/compat.h"

enum {
	INPUT,
	RESULT,
	LIST_COUNT
};

enum extent {
	EXACT,	   /* The buffer has `count` elements. */
	UP_TO_ONE, /* It has at most `count` elements. */
	PER_PEER   /* It has at most `count` elements for each process in the group. */
};

static const struct {
	enum extent input;
	enum extent result;
} extents[] = {
	[FI_BROADCAST] = { EXACT, EXACT },
	[FI_ALLTOALL] = { PER_PEER, PER_PEER },
	[FI_ALLREDUCE] = { EXACT, EXACT },
	[FI_ALLGATHER] = { EXACT, PER_PEER },
	[FI_REDUCE_SCATTER] = { PER_PEER, UP_TO_ONE },
	[FI_REDUCE] = { EXACT, UP_TO_ONE },
	[FI_SCATTER] = { PER_PEER, EXACT },
	[FI_GATHER] = { EXACT, PER_PEER },
};

/* The arguments that only the collectives have. */
struct hmem_coll_args {
	enum fi_collective_op coll;
	size_t count;
	fi_addr_t group;
	fi_addr_t root;
	enum fi_datatype datatype;
	enum fi_op op;
};

static ssize_t call_provider(struct fid_ep *ep, const struct hmem_xfer *xfer)
{
	const struct hmem_coll_args *args = xfer->coll;
	void *in = xfer->lists[INPUT].iov->iov_base;
	void *out = xfer->lists[RESULT].iov->iov_base;
	void *desc = hmem_first_desc(&xfer->lists[INPUT]);
	void *out_desc = hmem_first_desc(&xfer->lists[RESULT]);
	const size_t count = args->count;

	switch (args->coll) {
	case FI_BROADCAST:
		return fi_broadcast(ep, in, count, desc, args->group, args->root, args->datatype,
				    xfer->flags, xfer->context);
	case FI_ALLTOALL:
		return fi_alltoall(ep, in, count, desc, out, out_desc, args->group, args->datatype,
				   xfer->flags, xfer->context);
	case FI_ALLREDUCE:
		return fi_allreduce(ep, in, count, desc, out, out_desc, args->group, args->datatype,
				    args->op, xfer->flags, xfer->context);
	case FI_ALLGATHER:
		return fi_allgather(ep, in, count, desc, out, out_desc, args->group, args->datatype,
				    xfer->flags, xfer->context);
	case FI_REDUCE_SCATTER:
		return fi_reduce_scatter(ep, in, count, desc, out, out_desc, args->group,
					 args->datatype, args->op, xfer->flags, xfer->context);
	case FI_REDUCE:
		return fi_reduce(ep, in, count, desc, out, out_desc, args->group, args->root,
				 args->datatype, args->op, xfer->flags, xfer->context);
	case FI_SCATTER:
		return fi_scatter(ep, in, count, desc, out, out_desc, args->group, args->root,
				  args->datatype, xfer->flags, xfer->context);
	default:
		return fi_gather(ep, in, count, desc, out, out_desc, args->group, args->root,
				 args->datatype, xfer->flags, xfer->context);
	}
}

static ssize_t call_msg_form(struct fid_ep *ep, const struct hmem_xfer *xfer)
{
	const struct hmem_list *result = &xfer->lists[RESULT];
	struct fi_msg_collective msg = *xfer->coll_msg;

	msg.msg_iov = (const void *)xfer->lists[INPUT].iov;
	msg.desc = xfer->lists[INPUT].desc;
	msg.context = xfer->context;
	return ep->collective->msg(ep, &msg, (void *)result->iov, result->desc, result->count,
				   xfer->flags);
}

static struct hmem_list describe(const struct hmem_ep *ep, const struct fi_ioc *ioc, void **desc,
				 size_t count, enum fi_datatype datatype, enum hmem_flow flow,
				 enum extent extent)
{
	const size_t peers = hmem_max(ep->core->domain->max_peers, 1);
	const size_t stretch[] = { [EXACT] = 0, [UP_TO_ONE] = 1, [PER_PEER] = peers };

	return (struct hmem_list){
		(const void *)ioc, desc, count, hmem_datatype_size(datatype), flow, stretch[extent]
	};
}

static bool has_collectives(struct fid_ep *ep)
{
	return HMEM_INNER(ep).ep->collective != NULL;
}

static ssize_t post(struct fid_ep *fid, struct hmem_xfer *xfer)
{
	struct hmem_scan scan;

	if (!has_collectives(fid))
		return -FI_ENOSYS;
	xfer->family = FI_COLLECTIVE;
	xfer->kind = HMEM_COLLECTIVE;
	xfer->form = HMEM_FORM_MSG;
	xfer->list_count = LIST_COUNT;
	hmem_scan_lists(hmem_ep(fid), xfer->lists, LIST_COUNT, &scan);
	return hmem_post(hmem_ep(fid), xfer, &scan);
}

static HMEM_OUT_OF_LINE ssize_t run(struct fid_ep *fid, const struct hmem_coll_args *args,
				    const void *buf, void *desc, void *result, void *result_desc,
				    uint64_t flags, void *context)
{
	const struct hmem_ep *ep = hmem_ep(fid);
	const bool broadcast = args->coll == FI_BROADCAST;
	const struct fi_ioc in = { (void *)buf, args->count };
	const struct fi_ioc out = { result, broadcast ? 0 : args->count };
	struct hmem_list lists[LIST_COUNT] = {
		describe(ep, &in, &desc, 1, args->datatype,
			 broadcast ? HMEM_FLOW_EITHER : HMEM_FLOW_OUT, extents[args->coll].input),
		describe(ep, &out, &result_desc, 1, args->datatype, HMEM_FLOW_EITHER,
			 extents[args->coll].result),
	};

	return post(fid, &(struct hmem_xfer){ .call = call_provider,
					      .flags = flags,
					      .context = context,
					      .addr = args->group,
					      .lists = lists,
					      .coll = args,
					      .datatype = args->datatype });
}

static ssize_t coll_broadcast(struct fid_ep *ep, void *buf, size_t count, void *desc,
			      fi_addr_t group, fi_addr_t root, enum fi_datatype datatype,
			      uint64_t flags, void *context)
{
	const struct hmem_coll_args args = { FI_BROADCAST, count, group, root, datatype, FI_NOOP };

	return run(ep, &args, buf, desc, NULL, NULL, flags, context);
}

static ssize_t coll_alltoall(struct fid_ep *ep, const void *buf, size_t count, void *desc,
			     void *result, void *result_desc, fi_addr_t group,
			     enum fi_datatype datatype, uint64_t flags, void *context)
{
	const struct hmem_coll_args args = { FI_ALLTOALL, count, group, 0, datatype, FI_NOOP };

	return run(ep, &args, buf, desc, result, result_desc, flags, context);
}

static ssize_t coll_allreduce(struct fid_ep *ep, const void *buf, size_t count, void *desc,
			      void *result, void *result_desc, fi_addr_t group,
			      enum fi_datatype datatype, enum fi_op op, uint64_t flags,
			      void *context)
{
	const struct hmem_coll_args args = { FI_ALLREDUCE, count, group, 0, datatype, op };

	return run(ep, &args, buf, desc, result, result_desc, flags, context);
}

static ssize_t coll_allgather(struct fid_ep *ep, const void *buf, size_t count, void *desc,
			      void *result, void *result_desc, fi_addr_t group,
			      enum fi_datatype datatype, uint64_t flags, void *context)
{
	const struct hmem_coll_args args = { FI_ALLGATHER, count, group, 0, datatype, FI_NOOP };

	return run(ep, &args, buf, desc, result, result_desc, flags, context);
}

static ssize_t coll_reduce_scatter(struct fid_ep *ep, const void *buf, size_t count, void *desc,
				   void *result, void *result_desc, fi_addr_t group,
				   enum fi_datatype datatype, enum fi_op op, uint64_t flags,
				   void *context)
{
	const struct hmem_coll_args args = { FI_REDUCE_SCATTER, count, group, 0, datatype, op };

	return run(ep, &args, buf, desc, result, result_desc, flags, context);
}

static ssize_t coll_reduce(struct fid_ep *ep, const void *buf, size_t count, void *desc,
			   void *result, void *result_desc, fi_addr_t group, fi_addr_t root,
			   enum fi_datatype datatype, enum fi_op op, uint64_t flags, void *context)
{
	const struct hmem_coll_args args = { FI_REDUCE, count, group, root, datatype, op };

	return run(ep, &args, buf, desc, result, result_desc, flags, context);
}

static ssize_t coll_scatter(struct fid_ep *ep, const void *buf, size_t count, void *desc,
			    void *result, void *result_desc, fi_addr_t group, fi_addr_t root,
			    enum fi_datatype datatype, uint64_t flags, void *context)
{
	const struct hmem_coll_args args = { FI_SCATTER, count, group, root, datatype, FI_NOOP };

	return run(ep, &args, buf, desc, result, result_desc, flags, context);
}

static ssize_t coll_gather(struct fid_ep *ep, const void *buf, size_t count, void *desc,
			   void *result, void *result_desc, fi_addr_t group, fi_addr_t root,
			   enum fi_datatype datatype, uint64_t flags, void *context)
{
	const struct hmem_coll_args args = { FI_GATHER, count, group, root, datatype, FI_NOOP };

	return run(ep, &args, buf, desc, result, result_desc, flags, context);
}

/* The msg form states the length of each buffer. */
static ssize_t coll_msg(struct fid_ep *fid, const struct fi_msg_collective *msg,
			struct fi_ioc *results, void **result_desc, size_t result_count,
			uint64_t flags)
{
	const struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_list lists[LIST_COUNT] = {
		describe(ep, msg->msg_iov, msg->desc, msg->iov_count, msg->datatype,
			 HMEM_FLOW_EITHER, EXACT),
		describe(ep, results, result_desc, result_count, msg->datatype, HMEM_FLOW_EITHER,
			 EXACT),
	};

	return post(fid, &(struct hmem_xfer){ .call = call_msg_form,
					      .flags = flags,
					      .context = msg->context,
					      .addr = msg->coll_addr,
					      .lists = lists,
					      .coll_msg = msg,
					      .datatype = msg->datatype });
}

static ssize_t coll_barrier(struct fid_ep *ep, fi_addr_t group, void *context)
{
	return has_collectives(ep) ? fi_barrier(HMEM_INNER(ep).ep, group, context) : -FI_ENOSYS;
}

static ssize_t coll_barrier2(struct fid_ep *ep, fi_addr_t group, uint64_t flags, void *context)
{
	return has_collectives(ep) ? fi_barrier2(HMEM_INNER(ep).ep, group, flags, context) :
				     -FI_ENOSYS;
}

struct fi_ops_collective hmem_collective_ops = {
	.size = sizeof(struct fi_ops_collective),
	.barrier = coll_barrier,
	.broadcast = coll_broadcast,
	.alltoall = coll_alltoall,
	.allreduce = coll_allreduce,
	.allgather = coll_allgather,
	.reduce_scatter = coll_reduce_scatter,
	.reduce = coll_reduce,
	.scatter = coll_scatter,
	.gather = coll_gather,
	.msg = coll_msg,
	.barrier2 = coll_barrier2,
};
