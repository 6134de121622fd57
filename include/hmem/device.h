/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One interface to GPU memory, whichever runtime owns it. The hook attaches only to runtimes that
 * the application has loaded, initialises none, and leaves each thread's current context as it
 * found it.
 *
 * The state is process-wide, and any thread may call these functions. They call the driver, which
 * can block, so the caller must not hold a struct hmem_lock.
 */
#ifndef HMEM_DEVICE_H
#define HMEM_DEVICE_H

#include <rdma/fi_domain.h>

#include "hmem/settings.h"
#include "hmem/util.h"

enum hmem_memory_flags {
	/* The memory migrates on demand, so the CPU may touch it too. */
	HMEM_MEMORY_MANAGED = 1 << 0,
	/* It is virtual or pool memory, whose range may cover several mappings and holes. */
	HMEM_MEMORY_MAPPED = 1 << 1,
	/* The buffer lies in more than one mapping. */
	HMEM_MEMORY_SPANNING = 1 << 2,
	/* The memory is on the host, but is mapped for the GPU only. */
	HMEM_MEMORY_HOST_LOCATED = 1 << 3,
	/* The id would not change if the memory were replaced, so its MR must not be cached. */
	HMEM_MEMORY_ANONYMOUS = 1 << 4,
	/* A synchronous copy to this memory may return before the data has arrived. */
	HMEM_MEMORY_UNORDERED = 1 << 5,
	/*
	 * The runtime cannot say what is there, and the CPU cannot read the address. Every bounds
	 * check on such memory fails.
	 */
	HMEM_MEMORY_UNKNOWN = 1 << 6,
	/* It is HMEM_MEMORY_UNKNOWN because a free or a reset has removed what was there. */
	HMEM_MEMORY_GONE = 1 << 7,
	/* It is like HMEM_MEMORY_UNORDERED, but the only cure is to wait before each transfer. */
	HMEM_MEMORY_QUEUED = 1 << 8,
};

/* What the driver reported about an address at one moment. */
struct hmem_memory {
	uintptr_t base;
	size_t size;
	uint64_t id;	 /* Together with `runtime` and `base`, this identifies the allocation. */
	void *owner;	 /* The CUDA context or Level Zero device that owns the memory. */
	int device;	 /* The device number, in the form that struct fi_mr_attr takes. */
	uint8_t runtime; /* enum hmem_runtime_id */
	uint8_t library; /* Which of the process's copies of that runtime the memory belongs to. */
	uint16_t flags;	 /* enum hmem_memory_flags */
};

/* Initialises this layer. Call it before any other function here. Further calls do nothing. */
void hmem_device_init(void);

/*
 * Applies the settings that concern the whole process, so the latest call decides them. It also
 * notes which runtimes are running, in order to tell later that one has shut down.
 */
void hmem_device_configure(const struct hmem_settings *settings);

/*
 * Asks each loaded runtime in the mask `runtimes` about the address. Returns true and fills in
 * `memory` if it is device or managed memory, and returns false if it is host memory.
 */
bool hmem_device_query(unsigned runtimes, const void *addr, struct hmem_memory *memory);

/*
 * Works like hmem_device_query(), but leaves two kinds of buffer to the provider, as they work
 * without the hook. An empty one may have any address, even a dead one. One in managed memory may
 * run past its allocation, as the receives of Open MPI's ring reduction do.
 */
static inline bool hmem_device_query_buffer(unsigned runtimes, const void *addr, size_t len,
					    struct hmem_memory *memory)
{
	if (!hmem_device_query(runtimes, addr, memory))
		return false;
	if (memory->flags & HMEM_MEMORY_MANAGED)
		return hmem_within((uintptr_t)addr, len, memory->base, memory->size);
	return len || !(memory->flags & HMEM_MEMORY_UNKNOWN);
}

/* Attaches to those of `runtimes` that have been loaded by now, and returns their mask. */
unsigned hmem_device_loaded(unsigned runtimes);

/*
 * Returns whether the application uses one of `runtimes`. It is not enough that libfabric has
 * loaded one.
 */
bool hmem_device_in_use(unsigned runtimes);

/* Finishes hmem_device_check_bounds() for a buffer that seems to run past its allocation. */
int hmem_device_check_overhang(struct hmem_memory *memory, uintptr_t addr, size_t len);

/*
 * Returns 0 if the buffer lies within its allocation, -FI_EFAULT if it does not, and -FI_EIO for
 * HMEM_MEMORY_UNKNOWN. It may extend `memory` over the adjacent mappings that the buffer reaches.
 */
