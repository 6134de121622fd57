/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A GPU as an application uses it, for fi_hmem, the example and the tests. Unlike the plugin, this
 * loads and initialises a runtime. It takes whichever the loader finds: real or simulated.
 *
 * Calls that return int give 0, or -1 with a message for hmem_gpu_error().
 */
#ifndef HMEM_CLIENT_H
#define HMEM_CLIENT_H

#include <stdbool.h>
#include <stddef.h>

#include "hmem/settings.h"

struct hmem_gpu;

enum hmem_gpu_memory {
	HMEM_GPU_PLAIN,
	HMEM_GPU_POOL, /* stream-ordered; Level Zero has none */
	HMEM_GPU_MANAGED,
	HMEM_GPU_PINNED
};

/* VMM sizes and addresses are multiples of this. */
#define HMEM_GPU_CHUNK ((size_t)2 << 20)

/* `library` is a path, or NULL for the usual names. NULL if it cannot be loaded or has no GPU. */
struct hmem_gpu *hmem_gpu_open(enum hmem_runtime_id runtime, const char *library);

/* The first runtime that opens. */
struct hmem_gpu *hmem_gpu_open_any(void);

/* Why this thread's last call failed. */
const char *hmem_gpu_error(void);

enum hmem_runtime_id hmem_gpu_runtime(const struct hmem_gpu *gpu);
const char *hmem_gpu_library(const struct hmem_gpu *gpu); /* its full path */
bool hmem_gpu_is_simulated(const struct hmem_gpu *gpu);
int hmem_gpu_count(const struct hmem_gpu *gpu);
void *hmem_gpu_symbol(const struct hmem_gpu *gpu, const char *name);

/* Chooses this thread's device, creating its context. Others do so for device 0 when they must. */
int hmem_gpu_use(struct hmem_gpu *gpu, int device);

/* The current CUDA context or the Level Zero context. NULL for HIP. */
void *hmem_gpu_context(struct hmem_gpu *gpu);

/* NULL on failure. */
void *hmem_gpu_alloc(struct hmem_gpu *gpu, enum hmem_gpu_memory kind, size_t len);
int hmem_gpu_free(struct hmem_gpu *gpu, enum hmem_gpu_memory kind, void *addr);

/* One side is device memory. Returns when the data has landed. */
int hmem_gpu_upload(struct hmem_gpu *gpu, void *device, const void *host, size_t len);
int hmem_gpu_download(struct hmem_gpu *gpu, void *host, const void *device, size_t len);

/* Virtual memory: reserve addresses, and back each chunk with new physical memory. */
void *hmem_gpu_reserve(struct hmem_gpu *gpu, size_t len);
int hmem_gpu_map(struct hmem_gpu *gpu, void *chunk);
int hmem_gpu_unmap(struct hmem_gpu *gpu, void *chunk);

/* Destroys the current device's allocations and streams. Level Zero has no such call. */
int hmem_gpu_reset(struct hmem_gpu *gpu);

#endif
