/* SPDX-License-Identifier: BSD-2-Clause */
/* CUDA, through the driver API. */
#include <unistd.h>

#include "cuda_abi.h"
#include "hmem/host.h"
#include "hmem/symbols.h"
#include "runtime.h"

enum {
	NO_DEVICE = -1,
	MAX_DEVICES = 64
};

/* One copy of the driver's library. */
static struct cuda {
	HMEM_CUDA_FUNCTIONS(HMEM_ABI_POINTER)
	HMEM_CUDA13_FUNCTIONS(HMEM_ABI_POINTER)

	/* For each device, the last context from which memory that has none was posted. */
	void *_Atomic posting_contexts[MAX_DEVICES];
	/* The threads that are setting SYNC_MEMOPS on a context, or waiting after that. */
	atomic_uint settling;
} apis[HMEM_MAX_LIBRARIES];

static const struct hmem_symbol symbols[] = { HMEM_CUDA_FUNCTIONS(HMEM_LIBRARY_SYMBOL)
						      HMEM_CUDA13_FUNCTIONS(HMEM_LIBRARY_SYMBOL) };

static int to_errno(int result)
{
	switch (result) {
	case HMEM_CU_SUCCESS:
		return 0;
	case HMEM_CU_NOT_READY:
		return -FI_EAGAIN;
	case HMEM_CU_OUT_OF_MEMORY:
		return -FI_ENOMEM;
	default:
		return -FI_EIO;
	}
}

/* Zero these before a query, because the driver does not say how wide its booleans are. */
struct attributes {
	void *context;
	unsigned long long id;
	unsigned long long base;
	size_t size;
	unsigned long long managed;
	unsigned long long ordered;
	unsigned type;
	int ordinal;
};

HMEM_INLINE int get_attributes(const struct cuda *api, const void *addr, struct attributes *found)
{
	static int names[] = {
		HMEM_CU_ATTR_CONTEXT,	  HMEM_CU_ATTR_BUFFER_ID,  HMEM_CU_ATTR_RANGE_START,
		HMEM_CU_ATTR_RANGE_SIZE,  HMEM_CU_ATTR_IS_MANAGED, HMEM_CU_ATTR_SYNC_MEMOPS,
		HMEM_CU_ATTR_MEMORY_TYPE, HMEM_CU_ATTR_ORDINAL,
	};
	void *values[] = { &found->context, &found->id,	     &found->base, &found->size,
			   &found->managed, &found->ordered, &found->type, &found->ordinal };

	*found = (struct attributes){ 0 };
	return api->cuPointerGetAttributes(HMEM_COUNT(names), names, values, (uintptr_t)addr);
}

static bool retain_if_active(const struct cuda *api, int device, void **context)
{
	unsigned flags;
	int active = 0;

	return api->cuDevicePrimaryCtxGetState && api->cuDevicePrimaryCtxRetain &&
	       api->cuDevicePrimaryCtxRelease_v2 &&
	       !api->cuDevicePrimaryCtxGetState(device, &flags, &active) && active &&
	       !api->cuDevicePrimaryCtxRetain(context, device);
}

static void *current_context(const struct cuda *api)
{
	void *context = NULL;

	return api->cuCtxGetCurrent && !api->cuCtxGetCurrent(&context) ? context : NULL;
}

/* The application may have destroyed or reset any context that we know of. */
static bool is_alive(const struct cuda *api, void *context)
{
	unsigned version;

	return context && api->cuCtxGetApiVersion && !api->cuCtxGetApiVersion(context, &version);
}

static int current_device(const struct cuda *api)
{
	int device = NO_DEVICE;

	return api->cuCtxGetDevice && !api->cuCtxGetDevice(&device) ? device : NO_DEVICE;
}

/* The thread that completes a transfer may have no context, and there may be no primary one. */
static HMEM_OUT_OF_LINE void remember_context(struct cuda *api)
{
	const int device = current_device(api);
	void *context = device >= 0 && device < MAX_DEVICES ? current_context(api) : NULL;

	if (context && api->posting_contexts[device] != context)
		api->posting_contexts[device] = context;
}

