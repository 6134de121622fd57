/* SPDX-License-Identifier: BSD-2-Clause */
/* A program on the stub MPI. Its arguments and results must pass unchanged, and it gets no yes. */
#include <dlfcn.h>
#include <stdio.h>

#include "stub.h"

int main(void)
{
	int (*query)(void) = dlsym(RTLD_DEFAULT, "MPIX_Query_cuda_support");
	const double one = 1.5;
	double sum = 0;

	if (MPI_Init(NULL, NULL) || MPI_Allreduce(&one, &sum, 1, sizeof(one), STUB_SUM, STUB_WORLD))
		return 1;
	if (sum != one || MPI_Barrier(STUB_WORLD) || MPI_Barrier(0) != STUB_BAD_ARGUMENT)
		return 2;
	if (query && query())
		return 3;
	puts("verified serial");
	return MPI_Finalize();
}
