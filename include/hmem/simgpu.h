/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The simulated GPUs: what tests can see and change, and how the simulated NIC reaches memory.
 * One library, libhmem-simgpu.so, holds the state behind all three simulated runtimes.
 *
 * The plugin never includes this. All calls are thread-safe; switches are set between transfers.
 */
#ifndef HMEM_SIMGPU_H
#define HMEM_SIMGPU_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "hmem/settings.h"

#define SIMGPU_LIBRARY "libhmem-simgpu.so"
#define SIMGPU_DEVICES 4
#define SIMGPU_API __attribute__((visibility("default")))

/* Driver calls, by what they do. */
enum simgpu_call {
	SIMGPU_QUERY, /* classifying a pointer */
	SIMGPU_RANGE, /* further questions about one */
	SIMGPU_COPY,  /* starting one */
	SIMGPU_WAIT,  /* for a stream or event */
	SIMGPU_PIN,
	SIMGPU_STREAM,	/* creating a stream, list or event */
	SIMGPU_CONTEXT, /* entering one, or choosing a device */
	SIMGPU_EXPORT,	/* of a dma-buf */
	SIMGPU_ORDER,	/* setting SYNC_MEMOPS */
	SIMGPU_INIT,	/* calls that started a runtime */
	SIMGPU_IPC_EXPORT,
	SIMGPU_IPC_OPEN,
	SIMGPU_IPC_CLOSE,
	SIMGPU_CALL_KINDS
};

/* Behaviour that differs between drivers, or that nobody has verified. All off by default. */
struct simgpu_switches {
	bool cuda_query_needs_context;
	bool cuda_negative_host_ordinal;
	bool cuda_vmm_id_per_reservation; /* so a remap does not change the buffer id */
	bool cuda_no_mapping_attributes;
	bool cuda_pool_id_per_pool; /* and the range is the pool's */
	bool cuda_no_context_flags;
	bool ze_private_contexts; /* allocations are invisible to other contexts */
	bool ze_pools_small_allocations;
	bool ze_reuses_ids; /* freed memory comes back under its old id */
	bool ze_new_fd_per_export;
	bool ze_opaque_handles; /* the importing driver fetches an IPC handle's descriptor itself */
	bool ze_no_ipc_put;	/* as before version 1.6 of the specification */
	bool ze_two_tiles; /* each device has two sub-devices, and spreads its memory over them */
	bool no_dmabuf;
	bool no_ipc;			 /* handles are neither made nor opened */
	bool fresh_addresses;		 /* freed addresses are not reused */
	bool hip_access_always_succeeds; /* hipMemGetAccess(), also on memory that is not VMM */
	bool hip_own_hsa; /* each copy of HIP has an HSA of its own, as in a Python wheel */
	bool hip_placeholder_everywhere; /* also for host memory, as in HIP 5.6 with XNACK */
	bool hip_out_of_memory;		 /* hipMalloc() fails */

	bool gdrcopy;		   /* its kernel module is loaded, so gdr_open() succeeds */
	bool gdrcopy_no_room;	   /* BAR1 is full, so pins fail */
	bool gdrcopy_reads_zeros;  /* whatever the memory holds */
	bool gdrcopy_loses_writes; /* and reports success */
	bool large_bar;		   /* the CPU can use the host address that HSA gives for memory */
};

/* What the driver's work costs. By default it is free, and a copy lands when it is waited for. */
struct simgpu_model {
	uint64_t issue_ns;	   /* The CPU spends this long on starting a copy. */
	uint64_t latency_ns;	   /* The copy can begin this much later. */
	uint64_t setup_ns;	   /* It then holds the engine of its direction for this long, */
	uint64_t bytes_per_second; /* and for its bytes. With 0, copies take no time. */
	uint64_t event_ns;	   /* The CPU spends this long on recording an event. */
	uint64_t pin_ns;	   /* Pinning costs this, the page faults, */
	uint64_t pin_bytes_per_second;	     /* and this. With 0, it is free. */
	uint64_t gdr_write_ns;		     /* A copy to a mapping of GDRCopy costs this, */
	uint64_t gdr_write_bytes_per_second; /* and this. With 0, it is free. */
	uint64_t gdr_read_ns;		     /* These are the same for a copy from one. */
	uint64_t gdr_read_bytes_per_second;

