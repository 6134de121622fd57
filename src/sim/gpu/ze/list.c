/* SPDX-License-Identifier: BSD-2-Clause */
/* Immediate command lists, events and fences, and the commands that every list takes. */
#include "loader.h"

/* A list's flags are its mode, and this if it runs on the compute engine. */
#define ON_COMPUTE_ENGINE 0x100U

static int misuse(const char *what)
{
	sim_fault(what);
	return HMEM_ZE_INVALID_ARGUMENT;
}

static int dead_handle(void)
{
	return misuse("a Level Zero list or event was used after it or its context was destroyed");
}

/* Passes on a failure, as the next two do. */
static int find(int result, void *handle, enum sim_type type, struct sim_object *object)
{
	return result || sim_object_get(handle, type, object) ? result : dead_handle();
}

static int destroy(int result, void *handle, enum sim_type type)
{
	return result || sim_object_destroy(handle, type) ? result : dead_handle();
}

static int create(int result, const struct sim_object *object, void **handle)
{
	if (!result)
		result = sim_call(SIMGPU_STREAM) ? ze_check_context(object->owner) :
						   HMEM_ZE_OUT_OF_HOST_MEMORY;
	if (result)
		return result;
	*handle = sim_object_create(object);
	return *handle ? 0 : HMEM_ZE_OUT_OF_HOST_MEMORY;
}

int zeCommandListCreateImmediate(void *context, void *device, const struct hmem_ze_queue_desc *desc,
				 void **list)
{
	const int result = ze_device_index(device) < 0 ? ZE_INVALID_HANDLE :
							 ze_check_desc(desc, HMEM_ZE_QUEUE_DESC);
	struct sim_object object = { .type = SIM_STREAM, .owner = context };

	if (result || desc->ordinal >= ZE_QUEUE_GROUPS)
		return result ? result : HMEM_ZE_INVALID_ARGUMENT;
	object.flags = (unsigned)desc->mode | (desc->ordinal ? 0 : ON_COMPUTE_ENGINE);
	return create(0, &object, list);
}

int zeCommandListHostSynchronize(void *list, uint64_t timeout)
{
	struct sim_object object = { 0 };
	const int result = find(ze_status(), list, SIM_STREAM, &object);
	const struct sim_stream stream = { list, object.owner, false };

	if (result)
		return result;
	if (!timeout)
		return sim_poll(&stream, SIM_ALL_WORK) ? 0 : HMEM_ZE_NOT_READY;
	sim_wait(&stream, SIM_ALL_WORK);
	return 0;
}

int zeCommandListDestroy(void *list)
{
	if (ze_list_records(list)) {
		ze_list_destroy(list);
		return 0;
	}
	return destroy(zeCommandListHostSynchronize(list, UINT64_MAX), list, SIM_STREAM);
}

int zeEventPoolCreate(void *context, const struct hmem_ze_event_pool_desc *desc,
		      uint32_t device_count, void **devices, void **pool)
{
	const int result = ze_check_desc(desc, HMEM_ZE_EVENT_POOL_DESC);
	const struct sim_object object = { .type = SIM_EVENT_POOL,
					   .owner = context,
					   .flags = result ? 0 : desc->flags };

	return create(result || desc->count ? result : HMEM_ZE_INVALID_ARGUMENT, &object, pool);
}

int zeEventPoolDestroy(void *pool)
{
	return destroy(ze_status(), pool, SIM_EVENT_POOL);
}

int zeEventCreate(void *pool, const struct hmem_ze_event_desc *desc, void **event)
{
	struct sim_object object = { 0 };
	const int result = find(ze_status(), pool, SIM_EVENT_POOL, &object);

	object.type = SIM_EVENT;
	return create(result ? result : ze_check_desc(desc, HMEM_ZE_EVENT_DESC), &object, event);
}

int zeEventDestroy(void *event)
{
	return destroy(ze_status(), event, SIM_EVENT);
}

int zeEventHostReset(void *event)
{
	const int result = ze_status();

	return result || sim_event_record(event, NULL) ? result : dead_handle();
}

int zeEventHostSynchronize(void *handle, uint64_t timeout)
{
	struct sim_object event;
	const int result = find(ze_begin(SIMGPU_WAIT), handle, SIM_EVENT, &event);

	if (result)
		return result;
	if (!(event.flags & HMEM_ZE_POOL_HOST_VISIBLE))
		return misuse("the host waited for an event that it cannot see");
	if (!event.stream.handle)
		return timeout == UINT64_MAX ?
			       misuse("waited for an event that nothing will signal") :
			       HMEM_ZE_NOT_READY;
	if (!timeout)
		return sim_poll(&event.stream, event.ticket) ? 0 : HMEM_ZE_NOT_READY;
	sim_wait(&event.stream, event.ticket);
	return 0;
}

