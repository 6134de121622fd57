/* SPDX-License-Identifier: BSD-2-Clause */
/* Allocating and pinning. */
#include "driver.h"

enum {
	PITCH_ALIGNMENT = 512,
	NO_LOCATION = -2
};

static int allocate(enum simgpu_kind kind, size_t size, unsigned long long *addr)
{
	struct sim_memory wanted = { .runtime = HMEM_CUDA, .kind = kind, .size = size };
	struct cu_context *context;
	const int result = cu_current_uncaptured(&context);

	if (result || !size || !addr)
		return result ? result : HMEM_CU_INVALID_VALUE;
	wanted.device = context->device;
	wanted.owner = context;
	wanted.rdma_capable = kind != SIMGPU_MANAGED;
	*addr = sim_alloc(&wanted);
	return *addr ? 0 : HMEM_CU_OUT_OF_MEMORY;
}

/* `kinds` is a mask of those that the call may free. */
static int release(uintptr_t addr, unsigned kinds)
{
	struct cu_context *context;
	const int result = cu_current_uncaptured(&context);
	const struct sim_memory *memory = sim_find(HMEM_CUDA, addr);

	if (result || !addr)
		return result;
	if (!memory || !(kinds & 1U << memory->kind) || memory->origin != SIM_ALLOCATED)
		return HMEM_CU_INVALID_VALUE;
	sim_wait(&(struct sim_stream){ .owner = context, .blocking = true }, SIM_ALL_WORK);
	return sim_free(HMEM_CUDA, addr) ? 0 : HMEM_CU_INVALID_VALUE;
}

int cuMemAlloc_v2(unsigned long long *addr, size_t size)
{
	return allocate(SIMGPU_PLAIN, size, addr);
}

int cuMemAllocManaged(unsigned long long *addr, size_t size, unsigned flags)
{
	return flags ? allocate(SIMGPU_MANAGED, size, addr) : HMEM_CU_INVALID_VALUE;
}

int cuMemFree_v2(unsigned long long addr)
{
	return release(addr, 1U << SIMGPU_PLAIN | 1U << SIMGPU_MANAGED | 1U << SIMGPU_POOL);
}

int cuMemHostAlloc(void **addr, size_t size, unsigned flags)
{
	return sim_call(SIMGPU_PIN) ?
		       allocate(SIMGPU_PINNED_HOST, size, (unsigned long long *)addr) :
		       HMEM_CU_OUT_OF_MEMORY;
}

SIMGPU_API int cuMemAllocHost_v2(void **addr, size_t size)
{
	return cuMemHostAlloc(addr, size, 0);
}

int cuMemFreeHost(void *addr)
{
	return release((uintptr_t)addr, 1U << SIMGPU_PINNED_HOST);
}

int cuMemHostRegister_v2(void *host, size_t size, unsigned flags)
{
	struct sim_memory wanted = { .runtime = HMEM_CUDA,
				     .kind = SIMGPU_PINNED_HOST,
				     .origin = SIM_REGISTERED,
				     .size = size,
				     .rdma_capable = true };
	struct cu_context *context;
	const int result =
		sim_call(SIMGPU_PIN) ? cu_current_uncaptured(&context) : HMEM_CU_OUT_OF_MEMORY;

	if (result || !host || !size || simgpu_is_device_address(host))
		return result ? result : HMEM_CU_INVALID_VALUE;
	wanted.device = context->device;
	wanted.owner = context;
	return sim_register(&wanted, (uintptr_t)host) ? 0 : HMEM_CU_ALREADY_REGISTERED;
}

int cuMemHostUnregister(void *host)
{
	struct cu_context *context;
	const int result = cu_current_uncaptured(&context);
	const struct sim_memory *memory = sim_find(HMEM_CUDA, (uintptr_t)host);

	if (result || !memory || memory->origin != SIM_REGISTERED)
		return result ? result : HMEM_CU_NOT_REGISTERED;
	return sim_free(HMEM_CUDA, (uintptr_t)host) ? 0 : HMEM_CU_INVALID_VALUE;
}

int cuMemAllocPitch_v2(unsigned long long *addr, size_t *pitch, size_t width, size_t height,
		       unsigned element)
{
	size_t size;

	if (!pitch || width > SIM_MAX_PITCH || (element != 4 && element != 8 && element != 16))
		return HMEM_CU_INVALID_VALUE;
	*pitch = hmem_align_up(width, PITCH_ALIGNMENT);
	return __builtin_mul_overflow(*pitch, height, &size) ? HMEM_CU_OUT_OF_MEMORY :
							       allocate(SIMGPU_PLAIN, size, addr);
}

int cuMemGetInfo_v2(size_t *free_bytes, size_t *total)
{
	struct cu_context *context;
	const int result = cu_current(&context);

	if (!result && free_bytes)
		*free_bytes = sim_free_bytes(HMEM_CUDA);
	if (!result && total)
		*total = SIM_MEMORY_SIZE;
	return result;
}

int cuMemHostGetDevicePointer_v2(unsigned long long *addr, void *host, unsigned flags)
{
	struct cu_context *context;
	const int result = cu_current(&context);
	const struct sim_memory *memory = sim_find(HMEM_CUDA, (uintptr_t)host);

	if (result || flags || !addr || !memory || simgpu_is_device_address(host))
		return result ? result : HMEM_CU_INVALID_VALUE;
	*addr = (uintptr_t)host;
	return 0;
}

/* Managed memory never migrates here, so it has no preferred location. */
int cuMemRangeGetAttribute(void *value, size_t size, int name, unsigned long long addr, size_t len)
{
	const int result = cu_status();

	if (result || name != SIM_CU_RANGE_PREFERRED_LOCATION)
		return result ? result : HMEM_CU_NOT_SUPPORTED;
	if (size != sizeof(int) || !sim_is_managed(HMEM_CUDA, addr, len))
		return HMEM_CU_INVALID_VALUE;
	*(int *)value = NO_LOCATION;
	return 0;
}
