/* SPDX-License-Identifier: BSD-2-Clause */
/* The real driver still exports these names, for old versions with other rules or 32-bit sizes. */
#include "driver.h"

static int trap(void)
{
	sim_fault("a CUDA function was resolved without its _v2");
	return HMEM_CU_INVALID_CONTEXT;
}

#define TRAP SIMGPU_API __attribute__((alias("trap")))

TRAP int cuCtxCreate(void);
TRAP int cuCtxDestroy(void);
TRAP int cuCtxPopCurrent(void);
TRAP int cuCtxPushCurrent(void);
TRAP int cuDevicePrimaryCtxRelease(void);
TRAP int cuDevicePrimaryCtxReset(void);
TRAP int cuEventDestroy(void);
TRAP int cuIpcOpenMemHandle(void);
TRAP int cuMemAlloc(void);
TRAP int cuMemAllocHost(void);
TRAP int cuMemAllocPitch(void);
TRAP int cuMemFree(void);
TRAP int cuMemGetAddressRange(void);
TRAP int cuMemHostRegister(void);
TRAP int cuMemcpy2D(void);
TRAP int cuMemcpy2DAsync(void);
TRAP int cuMemcpyDtoD(void);
TRAP int cuMemcpyDtoDAsync(void);
TRAP int cuMemcpyDtoH(void);
TRAP int cuMemcpyDtoHAsync(void);
TRAP int cuMemcpyHtoD(void);
TRAP int cuMemcpyHtoDAsync(void);
TRAP int cuMemsetD8(void);
TRAP int cuStreamDestroy(void);
