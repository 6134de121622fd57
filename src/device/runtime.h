/* SPDX-License-Identifier: BSD-2-Clause */
/* What each GPU runtime supplies to the device layer. Calls return 0 or -FI_E*. */
#ifndef HMEM_DEVICE_RUNTIME_H
#define HMEM_DEVICE_RUNTIME_H

#include "abi.h"
#include "hmem/device.h"
#include "hmem/host.h"

/* What enter() changed on this thread. */
struct hmem_saved_context {
	int previous_device;
	int previous_capture_mode;
	int retained_device;
};

/* A private stream, used by one thread at a time. */
struct hmem_stream {
	SLIST_ENTRY(hmem_stream) link;
	uint64_t key; /* from queue_key() */
	void *handle;
	void *event;
	void *event_pool;
	bool event_pending;

	/* The copy that is running on it. */
	struct hmem_memory memory;
	struct hmem_copy copy;
	int *error;
};

/* queue_key() gives this when a kept stream could not be told from one that a reset destroyed. */
#define HMEM_STREAM_SINGLE_USE UINT64_MAX

enum hmem_answer {
	HMEM_NOT_MINE,
	HMEM_MINE,
	HMEM_NO_ANSWER
};

struct hmem_runtime {
	const char *library; /* the start of its file name */
	enum fi_hmem_iface iface;
	/* The functions to find in the library, and where their addresses go. */
	const struct hmem_symbol *symbols;
	size_t symbol_count;
	/* Optional. In a forked child, before it has other threads. */
	void (*forked)(void);

	/* Optional: for a runtime that libfabric loads and initialises, whether needed or not. */
	bool (*in_use)(void);

	/* Fills in all of `memory` but the runtime, if the address is this runtime's to move. */
	enum hmem_answer (*query)(const void *addr, struct hmem_memory *memory);
	/* Optional. */
	void (*measure)(struct hmem_memory *memory);
	/* Optional: for runtimes whose query shows a virtual mapping as an ordinary allocation. */
	bool (*is_mapping)(const struct hmem_memory *memory);
	/* Optional: for the others. Narrows a query's result to the mapping under the address. */
	int (*narrow)(uintptr_t addr, struct hmem_memory *memory);

	/* Optional, both or neither. */
	int (*enter)(const struct hmem_memory *memory, struct hmem_saved_context *saved);
	void (*leave)(const struct hmem_saved_context *saved);
	/* Optional. Runs `work`, which includes enter(), where it disturbs nothing. */
	int (*keep_last_error)(int (*work)(void *arg), void *arg);

	/* The calls from here to open_dmabuf run between enter() and leave(). */
	bool (*set_sync_memops)(
		uintptr_t addr); /* only for runtimes that report HMEM_MEMORY_UNORDERED */
	int (*wait_for_default_stream)(void *unused); /* likewise */
	uint64_t (*stream_key)(const struct hmem_memory *memory);
	int (*stream_open)(const struct hmem_memory *memory, struct hmem_stream *stream);
	void (*stream_close)(struct hmem_stream *stream);
	/* -FI_EOPBADSTATE if a reset has destroyed the queue. */
	int (*stream_copy)(struct hmem_stream *stream, const struct hmem_copy *copy);
	/* -FI_EAGAIN while the copy runs, unless told to block. */
	int (*stream_wait)(struct hmem_stream *stream, bool block);
	void (*pin)(void *host, size_t len);
	/* These two give -FI_ENOSYS where the driver has no IPC. */
	int (*ipc_export)(const struct hmem_memory *memory, struct hmem_ipc_handle *handle);
	int (*ipc_open)(const struct hmem_memory *near, const struct hmem_ipc_handle *handle,
			uintptr_t *addr);
	void (*ipc_close)(const struct hmem_memory *home, uintptr_t addr);
	int (*open_dmabuf)(const struct hmem_memory *memory, uintptr_t addr, size_t len,
			   struct hmem_dmabuf *dmabuf);

	/*
	 * Optional, both or neither: for handles that hold a descriptor of the exporter's. The
	 * first gives its number there, or -1 for a handle that `pid` cannot have made. The second
	 * puts our copy in its place, unless the driver fetches its own.
	 */
	int (*ipc_descriptor)(const struct hmem_ipc_handle *handle, int pid);
	void (*ipc_localise)(struct hmem_ipc_handle *handle, int fd);

	void (*close_dmabuf)(int fd);
	/* Must cope with pages that a reset or the driver's shutdown has already unpinned. */
	void (*unpin)(void *host);
};

extern const struct hmem_runtime hmem_cuda_runtime;
extern const struct hmem_runtime hmem_hip_runtime;
extern const struct hmem_runtime hmem_ze_runtime;
extern const struct hmem_runtime *const hmem_runtimes[HMEM_RUNTIME_COUNT];

/* The runtimes that are ready for use. Bits are never cleared. */
extern atomic_uint hmem_attached_runtimes;

/* Points at NULL while no library has been loaded since we last looked for runtimes. */
extern struct link_map *const *_Atomic hmem_last_library_link;

static inline bool hmem_may_have_new_runtimes(void)
{
	return HMEM_READ_ONCE(atomic_load(&hmem_last_library_link));
}

/* Tells the device layer that streams and pins of this runtime may be gone. */
void hmem_device_note_reset(enum hmem_runtime_id runtime);

/* In a forked child: forgets the parent's streams. */
void hmem_streams_forked(void);

/* Mixes two values into one id. */
static inline uint64_t hmem_fold_id(uint64_t id, uint64_t more)
{
	const uint64_t golden_ratio = 0x9e3779b97f4a7c15ULL;

	id = (id * golden_ratio + more) * golden_ratio;
	return id ^ (id >> 32);
}

#endif
