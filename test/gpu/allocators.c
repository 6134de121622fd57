/* SPDX-License-Identifier: BSD-2-Clause */
/* Pools, virtual memory, managed memory and very large allocations. */
#include "../../src/client/vmm_api.h"
#include "scene.h"

#define CHUNK HMEM_GPU_CHUNK

enum {
	CUDA_ON_HOST_NODE = 3
};

static void remap(char *chunk)
{
	OK(hmem_gpu_unmap(gpu, chunk));
	OK(hmem_gpu_map(gpu, chunk));
}

/* Without the flag for RDMA, and with access for the GPU alone. */
static void map_cuda_chunk(char *chunk, int location)
{
	int (*create)(uint64_t *, size_t, const void *, uint64_t) = scene_symbol("cuMemCreate");
	int (*map)(void *, size_t, size_t, uint64_t, uint64_t) = scene_symbol("cuMemMap");
	int (*allow)(void *, size_t, const void *, size_t) = scene_symbol("cuMemSetAccess");
	int (*release)(uint64_t) = scene_symbol("cuMemRelease");
	const struct hmem_vmm_properties properties = { .type = HMEM_VMM_PINNED,
							.location.type = location };
	const struct hmem_vmm_access access = { { HMEM_VMM_ON_DEVICE, 0 }, HMEM_VMM_READ_WRITE };
	uint64_t handle;

	OK(create(&handle, CHUNK, &properties, 0));
	OK(map(chunk, CHUNK, 0, handle, 0));
	OK(allow(chunk, CHUNK, &access, 1));
	OK(release(handle));
}

static void unmap_cuda_chunk(char *chunk)
{
	int (*unmap)(void *, size_t) = scene_symbol("cuMemUnmap");

	OK(unmap(chunk, CHUNK));
}

static bool can_order_mappings(void)
{
	return !scene_quirks().cuda_no_context_flags;
}

static void moves_pool_memory_as_it_is_recycled(struct rig *rig)
{
	static const size_t sizes[] = { 4096, 4096, 1000, 70000, 4096 };

	scene_open(rig, NULL);
	for (size_t i = 0; i < HMEM_COUNT(sizes); i++) {
		char *from = rig_alloc(rig, HMEM_GPU_POOL, sizes[i]);
		char *to = rig_alloc(rig, HMEM_GPU_POOL, sizes[i]);

		rig_transfer(rig, from, to, sizes[i]);
		rig_free(rig, from);
		rig_free(rig, to);
	}
}

static void finds_the_device_of_pool_memory(struct rig *rig)
{
	const int device = hmem_gpu_count(gpu) - 1;
	char *from;

	OK(hmem_gpu_use(gpu, device));
	from = rig_alloc(rig, HMEM_GPU_POOL, 4096);
	OK(hmem_gpu_use(gpu, 0));
	scene_open(rig, NULL);
	rig_transfer(rig, from, rig_host(rig, 4096), 4096);
	if (rig_runtime == WITH_CUDA && !can_order_mappings())
		return;
	assert_int_equal(nic->last_registration.device, device);
	/* The flag would send it down a provider's IPC path, which rejects pools. */
	if (rig_runtime == WITH_CUDA)
		assert_false(nic->last_registration.flags & FI_HMEM_DEVICE_ONLY);
}

static void moves_a_buffer_over_several_mappings(struct rig *rig)
{
	char *from = scene_map(3);
	char *to = scene_map(3);
	const size_t start = CHUNK - 100;

	scene_open(rig, NULL);
	rig_transfer(rig, from + 8, to + 8, 64);
	rig_transfer(rig, from + start, to + start + 50, 200);
	rig_transfer(rig, from + start, to + start + 50, CHUNK + 200);
	rig_transfer(rig, from + 2 * CHUNK, to + 2 * CHUNK + 1, 64);
	if (rig->direct && can_order_mappings()) {
		assert_int_equal(rig_stats(&rig->a).staged.operations, 0);
		assert_false(nic->last_registration.flags & FI_HMEM_DEVICE_ONLY);
	}
	scene_unmap(from, 3);
	scene_unmap(to, 3);
}

static void notices_any_remapped_chunk(struct rig *rig)
{
	char *from = scene_map(3);
	char *to = scene_map(3);
	const size_t start = CHUNK - 100;

	scene_open(rig, NULL);
	rig_transfer(rig, from + start, to + start, CHUNK + 200);
	for (size_t i = 0; i < 3; i++) {
		remap(from + i * CHUNK);
		remap(to + i * CHUNK);
		rig_transfer(rig, from + start, to + start, CHUNK + 200);
	}
	scene_unmap(from, 3);
	scene_unmap(to, 3);
}

static void follows_random_remaps(struct rig *rig)
{
	uint64_t random = scene_seed(0);
	char *memory = scene_map(4);
	char *host = rig_host(rig, 64);

	scene_open(rig, NULL);
	for (size_t step = 0; step < scene_size(100, 10000); step++) {
		char *join = memory + (1 + scene_random(&random, 3)) * CHUNK;
		char *window = join - 32 * scene_random(&random, 3);

		if (!scene_random(&random, 3))
			remap(memory + scene_random(&random, 4) * CHUNK);
		rig_transfer(rig, window, host, 64);
		rig_transfer(rig, host, window, 64);
	}
	scene_unmap(memory, 4);
}

