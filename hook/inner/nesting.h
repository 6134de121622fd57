/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Providers open fabrics of their own (rxm opens tcp, efa opens shm), and libfabric installs hooks
 * on those as well. Wrapping them would break the private calls between the two providers.
 */
#ifndef HMEM_HOOK_INNER_NESTING_H
#define HMEM_HOOK_INNER_NESTING_H

#include <stdbool.h>

/* Around each call into the provider that may open a fabric. */
void hmem_nesting_enter(void);
void hmem_nesting_leave(void);

/* Whether this thread is between those two. */
bool hmem_inside_provider(void);

/* Whether this thread is in an fi_fabric() that another fi_fabric() has called. */
bool hmem_inside_two_fabrics(void);

#endif
