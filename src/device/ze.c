/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Level Zero. It has no current context, so we create a private one per driver, once the
 * application has initialised it. Intel's driver shows every allocation to every context. For
 * drivers that do not, the application can lend us its own.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "hmem/symbols.h"
#include "runtime.h"
#include "ze_abi.h"

/* Allocations up to this size may be slices of a pool, whose descriptor covers the whole pool. */
#define LARGEST_POOLED (2 * HMEM_MIB)

enum {
	MAX_DRIVERS = 4,
	MAX_DEVICES = 256, /* This is for each driver, and includes sub-devices. */
	MAX_QUEUE_GROUPS = 8,
	DRIVER_INDEX_SHIFT = 16
};

struct driver {
	void *context;
	/* Extensions bypass the loader, so they take the driver's own handle and not its wrapper.
	 */
	void *own_handle;
	int (*import_pointer)(void *driver, void *host, size_t len);
	int (*release_pointer)(void *driver, void *host);
	uint32_t device_count;
	void *devices[MAX_DEVICES];
	uint8_t root_index[MAX_DEVICES];
};

/* One copy of the loader. */
static struct ze {
	HMEM_ZE_FUNCTIONS(HMEM_ABI_POINTER)

	/* These are written under discovery_lock, and are constant once driver_count is set. */
	struct driver drivers[MAX_DRIVERS];
	bool lacks_a_driver; /* One could not be opened, so its memory cannot be recognised. */
	atomic_uint driver_count;
} apis[HMEM_MAX_LIBRARIES];

static pthread_mutex_t discovery_lock = PTHREAD_MUTEX_INITIALIZER;
static void *_Atomic lent_context;

static const struct hmem_symbol symbols[] = { HMEM_ZE_FUNCTIONS(HMEM_LIBRARY_SYMBOL) };

static void ze_forked(void)
{
	pthread_mutex_init(&discovery_lock, NULL);
	for (unsigned i = 0; i < hmem_libraries[HMEM_ZE].count; i++)
		apis[i].driver_count = 0;
	lent_context = NULL;
}

void hmem_ze_use_context(void *context)
{
	lent_context = context;
	hmem_forget_device_regions();
}

static int to_errno(int result)
{
	switch (result) {
	case HMEM_ZE_SUCCESS:
		return 0;
	case HMEM_ZE_NOT_READY:
		return -FI_EAGAIN;
	case HMEM_ZE_OUT_OF_HOST_MEMORY:
	case HMEM_ZE_OUT_OF_DEVICE_MEMORY:
		return -FI_ENOMEM;
	default:
		return -FI_EIO;
	}
}

/* libfabric numbers root devices only, so each sub-device goes by its root's number. */
static int list_devices(const struct ze *api, void *handle, struct driver *driver)
{
	uint32_t roots = MAX_DEVICES;
	const int result = api->zeDeviceGet(handle, &roots, driver->devices);

	driver->device_count = result ? 0 : roots;
	for (uint32_t root = 0; !result && root < roots; root++) {
		uint32_t count = MAX_DEVICES - driver->device_count;

		driver->root_index[root] = (uint8_t)root;
		if (!count || !api->zeDeviceGetSubDevices ||
		    api->zeDeviceGetSubDevices(driver->devices[root], &count,
					       &driver->devices[driver->device_count]))
			continue;
		while (count--)
			driver->root_index[driver->device_count++] = (uint8_t)root;
	}
	return result;
}

static void find_extensions(const struct ze *api, void *handle, struct driver *driver)
{
	driver->own_handle = handle;
	if (!api->zeDriverGetExtensionFunctionAddress ||
	    (api->zelLoaderTranslateHandle &&
	     api->zelLoaderTranslateHandle(HMEM_ZE_DRIVER_HANDLE, handle, &driver->own_handle)) ||
	    api->zeDriverGetExtensionFunctionAddress(handle, "zexDriverImportExternalPointer",
						     (void **)&driver->import_pointer) ||
	    api->zeDriverGetExtensionFunctionAddress(handle, "zexDriverReleaseImportedPointer",
						     (void **)&driver->release_pointer))
		driver->import_pointer = NULL;
}

