/* SPDX-License-Identifier: BSD-2-Clause */
/* The parts of the MR cache that call the provider or the driver, always without its lock. */
#include <stdlib.h>

#include "cache_internal.h"

/* GPUs pin in pages of this size, so a smaller range would save no room. */
#define PARTIAL_ALIGNMENT (64 * HMEM_KIB)

enum {
	EP_CACHE_MAX_SLOTS = 2048,
	EP_CACHE_GROWTH = 4,
	/* This exceeds one, so that stale entries are swept faster than misses create them. */
	SWEEP_PER_MISS = 4,
	REFUSAL_LIFE_MS = 1000
};

struct request {
	struct hmem_memory *memory;
	uintptr_t addr;
	size_t len;
};

void hmem_cache_init(struct hmem_cache *cache, const struct hmem_cache_config *config)
{
	*cache = (struct hmem_cache){ .config = *config, .lock.needless = config->single_threaded };
	TAILQ_INIT(&cache->idle);
}

static void destroy_entry(struct hmem_cache *cache, struct hmem_cache_entry *entry)
{
	if (entry->registration.mr) {
		cache->config.mr_ops->close(cache->config.mr_ops, &entry->registration);
		hmem_count(&cache->config.counters->cache_entries, (uint64_t)-1);
		hmem_count(&cache->config.counters->cache_bytes, -entry->len);
	}
	free(entry);
}

/* Takes the cache's lock, and starts an empty list of entries to close. */
static void lock_cache(struct hmem_cache *cache, struct hmem_cache_list *dead)
{
	TAILQ_INIT(dead);
	hmem_lock(&cache->lock);
}

/* Drops the lock, closes the entries on `dead`, and returns whether there were any. */
static bool unlock_and_close(struct hmem_cache *cache, struct hmem_cache_list *dead)
{
	struct hmem_cache_entry *entry;
	struct hmem_cache_entry *next;
	const bool any = !TAILQ_EMPTY(dead);

	hmem_unlock(&cache->lock);
	TAILQ_FOREACH_SAFE(entry, dead, link, next)
		destroy_entry(cache, entry);
	return any;
}

void hmem_cache_attach(struct hmem_cache *cache, struct hmem_ep_cache *ep_cache)
{
	hmem_lock(&cache->lock);
	TAILQ_INIT(&ep_cache->by_last_use);
	hmem_tree_replace_slots(cache, ep_cache, ep_cache->first_slots, HMEM_EP_CACHE_MIN_SLOTS);
	LIST_INSERT_HEAD(&cache->ep_caches, ep_cache, link);
	hmem_unlock(&cache->lock);
}

static void replace_slots(struct hmem_cache *cache, struct hmem_ep_cache *ep_cache,
			  struct hmem_cache_slot *slots, size_t count)
{
	struct hmem_cache_slot *old;

	hmem_lock(&cache->lock);
	old = hmem_tree_replace_slots(cache, ep_cache, slots, count);
	hmem_unlock(&cache->lock);
	if (old != ep_cache->first_slots)
		free(old);
}

void hmem_cache_detach(struct hmem_cache *cache, struct hmem_ep_cache *ep_cache)
{
	replace_slots(cache, ep_cache, ep_cache->first_slots, HMEM_EP_CACHE_MIN_SLOTS);
	hmem_lock(&cache->lock);
	LIST_REMOVE(ep_cache, link);
	hmem_unlock(&cache->lock);
}

/*
 * Returns the number of slots that the endpoint cache should grow to, or 0 if it should not. The
 * caller holds the cache's lock, which keeps the table from changing.
 */
static size_t wanted_size(const struct hmem_ep_cache *ep_cache)
{
	const size_t size = ep_cache->mask + 1;

	return ep_cache->conflicts > size / 2 && size < EP_CACHE_MAX_SLOTS ?
		       size * EP_CACHE_GROWTH :
		       0;
}

static void grow_ep_cache(struct hmem_cache *cache, struct hmem_ep_cache *ep_cache, size_t size)
{
	struct hmem_cache_slot *slots = calloc(size, sizeof(*slots));

	if (slots)
		replace_slots(cache, ep_cache, slots, size);
}

void hmem_cache_release(struct hmem_cache *cache, struct hmem_cache_entry *entry)
{
	struct hmem_cache_list dead;

	lock_cache(cache, &dead);
	hmem_tree_drop(cache, entry, &dead);
	unlock_and_close(cache, &dead);
}

static bool evict(struct hmem_cache *cache, size_t bytes)
{
	struct hmem_cache_list dead;

	lock_cache(cache, &dead);
	hmem_tree_evict(cache, bytes, &dead);
	return unlock_and_close(cache, &dead);
}

