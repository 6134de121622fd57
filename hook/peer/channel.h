/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The hooks' own endpoint, on a fabric and domain of its own, so that it shares no tag, key,
 * counter or queue with the application. Only the hook's own buffers are ever posted on it.
 * The caller serialises all calls.
 */
#ifndef HMEM_HOOK_PEER_CHANNEL_H
#define HMEM_HOOK_PEER_CHANNEL_H

#include <rdma/fi_tagged.h>

#include "peer/wire.h"

struct hmem_channel {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	size_t opened; /* of those five, in that order. A failed call may leave anything in the
			  next. */
	struct hmem_name name;
	struct hmem_progress_cb idler;
};

struct hmem_channel_event {
	void *context;
	size_t len;
	int error; /* a positive FI_E* code, or 0 */
};

/*
 * Opens a channel beside the application's `info`. -FI_ENODATA if the provider lacks what the
 * protocol needs of either. `channel` starts zeroed, and must be closed even after a failure.
 */
int hmem_channel_open(struct hmem_channel *channel, const struct fi_info *info,
		      uint32_t api_version);
void hmem_channel_close(struct hmem_channel *channel);

/* The name may come from the wire. */
int hmem_channel_insert(struct hmem_channel *channel, const struct hmem_name *name,
			fi_addr_t *address);

/* Returns how many events it stored, at most HMEM_CHANNEL_BATCH. */
#define HMEM_CHANNEL_BATCH 32
size_t hmem_channel_poll(struct hmem_channel *channel, struct hmem_channel_event *events);

#endif
