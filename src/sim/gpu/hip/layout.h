/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What only ordinary programs use of HIP. test/abi/abi_hip.c checks it against the installed
 * header, which has one of the two layouts of hipDeviceProp_t.
 */
#ifndef HMEM_SIM_GPU_HIP_LAYOUT_H
#define HMEM_SIM_GPU_HIP_LAYOUT_H

#include "../../../device/abi.h"

/* X(our name, the vendor's name, value) */
#define SIM_HIP_ERRORS(X) \
	X(HIP_NOT_INITIALIZED, hipErrorNotInitialized, 3) \
	X(HIP_INVALID_PITCH, hipErrorInvalidPitchValue, 12) \
	X(HIP_INVALID_SYMBOL, hipErrorInvalidSymbol, 13) \
	X(HIP_INVALID_DEVICE_POINTER, hipErrorInvalidDevicePointer, 17) \
	X(HIP_INVALID_DIRECTION, hipErrorInvalidMemcpyDirection, 21) \
	X(HIP_INVALID_CONTEXT, hipErrorInvalidContext, 201) \
	X(HIP_PEER_ALREADY_ENABLED, hipErrorPeerAccessAlreadyEnabled, 704) \
	X(HIP_PEER_NOT_ENABLED, hipErrorPeerAccessNotEnabled, 705)

#define SIM_HIP_CONSTANTS(X) \
	X(HIP_ATTRIBUTE_PCI_BUS, hipDeviceAttributePciBusId, 67) \
	X(HIP_ATTRIBUTE_UNIFIED, hipDeviceAttributeUnifiedAddressing, 85) \
	X(HIP_ATTRIBUTE_POOLS, hipDeviceAttributeMemoryPoolsSupported, 88) \
	X(HIP_EVENT_DISABLE_TIMING, hipEventDisableTiming, 2) \
	X(HIP_CPU_DEVICE, hipCpuDeviceId, -1)

enum {
	SIM_HIP_ERRORS(HMEM_ABI_CONSTANT) SIM_HIP_CONSTANTS(HMEM_ABI_CONSTANT)
};

/* X(field, its size, its offset before HIP 6, its offset since, attribute, its number, value) */
#define SIM_HIP_PROPERTIES(X) \
	X(sharedMemPerBlock, 8, 264, 296, MaxSharedMemoryPerBlock, 74, 65536) \
	X(regsPerBlock, 4, 272, 304, MaxRegistersPerBlock, 71, 65536) \
	X(warpSize, 4, 276, 308, WarpSize, 87, 64) \
	X(maxThreadsPerBlock, 4, 280, 320, MaxThreadsPerBlock, 56, 1024) \
	X(maxThreadsDim[0], 4, 284, 324, MaxBlockDimX, 26, 1024) \
	X(maxThreadsDim[1], 4, 288, 328, MaxBlockDimY, 27, 1024) \
	X(maxThreadsDim[2], 4, 292, 332, MaxBlockDimZ, 28, 1024) \
	X(maxGridSize[0], 4, 296, 336, MaxGridDimX, 29, INT32_MAX) \
	X(maxGridSize[1], 4, 300, 340, MaxGridDimY, 30, 65536) \
	X(maxGridSize[2], 4, 304, 344, MaxGridDimZ, 31, 65536) \
	X(major, 4, 328, 360, ComputeCapabilityMajor, 23, 9) \
	X(multiProcessorCount, 4, 336, 388, MultiprocessorCount, 63, 104) \
	X(maxThreadsPerMultiProcessor, 4, 344, 624, MaxThreadsPerMultiProcessor, 57, 2048) \
	X(pciBusID, 4, 368, 584, PciBusId, 67, 0) \
	X(canMapHostMemory, 4, 388, 400, CanMapHostMemory, 3, 1) \
	X(memPitch, 8, 712, 312, MaxPitch, 58, INT32_MAX) \
	X(managedMemory, 4, 772, 652, ManagedMemory, 24, 1) \
	X(concurrentManagedAccess, 4, 780, 676, ConcurrentManagedAccess, 9, 1)

/* The name comes first in both layouts. */
enum {
	SIM_HIP_NAME_BYTES = 256,
	SIM_HIP5_PROPERTIES_SIZE = 792,
	SIM_HIP5_MEMORY_OFFSET = 256,
	SIM_HIP5_ARCHITECTURE_OFFSET = 396,
	SIM_HIP6_PROPERTIES_SIZE = 1472,
	SIM_HIP6_MEMORY_OFFSET = 288,
	SIM_HIP6_ARCHITECTURE_OFFSET = 1160
};

#endif
