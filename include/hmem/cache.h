/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The MR cache: registrations of device memory in a red-black tree, refcounted, with the idle ones
 * on an LRU list.
 *
 * Nothing tells us when memory is freed. Instead every lookup carries what the driver has just
 * said about the buffer, and an entry that names another allocation is dropped.
 *
 * Each endpoint has an endpoint cache: a small table of slots. A slot holds one reference on an
 * entry and counts its own users, so a hit writes only the endpoint's memory. While the cache is
 * over its limits it recalls all slots, which leaves exactly the idle entries on the LRU list.
 *
 * Locks: cache->lock, then ep_cache->lock. The driver and the `mr_ops` are called under neither.
 */
#ifndef HMEM_CACHE_H
#define HMEM_CACHE_H

#include "hmem/lock.h"
#include "hmem/mr_ops.h"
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

struct hmem_cache_slot {
	struct hmem_cache_entry *entry;
	size_t users;
	TAILQ_ENTRY(hmem_cache_slot) link;
};

#define HMEM_EP_CACHE_MIN_SLOTS 8

struct hmem_ep_cache {
	struct hmem_lock lock; /* guards the fields up to `conflicts`; its owner may add more */
	size_t mask;
	struct hmem_cache_slot *slots;		   /* indexed by allocation id */
	TAILQ_HEAD(, hmem_cache_slot) by_last_use; /* the occupied ones, oldest first */
	uint64_t hits;
	size_t conflicts;

	LIST_ENTRY(hmem_ep_cache) link; /* guarded by the cache's lock */
	struct hmem_cache_slot first_slots[HMEM_EP_CACHE_MIN_SLOTS];
};

TAILQ_HEAD(hmem_cache_list, hmem_cache_entry);

struct hmem_cache_config {
	struct hmem_mr_ops *mr_ops;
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
	LIST_HEAD(, hmem_ep_cache) ep_caches;
	size_t count; /* of the entries in the tree, busy or idle */
	size_t bytes;
	size_t slot_count;
	uintptr_t sweep_cursor;
};

void hmem_cache_init(struct hmem_cache *cache, const struct hmem_cache_config *config);

/* `ep_cache` starts zeroed, or detached. Its users must have let go before it is detached. */
void hmem_cache_attach(struct hmem_cache *cache, struct hmem_ep_cache *ep_cache);
void hmem_cache_detach(struct hmem_cache *cache, struct hmem_ep_cache *ep_cache);

/*
 * Returns a referenced entry that covers the buffer, registering it if need be. `memory` has been
 * through hmem_device_identify() where that applies. `ep_cache` may be NULL.
 *
 * When the provider runs out of room, it evicts and tries again, and then tries only the range
 * that the buffer touches.
 */
int hmem_cache_acquire(struct hmem_cache *cache, struct hmem_ep_cache *ep_cache,
		       struct hmem_memory *memory, uintptr_t addr, size_t len,
		       struct hmem_cache_entry **entry);
void hmem_cache_release(struct hmem_cache *cache, struct hmem_cache_entry *entry);

/*
 * Closes every idle entry, and returns whether there was one. Once nothing is in use, this leaves
 * nothing to destroy.
 */
bool hmem_cache_flush(struct hmem_cache *cache);

/* Asks the driver about the next `most` entries, round robin, and drops the dead. */
void hmem_cache_sweep(struct hmem_cache *cache, size_t max);

static inline bool hmem_cache_entry_names(const struct hmem_cache_entry *entry,
					  const struct hmem_memory *memory)
{
	return entry->id == memory->id && entry->base == memory->base &&
	       entry->runtime == memory->runtime;
}

/* The quick form of hmem_cache_acquire(), under ep_cache->lock. NULL if there is no slot. */
HMEM_INLINE struct hmem_cache_entry *hmem_ep_cache_acquire(struct hmem_ep_cache *ep_cache,
							   const struct hmem_memory *memory,
							   uintptr_t addr, size_t len)
{
	struct hmem_cache_slot *slot = &ep_cache->slots[memory->id & ep_cache->mask];
	struct hmem_cache_entry *entry = slot->entry;

	if (!entry || !hmem_cache_entry_names(entry, memory) ||
	    !hmem_within(addr, len, entry->start, entry->len))
		return NULL;
	slot->users++;
	ep_cache->hits++;
	if (TAILQ_NEXT(slot, link)) {
		TAILQ_REMOVE(&ep_cache->by_last_use, slot, link);
		TAILQ_INSERT_TAIL(&ep_cache->by_last_use, slot, link);
	}
	return entry;
}

/*
 * The quick form of hmem_cache_release(), under ep_cache->lock. If it returns false, call that.
 * References are interchangeable, so it does not matter which form took this one.
 */
HMEM_INLINE bool hmem_ep_cache_release(struct hmem_ep_cache *ep_cache,
				       const struct hmem_cache_entry *entry)
{
	struct hmem_cache_slot *slot = &ep_cache->slots[entry->id & ep_cache->mask];

	if (slot->entry != entry || !slot->users)
		return false;
	slot->users--;
	return true;
}

#endif