static inline int hmem_device_check_bounds(struct hmem_memory *memory, uintptr_t addr, size_t len)
{
	if (HMEM_LIKELY(hmem_within(addr, len, memory->base, memory->size)))
		return 0;
	return hmem_device_check_overhang(memory, addr, len);
}

/*
 * Narrows memory with HMEM_MEMORY_MAPPED to the mappings under the buffer, and derives an id that
 * changes when any of them does. Returns -FI_EFAULT if part of the buffer is not mapped.
 */
int hmem_device_identify(struct hmem_memory *memory, uintptr_t addr, size_t len);

/*
 * Checks the bounds of a buffer that may have been freed, and identifies it if it has
 * HMEM_MEMORY_MAPPED. Returns false, and logs nothing, if the buffer is no longer all there.
 */
bool hmem_device_reidentify(struct hmem_memory *memory, uintptr_t addr, size_t len);

/* Returns how many of the `max` bytes at `addr` are in the memory, and extends it to cover them. */
size_t hmem_device_reach(struct hmem_memory *memory, uintptr_t addr, size_t max);

/* Sets the full size in `memory`, as some runtimes truncate it in hmem_device_query(). */
void hmem_device_measure(struct hmem_memory *memory);

/*
 * Makes the application's synchronous copies to this memory finish before they return, as CUDA's
 * SYNC_MEMOPS attribute does. Returns false if the driver cannot do that.
 */
bool hmem_device_set_sync_memops(struct hmem_memory *memory, uintptr_t addr);

/*
 * Orders the hook's copies after the application's synchronous ones. It tries
 * hmem_device_set_sync_memops(), and otherwise waits for the default stream. Memory with
 * HMEM_MEMORY_QUEUED always needs that wait, and loses the flag by it. Returns 0 or -FI_EIO.
 */
int hmem_device_sync(struct hmem_memory *memory, uintptr_t addr);

/* Returns libfabric's iface for a runtime. */
enum fi_hmem_iface hmem_device_iface(enum hmem_runtime_id runtime);

/* Returns whether this is an ordinary allocation, and not managed, virtual or pool memory. */
bool hmem_device_is_plain(const struct hmem_memory *memory);

/*
 * Calls work(arg) with the memory's context current, and returns its result. If a driver call would
 * erase an error that the application has yet to read, the work runs on a helper thread while this
 * one waits.
 */
int hmem_device_run(const struct hmem_memory *memory, int (*work)(void *arg), void *arg);

enum hmem_copy_direction {
	HMEM_TO_HOST,
	HMEM_TO_DEVICE,
	/* This copies to the device, and `host` is an address in a struct hmem_import. */
	HMEM_FROM_IMPORT
};

/* A callback by which a lower layer lets its caller make progress, for example on the network. */
struct hmem_progress_cb {
	void (*run)(struct hmem_progress_cb *progress);
};

/*
 * With `rows` 0 or 1, this is `len` bytes in one piece, and the pitches are ignored. Otherwise it
 * is `rows` rows of `len` bytes, and the bytes between the rows are left alone.
 */
struct hmem_copy {
	enum hmem_copy_direction direction;
	uintptr_t device;
	char *host;
	size_t len;
	size_t rows;
	/* Each pitch is the distance from one row's start to the next, and is at least `len`. */
	size_t device_pitch;
	size_t host_pitch;
};

struct hmem_batch;
struct hmem_stream;

/*
 * Copies that have been started and not yet waited for. One thread at a time may use them. The
 * caller sets the first two fields and zeroes the rest.
 */
struct hmem_copies {
	/* If set, this is called during the wait for a long copy. */
	struct hmem_progress_cb *progress;
	/* If false, each copy is waited for as it starts, which is cheaper for a single copy.
	 * A lack of memory can clear it. */
	bool overlap;

	unsigned count; /* This counts `running`. */
	SLIST_HEAD(, hmem_stream) running;
	struct hmem_batch *batch;
};

/*
 * Starts a copy, all of whose rows lie in `memory`, on a private stream. If it fails, now or later,
 * that is logged and `*error` is set to -FI_E*. Copies to the same device memory land in the order
 * in which they were started. A short copy may be made at once by the CPU, or be held back until
 * the wait, so that the driver gets several in one call.
 */
void hmem_copy_start(struct hmem_copies *copies, const struct hmem_memory *memory,
		     const struct hmem_copy *copy, int *error);

