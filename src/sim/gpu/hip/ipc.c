/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory for other processes. */
#include "runtime.h"

enum {
	LAZY_PEER_ACCESS =
		SIM_HIP_MAJOR < 6 ? HMEM_HIP5_IPC_LAZY_PEER_ACCESS : HMEM_HIP6_IPC_LAZY_PEER_ACCESS
};

static int begin_ipc(enum simgpu_call call)
{
	const int result = hip_begin(call);

	return !result && sim_state.switches.no_ipc ? HMEM_HIP_NOT_SUPPORTED : result;
}

int hipIpcGetMemHandle(struct hmem_ipc_handle *handle, void *addr)
{
	const int result = begin_ipc(SIMGPU_IPC_EXPORT);

	return hip_checked(result,
			   !result && handle && sim_ipc_export(HMEM_HIP, (uintptr_t)addr, handle));
}

int hipIpcOpenMemHandle(void **addr, struct hmem_ipc_handle handle, unsigned flags)
{
	const struct sim_memory wanted = { .runtime = HMEM_HIP,
					   .kind = SIMGPU_PLAIN,
					   .device = hip_thread.device,
					   .owner = hip_owner(hip_thread.device) };
	const int result = hip_uncaptured(begin_ipc(SIMGPU_IPC_OPEN));

	if (result || !addr || flags != LAZY_PEER_ACCESS)
		return hip_checked(result, false);
	if (sim_ipc_is_own(&handle))
		return hip_return(HIP_INVALID_CONTEXT);
	*addr = (void *)sim_ipc_open(&wanted, &handle);
	return hip_return(*addr ? 0 : HIP_INVALID_DEVICE_POINTER);
}

/* It waits for every stream of the current device. */
int hipIpcCloseMemHandle(void *addr)
{
	const struct sim_stream all = { .owner = hip_owner(hip_thread.device), .blocking = true };
	const int result = hip_uncaptured(hip_begin(SIMGPU_IPC_CLOSE));

	if (result)
		return hip_return(result);
	sim_wait(&all, SIM_ALL_WORK);
	return hip_checked(0, sim_ipc_close(HMEM_HIP, (uintptr_t)addr));
}
