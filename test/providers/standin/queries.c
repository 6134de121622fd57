/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Queries that a newer libfabric makes. This file includes no header of rdma-core, as only its
 * later versions declare them.
 */
#include <errno.h>
#include <stdint.h>
#include <string.h>

struct ibv_cq;
struct ibv_mr;
struct ibv_qp;
struct efadv_cq_attr;
struct efadv_mr_attr;
struct efadv_wq_attr;

#pragma GCC visibility push(default)
int efadv_query_mr(struct ibv_mr *mr, struct efadv_mr_attr *attr, uint32_t inlen);
int efadv_query_cq(struct ibv_cq *cq, struct efadv_cq_attr *attr, uint32_t inlen);
int efadv_query_qp_wqs(struct ibv_qp *qp, struct efadv_wq_attr *send, struct efadv_wq_attr *receive,
		       uint32_t inlen);
int ibv_query_qp_data_in_order(struct ibv_qp *qp, int opcode, uint32_t flags);
#pragma GCC visibility pop

#include "standin.h"

/* Zero says that no interconnect id is known. */
int efadv_query_mr(struct ibv_mr *mr, struct efadv_mr_attr *attr, uint32_t inlen)
{
	memset(attr, 0, inlen);
	standin_state()->last_queried = mr;
	return 0;
}

/* There are no rings in the hardware's format, so efa posts and polls through verbs. */
int efadv_query_cq(struct ibv_cq *cq, struct efadv_cq_attr *attr, uint32_t inlen)
{
	standin_state()->last_queried = cq;
	return EOPNOTSUPP;
}

int efadv_query_qp_wqs(struct ibv_qp *qp, struct efadv_wq_attr *send, struct efadv_wq_attr *receive,
		       uint32_t inlen)
{
	standin_state()->last_queried = qp;
	return EOPNOTSUPP;
}

int ibv_query_qp_data_in_order(struct ibv_qp *qp, int opcode, uint32_t flags)
{
	return 0;
}
