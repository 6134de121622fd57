/* SPDX-License-Identifier: BSD-2-Clause */
/* One rank sends itself a device buffer, which only the MPI's own CUDA support can move. */
#include <string.h>

#include "../../mpi/gpu.h"

int main(int argc, char **argv)
{
	const char sent[] = "the device buffer has arrived";
	char received[sizeof(sent)] = "";
	char *from;
	char *to;

	gpu_open();
	MPI_Init(&argc, &argv);
	from = gpu_allocate(sizeof(sent));
	to = gpu_allocate(sizeof(sent));
	gpu_upload(from, sent, sizeof(sent));
	MPI_Sendrecv(from, sizeof(sent), MPI_CHAR, 0, 0, to, sizeof(sent), MPI_CHAR, 0, 0,
		     MPI_COMM_SELF, MPI_STATUS_IGNORE);
	gpu_download(received, to, sizeof(sent));
	puts(received);
	MPI_Finalize();
	return strcmp(sent, received) != 0;
}
