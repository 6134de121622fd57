/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An ordinary program, built against Level Zero's own header and loader. It checks the usual calls,
 * and prints the PCI bus of each device that it sees.
 */
#include <level_zero/ze_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check(condition, #condition, __LINE__)
#define GIVES(result, call) CHECK((call) == ZE_RESULT_##result)
#define OK(call) GIVES(SUCCESS, call)
#define TYPE(name) .stype = ZE_STRUCTURE_TYPE_##name

enum {
	LEN = 4096,
	MOST_DEVICES = 8
};

static ze_driver_handle_t driver;
static ze_device_handle_t device;
static ze_context_handle_t context;
static char *on_device;
static char *on_host;

static void check(int holds, const char *condition, int line)
{
	if (holds)
		return;
	printf("line %d: not true: %s\n", line, condition);
	exit(1);
}

static void describe(ze_device_handle_t which)
{
	ze_device_properties_t properties = { TYPE(DEVICE_PROPERTIES) };
	ze_device_compute_properties_t compute = { TYPE(DEVICE_COMPUTE_PROPERTIES) };
	ze_device_memory_properties_t memory = { TYPE(DEVICE_MEMORY_PROPERTIES) };
	ze_pci_ext_properties_t pci = { TYPE(PCI_EXT_PROPERTIES) };
	uint32_t count = 0;

	OK(zeDeviceGetProperties(which, &properties));
	OK(zeDeviceGetComputeProperties(which, &compute));
	OK(zeDeviceGetMemoryProperties(which, &count, NULL));
	CHECK(count == 1);
	OK(zeDeviceGetMemoryProperties(which, &count, &memory));
	OK(zeDevicePciGetPropertiesExt(which, &pci));
	CHECK(properties.type == ZE_DEVICE_TYPE_GPU && properties.name[0]);
	CHECK(properties.maxMemAllocSize && properties.maxMemAllocSize <= memory.totalSize);
	CHECK(compute.maxTotalGroupSize >= compute.subGroupSizes[0]);
	printf(" %x", pci.address.bus);
}

static void start(void)
{
	const ze_context_desc_t desc = { TYPE(CONTEXT_DESC) };
	ze_driver_properties_t properties = { TYPE(DRIVER_PROPERTIES) };
	ze_device_handle_t devices[MOST_DEVICES];
	ze_api_version_t version;
	uint32_t count = 1;

	OK(zeInit(ZE_INIT_FLAG_GPU_ONLY));
	OK(zeDriverGet(&count, &driver));
	OK(zeDriverGetApiVersion(driver, &version));
	OK(zeDriverGetProperties(driver, &properties));
	CHECK(ZE_MAJOR_VERSION(version) == 1 && properties.driverVersion);
	count = MOST_DEVICES;
	OK(zeDeviceGet(driver, &count, devices));
	printf("buses");
	for (uint32_t i = 0; i < count; i++)
		describe(devices[i]);
	printf("\n");
	device = devices[0];
	OK(zeContextCreateEx(driver, &desc, 1, &device, &context));
}

static void allocate(void)
{
	const ze_device_mem_alloc_desc_t device_desc = { TYPE(DEVICE_MEM_ALLOC_DESC) };
	const ze_host_mem_alloc_desc_t host_desc = { TYPE(HOST_MEM_ALLOC_DESC) };

	OK(zeMemAllocDevice(context, &device_desc, LEN, 64, device, (void **)&on_device));
	OK(zeMemAllocHost(context, &host_desc, LEN, 64, (void **)&on_host));
	OK(zeContextMakeMemoryResident(context, device, on_device, LEN));
}

