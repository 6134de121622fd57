/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory for other devices and other processes. */
#include "driver.h"

enum {
	ALREADY_MAPPED = 208
};

/* Small allocations share pages, so a page counts as mapped if any of it is. */
static const struct sim_memory *memory_in_page(uintptr_t page)
{
	const struct sim_memory *memory = NULL;

	for (size_t offset = 0; offset < SIM_PAGE && !memory; offset += 256)
		memory = sim_find(HMEM_CUDA, page + offset);
	return memory;
}

static bool is_exportable(uintptr_t addr, size_t len)
{
	const uintptr_t end = addr + len;
	int device = -1;

	while (addr < end) {
		const struct sim_memory *memory = memory_in_page(addr);

		if (!memory || !memory->rdma_capable || !simgpu_is_device_address((void *)addr) ||
		    (device >= 0 && memory->device != device && cu_is_mapping(memory)))
			return false;
		device = memory->device;
		addr = hmem_align_up(memory->base + memory->size, SIM_PAGE);
	}
	return device >= 0;
}

int cuMemGetHandleForAddressRange(void *handle, unsigned long long addr, size_t len, int type,
				  unsigned long long flags)
{
	struct cu_context *context;
	const int result = sim_call(SIMGPU_EXPORT) ? cu_current(&context) : HMEM_CU_UNKNOWN;
	int fd;

	/* The only flag asks for a PCIe mapping, which few systems have. */
	if (result || sim_state.switches.no_dmabuf || flags)
		return result ? result : HMEM_CU_NOT_SUPPORTED;
	if (type != HMEM_CU_HANDLE_DMA_BUF || (addr | len) % SIM_PAGE || !is_exportable(addr, len))
		return HMEM_CU_INVALID_VALUE;
	fd = sim_export(HMEM_CUDA, addr, len);
	if (fd < 0)
		return HMEM_CU_OUT_OF_MEMORY;
	*(int *)handle = fd;
	return 0;
}

static int begin_ipc(enum simgpu_call call, struct cu_context **context)
{
	const int result = sim_call(call) ? cu_current(context) : HMEM_CU_UNKNOWN;

	return !result && sim_state.switches.no_ipc ? HMEM_CU_NOT_SUPPORTED : result;
}

int cuIpcGetMemHandle(struct hmem_ipc_handle *handle, unsigned long long addr)
{
	struct cu_context *context;
	const int result = begin_ipc(SIMGPU_IPC_EXPORT, &context);

	return result || sim_ipc_export(HMEM_CUDA, addr, handle) ? result : HMEM_CU_INVALID_VALUE;
}

int cuIpcOpenMemHandle_v2(unsigned long long *addr, struct hmem_ipc_handle handle, unsigned flags)
{
	struct sim_memory wanted = { .runtime = HMEM_CUDA, .kind = SIMGPU_PLAIN };
	struct cu_context *context;
	const int result = begin_ipc(SIMGPU_IPC_OPEN, &context);

	if (result || flags != HMEM_CU_IPC_LAZY_PEER_ACCESS)
		return result ? result : HMEM_CU_INVALID_VALUE;
	wanted.device = context->device;
	wanted.owner = context;
	if (sim_ipc_is_own(&handle))
		return HMEM_CU_INVALID_CONTEXT;
	if (sim_ipc_clashes(&wanted, &handle))
		return ALREADY_MAPPED;
	*addr = sim_ipc_open(&wanted, &handle);
	return *addr ? 0 : HMEM_CU_INVALID_HANDLE;
}

int cuIpcCloseMemHandle(unsigned long long addr)
{
	struct cu_context *context;
	const int result = sim_call(SIMGPU_IPC_CLOSE) ? cu_current(&context) : HMEM_CU_UNKNOWN;
	const struct sim_memory *memory = sim_find(HMEM_CUDA, addr);

	if (result)
		return result;
	if (memory && memory->owner != context)
		return HMEM_CU_INVALID_CONTEXT;
	return sim_ipc_close(HMEM_CUDA, addr) ? 0 : HMEM_CU_INVALID_VALUE;
}
