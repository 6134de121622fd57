/* SPDX-License-Identifier: BSD-2-Clause */
/* Several threads that post, poll, cancel, register, free and close. Best run under TSan. */
#include <pthread.h>
#include <sched.h>

#include "scene.h"

enum {
	WORKERS = 4,
	PATIENCE_MS = 20000,
	LONGEST_ALONE = 140 * 1024,
	LONGEST = 600 * 1024
};

struct plan {
	bool own_endpoints;
	bool progress_thread;
	bool blocking;
	bool counters;
};

/* Whichever thread reads the entry reports here. */
struct job {
	struct fi_context2 context;
	atomic_int entries;
	int error;
};

struct worker {
	struct rig *rig;
	pthread_t thread;
	unsigned index;
	uint64_t random;
	struct fid_ep *ep[2]; /* by enum side */
	fi_addr_t peer;
	char *buf[2];
	uint64_t messages;
};

static const struct plan *plan_of(const struct rig *rig)
{
	return rig->argument;
}

static void report(void *context, int error)
{
	struct job *job = context;

	job->error = error;
	assert_int_equal(job->entries++, 0);
}

static void poll_cq(struct fid_cq *cq, bool block)
{
	struct fi_cq_tagged_entry entries[3];
	struct fi_cq_err_entry error = { 0 };
	const ssize_t ret =
		block ? fi_cq_sread(cq, entries, 3, NULL, 1) : fi_cq_read(cq, entries, 3);

	for (ssize_t i = 0; i < ret; i++)
		report(entries[i].op_context, 0);
	if (ret == -FI_EAVAIL && fi_cq_readerr(cq, &error, 0) == 1)
		report(error.op_context, error.err);
}

static int await(struct worker *worker, struct job *job)
{
	const int64_t deadline = hmem_deadline(PATIENCE_MS);
	const struct rig *rig = worker->rig;

	while (!job->entries) {
		const bool block = plan_of(rig)->blocking && !scene_random(&worker->random, 4);

		if (plan_of(rig)->counters)
			fi_cntr_read(rig->b.cntr[RX]);
		poll_cq(rig->a.cq[TX], false);
		poll_cq(rig->b.cq[RX], block);
		assert_true(hmem_time_left(deadline, 1));
		if (!job->entries)
			sched_yield();
	}
	return job->error;
}

static size_t pick_len(struct worker *worker)
{
	if (worker->rig->peers)
		return 1 + scene_random(&worker->random, worker->messages % 2 ? 2000 : LONGEST);
	return 1 + scene_random(&worker->random, worker->messages % 8 ? 2000 : LONGEST_ALONE);
}

static void exchange_message(struct worker *worker)
{
	const size_t len = pick_len(worker);
	const unsigned seed = (unsigned)worker->messages++ * WORKERS + worker->index;
	const struct rig *rig = worker->rig;
	struct job jobs[2] = { 0 };

	rig_fill(worker->buf[TX], len, seed);
	POST(rig, fi_trecv(worker->ep[RX], worker->buf[RX], len, NULL, FI_ADDR_UNSPEC,
			   worker->index, 0, &jobs[RX]));
	POST(rig, fi_tsend(worker->ep[TX], worker->buf[TX], len, NULL, worker->peer, worker->index,
			   &jobs[TX]));
	OK(await(worker, &jobs[RX]));
	rig_expect(worker->buf[RX], len, seed);
	OK(await(worker, &jobs[TX]));
}

static void cancel_a_receive(struct worker *worker)
{
	struct job job = { 0 };

	POST(worker->rig,
	     fi_trecv(worker->ep[RX], worker->buf[RX], 64, NULL, FI_ADDR_UNSPEC, WORKERS, 0, &job));
	OK(fi_cancel(&worker->ep[RX]->fid, &job));
	assert_int_equal(await(worker, &job), FI_ECANCELED);
}

/* 1.17's net takes no lock when it registers or closes an MR. */
static pthread_mutex_t mr_lock = PTHREAD_MUTEX_INITIALIZER;

