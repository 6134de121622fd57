/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/thread.h"

#include <stdlib.h>

#include "hmem/host.h"
#include "hmem/log.h"
#include "hmem/thread.h"
#include "peer/conn.h"
#include "peer/peer.h"
#include "peer/progress.h"

enum {
	READS_PER_COLD_POLL = 8,
	READS_OF_A_POLLER = 16, /* These come between two looks of the thread. */
	SHORTEST_NAP_US = 20,
	LONGEST_NAP_US = 1000,
	EXIT_PATIENCE_MS = 500,
	LAST_THREAD_CHECK_MS = 500
};

static pthread_mutex_t running_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, hmem_peer_domain) running;

void hmem_peers_lock(struct hmem_peer_domain *peers)
{
	if (!pthread_mutex_trylock(&peers->lock))
		return;
	peers->waiters++;
	pthread_mutex_lock(&peers->lock);
	peers->waiters--;
}

void hmem_peers_unlock(struct hmem_peer_domain *peers)
{
	pthread_mutex_unlock(&peers->lock);
}

static bool try_to_lock(struct hmem_peer_domain *peers)
{
	return !peers->waiters && !pthread_mutex_trylock(&peers->lock);
}

static bool is_new_tick(struct hmem_peer_domain *peers)
{
	const int64_t now = hmem_coarse_ms();

	return peers->polled_at != now && atomic_exchange(&peers->polled_at, now) != now;
}

/* Until there is a connection, only a HELLO can come, and one look in each tick is enough. */
void hmem_peer_progress(struct hmem_peer_domain *peers)
{
	const unsigned reads = atomic_load_explicit(&peers->reads, memory_order_relaxed) + 1;

	if (!peers->has_control && hmem_no_runtime())
		return;
	atomic_store_explicit(&peers->reads, reads, memory_order_relaxed);
	if (!peers->hot && !(peers->has_connected && reads % READS_PER_COLD_POLL == 0)) {
		if (!is_new_tick(peers))
			return;
		hmem_peers_notice_gpu(peers);
	}
	if (try_to_lock(peers)) {
		hmem_peers_progress(peers);
		hmem_peers_unlock(peers);
	}
}

static void visit_cqs(struct hmem_peer_domain *peers, void (*visit)(struct hmem_cq *cq))
{
	const struct hmem_peer_ep *endpoint;

	if (pthread_mutex_trylock(&peers->drain_lock))
		return;
	LIST_FOREACH(endpoint, &peers->enabled_eps, enabled_link) {
		struct hmem_cq *tx = hmem_ep_cq(endpoint->ep->core, HMEM_TX);
		struct hmem_cq *rx = hmem_ep_cq(endpoint->ep->core, HMEM_RX);

		if (rx && !rx->off_limits)
			visit(rx);
		if (tx && tx != rx && !tx->off_limits)
			visit(tx);
	}
	pthread_mutex_unlock(&peers->drain_lock);
}

void hmem_peers_drain_cqs(struct hmem_peer_domain *peers)
{
	visit_cqs(peers, hmem_cq_try_drain);
}

static void drive(struct hmem_cq *cq)
{
	cq->progress.run(&cq->progress);
}

void hmem_peers_drive_endpoints(struct hmem_peer_domain *peers)
{
	visit_cqs(peers, drive);
}

void hmem_peer_sync(struct hmem_peer_domain *peers)
{
	pthread_mutex_lock(&peers->drain_lock);
	pthread_mutex_unlock(&peers->drain_lock);
}

/*
 * Driving the application's endpoints makes the provider buffer all that arrives, which takes away
 * its back-pressure. So the thread does that only while a peer may be waiting for it: to read the
 * card, to deliver a notification, or to match an envelope.
 */
static void drain_for_peers(struct hmem_peer_domain *peers)
{
	const bool awaits_first_sender = peers->discovery == HMEM_BY_READ && !peers->has_connected;

	if (peers->region_count ||
	    (peers->domain->op_table.rndv_recvs && (peers->unmatched || awaits_first_sender)))
		hmem_peers_drain_cqs(peers);
}

/* Returns how long to sleep next. */
static unsigned stand_in(struct hmem_peer_domain *peers, unsigned last_nap)
{
	bool worked;
	bool moving;

	if (!try_to_lock(peers))
		return LONGEST_NAP_US;
	worked = hmem_peers_progress(peers);
	moving = peers->active_outbound.all > peers->active_outbound.stalled ||
		 peers->active_inbound.all > peers->active_inbound.stalled;
	hmem_peers_unlock(peers);
	if (worked)
		return 0;
	drain_for_peers(peers);
	if (moving && peers->hot)
		return SHORTEST_NAP_US;
	return (unsigned)hmem_min(last_nap + last_nap / 2 + SHORTEST_NAP_US, LONGEST_NAP_US);
}

