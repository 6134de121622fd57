/* SPDX-License-Identifier: BSD-2-Clause */
/* Deferred work: FI_QUEUE_WORK and FI_CANCEL_WORK. */
#ifndef HMEM_HOOK_OBJECT_DEFERRED_H
#define HMEM_HOOK_OBJECT_DEFERRED_H

#include <rdma/fi_trigger.h>

#include "xfer/domain.h"

/* Passes a control command for deferred work to the provider, with the provider's handles in it. */
int hmem_deferred_control(struct hmem_domain *domain, int command, struct fi_deferred_work *work);

#endif
