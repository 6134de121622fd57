/* SPDX-License-Identifier: BSD-2-Clause */
/* Remote reads and writes. Only the local buffers are our concern. */
#include "data/chunks.h"
#include "data/post.h"
#include "data/tables.h"

HMEM_INLINE ssize_t call_provider(struct fid_ep *ep, enum hmem_kind kind,
				  const struct fi_msg_rma *msg, uint64_t flags)
{
	const struct fi_rma_iov *remote = msg->rma_iov;
	const struct iovec *iov = msg->msg_iov;

	if (kind == HMEM_READ)
		return fi_readmsg(ep, msg, flags);
	if (!(flags & HMEM_INJECT_CALL))
		return fi_writemsg(ep, msg, flags);
	if (flags & FI_REMOTE_CQ_DATA)
		return fi_inject_writedata(ep, iov->iov_base, iov->iov_len, msg->data, msg->addr,
					   remote->addr, remote->key);
	return fi_inject_write(ep, iov->iov_base, iov->iov_len, msg->addr, remote->addr,
			       remote->key);
}

static HMEM_OUT_OF_LINE ssize_t post_fully(struct hmem_ep *ep, enum hmem_kind kind,
					   struct fi_msg_rma *msg, uint64_t flags,
					   const struct hmem_scan *scan)
{
	const struct hmem_list *list;
	struct hmem_post post;
	int ret;

	if (HMEM_UNLIKELY(scan->found && scan->len > HMEM_UNCHUNKED_BYTES) &&
	    !(flags & (HMEM_INJECT_CALL | FI_TRIGGER)) && hmem_chunks_apply(ep, msg, flags))
		return hmem_chunks_start(ep, kind, msg, flags);
	hmem_post_init(&post, kind, msg->context, flags);
	list = hmem_post_vector(&post, msg->msg_iov, msg->desc, msg->iov_count);
	ret = hmem_post_begin(ep, &post, scan);
	if (ret)
		return ret;
	HMEM_REDIRECT(msg, list, post.transfer.context);
	return hmem_post_end(ep, &post, call_provider(ep->object.inner.ep, kind, msg, post.flags));
}

/* Changes `msg`. */
HMEM_INLINE ssize_t post_msg(struct hmem_ep *ep, enum hmem_kind kind, struct fi_msg_rma *msg,
			     uint64_t flags, const struct hmem_scan *scan)
{
	struct hmem_op *op =
		hmem_post_quickly(ep, kind, msg->iov_count, msg->desc, msg->context, flags, scan);

	if (!op)
		return post_fully(ep, kind, msg, flags, scan);
	HMEM_REDIRECT(msg, op, op);
	return hmem_quick_result(op, scan, call_provider(ep->object.inner.ep, kind, msg, flags));
}

static HMEM_OUT_OF_LINE ssize_t post_copy(struct hmem_ep *ep, enum hmem_kind kind,
					  struct fi_msg_rma msg, uint64_t flags,
					  const struct hmem_scan *scan)
{
	return post_msg(ep, kind, &msg, flags & ~HMEM_INJECT_CALL, scan);
}

static HMEM_OUT_OF_LINE ssize_t post_vector(struct hmem_ep *ep, enum hmem_kind kind,
					    const struct iovec *iov, void **desc, size_t count,
					    const struct hmem_rma_target *target, void *context,
					    uint64_t flags, const struct hmem_scan *scan)
{
	const struct fi_rma_iov remote = { target->addr, hmem_vector_bytes(iov, count),
					   target->key };

	return post_msg(ep, kind,
			&(struct fi_msg_rma){ iov, desc, count, target->peer, &remote, 1, context,
					      target->data },
			flags, scan);
}

static ssize_t post_buffer(struct hmem_ep *ep, enum hmem_kind kind, void *desc,
			   const struct hmem_rma_target *target, void *context, uint64_t flags,
			   const struct hmem_scan *scan)
{
	const struct iovec iov = { (void *)scan->addr, scan->len };

	return post_vector(ep, kind, &iov, &desc, 1, target, context, flags, scan);
}

static ssize_t rma_read(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t src,
			uint64_t addr, uint64_t key, void *context)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_buffer_is_host(ep, buf, len, &scan))
		return hmem_host_result(
			ep, HMEM_READ, len,
			fi_read(ep->object.inner.ep, buf, len, desc, src, addr, key, context));
	return post_buffer(ep, HMEM_READ, desc, &(struct hmem_rma_target){ src, addr, key, 0 },
			   context, ep->op_flags[HMEM_TX], &scan);
}

