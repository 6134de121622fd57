/* SPDX-License-Identifier: BSD-2-Clause */
/* Atomics, which have up to three lists of buffers: operand, result and compare. */
#include "data/scan.h"
#include "data/tables.h"
#include "hmem/compat.h"

_Static_assert(sizeof(struct fi_ioc) == sizeof(struct iovec) &&
		       offsetof(struct fi_ioc, count) == offsetof(struct iovec, iov_len),
	       "arrays of struct fi_ioc are handled as arrays of struct iovec");

enum {
	OPERAND,
	RESULT,
	COMPARE
};

_Static_assert(sizeof(struct fi_rma_ioc) == sizeof(struct fi_rma_iov) &&
		       offsetof(struct fi_rma_ioc, key) == offsetof(struct fi_rma_iov, key),
	       "arrays of struct fi_rma_ioc are handled as arrays of struct fi_rma_iov");

struct atomic {
	struct hmem_ep *ep;
	enum hmem_kind kind;
	enum fi_datatype datatype;
	size_t list_count;
	struct hmem_list lists[HMEM_MAX_LISTS];
	struct hmem_scan scan;
};

HMEM_INLINE void add(struct atomic *atomic, const struct fi_ioc *ioc, void **desc, size_t count,
		     enum hmem_flow flow)
{
	atomic->lists[atomic->list_count++] = (struct hmem_list){
		(const void *)ioc, desc, count, hmem_datatype_size(atomic->datatype), flow, 0
	};
}

/* Describes a call with its operand. Results and compare values are added after it. */
HMEM_INLINE void describe(struct atomic *atomic, struct fid_ep *ep, enum hmem_kind kind,
			  const struct fi_ioc *ioc, void **desc, size_t count,
			  enum fi_datatype datatype)
{
	atomic->ep = hmem_ep(ep);
	atomic->kind = kind;
	atomic->datatype = datatype;
	atomic->list_count = 0;
	add(atomic, ioc, desc, count, HMEM_FLOW_OUT);
}

HMEM_INLINE bool is_host(struct atomic *atomic, uint64_t flags)
{
	/* hook/peer refuses atomics on served regions. */
	const bool must_post = flags & HMEM_SLOW_PATH_FLAGS || atomic->ep->core->peer;

	if (!must_post && hmem_no_runtime() && !hmem_has_slow_path(atomic->ep))
		return true;
	return hmem_scan_lists(atomic->ep, atomic->lists, atomic->list_count, &atomic->scan) &&
	       !must_post;
}

static size_t elements(const struct hmem_list *list)
{
	return hmem_vector_bytes(list->iov, list->count);
}

static HMEM_OUT_OF_LINE ssize_t host_result(const struct atomic *atomic, ssize_t ret)
{
	size_t bytes = 0;

	if (HMEM_LIKELY(!hmem_notes_host_ops(atomic->ep, atomic->kind)))
		return ret;
	for (size_t i = 0; i < atomic->list_count; i++)
		bytes += elements(&atomic->lists[i]) * atomic->lists[i].unit;
	return hmem_host_result(atomic->ep, atomic->kind, bytes, ret);
}

static struct fi_ioc *ioc_of(const struct hmem_list *list)
{
	return (void *)list->iov;
}

static struct fi_msg_atomic as_msg(const struct hmem_xfer *xfer)
{
	const struct hmem_list *operand = &xfer->lists[OPERAND];

	return (struct fi_msg_atomic){ .msg_iov = ioc_of(operand),
				       .desc = operand->desc,
				       .iov_count = operand->count,
				       .addr = xfer->addr,
				       .rma_iov = (const void *)xfer->rma_iov,
				       .rma_iov_count = xfer->rma_iov_count,
				       .datatype = xfer->datatype,
				       .op = xfer->op,
				       .context = xfer->context,
				       .data = xfer->data };
}

static ssize_t call_write(struct fid_ep *ep, const struct hmem_xfer *xfer)
{
	const struct fi_msg_atomic msg = as_msg(xfer);
	const struct fi_rma_iov *target = xfer->rma_iov;
	const struct fi_ioc *operand = msg.msg_iov;

	switch (xfer->form) {
	case HMEM_FORM_BUFFER:
		return fi_atomic(ep, operand->addr, operand->count, hmem_first_desc(xfer->lists),
				 msg.addr, target->addr, target->key, msg.datatype, msg.op,
				 msg.context);
	case HMEM_FORM_VECTOR:
		return fi_atomicv(ep, operand, msg.desc, msg.iov_count, msg.addr, target->addr,
				  target->key, msg.datatype, msg.op, msg.context);
	case HMEM_FORM_INJECT:
		return fi_inject_atomic(ep, operand->addr, operand->count, msg.addr, target->addr,
					target->key, msg.datatype, msg.op);
	default:
		return fi_atomicmsg(ep, &msg, xfer->flags);
	}
}

