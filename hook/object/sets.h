/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Wait sets, poll sets and fi_trywait(). The provider does the waiting. We add what it cannot
 * know: that a CQ holds entries which we have already taken from it.
 */
#ifndef HMEM_HOOK_OBJECT_SETS_H
#define HMEM_HOOK_OBJECT_SETS_H

#include "inner/wrapper.h"

/* Works like fi_wait_open(). */
int hmem_wait_open(struct fid_fabric *fabric, struct fi_wait_attr *attr, struct fid_wait **wait);

/* Works like fi_poll_open(). */
int hmem_poll_open(struct fid_domain *domain, struct fi_poll_attr *attr, struct fid_poll **poll);

/* Works like fi_trywait(), and also returns -FI_EAGAIN if the hook has something pending. */
int hmem_trywait(struct fid_fabric *fabric, struct fid **fids, int count);

/*
 * Returns the `wait_set` to put in the provider's attributes. It is unwrapped only if `wait_obj` is
 * FI_WAIT_SET, because otherwise it may be uninitialised.
 */
struct fid_wait *hmem_inner_wait_set(enum fi_wait_obj wait_obj, struct fid_wait *wait_set);

/* Adds a CQ or counter to the wait set that its attributes name, if that is one of the hook's. */
void hmem_wait_set_join(struct hmem_set_member *membership, struct hmem_object *member,
			enum fi_wait_obj wait_obj, struct fid_wait *wait_set);

/* Removes a CQ or counter from its wait set, if it is in one. */
void hmem_wait_set_leave(struct hmem_set_member *membership);

#endif
