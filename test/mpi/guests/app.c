/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A small GPU-aware program for any number of ranks. With the argument "traced" it requires that
 * the tool of tool.c has seen each of its calls once, and no other. With "host" it uses no GPU.
 */
#include <dlfcn.h>
#include <string.h>

#include "../gpu.h"

enum {
	VALUES = 16
};

static const char *(*take_log)(void);
static int *device;
static int values[VALUES];
static int rank;
static int ranks;

static void require_seen(const char *call, const void *argument)
{
	char expected[64];
	const char *seen;

	if (!take_log)
		return;
	snprintf(expected, sizeof(expected), "%s(%p) ", call, argument);
	seen = take_log();
	require(!strcmp(seen, expected), seen, expected);
}

static void put_values(void)
{
	for (int i = 0; i < VALUES; i++)
		values[i] = 100 * rank + i;
	if (device != values)
		gpu_upload(device, values, sizeof(values));
	if (take_log)
		take_log();
}

static void get_values(void)
{
	if (device != values)
		gpu_download(values, device, sizeof(values));
}

static void reduce(void)
{
	put_values();
	MPI_Allreduce(MPI_IN_PLACE, device, VALUES, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
	require_seen("MPI_Allreduce", device);
	get_values();
	for (int i = 0; i < VALUES; i++)
		REQUIRE(values[i] == 100 * (ranks - 1) + i);
}

/* The even values go to the next rank, where they become the odd ones. */
static void shift(MPI_Datatype alternate)
{
	const int previous = (rank + ranks - 1) % ranks;
	MPI_Request request;

	put_values();
	MPI_Irecv(device + 1, 1, alternate, previous, 0, MPI_COMM_WORLD, &request);
	require_seen("MPI_Irecv", device + 1);
	MPI_Send(device, 1, alternate, (rank + 1) % ranks, 0, MPI_COMM_WORLD);
	require_seen("MPI_Send", device);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	require_seen("MPI_Wait", &request);
	get_values();
	for (int i = 0; i < VALUES; i++)
		REQUIRE(values[i] == (i % 2 ? 100 * previous + i - 1 : 100 * rank + i));
}

/* Making and freeing a window are collective, so a layer must add no collective of its own. */
static void put(void)
{
	const int previous = (rank + ranks - 1) % ranks;
	MPI_Win window;

	put_values();
	MPI_Win_create(device, sizeof(values), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	require_seen("MPI_Win_create", device);
	MPI_Win_fence(0, window);
	MPI_Put(&rank, 1, MPI_INT, (rank + 1) % ranks, 1, 1, MPI_INT, window);
	MPI_Win_fence(0, window);
	MPI_Win_free(&window);
	get_values();
	REQUIRE(values[0] == 100 * rank && values[1] == previous);
}

int main(int argc, char **argv)
{
	const char *how = argc > 1 ? argv[1] : "";
	MPI_Datatype alternate;

	MPI_Init(NULL, NULL);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	if (!strcmp(how, "traced"))
		REQUIRE((take_log = dlsym(RTLD_DEFAULT, "tool_take_log")) != NULL);
	device = values;
	if (strcmp(how, "host") != 0) {
		gpu_open();
		device = (int *)gpu_allocate(sizeof(values));
	}
	MPI_Type_vector(VALUES / 2, 1, 2, MPI_INT, &alternate);
	MPI_Type_commit(&alternate);
	reduce();
	shift(alternate);
	put();
	report(rank, "app");
	return MPI_Finalize();
}
