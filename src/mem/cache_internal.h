/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Shared by the cache's two halves: cache_tree.c keeps the books, and cache.c makes the slow
 * calls. These need the cache's lock. Entries to be closed once it is dropped go on `dead`.
 */
#ifndef HMEM_MEM_CACHE_INTERNAL_H
#define HMEM_MEM_CACHE_INTERNAL_H

#include "hmem/cache.h"

/* The first entry that ends after `addr`. */
struct hmem_cache_entry *hmem_tree_first_after(struct hmem_cache *cache, uintptr_t addr);

/* Adds an entry that has its first reference, in place of all that it overlaps. */
void hmem_tree_insert(struct hmem_cache *cache, struct hmem_cache_entry *entry,
		      struct hmem_cache_list *dead);
void hmem_tree_retire(struct hmem_cache *cache, struct hmem_cache_entry *entry,
		      struct hmem_cache_list *dead);

/* Retires the entries in the memory's range that name something else. */
void hmem_tree_retire_stale(struct hmem_cache *cache, const struct hmem_memory *memory,
			    struct hmem_cache_list *dead);

void hmem_tree_hold(struct hmem_cache *cache, struct hmem_cache_entry *entry);
void hmem_tree_drop(struct hmem_cache *cache, struct hmem_cache_entry *entry,
		    struct hmem_cache_list *dead);

/* Evicts the oldest idle entries until they add up to `bytes`, or none is left. */
void hmem_tree_evict(struct hmem_cache *cache, size_t bytes, struct hmem_cache_list *dead);

/* Turns the caller's reference into a slot with one user, unless the cache is over its limits. */
void hmem_tree_fill_slot(struct hmem_cache *cache, struct hmem_ep_cache *ep_cache,
			 struct hmem_cache_entry *entry);

/* Recalls the endpoint cache's slots and gives it this empty table. Returns the old table. */
struct hmem_cache_slot *hmem_tree_replace_slots(struct hmem_cache *cache,
						struct hmem_ep_cache *ep_cache,
						struct hmem_cache_slot *slots, size_t count);

#endif
