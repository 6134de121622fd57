/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What each GPU runtime supplies to the device layer. Unless it says otherwise, a function that
 * returns an int returns 0 or -FI_E*.
 */
#ifndef HMEM_DEVICE_RUNTIME_H
#define HMEM_DEVICE_RUNTIME_H

#include "abi.h"
#include "hmem/device.h"
#include "hmem/host.h"

/*
 * A process may hold several copies of a runtime, such as a Python wheel's beside the system's.
 * Each knows only its own memory. They are numbered from 0, and are never forgotten.
 */
#define HMEM_MAX_LIBRARIES 8

#define HMEM_PCI_NAME_BYTES 40

/* This is the most copies that a driver is given in one call. */
#define HMEM_MAX_BATCH 64

struct hmem_library {
	void *handle;
	/* A required function that it lacks, or NULL. Such a library is never called. */
	const char *missing;
	atomic_bool has_run; /* It has been seen running, so it may have handed out memory. */
	char path[128];	     /* The end of its path, for messages. */
};

struct hmem_libraries {
	atomic_uint count;
	atomic_uint first_to_ask;
	struct hmem_library each[HMEM_MAX_LIBRARIES];
};

/* Expands to a struct hmem_symbol for a member of the first element of an array called `apis`. */
#define HMEM_LIBRARY_SYMBOL(symbol, required, parameters) { #symbol, &apis[0].symbol, required },

/* What enter() changed on this thread. */
struct hmem_saved_context {
	int previous_device;
	int previous_capture_mode;
	int retained_device;
};

/* A private stream, used by one thread at a time. */
struct hmem_stream {
	SLIST_ENTRY(hmem_stream) link;
	uint64_t key; /* The result of stream_key() when the stream was opened. */
	unsigned library;
	void *handle;

	/* Level Zero waits through an event. */
	void *event;
	void *event_pool;
	bool event_pending;

	/* HIP has an allocation that a reset frees together with the stream. */
	void *witness;
	uint32_t witness_id;

	/* The copy that is running on it. */
	struct hmem_memory memory;
	struct hmem_copy copy;
	int *error;
};

/* A copy's two sides in the order in which drivers take them. */
struct hmem_copy_ends {
	void *to;
	const void *from;
	size_t to_pitch;
	size_t from_pitch;
};

static inline struct hmem_copy_ends hmem_copy_ends(const struct hmem_copy *copy)
{
	void *device = (void *)copy->device;

	if (copy->direction == HMEM_TO_HOST)
		return (struct hmem_copy_ends){ copy->host, device, copy->host_pitch,
						copy->device_pitch };
	return (struct hmem_copy_ends){ device, copy->host, copy->device_pitch, copy->host_pitch };
}

/* stream_key() returns this if a cached stream could not be told from a destroyed one. */
#define HMEM_STREAM_SINGLE_USE UINT64_MAX

/* A runtime's answer to whether an address is its device memory. */
enum hmem_answer {
	HMEM_NOT_MINE,
	HMEM_MINE,
	HMEM_NOT_RUNNING, /* It has not started, has shut down, or was running in the parent. */
	HMEM_NO_ANSWER
};

struct hmem_runtime {
	const char *library; /* The start of the library's file name. */
	enum fi_hmem_iface iface;
	/* The functions to find in a library, and where the first library's addresses go. */
	const struct hmem_symbol *symbols;
	size_t symbol_count;
	size_t api_size; /* The distance from there to where the next library's addresses go. */
	/* If not NULL, this resets the runtime in a forked child, before it has other threads. */
	void (*forked)(void);

	/*
	 * Returns whether the application itself uses the runtime, which libfabric may have loaded
	 * and initialised unasked. If this is NULL, a loaded runtime counts as in use.
	 */
	bool (*in_use)(unsigned library);

	/* Fills in all of `memory` except `runtime`, if the address is this library's memory. */
	enum hmem_answer (*query)(unsigned library, const void *addr, struct hmem_memory *memory);
	/* Sets the full size in `memory`. It is NULL if query() always reports that. */
	void (*measure)(struct hmem_memory *memory);
	/*
	 * Returns whether the memory is a virtual mapping. Only a runtime whose query() shows such
	 * a mapping as an ordinary allocation has this.
	 */
	bool (*is_mapping)(const struct hmem_memory *memory);
	/*
	 * Narrows the result of query() to the mapping under the address. The runtimes that lack
	 * is_mapping() have this instead.
	 */
	int (*narrow)(uintptr_t addr, struct hmem_memory *memory);

