/* SPDX-License-Identifier: BSD-2-Clause */
/* What src/device/cpu_copy.c believes of GDRCopy and of AMD's large BAR. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../src/device/cuda_abi.h"
#include "../../src/device/gdr_abi.h"
#include "../../src/device/hip_abi.h"
#include "conformance.h"
#include "hmem/host.h"
#include "hmem/simgpu.h"

enum {
	LEN = 301
};

static struct {
	HMEM_GDR_FUNCTIONS(HMEM_ABI_POINTER)

	void *(*gdr_open)(void);
} api;

static void *connection;

struct view {
	struct hmem_gdr_pin pin;
	void *pages;
	size_t pages_len;
	char *bytes;
};

static void skip_unless(bool condition, const char *reason)
{
	if (condition)
		return;
	print_message("%s\n", reason);
	skip();
}

static void need_gdrcopy(void)
{
	skip_unless(connection != NULL, "GDRCopy or its kernel module is missing");
}

/* Maps the whole GPU pages under `len` bytes, which may reach outside their allocation. */
static struct view map(char *device, size_t len)
{
	int (*set)(const void *value, int name, char *addr) =
		hmem_gpu_symbol(gpu, "cuPointerSetAttribute");
	const uintptr_t first = hmem_align_down((uintptr_t)device, HMEM_GDR_PAGE);
	const unsigned long long on = 1;
	struct view view = { .pages_len = hmem_align_up((uintptr_t)device + len, HMEM_GDR_PAGE) -
					  first };
	struct hmem_gdr_info info;

	need_gdrcopy();
	assert_int_equal(set(&on, HMEM_CU_ATTR_SYNC_MEMOPS, device), 0);
	assert_int_equal(api.gdr_pin_buffer(connection, first, view.pages_len, 0, 0, &view.pin), 0);
	assert_int_equal(api.gdr_get_info(connection, view.pin, &info), 0);
	assert_int_equal(info.start, first);
	assert_int_equal(api.gdr_map(connection, view.pin, &view.pages, view.pages_len), 0);
	view.bytes = (char *)view.pages + ((uintptr_t)device - first);
	return view;
}

static void unmap(const struct view *view)
{
	assert_int_equal(api.gdr_unmap(connection, view->pin, view->pages, view->pages_len), 0);
	assert_int_equal(api.gdr_unpin_buffer(connection, view->pin), 0);
}

static void assert_carries_both_ways(const struct view *view, char *device)
{
	const char *uploaded = patterned(LEN);
	const char *written = patterned(LEN);
	char seen[LEN];

	assert_int_equal(hmem_gpu_upload(gpu, device, uploaded, LEN), 0);
	assert_int_equal(api.gdr_copy_from_mapping(view->pin, seen, view->bytes, LEN), 0);
	assert_memory_equal(seen, uploaded, LEN);
	assert_int_equal(api.gdr_copy_to_mapping(view->pin, view->bytes, written, LEN), 0);
	assert_on_device(device, written, LEN);
}

static void a_small_allocation_is_mapped_with_its_whole_page(void **state)
{
	for (int i = 0; i < 2; i++) {
		char *device = allocate(HMEM_GPU_PLAIN, LEN + 1) + 1;
		const struct view view = map(device, LEN);

		assert_carries_both_ways(&view, device);
		unmap(&view);
	}
}

static void parts_of_an_allocation_may_be_mapped_twice(void **state)
{
	char *device = allocate(HMEM_GPU_PLAIN, LARGE) + 3 * HMEM_GDR_PAGE + 5;
	const struct view first = map(device, 2 * HMEM_GDR_PAGE);
	const struct view second = map(device + HMEM_GDR_PAGE, LEN);

	assert_carries_both_ways(&first, device);
	unmap(&first);
	assert_carries_both_ways(&second, device + HMEM_GDR_PAGE);
	unmap(&second);
}

static void a_mapping_can_be_removed_after_the_free_and_its_successor_mapped(void **state)
{
	char *device = allocate(HMEM_GPU_PLAIN, LARGE);
	const struct view old = map(device, LEN);
	struct view view;

	assert_int_equal(hmem_gpu_free(gpu, HMEM_GPU_PLAIN, device), 0);
	device = allocate(HMEM_GPU_PLAIN, LARGE);
	view = map(device, LEN);
	unmap(&old);
	assert_carries_both_ways(&view, device);
	unmap(&view);
}

