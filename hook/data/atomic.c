/* SPDX-License-Identifier: BSD-2-Clause */
/* Atomics, which have up to three lists of buffers: operand, result and compare. */
#include "data/post.h"
#include "data/tables.h"
#include "hmem/compat.h"
#include "hmem/log.h"

_Static_assert(sizeof(struct fi_ioc) == sizeof(struct iovec) &&
		       offsetof(struct fi_ioc, count) == offsetof(struct iovec, iov_len),
	       "the engine handles arrays of struct fi_ioc as arrays of struct iovec");

enum {
	OPERAND,
	RESULT,
	COMPARE
};

struct atomic {
	struct hmem_ep *ep;
	struct hmem_post post;
	struct hmem_scan scan;
	enum fi_datatype datatype;
};

HMEM_INLINE void add(struct atomic *atomic, const struct fi_ioc *ioc, void **desc, size_t count,
		     enum hmem_flow flow)
{
	hmem_post_add(&atomic->post,
		      (struct hmem_list){ (const void *)ioc, desc, count,
					  hmem_datatype_size(atomic->datatype), flow, 0 });
}

/* Describes a call with its operand. Results and compare values are added after it. */
HMEM_INLINE void describe(struct atomic *atomic, struct fid_ep *ep, enum hmem_kind kind,
			  const struct fi_ioc *ioc, void **desc, size_t count,
			  enum fi_datatype datatype)
{
	atomic->ep = hmem_ep(ep);
	atomic->datatype = datatype;
	hmem_post_init(&atomic->post, kind, NULL, atomic->ep->op_flags[HMEM_TX]);
	add(atomic, ioc, desc, count, HMEM_FLOW_OUT);
}

HMEM_INLINE bool is_host(struct atomic *atomic, uint64_t flags)
{
	const struct hmem_transfer *transfer = &atomic->post.transfer;

	if (!(flags & FI_TRIGGER) && hmem_no_runtime() && !hmem_may_divert(atomic->ep))
		return true;
	return hmem_scan_lists(atomic->ep, transfer->lists, transfer->list_count, &atomic->scan) &&
	       !(flags & FI_TRIGGER);
}

static size_t elements(const struct hmem_list *list)
{
	return hmem_vector_bytes(list->iov, list->count);
}

static ssize_t host_result(const struct atomic *atomic, ssize_t ret)
{
	const struct hmem_transfer *transfer = &atomic->post.transfer;
	size_t bytes = 0;

	if (HMEM_LIKELY(!hmem_needs_attention(atomic->ep, transfer->kind)))
		return ret;
	for (size_t i = 0; i < transfer->list_count; i++)
		bytes += elements(&transfer->lists[i]) * transfer->lists[i].unit;
	return hmem_host_result(atomic->ep, transfer->kind, bytes, ret);
}

static struct fi_ioc *ioc_of(const struct hmem_list *list)
{
	return (void *)list->iov;
}

static ssize_t call_provider(struct fid_ep *ep, const struct hmem_post *post,
			     const struct fi_msg_atomic *msg)
{
	const struct hmem_list *result = &post->transfer.lists[RESULT];
	const struct hmem_list *compare = &post->transfer.lists[COMPARE];

	if (post->transfer.list_count > COMPARE)
		return fi_compare_atomicmsg(ep, msg, ioc_of(compare), compare->desc, compare->count,
					    ioc_of(result), result->desc, result->count,
					    post->flags);
	if (post->transfer.list_count > RESULT)
		return fi_fetch_atomicmsg(ep, msg, ioc_of(result), result->desc, result->count,
					  post->flags);
	if (!(post->flags & HMEM_INJECT_CALL))
		return fi_atomicmsg(ep, msg, post->flags);
	return fi_inject_atomic(ep, msg->msg_iov->addr, msg->msg_iov->count, msg->addr,
				msg->rma_iov->addr, msg->rma_iov->key, msg->datatype, msg->op);
}

static ssize_t post_msg(struct atomic *atomic, struct fi_msg_atomic msg)
{
	struct hmem_post *post = &atomic->post;
	const struct hmem_list *operand = &post->transfer.lists[OPERAND];
	int ret;

	if (!operand->unit)
		return HMEM_REFUSE(FI_EINVAL, "datatype %d is unknown", msg.datatype);
	post->transfer.context = msg.context;
	ret = hmem_post_begin(atomic->ep, post, &atomic->scan);
	if (ret)
		return ret;
	msg.msg_iov = ioc_of(operand);
	msg.desc = operand->desc;
	msg.context = post->transfer.context;
	return hmem_post_end(atomic->ep, post,
			     call_provider(atomic->ep->object.inner.ep, post, &msg));
}

/* For all but the msg forms, where the target is as long as the operand. */
static ssize_t post_at(struct atomic *atomic, fi_addr_t peer, uint64_t addr, uint64_t key,
		       enum fi_op op, void *context)
{
	const struct hmem_transfer *transfer = &atomic->post.transfer;
	const bool reads_only = op == FI_ATOMIC_READ && transfer->list_count > RESULT;
	const struct fi_rma_ioc remote = {
		addr, elements(&transfer->lists[reads_only ? RESULT : OPERAND]), key
	};

