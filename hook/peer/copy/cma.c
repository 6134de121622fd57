/* SPDX-License-Identifier: BSD-2-Clause */
/* Cross-memory attach: the kernel copies from the neighbour, if it would let us trace it. */
#include <errno.h>
#include <unistd.h>

#include "engine.h"

static const char *cma_init(struct hmem_copiers *copiers)
{
	const struct hmem_proof own = { (uintptr_t)&copiers->identity, &copiers->identity,
					sizeof(copiers->identity) };
	struct hmem_kept_proof proof;
	char byte;

	hmem_proof_keep(&proof, &own);
	if (hmem_process_read(getpid(), &proof, own.addr, &byte, 1))
		return "process_vm_readv() is missing or forbidden";
	return NULL;
}

static int cma_meet(struct hmem_neighbour *neighbour)
{
	if (neighbour->process.standing == HMEM_PROCESS_HIDDEN)
		return -EPERM;
	return neighbour->process.standing == HMEM_PROCESS_STRANGER ? -ESRCH : 0;
}

static int cma_copy(struct hmem_neighbour *neighbour, const struct hmem_reading *reading)
{
	const int ret = hmem_process_read(neighbour->process.pid, &neighbour->proof, reading->from,
					  (void *)reading->near->addr, reading->len);

	return ret == -EPERM || ret == -EACCES || ret == -ESRCH ? -FI_ENOSYS : ret;
}

const struct hmem_copier hmem_cma_copier = {
	.init = cma_init,
	.meet = cma_meet,
	.copy = cma_copy,
};
