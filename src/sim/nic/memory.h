/* SPDX-License-Identifier: BSD-2-Clause */
/* Reaching host memory, the simulated GPUs' and real GPUs'. All of it needs the NIC's lock. */
#ifndef SIMNIC_MEMORY_H
#define SIMNIC_MEMORY_H

#include "hmem/compat.h"
#include "hmem/util.h"

/* Registered memory. */
struct simnic_region {
	char *addr;
	size_t len;
	bool on_device;
	struct simgpu_pin *pin; /* for a simulated GPU */
	uint64_t id;		/* for a real one */
};

/* What the driver knows of an address. */
struct simnic_facts {
	enum fi_hmem_iface iface;
	int device; /* negative for memory that lives on no one device */
	bool managed;
	bool rdma_capable;
	bool lacks_context;
};

/* Whether the CPU would fault on it. */
bool simnic_memory_is_device(const void *addr);

/* False for host memory. */
bool simnic_memory_describe(const void *addr, struct simnic_facts *facts);

/* Makes it a device region, or returns false. `dmabuf` may be NULL. */
bool simnic_region_pin(struct simnic_region *region, const struct hmem_fi_mr_dmabuf *dmabuf);
void simnic_region_unpin(struct simnic_region *region);
bool simnic_region_is_current(const struct simnic_region *region, const void *addr, size_t len);

/* Copies to or from `addr`, which lies in the region. A NULL region stands for host memory. */
int simnic_region_copy(const struct simnic_region *region, void *addr, void *bytes, size_t len,
		       bool to_region);

#endif
