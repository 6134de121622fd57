/* SPDX-License-Identifier: BSD-2-Clause */
/* What src/device/ze.c believes. */
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../../src/device/ze_abi.h"
#include "conformance.h"

static struct {
	HMEM_ZE_FUNCTIONS(HMEM_ABI_POINTER)
} api;

struct answer {
	struct hmem_ze_properties properties;
	void *device;
	void *base;
	size_t size;
};

static int before_start;

static struct answer ask_in(void *context, const void *addr)
{
	struct answer found = { .properties.stype = HMEM_ZE_PROPERTIES };

	assert_int_equal(
		api.zeMemGetAllocProperties(context, addr, &found.properties, &found.device), 0);
	if (found.properties.type != HMEM_ZE_MEMORY_UNKNOWN)
		assert_int_equal(api.zeMemGetAddressRange(context, addr, &found.base, &found.size),
				 0);
	return found;
}

static struct answer ask(const void *addr)
{
	return ask_in(hmem_gpu_context(gpu), addr);
}

static void *first_driver(void)
{
	uint32_t count = 1;
	void *driver = NULL;

	assert_int_equal(api.zeDriverGet(&count, &driver), 0);
	return driver;
}

static bool has_access(const void *addr, size_t size)
{
	int access;

	return !api.zeVirtualMemGetAccessAttribute(hmem_gpu_context(gpu), addr, size, &access,
						   &size);
}

/* -1 if the driver refuses. */
static int export_fd(const void *addr)
{
	struct hmem_ze_export_fd exported = { HMEM_ZE_EXPORT_FD, NULL, HMEM_ZE_DMA_BUF, -1 };
	struct hmem_ze_properties found = { .stype = HMEM_ZE_PROPERTIES, .next = &exported };
	void *device;

	return api.zeMemGetAllocProperties(hmem_gpu_context(gpu), addr, &found, &device) ?
		       -1 :
		       exported.fd;
}

static const char *attach(void *library)
{
	const struct hmem_symbol symbols[] = { HMEM_ZE_FUNCTIONS(HMEM_ABI_SYMBOL) };
	const char *missing = hmem_symbols_resolve(library, symbols, HMEM_COUNT(symbols));
	uint32_t count = 0;

	/* The second answer shows what the first did. */
	for (int i = 0; i < 2 && !missing; i++)
		before_start = api.zeDriverGet(&count, NULL);
	return missing;
}

static void asking_for_drivers_does_not_start_them(void **state)
{
	assert_int_equal(before_start, HMEM_ZE_UNINITIALIZED);
}

static void host_memory_is_a_success_of_unknown_type(void **state)
{
	assert_int_equal(ask(&api).properties.type, HMEM_ZE_MEMORY_UNKNOWN);
}

static void any_byte_names_its_allocation_and_device(void **state)
{
	const char *base = allocate(HMEM_GPU_PLAIN, PAGE);
	const struct answer found = ask(base + PAGE - 1);
	uint32_t count = 1;
	void *device;

	assert_int_equal(api.zeDeviceGet(first_driver(), &count, &device), 0);
	assert_int_equal(found.properties.type, HMEM_ZE_MEMORY_DEVICE);
	assert_ptr_equal(found.device, device);
	assert_ptr_equal(found.base, base);
	assert_true(found.size >= PAGE);
	report("small allocations share an id",
	       ask(allocate(HMEM_GPU_PLAIN, PAGE)).properties.id == found.properties.id);
}

static void shared_and_host_allocations_say_so(void **state)
{
	assert_int_equal(ask(allocate(HMEM_GPU_PINNED, PAGE)).properties.type, HMEM_ZE_MEMORY_HOST);
	assert_int_equal(ask(allocate(HMEM_GPU_MANAGED, PAGE)).properties.type,
			 HMEM_ZE_MEMORY_SHARED);
}

static void large_allocations_have_ids_of_their_own(void **state)
{
	char *old = allocate(HMEM_GPU_PLAIN, LARGE);
	const uint64_t id = ask(old).properties.id;

	assert_int_not_equal(ask(allocate(HMEM_GPU_PLAIN, LARGE)).properties.id, id);
	assert_int_equal(hmem_gpu_free(gpu, HMEM_GPU_PLAIN, old), 0);
	report("freed memory comes back under its old id",
	       ask(allocate(HMEM_GPU_PLAIN, LARGE)).properties.id == id);
}

static void another_context_sees_the_memory_or_nothing(void **state)
{
	const struct hmem_ze_flags_desc desc = { .stype = HMEM_ZE_CONTEXT_DESC };
	const char *base = allocate(HMEM_GPU_PLAIN, LARGE);
	struct answer found;
	void *context;

	assert_int_equal(api.zeContextCreate(first_driver(), &desc, &context), 0);
	found = ask_in(context, base);
	assert_true(found.properties.type == HMEM_ZE_MEMORY_UNKNOWN || found.base == base);
	report("every context sees every allocation", found.base);
}

