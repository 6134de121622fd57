/* SPDX-License-Identifier: BSD-2-Clause */
/* The cache's bookkeeping: the tree, the LRU list and the slots. */
#include "cache_internal.h"

static int compare_entries(const struct hmem_cache_entry *a, const struct hmem_cache_entry *b)
{
	return hmem_compare(a->start, b->start);
}

HMEM_TREE(hmem_cache_tree, hmem_cache_entry, node, compare_entries)

struct hmem_cache_entry *hmem_tree_first_after(struct hmem_cache *cache, uintptr_t addr)
{
	struct hmem_cache_entry *entry = RB_ROOT(&cache->tree);
	struct hmem_cache_entry *first = NULL;

	while (entry) {
		if (entry->start + entry->len <= addr) {
			entry = RB_RIGHT(entry, node);
			continue;
		}
		first = entry;
		if (entry->start <= addr)
			break;
		entry = RB_LEFT(entry, node);
	}
	return first;
}

static size_t registered_bytes(const struct hmem_cache_entry *entry)
{
	return entry->refusal ? 0 : entry->len;
}

static bool is_over_limits(const struct hmem_cache *cache)
{
	return cache->count > cache->config.max_count || cache->bytes > cache->config.max_bytes;
}

/*
 * Empties a slot, and turns its users into references on the entry. The caller also holds the
 * endpoint cache's lock.
 */
static void empty_slot(struct hmem_cache *cache, struct hmem_ep_cache *ep_cache,
		       struct hmem_cache_slot *slot)
{
	struct hmem_cache_entry *entry = slot->entry;

	entry->refs += slot->users;
	if (!--entry->refs)
		TAILQ_INSERT_TAIL(&cache->idle, entry, link);
	TAILQ_REMOVE(&ep_cache->by_last_use, slot, link);
	slot->entry = NULL;
	cache->slot_count--;
}

static void empty_all_slots(struct hmem_cache *cache, struct hmem_ep_cache *ep_cache)
{
	struct hmem_cache_slot *slot;
	struct hmem_cache_slot *next;

	TAILQ_FOREACH_SAFE(slot, &ep_cache->by_last_use, link, next)
		empty_slot(cache, ep_cache, slot);
}

/* Empties the slots that hold `entry` in every endpoint cache, or all slots if it is NULL. */
static void empty_slots_of(struct hmem_cache *cache, const struct hmem_cache_entry *entry)
{
	struct hmem_ep_cache *ep_cache;

	LIST_FOREACH(ep_cache, &cache->ep_caches, link) {
		if (!cache->slot_count || (entry && !entry->refs))
			break;
		hmem_lock(&ep_cache->lock);
		if (!entry)
			empty_all_slots(cache, ep_cache);
		else if (ep_cache->slots[entry->id & ep_cache->mask].entry == entry)
			empty_slot(cache, ep_cache, &ep_cache->slots[entry->id & ep_cache->mask]);
		hmem_unlock(&ep_cache->lock);
	}
}

void hmem_tree_fill_slot(struct hmem_cache *cache, struct hmem_ep_cache *ep_cache,
			 struct hmem_cache_entry *entry)
{
	struct hmem_cache_slot *slot;

	if (is_over_limits(cache))
		return;
	hmem_lock(&ep_cache->lock);
	slot = &ep_cache->slots[entry->id & ep_cache->mask];
	if (slot->entry) {
		ep_cache->conflicts += slot->entry != entry;
		empty_slot(cache, ep_cache, slot);
	}
	slot->entry = entry;
	slot->users = 1; /* The caller is the user, and its reference is now the slot's. */
	TAILQ_INSERT_TAIL(&ep_cache->by_last_use, slot, link);
	cache->slot_count++;
	hmem_unlock(&ep_cache->lock);
}

struct hmem_cache_slot *hmem_tree_replace_slots(struct hmem_cache *cache,
						struct hmem_ep_cache *ep_cache,
						struct hmem_cache_slot *slots, size_t count)
{
	struct hmem_cache_slot *old;

