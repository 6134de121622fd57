/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint's transfer calls. */
#ifndef HMEM_HOOK_DATA_TABLES_H
#define HMEM_HOOK_DATA_TABLES_H

#include <rdma/fi_atomic.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

/* The remote address and CQ data of an RMA call that does not take a msg structure. */
struct hmem_rma_target {
	fi_addr_t peer;
	uint64_t addr;
	uint64_t key;
	uint64_t data;
};

extern struct fi_ops_msg hmem_msg_ops;
extern struct fi_ops_tagged hmem_tagged_ops;
extern struct fi_ops_rma hmem_rma_ops;
extern struct fi_ops_atomic hmem_atomic_ops;
extern struct fi_ops_collective hmem_collective_ops;

#endif
