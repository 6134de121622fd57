/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Level Zero. It has no current context, so we create a private one per driver, once the
 * application has initialised it. Intel's driver shows every allocation to every context. For
 * drivers that do not, the application can lend us its own.
 */
#include <fcntl.h>
#include <pthread.h>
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
	DRIVER_INDEX_SHIFT = 16
};

struct driver {
	void *handle;
	void *context;
	int (*import_pointer)(void *driver, void *host, size_t len);
	int (*release_pointer)(void *driver, void *host);
	uint32_t device_count;
	void *devices[MAX_DEVICES];
	uint8_t root_index[MAX_DEVICES];
};

static struct {
	HMEM_ZE_FUNCTIONS(HMEM_ABI_POINTER)
} api;

/* These are written under discovery_lock, and are constant once driver_count is set. */
static struct driver drivers[MAX_DRIVERS];
static atomic_uint driver_count;
static pthread_mutex_t discovery_lock = PTHREAD_MUTEX_INITIALIZER;
static void *_Atomic lent_context;

static const struct hmem_symbol symbols[] = { HMEM_ZE_FUNCTIONS(HMEM_ABI_SYMBOL) };

static void ze_forked(void)
{
	pthread_mutex_init(&discovery_lock, NULL);
	driver_count = 0;
	lent_context = NULL;
}

