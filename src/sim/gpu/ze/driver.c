/* SPDX-License-Identifier: BSD-2-Clause */
/* Starting Level Zero; its driver, devices, contexts and extensions. */
#include <string.h>

#include "loader.h"

enum {
	MOST_CONTEXTS = 256,
	TILES = 2,
	INIT_DRIVER_TYPE_DESC = 0x20021
};

/* Handles are the addresses of these. A context is alive while it holds the present epoch. */
static char driver;
static char devices[SIMGPU_DEVICES * (1 + TILES)]; /* The root devices come first. */
static atomic_uint contexts[MOST_CONTEXTS];
static atomic_uint epoch; /* a forked child starts another */

int zeInit(uint32_t flags)
{
	const enum sim_phase phase = sim_phases[HMEM_ZE];

	if (phase == SIM_FORKED)
		epoch++;
	if (phase == SIM_COLD || phase == SIM_FORKED)
		sim_start(HMEM_ZE);
	return ze_status();
}

int ze_check_desc(const void *desc, int stype)
{
	const struct ze_header *header = desc;

	if (!header)
		return ZE_INVALID_POINTER;
	return ze_type_is(header->stype, stype) && !header->next ? 0 : HMEM_ZE_INVALID_ARGUMENT;
}

/* A count of 0, or no array, asks how many there are. */
static int enumerate(int result, char *first, uint32_t total, uint32_t *count, void **handles)
{
	if (result || !count)
		return result ? result : ZE_INVALID_POINTER;
	if (!*count || !handles) {
		*count = total;
		return 0;
	}
	*count = (uint32_t)hmem_min(*count, total);
	for (uint32_t i = 0; i < *count; i++)
		handles[i] = first + i;
	return 0;
}

int ze_check_driver(const void *handle)
{
	return ze_status() || handle == &driver ? ze_status() : ZE_INVALID_HANDLE;
}

int zeDriverGet(uint32_t *count, void **drivers)
{
	return enumerate(ze_status(), &driver, 1, count, drivers);
}

int zeInitDrivers(uint32_t *count, void **drivers, const void *desc)
{
	const int result = ze_check_desc(desc, INIT_DRIVER_TYPE_DESC);

	return enumerate(result ? result : zeInit(0), &driver, 1, count, drivers);
}

/* With one driver, the loader wraps no handle. */
int zelLoaderTranslateHandle(int type, void *handle, void **translated)
{
	*translated = handle;
	return 0;
}

int zeDeviceGet(void *handle, uint32_t *count, void **found)
{
	return enumerate(ze_check_driver(handle), devices, SIMGPU_DEVICES, count, found);
}

int ze_check_device(const void *device)
{
	return ze_device_index(device) < 0 ? ZE_INVALID_HANDLE : ze_status();
}

int zeDeviceGetSubDevices(void *device, uint32_t *count, void **found)
{
	const int root = ze_device_index(device);

	if (root < 0 || device != &devices[root] || !sim_state.switches.ze_two_tiles)
		return enumerate(ze_check_device(device), NULL, 0, count, found);
	return enumerate(ze_status(), &devices[SIMGPU_DEVICES + root * TILES], TILES, count, found);
}

void *ze_device(int index)
{
	return &devices[index];
}

int ze_device_index(const void *device)
{
	const uintptr_t index = (uintptr_t)device - (uintptr_t)devices;

	if (index >= sizeof(devices))
		return -1;
	return (int)(index < SIMGPU_DEVICES ? index : (index - SIMGPU_DEVICES) / TILES);
}

int ze_tile_index(const void *device)
{
	const uintptr_t index = (uintptr_t)device - (uintptr_t)devices;

	return index < SIMGPU_DEVICES ? -1 : (int)((index - SIMGPU_DEVICES) % TILES);
}

int ze_check_context(const void *context)
{
	const uintptr_t index = ((uintptr_t)context - (uintptr_t)contexts) / sizeof(contexts[0]);
	const int result = ze_status();

	if (result || (index < MOST_CONTEXTS && contexts[index] == epoch + 1))
		return result;
	if (context)
		sim_fault("a Level Zero context was used after it was destroyed");
	return ZE_INVALID_HANDLE;
}

int zeContextCreate(void *handle, const struct hmem_ze_flags_desc *desc, void **context)
{
	int result =
		sim_call(SIMGPU_CONTEXT) ? ze_check_driver(handle) : HMEM_ZE_OUT_OF_HOST_MEMORY;

	if (!result)
		result = ze_check_desc(desc, HMEM_ZE_CONTEXT_DESC);
	if (result)
		return result;
	for (int i = 0; i < MOST_CONTEXTS; i++) {
		if (atomic_exchange(&contexts[i], epoch + 1) != epoch + 1) {
			*context = (void *)&contexts[i];
			return 0;
		}
	}
	return HMEM_ZE_OUT_OF_HOST_MEMORY;
}

/* Every context can use every device. */
int zeContextCreateEx(void *handle, const struct hmem_ze_flags_desc *desc, uint32_t count,
		      void **chosen, void **context)
{
	for (uint32_t i = 0; i < count; i++)
		if (!chosen || ze_device_index(chosen[i]) < 0)
			return ZE_INVALID_HANDLE;
	return zeContextCreate(handle, desc, context);
}

int zeContextGetStatus(void *context)
{
	return ze_check_context(context);
}

int zeContextDestroy(void *context)
{
	const int result = ze_check_context(context);

	if (result)
		return result;
	sim_reset(HMEM_ZE, context);
	*(atomic_uint *)context = 0;
	return 0;
}

/* Extensions lead straight into the driver, with no loader to notice that it has gone. */
static int check_extension_call(const void *handle)
{
	if (sim_phases[HMEM_ZE] == SIM_SHUT_DOWN)
		sim_fault("a Level Zero extension was called after the driver had shut down");
	if (handle != &driver)
		sim_fault("a Level Zero extension was given a handle that is not the driver's own");
	return ze_check_driver(handle);
}

static int import_pointer(void *handle, void *host, size_t len)
{
	const struct sim_memory wanted = { .runtime = HMEM_ZE,
					   .kind = SIMGPU_PINNED_HOST,
					   .origin = SIM_REGISTERED,
					   .size = len,
					   .rdma_capable = true };
	const int result =
		sim_call(SIMGPU_PIN) ? check_extension_call(handle) : HMEM_ZE_OUT_OF_HOST_MEMORY;

	if (result || !host || !len || simgpu_is_device_address(host))
		return result ? result : HMEM_ZE_INVALID_ARGUMENT;
	return sim_register(&wanted, (uintptr_t)host) || sim_covers(HMEM_ZE, (uintptr_t)host, len) ?
		       0 :
		       HMEM_ZE_INVALID_ARGUMENT;
}

static int release_pointer(void *handle, void *host)
{
	const int result = check_extension_call(handle);
	const struct sim_memory *memory = sim_find(HMEM_ZE, (uintptr_t)host);

	if (result || !memory || memory->origin != SIM_REGISTERED)
		return result ? result : HMEM_ZE_INVALID_ARGUMENT;
	sim_free(HMEM_ZE, memory->base);
	return 0;
}

int zeDriverGetExtensionFunctionAddress(void *handle, const char *name, void **function)
{
	const int result = ze_check_driver(handle);

	if (result)
		return result;
	if (!strcmp(name, "zexDriverImportExternalPointer"))
		*function = (void *)import_pointer;
	else if (!strcmp(name, "zexDriverReleaseImportedPointer"))
		*function = (void *)release_pointer;
	else
		return HMEM_ZE_INVALID_ARGUMENT;
	return 0;
}
