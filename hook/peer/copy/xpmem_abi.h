/* SPDX-License-Identifier: BSD-2-Clause */
/* The part of libxpmem that we use. test/abi/abi_xpmem.c checks it against xpmem.h. */
#ifndef HMEM_HOOK_PEER_COPY_XPMEM_ABI_H
#define HMEM_HOOK_PEER_COPY_XPMEM_ABI_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "../../../src/device/abi.h"

/* X(our name, xpmem.h's name, value) */
#define HMEM_XPMEM_CONSTANTS(X) \
	X(HMEM_XPMEM_READ_ONLY, XPMEM_RDONLY, 1) \
	X(HMEM_XPMEM_READ_WRITE, XPMEM_RDWR, 2) \
	X(HMEM_XPMEM_PERMIT_MODE, XPMEM_PERMIT_MODE, 1)

enum {
	HMEM_XPMEM_CONSTANTS(HMEM_ABI_CONSTANT)
};

#define HMEM_XPMEM_EVERYTHING SIZE_MAX

struct hmem_xpmem_addr {
	int64_t permit;
	off_t offset;
};

/* Each gives -1 and sets errno on failure, xpmem_attach() included. */
struct hmem_xpmem_api {
	int64_t (*xpmem_make)(void *base, size_t size, int permit_type, void *mode);
	int (*xpmem_remove)(int64_t segment);
	int64_t (*xpmem_get)(int64_t segment, int access, int permit_type, void *unused);
	int (*xpmem_release)(int64_t permit);
	void *(*xpmem_attach)(struct hmem_xpmem_addr addr, size_t size, void *hint);
	int (*xpmem_detach)(void *attached);
};

#endif