int zeEventQueryStatus(void *event)
{
	return zeEventHostSynchronize(event, 0);
}

/* The event becomes a stream of its own, which has no work to wait for. */
int zeEventHostSignal(void *event)
{
	const int result = ze_status();

	return result || sim_event_record(event, &(struct sim_stream){ .handle = event }) ?
		       result :
		       dead_handle();
}

/* A fence is an event that the host can see, and that its queue signals after a batch of lists. */
int zeFenceCreate(void *queue, const struct hmem_ze_flags_desc *desc, void **fence)
{
	struct sim_object object = { 0 };
	int result = find(ze_check_desc(desc, SIM_ZE_FENCE_DESC), queue, SIM_STREAM, &object);

	object.type = SIM_EVENT;
	object.flags = HMEM_ZE_POOL_HOST_VISIBLE;
	result = create(result, &object, fence);
	return result || !(desc->flags & SIM_ZE_FENCE_SIGNALED) ? result :
								  zeEventHostSignal(*fence);
}

SIM_ALIAS(zeFenceDestroy, zeEventDestroy);
SIM_ALIAS(zeFenceHostSynchronize, zeEventHostSynchronize);
SIM_ALIAS(zeFenceQueryStatus, zeEventQueryStatus);
SIM_ALIAS(zeFenceReset, zeEventHostReset);

static bool is_hidden(const void *context, const void *addr)
{
	return simgpu_is_device_address(addr) && sim_find(HMEM_ZE, (uintptr_t)addr) &&
	       !ze_find(context, addr);
}

/* The work before each event lands now, which is how a list waits for it. */
static int await_all(uint32_t count, void **events)
{
	for (uint32_t i = 0; i < count; i++) {
		struct sim_object event;

		if (!sim_object_get(events[i], SIM_EVENT, &event))
			return dead_handle();
		if (!event.stream.handle)
			return misuse(
				"a list cannot wait here for an event that is signalled later");
		sim_land_before(&event);
	}
	return 0;
}

/* An event that was not reset stays signalled, and so says nothing about the new work. */
static int signal_after(const struct sim_stream *stream, void *handle)
{
	struct sim_object event;
	const int result = find(0, handle, SIM_EVENT, &event);

	if (result || event.owner != stream->owner)
		return result ? result : misuse("a list was given an event of another context");
	if (!event.stream.handle)
		sim_event_record(handle, stream);
	return 0;
}

static int start_copy(const struct sim_object *list, const struct sim_stream *stream,
		      const struct sim_copy *copy)
{
	const bool pageable =
		!sim_find(HMEM_ZE, copy->to) || (!copy->pattern && !sim_find(HMEM_ZE, copy->from));

	if (is_hidden(list->owner, (void *)copy->to) || is_hidden(list->owner, (void *)copy->from))
		return misuse("a list was given memory of another context");
	if (copy->pattern > 1 && !(list->flags & ON_COMPUTE_ENGINE))
		return SIM_ZE_INVALID_SIZE;
	if (!sim_copy_start(stream, copy))
		return HMEM_ZE_INVALID_ARGUMENT;
	if (list->flags & ON_COMPUTE_ENGINE)
		sim_state.compute_copies++;
	if ((list->flags & ~ON_COMPUTE_ENGINE) == HMEM_ZE_QUEUE_SYNCHRONOUS)
		sim_wait(stream, SIM_ALL_WORK);
	else if (pageable)
		sim_state.pageable_copies++;
	return 0;
}

int ze_run(void *handle, const struct ze_command *command)
{
	struct sim_object list = { 0 };
	int result = find(command->copies ? ze_begin(SIMGPU_COPY) : ze_status(), handle, SIM_STREAM,
			  &list);
	const struct sim_stream stream = { handle, list.owner, false };

	if (!result)
		result = await_all(command->wait_count, command->waits);
	if (!result && command->copies)
		result = start_copy(&list, &stream, &command->copy);
	if (!result && command->event_to_reset)
		result = zeEventHostReset(command->event_to_reset);
	return result || !command->event ? result : signal_after(&stream, command->event);
}

static int submit(void *list, const struct ze_command *command)
{
	if (command->wait_count && !command->waits)
		return SIM_ZE_INVALID_SIZE;
	return ze_list_records(list) ? ze_list_record(list, command) : ze_run(list, command);
}

static int append(void *list, const struct sim_copy *copy, void *event, uint32_t wait_count,
		  void **waits)
{
	return submit(list, &(struct ze_command){ true, *copy, NULL, event, wait_count, waits });
}

/* Every list runs in order, so a barrier has only its events to deal with. */
int zeCommandListAppendBarrier(void *list, void *event, uint32_t wait_count, void **waits)
{
	return submit(list, &(struct ze_command){
				    .event = event, .wait_count = wait_count, .waits = waits });
}