	/* Returns whether stream_copy() takes more than one row. */
	bool (*can_copy_rows)(unsigned library);
	/* Returns whether stream_copy_batch() can be used. It is NULL if that never can. */
	bool (*can_batch)(unsigned library);

	/*
	 * Returns where the driver has mapped this part of an allocation for the CPU, or NULL. The
	 * address may yet be unreadable. Only a runtime whose driver makes such mappings has this.
	 */
	char *(*host_address)(unsigned library, uintptr_t addr, size_t len);

	/* Makes the memory's context current. It is NULL if the runtime has no current context. */
	int (*enter)(const struct hmem_memory *memory, struct hmem_saved_context *saved);
	/* Restores what enter() changed. It is NULL exactly if enter() is. */
	void (*leave)(unsigned library, const struct hmem_saved_context *saved);
	/*
	 * Runs `work`, which includes enter(), without changing the thread's last error. It is NULL
	 * if the runtime keeps no such error.
	 */
	int (*keep_last_error)(unsigned library, int (*work)(void *arg), void *arg);

	/* The calls from here to open_dmabuf() run between enter() and leave(). */

	/*
	 * Does the work of hmem_device_set_sync_memops(). Only a runtime that reports
	 * HMEM_MEMORY_UNORDERED has this.
	 */
	bool (*set_sync_memops)(unsigned library, uintptr_t addr);
	/*
	 * Waits for the stream on which the application's synchronous copies run. Only a runtime
	 * that reports HMEM_MEMORY_UNORDERED or HMEM_MEMORY_QUEUED has this.
	 */
	int (*wait_for_default_stream)(unsigned library);
	/* Returns a key that is the same for all memory that one stream can copy. */
	uint64_t (*stream_key)(const struct hmem_memory *memory);
	/* Creates a private stream for copies of this memory. */
	int (*stream_open)(const struct hmem_memory *memory, struct hmem_stream *stream);
	/* Destroys a stream that stream_open() created. */
	void (*stream_close)(struct hmem_stream *stream);
	/* Starts a copy. Returns -FI_EOPBADSTATE if a device reset has destroyed the stream. */
	int (*stream_copy)(struct hmem_stream *stream, const struct hmem_copy *copy);
	/* Does the same for several copies of one row each, which may run in any order. */
	int (*stream_copy_batch)(struct hmem_stream *stream, const struct hmem_copy *copies,
				 size_t count);
	/* Returns the copy's result. Without `block`, it returns -FI_EAGAIN during the copy. */
	int (*stream_wait)(struct hmem_stream *stream, bool block);
	/* Allocates device memory. Only a runtime whose memory the CPU may copy has this. */
	int (*allocate)(unsigned library, size_t len, uintptr_t *addr);
	/* Writes the PCI address of the memory's GPU, in the form 0000:3b:00.0 and in any case. */
	int (*pci_address)(const struct hmem_memory *memory, char name[HMEM_PCI_NAME_BYTES]);
	/* Pins host pages, and ignores a failure. */
	void (*pin)(unsigned library, void *host, size_t len);
	/* Makes the allocation's IPC handle. Returns -FI_ENOSYS if the driver has no IPC. */
	int (*ipc_export)(const struct hmem_memory *memory, struct hmem_ipc_handle *handle);
	/* Maps another process's allocation. Returns -FI_ENOSYS if the driver has no IPC. */
	int (*ipc_open)(const struct hmem_memory *near, const struct hmem_ipc_handle *handle,
			uintptr_t *addr);
	/* Unmaps what ipc_open() mapped at `addr`. */
	void (*ipc_close)(const struct hmem_memory *home, uintptr_t addr);
	/* Does the work of hmem_device_open_dmabuf(). */
	int (*open_dmabuf)(const struct hmem_memory *memory, uintptr_t addr, size_t len,
			   struct hmem_dmabuf *dmabuf);

