/* SPDX-License-Identifier: BSD-2-Clause */
/* The endpoints of the process, and driving them. */
#include <sched.h>
#include <unistd.h>

#include "wire.h"

static TAILQ_HEAD(, simnic_ep) endpoints = TAILQ_HEAD_INITIALIZER(endpoints);
static uint64_t polls;
static atomic_bool was_busy;

int simnic_attach(struct simnic_ep *ep)
{
	static uint64_t issued;
	const int ret = simnic_wire_open(&ep->address.node);

	if (ret)
		return ret;
	ep->address.serial = ++issued;
	TAILQ_INSERT_TAIL(&endpoints, ep, link);
	return 0;
}

void simnic_detach(struct simnic_ep *ep)
{
	simnic_ops_release(&ep->tx.held);
	simnic_ops_release(&ep->tx.ready);
	simnic_rx_drop(ep);
	simnic_wire_drop(ep);
	TAILQ_REMOVE(&endpoints, ep, link);
	if (TAILQ_EMPTY(&endpoints))
		simnic_wire_close();
}

struct simnic_ep *simnic_find_ep(const struct simnic_address *address)
{
	struct simnic_ep *ep;

	TAILQ_FOREACH(ep, &endpoints, link)
		if (simnic_same_address(&ep->address, address))
			break;
	return ep;
}

/* One pass settles all traffic within the process, as a local transmit never has to wait. */
static void progress(void)
{
	struct simnic_ep *ep;
	bool moved = false;

	TAILQ_FOREACH(ep, &endpoints, link)
		moved |= simnic_tx_progress(ep);
	moved |= simnic_wire_progress();
	TAILQ_FOREACH(ep, &endpoints, link)
		moved |= simnic_rx_progress(ep);
	atomic_store_explicit(&was_busy, moved, memory_order_relaxed);
}

void simnic_poll(void)
{
	polls++;
	progress();
}

uint64_t simnic_polls(void)
{
	return polls;
}

bool simnic_rest(int64_t deadline)
{
	if (!hmem_time_left(deadline, 1))
		return false;
	if (atomic_load_explicit(&was_busy, memory_order_relaxed))
		sched_yield();
	else
		usleep(50);
	return true;
}

static void *run_thread(void *data)
{
	const struct simnic_domain *domain = data;

	while (!domain->stopping) {
		simnic_lock();
		progress();
		simnic_unlock();
		simnic_rest(INT64_MAX);
	}
	return NULL;
}

int simnic_thread_start(struct simnic_domain *domain)
{
	domain->thread_owner = getpid();
	return -pthread_create(&domain->thread, NULL, run_thread, domain);
}

void simnic_thread_stop(struct simnic_domain *domain)
{
	domain->stopping = true;
	if (domain->thread_owner == getpid())
		pthread_join(domain->thread, NULL);
}