/* The context that posted comes before the primary one, as the application's copies ran in it. */
static void *borrow_context_on(const struct cuda *api, int device, struct hmem_saved_context *saved)
{
	void *context = current_device(api) == device ? current_context(api) : NULL;

	if (is_alive(api, context))
		return context;
	context = device < MAX_DEVICES ? api->posting_contexts[device] : NULL;
	if (is_alive(api, context))
		return context;
	if (!retain_if_active(api, device, &context))
		return NULL;
	saved->retained_device = device;
	return context;
}

/* Finds a context for memory that has none, among those that the application has created. */
static void *borrow_context(const struct cuda *api, int device, struct hmem_saved_context *saved)
{
	void *context = device >= 0 ? borrow_context_on(api, device, saved) : NULL;
	int count = 0;

	if (!context)
		context = current_context(api);
	if (!context && api->cuDeviceGetCount)
		api->cuDeviceGetCount(&count);
	for (device = 0; !context && device < count; device++)
		context = borrow_context_on(api, device, saved);
	return context;
}

static void release_borrowed_context(const struct cuda *api, const struct hmem_saved_context *saved)
{
	if (saved->retained_device != NO_DEVICE)
		api->cuDevicePrimaryCtxRelease_v2(saved->retained_device);
}

static bool cuda_in_use(unsigned library)
{
	struct hmem_saved_context saved = { .retained_device = NO_DEVICE };
	const bool has_context = borrow_context(&apis[library], NO_DEVICE, &saved) != NULL;

	release_borrowed_context(&apis[library], &saved);
	return has_context;
}

static int cuda_enter(const struct hmem_memory *memory, struct hmem_saved_context *saved)
{
	const struct cuda *api = &apis[memory->library];
	void *context;

	saved->retained_device = NO_DEVICE;
	context = memory->owner ? memory->owner : borrow_context(api, memory->device, saved);
	if (!context || api->cuCtxPushCurrent_v2(context)) {
		release_borrowed_context(api, saved);
		return -FI_EIO;
	}
	/* Without this, a graph capture on any thread would forbid our calls and be spoilt. */
	saved->previous_capture_mode = HMEM_CU_CAPTURE_RELAXED;
	if (api->cuThreadExchangeStreamCaptureMode)
		api->cuThreadExchangeStreamCaptureMode(&saved->previous_capture_mode);
	return 0;
}

static void cuda_leave(unsigned library, const struct hmem_saved_context *saved)
{
	const struct cuda *api = &apis[library];
	int mode = saved->previous_capture_mode;
	void *context;

	if (mode != HMEM_CU_CAPTURE_RELAXED)
		api->cuThreadExchangeStreamCaptureMode(&mode);
	api->cuCtxPopCurrent_v2(&context);
	release_borrowed_context(api, saved);
}

static enum hmem_answer answer_for_error(int result)
{
	switch (result) {
	case HMEM_CU_INVALID_VALUE:
		return HMEM_NOT_MINE;
	case HMEM_CU_NOT_INITIALIZED:
	case HMEM_CU_STUB_LIBRARY:
	case HMEM_CU_NO_DEVICE:
		return HMEM_NOT_RUNNING;
	default:
		return HMEM_NO_ANSWER;
	}
}

HMEM_INLINE enum hmem_answer describe(unsigned library, const void *addr,
				      const struct attributes *found, struct hmem_memory *memory)
{
	unsigned flags;

	if (found->managed) {
		flags = HMEM_MEMORY_MANAGED;
	} else if (found->type == HMEM_CU_MEMORY_DEVICE) {
		flags = (found->context ? 0 : HMEM_MEMORY_MAPPED) |
			(found->ordered ? 0 : HMEM_MEMORY_UNORDERED);
	} else if (found->type == HMEM_CU_MEMORY_HOST && !found->context &&
		   !hmem_host_can_read(addr)) {
		flags = HMEM_MEMORY_MAPPED | HMEM_MEMORY_HOST_LOCATED;
	} else {
		return HMEM_NOT_MINE;
	}
	*memory = (struct hmem_memory){
		.base = found->base,
		.size = found->size,
		.id = found->id,
		.owner = found->context,
		.device = found->ordinal,
		.library = (uint8_t)library,
		.flags = (uint16_t)flags,
	};
	if (HMEM_UNLIKELY(!found->context))
		remember_context(&apis[library]);
	return HMEM_MINE;
}

/* cuda.h allows the query to demand a context. */
static HMEM_COLD enum hmem_answer query_in_context(unsigned library, const void *addr,
						   struct hmem_memory *memory)
{
	const struct hmem_memory anywhere = { .device = NO_DEVICE, .library = (uint8_t)library };
	struct hmem_saved_context saved;
	struct attributes found;
	int result;

