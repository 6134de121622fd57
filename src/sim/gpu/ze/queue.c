/* SPDX-License-Identifier: BSD-2-Clause */
/* Command queues, and the ordinary lists that record commands for them. */
#include <stdlib.h>
#include <string.h>

#include "loader.h"

/* A command, with its own copies of what it points to. */
struct entry {
	STAILQ_ENTRY(entry) link;
	struct ze_command command;
	char pattern[ZE_LONGEST_PATTERN];
	void *waits[];
};

struct list {
	LIST_ENTRY(list) link;
	bool closed;
	STAILQ_HEAD(, entry) entries;
};

/* sim_lock() guards the set. As in Level Zero, only one thread at a time may use each list. */
static LIST_HEAD(, list) lists;

bool ze_list_records(const void *handle)
{
	const struct list *list;

	sim_lock();
	list = LIST_FIRST(&lists);
	while (list && list != handle)
		list = LIST_NEXT(list, link);
	sim_unlock();
	return list != NULL;
}

static int check_list(const void *handle)
{
	return ze_status() || ze_list_records(handle) ? ze_status() : ZE_INVALID_HANDLE;
}

int zeCommandListCreate(void *context, void *device, const struct sim_ze_list_desc *desc,
			void **handle)
{
	const int result =
		ze_device_index(device) < 0 ? ZE_INVALID_HANDLE : ze_check_context(context);
	struct list *list;

	if (result || ze_check_desc(desc, SIM_ZE_LIST_DESC) || desc->ordinal >= ZE_QUEUE_GROUPS)
		return result ? result : HMEM_ZE_INVALID_ARGUMENT;
	list = calloc(1, sizeof(*list));
	if (!list)
		return HMEM_ZE_OUT_OF_HOST_MEMORY;
	STAILQ_INIT(&list->entries);
	sim_lock();
	LIST_INSERT_HEAD(&lists, list, link);
	sim_unlock();
	*handle = list;
	return 0;
}

static void clear(struct list *list)
{
	struct entry *entry;
	struct entry *next;

	STAILQ_FOREACH_SAFE(entry, &list->entries, link, next)
		free(entry);
	STAILQ_INIT(&list->entries);
	list->closed = false;
}

void ze_list_destroy(void *handle)
{
	struct list *list = handle;

	sim_lock();
	LIST_REMOVE(list, link);
	sim_unlock();
	clear(list);
	free(list);
}

int ze_list_record(void *handle, const struct ze_command *command)
{
	const size_t wait_bytes = command->wait_count * sizeof(void *);
	struct list *list = handle;
	struct entry *entry;

	if (list->closed) {
		sim_fault("a command was added to a closed Level Zero list");
		return HMEM_ZE_INVALID_ARGUMENT;
	}
	entry = malloc(sizeof(*entry) + wait_bytes);
	if (!entry)
		return HMEM_ZE_OUT_OF_HOST_MEMORY;
	entry->command = *command;
	if (wait_bytes)
		entry->command.waits = memcpy(entry->waits, command->waits, wait_bytes);
	if (command->copy.pattern)
		entry->command.copy.from = (uintptr_t)memcpy(
			entry->pattern, (const void *)command->copy.from, command->copy.pattern);
	STAILQ_INSERT_TAIL(&list->entries, entry, link);
	return 0;
}

int zeCommandListClose(void *handle)
{
	const int result = check_list(handle);
	struct list *list = handle;

	if (!result)
		list->closed = true;
	return result;
}

int zeCommandListReset(void *handle)
{
	const int result = check_list(handle);
	struct list *list = handle;

	if (!result)
		clear(list);
	return result;
}

/* A queue is an immediate list to which only other lists' commands are added. */
int zeCommandQueueCreate(void *context, void *device, const struct hmem_ze_queue_desc *desc,
			 void **queue)
{
	return zeCommandListCreateImmediate(context, device, desc, queue);
}

int zeCommandQueueDestroy(void *queue)
{
	return zeCommandListDestroy(queue);
}

int zeCommandQueueSynchronize(void *queue, uint64_t timeout)
{
	return zeCommandListHostSynchronize(queue, timeout);
}

static int execute(void *queue, const struct list *list)
{
	int result = check_list(list);

	if (!result && !list->closed) {
		sim_fault("a Level Zero list was executed before it was closed");
		return HMEM_ZE_INVALID_ARGUMENT;
	}
	for (const struct entry *entry = result ? NULL : STAILQ_FIRST(&list->entries);
	     entry && !result; entry = STAILQ_NEXT(entry, link))
		result = ze_run(queue, &entry->command);
	return result;
}

int zeCommandQueueExecuteCommandLists(void *queue, uint32_t count, void **handles, void *fence)
{
	int result = handles ? 0 : ZE_INVALID_POINTER;

	for (uint32_t i = 0; !result && i < count; i++)
		result = execute(queue, handles[i]);
	return result ?: ze_run(queue, &(struct ze_command){ .event = fence });
}
