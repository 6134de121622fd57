/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * ROCm HIP 5, 6 and 7.
 *
 * Two habits of HIP shape this file. Any call initialises it, so we ask HSA whether the
 * application has done that. And each thread has a "last error": before 7.0 every call overwrites
 * it, even a success, and from 7.0 every failure does. See hip_keep_last_error().
 */
#include <pthread.h>

#include "hip_abi.h"
#include "hmem/symbols.h"
#include "runtime.h"

static struct {
	HMEM_HIP_FUNCTIONS(HMEM_ABI_POINTER)
} api;

enum {
	VERSION_UNKNOWN = 0,
	VERSION_LOST_IN_FORK = -1,
	VERSION_KEEPING_ERRORS = 7
};

static atomic_int major_version;

static const struct hmem_symbol symbols[] = { HMEM_HIP_FUNCTIONS(HMEM_ABI_SYMBOL) };

/* A child inherits neither the mappings nor a runtime that works. */
static void hip_forked(void)
{
	if (major_version != VERSION_UNKNOWN)
		major_version = VERSION_LOST_IN_FORK;
}

static int to_errno(int result)
{
	switch (result) {
	case HMEM_HIP_SUCCESS:
		return 0;
	case HMEM_HIP_NOT_READY:
		return -FI_EAGAIN;
	case HMEM_HIP_OUT_OF_MEMORY:
		return -FI_ENOMEM;
	case HMEM_HIP_INVALID_HANDLE:
	case HMEM_HIP_CONTEXT_IS_DESTROYED:
		return -FI_EOPBADSTATE;
	default:
		return -FI_EIO;
	}
}

struct guarded_work {
	int (*work)(void *arg);
	void *arg;
	int result;
};

static void *run_guarded(void *data)
{
	struct guarded_work *job = data;

	job->result = job->work(job->arg);
	return NULL;
}

/*
 * Leaves the thread's last error as it was. If there is none, we clear our own. If there is one,
 * the application has yet to read it, and the work goes to a thread of its own.
 */
static int hip_keep_last_error(int (*work)(void *arg), void *arg)
{
	struct guarded_work job = { work, arg, 0 };
	pthread_t thread;

	if (!api.hipPeekAtLastError()) {
		run_guarded(&job);
		api.hipGetLastError();
	} else if (pthread_create(&thread, NULL, run_guarded, &job)) {
		run_guarded(&job);
	} else {
		pthread_join(thread, NULL);
	}
	return job.result;
}

static int read_version(void *unused)
{
	int version = 0;

	return api.hipRuntimeGetVersion(&version) ? VERSION_UNKNOWN :
						    version / HMEM_HIP_VERSION_PER_MAJOR;
}

/* Returns false before the application's first HIP call, and after HIP has shut down. */
static bool hsa_is_up(void)
{
	uint16_t version;

	return !api.hsa_system_get_info ||
	       api.hsa_system_get_info(HMEM_HSA_INFO_VERSION_MAJOR, &version) !=
		       HMEM_HSA_NOT_INITIALIZED;
}

/* Zero these before a query: HIP writes only 32 bits of the id and size, and 8 of `managed`. */
struct attributes {
	void *addr;
	uint64_t id;
	uint64_t base;
	uint64_t size;
	uint64_t managed;
	unsigned type;
	int ordinal;
};

static int get_attributes(void *data)
{
	static int names[] = { HMEM_HIP_ATTR_BUFFER_ID,	  HMEM_HIP_ATTR_RANGE_START,
			       HMEM_HIP_ATTR_RANGE_SIZE,  HMEM_HIP_ATTR_IS_MANAGED,
			       HMEM_HIP_ATTR_MEMORY_TYPE, HMEM_HIP_ATTR_ORDINAL };
	struct attributes *found = data;
	void *values[] = { &found->id,	    &found->base, &found->size,
			   &found->managed, &found->type, &found->ordinal };

	return api.hipDrvPointerGetAttributes(HMEM_COUNT(names), names, values, found->addr);
}

static enum hmem_answer hip_query(const void *addr, struct hmem_memory *memory)
{
	struct attributes found = { .addr = (void *)addr };
	unsigned device_type;