static void keeps_mappings_only_if_it_can_check_them(struct rig *rig)
{
	const bool anonymous = scene_quirks().cuda_no_mapping_attributes;
	char *from = scene_map(2);
	char *to = rig_host(rig, 64);

	scene_open(rig, NULL);
	for (int i = 0; i < 5; i++)
		rig_transfer(rig, from + CHUNK - 32, to, 64);
	if (can_order_mappings()) {
		assert_int_equal(rig_stats(&rig->a).registrations, anonymous ? 5 : 1);
		assert_int_equal(nic->open_mrs, !anonymous);
	}
	scene_unmap(from, 2);
}

static void follows_a_segment_that_grows_and_shrinks(struct rig *rig)
{
	char *segment = hmem_gpu_reserve(gpu, 4 * CHUNK);
	char *to = rig_host(rig, 128);

	assert_non_null(segment);
	scene_open(rig, NULL);
	OK(hmem_gpu_map(gpu, segment));
	for (size_t i = 1; i < 4; i++) {
		rig_transfer(rig, segment + i * CHUNK - 64, to, 64);
		OK(hmem_gpu_map(gpu, segment + i * CHUNK));
		rig_transfer(rig, segment + i * CHUNK - 64, to, 128);
	}
	for (size_t i = 3; i > 0; i--) {
		OK(hmem_gpu_unmap(gpu, segment + i * CHUNK));
		rig_transfer(rig, segment + i * CHUNK - 64, to, 64);
	}
	scene_unmap(segment, 1);
}

static void refuses_a_buffer_with_a_hole(struct rig *rig)
{
	char *from = scene_map(3);
	struct fi_context2 context;

	scene_open(rig, NULL);
	rig_transfer(rig, from + CHUNK - 1, rig_host(rig, CHUNK + 2), CHUNK + 2);
	scene_unmap(from + CHUNK, 1);
	assert_true(fi_send(rig->a.ep, from + CHUNK - 1, CHUNK + 2, NULL, rig->a.peer, &context) <
		    0);
	assert_int_equal(rig_stats(&rig->a).in_flight, 0);
	scene_unmap(from, 1);
	scene_unmap(from + 2 * CHUNK, 1);
}

static void stages_mappings_that_the_nic_cannot_reach(struct rig *rig)
{
	const int location = *(const int *)rig->argument;
	char *chunk = hmem_gpu_reserve(gpu, CHUNK);
	char *host = rig_host(rig, 5000);

	/* Only the simulator tells the NIC which memory was made for RDMA. */
	if (rig->direct)
		rig_need_simulator();
	assert_non_null(chunk);
	map_cuda_chunk(chunk, location);
	scene_open(rig, NULL);
	rig_transfer(rig, chunk + 8, host, 5000);
	rig_transfer(rig, host, chunk + 100, 5000);
	assert_int_equal(rig_stats(&rig->a).staged.operations, 1);
	assert_int_equal(rig_stats(&rig->a).fallbacks[FI_HOOK_HMEM_HOST_LOCATED],
			 rig->direct && location == CUDA_ON_HOST_NODE);
	unmap_cuda_chunk(chunk);
	if (!rig_on_hardware())
		assert_int_equal(sim()->dead_bytes, 0);
}

static void moves_a_buffer_over_unlike_mappings(struct rig *rig)
{
	char *memory = hmem_gpu_reserve(gpu, 2 * CHUNK);
	char *host = rig_host(rig, 128);

	assert_non_null(memory);
	OK(hmem_gpu_map(gpu, memory));
	map_cuda_chunk(memory + CHUNK, *(const int *)rig->argument);
	scene_open(rig, NULL);
	rig_transfer(rig, memory + CHUNK - 64, host, 128);
	rig_transfer(rig, host, memory + CHUNK - 64, 128);
	rig_transfer(rig, memory, host, 128);
	if (!rig_on_hardware() && can_order_mappings())
		assert_int_equal(rig_stats(&rig->a).direct.operations, 1);
	scene_unmap(memory, 1);
	unmap_cuda_chunk(memory + CHUNK);
}

static void stages_managed_memory_that_the_nic_refuses(struct rig *rig)
{
	char *from = rig_alloc(rig, HMEM_GPU_MANAGED, 5000);
	char *to = rig_alloc(rig, HMEM_GPU_MANAGED, 5000);

	scene_open(rig, NULL);
	for (int i = 0; i < 3; i++)
		rig_transfer(rig, from + i, to + 8, 4000);
	assert_int_equal(rig_stats(&rig->a).fallbacks[FI_HOOK_HMEM_REG_REFUSED], 3);
	assert_false(nic->last_registration.flags & FI_HMEM_DEVICE_ONLY);
	assert_int_equal(rig_stats(&rig->a).cache_entries, 0);
}