static ssize_t rma_readv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t src, uint64_t addr, uint64_t key, void *context)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_vector_is_host(ep, iov, count, &scan))
		return hmem_host_vector_result(
			ep, HMEM_READ, iov, count,
			fi_readv(ep->object.inner.ep, iov, desc, count, src, addr, key, context));
	return post_vector(ep, HMEM_READ, iov, desc, count,
			   &(struct hmem_rma_target){ src, addr, key, 0 }, context,
			   ep->op_flags[HMEM_TX], &scan);
}

static ssize_t rma_readmsg(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_msg_is_host(ep, msg->msg_iov, msg->iov_count, flags, &scan))
		return hmem_host_vector_result(
			ep, HMEM_READ, msg->msg_iov, msg->iov_count,
			fi_readmsg(ep->object.inner.ep, msg, hmem_host_flags(ep, flags)));
	return post_copy(ep, HMEM_READ, *msg, flags, &scan);
}

static ssize_t rma_write(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			 fi_addr_t dest, uint64_t addr, uint64_t key, void *context)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_buffer_is_host(ep, buf, len, &scan))
		return hmem_host_result(
			ep, HMEM_WRITE, len,
			fi_write(ep->object.inner.ep, buf, len, desc, dest, addr, key, context));
	return post_buffer(ep, HMEM_WRITE, desc, &(struct hmem_rma_target){ dest, addr, key, 0 },
			   context, ep->op_flags[HMEM_TX], &scan);
}

static ssize_t rma_writev(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			  fi_addr_t dest, uint64_t addr, uint64_t key, void *context)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_vector_is_host(ep, iov, count, &scan))
		return hmem_host_vector_result(
			ep, HMEM_WRITE, iov, count,
			fi_writev(ep->object.inner.ep, iov, desc, count, dest, addr, key, context));
	return post_vector(ep, HMEM_WRITE, iov, desc, count,
			   &(struct hmem_rma_target){ dest, addr, key, 0 }, context,
			   ep->op_flags[HMEM_TX], &scan);
}

static ssize_t rma_writemsg(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_msg_is_host(ep, msg->msg_iov, msg->iov_count, flags, &scan))
		return hmem_host_vector_result(
			ep, HMEM_WRITE, msg->msg_iov, msg->iov_count,
			fi_writemsg(ep->object.inner.ep, msg, hmem_host_flags(ep, flags)));
	return post_copy(ep, HMEM_WRITE, *msg, flags, &scan);
}

static ssize_t rma_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t dest,
			  uint64_t addr, uint64_t key)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_buffer_is_host(ep, buf, len, &scan))
		return hmem_host_result(
			ep, HMEM_WRITE, len,
			fi_inject_write(ep->object.inner.ep, buf, len, dest, addr, key));
	return post_buffer(ep, HMEM_WRITE, NULL, &(struct hmem_rma_target){ dest, addr, key, 0 },
			   NULL, HMEM_INJECT_CALL, &scan);
}

static ssize_t rma_writedata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			     uint64_t data, fi_addr_t dest, uint64_t addr, uint64_t key,
			     void *context)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_buffer_is_host(ep, buf, len, &scan))
		return hmem_host_result(ep, HMEM_WRITE, len,
					fi_writedata(ep->object.inner.ep, buf, len, desc, data,
						     dest, addr, key, context));
	return post_buffer(ep, HMEM_WRITE, desc, &(struct hmem_rma_target){ dest, addr, key, data },
			   context, ep->op_flags[HMEM_TX] | FI_REMOTE_CQ_DATA, &scan);
}

static ssize_t rma_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
			      fi_addr_t dest, uint64_t addr, uint64_t key)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_buffer_is_host(ep, buf, len, &scan))
		return hmem_host_result(
			ep, HMEM_WRITE, len,
			fi_inject_writedata(ep->object.inner.ep, buf, len, data, dest, addr, key));
	return post_buffer(ep, HMEM_WRITE, NULL, &(struct hmem_rma_target){ dest, addr, key, data },
			   NULL, HMEM_INJECT_CALL | FI_REMOTE_CQ_DATA, &scan);
}

struct fi_ops_rma hmem_rma_ops = {
	.size = sizeof(struct fi_ops_rma),
	.read = rma_read,
	.readv = rma_readv,
	.readmsg = rma_readmsg,
	.write = rma_write,
	.writev = rma_writev,
	.writemsg = rma_writemsg,
	.inject = rma_inject,
	.writedata = rma_writedata,
	.injectdata = rma_injectdata,
};
