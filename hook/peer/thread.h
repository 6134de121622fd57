/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Who makes progress. A program that polls makes it itself. The domain's thread takes over when it
 * does not: for a passive target, and for a program that sleeps on a wait object.
 */
#ifndef HMEM_HOOK_PEER_THREAD_H
#define HMEM_HOOK_PEER_THREAD_H

#include "peer/domain.h"

int hmem_peers_start_thread(struct hmem_peer_domain *peers);

/* Under no lock: waits for the thread to end, if there is one. */
void hmem_peers_stop_thread(struct hmem_peer_domain *peers);

/* With or without the lock: finishes what has completed on the application's CQs. */
void hmem_peers_drain_cqs(struct hmem_peer_domain *peers);

/* Lets the provider make progress on the same endpoints, but takes no entry. */
void hmem_peers_drive_endpoints(struct hmem_peer_domain *peers);

/* Call this for each use of a GPU runtime, so that the threads stop before it does at exit. */
void hmem_peers_stop_before_runtime(enum hmem_runtime_id runtime);

#endif
