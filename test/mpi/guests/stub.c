/* SPDX-License-Identifier: BSD-2-Clause */
/* Like most of its kind, this stub has no PMPI names. */
#include "stub.h"

#include <string.h>

int MPI_Init(int *argc, char ***argv)
{
	return 0;
}

int MPI_Finalize(void)
{
	return 0;
}

int MPI_Allreduce(const void *out, void *in, int count, int type, int op, int comm)
{
	if (op != STUB_SUM || comm != STUB_WORLD)
		return STUB_BAD_ARGUMENT;
	memcpy(in, out, (size_t)count * type);
	return 0;
}

int MPI_Barrier(int comm)
{
	return comm == STUB_WORLD ? 0 : STUB_BAD_ARGUMENT;
}
