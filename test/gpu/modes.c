/* SPDX-License-Identifier: BSD-2-Clause */
/* The MODE setting, and what the user is told about staging. */
#include <stdlib.h>

#include "hmem/compat.h"
#include "scene.h"

#define WARNING "staging device memory"

static void refuse_registrations(void)
{
	nic->fail_kinds = 1 << SIMNIC_REGISTER;
	nic->fail_always = true;
	nic->fail_countdown = 1;
}

static unsigned warnings_of(const struct rig *rig, enum fi_hook_hmem_reason reason)
{
	return scene_count_in_stderr(rig->a.hook->reason_text(reason));
}

static void write_and_read_back(struct rig *rig, char *from, char *to, size_t len)
{
	const struct fi_rma_iov remote = rig_expose(rig, &rig->b, rig_host(rig, len), len);
	struct fi_context2 context;

	rig_fill(from, len, 1);
	POST(rig,
	     fi_write(rig->a.ep, from, len, NULL, rig->a.peer, remote.addr, remote.key, &context));
	rig_done(rig, rig->a.cq[TX], &context);
	POST(rig,
	     fi_read(rig->a.ep, to, len, NULL, rig->a.peer, remote.addr, remote.key, &context));
	rig_done(rig, rig->a.cq[TX], &context);
	rig_expect(to, len, 1);
}

static void stage_four_calls(struct rig *rig, enum fi_hook_hmem_reason reason)
{
	const uint64_t registrations = nic->device_registrations;
	char *from = rig_device(rig, 5000);
	char *to = rig_device(rig, 5000);

	scene_record_stderr();
	rig_open(rig, &(struct rig_options){ .caps = FI_RMA });
	rig_transfer(rig, from, to, 5000);
	write_and_read_back(rig, from, to, 5000);
	assert_int_equal(rig_stats(&rig->a).fallbacks[reason], 3);
	assert_int_equal(rig_stats(&rig->b).fallbacks[reason], 1);
	assert_int_equal(scene_route(&rig->a, from, 1).path, FI_HOOK_HMEM_STAGED);
	assert_int_equal(scene_route(&rig->a, from, 1).reason, reason);
	assert_int_equal(nic->device_registrations, registrations);
}

static void distrusts_a_provider_that_registers_anything(struct rig *rig)
{
	stage_four_calls(rig, FI_HOOK_HMEM_NO_FI_HMEM);
	assert_int_equal(warnings_of(rig, FI_HOOK_HMEM_NO_FI_HMEM), 2);
}

static void stage_mode_stages_everything_quietly(struct rig *rig)
{
	rig_set("MODE", "stage");
	stage_four_calls(rig, FI_HOOK_HMEM_MODE_STAGE);
	assert_int_equal(scene_count_in_stderr(WARNING), 0);
}

static void expect_four_refusals(struct rig *rig, char *buf, size_t len, int error)
{
	const struct node *a = &rig->a;
	struct fi_context2 context;

	assert_int_equal(fi_send(a->ep, buf, len, NULL, a->peer, &context), error);
	assert_int_equal(fi_recv(a->ep, buf, len, NULL, FI_ADDR_UNSPEC, &context), error);
	assert_int_equal(fi_write(a->ep, buf, len, NULL, a->peer, 0, 0, &context), error);
	assert_int_equal(fi_read(a->ep, buf, len, NULL, a->peer, 0, 0, &context), error);
	assert_int_equal(scene_route(a, buf, len).path, FI_HOOK_HMEM_REFUSED);
	assert_int_equal(rig_stats(a).staged.operations + rig_stats(a).direct.operations, 0);
	rig_expect_quiet(rig, a->cq[TX]);
	rig_transfer(rig, rig_host(rig, 64), rig_host(rig, 64), 64);
}

static void open_in_direct_mode(struct rig *rig)
{
	rig_set("MODE", "direct");
	scene_record_stderr();
	rig_open(rig, &(struct rig_options){ .caps = FI_RMA });
}

static void direct_mode_refuses_a_provider_without_fi_hmem(struct rig *rig)
{
	open_in_direct_mode(rig);
	expect_four_refusals(rig, rig_device(rig, 64), 64, -FI_EOPNOTSUPP);
	assert_true(warnings_of(rig, FI_HOOK_HMEM_NO_FI_HMEM));
}

static void direct_mode_refuses_managed_memory_that_the_nic_refuses(struct rig *rig)
{
	open_in_direct_mode(rig);
	expect_four_refusals(rig, rig_alloc(rig, HMEM_GPU_MANAGED, 64), 64, -FI_EOPNOTSUPP);
}

