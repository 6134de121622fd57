/* SPDX-License-Identifier: BSD-2-Clause */
/* The things that fi_hmem check tries, and trying one of them at one size. Both sides call these.
 */
#ifndef HMEM_CLI_TRIAL_H
#define HMEM_CLI_TRIAL_H

#include "describe.h"

/* Unless it says otherwise, the data goes from the leader to its partner. */
enum cli_way {
	CLI_ONE_WAY,
	CLI_BOTH_WAYS,
	CLI_TO_SELF,
	CLI_UNEXPECTED, /* The send is posted before its receive. */
	CLI_BY_INJECT,
	CLI_BY_VECTOR,	     /* Each side has two segments of device memory. */
	CLI_BY_MIXED_VECTOR, /* The second segment is host memory. */
	CLI_BY_WRITE,
	CLI_BY_READ /* The data goes to the leader. */
};

struct cli_trial {
	const char *name;
	uint64_t cap; /* FI_MSG, FI_TAGGED or FI_RMA, or 0 for whichever messages there are */
	enum cli_way way;
	enum cli_memory from;
	enum cli_memory to;
	enum cli_style style;
	bool blocks; /* It waits for completions with fi_cq_sread(). */
};

struct cli_trial_state {
	const struct cli_trial *trial;
	struct cli_link *link;
	size_t largest;
	/* A side has only those that it uses. The second of each is for a vector. */
	struct cli_buffer out[2];
	struct cli_buffer in[2];
	fi_addr_t partner;
};

/* Why a trial cannot be made. That is no failure, as programs get a clean error. */
struct cli_obstacle {
	const char *why; /* This is NULL if there is none. */
	const char *cure;
};

/* Prepares for messages of at most `largest` bytes, which it may lower in the state. */
struct cli_obstacle cli_trial_begin(struct cli_trial_state *state, struct cli_link *link,
				    const struct cli_trial *trial, size_t largest);

/* Moves the bytes, verifies them and those around them, and returns their path. Exits on failure.
 */
struct cli_path cli_trial_run(struct cli_trial_state *state, size_t size);

/* This is needed even after an obstacle. */
void cli_trial_end(struct cli_trial_state *state);

#endif