int zeCommandListAppendSignalEvent(void *list, void *event)
{
	return event ? zeCommandListAppendBarrier(list, event, 0, NULL) : ZE_INVALID_HANDLE;
}

int zeCommandListAppendWaitOnEvents(void *list, uint32_t count, void **events)
{
	return zeCommandListAppendBarrier(list, NULL, count, events);
}

int zeCommandListAppendEventReset(void *list, void *event)
{
	return event ? submit(list, &(struct ze_command){ .event_to_reset = event }) :
		       ZE_INVALID_HANDLE;
}

/* Advice and prefetches only affect speed, so they are checked and have no effect. */
int zeCommandListAppendMemoryPrefetch(void *list, const void *addr, size_t len)
{
	return sim_covers(HMEM_ZE, (uintptr_t)addr, len) ? submit(list, &(struct ze_command){ 0 }) :
							   HMEM_ZE_INVALID_ARGUMENT;
}

int zeCommandListAppendMemAdvise(void *list, void *device, const void *addr, size_t len, int advice)
{
	return ze_check_device(device) ?: zeCommandListAppendMemoryPrefetch(list, addr, len);
}

int ze_refuse_kernel(void)
{
	sim_explain_launch();
	return HMEM_ZE_UNSUPPORTED_FEATURE;
}

SIM_ALIAS(zeModuleCreate, ze_refuse_kernel);
SIM_ALIAS(zeModuleDestroy, ze_refuse_kernel);
SIM_ALIAS(zeModuleBuildLogGetString, ze_refuse_kernel);
SIM_ALIAS(zeModuleBuildLogDestroy, ze_refuse_kernel);
SIM_ALIAS(zeKernelCreate, ze_refuse_kernel);
SIM_ALIAS(zeKernelDestroy, ze_refuse_kernel);
SIM_ALIAS(zeKernelSetArgumentValue, ze_refuse_kernel);
SIM_ALIAS(zeKernelSetGroupSize, ze_refuse_kernel);
SIM_ALIAS(zeKernelSuggestGroupSize, ze_refuse_kernel);
SIM_ALIAS(zeCommandListAppendLaunchKernel, ze_refuse_kernel);

int zeCommandListAppendMemoryFill(void *list, void *to, const void *pattern, size_t pattern_size,
				  size_t len, void *event, uint32_t wait_count, void **waits)
{
	const struct sim_copy fill = { .runtime = HMEM_ZE,
				       .to = (uintptr_t)to,
				       .from = (uintptr_t)pattern,
				       .len = len,
				       .pattern = pattern_size };

	if (!to || !pattern)
		return ZE_INVALID_POINTER;
	if (__builtin_popcountl(pattern_size) != 1 || pattern_size > ZE_LONGEST_PATTERN)
		return SIM_ZE_INVALID_SIZE;
	return append(list, &fill, event, wait_count, waits);
}

int zeCommandListAppendMemoryCopy(void *list, void *to, const void *from, size_t len, void *event,
				  uint32_t wait_count, void **waits)
{
	const struct sim_copy copy = {
		.runtime = HMEM_ZE, .to = (uintptr_t)to, .from = (uintptr_t)from, .len = len
	};

	return append(list, &copy, event, wait_count, waits);
}

static uintptr_t start_of(const void *base, const struct hmem_ze_region *region, size_t pitch)
{
	return (uintptr_t)base + region->y * pitch + region->x;
}

/* Regions of more than one slice are not modelled. */
int zeCommandListAppendMemoryCopyRegion(void *list, void *to, const struct hmem_ze_region *target,
					uint32_t to_pitch, uint32_t to_slice_pitch,
					const void *from, const struct hmem_ze_region *source,
					uint32_t from_pitch, uint32_t from_slice_pitch, void *event,
					uint32_t wait_count, void **waits)
{
	struct sim_copy copy = { .runtime = HMEM_ZE,
				 .to_pitch = to_pitch,
				 .from_pitch = from_pitch };

	if (!to || !target || !from || !source)
		return ZE_INVALID_POINTER;
	if (source->depth > 1 || source->z || target->z)
		return HMEM_ZE_UNSUPPORTED_FEATURE;
	if (target->width != source->width || target->height != source->height ||
	    (source->height > 1 && source->width > hmem_min(to_pitch, from_pitch)))
		return HMEM_ZE_INVALID_ARGUMENT;
	copy.to = start_of(to, target, to_pitch);
	copy.from = start_of(from, source, from_pitch);
	copy.len = source->height ? source->width : 0;
	copy.rows = source->height;
	return append(list, &copy, event, wait_count, waits);
}
