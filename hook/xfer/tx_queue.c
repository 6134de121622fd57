/* SPDX-License-Identifier: BSD-2-Clause */
#include "xfer/tx_queue.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hmem/thread.h"
#include "xfer/chain.h"
#include "xfer/cntr.h"
#include "xfer/cq.h"

enum {
	RETRIES_PER_POLL = 16,
	MIN_THREAD_SLEEP_US = 500,
	MAX_THREAD_SLEEP_US = 8000,
	EXIT_TIMEOUT_MS = 500
};

/*
 * With no thread to retry it, a shorter message is not queued. It costs little to copy again, and
 * providers send it during the post, so a program may not poll afterwards.
 */
#define MIN_POLLED_BYTES (64 * HMEM_KIB)

static atomic_bool exiting;
static atomic_uint threads_retrying;

static struct hmem_tx_queue *queue_of(const struct hmem_ep_core *core)
{
	return &core->domain->tx_queue;
}

void hmem_tx_queue_init(struct hmem_tx_queue *queue)
{
	*queue = (struct hmem_tx_queue){ .lock = PTHREAD_MUTEX_INITIALIZER };
	TAILQ_INIT(&queue->all);
}

void hmem_tx_queue_destroy(struct hmem_tx_queue *queue)
{
	/* The thread ends by itself, as it has nothing left to do. A forked child has no thread. */
	pthread_mutex_lock(&queue->lock);
	while (queue->thread_owner == getpid()) {
		pthread_mutex_unlock(&queue->lock);
		usleep(MIN_THREAD_SLEEP_US);
		pthread_mutex_lock(&queue->lock);
	}
	pthread_mutex_unlock(&queue->lock);
}

static void count_chained(struct hmem_queued_tx *tx, int change)
{
	if (tx->state != HMEM_QUEUED_CHAINED)
		return;
	queue_of(tx->core)->chained += (size_t)change;
	tx->core->chained += (unsigned)change;
}

static void count_waiting(struct hmem_queued_tx *tx, int change)
{
	queue_of(tx->core)->waiting += (size_t)change;
	tx->core->slow_path_reasons += (unsigned)change;
}

/* Whether the transmit is next to go to the provider, or would be if none were ahead of it. */
static bool is_due(const struct hmem_queued_tx *tx)
{
	return tx->state != HMEM_QUEUED_CHAINED && tx->state != HMEM_QUEUED_POSTED;
}

/* Returns the oldest transmit that is due for this peer, if there is one. Needs the lock. */
static struct hmem_queued_tx *find_ahead(const struct hmem_ep_core *core, fi_addr_t addr)
{
	struct hmem_queued_tx *oldest = NULL;
	struct hmem_queued_tx *tx;

	TAILQ_FOREACH(tx, &queue_of(core)->all, link)
		if (tx->core == core && is_due(tx) &&
		    (tx->xfer.addr == addr || core->attr.connected) &&
		    (!oldest || tx->sequence < oldest->sequence))
			oldest = tx;
	return oldest;
}

/* Lets the next transmit to the same peer have its turn. Needs the lock. */
static void stop_waiting(struct hmem_queued_tx *tx)
{
	struct hmem_queued_tx *next;

	count_chained(tx, -1);
	count_waiting(tx, -1);
	tx->state = HMEM_QUEUED_POSTED;
	next = find_ahead(tx->core, tx->xfer.addr);
	if (next)
		next->blocked = false;
}

static void count_chunked(struct hmem_queued_tx *tx, int change)
{
	struct hmem_cntr *cntr = tx->core->counters[tx->xfer.kind].cntr;

	if (!tx->chunked)
		return;
	queue_of(tx->core)->chunked += (size_t)change;
	if (cntr)
		cntr->chunked_operations += (unsigned)change;
}

struct hmem_queued_tx *hmem_queued_tx_create(struct hmem_ep_core *core,
					     const struct hmem_xfer *xfer,
					     enum hmem_queued_state state)
{
	const size_t targets = xfer->family & (FI_RMA | FI_ATOMIC) ? xfer->rma_iov_count : 0;
	struct hmem_queued_tx *tx = calloc(1, sizeof(*tx) + targets * sizeof(tx->rma_iov[0]));
	struct hmem_tx_queue *queue = queue_of(core);

