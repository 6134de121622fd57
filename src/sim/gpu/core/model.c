/* SPDX-License-Identifier: BSD-2-Clause */
/* What the driver's work costs under struct simgpu_model. */
#include <string.h>
#include <sys/mman.h>

#include "core.h"

static int64_t busy_until[2]; /* There is one engine for each direction. */

static int64_t time_for(size_t bytes, uint64_t bytes_per_second)
{
	return (int64_t)(1e9 * (double)bytes / (double)bytes_per_second);
}

/* Drivers spin too, and a sleep would be far longer than most copies. */
void sim_spin_until(int64_t ns)
{
	while (ns && hmem_clock_ns(CLOCK_MONOTONIC) < ns)
		continue;
}

void sim_spend(uint64_t ns)
{
	if (ns)
		sim_spin_until(hmem_clock_ns(CLOCK_MONOTONIC) + (int64_t)ns);
}

int64_t sim_model_schedule(bool to_device, size_t bytes)
{
	const struct simgpu_model *model = &sim_state.model;
	int64_t *engine = &busy_until[to_device];
	int64_t start;

	if (!model->bytes_per_second)
		return 0;
	start = hmem_clock_ns(CLOCK_MONOTONIC) + (int64_t)model->latency_ns;
	*engine = (start > *engine ? start : *engine) + (int64_t)model->setup_ns +
		  time_for(bytes, model->bytes_per_second);
	return *engine;
}

void sim_model_pin(uintptr_t addr, size_t len)
{
	const struct simgpu_model *model = &sim_state.model;

	if (!model->pin_bytes_per_second)
		return;
	madvise((void *)(addr - addr % SIM_PAGE), len + addr % SIM_PAGE, MADV_POPULATE_WRITE);
	sim_spend(model->pin_ns + (uint64_t)time_for(len, model->pin_bytes_per_second));
}

void sim_model_mapped_copy(bool writes, size_t len)
{
	const struct simgpu_model *model = &sim_state.model;
	const uint64_t rate =
		writes ? model->gdr_write_bytes_per_second : model->gdr_read_bytes_per_second;

	if (rate)
		sim_spend((writes ? model->gdr_write_ns : model->gdr_read_ns) +
			  (uint64_t)time_for(len, rate));
}

static bool is_pageable(enum hmem_runtime_id runtime, uintptr_t addr)
{
	return !simgpu_is_device_address((const void *)addr) && !sim_find(runtime, addr);
}

bool sim_model_page(const struct sim_copy *copy)
{
	static char staging[SIM_STAGING_SIZE];
	const bool reads = is_pageable(copy->runtime, copy->from);

	if (!sim_state.model.moves_no_bytes || copy->pattern ||
	    (!reads && !is_pageable(copy->runtime, copy->to)))
		return false;
	for (size_t row = 0; row < hmem_max(copy->rows, 1); row++) {
		for (size_t done = 0, len; done < copy->len; done += len) {
			len = hmem_min(copy->len - done, sizeof(staging));
			if (reads)
				memcpy(staging, (char *)copy->from + row * copy->from_pitch + done,
				       len);
			else
				memcpy((char *)copy->to + row * copy->to_pitch + done, staging,
				       len);
		}
	}
	return true;
}