static int open_driver(const struct ze *api, void *handle, struct driver *driver)
{
	const struct hmem_ze_flags_desc desc = { .stype = HMEM_ZE_CONTEXT_DESC };
	int result;

	*driver = (struct driver){ 0 };
	result = list_devices(api, handle, driver);
	if (result)
		return result;
	find_extensions(api, handle, driver);
	return api->zeContextCreate(handle, &desc, &driver->context);
}

/*
 * Opens the drivers, and returns the answer for a query to give if there are none. zeDriverGet()
 * initialises nothing, and fails until the application has called zeInit() or zeInitDrivers().
 */
static HMEM_OUT_OF_LINE enum hmem_answer discover_drivers(struct ze *api)
{
	void *handles[MAX_DRIVERS + 1];
	uint32_t count = HMEM_COUNT(handles);
	unsigned opened = 0;
	const int result = api->zeDriverGet(&count, handles);

	if (result || !count)
		return !result || result == HMEM_ZE_UNINITIALIZED ? HMEM_NOT_RUNNING :
								    HMEM_NO_ANSWER;
	pthread_mutex_lock(&discovery_lock);
	if (!api->driver_count) {
		for (uint32_t i = 0; i < count && i < MAX_DRIVERS; i++)
			opened += !open_driver(api, handles[i], &api->drivers[opened]);
		api->lacks_a_driver = opened < count;
		api->driver_count = opened;
	}
	pthread_mutex_unlock(&discovery_lock);
	return HMEM_NO_ANSWER;
}

static int device_number(const struct ze *api, const void *device)
{
	for (unsigned d = 0; d < api->driver_count; d++) {
		const struct driver *driver = &api->drivers[d];

		for (uint32_t i = 0; i < driver->device_count; i++)
			if (driver->devices[i] == device)
				return (int)(d << DRIVER_INDEX_SHIFT | driver->root_index[i]);
	}
	return 0;
}

static const struct driver *driver_of(const struct hmem_memory *memory)
{
	return &apis[memory->library].drivers[memory->device >> DRIVER_INDEX_SHIFT];
}

static void *context_of(const struct hmem_memory *memory)
{
	void *lent = lent_context;

	return lent ? lent : driver_of(memory)->context;
}

static enum hmem_answer query_context(const struct ze *api, void *context,
				      const struct driver *driver, const void *addr,
				      struct hmem_memory *memory)
{
	struct hmem_ze_properties found = { .stype = HMEM_ZE_PROPERTIES };
	void *device = NULL;
	void *base = NULL;
	size_t size = 0;

	if (api->zeMemGetAllocProperties(context, addr, &found, &device))
		return HMEM_NO_ANSWER;
	if (found.type != HMEM_ZE_MEMORY_DEVICE && found.type != HMEM_ZE_MEMORY_SHARED)
		return HMEM_NOT_MINE;
	if (api->zeMemGetAddressRange(context, addr, &base, &size))
		return HMEM_NO_ANSWER;
	*memory = (struct hmem_memory){
		.base = (uintptr_t)base,
		.size = size,
		/* Slices of a pool share an id, and freed memory comes back under its old one. */
		.id = hmem_fold_id(hmem_fold_id(found.id, size), (uintptr_t)base),
		/* Shared memory need not belong to a device. */
		.owner = device ? device : driver->devices[0],
		.library = (uint8_t)(api - apis),
		.flags = found.type == HMEM_ZE_MEMORY_SHARED ? HMEM_MEMORY_MANAGED : 0,
	};
	memory->device = device_number(api, memory->owner);
	return HMEM_MINE;
}

static enum hmem_answer ze_query(unsigned library, const void *addr, struct hmem_memory *memory)
{
	struct ze *api = &apis[library];
	const enum hmem_answer if_none = api->driver_count ? HMEM_NO_ANSWER : discover_drivers(api);
	const unsigned count = api->driver_count;
	void *lent = lent_context;
	bool answered;

