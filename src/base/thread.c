/* SPDX-License-Identifier: BSD-2-Clause */
#include "hmem/thread.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "hmem/util.h"

/* The default is `ulimit -s`, which Fortran jobs raise to more than the kernel will map. */
#define MAX_STACK_BYTES (64 * HMEM_MIB)

enum {
	FORK_TIMEOUT_SECONDS = 2
};

/* Working threads hold this as readers. It prefers the writer, or busy threads would starve it. */
static pthread_rwlock_t work_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static _Thread_local bool holds_work_lock;

/* A thread may be waiting for a lock that another library's fork handler has taken already. */
static void before_fork(void)
{
	struct timespec deadline;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += FORK_TIMEOUT_SECONDS;
	holds_work_lock = !pthread_rwlock_timedwrlock(&work_lock, &deadline);
}

static void after_fork_in_parent(void)
{
	if (holds_work_lock)
		pthread_rwlock_unlock(&work_lock);
}

static void after_fork_in_child(void)
{
	work_lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
}

static void watch_forks(void)
{
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

int hmem_thread_create(pthread_t *thread, void *(*run)(void *arg), void *arg)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_attr_t attr;
	size_t stack_bytes;
	sigset_t all;
	sigset_t before;
	int error;

	pthread_once(&once, watch_forks);
	pthread_attr_init(&attr);
	pthread_attr_getstacksize(&attr, &stack_bytes);
	pthread_attr_setstacksize(&attr, hmem_min(stack_bytes, MAX_STACK_BYTES));
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	error = pthread_create(thread, &attr, run, arg);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_attr_destroy(&attr);
	return error;
}

void hmem_thread_begin_work(void)
{
	pthread_rwlock_rdlock(&work_lock);
}

void hmem_thread_end_work(void)
{
	pthread_rwlock_unlock(&work_lock);
}

/*
 * Once the main thread has exited, /proc/self/exe cannot be read. The folder of tasks has two links
 * of its own, and one for each thread, the main one included.
 */
bool hmem_only_threads_left(size_t count)
{
	struct stat tasks;
	char unused;

	return readlink("/proc/self/exe", &unused, 1) < 0 && errno == ENOENT &&
	       !stat("/proc/self/task", &tasks) && tasks.st_nlink <= 2 + 1 + count;
}