static void each_mapping_is_an_allocation(void **state)
{
	char *chunk = two_mappings() + HMEM_GPU_CHUNK;
	const struct answer found = ask(chunk + 1);

	assert_int_equal(found.properties.type, HMEM_ZE_MEMORY_DEVICE);
	assert_ptr_equal(found.base, chunk);
	assert_int_equal(found.size, HMEM_GPU_CHUNK);
	remap(chunk);
	assert_int_not_equal(ask(chunk).properties.id, found.properties.id);
}

static void a_mapping_has_access_rights(void **state)
{
	assert_true(has_access(two_mappings(), HMEM_GPU_CHUNK));
	report("so has a plain allocation", has_access(allocate(HMEM_GPU_PLAIN, LARGE), LARGE));
}

static void one_event_serves_copy_after_copy(void **state)
{
	const struct hmem_ze_queue_desc list_desc = { .stype = HMEM_ZE_QUEUE_DESC,
						      .mode = HMEM_ZE_QUEUE_ASYNCHRONOUS };
	const struct hmem_ze_event_pool_desc pool_desc = { .stype = HMEM_ZE_EVENT_POOL_DESC,
							   .flags = HMEM_ZE_POOL_HOST_VISIBLE,
							   .count = 1 };
	const struct hmem_ze_event_desc event_desc = { .stype = HMEM_ZE_EVENT_DESC,
						       .signal = HMEM_ZE_SCOPE_HOST,
						       .wait = HMEM_ZE_SCOPE_HOST };
	char *base = allocate(HMEM_GPU_PLAIN, LARGE);
	void *context = hmem_gpu_context(gpu);
	void *device = ask(base).device;
	void *list, *pool, *event;

	assert_int_equal(api.zeCommandListCreateImmediate(context, device, &list_desc, &list), 0);
	assert_int_equal(api.zeEventPoolCreate(context, &pool_desc, 1, &device, &pool), 0);
	assert_int_equal(api.zeEventCreate(pool, &event_desc, &event), 0);
	for (int i = 0; i < 2; i++) {
		const char *host = patterned(LARGE);

		assert_int_equal(api.zeEventHostSynchronize(event, 0), HMEM_ZE_NOT_READY);
		assert_int_equal(
			api.zeCommandListAppendMemoryCopy(list, base, host, LARGE, event, 0, NULL),
			0);
		assert_int_equal(api.zeEventHostSynchronize(event, UINT64_MAX), 0);
		assert_int_equal(api.zeEventHostReset(event), 0);
		assert_on_device(base, host, LARGE);
	}
	assert_int_equal(api.zeCommandListDestroy(list), 0);
	assert_int_equal(api.zeEventDestroy(event), 0);
	assert_int_equal(api.zeEventPoolDestroy(pool), 0);
}

static void upload_rows(const struct rows *rows)
{
	const struct hmem_ze_queue_desc desc = { .stype = HMEM_ZE_QUEUE_DESC,
						 .mode = HMEM_ZE_QUEUE_SYNCHRONOUS };
	const struct hmem_ze_region region = { .width = (uint32_t)rows->width,
					       .height = (uint32_t)rows->height };
	void *list;

	assert_int_equal(api.zeCommandListCreateImmediate(hmem_gpu_context(gpu),
							  ask(rows->device).device, &desc, &list),
			 0);
	assert_int_equal(api.zeCommandListAppendMemoryCopyRegion(
				 list, rows->device, &region, (uint32_t)rows->device_pitch, 0,
				 rows->host, &region, (uint32_t)rows->host_pitch, 0, NULL, 0, NULL),
			 0);
	assert_int_equal(api.zeCommandListDestroy(list), 0);
}

static void a_2d_copy_writes_only_its_rows(void **state)
{
	check_2d_upload(upload_rows);
}

static void imported_pages_remain_host_memory(void **state)
{
	int (*import)(void *, void *, size_t);
	int (*release)(void *, void *);
	void *driver = first_driver();
	char *host = patterned(PAGE);

	if (api.zeDriverGetExtensionFunctionAddress(driver, "zexDriverImportExternalPointer",
						    (void **)&import) ||
	    api.zeDriverGetExtensionFunctionAddress(driver, "zexDriverReleaseImportedPointer",
						    (void **)&release)) {
		skip();
		return;
	}
	/* With several drivers, the loader's handle is a wrapper that extensions do not know. */
	if (api.zelLoaderTranslateHandle)
		assert_int_equal(
			api.zelLoaderTranslateHandle(HMEM_ZE_DRIVER_HANDLE, driver, &driver), 0);
	assert_int_equal(import(driver, host, PAGE), 0);
	assert_in_range(ask(host).properties.type, HMEM_ZE_MEMORY_UNKNOWN, HMEM_ZE_MEMORY_HOST);
	assert_int_equal(release(driver, host), 0);
}

