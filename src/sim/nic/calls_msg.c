/* SPDX-License-Identifier: BSD-2-Clause */
/* The untagged message calls. */
#include "op.h"

static ssize_t msg_recv(struct fid_ep *ep, void *buf, size_t len, void *desc, fi_addr_t peer,
			void *context)
{
	const struct simnic_request request = {
		.call = "fi_recv",
		.verb = SIMNIC_RECV,
		.vectors[SIMNIC_SINK] = SIMNIC_ONE(buf, len, desc),
		.peer = peer,
		.context = context,
	};

	return simnic_post(ep, &request);
}

static ssize_t msg_recvv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t peer, void *context)
{
	const struct simnic_request request = {
		.call = "fi_recvv",
		.verb = SIMNIC_RECV,
		.vectors[SIMNIC_SINK] = { iov, desc, count },
		.peer = peer,
		.context = context,
	};

	return simnic_post(ep, &request);
}

static ssize_t msg_recvmsg(struct fid_ep *ep, const struct fi_msg *msg, uint64_t flags)
{
	const struct simnic_request request = {
		.call = "fi_recvmsg",
		.verb = SIMNIC_RECV,
		.form = SIMNIC_MSG,
		.flags = flags,
		.vectors[SIMNIC_SINK] = { msg->msg_iov, msg->desc, msg->iov_count },
		.peer = msg->addr,
		.context = msg->context,
	};

	return simnic_post(ep, &request);
}

static ssize_t msg_send(struct fid_ep *ep, const void *buf, size_t len, void *desc, fi_addr_t peer,
			void *context)
{
	const struct simnic_request request = {
		.call = "fi_send",
		.verb = SIMNIC_SEND,
		.vectors[SIMNIC_SOURCE] = SIMNIC_ONE(buf, len, desc),
		.peer = peer,
		.context = context,
	};

	return simnic_post(ep, &request);
}

static ssize_t msg_sendv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t peer, void *context)
{
	const struct simnic_request request = {
		.call = "fi_sendv",
		.verb = SIMNIC_SEND,
		.vectors[SIMNIC_SOURCE] = { iov, desc, count },
		.peer = peer,
		.context = context,
	};

	return simnic_post(ep, &request);
}

static ssize_t msg_sendmsg(struct fid_ep *ep, const struct fi_msg *msg, uint64_t flags)
{
	const struct simnic_request request = {
		.call = "fi_sendmsg",
		.verb = SIMNIC_SEND,
		.form = SIMNIC_MSG,
		.flags = flags,
		.vectors[SIMNIC_SOURCE] = { msg->msg_iov, msg->desc, msg->iov_count },
		.peer = msg->addr,
		.context = msg->context,
		.data = msg->data,
	};

	return simnic_post(ep, &request);
}

static ssize_t msg_inject(struct fid_ep *ep, const void *buf, size_t len, fi_addr_t peer)
{
	const struct simnic_request request = {
		.call = "fi_inject",
		.verb = SIMNIC_SEND,
		.form = SIMNIC_INJECT,
		.vectors[SIMNIC_SOURCE] = SIMNIC_ONE(buf, len, NULL),
		.peer = peer,
	};

	return simnic_post(ep, &request);
}

static ssize_t msg_senddata(struct fid_ep *ep, const void *buf, size_t len, void *desc,
			    uint64_t data, fi_addr_t peer, void *context)
{
	const struct simnic_request request = {
		.call = "fi_senddata",
		.verb = SIMNIC_SEND,
		.vectors[SIMNIC_SOURCE] = SIMNIC_ONE(buf, len, desc),
		.peer = peer,
		.context = context,
		.flags = FI_REMOTE_CQ_DATA,
		.data = data,
	};

	return simnic_post(ep, &request);
}

static ssize_t msg_injectdata(struct fid_ep *ep, const void *buf, size_t len, uint64_t data,
			      fi_addr_t peer)
{
	const struct simnic_request request = {
		.call = "fi_injectdata",
		.verb = SIMNIC_SEND,
		.form = SIMNIC_INJECT,
		.vectors[SIMNIC_SOURCE] = SIMNIC_ONE(buf, len, NULL),
		.peer = peer,
		.flags = FI_REMOTE_CQ_DATA,
		.data = data,
	};

	return simnic_post(ep, &request);
}

struct fi_ops_msg simnic_msg_ops = {
	.size = sizeof(simnic_msg_ops),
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
