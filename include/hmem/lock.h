/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A spin lock for sections that only change lists and counts. Nothing that can block runs under
 * one, so no call to a GPU driver or to the provider does. It costs one atomic instruction, and
 * none where the domain's threading level makes it needless.
 */
#ifndef HMEM_LOCK_H
#define HMEM_LOCK_H

#include "hmem/util.h"

/* A zeroed lock is unlocked and ready for use. */
struct hmem_lock {
	atomic_bool held;
	bool needless; /* The application serializes all calls that could take the lock. */
};

/* How many of these locks the thread holds. Only builds with assertions keep count. */
extern HMEM_THREAD_LOCAL unsigned hmem_spin_locks_held;

#define HMEM_ASSERT_LOCKED(lock) HMEM_ASSERT((lock)->needless || (lock)->held)
#define HMEM_ASSERT_MAY_BLOCK() HMEM_ASSERT(hmem_spin_locks_held == 0)

/* Spins until it has taken a lock that another thread holds. */
HMEM_COLD void hmem_lock_wait(struct hmem_lock *lock);

/* These take the lock and release it. */
static inline void hmem_lock(struct hmem_lock *lock)
{
	if (!lock->needless && atomic_exchange_explicit(&lock->held, true, memory_order_acquire))
		hmem_lock_wait(lock);
#ifdef HMEM_ASSERTIONS
	hmem_spin_locks_held++;
#endif
}

static inline void hmem_unlock(struct hmem_lock *lock)
{
#ifdef HMEM_ASSERTIONS
	assert(hmem_spin_locks_held > 0);
	hmem_spin_locks_held--;
#endif
	atomic_store_explicit(&lock->held, false, memory_order_release);
}

#endif
