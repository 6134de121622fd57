/* SPDX-License-Identifier: BSD-2-Clause */
/* One side of a connection: a GPU, an endpoint, and a socket to the other side for control. */
#ifndef HMEM_CLI_LINK_H
#define HMEM_CLI_LINK_H

#include <stdatomic.h>

#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>

#include "cli.h"
#include "domain.h"
#include "hmem/client.h"

#define CLI_MOST_POSTED 65

struct cli_link {
	const struct cli_options *options;
	int socket;
	bool leads;		/* this side prints and decides */
	atomic_ulong heartbeat; /* rises while there is progress */

	struct hmem_gpu *gpu;
	struct fi_info *info;
	struct cli_domain domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	fi_addr_t peer;
	uint64_t next_key;

	struct fi_context2 contexts[CLI_MOST_POSTED];
	size_t posted; /* since the last wait */
	size_t completed;
	size_t bytes_awaited;
	unsigned idle_polls;
};

/* Needs the first three fields set. */
void cli_link_open(struct cli_link *link);
void cli_link_close(struct cli_link *link);

/*
 * At most CLI_MOST_POSTED between waits. A message must fill its receive exactly. With the `peer`
 * option, messages are tagged, and only then are there writes and reads. A write completes on
 * delivery.
 */
void cli_link_send(struct cli_link *link, const void *buf, size_t len, void *desc);
void cli_link_recv(struct cli_link *link, void *buf, size_t len, void *desc);
void cli_link_write(struct cli_link *link, const void *buf, struct fi_rma_iov target);
void cli_link_read(struct cli_link *link, void *buf, struct fi_rma_iov target);
void cli_link_wait(struct cli_link *link);

/* Waits for the other side to get here too, and returns its value. */
uint64_t cli_link_swap(struct cli_link *link, uint64_t value);

/* The same, but returns the leader's value. */
long cli_link_agree(struct cli_link *link, long value);

#endif
