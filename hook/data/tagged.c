/* SPDX-License-Identifier: BSD-2-Clause */
/* Tagged messages. */
#include "data/post.h"
#include "data/tables.h"
#include "hmem/compat.h"

HMEM_INLINE ssize_t call_provider(struct fid_ep *ep, enum hmem_kind kind,
				  const struct fi_msg_tagged *msg, uint64_t flags)
{
	const struct iovec *iov = msg->msg_iov;

	if (kind == HMEM_RECV)
		return fi_trecvmsg(ep, msg, flags);
	if (!(flags & HMEM_INJECT_CALL))
		return fi_tsendmsg(ep, msg, flags);
	if (flags & FI_REMOTE_CQ_DATA)
		return fi_tinjectdata(ep, iov->iov_base, iov->iov_len, msg->data, msg->addr,
				      msg->tag);
	return fi_tinject(ep, iov->iov_base, iov->iov_len, msg->addr, msg->tag);
}

/* FI_MULTI_RECV among the default flags is meant for untagged receives, short of this capability.
 */
static bool has_multi_recv(const struct hmem_port *port)
{
	return port->domain->api_version >= FI_VERSION(2, 0) &&
	       port->profile.caps & HMEM_FI_TAGGED_MULTI_RECV;
}

static HMEM_OUT_OF_LINE ssize_t post_fully(struct hmem_ep *ep, enum hmem_kind kind,
					   struct fi_msg_tagged *msg, uint64_t flags,
					   const struct hmem_scan *scan)
{
	const struct hmem_list *list;
	struct hmem_post post;
	int ret;

	if (flags & FI_MULTI_RECV && !has_multi_recv(ep->port))
		flags &= ~FI_MULTI_RECV;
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
HMEM_INLINE ssize_t post_msg(struct hmem_ep *ep, enum hmem_kind kind, struct fi_msg_tagged *msg,
			     uint64_t flags, const struct hmem_scan *scan)
{
	struct hmem_op *op =
		hmem_post_quickly(ep, kind, msg->iov_count, msg->desc, msg->context, flags, scan);

	if (!op)
		return post_fully(ep, kind, msg, flags, scan);
	HMEM_REDIRECT(msg, op, op);
	return hmem_quick_result(op, scan, call_provider(ep->object.inner.ep, kind, msg, flags));
}

/* `msg` lacks only the buffer. */
static HMEM_OUT_OF_LINE ssize_t post_buffer(struct hmem_ep *ep, enum hmem_kind kind,
					    struct fi_msg_tagged msg, void *desc, uint64_t flags,
					    const struct hmem_scan *scan)
{
	const struct iovec iov = { (void *)scan->addr, scan->len };

	msg.msg_iov = &iov;
	msg.desc = &desc;
	msg.iov_count = 1;
	return post_msg(ep, kind, &msg, flags, scan);
}

static ssize_t tagged_recv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t src,
			   uint64_t tag, uint64_t ignore, void *context)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_buffer_is_host(ep, buf, len, &scan))
		return hmem_host_result(
			ep, HMEM_RECV, len,
			fi_trecv(ep->object.inner.ep, buf, len, desc, src, tag, ignore, context));
	return post_buffer(ep, HMEM_RECV,
			   (struct fi_msg_tagged){
				   .addr = src, .tag = tag, .ignore = ignore, .context = context },
			   desc, ep->op_flags[HMEM_RX], &scan);
}

static ssize_t tagged_recvv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			    fi_addr_t src, uint64_t tag, uint64_t ignore, void *context)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_vector_is_host(ep, iov, count, &scan))
		return hmem_host_vector_result(ep, HMEM_RECV, iov, count,
					       fi_trecvv(ep->object.inner.ep, iov, desc, count, src,
							 tag, ignore, context));
	return post_msg(ep, HMEM_RECV,
			&(struct fi_msg_tagged){ iov, desc, count, src, tag, ignore, context, 0 },
			ep->op_flags[HMEM_RX], &scan);
}

