/* SPDX-License-Identifier: BSD-2-Clause */
/* Moving the bytes of a pull. */
#ifndef HMEM_HOOK_PEER_FETCH_H
#define HMEM_HOOK_PEER_FETCH_H

#include "peer/pull.h"

int hmem_fetch_inline(struct hmem_pull *pull);

/* Takes the next step, adding to `landed`. -FI_EAGAIN if there was nothing to do but wait. */
int hmem_fetch_more(struct hmem_pull *pull);

#endif
