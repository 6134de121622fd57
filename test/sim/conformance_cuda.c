/* SPDX-License-Identifier: BSD-2-Clause */
/* What src/device/cuda.c believes. */
#include <sys/wait.h>
#include <unistd.h>

#include "../../src/device/cuda_abi.h"
#include "conformance.h"

static struct {
	HMEM_CUDA_FUNCTIONS(HMEM_ABI_POINTER)
	HMEM_CUDA13_FUNCTIONS(HMEM_ABI_POINTER)
} api;

struct answer {
	const void *addr;
	int result;
	void *context;
	uint64_t id, base, size, managed, ordered;
	unsigned type;
	int ordinal;
};

static struct answer before_start;

static struct answer ask(const void *addr)
{
	int names[] = { HMEM_CU_ATTR_CONTEXT,	  HMEM_CU_ATTR_BUFFER_ID,  HMEM_CU_ATTR_RANGE_START,
			HMEM_CU_ATTR_RANGE_SIZE,  HMEM_CU_ATTR_IS_MANAGED, HMEM_CU_ATTR_SYNC_MEMOPS,
			HMEM_CU_ATTR_MEMORY_TYPE, HMEM_CU_ATTR_ORDINAL };
	struct answer found = { .addr = addr };
	void *values[] = { &found.context, &found.id,	   &found.base, &found.size,
			   &found.managed, &found.ordered, &found.type, &found.ordinal };

	found.result =
		api.cuPointerGetAttributes(HMEM_COUNT(names), names, values, (uintptr_t)addr);
	return found;
}

/* 0 if the driver does not have it. */
static uint64_t attribute(int name, const void *addr)
{
	uint64_t value = 0;

	return api.cuPointerGetAttribute(&value, name, (uintptr_t)addr) ? 0 : value;
}

static const char *attach(void *library)
{
	const struct hmem_symbol symbols[] = { HMEM_CUDA_FUNCTIONS(HMEM_ABI_SYMBOL)
						       HMEM_CUDA13_FUNCTIONS(HMEM_ABI_SYMBOL) };
	const char *missing = hmem_symbols_resolve(library, symbols, HMEM_COUNT(symbols));

	/* The second answer shows what the first did. */
	for (int i = 0; i < 2 && !missing; i++)
		before_start = ask(&api);
	return missing;
}

static void a_query_does_not_start_the_driver(void **state)
{
	assert_int_equal(before_start.result, HMEM_CU_NOT_INITIALIZED);
}

static void host_memory_is_a_success_with_no_type(void **state)
{
	const struct answer found = ask(&api);

	assert_int_equal(found.result, 0);
	assert_int_equal(found.type, 0);
	assert_int_equal(found.managed, 0);
	report("host memory has a negative ordinal", found.ordinal < 0);
}

static void any_byte_names_its_allocation_and_context(void **state)
{
	const char *base = allocate(HMEM_GPU_PLAIN, 1000);
	const struct answer found = ask(base + 999);

	assert_int_equal(found.type, HMEM_CU_MEMORY_DEVICE);
	assert_int_equal(found.managed, 0);
	assert_int_equal(found.base, (uintptr_t)base);
	assert_in_range(found.size, 1000, 1024);
	assert_int_equal(found.ordinal, 0);
	assert_ptr_equal(found.context, hmem_gpu_context(gpu));
	assert_int_equal(found.id, ask(base).id);
}

static void sizes_have_64_bits(void **state)
{
	char *base = allocate(HMEM_GPU_PLAIN, 4 * HMEM_GIB + LARGE);

	assert_int_equal(ask(base).size, 4 * HMEM_GIB + LARGE);
	assert_int_equal(hmem_gpu_free(gpu, HMEM_GPU_PLAIN, base), 0);
}

static void an_id_is_never_reused(void **state)
{
	const struct answer old = ask(allocate(HMEM_GPU_PLAIN, LARGE));
	struct answer new;

	assert_int_equal(hmem_gpu_free(gpu, HMEM_GPU_PLAIN, (void *)old.addr), 0);
	assert_int_not_equal(ask(old.addr).type, HMEM_CU_MEMORY_DEVICE);
	new = ask(allocate(HMEM_GPU_PLAIN, LARGE));
	assert_int_not_equal(new.id, old.id);
	report("a freed address comes back", new.addr == old.addr);
}