static void receives_into_managed_memory_that_is_shorter_than_posted(struct rig *rig)
{
	char *from = rig_host(rig, 100);
	char *to = (char *)rig_alloc(rig, HMEM_GPU_MANAGED, CHUNK) + CHUNK - 100;
	struct fi_context2 contexts[2];

	scene_open(rig, NULL);
	rig_fill(from, 100, 1);
	POST(rig, fi_recv(rig->b.ep, to, 104, NULL, FI_ADDR_UNSPEC, &contexts[RX]));
	POST(rig, fi_send(rig->a.ep, from, 100, NULL, rig->a.peer, &contexts[TX]));
	assert_int_equal(rig_done(rig, rig->b.cq[RX], &contexts[RX]).len, 100);
	rig_done(rig, rig->a.cq[TX], &contexts[TX]);
	rig_expect(to, 100, 1);
}

/* To HIP, all of it is one placeholder with one id. The simulator needs no real pool. */
static void keeps_nothing_that_was_allocated_through_hsa(struct rig *rig)
{
	int (*allocate)(uint64_t pool, size_t len, uint32_t flags, char **buf) =
		scene_symbol("hsa_amd_memory_pool_allocate");
	int (*release)(void *buf) = scene_symbol("hsa_amd_memory_pool_free");
	char *host = rig_host(rig, 5000);

	sim();
	scene_open(rig, NULL);
	for (int i = 0; i < 3; i++) {
		char *buf;

		OK(allocate(0, 8192, 0, &buf));
		rig_transfer(rig, buf + 8, host, 5000);
		rig_transfer(rig, host, buf + 100, 5000);
		OK(release(buf));
		assert_int_equal(nic->open_mrs, 0);
	}
}

static void reaches_the_end_of_an_allocation_over_4_gib(struct rig *rig)
{
	const size_t len = 4 * HMEM_GIB + *(const size_t *)rig->argument;
	char *huge = rig_device(rig, len);
	char *host = rig_host(rig, 128);
	struct fi_context2 context;

	scene_open(rig, NULL);
	rig_transfer(rig, huge, host, 128);
	rig_transfer(rig, huge + len - 128, host, 128);
	rig_transfer(rig, huge + 3 * HMEM_GIB, host, 128);
	rig_transfer(rig, host, huge + len - 128, 128);
	assert_int_equal(rig_stats(&rig->a).registrations, rig->direct);
	assert_int_equal(fi_send(rig->a.ep, huge + len - 1, CHUNK, NULL, rig->a.peer, &context),
			 -FI_EFAULT);
}

int main(void)
{
	static const int on_device = HMEM_VMM_ON_DEVICE;
	static const int on_host = CUDA_ON_HOST_NODE;
	static const size_t excess[] = { 0, CHUNK };
	static const struct rig_test tests[] = {
		RIG_TEST(moves_pool_memory_as_it_is_recycled, ON_BOTH_PATHS, WITH_CUDA | WITH_HIP),
		RIG_TEST(finds_the_device_of_pool_memory, ON_NIC_DIRECT, WITH_CUDA | WITH_HIP),
		RIG_TEST(moves_a_buffer_over_several_mappings, ON_BOTH_PATHS, WITH_ANY),
		RIG_TEST(notices_any_remapped_chunk, ON_NIC_DIRECT, WITH_ANY),
		RIG_TEST(follows_random_remaps, ON_BOTH_PATHS, WITH_ANY),
		RIG_TEST(keeps_mappings_only_if_it_can_check_them, ON_NIC_DIRECT, WITH_ANY),
		RIG_TEST(follows_a_segment_that_grows_and_shrinks, ON_BOTH_PATHS, WITH_ANY),
		RIG_TEST(refuses_a_buffer_with_a_hole, ON_BOTH_PATHS, WITH_ANY),
		RIG_TEST(stages_mappings_that_the_nic_cannot_reach, ON_NIC_DIRECT, WITH_CUDA,
			 &on_device),
		RIG_TEST(stages_mappings_that_the_nic_cannot_reach, ON_BOTH_PATHS, WITH_CUDA,
			 &on_host),
		RIG_TEST(moves_a_buffer_over_unlike_mappings, ON_NIC_DIRECT, WITH_CUDA, &on_device),
		RIG_TEST(moves_a_buffer_over_unlike_mappings, ON_NIC_DIRECT, WITH_CUDA, &on_host),
		RIG_TEST(stages_managed_memory_that_the_nic_refuses, ON_DIRECT, WITH_ANY),
		RIG_TEST(receives_into_managed_memory_that_is_shorter_than_posted, ON_STAGED,
			 WITH_ANY),
		RIG_TEST(keeps_nothing_that_was_allocated_through_hsa, ON_BOTH_PATHS, WITH_HIP),
		RIG_TEST(reaches_the_end_of_an_allocation_over_4_gib, ON_BOTH_PATHS, WITH_ANY,
			 &excess[0]),
		RIG_TEST(reaches_the_end_of_an_allocation_over_4_gib, ON_BOTH_PATHS, WITH_HIP,
			 &excess[1]),
	};

	return scene_main_with_quirks(tests, HMEM_COUNT(tests));
}
