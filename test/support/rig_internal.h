/* SPDX-License-Identifier: BSD-2-Clause */
/* Shared by the files of the rig. */
#ifndef HMEM_TEST_SUPPORT_RIG_INTERNAL_H
#define HMEM_TEST_SUPPORT_RIG_INTERNAL_H

#include "rig.h"

#define RIG_PATIENCE_MS 15000
#define RIG_EXIT_SKIPPED 77

struct rig_runtime_facts {
	const char *name;
	enum hmem_runtime_id id;
	const char *library;
};

/* Among the simulators, HMEM_TEST_GPU may put another runtime in CUDA's place. */
const struct rig_runtime_facts *rig_runtime_facts(enum rig_runtime runtime);

/* The process in which cmocka runs, as against the children that a test starts. */
extern pid_t rig_process;

extern const struct rig_description rig_targets[];
extern const size_t rig_target_count;

/* These follow HMEM_TEST_TARGETS. The second complains if it is false. */
bool rig_target_is_chosen(const struct rig_description *target);
bool rig_chosen_targets_exist(void);

void rig_close_registrations(struct rig *rig);
void rig_free_buffers(struct rig *rig);

#endif