	if (HMEM_UNLIKELY(major_version <= VERSION_UNKNOWN)) {
		if (major_version == VERSION_LOST_IN_FORK || !hsa_is_up())
			return HMEM_NOT_MINE;
		major_version = hip_keep_last_error(read_version, NULL);
		if (major_version == VERSION_UNKNOWN)
			return HMEM_NO_ANSWER;
	}
	/*
	 * HSA is initialised only if there is a GPU. The query then succeeds, and in HIP 7 a
	 * success leaves the last error alone.
	 */
	if (major_version >= VERSION_KEEPING_ERRORS && api.hsa_system_get_info ?
		    get_attributes(&found) :
		    hip_keep_last_error(get_attributes, &found))
		return HMEM_NO_ANSWER;
	device_type = major_version <= 5 ? HMEM_HIP5_MEMORY_DEVICE : HMEM_HIP6_MEMORY_DEVICE;
	if (!found.managed && found.type != device_type)
		return HMEM_NOT_MINE;

	/* A pool reuses a block under its old id, so the size is made part of the id. */
	*memory = (struct hmem_memory){
		.base = found.base,
		.size = found.size,
		.id = found.size << 32 | (uint32_t)found.id,
		.device = found.ordinal,
		.flags = found.managed ? HMEM_MEMORY_MANAGED : 0,
	};
	/* Whatever was allocated through HSA shares one placeholder, with one id. */
	if (!found.base || (uint32_t)found.size == UINT32_MAX) {
		memory->base = 0;
		memory->size = SIZE_MAX;
		memory->flags |= HMEM_MEMORY_ANONYMOUS;
	}
	return HMEM_MINE;
}

static int read_full_size(void *data)
{
	struct hmem_memory *memory = data;
	void *base = NULL;
	size_t size = 0;

	if (!api.hipMemGetAddressRange(&base, &size, (void *)memory->base) &&
	    (uintptr_t)base == memory->base)
		memory->size = size;
	return 0;
}

static void hip_measure(struct hmem_memory *memory)
{
	if (!(memory->flags & (HMEM_MEMORY_ANONYMOUS | HMEM_MEMORY_SPANNING)))
		hip_keep_last_error(read_full_size, memory);
}

static int read_access(void *data)
{
	const struct hmem_memory *memory = data;
	const struct hmem_hip_location location = { HMEM_HIP_LOCATION_DEVICE, memory->device };
	unsigned long long access = 0;

	return api.hipMemGetAccess(&access, &location, (void *)memory->base);
}

static bool hip_is_mapping(const struct hmem_memory *memory)
{
	return api.hipMemGetAccess && !hip_keep_last_error(read_access, (void *)memory);
}

/* Without this, a graph capture on any thread would forbid our calls, and be spoilt by them. */
static void relax_capture(struct hmem_saved_context *saved)
{
	saved->previous_capture_mode = HMEM_HIP_CAPTURE_RELAXED;
	if (api.hipThreadExchangeStreamCaptureMode)
		api.hipThreadExchangeStreamCaptureMode(&saved->previous_capture_mode);
}

/* A stream on another device would divert the copy to the owner's null stream. */
static int hip_enter(const struct hmem_memory *memory, struct hmem_saved_context *saved)
{
	if (api.hipGetDevice(&saved->previous_device))
		return -FI_EIO;
	if (memory->device < 0 || memory->device == saved->previous_device)
		saved->previous_device = -1;
	else if (api.hipSetDevice(memory->device))
		return -FI_EIO;
	relax_capture(saved);
	return 0;
}

static void hip_leave(const struct hmem_saved_context *saved)
{
	int mode = saved->previous_capture_mode;

	if (mode != HMEM_HIP_CAPTURE_RELAXED)
		api.hipThreadExchangeStreamCaptureMode(&mode);
	if (saved->previous_device >= 0)
		api.hipSetDevice(saved->previous_device);
}

static uint64_t hip_stream_key(const struct hmem_memory *memory)
{
	return memory->device < 0 ? HMEM_STREAM_SINGLE_USE : (uint64_t)memory->device;
}

static int hip_stream_open(const struct hmem_memory *memory, struct hmem_stream *stream)
{
	return to_errno(
		api.hipStreamCreateWithFlags(&stream->handle, HMEM_HIP_STREAM_NON_BLOCKING));
}

static void hip_stream_close(struct hmem_stream *stream)
{
	api.hipStreamSynchronize(stream->handle);
	api.hipStreamDestroy(stream->handle);
}

static bool hip_copies_rows(void)
{
	return api.hipMemcpy2DAsync;
}

static int hip_stream_copy(struct hmem_stream *stream, const struct hmem_copy *copy)
{
	static const int kinds[] = { [HMEM_TO_HOST] = HMEM_HIP_COPY_TO_HOST,
				     [HMEM_TO_DEVICE] = HMEM_HIP_COPY_TO_DEVICE,
				     [HMEM_FROM_IMPORT] = HMEM_HIP_COPY_ON_DEVICE };
	const struct hmem_copy_ends ends = hmem_copy_ends(copy);
	const int kind = kinds[copy->direction];

	if (copy->rows > 1)
		return to_errno(api.hipMemcpy2DAsync(ends.to, ends.to_pitch, ends.from,
						     ends.from_pitch, copy->len, copy->rows, kind,
						     stream->handle));
	return to_errno(api.hipMemcpyAsync(ends.to, ends.from, copy->len, kind, stream->handle));
}