#define MR_CALL(rig, call) \
	do { \
		const bool locks_ = (rig)->target == ON_TCP && fi_version() < FI_VERSION(1, 18); \
\
		OK(locks_ &&pthread_mutex_lock(&mr_lock)); \
		OK(call); \
		OK(locks_ &&pthread_mutex_unlock(&mr_lock)); \
	} while (0)

static void register_briefly(struct worker *worker)
{
	struct fid_mr *mr;

	MR_CALL(worker->rig, fi_mr_reg(worker->rig->a.domain, worker->buf[TX], LONGEST, FI_SEND, 0,
				       worker->index + 1, 0, &mr, NULL));
	exchange_message(worker);
	MR_CALL(worker->rig, fi_close(&mr->fid));
}

static void access_a_served_region(struct worker *worker)
{
	const struct rig *rig = worker->rig;
	const bool virtual = rig->b.info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;
	const uint64_t addr = virtual ? (uintptr_t)worker->buf[RX] : 0;
	const unsigned seed = (unsigned)scene_random(&worker->random, 1000000);
	const size_t len = pick_len(worker);
	struct job jobs[2] = { 0 };
	struct fid_mr *mr;

	MR_CALL(worker->rig,
		fi_mr_reg(rig->b.domain, worker->buf[RX], LONGEST, FI_REMOTE_READ | FI_REMOTE_WRITE,
			  0, worker->index, 0, &mr, NULL));
	if (rig->b.info->domain_attr->mr_mode & FI_MR_ENDPOINT) {
		OK(fi_mr_bind(mr, &worker->ep[RX]->fid, 0));
		OK(fi_mr_enable(mr));
	}
	rig_fill(worker->buf[TX], len, seed);
	POST(rig, fi_write(worker->ep[TX], worker->buf[TX], len, NULL, worker->peer, addr,
			   fi_mr_key(mr), &jobs[0]));
	OK(await(worker, &jobs[0]));
	rig_fill(worker->buf[TX], len, seed + 1);
	POST(rig, fi_read(worker->ep[TX], worker->buf[TX], len, NULL, worker->peer, addr,
			  fi_mr_key(mr), &jobs[1]));
	OK(await(worker, &jobs[1]));
	rig_expect(worker->buf[TX], len, seed);
	MR_CALL(worker->rig, fi_close(&mr->fid));
}

static void reallocate(struct worker *worker, enum side side)
{
	OK(hmem_gpu_free(gpu, HMEM_GPU_PLAIN, worker->buf[side]));
	worker->buf[side] = hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, LONGEST);
	assert_non_null(worker->buf[side]);
}

static void flush_and_look(const struct node *node)
{
	OK(node->hook->flush(node->hook));
	assert_in_range(rig_stats(node).in_flight, 0, WORKERS);
}

static void take_a_step(struct worker *worker)
{
	const size_t choice = scene_random(&worker->random, 12);

	if (choice == 0)
		cancel_a_receive(worker);
	else if (choice == 1)
		register_briefly(worker);
	else if (choice == 2)
		flush_and_look(&worker->rig->a + scene_random(&worker->random, 2));
	else if (choice < 5)
		reallocate(worker, choice == 3 ? TX : RX);
	else if (choice < 7 && worker->rig->peers)
		access_a_served_region(worker);
	else
		exchange_message(worker);
}

static void *work(void *data)
{
	struct worker *worker = data;

	OK(hmem_gpu_use(gpu, (int)worker->index % hmem_gpu_count(gpu)));
	reallocate(worker, TX);
	reallocate(worker, RX);
	for (size_t step = 0; step < scene_size(60, 2000); step++)
		take_a_step(worker);
	for (enum side side = TX; side <= RX; side++)
		OK(hmem_gpu_free(gpu, HMEM_GPU_PLAIN, worker->buf[side]));
	return NULL;
}

static struct fid_ep *open_endpoint(const struct rig *rig, const struct node *node)
{
	struct fid_ep *ep;

	OK(fi_endpoint(node->domain, node->info, &ep, NULL));
	rig_bind(rig, node, ep);
	return ep;
}

static struct worker hire(struct rig *rig, unsigned index)
{
	struct worker worker = { .rig = rig,
				 .index = index,
				 .random = scene_seed(index),
				 .ep = { rig->a.ep, rig->b.ep },
				 .peer = rig->a.peer };

