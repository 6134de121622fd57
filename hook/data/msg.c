/* SPDX-License-Identifier: BSD-2-Clause */
/* Untagged messages. */
#include "data/post.h"
#include "data/tables.h"

HMEM_INLINE ssize_t call_provider(struct fid_ep *ep, enum hmem_kind kind, const struct fi_msg *msg,
				  uint64_t flags)
{
	const struct iovec *iov = msg->msg_iov;

	if (kind == HMEM_RECV)
		return fi_recvmsg(ep, msg, flags);
	if (!(flags & HMEM_INJECT_CALL))
		return fi_sendmsg(ep, msg, flags);
	if (flags & FI_REMOTE_CQ_DATA)
		return fi_injectdata(ep, iov->iov_base, iov->iov_len, msg->data, msg->addr);
	return fi_inject(ep, iov->iov_base, iov->iov_len, msg->addr);
}

static HMEM_OUT_OF_LINE ssize_t post_fully(struct hmem_ep *ep, enum hmem_kind kind,
					   struct fi_msg *msg, uint64_t flags,
					   const struct hmem_scan *scan)
{
	const struct hmem_list *list;
	struct hmem_post post;
	int ret;

	hmem_post_init(&post, kind, msg->context, flags);
	list = hmem_post_vector(&post, msg->msg_iov, msg->desc, msg->iov_count);
	post.transfer.prefix = ep->port->profile.prefix_size;
	ret = hmem_post_begin(ep, &post, scan);
	if (ret)
		return ret;
	HMEM_REDIRECT(msg, list, post.transfer.context);
	return hmem_post_end(ep, &post, call_provider(ep->object.inner.ep, kind, msg, post.flags));
}

/* Changes `msg`. */
HMEM_INLINE ssize_t post_msg(struct hmem_ep *ep, enum hmem_kind kind, struct fi_msg *msg,
			     uint64_t flags, const struct hmem_scan *scan)
{
	struct hmem_op *op =
		hmem_post_quickly(ep, kind, msg->iov_count, msg->desc, msg->context, flags, scan);

	if (!op)
		return post_fully(ep, kind, msg, flags, scan);
	HMEM_REDIRECT(msg, op, op);
	return hmem_quick_result(op, scan, call_provider(ep->object.inner.ep, kind, msg, flags));
}

static HMEM_OUT_OF_LINE ssize_t post_buffer(struct hmem_ep *ep, enum hmem_kind kind, void *desc,
					    fi_addr_t addr, void *context, uint64_t data,
					    uint64_t flags, const struct hmem_scan *scan)
{
	const struct iovec iov = { (void *)scan->addr, scan->len };

	return post_msg(ep, kind, &(struct fi_msg){ &iov, &desc, 1, addr, context, data }, flags,
			scan);
}

static ssize_t msg_recv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t src,
			void *context)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_buffer_is_host(ep, buf, len, &scan))
		return hmem_host_result(ep, HMEM_RECV, len,
					fi_recv(ep->object.inner.ep, buf, len, desc, src, context));
	return post_buffer(ep, HMEM_RECV, desc, src, context, 0, ep->op_flags[HMEM_RX], &scan);
}

static ssize_t msg_recvv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t src, void *context)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_vector_is_host(ep, iov, count, &scan))
		return hmem_host_vector_result(
			ep, HMEM_RECV, iov, count,
			fi_recvv(ep->object.inner.ep, iov, desc, count, src, context));
	return post_msg(ep, HMEM_RECV, &(struct fi_msg){ iov, desc, count, src, context, 0 },
			ep->op_flags[HMEM_RX], &scan);
}

HMEM_INLINE ssize_t any_msg(struct hmem_ep *ep, enum hmem_kind kind, const struct fi_msg *msg,
			    uint64_t flags)
{
	struct hmem_scan scan;
	struct fi_msg copy;

	if (!hmem_msg_is_host(ep, msg->msg_iov, msg->iov_count, flags, &scan)) {
		copy = *msg;
		if (kind != HMEM_RECV || !(flags & HMEM_MOVES_NO_DATA))
			return post_msg(ep, kind, &copy, flags & ~HMEM_INJECT_CALL, &scan);
		copy.iov_count = 0;
		copy.msg_iov = &hmem_no_buffer;
		msg = &copy;
	}
	flags = hmem_host_flags(ep, flags);
	return hmem_host_vector_result(ep, kind, msg->msg_iov, msg->iov_count,
				       kind == HMEM_RECV ?
					       fi_recvmsg(ep->object.inner.ep, msg, flags) :
					       fi_sendmsg(ep->object.inner.ep, msg, flags));
}

static ssize_t msg_recvmsg(struct fid_ep *ep, const struct fi_msg *msg, uint64_t flags)
{
	return any_msg(hmem_ep(ep), HMEM_RECV, msg, flags);
}

static ssize_t msg_send(struct fid_ep *fid, const void *buf, size_t len, void *desc, fi_addr_t dest,
			void *context)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_buffer_is_host(ep, buf, len, &scan))
		return hmem_host_result(
			ep, HMEM_SEND, len,
			fi_send(ep->object.inner.ep, buf, len, desc, dest, context));
	return post_buffer(ep, HMEM_SEND, desc, dest, context, 0, ep->op_flags[HMEM_TX], &scan);
}

static ssize_t msg_sendv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t dest, void *context)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_vector_is_host(ep, iov, count, &scan))
		return hmem_host_vector_result(
			ep, HMEM_SEND, iov, count,
			fi_sendv(ep->object.inner.ep, iov, desc, count, dest, context));
	return post_msg(ep, HMEM_SEND, &(struct fi_msg){ iov, desc, count, dest, context, 0 },
			ep->op_flags[HMEM_TX], &scan);
}

static ssize_t msg_sendmsg(struct fid_ep *ep, const struct fi_msg *msg, uint64_t flags)
{
	return any_msg(hmem_ep(ep), HMEM_SEND, msg, flags);
}

static ssize_t msg_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t dest)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_buffer_is_host(ep, buf, len, &scan))
		return hmem_host_result(ep, HMEM_SEND, len,
					fi_inject(ep->object.inner.ep, buf, len, dest));
	return post_buffer(ep, HMEM_SEND, NULL, dest, NULL, 0, HMEM_INJECT_CALL, &scan);
}

static ssize_t msg_senddata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			    uint64_t data, fi_addr_t dest, void *context)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_buffer_is_host(ep, buf, len, &scan))
		return hmem_host_result(
			ep, HMEM_SEND, len,
			fi_senddata(ep->object.inner.ep, buf, len, desc, data, dest, context));
	return post_buffer(ep, HMEM_SEND, desc, dest, context, data,
			   ep->op_flags[HMEM_TX] | FI_REMOTE_CQ_DATA, &scan);
}

static ssize_t msg_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
			      fi_addr_t dest)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_buffer_is_host(ep, buf, len, &scan))
		return hmem_host_result(ep, HMEM_SEND, len,
					fi_injectdata(ep->object.inner.ep, buf, len, data, dest));
	return post_buffer(ep, HMEM_SEND, NULL, dest, NULL, data,
			   HMEM_INJECT_CALL | FI_REMOTE_CQ_DATA, &scan);
}

struct fi_ops_msg hmem_msg_ops = {
	.size = sizeof(struct fi_ops_msg),
	.recv = msg_recv,
	.recvv = msg_recvv,
	.recvmsg = msg_recvmsg,
	.send = msg_send,
	.sendv = msg_sendv,
	.sendmsg = msg_sendmsg,
	.inject = msg_inject,
	.senddata = msg_senddata,
	.injectdata = msg_injectdata,
};
