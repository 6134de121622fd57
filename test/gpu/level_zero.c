/* SPDX-License-Identifier: BSD-2-Clause */
/* Level Zero's own habits: several engines, extensions, and IPC handles that hold descriptors. */
#include <sys/resource.h>

#include "hmem/device.h"
#include "scene.h"

/* Too large to be a slice of a pool, which has no IPC handle. */
#define LEN (4 * HMEM_MIB)

enum {
	FILE_LIMIT = 256,
	MOST_HANDLES = FILE_LIMIT / 16,
	BUFFERS = 3 * MOST_HANDLES
};

static void stages_on_the_copy_engine_through_pinned_memory(struct rig *rig)
{
	char *from = rig_device(rig, 64);
	char *to = rig_device(rig, 64);
	uint64_t on_compute;
	uint64_t pageable;

	rig_fill(from, 64, 1);
	on_compute = sim()->compute_copies;
	pageable = sim()->pageable_copies;
	rig_open(rig, NULL);
	scene_send(rig, from, to, 64);
	assert_int_equal(sim()->compute_copies, on_compute);
	assert_int_equal(sim()->pageable_copies, pageable);
	rig_expect(to, 64, 1);
}

static void limit_files(void)
{
	struct rlimit files;

	OK(getrlimit(RLIMIT_NOFILE, &files));
	files.rlim_cur = FILE_LIMIT;
	OK(setrlimit(RLIMIT_NOFILE, &files));
}

static char *allocate(void)
{
	char *device = hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, LEN);

	assert_non_null(device);
	return device;
}

static void offer(struct rig *rig, char *from, char *to)
{
	const size_t len = 256 * HMEM_KIB;
	struct fi_context2 contexts[2];

	POST(rig, fi_trecv(rig->b.ep, to, len, NULL, FI_ADDR_UNSPEC, 1, 0, &contexts[RX]));
	POST(rig, fi_tsend(rig->a.ep, from, len, NULL, rig->a.peer, 1, &contexts[TX]));
	rig_done(rig, rig->b.cq[RX], &contexts[RX]);
	rig_done(rig, rig->a.cq[TX], &contexts[TX]);
}

/* Returns how many handles it made. */
static uint64_t offer_many_live_buffers(struct rig *rig)
{
	char *to = rig_device(rig, LEN);
	char *buffers[BUFFERS];
	uint64_t exports;
	int descriptors;

	limit_files();
	rig_open(rig, &(struct rig_options){ .caps = FI_TAGGED });
	offer(rig, to + LEN / 2, to);
	descriptors = scene_open_descriptors();
	exports = sim()->calls[SIMGPU_IPC_EXPORT];
	for (size_t i = 0; i < BUFFERS; i++) {
		buffers[i] = allocate();
		offer(rig, buffers[i], to);
		offer(rig, buffers[i], to);
	}
	assert_in_range(scene_open_descriptors() - descriptors, 0, MOST_HANDLES);
	for (size_t i = 0; i < BUFFERS; i++)
		OK(hmem_gpu_free(gpu, HMEM_GPU_PLAIN, buffers[i]));
	return sim()->calls[SIMGPU_IPC_EXPORT] - exports;
}

static bool can_put_handles(void)
{
	return hmem_gpu_symbol(gpu, "zeMemPutIpcHandle") && !sim()->switches.ze_no_ipc_put;
}

static void keeps_few_descriptors_for_many_live_buffers(struct rig *rig)
{
	assert_int_equal(offer_many_live_buffers(rig),
			 can_put_handles() ? BUFFERS : MOST_HANDLES - 1);
}

/* The handles of the test before are gone with their memory, so they must not take up room. */
static void keeps_few_descriptors_where_only_a_free_closes_them(struct rig *rig)
{
	sim()->switches.ze_no_ipc_put = true;
	assert_int_equal(offer_many_live_buffers(rig), MOST_HANDLES - 1);
}

static int export(const char *device, unsigned char *handle)
{
	struct hmem_memory memory;

	hmem_device_init();
	assert_true(hmem_device_query(HMEM_ALL_RUNTIMES, device, &memory));
	return hmem_device_export(&memory, handle);
}

/* A peer would fetch whatever had the descriptor's number by then, and copy the wrong bytes. */
static void never_closes_a_descriptor_that_is_on_offer(struct rig *rig)
{
	unsigned char handles[MOST_HANDLES + 1][HMEM_IPC_HANDLE_BYTES];
	char *last = rig_device(rig, LEN);

	rig_skip_if(!can_put_handles(), "this loader lacks zeMemPutIpcHandle");
	limit_files();
	for (size_t i = 0; i < MOST_HANDLES; i++)
		OK(export(rig_device(rig, LEN), handles[i]));
	assert_int_equal(export(last, handles[MOST_HANDLES]), -FI_EMFILE);
	hmem_device_release_export(HMEM_ZE, handles[3]);
	OK(export(last, handles[3]));
	for (size_t i = 0; i < MOST_HANDLES; i++) {
		for (size_t other = 0; other < i; other++)
			assert_memory_not_equal(handles[i], handles[other], sizeof(handles[i]));
		hmem_device_release_export(HMEM_ZE, handles[i]);
	}
}

static void shares_no_memory_that_is_spread_over_tiles(struct rig *rig)
{
	unsigned char handle[HMEM_IPC_HANDLE_BYTES];

	sim()->switches.ze_two_tiles = true;
	assert_int_equal(export(rig_device(rig, LEN), handle), -FI_EOPNOTSUPP);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(stages_on_the_copy_engine_through_pinned_memory, ON_NIC_STAGED, WITH_ZE),
		RIG_TEST(keeps_few_descriptors_for_many_live_buffers,
			 ON_NIC_STAGED | ONLY_AS_NEIGHBOURS, WITH_ZE),
		RIG_TEST(keeps_few_descriptors_where_only_a_free_closes_them,
			 ON_NIC_STAGED | ONLY_AS_NEIGHBOURS, WITH_ZE),
		RIG_TEST(never_closes_a_descriptor_that_is_on_offer, ON_NIC_STAGED, WITH_ZE),
		RIG_TEST(shares_no_memory_that_is_spread_over_tiles, ON_NIC_STAGED, WITH_ZE),
	};

	return scene_main(tests, HMEM_COUNT(tests));
}
