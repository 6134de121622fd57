/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The running libfabric's own functions. Linking to them would bind the versions of the build
 * machine, which drop the attributes that were added since, and would go through our preload.
 */
#ifndef HMEM_HOOK_LIBRARY_H
#define HMEM_HOOK_LIBRARY_H

#include <rdma/fabric.h>

struct hmem_library {
	int (*getinfo)(uint32_t version, const char *node, const char *service, uint64_t flags,
		       const struct fi_info *hints, struct fi_info **info);
	struct fi_info *(*dupinfo)(const struct fi_info *info);
	void (*freeinfo)(struct fi_info *info);
	int (*fabric)(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context);
};

/* NULL if libfabric is linked statically and exports none of them. */
const struct hmem_library *hmem_library(void);

#endif
