/* SPDX-License-Identifier: BSD-2-Clause */
/* Long staged reads and writes, which go in parts that nobody may notice. */
#include "rig.h"

#define LEN (21 * HMEM_MIB + 5)
#define MOST_BOUNCE (8 * HMEM_MIB)
#define PARTS 11

struct scene {
	char *device;
	char *target;
	size_t len; /* LEN, unless the provider's messages are shorter */
	struct fi_rma_iov remote;
	struct fi_context2 context;
};

static struct scene set_scene(struct rig *rig, struct rig_options options)
{
	struct scene scene;

	options.caps |= FI_RMA;
	rig_open(rig, &options);
	scene = (struct scene){ .len = rig_longest(rig, LEN) };
	scene.device = rig_device(rig, scene.len);
	scene.target = rig_host(rig, scene.len);
	scene.remote = rig_expose(rig, &rig->b, scene.target, scene.len);
	return scene;
}

static ssize_t post(struct rig *rig, struct scene *scene, bool write, uint64_t flags)
{
	const struct iovec iov = { scene->device, scene->len };
	const struct fi_msg_rma msg = {
		&iov, NULL, 1, rig->a.peer, &scene->remote, 1, &scene->context, 42
	};

	return RETRY(rig, (write ? fi_writemsg : fi_readmsg)(rig->a.ep, &msg, flags));
}

static void one_entry_and_one_count_in_little_memory(struct rig *rig)
{
	struct scene scene = set_scene(rig, (struct rig_options){ .counters = true });
	struct fi_hook_hmem_stats stats;

	rig_fill(scene.device, LEN, 1);
	OK(post(rig, &scene, true, FI_COMPLETION | FI_DELIVERY_COMPLETE));
	assert_true(rig_done(rig, rig->a.cq[TX], &scene.context).flags & FI_WRITE);
	rig_expect(scene.target, LEN, 1);

	rig_fill(scene.target, LEN, 2);
	OK(post(rig, &scene, false, FI_COMPLETION));
	assert_true(rig_done(rig, rig->a.cq[TX], &scene.context).flags & FI_READ);
	rig_expect(scene.device, LEN, 2);

	rig_expect_quiet(rig, rig->a.cq[TX]);
	assert_int_equal(fi_cntr_read(rig->a.cntr[TX]), 2);
	stats = rig_stats(&rig->a);
	assert_int_equal(stats.staged.operations, 2);
	assert_int_equal(stats.staged.bytes, 2 * LEN);
	assert_true(stats.pinned_peak <= MOST_BOUNCE);
	assert_int_equal(stats.bounce_overflows, 0);
}

static void a_counter_alone_drives_it(struct rig *rig)
{
	struct scene scene;

	nic->switches.entry_delay = 3;
	scene = set_scene(rig, (struct rig_options){ .counters = true, .selective = true });
	for (unsigned i = 1; i <= 3; i++) {
		rig_fill(scene.target, LEN, i);
		OK(post(rig, &scene, false, 0));
		rig_wait_count(rig, rig->a.cntr[TX], i);
		rig_expect(scene.device, LEN, i);
		assert_int_equal(fi_cntr_read(rig->a.cntr[TX]), i);
	}
	rig_expect_quiet(rig, rig->a.cq[TX]);
}

static void remote_cq_data_comes_once_and_last(struct rig *rig)
{
	struct scene scene = set_scene(rig, (struct rig_options){ 0 });

	rig_fill(scene.device, scene.len, 1);
	rig_await_cq_data(rig);
	OK(post(rig, &scene, true, FI_COMPLETION | FI_REMOTE_CQ_DATA));
	assert_int_equal(rig_wait(rig, rig->b.cq[RX]).data, 42);
	rig_expect(scene.target, scene.len, 1);
	rig_done(rig, rig->a.cq[TX], &scene.context);
	rig_expect_quiet(rig, rig->b.cq[RX]);
}

static void a_later_host_write_stays_later(struct rig *rig)
{
	struct scene scene = set_scene(rig, (struct rig_options){ 0 });
	char *tail = rig_host(rig, 8);
	struct fi_context2 contexts[2];

	rig_fill(scene.device, LEN, 1);
	rig_fill(tail, 8, 2);
	OK(post(rig, &scene, true, FI_COMPLETION));

	/* Receives need not wait. */
	OK(fi_recv(rig->a.ep, rig_host(rig, 8), 8, NULL, FI_ADDR_UNSPEC, &contexts[RX]));
	POST(rig, fi_write(rig->a.ep, tail, 8, NULL, rig->a.peer, scene.remote.addr + LEN - 8,
			   scene.remote.key, &contexts[TX]));
	rig_done(rig, rig->a.cq[TX], &scene.context);
	rig_done(rig, rig->a.cq[TX], &contexts[TX]);
	rig_expect(scene.target, LEN - 8, 1);
	rig_expect(scene.target + LEN - 8, 8, 2);
}

