/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Times an 8-byte ping-pong on host memory, in turns through the MPI layer and straight into the
 * MPI library, so that both see the same processes, cores and load.
 */
#include "gpu.h"

enum {
	TURNS = 401,
	ROUND_TRIPS = 2000,
	MAPPED_BYTES = 64 << 20 /* This is so much that malloc() does not take it from the heap. */
};

struct calls {
	__typeof__(MPI_Send) *send;
	__typeof__(MPI_Recv) *recv;
};

static int rank;

/* The layer does not define PMPI_Init(), so that leads to the library itself. */
static struct calls calls_of_library(void)
{
	Dl_info info;
	void *library;

	REQUIRE(dladdr(dlsym(RTLD_NEXT, "PMPI_Init"), &info));
	library = dlopen(info.dli_fname, RTLD_NOW | RTLD_NOLOAD);
	return (struct calls){ dlsym(library, "MPI_Send"), dlsym(library, "MPI_Recv") };
}

/* Returns the nanoseconds that one message takes. */
static double time_turn(struct calls calls, char *buffer)
{
	const double start = MPI_Wtime();

	for (int i = 0; i < 2 * ROUND_TRIPS; i++)
		if (i % 2 == rank)
			calls.send(buffer, 8, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
		else
			calls.recv(buffer, 8, MPI_BYTE, !rank, 0, MPI_COMM_WORLD,
				   MPI_STATUS_IGNORE);
	return (MPI_Wtime() - start) * 1e9 / (2 * ROUND_TRIPS);
}

static void measure(const char *name, char *buffer)
{
	const struct calls layer = { MPI_Send, MPI_Recv };
	const struct calls bare = calls_of_library();
	double times[TURNS];
	double ratios[TURNS];

	REQUIRE(buffer && bare.send && bare.recv && bare.send != layer.send);
	for (int i = 0; i < TURNS; i++) {
		times[i] = time_turn(bare, buffer);
		ratios[i] = time_turn(layer, buffer) / times[i];
	}
	if (rank == 0)
		printf("  %-28s %6.0f ns without the layer, ratio %.3f\n", name,
		       median(times, TURNS), median(ratios, TURNS));
}

int main(void)
{
	char *heap = calloc(1, 8);
	char *mapped = calloc(1, MAPPED_BYTES);

	rank = start_job();
	/* An MPI with CUDA support has loaded the driver by now. */
	if (!dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD))
		measure("Mapping, no runtime loaded", mapped);
	gpu_open();
	measure("Heap, CUDA loaded", heap);
	measure("Mapping, CUDA loaded", mapped);
	free(mapped);
	free(heap);
	return MPI_Finalize();
}
