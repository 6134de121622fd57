/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The little of HSA that lies under HIP. The real functions are in a library that HIP's depends
 * on, so dlsym() on HIP's handle finds them there just as it does here. None starts HIP or touches
 * its last error, and only hsa_init() starts HSA.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime.h"

enum {
	HSA_ERROR = 0x1000,
	HSA_INVALID_ARGUMENT = 0x1001,
	HSA_INVALID_ALLOCATION = 0x1003,
	HSA_INVALID_AGENT = 0x1004,
	HSA_OUT_OF_RESOURCES = 0x1008,

	/* An agent's handle is this plus its slot, and the CPU comes after the GPUs. */
	FIRST_AGENT = 0x100,
	CPU_SLOT = SIMGPU_DEVICES,
	PCI_BUS_SHIFT = 8
};

/* A dma-buf keeps freed memory alive until it is closed. */
struct dmabuf {
	LIST_ENTRY(dmabuf) link;
	struct simgpu_pin *pin;
	int fd;
};

static LIST_HEAD(, dmabuf) dmabufs; /* under sim_lock() */

static atomic_bool started_here;

static int hsa_status(void)
{
	return sim_phases[HMEM_HIP] == SIM_RUNNING &&
			       (started_here || !sim_state.switches.hip_own_hsa) ?
		       0 :
		       HMEM_HSA_NOT_INITIALIZED;
}

bool hip_start_hsa(void)
{
	if (sim_phases[HMEM_HIP] == SIM_COLD && sim_hsa_slots())
		sim_start(HMEM_HIP);
	started_here = sim_phases[HMEM_HIP] == SIM_RUNNING;
	return started_here;
}

SIMGPU_API int hsa_init(void)
{
	return hip_start_hsa() ? 0 : HSA_OUT_OF_RESOURCES;
}

const struct sim_memory *hip_hsa_find(const void *addr)
{
	const struct sim_memory *memory = sim_find(HMEM_HIP, (uintptr_t)addr);
	const bool is_anothers = memory && memory->owner && !hip_owns(memory);

	/* HSA keeps virtual mappings in a table that its query does not search. */
	if (!memory || memory->kind == SIMGPU_VMM)
		return NULL;
	return is_anothers && sim_state.switches.hip_own_hsa ? NULL : memory;
}

static int slot_of(const struct sim_memory *memory)
{
	if (memory->kind == SIMGPU_PINNED_HOST || memory->kind == SIMGPU_MANAGED)
		return CPU_SLOT;
	return memory->origin == SIM_BYPASSED ? memory->device :
						sim_device_slot(HMEM_HIP, memory->device);
}

static int pointer_type(const struct sim_memory *memory)
{
	if (memory->origin == SIM_REGISTERED)
		return HMEM_HSA_POINTER_LOCKED;
	return memory->origin == SIM_IMPORTED ? HMEM_HSA_POINTER_IMPORTED :
						HMEM_HSA_POINTER_ALLOCATED;
}

/*
 * A real large BAR shows the memory at its device address. Here that address goes on faulting, so
 * that an access which has not asked HSA is still caught.
 */
static void *through_large_bar(void *base, size_t size)
{
	struct simgpu_pin *pin = simgpu_pin(base, size);
	void *alias = pin ? simgpu_pin_alias(pin) : NULL;

	simgpu_unpin(pin);
	return alias;
}

/* The list of agents that have access is not modelled. */
int hsa_amd_pointer_info(const void *addr, struct hmem_hsa_pointer *info, void *allocator,
			 uint32_t *agent_count, void **agents)
{
	const int result = sim_call(SIMGPU_QUERY) ? hsa_status() : HSA_ERROR;
	const struct sim_memory *memory = hip_hsa_find(addr);
	struct hmem_hsa_pointer found = { 0 };

	if (result || !addr || !info || !info->size)
		return result ? result : HSA_INVALID_ARGUMENT;
	if (memory)
		found = (struct hmem_hsa_pointer){ .type = pointer_type(memory),
						   .agent_base = (void *)memory->base,
						   .host_base = (void *)memory->base,
						   .bytes = memory->size,
						   .owner = FIRST_AGENT +
							    (uint64_t)slot_of(memory) };
	if (memory && sim_state.switches.large_bar)
		found.host_base = through_large_bar(found.agent_base, found.bytes);
	found.size = (uint32_t)hmem_min(info->size, sizeof(found));
	memcpy(info, &found, found.size);
	return 0;
}

