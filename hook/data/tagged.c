/* SPDX-License-Identifier: BSD-2-Clause */
/* Tagged messages. */
#include "data/scan.h"
#include "data/tables.h"

static ssize_t call_msg_form(struct fid_ep *ep, const struct hmem_xfer *xfer)
{
	const struct hmem_list *list = xfer->lists;
	const struct fi_msg_tagged msg = { list->iov, list->desc,   list->count,   xfer->addr,
					   xfer->tag, xfer->ignore, xfer->context, xfer->data };

	return (xfer->kind == HMEM_RECV ? fi_trecvmsg : fi_tsendmsg)(ep, &msg, xfer->flags);
}

static ssize_t call_recv(struct fid_ep *ep, const struct hmem_xfer *xfer)
{
	const struct hmem_list *list = xfer->lists;

	if (xfer->form == HMEM_FORM_BUFFER)
		return fi_trecv(ep, list->iov->iov_base, list->iov->iov_len, hmem_first_desc(list),
				xfer->addr, xfer->tag, xfer->ignore, xfer->context);
	if (xfer->form == HMEM_FORM_VECTOR)
		return fi_trecvv(ep, list->iov, list->desc, list->count, xfer->addr, xfer->tag,
				 xfer->ignore, xfer->context);
	return call_msg_form(ep, xfer);
}

static ssize_t call_send(struct fid_ep *ep, const struct hmem_xfer *xfer)
{
	const struct hmem_list *list = xfer->lists;
	const struct iovec *iov = list->iov;

	switch (xfer->form) {
	case HMEM_FORM_BUFFER:
		return fi_tsend(ep, iov->iov_base, iov->iov_len, hmem_first_desc(list), xfer->addr,
				xfer->tag, xfer->context);
	case HMEM_FORM_VECTOR:
		return fi_tsendv(ep, iov, list->desc, list->count, xfer->addr, xfer->tag,
				 xfer->context);
	case HMEM_FORM_DATA:
		return fi_tsenddata(ep, iov->iov_base, iov->iov_len, hmem_first_desc(list),
				    xfer->data, xfer->addr, xfer->tag, xfer->context);
	case HMEM_FORM_INJECT:
		return fi_tinject(ep, iov->iov_base, iov->iov_len, xfer->addr, xfer->tag);
	case HMEM_FORM_INJECT_DATA:
		return fi_tinjectdata(ep, iov->iov_base, iov->iov_len, xfer->data, xfer->addr,
				      xfer->tag);
	default:
		return call_msg_form(ep, xfer);
	}
}

/* This is a macro because a function would build the structure and then copy it, which is slow. */
#define XFER(kind_, form_, addr_, tag_, ignore_, context_, data_) \
	((struct hmem_xfer){ .call = (kind_) == HMEM_RECV ? call_recv : call_send, \
			     .family = FI_TAGGED, \
			     .kind = (kind_), \
			     .form = (form_), \
			     .context = (context_), \
			     .addr = (addr_), \
			     .data = (data_), \
			     .tag = (tag_), \
			     .ignore = (ignore_) })

HMEM_INLINE ssize_t post_msg(struct hmem_ep *ep, enum hmem_kind kind, enum hmem_form form,
			     const struct fi_msg_tagged *msg, uint64_t flags,
			     const struct hmem_scan *scan)
{
	struct hmem_list list = hmem_byte_list(kind, msg->msg_iov, msg->desc, msg->iov_count);
	struct hmem_xfer *xfer =
		&XFER(kind, form, msg->addr, msg->tag, msg->ignore, msg->context, msg->data);

	xfer->flags = flags;
	xfer->lists = &list;
	xfer->list_count = 1;
	return hmem_post(ep, xfer, scan);
}

static HMEM_OUT_OF_LINE ssize_t post_vector(struct hmem_ep *ep, enum hmem_kind kind,
					    const struct fi_msg_tagged *msg,
					    const struct hmem_scan *scan)
{
	return post_msg(ep, kind, HMEM_FORM_VECTOR, msg,
			hmem_implied_flags(ep, kind, HMEM_FORM_VECTOR), scan);
}

