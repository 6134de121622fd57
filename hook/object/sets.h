/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Wait sets, poll sets and fi_trywait(). The provider does the waiting. We add what it cannot
 * know: that a CQ holds entries which we have already taken from it.
 */
#ifndef HMEM_HOOK_OBJECT_SETS_H
#define HMEM_HOOK_OBJECT_SETS_H

#include "inner/wrapper.h"

int hmem_wait_open(struct fid_fabric *fabric, struct fi_wait_attr *attr, struct fid_wait **wait);
int hmem_poll_open(struct fid_domain *domain, struct fi_poll_attr *attr, struct fid_poll **poll);
int hmem_trywait(struct fid_fabric *fabric, struct fid **fids, int count);

/* For an attribute structure, whose wait_set is rubbish unless wait_obj is FI_WAIT_SET. */
struct fid_wait *hmem_inner_wait_set(enum fi_wait_obj wait_obj, struct fid_wait *wait_set);

/* Both do nothing unless the attributes named a wait set of ours. */
void hmem_wait_set_join(struct hmem_set_member *membership, struct hmem_object *member,
			enum fi_wait_obj wait_obj, struct fid_wait *wait_set);
void hmem_wait_set_leave(struct hmem_set_member *membership);

#endif
