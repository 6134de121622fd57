/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The bounce pool: host buffers for staging. They are cut from slabs, which are pinned for the GPU
 * and, where the provider needs it, registered once.
 *
 * A slab that falls idle can be cut again for any size that fits it, and is only ever given up for
 * a larger one. So under steady traffic the pool stops changing, whatever the mix of sizes. Past
 * the limit a buffer is ordinary memory, so nobody ever waits for the pool.
 *
 * Every function may be called from any thread, and may block: hold no struct hmem_lock.
 */
#ifndef HMEM_BOUNCE_H
#define HMEM_BOUNCE_H

#include <pthread.h>

#include "hmem/lock.h"
#include "hmem/mr_ops.h"
#include "hmem/stats.h"

/* Sizes are powers of two from 1 KiB to 256 KiB, and go on in eight steps for each doubling. */
#define HMEM_BOUNCE_CLASSES 200

struct hmem_slab;
struct hmem_slab_mr;

struct hmem_bounce {
	char *data; /* Holds old bytes, so only what has been written since may be used. */
	void *desc;

	struct hmem_slab *slab;
	union {
		struct hmem_slab_mr *mr;       /* While it is in use. May be NULL. */
		SLIST_ENTRY(hmem_bounce) link; /* While it is free. */
	};
};

struct hmem_bounce_config {
	struct hmem_counters *counters;
	size_t max_bytes;
	size_t max_idle_bytes;	/* The most to keep in slabs of which no buffer is in use. */
	const char *pci_folder; /* It stands in for /sys/bus/pci/devices, unless it is NULL. */
	bool single_threaded;
};

struct hmem_bounce_pool {
	struct hmem_bounce_config config;

	/* Is held while slabs or their MRs are closed, and is taken before `lock`. */
	pthread_mutex_t close_lock;

	struct hmem_lock lock; /* Guards the rest, and the lists and counts of each slab. */
	size_t bytes;
	size_t idle_bytes;
	LIST_HEAD(, hmem_slab) all;
	TAILQ_HEAD(hmem_slab_list, hmem_slab) idle; /* The smallest comes first. */
	LIST_HEAD(, hmem_slab) partly_used[HMEM_BOUNCE_CLASSES];
};

struct hmem_bounce_request {
	size_t len;
	const struct hmem_memory *memory; /* The buffer is pinned for this GPU, if it is set. */
	struct hmem_mr_ops *mr_ops;	  /* The buffer is registered through this, if it is set. */
	struct hmem_progress_cb *reclaim; /* May free some buffers before the pool grows, if set. */
	bool unpooled; /* It may never be written, so it should cost only the pages that are. */
};

/* Sets up an empty pool. */
void hmem_bounce_init(struct hmem_bounce_pool *pool, const struct hmem_bounce_config *config);

/* Gets a buffer of at least the requested length. */
int hmem_bounce_get(struct hmem_bounce_pool *pool, const struct hmem_bounce_request *request,
		    struct hmem_bounce **bounce);

/* Gives a buffer back, once neither the provider nor a copy can still use it. */
void hmem_bounce_put(struct hmem_bounce_pool *pool, struct hmem_bounce *bounce);

/*
 * Frees the idle slabs, and returns whether there were any. Once no buffer is in use, this leaves
 * nothing to destroy.
 */
bool hmem_bounce_flush(struct hmem_bounce_pool *pool);

/* Closes the MRs that were made through `mr_ops`, apart from those that a buffer is using. */
void hmem_bounce_close_mrs(struct hmem_bounce_pool *pool, const struct hmem_mr_ops *mr_ops);

#endif
