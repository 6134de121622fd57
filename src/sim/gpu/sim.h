/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What libhmem-simgpu.so offers the simulated runtimes: memory, handles and copies, with none of
 * any vendor's rules. One recursive lock guards it all. Each call takes it as needed, and a runtime
 * may hold it over several, but never over sim_call() or sim_wait(), which can block.
 */
#ifndef HMEM_SIM_GPU_SIM_H
#define HMEM_SIM_GPU_SIM_H

#include "../../device/abi.h"
#include "hmem/simgpu.h"
#include "hmem/util.h"

/* The runtimes' entry points are declared by their vendors' headers, which we do not need. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

/* Turns an ABI list into prototypes, so that the compiler holds us to it. */
#define SIM_DECLARE(symbol, required, parameters) SIMGPU_API int symbol parameters;

/* Exports a function of the same file under a second name. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator */
#define SIM_ALIAS(name, target) SIMGPU_API __typeof__(target) name __attribute__((alias(#target)))

#define SIM_PAGE ((size_t)4096)
#define SIM_GRANULE (2 * HMEM_MIB)
#define SIM_MEMORY_SIZE (32 * HMEM_GIB)

enum sim_phase {
	SIM_COLD,
	SIM_RUNNING,
	SIM_FORKED, /* it was running in the parent */
	SIM_SHUT_DOWN
};

extern SIMGPU_API struct simgpu_state sim_state;
extern SIMGPU_API _Atomic enum sim_phase sim_phases[HMEM_RUNTIME_COUNT];

/* The height of this thread's stack of CUDA contexts. */
extern SIMGPU_API HMEM_THREAD_LOCAL unsigned sim_context_depth;

SIMGPU_API void sim_lock(void);
SIMGPU_API void sim_unlock(void);

/* Starts a runtime that is not running. False if the system refuses us the address space. */
SIMGPU_API bool sim_start(enum hmem_runtime_id runtime);
SIMGPU_API void sim_fault(const char *what);
SIMGPU_API uint64_t sim_new_id(void);
SIMGPU_API bool sim_count_call(enum simgpu_call call);

/* Begins a driver call. False if a test wants it to fail. */
static inline bool sim_call(enum simgpu_call call)
{
	return sim_state.uncounted || sim_count_call(call);
}

/* Keeps the CPU busy for one of the costs in the model. */
SIMGPU_API void sim_spend(uint64_t ns);

/* Spends the time that the model gives a copy through GDRCopy. */
SIMGPU_API void sim_model_mapped_copy(bool writes, size_t len);

/* Tells the user, once for each `told`, why the simulator refuses what a real GPU would do. */
SIMGPU_API void sim_explain(atomic_bool *told, const char *why);
SIMGPU_API void sim_explain_launch(void);

/* Devices. A runtime numbers those that it may see from 0, and all its calls take that ordinal. */

#define SIM_DEVICE_NAME "Simulated GPU"
#define SIM_UUID_BYTES 16
#define SIM_PCI_ID_BYTES 16

/* Applies the runtime's variables, such as CUDA_VISIBLE_DEVICES. False if they leave no device. */
SIMGPU_API bool sim_choose_devices(enum hmem_runtime_id runtime);

/* Returns the slots of the devices that HSA sees, as a mask. HIP may narrow them further. */
SIMGPU_API unsigned sim_hsa_slots(void);
SIMGPU_API int sim_device_count(enum hmem_runtime_id runtime);

/* Returns the device's place in the machine, on which all processes agree. */
SIMGPU_API int sim_device_slot(enum hmem_runtime_id runtime, int device);
SIMGPU_API void sim_slot_uuid(int slot, unsigned char uuid[SIM_UUID_BYTES]);

static inline int sim_slot_pci_bus(int slot)
{
	return 0xe0 + slot;
}

static inline bool sim_is_device(enum hmem_runtime_id runtime, int device)
{
	return device >= 0 && device < sim_device_count(runtime);
}

/* Sets a field of a vendor's structure that is an int or a size_t. */
static inline void sim_store(void *field, size_t size, int value)
{
	if (size == sizeof(int))
		*(int *)field = value;
	else
		*(size_t *)field = (size_t)value;
}

/* Memory */