/* The simulator lands work as late as it may, so a missing wait shows. */
static void run_a_list_twice(void)
{
	const ze_command_queue_desc_t queue_desc = { TYPE(COMMAND_QUEUE_DESC),
						     .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS };
	const ze_command_list_desc_t list_desc = { TYPE(COMMAND_LIST_DESC) };
	const ze_fence_desc_t fence_desc = { TYPE(FENCE_DESC) };
	char pattern[4] = "abc";
	ze_command_queue_handle_t queue;
	ze_command_list_handle_t list;
	ze_fence_handle_t fence;

	OK(zeCommandQueueCreate(context, device, &queue_desc, &queue));
	OK(zeCommandListCreate(context, device, &list_desc, &list));
	OK(zeFenceCreate(queue, &fence_desc, &fence));
	GIVES(ERROR_INVALID_SIZE,
	      zeCommandListAppendMemoryFill(list, on_device, pattern, 3, LEN, NULL, 0, NULL));
	OK(zeCommandListAppendMemoryFill(list, on_device, pattern, 4, LEN, NULL, 0, NULL));
	pattern[0] = 'x';
	OK(zeCommandListAppendBarrier(list, NULL, 0, NULL));
	OK(zeCommandListAppendMemoryCopy(list, on_host, on_device, LEN, NULL, 0, NULL));
	OK(zeCommandListClose(list));
	for (int round = 0; round < 2; round++) {
		memset(on_host, 0, LEN);
		GIVES(NOT_READY, zeFenceQueryStatus(fence));
		OK(zeCommandQueueExecuteCommandLists(queue, 1, &list, round ? NULL : fence));
		CHECK(!on_host[0]);
		OK(round ? zeCommandQueueSynchronize(queue, UINT64_MAX) :
			   zeFenceHostSynchronize(fence, UINT64_MAX));
		CHECK(!strcmp(on_host + LEN - 4, "abc"));
		OK(zeFenceReset(fence));
	}
	OK(zeFenceDestroy(fence));
	OK(zeCommandListDestroy(list));
	OK(zeCommandQueueDestroy(queue));
}

static ze_event_handle_t create_event(ze_event_pool_handle_t pool, uint32_t index)
{
	const ze_event_desc_t desc = { TYPE(EVENT_DESC), .index = index };
	ze_event_handle_t event;

	OK(zeEventCreate(pool, &desc, &event));
	return event;
}

static void order_two_lists(void)
{
	const ze_command_queue_desc_t desc = { TYPE(COMMAND_QUEUE_DESC),
					       .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS };
	const ze_event_pool_desc_t pool_desc = { TYPE(EVENT_POOL_DESC),
						 .flags = ZE_EVENT_POOL_FLAG_HOST_VISIBLE,
						 .count = 3 };
	ze_command_list_handle_t writer, reader;
	ze_event_handle_t allowed, written, read;
	ze_event_pool_handle_t pool;

	OK(zeCommandListCreateImmediate(context, device, &desc, &writer));
	OK(zeCommandListCreateImmediate(context, device, &desc, &reader));
	OK(zeEventPoolCreate(context, &pool_desc, 0, NULL, &pool));
	allowed = create_event(pool, 0);
	written = create_event(pool, 1);
	read = create_event(pool, 2);
	OK(zeEventHostSignal(allowed));
	OK(zeCommandListAppendMemoryFill(writer, on_device, "z", 1, LEN, written, 1, &allowed));
	OK(zeCommandListAppendWaitOnEvents(reader, 1, &written));
	OK(zeCommandListAppendMemoryCopy(reader, on_host, on_device, LEN, NULL, 0, NULL));
	OK(zeCommandListAppendEventReset(reader, allowed));
	OK(zeCommandListAppendSignalEvent(reader, read));
	OK(zeEventHostSynchronize(read, UINT64_MAX));
	CHECK(on_host[LEN - 1] == 'z');
	GIVES(NOT_READY, zeEventQueryStatus(allowed));
}

static void build_a_kernel(void)
{
	const ze_module_desc_t desc = { TYPE(MODULE_DESC), .inputSize = 4,
					.pInputModule = (const uint8_t *)"code" };
	ze_module_handle_t module;

	GIVES(ERROR_UNSUPPORTED_FEATURE, zeModuleCreate(context, device, &desc, &module, NULL));
}

int main(void)
{
	start();
	allocate();
	run_a_list_twice();
	order_two_lists();
	build_a_kernel();
	OK(zeMemFree(context, on_device));
	OK(zeMemFree(context, on_host));
	OK(zeContextDestroy(context));
	puts("all calls are right");
	return 0;
}
