/* SPDX-License-Identifier: BSD-2-Clause */
/* CUDA, through the driver API. */
#include <unistd.h>

#include "cuda_abi.h"
#include "hmem/host.h"
#include "hmem/symbols.h"
#include "runtime.h"

enum {
	NO_DEVICE = -1
};

static struct {
	HMEM_CUDA_FUNCTIONS(HMEM_ABI_POINTER)
} api;

static const struct hmem_symbol symbols[] = { HMEM_CUDA_FUNCTIONS(HMEM_ABI_SYMBOL) };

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

HMEM_INLINE int get_attributes(const void *addr, struct attributes *found)
{
	static int names[] = {
		HMEM_CU_ATTR_CONTEXT,	  HMEM_CU_ATTR_BUFFER_ID,  HMEM_CU_ATTR_RANGE_START,
		HMEM_CU_ATTR_RANGE_SIZE,  HMEM_CU_ATTR_IS_MANAGED, HMEM_CU_ATTR_SYNC_MEMOPS,
		HMEM_CU_ATTR_MEMORY_TYPE, HMEM_CU_ATTR_ORDINAL,
	};
	void *values[] = { &found->context, &found->id,	     &found->base, &found->size,
			   &found->managed, &found->ordered, &found->type, &found->ordinal };

	*found = (struct attributes){ 0 };
	return api.cuPointerGetAttributes(HMEM_COUNT(names), names, values, (uintptr_t)addr);
}

static bool retain_if_active(int device, void **context)
{
	unsigned flags;
	int active = 0;

	return api.cuDevicePrimaryCtxGetState && api.cuDevicePrimaryCtxRetain &&
	       api.cuDevicePrimaryCtxRelease_v2 &&
	       !api.cuDevicePrimaryCtxGetState(device, &flags, &active) && active &&
	       !api.cuDevicePrimaryCtxRetain(context, device);
}

/* Finds a context for memory that has none, among those that the application has created. */
static void *borrow_context(int device, struct hmem_saved_context *saved)
{
	void *context = NULL;
	int count = 0;

	if (device >= 0 && retain_if_active(device, &context)) {
		saved->retained_device = device;
		return context;
	}
	if (api.cuCtxGetCurrent && !api.cuCtxGetCurrent(&context) && context)
		return context;
	if (api.cuDeviceGetCount)
		api.cuDeviceGetCount(&count);
	for (device = 0; device < count; device++) {
		if (retain_if_active(device, &context)) {
			saved->retained_device = device;
			return context;
		}
	}
	return NULL;
}

static void release_borrowed_context(const struct hmem_saved_context *saved)
{
	if (saved->retained_device != NO_DEVICE)
		api.cuDevicePrimaryCtxRelease_v2(saved->retained_device);
}

static bool cuda_in_use(void)
{
	struct hmem_saved_context saved = { .retained_device = NO_DEVICE };
	const bool has_context = borrow_context(NO_DEVICE, &saved) != NULL;

	release_borrowed_context(&saved);
	return has_context;
}

static int cuda_enter(const struct hmem_memory *memory, struct hmem_saved_context *saved)
{
	void *context;

	saved->retained_device = NO_DEVICE;
	context = memory->owner ? memory->owner : borrow_context(memory->device, saved);
	if (!context || api.cuCtxPushCurrent_v2(context)) {
		release_borrowed_context(saved);
		return -FI_EIO;
	}
	/* Without this, a graph capture on any thread would forbid our calls and be spoilt. */
	saved->previous_capture_mode = HMEM_CU_CAPTURE_RELAXED;
	if (api.cuThreadExchangeStreamCaptureMode)
		api.cuThreadExchangeStreamCaptureMode(&saved->previous_capture_mode);
	return 0;
}

static void cuda_leave(const struct hmem_saved_context *saved)
{
	int mode = saved->previous_capture_mode;
	void *context;

	if (mode != HMEM_CU_CAPTURE_RELAXED)
		api.cuThreadExchangeStreamCaptureMode(&mode);
	api.cuCtxPopCurrent_v2(&context);
	release_borrowed_context(saved);
}

/* Returns whether this error means that the driver has no memory, or none at this address. */
static bool means_host(int result)
{
	return result == HMEM_CU_INVALID_VALUE || result == HMEM_CU_NOT_INITIALIZED ||
	       result == HMEM_CU_STUB_LIBRARY || result == HMEM_CU_NO_DEVICE;
}

/* cuda.h allows the query to demand a context. */
static HMEM_OUT_OF_LINE int get_attributes_in_context(const void *addr, struct attributes *found)
{
	const struct hmem_memory anywhere = { .device = NO_DEVICE };
	struct hmem_saved_context saved;
	int result;

	if (cuda_enter(&anywhere, &saved))
		return HMEM_CU_INVALID_CONTEXT;
	result = get_attributes(addr, found);
	cuda_leave(&saved);
	return result;
}

