/* SPDX-License-Identifier: BSD-2-Clause */
/* The RMA calls. */
#include "op.h"

static ssize_t rma_read(struct fid_ep *ep, void *buf, size_t len, void *desc, fi_addr_t peer,
			uint64_t addr, uint64_t key, void *context)
{
	const struct simnic_request request = {
		.call = "fi_read",
		.verb = SIMNIC_READ,
		.vectors[SIMNIC_SINK] = SIMNIC_ONE(buf, len, desc),
		.context = context,
		.peer = peer,
		.addr = addr,
		.key = key,
	};

	return simnic_post(ep, &request);
}

static ssize_t rma_readv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t peer, uint64_t addr, uint64_t key, void *context)
{
	const struct simnic_request request = {
		.call = "fi_readv",
		.verb = SIMNIC_READ,
		.vectors[SIMNIC_SINK] = { iov, desc, count },
		.context = context,
		.peer = peer,
		.addr = addr,
		.key = key,
	};

	return simnic_post(ep, &request);
}

static ssize_t rma_readmsg(struct fid_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
	const struct simnic_request request = {
		.call = "fi_readmsg",
		.verb = SIMNIC_READ,
		.form = SIMNIC_MSG,
		.flags = flags,
		.vectors[SIMNIC_SINK] = { msg->msg_iov, msg->desc, msg->iov_count },
		.peer = msg->addr,
		.context = msg->context,
		.targets = msg->rma_iov,
		.target_count = msg->rma_iov_count,
	};

	return simnic_post(ep, &request);
}

static ssize_t rma_write(struct fid_ep *ep, const void *buf, size_t len, void *desc, fi_addr_t peer,
			 uint64_t addr, uint64_t key, void *context)
{
	const struct simnic_request request = {
		.call = "fi_write",
		.verb = SIMNIC_WRITE,
		.vectors[SIMNIC_SOURCE] = SIMNIC_ONE(buf, len, desc),
		.context = context,
		.peer = peer,
		.addr = addr,
		.key = key,
	};

	return simnic_post(ep, &request);
}

static ssize_t rma_writev(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			  fi_addr_t peer, uint64_t addr, uint64_t key, void *context)
{
	const struct simnic_request request = {
		.call = "fi_writev",
		.verb = SIMNIC_WRITE,
		.vectors[SIMNIC_SOURCE] = { iov, desc, count },
		.context = context,
		.peer = peer,
		.addr = addr,
		.key = key,
	};

	return simnic_post(ep, &request);
}

static ssize_t rma_writemsg(struct fid_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
	const struct simnic_request request = {
		.call = "fi_writemsg",
		.verb = SIMNIC_WRITE,
		.form = SIMNIC_MSG,
		.flags = flags,
		.vectors[SIMNIC_SOURCE] = { msg->msg_iov, msg->desc, msg->iov_count },
		.peer = msg->addr,
		.context = msg->context,
		.targets = msg->rma_iov,
		.target_count = msg->rma_iov_count,
		.data = msg->data,
	};

	return simnic_post(ep, &request);
}

static ssize_t rma_inject(struct fid_ep *ep, const void *buf, size_t len, fi_addr_t peer,
			  uint64_t addr, uint64_t key)
{
	const struct simnic_request request = {
		.call = "fi_inject_write",
		.verb = SIMNIC_WRITE,
		.form = SIMNIC_INJECT,
		.vectors[SIMNIC_SOURCE] = SIMNIC_ONE(buf, len, NULL),
		.peer = peer,
		.addr = addr,
		.key = key,
	};

	return simnic_post(ep, &request);
}

static ssize_t rma_writedata(struct fid_ep *ep, const void *buf, size_t len, void *desc,
			     uint64_t data, fi_addr_t peer, uint64_t addr, uint64_t key,
			     void *context)
{
	const struct simnic_request request = {
		.call = "fi_writedata",
		.verb = SIMNIC_WRITE,
		.vectors[SIMNIC_SOURCE] = SIMNIC_ONE(buf, len, desc),
		.context = context,
		.peer = peer,
		.addr = addr,
		.key = key,
		.flags = FI_REMOTE_CQ_DATA,
		.data = data,
	};

	return simnic_post(ep, &request);
}

static ssize_t rma_injectdata(struct fid_ep *ep, const void *buf, size_t len, uint64_t data,
			      fi_addr_t peer, uint64_t addr, uint64_t key)
{
	const struct simnic_request request = {
		.call = "fi_inject_writedata",
		.verb = SIMNIC_WRITE,
		.form = SIMNIC_INJECT,
		.vectors[SIMNIC_SOURCE] = SIMNIC_ONE(buf, len, NULL),
		.peer = peer,
		.addr = addr,
		.key = key,
		.flags = FI_REMOTE_CQ_DATA,
		.data = data,
	};

	return simnic_post(ep, &request);
}

struct fi_ops_rma simnic_rma_ops = {
	.size = sizeof(simnic_rma_ops),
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
