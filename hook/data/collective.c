/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Collectives. Providers run them on the CPU, so device buffers are always staged.
 *
 * How much of a buffer a collective uses depends on the size of the group and on who is the root,
 * and no call tells us either. So a buffer is staged at the most that it could need, and only what
 * the provider changed is copied back.
 */
#include "data/post.h"
#include "data/tables.h"
#include "hmem/compat.h"
#include "hmem/log.h"

enum extent {
	EXACT,	   /* `count` elements */
	UP_TO_ONE, /* that or less */
	PER_PEER   /* up to `count` for each member */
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

/* The arguments of any collective call that has buffers. */
struct call {
	enum fi_collective_op coll;
	struct fi_ioc input;
	void *desc;
	struct fi_ioc result;
	void *result_desc;
	fi_addr_t group;
	fi_addr_t root;
	enum fi_datatype datatype;
	enum fi_op op;
	uint64_t flags;
	void *context;
};

static ssize_t call_provider(struct fid_ep *ep, const struct call *c)
{
	void *in = c->input.addr;
	void *out = c->result.addr;
	const size_t count = c->input.count;

	switch (c->coll) {
	case FI_BROADCAST:
		return fi_broadcast(ep, in, count, c->desc, c->group, c->root, c->datatype,
				    c->flags, c->context);
	case FI_ALLTOALL:
		return fi_alltoall(ep, in, count, c->desc, out, c->result_desc, c->group,
				   c->datatype, c->flags, c->context);
	case FI_ALLREDUCE:
		return fi_allreduce(ep, in, count, c->desc, out, c->result_desc, c->group,
				    c->datatype, c->op, c->flags, c->context);
	case FI_ALLGATHER:
		return fi_allgather(ep, in, count, c->desc, out, c->result_desc, c->group,
				    c->datatype, c->flags, c->context);
	case FI_REDUCE_SCATTER:
		return fi_reduce_scatter(ep, in, count, c->desc, out, c->result_desc, c->group,
					 c->datatype, c->op, c->flags, c->context);
	case FI_REDUCE:
		return fi_reduce(ep, in, count, c->desc, out, c->result_desc, c->group, c->root,
				 c->datatype, c->op, c->flags, c->context);
	case FI_SCATTER:
		return fi_scatter(ep, in, count, c->desc, out, c->result_desc, c->group, c->root,
				  c->datatype, c->flags, c->context);
	default:
		return fi_gather(ep, in, count, c->desc, out, c->result_desc, c->group, c->root,
				 c->datatype, c->flags, c->context);
	}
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

/* Returns 1 if the call can be passed on as it is, 0 if it has been prepared, or an error. */
static int begin(struct hmem_ep *ep, struct hmem_post *post)
{
	const struct hmem_transfer *transfer = &post->transfer;
	struct hmem_scan scan;

	if (hmem_scan_lists(ep, transfer->lists, transfer->list_count, &scan) &&
	    !(post->flags & FI_TRIGGER))
		return 1;
	if (!transfer->lists[0].unit)
		return HMEM_REFUSE(FI_EINVAL, "the collective's datatype is unknown");
	return hmem_post_begin(ep, post, &scan);
}

static bool has_collectives(struct fid_ep *ep)
{
	return HMEM_INNER(ep).ep->collective != NULL;
}

static ssize_t run(struct fid_ep *fid, struct call call)
{
	struct hmem_ep *ep = hmem_ep(fid);
	const bool broadcast = call.coll == FI_BROADCAST;
	const struct hmem_list *input;
	const struct hmem_list *result;
	struct hmem_post post;
	int ret;

	if (!has_collectives(fid))
		return -FI_ENOSYS;
	hmem_post_init(&post, HMEM_COLLECTIVE, call.context, call.flags);
	input = hmem_post_add(&post, describe(ep, &call.input, &call.desc, 1, call.datatype,
					      broadcast ? HMEM_FLOW_EITHER : HMEM_FLOW_OUT,
					      extents[call.coll].input));
	result =
		hmem_post_add(&post, describe(ep, &call.result, &call.result_desc, 1, call.datatype,
					      HMEM_FLOW_EITHER, extents[call.coll].result));
	ret = begin(ep, &post);
	if (ret)
		return ret < 0 ?
			       ret :
			       hmem_host_result(ep, HMEM_COLLECTIVE, call.input.count * input->unit,
						call_provider(ep->object.inner.ep, &call));
	call.input.addr = input->iov->iov_base;
	call.desc = hmem_first_desc(input);
	call.result.addr = result->iov->iov_base;
	call.result_desc = hmem_first_desc(result);
	call.flags = post.flags;
	call.context = post.transfer.context;
	return hmem_post_end(ep, &post, call_provider(ep->object.inner.ep, &call));
}

static ssize_t coll_broadcast(struct fid_ep *ep, void *buf, size_t count, void *desc,
			      fi_addr_t group, fi_addr_t root, enum fi_datatype datatype,
			      uint64_t flags, void *context)
{
	return run(ep, (struct call){ FI_BROADCAST,
				      { buf, count },
				      desc,
				      { NULL, 0 },
				      NULL,
				      group,
				      root,
				      datatype,
				      FI_NOOP,
				      flags,
				      context });
}

static ssize_t coll_alltoall(struct fid_ep *ep, const void *buf, size_t count, void *desc,
			     void *result, void *result_desc, fi_addr_t group,
			     enum fi_datatype datatype, uint64_t flags, void *context)
{
	return run(ep, (struct call){ FI_ALLTOALL,
				      { (void *)buf, count },
				      desc,
				      { result, count },
				      result_desc,
				      group,
				      0,
				      datatype,
				      FI_NOOP,
				      flags,
				      context });
}

static ssize_t coll_allreduce(struct fid_ep *ep, const void *buf, size_t count, void *desc,
			      void *result, void *result_desc, fi_addr_t group,
			      enum fi_datatype datatype, enum fi_op op, uint64_t flags,
			      void *context)
{
	return run(ep, (struct call){ FI_ALLREDUCE,
				      { (void *)buf, count },
				      desc,
				      { result, count },
				      result_desc,
				      group,
				      0,
				      datatype,
				      op,
				      flags,
				      context });
}

static ssize_t coll_allgather(struct fid_ep *ep, const void *buf, size_t count, void *desc,
			      void *result, void *result_desc, fi_addr_t group,
			      enum fi_datatype datatype, uint64_t flags, void *context)
{
	return run(ep, (struct call){ FI_ALLGATHER,
				      { (void *)buf, count },
				      desc,
				      { result, count },
				      result_desc,
				      group,
				      0,
				      datatype,
				      FI_NOOP,
				      flags,
				      context });
}

static ssize_t coll_reduce_scatter(struct fid_ep *ep, const void *buf, size_t count, void *desc,
				   void *result, void *result_desc, fi_addr_t group,
				   enum fi_datatype datatype, enum fi_op op, uint64_t flags,
				   void *context)
{
	return run(ep, (struct call){ FI_REDUCE_SCATTER,
				      { (void *)buf, count },
				      desc,
				      { result, count },
				      result_desc,
				      group,
				      0,
				      datatype,
				      op,
				      flags,
				      context });
}

static ssize_t coll_reduce(struct fid_ep *ep, const void *buf, size_t count, void *desc,
			   void *result, void *result_desc, fi_addr_t group, fi_addr_t root,
			   enum fi_datatype datatype, enum fi_op op, uint64_t flags, void *context)
{
	return run(ep, (struct call){ FI_REDUCE,
				      { (void *)buf, count },
				      desc,
				      { result, count },
				      result_desc,
				      group,
				      root,
				      datatype,
				      op,
				      flags,
				      context });
}

static ssize_t coll_scatter(struct fid_ep *ep, const void *buf, size_t count, void *desc,
			    void *result, void *result_desc, fi_addr_t group, fi_addr_t root,
			    enum fi_datatype datatype, uint64_t flags, void *context)
{
	return run(ep, (struct call){ FI_SCATTER,
				      { (void *)buf, count },
				      desc,
				      { result, count },
				      result_desc,
				      group,
				      root,
				      datatype,
				      FI_NOOP,
				      flags,
				      context });
}

static ssize_t coll_gather(struct fid_ep *ep, const void *buf, size_t count, void *desc,
			   void *result, void *result_desc, fi_addr_t group, fi_addr_t root,
			   enum fi_datatype datatype, uint64_t flags, void *context)
{
	return run(ep, (struct call){ FI_GATHER,
				      { (void *)buf, count },
				      desc,
				      { result, count },
				      result_desc,
				      group,
				      root,
				      datatype,
				      FI_NOOP,
				      flags,
				      context });
}

/* The msg form states the length of each buffer. */
static ssize_t coll_msg(struct fid_ep *fid, const struct fi_msg_collective *msg,
			struct fi_ioc *results, void **result_desc, size_t result_count,
			uint64_t flags)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct fid_ep *inner = ep->object.inner.ep;
	struct fi_msg_collective copy = *msg;
	const struct hmem_list *input;
	const struct hmem_list *result;
	struct hmem_post post;
	int ret;

	if (!has_collectives(fid))
		return -FI_ENOSYS;
	hmem_post_init(&post, HMEM_COLLECTIVE, msg->context, flags);
	input = hmem_post_add(&post, describe(ep, msg->msg_iov, msg->desc, msg->iov_count,
					      msg->datatype, HMEM_FLOW_EITHER, EXACT));
	result = hmem_post_add(&post, describe(ep, results, result_desc, result_count,
					       msg->datatype, HMEM_FLOW_EITHER, EXACT));
	ret = begin(ep, &post);
	if (ret)
		return ret < 0 ? ret :
				 inner->collective->msg(inner, msg, results, result_desc,
							result_count, flags);
	copy.msg_iov = (const void *)input->iov;
	copy.desc = input->desc;
	copy.context = post.transfer.context;
	return hmem_post_end(ep, &post,
			     inner->collective->msg(inner, &copy, (void *)result->iov, result->desc,
						    result_count, post.flags));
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