static enum hmem_answer cuda_query(const void *addr, struct hmem_memory *memory)
{
	struct attributes found;
	int result = get_attributes(addr, &found);
	unsigned flags = 0;

	if (HMEM_UNLIKELY(result == HMEM_CU_INVALID_CONTEXT))
		result = get_attributes_in_context(addr, &found);
	if (HMEM_UNLIKELY(result))
		return means_host(result) ? HMEM_NOT_MINE : HMEM_NO_ANSWER;
	if (found.managed) {
		flags = HMEM_MEMORY_MANAGED;
	} else if (found.type == HMEM_CU_MEMORY_DEVICE) {
		flags = (found.context ? 0 : HMEM_MEMORY_MAPPED) |
			(found.ordered ? 0 : HMEM_MEMORY_UNORDERED);
	} else if (found.type == HMEM_CU_MEMORY_HOST && !found.context &&
		   !hmem_host_can_read(addr)) {
		flags = HMEM_MEMORY_MAPPED | HMEM_MEMORY_HOST_LOCATED;
	} else {
		return HMEM_NOT_MINE;
	}
	*memory = (struct hmem_memory){
		.base = found.base,
		.size = found.size,
		.id = found.id,
		.owner = found.context,
		.device = found.ordinal,
		.flags = (uint8_t)flags,
	};
	return HMEM_MINE;
}

/* The buffer id may not change when a mapping is replaced; the block id does. */
static int cuda_narrow(uintptr_t addr, struct hmem_memory *memory)
{
	unsigned long long base = 0;
	unsigned long long block = 0;
	size_t size = 0;

	if (!api.cuPointerGetAttribute ||
	    api.cuPointerGetAttribute(&base, HMEM_CU_ATTR_MAPPING_BASE, addr) ||
	    api.cuPointerGetAttribute(&size, HMEM_CU_ATTR_MAPPING_SIZE, addr) ||
	    api.cuPointerGetAttribute(&block, HMEM_CU_ATTR_BLOCK_ID, addr) || !size)
		return -FI_ENOSYS;

	/* A pool's mapping is larger than its allocations, and a reservation than its mappings. */
	memory->size = hmem_min(memory->base + memory->size, base + size);
	memory->base = hmem_max(memory->base, base);
	memory->size -= memory->base;
	memory->id = hmem_fold_id(hmem_fold_id(memory->id, block), memory->size);
	return 0;
}

static bool cuda_set_sync_memops(uintptr_t addr)
{
	const unsigned long long on = 1;
	unsigned flags;

	if (api.cuPointerSetAttribute &&
	    !api.cuPointerSetAttribute(&on, HMEM_CU_ATTR_SYNC_MEMOPS, addr))
		return true;

	/* Virtual memory has no such attribute, and needs it for the whole context. */
	if (!api.cuCtxGetFlags || !api.cuCtxSetFlags || api.cuCtxGetFlags(&flags))
		return false;
	return flags & HMEM_CU_CTX_SYNC_MEMOPS ||
	       !api.cuCtxSetFlags(flags | HMEM_CU_CTX_SYNC_MEMOPS);
}

static int cuda_wait_for_default_stream(void *unused)
{
	return to_errno(api.cuStreamSynchronize(NULL));
}

/* After a reset the context's handle can be reused, but its id never is. */
static uint64_t cuda_stream_key(const struct hmem_memory *memory)
{
	unsigned long long id;

	return api.cuCtxGetId && !api.cuCtxGetId(NULL, &id) ? id : HMEM_STREAM_SINGLE_USE;
}

static int cuda_stream_open(const struct hmem_memory *memory, struct hmem_stream *stream)
{
	static _Atomic uint64_t last_context;
	const uint64_t previous = atomic_exchange(&last_context, stream->key);

	/* A context that is new to us may have replaced the one that pinned our buffers. */
	if (previous && previous != stream->key)
		hmem_device_note_reset(HMEM_CUDA);
	return to_errno(api.cuStreamCreate(&stream->handle, HMEM_CU_STREAM_NON_BLOCKING));
}

static void cuda_stream_close(struct hmem_stream *stream)
{
	/* After a failed wait the copy may still be running, on a buffer that we will reuse. */
	api.cuStreamSynchronize(stream->handle);
	api.cuStreamDestroy_v2(stream->handle);
}

static bool cuda_copies_rows(void)
{
	return api.cuMemcpy2DAsync_v2;
}

static int copy_rows(void *stream, const struct hmem_copy *copy)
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

	return api.cuMemcpy2DAsync_v2(&rows, stream);
}

