/* SPDX-License-Identifier: BSD-2-Clause */
/* The structures of virtual memory management, which CUDA and HIP lay out alike. */
#ifndef HMEM_CLIENT_VMM_API_H
#define HMEM_CLIENT_VMM_API_H

enum {
	HMEM_VMM_PINNED = 1,
	HMEM_VMM_ON_DEVICE = 1,
	HMEM_VMM_READ_WRITE = 3,
	HMEM_MANAGED_ATTACH_GLOBAL = 1
};

struct hmem_vmm_location {
	int type;
	int id;
};

struct hmem_vmm_properties {
	int type;
	int handle_types;
	struct hmem_vmm_location location;
	void *win32_metadata;
	unsigned char compression;
	unsigned char rdma_capable;
	unsigned char reserved[6];
};

struct hmem_vmm_access {
	struct hmem_vmm_location location;
	int flags;
};

#endif
