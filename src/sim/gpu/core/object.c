/* SPDX-License-Identifier: BSD-2-Clause */
/* Streams, events and the like, behind handles that are only numbers. */
#include <stdlib.h>

#include "core.h"

struct entry {
	RB_ENTRY(entry) link;
	uintptr_t handle;
	struct sim_object object;
	struct sim_block *block; /* for SIM_PHYSICAL, with what its mappings will be */
	struct sim_memory memory;
};

static RB_HEAD(entries, entry) entries;

/* Small numbers name default streams. */
static uintptr_t last_handle = 0x1000;

static int compare_handles(const struct entry *a, const struct entry *b)
{
	return hmem_compare(a->handle, b->handle);
}

HMEM_TREE(entries, entry, link, compare_handles)

static struct entry *find(const void *handle, enum sim_type type)
{
	struct entry key = { .handle = (uintptr_t)handle };
	struct entry *entry = RB_FIND(entries, &entries, &key);

	return entry && entry->object.type == type ? entry : NULL;
}

static void *add(const struct entry *contents)
{
	struct entry *entry = malloc(sizeof(*entry));

	if (!entry)
		return NULL;
	*entry = *contents;
	entry->handle = last_handle += sizeof(void *);
	RB_INSERT(entries, &entries, entry);
	return (void *)last_handle; /* NOLINT(clang-analyzer-unix.Malloc): the tree has it */
}

static void destroy(struct entry *entry)
{
	RB_REMOVE(entries, &entries, entry);
	if (entry->block)
		sim_block_release(entry->block);
	free(entry);
}

void *sim_object_create(const struct sim_object *object)
{
	void *handle;

	sim_lock();
	handle = add(&(struct entry){ .object = *object });
	sim_unlock();
	return handle;
}

void *sim_object_adopt(const struct sim_memory *memory, struct sim_block *block)
{
	return add(&(struct entry){ .object = { .type = SIM_PHYSICAL, .owner = memory->owner },
				    .block = block,
				    .memory = *memory });
}

struct sim_block *sim_object_block(const void *physical, struct sim_memory *memory)
{
	const struct entry *entry = find(physical, SIM_PHYSICAL);

	if (!entry)
		return NULL;
	*memory = entry->memory;
	return entry->block;
}

bool sim_object_get(const void *handle, enum sim_type type, struct sim_object *object)
{
	const struct entry *entry;

	sim_lock();
	entry = find(handle, type);
	if (entry)
		*object = entry->object;
	sim_unlock();
	return entry != NULL;
}

bool sim_object_destroy(const void *handle, enum sim_type type)
{
	struct entry *entry;
	bool found;

	sim_lock();
	entry = find(handle, type);
	found = entry != NULL;
	if (found)
		destroy(entry);
	sim_unlock();
	return found;
}

bool sim_event_record(const void *event, const struct sim_stream *stream)
{
	struct entry *entry;

	sim_spend(sim_state.model.event_ns);
	sim_lock();
	entry = find(event, SIM_EVENT);
	if (entry) {
		entry->object.stream = stream ? *stream : (struct sim_stream){ 0 };
		entry->object.ticket = stream ? sim_last_ticket() : 0;
		entry->object.recorded_ns = hmem_clock_ns(CLOCK_MONOTONIC);
	}
	sim_unlock();
	return entry != NULL;
}

void sim_objects_drop(bool every_owner, const void *owner)
{
	struct entry *entry;
	struct entry *next;

	RB_FOREACH_SAFE(entry, entries, &entries, next)
		if (every_owner || entry->object.owner == owner)
			destroy(entry);
}
