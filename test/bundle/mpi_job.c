/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * mpi_job LIBRARY: two ranks hand device buffers to an MPI, on two GPUs where there are two.
 *
 * The machine may have no compiler, so this loads the MPI's library itself. It speaks the ABIs of
 * Open MPI and of MPICH, which Intel MPI, MVAPICH and Cray MPICH share. A handle is a pointer in
 * the first and an int in the second, and either is passed in one word.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "hmem/client.h"
#include "hmem/util.h"

#define MOST_INTS HMEM_MIB

enum {
	MPICH_COMM_WORLD = 0x44000000,
	MPICH_INT = 0x4c000405,
	TAG = 7
};

/* Room for a status of either ABI. */
struct status {
	uint64_t words[4];
};

static struct {
	uintptr_t world;
	uintptr_t int_type;
} mpi;

static struct hmem_gpu *gpu;
static int host[MOST_INTS];
static int *out;
static int *in;
static int rank;

/* A launcher ends the job when one rank exits like this. */
static void require(bool condition, const char *what, const char *why)
{
	if (condition)
		return;
	fprintf(stderr, "mpi_job: rank %d: %s: %s\n", rank, what, why);
	exit(EXIT_FAILURE);
}

/* From the global scope, where a preloaded library comes first, as it does for a linked program. */
static void *find(const char *name)
{
	void *symbol = dlsym(RTLD_DEFAULT, name);

	require(symbol, name, "the library does not define it");
	return symbol;
}

static void load_mpi(const char *library)
{
	if (!dlopen(library, RTLD_NOW | RTLD_GLOBAL))
		require(false, "loading MPI", dlerror());
	mpi.world = (uintptr_t)dlsym(RTLD_DEFAULT, "ompi_mpi_comm_world");
	mpi.int_type = mpi.world ? (uintptr_t)find("ompi_mpi_int") : MPICH_INT;
	if (!mpi.world)
		mpi.world = MPICH_COMM_WORLD;
}

/* MPI's default error handler ends the job, so no result needs to be checked. */
static void start_mpi(void)
{
	int (*init)(int *argc, char ***argv) = find("MPI_Init");
	int (*get_rank)(uintptr_t comm, int *rank) = find("MPI_Comm_rank");
	int (*get_size)(uintptr_t comm, int *size) = find("MPI_Comm_size");
	int size;

	init(NULL, NULL);
	get_rank(mpi.world, &rank);
	get_size(mpi.world, &size);
	require(size == 2, "the job does not have two ranks",
		"the launcher and the library must belong to one MPI");
}

static void start_gpu(void)
{
	int device;

	gpu = hmem_gpu_open_any();
	require(gpu, "opening a GPU", hmem_gpu_error());
	device = rank % hmem_gpu_count(gpu);
	require(!hmem_gpu_use(gpu, device), "choosing a GPU", hmem_gpu_error());
	out = hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, sizeof(host));
	in = hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, sizeof(host));
	require(out && in, "allocating", hmem_gpu_error());
	printf("rank %d uses device %d of %s\n", rank, device, hmem_gpu_library(gpu));
}

/* Each of these leaves in `in` a multiple of the pattern, and returns the factor. */
static int by_send(int count)
{
	int (*send)(void *, int, uintptr_t, int, int, uintptr_t) = find("MPI_Send");
	int (*recv)(void *, int, uintptr_t, int, int, uintptr_t, void *) = find("MPI_Recv");
	struct status status;

	for (int from = 0; from < 2; from++)
		if (rank == from)
			send(out, count, mpi.int_type, !rank, TAG, mpi.world);
		else
			recv(in, count, mpi.int_type, !rank, TAG, mpi.world, &status);
	return 1 + !rank;
}

static int by_isend(int count)
{
	int (*isend)(void *, int, uintptr_t, int, int, uintptr_t, void *) = find("MPI_Isend");
	int (*irecv)(void *, int, uintptr_t, int, int, uintptr_t, void *) = find("MPI_Irecv");
	int (*await)(void *request, void *status) = find("MPI_Wait");
	uintptr_t requests[2] = { 0 };
	struct status status;

	irecv(in, count, mpi.int_type, !rank, TAG, mpi.world, &requests[0]);
	isend(out, count, mpi.int_type, !rank, TAG, mpi.world, &requests[1]);
	await(&requests[0], &status);
	await(&requests[1], &status);
	return 1 + !rank;
}

static int by_bcast(int count)
{
	int (*bcast)(void *, int, uintptr_t, int, uintptr_t) = find("MPI_Bcast");

	for (int root = 0; root < 2; root++)
		bcast(rank == root ? out : in, count, mpi.int_type, root, mpi.world);
	return 1 + !rank;
}

static void upload(int *device, int count, int first, int factor)
{
	for (int i = 0; i < count; i++)
		host[i] = (first + i) * factor;
	require(!hmem_gpu_upload(gpu, device, host, count * sizeof(int)), "uploading",
		hmem_gpu_error());
}

static void move_and_verify(const char *name, int (*move)(int count), int count)
{
	static int round;
	int factor;

	upload(out, count, ++round, 1 + rank);
	upload(in, count, round, 0);
	factor = move(count);
	require(!hmem_gpu_download(gpu, host, in, count * sizeof(int)), "downloading",
		hmem_gpu_error());
	for (int i = 0; i < count; i++)
		require(host[i] == (round + i) * factor, name, "wrong data arrived");
}

static void try_all_sizes(const char *name, int (*move)(int count))
{
	for (size_t count = 1; count <= MOST_INTS; count *= 4)
		move_and_verify(name, move, (int)count);
	printf("rank %d verified %s\n", rank, name);
}

int main(int argc, char **argv)
{
	int (*finalize)(void);

	require(argc == 2, "usage", "mpi_job LIBRARY");
	setvbuf(stdout, NULL, _IOLBF, 0);
	load_mpi(argv[1]);
	start_mpi();
	start_gpu();
	try_all_sizes("Send", by_send);
	try_all_sizes("Isend", by_isend);
	try_all_sizes("Bcast", by_bcast);
	finalize = find("MPI_Finalize");
	return finalize();
}
