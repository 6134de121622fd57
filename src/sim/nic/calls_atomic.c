/* SPDX-License-Identifier: BSD-2-Clause */
/* The atomic calls. */
#include "op.h"

static ssize_t atomic_write(struct fid_ep *ep, const void *buf, size_t count, void *desc,
			    fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype datatype,
			    enum fi_op op, void *context)
{
	const struct simnic_request request = {
		.call = "fi_atomic",
		.verb = SIMNIC_ATOMIC,
		.vectors[SIMNIC_SOURCE] = SIMNIC_ONE(buf, count, desc),
		.context = context,
		.peer = peer,
		.addr = addr,
		.key = key,
		.datatype = datatype,
		.atomic_op = op,
	};

	return simnic_post(ep, &request);
}

static ssize_t atomic_writev(struct fid_ep *ep, const struct fi_ioc *iov, void **desc, size_t count,
			     fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype datatype,
			     enum fi_op op, void *context)
{
	const struct simnic_request request = {
		.call = "fi_atomicv",
		.verb = SIMNIC_ATOMIC,
		.vectors[SIMNIC_SOURCE] = { (const void *)iov, desc, count },
		.context = context,
		.peer = peer,
		.addr = addr,
		.key = key,
		.datatype = datatype,
		.atomic_op = op,
	};

	return simnic_post(ep, &request);
}

static ssize_t atomic_writemsg(struct fid_ep *ep, const struct fi_msg_atomic *msg, uint64_t flags)
{
	const struct simnic_request request = {
		.call = "fi_atomicmsg",
		.verb = SIMNIC_ATOMIC,
		.form = SIMNIC_MSG,
		.flags = flags,
		.vectors[SIMNIC_SOURCE] = { (const void *)msg->msg_iov, msg->desc, msg->iov_count },
		.peer = msg->addr,
		.context = msg->context,
		.targets = (const void *)msg->rma_iov,
		.target_count = msg->rma_iov_count,
		.datatype = msg->datatype,
		.atomic_op = msg->op,
		.data = msg->data,
	};

	return simnic_post(ep, &request);
}

static ssize_t atomic_inject(struct fid_ep *ep, const void *buf, size_t count, fi_addr_t peer,
			     uint64_t addr, uint64_t key, enum fi_datatype datatype, enum fi_op op)
{
	const struct simnic_request request = {
		.call = "fi_inject_atomic",
		.verb = SIMNIC_ATOMIC,
		.form = SIMNIC_INJECT,
		.vectors[SIMNIC_SOURCE] = SIMNIC_ONE(buf, count, NULL),
		.peer = peer,
		.addr = addr,
		.key = key,
		.datatype = datatype,
		.atomic_op = op,
	};

	return simnic_post(ep, &request);
}

static ssize_t atomic_readwrite(struct fid_ep *ep, const void *buf, size_t count, void *desc,
				void *result, void *result_desc, fi_addr_t peer, uint64_t addr,
				uint64_t key, enum fi_datatype datatype, enum fi_op op,
				void *context)
{
	const struct simnic_request request = {
		.call = "fi_fetch_atomic",
		.verb = SIMNIC_FETCH,
		.vectors[SIMNIC_SOURCE] = SIMNIC_ONE(buf, count, desc),
		.vectors[SIMNIC_SINK] = SIMNIC_ONE(result, count, result_desc),
		.context = context,
		.peer = peer,
		.addr = addr,
		.key = key,
		.datatype = datatype,
		.atomic_op = op,
	};

	return simnic_post(ep, &request);
}

static ssize_t atomic_readwritev(struct fid_ep *ep, const struct fi_ioc *iov, void **desc,
				 size_t count, struct fi_ioc *results, void **result_desc,
				 size_t result_count, fi_addr_t peer, uint64_t addr, uint64_t key,
				 enum fi_datatype datatype, enum fi_op op, void *context)
{
	const struct simnic_request request = {
		.call = "fi_fetch_atomicv",
		.verb = SIMNIC_FETCH,
		.vectors[SIMNIC_SOURCE] = { (const void *)iov, desc, count },
		.vectors[SIMNIC_SINK] = { (const void *)results, result_desc, result_count },
		.context = context,
		.peer = peer,
		.addr = addr,
		.key = key,
		.datatype = datatype,
		.atomic_op = op,
	};

	return simnic_post(ep, &request);
}

static ssize_t atomic_readwritemsg(struct fid_ep *ep, const struct fi_msg_atomic *msg,
				   struct fi_ioc *results, void **result_desc, size_t result_count,
				   uint64_t flags)
{
	const struct simnic_request request = {
		.call = "fi_fetch_atomicmsg",
		.verb = SIMNIC_FETCH,
		.form = SIMNIC_MSG,
		.flags = flags,
		.vectors[SIMNIC_SOURCE] = { (const void *)msg->msg_iov, msg->desc, msg->iov_count },
		.peer = msg->addr,
		.context = msg->context,
		.targets = (const void *)msg->rma_iov,
		.target_count = msg->rma_iov_count,
		.datatype = msg->datatype,
		.atomic_op = msg->op,
		.data = msg->data,
		.vectors[SIMNIC_SINK] = { (const void *)results, result_desc, result_count },
	};

	return simnic_post(ep, &request);
}