	/*
	 * Returns the number, in the exporting process, of the file descriptor in a handle, or -1
	 * if `pid` cannot have made the handle. This and the next two are NULL if the runtime's
	 * handles hold no file descriptor.
	 */
	int (*ipc_descriptor)(const struct hmem_ipc_handle *handle, int pid);
	/* Puts the local copy of that descriptor in the handle, unless the driver gets its own. */
	void (*ipc_localise)(struct hmem_ipc_handle *handle, int fd);
	/* Closes the descriptor in a handle of our own. Returns -FI_ENOSYS if only a free does. */
	int (*ipc_put)(const struct hmem_memory *memory, const struct hmem_ipc_handle *handle);

	/* Releases the file descriptor that open_dmabuf() gave. */
	void (*close_dmabuf)(unsigned library, int fd);
	/* Unpins host pages, even if a reset or the driver's shutdown has already done so. */
	void (*unpin)(unsigned library, void *host);
};

extern const struct hmem_runtime hmem_cuda_runtime;
extern const struct hmem_runtime hmem_hip_runtime;
extern const struct hmem_runtime hmem_ze_runtime;
extern HMEM_HIDDEN const struct hmem_runtime *const hmem_runtimes[HMEM_RUNTIME_COUNT];

extern HMEM_HIDDEN struct hmem_libraries hmem_libraries[HMEM_RUNTIME_COUNT];

/* The runtimes that have a library. Bits are never cleared. */
extern HMEM_HIDDEN atomic_uint hmem_attached_runtimes;

/* The number of libraries of all runtimes. It grows after the two above have. */
extern HMEM_HIDDEN atomic_uint hmem_library_count;

/* The HIP_WAIT setting. */
extern atomic_bool hmem_waits_for_hip;

/* Returns the library that the memory belongs to. */
static inline struct hmem_library *hmem_library_of(const struct hmem_memory *memory)
{
	return &hmem_libraries[memory->runtime].each[memory->library];
}

/* Call it when memory that still exists may become invisible, so that it is not taken for freed. */
void hmem_forget_device_regions(void);

/* Logs why nothing is known of HMEM_MEMORY_UNKNOWN memory at `addr`, and returns -FI_E*. */
int hmem_refuse_unknown(const struct hmem_memory *memory, uintptr_t addr);

/* This points to NULL while no library has been loaded since the last search for runtimes. */
extern HMEM_HIDDEN struct link_map *const *_Atomic hmem_last_library_link;

/* Returns whether a library may have been loaded since the last search for runtimes. */
static inline bool hmem_may_have_new_runtimes(void)
{
	return HMEM_READ_ONCE(atomic_load(&hmem_last_library_link));
}

/* Tells the device layer that streams and pins of this runtime may be gone. */
void hmem_device_note_reset(enum hmem_runtime_id runtime);

/*
 * Starts one copy, or a batch, on a stream that nobody else is using. The memory's context must be
 * current. Even after a failure, `*stream` is NULL only if there was no stream to be had.
 */
int hmem_stream_start(const struct hmem_memory *memory, const struct hmem_copy *copies,
		      size_t count, struct hmem_stream **stream);

/* Gives the stream back when its work is over. One that is not `healthy` is destroyed. */
void hmem_stream_put(enum hmem_runtime_id id, struct hmem_stream *stream, bool healthy);

/*
 * The next three take a copy with its rows and pitches set. This one gives a single row to the copy
 * engine and waits, and logs no failure.
 */
int hmem_engine_copy(const struct hmem_memory *memory, const struct hmem_copy *copy);

/* Returns whether hmem_cpu_copy() may be tried. It takes no lock and makes no driver call. */
bool hmem_cpu_may_copy(const struct hmem_memory *memory, const struct hmem_copy *copy);

/*
 * Copies through a mapping of the device memory, which no running copy may overlap. Returns false
 * if the copy engine has to do it after all.
 */
bool hmem_cpu_copy(const struct hmem_memory *memory, const struct hmem_copy *copy);

/* Applies the CPU_COPY setting. */
void hmem_cpu_copy_configure(bool on);

/* Forgets the parent's mappings in a forked child. */
void hmem_cpu_copy_forked(void);

/* Forgets the parent's streams in a forked child. */
void hmem_streams_forked(void);

/* Forgets the parent's IPC handles in a forked child. */
void hmem_exports_forked(void);

/* Mixes two values into one id. */
static inline uint64_t hmem_fold_id(uint64_t id, uint64_t more)
{
	const uint64_t golden_ratio = 0x9e3779b97f4a7c15ULL;

	id = (id * golden_ratio + more) * golden_ratio;
	return id ^ (id >> 32);
}

#endif
