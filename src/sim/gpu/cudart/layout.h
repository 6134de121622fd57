/* SPDX-License-Identifier: BSD-2-Clause */
/* struct cudaDeviceProp in CUDA 12 and 13. test/abi/abi_cuda.c checks it against the header. */
#ifndef HMEM_SIM_GPU_CUDART_LAYOUT_H
#define HMEM_SIM_GPU_CUDART_LAYOUT_H

enum {
	SIM_CUDART12_PROPERTIES_SIZE = 1032,
	SIM_CUDART13_PROPERTIES_SIZE = 1008,
	SIM_CUDART_UUID_OFFSET = 256, /* The name comes before it. */
	SIM_CUDART_MEMORY_OFFSET = 288
};

/* X(field, its size, its offset in 12, its offset in 13, the driver's attribute that fills it) */
#define SIM_CUDART_PROPERTIES(X) \
	X(sharedMemPerBlock, 8, 296, 296, 8) \
	X(regsPerBlock, 4, 304, 304, 12) \
	X(warpSize, 4, 308, 308, 10) \
	X(memPitch, 8, 312, 312, 11) \
	X(maxThreadsPerBlock, 4, 320, 320, 1) \
	X(maxThreadsDim[0], 4, 324, 324, 2) \
	X(maxThreadsDim[1], 4, 328, 328, 3) \
	X(maxThreadsDim[2], 4, 332, 332, 4) \
	X(maxGridSize[0], 4, 336, 336, 5) \
	X(maxGridSize[1], 4, 340, 340, 6) \
	X(maxGridSize[2], 4, 344, 344, 7) \
	X(major, 4, 360, 360, 75) \
	X(minor, 4, 364, 364, 76) \
	X(multiProcessorCount, 4, 388, 384, 16) \
	X(canMapHostMemory, 4, 400, 392, 19) \
	X(pciBusID, 4, 584, 568, 33) \
	X(asyncEngineCount, 4, 600, 584, 40) \
	X(unifiedAddressing, 4, 604, 588, 41) \
	X(maxThreadsPerMultiProcessor, 4, 624, 604, 39) \
	X(managedMemory, 4, 652, 636, 83) \
	X(concurrentManagedAccess, 4, 676, 656, 89) \
	X(hostRegisterSupported, 4, 728, 704, 99) \
	X(memoryPoolsSupported, 4, 744, 720, 115) \
	X(gpuDirectRDMASupported, 4, 748, 724, 116) \
	X(gpuDirectRDMAWritesOrdering, 4, 756, 732, 118)

#endif
