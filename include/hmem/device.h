/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * GPU memory, whichever runtime owns it. The hook attaches only to runtimes that the application
 * has loaded, initialises none, and leaves each thread's current context as it found it.
 *
 * All of it is process-wide and may be called from any thread. The calls go to the driver, which
 * can block: hold no struct hmem_lock.
 */
#ifndef HMEM_DEVICE_H
#define HMEM_DEVICE_H

#include <rdma/fi_domain.h>

#include "hmem/settings.h"
#include "hmem/util.h"

enum hmem_memory_flags {
	/* Migrates on demand, so the CPU may touch it too. */
	HMEM_MEMORY_MANAGED = 1 << 0,
	/* Virtual or pool memory: base and size may cover several mappings, and holes. */
	HMEM_MEMORY_MAPPED = 1 << 1,
	/* The buffer lies in more than one mapping. */
	HMEM_MEMORY_SPANNING = 1 << 2,
	/* On the host, but mapped for the GPU only. */
	HMEM_MEMORY_HOST_LOCATED = 1 << 3,
	/* The id would not change if the memory were replaced, so nothing may be kept. */
	HMEM_MEMORY_ANONYMOUS = 1 << 4,
	/* Synchronous copies to it may return before they have landed. */
	HMEM_MEMORY_UNORDERED = 1 << 5,
	/* The driver failed to answer and the CPU cannot read it. No buffer is within its bounds.
	 */
	HMEM_MEMORY_UNKNOWN = 1 << 6,
};

/* What the driver said of an address at one moment. */
struct hmem_memory {
	uintptr_t base;
	size_t size;
	uint64_t id;	 /* with runtime and base, names the allocation */
	void *owner;	 /* the runtime's own: a CUDA context or a Level Zero device */
	int device;	 /* as struct fi_mr_attr wants it */
	uint8_t runtime; /* enum hmem_runtime_id */
	uint8_t flags;	 /* enum hmem_memory_flags */
};

/* Before anything else here. May be repeated. */
void hmem_device_init(void);

/* One driver query per loaded runtime in `runtimes`. False for memory that the CPU can use. */
bool hmem_device_query(unsigned runtimes, const void *addr, struct hmem_memory *memory);

/* Attaches to those of `runtimes` that are loaded by now, and returns them. */
unsigned hmem_device_loaded(unsigned runtimes);

/* Whether the application works with one of `runtimes`. libfabric may only have loaded it. */
bool hmem_device_in_use(unsigned runtimes);

int hmem_device_check_overhang(struct hmem_memory *memory, uintptr_t addr, size_t len);

/* Gives -FI_EFAULT for a buffer that runs past its allocation. May add to `memory`. */
static inline int hmem_device_check_bounds(struct hmem_memory *memory, uintptr_t addr, size_t len)
{
	if (HMEM_LIKELY(hmem_within(addr, len, memory->base, memory->size)))
		return 0;
	return hmem_device_check_overhang(memory, addr, len);
}

/*
 * For HMEM_MEMORY_MAPPED: narrows base and size to the mappings under the buffer, and derives an
 * id that changes when any of them does. Gives -FI_EFAULT for a hole.
 */
int hmem_device_identify(struct hmem_memory *memory, uintptr_t addr, size_t len);

/* Both of the above, for memory that may have gone: logs nothing, and returns false if so. */
bool hmem_device_reidentify(struct hmem_memory *memory, uintptr_t addr, size_t len);

/* How much of [addr, addr + most) belongs to the memory, which grows to include it. */
size_t hmem_device_reach(struct hmem_memory *memory, uintptr_t addr, size_t max);

/* Corrects a size that the quick query truncated. */
void hmem_device_measure(struct hmem_memory *memory);

/* Makes the application's synchronous copies to the memory really so. False if it cannot. */
bool hmem_device_set_sync_memops(struct hmem_memory *memory, uintptr_t addr);

/* The same, or else waits for the default stream, where those copies are. */
int hmem_device_sync(struct hmem_memory *memory, uintptr_t addr);

enum fi_hmem_iface hmem_device_iface(enum hmem_runtime_id runtime);

/* Whether it is an ordinary allocation: not managed, virtual or from a pool. */
bool hmem_device_is_plain(const struct hmem_memory *memory);

/*
 * Returns work(arg), run with the memory's context current. It may run on a helper thread while
 * this one waits, where driver calls would erase an error that the application has yet to read.
 */
