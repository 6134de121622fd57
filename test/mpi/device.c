/* SPDX-License-Identifier: BSD-2-Clause */
/* Hands CUDA device buffers to an MPI that has no GPU support. An argument names a case to omit. */
#include <string.h>

#include "gpu.h"

enum {
	SPARE = 64, /* receives have room for this much more than arrives */
	BLANK = 0
};

static unsigned char host[LARGEST + SPARE];
static char *device;
static const char *omitted;
static int rank;

static void require_status(const MPI_Status *status, int len, int from)
{
	int count;

	MPI_Get_count(status, MPI_BYTE, &count);
	REQUIRE(count == len && status->MPI_SOURCE == from && status->MPI_TAG == len % 1000);
}

static void receive(int len, int from, int source, int tag)
{
	MPI_Status status;

	MPI_Recv(device, len + SPARE, MPI_BYTE, source, tag, MPI_COMM_WORLD, &status);
	require_status(&status, len, from);
}

static void by_send(int len, int from)
{
	if (rank == from)
		MPI_Send(device, len, MPI_BYTE, !from, len % 1000, MPI_COMM_WORLD);
	else
		receive(len, from, from, len % 1000);
}

static void by_isend(int len, int from)
{
	MPI_Request request;

	if (rank == from)
		MPI_Isend(device, len, MPI_BYTE, !from, 0, MPI_COMM_WORLD, &request);
	else
		MPI_Irecv(device, len + SPARE, MPI_BYTE, from, 0, MPI_COMM_WORLD, &request);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void by_ssend(int len, int from)
{
	if (rank == from)
		MPI_Ssend(device, len, MPI_BYTE, !from, len % 1000, MPI_COMM_WORLD);
	else
		receive(len, from, from, len % 1000);
}

static void by_wildcards(int len, int from)
{
	if (rank == from)
		by_send(len, from);
	else
		receive(len, from, MPI_ANY_SOURCE, MPI_ANY_TAG);
}

static void by_mprobe(int len, int from)
{
	MPI_Message message;
	MPI_Status status;

	if (rank == from) {
		by_send(len, from);
		return;
	}
	MPI_Mprobe(from, MPI_ANY_TAG, MPI_COMM_WORLD, &message, &status);
	require_status(&status, len, from);
	MPI_Mrecv(device, len, MPI_BYTE, &message, &status);
}

static void by_bcast(int len, int from)
{
	MPI_Bcast(device, len, MPI_BYTE, from, MPI_COMM_WORLD);
}

static void move_and_verify(void (*move)(int len, int from), int len, int from)
{
	static int moves;
	const int seed = BLANK + 1 + moves++ % 255;

	fill(host, len, rank == from ? seed : BLANK);
	fill(host + len, SPARE, BLANK);
	gpu_upload(device, host, len + SPARE);
	move(len, from);
	gpu_download(host, device, len + SPARE);
	REQUIRE(holds(host, len, seed) && holds(host + len, SPARE, BLANK));
}

static void try_all_sizes(const char *name, void (*move)(int len, int from))
{
	if (omitted && !strcmp(name, omitted))
		return;
	for (int len = 4; len <= LARGEST; len *= 4)
		for (int from = 0; from < 2; from++)
			move_and_verify(move, len, from);
	report(rank, name);
}

int main(int argc, char **argv)
{
	omitted = argc > 1 ? argv[1] : NULL;
	rank = start_job();
	gpu_open();
	device = gpu_allocate(sizeof(host));
	try_all_sizes("Send", by_send);
	try_all_sizes("Isend", by_isend);
	try_all_sizes("Ssend", by_ssend);
	try_all_sizes("wildcards", by_wildcards);
	try_all_sizes("Mprobe", by_mprobe);
	try_all_sizes("Bcast", by_bcast);
	return MPI_Finalize();
}
