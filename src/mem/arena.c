/* SPDX-License-Identifier: BSD-2-Clause */
#include "hmem/arena.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <rdma/fi_errno.h>

/* This many items are a whole number of pages, for pages of up to 64 KiB. */
#define ITEMS_PER_STEP 1024

/* Under `ulimit -v`, an arena takes about one part in this many. */
#define ADDRESS_SPACE_PARTS 64

static char *item_at(const struct hmem_arena *arena, size_t index)
{
	return (char *)atomic_load(&arena->start) + index * arena->item_size;
}

static size_t choose_span(size_t item_size)
{
	const size_t step_bytes = ITEMS_PER_STEP * item_size;
	struct rlimit limit = { .rlim_cur = RLIM_INFINITY };

	getrlimit(RLIMIT_AS, &limit);
	return hmem_min((limit.rlim_cur / ADDRESS_SPACE_PARTS / step_bytes + 1) * step_bytes,
			HMEM_ARENA_MAX_ITEMS * item_size);
}

static int reserve_range(struct hmem_arena *arena)
{
	const size_t bytes = choose_span(arena->item_size);
	void *range =
		mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (range == MAP_FAILED)
		return -FI_ENOMEM;
	arena->start = (uintptr_t)range;
	arena->span = bytes;
	return 0;
}

int hmem_arena_add(struct hmem_arena *arena, void **item)
{
	const size_t step_bytes = ITEMS_PER_STEP * arena->item_size;

	if (!arena->span && reserve_range(arena))
		return -FI_ENOMEM;
	if (arena->count * arena->item_size == arena->span)
		return -FI_EAGAIN;
	*item = item_at(arena, arena->count);
	if (arena->count == arena->mapped) {
		if (mprotect(*item, step_bytes, PROT_READ | PROT_WRITE))
			return -FI_ENOMEM;
		HMEM_SCAN_FOR_POINTERS(*item, step_bytes);
		arena->mapped += ITEMS_PER_STEP;
	}
	arena->count++;
	return 0;
}

void hmem_arena_destroy(struct hmem_arena *arena)
{
	if (!arena->span)
		return;
	HMEM_UNPOISON(item_at(arena, 0), arena->count * arena->item_size);
	for (size_t i = 0; i < arena->mapped; i += ITEMS_PER_STEP)
		HMEM_STOP_SCANNING(item_at(arena, i), ITEMS_PER_STEP * arena->item_size);
	munmap(item_at(arena, 0), arena->span);
}