enum sim_origin {
	SIM_ALLOCATED,
	SIM_REGISTERED, /* the application's own pages */
	SIM_IMPORTED,	/* from another process */
	SIM_BYPASSED	/* allocated through the layer under the runtime */
};

/* An allocation or one VMM mapping. Callers fill in the first group to ask for one. */
struct sim_memory {
	enum hmem_runtime_id runtime;
	enum simgpu_kind kind;
	enum sim_origin origin;
	int device;
	void *owner; /* what destroys it by being destroyed, if anything */
	size_t size;
	bool rdma_capable;

	bool ordered; /* SYNC_MEMOPS */
	uintptr_t base;
	uint64_t id;
	uint64_t block_id;    /* of the physical memory */
	uintptr_t outer_base; /* the slab or reservation around it, or else itself */
	size_t outer_size;
	uint64_t outer_id;
};

/* NULL if the runtime has nothing there. The result is a copy, good until the thread's next. */
SIMGPU_API const struct sim_memory *sim_find(enum hmem_runtime_id runtime, uintptr_t addr);

/* These return the address, or 0. */
SIMGPU_API uintptr_t sim_alloc(const struct sim_memory *wanted);
SIMGPU_API uintptr_t sim_alloc_slice(const struct sim_memory *wanted);	  /* of a shared slab */
SIMGPU_API uintptr_t sim_alloc_recycled(const struct sim_memory *wanted); /* parked, if any fits */

/* False unless something begins at `base`. Parked memory keeps its address, id and backing. */
SIMGPU_API bool sim_free(enum hmem_runtime_id runtime, uintptr_t base);
SIMGPU_API bool sim_park(enum hmem_runtime_id runtime, uintptr_t base);

/* False if it overlaps memory that the runtime knows. */
SIMGPU_API bool sim_register(const struct sim_memory *wanted, uintptr_t base);
SIMGPU_API void sim_set_ordered(enum hmem_runtime_id runtime, uintptr_t addr, bool ordered);

/* Whether one allocation, or one run of VMM mappings, holds every byte. */
SIMGPU_API bool sim_covers(enum hmem_runtime_id runtime, uintptr_t addr, size_t len);

static inline bool sim_is_managed(enum hmem_runtime_id runtime, uintptr_t addr, size_t len)
{
	const struct sim_memory *memory = sim_find(runtime, addr);

	return memory && memory->kind == SIMGPU_MANAGED &&
	       hmem_within(addr, len, memory->base, memory->size);
}

/* All devices share one memory. This is how much of it the runtime's allocations leave. */
SIMGPU_API size_t sim_free_bytes(enum hmem_runtime_id runtime);

/* Destroys the owner's memory and objects. */
SIMGPU_API void sim_reset(enum hmem_runtime_id runtime, const void *owner);

/* Virtual memory. Sizes are multiples of SIM_GRANULE; failure is 0, NULL or false. */
SIMGPU_API uintptr_t sim_reserve(size_t size);
SIMGPU_API bool sim_unreserve(enum hmem_runtime_id runtime, uintptr_t base, size_t size);
SIMGPU_API void *sim_physical_create(const struct sim_memory *wanted);
SIMGPU_API void *sim_physical_retain(enum hmem_runtime_id runtime, uintptr_t addr);
SIMGPU_API bool sim_physical_describe(const void *physical, struct sim_memory *memory);
SIMGPU_API bool sim_map(uintptr_t addr, size_t size, const void *physical, size_t offset);
SIMGPU_API bool sim_unmap(enum hmem_runtime_id runtime, uintptr_t addr, size_t size);

/* Sharing */

/* A dma-buf descriptor, or -1, for what is mapped in the range now. */
SIMGPU_API int sim_export(enum hmem_runtime_id runtime, uintptr_t addr, size_t len);

/* The same for a whole allocation or slab, but kept and closed by the simulator. */
SIMGPU_API int sim_export_owned(enum hmem_runtime_id runtime, uintptr_t addr);

/* Only for a plain allocation of our own. A slice's handle is that of its slab. */
SIMGPU_API bool sim_ipc_export(enum hmem_runtime_id runtime, uintptr_t addr,
			       struct hmem_ipc_handle *handle);

