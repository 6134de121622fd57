/* SPDX-License-Identifier: BSD-2-Clause */
/* Device memory shared between processes: making, opening and closing the runtimes' handles. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime.h"

/* Older C libraries lack the name. The number is the same on every architecture with a GPU. */
#ifndef SYS_pidfd_getfd
#define SYS_pidfd_getfd 438
#endif

_Static_assert(sizeof(struct hmem_ipc_handle) == HMEM_IPC_HANDLE_BYTES, "one size of handle");

struct ipc_work {
	const struct hmem_memory *memory;
	struct hmem_ipc_handle handle;
	uintptr_t addr;
};

static int run_export(void *data)
{
	struct ipc_work *job = data;

	return hmem_runtimes[job->memory->runtime]->ipc_export(job->memory, &job->handle);
}

static int run_open(void *data)
{
	struct ipc_work *job = data;

	return hmem_runtimes[job->memory->runtime]->ipc_open(job->memory, &job->handle, &job->addr);
}

static int run_close(void *data)
{
	const struct ipc_work *job = data;

	hmem_runtimes[job->memory->runtime]->ipc_close(job->memory, job->addr);
	return 0;
}

int hmem_device_export(struct hmem_memory *memory, unsigned char handle[HMEM_IPC_HANDLE_BYTES])
{
	/* Drivers fill only a part of the handle, and the rest must not vary or leak. */
	struct ipc_work job = { .memory = memory };
	int ret;

	hmem_device_measure(memory);
	if (!hmem_device_is_plain(memory))
		return -FI_EOPNOTSUPP;
	ret = hmem_device_run(memory, run_export, &job);
	if (!ret)
		memcpy(handle, &job.handle, sizeof(job.handle));
	return ret;
}

/* Returns this process's copy of the file descriptor that the handle names, or -FI_E*. */
static int fetch_descriptor(const struct hmem_runtime *runtime, const struct hmem_ipc_export *offer)
{
	struct hmem_ipc_handle handle;
	int fd;

	if (offer->pidfd < 0)
		return -FI_EPERM;
	memcpy(&handle, offer->handle, sizeof(handle));
	fd = runtime->ipc_descriptor(&handle, offer->pid);
	if (fd < 0)
		return -FI_EINVAL;
	fd = (int)syscall(SYS_pidfd_getfd, offer->pidfd, fd, 0);
	return fd < 0 ? -errno : fd;
}

static bool find_mapping(enum hmem_runtime_id runtime, uintptr_t addr, struct hmem_memory *mapping)
{
	return hmem_device_query(1U << runtime, (const void *)addr, mapping) &&
	       !(mapping->flags & (HMEM_MEMORY_UNKNOWN | HMEM_MEMORY_ANONYMOUS));
}

/* Fills in `import` with the id and true extent that the local driver reports for the mapping. */
static bool describe_import(const struct hmem_memory *near, uintptr_t addr,
			    struct hmem_import *import)
{
	struct hmem_memory *home = &import->home;

	if (!find_mapping(near->runtime, addr, home))
		return false;
	hmem_device_measure(home);
	if (!hmem_within(addr, 1, home->base, home->size))
		return false;
	import->addr = addr;
	import->size = home->size - (addr - home->base);

	/* Drivers may name the device that holds the memory, where we may have no context. */
	home->device = near->device;
	home->owner = near->owner;
	return true;
}

static int open_handle(struct ipc_work *job, struct hmem_import *import)
{
	const int ret = hmem_device_run(job->memory, run_open, job);

	if (ret || describe_import(job->memory, job->addr, import))
		return ret;
	hmem_device_run(job->memory, run_close, job);
	return -FI_EIO;
}

int hmem_device_import(const struct hmem_memory *near, const struct hmem_ipc_export *offer,
		       struct hmem_import *import)
{
	const struct hmem_runtime *runtime = hmem_runtimes[near->runtime];
	struct ipc_work job = { .memory = near };
	int ret;

	memcpy(&job.handle, offer->handle, sizeof(job.handle));
	import->fd = -1;
	if (runtime->ipc_descriptor) {
		ret = fetch_descriptor(runtime, offer);
		if (ret < 0)
			return ret;
		import->fd = ret;
		runtime->ipc_localise(&job.handle, import->fd);
	}
	ret = open_handle(&job, import);
	if (ret && import->fd >= 0)
		close(import->fd);
	return ret;
}

/* After a reset the address may be unmapped, or may belong to an allocation with another id. */
static bool is_mapped(const struct hmem_import *import)
{
	struct hmem_memory now;

	return find_mapping(import->home.runtime, import->addr, &now) &&
	       now.id == import->home.id && now.base == import->home.base;
}

/*
 * Compares inodes, because Level Zero promises no unique ids and file descriptor numbers are
 * reused.
 */
static bool is_same_file(const struct hmem_import *import, const struct hmem_ipc_export *offer)
{
	const int fd = fetch_descriptor(hmem_runtimes[import->home.runtime], offer);
	struct stat offered;
	struct stat held;
	bool same;

	if (fd < 0)
		return false;
	same = !fstat(fd, &offered) && !fstat(import->fd, &held) && offered.st_ino == held.st_ino &&
	       offered.st_dev == held.st_dev;
	close(fd);
	return same;
}

bool hmem_device_import_is_current(const struct hmem_import *import,
				   const struct hmem_ipc_export *offer)
{
	return is_mapped(import) && (import->fd < 0 || is_same_file(import, offer));
}

void hmem_device_close_import(const struct hmem_import *import)
{
	struct ipc_work job = { .memory = &import->home, .addr = import->addr };

	if (is_mapped(import))
		hmem_device_run(&import->home, run_close, &job);
	if (import->fd >= 0)
		close(import->fd);
}
