/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The functions of the libfabric that loaded the plugin. The plugin does not link to libfabric.
 * That would load the system's copy beside one with another soname, bind the versions of the build
 * machine, which drop the attributes that were added since, and go through our preload.
 *
 * library.c also defines fi_version, fi_strerror, fi_log, fi_log_enabled, fi_param_define and
 * fi_param_get for the rest of the plugin, which must call no other function of libfabric by name.
 */
#ifndef HMEM_HOOK_INNER_LIBRARY_H
#define HMEM_HOOK_INNER_LIBRARY_H

#include <stdbool.h>

#include <rdma/fabric.h>

struct hmem_library {
	int (*getinfo)(uint32_t version, const char *node, const char *service, uint64_t flags,
		       const struct fi_info *hints, struct fi_info **info);
	struct fi_info *(*dupinfo)(const struct fi_info *info);
	void (*freeinfo)(struct fi_info *info);
	int (*fabric)(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context);
};

/*
 * Binds the plugin permanently to the libfabric whose code is at `caller`. Returns 0, -FI_EALREADY
 * if it is already bound to that one, -FI_EBUSY if it is bound to another, or -FI_ENOSYS if there
 * is no shared libfabric.
 */
int hmem_library_bind(const void *caller);

/* Returns the functions of the bound libfabric. It is bound before any fabric is wrapped. */
const struct hmem_library *hmem_library(void);

/* Returns whether an address lies in the bound libfabric. */
bool hmem_library_holds(const void *address);

#endif
