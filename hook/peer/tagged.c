/* SPDX-License-Identifier: BSD-2-Clause */
/* Every tagged receive gets a record, since any may be given a ticket. */
#include "data/scan.h"
#include "hmem/log.h"
#include "peer/match.h"
#include "peer/rendezvous.h"
#include "peer/tables.h"
#include "xfer/route.h"

static ssize_t call_receive(struct fid_ep *ep, const struct hmem_xfer *xfer)
{
	const struct hmem_list *list = xfer->lists;
	const struct fi_msg_tagged msg = { list->iov, list->desc,   list->count,   xfer->addr,
					   xfer->tag, xfer->ignore, xfer->context, xfer->data };

	return fi_trecvmsg(ep, &msg, xfer->flags);
}

static ssize_t receive(struct hmem_ep *ep, struct fi_msg_tagged msg, uint64_t flags)
{
	const bool discards_claimed =
		(flags & (FI_PEEK | FI_CLAIM | FI_DISCARD)) == (FI_CLAIM | FI_DISCARD);
	const uint64_t ticket =
		discards_claimed ? hmem_match_claimed_ticket(ep->core->domain->peer, msg.context) :
				   0;
	struct hmem_rndv_recv rndv = { .flags = flags & (FI_PEEK | FI_CLAIM | FI_DISCARD),
				       .ticket = ticket,
				       .runtimes = ep->core->runtimes };
	struct hmem_list list;
	struct hmem_xfer xfer = { .call = call_receive,
				  .family = FI_TAGGED,
				  .kind = HMEM_RECV,
				  .form = HMEM_FORM_MSG,
				  .context = msg.context,
				  .addr = msg.addr,
				  .data = msg.data,
				  .lists = &list,
				  .list_count = 1,
				  .rndv = &rndv,
				  .tag = msg.tag,
				  .ignore = msg.ignore };
	struct hmem_scan scan;
	ssize_t ret;

	hmem_scan_vector(ep, msg.msg_iov, msg.iov_count, &scan);
	if (flags & HMEM_MOVES_NO_DATA && scan.found) {
		msg.msg_iov = &hmem_no_buffer;
		msg.iov_count = 0;
		scan.found = false;
	}
	/* Among the default flags, FI_MULTI_RECV is meant for untagged receives. */
	xfer.flags = flags & ~(FI_MULTI_RECV | HMEM_INJECT_CALL);
	list = hmem_byte_list(HMEM_RECV, msg.msg_iov, msg.desc, msg.iov_count);
	rndv.iov_count = (uint32_t)msg.iov_count;
	ret = hmem_post(ep, &xfer, &scan);
	return scan.found ? ret :
			    hmem_host_vector_result(ep, HMEM_RECV, msg.msg_iov, msg.iov_count, ret);
}

static ssize_t tagged_recvmsg(struct fid_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	return receive(hmem_ep(ep), *msg, flags);
}

static ssize_t tagged_recvv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			    fi_addr_t src, uint64_t tag, uint64_t ignore, void *context)
{
	return receive(hmem_ep(ep),
		       (struct fi_msg_tagged){ iov, desc, count, src, tag, ignore, context, 0 },
		       hmem_ep(ep)->op_flags[HMEM_RX]);
}

static ssize_t tagged_recv(struct fid_ep *ep, void *buf, size_t len, void *desc, fi_addr_t src,
			   uint64_t tag, uint64_t ignore, void *context)
{
	return tagged_recvv(ep, &(struct iovec){ buf, len }, &desc, 1, src, tag, ignore, context);
}

static bool has_staged_segment(const struct hmem_ep_core *port, const struct fi_msg_tagged *msg)
{
	const struct hmem_domain *domain = port->domain;

	for (size_t i = 0; i < msg->iov_count; i++) {
		const struct iovec *segment = &msg->msg_iov[i];
		struct hmem_memory memory;

		if (segment->iov_len && !hmem_surely_host(segment->iov_base) &&
		    hmem_device_query(port->runtimes, segment->iov_base, &memory) &&
		    hmem_fallback_path(domain, hmem_fallback_reason(domain, &memory)) ==
			    FI_HOOK_HMEM_STAGED)
			return true;
	}
	return false;
}

