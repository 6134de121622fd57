/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Recognising the peers that efa reaches through its shm, where device memory moves by IPC. That
 * fails within one process, and between processes that cannot see each other's GPUs.
 */
#ifndef HMEM_HOOK_INNER_LOCAL_PEERS_H
#define HMEM_HOOK_INNER_LOCAL_PEERS_H

#include <stdbool.h>

#include <rdma/fi_domain.h>

/* An efa address begins with the GID of its NIC. */
struct hmem_gid {
	unsigned char bytes[16];
};

/* The NICs of this node. It starts zeroed, and is constant once it has been filled. */
struct hmem_local_peers {
	size_t count;
	struct hmem_gid *gids;
};

/* Lists this node's NICs for a domain that is opened with `info`, unless it will not use shm. */
int hmem_local_peers_find(struct hmem_local_peers *local, const struct fi_info *info,
			  uint32_t api_version);

/* Frees the list that hmem_local_peers_find() made. */
void hmem_local_peers_free(struct hmem_local_peers *local);

/* Returns whether the peer is on this node. `av` may be NULL. */
bool hmem_is_local_peer(const struct hmem_local_peers *local, struct fid_av *av, fi_addr_t peer);

#endif
