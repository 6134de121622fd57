/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory for other processes. A handle is a descriptor's number, which means nothing elsewhere. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "loader.h"

static int begin_ipc(enum simgpu_call call, const void *context)
{
	const int result = sim_call(call) ? ze_check_context(context) : HMEM_ZE_UNKNOWN;

	return !result && sim_state.switches.no_ipc ? HMEM_ZE_UNSUPPORTED_FEATURE : result;
}

/* The rest of the handle is left as it was. */
int zeMemGetIpcHandle(void *context, const void *addr, struct hmem_ipc_handle *handle)
{
	const int result = begin_ipc(SIMGPU_IPC_EXPORT, context);
	const struct sim_memory *memory = ze_find(context, addr);
	struct hmem_ze_ipc_head head;

	if (result || !memory)
		return result ? result : HMEM_ZE_INVALID_ARGUMENT;
	memset(&head, 0, sizeof(head));
	head.pool_offset = memory->base - memory->outer_base;
	head.pid = sim_state.switches.ze_opaque_handles ? (uint32_t)getpid() : 0;
	head.fd = sim_ipc_export_file(HMEM_ZE, (uintptr_t)addr);
	if (head.fd < 0)
		return HMEM_ZE_INVALID_ARGUMENT;
	memcpy(handle, &head, sizeof(head));
	return 0;
}

/* The driver counts by the descriptor's number, so a stale handle could take another's count. */
int zeMemPutIpcHandle(void *context, struct hmem_ipc_handle handle)
{
	const int result = ze_check_context(context);
	struct hmem_ze_ipc_head head;

	if (result || sim_state.switches.ze_no_ipc_put)
		return result ? result : HMEM_ZE_UNSUPPORTED_FEATURE;
	memcpy(&head, &handle, sizeof(head));
	if (!sim_ipc_put_file(head.fd))
		sim_fault("a Level Zero handle was put after its descriptor had been closed");
	return 0;
}

/* The caller keeps its descriptor. */
static bool read_descriptor(const struct hmem_ze_ipc_head *head, struct hmem_ipc_handle *inner)
{
	char path[64];
	bool whole;
	int fd = head->fd;

	if (head->pid) {
		snprintf(path, sizeof(path), "/proc/%u/fd/%d", head->pid, head->fd);
		fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	}
	if (fd < 0)
		return false;
	whole = pread(fd, inner, sizeof(*inner), 0) == sizeof(*inner);
	if (head->pid)
		close(fd);
	return whole;
}

int zeMemOpenIpcHandle(void *context, void *device, struct hmem_ipc_handle handle, uint32_t flags,
		       void **addr)
{
	const struct sim_memory wanted = { .runtime = HMEM_ZE,
					   .kind = SIMGPU_PLAIN,
					   .device = ze_device_index(device),
					   .owner = context };
	const int result = begin_ipc(SIMGPU_IPC_OPEN, context);
	struct hmem_ipc_handle inner;
	struct hmem_ze_ipc_head head;
	uintptr_t base;

	if (result || wanted.device < 0)
		return result ? result : ZE_INVALID_HANDLE;
	memcpy(&head, &handle, sizeof(head));
	base = read_descriptor(&head, &inner) ? sim_ipc_open(&wanted, &inner) : 0;
	if (!base)
		return HMEM_ZE_INVALID_ARGUMENT;

	/* Intel's driver adds the offset unchecked. */
	*addr = (void *)(base + head.pool_offset);
	return 0;
}

int zeMemCloseIpcHandle(void *context, const void *addr)
{
	const int result = sim_call(SIMGPU_IPC_CLOSE) ? ze_check_context(context) : HMEM_ZE_UNKNOWN;
	const struct sim_memory *memory = ze_find(context, addr);

	if (result)
		return result;
	return memory && sim_ipc_close(HMEM_ZE, memory->base) ? 0 : HMEM_ZE_INVALID_ARGUMENT;
}
