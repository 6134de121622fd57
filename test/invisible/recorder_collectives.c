/* SPDX-License-Identifier: BSD-2-Clause */
/* The recording provider's collective calls. */
#include "recorder.h"

/* The arguments that the calls share. */
#define GROUP ADDRESS(ep), NUMBER(group), NUMBER(flags), ADDRESS(context)
#define OPERAND ADDRESS(buf), NUMBER(count), ADDRESS(desc), NUMBER(datatype)
#define RESULT ADDRESS(result), ADDRESS(result_desc)

static ssize_t barrier(struct fid_ep *ep, fi_addr_t group, void *context)
{
	return RECORD("fi_barrier", ADDRESS(ep), NUMBER(group), ADDRESS(context));
}

static ssize_t barrier2(struct fid_ep *ep, fi_addr_t group, uint64_t flags, void *context)
{
	return RECORD("fi_barrier2", GROUP);
}

static ssize_t broadcast(struct fid_ep *ep, void *buf, size_t count, void *desc, fi_addr_t group,
			 fi_addr_t root, enum fi_datatype datatype, uint64_t flags, void *context)
{
	return RECORD("fi_broadcast", GROUP, OPERAND, NUMBER(root));
}

static ssize_t alltoall(struct fid_ep *ep, const void *buf, size_t count, void *desc, void *result,
			void *result_desc, fi_addr_t group, enum fi_datatype datatype,
			uint64_t flags, void *context)
{
	return RECORD("fi_alltoall", GROUP, OPERAND, RESULT);
}

static ssize_t allreduce(struct fid_ep *ep, const void *buf, size_t count, void *desc, void *result,
			 void *result_desc, fi_addr_t group, enum fi_datatype datatype,
			 enum fi_op op, uint64_t flags, void *context)
{
	return RECORD("fi_allreduce", GROUP, OPERAND, RESULT, NUMBER(op));
}

static ssize_t allgather(struct fid_ep *ep, const void *buf, size_t count, void *desc, void *result,
			 void *result_desc, fi_addr_t group, enum fi_datatype datatype,
			 uint64_t flags, void *context)
{
	return RECORD("fi_allgather", GROUP, OPERAND, RESULT);
}

static ssize_t reduce_scatter(struct fid_ep *ep, const void *buf, size_t count, void *desc,
			      void *result, void *result_desc, fi_addr_t group,
			      enum fi_datatype datatype, enum fi_op op, uint64_t flags,
			      void *context)
{
	return RECORD("fi_reduce_scatter", GROUP, OPERAND, RESULT, NUMBER(op));
}

static ssize_t reduce(struct fid_ep *ep, const void *buf, size_t count, void *desc, void *result,
		      void *result_desc, fi_addr_t group, fi_addr_t root, enum fi_datatype datatype,
		      enum fi_op op, uint64_t flags, void *context)
{
	return RECORD("fi_reduce", GROUP, OPERAND, RESULT, NUMBER(root), NUMBER(op));
}

static ssize_t scatter(struct fid_ep *ep, const void *buf, size_t count, void *desc, void *result,
		       void *result_desc, fi_addr_t group, fi_addr_t root,
		       enum fi_datatype datatype, uint64_t flags, void *context)
{
	return RECORD("fi_scatter", GROUP, OPERAND, RESULT, NUMBER(root));
}

static ssize_t gather(struct fid_ep *ep, const void *buf, size_t count, void *desc, void *result,
		      void *result_desc, fi_addr_t group, fi_addr_t root, enum fi_datatype datatype,
		      uint64_t flags, void *context)
{
	return RECORD("fi_gather", GROUP, OPERAND, RESULT, NUMBER(root));
}

static ssize_t collective_msg(struct fid_ep *ep, const struct fi_msg_collective *msg,
			      struct fi_ioc *result, void **result_desc, size_t result_count,
			      uint64_t flags)
{
	return RECORD("collective msg", ADDRESS(ep),
		      VECTOR(msg->msg_iov, msg->desc, msg->iov_count), NUMBER(msg->coll_addr),
		      NUMBER(msg->root_addr), NUMBER(msg->coll), NUMBER(msg->datatype),
		      NUMBER(msg->op), ADDRESS(msg->context),
		      VECTOR(result, result_desc, result_count), NUMBER(flags));
}

struct fi_ops_collective recorder_collective_ops = {
	.size = sizeof(recorder_collective_ops),
	.barrier = barrier,
	.broadcast = broadcast,
	.alltoall = alltoall,
	.allreduce = allreduce,
	.allgather = allgather,
	.reduce_scatter = reduce_scatter,
	.reduce = reduce,
	.scatter = scatter,
	.gather = gather,
	.msg = collective_msg,
	.barrier2 = barrier2,
};
