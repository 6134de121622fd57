/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A libxpmem without the kernel module, with that module's checks and errors.
 *
 * No process can map another's private pages, so an attachment is a read-only copy of them, taken
 * through /proc when it is made. Pages that the owner lacks raise SIGBUS, as they really do.
 *
 * A segment is a file in its owner that describes it, and its id names that file. A permit is a
 * descriptor of the same file.
 */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../../../hook/peer/copy/xpmem_abi.h"
#include "hmem/util.h"

#define MAGIC UINT64_C(0x73696d78706d656d)
#define PAGE ((size_t)sysconf(_SC_PAGESIZE))
#define ADDRESS_LIMIT ((uintptr_t)1 << 56)

#define DECLARE(name) HMEM_EXPORT __typeof__ (*((struct hmem_xpmem_api *)0)->name)(name)
DECLARE(xpmem_make);
DECLARE(xpmem_remove);
DECLARE(xpmem_get);
DECLARE(xpmem_release);
DECLARE(xpmem_attach);
DECLARE(xpmem_detach);

struct segment {
	uint64_t magic;
	uintptr_t base;
	size_t size;
	pid_t pid;
	uid_t uid;
	uintptr_t mode;
};

struct permit {
	LIST_ENTRY(permit) link;
	int64_t id;
	int access;
	int segment_fd;
	int memory_fd; /* stays with the owner's address space, whatever becomes of its id */
};

struct attachment {
	LIST_ENTRY(attachment) link;
	char *start;
	size_t size;
};

/* Guards both lists and last_permit. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, permit) permits;
static LIST_HEAD(, attachment) attachments;
static int64_t last_permit;

static int fail(int error)
{
	errno = error;
	return -1;
}

static bool read_segment(int fd, struct segment *segment)
{
	return fd >= 0 && pread(fd, segment, sizeof(*segment), 0) == sizeof(*segment) &&
	       segment->magic == MAGIC;
}

int64_t xpmem_make(void *base, size_t size, int permit_type, void *mode)
{
	struct segment segment = { MAGIC,    (uintptr_t)base, size,
				   getpid(), geteuid(),	      (uintptr_t)mode };
	int fd;

	if (size == HMEM_XPMEM_EVERYTHING)
		segment.size = ADDRESS_LIMIT - segment.base;
	if (permit_type != HMEM_XPMEM_PERMIT_MODE || segment.mode & ~(uintptr_t)ACCESSPERMS ||
	    !size || (segment.base | segment.size) % PAGE ||
	    !hmem_within(segment.base, segment.size, 0, ADDRESS_LIMIT))
		return fail(EINVAL);
	fd = memfd_create("hmem-simxpmem-segment", MFD_CLOEXEC);
	if (fd < 0)
		return -1;
	if (write(fd, &segment, sizeof(segment)) == sizeof(segment))
		return (int64_t)fd << 32 | segment.pid;
	close(fd);
	return fail(ENOMEM);
}

int xpmem_remove(int64_t id)
{
	const int fd = (int)(id >> 32);
	struct segment segment;

	if ((pid_t)id != getpid() || !read_segment(fd, &segment))
		return fail(ENOENT);
	/* Emptied, so that the permits of others end with it. */
	return ftruncate(fd, 0) ? -1 : close(fd);
}

static int check_permit(const struct permit *permit)
{
	const unsigned needed =
		permit->access == HMEM_XPMEM_READ_WRITE ? S_IROTH | S_IWOTH : S_IROTH;
	struct segment segment;

	if (!read_segment(permit->segment_fd, &segment))
		return ENOENT;
	if (segment.uid == geteuid())
		segment.mode >>= 6;
	return needed & ~segment.mode || permit->memory_fd < 0 ? EACCES : 0;
}

static void destroy_permit(struct permit *permit)
{
	if (permit->segment_fd >= 0)
		close(permit->segment_fd);
	if (permit->memory_fd >= 0)
		close(permit->memory_fd);
	free(permit);
}

static void open_owner(struct permit *permit, int64_t segment)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", (pid_t)segment, (int)(segment >> 32));
	permit->segment_fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	snprintf(path, sizeof(path), "/proc/%d/mem", (pid_t)segment);
	permit->memory_fd = open(path, O_RDONLY | O_CLOEXEC);
}

