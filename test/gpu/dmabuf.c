/* SPDX-License-Identifier: BSD-2-Clause */
/* A NIC that takes device memory only as a dma-buf. These need libfabric 1.20 or later. */
#include <sys/resource.h>

#include "hmem/compat.h"
#include "scene.h"

/* Too large for Level Zero to pool. */
#define LEN (4 * HMEM_MIB)

static void open_dmabuf_nic(struct rig *rig)
{
	nic->switches.dmabuf_only = true;
	scene_open(rig, &(struct rig_options){ .api_version = FI_VERSION(1, 20) });
}

static void moves_interior_pointers_exactly(struct rig *rig)
{
	static const size_t offsets[] = { 0, 8, 4095, 2 * HMEM_MIB + 8 };
	const size_t len = 5000;
	char *from = rig_device(rig, LEN);

	rig_set("CACHE_MAX_COUNT", rig->argument);
	open_dmabuf_nic(rig);
	for (size_t i = 0; i < HMEM_COUNT(offsets); i++) {
		char *to = rig_device(rig, LEN);

		rig_transfer(rig, from + offsets[i], to + offsets[i], len);
		rig_expect_blank(to, offsets[i]);
		rig_expect_blank(to + offsets[i] + len, LEN - offsets[i] - len);
	}
	assert_true(nic->last_registration.flags & HMEM_FI_MR_DMABUF);
	assert_int_equal(rig_stats(&rig->a).direct.operations, HMEM_COUNT(offsets));
}

static void moves_small_neighbours(struct rig *rig)
{
	char *buffers[6];

	open_dmabuf_nic(rig);
	for (size_t i = 0; i < HMEM_COUNT(buffers); i++)
		buffers[i] = rig_device(rig, 256 + 1000 * i);
	for (size_t i = 1; i < HMEM_COUNT(buffers); i++)
		rig_transfer(rig, buffers[i] + 8, buffers[i - 1] + 16, 240);
	if (rig_runtime != WITH_ZE)
		assert_int_equal(rig_stats(&rig->a).direct.operations, HMEM_COUNT(buffers) - 1);
}

static void registers_part_of_an_allocation(struct rig *rig)
{
	char *from = rig_device(rig, LEN);
	char *to = rig_host(rig, 5000);

	nic->switches.pin_budget = HMEM_MIB;
	open_dmabuf_nic(rig);
	rig_transfer(rig, from + 3 * HMEM_MIB + 8, to, 5000);
	rig_transfer(rig, from + HMEM_MIB - 8, to, 5000);
	assert_int_equal(rig_stats(&rig->a).direct.operations, 2);
}

static void exports_again_after_a_remap(struct rig *rig)
{
	char *from = scene_map(2);
	char *to = rig_host(rig, 128);

	open_dmabuf_nic(rig);
	for (size_t i = 0; i < 4; i++) {
		rig_transfer(rig, from + HMEM_GPU_CHUNK - 64, to, 128);
		rig_transfer(rig, from + HMEM_GPU_CHUNK + 8, to, 128);
		scene_unmap(from + i % 2 * HMEM_GPU_CHUNK, 1);
		OK(hmem_gpu_map(gpu, from + i % 2 * HMEM_GPU_CHUNK));
	}
	scene_unmap(from, 2);
}

static void send_from_new_memory(struct rig *rig, char *to, bool failing)
{
	char *from = hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, LEN);

	assert_non_null(from);
	nic->fail_kinds = failing << SIMNIC_REGISTER;
	nic->fail_always = failing;
	nic->fail_countdown = failing;
	rig_transfer(rig, from + 8, to, 64);
	OK(hmem_gpu_free(gpu, HMEM_GPU_PLAIN, from));
}

static void leaks_no_descriptors(struct rig *rig)
{
	char *to = rig_host(rig, 64);
	struct rlimit usual;
	int before;

	sim()->switches.ze_new_fd_per_export = rig->argument != NULL;
	open_dmabuf_nic(rig);
	send_from_new_memory(rig, to, false);
	OK(rig->a.hook->flush(rig->a.hook));
	before = scene_open_descriptors();
	OK(getrlimit(RLIMIT_NOFILE, &usual));
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 64, usual.rlim_max }));
	for (int i = 1; i < 2000; i++)
		send_from_new_memory(rig, to, i % 10 == 9);
	OK(setrlimit(RLIMIT_NOFILE, &usual));
	OK(rig->a.hook->flush(rig->a.hook));
	assert_int_equal(scene_open_descriptors(), before);
	assert_int_equal(rig_stats(&rig->a).direct.operations, 1800);
	assert_int_equal(sim()->dead_bytes, 0);
}

static void leaks_no_descriptors_of_memory_that_stays(struct rig *rig)
{
	char *from = rig_device(rig, LEN);
	char *to = rig_host(rig, 64);
	int before;

	rig_set("CACHE_MAX_COUNT", "0");
	open_dmabuf_nic(rig);
	rig_transfer(rig, from, to, 64);
	before = scene_open_descriptors();
	for (int i = 0; i < 20; i++)
		rig_transfer(rig, from, to, 64);
	assert_int_equal(scene_open_descriptors(), before);
	assert_int_equal(rig_stats(&rig->a).registrations, 21);
}

static void stages_what_the_driver_cannot_export(struct rig *rig)
{
	sim()->switches.no_dmabuf = true;
	open_dmabuf_nic(rig);
	rig_transfer(rig, rig_device(rig, LEN), rig_device(rig, LEN), 64);
	assert_int_equal(rig_stats(&rig->a).staged.operations, 1);
}

static void stages_under_an_older_api(struct rig *rig)
{
	const uint64_t exports = sim()->calls[SIMGPU_EXPORT];

	nic->switches.dmabuf_only = true;
	rig_open(rig, NULL);
	rig_transfer(rig, rig_device(rig, LEN), rig_device(rig, LEN), 64);
	assert_int_equal(rig_stats(&rig->a).staged.operations, 1);
	assert_int_equal(sim()->calls[SIMGPU_EXPORT], exports);
}

int main(void)
{
	/* The ROCm 5 runtime exports nothing. */
	const unsigned exporters = WITH_ANY & ~WITH_HIP5;
	const struct rig_test plain[] = {
		RIG_TEST(leaks_no_descriptors, ON_NIC_DIRECT, exporters),
		RIG_TEST(leaks_no_descriptors, ON_NIC_DIRECT, WITH_ZE, "a new one per export"),
		RIG_TEST(moves_interior_pointers_exactly, ON_NIC_DIRECT, exporters, "unlimited"),
		RIG_TEST(moves_interior_pointers_exactly, ON_STRICT_DIRECT, exporters, "0"),
		RIG_TEST(stages_what_the_driver_cannot_export, ON_NIC_DIRECT, WITH_ANY),
		RIG_TEST(stages_under_an_older_api, ON_NIC_DIRECT, WITH_ANY),
	};
	const struct rig_test quirky[] = {
		RIG_TEST(moves_small_neighbours, ON_NIC_DIRECT, exporters),
		RIG_TEST(registers_part_of_an_allocation, ON_NIC_DIRECT, exporters),
		RIG_TEST(exports_again_after_a_remap, ON_NIC_DIRECT, WITH_ANY),
		RIG_TEST(leaks_no_descriptors_of_memory_that_stays, ON_NIC_DIRECT, exporters),
	};

	return scene_main(plain, HMEM_COUNT(plain)) |
	       scene_main_with_quirks(quirky, HMEM_COUNT(quirky));
}
