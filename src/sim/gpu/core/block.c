/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Physical memory. Device memory is one sparse file, mapped at addresses that only we know, so
 * that untouched gigabytes cost nothing and another process can map a part of it. Past the memory,
 * the file lists the blocks that may be mapped so.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core.h"

/* Smaller blocks are not worth a system call to give their pages back. */
#define LEAST_PUNCHED (64 * HMEM_KIB)

enum {
	LEAST_FOOTPRINT = 512,
	MOST_RESTING = 256
};

struct listing {
	uint64_t id;
	uint64_t size;
};

/* Where published blocks were. Reused at once, they would make a stale mapping look right. */
static struct resting {
	uintptr_t bytes;
	size_t size;
} resting[MOST_RESTING];
static unsigned next_resting;

static RB_HEAD(blocks, sim_block) blocks;
static struct sim_space file_space;
static char *window;
static int file = -1;

static int compare_ids(const struct sim_block *a, const struct sim_block *b)
{
	return hmem_compare(a->id, b->id);
}

HMEM_TREE(blocks, sim_block, link, compare_ids)

static bool map_new_file(void)
{
	void *mapped = MAP_FAILED;

	file = memfd_create("hmem-simgpu", MFD_CLOEXEC);
	if (file >= 0 && !ftruncate(file, SIM_MEMORY_SIZE))
		mapped = mmap(window, SIM_MEMORY_SIZE, PROT_READ | PROT_WRITE,
			      MAP_SHARED | MAP_NORESERVE | (window ? MAP_FIXED : 0), file, 0);
	if (mapped == MAP_FAILED) {
		if (file >= 0)
			close(file);
		file = -1;
		return false;
	}
	window = mapped;
	madvise(window, SIM_MEMORY_SIZE, MADV_DONTDUMP);
	return true;
}

bool sim_blocks_init(void)
{
	if (window)
		return true;
	if (!map_new_file())
		return false;
	sim_space_give(&file_space, (uintptr_t)window, SIM_MEMORY_SIZE);
	return true;
}

/* Otherwise the child's allocations would overwrite its parent's. */
void sim_blocks_forked(void)
{
	close(file);
	map_new_file();
}

struct sim_block *sim_block_wrap(enum sim_backing backing, void *bytes, size_t size)
{
	struct sim_block *block = malloc(sizeof(*block));

	if (!block)
		return NULL;
	*block = (struct sim_block){ .id = sim_new_id(),
				     .backing = backing,
				     .bytes = bytes,
				     .size = size,
				     .users = 1,
				     .owned_fd = -1,
				     .ipc_fd = -1 };
	RB_INSERT(blocks, &blocks, block);
	return block;
}

/* Takes the place of the range that has rested longest. */
static void rest(struct resting range)
{
	struct resting *oldest = &resting[next_resting++ % MOST_RESTING];

	if (oldest->size)
		sim_space_give(&file_space, oldest->bytes, oldest->size);
	*oldest = range;
}

/* An allocation that need not start a page gets room to lie anywhere within one. */
static size_t room_for(size_t size)
{
	return hmem_align_up(size, SIM_PAGE) + (size < HMEM_MIB ? SIM_PAGE : 0);
}

struct sim_block *sim_block_in_file(size_t size)
{
	struct sim_block *block;
	uintptr_t bytes;

	if (file < 0 || !size || size > SIM_MEMORY_SIZE)
		return NULL;
	bytes = sim_space_take(&file_space, room_for(size), SIM_PAGE);
	for (int i = 0; !bytes && i < MOST_RESTING; i++) {
		rest((struct resting){ 0 });
		bytes = sim_space_take(&file_space, room_for(size), SIM_PAGE);
	}
	block = bytes ? sim_block_wrap(SIM_IN_FILE, (void *)bytes, size) : NULL;
	if (bytes && !block)
		sim_space_give(&file_space, bytes, room_for(size));
	return block;
}

/* As with real pages, the bytes lie at the same offset in theirs as the address does in its own. */
void sim_block_align(struct sim_block *block, uintptr_t addr)
{
	block->lead = addr % SIM_PAGE;
	block->bytes += block->lead;
}

struct sim_block *sim_block_by_id(uint64_t id)
{
	struct sim_block key = { .id = id };

	return RB_FIND(blocks, &blocks, &key);
}

struct sim_block *sim_block_by_ipc_fd(int fd)
{
	struct sim_block *block;

	RB_FOREACH(block, blocks, &blocks)
		if (fd >= 0 && block->ipc_fd == fd)
			break;
	return block;
}

static void destroy(struct sim_block *block)
{
	if (block->backing == SIM_IN_MAPPING) {
		const size_t lead = (uintptr_t)block->bytes % SIM_PAGE;

		munmap(block->bytes - lead, block->size + lead);
	} else if (block->backing == SIM_IN_FILE) {
		char *start = block->bytes - block->lead;
		const size_t room = room_for(block->size);

		if (block->size >= LEAST_PUNCHED)
			fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start - window,
				  (off_t)room);
		if (block->published)
			rest((struct resting){ (uintptr_t)start, room });
		else
			sim_space_give(&file_space, (uintptr_t)start, room);
	}
	RB_REMOVE(blocks, &blocks, block);
	free(block);
}

static off_t listing_of(uint64_t offset)
{
	return (off_t)(SIM_MEMORY_SIZE + offset / LEAST_FOOTPRINT * sizeof(struct listing));
}

static bool list(const struct sim_block *block, struct listing listing)
{
	return pwrite(file, &listing, sizeof(listing),
		      listing_of((uint64_t)(block->bytes - window))) == sizeof(listing);
}

bool sim_block_publish(struct sim_block *block, struct sim_location *location)
{
	*location = (struct sim_location){ .pid = getpid(),
					   .fd = file,
					   .offset = (uint64_t)(block->bytes - window),
					   .size = block->size,
					   .id = block->id };
	if (!block->published)
		block->published = list(block, (struct listing){ block->id, block->size });
	return block->published;
}

static void withdraw(const struct sim_block *block)
{
	if (block->published && !list(block, (struct listing){ 0 }))
		sim_fault("a freed allocation's handle could not be withdrawn");
	if (block->ipc_fd >= 0 && close(block->ipc_fd))
		sim_fault("the descriptor in a handle was closed by someone else");
}

bool sim_block_is_published(int its_file, const struct sim_location *location)
{
	struct listing listing;

	return location->size && !(location->offset % LEAST_FOOTPRINT) &&
	       hmem_within(location->offset, location->size, 0, SIM_MEMORY_SIZE) &&
	       pread(its_file, &listing, sizeof(listing), listing_of(location->offset)) ==
		       sizeof(listing) &&
	       listing.id == location->id && listing.size == location->size;
}

void sim_block_release(struct sim_block *block)
{
	if (--block->users)
		return;
	withdraw(block);
	if (block->owned_fd >= 0 && close(block->owned_fd))
		sim_fault("a descriptor that the driver owns was closed by someone else");
	if (block->pins)
		sim_state.dead_bytes += block->size;
	else
		destroy(block);
}

void sim_block_unpin(struct sim_block *block)
{
	if (--block->pins || block->users)
		return;
	sim_state.dead_bytes -= block->size;
	destroy(block);
}
