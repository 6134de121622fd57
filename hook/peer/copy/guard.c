/* SPDX-License-Identifier: BSD-2-Clause */
#include "guard.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

void hmem_guard_init(struct hmem_guard *guard)
{
	*guard = (struct hmem_guard){ { -1, -1 } };
}

void hmem_guard_cleanup(struct hmem_guard *guard)
{
	if (guard->pipe[0] >= 0) {
		close(guard->pipe[0]);
		close(guard->pipe[1]);
	}
	hmem_guard_init(guard);
}

/* The source must be the local side: the kernel pins the other, and cannot pin a driver's pages. */
static int write_to_self(void *to, const void *from, size_t len)
{
	const struct iovec source = { (void *)from, len };
	const struct iovec target = { to, len };
	const ssize_t written = process_vm_writev(getpid(), &source, 1, &target, 1, 0);

	if (written < 0)
		return -errno;
	return (size_t)written == len ? 0 : -EFAULT;
}

static int pass_through_pipe(struct hmem_guard *guard, char *to, const char *from, size_t len)
{
	if (guard->pipe[0] < 0 && pipe2(guard->pipe, O_CLOEXEC | O_NONBLOCK))
		return -errno;
	for (size_t done = 0; done < len;) {
		const ssize_t part = write(guard->pipe[1], from + done, len - done);

		if (part <= 0 || read(guard->pipe[0], to + done, (size_t)part) != part) {
			/* What is left in the pipe must not reach the next copy. */
			hmem_guard_cleanup(guard);
			return -EFAULT;
		}
		done += (size_t)part;
	}
	return 0;
}

int hmem_guard_copy(struct hmem_guard *guard, void *to, const void *from, size_t len)
{
	const int ret = guard->pipe[0] < 0 ? write_to_self(to, from, len) : -ENOSYS;

	return ret && ret != -EFAULT ? pass_through_pipe(guard, to, from, len) : ret;
}
