/* SPDX-License-Identifier: BSD-2-Clause */
/* Moving the bytes of an inbound transfer. */
#ifndef HMEM_HOOK_PEER_FETCH_H
#define HMEM_HOOK_PEER_FETCH_H

#include "peer/inbound.h"

/* Stores the bytes that came with the RTS. */
int hmem_fetch_inline(struct hmem_inbound *in);

/* Takes the next step, and adds to `landed`. It gives -FI_EAGAIN if it could only wait. */
int hmem_fetch_more(struct hmem_inbound *in);

#endif
