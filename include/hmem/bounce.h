/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Host buffers for staging. They come in powers of two, cut from slabs that are pinned and, where
 * the provider needs it, registered once. Past the limit a buffer is ordinary memory that is
 * committed only as it is written, so nobody ever waits for the pool.
 */
#ifndef HMEM_BOUNCE_H
#define HMEM_BOUNCE_H

#include "hmem/lock.h"
#include "hmem/mr_ops.h"
#include "hmem/stats.h"

#define HMEM_BOUNCE_CLASSES 48

struct hmem_slab;

struct hmem_bounce {
	char *data; /* holds old bytes: only what was written since may be used */
	void *desc;
	struct hmem_slab *slab;
	SLIST_ENTRY(hmem_bounce) link;
};

struct hmem_bounce_config {
	struct hmem_mr_ops *mr_ops;	/* NULL if host memory needs no registration */
	struct hmem_counters *counters; /* pools that share these share the limit */
	size_t max_bytes;
	size_t max_idle_bytes; /* in slabs of which no buffer is in use */
	bool single_threaded;
};

struct hmem_bounce_pool {
	struct hmem_bounce_config config;
	struct hmem_lock lock; /* guards `slabs` and each slab's free list, and `idle_bytes` */
	size_t idle_bytes;
	TAILQ_HEAD(hmem_slab_list, hmem_slab) slabs[HMEM_BOUNCE_CLASSES]; /* those with room */
};

void hmem_bounce_init(struct hmem_bounce_pool *pool, const struct hmem_bounce_config *config);

/* A buffer of at least `len` bytes, pinned for `memory`, if any, as far as the limit allows. */
int hmem_bounce_get(struct hmem_bounce_pool *pool, const struct hmem_memory *memory, size_t len,
		    struct hmem_bounce **bounce);
/* One that costs only the pages that are written. */
int hmem_bounce_get_unpooled(struct hmem_bounce_pool *pool, size_t len,
			     struct hmem_bounce **bounce);
void hmem_bounce_put(struct hmem_bounce_pool *pool, struct hmem_bounce *bounce);

/* Frees the slabs that are not in use. Once none is, this leaves nothing to destroy. */
void hmem_bounce_flush(struct hmem_bounce_pool *pool);

#endif