	if (!count)
		return if_none;
	if (lent)
		return query_context(api, lent, &api->drivers[0], addr, memory);
	answered = !api->lacks_a_driver;
	for (const struct driver *driver = api->drivers; driver < api->drivers + count; driver++) {
		const enum hmem_answer answer =
			query_context(api, driver->context, driver, addr, memory);

		if (answer == HMEM_MINE)
			return answer;
		answered = answered && answer == HMEM_NOT_MINE;
	}
	return answered ? HMEM_NOT_MINE : HMEM_NO_ANSWER;
}

static bool ze_is_mapping(const struct hmem_memory *memory)
{
	const struct ze *api = &apis[memory->library];
	size_t size;
	int access;

	return api->zeVirtualMemGetAccessAttribute &&
	       !api->zeVirtualMemGetAccessAttribute(context_of(memory), (const void *)memory->base,
						    memory->size, &access, &size);
}

/* The application may destroy its context and reuse the handle, so its streams are not cached. */
static uint64_t ze_stream_key(const struct hmem_memory *memory)
{
	return lent_context ? HMEM_STREAM_SINGLE_USE : (uintptr_t)memory->owner;
}

static void ze_stream_close(struct hmem_stream *stream)
{
	const struct ze *api = &apis[stream->library];

	/* After a failed wait the copy may still be running, on a buffer that we will reuse. */
	if (stream->event_pending)
		api->zeEventHostSynchronize(stream->event, UINT64_MAX);
	if (stream->handle)
		api->zeCommandListDestroy(stream->handle);
	if (stream->event)
		api->zeEventDestroy(stream->event);
	if (stream->event_pool)
		api->zeEventPoolDestroy(stream->event_pool);
}

/* Returns a group of queues that only copy, so that no kernel competes with us, or else 0. */
static uint32_t find_copy_engine(const struct ze *api, void *device)
{
	struct hmem_ze_queue_group groups[MAX_QUEUE_GROUPS];
	uint32_t count = MAX_QUEUE_GROUPS;

	for (uint32_t i = 0; i < count; i++)
		groups[i] = (struct hmem_ze_queue_group){ .stype = HMEM_ZE_GROUP_PROPERTIES };
	if (!api->zeDeviceGetCommandQueueGroupProperties ||
	    api->zeDeviceGetCommandQueueGroupProperties(device, &count, groups))
		return 0;
	for (uint32_t i = 0; i < count && i < MAX_QUEUE_GROUPS; i++)
		if (groups[i].flags & HMEM_ZE_GROUP_COPY &&
		    !(groups[i].flags & HMEM_ZE_GROUP_COMPUTE))
			return i;
	return 0;
}

static int ze_stream_open(const struct hmem_memory *memory, struct hmem_stream *stream)
{
	const struct ze *api = &apis[memory->library];
	const struct hmem_ze_queue_desc list = { .stype = HMEM_ZE_QUEUE_DESC,
						 .ordinal = find_copy_engine(api, memory->owner),
						 .mode = HMEM_ZE_QUEUE_ASYNCHRONOUS };
	const struct hmem_ze_event_pool_desc pool = { .stype = HMEM_ZE_EVENT_POOL_DESC,
						      .flags = HMEM_ZE_POOL_HOST_VISIBLE,
						      .count = 1 };
	const struct hmem_ze_event_desc event = { .stype = HMEM_ZE_EVENT_DESC,
						  .signal = HMEM_ZE_SCOPE_HOST,
						  .wait = HMEM_ZE_SCOPE_HOST };
	void *context = context_of(memory);
	void *device = memory->owner;
	int result = api->zeCommandListCreateImmediate(context, device, &list, &stream->handle);

	if (!result)
		result = api->zeEventPoolCreate(context, &pool, 1, &device, &stream->event_pool);
	if (!result)
		result = api->zeEventCreate(stream->event_pool, &event, &stream->event);
	if (result)
		ze_stream_close(stream);
	return to_errno(result);
}

static bool ze_can_copy_rows(unsigned library)
{
	return apis[library].zeCommandListAppendMemoryCopyRegion;
}

