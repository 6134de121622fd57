/* SPDX-License-Identifier: BSD-2-Clause */
/* What src/device/hip.c believes. */
#include "../../src/device/hip_abi.h"
#include "conformance.h"

static struct {
	HMEM_HIP_FUNCTIONS(HMEM_ABI_POINTER)
} api;

struct answer {
	int result;
	uint64_t id, base, size, managed;
	unsigned type;
	int ordinal;
};

static int hsa_before_start;

static struct answer ask(const void *addr)
{
	int names[] = { HMEM_HIP_ATTR_BUFFER_ID,   HMEM_HIP_ATTR_RANGE_START,
			HMEM_HIP_ATTR_RANGE_SIZE,  HMEM_HIP_ATTR_IS_MANAGED,
			HMEM_HIP_ATTR_MEMORY_TYPE, HMEM_HIP_ATTR_ORDINAL };
	struct answer found = { 0 };
	void *values[] = { &found.id,	   &found.base, &found.size,
			   &found.managed, &found.type, &found.ordinal };

	found.result =
		api.hipDrvPointerGetAttributes(HMEM_COUNT(names), names, values, (void *)addr);
	return found;
}

static int ask_hsa(void)
{
	uint16_t version;

	return api.hsa_system_get_info ?
		       api.hsa_system_get_info(HMEM_HSA_INFO_VERSION_MAJOR, &version) :
		       -1;
}

static int major_version(void)
{
	int version = 0;

	assert_int_equal(api.hipRuntimeGetVersion(&version), 0);
	return version / HMEM_HIP_VERSION_PER_MAJOR;
}

static bool is_on_device(const void *addr)
{
	return ask(addr).type ==
	       (major_version() <= 5 ? HMEM_HIP5_MEMORY_DEVICE : HMEM_HIP6_MEMORY_DEVICE);
}

static bool has_access(void *addr)
{
	const struct hmem_hip_location location = { HMEM_HIP_LOCATION_DEVICE, 0 };
	unsigned long long access;

	return api.hipMemGetAccess && !api.hipMemGetAccess(&access, &location, addr);
}

static const char *attach(void *library)
{
	const struct hmem_symbol symbols[] = { HMEM_HIP_FUNCTIONS(HMEM_ABI_SYMBOL) };
	const char *missing = hmem_symbols_resolve(library, symbols, HMEM_COUNT(symbols));

	/* The second answer shows what the first did. */
	for (int i = 0; i < 2; i++)
		hsa_before_start = ask_hsa();
	return missing;
}

static void hsa_tells_whether_hip_has_started(void **state)
{
	assert_int_equal(hsa_before_start, HMEM_HSA_NOT_INITIALIZED);
	assert_int_equal(ask_hsa(), 0);
}

static void host_memory_is_a_success_with_no_range(void **state)
{
	const struct answer found = ask(&api);

	assert_int_equal(found.result, 0);
	assert_int_equal(found.type, 0);
	assert_int_equal(found.base, 0);
	assert_int_equal(found.managed, 0);
}

static void any_byte_names_its_allocation(void **state)
{
	const char *base = allocate(HMEM_GPU_PLAIN, PAGE);
	const struct answer found = ask(base + PAGE - 1);

	assert_true(is_on_device(base));
	assert_int_equal(found.managed, 0);
	assert_int_equal(found.base, (uintptr_t)base);
	assert_int_equal(found.size, PAGE);
	assert_int_equal(found.ordinal, 0);
	assert_int_equal(found.id, ask(base).id);
}

static void the_range_call_has_the_full_size(void **state)
{
	const size_t len = 4 * HMEM_GIB + LARGE;
	char *addr = allocate(HMEM_GPU_PLAIN, len);
	void *base;
	size_t size;

	assert_int_equal((uint32_t)ask(addr).size, LARGE);
	report("the size attribute is cut to 32 bits", ask(addr).size != len);
	assert_int_equal(api.hipMemGetAddressRange(&base, &size, addr), 0);
	assert_ptr_equal(base, addr);
	assert_int_equal(size, len);
	assert_int_equal(hmem_gpu_free(gpu, HMEM_GPU_PLAIN, addr), 0);
}