static ssize_t call_fetch(struct fid_ep *ep, const struct hmem_xfer *xfer)
{
	const struct hmem_list *result = &xfer->lists[RESULT];
	const struct fi_msg_atomic msg = as_msg(xfer);
	const struct fi_rma_iov *target = xfer->rma_iov;

	if (xfer->form == HMEM_FORM_BUFFER)
		return fi_fetch_atomic(ep, msg.msg_iov->addr, msg.msg_iov->count,
				       hmem_first_desc(xfer->lists), ioc_of(result)->addr,
				       hmem_first_desc(result), msg.addr, target->addr, target->key,
				       msg.datatype, msg.op, msg.context);
	if (xfer->form == HMEM_FORM_VECTOR)
		return fi_fetch_atomicv(ep, msg.msg_iov, msg.desc, msg.iov_count, ioc_of(result),
					result->desc, result->count, msg.addr, target->addr,
					target->key, msg.datatype, msg.op, msg.context);
	return fi_fetch_atomicmsg(ep, &msg, ioc_of(result), result->desc, result->count,
				  xfer->flags);
}

static ssize_t call_compare(struct fid_ep *ep, const struct hmem_xfer *xfer)
{
	const struct hmem_list *compare = &xfer->lists[COMPARE];
	const struct hmem_list *result = &xfer->lists[RESULT];
	const struct fi_msg_atomic msg = as_msg(xfer);
	const struct fi_rma_iov *target = xfer->rma_iov;

	if (xfer->form == HMEM_FORM_BUFFER)
		return fi_compare_atomic(ep, msg.msg_iov->addr, msg.msg_iov->count,
					 hmem_first_desc(xfer->lists), ioc_of(compare)->addr,
					 hmem_first_desc(compare), ioc_of(result)->addr,
					 hmem_first_desc(result), msg.addr, target->addr,
					 target->key, msg.datatype, msg.op, msg.context);
	if (xfer->form == HMEM_FORM_VECTOR)
		return fi_compare_atomicv(ep, msg.msg_iov, msg.desc, msg.iov_count, ioc_of(compare),
					  compare->desc, compare->count, ioc_of(result),
					  result->desc, result->count, msg.addr, target->addr,
					  target->key, msg.datatype, msg.op, msg.context);
	return fi_compare_atomicmsg(ep, &msg, ioc_of(compare), compare->desc, compare->count,
				    ioc_of(result), result->desc, result->count, xfer->flags);
}

/* Posts the call in `msg`, but takes the operand from `atomic`. */
static HMEM_OUT_OF_LINE ssize_t post_msg(struct atomic *atomic, enum hmem_form form,
					 const struct fi_msg_atomic *msg, uint64_t flags)
{
	static __typeof__(call_write) *const calls[] = { call_write, call_fetch, call_compare };
	struct hmem_xfer xfer = { .call = calls[atomic->list_count - 1],
				  .family = FI_ATOMIC,
				  .kind = atomic->kind,
				  .form = form,
				  .flags = flags,
				  .context = msg->context,
				  .addr = msg->addr,
				  .data = msg->data,
				  .lists = atomic->lists,
				  .list_count = atomic->list_count,
				  .rma_iov = (const void *)msg->rma_iov,
				  .rma_iov_count = msg->rma_iov_count,
				  .datatype = atomic->datatype,
				  .op = msg->op };

	return hmem_post(atomic->ep, &xfer, &atomic->scan);
}

/* Posts a call that is not a msg form, in which the target is as long as the operand. */
static HMEM_OUT_OF_LINE ssize_t post_at(struct atomic *atomic, enum hmem_form form, fi_addr_t peer,
					uint64_t addr, uint64_t key, enum fi_op op, void *context)
{
	const bool reads_only = op == FI_ATOMIC_READ && atomic->list_count > RESULT;
	const struct fi_rma_ioc remote = { addr,
					   elements(&atomic->lists[reads_only ? RESULT : OPERAND]),
					   key };
	const struct fi_msg_atomic msg = {
		.addr = peer, .rma_iov = &remote, .rma_iov_count = 1, .op = op, .context = context
	};

	return post_msg(atomic, form, &msg, hmem_implied_flags(atomic->ep, atomic->kind, form));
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
	return post_at(&atomic, HMEM_FORM_BUFFER, dest, addr, key, op, context);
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
	return post_at(&atomic, HMEM_FORM_VECTOR, dest, addr, key, op, context);
}

static ssize_t atomic_writemsg(struct fid_ep *ep, const struct fi_msg_atomic *msg, uint64_t flags)
{
	struct atomic atomic;

	describe(&atomic, ep, HMEM_WRITE, msg->msg_iov, msg->desc, msg->iov_count, msg->datatype);
	if (is_host(&atomic, flags))
		return host_result(&atomic, fi_atomicmsg(HMEM_INNER(ep).ep, msg,
							 hmem_host_flags(atomic.ep, flags)));
	return post_msg(&atomic, HMEM_FORM_MSG, msg, flags & ~HMEM_INJECT_CALL);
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
	return post_at(&atomic, HMEM_FORM_INJECT, dest, addr, key, op, NULL);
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
	return post_at(&atomic, HMEM_FORM_BUFFER, dest, addr, key, op, context);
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
	return post_at(&atomic, HMEM_FORM_VECTOR, dest, addr, key, op, context);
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
	return post_msg(&atomic, HMEM_FORM_MSG, msg, flags & ~HMEM_INJECT_CALL);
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
	return post_at(&atomic, HMEM_FORM_BUFFER, dest, addr, key, op, context);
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
	return post_at(&atomic, HMEM_FORM_VECTOR, dest, addr, key, op, context);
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
	return post_msg(&atomic, HMEM_FORM_MSG, msg, flags & ~HMEM_INJECT_CALL);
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
