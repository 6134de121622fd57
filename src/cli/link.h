/* SPDX-License-Identifier: BSD-2-Clause */
/* One side of a connection: a GPU, an endpoint, and a channel to the partner for control. */
#ifndef HMEM_CLI_LINK_H
#define HMEM_CLI_LINK_H

#include <stdatomic.h>

#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>

#include "channel.h"
#include "domain.h"
#include "hmem/client.h"

#define CLI_MOST_POSTED 65

enum cli_call {
	CLI_CALL_SEND,
	CLI_CALL_INJECT,
	CLI_CALL_RECV,
	CLI_CALL_WRITE, /* It completes on delivery. */
	CLI_CALL_READ
};

struct cli_transfer {
	enum cli_call call;
	size_t count; /* With 1, a message takes the plain form of its call. */
	struct iovec iov[2];
	void *desc[2];
	struct fi_rma_iov target;
};

struct cli_link {
	/* The caller sets these. All but the first four may change while the link is closed. */
	const struct cli_options *options;
	struct cli_channel *channel;
	bool leads; /* This side decides, and starts what goes only one way. */
	bool prints;
	enum cli_style style;
	bool wants_to_block;

	atomic_ulong heartbeat; /* This rises while there is progress. */
	struct hmem_gpu *gpu;
	struct fi_info *info;
	struct cli_domain domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	bool blocks; /* It waits with fi_cq_sread(). */
	char name[CLI_MAX_FRAME];

	/* The caller may change these two between waits. */
	fi_addr_t peer;
	bool tagged;

	struct fi_context2 contexts[CLI_MOST_POSTED];
	struct cli_transfer transfers[CLI_MOST_POSTED]; /* Under FI_ASYNC_IOV these must last. */
	size_t posted;					/* This counts from the last wait. */
	size_t completed;
	size_t bytes_awaited;
	unsigned idle_polls;
};

/* Both sides call these together. A link that has been closed may be opened again. */
void cli_link_open(struct cli_link *link);
void cli_link_close(struct cli_link *link);

/* Returns the address at which this side reaches itself. */
fi_addr_t cli_link_self(const struct cli_link *link);

/* Returns the --max-size, or else `usual` as far as both sides' providers allow. Both call it. */
size_t cli_link_largest(struct cli_link *link, size_t usual);

/* At most CLI_MOST_POSTED may come between two waits. A message must fill its receive exactly. */
void cli_link_post(struct cli_link *link, const struct cli_transfer *transfer);
void cli_link_wait(struct cli_link *link);

/* Waits for the partner to get here too, and returns its value. */
uint64_t cli_link_swap(struct cli_link *link, uint64_t value);

/* Does the same, but returns the leader's value. */
uint64_t cli_link_agree(struct cli_link *link, uint64_t value);

/* Does the same, but returns whether the value is true on both sides. */
bool cli_link_both(struct cli_link *link, bool value);

/* Does the same for a line of text, which is made printable. */
void cli_link_swap_text(struct cli_link *link, const char *ours, char theirs[CLI_MAX_FRAME]);

#endif
