/* SPDX-License-Identifier: BSD-2-Clause */
/* A provider that the hook knows nothing of gets the cautious behaviour, whatever it could do. */
#include "profiles.h"

enum {
	SIZE = 4096
};

static void plain_device_buffers_go_direct(struct rig *rig)
{
	profile_open(rig, NULL);
	rig_transfer(rig, rig_device(rig, SIZE), rig_device(rig, SIZE), SIZE);
	assert_int_equal(rig_stats(&rig->a).direct.operations, 1);
	assert_int_equal(rig_stats(&rig->b).direct.operations, 1);
}

static void mixed_vectors_are_staged(struct rig *rig)
{
	const struct iovec from[] = { { rig_host(rig, SIZE), SIZE },
				      { rig_device(rig, SIZE), SIZE } };
	const struct iovec to[] = { { rig_device(rig, SIZE), SIZE },
				    { rig_host(rig, SIZE), SIZE } };
	struct fi_context2 contexts[2];

	profile_open(rig, NULL);
	rig_fill(from[0].iov_base, SIZE, 1);
	rig_fill(from[1].iov_base, SIZE, 2);
	POST(rig, fi_recvv(rig->b.ep, to, NULL, 2, FI_ADDR_UNSPEC, &contexts[RX]));
	POST(rig, fi_sendv(rig->a.ep, from, NULL, 2, rig->a.peer, &contexts[TX]));
	rig_done(rig, rig->a.cq[TX], &contexts[TX]);
	rig_done(rig, rig->b.cq[RX], &contexts[RX]);
	rig_expect(to[0].iov_base, SIZE, 1);
	rig_expect(to[1].iov_base, SIZE, 2);
	assert_int_equal(staged_for(&rig->a, "mixed_vector"), 1);
	assert_int_equal(staged_for(&rig->b, "mixed_vector"), 1);
}

static void operands_and_compare_values_are_staged(struct rig *rig)
{
	uint64_t staged = 0;

	profile_open(rig, &(struct rig_options){ .caps = FI_RMA | FI_ATOMIC });
	for (const struct call *call = calls; call < calls + CALL_COUNT; call++) {
		if (call->family < CALL_ATOMIC || call_is_inject(call))
			continue;
		exercise_call(rig, call, "dhh");
		assert_int_equal(staged_for(&rig->a, "operand"), ++staged);
		exercise_call(rig, call, "ddd");
		assert_int_equal(staged_for(&rig->a, "operand"), ++staged);
		if (call->family != CALL_COMPARE)
			continue;
		exercise_call(rig, call, "hhd");
		assert_int_equal(staged_for(&rig->a, "operand"), ++staged);
	}
}

static void a_buffer_over_several_mappings_is_staged(struct rig *rig)
{
	profile_open(rig, &(struct rig_options){ .api_version = fi_version() });
	send_over_two_mappings(rig);
	assert_int_equal(staged_for(&rig->a, "mappings"), 1);
}

static void expect_hmem(struct rig *rig, uint64_t caps, bool added)
{
	profile_open(rig, &(struct rig_options){ .caps = caps });
	assert_int_equal(nic->last_domain_caps & FI_HMEM, added ? FI_HMEM : 0);
	assert_int_equal(nic->last_endpoint_caps & FI_HMEM, added ? FI_HMEM : 0);
	if (!added)
		expect_runtime_staged(&rig->a, "gpu_not_in_use");
	rig_transfer(rig, rig_host(rig, SIZE), rig_host(rig, SIZE), SIZE);
	rig_close(rig);
}

static void a_process_without_a_gpu_gets_no_fi_hmem(struct rig *rig)
{
	expect_hmem(rig, FI_TAGGED, false);
	expect_hmem(rig, FI_RMA | FI_READ | FI_WRITE, false);
}

static void an_rma_target_gets_fi_hmem_without_a_gpu(struct rig *rig)
{
	expect_hmem(rig, FI_RMA, true);
	expect_hmem(rig, FI_ATOMIC, true);
}

static void the_direct_mode_gets_fi_hmem_without_a_gpu(struct rig *rig)
{
	rig_set("MODE", "direct");
	expect_hmem(rig, FI_TAGGED, true);
}

/* A runtime cannot be unloaded, so this has to be the last test in its process. */
static void a_runtime_that_comes_late_is_staged_unless_there_is_rma(struct rig *rig)
{
	struct rig target = *rig;

	profile_open(rig, NULL);
	profile_open(&target, &(struct rig_options){ .caps = FI_RMA });
	gpu = rig_load_gpu(WITH_CUDA);
	assert_non_null(gpu);
	rig_transfer(rig, rig_device(rig, SIZE), rig_device(rig, SIZE), SIZE);
	assert_int_equal(staged_for(&rig->a, "gpu_not_in_use"), 1);
	rig_expose(&target, &target.b, rig_device(rig, SIZE), SIZE);
	rig_transfer(&target, rig_device(rig, SIZE), rig_device(rig, SIZE), SIZE);
	assert_int_equal(rig_stats(&target.a).direct.operations, 1);
	rig_close(&target);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(plain_device_buffers_go_direct, ON_NIC_DIRECT, WITH_ANY),
		RIG_TEST(mixed_vectors_are_staged, ON_NIC_DIRECT),
		RIG_TEST(operands_and_compare_values_are_staged, ON_NIC_DIRECT),
		RIG_TEST(a_buffer_over_several_mappings_is_staged, ON_NIC_DIRECT),
		RIG_TEST(a_process_without_a_gpu_gets_no_fi_hmem, ON_NIC_DIRECT, WITH_NO_GPU),
		RIG_TEST(an_rma_target_gets_fi_hmem_without_a_gpu, ON_NIC_DIRECT, WITH_NO_GPU),
		RIG_TEST(the_direct_mode_gets_fi_hmem_without_a_gpu, ON_NIC_DIRECT, WITH_NO_GPU),
		RIG_TEST(a_runtime_that_comes_late_is_staged_unless_there_is_rma, ON_NIC_DIRECT,
			 WITH_NO_GPU),
	};

	return profile_main(SIMNIC_UNKNOWN_PROVIDER, tests, HMEM_COUNT(tests));
}
