/* SPDX-License-Identifier: BSD-2-Clause */
/* Telling device memory from host memory, and what that costs. */
#include <sys/mman.h>
#include <unistd.h>

#include "scene.h"

static char *map_host(void *at, size_t len, int protection)
{
	char *pages =
		mmap(at, len, protection,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0), -1, 0);

	assert_ptr_not_equal(pages, MAP_FAILED);
	return pages;
}

static uint64_t device_operations(const struct node *node)
{
	const struct fi_hook_hmem_stats stats = rig_stats(node);

	return stats.direct.operations + stats.staged.operations;
}

static void passes_every_kind_of_host_memory_on(struct rig *rig)
{
	static char global[64];
	char stack[64];
	char *mapped = map_host(NULL, 64, PROT_READ | PROT_WRITE);
	char *buffers[] = { global, stack, mapped, rig_host(rig, 64),
			    rig_alloc(rig, HMEM_GPU_PINNED, 64) };
	char *to = rig_host(rig, 64);

	scene_open(rig, NULL);
	for (size_t i = 0; i < HMEM_COUNT(buffers); i++) {
		assert_int_equal(scene_route(&rig->a, buffers[i], 64).path, FI_HOOK_HMEM_HOST);
		rig_transfer(rig, buffers[i], to, 64);
		assert_ptr_equal(nic->last_post.buf, buffers[i]);
		assert_null(nic->last_post.desc);
	}
	assert_int_equal(device_operations(&rig->a), 0);
	rig_transfer(rig, rig_device(rig, 64), to, 64);
	rig_transfer(rig, rig_alloc(rig, HMEM_GPU_MANAGED, 64), to, 64);
	assert_int_equal(device_operations(&rig->a), 2);
	munmap(mapped, 64);
}

static void keeps_odd_sized_neighbours_apart(struct rig *rig)
{
	static const size_t sizes[] = { 1, 255, 256, 256, 257, 4095, 4097, 65537, HMEM_MIB + 1, 3 };
	const struct simnic_registration *seen = &nic->last_registration;
	char *buffers[HMEM_COUNT(sizes)];
	char *to = rig_host(rig, 1);

	for (size_t i = 0; i < HMEM_COUNT(sizes); i++) {
		if (i == HMEM_COUNT(sizes) / 2)
			scene_open(rig, NULL);
		buffers[i] = rig_device(rig, sizes[i]);
	}
	for (size_t i = 0; i < HMEM_COUNT(sizes); i++) {
		rig_transfer(rig, buffers[i] + sizes[i] - 1, to, 1);
		rig_transfer(rig, buffers[i], to, 1);
		for (size_t other = 0; rig->direct && other < HMEM_COUNT(sizes); other++)
			assert_int_equal(hmem_within((uintptr_t)buffers[other], 1,
						     (uintptr_t)seen->addr, seen->len),
					 other == i);
	}
	assert_int_equal(device_operations(&rig->a), 2 * HMEM_COUNT(sizes));
}

/* The simulator keeps its addresses to itself, so the test borrows a page while it is free. */
static void follows_an_address_from_host_to_device_and_back(struct rig *rig)
{
	const size_t len = 4 * HMEM_MIB;
	char *address = rig_device(rig, len);
	char *to = rig_host(rig, 64);

	sim();
	scene_open(rig, NULL);
	for (uint64_t round = 1; round <= 3; round++) {
		rig_transfer(rig, address, to, 64);
		rig_free(rig, address);
		rig_transfer(rig, map_host(address, 64, PROT_READ | PROT_WRITE), to, 64);
		assert_int_equal(device_operations(&rig->a), round);
		map_host(address, 64, PROT_NONE);
		assert_ptr_equal(rig_device(rig, len), address);
	}
}

static void asks_once_about_each_host_buffer(struct rig *rig)
{
	const size_t sends = scene_size(2000, 100000);
	char *mapped = map_host(NULL, 64, PROT_READ | PROT_WRITE);
	uint64_t queries;
	char to[64];

	rig_open(rig, NULL);
	scene_send(rig, mapped, to, 64);
	queries = scene_driver_calls();
	for (size_t i = 0; i < sends; i++)
		scene_send(rig, mapped, mapped, 8);
	assert_in_range(scene_driver_calls() - queries, 0, 2 * sends);
	munmap(mapped, 64);
}

static void asks_nothing_when_detection_is_off(struct rig *rig)
{
	const uint64_t calls = scene_driver_calls();
	char *mapped = map_host(NULL, 64, PROT_READ | PROT_WRITE);

	rig_set("RUNTIMES", "none");
	rig_open(rig, NULL);
	for (size_t i = 0; i < 100; i++)
		scene_send(rig, mapped, mapped + 32, 8);
	rig_close(rig);
	assert_int_equal(scene_driver_calls(), calls);
	munmap(mapped, 64);
}