	if (!tx)
		return NULL;
	tx->core = core;
	tx->chunked = state == HMEM_QUEUED_CHUNKING;
	tx->xfer = *xfer;
	tx->list = *xfer->lists;
	tx->xfer.lists = &tx->list;
	if (targets)
		tx->xfer.rma_iov =
			memcpy(tx->rma_iov, xfer->rma_iov, targets * sizeof(*tx->rma_iov));
	tx->state = state;
	tx->busy = true;
	tx->result.source = FI_ADDR_NOTAVAIL;
	tx->result.entry.op_context = xfer->context;
	tx->result.entry.flags = xfer->family | (xfer->kind == HMEM_SEND ? FI_SEND :
						 xfer->kind == HMEM_READ ? FI_READ :
									   FI_WRITE);
	count_chunked(tx, 1);

	pthread_mutex_lock(&queue->lock);
	tx->sequence = queue->next_sequence++;
	TAILQ_INSERT_TAIL(&queue->all, tx, link);
	count_chained(tx, 1);
	count_waiting(tx, 1);
	pthread_mutex_unlock(&queue->lock);
	return tx;
}

void hmem_queued_tx_destroy(struct hmem_queued_tx *tx)
{
	struct hmem_tx_queue *queue = queue_of(tx->core);

	HMEM_ASSERT(tx->busy);
	count_chunked(tx, -1);
	pthread_mutex_lock(&queue->lock);
	if (tx->state != HMEM_QUEUED_POSTED)
		stop_waiting(tx);
	TAILQ_REMOVE(&queue->all, tx, link);
	pthread_mutex_unlock(&queue->lock);
	free(tx);
}

ssize_t hmem_queued_tx_call(struct hmem_queued_tx *tx, struct hmem_xfer *xfer)
{
	/* The call may have been made on an alias, which can close first. */
	struct hmem_ep *ep = hmem_ep_of_core(tx->core);

	HMEM_ASSERT(tx->busy && !hmem_cq_locks_held);
	if (xfer->flags != hmem_implied_flags(ep, xfer->kind, xfer->form))
		xfer->form = HMEM_FORM_MSG;
	return xfer->call(ep->object.inner.ep, xfer);
}

void hmem_queued_tx_fail(struct hmem_queued_tx *tx, int error)
{
	if (error)
		atomic_compare_exchange_strong(&tx->error, &(int){ 0 }, error);
}

bool hmem_queued_tx_conclude(struct hmem_queued_tx *tx)
{
	struct hmem_cntr *cntr = tx->core->counters[tx->xfer.kind].cntr;

	tx->result.error = tx->error;
	if (tx->error) {
		tx->result.entry.len = 0;
		if (cntr && !tx->error_counted)
			fi_cntr_adderr(cntr->object.inner.cntr, 1);
		return true;
	}
	/* A transmit in one piece has a record, which completes like any other. */
	if (!tx->chunked)
		return false;
	/* The count of each chunk was hidden as it came, and now one is shown. */
	if (cntr)
		cntr->adjust.hidden--;
	return !tx->core->dirs[HMEM_TX].selective || tx->xfer.flags & FI_COMPLETION;
}

static bool is_over(const struct hmem_queued_tx *tx)
{
	return tx->state == HMEM_QUEUED_POSTED && !tx->in_flight;
}

bool hmem_queued_tx_count_chunk(struct hmem_queued_tx *tx, int change)
{
	struct hmem_tx_queue *queue = queue_of(tx->core);
	bool ended;

	pthread_mutex_lock(&queue->lock);
	tx->in_flight += (unsigned)change;
	ended = !tx->busy && is_over(tx);
	if (ended)
		tx->busy = true;
	pthread_mutex_unlock(&queue->lock);
	return ended;
}

