/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The functions of cache_tree.c, which maintains the tree, the LRU list and the slots for cache.c.
 * The caller holds the cache's lock. An entry that must be closed is put on the list `dead`, and
 * the caller closes it after dropping the lock.
 */
#ifndef HMEM_MEM_CACHE_INTERNAL_H
#define HMEM_MEM_CACHE_INTERNAL_H

#include "hmem/cache.h"

/* Returns the first entry that ends after `addr`, or NULL. */
struct hmem_cache_entry *hmem_tree_first_after(struct hmem_cache *cache, uintptr_t addr);

/* Inserts an entry that already has its first reference, and retires all that it overlaps. */
void hmem_tree_insert(struct hmem_cache *cache, struct hmem_cache_entry *entry,
		      struct hmem_cache_list *dead);

/* Takes an entry out of the tree and the slots. It is closed once it has no reference. */
void hmem_tree_retire(struct hmem_cache *cache, struct hmem_cache_entry *entry,
		      struct hmem_cache_list *dead);

/* Retires the entries in the memory's range that were made for another allocation. */
void hmem_tree_retire_stale(struct hmem_cache *cache, const struct hmem_memory *memory,
			    struct hmem_cache_list *dead);

/* Takes a reference on an entry, which removes it from the LRU list if it was idle. */
void hmem_tree_hold(struct hmem_cache *cache, struct hmem_cache_entry *entry);

/* Drops a reference. After the last, the entry becomes idle, or is closed if it was retired. */
void hmem_tree_drop(struct hmem_cache *cache, struct hmem_cache_entry *entry,
		    struct hmem_cache_list *dead);

/* Evicts the oldest idle entries until they add up to `bytes`, or none is left. */
void hmem_tree_evict(struct hmem_cache *cache, size_t bytes, struct hmem_cache_list *dead);

/*
 * Puts the entry in its slot of the endpoint cache, unless the cache is over its limits. The slot
 * takes over the caller's reference, and counts the caller as its one user.
 */
void hmem_tree_fill_slot(struct hmem_cache *cache, struct hmem_ep_cache *ep_cache,
			 struct hmem_cache_entry *entry);

/* Empties the endpoint cache's slots, gives it this empty table, and returns the old table. */
struct hmem_cache_slot *hmem_tree_replace_slots(struct hmem_cache *cache,
						struct hmem_ep_cache *ep_cache,
						struct hmem_cache_slot *slots, size_t count);

#endif