bool hmem_cache_flush(struct hmem_cache *cache)
{
	return evict(cache, SIZE_MAX);
}

/*
 * Returns whether an entry's allocation still exists. It is given a copy of the entry, because
 * another thread may free the original at any moment.
 */
static bool is_alive(const struct hmem_cache_entry *copy)
{
	struct hmem_memory now;

	return hmem_device_query(1U << copy->runtime, (const void *)copy->start, &now) &&
	       hmem_device_reidentify(&now, copy->start, copy->len) &&
	       hmem_cache_entry_names(copy, &now);
}

static bool next_to_sweep(struct hmem_cache *cache, struct hmem_cache_entry *copy)
{
	const struct hmem_cache_entry *entry;

	hmem_lock(&cache->lock);
	entry = hmem_tree_first_after(cache, cache->sweep_cursor);
	if (!entry)
		entry = hmem_tree_first_after(cache, 0);
	if (entry) {
		*copy = *entry;
		cache->sweep_cursor = entry->start + entry->len;
	}
	hmem_unlock(&cache->lock);
	return entry != NULL;
}

static void retire_original(struct hmem_cache *cache, const struct hmem_cache_entry *copy)
{
	struct hmem_cache_entry *entry;
	struct hmem_cache_list dead;

	lock_cache(cache, &dead);
	entry = hmem_tree_first_after(cache, copy->start);
	if (entry && entry->start == copy->start && entry->id == copy->id) {
		hmem_count(&cache->config.counters->cache_stale, !entry->refusal);
		hmem_tree_retire(cache, entry, &dead);
	}
	unlock_and_close(cache, &dead);
}

void hmem_cache_sweep(struct hmem_cache *cache, size_t max)
{
	struct hmem_cache_entry copy;

	hmem_lock(&cache->lock);
	max = hmem_min(max, cache->count);
	hmem_unlock(&cache->lock);
	while (max-- && next_to_sweep(cache, &copy))
		if (!is_alive(&copy))
			retire_original(cache, &copy);
}

static int register_range(struct hmem_cache *cache, const struct hmem_memory *memory,
			  struct hmem_cache_entry *entry)
{
	struct hmem_mr_ops *mr_ops = cache->config.mr_ops;

	return mr_ops->open(mr_ops, memory, entry->start, entry->len, &entry->registration);
}

/*
 * Some drivers report a full BAR window as a bad address. So for memory that ought to be
 * registrable, any failure but "unsupported" may be for lack of room.
 */
static bool room_may_help(const struct hmem_memory *memory, int error)
{
	return hmem_is_lack_of_room(error) ||
	       (error != -FI_ENOSYS && error != -FI_EOPNOTSUPP && error != HMEM_ERROR_UNORDERED &&
		hmem_device_is_plain(memory));
}

static int register_with_eviction(struct hmem_cache *cache, const struct hmem_memory *memory,
				  struct hmem_cache_entry *entry)
{
	int ret = register_range(cache, memory, entry);

	if (ret && room_may_help(memory, ret) && evict(cache, entry->len))
		ret = register_range(cache, memory, entry);
	if (ret && room_may_help(memory, ret) && evict(cache, SIZE_MAX))
		ret = register_range(cache, memory, entry);
	return ret;
}

static int register_request(struct hmem_cache *cache, const struct request *request, bool whole,
			    struct hmem_cache_entry *entry)
{
	const struct hmem_memory *memory = request->memory;
	uintptr_t start = request->addr;
	uintptr_t stop = request->addr + request->len;

	if (!(memory->flags & HMEM_MEMORY_ANONYMOUS)) {
		start = hmem_max(hmem_align_down(start, PARTIAL_ALIGNMENT), memory->base);
		stop = hmem_min(hmem_align_up(stop, PARTIAL_ALIGNMENT),
				memory->base + memory->size);
	}
	if (whole) {
		int ret;

		entry->start = memory->base;
		entry->len = memory->size;
		ret = register_with_eviction(cache, memory, entry);
		if (!ret || stop - start == memory->size || !room_may_help(memory, ret))
			return ret;
	}
	entry->start = start;
	entry->len = stop - start;
	return register_with_eviction(cache, memory, entry);
}

/* Returns a referenced entry that covers the request, or NULL. The caller holds the lock. */
static struct hmem_cache_entry *find(struct hmem_cache *cache, const struct request *request)
{
	struct hmem_cache_entry *entry = hmem_tree_first_after(cache, request->addr);

