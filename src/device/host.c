/* SPDX-License-Identifier: BSD-2-Clause */
#include "hmem/host.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel maps nothing this close below the main stack, even if the stack is unlimited. */
#define STACK_REACH (64 * HMEM_MIB)

enum {
	STAT_FIELD_AFTER_NAME = 3,
	STAT_FIELD_START_BRK = 47,
	KERNEL_SIGSET_BYTES = 8
};

uintptr_t hmem_heap_start = UINTPTR_MAX;
HMEM_THREAD_LOCAL struct hmem_stack hmem_thread_stack;

static uintptr_t read_start_brk(void)
{
	FILE *file = fopen("/proc/self/stat", "re");
	const char *field = NULL;
	char line[1024];

	if (!file)
		return 0;
	if (fgets(line, sizeof(line), file))
		field = strrchr(line, ')');
	fclose(file);
	for (int i = STAT_FIELD_AFTER_NAME; field && i <= STAT_FIELD_START_BRK; i++)
		field = strchr(field + 1, ' ');
	return field ? strtoull(field, NULL, 10) : 0;
}

void hmem_host_init(void)
{
	const uintptr_t start = read_start_brk();
	const uintptr_t now = (uintptr_t)sbrk(0);

	/* Under an emulator, /proc describes the emulator's heap and not ours. */
	hmem_heap_start = start && start <= now && now == (uintptr_t)syscall(SYS_brk, 0) &&
					  now - start < 64 * HMEM_GIB ?
				  start :
				  now;
}

void hmem_host_learn_stack(void)
{
	pthread_attr_t attr;
	void *low;
	size_t size;

	hmem_thread_stack = (struct hmem_stack){ .low = 1, .high = 1 };
	if (pthread_getattr_np(pthread_self(), &attr))
		return;
	if (!pthread_attr_getstack(&attr, &low, &size)) {
		hmem_thread_stack.high = (uintptr_t)low + size;
		hmem_thread_stack.low = hmem_thread_stack.high - hmem_min(size, STACK_REACH);
	}
	pthread_attr_destroy(&attr);
}

bool hmem_host_can_read(const void *addr)
{
	const int saved_errno = errno;
	bool readable;

	/* The kernel reads the signal set before it rejects the operation, so nothing changes. */
	readable = syscall(SYS_rt_sigprocmask, -1,
			   hmem_align_down((uintptr_t)addr, KERNEL_SIGSET_BYTES), NULL,
			   KERNEL_SIGSET_BYTES) == 0 ||
		   errno != EFAULT;
	errno = saved_errno;
	return readable;
}
