/* SPDX-License-Identifier: BSD-2-Clause */
/* Device memory of another process, reached by opening that process's memory file. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core.h"

struct import {
	LIST_ENTRY(import) link;
	struct sim_ipc_handle handle;
	uintptr_t base;
	uint64_t id; /* a reset frees the memory behind our back */
	unsigned opens;
};

static LIST_HEAD(, import) imports;

bool sim_ipc_export(enum hmem_runtime_id runtime, uintptr_t addr, struct sim_ipc_handle *handle)
{
	const struct sim_allocation *found;
	bool plain;

	sim_lock();
	found = sim_lookup(runtime, addr);
	plain = found && found->memory.kind == SIMGPU_PLAIN && !found->slab &&
		found->memory.origin == SIM_ALLOCATED;
	if (plain)
		sim_block_locate(found->block, handle);
	sim_unlock();
	return plain;
}

static struct sim_block *map_remote(const struct sim_ipc_handle *handle)
{
	const size_t lead = handle->offset % SIM_PAGE;
	struct sim_block *block;
	char path[64];
	char *bytes;
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", (int)handle->pid, (int)handle->fd);
	fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		return NULL;
	bytes = mmap(NULL, handle->size + lead, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
		     (off_t)(handle->offset - lead));
	close(fd);
	if (bytes == MAP_FAILED)
		return NULL;
	block = sim_block_wrap(SIM_IN_MAPPING, bytes + lead, handle->size);
	if (!block)
		munmap(bytes, handle->size + lead);
	return block;
}

static struct import *add_import(struct sim_memory wanted, const struct sim_ipc_handle *handle)
{
	struct sim_block *block = map_remote(handle);
	const struct sim_allocation *allocation;
	struct import *import;

	if (!block)
		return NULL;
	wanted.size = handle->size;
	wanted.origin = SIM_IMPORTED;
	import = malloc(sizeof(*import));
	allocation = import ? sim_place(&wanted, block, 0) : NULL;
	sim_block_release(block);
	if (!allocation) {
		free(import);
		return NULL;
	}
	*import = (struct import){ .handle = *handle,
				   .base = allocation->memory.base,
				   .id = allocation->memory.id };
	LIST_INSERT_HEAD(&imports, import, link);
	return import;
}

static bool is_alive(enum hmem_runtime_id runtime, const struct import *import)
{
	const struct sim_allocation *found = sim_lookup(runtime, import->base);

	return found && found->memory.id == import->id;
}

uintptr_t sim_ipc_open(const struct sim_memory *wanted, const struct sim_ipc_handle *handle)
{
	struct import *import;
	uintptr_t base = 0;

	if (handle->pid == getpid() || !handle->size ||
	    !hmem_within(handle->offset, handle->size, 0, SIM_MEMORY_SIZE))
		return 0;
	sim_lock();
	LIST_FOREACH(import, &imports, link)
		if (!memcmp(&import->handle, handle, sizeof(*handle)) &&
		    is_alive(wanted->runtime, import))
			break;
	if (!import)
		import = add_import(*wanted, handle);
	if (import) {
		import->opens++;
		base = import->base;
	}
	sim_unlock();
	return base;
}

bool sim_ipc_close(enum hmem_runtime_id runtime, uintptr_t base)
{
	struct import *import;
	bool found;

	sim_lock();
	LIST_FOREACH(import, &imports, link)
		if (import->base == base && is_alive(runtime, import))
			break;
	found = import != NULL;
	if (found && !--import->opens) {
		sim_free(runtime, base);
		LIST_REMOVE(import, link);
		free(import);
	}
	sim_unlock();
	return found;
}
