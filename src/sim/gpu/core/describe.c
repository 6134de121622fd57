/* SPDX-License-Identifier: BSD-2-Clause */
/* What the simulated NIC may ask about an address. */
#include "core.h"

HMEM_THREAD_LOCAL unsigned sim_context_depth;

/* Memory from the layer under the runtime names its device by the slot, and not by the ordinal. */
static int ordinal_of(const struct sim_memory *memory)
{
	for (int i = 0; memory->origin == SIM_BYPASSED && i < sim_device_count(memory->runtime);
	     i++)
		if (sim_device_slot(memory->runtime, i) == memory->device)
			return i;
	return memory->device;
}

bool simgpu_describe(const void *addr, struct simgpu_facts *facts)
{
	for (enum hmem_runtime_id id = 0; id < HMEM_RUNTIME_COUNT; id++) {
		const struct sim_memory *memory = sim_find(id, (uintptr_t)addr);

		if (!memory)
			continue;
		*facts = (struct simgpu_facts){
			.runtime = id,
			.kind = memory->kind,
			.device = ordinal_of(memory),
			.rdma_capable = memory->rdma_capable,
			.context_current = id != HMEM_CUDA || sim_context_depth,
		};
		return true;
	}
	return false;
}
