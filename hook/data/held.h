/* SPDX-License-Identifier: BSD-2-Clause */
/* Completions that we have taken from the provider, in order, until the application reads them. */
#ifndef HMEM_HOOK_DATA_HELD_H
#define HMEM_HOOK_DATA_HELD_H

#include <rdma/fi_eq.h>

#include "hmem/compat.h"
#include "hmem/util.h"

struct hmem_comp {
	struct fi_cq_tagged_entry entry;
	fi_addr_t source;
	int error; /* if not 0, the rest is set */
	int prov_errno;
	size_t olen;
	void *err_data; /* owned */
	size_t err_data_size;
};

/* Starts zeroed. Guarded by its CQ's lock, but `count` may be read without. */
struct hmem_comp_queue {
	atomic_size_t count;
	size_t first;
	size_t capacity; /* a power of two */
	struct hmem_comp *ring;
	void *lent_err_data; /* valid for the application until it reads the next error */
};

void hmem_comp_queue_destroy(struct hmem_comp_queue *comps);

/* Makes room before entries are read, so that none can be lost for lack of memory. */
int hmem_comp_queue_reserve(struct hmem_comp_queue *comps, size_t more);

/* The same for entries that exist already, and would be lost: waits until there is memory. */
void hmem_comp_queue_reserve_nofail(struct hmem_comp_queue *comps, size_t more);

void hmem_comp_queue_push(struct hmem_comp_queue *comps, const struct hmem_comp *entry);

/* With its own copy of the error data. */
struct hmem_comp hmem_comp_from_error(const union hmem_cq_err_entry *error);

/* Like fi_cq_readfrom(), with entries of `entry_size` bytes. `sources` may be NULL. */
ssize_t hmem_comp_queue_read(struct hmem_comp_queue *comps, void *buf, size_t entry_size,
			     size_t count, fi_addr_t *sources);

/* Like fi_cq_readerr(). */
ssize_t hmem_comp_queue_read_error(struct hmem_comp_queue *comps, struct fi_cq_err_entry *error,
				   uint32_t api_version);

#endif
