/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Items of one size in one reserved address range. Whether a pointer is one of them can be told
 * from its value alone, without a lock and without following it.
 */
#ifndef HMEM_ARENA_H
#define HMEM_ARENA_H

#include "hmem/util.h"

#define HMEM_ARENA_MAX_ITEMS ((size_t)1 << 20)

/* Starts zeroed but for `item_size`. Its user serializes the calls that change it. */
struct hmem_arena {
	/* The range, which is empty until the first item is needed. */
	_Atomic uintptr_t start;
	atomic_size_t span;

	size_t item_size; /* A multiple of the cache line. */
	size_t count;
	size_t mapped; /* How many items have usable pages. */
};

/* Adds a zeroed item, which lasts as long as the arena. Gives -FI_EAGAIN if the range is full. */
int hmem_arena_add(struct hmem_arena *arena, void **item);

/* Unmaps every item. */
void hmem_arena_destroy(struct hmem_arena *arena);

/* Whether the pointer lies in the range. Any thread may ask at any time. */
HMEM_INLINE bool hmem_arena_contains(const struct hmem_arena *arena, const void *pointer)
{
	const size_t span = atomic_load_explicit(&arena->span, memory_order_acquire);
	const uintptr_t start = atomic_load_explicit(&arena->start, memory_order_relaxed);

	return (uintptr_t)pointer - start < span;
}

/* Whether no item has ever been added. */
HMEM_INLINE bool hmem_arena_is_unused(const struct hmem_arena *arena)
{
	return !arena->span;
}

#endif