static void direct_mode_reports_a_lack_of_room(struct rig *rig)
{
	nic->switches.pin_budget = HMEM_MIB;
	open_in_direct_mode(rig);
	expect_four_refusals(rig, rig_device(rig, 2 * HMEM_MIB), 2 * HMEM_MIB, -FI_ENOMEM);
}

static void direct_mode_tries_again_after_a_failed_registration(struct rig *rig)
{
	char *from = rig_device(rig, 64);

	open_in_direct_mode(rig);
	refuse_registrations();
	expect_four_refusals(rig, from, 64, -FI_EOPNOTSUPP);
	nic->fail_kinds = 0;
	rig_transfer(rig, from, rig_device(rig, 64), 64);
	assert_int_equal(rig_stats(&rig->a).direct.operations, 1);
}

static void warns_once_for_each_reason(struct rig *rig)
{
	char *large = rig_device(rig, 2 * HMEM_MIB);
	char *small = rig_device(rig, 64);
	char *to = rig_host(rig, 2 * HMEM_MIB);

	nic->switches.pin_budget = HMEM_MIB;
	scene_record_stderr();
	rig_open(rig, NULL);
	for (int i = 0; i < 3; i++)
		scene_send(rig, large, to, 2 * HMEM_MIB);
	refuse_registrations();
	for (int i = 0; i < 100; i++)
		rig_transfer(rig, small, to, 64);
	assert_int_equal(warnings_of(rig, FI_HOOK_HMEM_REG_NO_ROOM), 1);
	assert_int_equal(warnings_of(rig, FI_HOOK_HMEM_REG_REFUSED), 1);
	assert_int_equal(scene_count_in_stderr(WARNING), 2);
	assert_int_equal(rig_stats(&rig->a).fallbacks[FI_HOOK_HMEM_REG_REFUSED], 100);
	assert_int_equal(rig_stats(&rig->a).staged.operations, 103);
	assert_int_equal(rig_stats(&rig->a).direct.operations, 0);
}

static void says_nothing_when_all_goes_direct(struct rig *rig)
{
	char *mapped = scene_map(1);

	rig_open(rig, &(struct rig_options){ .caps = FI_RMA });
	scene_record_stderr();
	write_and_read_back(rig, mapped, rig_device(rig, 64), 64);
	rig_transfer(rig, rig_host(rig, 64), mapped, 64);
	assert_int_equal(rig_stats(&rig->a).direct.operations, 2);
	rig_close(rig);
	assert_int_equal(scene_count_in_stderr("\n"), 0);
	scene_unmap(mapped, 1);
}

static void cannot_promise_to_make_no_cuda_calls(struct rig *rig)
{
	const bool permitted = false;

	rig_open(rig, NULL);
	assert_int_equal(fi_setopt(&rig->a.ep->fid, FI_OPT_ENDPOINT, HMEM_FI_OPT_CUDA_API_PERMITTED,
				   &permitted, sizeof(permitted)),
			 -FI_EOPNOTSUPP);
	rig_transfer(rig, rig_device(rig, 64), rig_device(rig, 64), 64);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(distrusts_a_provider_that_registers_anything, ON_NIC_STAGED, WITH_ANY),
		RIG_TEST(stage_mode_stages_everything_quietly, ON_DIRECT, WITH_ANY),
		RIG_TEST(direct_mode_refuses_a_provider_without_fi_hmem, ON_NIC_STAGED, WITH_ANY),
		RIG_TEST(direct_mode_refuses_managed_memory_that_the_nic_refuses, ON_NIC_DIRECT,
			 WITH_ANY),
		RIG_TEST(direct_mode_reports_a_lack_of_room, ON_DIRECT, WITH_ANY),
		RIG_TEST(direct_mode_tries_again_after_a_failed_registration, ON_NIC_DIRECT,
			 WITH_ANY),
		RIG_TEST(warns_once_for_each_reason, ON_NIC_DIRECT, WITH_ANY),
		RIG_TEST(says_nothing_when_all_goes_direct, ON_DIRECT, WITH_ANY),
		RIG_TEST(cannot_promise_to_make_no_cuda_calls, ON_BOTH_PATHS, WITH_CUDA),
	};

	setenv("FI_LOG_LEVEL", "warn", 1);
	/* libfabric 2.x keeps the stream that `stderr` names when it starts. */
	scene_record_stderr();
	return scene_main(tests, HMEM_COUNT(tests));
}
