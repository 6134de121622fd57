/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Providers open fabrics of their own (rxm opens tcp, efa opens shm), and libfabric installs hooks
 * on those as well. Wrapping them would break the private calls between the two providers.
 */
#ifndef HMEM_HOOK_INNER_NESTING_H
#define HMEM_HOOK_INNER_NESTING_H

#include <stdbool.h>

/* Marks the start of a call into the provider that may open a fabric. Such calls can nest. */
void hmem_nesting_enter(void);

/* Marks the end of the call that hmem_nesting_enter() announced. */
void hmem_nesting_leave(void);

/* Returns whether this thread is between hmem_nesting_enter() and hmem_nesting_leave(). */
bool hmem_inside_provider(void);

/* Returns whether this thread is in an fi_fabric() that another fi_fabric() has called. */
bool hmem_inside_two_fabrics(void);

#endif