static ssize_t tagged_recv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t src,
			   uint64_t tag, uint64_t ignore, void *context)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_buffer_passes(ep, HMEM_RECV, buf, len, &scan) && !hmem_may_rndv(ep, len))
		return fi_trecv(ep->object.inner.ep, buf, len, desc, src, tag, ignore, context);
	return hmem_post_buffer(
		ep, &XFER(HMEM_RECV, HMEM_FORM_BUFFER, src, tag, ignore, context, 0), desc, &scan);
}

HMEM_INLINE bool vector_may_rndv(const struct hmem_ep *ep, const struct iovec *iov, size_t count)
{
	return HMEM_UNLIKELY(ep->core->peer) && hmem_may_rndv(ep, hmem_vector_bytes(iov, count));
}

static ssize_t tagged_recvv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			    fi_addr_t src, uint64_t tag, uint64_t ignore, void *context)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_vector_passes(ep, iov, count, vector_may_rndv(ep, iov, count), &scan))
		return hmem_host_vector_result(ep, HMEM_RECV, iov, count,
					       fi_trecvv(ep->object.inner.ep, iov, desc, count, src,
							 tag, ignore, context));
	return post_vector(
		ep, HMEM_RECV,
		&(struct fi_msg_tagged){ iov, desc, count, src, tag, ignore, context, 0 }, &scan);
}

HMEM_INLINE ssize_t any_msg(struct hmem_ep *ep, enum hmem_kind kind,
			    const struct fi_msg_tagged *msg, uint64_t flags)
{
	const bool must_post =
		flags & HMEM_SLOW_PATH_FLAGS ||
		(kind == HMEM_RECV && vector_may_rndv(ep, msg->msg_iov, msg->iov_count));
	struct fi_msg_tagged copy;
	struct hmem_scan scan;

	if (!hmem_vector_passes(ep, msg->msg_iov, msg->iov_count, must_post, &scan)) {
		if (kind == HMEM_RECV && flags & HMEM_MOVES_NO_DATA && scan.found) {
			copy = *msg;
			copy.iov_count = 0;
			copy.msg_iov = &hmem_no_buffer;
			msg = &copy;
			scan.found = false;
		}
		return post_msg(ep, kind, HMEM_FORM_MSG, msg, flags & ~HMEM_INJECT_CALL, &scan);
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

	if (hmem_buffer_passes(ep, HMEM_SEND, buf, len, &scan))
		return fi_tsend(ep->object.inner.ep, buf, len, desc, dest, tag, context);
	return hmem_post_buffer(ep, &XFER(HMEM_SEND, HMEM_FORM_BUFFER, dest, tag, 0, context, 0),
				desc, &scan);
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
	return post_vector(ep, HMEM_SEND,
			   &(struct fi_msg_tagged){ iov, desc, count, dest, tag, 0, context, 0 },
			   &scan);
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

	if (hmem_buffer_passes(ep, HMEM_SEND, buf, len, &scan))
		return fi_tinject(ep->object.inner.ep, buf, len, dest, tag);
	return hmem_post_buffer(ep, &XFER(HMEM_SEND, HMEM_FORM_INJECT, dest, tag, 0, NULL, 0), NULL,
				&scan);
}

static ssize_t tagged_senddata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			       uint64_t data, fi_addr_t dest, uint64_t tag, void *context)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_buffer_passes(ep, HMEM_SEND, buf, len, &scan))
		return fi_tsenddata(ep->object.inner.ep, buf, len, desc, data, dest, tag, context);
	return hmem_post_buffer(ep, &XFER(HMEM_SEND, HMEM_FORM_DATA, dest, tag, 0, context, data),
				desc, &scan);
}

static ssize_t tagged_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
				 fi_addr_t dest, uint64_t tag)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_buffer_passes(ep, HMEM_SEND, buf, len, &scan))
		return fi_tinjectdata(ep->object.inner.ep, buf, len, data, dest, tag);
	return hmem_post_buffer(
		ep, &XFER(HMEM_SEND, HMEM_FORM_INJECT_DATA, dest, tag, 0, NULL, data), NULL, &scan);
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