int hmem_device_run(const struct hmem_memory *memory, int (*work)(void *arg), void *arg);

enum hmem_copy_direction {
	HMEM_TO_HOST,
	HMEM_TO_DEVICE,
	HMEM_FROM_IMPORT /* To the device, where `host` is an address in a struct hmem_import. */
};

/* A callback by which a lower layer lets its caller make progress, for example on the network. */
struct hmem_progress_cb {
	void (*run)(struct hmem_progress_cb *progress);
};

struct hmem_copy {
	enum hmem_copy_direction direction;
	uintptr_t device;
	char *host;
	size_t len;
};

struct hmem_stream;

/* The copies that one thread has started and not yet waited for. The caller sets two fields. */
struct hmem_copies {
	struct hmem_progress_cb *progress; /* Is called while waiting for a long copy, if set. */
	/* If false, each copy is waited for as it starts, which is cheaper for a single copy. */
	bool overlap;

	unsigned count;
	SLIST_HEAD(, hmem_stream) running;
};

/*
 * Starts a copy on a private stream. If it fails, now or later, that is logged and `*error` is set
 * to -FI_E*. Copies to the same device memory land in the order in which they were started.
 */
void hmem_copy_start(struct hmem_copies *copies, const struct hmem_memory *memory,
		     const struct hmem_copy *copy, int *error);

/* Returns when every copy has landed or failed. */
void hmem_copies_wait(struct hmem_copies *copies);

/* Starts one copy and waits for it. `progress` may be NULL. */
int hmem_device_copy(const struct hmem_memory *memory, const struct hmem_copy *copy,
		     struct hmem_progress_cb *progress);

/* Pins host pages for the memory's runtime. Copies work without, only slower. */
void hmem_device_pin(const struct hmem_memory *memory, void *host, size_t len);
void hmem_device_unpin(enum hmem_runtime_id runtime, void *host);

/* Never 0. Changes when a device reset may have undone earlier pinning. */
unsigned hmem_device_pin_epoch(enum hmem_runtime_id runtime);

struct hmem_dmabuf {
	int fd;
	uint64_t offset; /* of the exported range's first byte */
};

/*
 * Exports a range, inside hmem_device_run(). Release it with hmem_device_close_dmabuf(). Gives
 * -FI_ENOSYS if the driver can export no memory at all.
 */
int hmem_device_open_dmabuf(const struct hmem_memory *memory, uintptr_t addr, size_t len,
			    struct hmem_dmabuf *dmabuf);
void hmem_device_close_dmabuf(const struct hmem_memory *memory, const struct hmem_dmabuf *dmabuf);

#define HMEM_IPC_HANDLE_BYTES 64

/*
 * Makes the handle by which other processes open the whole allocation. It lasts as long as the
 * allocation, and needs no release. Measures `memory`. Gives -FI_EOPNOTSUPP for memory that cannot
 * be shared, and -FI_ENOSYS if none of this runtime's can.
 */
int hmem_device_export(struct hmem_memory *memory, unsigned char handle[HMEM_IPC_HANDLE_BYTES]);

/* Another process's offer of an allocation. */
struct hmem_ipc_export {
	const unsigned char *handle;
	int pid;
	int pidfd; /* -1 unless `pid` is known to be the exporter's; Level Zero needs it */
};

/* Another process's allocation, mapped here. Its user serialises the calls on it. */
struct hmem_import {
	uintptr_t addr;
	size_t size;		 /* from `addr` on, by our driver's account */
	struct hmem_memory home; /* the mapping, with the context and device that opened it */
	int fd;			 /* our copy of the descriptor in the handle, or -1 */
};

/* Opens it in the context of `near`, for copies to memory like that. */
int hmem_device_import(const struct hmem_memory *near, const struct hmem_ipc_export *offer,
		       struct hmem_import *import);

/* False once a reset has unmapped it, or if the offer's descriptor now leads elsewhere. */
bool hmem_device_import_is_current(const struct hmem_import *import,
				   const struct hmem_ipc_export *offer);

/* Copes with a reset. On HIP it waits for all of the device's streams. */
void hmem_device_close_import(const struct hmem_import *import);

/* See set_ze_context in <rdma/fi_ext_hook_hmem.h>. */
void hmem_ze_use_context(void *context);

#endif
