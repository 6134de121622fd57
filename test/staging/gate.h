/* SPDX-License-Identifier: BSD-2-Clause */
/* A place where a test holds one of its threads, so that a race comes out the same way each time.
 */
#ifndef HMEM_TEST_STAGING_GATE_H
#define HMEM_TEST_STAGING_GATE_H

#include <unistd.h>

#include "job.h"

struct gate {
	atomic_bool reached;
	atomic_bool open;
	atomic_bool passed;
};

/* Returns whether the flag was set in time. */
static inline bool gate_await(const atomic_bool *flag, int timeout)
{
	const int64_t deadline = hmem_deadline(timeout);

	while (!*flag && hmem_time_left(deadline, 1))
		usleep(50);
	return *flag;
}

/* Holds the first thread that calls it, until the gate opens or the time is up. */
static inline void gate_hold(struct gate *gate, int timeout)
{
	if (atomic_exchange(&gate->reached, true))
		return;
	gate_await(&gate->open, timeout);
	gate->passed = true;
}

static inline void gate_reset(struct gate *gate)
{
	gate->reached = gate->open = gate->passed = false;
}

#endif