static bool is_worth_offering(const struct hmem_ep_core *port, const struct fi_msg_tagged *msg,
			      size_t len, uint64_t flags)
{
	return len >= HMEM_RENDEZVOUS_BYTES && len <= port->attr.max_msg_size &&
	       msg->iov_count <= port->attr.iov_limit[HMEM_TX] && port->dirs[HMEM_TX].cq &&
	       !(flags & (FI_INJECT | FI_FENCE | FI_TRIGGER)) && has_staged_segment(port, msg);
}

/* An empty message whose CQ data looks like a ticket goes by rendezvous, so no value is lost. */
static ssize_t send_lookalike(struct hmem_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct fi_msg_tagged plain = *msg;
	ssize_t ret;

	plain.data = 0;
	if (!(flags & FI_REMOTE_CQ_DATA))
		return hmem_tagged_ops.sendmsg(&ep->object.outer.ep, &plain, flags);
	if (flags & (FI_TRIGGER | FI_FENCE) || !ep->core->dirs[HMEM_TX].cq)
		return HMEM_REFUSE(FI_EOPNOTSUPP,
				   "an empty message with CQ data %#llx needs a CQ, and cannot be "
				   "triggered or fenced; give it a byte, or other data",
				   (unsigned long long)msg->data);
	ret = hmem_rendezvous_send(ep, msg, flags);
	return ret == HMEM_OVERDUE ? -FI_EAGAIN : ret;
}

static ssize_t tagged_sendmsg(struct fid_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	const size_t len = hmem_vector_bytes(msg->msg_iov, msg->iov_count);

	flags &= ~HMEM_INJECT_CALL;
	if (hmem_is_ticket(len, msg->data))
		return send_lookalike(hmem_ep(ep), msg, flags);
	if (is_worth_offering(hmem_ep(ep)->core, msg, len, flags)) {
		const ssize_t ret = hmem_rendezvous_send(hmem_ep(ep), msg, flags);

		if (ret != HMEM_OVERDUE)
			return ret;
	}
	return hmem_tagged_ops.sendmsg(ep, msg, flags);
}

static ssize_t tagged_sendv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			    fi_addr_t dest, uint64_t tag, void *context)
{
	if (hmem_vector_bytes(iov, count) < HMEM_RENDEZVOUS_BYTES)
		return hmem_tagged_ops.sendv(ep, iov, desc, count, dest, tag, context);
	return tagged_sendmsg(ep,
			      &(struct fi_msg_tagged){ iov, desc, count, dest, tag, 0, context, 0 },
			      hmem_ep(ep)->op_flags[HMEM_TX]);
}

static ssize_t tagged_send(struct fid_ep *ep, const void *buf, size_t len, void *desc,
			   fi_addr_t dest, uint64_t tag, void *context)
{
	if (len < HMEM_RENDEZVOUS_BYTES)
		return hmem_tagged_ops.send(ep, buf, len, desc, dest, tag, context);
	return tagged_sendv(ep, &(struct iovec){ (void *)buf, len }, &desc, 1, dest, tag, context);
}

static ssize_t tagged_senddata(struct fid_ep *ep, const void *buf, size_t len, void *desc,
			       uint64_t data, fi_addr_t dest, uint64_t tag, void *context)
{
	const struct iovec iov = { (void *)buf, len };

	if (len < HMEM_RENDEZVOUS_BYTES && !hmem_is_ticket(len, data))
		return hmem_tagged_ops.senddata(ep, buf, len, desc, data, dest, tag, context);
	return tagged_sendmsg(
		ep, &(struct fi_msg_tagged){ &iov, &desc, 1, dest, tag, 0, context, data },
		hmem_ep(ep)->op_flags[HMEM_TX] | FI_REMOTE_CQ_DATA);
}

static ssize_t tagged_inject(struct fid_ep *ep, const void *buf, size_t len, fi_addr_t dest,
			     uint64_t tag)
{
	return hmem_tagged_ops.inject(ep, buf, len, dest, tag);
}

static ssize_t tagged_injectdata(struct fid_ep *ep, const void *buf, size_t len, uint64_t data,
				 fi_addr_t dest, uint64_t tag)
{
	if (!hmem_is_ticket(len, data))
		return hmem_tagged_ops.injectdata(ep, buf, len, data, dest, tag);
	return send_lookalike(hmem_ep(ep),
			      &(struct fi_msg_tagged){ .addr = dest, .tag = tag, .data = data },
			      HMEM_INJECT_CALL | FI_REMOTE_CQ_DATA);
}

struct fi_ops_tagged hmem_peer_tagged_ops = {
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
