/* SPDX-License-Identifier: BSD-2-Clause */
/* Starting HIP, its devices, and each thread's state. */
#include <stdio.h>
#include <strings.h>

#include "runtime.h"

HMEM_THREAD_LOCAL struct hip_thread hip_thread;
atomic_bool hip_started;
char hip_owners[SIMGPU_DEVICES];

static atomic_uint device_flags[SIMGPU_DEVICES];
static atomic_uint peers[SIMGPU_DEVICES]; /* masks of the devices that each has access to */

/* HIP reads HIP_VISIBLE_DEVICES here, however long HSA has been up. */
int hip_start(void)
{
	const enum sim_phase phase = sim_phases[HMEM_HIP];

	if (phase == SIM_FORKED || phase == SIM_SHUT_DOWN)
		return phase == SIM_FORKED ? HIP_NOT_INITIALIZED : HMEM_HIP_DEINITIALIZED;
	if (!sim_choose_devices(HMEM_HIP) || (phase == SIM_RUNNING && !sim_call(SIMGPU_INIT)) ||
	    !hip_start_hsa())
		return HMEM_HIP_NO_DEVICE;
	hip_started = true;
	return 0;
}

int hip_uncaptured(int result)
{
	return result || sim_capture_allows(hip_thread.capture_mode) ? result :
								       HMEM_HIP_CAPTURE_UNSUPPORTED;
}

SIMGPU_API int hipInit(unsigned flags)
{
	return hip_checked(hip_status(), !flags);
}

/* Early releases of HIP 5 had no dma-buf export, so ours is a late one. */
int hipRuntimeGetVersion(int *version)
{
	const int minor = SIM_HIP_MAJOR == 5 ? 7 : 2;

	*version = SIM_HIP_MAJOR * HMEM_HIP_VERSION_PER_MAJOR + minor * 100000;
	return hip_return(hip_status());
}

SIM_ALIAS(hipDriverGetVersion, hipRuntimeGetVersion);

int hipPeekAtLastError(void)
{
	const int result = hip_status();

	return result ? hip_return(result) : hip_thread.last_error;
}

int hipGetLastError(void)
{
	const int error = hipPeekAtLastError();

	hip_thread.last_error = 0;
	return error;
}

#define NAME_OF(ours, theirs, value) { #theirs, value },

/* Errors come first in the list, and hipErrorUnknown is the last of them. */
SIMGPU_API const char *hipGetErrorName(int error)
{
	static const struct {
		const char *name;
		int value;
	} names[] = { SIM_HIP_ERRORS(NAME_OF) HMEM_HIP_CONSTANTS(NAME_OF) };
	size_t i = 0;

	while (names[i].value != error && names[i].value != HMEM_HIP_UNKNOWN)
		i++;
	return names[i].name;
}

SIMGPU_API const char *hipGetErrorString(int error)
{
	return hipGetErrorName(error);
}

int hipGetDeviceCount(int *count)
{
	const int result = hip_status();

	*count = result ? 0 : sim_device_count(HMEM_HIP);
	return hip_return(result);
}

int hipGetDevice(int *device)
{
	*device = hip_thread.device;
	return hip_return(hip_status());
}

int hip_check_device(int device)
{
	const int result = hip_status();

	return result || sim_is_device(HMEM_HIP, device) ? result : HMEM_HIP_INVALID_DEVICE;
}

int hipDeviceGetPCIBusId(char *id, int len, int device)
{
	const int result = hip_check_device(device);

	if (result || !id || len <= 0)
		return hip_checked(result, false);
	snprintf(id, (size_t)len, "0000:%02x:00.0",
		 sim_slot_pci_bus(sim_device_slot(HMEM_HIP, device)));
	return hip_return(0);
}

int hipSetDevice(int device)
{
	const int result = hip_begin(SIMGPU_CONTEXT);

	if (result || !sim_is_device(HMEM_HIP, device))
		return hip_return(result ? result : HMEM_HIP_INVALID_DEVICE);
	hip_thread.device = device;
	return hip_return(0);
}

int hipDeviceGetByPCIBusId(int *device, const char *id)
{
	const int result = hip_status();
	char own[SIM_PCI_ID_BYTES];

	for (int i = 0; !result && device && id && i < sim_device_count(HMEM_HIP); i++) {
		if (!hipDeviceGetPCIBusId(own, sizeof(own), i) && !strcasecmp(id, own)) {
			*device = i;
			return hip_return(0);
		}
	}
	return hip_checked(result, false);
}

int hipDeviceReset(void)
{
	const int result = hip_status();

	if (!result) {
		sim_reset(HMEM_HIP, hip_owner(hip_thread.device));
		device_flags[hip_thread.device] = 0;
	}
	return hip_return(result);
}

SIMGPU_API int hipSetDeviceFlags(unsigned flags)
{
	device_flags[hip_thread.device] = flags;
	return hip_return(hip_status());
}

SIMGPU_API int hipGetDeviceFlags(unsigned *flags)
{
	if (flags)
		*flags = device_flags[hip_thread.device];
	return hip_checked(hip_status(), flags);
}

SIMGPU_API int hipDeviceCanAccessPeer(int *can, int device, int peer)
{
	const int result = hip_check_device(device) ?: hip_check_device(peer);

	if (can)
		*can = !result && device != peer;
	return hip_checked(result, can);
}

/* Only kernels need peer access, so all that shows of it is these calls' errors. */
static int set_peer_access(int peer, bool enabled)
{
	atomic_uint *mask = &peers[hip_thread.device];
	const int result = hip_check_device(peer);

	if (result || peer == hip_thread.device)
		return result ?: HMEM_HIP_INVALID_DEVICE;
	if (enabled)
		return atomic_fetch_or(mask, 1U << peer) & 1U << peer ? HIP_PEER_ALREADY_ENABLED :
									0;
	return atomic_fetch_and(mask, ~(1U << peer)) & 1U << peer ? 0 : HIP_PEER_NOT_ENABLED;
}

SIMGPU_API int hipDeviceEnablePeerAccess(int peer, unsigned flags)
{
	return hip_return(flags ? HMEM_HIP_INVALID_VALUE : set_peer_access(peer, true));
}

SIMGPU_API int hipDeviceDisablePeerAccess(int peer)
{
	return hip_return(set_peer_access(peer, false));
}

SIMGPU_API int hipDeviceSynchronize(void)
{
	const struct sim_stream all = { .owner = hip_owner(hip_thread.device), .blocking = true };
	const int result = hip_uncaptured(hip_begin(SIMGPU_WAIT));

	if (!result)
		sim_wait(&all, SIM_ALL_WORK);
	return hip_return(result);
}

int hipThreadExchangeStreamCaptureMode(int *mode)
{
	const int previous = hip_thread.capture_mode;
	const int result = hip_status();

	if (result || !mode || *mode < 0 || *mode > HMEM_HIP_CAPTURE_RELAXED)
		return hip_checked(result, false);
	hip_thread.capture_mode = *mode;
	*mode = previous;
	return hip_return(0);
}
