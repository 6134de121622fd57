/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * All that one domain needs to move device memory. The engine knows nothing of wrapped objects:
 * the hook tells it what the provider can do, and lends it a registrar.
 */
#ifndef HMEM_ENGINE_H
#define HMEM_ENGINE_H

#include "hmem/records.h"
#include "hmem/regions.h"

/* What the provider can do with device memory. Constant, but for `obstacle`. */
struct hmem_abilities {
	/* Why each runtime's memory cannot go direct: enum fi_hook_hmem_reason. */
	atomic_int obstacle[HMEM_RUNTIME_COUNT];
	bool registers_host; /* FI_MR_LOCAL */
	bool hangs_on_empty_ze;
	bool minds_empty_buffers; /* for either of the two reasons above */
	bool needs_no_desc;   /* the application has FI_HMEM without FI_MR_HMEM or FI_MR_LOCAL */
	bool uniform_vectors; /* may judge a whole vector by its first descriptor */
	bool signals_cq_data; /* reports an unsignalled receive if it has remote CQ data */
	bool single_threaded; /* FI_THREAD_DOMAIN */
};

/* Where registrations are valid: the domain, or one endpoint under FI_MR_ENDPOINT. */
struct hmem_space {
	struct hmem_cache cache;
	struct hmem_bounce_pool bounces;
	LIST_ENTRY(hmem_space) link;
};

struct hmem_engine {
	/*
	 * Set for good by the first operation whose completion needs more than its context back.
	 * From then on, one thread at a time reads each CQ, and entries may be held.
	 */
	atomic_bool gated;
	atomic_bool caching; /* something has been registered, so there may be dead entries */
	struct hmem_records records;
	struct hmem_abilities abilities;
	struct hmem_settings settings;
	struct hmem_regions regions;

	_Alignas(HMEM_CACHE_LINE) struct hmem_counters counters;
	atomic_size_t copy_backs; /* operations in flight that will copy to the device */
	atomic_uint warned;	  /* a bit for each reason that has been logged */
	_Atomic int64_t next_sweep;

	/* Guards the list. Nothing is taken under it. */
	struct hmem_lock unswapped_lock;
	LIST_HEAD(, hmem_op) unswapped;
	atomic_size_t unswapped_count;

	/* Guards the lists. Taken before any lock of a space or tracker; no hit needs it. */
	pthread_mutex_t lock;
	LIST_HEAD(, hmem_space) spaces;
	SLIST_HEAD(, hmem_tracker) trackers; /* open and closed alike */
	SLIST_HEAD(, hmem_tracker) closed_trackers;
};

/* `engine` starts zeroed, apart from its abilities and settings. */
void hmem_engine_init(struct hmem_engine *engine);

/* After every tracker and space has been closed. */
void hmem_engine_destroy(struct hmem_engine *engine);

void hmem_space_open(struct hmem_engine *engine, struct hmem_space *space,
		     struct hmem_registrar *registrar);
void hmem_space_flush(struct hmem_space *space);

/* After its trackers have been closed. */
void hmem_space_close(struct hmem_engine *engine, struct hmem_space *space);

/* Flushes every space. */
void hmem_engine_flush(struct hmem_engine *engine);

/* Closes the idle registrations of the other spaces. Returns whether there were any. */
bool hmem_engine_flush_others(struct hmem_engine *engine, const struct hmem_space *except);

/* Once a second, drops the registrations of freed GPU memory. Returns whether it was time. */
bool hmem_engine_sweep_if_due(struct hmem_engine *engine);

/* Sets a flag that many threads read, without writing it again and again. */
static inline void hmem_raise(atomic_bool *flag)
{
	if (!*flag)
		*flag = true;
}

void hmem_engine_stats(struct hmem_engine *engine, struct fi_hook_hmem_stats *stats);

/* Why this memory cannot go direct, as far as is known without trying to register it. */
enum fi_hook_hmem_reason hmem_engine_obstacle(const struct hmem_engine *engine,
					      const struct hmem_memory *memory);

/* The reason that a failed registration gives. Remembers a runtime that is not supported. */
enum fi_hook_hmem_reason hmem_engine_explain(struct hmem_engine *engine,
					     const struct hmem_memory *memory, int error);

/* The path of device memory that has this reason against going direct, or none. */
enum fi_hook_hmem_path hmem_engine_path(const struct hmem_engine *engine,
					enum fi_hook_hmem_reason reason);

/* Logs why device memory is staged, once for each reason. */
void hmem_engine_warn_of_staging(struct hmem_engine *engine, enum fi_hook_hmem_reason reason);

/* Returns 0, warning once for each reason, or refuses if MODE=direct forbids staging. */
int hmem_engine_allow_staging(struct hmem_engine *engine, enum fi_hook_hmem_reason reason);

#endif
