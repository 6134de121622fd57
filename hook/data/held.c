/* SPDX-License-Identifier: BSD-2-Clause */
#include "data/held.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	FIRST_CAPACITY = 64
};

static struct hmem_held_entry *at(const struct hmem_held *held, size_t index)
{
	return &held->ring[(held->first + index) & (held->capacity - 1)];
}

/* Only the lock's holder writes, so no atomic instruction is needed. */
static void set_count(struct hmem_held *held, size_t count)
{
	atomic_store_explicit(&held->count, count, memory_order_release);
}

void hmem_held_destroy(struct hmem_held *held)
{
	for (size_t i = 0; i < held->count; i++)
		free(at(held, i)->err_data);
	free(held->lent_err_data);
	free(held->ring);
}

int hmem_held_reserve(struct hmem_held *held, size_t more)
{
	const size_t count = held->count;
	size_t capacity = hmem_max(held->capacity, FIRST_CAPACITY);
	struct hmem_held_entry *ring;

	if (count + more <= held->capacity)
		return 0;
	while (capacity < count + more)
		capacity *= 2;
	ring = malloc(capacity * sizeof(*ring));
	if (!ring)
		return -FI_ENOMEM;
	for (size_t i = 0; i < count; i++)
		ring[i] = *at(held, i);
	free(held->ring);
	held->ring = ring;
	held->capacity = capacity;
	held->first = 0;
	return 0;
}

void hmem_held_insist(struct hmem_held *held, size_t more)
{
	while (hmem_held_reserve(held, more))
		usleep(1000);
}

void hmem_held_push(struct hmem_held *held, const struct hmem_held_entry *entry)
{
	*at(held, held->count) = *entry;
	set_count(held, held->count + 1);
}

struct hmem_held_entry hmem_held_error(const union hmem_cq_err_entry *error)
{
	struct hmem_held_entry copy = {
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

static void pop(struct hmem_held *held, size_t count)
{
	held->first += count;
	set_count(held, held->count - count);
}

ssize_t hmem_held_read(struct hmem_held *held, void *buf, size_t entry_size, size_t count,
		       fi_addr_t *sources)
{
	size_t done = 0;

	if (!held->count)
		return -FI_EAGAIN;
	if (at(held, 0)->error)
		return -FI_EAVAIL;
	for (count = hmem_min(count, held->count); done < count && !at(held, done)->error; done++) {
		memcpy((char *)buf + done * entry_size, &at(held, done)->entry, entry_size);
		if (sources)
			sources[done] = at(held, done)->source;
	}
	pop(held, done);
	return (ssize_t)done;
}

ssize_t hmem_held_read_error(struct hmem_held *held, struct fi_cq_err_entry *error,
			     uint32_t api_version)
{
	const struct hmem_held_entry *first = held->count ? at(held, 0) : NULL;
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

	free(held->lent_err_data);
	held->lent_err_data = first->err_data;
	pop(held, 1);
	return 1;
}
