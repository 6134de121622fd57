/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a NIC sees: pins and dma-bufs. Both are lists of pieces of physical memory. A dma-buf is a
 * file that holds its list, so it survives dup() and needs no word from us when it is closed.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core.h"

#define DMABUF_MAGIC UINT64_C(0x73696d646d616275)

struct piece {
	uint64_t start; /* within the pin or dma-buf */
	uint64_t len;
	uint64_t block_id;
	uint64_t offset; /* within the block */
};

struct simgpu_pin {
	uintptr_t addr;
	size_t len;
	size_t count;
	struct pinned {
		struct piece piece;
		struct sim_block *block;
	} * parts;
};

/* The first piece of memory in [addr + done, addr + len). */
static bool next_piece(enum hmem_runtime_id runtime, uintptr_t addr, size_t len, size_t done,
		       struct piece *piece)
{
	const struct sim_allocation *found =
		done < len ? sim_first_in(runtime, addr + done, len - done) : NULL;
	uintptr_t start;

	if (!found)
		return false;
	start = hmem_max(addr + done, found->memory.base);
	*piece = (struct piece){
		.start = start - addr,
		.len = hmem_min(addr + len, found->memory.base + found->memory.size) - start,
		.block_id = found->block->id,
		.offset = found->offset + (start - found->memory.base),
	};
	return true;
}

static bool append(struct simgpu_pin *pin, const struct piece *piece)
{
	struct sim_block *block = sim_block_by_id(piece->block_id);
	struct pinned *parts;

	if (!block || piece->start != pin->len)
		return false;
	parts = realloc(pin->parts, (pin->count + 1) * sizeof(*parts));
	if (!parts)
		return false;
	parts[pin->count++] = (struct pinned){ *piece, block };
	pin->parts = parts;
	pin->len += piece->len;
	block->pins++;
	return true;
}

void simgpu_unpin(struct simgpu_pin *pin)
{
	if (!pin)
		return;
	sim_lock();
	for (size_t i = 0; i < pin->count; i++)
		sim_block_unpin(pin->parts[i].block);
	sim_unlock();
	free(pin->parts);
	free(pin);
}

static struct simgpu_pin *keep_if_whole(struct simgpu_pin *pin, const void *addr, size_t len)
{
	pin->addr = (uintptr_t)addr;
	if (len && pin->len == len)
		return pin;
	simgpu_unpin(pin);
	return NULL;
}

struct simgpu_pin *simgpu_pin(const void *addr, size_t len)
{
	struct simgpu_pin *pin = calloc(1, sizeof(*pin));
	const struct sim_allocation *first;
	struct piece piece;

	if (!pin)
		return NULL;
	sim_lock();
	first = sim_lookup_any((uintptr_t)addr);
	if (first && sim_covers(first->memory.runtime, (uintptr_t)addr, len))
		while (next_piece(first->memory.runtime, (uintptr_t)addr, len, pin->len, &piece) &&
		       append(pin, &piece))
			continue;
	sim_unlock();
	return keep_if_whole(pin, addr, len);
}

/* Cuts a piece down to [start, start + len), and counts from there. False if nothing is left. */
static bool clip(struct piece *piece, uint64_t start, size_t len)
{
	const uint64_t first = hmem_max(piece->start, start);
	const uint64_t end = hmem_min(piece->start + piece->len, start + len);

	if (first >= end)
		return false;
	piece->offset += first - piece->start;
	piece->start = first - start;
	piece->len = end - first;
	return true;
}

struct simgpu_pin *simgpu_pin_dmabuf(int fd, uint64_t offset, const void *addr, size_t len)
{
	struct simgpu_pin *pin;
	struct piece piece;
	uint64_t magic;
	off_t at = sizeof(magic);

	if (pread(fd, &magic, sizeof(magic), 0) != sizeof(magic) || magic != DMABUF_MAGIC)
		return NULL;
	pin = calloc(1, sizeof(*pin));
	if (!pin)
		return NULL;
	sim_lock();
	while (pread(fd, &piece, sizeof(piece), at) == sizeof(piece) &&
	       (!clip(&piece, offset, len) || append(pin, &piece)))
		at += sizeof(piece);
	sim_unlock();
	return keep_if_whole(pin, addr, len);
}

