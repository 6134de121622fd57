/* SPDX-License-Identifier: BSD-2-Clause */
#include "space.h"

#include <stdlib.h>

struct sim_hole {
	RB_ENTRY(sim_hole) start_link;
	RB_ENTRY(sim_hole) size_link;
	uintptr_t start;
	size_t size;
};

/* Holes that overlap are equal, so a search for one byte finds the hole around it. */
static int compare_starts(const struct sim_hole *a, const struct sim_hole *b)
{
	return (a->start >= b->start + b->size) - (b->start >= a->start + a->size);
}

static int compare_sizes(const struct sim_hole *a, const struct sim_hole *b)
{
	return a->size != b->size ? hmem_compare(a->size, b->size) :
				    hmem_compare(a->start, b->start);
}

HMEM_TREE(sim_holes_by_start, sim_hole, start_link, compare_starts)
HMEM_TREE(sim_holes_by_size, sim_hole, size_link, compare_sizes)

/* Without memory for the record, the range is merely lost. */
static void add_hole(struct sim_space *space, uintptr_t start, size_t size)
{
	struct sim_hole *hole = size ? malloc(sizeof(*hole)) : NULL;

	if (!hole)
		return;
	*hole = (struct sim_hole){ .start = start, .size = size };
	RB_INSERT(sim_holes_by_start, &space->by_start, hole);
	RB_INSERT(sim_holes_by_size, &space->by_size, hole);
} /* NOLINT(clang-analyzer-unix.Malloc): the tree has it */

static struct sim_hole remove_hole(struct sim_space *space, struct sim_hole *hole)
{
	const struct sim_hole removed = *hole;

	RB_REMOVE(sim_holes_by_start, &space->by_start, hole);
	RB_REMOVE(sim_holes_by_size, &space->by_size, hole);
	free(hole);
	return removed;
}

static struct sim_hole *hole_at(struct sim_space *space, uintptr_t at)
{
	struct sim_hole key = { .start = at, .size = 1 };

	return RB_FIND(sim_holes_by_start, &space->by_start, &key);
}

static uintptr_t carve(struct sim_space *space, struct sim_hole *hole, uintptr_t start, size_t size)
{
	struct sim_hole old;

	if (!hole || !hmem_within(start, size, hole->start, hole->size))
		return 0;
	old = remove_hole(space, hole);
	add_hole(space, old.start, start - old.start);
	add_hole(space, start + size, old.start + old.size - start - size);
	return start;
}

static uintptr_t carve_smallest(struct sim_space *space, size_t least, size_t size,
				size_t alignment)
{
	struct sim_hole key = { .size = least };
	struct sim_hole *hole = RB_NFIND(sim_holes_by_size, &space->by_size, &key);

	return hole ? carve(space, hole, hmem_align_up(hole->start, alignment), size) : 0;
}

uintptr_t sim_space_take(struct sim_space *space, size_t size, size_t alignment)
{
	const uintptr_t again = hmem_align_up(space->last_given, alignment);
	uintptr_t start = carve(space, hole_at(space, again), again, size);

	if (!start)
		start = carve_smallest(space, size, size, alignment);
	return start ? start : carve_smallest(space, size + alignment, size, alignment);
}

void sim_space_give(struct sim_space *space, uintptr_t start, size_t size)
{
	struct sim_hole *neighbour = hole_at(space, start + size);

	space->last_given = start;
	if (neighbour)
		size += remove_hole(space, neighbour).size;
	neighbour = hole_at(space, start - 1);
	if (neighbour) {
		const struct sim_hole before = remove_hole(space, neighbour);

		start = before.start;
		size += before.size;
	}
	add_hole(space, start, size);
}

void sim_space_clear(struct sim_space *space)
{
	struct sim_hole *hole;

	while ((hole = RB_ROOT(&space->by_start)))
		remove_hole(space, hole); /* NOLINT(clang-analyzer-unix.Malloc): the root moves */
}
