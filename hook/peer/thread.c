/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Who takes the turns. A program that polls takes them itself. The agent's thread takes over when
 * it does not: for a passive target, and for a program that sleeps on a wait object.
 */
#include <stdlib.h>

#include "hmem/log.h"
#include "hmem/thread.h"
#include "peer/link.h"
#include "peer/peer.h"
#include "xfer/ep.h"

enum {
	READS_PER_COLD_TURN = 8,
	READS_OF_A_POLLER = 16, /* between two looks of the thread */
	SHORTEST_NAP_US = 20,
	LONGEST_NAP_US = 1000,
	EXIT_PATIENCE_MS = 500,
	LAST_THREAD_CHECK_MS = 500
};

static pthread_mutex_t running_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, hmem_peer_domain) running;

void hmem_agent_enter(struct hmem_peer_domain *agent)
{
	if (!pthread_mutex_trylock(&agent->lock))
		return;
	agent->waiters++;
	pthread_mutex_lock(&agent->lock);
	agent->waiters--;
}

void hmem_agent_leave(struct hmem_peer_domain *agent)
{
	pthread_mutex_unlock(&agent->lock);
}

static bool try_to_enter(struct hmem_peer_domain *agent)
{
	return !agent->waiters && !pthread_mutex_trylock(&agent->lock);
}

void hmem_peer_drive(struct hmem_peer_domain *agent)
{
	const unsigned reads = atomic_load_explicit(&agent->reads, memory_order_relaxed) + 1;

	atomic_store_explicit(&agent->reads, reads, memory_order_relaxed);
	if ((agent->hot || reads % READS_PER_COLD_TURN == 0) && try_to_enter(agent)) {
		hmem_agent_turn(agent);
		hmem_agent_leave(agent);
	}
}

void hmem_agent_tend(struct hmem_peer_domain *agent)
{
	const struct hmem_peer_ep *member;

	if (pthread_mutex_trylock(&agent->tending))
		return;
	LIST_FOREACH(member, &agent->tended, tended_link) {
		struct hmem_cq *tx = hmem_ep_cq(member->ep->core, HMEM_TX);
		struct hmem_cq *rx = hmem_ep_cq(member->ep->core, HMEM_RX);

		if (rx && !rx->off_limits)
			hmem_cq_try_drain(rx);
		if (tx && tx != rx && !tx->off_limits)
			hmem_cq_try_drain(tx);
	}
	pthread_mutex_unlock(&agent->tending);
}

void hmem_peer_settle(struct hmem_peer_domain *agent)
{
	pthread_mutex_lock(&agent->tending);
	pthread_mutex_unlock(&agent->tending);
}

/* Returns how long to sleep next. */
static unsigned stand_in(struct hmem_peer_domain *agent, unsigned last_nap)
{
	bool worked;
	bool moving;

	if (!try_to_enter(agent))
		return LONGEST_NAP_US;
	worked = hmem_agent_turn(agent);
	moving = agent->active_offers.all > agent->active_offers.stalled ||
		 agent->active_pulls.all > agent->active_pulls.stalled;
	hmem_agent_leave(agent);
	if (worked)
		return 0;

	/* Peers read our card, and send their tickets, through the application's endpoints. */
	hmem_agent_tend(agent);
	if (moving && agent->hot)
		return SHORTEST_NAP_US;
	return (unsigned)hmem_min(last_nap + last_nap / 2 + SHORTEST_NAP_US, LONGEST_NAP_US);
}

/* A process whose main thread has called pthread_exit() ends with its last thread. */
static void stop_if_nobody_else_is_left(void)
{
	struct hmem_peer_domain *agent;
	size_t ours = 0;

	if (pthread_mutex_trylock(&running_lock))
		return;
	LIST_FOREACH(agent, &running, running_link)
		ours += agent->thread_owner == getpid();
	if (hmem_only_threads_left(ours))
		LIST_FOREACH(agent, &running, running_link)
			agent->stopping = true;
	pthread_mutex_unlock(&running_lock);
}

static void *run(void *data)
{
	struct hmem_peer_domain *agent = data;
	int64_t next_check = hmem_deadline(LAST_THREAD_CHECK_MS);
	unsigned last_reads = 0;
	unsigned nap = LONGEST_NAP_US;

	while (!agent->stopping) {
		unsigned reads;

		if (nap)
			usleep(nap);
		hmem_thread_begin_work();
		reads = agent->reads;
		if (reads - last_reads < READS_OF_A_POLLER) {
			nap = stand_in(agent, nap);
		} else {
			/* It may not be reading the CQs of every endpoint. */
			hmem_agent_tend(agent);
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

/* So that a peer's last operation can complete. The application may yet use the domain. */
static void say_last_words(struct hmem_peer_domain *agent, int64_t deadline)
{
	bool waiting = true;

	while (waiting && hmem_time_left(deadline, 1) && !pthread_mutex_trylock(&agent->lock)) {
		const struct hmem_link *link;

		waiting = false;
		TAILQ_FOREACH(link, &agent->busy_links, busy_link)
			waiting |= !TAILQ_EMPTY(&link->outbox);
		if (waiting)
			hmem_agent_turn(agent);
		hmem_agent_leave(agent);
	}
}

/* Before the providers shut down, and may run again. exit() may have been called under a lock. */
static void stop_at_exit(void)
{
	const int64_t deadline = hmem_deadline(EXIT_PATIENCE_MS);
	struct hmem_peer_domain *agent;

	if (pthread_mutex_trylock(&running_lock))
		return;
	LIST_FOREACH(agent, &running, running_link)
		agent->stopping = true;
	LIST_FOREACH(agent, &running, running_link) {
		while (agent->thread_owner == getpid() && hmem_time_left(deadline, 1)) {
			if (pthread_tryjoin_np(agent->thread, NULL)) {
				usleep(LONGEST_NAP_US);
				continue;
			}
			agent->thread_owner = 0;
			say_last_words(agent, deadline);
		}
	}
	pthread_mutex_unlock(&running_lock);
}

/* Exit handlers run last first, and a runtime registers its own when it is initialised. */
void hmem_agents_precede_at_exit(enum hmem_runtime_id runtime)
{
	static atomic_bool registered[HMEM_RUNTIME_COUNT];

	if (!registered[runtime] && !atomic_exchange(&registered[runtime], true))
		registered[runtime] = !atexit(stop_at_exit);
}

int hmem_agent_start_thread(struct hmem_peer_domain *agent)
{
	static bool stops_at_exit;
	const int error = hmem_thread_create(&agent->thread, run, agent);

	if (error)
		return HMEM_REFUSE(FI_ENOMEM, "cannot start a thread: %s", fi_strerror(error));
	pthread_setname_np(agent->thread, "hmem-hook-peer");
	pthread_mutex_lock(&running_lock);
	agent->thread_owner = getpid();
	LIST_INSERT_HEAD(&running, agent, running_link);
	if (!stops_at_exit)
		stops_at_exit = !atexit(stop_at_exit);
	pthread_mutex_unlock(&running_lock);
	return 0;
}

void hmem_agent_stop_thread(struct hmem_peer_domain *agent)
{
	pthread_mutex_lock(&running_lock);
	if (agent->running_link.le_prev)
		LIST_REMOVE(agent, running_link);
	pthread_mutex_unlock(&running_lock);
	agent->stopping = true;
	if (agent->thread_owner == getpid())
		pthread_join(agent->thread, NULL);
}
