/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Same-node copy engines: reading another process's memory without the provider. They only ever
 * read, so nothing that a peer says can make us write outside our own buffer.
 *
 * The caller serialises all calls on one struct hmem_copiers. They may come from any thread, and
 * may block in the driver or the kernel.
 */
#ifndef HMEM_HOOK_PEER_COPY_COPIER_H
#define HMEM_HOOK_PEER_COPY_COPIER_H

#include "hmem/device.h"

struct hmem_copiers;
struct hmem_neighbour;

/* What a process tells its peers of itself. From a peer, none of it is to be trusted. */
struct hmem_identity {
	uint64_t node; /* equal for processes under one running kernel; 0 if unknown */
	int64_t pid;
	int64_t xpmem_segment; /* -1 for none */
};

/* Bytes that only the genuine peer has at that address. Host copies fail once they have gone. */
struct hmem_proof {
	uintptr_t addr;
	const void *bytes;
	size_t len; /* at most HMEM_MOST_PROOF_BYTES */
};

#define HMEM_MOST_PROOF_BYTES 256
#define HMEM_FAR_HOST HMEM_RUNTIME_COUNT

/* One buffer of another process, as that process describes it. Not to be trusted either. */
struct hmem_far_memory {
	uint64_t addr;
	uint8_t runtime; /* enum hmem_runtime_id, or HMEM_FAR_HOST */

	/* For device memory: the allocation that `addr` lies in. */
	uint64_t base;
	uint64_t size;
	uint64_t id;
	unsigned char handle[HMEM_IPC_HANDLE_BYTES];
};

/* Where a copy goes. */
struct hmem_near_memory {
	uintptr_t addr;
	const struct hmem_memory *memory; /* NULL for host memory */
};

/* Probes those in `allowed`, a mask of 1 << enum fi_hook_hmem_copier. Loads no GPU runtime. */
int hmem_copiers_open(unsigned allowed, struct hmem_copiers **copiers);

/* After every neighbour has been forgotten. */
void hmem_copiers_close(struct hmem_copiers *copiers);

/* The mask of those that passed their probe. */
unsigned hmem_copiers_available(const struct hmem_copiers *copiers);

const struct hmem_identity *hmem_copiers_identity(const struct hmem_copiers *copiers);

/*
 * Describes a buffer of ours for a neighbour. `memory` is NULL for host memory. False if no engine
 * here could give access to it.
 */
bool hmem_copiers_export(struct hmem_copiers *copiers, const struct hmem_memory *memory,
			 uintptr_t addr, size_t len, struct hmem_far_memory *far);

/* Call it once for each successful export, when no neighbour will read the buffer any more. */
void hmem_copiers_release(const struct hmem_far_memory *far);

/* Call it every few hundred milliseconds: closes idle handles, so that freed memory comes back. */
void hmem_copiers_sweep(struct hmem_copiers *copiers);

/* Closes every handle. */
void hmem_copiers_flush(struct hmem_copiers *copiers);

/*
 * NULL for a process on another node, and when out of memory. It may be this process. An engine
 * that names it by its process id or segment is used only once it has read the proof there.
 */
struct hmem_neighbour *hmem_neighbour_meet(struct hmem_copiers *copiers,
					   const struct hmem_identity *identity,
					   const struct hmem_proof *proof);

/* Takes NULL. */
void hmem_neighbour_forget(struct hmem_neighbour *neighbour);

/* Closes the IPC handle of this allocation, if it is open. Takes NULL. */
void hmem_neighbour_unmap(struct hmem_neighbour *neighbour, const struct hmem_far_memory *far);

/* Whether any engine reaches it. Takes NULL. */
bool hmem_neighbour_is_reachable(const struct hmem_neighbour *neighbour);

/* Whether an engine can read its host memory. Takes NULL. */
bool hmem_neighbour_is_readable(const struct hmem_neighbour *neighbour);

enum hmem_vital_sign {
	HMEM_SIGN_UNKNOWN,
	HMEM_SIGN_ALIVE, /* also if it is stopped */
	HMEM_SIGN_DEAD	 /* also if it has yet to be reaped */
};

/* Takes NULL. */
enum hmem_vital_sign hmem_neighbour_vital_sign(const struct hmem_neighbour *neighbour);

/*
 * Copies `len` bytes from `offset` past far->addr, and returns when they have landed. Device memory
 * goes only to device memory of the same runtime, and host memory only to host memory.
 *
 * The caller has checked the bounds of `near`, and each side has settled its own device memory.
 *
 * Returns the enum fi_hook_hmem_copier of the first engine that succeeded, or -FI_EOPNOTSUPP, after
 * which the destination may hold part of the data. Never faults, whatever `far` says.
 */
int hmem_neighbour_copy(struct hmem_neighbour *neighbour, const struct hmem_far_memory *far,
			size_t offset, const struct hmem_near_memory *near, size_t len);

#endif
