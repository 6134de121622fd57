/* SPDX-License-Identifier: BSD-2-Clause */
/* What holds on every provider, under each of the simulated NIC's profiles. */
#include <stdlib.h>

#include "profiles.h"

enum {
	SIZE = 4096
};

#define ALL_KINDS (FI_TAGGED | FI_RMA | FI_ATOMIC)

/* verbs and efa give dma-buf up for good after one such registration. */
static void opening_a_domain_probes_nothing(struct rig *rig)
{
	const uint64_t mislabelled = nic->mislabelled_registrations;
	const uint64_t domains = nic->domains_opened;

	profile_open(rig, &(struct rig_options){ .caps = ALL_KINDS });
	rig_transfer(rig, rig_device(rig, SIZE), rig_device(rig, SIZE), SIZE);
	rig_close(rig);
	profile_open(rig, &(struct rig_options){ .caps = ALL_KINDS | FI_HMEM });
	OK(rig->a.hook->query_runtime(rig->a.hook, "ze", &(struct fi_hook_hmem_route){ 0 }));
	assert_int_equal(nic->mislabelled_registrations, mislabelled);
	assert_int_equal(nic->domains_opened - domains, 4);
}

static void expect_same_forms(struct rig *rig, const struct rig_options *options)
{
	profile_open(rig, options);
	for (const struct call *call = calls; call < calls + CALL_COUNT; call++) {
		const struct simnic_post post = exercise_call(rig, call, "ddd");

		assert_string_equal(post.call, call->name);
		if (!options->selective)
			assert_int_equal(post.flags, 0);
	}
	rig_close(rig);
}

static void device_calls_keep_their_form(struct rig *rig)
{
	expect_same_forms(rig, &(struct rig_options){ .caps = ALL_KINDS });
	if (rig->direct)
		expect_same_forms(rig, &(struct rig_options){ .caps = ALL_KINDS | FI_HMEM });
}

/* The hook has to learn when the provider is done with the buffer or its registration. */
static void only_a_silent_call_changes_its_form(struct rig *rig)
{
	struct rig_options options = { .selective = true,
				       .op_flags = { FI_COMPLETION, FI_COMPLETION } };
	char *from = rig_device(rig, SIZE);
	char *to = rig_host(rig, SIZE);

	profile_open(rig, &options);
	rig_transfer(rig, from, to, SIZE);
	assert_string_equal(nic->last_post.call, "fi_send");
	rig_close(rig);

	options.op_flags[TX] = 0;
	profile_open(rig, &options);
	rig_fill(from, SIZE, 1);
	POST(rig, fi_recv(rig->b.ep, to, SIZE, NULL, FI_ADDR_UNSPEC, to));
	POST(rig, fi_send(rig->a.ep, from, SIZE, NULL, rig->a.peer, from));
	assert_string_equal(nic->last_post.call, "fi_sendmsg");
	assert_int_equal(nic->last_post.flags, FI_COMPLETION);
	rig_done(rig, rig->b.cq[RX], to);
	rig_expect(to, SIZE, 1);
	rig_expect_quiet(rig, rig->a.cq[TX]);
}

static void a_refused_post_is_staged_with_one_warning(struct rig *rig)
{
	static const int errors[] = { FI_ENOSYS, FI_EOPNOTSUPP, FI_EINVAL, FI_EFAULT };
	char *from = rig_device(rig, SIZE);
	char *to = rig_host(rig, SIZE);

	for (size_t i = 0; i < HMEM_COUNT(errors); i++) {
		nic->switches.device_post_error = errors[i];
		profile_open(rig, NULL);
		capture_begin();
		rig_transfer(rig, from, to, SIZE);
		rig_transfer(rig, from, to, SIZE);
		assert_int_equal(capture_end("staging device memory"), 1);
		assert_int_equal(staged_for(&rig->a, "post_refused"), 2);
		assert_int_equal(rig_stats(&rig->a).direct.operations, 0);
		rig_close(rig);
	}
}

