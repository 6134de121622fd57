/* SPDX-License-Identifier: BSD-2-Clause */
/* Finding the other rank of a job of two, with no MPI. Failures end the program. */
#ifndef HMEM_CLI_LAUNCHER_H
#define HMEM_CLI_LAUNCHER_H

#include <stdbool.h>
#include <stdint.h>

/* Returns whether mpirun or srun has started this process as one of exactly two. */
bool cli_is_one_of_two_ranks(void);

/* Returns a socket to the other rank, and a number by which the two know each other. */
int cli_meet_other_rank(uint64_t *secret);

#endif