static void asks_only_the_chosen_runtimes(struct rig *rig)
{
	char *device = rig_device(rig, 64);

	rig_set("RUNTIMES", rig_runtime == WITH_ZE ? "cuda,hip" : "ze");
	rig_open(rig, NULL);
	sim();
	assert_int_equal(scene_route(&rig->a, device, 64).path, FI_HOOK_HMEM_HOST);
}

static void keeps_host_traffic_going_when_queries_fail(struct rig *rig)
{
	char *mapped = map_host(NULL, 64, PROT_READ | PROT_WRITE);
	char *device = rig_device(rig, 64);
	struct fi_context2 context;

	scene_open(rig, NULL);
	rig_transfer(rig, device, mapped, 64);
	sim()->fail_kinds = 1 << SIMGPU_QUERY;
	sim()->fail_always = true;
	sim()->fail_countdown = 1;
	rig_transfer(rig, mapped, mapped + 32, 32);
	assert_int_equal(fi_send(rig->a.ep, device, 64, NULL, rig->a.peer, &context), -FI_EIO);
	munmap(mapped, 64);
}

static void use_every_kind_of_pointer(struct rig *rig, char *const *buffers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		scene_send(rig, buffers[i], buffers[(i + 1) % count], 256 * HMEM_KIB);
	OK(rig->a.hook->flush(rig->a.hook));
}

static void leaves_the_last_hip_error_alone(struct rig *rig)
{
	const size_t len = 256 * HMEM_KIB;
	int (*take_error)(void) = scene_symbol("hipGetLastError");
	int (*set_device)(int) = scene_symbol("hipSetDevice");
	char *const buffers[] = { rig_host(rig, len), rig_device(rig, len),
				  rig_alloc(rig, HMEM_GPU_PINNED, len),
				  rig_alloc(rig, HMEM_GPU_MANAGED, len),
				  scene_device_on(rig, 1, len) };
	int pending;

	rig_open(rig, NULL);
	take_error();
	use_every_kind_of_pointer(rig, buffers, HMEM_COUNT(buffers));
	assert_int_equal(take_error(), 0);

	pending = set_device(1000);
	assert_int_not_equal(pending, 0);
	use_every_kind_of_pointer(rig, buffers, HMEM_COUNT(buffers));
	rig_close(rig);
	assert_int_equal(take_error(), pending);
}

static void sees_private_allocations_once_it_has_the_context(struct rig *rig)
{
	char *device;

	sim()->switches.ze_private_contexts = true;
	device = rig_device(rig, 64);
	rig_open(rig, NULL);
	OK(rig->a.hook->set_ze_context(rig->a.hook, NULL));
	assert_int_equal(scene_route(&rig->a, device, 64).path, FI_HOOK_HMEM_HOST);
	OK(rig->a.hook->set_ze_context(rig->a.hook, hmem_gpu_context(gpu)));
	rig_transfer(rig, device, rig_device(rig, 64), 64);
	OK(rig->a.hook->set_ze_context(rig->a.hook, NULL));
}

int main(void)
{
	static const struct rig_test counted[] = {
		RIG_TEST(asks_once_about_each_host_buffer, ON_NIC_DIRECT, WITH_ANY),
		RIG_TEST(asks_nothing_when_detection_is_off, ON_BOTH_PATHS, WITH_ANY),
		RIG_TEST(asks_only_the_chosen_runtimes, ON_NIC_DIRECT, WITH_ANY),
		RIG_TEST(follows_an_address_from_host_to_device_and_back, ON_RXM, WITH_ANY),
		RIG_TEST(leaves_the_last_hip_error_alone, ON_BOTH_PATHS, WITH_HIP),
		RIG_TEST(sees_private_allocations_once_it_has_the_context, ON_BOTH_PATHS, WITH_ZE),
	};
	static const struct rig_test quirky[] = {
		RIG_TEST(passes_every_kind_of_host_memory_on, ON_BOTH_PATHS, WITH_ANY),
		RIG_TEST(keeps_odd_sized_neighbours_apart, ON_BOTH_PATHS, WITH_ANY),
		RIG_TEST(keeps_host_traffic_going_when_queries_fail, ON_BOTH_PATHS, WITH_ANY),
	};

	return scene_main(counted, HMEM_COUNT(counted)) |
	       scene_main_with_quirks(quirky, HMEM_COUNT(quirky));
}
