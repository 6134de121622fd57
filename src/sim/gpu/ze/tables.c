/* SPDX-License-Identifier: BSD-2-Clause */
/* The simulator as a driver: the real loader finds it through ZE_ENABLE_ALT_DRIVERS. */
#include "tables.h"

#include <string.h>

#include "loader.h"

enum {
	MAJOR_SHIFT = 16
};

#define SLOT(table, index, member, function, minor) { #table, (void *)(function), index, minor },

static const struct slot {
	const char *table;
	void *function;
	unsigned index;
	unsigned minor;
} slots[] = { SIM_ZE_SLOTS(SLOT) SIM_ZE_NEW_SLOTS(SLOT) };

/* An older loader's tables are shorter, and have no room for the functions that came later. */
static int fill(const char *name, unsigned version, void **table)
{
	if (!table)
		return ZE_INVALID_POINTER;
	for (const struct slot *slot = slots; slot < slots + HMEM_COUNT(slots); slot++)
		if (!strcmp(slot->table, name) && version >= (1U << MAJOR_SHIFT | slot->minor))
			table[slot->index] = slot->function;
	return 0;
}

SIMGPU_API int zeGetGlobalProcAddrTable(unsigned version, void **table)
{
	return fill("global", version, table);
}

SIMGPU_API int zeGetDriverProcAddrTable(unsigned version, void **table)
{
	return fill("driver", version, table);
}

SIMGPU_API int zeGetDeviceProcAddrTable(unsigned version, void **table)
{
	return fill("device", version, table);
}

SIMGPU_API int zeGetContextProcAddrTable(unsigned version, void **table)
{
	return fill("context", version, table);
}

SIMGPU_API int zeGetCommandQueueProcAddrTable(unsigned version, void **table)
{
	return fill("command_queue", version, table);
}

SIMGPU_API int zeGetCommandListProcAddrTable(unsigned version, void **table)
{
	return fill("command_list", version, table);
}

SIMGPU_API int zeGetFenceProcAddrTable(unsigned version, void **table)
{
	return fill("fence", version, table);
}

SIMGPU_API int zeGetEventPoolProcAddrTable(unsigned version, void **table)
{
	return fill("event_pool", version, table);
}

SIMGPU_API int zeGetEventProcAddrTable(unsigned version, void **table)
{
	return fill("event", version, table);
}

SIMGPU_API int zeGetMemProcAddrTable(unsigned version, void **table)
{
	return fill("mem", version, table);
}

SIMGPU_API int zeGetPhysicalMemProcAddrTable(unsigned version, void **table)
{
	return fill("physical_mem", version, table);
}

SIMGPU_API int zeGetVirtualMemProcAddrTable(unsigned version, void **table)
{
	return fill("virtual_mem", version, table);
}

SIMGPU_API int zeGetModuleProcAddrTable(unsigned version, void **table)
{
	return fill("module", version, table);
}

/* The loader refuses a driver that lacks one of these, though each may stay empty. */
static int leave_empty(unsigned version, void **table)
{
	return 0;
}

SIM_ALIAS(zeGetImageProcAddrTable, leave_empty);
SIM_ALIAS(zeGetKernelProcAddrTable, leave_empty);
SIM_ALIAS(zeGetModuleBuildLogProcAddrTable, leave_empty);
SIM_ALIAS(zeGetSamplerProcAddrTable, leave_empty);
SIM_ALIAS(zesGetDeviceProcAddrTable, leave_empty);
SIM_ALIAS(zesGetDiagnosticsProcAddrTable, leave_empty);
SIM_ALIAS(zesGetDriverProcAddrTable, leave_empty);
SIM_ALIAS(zesGetEngineProcAddrTable, leave_empty);
SIM_ALIAS(zesGetFabricPortProcAddrTable, leave_empty);
SIM_ALIAS(zesGetFanProcAddrTable, leave_empty);
SIM_ALIAS(zesGetFirmwareProcAddrTable, leave_empty);
SIM_ALIAS(zesGetFrequencyProcAddrTable, leave_empty);
SIM_ALIAS(zesGetGlobalProcAddrTable, leave_empty);
SIM_ALIAS(zesGetLedProcAddrTable, leave_empty);
SIM_ALIAS(zesGetMemoryProcAddrTable, leave_empty);
SIM_ALIAS(zesGetOverclockProcAddrTable, leave_empty);
SIM_ALIAS(zesGetPerformanceFactorProcAddrTable, leave_empty);
SIM_ALIAS(zesGetPowerProcAddrTable, leave_empty);
SIM_ALIAS(zesGetPsuProcAddrTable, leave_empty);
SIM_ALIAS(zesGetRasProcAddrTable, leave_empty);
SIM_ALIAS(zesGetSchedulerProcAddrTable, leave_empty);
SIM_ALIAS(zesGetStandbyProcAddrTable, leave_empty);
SIM_ALIAS(zesGetTemperatureProcAddrTable, leave_empty);
SIM_ALIAS(zetGetCommandListProcAddrTable, leave_empty);
SIM_ALIAS(zetGetContextProcAddrTable, leave_empty);
SIM_ALIAS(zetGetDebugProcAddrTable, leave_empty);
SIM_ALIAS(zetGetDeviceProcAddrTable, leave_empty);
SIM_ALIAS(zetGetKernelProcAddrTable, leave_empty);
SIM_ALIAS(zetGetMetricGroupProcAddrTable, leave_empty);
SIM_ALIAS(zetGetMetricProcAddrTable, leave_empty);
SIM_ALIAS(zetGetMetricQueryPoolProcAddrTable, leave_empty);
SIM_ALIAS(zetGetMetricQueryProcAddrTable, leave_empty);
SIM_ALIAS(zetGetMetricStreamerProcAddrTable, leave_empty);
SIM_ALIAS(zetGetModuleProcAddrTable, leave_empty);
SIM_ALIAS(zetGetTracerExpProcAddrTable, leave_empty);