static void a_mapping_outlives_a_fork(void **state)
{
	char *device = allocate(HMEM_GPU_PLAIN, LARGE);
	const struct view view = map(device, LEN);
	const pid_t child = fork();

	if (!child)
		_exit(0);
	assert_int_equal(waitpid(child, NULL, 0), child);
	assert_carries_both_ways(&view, device);
	unmap(&view);
}

/* Returns NULL if the CPU cannot reach the memory. */
static char *host_address(const char *device)
{
	int (*ask)(const void *, struct hmem_hsa_pointer *, void *, uint32_t *, void **) =
		hmem_gpu_symbol(gpu, "hsa_amd_pointer_info");
	struct hmem_hsa_pointer found = { .size = sizeof(found) };
	char *bytes;

	assert_int_equal(ask(device, &found, NULL, NULL, NULL), 0);
	assert_int_equal(found.type, HMEM_HSA_POINTER_ALLOCATED);
	if (!found.host_base)
		return NULL;
	bytes = (char *)found.host_base + (device - (char *)found.agent_base);
	return hmem_host_can_read(bytes) ? bytes : NULL;
}

static void a_readable_host_address_carries_bytes_both_ways(void **state)
{
	char *device = allocate(HMEM_GPU_PLAIN, LARGE) + PAGE + 1;
	char *bytes = host_address(device);

	skip_unless(bytes != NULL, "the GPU has no large BAR");
	/* Later rounds would meet what a cache on the GPU has kept of the earlier ones. */
	for (int round = 0; bytes && round < 100; round++) {
		const char *uploaded = patterned(LEN);
		const char *written = patterned(LEN);

		assert_int_equal(hmem_gpu_upload(gpu, device, uploaded, LEN), 0);
		assert_memory_equal(bytes, uploaded, LEN);
		memcpy(bytes, written, LEN);
		__sync_synchronize();
		assert_int_equal(*(volatile char *)&bytes[LEN - 1], written[LEN - 1]);
		assert_on_device(device, written, LEN);
	}
}

static void the_cpu_reaches_all_allocations_of_a_device_or_none(void **state)
{
	const bool small = host_address(allocate(HMEM_GPU_PLAIN, LEN)) != NULL;

	report("the GPU has a large BAR", small);
	assert_int_equal(host_address(allocate(HMEM_GPU_PLAIN, LARGE) + LARGE - 1) != NULL, small);
}

/* The simulated GDRCopy lies beside the simulated driver. */
static void connect_gdrcopy(bool simulated)
{
	static const struct hmem_symbol symbols[] = { { "gdr_open", &api.gdr_open, true },
						      HMEM_GDR_FUNCTIONS(HMEM_ABI_SYMBOL) };
	const char *driver = hmem_gpu_library(gpu);
	char path[PATH_MAX];
	void *library;

	snprintf(path, sizeof(path), "%.*s" HMEM_GDR_LIBRARY,
		 simulated ? (int)(strrchr(driver, '/') + 1 - driver) : 0, driver);
	library = dlopen(path, RTLD_NOW);
	if (library && !hmem_symbols_resolve(library, symbols, HMEM_COUNT(symbols)))
		connection = api.gdr_open();
}

static int run_group(bool simulated)
{
	const struct CMUnitTest gdrcopy[] = {
		cmocka_unit_test(a_small_allocation_is_mapped_with_its_whole_page),
		cmocka_unit_test(parts_of_an_allocation_may_be_mapped_twice),
		cmocka_unit_test(a_mapping_can_be_removed_after_the_free_and_its_successor_mapped),
		cmocka_unit_test(a_mapping_outlives_a_fork),
	};
	const struct CMUnitTest large_bar[] = {
		cmocka_unit_test(a_readable_host_address_carries_bytes_both_ways),
		cmocka_unit_test(the_cpu_reaches_all_allocations_of_a_device_or_none),
	};

	if (hmem_gpu_runtime(gpu) == HMEM_HIP)
		return cmocka_run_group_tests(large_bar, NULL, NULL);
	if (hmem_gpu_runtime(gpu) != HMEM_CUDA)
		return 0;
	connect_gdrcopy(simulated);
	return cmocka_run_group_tests(gdrcopy, NULL, NULL);
}

int run_mapping_tests(void)
{
	struct simgpu_state *(*simulator)(void) = hmem_gpu_symbol(gpu, "simgpu_state");
	int failed;

	if (simulator)
		simulator()->switches.gdrcopy = simulator()->switches.large_bar = true;
	failed = run_group(hmem_gpu_is_simulated(gpu));
	if (simulator)
		simulator()->switches.gdrcopy = simulator()->switches.large_bar = false;
	return failed;
}