void hmem_queued_tx_release(struct hmem_queued_tx *tx, bool all_posted)
{
	struct hmem_tx_queue *queue = queue_of(tx->core);
	bool over;

	pthread_mutex_lock(&queue->lock);
	if (all_posted)
		stop_waiting(tx);
	over = tx->busy = is_over(tx);
	pthread_mutex_unlock(&queue->lock);
	if (!over)
		return;
	if (hmem_queued_tx_conclude(tx))
		hmem_cq_report(tx->core->dirs[HMEM_TX].cq, &tx->result);
	hmem_queued_tx_destroy(tx);
}

static void advance(struct hmem_queued_tx *tx, bool may_copy)
{
	hmem_queued_tx_release(tx, tx->post(tx, may_copy));
}

/* Makes the transmit busy, if it is next and no other thread has it. Needs the lock. */
static bool claim(struct hmem_queued_tx *tx)
{
	if (tx->busy || tx->blocked || tx->core->closing || !is_due(tx))
		return false;
	tx->busy = true;
	return true;
}

/* Claims the transmit whose turn it is, and moves it behind the others. */
static struct hmem_queued_tx *claim_next(struct hmem_tx_queue *queue, bool may_copy)
{
	struct hmem_queued_tx *tx;

	pthread_mutex_lock(&queue->lock);
	TAILQ_FOREACH(tx, &queue->all, link)
		if ((may_copy || !tx->accepted) && claim(tx))
			break;
	if (tx) {
		TAILQ_REMOVE(&queue->all, tx, link);
		TAILQ_INSERT_TAIL(&queue->all, tx, link);
	}
	pthread_mutex_unlock(&queue->lock);
	return tx;
}

/* Advances up to `count` transmits. At most one of them stages more chunks. */
static void advance_some(struct hmem_tx_queue *queue, size_t count, bool may_copy)
{
	struct hmem_queued_tx *tx;

	for (; count && (tx = claim_next(queue, may_copy)); count--) {
		const bool chunked = tx->chunked;

		advance(tx, may_copy);
		may_copy &= !chunked;
	}
}

void hmem_tx_queue_progress(struct hmem_tx_queue *queue)
{
	hmem_chain_end(queue);
	advance_some(queue, hmem_min(queue->waiting, RETRIES_PER_POLL), true);
}

bool hmem_tx_queue_holds_up(struct hmem_ep_core *core, fi_addr_t addr)
{
	struct hmem_tx_queue *queue = queue_of(core);
	bool found;

	if (!queue->waiting)
		return false;
	pthread_mutex_lock(&queue->lock);
	found = find_ahead(core, addr) != NULL;
	pthread_mutex_unlock(&queue->lock);
	return found;
}

void hmem_tx_queue_add_hold(struct hmem_ep_core *core, struct hmem_tx_hold *hold)
{
	pthread_mutex_lock(&queue_of(core)->lock);
	LIST_INSERT_HEAD(&core->holds, hold, link);
	core->slow_path_reasons++;
	pthread_mutex_unlock(&queue_of(core)->lock);
}

void hmem_tx_queue_remove_hold(struct hmem_ep_core *core, struct hmem_tx_hold *hold)
{
	pthread_mutex_lock(&queue_of(core)->lock);
	LIST_REMOVE(hold, link);
	core->slow_path_reasons--;
	pthread_mutex_unlock(&queue_of(core)->lock);
}

static bool is_held(struct hmem_ep_core *core, fi_addr_t addr)
{
	const struct hmem_tx_hold *hold;

	if (!core->domain->peer)
		return false;
	pthread_mutex_lock(&queue_of(core)->lock);
	LIST_FOREACH(hold, &core->holds, link)
		if (addr == FI_ADDR_UNSPEC || !((hold->addr ^ addr) & HMEM_ADDRESS_BITS))
			break;
	if (hold)
		hmem_set_flag(hold->contested);
	pthread_mutex_unlock(&queue_of(core)->lock);
	return hold != NULL;
}