static void expect_one_error(struct rig *rig, const struct scene *scene, uint64_t errors)
{
	const struct fi_cq_err_entry entry = rig_wait(rig, rig->a.cq[TX]);

	assert_int_equal(entry.err, FI_EIO);
	assert_ptr_equal(entry.op_context, &scene->context);
	rig_expect_quiet(rig, rig->a.cq[TX]);
	assert_int_equal(fi_cntr_read(rig->a.cntr[TX]), 0);
	assert_int_equal(fi_cntr_readerr(rig->a.cntr[TX]), errors);
	assert_int_equal(rig_stats(&rig->a).in_flight, 0);
}

static void any_failing_part_gives_one_error(struct rig *rig)
{
	struct scene scene = set_scene(rig, (struct rig_options){ .counters = true });
	uint64_t errors = 0;

	for (int round = 0; round < 2 * 3 * 3; round++) {
		const long part = (const long[]){ 2, 6, PARTS }[round / 2 % 3];
		const int where = round / 6;

		nic->fail_kinds = where == 0 ? 1 << SIMNIC_POST : 1 << SIMNIC_TRANSFER;
		nic->fail_countdown = where < 2 ? part : 0;
		nic->fail_always = where == 1;
		sim()->fail_kinds = 1 << SIMGPU_COPY;
		sim()->fail_countdown = where == 2 ? part : 0;
		OK(post(rig, &scene, round % 2, FI_COMPLETION));
		expect_one_error(rig, &scene, ++errors);
	}
}

static void a_full_queue_only_delays_it(struct rig *rig)
{
	struct scene scene = set_scene(rig, (struct rig_options){ .wait_obj = FI_WAIT_UNSPEC });
	struct fi_cq_tagged_entry entry;

	rig_fill(scene.device, LEN, 1);
	nic->fail_kinds = 1 << SIMNIC_POST;
	nic->fail_error = FI_EAGAIN;
	nic->fail_always = true;
	nic->fail_countdown = 2;
	OK(post(rig, &scene, true, FI_COMPLETION));
	rig_expect_quiet(rig, rig->a.cq[TX]);
	nic->fail_kinds = 0;
	assert_int_equal(fi_cq_sread(rig->a.cq[TX], &entry, 1, NULL, -1), 1);
	assert_ptr_equal(entry.op_context, &scene.context);
	rig_expect(scene.target, LEN, 1);
}

static void closing_in_the_middle_leaves_nothing(struct rig *rig)
{
	struct scene scene = set_scene(rig, (struct rig_options){ 0 });

	OK(post(rig, &scene, false, FI_COMPLETION));
	OK(fi_close(&rig->a.ep->fid));
	rig->a.ep = NULL;
	assert_int_equal(rig_stats(&rig->a).in_flight, 0);
	rig_expect_quiet(rig, rig->a.cq[TX]);
}

static void stays_whole_under_automatic_progress(struct rig *rig)
{
	struct scene scene;

	nic->switches.auto_progress = true;
	scene = set_scene(rig, (struct rig_options){ 0 });
	OK(post(rig, &scene, true, FI_COMPLETION));
	rig_done(rig, rig->a.cq[TX], &scene.context);
	assert_true(rig_stats(&rig->a).pinned_peak >= LEN);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(one_entry_and_one_count_in_little_memory,
			 ON_NIC_STAGED | ON_STRICT_STAGED | ON_RXM),
		RIG_TEST(a_counter_alone_drives_it, ON_NIC_STAGED | ON_RXM),
		RIG_TEST(remote_cq_data_comes_once_and_last, ON_NIC_STAGED | ON_REAL),
		RIG_TEST(a_later_host_write_stays_later, ON_NIC_STAGED),
		RIG_TEST(any_failing_part_gives_one_error, ON_NIC_STAGED),
		RIG_TEST(a_full_queue_only_delays_it, ON_NIC_STAGED),
		RIG_TEST(closing_in_the_middle_leaves_nothing, ON_NIC_STAGED),
		RIG_TEST(stays_whole_under_automatic_progress, ON_NIC_STAGED),
	};

	return rig_main(tests, HMEM_COUNT(tests));
}