static ssize_t atomic_compwrite(struct fid_ep *ep, const void *buf, size_t count, void *desc,
				const void *compare, void *compare_desc, void *result,
				void *result_desc, fi_addr_t peer, uint64_t addr, uint64_t key,
				enum fi_datatype datatype, enum fi_op op, void *context)
{
	const struct simnic_request request = {
		.call = "fi_compare_atomic",
		.verb = SIMNIC_COMPARE,
		.vectors[SIMNIC_SOURCE] = SIMNIC_ONE(buf, count, desc),
		.vectors[SIMNIC_COMPARAND] = SIMNIC_ONE(compare, count, compare_desc),
		.vectors[SIMNIC_SINK] = SIMNIC_ONE(result, count, result_desc),
		.context = context,
		.peer = peer,
		.addr = addr,
		.key = key,
		.datatype = datatype,
		.atomic_op = op,
	};

	return simnic_post(ep, &request);
}

static ssize_t atomic_compwritev(struct fid_ep *ep, const struct fi_ioc *iov, void **desc,
				 size_t count, const struct fi_ioc *compares, void **compare_desc,
				 size_t compare_count, struct fi_ioc *results, void **result_desc,
				 size_t result_count, fi_addr_t peer, uint64_t addr, uint64_t key,
				 enum fi_datatype datatype, enum fi_op op, void *context)
{
	const struct simnic_request request = {
		.call = "fi_compare_atomicv",
		.verb = SIMNIC_COMPARE,
		.vectors[SIMNIC_SOURCE] = { (const void *)iov, desc, count },
		.vectors[SIMNIC_COMPARAND] = { (const void *)compares, compare_desc,
					       compare_count },
		.vectors[SIMNIC_SINK] = { (const void *)results, result_desc, result_count },
		.context = context,
		.peer = peer,
		.addr = addr,
		.key = key,
		.datatype = datatype,
		.atomic_op = op,
	};

	return simnic_post(ep, &request);
}

static ssize_t atomic_compwritemsg(struct fid_ep *ep, const struct fi_msg_atomic *msg,
				   const struct fi_ioc *compares, void **compare_desc,
				   size_t compare_count, struct fi_ioc *results, void **result_desc,
				   size_t result_count, uint64_t flags)
{
	const struct simnic_request request = {
		.call = "fi_compare_atomicmsg",
		.verb = SIMNIC_COMPARE,
		.form = SIMNIC_MSG,
		.flags = flags,
		.vectors[SIMNIC_SOURCE] = { (const void *)msg->msg_iov, msg->desc, msg->iov_count },
		.peer = msg->addr,
		.context = msg->context,
		.targets = (const void *)msg->rma_iov,
		.target_count = msg->rma_iov_count,
		.datatype = msg->datatype,
		.atomic_op = msg->op,
		.data = msg->data,
		.vectors[SIMNIC_COMPARAND] = { (const void *)compares, compare_desc,
					       compare_count },
		.vectors[SIMNIC_SINK] = { (const void *)results, result_desc, result_count },
	};

	return simnic_post(ep, &request);
}

static int count_limit(enum simnic_verb verb, enum fi_datatype datatype, enum fi_op op,
		       size_t *count)
{
	const size_t size = hmem_datatype_size(datatype);

	if (!size || !simnic_alu_supports(verb, datatype, op))
		return -FI_EOPNOTSUPP;
	*count = simnic_max_msg_size() / size;
	return 0;
}

static int atomic_writevalid(struct fid_ep *ep, enum fi_datatype datatype, enum fi_op op,
			     size_t *count)
{
	return count_limit(SIMNIC_ATOMIC, datatype, op, count);
}

static int atomic_readwritevalid(struct fid_ep *ep, enum fi_datatype datatype, enum fi_op op,
				 size_t *count)
{
	return count_limit(SIMNIC_FETCH, datatype, op, count);
}

static int atomic_compwritevalid(struct fid_ep *ep, enum fi_datatype datatype, enum fi_op op,
				 size_t *count)
{
	return count_limit(SIMNIC_COMPARE, datatype, op, count);
}

int simnic_query_atomic(struct fid_domain *fid, enum fi_datatype datatype, enum fi_op op,
			struct fi_atomic_attr *attr, uint64_t flags)
{
	enum simnic_verb verb = flags & FI_FETCH_ATOMIC ? SIMNIC_FETCH : SIMNIC_ATOMIC;

	if (flags & FI_TAGGED)
		return -FI_EOPNOTSUPP;
	if (flags & FI_COMPARE_ATOMIC)
		verb = SIMNIC_COMPARE;
	attr->size = hmem_datatype_size(datatype);
	return count_limit(verb, datatype, op, &attr->count);
}

struct fi_ops_atomic simnic_atomic_ops = {
	.size = sizeof(simnic_atomic_ops),
	.write = atomic_write,
	.writev = atomic_writev,
	.writemsg = atomic_writemsg,
	.inject = atomic_inject,
	.readwrite = atomic_readwrite,
	.readwritev = atomic_readwritev,
	.readwritemsg = atomic_readwritemsg,
	.compwrite = atomic_compwrite,
	.compwritev = atomic_compwritev,
	.compwritemsg = atomic_compwritemsg,
	.writevalid = atomic_writevalid,
	.readwritevalid = atomic_readwritevalid,
	.compwritevalid = atomic_compwritevalid,
};