static int cuda_stream_copy(struct hmem_stream *stream, const struct hmem_copy *copy)
{
	const struct hmem_copy_ends ends = hmem_copy_ends(copy);

	if (copy->rows > 1)
		return to_errno(copy_rows(stream->handle, copy));
	return to_errno(api.cuMemcpyAsync((uintptr_t)ends.to, (uintptr_t)ends.from, copy->len,
					  stream->handle));
}

static int cuda_stream_wait(struct hmem_stream *stream, bool block)
{
	return to_errno(block || !api.cuStreamQuery ? api.cuStreamSynchronize(stream->handle) :
						      api.cuStreamQuery(stream->handle));
}

/* Returns the context that has the page pinned, or NULL. */
static void *pinning_context(const void *host)
{
	struct attributes found;

	return !get_attributes(host, &found) && found.type == HMEM_CU_MEMORY_HOST ? found.context :
										    NULL;
}

static void cuda_pin(void *host, size_t len)
{
	if (api.cuMemHostRegister_v2 && api.cuMemHostUnregister)
		api.cuMemHostRegister_v2(host, len, HMEM_CU_REGISTER_PORTABLE);
}

static void cuda_unpin(void *host)
{
	const struct hmem_memory pinned = { .owner = pinning_context(host), .device = NO_DEVICE };
	struct hmem_saved_context saved;

	if (!api.cuMemHostUnregister)
		return;
	if (!cuda_enter(&pinned, &saved)) {
		api.cuMemHostUnregister(host);
		cuda_leave(&saved);
	} else if (pinned.owner) {
		/*
		 * The pages are about to be unmapped, and any context can unregister portable
		 * memory.
		 */
		api.cuMemHostUnregister(host);
	}
}

static int cuda_open_dmabuf(const struct hmem_memory *memory, uintptr_t addr, size_t len,
			    struct hmem_dmabuf *dmabuf)
{
	const size_t page = (size_t)sysconf(_SC_PAGESIZE);
	const uintptr_t start = hmem_align_down(addr, page);
	int result = HMEM_CU_NOT_SUPPORTED;

	if (api.cuMemGetHandleForAddressRange)
		result = api.cuMemGetHandleForAddressRange(&dmabuf->fd, start,
							   hmem_align_up(addr + len, page) - start,
							   HMEM_CU_HANDLE_DMA_BUF, 0);
	dmabuf->offset = addr - start;
	return result == HMEM_CU_NOT_SUPPORTED ? -FI_ENOSYS : to_errno(result);
}

static void cuda_close_dmabuf(int fd)
{
	close(fd);
}

static bool has_ipc(void)
{
	return api.cuIpcGetMemHandle && api.cuIpcOpenMemHandle_v2 && api.cuIpcCloseMemHandle;
}

static int cuda_ipc_export(const struct hmem_memory *memory, struct hmem_ipc_handle *handle)
{
	const int result =
		has_ipc() ? api.cuIpcGetMemHandle(handle, memory->base) : HMEM_CU_NOT_SUPPORTED;

	return result == HMEM_CU_NOT_SUPPORTED ? -FI_ENOSYS : to_errno(result);
}

static int cuda_ipc_open(const struct hmem_memory *near, const struct hmem_ipc_handle *handle,
			 uintptr_t *addr)
{
	unsigned long long opened = 0;
	int result;

	if (!has_ipc())
		return -FI_ENOSYS;
	result = api.cuIpcOpenMemHandle_v2(&opened, *handle, HMEM_CU_IPC_LAZY_PEER_ACCESS);
	*addr = opened;
	return to_errno(result);
}

static void cuda_ipc_close(const struct hmem_memory *home, uintptr_t addr)
{
	api.cuIpcCloseMemHandle(addr);
}

const struct hmem_runtime hmem_cuda_runtime = {
	.library = "libcuda",
	.iface = FI_HMEM_CUDA,
	.symbols = symbols,
	.symbol_count = HMEM_COUNT(symbols),
	.in_use = cuda_in_use,
	.query = cuda_query,
	.narrow = cuda_narrow,
	.copies_rows = cuda_copies_rows,
	.enter = cuda_enter,
	.leave = cuda_leave,
	.set_sync_memops = cuda_set_sync_memops,
	.wait_for_default_stream = cuda_wait_for_default_stream,
	.stream_key = cuda_stream_key,
	.stream_open = cuda_stream_open,
	.stream_close = cuda_stream_close,
	.stream_copy = cuda_stream_copy,
	.stream_wait = cuda_stream_wait,
	.pin = cuda_pin,
	.unpin = cuda_unpin,
	.ipc_export = cuda_ipc_export,
	.ipc_open = cuda_ipc_open,
	.ipc_close = cuda_ipc_close,
	.open_dmabuf = cuda_open_dmabuf,
	.close_dmabuf = cuda_close_dmabuf,
};