void hmem_ze_use_context(void *context)
{
	lent_context = context;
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
static int list_devices(struct driver *driver)
{
	uint32_t roots = MAX_DEVICES;
	const int result = api.zeDeviceGet(driver->handle, &roots, driver->devices);

	driver->device_count = result ? 0 : roots;
	for (uint32_t root = 0; !result && root < roots; root++) {
		uint32_t count = MAX_DEVICES - driver->device_count;

		driver->root_index[root] = (uint8_t)root;
		if (!count || !api.zeDeviceGetSubDevices ||
		    api.zeDeviceGetSubDevices(driver->devices[root], &count,
					      &driver->devices[driver->device_count]))
			continue;
		while (count--)
			driver->root_index[driver->device_count++] = (uint8_t)root;
	}
	return result;
}

static int open_driver(struct driver *driver, void *handle)
{
	const struct hmem_ze_flags_desc desc = { .stype = HMEM_ZE_CONTEXT_DESC };
	int result;

	*driver = (struct driver){ .handle = handle };
	result = list_devices(driver);
	if (result)
		return result;
	if (api.zeDriverGetExtensionFunctionAddress &&
	    (api.zeDriverGetExtensionFunctionAddress(handle, "zexDriverImportExternalPointer",
						     (void **)&driver->import_pointer) ||
	     api.zeDriverGetExtensionFunctionAddress(handle, "zexDriverReleaseImportedPointer",
						     (void **)&driver->release_pointer)))
		driver->import_pointer = NULL;
	return api.zeContextCreate(handle, &desc, &driver->context);
}

/*
 * Opens the drivers, and returns the answer for a query to give if there are none. zeDriverGet()
 * initialises nothing, and fails until the application has called zeInit().
 */
static HMEM_OUT_OF_LINE enum hmem_answer discover_drivers(void)
{
	void *handles[MAX_DRIVERS];
	uint32_t count = MAX_DRIVERS;
	unsigned opened = 0;
	const int result = api.zeDriverGet(&count, handles);

	if (result || !count)
		return !result || result == HMEM_ZE_UNINITIALIZED ? HMEM_NOT_MINE : HMEM_NO_ANSWER;
	pthread_mutex_lock(&discovery_lock);
	if (!driver_count) {
		for (uint32_t i = 0; i < count && i < MAX_DRIVERS; i++)
			opened += !open_driver(&drivers[opened], handles[i]);
		driver_count = opened;
	}
	pthread_mutex_unlock(&discovery_lock);
	return HMEM_NO_ANSWER;
}

static int device_number(const void *device)
{
	for (unsigned d = 0; d < driver_count; d++)
		for (uint32_t i = 0; i < drivers[d].device_count; i++)
			if (drivers[d].devices[i] == device)
				return (int)(d << DRIVER_INDEX_SHIFT | drivers[d].root_index[i]);
	return 0;
}

static void *context_of(const struct hmem_memory *memory)
{
	void *lent = lent_context;

	return lent ? lent : drivers[memory->device >> DRIVER_INDEX_SHIFT].context;
}

static enum hmem_answer query_context(void *context, const struct driver *driver, const void *addr,
				      struct hmem_memory *memory)
{
	struct hmem_ze_properties found = { .stype = HMEM_ZE_PROPERTIES };
	void *device = NULL;
	void *base = NULL;
	size_t size = 0;

	if (api.zeMemGetAllocProperties(context, addr, &found, &device))
		return HMEM_NO_ANSWER;
	if (found.type != HMEM_ZE_MEMORY_DEVICE && found.type != HMEM_ZE_MEMORY_SHARED)
		return HMEM_NOT_MINE;
	if (api.zeMemGetAddressRange(context, addr, &base, &size))
		return HMEM_NO_ANSWER;
	*memory = (struct hmem_memory){
		.base = (uintptr_t)base,
		.size = size,
		/* Slices of a pool share an id, and freed memory comes back under its old one. */
		.id = hmem_fold_id(hmem_fold_id(found.id, size), (uintptr_t)base),
		/* Shared memory need not belong to a device. */
		.owner = device ? device : driver->devices[0],
		.flags = found.type == HMEM_ZE_MEMORY_SHARED ? HMEM_MEMORY_MANAGED : 0,
	};
	memory->device = device_number(memory->owner);
	return HMEM_MINE;
}

static enum hmem_answer ze_query(const void *addr, struct hmem_memory *memory)
{
	enum hmem_answer answer = driver_count ? HMEM_NOT_MINE : discover_drivers();
	const unsigned count = driver_count;
	void *lent = lent_context;

	if (count && lent)
		return query_context(lent, &drivers[0], addr, memory);
	for (unsigned i = 0; i < count && (i == 0 || answer == HMEM_NOT_MINE); i++)
		answer = query_context(drivers[i].context, &drivers[i], addr, memory);
	return answer;
}

static bool ze_is_mapping(const struct hmem_memory *memory)
{
	size_t size;
	int access;

	return api.zeVirtualMemGetAccessAttribute &&
	       !api.zeVirtualMemGetAccessAttribute(context_of(memory), (const void *)memory->base,
						   memory->size, &access, &size);
}

/* The application may destroy its context and reuse the handle, so its streams are not cached. */
static uint64_t ze_stream_key(const struct hmem_memory *memory)
{
	return lent_context ? HMEM_STREAM_SINGLE_USE : (uintptr_t)memory->owner;
}

static void ze_stream_close(struct hmem_stream *stream)
{
	/* After a failed wait the copy may still be running, on a buffer that we will reuse. */
	if (stream->event_pending)
		api.zeEventHostSynchronize(stream->event, UINT64_MAX);
	if (stream->handle)
		api.zeCommandListDestroy(stream->handle);
	if (stream->event)
		api.zeEventDestroy(stream->event);
	if (stream->event_pool)
		api.zeEventPoolDestroy(stream->event_pool);
}

static int ze_stream_open(const struct hmem_memory *memory, struct hmem_stream *stream)
{
	const struct hmem_ze_queue_desc list = { .stype = HMEM_ZE_QUEUE_DESC,
						 .mode = HMEM_ZE_QUEUE_ASYNCHRONOUS };
	const struct hmem_ze_event_pool_desc pool = { .stype = HMEM_ZE_EVENT_POOL_DESC,
						      .flags = HMEM_ZE_POOL_HOST_VISIBLE,
						      .count = 1 };
	const struct hmem_ze_event_desc event = { .stype = HMEM_ZE_EVENT_DESC,
						  .signal = HMEM_ZE_SCOPE_HOST,
						  .wait = HMEM_ZE_SCOPE_HOST };
	void *context = context_of(memory);
	void *device = memory->owner;
	int result = api.zeCommandListCreateImmediate(context, device, &list, &stream->handle);

	if (!result)
		result = api.zeEventPoolCreate(context, &pool, 1, &device, &stream->event_pool);
	if (!result)
		result = api.zeEventCreate(stream->event_pool, &event, &stream->event);
	if (result)
		ze_stream_close(stream);
	return to_errno(result);
}

static bool ze_copies_rows(void)
{
	return api.zeCommandListAppendMemoryCopyRegion;
}

static int append_copy(const struct hmem_stream *stream, const struct hmem_copy *copy)
{
	const struct hmem_copy_ends ends = hmem_copy_ends(copy);
	const struct hmem_ze_region region = { .width = (uint32_t)copy->len,
					       .height = (uint32_t)copy->rows };

	if (copy->rows > 1)
		return api.zeCommandListAppendMemoryCopyRegion(
			stream->handle, ends.to, &region, (uint32_t)ends.to_pitch, 0, ends.from,
			&region, (uint32_t)ends.from_pitch, 0, stream->event, 0, NULL);
	return api.zeCommandListAppendMemoryCopy(stream->handle, ends.to, ends.from, copy->len,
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
	const int result = api.zeEventHostSynchronize(stream->event, block ? UINT64_MAX : 0);

	stream->event_pending = result;
	return to_errno(result ? result : api.zeEventHostReset(stream->event));
}

static void ze_pin(void *host, size_t len)
{
	for (unsigned i = 0; i < driver_count; i++)
		if (drivers[i].import_pointer)
			drivers[i].import_pointer(drivers[i].handle, host, len);
}

static void ze_unpin(void *host)
{
	uint32_t count = 0;

	/* The extension bypasses the loader, which alone knows whether the driver has gone. */
	if (api.zeDriverGet(&count, NULL))
		return;
	for (unsigned i = 0; i < driver_count; i++)
		if (drivers[i].import_pointer)
			drivers[i].release_pointer(drivers[i].handle, host);
}

static int export_fd(const struct hmem_memory *memory)
{
	struct hmem_ze_export_fd exported = { HMEM_ZE_EXPORT_FD, NULL, HMEM_ZE_DMA_BUF, -1 };
	struct hmem_ze_properties found = { .stype = HMEM_ZE_PROPERTIES, .next = &exported };
	void *device;

	return api.zeMemGetAllocProperties(context_of(memory), (const void *)memory->base, &found,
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

static void ze_close_dmabuf(int fd)
{
	close(fd);
}

static bool has_ipc(void)
{
	return api.zeMemGetIpcHandle && api.zeMemOpenIpcHandle && api.zeMemCloseIpcHandle;
}

/* A slice's handle would open its whole pool, and not every driver adds the offset. */
static int ze_ipc_export(const struct hmem_memory *memory, struct hmem_ipc_handle *handle)
{
	int result = HMEM_ZE_UNSUPPORTED_FEATURE;

	if (memory->size <= LARGEST_POOLED)
		return -FI_EOPNOTSUPP;
	if (has_ipc())
		result = api.zeMemGetIpcHandle(context_of(memory), (const void *)memory->base,
					       handle);
	return result == HMEM_ZE_UNSUPPORTED_FEATURE ? -FI_ENOSYS : to_errno(result);
}

static int ze_ipc_open(const struct hmem_memory *near, const struct hmem_ipc_handle *handle,
		       uintptr_t *addr)
{
	void *opened = NULL;
	int result;

	if (!has_ipc())
		return -FI_ENOSYS;
	result = api.zeMemOpenIpcHandle(context_of(near), near->owner, *handle, 0, &opened);
	*addr = (uintptr_t)opened;
	return to_errno(result);
}

static void ze_ipc_close(const struct hmem_memory *home, uintptr_t addr)
{
	api.zeMemCloseIpcHandle(context_of(home), (const void *)addr);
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
	.forked = ze_forked,
	.query = ze_query,
	.is_mapping = ze_is_mapping,
	.copies_rows = ze_copies_rows,
	.stream_key = ze_stream_key,
	.stream_open = ze_stream_open,
	.stream_close = ze_stream_close,
	.stream_copy = ze_stream_copy,
	.stream_wait = ze_stream_wait,
	.pin = ze_pin,
	.unpin = ze_unpin,
	.ipc_export = ze_ipc_export,
	.ipc_open = ze_ipc_open,
	.ipc_close = ze_ipc_close,
	.ipc_descriptor = ze_ipc_descriptor,
	.ipc_localise = ze_ipc_localise,
	.open_dmabuf = ze_open_dmabuf,
	.close_dmabuf = ze_close_dmabuf,
};
