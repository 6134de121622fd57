/* SPDX-License-Identifier: BSD-2-Clause */
/* Atomics go the usual way, once we know that their target is not a served region. */
#include "data/scan.h"
#include "hmem/log.h"
#include "peer/access.h"
#include "peer/tables.h"

static int admit(struct fid_ep *ep, fi_addr_t peer, uint64_t key)
{
	const int route = hmem_access_route(hmem_ep(ep), peer, key);

	if (route != HMEM_ROUTE_SERVED)
		return route;
	return HMEM_REFUSE(FI_EOPNOTSUPP,
			   "key %#llx names a peer's device memory, where staged copies cannot be "
			   "atomic; keep the targets of atomics in host memory",
			   (unsigned long long)key);
}

static int admit_msg(struct fid_ep *ep, const struct fi_msg_atomic *msg)
{
	int ret = 0;

	for (size_t i = 0; !ret && msg->rma_iov && i < msg->rma_iov_count; i++)
		ret = admit(ep, msg->addr, msg->rma_iov[i].key);
	return ret;
}

static ssize_t atomic_write(struct fid_ep *ep, const void *buf, size_t count, void *desc,
			    fi_addr_t dest, uint64_t addr, uint64_t key, enum fi_datatype datatype,
			    enum fi_op op, void *context)
{
	const int ret = admit(ep, dest, key);

	return ret ? ret :
		     hmem_atomic_ops.write(ep, buf, count, desc, dest, addr, key, datatype, op,
					   context);
}

static ssize_t atomic_writev(struct fid_ep *ep, const struct fi_ioc *iov, void **desc, size_t count,
			     fi_addr_t dest, uint64_t addr, uint64_t key, enum fi_datatype datatype,
			     enum fi_op op, void *context)
{
	const int ret = admit(ep, dest, key);

	return ret ? ret :
		     hmem_atomic_ops.writev(ep, iov, desc, count, dest, addr, key, datatype, op,
					    context);
}

static ssize_t atomic_writemsg(struct fid_ep *ep, const struct fi_msg_atomic *msg, uint64_t flags)
{
	const int ret = admit_msg(ep, msg);

	return ret ? ret : hmem_atomic_ops.writemsg(ep, msg, flags);
}

static ssize_t atomic_inject(struct fid_ep *ep, const void *buf, size_t count, fi_addr_t dest,
			     uint64_t addr, uint64_t key, enum fi_datatype datatype, enum fi_op op)
{
	const int ret = admit(ep, dest, key);

	return ret ? ret : hmem_atomic_ops.inject(ep, buf, count, dest, addr, key, datatype, op);
}

static ssize_t atomic_fetch(struct fid_ep *ep, const void *buf, size_t count, void *desc,
			    void *result, void *result_desc, fi_addr_t dest, uint64_t addr,
			    uint64_t key, enum fi_datatype datatype, enum fi_op op, void *context)
{
	const int ret = admit(ep, dest, key);

	return ret ? ret :
		     hmem_atomic_ops.readwrite(ep, buf, count, desc, result, result_desc, dest,
					       addr, key, datatype, op, context);
}

static ssize_t atomic_fetchv(struct fid_ep *ep, const struct fi_ioc *iov, void **desc, size_t count,
			     struct fi_ioc *results, void **result_desc, size_t result_count,
			     fi_addr_t dest, uint64_t addr, uint64_t key, enum fi_datatype datatype,
			     enum fi_op op, void *context)
{
	const int ret = admit(ep, dest, key);

	return ret ? ret :
		     hmem_atomic_ops.readwritev(ep, iov, desc, count, results, result_desc,
						result_count, dest, addr, key, datatype, op,
						context);
}

static ssize_t atomic_fetchmsg(struct fid_ep *ep, const struct fi_msg_atomic *msg,
			       struct fi_ioc *results, void **result_desc, size_t result_count,
			       uint64_t flags)
{
	const int ret = admit_msg(ep, msg);

	return ret ? ret :
		     hmem_atomic_ops.readwritemsg(ep, msg, results, result_desc, result_count,
						  flags);
}

static ssize_t atomic_compare(struct fid_ep *ep, const void *buf, size_t count, void *desc,
			      const void *compare, void *compare_desc, void *result,
			      void *result_desc, fi_addr_t dest, uint64_t addr, uint64_t key,
			      enum fi_datatype datatype, enum fi_op op, void *context)
{
	const int ret = admit(ep, dest, key);

	return ret ? ret :
		     hmem_atomic_ops.compwrite(ep, buf, count, desc, compare, compare_desc, result,
					       result_desc, dest, addr, key, datatype, op, context);
}

static ssize_t atomic_comparev(struct fid_ep *ep, const struct fi_ioc *iov, void **desc,
			       size_t count, const struct fi_ioc *compares, void **compare_desc,
			       size_t compare_count, struct fi_ioc *results, void **result_desc,
			       size_t result_count, fi_addr_t dest, uint64_t addr, uint64_t key,
			       enum fi_datatype datatype, enum fi_op op, void *context)
{
	const int ret = admit(ep, dest, key);

	return ret ? ret :
		     hmem_atomic_ops.compwritev(ep, iov, desc, count, compares, compare_desc,
						compare_count, results, result_desc, result_count,
						dest, addr, key, datatype, op, context);
}

static ssize_t atomic_comparemsg(struct fid_ep *ep, const struct fi_msg_atomic *msg,
				 const struct fi_ioc *compares, void **compare_desc,
				 size_t compare_count, struct fi_ioc *results, void **result_desc,
				 size_t result_count, uint64_t flags)
{
	const int ret = admit_msg(ep, msg);

	return ret ? ret :
		     hmem_atomic_ops.compwritemsg(ep, msg, compares, compare_desc, compare_count,
						  results, result_desc, result_count, flags);
}

static int atomic_valid(struct fid_ep *ep, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	return hmem_atomic_ops.writevalid(ep, datatype, op, count);
}

static int fetch_valid(struct fid_ep *ep, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	return hmem_atomic_ops.readwritevalid(ep, datatype, op, count);
}

static int compare_valid(struct fid_ep *ep, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	return hmem_atomic_ops.compwritevalid(ep, datatype, op, count);
}

struct fi_ops_atomic hmem_peer_atomic_ops = {
	.size = sizeof(struct fi_ops_atomic),
	.write = atomic_write,
	.writev = atomic_writev,
	.writemsg = atomic_writemsg,
	.inject = atomic_inject,
	.readwrite = atomic_fetch,
	.readwritev = atomic_fetchv,
	.readwritemsg = atomic_fetchmsg,
	.compwrite = atomic_compare,
	.compwritev = atomic_comparev,
	.compwritemsg = atomic_comparemsg,
	.writevalid = atomic_valid,
	.readwritevalid = fetch_valid,
	.compwritevalid = compare_valid,
};
