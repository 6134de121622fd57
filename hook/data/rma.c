/* SPDX-License-Identifier: BSD-2-Clause */
/* Remote reads and writes. Only hook/peer cares about their targets. */
#include "data/scan.h"
#include "data/tables.h"

static struct fi_msg_rma as_msg(const struct hmem_xfer *xfer)
{
	const struct hmem_list *list = xfer->lists;

	return (struct fi_msg_rma){ list->iov,	   list->desc,		list->count,   xfer->addr,
				    xfer->rma_iov, xfer->rma_iov_count, xfer->context, xfer->data };
}

static ssize_t call_msg_form(struct fid_ep *ep, const struct hmem_xfer *xfer)
{
	const struct fi_msg_rma msg = as_msg(xfer);

	return (xfer->kind == HMEM_READ ? fi_readmsg : fi_writemsg)(ep, &msg, xfer->flags);
}

static ssize_t call_read(struct fid_ep *ep, const struct hmem_xfer *xfer)
{
	const struct fi_rma_iov *target = xfer->rma_iov;
	const struct hmem_list *list = xfer->lists;

	if (xfer->form == HMEM_FORM_BUFFER)
		return fi_read(ep, list->iov->iov_base, list->iov->iov_len, hmem_first_desc(list),
			       xfer->addr, target->addr, target->key, xfer->context);
	if (xfer->form == HMEM_FORM_VECTOR)
		return fi_readv(ep, list->iov, list->desc, list->count, xfer->addr, target->addr,
				target->key, xfer->context);
	return call_msg_form(ep, xfer);
}

static ssize_t call_write(struct fid_ep *ep, const struct hmem_xfer *xfer)
{
	const struct fi_rma_iov *target = xfer->rma_iov;
	const struct hmem_list *list = xfer->lists;
	const struct iovec *iov = list->iov;

	switch (xfer->form) {
	case HMEM_FORM_BUFFER:
		return fi_write(ep, iov->iov_base, iov->iov_len, hmem_first_desc(list), xfer->addr,
				target->addr, target->key, xfer->context);
	case HMEM_FORM_VECTOR:
		return fi_writev(ep, iov, list->desc, list->count, xfer->addr, target->addr,
				 target->key, xfer->context);
	case HMEM_FORM_DATA:
		return fi_writedata(ep, iov->iov_base, iov->iov_len, hmem_first_desc(list),
				    xfer->data, xfer->addr, target->addr, target->key,
				    xfer->context);
	case HMEM_FORM_INJECT:
		return fi_inject_write(ep, iov->iov_base, iov->iov_len, xfer->addr, target->addr,
				       target->key);
	case HMEM_FORM_INJECT_DATA:
		return fi_inject_writedata(ep, iov->iov_base, iov->iov_len, xfer->data, xfer->addr,
					   target->addr, target->key);
	default:
		return call_msg_form(ep, xfer);
	}
}

/* This is a macro because a function would build the structure and then copy it, which is slow. */
#define XFER(kind_, form_, addr_, targets, target_count, context_, data_) \
	((struct hmem_xfer){ .call = (kind_) == HMEM_READ ? call_read : call_write, \
			     .family = FI_RMA, \
			     .kind = (kind_), \
			     .form = (form_), \
			     .context = (context_), \
			     .addr = (addr_), \
			     .data = (data_), \
			     .rma_iov = (targets), \
			     .rma_iov_count = (target_count) })

static HMEM_OUT_OF_LINE ssize_t post_msg(struct hmem_ep *ep, enum hmem_kind kind,
					 enum hmem_form form, const struct fi_msg_rma *msg,
					 uint64_t flags, const struct hmem_scan *scan)
{
	struct hmem_list list = hmem_byte_list(kind, msg->msg_iov, msg->desc, msg->iov_count);
	struct hmem_xfer *xfer = &XFER(kind, form, msg->addr, msg->rma_iov, msg->rma_iov_count,
				       msg->context, msg->data);

	xfer->flags = flags;
	xfer->lists = &list;
	xfer->list_count = 1;
	return hmem_post(ep, xfer, scan);
}

static ssize_t post_vector(struct hmem_ep *ep, enum hmem_kind kind, enum hmem_form form,
			   const struct iovec *iov, void **desc, size_t count,
			   const struct hmem_rma_target *target, void *context,
			   const struct hmem_scan *scan)
{
	const struct fi_rma_iov remote = { target->addr, hmem_vector_bytes(iov, count),
					   target->key };

	return post_msg(ep, kind, form,
			&(struct fi_msg_rma){ iov, desc, count, target->peer, &remote, 1, context,
					      target->data },
			hmem_implied_flags(ep, kind, form), scan);
}

HMEM_INLINE bool msg_passes(const struct hmem_ep *ep, const struct fi_msg_rma *msg, uint64_t flags,
			    struct hmem_scan *scan)
{
	bool must_post = flags & HMEM_SLOW_PATH_FLAGS;

	for (size_t i = 0; ep->core->peer && msg->rma_iov && i < msg->rma_iov_count; i++)
		must_post |= hmem_may_be_served(ep, msg->rma_iov[i].key);
	return hmem_vector_passes(ep, msg->msg_iov, msg->iov_count, must_post, scan);
}

