/* SPDX-License-Identifier: BSD-2-Clause */
/* What the MPI programs share. All run on exactly two ranks. */
#ifndef HMEM_TEST_MPI_JOBS_H
#define HMEM_TEST_MPI_JOBS_H

#include <stdio.h>
#include <stdlib.h>

#include <mpi.h>

#define LARGEST (4 << 20)
#define REQUIRE(condition) require(condition, #condition, __func__)

static inline void require(int condition, const char *text, const char *where)
{
	if (condition)
		return;
	fprintf(stderr, "%s: failed: %s\n", where, text);
	MPI_Abort(MPI_COMM_WORLD, 1);
	exit(1);
}

static inline unsigned char pattern(int index, int seed)
{
	return (unsigned char)(((unsigned)index * 2654435761U >> 24) + (unsigned)seed);
}

static inline void fill(unsigned char *bytes, int len, int seed)
{
	for (int i = 0; i < len; i++)
		bytes[i] = pattern(i, seed);
}

static inline int holds(const unsigned char *bytes, int len, int seed)
{
	for (int i = 0; i < len; i++)
		if (bytes[i] != pattern(i, seed))
			return 0;
	return 1;
}

static inline int compare_doubles(const void *left, const void *right)
{
	const double difference = *(const double *)left - *(const double *)right;

	return (difference > 0) - (difference < 0);
}

/* This sorts the values. */
static inline double median(double *values, size_t count)
{
	qsort(values, count, sizeof(*values), compare_doubles);
	return values[count / 2];
}

static inline int start_job(void)
{
	int rank;
	int ranks;

	MPI_Init(NULL, NULL);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	REQUIRE(ranks == 2);
	return rank;
}

/* The runner counts these lines, so one comes only when both ranks are satisfied. */
static inline void report(int rank, const char *name)
{
	MPI_Barrier(MPI_COMM_WORLD);
	if (rank == 0)
		printf("verified %s\n", name);
	fflush(stdout);
}

#endif
