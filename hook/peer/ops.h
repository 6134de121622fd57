/* SPDX-License-Identifier: BSD-2-Clause */
/* The one name by which the rest of the hook reaches this folder. */
#ifndef HMEM_HOOK_PEER_OPS_H
#define HMEM_HOOK_PEER_OPS_H

#include "xfer/peer_ops.h"

extern const struct hmem_peer_ops hmem_peer_ops;

#endif