static ssize_t rma_read(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t src,
			uint64_t addr, uint64_t key, void *context)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct fi_rma_iov remote;
	struct hmem_scan scan;

	if (hmem_buffer_passes(ep, HMEM_READ, buf, len, &scan) && !hmem_may_be_served(ep, key))
		return fi_read(ep->object.inner.ep, buf, len, desc, src, addr, key, context);
	remote = (struct fi_rma_iov){ addr, len, key };
	return hmem_post_buffer(ep, &XFER(HMEM_READ, HMEM_FORM_BUFFER, src, &remote, 1, context, 0),
				desc, &scan);
}

static ssize_t rma_readv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t src, uint64_t addr, uint64_t key, void *context)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_vector_passes(ep, iov, count, hmem_may_be_served(ep, key), &scan))
		return hmem_host_vector_result(
			ep, HMEM_READ, iov, count,
			fi_readv(ep->object.inner.ep, iov, desc, count, src, addr, key, context));
	return post_vector(ep, HMEM_READ, HMEM_FORM_VECTOR, iov, desc, count,
			   &(struct hmem_rma_target){ src, addr, key, 0 }, context, &scan);
}

static ssize_t rma_readmsg(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (msg_passes(ep, msg, flags, &scan))
		return hmem_host_vector_result(
			ep, HMEM_READ, msg->msg_iov, msg->iov_count,
			fi_readmsg(ep->object.inner.ep, msg, hmem_host_flags(ep, flags)));
	return post_msg(ep, HMEM_READ, HMEM_FORM_MSG, msg, flags & ~HMEM_INJECT_CALL, &scan);
}

static ssize_t rma_write(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			 fi_addr_t dest, uint64_t addr, uint64_t key, void *context)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct fi_rma_iov remote;
	struct hmem_scan scan;

	if (hmem_buffer_passes(ep, HMEM_WRITE, buf, len, &scan) && !hmem_may_be_served(ep, key))
		return fi_write(ep->object.inner.ep, buf, len, desc, dest, addr, key, context);
	remote = (struct fi_rma_iov){ addr, len, key };
	return hmem_post_buffer(
		ep, &XFER(HMEM_WRITE, HMEM_FORM_BUFFER, dest, &remote, 1, context, 0), desc, &scan);
}

static ssize_t rma_writev(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			  fi_addr_t dest, uint64_t addr, uint64_t key, void *context)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (hmem_vector_passes(ep, iov, count, hmem_may_be_served(ep, key), &scan))
		return hmem_host_vector_result(
			ep, HMEM_WRITE, iov, count,
			fi_writev(ep->object.inner.ep, iov, desc, count, dest, addr, key, context));
	return post_vector(ep, HMEM_WRITE, HMEM_FORM_VECTOR, iov, desc, count,
			   &(struct hmem_rma_target){ dest, addr, key, 0 }, context, &scan);
}

static ssize_t rma_writemsg(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct hmem_scan scan;

	if (msg_passes(ep, msg, flags, &scan))
		return hmem_host_vector_result(
			ep, HMEM_WRITE, msg->msg_iov, msg->iov_count,
			fi_writemsg(ep->object.inner.ep, msg, hmem_host_flags(ep, flags)));
	return post_msg(ep, HMEM_WRITE, HMEM_FORM_MSG, msg, flags & ~HMEM_INJECT_CALL, &scan);
}

static ssize_t rma_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t dest,
			  uint64_t addr, uint64_t key)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct fi_rma_iov remote;
	struct hmem_scan scan;

	if (hmem_buffer_passes(ep, HMEM_WRITE, buf, len, &scan) && !hmem_may_be_served(ep, key))
		return fi_inject_write(ep->object.inner.ep, buf, len, dest, addr, key);
	remote = (struct fi_rma_iov){ addr, len, key };
	return hmem_post_buffer(ep, &XFER(HMEM_WRITE, HMEM_FORM_INJECT, dest, &remote, 1, NULL, 0),
				NULL, &scan);
}

static ssize_t rma_writedata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			     uint64_t data, fi_addr_t dest, uint64_t addr, uint64_t key,
			     void *context)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct fi_rma_iov remote;
	struct hmem_scan scan;

	if (hmem_buffer_passes(ep, HMEM_WRITE, buf, len, &scan) && !hmem_may_be_served(ep, key))
		return fi_writedata(ep->object.inner.ep, buf, len, desc, data, dest, addr, key,
				    context);
	remote = (struct fi_rma_iov){ addr, len, key };
	return hmem_post_buffer(ep,
				&XFER(HMEM_WRITE, HMEM_FORM_DATA, dest, &remote, 1, context, data),
				desc, &scan);
}

static ssize_t rma_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
			      fi_addr_t dest, uint64_t addr, uint64_t key)
{
	struct hmem_ep *ep = hmem_ep(fid);
	struct fi_rma_iov remote;
	struct hmem_scan scan;

	if (hmem_buffer_passes(ep, HMEM_WRITE, buf, len, &scan) && !hmem_may_be_served(ep, key))
		return fi_inject_writedata(ep->object.inner.ep, buf, len, data, dest, addr, key);
	remote = (struct fi_rma_iov){ addr, len, key };
	return hmem_post_buffer(
		ep, &XFER(HMEM_WRITE, HMEM_FORM_INJECT_DATA, dest, &remote, 1, NULL, data), NULL,
		&scan);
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
