/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads and writes go to the peer's hook if it serves their key, and else the usual way. */
#include "data/scan.h"
#include "hmem/log.h"
#include "peer/access.h"
#include "peer/tables.h"

/* For a call whose route is not the provider's. */
static ssize_t divert(struct fid_ep *ep, int route, enum hmem_kind kind, const struct iovec *iov,
		      size_t count, struct hmem_rma_target target, void *context, uint64_t flags)
{
	const struct fi_rma_iov remote = { target.addr, hmem_vector_bytes(iov, count), target.key };
	const struct fi_msg_rma msg = { iov,	 NULL, count,	target.peer,
					&remote, 1,    context, target.data };

	if (route != HMEM_ROUTE_SERVED)
		return route;
	if (!(flags & HMEM_INJECT_CALL))
		flags |= hmem_ep(ep)->op_flags[HMEM_TX];
	return hmem_access_start(hmem_ep(ep), kind, &msg, flags);
}

static ssize_t any_msg(struct fid_ep *ep, enum hmem_kind kind, const struct fi_msg_rma *msg,
		       uint64_t flags)
{
	size_t served = 0;

	for (size_t i = 0; msg->rma_iov && i < msg->rma_iov_count; i++) {
		const int route = hmem_access_route(hmem_ep(ep), msg->addr, msg->rma_iov[i].key);

		if (route < 0)
			return route;
		served += route == HMEM_ROUTE_SERVED;
	}
	if (!served)
		return (kind == HMEM_READ ? hmem_rma_ops.readmsg : hmem_rma_ops.writemsg)(ep, msg,
											  flags);
	if (served < msg->rma_iov_count)
		return HMEM_REFUSE(FI_EOPNOTSUPP, "one operation cannot reach both host and device "
						  "regions of a peer; post one for each kind");
	return hmem_access_start(hmem_ep(ep), kind, msg, flags & ~HMEM_INJECT_CALL);
}

static ssize_t rma_readmsg(struct fid_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
	return any_msg(ep, HMEM_READ, msg, flags);
}

static ssize_t rma_writemsg(struct fid_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
	return any_msg(ep, HMEM_WRITE, msg, flags);
}

static ssize_t rma_read(struct fid_ep *ep, void *buf, size_t len, void *desc, fi_addr_t src,
			uint64_t addr, uint64_t key, void *context)
{
	const int route = hmem_access_route(hmem_ep(ep), src, key);

	if (!route)
		return hmem_rma_ops.read(ep, buf, len, desc, src, addr, key, context);
	return divert(ep, route, HMEM_READ, &(struct iovec){ buf, len }, 1,
		      (struct hmem_rma_target){ src, addr, key, 0 }, context, 0);
}

static ssize_t rma_readv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t src, uint64_t addr, uint64_t key, void *context)
{
	const int route = hmem_access_route(hmem_ep(ep), src, key);

	if (!route)
		return hmem_rma_ops.readv(ep, iov, desc, count, src, addr, key, context);
	return divert(ep, route, HMEM_READ, iov, count,
		      (struct hmem_rma_target){ src, addr, key, 0 }, context, 0);
}

static ssize_t rma_write(struct fid_ep *ep, const void *buf, size_t len, void *desc, fi_addr_t dest,
			 uint64_t addr, uint64_t key, void *context)
{
	const int route = hmem_access_route(hmem_ep(ep), dest, key);

	if (!route)
		return hmem_rma_ops.write(ep, buf, len, desc, dest, addr, key, context);
	return divert(ep, route, HMEM_WRITE, &(struct iovec){ (void *)buf, len }, 1,
		      (struct hmem_rma_target){ dest, addr, key, 0 }, context, 0);
}

static ssize_t rma_writev(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			  fi_addr_t dest, uint64_t addr, uint64_t key, void *context)
{
	const int route = hmem_access_route(hmem_ep(ep), dest, key);

	if (!route)
		return hmem_rma_ops.writev(ep, iov, desc, count, dest, addr, key, context);
	return divert(ep, route, HMEM_WRITE, iov, count,
		      (struct hmem_rma_target){ dest, addr, key, 0 }, context, 0);
}

static ssize_t rma_inject(struct fid_ep *ep, const void *buf, size_t len, fi_addr_t dest,
			  uint64_t addr, uint64_t key)
{
	const int route = hmem_access_route(hmem_ep(ep), dest, key);

	if (!route)
		return hmem_rma_ops.inject(ep, buf, len, dest, addr, key);
	return divert(ep, route, HMEM_WRITE, &(struct iovec){ (void *)buf, len }, 1,
		      (struct hmem_rma_target){ dest, addr, key, 0 }, NULL, HMEM_INJECT_CALL);
}

static ssize_t rma_writedata(struct fid_ep *ep, const void *buf, size_t len, void *desc,
			     uint64_t data, fi_addr_t dest, uint64_t addr, uint64_t key,
			     void *context)
{
	const int route = hmem_access_route(hmem_ep(ep), dest, key);

	if (!route)
		return hmem_rma_ops.writedata(ep, buf, len, desc, data, dest, addr, key, context);
	return divert(ep, route, HMEM_WRITE, &(struct iovec){ (void *)buf, len }, 1,
		      (struct hmem_rma_target){ dest, addr, key, data }, context,
		      FI_REMOTE_CQ_DATA);
}

static ssize_t rma_injectdata(struct fid_ep *ep, const void *buf, size_t len, uint64_t data,
			      fi_addr_t dest, uint64_t addr, uint64_t key)
{
	const int route = hmem_access_route(hmem_ep(ep), dest, key);

	if (!route)
		return hmem_rma_ops.injectdata(ep, buf, len, data, dest, addr, key);
	return divert(ep, route, HMEM_WRITE, &(struct iovec){ (void *)buf, len }, 1,
		      (struct hmem_rma_target){ dest, addr, key, data }, NULL,
		      HMEM_INJECT_CALL | FI_REMOTE_CQ_DATA);
}

struct fi_ops_rma hmem_peer_rma_ops = {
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
