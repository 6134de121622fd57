/* SPDX-License-Identifier: BSD-2-Clause */
/* Reading a CQ under its lock. For this folder. */
#ifndef HMEM_HOOK_DATA_CQ_GATE_H
#define HMEM_HOOK_DATA_CQ_GATE_H

#include "data/cq.h"

struct hmem_cq_read {
	void *buf;
	size_t count;
	fi_addr_t *sources; /* NULL for the calls that give none */
};

/* Takes the lock, waking a sleeper who has it. */
void hmem_cq_enter(struct hmem_cq *cq);
void hmem_cq_leave(struct hmem_cq *cq);

ssize_t hmem_cq_read_gated(struct hmem_cq *cq, const struct hmem_cq_read *read);
ssize_t hmem_cq_sread(struct hmem_cq *cq, const struct hmem_cq_read *read, const void *condition,
		      int timeout);
ssize_t hmem_cq_readerr(struct hmem_cq *cq, struct fi_cq_err_entry *error, uint64_t flags);

/* For entries that were taken without the lock just as the engine became gated. */
ssize_t hmem_cq_adopt(struct hmem_cq *cq, const void *entries, size_t count,
		      const struct hmem_cq_read *read);

/* The CQ's idler. */
void hmem_cq_drive_locked(struct hmem_idler *idler);

#endif
