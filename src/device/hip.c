/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * ROCm HIP 5, 6 and 7.
 *
 * Two habits of HIP shape this file. Any call initialises it, so we make none until HSA shows that
 * the application has memory from it. And each thread has a "last error": before 7.0 every call
 * overwrites it, even a success, and from 7.0 every failure does. See hip_keep_last_error().
 */
#include "hip.h"

#include "hmem/symbols.h"
#include "hmem/thread.h"

enum {
	VERSION_UNKNOWN = 0,
	VERSION_LOST_IN_FORK = -1,
	VERSION_KEEPING_ERRORS = 7
};

static struct hmem_hip apis[HMEM_MAX_LIBRARIES];

static const struct hmem_symbol symbols[] = { HMEM_HIP_FUNCTIONS(HMEM_LIBRARY_SYMBOL) };

/* A child inherits neither the mappings nor a runtime that works. */
static void hip_forked(void)
{
	for (unsigned i = 0; i < HMEM_MAX_LIBRARIES; i++)
		if (apis[i].major_version != VERSION_UNKNOWN ||
		    hmem_libraries[HMEM_HIP].each[i].has_run)
			apis[i].major_version = VERSION_LOST_IN_FORK;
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
static int hip_keep_last_error(unsigned library, int (*work)(void *arg), void *arg)
{
	const struct hmem_hip *api = &apis[library];
	struct guarded_work job = { work, arg, 0 };
	pthread_t thread;

	if (!api->hipPeekAtLastError()) {
		run_guarded(&job);
		api->hipGetLastError();
	} else if (hmem_thread_create(&thread, run_guarded, &job)) {
		run_guarded(&job);
	} else {
		pthread_join(thread, NULL);
	}
	return job.result;
}

static int read_version(void *data)
{
	const struct hmem_hip *api = data;
	int version = 0;

	return api->hipRuntimeGetVersion(&version) ? VERSION_UNKNOWN :
						     version / HMEM_HIP_VERSION_PER_MAJOR;
}

/* Zero these before a query: HIP writes only 32 bits of the id and size, and 8 of `managed`. */
struct attributes {
	const struct hmem_hip *api;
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

	return found->api->hipDrvPointerGetAttributes(HMEM_COUNT(names), names, values,
						      found->addr);
}

/*
 * Returns HMEM_MINE if HIP may be asked about the address, and otherwise the query's answer. It is
 * not enough that HSA is up: libfabric starts HSA by itself, perhaps before the application has set
 * HIP_VISIBLE_DEVICES.
 */
static HMEM_OUT_OF_LINE enum hmem_answer approach(unsigned library, const void *addr)
{
	struct hmem_hip *api = &apis[library];

	if (api->major_version == VERSION_LOST_IN_FORK || !hmem_hsa_is_up(api))
		return HMEM_NOT_RUNNING;
	if (!addr || !hmem_hsa_suspects(api, addr))
		return HMEM_NOT_MINE;
	api->major_version = hip_keep_last_error(library, read_version, api);
	return api->major_version == VERSION_UNKNOWN ? HMEM_NO_ANSWER : HMEM_MINE;
}

struct placeholder_work {
	const void *addr;
	struct hmem_memory *memory;
};

static int describe_placeholder(void *data)
{
	const struct placeholder_work *job = data;

	return hmem_hsa_describe(&apis[job->memory->library], job->addr, job->memory);
}

/* Whatever was allocated through HSA shares one placeholder, with one id, on device 0. */
static HMEM_OUT_OF_LINE enum hmem_answer ask_hsa(const void *addr, struct hmem_memory described,
						 struct hmem_memory *memory)
{
	struct placeholder_work job = { addr, &described };

	described.base = 0;
	described.size = SIZE_MAX;
	described.flags |= HMEM_MEMORY_ANONYMOUS;
	if (!hip_keep_last_error(described.library, describe_placeholder, &job))
		return HMEM_NOT_MINE;
	*memory = described;
	return HMEM_MINE;
}

static enum hmem_answer describe(unsigned library, const struct attributes *found,
				 struct hmem_memory *memory)
{
	/* hipMemset() and a hipMemcpy() within one GPU only queue their work on the null stream. */
	const uint16_t queued = hmem_waits_for_hip ? HMEM_MEMORY_QUEUED : 0;
	const struct hmem_memory described = {
		.base = found->base,
		.size = found->size,
		/* A pool reuses a block under its old id, so the size is made part of the id. */
		.id = found->size << 32 | (uint32_t)found->id,
		.device = found->ordinal,
		.library = (uint8_t)library,
		.flags = found->managed ? HMEM_MEMORY_MANAGED : queued,
	};

	if (!found->base || (uint32_t)found->size == UINT32_MAX)
		return ask_hsa(found->addr, described, memory);
	*memory = described;
	return HMEM_MINE;
}

static enum hmem_answer hip_query(unsigned library, const void *addr, struct hmem_memory *memory)
{
	const struct hmem_hip *api = &apis[library];
	struct attributes found = { .api = api, .addr = (void *)addr };
	unsigned device_type;

	if (HMEM_UNLIKELY(api->major_version <= VERSION_UNKNOWN)) {
		const enum hmem_answer answer = approach(library, addr);

		if (answer != HMEM_MINE)
			return answer;
	}
	/*
	 * HSA is initialised only if there is a GPU. The query then succeeds, and in HIP 7 a
	 * success leaves the last error alone.
	 */
	if (api->major_version >= VERSION_KEEPING_ERRORS && api->hsa_system_get_info ?
		    get_attributes(&found) :
		    hip_keep_last_error(library, get_attributes, &found))
		return HMEM_NO_ANSWER;
	device_type = api->major_version <= 5 ? HMEM_HIP5_MEMORY_DEVICE : HMEM_HIP6_MEMORY_DEVICE;
	return found.managed || found.type == device_type ? describe(library, &found, memory) :
							    HMEM_NOT_MINE;
}

static int read_full_size(void *data)
{
	struct hmem_memory *memory = data;
	void *base = NULL;
	size_t size = 0;

	if (!apis[memory->library].hipMemGetAddressRange(&base, &size, (void *)memory->base) &&
	    (uintptr_t)base == memory->base)
		memory->size = size;
	return 0;
}

static void hip_measure(struct hmem_memory *memory)
{
	if (!(memory->flags & (HMEM_MEMORY_ANONYMOUS | HMEM_MEMORY_SPANNING)))
		hip_keep_last_error(memory->library, read_full_size, memory);
}

static int read_access(void *data)
{
	const struct hmem_memory *memory = data;
	const struct hmem_hip_location location = { HMEM_HIP_LOCATION_DEVICE, memory->device };
	unsigned long long access = 0;

	return apis[memory->library].hipMemGetAccess(&access, &location, (void *)memory->base);
}

static bool hip_is_mapping(const struct hmem_memory *memory)
{
	return apis[memory->library].hipMemGetAccess &&
	       !hip_keep_last_error(memory->library, read_access, (void *)memory);
}

/* Without this, a graph capture on any thread would forbid our calls, and be spoilt by them. */
static void relax_capture(const struct hmem_hip *api, struct hmem_saved_context *saved)
{
	saved->previous_capture_mode = HMEM_HIP_CAPTURE_RELAXED;
	if (api->hipThreadExchangeStreamCaptureMode)
		api->hipThreadExchangeStreamCaptureMode(&saved->previous_capture_mode);
}

/* A stream on another device would divert the copy to the owner's null stream. */
static int hip_enter(const struct hmem_memory *memory, struct hmem_saved_context *saved)
{
	const struct hmem_hip *api = &apis[memory->library];

	if (api->hipGetDevice(&saved->previous_device))
		return -FI_EIO;
	if (memory->device < 0 || memory->device == saved->previous_device)
		saved->previous_device = -1;
	else if (api->hipSetDevice(memory->device))
		return -FI_EIO;
	relax_capture(api, saved);
	return 0;
}

static void hip_leave(unsigned library, const struct hmem_saved_context *saved)
{
	const struct hmem_hip *api = &apis[library];
	int mode = saved->previous_capture_mode;

	if (mode != HMEM_HIP_CAPTURE_RELAXED)
		api->hipThreadExchangeStreamCaptureMode(&mode);
	if (saved->previous_device >= 0)
		api->hipSetDevice(saved->previous_device);
}

/* The query is cheaper than a wait, which also trims the application's memory pools. */
static int hip_wait_for_default_stream(unsigned library)
{
	const struct hmem_hip *api = &apis[library];
	const int result = api->hipStreamQuery ? api->hipStreamQuery(NULL) : HMEM_HIP_NOT_READY;

	return to_errno(result == HMEM_HIP_NOT_READY ? api->hipStreamSynchronize(NULL) : result);
}

static uint64_t hip_stream_key(const struct hmem_memory *memory)
{
	return memory->device < 0 ? HMEM_STREAM_SINGLE_USE : (uint64_t)memory->device;
}

static int read_witness_id(const struct hmem_stream *stream, uint32_t *id)
{
	int name = HMEM_HIP_ATTR_BUFFER_ID;
	uint64_t found = 0;
	void *value = &found;
	const int result =
		apis[stream->library].hipDrvPointerGetAttributes(1, &name, &value, stream->witness);

	*id = (uint32_t)found;
	return to_errno(result);
}

/*
 * hipDeviceReset() deletes every stream. A copy would use the deleted one unchecked, and asking
 * about it proves nothing once a new stream has its address. So each stream that is kept has a
 * one-byte allocation, which a reset frees too and whose id is never given out again.
 */
static int check_witness(const struct hmem_stream *stream)
{
	uint32_t id = 0;
	const int ret = stream->witness ? read_witness_id(stream, &id) : 0;

	return ret || id == stream->witness_id ? ret : -FI_EOPBADSTATE;
}

static void add_witness(struct hmem_stream *stream)
{
	const struct hmem_hip *api = &apis[stream->library];

	if (!api->hipMalloc(&stream->witness, 1)) {
		if (!read_witness_id(stream, &stream->witness_id))
			return;
		api->hipFree(stream->witness);
	}
	stream->witness = NULL;
	stream->key = HMEM_STREAM_SINGLE_USE;
}

static int hip_stream_open(const struct hmem_memory *memory, struct hmem_stream *stream)
{
	const struct hmem_hip *api = &apis[memory->library];
	const int result =
		api->hipStreamCreateWithFlags(&stream->handle, HMEM_HIP_STREAM_NON_BLOCKING);

	if (!result && stream->key != HMEM_STREAM_SINGLE_USE)
		add_witness(stream);
	return to_errno(result);
}

static void hip_stream_close(struct hmem_stream *stream)
{
	const struct hmem_hip *api = &apis[stream->library];

	if (check_witness(stream) == -FI_EOPBADSTATE)
		return;
	api->hipStreamSynchronize(stream->handle);
	api->hipStreamDestroy(stream->handle);
	if (stream->witness)
		api->hipFree(stream->witness);
}

static bool hip_can_copy_rows(unsigned library)
{
	return apis[library].hipMemcpy2DAsync;
}

static int hip_stream_copy(struct hmem_stream *stream, const struct hmem_copy *copy)
{
	static const int kinds[] = { [HMEM_TO_HOST] = HMEM_HIP_COPY_TO_HOST,
				     [HMEM_TO_DEVICE] = HMEM_HIP_COPY_TO_DEVICE,
				     [HMEM_FROM_IMPORT] = HMEM_HIP_COPY_ON_DEVICE };
	const struct hmem_hip *api = &apis[stream->library];
	const struct hmem_copy_ends ends = hmem_copy_ends(copy);
	const int kind = kinds[copy->direction];
	const int ret = check_witness(stream);

	if (ret)
		return ret;
	if (copy->rows > 1)
		return to_errno(api->hipMemcpy2DAsync(ends.to, ends.to_pitch, ends.from,
						      ends.from_pitch, copy->len, copy->rows, kind,
						      stream->handle));
	return to_errno(api->hipMemcpyAsync(ends.to, ends.from, copy->len, kind, stream->handle));
}

static int hip_stream_wait(struct hmem_stream *stream, bool block)
{
	const struct hmem_hip *api = &apis[stream->library];

	return to_errno(block || !api->hipStreamQuery ? api->hipStreamSynchronize(stream->handle) :
							api->hipStreamQuery(stream->handle));
}

static char *hip_host_address(unsigned library, uintptr_t addr, size_t len)
{
	return hmem_hsa_host_address(&apis[library], addr, len);
}

static int hip_allocate(unsigned library, size_t len, uintptr_t *addr)
{
	void *allocated = NULL;
	const int result = apis[library].hipMalloc(&allocated, len);

	*addr = (uintptr_t)allocated;
	return to_errno(result);
}

static int hip_pci_address(const struct hmem_memory *memory, char name[HMEM_PCI_NAME_BYTES])
{
	const struct hmem_hip *api = &apis[memory->library];

	if (!api->hipDeviceGetPCIBusId)
		return -FI_ENOSYS;
	return to_errno(api->hipDeviceGetPCIBusId(name, HMEM_PCI_NAME_BYTES, memory->device));
}

static void hip_pin(unsigned library, void *host, size_t len)
{
	const struct hmem_hip *api = &apis[library];
	struct attributes found = { .api = api, .addr = host };
	const bool pinned = !get_attributes(&found) && found.base;

	if (api->hipHostRegister && api->hipHostUnregister && !pinned)
		api->hipHostRegister(host, len, HMEM_HIP_REGISTER_PORTABLE);
}

struct unpin_work {
	unsigned library;
	void *host;
};

static int unregister(void *data)
{
	const struct unpin_work *job = data;
	struct hmem_saved_context saved = { .previous_device = -1 };
	int result;

	relax_capture(&apis[job->library], &saved);
	result = apis[job->library].hipHostUnregister(job->host);
	hip_leave(job->library, &saved);
	return result;
}

static void hip_unpin(unsigned library, void *host)
{
	const struct hmem_hip *api = &apis[library];
	struct unpin_work job = { library, host };

	if (api->hipHostUnregister && api->major_version > VERSION_UNKNOWN && hmem_hsa_is_up(api))
		hip_keep_last_error(library, unregister, &job);
}

static int hip_open_dmabuf(const struct hmem_memory *memory, uintptr_t addr, size_t len,
			   struct hmem_dmabuf *dmabuf)
{
	const struct hmem_hip *api = &apis[memory->library];

	if (!api->hsa_amd_portable_export_dmabuf || !api->hsa_amd_portable_close_dmabuf)
		return -FI_ENOSYS;
	if (memory->flags & HMEM_MEMORY_SPANNING)
		return -FI_EOPNOTSUPP;
	return api->hsa_amd_portable_export_dmabuf((const void *)addr, len, &dmabuf->fd,
						   &dmabuf->offset) ?
		       -FI_EIO :
		       0;
}

static void hip_close_dmabuf(unsigned library, int fd)
{
	apis[library].hsa_amd_portable_close_dmabuf(fd);
}

static bool has_ipc(const struct hmem_hip *api)
{
	return api->hipIpcGetMemHandle && api->hipIpcOpenMemHandle && api->hipIpcCloseMemHandle;
}

static int hip_ipc_export(const struct hmem_memory *memory, struct hmem_ipc_handle *handle)
{
	const struct hmem_hip *api = &apis[memory->library];
	const int result = has_ipc(api) ? api->hipIpcGetMemHandle(handle, (void *)memory->base) :
					  HMEM_HIP_NOT_SUPPORTED;

	return result == HMEM_HIP_NOT_SUPPORTED ? -FI_ENOSYS : to_errno(result);
}

static int hip_ipc_open(const struct hmem_memory *near, const struct hmem_ipc_handle *handle,
			uintptr_t *addr)
{
	const struct hmem_hip *api = &apis[near->library];
	void *opened = NULL;
	int result;

	if (!has_ipc(api))
		return -FI_ENOSYS;
	result = api->hipIpcOpenMemHandle(&opened, *handle, HMEM_HIP6_IPC_LAZY_PEER_ACCESS);
	if (result == HMEM_HIP_INVALID_VALUE && api->major_version <= 5)
		result = api->hipIpcOpenMemHandle(&opened, *handle, HMEM_HIP5_IPC_LAZY_PEER_ACCESS);
	*addr = (uintptr_t)opened;
	return to_errno(result);
}

static void hip_ipc_close(const struct hmem_memory *home, uintptr_t addr)
{
	apis[home->library].hipIpcCloseMemHandle((void *)addr);
}

const struct hmem_runtime hmem_hip_runtime = {
	.library = "libamdhip64",
	.iface = FI_HMEM_ROCR,
	.symbols = symbols,
	.symbol_count = HMEM_COUNT(symbols),
	.api_size = sizeof(apis[0]),
	.forked = hip_forked,
	.query = hip_query,
	.measure = hip_measure,
	.is_mapping = hip_is_mapping,
	.can_copy_rows = hip_can_copy_rows,
	.host_address = hip_host_address,
	.enter = hip_enter,
	.leave = hip_leave,
	.keep_last_error = hip_keep_last_error,
	.wait_for_default_stream = hip_wait_for_default_stream,
	.stream_key = hip_stream_key,
	.stream_open = hip_stream_open,
	.stream_close = hip_stream_close,
	.stream_copy = hip_stream_copy,
	.stream_wait = hip_stream_wait,
	.allocate = hip_allocate,
	.pci_address = hip_pci_address,
	.pin = hip_pin,
	.unpin = hip_unpin,
	.ipc_export = hip_ipc_export,
	.ipc_open = hip_ipc_open,
	.ipc_close = hip_ipc_close,
	.open_dmabuf = hip_open_dmabuf,
	.close_dmabuf = hip_close_dmabuf,
};
