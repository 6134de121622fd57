/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The control endpoint. It has a fabric and a domain of its own, so that it shares no tag, key,
 * counter or queue with the application. Only the hook's own buffers are ever posted on it.
 * The caller serializes all calls.
 */
#ifndef HMEM_HOOK_PEER_CONTROL_H
#define HMEM_HOOK_PEER_CONTROL_H

#include <rdma/fi_tagged.h>

#include "hmem/bounce.h"
#include "inner/quirks.h"
#include "peer/wire.h"

/* One entry in the address vector, which all who use that name share. */
struct hmem_control_addr {
	struct hmem_name name;
	fi_addr_t address;
	size_t refs;
	RB_ENTRY(hmem_control_addr) node;
};

struct hmem_control {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	size_t opened; /* The first this many of those five are open. A failed call may set the
			  next. */
	size_t name_len;
	RB_HEAD(hmem_control_addr_tree, hmem_control_addr) addrs;
	size_t addr_count;
	bool keeps_addrs; /* See HMEM_QUIRK_REUSES_STALE_SLOTS. */

	struct hmem_bounce_pool buffers; /* These are for messages and cards. */
	struct hmem_counters counters;	 /* That pool counts here, and nobody looks. */
	struct hmem_mr_ops mr_ops;	 /* Any thread may close an MR through these. */
	pthread_mutex_t mr_lock;	 /* Guards the rest. */
	LIST_HEAD(, hmem_control_mr) mrs;
	uint64_t keys_issued;
};

/* The context of anything that is posted on the control endpoint. */
struct hmem_control_op {
	struct fi_context2 context;
	/* `error` is a positive FI_E* code, or 0. */
	void (*complete)(struct hmem_control_op *op, size_t len, int error);
};

/* Finds what to open beside the application's `info`, or gives -FI_ENODATA if there is nothing. */
int hmem_control_find_info(struct hmem_control *control, const struct fi_info *info,
			   uint32_t api_version, bool with_rma);

/* These ready a zeroed `control`, and free it in the end. */
void hmem_control_init(struct hmem_control *control, struct hmem_quirks quirks);
void hmem_control_destroy(struct hmem_control *control);

/* Opens the endpoint and gives its name. It must be closed after a failure, and can then retry. */
int hmem_control_open(struct hmem_control *control, struct hmem_name *name);
void hmem_control_close(struct hmem_control *control);

/* Ends all that is posted, so that its buffers can be given back before the rest is closed. */
void hmem_control_stop(struct hmem_control *control);

/* Returns the callbacks that a buffer must be registered with, or NULL if it need not be. */
struct hmem_mr_ops *hmem_control_mr_ops(struct hmem_control *control);

/* Gets a buffer from `buffers` that is ready to be posted. */
int hmem_control_get_buffer(struct hmem_control *control, size_t len, struct hmem_bounce **buffer);

/* Returns the key under which cards are read, and lets peers read this one on this endpoint. */
uint64_t hmem_control_card_key(const struct hmem_control *control);
int hmem_control_expose(struct hmem_control *control, const struct hmem_card *card);

/* Takes a reference on the entry for a name, which may have come from the wire. */
int hmem_control_get_addr(struct hmem_control *control, const struct hmem_name *name,
			  struct hmem_control_addr **addr);

/* Drops that reference, and sets `*addr` to NULL, which it may already be. */
void hmem_control_put_addr(struct hmem_control *control, struct hmem_control_addr **addr);

/* Whether entries that cannot be removed have piled up, so that a new endpoint should be opened. */
bool hmem_control_is_crowded(const struct hmem_control *control);

/* Completes a batch of operations, and returns whether there were any. */
bool hmem_control_poll(struct hmem_control *control);

#endif
