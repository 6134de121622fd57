/* SPDX-License-Identifier: BSD-2-Clause */
#include "data/held.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	FIRST_CAPACITY = 64
};

static struct hmem_comp *at(const struct hmem_comp_queue *comps, size_t index)
{
	return &comps->ring[(comps->first + index) & (comps->capacity - 1)];
}

/* Only the lock's holder writes, so no atomic instruction is needed. */
static void set_count(struct hmem_comp_queue *comps, size_t count)
{
	atomic_store_explicit(&comps->count, count, memory_order_release);
}

void hmem_comp_queue_destroy(struct hmem_comp_queue *comps)
{
	for (size_t i = 0; i < comps->count; i++)
		free(at(comps, i)->err_data);
	free(comps->lent_err_data);
	free(comps->ring);
}

int hmem_comp_queue_reserve(struct hmem_comp_queue *comps, size_t more)
{
	const size_t count = comps->count;
	size_t capacity = hmem_max(comps->capacity, FIRST_CAPACITY);
	struct hmem_comp *ring;

	if (count + more <= comps->capacity)
		return 0;
	while (capacity < count + more)
		capacity *= 2;
	ring = malloc(capacity * sizeof(*ring));
	if (!ring)
		return -FI_ENOMEM;
	for (size_t i = 0; i < count; i++)
		ring[i] = *at(comps, i);
	free(comps->ring);
	comps->ring = ring;
	comps->capacity = capacity;
	comps->first = 0;
	return 0;
}

void hmem_comp_queue_reserve_nofail(struct hmem_comp_queue *comps, size_t more)
{
	while (hmem_comp_queue_reserve(comps, more))
		usleep(1000);
}

void hmem_comp_queue_push(struct hmem_comp_queue *comps, const struct hmem_comp *entry)
{
	*at(comps, comps->count) = *entry;
	set_count(comps, comps->count + 1);
}

struct hmem_comp hmem_comp_from_error(const union hmem_cq_err_entry *error)
{
	struct hmem_comp copy = {
		.source = error->tail.src_addr,
		.error = error->entry.err ? error->entry.err : FI_EOTHER,
		.prov_errno = error->entry.prov_errno,
		.olen = error->entry.olen,
	};

	memcpy(&copy.entry, &error->entry, sizeof(copy.entry));
	if (error->entry.err_data && error->entry.err_data_size)
		copy.err_data = malloc(error->entry.err_data_size);
	if (copy.err_data) {
		copy.err_data_size = error->entry.err_data_size;
		memcpy(copy.err_data, error->entry.err_data, copy.err_data_size);
	}
	return copy;
}

static void pop(struct hmem_comp_queue *comps, size_t count)
{
	comps->first += count;
	set_count(comps, comps->count - count);
}

ssize_t hmem_comp_queue_read(struct hmem_comp_queue *comps, void *buf, size_t entry_size,
			     size_t count, fi_addr_t *sources)
{
	size_t done = 0;

	if (!comps->count)
		return -FI_EAGAIN;
	if (at(comps, 0)->error)
		return -FI_EAVAIL;
	for (count = hmem_min(count, comps->count); done < count && !at(comps, done)->error;
	     done++) {
		memcpy((char *)buf + done * entry_size, &at(comps, done)->entry, entry_size);
		if (sources)
			sources[done] = at(comps, done)->source;
	}
	pop(comps, done);
	return (ssize_t)done;
}

ssize_t hmem_comp_queue_read_error(struct hmem_comp_queue *comps, struct fi_cq_err_entry *error,
				   uint32_t api_version)
{
	const struct hmem_comp *first = comps->count ? at(comps, 0) : NULL;
	const size_t room = api_version >= FI_VERSION(1, 5) ? error->err_data_size : 0;
	union hmem_cq_err_entry out = { .tail.src_addr = 0 };

	if (!first || !first->error)
		return -FI_EAGAIN;
	memcpy(&out.entry, &first->entry, sizeof(first->entry));
	out.entry.olen = first->olen;
	out.entry.err = first->error;
	out.entry.prov_errno = first->prov_errno;
	out.entry.err_data = room ? error->err_data : first->err_data;
	out.entry.err_data_size =
		room ? hmem_min(room, first->err_data_size) : first->err_data_size;
	out.tail.src_addr = first->source;
	if (room && first->err_data)
		memcpy(error->err_data, first->err_data, out.entry.err_data_size);
	memcpy(error, &out, hmem_cq_err_entry_size(api_version));

	free(comps->lent_err_data);
	comps->lent_err_data = first->err_data;
	pop(comps, 1);
	return 1;
}
