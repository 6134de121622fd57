/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Reading memory that may raise SIGBUS at any moment. A signal handler would fight with the
 * application's, and probing first leaves a gap, so the kernel does the reading and reports EFAULT.
 */
#ifndef HMEM_HOOK_PEER_COPY_GUARD_H
#define HMEM_HOOK_PEER_COPY_GUARD_H

#include <stddef.h>

struct hmem_guard {
	int pipe[2]; /* -1 while process_vm_writev() does the work, in one copy and not two */
};

void hmem_guard_init(struct hmem_guard *guard);
void hmem_guard_cleanup(struct hmem_guard *guard);

/* `len` is below 2 GiB. Returns 0 or a negative errno. */
int hmem_guard_copy(struct hmem_guard *guard, void *to, const void *from, size_t len);

#endif
