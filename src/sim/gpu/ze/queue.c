/* SPDX-License-Identifier: BSD-2-Clause */
/* Command queues, and the ordinary lists that record copies for them. libfabric copies so. */
#include <stdlib.h>

#include "loader.h"

struct list {
	LIST_ENTRY(list) link;
	bool closed;
	size_t count;
	struct sim_copy *copies;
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

int zeCommandListCreate(void *context, void *device, const void *desc, void **handle)
{
	const int result =
		ze_device_index(device) < 0 ? ZE_INVALID_HANDLE : ze_check_context(context);
	struct list *list;

	if (result || ze_check_desc(desc, SIM_ZE_LIST_DESC))
		return result ? result : HMEM_ZE_INVALID_ARGUMENT;
	list = calloc(1, sizeof(*list));
	if (!list)
		return HMEM_ZE_OUT_OF_HOST_MEMORY;
	sim_lock();
	LIST_INSERT_HEAD(&lists, list, link);
	sim_unlock();
	*handle = list;
	return 0;
}

void ze_list_destroy(void *handle)
{
	struct list *list = handle;

	sim_lock();
	LIST_REMOVE(list, link);
	sim_unlock();
	free(list->copies);
	free(list);
}

int ze_list_record(void *handle, const struct sim_copy *copy)
{
	struct list *list = handle;
	struct sim_copy *copies;

	if (list->closed) {
		sim_fault("a copy was added to a closed Level Zero list");
		return HMEM_ZE_INVALID_ARGUMENT;
	}
	copies = realloc(list->copies, (list->count + 1) * sizeof(*copies));
	if (!copies)
		return HMEM_ZE_OUT_OF_HOST_MEMORY;
	copies[list->count++] = *copy;
	list->copies = copies;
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

	if (!result) {
		list->closed = false;
		list->count = 0;
	}
	return result;
}

/* A queue is an immediate list to which only other lists' copies are added. */
int zeCommandQueueCreate(void *context, void *device, const struct hmem_ze_queue_desc *desc,
			 void **queue)
{
	return zeCommandListCreateImmediate(context, device, desc, queue);
}

int zeCommandQueueDestroy(void *queue)
{
	return zeCommandListDestroy(queue);
}

static int execute(void *queue, const struct list *list)
{
	int result = check_list(list);

	if (!result && !list->closed) {
		sim_fault("a Level Zero list was executed before it was closed");
		return HMEM_ZE_INVALID_ARGUMENT;
	}
	for (size_t i = 0; !result && i < list->count; i++)
		result = ze_copy_now(queue, &list->copies[i], NULL, 0, NULL);
	return result;
}

int zeCommandQueueExecuteCommandLists(void *queue, uint32_t count, void **handles, void *fence)
{
	int result = fence ? HMEM_ZE_UNSUPPORTED_FEATURE : 0;

	for (uint32_t i = 0; !result && i < count; i++)
		result = execute(queue, handles[i]);
	return result;
}