/* A driver that made a descriptor for each export would make the plugin leak them. */
static void the_driver_owns_a_dmabuf(void **state)
{
	const char *base = allocate(HMEM_GPU_PLAIN, LARGE);
	const int fd = export_fd(base);

	if (fd < 0)
		skip();
	assert_true(is_open(fd));
	report("each export gives the same descriptor", export_fd(base) == fd);
}

static void a_put_closes_the_descriptor_in_a_handle(void **state)
{
	struct hmem_ipc_handle handle = { 0 };
	struct hmem_ze_ipc_head head;
	void *context = hmem_gpu_context(gpu);

	if (!api.zeMemPutIpcHandle) {
		skip();
		return;
	}
	assert_int_equal(api.zeMemGetIpcHandle(context, allocate(HMEM_GPU_PLAIN, LARGE), &handle),
			 0);
	memcpy(&head, &handle, sizeof(head));
	assert_true(is_open(head.fd));
	assert_int_equal(api.zeMemPutIpcHandle(context, handle), 0);
	assert_false(is_open(head.fd));
}

static int run(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(asking_for_drivers_does_not_start_them),
		cmocka_unit_test(host_memory_is_a_success_of_unknown_type),
		cmocka_unit_test(any_byte_names_its_allocation_and_device),
		cmocka_unit_test(shared_and_host_allocations_say_so),
		cmocka_unit_test(large_allocations_have_ids_of_their_own),
		cmocka_unit_test(another_context_sees_the_memory_or_nothing),
		cmocka_unit_test(each_mapping_is_an_allocation),
		cmocka_unit_test(a_mapping_has_access_rights),
		cmocka_unit_test(one_event_serves_copy_after_copy),
		cmocka_unit_test(a_2d_copy_writes_only_its_rows),
		cmocka_unit_test(imported_pages_remain_host_memory),
		cmocka_unit_test(the_driver_owns_a_dmabuf),
		cmocka_unit_test(a_put_closes_the_descriptor_in_a_handle),
	};

	return cmocka_run_group_tests_name("ze", tests, NULL, NULL);
}

static struct extent locate(const void *addr)
{
	const struct answer found = ask(addr);

	if (found.properties.type != HMEM_ZE_MEMORY_DEVICE)
		return (struct extent){ 0 };
	return (struct extent){ (uintptr_t)found.base, found.size, found.properties.id };
}

static int export_handle(void *base, struct hmem_ipc_handle *handle)
{
	return api.zeMemGetIpcHandle(hmem_gpu_context(gpu), base, handle);
}

/* Our copies of the descriptors in open handles, the latest last. */
static int fetched[8];
static size_t fetched_count;

static int fetch(pid_t exporter, int fd)
{
	const int pidfd = (int)syscall(SYS_pidfd_open, exporter, 0);
	const int ours = (int)syscall(SYS_pidfd_getfd, pidfd, fd, 0);

	assert_true(pidfd >= 0 && ours >= 0);
	close(pidfd);
	assert_in_range(fetched_count, 0, HMEM_COUNT(fetched) - 1);
	fetched[fetched_count++] = ours;
	return ours;
}

static int open_handle(struct hmem_ipc_handle handle, pid_t exporter, char **mapped)
{
	void *device = ask(allocate(HMEM_GPU_PLAIN, PAGE)).device;
	struct hmem_ze_ipc_head head;

	memcpy(&head, &handle, sizeof(head));
	assert_int_equal(head.pool_offset, 0);
	assert_true(!head.pid || head.pid == (uint32_t)exporter);
	head.fd = fetch(exporter, head.fd);
	if (!head.pid)
		memcpy(&handle, &head.fd, sizeof(head.fd));
	return api.zeMemOpenIpcHandle(hmem_gpu_context(gpu), device, handle, 0, (void **)mapped);
}

/* The descriptors are still ours to close afterwards. The tests close the oldest mapping first. */
static int close_handle(char *mapped)
{
	const int result = api.zeMemCloseIpcHandle(hmem_gpu_context(gpu), mapped);

	assert_int_equal(close(fetched[0]), 0);
	memmove(fetched, fetched + 1, --fetched_count * sizeof(fetched[0]));
	return result;
}

const struct beliefs ze_beliefs = { attach,
				    run,
				    { locate, export_handle, open_handle, close_handle } };
