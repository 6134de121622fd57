/* SPDX-License-Identifier: BSD-2-Clause */
#include "buffer.h"

#include <stdlib.h>

#include "hmem/log.h"
#include "pool.h"

/* The host buffer is aligned as the program's is, up to this, for the sake of reductions. */
#define ALIGNMENT ((size_t)16)

/* A host buffer that is mostly gaps is not pinned, so that the gaps take no memory. */
enum {
	MAX_PINNED_WASTE = 4
};

/* The part of the host buffer that is used, counted from `host`. */
struct extent {
	int64_t low;
	int64_t high;
	size_t data;
};

static bool follows(const struct mpi_part *last, const struct mpi_part *part)
{
	return part->type == last->type && part->flow == last->flow && part->slot == last->slot &&
	       part->offset == last->offset && part->index == last->index + last->count;
}

int mpi_buffer_add(struct mpi_buffer *buffer, const struct mpi_part *part)
{
	struct mpi_block block = { .part = *part };
	int ret;

	if (buffer->count && follows(&buffer->blocks[buffer->count - 1].part, part)) {
		buffer->blocks[buffer->count - 1].part.count += part->count;
		return 0;
	}
	if (buffer->count == buffer->room) {
		struct mpi_block *blocks =
			reallocarray(buffer->blocks, 2 * buffer->room + 1, sizeof(*blocks));

		if (!blocks)
			return -FI_ENOMEM;
		buffer->blocks = blocks;
		buffer->room = 2 * buffer->room + 1;
	}
	ret = mpi_datatype_get(part->type, &block.datatype);
	if (!ret)
		buffer->blocks[buffer->count++] = block;
	return ret;
}

static int64_t user_offset(const struct mpi_block *block)
{
	return block->part.index * block->datatype->decoded.map.extent + block->part.offset;
}

struct mpi_elements mpi_buffer_elements(const struct mpi_buffer *buffer,
					const struct mpi_block *block)
{
	return (struct mpi_elements){ .datatype = block->datatype,
				      .count = (size_t)block->part.count,
				      .user = buffer->user + (uintptr_t)user_offset(block),
				      .host = (char *)((uintptr_t)buffer->host +
						       (uintptr_t)block->host_offset),
				      .packed = block->packed };
}

bool mpi_buffer_finds_device(struct mpi_buffer *buffer)
{
	const struct mpi_elements last =
		mpi_buffer_elements(buffer, &buffer->blocks[buffer->count - 1]);
	struct mpi_copier copier = { .action = ACTION_CHECK, .error = &(int){ 0 } };

	mpi_copier_add(&copier, &last, SIZE_MAX);
	buffer->memory = copier.memory;
	return copier.memory.size != 0;
}

/* Sets the block's place in the host buffer, and widens `used` to hold it. */
static int place(struct mpi_block *block, enum mpi_layout layout, struct extent *used)
{
	const struct mpi_typemap *map = &block->datatype->decoded.map;
	const size_t bytes = (size_t)block->part.count * map->size;
	int64_t low;
	int64_t high;
	const int ret = mpi_find_span(block->datatype, (size_t)block->part.count, &low, &high);

	if (ret)
		return ret;
	block->packed = layout != LAYOUT_SAME && block->datatype->packed_type;
	if (block->packed) {
		low = 0;
		high = (int64_t)bytes;
	} else if (!mpi_typemap_is_contiguous(map)) {
		/* A reduction may write the padding after the last element. */
		high += (int64_t)ALIGNMENT;
	}
	if (layout == LAYOUT_SEPARATE)
		block->host_offset =
			(int64_t)hmem_align_up((uintptr_t)(used->high - low), ALIGNMENT);
	else
		block->host_offset =
			block->packed ? block->part.index * (int64_t)map->size : user_offset(block);
	if (!used->data || block->host_offset + low < used->low)
		used->low = block->host_offset + low;
	if (!used->data || block->host_offset + high > used->high)
		used->high = block->host_offset + high;
	used->data += bytes;
	return 0;
}

int mpi_buffer_stage(struct mpi_buffer *buffer, enum mpi_layout layout)
{
	struct extent used = { 0 };
	size_t lead;
	size_t len;
	int ret = 0;

	for (size_t i = 0; !ret && i < buffer->count; i++)
		ret = place(&buffer->blocks[i], layout, &used);
	if (ret)
		return ret;
	lead = ((layout == LAYOUT_SAME ? buffer->user : 0) + (uintptr_t)used.low) % ALIGNMENT;
	len = lead + (size_t)(used.high - used.low);
	ret = mpi_pool_get(
		len,
		len <= HMEM_MIB || len / MAX_PINNED_WASTE <= used.data ? &buffer->memory : NULL,
		&buffer->bounce);
	if (!ret)
		buffer->host =
			(char *)((uintptr_t)buffer->bounce->data + lead - (uintptr_t)used.low);
	return ret;
}

void mpi_buffer_free(struct mpi_buffer *buffer)
{
	for (size_t i = 0; i < buffer->count; i++)
		mpi_datatype_put(buffer->blocks[i].datatype);
	free(buffer->blocks);
	if (buffer->bounce)
		mpi_pool_put(buffer->bounce);
}
