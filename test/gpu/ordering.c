/* SPDX-License-Identifier: BSD-2-Clause */
/* CUDA's "synchronous" copies may return before they land. A transfer must not overtake them. */
#include "scene.h"

enum {
	LEN = 1000
};

static void upload_without_waiting(struct rig *rig, char *device, unsigned seed)
{
	int (*copy)(void *to, const void *from, size_t len) = scene_symbol("cuMemcpy");
	char *host = rig_host(rig, LEN);

	rig_fill(host, LEN, seed);
	OK(copy(device, host, LEN));
}

static void expect_no_overtaking(struct rig *rig, char *device)
{
	char *host = rig_host(rig, LEN);

	for (unsigned seed = 1; seed <= 3; seed++) {
		upload_without_waiting(rig, device, seed);
		scene_send(rig, device, host, LEN);
		rig_expect(host, LEN, seed);
	}
	upload_without_waiting(rig, device, 4);
	rig_transfer(rig, host, device, LEN);
}

static void sends_what_was_just_uploaded(struct rig *rig)
{
	rig_open(rig, NULL);
	for (int i = 0; i < 2; i++) {
		char *device = rig_device(rig, LEN);

		expect_no_overtaking(rig, device);
		rig_free(rig, device);
	}
}

static void sends_what_was_just_uploaded_under_the_programs_descriptor(struct rig *rig)
{
	char *device = rig_device(rig, LEN);
	char *host = rig_host(rig, LEN);
	struct fi_context2 contexts[2];
	void *desc;

	rig_open(rig, NULL);
	desc = fi_mr_desc(rig_register(rig, &rig->a, device, LEN, FI_SEND));
	upload_without_waiting(rig, device, 1);
	POST(rig, fi_recv(rig->b.ep, host, LEN, NULL, FI_ADDR_UNSPEC, &contexts[RX]));
	POST(rig, fi_send(rig->a.ep, device, LEN, desc, rig->a.peer, &contexts[TX]));
	rig_done(rig, rig->b.cq[RX], &contexts[RX]);
	rig_done(rig, rig->a.cq[TX], &contexts[TX]);
	rig_expect(host, LEN, 1);
}

/* A reset clears the context's flags, which an earlier test may have set. */
static void start_afresh(void)
{
	rig_skip_if(rig_runtime == WITH_ZE, "Level Zero has no reset");
	OK(hmem_gpu_reset(gpu));
}

static void sends_what_was_just_uploaded_to_a_mapping(struct rig *rig)
{
	char *mapped;

	start_afresh();
	mapped = scene_map(1);
	rig_open(rig, NULL);
	expect_no_overtaking(rig, mapped);
	assert_int_equal(rig_stats(&rig->a).fallbacks[FI_HOOK_HMEM_UNORDERED],
			 rig->direct && scene_quirks().cuda_no_context_flags ? 3 : 0);
	scene_unmap(mapped, 1);
}

static void sends_what_was_just_uploaded_to_a_pool(struct rig *rig)
{
	start_afresh();
	rig_open(rig, NULL);
	for (int i = 0; i < 2; i++) {
		char *device = rig_alloc(rig, HMEM_GPU_POOL, LEN);

		expect_no_overtaking(rig, device);
		rig_free(rig, device);
	}
}

/* Mappings outlive a reset, and so do their registrations, but the context's flag does not. */
static void orders_a_cached_mapping_again_after_a_reset(struct rig *rig)
{
	char *mapped;

	start_afresh();
	mapped = scene_map(1);
	rig_open(rig, NULL);
	expect_no_overtaking(rig, mapped);
	start_afresh();
	expect_no_overtaking(rig, mapped);
	scene_unmap(mapped, 1);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(sends_what_was_just_uploaded, ON_BOTH_PATHS),
		RIG_TEST(sends_what_was_just_uploaded_under_the_programs_descriptor, ON_BOTH_PATHS),
		RIG_TEST(sends_what_was_just_uploaded_to_a_mapping, ON_BOTH_PATHS),
		RIG_TEST(sends_what_was_just_uploaded_to_a_pool, ON_BOTH_PATHS),
		RIG_TEST(orders_a_cached_mapping_again_after_a_reset, ON_BOTH_PATHS),
	};

	return scene_main_with_quirks(tests, HMEM_COUNT(tests));
}
