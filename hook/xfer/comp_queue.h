/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Completions that the hook has taken from the provider, in their order, until the application
 * reads them. The lock of the CQ guards all of it.
 */
#ifndef HMEM_HOOK_XFER_COMP_QUEUE_H
#define HMEM_HOOK_XFER_COMP_QUEUE_H

#include <rdma/fi_eq.h>

#include "hmem/compat.h"
#include "hmem/util.h"

/* One completion, whether a success or an error. */
struct hmem_comp {
	struct fi_cq_tagged_entry entry;
	fi_addr_t source;
	int error; /* If this is not 0, the rest is set. */
	int prov_errno;
	size_t olen;
	void *err_data; /* The completion owns this copy. */
	size_t err_data_size;
};

/* A completion's place in the queue. It does not move, so a copy can refer to it with no lock. */
struct hmem_comp_node {
	struct hmem_comp comp;
	bool has_record;	 /* It belongs to a record, so it may not overtake others. */
	struct hmem_op *copying; /* If set, this record's data has yet to reach the device. */
	bool referenced;	 /* The thread that copies has a reference on that record. */
	int copy_error;
	TAILQ_ENTRY(hmem_comp_node) link;
	STAILQ_ENTRY(hmem_comp_node) copy_link;
};

struct hmem_comp_queue {
	atomic_size_t count; /* The length of `nodes`, which may be read with no lock. */
	TAILQ_HEAD(, hmem_comp_node) nodes;
	TAILQ_HEAD(, hmem_comp_node) spare;
	size_t spare_count;
	SLIST_HEAD(, hmem_comp_block) blocks;
	void *lent_err_data; /* The application may use this until it reads the next error. */
};

/* These set up an empty queue, and free one with all that is in it. */
void hmem_comp_queue_init(struct hmem_comp_queue *queue);
void hmem_comp_queue_destroy(struct hmem_comp_queue *queue);

/* Makes room before entries are read, so that none can be lost for lack of memory. */
int hmem_comp_queue_reserve(struct hmem_comp_queue *queue, size_t count);

/* Does the same for entries that exist already and would be lost, so it waits for memory. */
void hmem_comp_queue_reserve_nofail(struct hmem_comp_queue *queue, size_t count);

/* Appends a completion, for which room has been reserved, and takes over its error data. */
struct hmem_comp_node *hmem_comp_queue_push(struct hmem_comp_queue *queue,
					    const struct hmem_comp *comp);

/* Drops a completion that the application is not to see. */
void hmem_comp_queue_remove(struct hmem_comp_queue *queue, struct hmem_comp_node *node);

/* Converts the provider's error entry, and makes a copy of its error data. */
struct hmem_comp hmem_comp_from_error(const union hmem_cq_err_entry *error);

/*
 * These work like fi_cq_readfrom() and fi_cq_readerr(), on the completions whose data is on the
 * device. Unless `ordered`, that of a host operation may overtake those that are being copied.
 */
ssize_t hmem_comp_queue_read(struct hmem_comp_queue *queue, bool ordered, void *buf,
			     size_t entry_size, size_t count, fi_addr_t *sources);
ssize_t hmem_comp_queue_read_error(struct hmem_comp_queue *queue, bool ordered,
				   struct fi_cq_err_entry *error, uint32_t api_version);

#endif