	if (!entry || !hmem_cache_entry_names(entry, request->memory) ||
	    !hmem_within(request->addr, request->len, entry->start, entry->len) ||
	    (entry->refusal && hmem_coarse_ms() >= entry->refusal_expiry))
		return NULL;
	hmem_tree_hold(cache, entry);
	return entry;
}

/* Drops stale entries before a registration. Returns whether to try the whole allocation. */
static bool prepare_miss(struct hmem_cache *cache, const struct hmem_memory *memory)
{
	const struct hmem_cache_entry *sibling;
	struct hmem_cache_list dead;
	bool whole;

	if (memory->flags & HMEM_MEMORY_ANONYMOUS)
		return false;
	lock_cache(cache, &dead);
	hmem_tree_retire_stale(cache, memory, &dead);

	/* If part of it is registered, the whole did not fit. */
	sibling = hmem_tree_first_after(cache, memory->base);
	whole = !sibling || !hmem_cache_entry_names(sibling, memory) || sibling->refusal ||
		sibling->len == memory->size;
	unlock_and_close(cache, &dead);
	hmem_cache_sweep(cache, SWEEP_PER_MISS);
	return whole;
}

/* Inserts a new entry and returns it. If another thread was quicker, it returns that one's. */
static struct hmem_cache_entry *publish(struct hmem_cache *cache, struct hmem_ep_cache *ep_cache,
					const struct request *request,
					struct hmem_cache_entry *fresh)
{
	struct hmem_cache_entry *entry;
	struct hmem_cache_list dead;

	lock_cache(cache, &dead);
	entry = find(cache, request);
	if (entry) {
		TAILQ_INSERT_TAIL(&dead, fresh, link);
	} else {
		entry = fresh;
		hmem_tree_insert(cache, entry, &dead);
	}
	if (ep_cache && !entry->refusal)
		hmem_tree_fill_slot(cache, ep_cache, entry);
	unlock_and_close(cache, &dead);
	return entry;
}

static HMEM_OUT_OF_LINE int miss(struct hmem_cache *cache, struct hmem_ep_cache *ep_cache,
				 const struct request *request, struct hmem_cache_entry **result)
{
	struct hmem_counters *counters = cache->config.counters;
	struct hmem_memory *memory = request->memory;
	const bool anonymous = memory->flags & HMEM_MEMORY_ANONYMOUS;
	struct hmem_cache_entry *entry = malloc(sizeof(*entry));
	int ret;

	if (!entry)
		return -FI_ENOMEM;
	*entry = (struct hmem_cache_entry){ .id = memory->id,
					    .base = memory->base,
					    .runtime = memory->runtime,
					    .retired = true,
					    .refs = 1 };
	hmem_count(&counters->cache_misses, 1);
	hmem_device_measure(memory);
	ret = register_request(cache, request, prepare_miss(cache, memory), entry);
	if (!ret) {
		hmem_count(&counters->registrations, 1);
		hmem_count(&counters->cache_entries, 1);
		hmem_count(&counters->cache_bytes, entry->len);
	} else if (cache->config.remember_refusals && !anonymous && !hmem_is_lack_of_room(ret)) {
		entry->refusal = ret;
		entry->refusal_expiry = hmem_coarse_ms() + REFUSAL_LIFE_MS;
	} else {
		free(entry);
		return ret;
	}
	*result = anonymous ? entry : publish(cache, ep_cache, request, entry);
	return 0;
}

int hmem_cache_acquire(struct hmem_cache *cache, struct hmem_ep_cache *ep_cache,
		       struct hmem_memory *memory, uintptr_t addr, size_t len,
		       struct hmem_cache_entry **entry)
{
	const struct request request = { memory, addr, len };
	struct hmem_cache_entry *found;
	size_t new_size;
	int ret = 0;

	hmem_lock(&cache->lock);
	found = memory->flags & HMEM_MEMORY_ANONYMOUS ? NULL : find(cache, &request);
	if (found && !found->refusal && ep_cache)
		hmem_tree_fill_slot(cache, ep_cache, found);
	new_size = ep_cache ? wanted_size(ep_cache) : 0;
	hmem_unlock(&cache->lock);

	if (new_size)
		grow_ep_cache(cache, ep_cache, new_size);
	if (!found)
		ret = miss(cache, ep_cache, &request, &found);
	else if (!found->refusal)
		hmem_count(&cache->config.counters->cache_hits, 1);
	if (!ret && found->refusal) {
		ret = found->refusal;
		hmem_cache_release(cache, found);
	} else if (!ret) {
		*entry = found;
	}
	return ret;
}