int64_t xpmem_get(int64_t segment, int access, int permit_type, void *unused)
{
	struct permit *permit;
	int64_t id;
	int error;

	if (segment <= 0 || permit_type != HMEM_XPMEM_PERMIT_MODE ||
	    (access != HMEM_XPMEM_READ_ONLY && access != HMEM_XPMEM_READ_WRITE))
		return fail(EINVAL);
	permit = malloc(sizeof(*permit));
	if (!permit)
		return -1;
	permit->access = access;
	open_owner(permit, segment);
	error = check_permit(permit);
	if (error) {
		destroy_permit(permit);
		return fail(error);
	}
	pthread_mutex_lock(&lock);
	id = permit->id = ++last_permit;
	LIST_INSERT_HEAD(&permits, permit, link);
	pthread_mutex_unlock(&lock);
	return id;
}

/* The caller holds the lock. */
static struct permit *find_permit(int64_t id)
{
	struct permit *permit;

	LIST_FOREACH(permit, &permits, link)
		if (permit->id == id)
			break;
	return permit;
}

int xpmem_release(int64_t id)
{
	struct permit *permit;

	pthread_mutex_lock(&lock);
	permit = find_permit(id);
	if (permit)
		LIST_REMOVE(permit, link);
	pthread_mutex_unlock(&lock);
	if (!permit)
		return fail(ENOENT);
	destroy_permit(permit);
	return 0;
}

/* Every page of a mapping past its file's end raises SIGBUS. */
static bool make_missing(char *start, size_t size)
{
	const int empty = memfd_create("hmem-simxpmem-missing", MFD_CLOEXEC);
	bool made;

	if (empty < 0)
		return false;
	made = mmap(start, size, PROT_READ, MAP_SHARED | MAP_FIXED, empty, 0) != MAP_FAILED;
	close(empty);
	return made;
}

static size_t read_run(int memory_fd, uintptr_t from, char *to, size_t most)
{
	const ssize_t got = pread(memory_fd, to, most, (off_t)from);

	return got > 0 ? (size_t)got : 0;
}

static bool fill(const struct attachment *attachment, int memory_fd, uintptr_t from)
{
	char *start = attachment->start;
	size_t at = 0;

	while (at < attachment->size) {
		const size_t gap =
			at + read_run(memory_fd, from + at, start + at, attachment->size - at);

		at = gap;
		while (at < attachment->size && !read_run(memory_fd, from + at, start + at, 1))
			at += PAGE;
		if (at > gap && !make_missing(start + gap, at - gap))
			return false;
	}
	return !mprotect(start, attachment->size, PROT_READ);
}

static bool has_exited(const struct permit *permit)
{
	char byte;

	/* An address space that has gone reads as empty, and a missing page as an error. */
	return pread(permit->memory_fd, &byte, 1, 0) == 0;
}

/* The caller holds the lock. Returns 0 or an errno. */
static int attach(struct hmem_xpmem_addr addr, struct attachment *attachment)
{
	const struct permit *permit = find_permit(addr.permit);
	struct segment segment;

	if (!permit || !read_segment(permit->segment_fd, &segment) || has_exited(permit))
		return ENOENT;
	if (permit->access != HMEM_XPMEM_READ_WRITE)
		return EACCES;
	if (!attachment->size || (size_t)addr.offset % PAGE ||
	    !hmem_within((uintptr_t)addr.offset, attachment->size, 0, segment.size))
		return EINVAL;
	attachment->start = mmap(NULL, attachment->size, PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (attachment->start == MAP_FAILED)
		return ENOMEM;
	if (fill(attachment, permit->memory_fd, segment.base + (uintptr_t)addr.offset))
		return 0;
	munmap(attachment->start, attachment->size);
	return ENOMEM;
}

void *xpmem_attach(struct hmem_xpmem_addr addr, size_t size, void *hint)
{
	struct attachment *attachment = calloc(1, sizeof(*attachment));
	int error;

	if (!attachment)
		return MAP_FAILED;
	attachment->size = hmem_align_up(size, PAGE);
	pthread_mutex_lock(&lock);
	error = attach(addr, attachment);
	if (!error)
		LIST_INSERT_HEAD(&attachments, attachment, link);
	pthread_mutex_unlock(&lock);
	if (!error)
		return attachment->start;
	free(attachment);
	errno = error;
	return MAP_FAILED;
}

int xpmem_detach(void *attached)
{
	struct attachment *attachment;

	pthread_mutex_lock(&lock);
	LIST_FOREACH(attachment, &attachments, link)
		if (attachment->start == attached)
			break;
	if (attachment)
		LIST_REMOVE(attachment, link);
	pthread_mutex_unlock(&lock);
	if (!attachment)
		return fail(EINVAL);
	munmap(attachment->start, attachment->size);
	free(attachment);
	return 0;
}