	if (cuda_enter(&anywhere, &saved))
		return answer_for_error(HMEM_CU_INVALID_CONTEXT);
	result = get_attributes(&apis[library], addr, &found);
	cuda_leave(library, &saved);
	return result ? answer_for_error(result) : describe(library, addr, &found, memory);
}

static enum hmem_answer cuda_query(unsigned library, const void *addr, struct hmem_memory *memory)
{
	struct attributes found;
	const int result = get_attributes(&apis[library], addr, &found);

	if (HMEM_LIKELY(!result))
		return describe(library, addr, &found, memory);
	return result == HMEM_CU_INVALID_CONTEXT ? query_in_context(library, addr, memory) :
						   answer_for_error(result);
}

/* The buffer id may not change when a mapping is replaced; the block id does. */
static int cuda_narrow(uintptr_t addr, struct hmem_memory *memory)
{
	const struct cuda *api = &apis[memory->library];
	unsigned long long base = 0;
	unsigned long long block = 0;
	size_t size = 0;

	if (!api->cuPointerGetAttribute ||
	    api->cuPointerGetAttribute(&base, HMEM_CU_ATTR_MAPPING_BASE, addr) ||
	    api->cuPointerGetAttribute(&size, HMEM_CU_ATTR_MAPPING_SIZE, addr) ||
	    api->cuPointerGetAttribute(&block, HMEM_CU_ATTR_BLOCK_ID, addr) || !size)
		return -FI_ENOSYS;

	/* A pool's mapping is larger than its allocations, and a reservation than its mappings. */
	memory->size = hmem_min(memory->base + memory->size, base + size);
	memory->base = hmem_max(memory->base, base);
	memory->size -= memory->base;
	memory->id = hmem_fold_id(hmem_fold_id(memory->id, block), memory->size);
	return 0;
}

static int cuda_wait_for_default_stream(unsigned library)
{
	return to_errno(apis[library].cuStreamSynchronize(NULL));
}

/*
 * cuda.h promises that the flag orders later copies, but not that setting it waits for earlier
 * ones. So we wait once, as does each thread that finds the flag before that wait is over.
 */
static bool set_sync_memops_on_context(struct cuda *api)
{
	unsigned flags;
	bool ordered;

	if (!api->cuCtxGetFlags || !api->cuCtxSetFlags || api->cuCtxGetFlags(&flags))
		return false;
	if (flags & HMEM_CU_CTX_SYNC_MEMOPS)
		return !api->settling || !api->cuStreamSynchronize(NULL);
	api->settling++;
	/* Contexts report MAP_HOST, which is not among the flags that may be set. */
	flags = (flags & ~(unsigned)HMEM_CU_CTX_MAP_HOST) | HMEM_CU_CTX_SYNC_MEMOPS;
	ordered = !api->cuCtxSetFlags(flags) && !api->cuStreamSynchronize(NULL);
	api->settling--;
	return ordered;
}

static bool cuda_set_sync_memops(unsigned library, uintptr_t addr)
{
	struct cuda *api = &apis[library];
	const unsigned long long on = 1;

	/* Virtual memory has no such attribute, and needs it for the whole context. */
	return (api->cuPointerSetAttribute &&
		!api->cuPointerSetAttribute(&on, HMEM_CU_ATTR_SYNC_MEMOPS, addr)) ||
	       set_sync_memops_on_context(api);
}

/* After a reset the context's handle can be reused, but its id never is. */
static uint64_t cuda_stream_key(const struct hmem_memory *memory)
{
	const struct cuda *api = &apis[memory->library];
	unsigned long long id;

	return api->cuCtxGetId && !api->cuCtxGetId(NULL, &id) ? id : HMEM_STREAM_SINGLE_USE;
}

static int cuda_stream_open(const struct hmem_memory *memory, struct hmem_stream *stream)
{
	const struct cuda *api = &apis[memory->library];
	static _Atomic uint64_t last_context;
	const uint64_t previous = atomic_exchange(&last_context, stream->key);

	/* A context that is new to us may have replaced the one that pinned our buffers. */
	if (previous && previous != stream->key)
		hmem_device_note_reset(HMEM_CUDA);
	return to_errno(api->cuStreamCreate(&stream->handle, HMEM_CU_STREAM_NON_BLOCKING));
}

