/* SPDX-License-Identifier: BSD-2-Clause */
/* An MPI for one process, with an ABI of its own, such as programs ship for their serial builds. */
#ifndef HMEM_TEST_MPI_STUB_H
#define HMEM_TEST_MPI_STUB_H

enum {
	STUB_SUM = 3,
	STUB_WORLD = 91,
	STUB_BAD_ARGUMENT = 77
};

int MPI_Init(int *argc, char ***argv);
int MPI_Finalize(void);

/* A datatype is its size. */
int MPI_Allreduce(const void *out, void *in, int count, int type, int op, int comm);
int MPI_Barrier(int comm);

#endif