static void managed_memory_says_so(void **state)
{
	assert_true(ask(allocate(HMEM_GPU_MANAGED, PAGE)).managed);
}

static void pinned_memory_is_host_memory_with_a_context(void **state)
{
	char *host = patterned(PAGE);

	assert_int_equal(ask(allocate(HMEM_GPU_PINNED, PAGE)).type, HMEM_CU_MEMORY_HOST);
	assert_int_equal(api.cuMemHostRegister_v2(host, PAGE, HMEM_CU_REGISTER_PORTABLE), 0);
	assert_int_equal(ask(host).type, HMEM_CU_MEMORY_HOST);
	assert_ptr_equal(ask(host).context, hmem_gpu_context(gpu));
	assert_int_equal(api.cuMemHostRegister_v2(host, PAGE, HMEM_CU_REGISTER_PORTABLE),
			 HMEM_CU_ALREADY_REGISTERED);
	assert_int_equal(api.cuMemHostUnregister(host), 0);
}

static void pool_memory_has_no_context(void **state)
{
	const struct answer first = ask(allocate(HMEM_GPU_POOL, PAGE));
	const struct answer second = ask(allocate(HMEM_GPU_POOL, PAGE));

	assert_int_equal(first.type, HMEM_CU_MEMORY_DEVICE);
	assert_null(first.context);
	assert_true(hmem_within((uintptr_t)first.addr, PAGE, first.base, first.size));
	report("each allocation from a pool has its own id", first.id != second.id);
	report("and its own range", first.size == PAGE);
}

static void a_mapping_has_no_context_and_the_range_of_its_reservation(void **state)
{
	const char *base = two_mappings();
	const struct answer found = ask(base + HMEM_GPU_CHUNK);

	assert_int_equal(found.type, HMEM_CU_MEMORY_DEVICE);
	assert_null(found.context);
	assert_int_equal(found.base, (uintptr_t)base);
	assert_int_equal(found.size, 3 * HMEM_GPU_CHUNK);
	assert_int_not_equal(ask(base + 2 * HMEM_GPU_CHUNK).type, HMEM_CU_MEMORY_DEVICE);
}

static void a_remap_changes_an_id(void **state)
{
	char *chunk = two_mappings() + HMEM_GPU_CHUNK;
	const uint64_t id = ask(chunk).id;
	const uint64_t block = attribute(HMEM_CU_ATTR_BLOCK_ID, chunk);

	remap(chunk);
	report("a remap changes the buffer id", ask(chunk).id != id);
	report("mappings have attributes", block);
	if (!block)
		return;
	assert_true(ask(chunk).id != id || attribute(HMEM_CU_ATTR_BLOCK_ID, chunk) != block);
	assert_int_equal(attribute(HMEM_CU_ATTR_MAPPING_BASE, chunk + 1), (uintptr_t)chunk);
	assert_int_equal(attribute(HMEM_CU_ATTR_MAPPING_SIZE, chunk + 1), HMEM_GPU_CHUNK);
}

static void *ask_again(void *answer)
{
	*(struct answer *)answer = ask(((struct answer *)answer)->addr);
	return NULL;
}

static void without_a_context_a_query_works_or_says_why(void **state)
{
	struct answer found = { .addr = allocate(HMEM_GPU_PLAIN, PAGE) };

	on_new_thread(ask_again, &found);
	assert_true(found.type == HMEM_CU_MEMORY_DEVICE || found.result == HMEM_CU_INVALID_CONTEXT);
	report("a query needs a context", found.result);
}

static void sync_memops_is_set_for_a_whole_allocation(void **state)
{
	const unsigned long long on = 1;
	const char *base = allocate(HMEM_GPU_PLAIN, LARGE);

	assert_int_equal(
		api.cuPointerSetAttribute(&on, HMEM_CU_ATTR_SYNC_MEMOPS, (uintptr_t)base + 1), 0);
	assert_true(ask(base + LARGE - 1).ordered);
	report("a mapping takes SYNC_MEMOPS",
	       !api.cuPointerSetAttribute(&on, HMEM_CU_ATTR_SYNC_MEMOPS,
					  (uintptr_t)two_mappings()));
}

