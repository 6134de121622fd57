/* SPDX-License-Identifier: BSD-2-Clause */
/* What src/device/hip.c believes. */
#include <stdio.h>

#include "../../src/device/hip_abi.h"
#include "conformance.h"
#include "hmem/host.h"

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

static void hsa_is_down_until_something_starts_it(void **state)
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

static struct hmem_hsa_pointer ask_hsa_about(const void *addr)
{
	struct hmem_hsa_pointer found = { .size = sizeof(found) };

	assert_int_equal(api.hsa_amd_pointer_info(addr, &found, NULL, NULL, NULL), 0);
	return found;
}

static uint32_t ask_agent(uint64_t agent, int question)
{
	uint32_t answer = UINT32_MAX;

	assert_int_equal(api.hsa_agent_get_info(agent, question, &answer), 0);
	return answer;
}

static void hsa_knows_what_hip_has_allocated(void **state)
{
	const char *base = allocate(HMEM_GPU_PLAIN, LARGE);
	const struct hmem_hsa_pointer found = ask_hsa_about(base + PAGE);
	const uint32_t address = ask_agent(found.owner, HMEM_HSA_AGENT_BDF);
	char id[32];
	int device = -1;

	assert_int_equal(ask_hsa_about(&api).type, HMEM_HSA_POINTER_UNKNOWN);
	assert_int_equal(found.type, HMEM_HSA_POINTER_ALLOCATED);
	assert_ptr_equal(found.agent_base, base);
	assert_int_equal(found.bytes, LARGE);
	assert_int_equal(ask_agent(found.owner, HMEM_HSA_AGENT_KIND), HMEM_HSA_GPU);
	snprintf(id, sizeof(id), "%04x:%02x:%02x.%x", ask_agent(found.owner, HMEM_HSA_AGENT_DOMAIN),
		 address >> 8 & 0xff, address >> 3 & 0x1f, address & 7);
	assert_int_equal(api.hipDeviceGetByPCIBusId(&device, id), 0);
	assert_int_equal(device, 0);
	report("HSA knows managed memory", ask_hsa_about(allocate(HMEM_GPU_MANAGED, PAGE)).type);
}

static void a_mapping_is_known_to_hsa_or_hidden_from_the_cpu(void **state)
{
	const char *mapped = two_mappings();

	assert_true(ask_hsa_about(mapped).type != HMEM_HSA_POINTER_UNKNOWN ||
		    !hmem_host_can_read(mapped));
}

static void the_null_stream_has_a_copy_within_a_gpu(void **state)
{
	char *from = allocate(HMEM_GPU_PLAIN, LARGE);
	char *to = allocate(HMEM_GPU_PLAIN, LARGE);
	char *host = patterned(LARGE);
	int (*copy)(void *, const void *, size_t, int) = hmem_gpu_symbol(gpu, "hipMemcpy");

	assert_int_equal(hmem_gpu_upload(gpu, from, host, LARGE), 0);
	assert_int_equal(copy(to, from, LARGE, HMEM_HIP_COPY_ON_DEVICE), 0);
	report("hipMemcpy returned before it landed", api.hipStreamQuery(NULL));
	assert_int_equal(api.hipStreamSynchronize(NULL), 0);
	assert_on_device(to, host, LARGE);
	api.hipGetLastError();
}

static void a_reset_frees_an_allocation_and_its_id_for_good(void **state)
{
	const char *witness = allocate(HMEM_GPU_PLAIN, 1);
	const uint64_t id = ask(witness).id;

	assert_int_not_equal(id, 0);
	assert_int_equal(hmem_gpu_reset(gpu), 0);
	assert_int_equal(ask(witness).result, 0);
	assert_int_not_equal(ask(witness).id, id);
	assert_int_not_equal(ask(allocate(HMEM_GPU_PLAIN, 1)).id, id);
}

static int run(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(hsa_is_down_until_something_starts_it),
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
		cmocka_unit_test(hsa_knows_what_hip_has_allocated),
		cmocka_unit_test(a_mapping_is_known_to_hsa_or_hidden_from_the_cpu),
		cmocka_unit_test(the_null_stream_has_a_copy_within_a_gpu),
		cmocka_unit_test(a_reset_frees_an_allocation_and_its_id_for_good),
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