	return post_msg(atomic, (struct fi_msg_atomic){ .iov_count = transfer->lists[OPERAND].count,
							.addr = peer,
							.rma_iov = &remote,
							.rma_iov_count = 1,
							.datatype = atomic->datatype,
							.op = op,
							.context = context });
}

static ssize_t post_with_flags(struct atomic *atomic, const struct fi_msg_atomic *msg,
			       uint64_t flags)
{
	atomic->post.flags = flags & ~HMEM_INJECT_CALL;
	return post_msg(atomic, *msg);
}

static ssize_t atomic_write(struct fid_ep *ep, const void *buf, size_t count, void *desc,
			    fi_addr_t dest, uint64_t addr, uint64_t key, enum fi_datatype datatype,
			    enum fi_op op, void *context)
{
	const struct fi_ioc operand = { (void *)buf, count };
	struct atomic atomic;

	describe(&atomic, ep, HMEM_WRITE, &operand, &desc, 1, datatype);
	if (is_host(&atomic, 0))
		return host_result(&atomic, fi_atomic(HMEM_INNER(ep).ep, buf, count, desc, dest,
						      addr, key, datatype, op, context));
	return post_at(&atomic, dest, addr, key, op, context);
}

static ssize_t atomic_writev(struct fid_ep *ep, const struct fi_ioc *iov, void **desc, size_t count,
			     fi_addr_t dest, uint64_t addr, uint64_t key, enum fi_datatype datatype,
			     enum fi_op op, void *context)
{
	struct atomic atomic;

	describe(&atomic, ep, HMEM_WRITE, iov, desc, count, datatype);
	if (is_host(&atomic, 0))
		return host_result(&atomic, fi_atomicv(HMEM_INNER(ep).ep, iov, desc, count, dest,
						       addr, key, datatype, op, context));
	return post_at(&atomic, dest, addr, key, op, context);
}

static ssize_t atomic_writemsg(struct fid_ep *ep, const struct fi_msg_atomic *msg, uint64_t flags)
{
	struct atomic atomic;

	describe(&atomic, ep, HMEM_WRITE, msg->msg_iov, msg->desc, msg->iov_count, msg->datatype);
	if (is_host(&atomic, flags))
		return host_result(&atomic, fi_atomicmsg(HMEM_INNER(ep).ep, msg,
							 hmem_host_flags(atomic.ep, flags)));
	return post_with_flags(&atomic, msg, flags);
}

static ssize_t atomic_inject(struct fid_ep *ep, const void *buf, size_t count, fi_addr_t dest,
			     uint64_t addr, uint64_t key, enum fi_datatype datatype, enum fi_op op)
{
	const struct fi_ioc operand = { (void *)buf, count };
	struct atomic atomic;

	describe(&atomic, ep, HMEM_WRITE, &operand, NULL, 1, datatype);
	if (is_host(&atomic, 0))
		return host_result(&atomic, fi_inject_atomic(HMEM_INNER(ep).ep, buf, count, dest,
							     addr, key, datatype, op));
	atomic.post.flags = HMEM_INJECT_CALL;
	return post_at(&atomic, dest, addr, key, op, NULL);
}

static ssize_t atomic_fetch(struct fid_ep *ep, const void *buf, size_t count, void *desc,
			    void *result, void *result_desc, fi_addr_t dest, uint64_t addr,
			    uint64_t key, enum fi_datatype datatype, enum fi_op op, void *context)
{
	const struct fi_ioc buffers[] = { { (void *)buf, count }, { result, count } };
	struct atomic atomic;

	describe(&atomic, ep, HMEM_READ, &buffers[OPERAND], &desc, 1, datatype);
	add(&atomic, &buffers[RESULT], &result_desc, 1, HMEM_FLOW_IN);
	if (is_host(&atomic, 0))
		return host_result(&atomic, fi_fetch_atomic(HMEM_INNER(ep).ep, buf, count, desc,
							    result, result_desc, dest, addr, key,
							    datatype, op, context));
	return post_at(&atomic, dest, addr, key, op, context);
}

static ssize_t atomic_fetchv(struct fid_ep *ep, const struct fi_ioc *iov, void **desc, size_t count,
			     struct fi_ioc *results, void **result_desc, size_t result_count,
			     fi_addr_t dest, uint64_t addr, uint64_t key, enum fi_datatype datatype,
			     enum fi_op op, void *context)
{
	struct atomic atomic;

	describe(&atomic, ep, HMEM_READ, iov, desc, count, datatype);
	add(&atomic, results, result_desc, result_count, HMEM_FLOW_IN);
	if (is_host(&atomic, 0))
		return host_result(&atomic,
				   fi_fetch_atomicv(HMEM_INNER(ep).ep, iov, desc, count, results,
						    result_desc, result_count, dest, addr, key,
						    datatype, op, context));
	return post_at(&atomic, dest, addr, key, op, context);
}

