/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The key-value store of the launcher, for a job of two ranks. MPICH's launcher and srun --mpi=pmi2
 * speak PMI-1, and Open MPI's and srun --mpi=pmix speak PMIx. Failures end the program.
 */
#ifndef HMEM_CLI_PMI_H
#define HMEM_CLI_PMI_H

#define CLI_PMI_VALUE_BYTES 256

struct cli_pmi {
	/* Publishes a value that has no spaces, waits for the other rank, and gets its value. */
	void (*swap)(const char *key, const char *ours, char theirs[CLI_PMI_VALUE_BYTES]);
	void (*finish)(void);
};

/* `rank` is 0 or 1. Returns NULL if the launcher offers neither protocol. */
const struct cli_pmi *cli_pmi_start(unsigned rank);

#endif