static int hip_stream_wait(struct hmem_stream *stream, bool block)
{
	return to_errno(block || !api.hipStreamQuery ? api.hipStreamSynchronize(stream->handle) :
						       api.hipStreamQuery(stream->handle));
}

static bool is_pinned(void *host)
{
	struct attributes found = { .addr = host };

	return !get_attributes(&found) && found.base;
}

static void hip_pin(void *host, size_t len)
{
	if (api.hipHostRegister && api.hipHostUnregister && !is_pinned(host))
		api.hipHostRegister(host, len, HMEM_HIP_REGISTER_PORTABLE);
}

static int unregister(void *host)
{
	struct hmem_saved_context saved = { .previous_device = -1 };
	int result;

	relax_capture(&saved);
	result = api.hipHostUnregister(host);
	hip_leave(&saved);
	return result;
}

static void hip_unpin(void *host)
{
	if (api.hipHostUnregister && major_version > VERSION_UNKNOWN && hsa_is_up())
		hip_keep_last_error(unregister, host);
}

static int hip_open_dmabuf(const struct hmem_memory *memory, uintptr_t addr, size_t len,
			   struct hmem_dmabuf *dmabuf)
{
	if (!api.hsa_amd_portable_export_dmabuf || !api.hsa_amd_portable_close_dmabuf)
		return -FI_ENOSYS;
	if (memory->flags & HMEM_MEMORY_SPANNING)
		return -FI_EOPNOTSUPP;
	return api.hsa_amd_portable_export_dmabuf((const void *)addr, len, &dmabuf->fd,
						  &dmabuf->offset) ?
		       -FI_EIO :
		       0;
}

static void hip_close_dmabuf(int fd)
{
	api.hsa_amd_portable_close_dmabuf(fd);
}

static bool has_ipc(void)
{
	return api.hipIpcGetMemHandle && api.hipIpcOpenMemHandle && api.hipIpcCloseMemHandle;
}

static int hip_ipc_export(const struct hmem_memory *memory, struct hmem_ipc_handle *handle)
{
	const int result = has_ipc() ? api.hipIpcGetMemHandle(handle, (void *)memory->base) :
				       HMEM_HIP_NOT_SUPPORTED;

	return result == HMEM_HIP_NOT_SUPPORTED ? -FI_ENOSYS : to_errno(result);
}

static int hip_ipc_open(const struct hmem_memory *near, const struct hmem_ipc_handle *handle,
			uintptr_t *addr)
{
	void *opened = NULL;
	int result;

	if (!has_ipc())
		return -FI_ENOSYS;
	result = api.hipIpcOpenMemHandle(&opened, *handle, HMEM_HIP6_IPC_LAZY_PEER_ACCESS);
	if (result == HMEM_HIP_INVALID_VALUE && major_version <= 5)
		result = api.hipIpcOpenMemHandle(&opened, *handle, HMEM_HIP5_IPC_LAZY_PEER_ACCESS);
	*addr = (uintptr_t)opened;
	return to_errno(result);
}

static void hip_ipc_close(const struct hmem_memory *home, uintptr_t addr)
{
	api.hipIpcCloseMemHandle((void *)addr);
}

const struct hmem_runtime hmem_hip_runtime = {
	.library = "libamdhip64",
	.iface = FI_HMEM_ROCR,
	.symbols = symbols,
	.symbol_count = HMEM_COUNT(symbols),
	.forked = hip_forked,
	.query = hip_query,
	.measure = hip_measure,
	.is_mapping = hip_is_mapping,
	.copies_rows = hip_copies_rows,
	.enter = hip_enter,
	.leave = hip_leave,
	.keep_last_error = hip_keep_last_error,
	.stream_key = hip_stream_key,
	.stream_open = hip_stream_open,
	.stream_close = hip_stream_close,
	.stream_copy = hip_stream_copy,
	.stream_wait = hip_stream_wait,
	.pin = hip_pin,
	.unpin = hip_unpin,
	.ipc_export = hip_ipc_export,
	.ipc_open = hip_ipc_open,
	.ipc_close = hip_ipc_close,
	.open_dmabuf = hip_open_dmabuf,
	.close_dmabuf = hip_close_dmabuf,
};