	if (plan_of(rig)->own_endpoints && index) {
		worker.ep[TX] = open_endpoint(rig, &rig->a);
		worker.ep[RX] = open_endpoint(rig, &rig->b);
		worker.peer = rig_address(&rig->a, worker.ep[RX]);
		rig_address(&rig->b, worker.ep[TX]);
	}
	return worker;
}

static void run_workers(struct rig *rig)
{
	const struct plan *plan = plan_of(rig);
	struct worker workers[WORKERS];
	uint64_t messages = 0;

	/* With no hook, 1.17's shm sleeps through its timeouts, and 1.15's counts cancellations. */
	if (rig->target == ON_SHM && ((plan->blocking && fi_version() < FI_VERSION(1, 18)) ||
				      (plan->counters && fi_version() < FI_VERSION(1, 17))))
		skip();
	nic->switches.auto_progress = plan->progress_thread;
	rig_set("CACHE_MAX_COUNT", plan->own_endpoints ? NULL : "3");
	rig_set("BOUNCE_MAX_SIZE", plan->own_endpoints ? NULL : "512K");
	rig_open(rig, &(struct rig_options){ .caps = FI_TAGGED | (rig->peers ? FI_RMA : 0),
					     .counters = plan->counters,
					     .wait_obj = plan->blocking ? FI_WAIT_UNSPEC : 0 });
	for (unsigned i = 0; i < WORKERS; i++)
		workers[i] = hire(rig, i);
	for (unsigned i = 0; i < WORKERS; i++)
		OK(pthread_create(&workers[i].thread, NULL, work, &workers[i]));
	for (unsigned i = 0; i < WORKERS; i++) {
		OK(pthread_join(workers[i].thread, NULL));
		messages += workers[i].messages;
	}
	if (plan->counters) {
		rig_wait_count(rig, rig->b.cntr[RX], messages);
		assert_int_equal(fi_cntr_read(rig->b.cntr[RX]), messages);
	}
	rig_expect_quiet(rig, rig->b.cq[RX]);
	assert_int_equal(rig_stats(&rig->a).in_flight + rig_stats(&rig->b).in_flight, 0);
	for (unsigned i = 1; plan->own_endpoints && i < WORKERS; i++)
		for (enum side side = TX; side <= RX; side++)
			OK(fi_close(&workers[i].ep[side]->fid));
}

#define PLAN(title, on, with, ...) \
	{ \
		.name = title, .run = run_workers, .targets = on, .runtimes = with, \
		.argument = &(const struct plan) \
		{ \
			__VA_ARGS__ \
		} \
	}

int main(void)
{
	const struct rig_test tests[] = {
		PLAN("threads_share_an_endpoint", ON_BOTH_PATHS, WITH_ANY, false),
		PLAN("threads_share_an_endpoint", ON_STRICT_DIRECT | ON_STRICT_STAGED | ON_SOCKETS,
		     WITH_CUDA, false),
		PLAN("threads_have_their_own_endpoints", ON_NIC | ON_SOCKETS, WITH_CUDA,
		     .own_endpoints = true),
		PLAN("threads_block_on_a_cq", ON_BOTH_PATHS | ON_SOCKETS, WITH_CUDA,
		     .blocking = true),
		PLAN("threads_read_a_counter", ON_BOTH_PATHS | ON_SOCKETS, WITH_CUDA,
		     .counters = true),
		PLAN("threads_race_the_providers_own", ON_NIC, WITH_CUDA, .progress_thread = true,
		     .own_endpoints = true, .blocking = true, .counters = true),
		PLAN("threads_share_an_endpoint", AS_PEERS, WITH_CUDA, .counters = true),
		PLAN("threads_have_their_own_endpoints", AS_PEERS, WITH_CUDA,
		     .own_endpoints = true),
		PLAN("threads_block_on_a_cq", AS_PEERS, WITH_CUDA, .blocking = true),
	};

	scene_abort_on_failure();
	return scene_main(tests, HMEM_COUNT(tests));
}