int hmem_tx_queue_admit(struct hmem_ep_core *core, fi_addr_t addr)
{
	struct hmem_tx_queue *queue = queue_of(core);
	struct hmem_queued_tx *tx;
	bool claimed;

	if (is_held(core, addr)) {
		hmem_cq_try_drain(core->dirs[HMEM_TX].cq);
		if (is_held(core, addr))
			return -FI_EAGAIN;
	}
	if (!queue->waiting)
		return 0;
	pthread_mutex_lock(&queue->lock);
	tx = find_ahead(core, addr);
	claimed = tx && claim(tx);
	pthread_mutex_unlock(&queue->lock);
	if (claimed)
		advance(tx, true);
	return tx && hmem_tx_queue_holds_up(core, addr) ? -FI_EAGAIN : 0;
}

static bool post_refused(struct hmem_queued_tx *tx, bool may_copy)
{
	const ssize_t ret = tx->error ? -tx->error : hmem_queued_tx_call(tx, &tx->xfer);

	if (ret == -FI_EAGAIN)
		return false;
	if (ret) {
		hmem_queued_tx_fail(tx, (int)-ret);
		hmem_op_abort(tx->ready[0], (struct fi_hook_hmem_traffic){ 0 });
	}
	return true;
}

static bool has_refused(const struct hmem_tx_queue *queue)
{
	const struct hmem_queued_tx *tx;

	TAILQ_FOREACH(tx, &queue->all, link)
		if (!tx->accepted && tx->state != HMEM_QUEUED_CHAINED)
			return true;
	return false;
}

/*
 * After a post that succeeds, the application may never call again, so a thread makes the retries.
 * It does nothing else, and lives only while there is something to retry.
 */
static void *run_thread(void *data)
{
	struct hmem_tx_queue *queue = data;
	bool running = true;

	pthread_detach(pthread_self());
	for (size_t sleep = MIN_THREAD_SLEEP_US; running;
	     sleep = hmem_min(2 * sleep, MAX_THREAD_SLEEP_US)) {
		usleep((useconds_t)sleep);
		hmem_thread_begin_work();
		threads_retrying++;
		if (!exiting)
			advance_some(queue, queue->waiting, false);
		threads_retrying--;
		pthread_mutex_lock(&queue->lock);
		running = !exiting && has_refused(queue);
		if (!running)
			queue->thread_owner = 0;
		pthread_mutex_unlock(&queue->lock);
		hmem_thread_end_work();
	}
	return NULL;
}

/* libfabric's destructor closes the providers, so no thread may be inside one by then. */
static void stop_threads(void)
{
	const int64_t deadline = hmem_deadline(EXIT_TIMEOUT_MS);

	exiting = true;
	while (threads_retrying && hmem_time_left(deadline, 1))
		sched_yield();
}

static void stop_threads_at_exit(void)
{
	atexit(stop_threads);
}

bool hmem_tx_queue_start_thread(struct hmem_ep_core *core)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct hmem_tx_queue *queue = queue_of(core);
	pthread_t thread;
	bool running;

	if (core->domain->threading != FI_THREAD_SAFE)
		return true;
	pthread_once(&once, stop_threads_at_exit);
	pthread_mutex_lock(&queue->lock);
	if (!queue->thread_owner && !hmem_thread_create(&thread, run_thread, queue))
		queue->thread_owner = getpid();
	running = queue->thread_owner != 0;
	pthread_mutex_unlock(&queue->lock);
	return running;
}

bool hmem_tx_queue_will_retry(const struct hmem_ep_core *core, enum hmem_kind kind, size_t bytes,
			      bool unsignalled)
{
	const struct hmem_domain *domain = core->domain;

	if (domain->threading == FI_THREAD_SAFE)
		return !exiting;
	/* With no thread, the retries rely on the application's polling for the completion. */
	return domain->threading == FI_THREAD_DOMAIN && domain->manual_progress &&
	       bytes >= MIN_POLLED_BYTES && (!unsignalled || core->counters[kind].cntr);
}

int hmem_tx_queue_add(struct hmem_ep_core *core, const struct hmem_xfer *xfer, struct hmem_op *op,
		      enum hmem_queued_state state)
{
	struct hmem_queued_tx *tx = hmem_queued_tx_create(core, xfer, state);

