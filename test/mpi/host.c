/* SPDX-License-Identifier: BSD-2-Clause */
/* An MPI program with host memory only, which must not notice the hook. */
#include "jobs.h"

enum {
	VALUES = 100000
};

static unsigned char out[LARGEST];
static unsigned char in[LARGEST];
static int rank;

static void exchange(void)
{
	for (int len = 4; len <= LARGEST; len *= 4) {
		fill(out, len, 1 + rank);
		fill(in, len, 0);
		MPI_Sendrecv(out, len, MPI_BYTE, !rank, 0, in, len, MPI_BYTE, MPI_ANY_SOURCE,
			     MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		REQUIRE(holds(in, len, 1 + !rank));
	}
}

/* The message that follows must not land in the cancelled receive. */
static void cancel(void)
{
	int abandoned = -1;
	int received = -1;
	int cancelled;
	MPI_Request request;
	MPI_Status status;

	MPI_Irecv(&abandoned, 1, MPI_INT, !rank, 7, MPI_COMM_WORLD, &request);
	MPI_Cancel(&request);
	MPI_Wait(&request, &status);
	MPI_Test_cancelled(&status, &cancelled);
	REQUIRE(cancelled);
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Sendrecv(&rank, 1, MPI_INT, !rank, 7, &received, 1, MPI_INT, !rank, 7, MPI_COMM_WORLD,
		     MPI_STATUS_IGNORE);
	REQUIRE(received == !rank && abandoned == -1);
}

static void reduce(void)
{
	static int values[VALUES];
	static int results[VALUES];

	for (int i = 0; i < VALUES; i++)
		values[i] = i + rank;
	MPI_Allreduce(values, results, VALUES, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	for (int i = 0; i < VALUES; i++)
		REQUIRE(results[i] == 2 * i + 1);
	MPI_Reduce(values, results, VALUES, MPI_INT, MPI_MAX, 0, MPI_COMM_WORLD);
	for (int i = 0; rank == 0 && i < VALUES; i++)
		REQUIRE(results[i] == i + 1);
}

static void put_and_get(void)
{
	MPI_Win window;

	MPI_Win_create(in, LARGEST, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	for (int len = 4; len <= LARGEST; len *= 32) {
		fill(out, len, 3 + rank);
		fill(in, len, 0);
		MPI_Win_fence(0, window);
		MPI_Put(out, len, MPI_BYTE, !rank, 0, len, MPI_BYTE, window);
		MPI_Win_fence(0, window);
		REQUIRE(holds(in, len, 3 + !rank));
		fill(out, len, 0);
		MPI_Get(out, len, MPI_BYTE, !rank, 0, len, MPI_BYTE, window);
		MPI_Win_fence(0, window);
		REQUIRE(holds(out, len, 3 + rank));
	}
	MPI_Win_free(&window);
}

static void accumulate(void)
{
	static long counter = 100;
	const long five = 5;
	long before = 0;
	MPI_Win window;

	MPI_Win_create(&counter, sizeof(counter), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	MPI_Win_fence(0, window);
	MPI_Accumulate(&five, 1, MPI_LONG, !rank, 0, 1, MPI_LONG, MPI_SUM, window);
	MPI_Win_fence(0, window);
	MPI_Fetch_and_op(&five, &before, MPI_LONG, !rank, 0, MPI_SUM, window);
	MPI_Win_fence(0, window);
	REQUIRE(before == 105 && counter == 110);
	MPI_Win_free(&window);
}

int main(void)
{
	rank = start_job();
	exchange();
	report(rank, "Sendrecv");
	cancel();
	report(rank, "cancel");
	reduce();
	report(rank, "reductions");
	put_and_get();
	report(rank, "Put+Get");
	accumulate();
	report(rank, "Accumulate");
	return MPI_Finalize();
}
