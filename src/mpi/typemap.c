/* SPDX-License-Identifier: BSD-2-Clause */
#include "typemap.h"

#include <stdlib.h>

/* Returns whether each copy of the run begins where the rows of the last would go on. */
static bool continues(const struct mpi_repeat *repeat, const struct mpi_run *run)
{
	return repeat->stride == (int64_t)run->rows * run->stride &&
	       repeat->map->size == run->rows * run->packed_stride;
}

size_t mpi_repeat_count(const struct mpi_repeat *repeat, const struct mpi_run *run)
{
	return hmem_min(repeat->count, continues(repeat, run) ? 1 : run->rows);
}

/* The copies of a run are a grid, which is cut along its longer side to need fewer runs. */
struct mpi_run mpi_repeat_run(const struct mpi_repeat *repeat, const struct mpi_run *run,
			      size_t index)
{
	struct mpi_run part = *run;

	part.offset += repeat->offset;
	if (continues(repeat, run) && run->rows == 1) {
		part.len *= repeat->count;
		part.stride = (int64_t)part.len;
		part.packed_stride = part.len;
	} else if (continues(repeat, run)) {
		part.rows *= repeat->count;
	} else if (run->rows >= repeat->count) {
		part.offset += (int64_t)index * repeat->stride;
		part.packed_offset += index * repeat->map->size;
	} else {
		part.offset += (int64_t)index * run->stride;
		part.packed_offset += index * run->packed_stride;
		part.rows = repeat->count;
		part.stride = repeat->stride;
		part.packed_stride = repeat->map->size;
	}
	return part;
}

/* Makes one row part of the last run if it can, which finds the pattern in an indexed type. */
static bool merge(struct mpi_run *last, const struct mpi_run *row)
{
	const int64_t distance = row->offset - last->offset;
	const size_t packed_distance = row->packed_offset - last->packed_offset;

	if (row->rows != 1 || row->packed_offset < last->packed_offset)
		return false;
	if (last->rows == 1 && distance == (int64_t)last->len && packed_distance == last->len) {
		last->len += row->len;
		last->stride = (int64_t)last->len;
		last->packed_stride = last->len;
		return true;
	}
	if (row->len != last->len || distance < (int64_t)last->len)
		return false;
	if (last->rows == 1) {
		last->stride = distance;
		last->packed_stride = packed_distance;
	}
	if (distance != (int64_t)last->rows * last->stride ||
	    packed_distance != last->rows * last->packed_stride)
		return false;
	last->rows++;
	return true;
}

static void add_run(struct mpi_typemap *map, const struct mpi_run *run)
{
	if (map->count && merge(&map->runs[map->count - 1], run))
		return;
	if (map->count == map->room) {
		struct mpi_run *runs = reallocarray(map->runs, 2 * map->room + 1, sizeof(*runs));

		if (!runs) {
			map->failed = true;
			return;
		}
		map->runs = runs;
		map->room = 2 * map->room + 1;
	}
	map->runs[map->count++] = *run;
}

void mpi_typemap_append(struct mpi_typemap *map, const struct mpi_repeat *repeat)
{
	map->failed |= repeat->map->failed;
	for (size_t i = 0; i < repeat->map->count; i++) {
		const struct mpi_run *run = &repeat->map->runs[i];

		for (size_t j = 0; j < mpi_repeat_count(repeat, run) && !map->failed; j++) {
			struct mpi_run part = mpi_repeat_run(repeat, run, j);

			part.packed_offset += map->size;
			add_run(map, &part);
		}
	}
	map->size += repeat->count * repeat->map->size;
}

void mpi_typemap_append_bytes(struct mpi_typemap *map, int64_t offset, size_t len)
{
	if (len)
		add_run(map, &(struct mpi_run){ len, 1, offset, (int64_t)len, map->size, len });
	map->size += len;
}