/* Returns when every copy has landed or failed. */
void hmem_copies_wait(struct hmem_copies *copies);

/* Returns whether all the copies have ended. It waits only for short ones that were held back. */
bool hmem_copies_test(struct hmem_copies *copies);

/* Starts one copy, waits for it, and returns 0 or -FI_E*. `progress` may be NULL. */
int hmem_device_copy(const struct hmem_memory *memory, const struct hmem_copy *copy,
		     struct hmem_progress_cb *progress);

/* The number of cached mappings through which the CPU makes short copies. */
extern atomic_uint hmem_device_mapping_count;

/*
 * Removes the mappings of memory that has been freed, which can keep it from coming back. It does
 * that at most once a second, and every copy calls it.
 */
void hmem_device_sweep_mappings(void);

/* Removes every mapping that no copy is using, and returns whether there was one. */
bool hmem_device_flush_mappings(void);

/*
 * Makes untouched host pages prefer the NUMA node of the memory's GPU, unless the thread has a
 * memory policy. `pci_folder` is NULL for that of sysfs. A failure is ignored.
 */
void hmem_device_place(const struct hmem_memory *memory, const char *pci_folder, void *host,
		       size_t len);

/* Pins host pages for the memory's runtime. A failure is ignored, as it only slows copies down. */
void hmem_device_pin(const struct hmem_memory *memory, void *host, size_t len);

/* Unpins the pages that hmem_device_pin() pinned at `host`. */
void hmem_device_unpin(enum hmem_runtime_id runtime, void *host);

/* Returns a number, never 0, that changes when a device reset may have unpinned pages. */
unsigned hmem_device_pin_epoch(enum hmem_runtime_id runtime);

struct hmem_dmabuf {
	int fd;
	uint64_t offset; /* Where the exported range starts in the dma-buf. */
};

/*
 * Exports a range as a dma-buf. Call it inside hmem_device_run(). Returns -FI_ENOSYS if the driver
 * can export no memory at all.
 */
int hmem_device_open_dmabuf(const struct hmem_memory *memory, uintptr_t addr, size_t len,
			    struct hmem_dmabuf *dmabuf);

/* Releases a dma-buf that hmem_device_open_dmabuf() exported. */
void hmem_device_close_dmabuf(const struct hmem_memory *memory, const struct hmem_dmabuf *dmabuf);

#define HMEM_IPC_HANDLE_BYTES 64

/*
 * Makes the IPC handle by which other processes open the whole allocation, and sets the full size
 * in `memory`. The handle lasts until it is released or the allocation is freed. Returns
 * -FI_EOPNOTSUPP if this memory cannot be shared, -FI_ENOSYS if the runtime can share none, and
 * -FI_EMFILE while too many handles hold file descriptors.
 */
int hmem_device_export(struct hmem_memory *memory, unsigned char handle[HMEM_IPC_HANDLE_BYTES]);

/* Says that no other process will open the handle from one call of hmem_device_export(). */
void hmem_device_release_export(enum hmem_runtime_id runtime,
				const unsigned char handle[HMEM_IPC_HANDLE_BYTES]);

/* An IPC handle that another process has exported. */
struct hmem_ipc_export {
	const unsigned char *handle;
	int pid;
	/* Level Zero needs this pidfd. It is -1 unless `pid` is known to be the exporter's. */
	int pidfd;
};

/* Another process's allocation, mapped into this one. The caller serializes the calls on it. */
struct hmem_import {
	uintptr_t addr;
	size_t size; /* The number of bytes from `addr` on, as the local driver reports it. */
	struct hmem_memory home; /* The mapping, with the context and device that opened it. */
	int fd; /* This process's copy of the file descriptor in the handle, or -1. */
};

/* Opens an IPC handle in the context of `near`, the local memory that it will be copied to. */
int hmem_device_import(const struct hmem_memory *near, const struct hmem_ipc_export *offer,
		       struct hmem_import *import);

/*
 * Returns whether the import can still be used for `offer`. It cannot once a device reset has
 * unmapped it, or if the offer's file descriptor now refers to another file.
 */
bool hmem_device_import_is_current(const struct hmem_import *import,
				   const struct hmem_ipc_export *offer);

/* Closes an import, even after a device reset. On HIP it waits for all of the device's streams. */
void hmem_device_close_import(const struct hmem_import *import);

/*
 * Makes the hook use the application's Level Zero context. See set_ze_context in
 * <rdma/fi_ext_hook_hmem.h>.
 */
void hmem_ze_use_context(void *context);

#endif
