/* SPDX-License-Identifier: BSD-2-Clause */
#include "memory.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include <rdma/fi_errno.h>

#include "hmem/device.h"
#include "hmem/simgpu.h"
#include "hmem/symbols.h"

static struct {
	__typeof__(simgpu_is_device_address) *is_device_address;
	__typeof__(simgpu_describe) *describe;
	__typeof__(simgpu_pin) *pin;
	__typeof__(simgpu_pin_dmabuf) *pin_dmabuf;
	__typeof__(simgpu_unpin) *unpin;
	__typeof__(simgpu_pin_is_current) *is_current;
	__typeof__(simgpu_dma_read) *read;
	__typeof__(simgpu_dma_write) *write;
} sim;

static bool find_simulator(void)
{
	const struct hmem_symbol symbols[] = {
		{ "simgpu_is_device_address", &sim.is_device_address, true },
		{ "simgpu_describe", &sim.describe, true },
		{ "simgpu_pin", &sim.pin, true },
		{ "simgpu_pin_dmabuf", &sim.pin_dmabuf, true },
		{ "simgpu_unpin", &sim.unpin, true },
		{ "simgpu_pin_is_current", &sim.is_current, true },
		{ "simgpu_dma_read", &sim.read, true },
		{ "simgpu_dma_write", &sim.write, true },
	};
	void *library = dlopen(SIMGPU_LIBRARY, RTLD_LAZY | RTLD_NOLOAD);

	if (!library)
		dlerror();
	return library && !hmem_symbols_resolve(library, symbols, HMEM_COUNT(symbols));
}

static int read_load_count(struct dl_phdr_info *info, size_t size, void *count)
{
	*(unsigned long long *)count = info->dlpi_adds;
	return 1;
}

/* A dlopen() that misses searches the disk, so it is retried only after a library has loaded. */
static bool is_simulated(void)
{
	static unsigned long long tried_at;
	static bool found;
	unsigned long long loads = 0;

	if (found)
		return true;
	dl_iterate_phdr(read_load_count, &loads);
	if (loads != tried_at)
		found = find_simulator();
	tried_at = loads;
	return found;
}

static bool query_real(const void *addr, struct hmem_memory *memory)
{
	hmem_device_init();
	return hmem_device_query(HMEM_ALL_RUNTIMES, addr, memory);
}

bool simnic_memory_is_device(const void *addr)
{
	struct hmem_memory memory;

	if (is_simulated())
		return sim.is_device_address(addr);
	return query_real(addr, &memory) && !(memory.flags & HMEM_MEMORY_MANAGED);
}

static const enum fi_hmem_iface ifaces[HMEM_RUNTIME_COUNT] = {
	[HMEM_CUDA] = FI_HMEM_CUDA, [HMEM_HIP] = FI_HMEM_ROCR, [HMEM_ZE] = FI_HMEM_ZE
};

static bool describe_simulated(const void *addr, struct simnic_facts *facts)
{
	struct simgpu_facts known;

	if (!sim.describe(addr, &known) || known.kind == SIMGPU_PINNED_HOST)
		return false;
	facts->iface = ifaces[known.runtime];
	facts->managed = known.kind == SIMGPU_MANAGED;
	facts->device = facts->managed || known.kind == SIMGPU_VMM_ON_HOST ? -1 : known.device;
	facts->rdma_capable = known.rdma_capable;
	facts->lacks_context = known.runtime == HMEM_CUDA && !known.context_current;
	return true;
}

bool simnic_memory_describe(const void *addr, struct simnic_facts *facts)
{
	struct hmem_memory memory;

	if (is_simulated())
		return describe_simulated(addr, facts);
	if (!query_real(addr, &memory))
		return false;
	facts->iface = ifaces[memory.runtime];
	facts->managed = memory.flags & HMEM_MEMORY_MANAGED;
	facts->device = facts->managed ? -1 : memory.device;
	facts->rdma_capable = !(memory.flags & (HMEM_MEMORY_MANAGED | HMEM_MEMORY_UNKNOWN));
	facts->lacks_context = false;
	return true;
}

bool simnic_region_pin(struct simnic_region *region, const struct hmem_fi_mr_dmabuf *dmabuf)
{
	struct hmem_memory memory;

	if (is_simulated()) {
		region->pin = dmabuf ? sim.pin_dmabuf(dmabuf->fd, dmabuf->offset, region->addr,
						      region->len) :
				       sim.pin(region->addr, region->len);
		region->on_device = region->pin != NULL;
	} else if (query_real(region->addr, &memory)) {
		region->id = memory.id;
		region->on_device =
			!hmem_device_check_bounds(&memory, (uintptr_t)region->addr, region->len);
	}
	return region->on_device;
}

void simnic_region_unpin(struct simnic_region *region)
{
	if (region->pin)
		sim.unpin(region->pin);
}

bool simnic_region_is_current(const struct simnic_region *region, const void *addr, size_t len)
{
	struct hmem_memory memory;

	if (region->pin)
		return sim.is_current(region->pin, addr, len);
	return query_real(region->addr, &memory) && memory.id == region->id;
}

static int copy_real(void *addr, void *bytes, size_t len, bool to_device)
{
	const struct hmem_copy copy = { .direction = to_device ? HMEM_TO_DEVICE : HMEM_TO_HOST,
					.device = (uintptr_t)addr,
					.host = bytes,
					.len = len };
	struct hmem_memory memory;

	if (!query_real(addr, &memory) || hmem_device_check_bounds(&memory, copy.device, len))
		return -FI_EFAULT;
	return hmem_device_copy(&memory, &copy, NULL) ? -FI_EIO : 0;
}

int simnic_region_copy(const struct simnic_region *region, void *addr, void *bytes, size_t len,
		       bool to_region)
{
	if (!len)
		return 0;
	if (!region || !region->on_device)
		memcpy(to_region ? addr : bytes, to_region ? bytes : addr, len);
	else if (!region->pin)
		return copy_real(addr, bytes, len, to_region);
	else if (to_region)
		sim.write(region->pin, addr, bytes, len);
	else
		sim.read(region->pin, addr, bytes, len);
	return 0;
}