	hmem_lock(&ep_cache->lock);
	empty_all_slots(cache, ep_cache);
	old = ep_cache->slots;
	ep_cache->slots = slots;
	ep_cache->mask = count - 1;
	ep_cache->conflicts = 0;
	hmem_unlock(&ep_cache->lock);
	return old;
}

void hmem_tree_retire(struct hmem_cache *cache, struct hmem_cache_entry *entry,
		      struct hmem_cache_list *dead)
{
	empty_slots_of(cache, entry);
	RB_REMOVE(hmem_cache_tree, &cache->tree, entry);
	entry->retired = true;
	cache->count--;
	cache->bytes -= registered_bytes(entry);
	if (!entry->refs) {
		TAILQ_REMOVE(&cache->idle, entry, link);
		TAILQ_INSERT_TAIL(dead, entry, link);
	}
}

/*
 * Retires the entries that overlap the range, except those of the allocation `keep`. Returns how
 * many of them had an MR.
 */
static size_t retire_range(struct hmem_cache *cache, uintptr_t start, size_t len,
			   const struct hmem_memory *keep, struct hmem_cache_list *dead)
{
	struct hmem_cache_entry *entry = hmem_tree_first_after(cache, start);
	size_t retired = 0;

	while (entry && entry->start < start + len) {
		struct hmem_cache_entry *next = RB_NEXT(hmem_cache_tree, &cache->tree, entry);

		if (!keep || !hmem_cache_entry_names(entry, keep)) {
			retired += !entry->refusal;
			hmem_tree_retire(cache, entry, dead);
		}
		entry = next;
	}
	return retired;
}

void hmem_tree_retire_stale(struct hmem_cache *cache, const struct hmem_memory *memory,
			    struct hmem_cache_list *dead)
{
	hmem_count(&cache->config.counters->cache_stale,
		   retire_range(cache, memory->base, memory->size, memory, dead));
}

static size_t evict_oldest(struct hmem_cache *cache, struct hmem_cache_list *dead)
{
	struct hmem_cache_entry *entry = TAILQ_FIRST(&cache->idle);

	hmem_count(&cache->config.counters->cache_evictions, !entry->refusal);
	hmem_tree_retire(cache, entry, dead);
	return registered_bytes(entry);
}

static void enforce_limits(struct hmem_cache *cache, struct hmem_cache_list *dead)
{
	if (!is_over_limits(cache))
		return;
	empty_slots_of(cache, NULL);
	while (is_over_limits(cache) && !TAILQ_EMPTY(&cache->idle))
		evict_oldest(cache, dead);
}

void hmem_tree_evict(struct hmem_cache *cache, size_t bytes, struct hmem_cache_list *dead)
{
	empty_slots_of(cache, NULL);
	for (size_t freed = 0; freed < bytes && !TAILQ_EMPTY(&cache->idle);)
		freed += evict_oldest(cache, dead);
}

void hmem_tree_insert(struct hmem_cache *cache, struct hmem_cache_entry *entry,
		      struct hmem_cache_list *dead)
{
	retire_range(cache, entry->start, entry->len, NULL, dead);
	entry->retired = false;
	RB_INSERT(hmem_cache_tree, &cache->tree, entry);
	cache->count++;
	cache->bytes += registered_bytes(entry);
	enforce_limits(cache, dead);
}

void hmem_tree_hold(struct hmem_cache *cache, struct hmem_cache_entry *entry)
{
	if (!entry->refs++)
		TAILQ_REMOVE(&cache->idle, entry, link);
}

void hmem_tree_drop(struct hmem_cache *cache, struct hmem_cache_entry *entry,
		    struct hmem_cache_list *dead)
{
	if (--entry->refs)
		return;
	TAILQ_INSERT_TAIL(entry->retired ? dead : &cache->idle, entry, link);
	enforce_limits(cache, dead);
}