	/*
	 * Copies take their time and move nothing, as the CPU cannot keep up with a real engine.
	 * One with pageable memory costs a CPU copy as well, and is waited for. Those of at most
	 * 256 bytes still move them, so that a self-check can pass.
	 */
	bool moves_no_bytes;
};

struct simgpu_state {
	struct simgpu_switches switches;

	_Atomic uint64_t calls[SIMGPU_CALL_KINDS];
	bool uncounted; /* for benchmarks: leaves `calls` alone, and ignores failures and observers
			 */

	/* The Nth call from now of a kind in `fail_kinds` (1 << kind) fails. 0 for none. */
	atomic_long fail_countdown;
	atomic_uint fail_kinds;
	atomic_bool fail_always; /* and so does every one after it */

	/* Called at the start of each driver call, under no lock of the simulator. May block. */
	void (*_Atomic observer)(enum simgpu_call call);

	struct simgpu_model model;

	/* Stands for a running kernel: work that waits for the default stream counts as a fault. */
	atomic_bool default_stream_blocked;
	/* Stands for a global-mode graph capture on some thread. */
	atomic_bool capturing;

	_Atomic uint64_t contexts_created[SIMGPU_DEVICES];
	_Atomic uint64_t copied_bytes;	   /* of all the copies that this process has started */
	_Atomic uint64_t compute_copies;   /* those that Level Zero ran on its compute engine */
	_Atomic uint64_t ipc_mappings;	   /* of other processes' memory, open now */
	_Atomic uint64_t gdr_pins;	   /* all that GDRCopy has made */
	_Atomic uint64_t gdr_pinned_bytes; /* of those that it holds now */
	_Atomic uint64_t gdr_copies;	   /* to and from its mappings */
	_Atomic uint64_t pinned_host_bytes;
	_Atomic uint64_t
		pageable_copies;     /* asynchronous ones, to or from memory that is not pinned */
	_Atomic uint64_t dead_bytes; /* freed, but still held by a pin */
	_Atomic uint64_t
		faults; /* misuse that a real driver would punish; each is logged on stderr */
};

SIMGPU_API struct simgpu_state *simgpu_state(void);

/* From now on the runtime answers as it does after its exit handlers have run. */
SIMGPU_API void simgpu_shut_down(enum hmem_runtime_id runtime);

/* Whether the address is one that simulated device memory can have. The CPU faults on all such. */
SIMGPU_API bool simgpu_is_device_address(const void *addr);

enum simgpu_kind {
	SIMGPU_PLAIN,
	SIMGPU_POOL, /* stream-ordered */
	SIMGPU_VMM,
	SIMGPU_VMM_ON_HOST,
	SIMGPU_MANAGED,
	SIMGPU_PINNED_HOST
};

struct simgpu_facts {
	enum hmem_runtime_id runtime;
	enum simgpu_kind kind;
	int device;
	bool rdma_capable; /* not for managed memory, CUDA's pools, or VMM made without the flag */
	bool context_current; /* on this thread, as a CUDA provider's registration needs */
};

/* False for memory that no simulated runtime knows. */
SIMGPU_API bool simgpu_describe(const void *addr, struct simgpu_facts *facts);

/* What a NIC holds: the physical memory behind a range, which outlives a free or a remap. */
struct simgpu_pin;

/* NULL unless every byte is mapped, within one allocation or one run of VMM mappings. */
SIMGPU_API struct simgpu_pin *simgpu_pin(const void *addr, size_t len);

/* The same through a dma-buf. `addr` is what the caller takes to be the range's address. */
SIMGPU_API struct simgpu_pin *simgpu_pin_dmabuf(int fd, uint64_t offset, const void *addr,
						size_t len);
SIMGPU_API void simgpu_unpin(struct simgpu_pin *pin);

/*
 * Where the CPU can reach the pinned bytes, for a real NIC to register in their place. It lies at
 * the same offset in a page as the device address. NULL if the bytes are in several pieces.
 */
SIMGPU_API void *simgpu_pin_alias(const struct simgpu_pin *pin);

/* Whether these addresses still lead to the memory that was pinned. */
SIMGPU_API bool simgpu_pin_is_current(const struct simgpu_pin *pin, const void *addr, size_t len);

/* DMA, within the pinned range. It does not wait for copies that have yet to land. */
SIMGPU_API void simgpu_dma_read(const struct simgpu_pin *pin, const void *addr, void *to,
				size_t len);
SIMGPU_API void simgpu_dma_write(const struct simgpu_pin *pin, void *addr, const void *from,
				 size_t len);

#endif
