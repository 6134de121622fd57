/* SPDX-License-Identifier: BSD-2-Clause */
/* Untagged messages. */
#include "data/scan.h"
#include "data/tables.h"

static ssize_t call_msg_form(struct fid_ep *ep, const struct hmem_xfer *xfer)
{
	const struct hmem_list *list = xfer->lists;
	const struct fi_msg msg = { list->iov,	list->desc,    list->count,
				    xfer->addr, xfer->context, xfer->data };

	return (xfer->kind == HMEM_RECV ? fi_recvmsg : fi_sendmsg)(ep, &msg, xfer->flags);
}

static ssize_t call_recv(struct fid_ep *ep, const struct hmem_xfer *xfer)
{
	const struct hmem_list *list = xfer->lists;

	if (xfer->form == HMEM_FORM_BUFFER)
		return fi_recv(ep, list->iov->iov_base, list->iov->iov_len, hmem_first_desc(list),
			       xfer->addr, xfer->context);
	if (xfer->form == HMEM_FORM_VECTOR)
		return fi_recvv(ep, list->iov, list->desc, list->count, xfer->addr, xfer->context);
	return call_msg_form(ep, xfer);
}

static ssize_t call_send(struct fid_ep *ep, const struct hmem_xfer *xfer)
{
	const struct hmem_list *list = xfer->lists;
	const struct iovec *iov = list->iov;

	switch (xfer->form) {
	case HMEM_FORM_BUFFER:
		return fi_send(ep, iov->iov_base, iov->iov_len, hmem_first_desc(list), xfer->addr,
			       xfer->context);
	case HMEM_FORM_VECTOR:
		return fi_sendv(ep, iov, list->desc, list->count, xfer->addr, xfer->context);
	case HMEM_FORM_DATA:
		return fi_senddata(ep, iov->iov_base, iov->iov_len, hmem_first_desc(list),
				   xfer->data, xfer->addr, xfer->context);
	case HMEM_FORM_INJECT:
		return fi_inject(ep, iov->iov_base, iov->iov_len, xfer->addr);
	case HMEM_FORM_INJECT_DATA:
		return fi_injectdata(ep, iov->iov_base, iov->iov_len, xfer->data, xfer->addr);
	default:
		return call_msg_form(ep, xfer);
	}
}

/* This is a macro because a function would build the structure and then copy it, which is slow. */
#define XFER(kind_, form_, addr_, context_, data_) \
	((struct hmem_xfer){ .call = (kind_) == HMEM_RECV ? call_recv : call_send, \
			     .family = FI_MSG, \
			     .kind = (kind_), \
			     .form = (form_), \
			     .context = (context_), \
			     .addr = (addr_), \
			     .data = (data_) })

HMEM_INLINE ssize_t post_msg(struct hmem_ep *ep, enum hmem_kind kind, enum hmem_form form,
			     const struct fi_msg *msg, uint64_t flags, const struct hmem_scan *scan)
{
	struct hmem_list list = hmem_byte_list(kind, msg->msg_iov, msg->desc, msg->iov_count);
	struct hmem_xfer *xfer = &XFER(kind, form, msg->addr, msg->context, msg->data);

	xfer->flags = flags;
	xfer->lists = &list;
	xfer->list_count = 1;
	return hmem_post(ep, xfer, scan);
}

static HMEM_OUT_OF_LINE ssize_t post_vector(struct hmem_ep *ep, enum hmem_kind kind,
					    const struct fi_msg *msg, const struct hmem_scan *scan)
{
	return post_msg(ep, kind, HMEM_FORM_VECTOR, msg,
			hmem_implied_flags(ep, kind, HMEM_FORM_VECTOR), scan);
}

static ssize_t msg_recv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t src,
			void *context)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_buffer_passes(ep, HMEM_RECV, buf, len, &scan))
		return fi_recv(ep->object.inner.ep, buf, len, desc, src, context);
	return hmem_post_buffer(ep, &XFER(HMEM_RECV, HMEM_FORM_BUFFER, src, context, 0), desc,
				&scan);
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
	return post_vector(ep, HMEM_RECV, &(struct fi_msg){ iov, desc, count, src, context, 0 },
			   &scan);
}

HMEM_INLINE ssize_t any_msg(struct hmem_ep *ep, enum hmem_kind kind, const struct fi_msg *msg,
			    uint64_t flags)
{
	struct hmem_scan scan;
	struct fi_msg copy;

	if (!hmem_msg_is_host(ep, msg->msg_iov, msg->iov_count, flags, &scan)) {
		if (kind != HMEM_RECV || !(flags & HMEM_MOVES_NO_DATA) || !scan.found)
			return post_msg(ep, kind, HMEM_FORM_MSG, msg, flags & ~HMEM_INJECT_CALL,
					&scan);
		copy = *msg;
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

	if (hmem_buffer_passes(ep, HMEM_SEND, buf, len, &scan))
		return fi_send(ep->object.inner.ep, buf, len, desc, dest, context);
	return hmem_post_buffer(ep, &XFER(HMEM_SEND, HMEM_FORM_BUFFER, dest, context, 0), desc,
				&scan);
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
	return post_vector(ep, HMEM_SEND, &(struct fi_msg){ iov, desc, count, dest, context, 0 },
			   &scan);
}

static ssize_t msg_sendmsg(struct fid_ep *ep, const struct fi_msg *msg, uint64_t flags)
{
	return any_msg(hmem_ep(ep), HMEM_SEND, msg, flags);
}

static ssize_t msg_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t dest)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_buffer_passes(ep, HMEM_SEND, buf, len, &scan))
		return fi_inject(ep->object.inner.ep, buf, len, dest);
	return hmem_post_buffer(ep, &XFER(HMEM_SEND, HMEM_FORM_INJECT, dest, NULL, 0), NULL, &scan);
}

static ssize_t msg_senddata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			    uint64_t data, fi_addr_t dest, void *context)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_buffer_passes(ep, HMEM_SEND, buf, len, &scan))
		return fi_senddata(ep->object.inner.ep, buf, len, desc, data, dest, context);
	return hmem_post_buffer(ep, &XFER(HMEM_SEND, HMEM_FORM_DATA, dest, context, data), desc,
				&scan);
}

static ssize_t msg_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
			      fi_addr_t dest)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_buffer_passes(ep, HMEM_SEND, buf, len, &scan))
		return fi_injectdata(ep->object.inner.ep, buf, len, data, dest);
	return hmem_post_buffer(ep, &XFER(HMEM_SEND, HMEM_FORM_INJECT_DATA, dest, NULL, data), NULL,
				&scan);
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