	if (!tx)
		return -FI_EAGAIN;
	if (state == HMEM_QUEUED_REFUSED && !hmem_tx_queue_start_thread(core)) {
		hmem_queued_tx_destroy(tx);
		return -FI_EAGAIN;
	}
	tx->post = post_refused;
	tx->ready[0] = op;
	tx->result.entry.op_context = op->context;
	hmem_queued_tx_release(tx, false);
	return 0;
}

size_t hmem_tx_queue_claim_chain(struct hmem_tx_queue *queue, struct hmem_queued_tx **chain,
				 size_t max)
{
	struct hmem_queued_tx *tx;
	size_t count = 0;

	pthread_mutex_lock(&queue->lock);
	TAILQ_FOREACH(tx, &queue->all, link) {
		if (count == max || tx->state != HMEM_QUEUED_CHAINED || tx->busy ||
		    tx->core->closing)
			continue;
		count_chained(tx, -1);
		tx->busy = true;
		tx->state = HMEM_QUEUED_REFUSED;
		chain[count++] = tx;
	}
	pthread_mutex_unlock(&queue->lock);
	return count;
}

void hmem_queued_tx_unchain(struct hmem_queued_tx *tx)
{
	struct hmem_tx_queue *queue = queue_of(tx->core);
	bool posted;

	pthread_mutex_lock(&queue->lock);
	tx->blocked = find_ahead(tx->core, tx->xfer.addr) != tx;
	posted = !tx->blocked;
	pthread_mutex_unlock(&queue->lock);
	posted = posted && post_refused(tx, true);
	/* If there can be no thread, the application's next poll or post makes the retry. */
	if (!posted)
		hmem_tx_queue_start_thread(tx->core);
	hmem_queued_tx_release(tx, posted);
}

/* Returns the first of the endpoint's transmits, or NULL, with the lock and once none is busy. */
static struct hmem_queued_tx *lock_when_idle(struct hmem_ep_core *core)
{
	struct hmem_tx_queue *queue = queue_of(core);

	for (;;) {
		struct hmem_queued_tx *first = NULL;
		struct hmem_queued_tx *tx;

		pthread_mutex_lock(&queue->lock);
		TAILQ_FOREACH(tx, &queue->all, link) {
			if (tx->core == core && tx->busy)
				break;
			if (tx->core == core && !first)
				first = tx;
		}
		if (!tx)
			return first;
		pthread_mutex_unlock(&queue->lock);
		sched_yield();
	}
}

void hmem_tx_queue_forget(struct hmem_tx_queue *queue, const struct fid_av *av, fi_addr_t addr)
{
	bool busy = queue->waiting != 0;

	/* One that another thread is posting just now has to be waited for. */
	while (busy) {
		struct hmem_queued_tx *tx;

		busy = false;
		pthread_mutex_lock(&queue->lock);
		TAILQ_FOREACH(tx, &queue->all, link) {
			if (tx->core->av != av || (tx->xfer.addr ^ addr) & HMEM_ADDRESS_BITS ||
			    tx->state == HMEM_QUEUED_POSTED)
				continue;
			busy |= tx->busy;
			if (!tx->busy)
				hmem_queued_tx_fail(tx, FI_ECANCELED);
		}
		pthread_mutex_unlock(&queue->lock);
		if (busy)
			sched_yield();
	}
}

void hmem_tx_queue_pause(struct hmem_ep_core *core, bool paused)
{
	struct hmem_tx_queue *queue = queue_of(core);

	pthread_mutex_lock(&queue->lock);
	core->closing = paused;
	pthread_mutex_unlock(&queue->lock);
	if (paused) {
		lock_when_idle(core);
		pthread_mutex_unlock(&queue->lock);
	}
}

void hmem_tx_queue_abandon(struct hmem_ep_core *core)
{
	struct hmem_queued_tx *tx;

	do {
		tx = lock_when_idle(core);
		if (tx)
			tx->busy = true;
		pthread_mutex_unlock(&queue_of(core)->lock);
		if (tx)
			hmem_queued_tx_destroy(tx);
	} while (tx);
}
