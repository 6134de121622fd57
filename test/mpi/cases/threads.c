/* SPDX-License-Identifier: BSD-2-Clause */
/* MPI_THREAD_MULTIPLE. The threads never choose a GPU for MPI's sake, as a program's need not. */
#include <pthread.h>

#include "cases.h"

enum {
	THREADS = 3,
	ROUNDS = 12
};

struct worker {
	pthread_t thread;
	const struct shape *shape;
	MPI_Comm comm;
	void *out;
	void *in;
	MPI_Request requests[2];
};

static struct worker workers[THREADS];
static MPI_Win window;

static void start_exchange(struct worker *worker)
{
	const struct shape *shape = worker->shape;
	const int tag = (int)(worker - workers);

	MPI_Irecv(worker->in, shape->count, shape->type, previous, tag, WORLD,
		  &worker->requests[0]);
	MPI_Isend(worker->out, shape->count, shape->type, next, tag, WORLD, &worker->requests[1]);
}

static void *finish_exchange(void *argument)
{
	struct worker *worker = argument;

	MPI_Waitall(2, worker->requests, MPI_STATUSES_IGNORE);
	return NULL;
}

/* One thread's finished request gives its handle to another thread's new one. */
static void *exchange(void *argument)
{
	struct worker *worker = argument;

	for (int round = 0; round < ROUNDS; round++) {
		start_exchange(worker);
		finish_exchange(worker);
		refill(worker->out);
		refill(worker->in);
	}
	return NULL;
}

static void *reduce(void *argument)
{
	struct worker *worker = argument;
	const struct shape *shape = worker->shape;

	for (int round = 0; round < ROUNDS / 4; round++) {
		MPI_Allreduce(worker->out, worker->in, shape->count, shape->type, shape->op,
			      worker->comm);
		refill(worker->out);
		refill(worker->in);
	}
	return NULL;
}

static void *put_and_get(void *argument)
{
	struct worker *worker = argument;
	const struct shape *shape = worker->shape;
	const MPI_Aint place = (worker - workers) * (MPI_Aint)span(&shapes[LONG]);

	MPI_Put(worker->out, shape->count, shape->type, next, place, shape->count, shape->type,
		window);
	MPI_Win_flush(next, window);
	MPI_Get(worker->in, shape->count, shape->type, next, place, shape->count, shape->type,
		window);
	MPI_Win_flush(next, window);
	observe(worker->in);
	return NULL;
}

static void equip_workers(void)
{
	for (int i = 0; i < THREADS; i++) {
		workers[i].shape = &shapes[i];
		workers[i].out = buffer(span(&shapes[i]));
		workers[i].in = buffer(span(&shapes[i]));
	}
}

static void run_workers(void *(*work)(void *worker))
{
	FOR_EACH(worker, workers)
		REQUIRE(!pthread_create(&worker->thread, NULL, work, worker));
	FOR_EACH(worker, workers)
		pthread_join(worker->thread, NULL);
}

static void exchanging(void)
{
	equip_workers();
	run_workers(exchange);
}

static void finishing_elsewhere(void)
{
	equip_workers();
	FOR_EACH(worker, workers)
		start_exchange(worker);
	run_workers(finish_exchange);
}

static void reducing(void)
{
	equip_workers();
	run_workers(reduce);
}

static void sharing_a_window(void)
{
	const size_t len = THREADS * span(&shapes[LONG]);

	equip_workers();
	MPI_Win_create(buffer(len), (MPI_Aint)len, 1, MPI_INFO_NULL, WORLD, &window);
	MPI_Win_lock_all(0, window);
	run_workers(put_and_get);
	MPI_Win_unlock_all(window);
	MPI_Win_free(&window);
}

void thread_cases(void)
{
	FOR_EACH(worker, workers)
		MPI_Comm_dup(WORLD, &worker->comm);
	compare(exchanging, "threads/messages");
	compare(finishing_elsewhere, "threads/handed-over");
	compare(reducing, "threads/reductions");
	compare(sharing_a_window, "threads/window");
}