static ssize_t atomic_fetchmsg(struct fid_ep *ep, const struct fi_msg_atomic *msg,
			       struct fi_ioc *results, void **result_desc, size_t result_count,
			       uint64_t flags)
{
	struct atomic atomic;

	describe(&atomic, ep, HMEM_READ, msg->msg_iov, msg->desc, msg->iov_count, msg->datatype);
	add(&atomic, results, result_desc, result_count, HMEM_FLOW_IN);
	if (is_host(&atomic, flags))
		return host_result(&atomic, fi_fetch_atomicmsg(HMEM_INNER(ep).ep, msg, results,
							       result_desc, result_count,
							       hmem_host_flags(atomic.ep, flags)));
	return post_with_flags(&atomic, msg, flags);
}

static ssize_t atomic_compare(struct fid_ep *ep, const void *buf, size_t count, void *desc,
			      const void *compare, void *compare_desc, void *result,
			      void *result_desc, fi_addr_t dest, uint64_t addr, uint64_t key,
			      enum fi_datatype datatype, enum fi_op op, void *context)
{
	const struct fi_ioc buffers[] = { { (void *)buf, count },
					  { result, count },
					  { (void *)compare, count } };
	struct atomic atomic;

	describe(&atomic, ep, HMEM_READ, &buffers[OPERAND], &desc, 1, datatype);
	add(&atomic, &buffers[RESULT], &result_desc, 1, HMEM_FLOW_IN);
	add(&atomic, &buffers[COMPARE], &compare_desc, 1, HMEM_FLOW_OUT);
	if (is_host(&atomic, 0))
		return host_result(&atomic,
				   fi_compare_atomic(HMEM_INNER(ep).ep, buf, count, desc, compare,
						     compare_desc, result, result_desc, dest, addr,
						     key, datatype, op, context));
	return post_at(&atomic, dest, addr, key, op, context);
}

static ssize_t atomic_comparev(struct fid_ep *ep, const struct fi_ioc *iov, void **desc,
			       size_t count, const struct fi_ioc *compares, void **compare_desc,
			       size_t compare_count, struct fi_ioc *results, void **result_desc,
			       size_t result_count, fi_addr_t dest, uint64_t addr, uint64_t key,
			       enum fi_datatype datatype, enum fi_op op, void *context)
{
	struct atomic atomic;

	describe(&atomic, ep, HMEM_READ, iov, desc, count, datatype);
	add(&atomic, results, result_desc, result_count, HMEM_FLOW_IN);
	add(&atomic, compares, compare_desc, compare_count, HMEM_FLOW_OUT);
	if (is_host(&atomic, 0))
		return host_result(&atomic,
				   fi_compare_atomicv(HMEM_INNER(ep).ep, iov, desc, count, compares,
						      compare_desc, compare_count, results,
						      result_desc, result_count, dest, addr, key,
						      datatype, op, context));
	return post_at(&atomic, dest, addr, key, op, context);
}

static ssize_t atomic_comparemsg(struct fid_ep *ep, const struct fi_msg_atomic *msg,
				 const struct fi_ioc *compares, void **compare_desc,
				 size_t compare_count, struct fi_ioc *results, void **result_desc,
				 size_t result_count, uint64_t flags)
{
	struct atomic atomic;

	describe(&atomic, ep, HMEM_READ, msg->msg_iov, msg->desc, msg->iov_count, msg->datatype);
	add(&atomic, results, result_desc, result_count, HMEM_FLOW_IN);
	add(&atomic, compares, compare_desc, compare_count, HMEM_FLOW_OUT);
	if (is_host(&atomic, flags))
		return host_result(&atomic,
				   fi_compare_atomicmsg(HMEM_INNER(ep).ep, msg, compares,
							compare_desc, compare_count, results,
							result_desc, result_count,
							hmem_host_flags(atomic.ep, flags)));
	return post_with_flags(&atomic, msg, flags);
}

static int atomic_valid(struct fid_ep *ep, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	return fi_atomicvalid(HMEM_INNER(ep).ep, datatype, op, count);
}

static int fetch_valid(struct fid_ep *ep, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	return fi_fetch_atomicvalid(HMEM_INNER(ep).ep, datatype, op, count);
}

static int compare_valid(struct fid_ep *ep, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	return fi_compare_atomicvalid(HMEM_INNER(ep).ep, datatype, op, count);
}

struct fi_ops_atomic hmem_atomic_ops = {
	.size = sizeof(struct fi_ops_atomic),
	.write = atomic_write,
	.writev = atomic_writev,
	.writemsg = atomic_writemsg,
	.inject = atomic_inject,
	.readwrite = atomic_fetch,
	.readwritev = atomic_fetchv,
	.readwritemsg = atomic_fetchmsg,
	.compwrite = atomic_compare,
	.compwritev = atomic_comparev,
	.compwritemsg = atomic_comparemsg,
	.writevalid = atomic_valid,
	.readwritevalid = fetch_valid,
	.compwritevalid = compare_valid,
};