static int append_copy(const struct hmem_stream *stream, const struct hmem_copy *copy)
{
	const struct ze *api = &apis[stream->library];
	const struct hmem_copy_ends ends = hmem_copy_ends(copy);
	const struct hmem_ze_region region = { .width = (uint32_t)copy->len,
					       .height = (uint32_t)copy->rows };

	if (copy->rows > 1)
		return api->zeCommandListAppendMemoryCopyRegion(
			stream->handle, ends.to, &region, (uint32_t)ends.to_pitch, 0, ends.from,
			&region, (uint32_t)ends.from_pitch, 0, stream->event, 0, NULL);
	return api->zeCommandListAppendMemoryCopy(stream->handle, ends.to, ends.from, copy->len,
						  stream->event, 0, NULL);
}

static int ze_stream_copy(struct hmem_stream *stream, const struct hmem_copy *copy)
{
	const int result = append_copy(stream, copy);

	stream->event_pending = !result;
	return to_errno(result);
}

static int ze_stream_wait(struct hmem_stream *stream, bool block)
{
	const struct ze *api = &apis[stream->library];
	const int result = api->zeEventHostSynchronize(stream->event, block ? UINT64_MAX : 0);

	stream->event_pending = result;
	return to_errno(result ? result : api->zeEventHostReset(stream->event));
}

static int ze_pci_address(const struct hmem_memory *memory, char name[HMEM_PCI_NAME_BYTES])
{
	const struct ze *api = &apis[memory->library];
	struct hmem_ze_pci_properties found = { .stype = HMEM_ZE_PCI_PROPERTIES };

	if (!memory->owner || !api->zeDevicePciGetPropertiesExt ||
	    api->zeDevicePciGetPropertiesExt(memory->owner, &found))
		return -FI_ENOSYS;
	snprintf(name, HMEM_PCI_NAME_BYTES, "%04x:%02x:%02x.%x", found.address.domain,
		 found.address.bus, found.address.device, found.address.function);
	return 0;
}

static void ze_pin(unsigned library, void *host, size_t len)
{
	const struct ze *api = &apis[library];

	for (unsigned i = 0; i < api->driver_count; i++)
		if (api->drivers[i].import_pointer)
			api->drivers[i].import_pointer(api->drivers[i].own_handle, host, len);
}

static void ze_unpin(unsigned library, void *host)
{
	const struct ze *api = &apis[library];
	uint32_t count = 0;

	/* The extension bypasses the loader, which alone knows whether the driver has gone. */
	if (api->zeDriverGet(&count, NULL))
		return;
	for (unsigned i = 0; i < api->driver_count; i++)
		if (api->drivers[i].import_pointer)
			api->drivers[i].release_pointer(api->drivers[i].own_handle, host);
}

static int export_fd(const struct hmem_memory *memory)
{
	const struct ze *api = &apis[memory->library];
	struct hmem_ze_export_fd exported = { HMEM_ZE_EXPORT_FD, NULL, HMEM_ZE_DMA_BUF, -1 };
	struct hmem_ze_properties found = { .stype = HMEM_ZE_PROPERTIES, .next = &exported };
	void *device;

	return api->zeMemGetAllocProperties(context_of(memory), (const void *)memory->base, &found,
					    &device) ?
		       -1 :
		       exported.fd;
}

/*
 * Some drivers own one file descriptor and always return it, and others make a new one for us to
 * close. Exporting twice shows which.
 */
static int ze_open_dmabuf(const struct hmem_memory *memory, uintptr_t addr, size_t len,
			  struct hmem_dmabuf *dmabuf)
{
	int first;
	int second;

	if (memory->size <= LARGEST_POOLED || memory->flags)
		return -FI_EOPNOTSUPP;
	first = export_fd(memory);
	second = first < 0 ? -1 : export_fd(memory);
	if (second < 0)
		return -FI_EIO;
	if (first != second)
		close(first);
	dmabuf->fd = first != second ? second : fcntl(second, F_DUPFD_CLOEXEC, 0);
	dmabuf->offset = addr - memory->base;
	return dmabuf->fd < 0 ? -FI_EMFILE : 0;
}

static void ze_close_dmabuf(unsigned library, int fd)
{
	close(fd);
}

static bool has_ipc(const struct ze *api)
{
	return api->zeMemGetIpcHandle && api->zeMemOpenIpcHandle && api->zeMemCloseIpcHandle;
}

