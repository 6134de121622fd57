/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The MR cache: registrations of device memory in a red-black tree, refcounted, with the idle ones
 * on an LRU list.
 *
 * Nothing tells us when memory is freed. Instead every lookup carries what the driver has just
 * said about the buffer, and an entry that names another allocation is dropped.
 *
 * Each endpoint has a front: a small table of leases. A lease holds one reference on an entry and
 * counts its own users, so a hit writes only the endpoint's memory. While the cache is over its
 * limits it recalls all leases, which leaves exactly the idle entries on the LRU list.
 *
 * Locks: cache->lock, then front->lock. The driver and the registrar are called under neither.
 */
#ifndef HMEM_CACHE_H
#define HMEM_CACHE_H

#include "hmem/lock.h"
#include "hmem/registrar.h"
#include "hmem/stats.h"

struct hmem_cache_entry {
	/* Constant once the entry is in use. */
	uintptr_t start;
	size_t len;
	uint64_t id;
	uintptr_t base;
	struct hmem_registration registration;
	uint8_t runtime;

	/* Guarded by the cache's lock. */
	bool retired; /* out of the tree, and closed with its last reference */
	int refusal;  /* if not 0, the entry only remembers that registering failed */
	size_t refs;
	int64_t refusal_expiry;
	RB_ENTRY(hmem_cache_entry) node;
	TAILQ_ENTRY(hmem_cache_entry) link; /* on the LRU list while refs is 0 */
};

struct hmem_lease {
	struct hmem_cache_entry *entry;
	size_t users;
	TAILQ_ENTRY(hmem_lease) link;
};

#define HMEM_FRONT_FIRST_SIZE 8

struct hmem_cache_front {
	struct hmem_lock lock; /* guards the fields up to `conflicts`; its owner may add more */
	size_t mask;
	struct hmem_lease *leases;	      /* indexed by allocation id */
	TAILQ_HEAD(, hmem_lease) by_last_use; /* the occupied ones, oldest first */
	uint64_t hits;
	size_t conflicts;

	LIST_ENTRY(hmem_cache_front) link; /* guarded by the cache's lock */
	struct hmem_lease first_leases[HMEM_FRONT_FIRST_SIZE];
};

TAILQ_HEAD(hmem_cache_list, hmem_cache_entry);

struct hmem_cache_config {
	struct hmem_registrar *registrar;
	struct hmem_counters *counters;
	size_t max_count;
	size_t max_bytes;
	bool remember_refusals;
	bool single_threaded;
};

struct hmem_cache {
	struct hmem_cache_config config;

	struct hmem_lock lock;				 /* guards the rest */
	RB_HEAD(hmem_cache_tree, hmem_cache_entry) tree; /* by start; ranges never overlap */
	struct hmem_cache_list idle;			 /* oldest first */
	LIST_HEAD(, hmem_cache_front) fronts;
	size_t count; /* of the entries in the tree, busy or idle */
	size_t bytes;
	size_t lease_count;
	uintptr_t sweep_cursor;
};

void hmem_cache_init(struct hmem_cache *cache, const struct hmem_cache_config *config);

/* `front` starts zeroed, or detached. Its users must have let go before it is detached. */
void hmem_cache_attach(struct hmem_cache *cache, struct hmem_cache_front *front);
void hmem_cache_detach(struct hmem_cache *cache, struct hmem_cache_front *front);

/*
 * Returns a referenced entry that covers the buffer, registering it if need be. `memory` has been
 * through hmem_device_identify() where that applies. `front` may be NULL.
 *
 * When the provider runs out of room, it evicts and tries again, and then tries only the range
 * that the buffer touches.
 */
int hmem_cache_acquire(struct hmem_cache *cache, struct hmem_cache_front *front,
		       struct hmem_memory *memory, uintptr_t addr, size_t len,
		       struct hmem_cache_entry **entry);
void hmem_cache_release(struct hmem_cache *cache, struct hmem_cache_entry *entry);

/*
 * Closes every idle entry, and returns whether there was one. Once nothing is in use, this leaves
 * nothing to destroy.
 */
bool hmem_cache_flush(struct hmem_cache *cache);

/* Asks the driver about the next `most` entries, round robin, and drops the dead. */
void hmem_cache_sweep(struct hmem_cache *cache, size_t most);

static inline bool hmem_cache_entry_names(const struct hmem_cache_entry *entry,
					  const struct hmem_memory *memory)
{
	return entry->id == memory->id && entry->base == memory->base &&
	       entry->runtime == memory->runtime;
}

/* The quick form of hmem_cache_acquire(), under front->lock. NULL if there is no lease. */
HMEM_INLINE struct hmem_cache_entry *hmem_front_acquire(struct hmem_cache_front *front,
							const struct hmem_memory *memory,
							uintptr_t addr, size_t len)
{
	struct hmem_lease *lease = &front->leases[memory->id & front->mask];
	struct hmem_cache_entry *entry = lease->entry;

	if (!entry || !hmem_cache_entry_names(entry, memory) ||
	    !hmem_within(addr, len, entry->start, entry->len))
		return NULL;
	lease->users++;
	front->hits++;
	if (TAILQ_NEXT(lease, link)) {
		TAILQ_REMOVE(&front->by_last_use, lease, link);
		TAILQ_INSERT_TAIL(&front->by_last_use, lease, link);
	}
	return entry;
}

/*
 * The quick form of hmem_cache_release(), under front->lock. If it returns false, call that.
 * References are interchangeable, so it does not matter which form took this one.
 */
HMEM_INLINE bool hmem_front_release(struct hmem_cache_front *front,
				    const struct hmem_cache_entry *entry)
{
	struct hmem_lease *lease = &front->leases[entry->id & front->mask];

	if (lease->entry != entry || !lease->users)
		return false;
	lease->users--;
	return true;
}

#endif
