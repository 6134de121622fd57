/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The little of HSA that lies under HIP. The real functions are in a library that HIP's depends
 * on, so dlsym() on HIP's handle finds them there just as it does here. None starts the runtime
 * but hsa_init(), and none touches HIP's last error.
 */
#include <stdlib.h>
#include <unistd.h>

#include "runtime.h"

enum {
	HSA_ERROR = 0x1000,
	HSA_INVALID_ARGUMENT = 0x1001,
	HSA_INVALID_ALLOCATION = 0x1003,
	HSA_OUT_OF_RESOURCES = 0x1008
};

/* A dma-buf keeps freed memory alive until it is closed. */
struct dmabuf {
	LIST_ENTRY(dmabuf) link;
	struct simgpu_pin *pin;
	int fd;
};

static LIST_HEAD(, dmabuf) dmabufs; /* under sim_lock() */

static int hsa_status(void)
{
	return sim_phases[HMEM_HIP] == SIM_RUNNING ? 0 : HMEM_HSA_NOT_INITIALIZED;
}

SIMGPU_API int hsa_init(void)
{
	return hip_status() ? HSA_OUT_OF_RESOURCES : 0;
}

int hsa_system_get_info(int attribute, void *value)
{
	const int result = hsa_status();

	if (result || attribute != HMEM_HSA_INFO_VERSION_MAJOR || !value)
		return result ? result : HSA_INVALID_ARGUMENT;
	*(uint16_t *)value = 1;
	return 0;
}

/* Every pool is device 0's. */
SIMGPU_API int hsa_amd_memory_pool_allocate(uint64_t pool, size_t size, uint32_t flags, void **addr)
{
	const struct sim_memory wanted = { .runtime = HMEM_HIP,
					   .kind = SIMGPU_PLAIN,
					   .origin = SIM_BYPASSED,
					   .size = size,
					   .rdma_capable = true };
	const int result = hsa_status();

	if (result || !size || !addr)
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