HMEM_INLINE ssize_t any_msg(struct hmem_ep *ep, enum hmem_kind kind,
			    const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct fi_msg_tagged copy;
	struct hmem_scan scan;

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
					       fi_trecvmsg(ep->object.inner.ep, msg, flags) :
					       fi_tsendmsg(ep->object.inner.ep, msg, flags));
}

static ssize_t tagged_recvmsg(struct fid_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	return any_msg(hmem_ep(ep), HMEM_RECV, msg, flags);
}

static ssize_t tagged_send(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			   fi_addr_t dest, uint64_t tag, void *context)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_buffer_is_host(ep, buf, len, &scan))
		return hmem_host_result(
			ep, HMEM_SEND, len,
			fi_tsend(ep->object.inner.ep, buf, len, desc, dest, tag, context));
	return post_buffer(ep, HMEM_SEND,
			   (struct fi_msg_tagged){ .addr = dest, .tag = tag, .context = context },
			   desc, ep->op_flags[HMEM_TX], &scan);
}

static ssize_t tagged_sendv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			    fi_addr_t dest, uint64_t tag, void *context)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_vector_is_host(ep, iov, count, &scan))
		return hmem_host_vector_result(
			ep, HMEM_SEND, iov, count,
			fi_tsendv(ep->object.inner.ep, iov, desc, count, dest, tag, context));
	return post_msg(ep, HMEM_SEND,
			&(struct fi_msg_tagged){ iov, desc, count, dest, tag, 0, context, 0 },
			ep->op_flags[HMEM_TX], &scan);
}

static ssize_t tagged_sendmsg(struct fid_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	return any_msg(hmem_ep(ep), HMEM_SEND, msg, flags);
}

static ssize_t tagged_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t dest,
			     uint64_t tag)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_buffer_is_host(ep, buf, len, &scan))
		return hmem_host_result(ep, HMEM_SEND, len,
					fi_tinject(ep->object.inner.ep, buf, len, dest, tag));
	return post_buffer(ep, HMEM_SEND, (struct fi_msg_tagged){ .addr = dest, .tag = tag }, NULL,
			   HMEM_INJECT_CALL, &scan);
}

static ssize_t tagged_senddata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			       uint64_t data, fi_addr_t dest, uint64_t tag, void *context)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_buffer_is_host(ep, buf, len, &scan))
		return hmem_host_result(ep, HMEM_SEND, len,
					fi_tsenddata(ep->object.inner.ep, buf, len, desc, data,
						     dest, tag, context));
	return post_buffer(ep, HMEM_SEND,
			   (struct fi_msg_tagged){
				   .addr = dest, .tag = tag, .context = context, .data = data },
			   desc, ep->op_flags[HMEM_TX] | FI_REMOTE_CQ_DATA, &scan);
}

static ssize_t tagged_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
				 fi_addr_t dest, uint64_t tag)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_buffer_is_host(ep, buf, len, &scan))
		return hmem_host_result(
			ep, HMEM_SEND, len,
			fi_tinjectdata(ep->object.inner.ep, buf, len, data, dest, tag));
	return post_buffer(ep, HMEM_SEND,
			   (struct fi_msg_tagged){ .addr = dest, .tag = tag, .data = data }, NULL,
			   HMEM_INJECT_CALL | FI_REMOTE_CQ_DATA, &scan);
}

struct fi_ops_tagged hmem_tagged_ops = {
	.size = sizeof(struct fi_ops_tagged),
	.recv = tagged_recv,
	.recvv = tagged_recvv,
	.recvmsg = tagged_recvmsg,
	.send = tagged_send,
	.sendv = tagged_sendv,
	.sendmsg = tagged_sendmsg,
	.inject = tagged_inject,
	.senddata = tagged_senddata,
	.injectdata = tagged_injectdata,
};
