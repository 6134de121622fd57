/* SPDX-License-Identifier: BSD-2-Clause */
#include "hmem/lock.h"

#include <sched.h>

enum {
	SPINS_BEFORE_YIELD = 200
};

HMEM_THREAD_LOCAL unsigned hmem_spin_locks_held;

void hmem_lock_wait(struct hmem_lock *lock)
{
	do {
		/* The holder may be waiting for this core, so do not spin for long. */
		for (int spins = 0; atomic_load_explicit(&lock->held, memory_order_relaxed);
		     spins++)
			if (spins >= SPINS_BEFORE_YIELD)
				sched_yield();
	} while (atomic_exchange_explicit(&lock->held, true, memory_order_acquire));
}
