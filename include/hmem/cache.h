/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The MR cache keeps registrations of device memory in a red-black tree. Entries are reference
 * counted, and the idle ones are on an LRU list.
 *
 * Nothing tells the hook when memory is freed. Instead, every lookup carries what the driver has
 * just said about the buffer, and an entry that was made for another allocation is dropped.
 *
 * Each endpoint also has an endpoint cache, which is a small table of slots. A slot holds one
 * reference on an entry and counts its own users, so a hit writes only the endpoint's memory. While
 * the cache is over its limits it empties all slots, which leaves exactly the idle entries on the
 * LRU list.
 *
 * cache->lock is taken before ep_cache->lock. Neither is held during a call to the driver or to the
 * callbacks of struct hmem_mr_ops.
 */
#ifndef HMEM_CACHE_H
#define HMEM_CACHE_H

#include "hmem/lock.h"
#include "hmem/mr_ops.h"
#include "hmem/stats.h"

/* One registered range, or a recent failure to register it. */
struct hmem_cache_entry {
	/* These are constant once the entry is in use. */
	uintptr_t start;
	size_t len;
	uint64_t id;
	uintptr_t base;
	struct hmem_registration registration;
	uint8_t runtime;

	/* The cache's lock guards the rest. */
	bool retired; /* It is out of the tree, and is closed with its last reference. */
	int refusal; /* If not 0, this is the error of a failed registration, and there is no MR. */
	size_t refs;
	int64_t refusal_expiry;
	RB_ENTRY(hmem_cache_entry) node;
	TAILQ_ENTRY(hmem_cache_entry) link; /* It is on the LRU list while `refs` is 0. */
};

/* An endpoint's reference on an entry, which `users` operations share. */
struct hmem_cache_slot {
	struct hmem_cache_entry *entry;
	size_t users;
	TAILQ_ENTRY(hmem_cache_slot) link;
};

#define HMEM_EP_CACHE_MIN_SLOTS 8

/* The entries that one endpoint has used recently. */
struct hmem_ep_cache {
	/* This guards the fields up to `conflicts`, and any that the endpoint adds. */
	struct hmem_lock lock;
	size_t mask;				   /* The number of slots, less one. */
	struct hmem_cache_slot *slots;		   /* They are indexed by allocation id. */
	TAILQ_HEAD(, hmem_cache_slot) by_last_use; /* The occupied slots, oldest first. */
	uint64_t hits;
	size_t conflicts; /* How often one entry has displaced another from a slot. */

	LIST_ENTRY(hmem_ep_cache) link; /* The cache's lock guards this link. */
	struct hmem_cache_slot first_slots[HMEM_EP_CACHE_MIN_SLOTS];
};

TAILQ_HEAD(hmem_cache_list, hmem_cache_entry);

struct hmem_cache_config {
	struct hmem_mr_ops *mr_ops;
	struct hmem_counters *counters;
	size_t max_count;
	size_t max_bytes;
	bool remember_refusals; /* A failed registration is not tried again for a second. */
	bool single_threaded;
};

struct hmem_cache {
	struct hmem_cache_config config;

	struct hmem_lock lock; /* This guards the rest. */
	/* The tree is ordered by start address, and its ranges never overlap. */
	RB_HEAD(hmem_cache_tree, hmem_cache_entry) tree;
	struct hmem_cache_list idle; /* The LRU list, oldest first. */
	LIST_HEAD(, hmem_ep_cache) ep_caches;
	size_t count; /* This counts the entries in the tree, whether busy or idle. */
	size_t bytes;
	size_t slot_count;
	uintptr_t sweep_cursor;
};

/* Initialises an empty cache with a copy of `config`. */
void hmem_cache_init(struct hmem_cache *cache, const struct hmem_cache_config *config);

/* Connects an endpoint cache, which must be zeroed or detached, to the cache. */
void hmem_cache_attach(struct hmem_cache *cache, struct hmem_ep_cache *ep_cache);

/* Empties an endpoint cache and disconnects it. Its users must have released their entries. */
void hmem_cache_detach(struct hmem_cache *cache, struct hmem_ep_cache *ep_cache);

/*
 * Sets `entry` to a referenced entry that covers the buffer, and registers the memory on a miss.
 * Memory with HMEM_MEMORY_MAPPED must have been through hmem_device_identify(). `ep_cache` may be
 * NULL. Returns 0, or the error of the registration.
 *
 * If the provider runs out of room, it evicts idle entries and tries again. If the whole allocation
 * still does not fit, it registers only the range that the buffer touches.
 */
int hmem_cache_acquire(struct hmem_cache *cache, struct hmem_ep_cache *ep_cache,
		       struct hmem_memory *memory, uintptr_t addr, size_t len,
		       struct hmem_cache_entry **entry);

/* Drops a reference on an entry, which may close that entry or evict others. */
void hmem_cache_release(struct hmem_cache *cache, struct hmem_cache_entry *entry);

/*
 * Closes every idle entry, and returns whether there was one. A cache has no destructor, because
 * flushing it when no entry is in use frees everything.
 */
bool hmem_cache_flush(struct hmem_cache *cache);

/*
 * Asks the driver about up to `max` entries, and drops those whose memory has been freed. Each call
 * continues where the last one stopped.
 */
void hmem_cache_sweep(struct hmem_cache *cache, size_t max);

/* Returns whether the entry was made for the allocation that `memory` describes. */
static inline bool hmem_cache_entry_names(const struct hmem_cache_entry *entry,
					  const struct hmem_memory *memory)
{
	return entry->id == memory->id && entry->base == memory->base &&
	       entry->runtime == memory->runtime;
}

/*
 * Works like hmem_cache_acquire(), but looks only in the endpoint cache, and returns NULL on a
 * miss. The caller holds ep_cache->lock.
 */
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
 * Drops a reference through the endpoint cache, whose lock the caller holds. If it returns false,
 * the caller must use hmem_cache_release() instead. References are interchangeable, so it does not
 * matter which function acquired this one.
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