static void a_private_stream_copies_across_mappings(void **state)
{
	const char *device = two_mappings() + HMEM_GPU_CHUNK - PAGE;
	const char *host = patterned(2 * PAGE);
	void *stream;
	int result;

	assert_int_equal(api.cuStreamCreate(&stream, HMEM_CU_STREAM_NON_BLOCKING), 0);
	assert_int_equal(api.cuMemcpyAsync((uintptr_t)device, (uintptr_t)host, 2 * PAGE, stream),
			 0);
	while ((result = api.cuStreamQuery(stream)) == HMEM_CU_NOT_READY)
		continue;
	assert_int_equal(result, 0);
	assert_on_device(device, host, 2 * PAGE);
	assert_int_equal(api.cuStreamDestroy_v2(stream), 0);
}

static void a_batch_makes_all_of_its_copies(void **state)
{
	const char *device = two_mappings();
	const char *host = patterned(2 * PAGE);
	unsigned long long to[] = { (uintptr_t)device, (uintptr_t)device + PAGE };
	unsigned long long from[] = { (uintptr_t)host, (uintptr_t)host + PAGE };
	size_t lens[] = { PAGE, PAGE };
	struct hmem_cuda_copy_attributes attributes = { .source_order =
								HMEM_CU_SOURCE_IN_STREAM_ORDER };
	size_t first = 0;
	void *stream;

	if (!api.cuMemcpyBatchAsync_v2)
		skip();
	assert_int_equal(api.cuStreamCreate(&stream, HMEM_CU_STREAM_NON_BLOCKING), 0);
	assert_int_equal(
		api.cuMemcpyBatchAsync_v2(to, from, lens, 2, &attributes, &first, 1, stream), 0);
	assert_int_equal(api.cuStreamSynchronize(stream), 0);
	assert_on_device(device, host, 2 * PAGE);
	assert_int_equal(api.cuStreamDestroy_v2(stream), 0);
}

static void upload_rows(const struct rows *rows)
{
	const struct hmem_cuda_copy_2d copy = {
		{ .type = HMEM_CU_MEMORY_HOST, .host = rows->host, .pitch = rows->host_pitch },
		{ .type = HMEM_CU_MEMORY_UNIFIED,
		  .device = (uintptr_t)rows->device,
		  .pitch = rows->device_pitch },
		rows->width,
		rows->height
	};
	void *stream;

	assert_int_equal(api.cuStreamCreate(&stream, HMEM_CU_STREAM_NON_BLOCKING), 0);
	assert_int_equal(api.cuMemcpy2DAsync_v2(&copy, stream), 0);
	assert_int_equal(api.cuStreamSynchronize(stream), 0);
	assert_int_equal(api.cuStreamDestroy_v2(stream), 0);
}

static void a_2d_copy_writes_only_its_rows(void **state)
{
	check_2d_upload(upload_rows);
}

static void a_context_can_be_borrowed_and_left_as_it_was(void **state)
{
	int mode = HMEM_CU_CAPTURE_RELAXED;
	void *context;
	unsigned flags;
	int active;

	assert_int_equal(api.cuDevicePrimaryCtxRetain(&context, 0), 0);
	assert_int_equal(api.cuCtxPushCurrent_v2(context), 0);
	assert_int_equal(api.cuThreadExchangeStreamCaptureMode(&mode), 0);
	assert_int_equal(api.cuThreadExchangeStreamCaptureMode(&mode), 0);
	assert_int_equal(mode, HMEM_CU_CAPTURE_RELAXED);
	assert_int_equal(api.cuCtxPopCurrent_v2(&context), 0);
	assert_int_equal(api.cuDevicePrimaryCtxRelease_v2(0), 0);
	assert_int_equal(api.cuDevicePrimaryCtxGetState(0, &flags, &active), 0);
	assert_true(active);
	assert_ptr_equal(hmem_gpu_context(gpu), context);
}

static void a_dmabuf_is_whole_pages_and_ours_to_close(void **state)
{
	const uintptr_t base = (uintptr_t)allocate(HMEM_GPU_PLAIN, LARGE);
	const int type = HMEM_CU_HANDLE_DMA_BUF;
	int fd = -1;

	if (!api.cuMemGetHandleForAddressRange ||
	    api.cuMemGetHandleForAddressRange(&fd, base, LARGE, type, 0)) {
		skip();
		return;
	}
	assert_int_equal(close(fd), 0);
	assert_int_not_equal(api.cuMemGetHandleForAddressRange(&fd, base + 1, PAGE, type, 0), 0);
}

