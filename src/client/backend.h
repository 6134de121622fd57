/* SPDX-License-Identifier: BSD-2-Clause */
/* One runtime's half of client.h. Its functions return the runtime's own result codes. */
#ifndef HMEM_CLIENT_BACKEND_H
#define HMEM_CLIENT_BACKEND_H

#include <limits.h>

#include "hmem/client.h"
#include "hmem/symbols.h"
#include "hmem/util.h"

enum {
	HMEM_GPU_UNSUPPORTED = -1 /* no runtime's code */
};

/* A struct hmem_symbol for the member of a structure that `api` points to. */
#define HMEM_GPU_SYMBOL(symbol, required, parameters) { #symbol, &api->symbol, required },

/* Begins each backend's own structure. Constant once open, and never freed: nor is a runtime. */
struct hmem_gpu {
	struct hmem_gpu *next;
	const struct hmem_gpu_backend *backend;
	enum hmem_runtime_id runtime;
	void *library;
	int count;
	char path[PATH_MAX];
};

struct hmem_gpu_backend {
	const char *name;
	const char *libraries[5];
	const char *landmark; /* a symbol that the library itself defines */
	size_t size;
	int no_device; /* start() returns this if the runtime is there and no GPU is */

	/* Returns the first required symbol that is missing. */
	const char *(*resolve)(struct hmem_gpu *gpu);
	int (*start)(struct hmem_gpu *gpu); /* and count the devices */
	int (*use)(struct hmem_gpu *gpu, int device);
	void *(*context)(struct hmem_gpu *gpu);
	int (*alloc)(struct hmem_gpu *gpu, enum hmem_gpu_memory kind, size_t len, void **addr);
	int (*free)(struct hmem_gpu *gpu, enum hmem_gpu_memory kind, void *addr);
	int (*copy)(struct hmem_gpu *gpu, void *to, const void *from, size_t len, bool upload);
	int (*reserve)(struct hmem_gpu *gpu, size_t len, void **addr);
	int (*map)(struct hmem_gpu *gpu, void *chunk);
	int (*unmap)(struct hmem_gpu *gpu, void *chunk);
	int (*reset)(struct hmem_gpu *gpu);
};

extern const struct hmem_gpu_backend hmem_gpu_cuda;
extern const struct hmem_gpu_backend hmem_gpu_hip;
extern const struct hmem_gpu_backend hmem_gpu_ze;

#endif