/* A new domain for each, so that every call is the first to be refused. */
static void each_refused_call_is_staged(struct rig *rig)
{
	nic->switches.device_post_error = FI_ENOSYS;
	for (const struct call *call = calls; call < calls + CALL_COUNT; call++) {
		for (int aware = 0; aware <= 1; aware++) {
			profile_open(rig, &(struct rig_options){ .caps = ALL_KINDS |
									 (aware ? FI_HMEM : 0) });
			assert_string_equal(exercise_call(rig, call, "ddd").call, call->name);
			assert_int_equal(rig_stats(&rig->a).staged.operations, 1);
			rig_close(rig);
		}
	}
}

static void other_failures_of_a_post_reach_the_program(struct rig *rig)
{
	char *from = rig_device(rig, SIZE);

	nic->switches.device_post_error = FI_EIO;
	profile_open(rig, NULL);
	assert_int_equal(fi_send(rig->a.ep, from, SIZE, NULL, rig->a.peer, NULL), -FI_EIO);
	nic->switches.device_post_error = 0;
	rig_transfer(rig, from, rig_host(rig, SIZE), SIZE);
	assert_int_equal(rig_stats(&rig->a).direct.operations, 1);
}

/* The rig opens the hook's own table on its domains, so this test opens its own, and runs first. */
static void an_unknown_table_is_only_for_programs_that_can_unwrap(struct rig *rig)
{
	struct node *node = &rig->a;
	struct simnic_domain_ops *ops = NULL;
	size_t objects = SIZE_MAX;
	int ret;

	profile_select(rig);
	node->info = rig_info(rig, &(struct rig_options){ 0 });
	OK(fi_fabric(node->info->fabric_attr, &node->wrapped_fabric, NULL));
	OK(fi_domain(node->wrapped_fabric, node->info, &node->domain, NULL));
	capture_begin();
	ret = fi_open_ops(&node->domain->fid, SIMNIC_DOMAIN_OPS, 0, (void **)&ops, NULL);
	assert_int_equal(capture_end(SIMNIC_DOMAIN_OPS), 1);
	assert_int_equal(ret, -FI_EOPNOTSUPP);
	assert_null(ops);

	OK(fi_open_ops(&node->domain->fid, FI_HOOK_HMEM_OPS, 0, (void **)&node->hook, NULL));
	capture_begin();
	ret = fi_open_ops(&node->domain->fid, SIMNIC_DOMAIN_OPS, 0, (void **)&ops, NULL);
	assert_int_equal(capture_end(SIMNIC_DOMAIN_OPS), 1);
	OK(ret);
	OK(ops ? ops->count_objects(rig_inner(node, node->domain), &objects) : -FI_EINVAL);
	assert_int_equal(objects, 0);
}

int main(void)
{
	static const char *const profiles[] = { SIMNIC_PROVIDER, SIMNIC_UNKNOWN_PROVIDER, "cxi",
						"opx" };
	static const struct rig_test tests[] = {
		RIG_TEST(an_unknown_table_is_only_for_programs_that_can_unwrap, ON_NIC_DIRECT),
		RIG_TEST(opening_a_domain_probes_nothing, ON_NIC_DIRECT),
		RIG_TEST(device_calls_keep_their_form, ON_BOTH_PATHS),
		RIG_TEST(only_a_silent_call_changes_its_form, ON_BOTH_PATHS),
		RIG_TEST(each_refused_call_is_staged, ON_NIC_DIRECT),
		RIG_TEST(other_failures_of_a_post_reach_the_program, ON_NIC_DIRECT),
		RIG_TEST(a_refused_post_is_staged_with_one_warning, ON_NIC_DIRECT),
	};
	int failed = 0;

	setenv("FI_LOG_LEVEL", "warn", 1);
	for (size_t i = 0; i < HMEM_COUNT(profiles); i++)
		failed |= profile_main(profiles[i], tests, HMEM_COUNT(tests));
	return failed;
}