/* A file that holds that handle, or -1. The simulator closes it when the memory goes. */
SIMGPU_API int sim_ipc_export_file(enum hmem_runtime_id runtime, uintptr_t addr);

/* Undoes one such call, and closes the file with the last. False if it is no such file. */
SIMGPU_API bool sim_ipc_put_file(int fd);
SIMGPU_API bool sim_ipc_is_own(const struct hmem_ipc_handle *handle);

/* Whether the device maps those addresses already: for another owner, or as they were before. */
SIMGPU_API bool sim_ipc_clashes(const struct sim_memory *wanted,
				const struct hmem_ipc_handle *handle);

/*
 * 0 for a handle whose memory has been freed. One owner's opens share a mapping, and are counted.
 * A mapping that outlives its memory never shows what is allocated in its place.
 */
SIMGPU_API uintptr_t sim_ipc_open(const struct sim_memory *wanted,
				  const struct hmem_ipc_handle *handle);
SIMGPU_API bool sim_ipc_close(enum hmem_runtime_id runtime, uintptr_t base);

/* Objects. Handles are never reused, so that a dead one is always noticed. */

enum sim_type {
	SIM_STREAM,
	SIM_EVENT_POOL,
	SIM_EVENT,
	SIM_MEMORY_POOL,
	SIM_PHYSICAL
};

struct sim_stream {
	const void *handle; /* equal to `owner` for a default stream */
	const void *owner;
	bool blocking; /* it is a default stream, or takes turns with one */
};

struct sim_object {
	enum sim_type type;
	int device;
	void *owner;
	unsigned flags;
	struct sim_stream stream; /* an event's: where it was recorded */
	uint64_t ticket;	  /* and when */
	int64_t recorded_ns;
};

SIMGPU_API void *sim_object_create(const struct sim_object *object);
SIMGPU_API bool sim_object_get(const void *handle, enum sim_type type, struct sim_object *object);
SIMGPU_API bool sim_object_destroy(const void *handle, enum sim_type type);

/* Marks the present point of the stream, or with NULL clears the mark. */
SIMGPU_API bool sim_event_record(const void *event, const struct sim_stream *stream);

/* Returns the milliseconds between the calls that recorded two events. */
static inline float sim_elapsed_ms(const struct sim_object *start, const struct sim_object *end)
{
	return (float)((double)(end->recorded_ns - start->recorded_ns) / 1e6);
}

/* Copies */

#define SIM_ALL_WORK UINT64_MAX

struct sim_copy {
	enum hmem_runtime_id runtime;
	uintptr_t to;
	uintptr_t from;
	size_t len;
	bool snapshot;	/* reads the source at once, as drivers do with pageable memory */
	bool batched;	/* shares a driver call, and the cost of that, with the copy before */
	size_t pattern; /* if not 0, it fills `to` with copies of this many bytes at `from` */

	/* With more than one row, each has `len` bytes. */
	size_t rows;
	size_t to_pitch;
	size_t from_pitch;
};

/* The largest pitch that CUDA and HIP report. */
#define SIM_MAX_PITCH ((size_t)INT32_MAX)

/* Returns the distance from the first byte to the end of the last row, on the side with `pitch`. */
static inline size_t sim_extent(const struct sim_copy *copy, size_t pitch)
{
	return copy->rows > 1 ? (copy->rows - 1) * pitch + copy->len : copy->len;
}

/* False if either side runs out of the runtime's memory, or is another's. */
SIMGPU_API bool sim_copy_start(const struct sim_stream *stream, const struct sim_copy *copy);

/* Both concern the stream's work up to `ticket`. A NULL handle stands for all the owner's. */
SIMGPU_API void sim_wait(const struct sim_stream *stream, uint64_t ticket);
SIMGPU_API bool sim_poll(const struct sim_stream *stream, uint64_t ticket);

/* Makes the work before a recorded event land now, which is how another stream waits for it. */
static inline void sim_land_before(const struct sim_object *event)
{
	if (event->stream.handle)
		sim_wait(&event->stream, event->ticket);
}

/* Whether a thread in this capture mode may allocate, pin or wait. If not, it is a fault. */
SIMGPU_API bool sim_capture_allows(int mode);

#endif
