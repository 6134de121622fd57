/* SPDX-License-Identifier: BSD-2-Clause */
/* The tagged message calls. */
#include "op.h"

static ssize_t tagged_recv(struct fid_ep *ep, void *buf, size_t len, void *desc, fi_addr_t peer,
			   uint64_t tag, uint64_t ignore, void *context)
{
	const struct simnic_request request = {
		.call = "fi_trecv",
		.verb = SIMNIC_RECV,
		.vectors[SIMNIC_SINK] = SIMNIC_ONE(buf, len, desc),
		.peer = peer,
		.context = context,
		.tagged = true,
		.tag = tag,
		.ignore = ignore,
	};

	return simnic_post(ep, &request);
}

static ssize_t tagged_recvv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			    fi_addr_t peer, uint64_t tag, uint64_t ignore, void *context)
{
	const struct simnic_request request = {
		.call = "fi_trecvv",
		.verb = SIMNIC_RECV,
		.vectors[SIMNIC_SINK] = { iov, desc, count },
		.peer = peer,
		.context = context,
		.tagged = true,
		.tag = tag,
		.ignore = ignore,
	};

	return simnic_post(ep, &request);
}

static ssize_t tagged_recvmsg(struct fid_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	const struct simnic_request request = {
		.call = "fi_trecvmsg",
		.verb = SIMNIC_RECV,
		.form = SIMNIC_MSG,
		.flags = flags,
		.vectors[SIMNIC_SINK] = { msg->msg_iov, msg->desc, msg->iov_count },
		.peer = msg->addr,
		.context = msg->context,
		.tagged = true,
		.tag = msg->tag,
		.ignore = msg->ignore,
	};

	return simnic_post(ep, &request);
}

static ssize_t tagged_send(struct fid_ep *ep, const void *buf, size_t len, void *desc,
			   fi_addr_t peer, uint64_t tag, void *context)
{
	const struct simnic_request request = {
		.call = "fi_tsend",
		.verb = SIMNIC_SEND,
		.vectors[SIMNIC_SOURCE] = SIMNIC_ONE(buf, len, desc),
		.peer = peer,
		.context = context,
		.tagged = true,
		.tag = tag,
	};

	return simnic_post(ep, &request);
}

static ssize_t tagged_sendv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			    fi_addr_t peer, uint64_t tag, void *context)
{
	const struct simnic_request request = {
		.call = "fi_tsendv",
		.verb = SIMNIC_SEND,
		.vectors[SIMNIC_SOURCE] = { iov, desc, count },
		.peer = peer,
		.context = context,
		.tagged = true,
		.tag = tag,
	};

	return simnic_post(ep, &request);
}

static ssize_t tagged_sendmsg(struct fid_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	const struct simnic_request request = {
		.call = "fi_tsendmsg",
		.verb = SIMNIC_SEND,
		.form = SIMNIC_MSG,
		.flags = flags,
		.vectors[SIMNIC_SOURCE] = { msg->msg_iov, msg->desc, msg->iov_count },
		.peer = msg->addr,
		.context = msg->context,
		.tagged = true,
		.tag = msg->tag,
		.data = msg->data,
	};

	return simnic_post(ep, &request);
}

static ssize_t tagged_inject(struct fid_ep *ep, const void *buf, size_t len, fi_addr_t peer,
			     uint64_t tag)
{
	const struct simnic_request request = {
		.call = "fi_tinject",
		.verb = SIMNIC_SEND,
		.form = SIMNIC_INJECT,
		.vectors[SIMNIC_SOURCE] = SIMNIC_ONE(buf, len, NULL),
		.peer = peer,
		.tagged = true,
		.tag = tag,
	};

	return simnic_post(ep, &request);
}

static ssize_t tagged_senddata(struct fid_ep *ep, const void *buf, size_t len, void *desc,
			       uint64_t data, fi_addr_t peer, uint64_t tag, void *context)
{
	const struct simnic_request request = {
		.call = "fi_tsenddata",
		.verb = SIMNIC_SEND,
		.vectors[SIMNIC_SOURCE] = SIMNIC_ONE(buf, len, desc),
		.peer = peer,
		.context = context,
		.tagged = true,
		.tag = tag,
		.flags = FI_REMOTE_CQ_DATA,
		.data = data,
	};

	return simnic_post(ep, &request);
}

static ssize_t tagged_injectdata(struct fid_ep *ep, const void *buf, size_t len, uint64_t data,
				 fi_addr_t peer, uint64_t tag)
{
	const struct simnic_request request = {
		.call = "fi_tinjectdata",
		.verb = SIMNIC_SEND,
		.form = SIMNIC_INJECT,
		.vectors[SIMNIC_SOURCE] = SIMNIC_ONE(buf, len, NULL),
		.peer = peer,
		.tagged = true,
		.tag = tag,
		.flags = FI_REMOTE_CQ_DATA,
		.data = data,
	};

	return simnic_post(ep, &request);
}

struct fi_ops_tagged simnic_tagged_ops = {
	.size = sizeof(simnic_tagged_ops),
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