int hsa_agent_get_info(uint64_t agent, int attribute, void *value)
{
	const int result = hsa_status();
	const uint64_t slot = agent - FIRST_AGENT;
	uint32_t *answer = value;

	if (result || slot > CPU_SLOT)
		return result ? result : HSA_INVALID_AGENT;
	if (attribute == HMEM_HSA_AGENT_KIND)
		*answer = slot == CPU_SLOT ? HMEM_HSA_CPU : HMEM_HSA_GPU;
	else if (attribute == HMEM_HSA_AGENT_BDF && slot != CPU_SLOT)
		*answer = (uint32_t)sim_slot_pci_bus((int)slot) << PCI_BUS_SHIFT;
	else if (attribute == HMEM_HSA_AGENT_DOMAIN)
		*answer = 0;
	else
		return HSA_INVALID_ARGUMENT;
	return 0;
}

int hsa_system_get_info(int attribute, void *value)
{
	const int result = hsa_status();

	if (result || attribute != HMEM_HSA_INFO_VERSION_MAJOR || !value)
		return result ? result : HSA_INVALID_ARGUMENT;
	*(uint16_t *)value = 1;
	return 0;
}

/* Each agent has one pool, whose handle is the agent's slot. */
SIMGPU_API int hsa_amd_memory_pool_allocate(uint64_t pool, size_t size, uint32_t flags, void **addr)
{
	const struct sim_memory wanted = { .runtime = HMEM_HIP,
					   .kind = pool == CPU_SLOT ? SIMGPU_PINNED_HOST :
								      SIMGPU_PLAIN,
					   .device = (int)(pool % SIMGPU_DEVICES),
					   .origin = SIM_BYPASSED,
					   .size = size,
					   .rdma_capable = true };
	const int result = hsa_status();

	if (result || !size || !addr || pool > CPU_SLOT)
		return result ? result : HSA_INVALID_ARGUMENT;
	*addr = (void *)sim_alloc(&wanted);
	return *addr ? 0 : HSA_OUT_OF_RESOURCES;
}

SIMGPU_API int hsa_amd_memory_pool_free(void *addr)
{
	const int result = hsa_status();

	return result || sim_free(HMEM_HIP, (uintptr_t)addr) ? result : HSA_INVALID_ALLOCATION;
}

static int export_range(uintptr_t start, size_t len, const void *addr)
{
	struct dmabuf *dmabuf = malloc(sizeof(*dmabuf));
	const int fd = dmabuf ? sim_export(HMEM_HIP, start, len) : -1;

	if (fd < 0) {
		free(dmabuf);
		return -1;
	}
	*dmabuf = (struct dmabuf){ .pin = simgpu_pin(addr, 1), .fd = fd };
	sim_lock();
	LIST_INSERT_HEAD(&dmabufs, dmabuf, link);
	sim_unlock();
	return fd;
}

/* Small allocations are fragments of a larger buffer, which is what the offset counts from. */
int hsa_amd_portable_export_dmabuf(const void *addr, size_t len, int *fd, uint64_t *offset)
{
	const int result = sim_call(SIMGPU_EXPORT) ? hsa_status() : HSA_ERROR;
	const struct sim_memory *memory = sim_find(HMEM_HIP, (uintptr_t)addr);
	uintptr_t start;

	if (result || sim_state.switches.no_dmabuf)
		return result ? result : HSA_ERROR;
	if (!memory || !len || !simgpu_is_device_address(addr) ||
	    !hmem_within((uintptr_t)addr, len, memory->base, memory->size))
		return HSA_INVALID_ALLOCATION;
	start = hmem_align_down(memory->base, SIM_GRANULE);
	*offset = (uintptr_t)addr - start;
	*fd = export_range(start, memory->base + memory->size - start, addr);
	return *fd < 0 ? HSA_OUT_OF_RESOURCES : 0;
}

int hsa_amd_portable_close_dmabuf(int fd)
{
	struct dmabuf *dmabuf;

	sim_lock();
	LIST_FOREACH(dmabuf, &dmabufs, link)
		if (dmabuf->fd == fd)
			break;
	if (dmabuf) {
		LIST_REMOVE(dmabuf, link);
		simgpu_unpin(dmabuf->pin);
		free(dmabuf);
	}
	sim_unlock();
	return close(fd) ? HSA_INVALID_ARGUMENT : 0;
}