static void cuda_stream_close(struct hmem_stream *stream)
{
	const struct cuda *api = &apis[stream->library];

	/* After a failed wait the copy may still be running, on a buffer that we will reuse. */
	api->cuStreamSynchronize(stream->handle);
	api->cuStreamDestroy_v2(stream->handle);
}

static bool cuda_can_copy_rows(unsigned library)
{
	return apis[library].cuMemcpy2DAsync_v2;
}

static int copy_rows(const struct cuda *api, void *stream, const struct hmem_copy *copy)
{
	const bool upload = copy->direction != HMEM_TO_HOST;
	const struct hmem_cuda_copy_side host = { .type = HMEM_CU_MEMORY_HOST,
						  .host = copy->host,
						  .pitch = copy->host_pitch };
	/* The unified type also covers managed memory, and mappings of host memory. */
	const struct hmem_cuda_copy_side device = { .type = HMEM_CU_MEMORY_UNIFIED,
						    .device = copy->device,
						    .pitch = copy->device_pitch };
	const struct hmem_cuda_copy_2d rows = { upload ? host : device, upload ? device : host,
						copy->len, copy->rows };

	return api->cuMemcpy2DAsync_v2(&rows, stream);
}

static int cuda_stream_copy(struct hmem_stream *stream, const struct hmem_copy *copy)
{
	const struct cuda *api = &apis[stream->library];
	const struct hmem_copy_ends ends = hmem_copy_ends(copy);

	if (copy->rows > 1)
		return to_errno(copy_rows(api, stream->handle, copy));
	return to_errno(api->cuMemcpyAsync((uintptr_t)ends.to, (uintptr_t)ends.from, copy->len,
					   stream->handle));
}

static bool cuda_can_batch(unsigned library)
{
	return apis[library].cuMemcpyBatchAsync_v2;
}

static int cuda_stream_copy_batch(struct hmem_stream *stream, const struct hmem_copy *copies,
				  size_t count)
{
	struct hmem_cuda_copy_attributes attributes = { .source_order =
								HMEM_CU_SOURCE_IN_STREAM_ORDER };
	unsigned long long to[HMEM_MAX_BATCH];
	unsigned long long from[HMEM_MAX_BATCH];
	size_t lens[HMEM_MAX_BATCH];
	size_t first = 0;

	for (size_t i = 0; i < count; i++) {
		const struct hmem_copy_ends ends = hmem_copy_ends(&copies[i]);

		to[i] = (uintptr_t)ends.to;
		from[i] = (uintptr_t)ends.from;
		lens[i] = copies[i].len;
	}
	return to_errno(apis[stream->library].cuMemcpyBatchAsync_v2(
		to, from, lens, count, &attributes, &first, 1, stream->handle));
}

static int cuda_stream_wait(struct hmem_stream *stream, bool block)
{
	const struct cuda *api = &apis[stream->library];

	return to_errno(block || !api->cuStreamQuery ? api->cuStreamSynchronize(stream->handle) :
						       api->cuStreamQuery(stream->handle));
}

static int cuda_allocate(unsigned library, size_t len, uintptr_t *addr)
{
	const struct cuda *api = &apis[library];
	unsigned long long allocated = 0;
	const int ret =
		api->cuMemAlloc_v2 ? to_errno(api->cuMemAlloc_v2(&allocated, len)) : -FI_ENOSYS;

	*addr = allocated;
	return ret;
}

static int cuda_pci_address(const struct hmem_memory *memory, char name[HMEM_PCI_NAME_BYTES])
{
	const struct cuda *api = &apis[memory->library];

	if (!api->cuDeviceGetPCIBusId)
		return -FI_ENOSYS;
	return to_errno(api->cuDeviceGetPCIBusId(name, HMEM_PCI_NAME_BYTES, memory->device));
}

/* Returns the context that has the page pinned, or NULL. */
static void *pinning_context(const struct cuda *api, const void *host)
{
	struct attributes found;

	return !get_attributes(api, host, &found) && found.type == HMEM_CU_MEMORY_HOST ?
		       found.context :
		       NULL;
}

static void cuda_pin(unsigned library, void *host, size_t len)
{
	const struct cuda *api = &apis[library];

	if (api->cuMemHostRegister_v2 && api->cuMemHostUnregister)
		api->cuMemHostRegister_v2(host, len, HMEM_CU_REGISTER_PORTABLE);
}

