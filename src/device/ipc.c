/* SPDX-License-Identifier: BSD-2-Clause */
/* Device memory shared between processes: making, opening and closing the runtimes' handles. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime.h"

/* Older C libraries lack the name. The number is the same on every architecture with a GPU. */
#ifndef SYS_pidfd_getfd
#define SYS_pidfd_getfd 438
#endif

_Static_assert(sizeof(struct hmem_ipc_handle) == HMEM_IPC_HANDLE_BYTES, "one size of handle");

enum {
	MOST_EXPORTS = 256,
	DESCRIPTORS_PER_EXPORT =
		16 /* The handles take at most this share of the process's limit. */
};

/* A handle of ours that holds a file descriptor, which the driver closes at a free or a put. */
struct kept_export {
	TAILQ_ENTRY(kept_export) link;
	struct hmem_memory memory;
	struct hmem_ipc_handle handle;
	int fd;
	ino_t inode;
	unsigned users; /* While it has any, a peer may yet fetch the descriptor by its number. */
};

static struct {
	pthread_mutex_t lock; /* This guards the rest, and is held over the driver's calls. */
	TAILQ_HEAD(, kept_export) by_use;
	size_t count;
} exports = { PTHREAD_MUTEX_INITIALIZER, TAILQ_HEAD_INITIALIZER(exports.by_use), 0 };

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

static bool find_mapping(enum hmem_runtime_id runtime, uintptr_t addr, struct hmem_memory *mapping)
{
	return hmem_device_query(1U << runtime, (const void *)addr, mapping) &&
	       !(mapping->flags & (HMEM_MEMORY_UNKNOWN | HMEM_MEMORY_ANONYMOUS));
}

static bool is_same_allocation(const struct hmem_memory *a, const struct hmem_memory *b)
{
	return a->runtime == b->runtime && a->base == b->base && a->id == b->id;
}

/* Returns whether the memory still exists, and the descriptor is still the one made for it. */
static bool is_open(const struct kept_export *kept)
{
	struct hmem_memory now;
	struct stat file;

	return !fstat(kept->fd, &file) && file.st_ino == kept->inode &&
	       find_mapping(kept->memory.runtime, kept->memory.base, &now) &&
	       is_same_allocation(&now, &kept->memory);
}

static void forget_export(struct kept_export *kept)
{
	TAILQ_REMOVE(&exports.by_use, kept, link);
	exports.count--;
	free(kept);
}

static size_t export_limit(void)
{
	struct rlimit files;

	return getrlimit(RLIMIT_NOFILE, &files) ?
		       MOST_EXPORTS :
		       hmem_min(MOST_EXPORTS, files.rlim_cur / DESCRIPTORS_PER_EXPORT);
}

/* Gives up idle handles, the oldest first, and returns whether there is room for another. */
static bool make_room_for_export(void)
{
	const size_t limit = export_limit();
	struct kept_export *kept;
	struct kept_export *next;

	TAILQ_FOREACH_SAFE(kept, &exports.by_use, link, next) {
		const struct hmem_runtime *runtime = hmem_runtimes[kept->memory.runtime];

		if (exports.count < limit)
			break;
		if (!kept->users &&
		    (!is_open(kept) || !runtime->ipc_put(&kept->memory, &kept->handle)))
			forget_export(kept);
	}
	return exports.count < limit;
}

/* Returns the allocation's open handle, which it takes off the list, or NULL. */
static struct kept_export *take_export(const struct hmem_memory *memory)
{
	struct kept_export *kept;
	struct kept_export *next;

	TAILQ_FOREACH_SAFE(kept, &exports.by_use, link, next) {
		if (!is_same_allocation(&kept->memory, memory))
			continue;
		if (is_open(kept)) {
			TAILQ_REMOVE(&exports.by_use, kept, link);
			return kept;
		}
		if (!kept->users)
			forget_export(kept);
	}
	return NULL;
}

static int create_export(struct ipc_work *job, struct kept_export **created)
{
	const struct hmem_runtime *runtime = hmem_runtimes[job->memory->runtime];
	struct kept_export *kept;
	struct stat file;
	int ret;

	if (!make_room_for_export())
		return -FI_EMFILE;
	kept = malloc(sizeof(*kept));
	ret = kept ? hmem_device_run(job->memory, run_export, job) : -FI_ENOMEM;
	if (ret) {
		free(kept);
		return ret;
	}
	*kept = (struct kept_export){ .memory = *job->memory,
				      .handle = job->handle,
				      .fd = runtime->ipc_descriptor(&job->handle, getpid()) };
	kept->inode = fstat(kept->fd, &file) ? 0 : file.st_ino;
	exports.count++;
	*created = kept;
	return 0;
}

/* Keeps the handle for the next transfer, as a new one would make the peer map the memory again. */
static int export_with_descriptor(struct ipc_work *job)
{
	struct kept_export *kept;
	int ret = 0;

	pthread_mutex_lock(&exports.lock);
	kept = take_export(job->memory);
	if (!kept)
		ret = create_export(job, &kept);
	if (!ret) {
		TAILQ_INSERT_TAIL(&exports.by_use, kept, link);
		kept->users++;
		job->handle = kept->handle;
	}
	pthread_mutex_unlock(&exports.lock);
	return ret;
}

int hmem_device_export(struct hmem_memory *memory, unsigned char handle[HMEM_IPC_HANDLE_BYTES])
{
	/* Drivers fill only a part of the handle, and the rest must not vary or leak. */
	struct ipc_work job = { .memory = memory };
	int ret;

	hmem_device_measure(memory);
	if (!hmem_device_is_plain(memory))
		return -FI_EOPNOTSUPP;
	ret = hmem_runtimes[memory->runtime]->ipc_descriptor ?
		      export_with_descriptor(&job) :
		      hmem_device_run(memory, run_export, &job);
	if (!ret)
		memcpy(handle, &job.handle, sizeof(job.handle));
	return ret;
}

/* Two entries have equal handles only if the older one's memory was freed. That one goes first. */
void hmem_device_release_export(enum hmem_runtime_id runtime,
				const unsigned char handle[HMEM_IPC_HANDLE_BYTES])
{
	struct kept_export *kept;

	if (!hmem_runtimes[runtime]->ipc_descriptor)
		return;
	pthread_mutex_lock(&exports.lock);
	TAILQ_FOREACH(kept, &exports.by_use, link)
		if (kept->users && !memcmp(&kept->handle, handle, sizeof(kept->handle)))
			break;
	if (kept)
		kept->users--;
	pthread_mutex_unlock(&exports.lock);
}

void hmem_exports_forked(void)
{
	struct kept_export *kept;
	struct kept_export *next;

	/* A thread that held the lock is gone, and may have left the list half changed. */
	if (!pthread_mutex_trylock(&exports.lock)) {
		TAILQ_FOREACH_SAFE(kept, &exports.by_use, link, next)
			free(kept);
		pthread_mutex_unlock(&exports.lock);
	}
	pthread_mutex_init(&exports.lock, NULL);
	TAILQ_INIT(&exports.by_use);
	exports.count = 0;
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
	       is_same_allocation(&now, &import->home);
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
