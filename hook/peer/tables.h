/* SPDX-License-Identifier: BSD-2-Clause */
/* The transfer calls of a cooperating endpoint. What needs no cooperation goes to the usual ones.
 */
#ifndef HMEM_HOOK_PEER_TABLES_H
#define HMEM_HOOK_PEER_TABLES_H

#include "data/tables.h"

extern struct fi_ops_tagged hmem_peer_tagged_ops;
extern struct fi_ops_rma hmem_peer_rma_ops;
extern struct fi_ops_atomic hmem_peer_atomic_ops;

#endif
