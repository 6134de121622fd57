/* SPDX-License-Identifier: BSD-2-Clause */
/* mpi_self host|device: a job of one rank, which sends that kind of memory to itself. */
#include <string.h>

#include "../mpi/gpu.h"

static unsigned char host[2][LARGEST];

static void send_to_self(const void *from, void *to, int len)
{
	MPI_Sendrecv(from, len, MPI_BYTE, 0, 0, to, len, MPI_BYTE, 0, 0, MPI_COMM_WORLD,
		     MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
	char *device = NULL;

	if (argc > 1 && !strcmp(argv[1], "device")) {
		gpu_open();
		device = gpu_allocate(sizeof(host));
	}
	MPI_Init(NULL, NULL);
	for (int len = 4, seed = 1; len <= LARGEST; len *= 4, seed++) {
		fill(host[0], len, seed);
		if (device) {
			gpu_upload(device, host[0], len);
			send_to_self(device, device + LARGEST, len);
			gpu_download(host[1], device + LARGEST, len);
		} else {
			send_to_self(host[0], host[1], len);
		}
		REQUIRE(holds(host[1], len, seed));
	}
	return MPI_Finalize();
}
