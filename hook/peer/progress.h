/* SPDX-License-Identifier: BSD-2-Clause */
/* One round of the protocol's work. */
#ifndef HMEM_HOOK_PEER_PROGRESS_H
#define HMEM_HOOK_PEER_PROGRESS_H

#include "peer/domain.h"

/* Reads the control endpoint and moves each busy connection on. Returns whether it did anything. */
bool hmem_peers_progress(struct hmem_peer_domain *peers);

/* Handles one message from the control endpoint. */
void hmem_peers_deliver(struct hmem_peer_domain *peers, const char *bytes, size_t len);

#endif