/* A process whose main thread has called pthread_exit() ends with its last thread. */
static void stop_if_nobody_else_is_left(void)
{
	struct hmem_peer_domain *peers;
	size_t ours = 0;

	if (pthread_mutex_trylock(&running_lock))
		return;
	LIST_FOREACH(peers, &running, running_link)
		ours += peers->thread_owner == getpid();
	if (hmem_only_threads_left(ours))
		LIST_FOREACH(peers, &running, running_link)
			peers->stopping = true;
	pthread_mutex_unlock(&running_lock);
}

static void *run(void *data)
{
	struct hmem_peer_domain *peers = data;
	int64_t next_check = hmem_deadline(LAST_THREAD_CHECK_MS);
	unsigned last_reads = 0;
	unsigned nap = LONGEST_NAP_US;

	while (!peers->stopping) {
		unsigned reads;

		if (nap)
			usleep(nap);
		hmem_thread_begin_work();
		reads = peers->reads;
		if (reads - last_reads < READS_OF_A_POLLER) {
			nap = stand_in(peers, nap);
		} else {
			/* It may not be reading the CQs of every endpoint. */
			drain_for_peers(peers);
			nap = LONGEST_NAP_US;
		}
		last_reads = reads;
		if (!hmem_time_left(next_check, 1)) {
			next_check = hmem_deadline(LAST_THREAD_CHECK_MS);
			stop_if_nobody_else_is_left();
		}
		hmem_thread_end_work();
	}
	return NULL;
}

/* This lets a peer's last operation complete. The application may yet use the domain. */
static void say_last_words(struct hmem_peer_domain *peers, int64_t deadline)
{
	bool waiting = true;

	while (waiting && hmem_time_left(deadline, 1) && !pthread_mutex_trylock(&peers->lock)) {
		const struct hmem_conn *conn;

		waiting = false;
		TAILQ_FOREACH(conn, &peers->busy_conns, busy_link)
			waiting |= !TAILQ_EMPTY(&conn->outbox);
		if (waiting)
			hmem_peers_progress(peers);
		hmem_peers_unlock(peers);
	}
}

/* This runs before the providers shut down, perhaps twice, and perhaps under one of the locks. */
static void stop_at_exit(void)
{
	const int64_t deadline = hmem_deadline(EXIT_PATIENCE_MS);
	struct hmem_peer_domain *peers;

	if (pthread_mutex_trylock(&running_lock))
		return;
	LIST_FOREACH(peers, &running, running_link)
		peers->stopping = true;
	LIST_FOREACH(peers, &running, running_link) {
		while (peers->thread_owner == getpid() && hmem_time_left(deadline, 1)) {
			if (pthread_tryjoin_np(peers->thread, NULL)) {
				usleep(LONGEST_NAP_US);
				continue;
			}
			peers->thread_owner = 0;
			say_last_words(peers, deadline);
		}
	}
	pthread_mutex_unlock(&running_lock);
}

/* Exit handlers run last first, and a runtime registers its own when it is initialised. */
void hmem_peers_stop_before_runtime(enum hmem_runtime_id runtime)
{
	static atomic_bool registered[HMEM_RUNTIME_COUNT];

	if (!registered[runtime] && !atomic_exchange(&registered[runtime], true))
		registered[runtime] = !atexit(stop_at_exit);
}

int hmem_peers_start_thread(struct hmem_peer_domain *peers)
{
	static bool stops_at_exit;
	const int error = hmem_thread_create(&peers->thread, run, peers);

	if (error)
		return HMEM_REFUSE(FI_ENOMEM, "cannot start a thread: %s", fi_strerror(error));
	pthread_setname_np(peers->thread, "hmem-hook-peer");
	pthread_mutex_lock(&running_lock);
	peers->thread_owner = getpid();
	LIST_INSERT_HEAD(&running, peers, running_link);
	if (!stops_at_exit)
		stops_at_exit = !atexit(stop_at_exit);
	pthread_mutex_unlock(&running_lock);
	return 0;
}

void hmem_peers_stop_thread(struct hmem_peer_domain *peers)
{
	pthread_mutex_lock(&running_lock);
	if (peers->running_link.le_prev)
		LIST_REMOVE(peers, running_link);
	pthread_mutex_unlock(&running_lock);
	peers->stopping = true;
	if (peers->thread_owner == getpid())
		pthread_join(peers->thread, NULL);
}
