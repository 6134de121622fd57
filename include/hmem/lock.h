/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A lock for sections of a few dozen instructions. Nothing that can block runs under one: no
 * driver call, no provider call. It costs one atomic instruction, and none where the domain's
 * threading level makes it needless.
 */
#ifndef HMEM_LOCK_H
#define HMEM_LOCK_H

#include "hmem/util.h"

struct hmem_lock {
	atomic_bool held;
	bool needless; /* the application serialises its calls; zeroed locks are real */
};

void hmem_lock_wait(struct hmem_lock *lock);

static inline void hmem_lock(struct hmem_lock *lock)
{
	if (!lock->needless && atomic_exchange_explicit(&lock->held, true, memory_order_acquire))
		hmem_lock_wait(lock);
}

static inline void hmem_unlock(struct hmem_lock *lock)
{
	atomic_store_explicit(&lock->held, false, memory_order_release);
}

#endif
