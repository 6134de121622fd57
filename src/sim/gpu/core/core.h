/* SPDX-License-Identifier: BSD-2-Clause */
/* Inside libhmem-simgpu.so. Callers of everything here hold sim_lock(). */
#ifndef HMEM_SIM_GPU_CORE_H
#define HMEM_SIM_GPU_CORE_H

#include "../sim.h"
#include "space.h"

enum sim_backing {
	SIM_IN_FILE, /* device memory: a part of the one sparse file */
	SIM_IN_MAPPING,
	SIM_BORROWED
};

/* Physical memory. It lives while it has users or pins. */
struct sim_block {
	RB_ENTRY(sim_block) link;
	uint64_t id;
	enum sim_backing backing;
	char *bytes;
	size_t size;
	size_t lead; /* unused bytes of the file before `bytes` */
	unsigned users;
	unsigned pins;
	int owned_fd;
	int ipc_fd;
	unsigned ipc_gets; /* the calls that gave out `ipc_fd`, less those that gave it back */
	bool published;	   /* other processes may have mapped it */
};

/* How another process finds a block. */
struct sim_location {
	int64_t pid;
	int64_t fd; /* of the memory file, in that process */
	uint64_t offset;
	uint64_t size;
	uint64_t id;
};

struct sim_slab;

struct sim_allocation {
	struct sim_memory memory;
	RB_ENTRY(sim_allocation) link;
	LIST_ENTRY(sim_allocation) parked_link;
	struct sim_block *block; /* it is one of the users */
	size_t offset;
	struct sim_slab *slab;
	size_t addresses; /* how many it took for itself */
};

/* block.c. New blocks have one user. */
bool sim_blocks_init(void);
void sim_blocks_forked(void);
struct sim_block *sim_block_in_file(size_t size);
void sim_block_align(struct sim_block *block, uintptr_t addr); /* a new one in the file */
struct sim_block *sim_block_wrap(enum sim_backing backing, void *bytes, size_t size);
struct sim_block *sim_block_by_id(uint64_t id);
struct sim_block *sim_block_by_ipc_fd(int fd);
void sim_block_release(struct sim_block *block);
void sim_block_unpin(struct sim_block *block);
bool sim_block_publish(struct sim_block *block, struct sim_location *location);
bool sim_block_is_published(int its_file, const struct sim_location *location);

/* ipc.c */
void sim_ipc_forget(const struct sim_allocation *mapping);

/* index.c */
struct sim_allocation *sim_lookup(enum hmem_runtime_id runtime, uintptr_t addr);
struct sim_allocation *sim_lookup_any(uintptr_t addr);
struct sim_allocation *sim_first_in(enum hmem_runtime_id runtime, uintptr_t addr, size_t len);
void sim_index_add(struct sim_allocation *allocation);
void sim_index_remove(struct sim_allocation *allocation);

/* alloc.c */
bool sim_addresses_init(void);
size_t sim_footprint(size_t size);
uintptr_t sim_addresses_take(size_t size);
void sim_addresses_give(uintptr_t base, size_t size);

/* Lists a new user of the block, at `base` or with 0 at new addresses. NULL on failure. */
struct sim_allocation *sim_place(const struct sim_memory *wanted, struct sim_block *block,
				 uintptr_t base);
void sim_discard(struct sim_allocation *allocation); /* one that is not listed */
void sim_free_all(enum hmem_runtime_id runtime, bool every_owner, const void *owner);

/* pool.c */
void sim_slab_give(struct sim_allocation *slice);
void sim_pools_drop(enum hmem_runtime_id runtime);

/* object.c */
void *sim_object_adopt(const struct sim_memory *memory, struct sim_block *block);
struct sim_block *sim_object_block(const void *physical, struct sim_memory *memory);
void sim_objects_drop(bool every_owner, const void *owner);

/* model.c */

/* Drivers pass pageable memory through a buffer, so only the last of it can be late. */
#define SIM_STAGING_SIZE HMEM_MIB

void sim_spin_until(int64_t ns); /* This needs no lock, and does nothing for 0. */
void sim_model_pin(uintptr_t addr, size_t len);

/* Books the engine of one direction. Returns when the copy will end, or 0 without a model. */
int64_t sim_model_schedule(bool to_device, size_t bytes);

/* Makes the CPU copy that pageable memory costs where no bytes move, and returns whether it did. */
bool sim_model_page(const struct sim_copy *copy);

/* copy.c */
uint64_t sim_last_ticket(void);
void sim_copies_land(uintptr_t addr, size_t len); /* and what is queued before them */
void sim_copies_drop(void);

#endif
