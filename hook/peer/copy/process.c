/* SPDX-License-Identifier: BSD-2-Clause */
#include "process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Older C libraries lack the name. The number is the same on every architecture with a GPU. */
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

/* The kernel cuts one call short a page before 2 GiB. */
#define MOST_PER_CALL HMEM_GIB

/* Fields of /proc/PID/stat. */
enum {
	FIELD_STATE = 3,
	FIELD_THREADS = 20,
	FIELD_START_TIME = 22
};

struct status {
	bool ended;
	uint64_t start_time;
};

void hmem_proof_keep(struct hmem_kept_proof *kept, const struct hmem_proof *proof)
{
	kept->len = 0;
	if (!proof || !proof->len || proof->len > sizeof(kept->bytes) ||
	    proof->addr > (uintptr_t)INTPTR_MAX - proof->len)
		return;
	kept->addr = proof->addr;
	kept->len = proof->len;
	memcpy(kept->bytes, proof->bytes, proof->len);
}

/* One call reads one address space, so a proof that comes last vouches for all before it. */
static int read_part(pid_t pid, const struct hmem_kept_proof *proof, uintptr_t from, void *to,
		     size_t len)
{
	unsigned char found[HMEM_MOST_PROOF_BYTES];
	const struct iovec local[] = { { to, len }, { found, proof->len } };
	const struct iovec remote[] = { { (void *)from, len },
					{ (void *)proof->addr, proof->len } };
	const ssize_t got = process_vm_readv(pid, local, 2, remote, 2, 0);

	if (got < 0)
		return -errno;

	/* Below the limit, a read is short only where a page is missing, so a retry cannot help. */
	if ((size_t)got < len)
		return -EFAULT;
	return (size_t)got == len + proof->len && !memcmp(found, proof->bytes, proof->len) ? 0 :
											     -ESRCH;
}

int hmem_process_read(pid_t pid, const struct hmem_kept_proof *proof, uintptr_t from, void *to,
		      size_t len)
{
	size_t done = 0;
	int ret;

	do {
		const size_t part = hmem_min(len - done, MOST_PER_CALL);

		ret = read_part(pid, proof, from + done, (void *)((uintptr_t)to + done), part);
		done += part;
	} while (!ret && done < len);
	return ret;
}

static int open_in_proc(pid_t pid, const char *name)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", (int)pid, name);
	return open(path, O_RDONLY | O_CLOEXEC);
}

/* A /proc that was mounted in another namespace goes by other ids than our system calls do. */
static bool proc_is_ours(void)
{
	char name[32] = "";

	return readlink("/proc/self", name, sizeof(name) - 1) > 0 &&
	       strtol(name, NULL, 10) == getpid();
}

static enum hmem_standing check_by_file(pid_t pid, const struct hmem_kept_proof *proof)
{
	const int fd = proc_is_ours() ? open_in_proc(pid, "mem") : -1;
	unsigned char found[HMEM_MOST_PROOF_BYTES];
	bool genuine;

	if (fd < 0)
		return HMEM_PROCESS_HIDDEN;
	genuine = pread(fd, found, proof->len, (off_t)proof->addr) == (ssize_t)proof->len &&
		  !memcmp(found, proof->bytes, proof->len);
	close(fd);
	return genuine ? HMEM_PROCESS_PROVEN : HMEM_PROCESS_STRANGER;
}

static enum hmem_standing check_by_cma(pid_t pid, const struct hmem_kept_proof *proof)
{
	char nothing;
	const int ret = hmem_process_read(pid, proof, proof->addr, &nothing, 0);

	if (ret == -ESRCH || ret == -EFAULT)
		return HMEM_PROCESS_STRANGER;
	return ret ? HMEM_PROCESS_HIDDEN : HMEM_PROCESS_PROVEN;
}

static int parse_status(const char *line, struct status *status)
{
	const char *fields[FIELD_START_TIME + 1];
	const char *at = strrchr(line, ')');

	for (int i = FIELD_STATE; i <= FIELD_START_TIME; i++) {
		at = at ? strchr(at + 1, ' ') : NULL;
		if (!at)
			return -EIO;
		fields[i] = at + 1;
	}
	/* A main thread that has left the others running shows as a zombie too. */
	status->ended = (*fields[FIELD_STATE] == 'Z' || *fields[FIELD_STATE] == 'X') &&
			strtol(fields[FIELD_THREADS], NULL, 10) <= 1;
	status->start_time = strtoull(fields[FIELD_START_TIME], NULL, 10);
	return 0;
}

static int read_status(pid_t pid, struct status *status)
{
	const int fd = open_in_proc(pid, "stat");
	char line[1024] = "";
	int ret;

	if (fd < 0)
		return -errno;
	ret = read(fd, line, sizeof(line) - 1) < 0 ? -errno : parse_status(line, status);
	close(fd);
	return ret;
}

static void take_hold(struct hmem_process *process)
{
	struct status status = { 0 };

	process->pidfd = (int)syscall(SYS_pidfd_open, process->pid, 0);
	if (process->pidfd < 0 && proc_is_ours() && !read_status(process->pid, &status))
		process->start_time = status.start_time;
}

void hmem_process_open(struct hmem_process *process, int64_t pid,
		       const struct hmem_kept_proof *proof, bool by_cma)
{
	*process = (struct hmem_process){ .standing = HMEM_PROCESS_STRANGER, .pidfd = -1 };
	if (pid <= 0 || pid > INT32_MAX || !proof->len)
		return;
	process->pid = (pid_t)pid;

	/* In this order: what we hold is then either the process with the proof, or dead. */
	take_hold(process);
	process->standing =
		by_cma ? check_by_cma(process->pid, proof) : check_by_file(process->pid, proof);
	if (process->standing == HMEM_PROCESS_PROVEN && pid == getpid())
		process->standing = HMEM_PROCESS_SELF;
	if (process->standing != HMEM_PROCESS_PROVEN)
		hmem_process_close(process);
}

void hmem_process_close(struct hmem_process *process)
{
	if (process->pidfd >= 0)
		close(process->pidfd);
	process->pidfd = -1;
}

static enum hmem_vital_sign sign_by_pidfd(int pidfd)
{
	struct pollfd ending = { .fd = pidfd, .events = POLLIN };

	if (poll(&ending, 1, 0) < 0 || ending.revents & POLLNVAL)
		return HMEM_SIGN_UNKNOWN;
	return ending.revents ? HMEM_SIGN_DEAD : HMEM_SIGN_ALIVE;
}

static enum hmem_vital_sign sign_by_status(const struct hmem_process *process)
{
	struct status status = { 0 };
	const int ret = read_status(process->pid, &status);

	if (ret)
		return ret == -ENOENT || ret == -ESRCH ? HMEM_SIGN_DEAD : HMEM_SIGN_UNKNOWN;
	return status.ended || status.start_time != process->start_time ? HMEM_SIGN_DEAD :
									  HMEM_SIGN_ALIVE;
}

enum hmem_vital_sign hmem_process_vital_sign(const struct hmem_process *process)
{
	if (process->standing != HMEM_PROCESS_PROVEN)
		return process->standing == HMEM_PROCESS_SELF ? HMEM_SIGN_ALIVE : HMEM_SIGN_UNKNOWN;
	if (process->pidfd >= 0)
		return sign_by_pidfd(process->pidfd);
	return process->start_time ? sign_by_status(process) : HMEM_SIGN_UNKNOWN;
}
