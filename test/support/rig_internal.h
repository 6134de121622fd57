/* SPDX-License-Identifier: BSD-2-Clause */
/* Shared by the files of the rig. */
#ifndef HMEM_TEST_SUPPORT_RIG_INTERNAL_H
#define HMEM_TEST_SUPPORT_RIG_INTERNAL_H

#include "rig.h"

#define RIG_PATIENCE_MS 15000

void rig_close_registrations(struct rig *rig);
void rig_free_buffers(struct rig *rig);

#endif
