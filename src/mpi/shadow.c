/* SPDX-License-Identifier: BSD-2-Clause */
#include "shadow.h"

#include "copier.h"
#include "hmem/log.h"
#include "pool.h"
#include "stats.h"

#define CHUNK_BYTES HMEM_MIB

/* The state of one merge. */
struct merge {
	const struct mpi_shadow *shadow;
	struct hmem_memory memory;
	char *pinned; /* Each chunk passes through this on its way to or from the device. */
};

static int copy(const struct merge *merge, enum hmem_copy_direction direction, size_t offset,
		size_t len)
{
	mpi_count_copy(len);
	return hmem_device_copy(&merge->memory,
				&(struct hmem_copy){ .direction = direction,
						     .device = merge->shadow->device + offset,
						     .host = merge->pinned,
						     .len = len },
				NULL);
}

/* Only the bytes that have changed are written, as peers may be updating their neighbours. */
static int publish(const struct merge *merge, size_t offset, size_t len)
{
	char *public_copy = merge->shadow->public_copy->data + offset;
	char *merged = merge->shadow->merged->data + offset;
	const int ret = copy(merge, HMEM_TO_HOST, offset, len);

	if (ret || !memcmp(merge->pinned, merged, len))
		return ret;
	for (size_t i = 0; i < len; i++)
		if (merge->pinned[i] != merged[i])
			public_copy[i] = merged[i] = merge->pinned[i];
	return 0;
}

/*
 * One copy covers all the changes in a chunk. The bytes between them are written as they were,
 * which is safe because the separate model forbids stores to a window that is being updated.
 */
static int acquire(const struct merge *merge, size_t offset, size_t len)
{
	const char *public_copy = merge->shadow->public_copy->data;
	char *merged = merge->shadow->merged->data;
	size_t end = offset + len;

	if (!memcmp(public_copy + offset, merged + offset, len))
		return 0;
	while (offset < end && public_copy[offset] == merged[offset])
		offset++;
	while (offset < end && public_copy[end - 1] == merged[end - 1])
		end--;
	/* The public copy is read once, so that the other two agree even if it changes now. */
	memcpy(merge->pinned, public_copy + offset, end - offset);
	memcpy(merged + offset, merge->pinned, end - offset);
	return copy(merge, HMEM_TO_DEVICE, offset, end - offset);
}

static int find_memory(const struct mpi_shadow *shadow, struct hmem_memory *memory)
{
	int ret;

	if (!mpi_is_device(shadow->device, memory))
		return HMEM_REFUSE(
			FI_EFAULT,
			"the window's memory at %p has been freed; free the window first",
			(void *)shadow->device);
	ret = hmem_device_check_bounds(memory, shadow->device, shadow->size);
	return ret ? ret : hmem_device_sync(memory, shadow->device);
}

static int merge_range(struct mpi_shadow *shadow, size_t offset, size_t end, bool acquires)
{
	struct merge merge = { .shadow = shadow };
	struct hmem_bounce *bounce;
	int ret = find_memory(shadow, &merge.memory);

	if (!ret)
		ret = mpi_pool_get(hmem_min(shadow->size, CHUNK_BYTES), &merge.memory, &bounce);
	if (ret)
		return ret;
	merge.pinned = bounce->data;
	for (; !ret && offset < end; offset += CHUNK_BYTES) {
		const size_t len = hmem_min(end - offset, CHUNK_BYTES);

		ret = publish(&merge, offset, len);
		if (!ret && acquires)
			ret = acquire(&merge, offset, len);
	}
	mpi_pool_put(bounce);
	return ret;
}

int mpi_shadow_merge(struct mpi_shadow *shadow)
{
	return merge_range(shadow, 0, shadow->size, true);
}

int mpi_shadow_publish(struct mpi_shadow *shadow, size_t offset, size_t len)
{
	return merge_range(shadow, offset, offset + len, false);
}

/* The two copies start out equal, so the first merge makes both the same as the device memory. */
int mpi_shadow_open(struct mpi_shadow *shadow)
{
	struct hmem_memory memory;
	int ret = find_memory(shadow, &memory);

	if (!ret)
		ret = mpi_pool_get(shadow->size, NULL, &shadow->public_copy);
	if (!ret)
		ret = mpi_pool_get(shadow->size, NULL, &shadow->merged);
	if (ret)
		return ret;
	memset(shadow->public_copy->data, 0, shadow->size);
	memset(shadow->merged->data, 0, shadow->size);
	return mpi_shadow_merge(shadow);
}

void mpi_shadow_close(struct mpi_shadow *shadow)
{
	if (shadow->public_copy)
		mpi_pool_put(shadow->public_copy);
	if (shadow->merged)
		mpi_pool_put(shadow->merged);
}