static void a_new_allocation_has_a_new_id(void **state)
{
	char *old = allocate(HMEM_GPU_PLAIN, LARGE);
	const uint64_t id = ask(old).id;

	assert_int_equal(hmem_gpu_free(gpu, HMEM_GPU_PLAIN, old), 0);
	assert_false(is_on_device(old));
	assert_int_not_equal(ask(allocate(HMEM_GPU_PLAIN, LARGE)).id, id);
}

static void pool_memory_is_device_memory(void **state)
{
	char *old = allocate(HMEM_GPU_POOL, LARGE);
	const uint64_t id = ask(old).id;

	assert_true(is_on_device(old));
	assert_int_equal(hmem_gpu_free(gpu, HMEM_GPU_POOL, old), 0);
	report("a recycled block keeps its id", ask(allocate(HMEM_GPU_POOL, LARGE)).id == id);
}

static void managed_memory_says_so(void **state)
{
	assert_true(ask(allocate(HMEM_GPU_MANAGED, PAGE)).managed);
}

static void pinned_memory_is_host_memory_with_a_range(void **state)
{
	char *host = patterned(PAGE);

	assert_false(is_on_device(allocate(HMEM_GPU_PINNED, PAGE)));
	assert_int_equal(api.hipHostRegister(host, PAGE, HMEM_HIP_REGISTER_PORTABLE), 0);
	assert_false(is_on_device(host));
	assert_int_not_equal(ask(host).base, 0);
	assert_int_equal(api.hipHostUnregister(host), 0);
	assert_int_equal(ask(host).base, 0);
}

static void each_mapping_is_an_allocation(void **state)
{
	char *chunk = two_mappings() + HMEM_GPU_CHUNK;
	const struct answer found = ask(chunk + 1);

	assert_true(is_on_device(chunk));
	assert_int_equal(found.base, (uintptr_t)chunk);
	assert_int_equal(found.size, HMEM_GPU_CHUNK);
	remap(chunk);
	assert_int_not_equal(ask(chunk).id, found.id);
}

static void a_mapping_has_access_rights(void **state)
{
	assert_true(has_access(two_mappings()));
	report("so has a plain allocation", has_access(allocate(HMEM_GPU_PLAIN, LARGE)));
}

static void peeking_keeps_the_last_error_and_getting_clears_it(void **state)
{
	assert_int_equal(api.hipSetDevice(-1), HMEM_HIP_INVALID_DEVICE);
	assert_int_equal(api.hipPeekAtLastError(), HMEM_HIP_INVALID_DEVICE);
	assert_int_equal(api.hipGetLastError(), HMEM_HIP_INVALID_DEVICE);
	assert_int_equal(api.hipPeekAtLastError(), 0);
}

static void from_hip_7_a_query_keeps_the_last_error(void **state)
{
	const bool keeps = major_version() >= 7;

	api.hipSetDevice(-1);
	ask(&keeps);
	assert_int_equal(api.hipGetLastError(), keeps ? HMEM_HIP_INVALID_DEVICE : 0);
}

static void *ask_and_clear(void *addr)
{
	ask(addr);
	api.hipGetLastError();
	return NULL;
}

static void each_thread_has_its_own_last_error(void **state)
{
	api.hipSetDevice(-1);
	on_new_thread(ask_and_clear, &api);
	assert_int_equal(api.hipGetLastError(), HMEM_HIP_INVALID_DEVICE);
}

static void a_private_stream_copies(void **state)
{
	char *device = allocate(HMEM_GPU_PLAIN, LARGE);
	char *host = patterned(LARGE);
	void *stream;
	int result;

	assert_int_equal(api.hipHostRegister(host, LARGE, HMEM_HIP_REGISTER_PORTABLE), 0);
	assert_int_equal(api.hipStreamCreateWithFlags(&stream, HMEM_HIP_STREAM_NON_BLOCKING), 0);
	assert_int_equal(api.hipMemcpyAsync(device, host, LARGE, HMEM_HIP_COPY_TO_DEVICE, stream),
			 0);
	while ((result = api.hipStreamQuery(stream)) == HMEM_HIP_NOT_READY)
		continue;
	assert_int_equal(result, 0);
	assert_on_device(device, host, LARGE);
	assert_int_equal(api.hipStreamDestroy(stream), 0);
	assert_int_equal(api.hipHostUnregister(host), 0);
}