static bool has_tiles(const struct ze *api, void *device)
{
	uint32_t count = 0;

	return api->zeDeviceGetSubDevices && !api->zeDeviceGetSubDevices(device, &count, NULL) &&
	       count > 1;
}

/*
 * A slice's handle would open its whole pool, and not every driver adds the offset. Memory that is
 * spread over several tiles needs a handle for each.
 */
static int ze_ipc_export(const struct hmem_memory *memory, struct hmem_ipc_handle *handle)
{
	const struct ze *api = &apis[memory->library];
	int result = HMEM_ZE_UNSUPPORTED_FEATURE;

	if (memory->size <= LARGEST_POOLED || has_tiles(api, memory->owner))
		return -FI_EOPNOTSUPP;
	if (has_ipc(api))
		result = api->zeMemGetIpcHandle(context_of(memory), (const void *)memory->base,
						handle);
	return result == HMEM_ZE_UNSUPPORTED_FEATURE ? -FI_ENOSYS : to_errno(result);
}

static int ze_ipc_put(const struct hmem_memory *memory, const struct hmem_ipc_handle *handle)
{
	const struct ze *api = &apis[memory->library];
	const int result = api->zeMemPutIpcHandle ?
				   api->zeMemPutIpcHandle(context_of(memory), *handle) :
				   HMEM_ZE_UNSUPPORTED_FEATURE;

	return result == HMEM_ZE_UNSUPPORTED_FEATURE ? -FI_ENOSYS : to_errno(result);
}

static int ze_ipc_open(const struct hmem_memory *near, const struct hmem_ipc_handle *handle,
		       uintptr_t *addr)
{
	const struct ze *api = &apis[near->library];
	void *opened = NULL;
	int result;

	if (!has_ipc(api))
		return -FI_ENOSYS;
	result = api->zeMemOpenIpcHandle(context_of(near), near->owner, *handle, 0, &opened);
	*addr = (uintptr_t)opened;
	return to_errno(result);
}

static void ze_ipc_close(const struct hmem_memory *home, uintptr_t addr)
{
	apis[home->library].zeMemCloseIpcHandle(context_of(home), (const void *)addr);
}

static struct hmem_ze_ipc_head head_of(const struct hmem_ipc_handle *handle)
{
	struct hmem_ze_ipc_head head;

	memcpy(&head, handle, sizeof(head));
	return head;
}

static int ze_ipc_descriptor(const struct hmem_ipc_handle *handle, int pid)
{
	const struct hmem_ze_ipc_head head = head_of(handle);

	/* We export no slices, and the driver would add an offset unchecked. */
	return head.pool_offset || (head.pid && head.pid != (uint32_t)pid) ? -1 : head.fd;
}

static void ze_ipc_localise(struct hmem_ipc_handle *handle, int fd)
{
	if (!head_of(handle).pid)
		memcpy(handle->bytes + offsetof(struct hmem_ze_ipc_head, fd), &fd, sizeof(fd));
}

const struct hmem_runtime hmem_ze_runtime = {
	.library = "libze_loader",
	.iface = FI_HMEM_ZE,
	.symbols = symbols,
	.symbol_count = HMEM_COUNT(symbols),
	.api_size = sizeof(apis[0]),
	.forked = ze_forked,
	.query = ze_query,
	.is_mapping = ze_is_mapping,
	.can_copy_rows = ze_can_copy_rows,
	.stream_key = ze_stream_key,
	.stream_open = ze_stream_open,
	.stream_close = ze_stream_close,
	.stream_copy = ze_stream_copy,
	.stream_wait = ze_stream_wait,
	.pci_address = ze_pci_address,
	.pin = ze_pin,
	.unpin = ze_unpin,
	.ipc_export = ze_ipc_export,
	.ipc_open = ze_ipc_open,
	.ipc_close = ze_ipc_close,
	.ipc_descriptor = ze_ipc_descriptor,
	.ipc_localise = ze_ipc_localise,
	.ipc_put = ze_ipc_put,
	.open_dmabuf = ze_open_dmabuf,
	.close_dmabuf = ze_close_dmabuf,
};
