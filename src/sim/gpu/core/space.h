/* SPDX-License-Identifier: BSD-2-Clause */
/* Hands out parts of a range of numbers, in O(log n). The caller locks. */
#ifndef HMEM_SIM_GPU_SPACE_H
#define HMEM_SIM_GPU_SPACE_H

#include "hmem/util.h"

struct sim_hole;

/* Empty when zeroed. The range must not include 0. */
struct sim_space {
	RB_HEAD(sim_holes_by_start, sim_hole) by_start;
	RB_HEAD(sim_holes_by_size, sim_hole) by_size;
	uintptr_t last_given;
};

/* 0 if there is no room. Prefers what was given back last, as that is what exposes stale caches. */
uintptr_t sim_space_take(struct sim_space *space, size_t size, size_t alignment);
void sim_space_give(struct sim_space *space, uintptr_t start, size_t size);
void sim_space_clear(struct sim_space *space);

#endif