static void upload_rows(const struct rows *rows)
{
	void *stream;

	assert_int_equal(api.hipStreamCreateWithFlags(&stream, HMEM_HIP_STREAM_NON_BLOCKING), 0);
	assert_int_equal(api.hipMemcpy2DAsync(rows->device, rows->device_pitch, rows->host,
					      rows->host_pitch, rows->width, rows->height,
					      HMEM_HIP_COPY_TO_DEVICE, stream),
			 0);
	assert_int_equal(api.hipStreamSynchronize(stream), 0);
	assert_int_equal(api.hipStreamDestroy(stream), 0);
}

static void a_2d_copy_writes_only_its_rows(void **state)
{
	check_2d_upload(upload_rows);
}

static void a_dmabuf_comes_with_an_offset(void **state)
{
	const char *base = allocate(HMEM_GPU_PLAIN, LARGE);
	uint64_t offset;
	int fd;

	if (!api.hsa_amd_portable_export_dmabuf ||
	    api.hsa_amd_portable_export_dmabuf(base + PAGE, PAGE, &fd, &offset)) {
		skip();
		return;
	}
	assert_true(offset >= PAGE);
	assert_true(is_open(fd));
	assert_int_equal(api.hsa_amd_portable_close_dmabuf(fd), 0);
	assert_false(is_open(fd));
}

static void a_stream_from_before_a_reset_is_refused(void **state)
{
	void *stream;
	int result;

	assert_int_equal(api.hipStreamCreateWithFlags(&stream, HMEM_HIP_STREAM_NON_BLOCKING), 0);
	assert_int_equal(hmem_gpu_reset(gpu), 0);
	result = api.hipMemcpyAsync(allocate(HMEM_GPU_PLAIN, PAGE), patterned(PAGE), PAGE,
				    HMEM_HIP_COPY_TO_DEVICE, stream);
	assert_true(result == HMEM_HIP_INVALID_HANDLE || result == HMEM_HIP_CONTEXT_IS_DESTROYED);
}

static int run(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(hsa_tells_whether_hip_has_started),
		cmocka_unit_test(host_memory_is_a_success_with_no_range),
		cmocka_unit_test(any_byte_names_its_allocation),
		cmocka_unit_test(the_range_call_has_the_full_size),
		cmocka_unit_test(a_new_allocation_has_a_new_id),
		cmocka_unit_test(pool_memory_is_device_memory),
		cmocka_unit_test(managed_memory_says_so),
		cmocka_unit_test(pinned_memory_is_host_memory_with_a_range),
		cmocka_unit_test(each_mapping_is_an_allocation),
		cmocka_unit_test(a_mapping_has_access_rights),
		cmocka_unit_test(peeking_keeps_the_last_error_and_getting_clears_it),
		cmocka_unit_test(from_hip_7_a_query_keeps_the_last_error),
		cmocka_unit_test(each_thread_has_its_own_last_error),
		cmocka_unit_test(a_private_stream_copies),
		cmocka_unit_test(a_2d_copy_writes_only_its_rows),
		cmocka_unit_test(a_dmabuf_comes_with_an_offset),
		cmocka_unit_test(a_stream_from_before_a_reset_is_refused),
	};

	return cmocka_run_group_tests_name("hip", tests, NULL, NULL);
}

static struct extent locate(const void *addr)
{
	const struct answer found = ask(addr);

	return is_on_device(addr) ? (struct extent){ found.base, found.size, found.id } :
				    (struct extent){ 0 };
}

static int export_handle(void *base, struct hmem_ipc_handle *handle)
{
	return api.hipIpcGetMemHandle(handle, base);
}

static int open_handle(struct hmem_ipc_handle handle, pid_t exporter, char **mapped)
{
	const int result =
		api.hipIpcOpenMemHandle((void **)mapped, handle, HMEM_HIP6_IPC_LAZY_PEER_ACCESS);

	if (result != HMEM_HIP_INVALID_VALUE || major_version() > 5)
		return result;
	api.hipGetLastError();
	return api.hipIpcOpenMemHandle((void **)mapped, handle, HMEM_HIP5_IPC_LAZY_PEER_ACCESS);
}

static int close_handle(char *mapped)
{
	return api.hipIpcCloseMemHandle(mapped);
}

const struct beliefs hip_beliefs = { attach,
				     run,
				     { locate, export_handle, open_handle, close_handle } };
