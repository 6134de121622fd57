/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A stand-in for libibverbs and libefa with one EFA device, on which libfabric's own efa provider
 * runs. It is preloaded, and moves data only between the queue pairs of one process. SYSFS_PATH
 * names a tree like the one that test/providers/run makes, which efa reads to describe the NIC.
 *
 * This is what tests can see and change.
 */
#ifndef HMEM_TEST_STANDIN_H
#define HMEM_TEST_STANDIN_H

#include <stdbool.h>
#include <stdint.h>

/* efa asks about the device once, so set these before the process's first libfabric call. */
struct standin_switches {
	bool no_peer_memory; /* the kernel takes device memory only as a dma-buf */
	bool no_rdma_write;  /* as on older EFA devices */
};

struct standin_state {
	struct standin_switches switches;

	_Atomic uint64_t transfers;    /* sends, reads and writes that went through the NIC */
	_Atomic uint64_t device_bytes; /* that it read from or wrote to device memory */
	_Atomic uint64_t dmabuf_registrations;
	_Atomic uint64_t protection_errors; /* uses of a key that is closed, or beyond its region */
	const void *_Atomic last_queried;   /* the MR, CQ or QP of the last efadv_query_*() */
};

__attribute__((visibility("default"))) struct standin_state *standin_state(void);

#endif
