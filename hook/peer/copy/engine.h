/* SPDX-License-Identifier: BSD-2-Clause */
/* What each copy engine supplies, and the state that they share. No locks: see copier.h. */
#ifndef HMEM_HOOK_PEER_COPY_ENGINE_H
#define HMEM_HOOK_PEER_COPY_ENGINE_H

#include <rdma/fi_ext_hook_hmem.h>

#include "copier.h"
#include "guard.h"
#include "imports.h"
#include "process.h"

struct hmem_copiers {
	unsigned available;
	unsigned reported; /* the engines whose failure has been logged */
	struct hmem_identity identity;

	struct hmem_imports imports;
	unsigned unshared_runtimes; /* those whose driver has no IPC */
	struct hmem_guard guard;    /* for XPMEM */
};

/* Spares a driver the handles that it keeps refusing. */
struct hmem_refusals {
	unsigned in_a_row;
	int64_t resume_ms;
};

struct hmem_neighbour {
	struct hmem_copiers *copiers;
	struct hmem_identity identity;
	struct hmem_kept_proof proof;
	struct hmem_process process;
	unsigned reaching; /* the engines whose meet() succeeded */
	unsigned usable;   /* those of them that have not proved hopeless since */

	struct hmem_refusals refusals[HMEM_RUNTIME_COUNT];
	int64_t xpmem_permit;
};

/* One copy. Its source does not wrap around, and is of the same kind as its destination. */
struct hmem_reading {
	const struct hmem_far_memory *far;
	uintptr_t from;
	const struct hmem_near_memory *near;
	size_t len;
};

/* Calls return 0 or a negative errno. */
struct hmem_copier {
	bool for_devices; /* or else for host memory */

	/* The probe. NULL, or why the engine cannot work here. */
	const char *(*init)(struct hmem_copiers *copiers);
	/* Optional, as is forget(). Each undoes a call that succeeded. */
	void (*cleanup)(struct hmem_copiers *copiers);

	int (*meet)(struct hmem_neighbour *neighbour);
	void (*forget)(struct hmem_neighbour *neighbour);

	/* -FI_ENOSYS means that no later copy from this neighbour could succeed. */
	int (*copy)(struct hmem_neighbour *neighbour, const struct hmem_reading *reading);
};

extern const struct hmem_copier hmem_ipc_copier;
extern const struct hmem_copier hmem_xpmem_copier;
extern const struct hmem_copier hmem_cma_copier;

/* Fills in the allocation and its handle. */
bool hmem_ipc_export(struct hmem_copiers *copiers, const struct hmem_memory *memory, size_t len,
		     struct hmem_far_memory *far);

#endif
