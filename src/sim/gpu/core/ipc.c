/* SPDX-License-Identifier: BSD-2-Clause */
/* Device memory of another process, reached by opening that process's memory file. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core.h"

/* What a handle holds. */
struct ticket {
	struct sim_location location;
	uint64_t far_base;
	uint64_t unused[2];
};

_Static_assert(sizeof(struct ticket) == sizeof(struct hmem_ipc_handle), "a ticket fills a handle");

struct import {
	LIST_ENTRY(import) link;
	struct ticket ticket;
	const struct sim_allocation *mapping;
	unsigned opens;
};

static LIST_HEAD(, import) imports;

static struct ticket ticket_in(const struct hmem_ipc_handle *handle)
{
	struct ticket ticket;

	memcpy(&ticket, handle, sizeof(ticket));
	return ticket;
}

bool sim_ipc_export(enum hmem_runtime_id runtime, uintptr_t addr, struct hmem_ipc_handle *handle)
{
	const struct sim_allocation *found;
	struct ticket ticket = { 0 };
	bool exported;

	sim_lock();
	found = sim_lookup(runtime, addr);
	exported = found && found->memory.kind == SIMGPU_PLAIN &&
		   found->memory.origin == SIM_ALLOCATED &&
		   sim_block_publish(found->block, &ticket.location);
	if (exported) {
		ticket.far_base = found->memory.outer_base;
		memcpy(handle, &ticket, sizeof(ticket));
	}
	sim_unlock();
	return exported;
}

static int file_holding(const struct hmem_ipc_handle *handle)
{
	const int fd = memfd_create("hmem-simgpu-ipc", MFD_CLOEXEC);

	if (fd < 0 || write(fd, handle, sizeof(*handle)) == sizeof(*handle))
		return fd;
	close(fd);
	return -1;
}

int sim_ipc_export_file(enum hmem_runtime_id runtime, uintptr_t addr)
{
	struct hmem_ipc_handle handle;
	int fd = -1;

	sim_lock();
	if (sim_ipc_export(runtime, addr, &handle)) {
		struct sim_block *block = sim_lookup(runtime, addr)->block;

		if (block->ipc_fd < 0)
			block->ipc_fd = file_holding(&handle);
		fd = block->ipc_fd;
		block->ipc_gets += fd >= 0;
	}
	sim_unlock();
	return fd;
}

bool sim_ipc_put_file(int fd)
{
	struct sim_block *block;

	sim_lock();
	block = sim_block_by_ipc_fd(fd);
	if (block && !--block->ipc_gets) {
		close(fd);
		block->ipc_fd = -1;
	}
	sim_unlock();
	return block != NULL;
}

bool sim_ipc_is_own(const struct hmem_ipc_handle *handle)
{
	return ticket_in(handle).location.pid == getpid();
}

static bool is_opened_by(const struct import *import, const struct sim_memory *wanted,
			 const struct ticket *ticket)
{
	const struct sim_memory *memory = &import->mapping->memory;

	return memory->runtime == wanted->runtime && memory->owner == wanted->owner &&
	       memory->device == wanted->device &&
	       !memcmp(&import->ticket, ticket, sizeof(*ticket));
}

static bool overlaps(const struct ticket *a, const struct ticket *b)
{
	return a->location.pid == b->location.pid &&
	       (a->far_base - b->far_base < b->location.size ||
		b->far_base - a->far_base < a->location.size);
}

bool sim_ipc_clashes(const struct sim_memory *wanted, const struct hmem_ipc_handle *handle)
{
	const struct ticket ticket = ticket_in(handle);
	const struct import *import;

	sim_lock();
	LIST_FOREACH(import, &imports, link)
		if (import->mapping->memory.runtime == wanted->runtime &&
		    import->mapping->memory.device == wanted->device &&
		    overlaps(&import->ticket, &ticket) && !is_opened_by(import, wanted, &ticket))
			break;
	sim_unlock();
	return import != NULL;
}

static struct sim_block *map_remote(const struct sim_location *location)
{
	const size_t lead = location->offset % SIM_PAGE;
	struct sim_block *block;
	char *bytes = MAP_FAILED;
	char path[64];
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", (int)location->pid, (int)location->fd);
	fd = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (fd < 0)
		return NULL;
	if (sim_block_is_published(fd, location))
		bytes = mmap(NULL, location->size + lead, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
			     (off_t)(location->offset - lead));
	close(fd);
	if (bytes == MAP_FAILED)
		return NULL;
	block = sim_block_wrap(SIM_IN_MAPPING, bytes + lead, location->size);
	if (!block)
		munmap(bytes, location->size + lead);
	return block;
}

static struct import *add_import(struct sim_memory wanted, const struct ticket *ticket)
{
	struct sim_block *block = map_remote(&ticket->location);
	const struct sim_allocation *mapping;
	struct import *import;

	if (!block)
		return NULL;
	wanted.size = ticket->location.size;
	wanted.origin = SIM_IMPORTED;
	import = malloc(sizeof(*import));
	mapping = import ? sim_place(&wanted, block, 0) : NULL;
	sim_block_release(block);
	if (!mapping) {
		free(import);
		return NULL;
	}
	*import = (struct import){ .ticket = *ticket, .mapping = mapping };
	LIST_INSERT_HEAD(&imports, import, link);
	sim_state.ipc_mappings++;
	return import;
}

uintptr_t sim_ipc_open(const struct sim_memory *wanted, const struct hmem_ipc_handle *handle)
{
	const struct ticket ticket = ticket_in(handle);
	struct import *import;
	uintptr_t base = 0;

	sim_lock();
	LIST_FOREACH(import, &imports, link)
		if (is_opened_by(import, wanted, &ticket))
			break;
	if (!import)
		import = add_import(*wanted, &ticket);
	if (import) {
		import->opens++;
		base = import->mapping->memory.base;
	}
	sim_unlock();
	return base;
}

static struct import *import_of(const struct sim_allocation *mapping)
{
	struct import *import;

	LIST_FOREACH(import, &imports, link)
		if (import->mapping == mapping)
			break;
	return import;
}

void sim_ipc_forget(const struct sim_allocation *mapping)
{
	struct import *import = import_of(mapping);

	if (!import)
		return;
	LIST_REMOVE(import, link);
	free(import);
	sim_state.ipc_mappings--;
}

bool sim_ipc_close(enum hmem_runtime_id runtime, uintptr_t base)
{
	struct import *import;
	bool found;

	sim_lock();
	import = import_of(sim_lookup(runtime, base));
	found = import && import->mapping->memory.base == base;
	if (found && !--import->opens)
		sim_free(runtime, base);
	sim_unlock();
	return found;
}
