/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A neighbour as a process. The id that it gives may be false, from another namespace, or reused by
 * the time that we need it, so it counts only where the neighbour's proof can be read.
 */
#ifndef HMEM_HOOK_PEER_COPY_PROCESS_H
#define HMEM_HOOK_PEER_COPY_PROCESS_H

#include <sys/types.h>

#include "copier.h"

struct hmem_kept_proof {
	uintptr_t addr;
	size_t len; /* 0 for one that nothing satisfies */
	unsigned char bytes[HMEM_MOST_PROOF_BYTES];
};

enum hmem_standing {
	HMEM_PROCESS_HIDDEN,   /* the kernel will not let us look */
	HMEM_PROCESS_STRANGER, /* the id is not the neighbour's */
	HMEM_PROCESS_PROVEN,
	HMEM_PROCESS_SELF
};

struct hmem_process {
	enum hmem_standing standing;
	pid_t pid;
	int pidfd;	     /* -1 unless it is HMEM_PROCESS_PROVEN and the kernel has them */
	uint64_t start_time; /* tells it from a successor where there is no pidfd; 0 if unknown */
};

/* `proof` may be NULL. */
void hmem_proof_keep(struct hmem_kept_proof *kept, const struct hmem_proof *proof);

/* Makes no process_vm_readv() call unless `by_cma`, since a filter may punish that. */
void hmem_process_open(struct hmem_process *process, int64_t pid,
		       const struct hmem_kept_proof *proof, bool by_cma);
void hmem_process_close(struct hmem_process *process);

enum hmem_vital_sign hmem_process_vital_sign(const struct hmem_process *process);

/*
 * Reads with process_vm_readv(), and the proof with it. Gives a negative errno, which is -EFAULT
 * for unreadable memory and -ESRCH if the process or its proof has gone.
 */
int hmem_process_read(pid_t pid, const struct hmem_kept_proof *proof, uintptr_t from, void *to,
		      size_t len);

#endif
