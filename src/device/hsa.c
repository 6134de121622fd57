/* SPDX-License-Identifier: BSD-2-Clause */
/* Questions to HSA, the layer under HIP, which it answers without starting HIP. */
#include <stdio.h>

#include "hip.h"

/* The fields of a PCI address, as HSA packs them. */
enum {
	PCI_BUS_SHIFT = 8,
	PCI_DEVICE_SHIFT = 3,
	PCI_BUS_MASK = 0xff,
	PCI_DEVICE_MASK = 0x1f,
	PCI_FUNCTION_MASK = 7
};

bool hmem_hsa_is_up(const struct hmem_hip *api)
{
	uint16_t version;

	return !api->hsa_system_get_info ||
	       api->hsa_system_get_info(HMEM_HSA_INFO_VERSION_MAJOR, &version) !=
		       HMEM_HSA_NOT_INITIALIZED;
}

/* Returns false if HSA cannot be asked. */
static bool look_up(const struct hmem_hip *api, const void *addr, struct hmem_hsa_pointer *found)
{
	*found = (struct hmem_hsa_pointer){ .size = sizeof(*found) };
	return api->hsa_amd_pointer_info &&
	       !api->hsa_amd_pointer_info(addr, found, NULL, NULL, NULL);
}

static bool was_allocated(const struct hmem_hsa_pointer *found)
{
	return found->type != HMEM_HSA_POINTER_UNKNOWN && found->type != HMEM_HSA_POINTER_LOCKED;
}

/* HSA does not know virtual mappings, but the CPU cannot read those either. */
bool hmem_hsa_suspects(const struct hmem_hip *api, const void *addr)
{
	struct hmem_hsa_pointer found;

	return !look_up(api, addr, &found) || was_allocated(&found) || !hmem_host_can_read(addr);
}

static bool ask_agent(const struct hmem_hip *api, uint64_t agent, int question, uint32_t *answer)
{
	return agent && api->hsa_agent_get_info &&
	       !api->hsa_agent_get_info(agent, question, answer);
}

/* HIP_VISIBLE_DEVICES renumbers the devices for HIP alone, so the PCI address links the two. */
static void find_device(const struct hmem_hip *api, uint64_t agent, int *device)
{
	char name[sizeof("ffffffff:ff:1f.7")];
	uint32_t address = 0;
	uint32_t domain = 0;
	int found = 0;

	if (!api->hipDeviceGetByPCIBusId || !ask_agent(api, agent, HMEM_HSA_AGENT_BDF, &address))
		return;
	ask_agent(api, agent, HMEM_HSA_AGENT_DOMAIN, &domain);
	snprintf(name, sizeof(name), "%04x:%02x:%02x.%x", domain,
		 address >> PCI_BUS_SHIFT & PCI_BUS_MASK,
		 address >> PCI_DEVICE_SHIFT & PCI_DEVICE_MASK, address & PCI_FUNCTION_MASK);
	if (!api->hipDeviceGetByPCIBusId(&found, name))
		*device = found;
}

bool hmem_hsa_describe(const struct hmem_hip *api, const void *addr, struct hmem_memory *memory)
{
	struct hmem_hsa_pointer found;
	uint32_t kind = 0;

	if (!look_up(api, addr, &found))
		return true;
	/* Where the GPU can use any host memory, HIP 5.6 has the placeholder for every address. */
	if (!was_allocated(&found))
		return !hmem_host_can_read(addr);
	if (ask_agent(api, found.owner, HMEM_HSA_AGENT_KIND, &kind) && kind == HMEM_HSA_CPU)
		return false;
	if (hmem_within((uintptr_t)addr, 1, (uintptr_t)found.agent_base, found.bytes)) {
		memory->base = (uintptr_t)found.agent_base;
		memory->size = found.bytes;
	}
	find_device(api, found.owner, &memory->device);
	return true;
}

char *hmem_hsa_host_address(const struct hmem_hip *api, uintptr_t addr, size_t len)
{
	struct hmem_hsa_pointer found;

	if (!look_up(api, (const void *)addr, &found) || found.type != HMEM_HSA_POINTER_ALLOCATED ||
	    !found.host_base || !hmem_within(addr, len, (uintptr_t)found.agent_base, found.bytes))
		return NULL;
	return (char *)found.host_base + (addr - (uintptr_t)found.agent_base);
}