static void a_forked_child_has_no_driver(void **state)
{
	const char *device = allocate(HMEM_GPU_PLAIN, PAGE);
	const pid_t child = fork();
	int status;

	if (!child)
		_exit(ask(device).result != HMEM_CU_NOT_INITIALIZED);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

static void a_context_takes_sync_memops(void **state)
{
	unsigned flags;

	assert_int_equal(api.cuCtxGetFlags(&flags), 0);
	report("a context reports MAP_HOST", flags & HMEM_CU_CTX_MAP_HOST);
	flags &= ~(unsigned)HMEM_CU_CTX_MAP_HOST;
	if (!api.cuCtxSetFlags || api.cuCtxSetFlags(flags | HMEM_CU_CTX_SYNC_MEMOPS))
		skip();
	assert_int_equal(api.cuCtxGetFlags(&flags), 0);
	assert_true(flags & HMEM_CU_CTX_SYNC_MEMOPS);
}

static void a_reset_changes_the_context_id_and_unpins(void **state)
{
	char *host = patterned(PAGE);
	unsigned long long before;
	unsigned long long after;

	if (!api.cuCtxGetId) {
		skip();
		return;
	}
	assert_int_equal(api.cuCtxGetId(NULL, &before), 0);
	assert_int_equal(api.cuMemHostRegister_v2(host, PAGE, HMEM_CU_REGISTER_PORTABLE), 0);
	assert_int_equal(hmem_gpu_reset(gpu), 0);
	assert_int_equal(api.cuCtxGetId(NULL, &after), 0);
	assert_int_not_equal(after, before);
	assert_int_equal(ask(host).type, 0);
}

static int run(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_query_does_not_start_the_driver),
		cmocka_unit_test(host_memory_is_a_success_with_no_type),
		cmocka_unit_test(any_byte_names_its_allocation_and_context),
		cmocka_unit_test(sizes_have_64_bits),
		cmocka_unit_test(an_id_is_never_reused),
		cmocka_unit_test(managed_memory_says_so),
		cmocka_unit_test(pinned_memory_is_host_memory_with_a_context),
		cmocka_unit_test(pool_memory_has_no_context),
		cmocka_unit_test(a_mapping_has_no_context_and_the_range_of_its_reservation),
		cmocka_unit_test(a_remap_changes_an_id),
		cmocka_unit_test(without_a_context_a_query_works_or_says_why),
		cmocka_unit_test(sync_memops_is_set_for_a_whole_allocation),
		cmocka_unit_test(a_private_stream_copies_across_mappings),
		cmocka_unit_test(a_batch_makes_all_of_its_copies),
		cmocka_unit_test(a_2d_copy_writes_only_its_rows),
		cmocka_unit_test(a_context_can_be_borrowed_and_left_as_it_was),
		cmocka_unit_test(a_dmabuf_is_whole_pages_and_ours_to_close),
		cmocka_unit_test(a_forked_child_has_no_driver),
		cmocka_unit_test(a_context_takes_sync_memops),
		cmocka_unit_test(a_reset_changes_the_context_id_and_unpins),
	};

	return cmocka_run_group_tests_name("cuda", tests, NULL, NULL);
}

static struct extent locate(const void *addr)
{
	const struct answer found = ask(addr);

	if (found.type != HMEM_CU_MEMORY_DEVICE)
		return (struct extent){ 0 };
	return (struct extent){ found.base, found.size, found.id };
}

static int export_handle(void *base, struct hmem_ipc_handle *handle)
{
	return api.cuIpcGetMemHandle(handle, (uintptr_t)base);
}

static int open_handle(struct hmem_ipc_handle handle, pid_t exporter, char **mapped)
{
	unsigned long long addr = 0;
	const int result = api.cuIpcOpenMemHandle_v2(&addr, handle, HMEM_CU_IPC_LAZY_PEER_ACCESS);

	*mapped = (char *)addr;
	return result;
}

static int close_handle(char *mapped)
{
	return api.cuIpcCloseMemHandle((uintptr_t)mapped);
}

const struct beliefs cuda_beliefs = { attach,
				      run,
				      { locate, export_handle, open_handle, close_handle } };