/* The index of the part that holds the byte at `start`. */
static size_t part_at(const struct simgpu_pin *pin, size_t start)
{
	size_t low = 0;
	size_t high = pin->count;

	while (high - low > 1) {
		const size_t middle = (low + high) / 2;

		if (pin->parts[middle].piece.start <= start)
			low = middle;
		else
			high = middle;
	}
	return low;
}

/* Where the pinned bytes for `addr` are. Shortens `len` to as many as lie together. */
static char *pinned_bytes(const struct simgpu_pin *pin, uintptr_t addr, size_t *len)
{
	const struct pinned *part = &pin->parts[part_at(pin, addr - pin->addr)];
	const size_t skipped = addr - pin->addr - part->piece.start;

	*len = hmem_min(*len, part->piece.len - skipped);
	return part->block->bytes + part->piece.offset + skipped;
}

void *simgpu_pin_alias(const struct simgpu_pin *pin)
{
	size_t len = pin->len;
	char *bytes = pinned_bytes(pin, pin->addr, &len);

	return len == pin->len ? bytes : NULL;
}

bool simgpu_pin_is_current(const struct simgpu_pin *pin, const void *addr, size_t len)
{
	uintptr_t at = (uintptr_t)addr;
	bool current = hmem_within(at, len, pin->addr, pin->len);

	sim_lock();
	while (current && len) {
		const struct sim_allocation *now = sim_lookup_any(at);
		const size_t skipped = now ? at - now->memory.base : 0;
		size_t part = now ? hmem_min(len, now->memory.size - skipped) : len;

		current = now &&
			  pinned_bytes(pin, at, &part) == now->block->bytes + now->offset + skipped;
		at += part;
		len -= part;
	}
	sim_unlock();
	return current;
}

static void dma(const struct simgpu_pin *pin, uintptr_t addr, char *host, size_t len, bool writes)
{
	if (len && !hmem_within(addr, len, pin->addr, pin->len)) {
		sim_fault("DMA outside the pinned range");
		return;
	}
	while (len) {
		size_t part = len;
		char *bytes = pinned_bytes(pin, addr, &part);

		memmove(writes ? bytes : host, writes ? host : bytes, part);
		addr += part;
		host += part;
		len -= part;
	}
}

void simgpu_dma_read(const struct simgpu_pin *pin, const void *addr, void *to, size_t len)
{
	dma(pin, (uintptr_t)addr, to, len, false);
}

void simgpu_dma_write(const struct simgpu_pin *pin, void *addr, const void *from, size_t len)
{
	dma(pin, (uintptr_t)addr, (char *)from, len, true);
}

static bool put(int fd, const void *data, size_t len)
{
	return write(fd, data, len) == (ssize_t)len;
}

static bool list_pieces(int fd, enum hmem_runtime_id runtime, uintptr_t addr, size_t len)
{
	const struct sim_allocation *first = sim_first_in(runtime, addr, len);
	struct piece piece = { 0 };

	if (first && first->slab) {
		piece = (struct piece){ first->memory.outer_base, first->block->size,
					first->block->id, 0 };
		return clip(&piece, addr, len) && put(fd, &piece, sizeof(piece));
	}
	while (next_piece(runtime, addr, len, piece.start + piece.len, &piece))
		if (!put(fd, &piece, sizeof(piece)))
			return false;
	return first != NULL;
}

int sim_export(enum hmem_runtime_id runtime, uintptr_t addr, size_t len)
{
	const uint64_t magic = DMABUF_MAGIC;
	const int fd = memfd_create("hmem-simgpu-dmabuf", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	bool listed;

	if (fd < 0)
		return -1;
	sim_lock();
	listed = put(fd, &magic, sizeof(magic)) && list_pieces(fd, runtime, addr, len);
	sim_unlock();
	/*
	 * libfabric copies through a mapping of a dma-buf if it can get one, which here would show
	 * it the list. So this one refuses that, as those of some drivers do.
	 */
	listed = listed && !fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE);
	if (!listed)
		close(fd);
	return listed ? fd : -1;
}

int sim_export_owned(enum hmem_runtime_id runtime, uintptr_t addr)
{
	const struct sim_allocation *found;
	int fd = -1;

	sim_lock();
	found = sim_lookup(runtime, addr);
	if (found && found->block->owned_fd < 0)
		found->block->owned_fd =
			sim_export(runtime, found->memory.base - found->offset, found->block->size);
	if (found)
		fd = found->block->owned_fd;
	sim_unlock();
	return fd;
}