static void cuda_unpin(unsigned library, void *host)
{
	const struct cuda *api = &apis[library];
	const struct hmem_memory pinned = { .owner = pinning_context(api, host),
					    .device = NO_DEVICE,
					    .library = (uint8_t)library };
	struct hmem_saved_context saved;

	if (!api->cuMemHostUnregister)
		return;
	if (!cuda_enter(&pinned, &saved)) {
		api->cuMemHostUnregister(host);
		cuda_leave(library, &saved);
	} else if (pinned.owner) {
		/*
		 * The pages are about to be unmapped, and any context can unregister portable
		 * memory.
		 */
		api->cuMemHostUnregister(host);
	}
}

static int cuda_open_dmabuf(const struct hmem_memory *memory, uintptr_t addr, size_t len,
			    struct hmem_dmabuf *dmabuf)
{
	const struct cuda *api = &apis[memory->library];
	const size_t page = (size_t)sysconf(_SC_PAGESIZE);
	const uintptr_t start = hmem_align_down(addr, page);
	int result = HMEM_CU_NOT_SUPPORTED;

	if (api->cuMemGetHandleForAddressRange)
		result = api->cuMemGetHandleForAddressRange(&dmabuf->fd, start,
							    hmem_align_up(addr + len, page) - start,
							    HMEM_CU_HANDLE_DMA_BUF, 0);
	dmabuf->offset = addr - start;
	return result == HMEM_CU_NOT_SUPPORTED ? -FI_ENOSYS : to_errno(result);
}

static void cuda_close_dmabuf(unsigned library, int fd)
{
	close(fd);
}

static bool has_ipc(const struct cuda *api)
{
	return api->cuIpcGetMemHandle && api->cuIpcOpenMemHandle_v2 && api->cuIpcCloseMemHandle;
}

static int cuda_ipc_export(const struct hmem_memory *memory, struct hmem_ipc_handle *handle)
{
	const struct cuda *api = &apis[memory->library];
	const int result =
		has_ipc(api) ? api->cuIpcGetMemHandle(handle, memory->base) : HMEM_CU_NOT_SUPPORTED;

	return result == HMEM_CU_NOT_SUPPORTED ? -FI_ENOSYS : to_errno(result);
}

static int cuda_ipc_open(const struct hmem_memory *near, const struct hmem_ipc_handle *handle,
			 uintptr_t *addr)
{
	const struct cuda *api = &apis[near->library];
	unsigned long long opened = 0;
	int result;

	if (!has_ipc(api))
		return -FI_ENOSYS;
	result = api->cuIpcOpenMemHandle_v2(&opened, *handle, HMEM_CU_IPC_LAZY_PEER_ACCESS);
	*addr = opened;
	return to_errno(result);
}

static void cuda_ipc_close(const struct hmem_memory *home, uintptr_t addr)
{
	apis[home->library].cuIpcCloseMemHandle(addr);
}

const struct hmem_runtime hmem_cuda_runtime = {
	.library = "libcuda",
	.iface = FI_HMEM_CUDA,
	.symbols = symbols,
	.symbol_count = HMEM_COUNT(symbols),
	.api_size = sizeof(apis[0]),
	.in_use = cuda_in_use,
	.query = cuda_query,
	.narrow = cuda_narrow,
	.can_copy_rows = cuda_can_copy_rows,
	.enter = cuda_enter,
	.leave = cuda_leave,
	.set_sync_memops = cuda_set_sync_memops,
	.wait_for_default_stream = cuda_wait_for_default_stream,
	.stream_key = cuda_stream_key,
	.stream_open = cuda_stream_open,
	.stream_close = cuda_stream_close,
	.stream_copy = cuda_stream_copy,
	.can_batch = cuda_can_batch,
	.stream_copy_batch = cuda_stream_copy_batch,
	.stream_wait = cuda_stream_wait,
	.allocate = cuda_allocate,
	.pci_address = cuda_pci_address,
	.pin = cuda_pin,
	.unpin = cuda_unpin,
	.ipc_export = cuda_ipc_export,
	.ipc_open = cuda_ipc_open,
	.ipc_close = cuda_ipc_close,
	.open_dmabuf = cuda_open_dmabuf,
	.close_dmabuf = cuda_close_dmabuf,
};
