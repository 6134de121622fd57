/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * timing MEMORY WORK:BYTES...: prints the microseconds that one message or collective takes, under
 * the simulator's model of a PCIe 4 GPU. MEMORY is host, device, or gdrcopy for a device whose
 * machine has GDRCopy. WORK is latency, stream or allreduce.
 */
#include <string.h>

#include "gpu.h"
#include "hmem/simgpu.h"

enum {
	WINDOW = 64, /* A stream has this many messages in flight. */
	BATCHES = 9,
	BATCH_US = 12000,
	BUFFER_BYTES = 64 << 20
};

static const struct simgpu_model pcie4 = { .issue_ns = 2000,
					   .latency_ns = 4000,
					   .setup_ns = 1000,
					   .bytes_per_second = 25000000000,
					   .event_ns = 500,
					   .pin_ns = 30000,
					   .pin_bytes_per_second = 20000000000,
					   .gdr_write_ns = 100,
					   .gdr_write_bytes_per_second = 6000000000,
					   .gdr_read_ns = 1500,
					   .gdr_read_bytes_per_second = 400000000,
					   .moves_no_bytes = true };

static int rank;
static char *sent;
static char *received;

/* Each of these does one round, and returns the number of messages or collectives in it. */
typedef int work(int len);

static int ping_pong(int len)
{
	for (int sender = 0; sender < 2; sender++)
		if (sender == rank)
			MPI_Send(sent, len, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
		else
			MPI_Recv(received, len, MPI_BYTE, !rank, 0, MPI_COMM_WORLD,
				 MPI_STATUS_IGNORE);
	return 2;
}

/* As in OSU's bandwidth test, all messages of a window have the same buffer. */
static int stream(int len)
{
	MPI_Request requests[WINDOW];

	for (int i = 0; i < WINDOW; i++)
		if (rank == 0)
			MPI_Isend(sent, len, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[i]);
		else
			MPI_Irecv(received, len, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[i]);
	MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
	if (rank == 0)
		MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	else
		MPI_Send(NULL, 0, MPI_BYTE, 0, 1, MPI_COMM_WORLD);
	return WINDOW;
}

static int allreduce(int len)
{
	MPI_Allreduce(sent, received, len / (int)sizeof(int), MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	return 1;
}

/* Returns the microseconds that a round takes, and sets the number of messages in it. */
static double time_rounds(work *round, int len, int rounds, int *messages)
{
	double start;

	MPI_Barrier(MPI_COMM_WORLD);
	start = MPI_Wtime();
	for (int i = 0; i < rounds; i++)
		*messages = round(len);
	return (MPI_Wtime() - start) * 1e6 / rounds;
}

static double measure(work *round, int len)
{
	double times[BATCHES];
	int messages = 1;
	int rounds;

	time_rounds(round, len, 3, &messages); /* These connect, pin and touch. */
	rounds = 1 + (int)(BATCH_US / time_rounds(round, len, 2, &messages));
	MPI_Bcast(&rounds, 1, MPI_INT, 0, MPI_COMM_WORLD);
	for (int i = 0; i < BATCHES; i++)
		times[i] = time_rounds(round, len, rounds, &messages) / messages;
	return median(times, BATCHES);
}

static void report_time(const char *row)
{
	const char *colon = strchr(row, ':');
	const long len = colon ? strtol(colon + 1, NULL, 10) : -1;
	work *round = *row == 'l' ? ping_pong : *row == 's' ? stream : allreduce;
	double time;

	REQUIRE(len >= 0 && len <= BUFFER_BYTES);
	time = measure(round, (int)len);
	if (rank == 0)
		printf("%s %.2f\n", row, time);
}

/* MPI pins memory as it starts, so the model has to be there before it. */
static bool set_up_model(bool gdrcopy)
{
	void *library = dlopen("libcuda.so.1", RTLD_NOW);
	struct simgpu_state *(*state)(void) = library ? dlsym(library, "simgpu_state") : NULL;

	if (!state)
		return false;
	state()->model = pcie4;
	state()->switches.gdrcopy = gdrcopy;
	/* UCX would export one for each message, and the simulator takes 40 us to do that. */
	state()->switches.no_dmabuf = true;
	state()->uncounted = true;
	return true;
}

static char *allocate(bool on_device)
{
	char *bytes = on_device ? gpu_allocate(BUFFER_BYTES) : malloc(BUFFER_BYTES);

	REQUIRE(bytes != NULL);
	return on_device ? bytes : memset(bytes, 1, BUFFER_BYTES);
}

int main(int argc, char **argv)
{
	const bool on_device = argc > 1 && strcmp(argv[1], "host") != 0;

	if (on_device && !set_up_model(!strcmp(argv[1], "gdrcopy"))) {
		fprintf(stderr, "timing: libcuda.so.1 is not the simulator's\n");
		return 1;
	}
	if (on_device)
		gpu_open();
	rank = start_job();
	sent = allocate(on_device);
	received = allocate(on_device);
	for (int i = 2; i < argc; i++)
		report_time(argv[i]);
	return MPI_Finalize();
}
