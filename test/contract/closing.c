/* SPDX-License-Identifier: BSD-2-Clause */
/* Closing with work in flight, and opens and closes that fail. */
#include "contract.h"

enum {
	COUNT = 4
};

static void fail_next(enum simnic_call call)
{
	nic->fail_kinds = 1 << call;
	nic->fail_error = FI_EIO;
	nic->fail_countdown = 1;
}

/* Providers may or may not report what a close has cancelled. */
static void expect_only_contexts_of(struct fid_cq *cq, struct op *const *ops)
{
	bool seen[COUNT] = { false };
	struct fi_cq_err_entry entry;

	while (rig_poll(cq, &entry)) {
		size_t i = 0;

		while (i < COUNT - 1 && ops[i] != entry.op_context)
			i++;
		assert_ptr_equal(entry.op_context, ops[i]);
		assert_false(seen[i]);
		seen[i] = true;
	}
}

static void closing_releases_posted_receives(struct rig *rig)
{
	struct op *recvs[COUNT];

	OPEN(rig, 0);
	exchange(rig, DEVICE);
	for (size_t i = 0; i < COUNT; i++)
		recvs[i] = post_recv(rig, DEVICE, LEN, 0);
	close_ep(&rig->b.ep);
	assert_int_equal(rig_stats(&rig->b).in_flight, 0);
	OK(rig->b.hook->flush(rig->b.hook));
	assert_int_equal(rig_stats(&rig->b).cache_entries, 0);
	assert_int_equal(rig_stats(&rig->b).pinned_bytes, 0);
	expect_only_contexts_of(rig->b.cq[RX], recvs);
	for (size_t i = 0; i < COUNT; i++)
		rig_expect_blank(recvs[i]->buf, LEN);
}

static void closing_releases_sends_in_flight(struct rig *rig)
{
	/* rxm leaks the MR of a long send when it closes, and then its domain stays busy. */
	const size_t len = rig->target == ON_RXM ? LEN : 300 * HMEM_KIB;
	struct op *sends[COUNT];

	rig_skip_if(rig->target & ON_VERBS_RDM, "with no hook too, rxm crashes in this close");
	OPEN(rig, 0);
	exchange(rig, DEVICE);
	for (size_t i = 0; i < COUNT; i++)
		sends[i] = post_send(rig, DEVICE, len, 0);
	close_ep(&rig->a.ep);
	assert_int_equal(rig_stats(&rig->a).in_flight, 0);
	expect_only_contexts_of(rig->a.cq[TX], sends);
}

static void entries_outlive_their_endpoint(struct rig *rig)
{
	for (unsigned delay = 0; delay <= (rig->target & ON_NIC ? 1 : 0); delay++) {
		const struct op *recv;
		const struct op *send;

		nic->switches.entry_delay = delay;
		OPEN(rig, 0);
		recv = post_recv(rig, DEVICE, LEN, 0);
		send = post_send(rig, DEVICE, LEN, FI_DELIVERY_COMPLETE);
		rig_done(rig, rig->a.cq[TX], send);
		rig_expect_quiet(rig, rig->a.cq[TX]);
		close_ep(&rig->b.ep);
		rig_done(rig, rig->b.cq[RX], recv);
		expect_data(recv, send);
		rig_close(rig);
	}
}

static void closing_one_endpoint_leaves_another_working(struct rig *rig)
{
	const struct op *recv;
	struct fid_ep *other;

	OPEN(rig, 0);
	OK(fi_endpoint(rig->b.domain, rig->b.info, &other, NULL));
	rig_bind(rig, &rig->b, other);
	recv = post_recv(rig, DEVICE, LEN, 0);
	op_post(rig, other, new_recv(rig, DEVICE, LEN), CALL_RECV, 0);
	close_ep(&other);
	assert_int_equal(rig_stats(&rig->b).in_flight, 1);
	expect_delivery(rig, recv, post_send(rig, DEVICE, LEN, 0));
}

static void check_failed_closes(struct rig *rig, struct fid *const *fids, size_t count, int error)
{
	for (size_t i = 0; i < count; i++) {
		const struct op *recv = post_recv(rig, DEVICE, LEN, 0);

		if (error == FI_EIO)
			fail_next(SIMNIC_CLOSE);
		assert_int_equal(fi_close(fids[i]), -error);
		expect_delivery(rig, recv, post_send(rig, DEVICE, LEN, 0));
		exchange(rig, DEVICE);
	}
	rig_wait_count(rig, rig->b.cntr[RX], 2 * count);
}

static void a_failed_close_leaves_the_object_usable(struct rig *rig)
{
	OPEN(rig, .counters = true);
	check_failed_closes(rig,
			    (struct fid *[]){ &rig->b.ep->fid, &rig->b.cq[RX]->fid,
					      &rig->b.cntr[RX]->fid, &rig->b.domain->fid },
			    4, FI_EIO);
}

/* Real providers take a busy domain or fabric half apart, hook or no hook. */
static void a_busy_object_stays_usable(struct rig *rig)
{
	OPEN(rig, .counters = true);
	check_failed_closes(rig,
			    (struct fid *[]){ &rig->b.cq[RX]->fid, &rig->b.cntr[RX]->fid,
					      &rig->b.domain->fid, &rig->b.fabric->fid },
			    rig->target & ON_NIC ? 4 : 2, FI_EBUSY);
}

static void a_failed_open_returns_nothing(struct rig *rig)
{
	struct fi_cntr_attr cntr_attr = { 0 };
	struct fi_cq_attr cq_attr = { 0 };
	struct fid_domain *domain = NULL;
	struct fid_cntr *cntr = NULL;
	struct fid_cq *cq = NULL;
	struct fid_ep *ep = NULL;

	OPEN(rig, 0);
	fail_next(SIMNIC_OPEN);
	nic->fail_always = true;
	assert_int_equal(fi_domain(rig->a.fabric, rig->a.info, &domain, NULL), -FI_EIO);
	assert_int_equal(fi_endpoint(rig->a.domain, rig->a.info, &ep, NULL), -FI_EIO);
	assert_int_equal(fi_cq_open(rig->a.domain, &cq_attr, &cq, NULL), -FI_EIO);
	assert_int_equal(fi_cntr_open(rig->a.domain, &cntr_attr, &cntr, NULL), -FI_EIO);
	assert_int_equal(fi_scalable_ep(rig->a.domain, rig->a.info, &ep, NULL), -FI_ENOSYS);
	assert_int_equal(fi_srx_context(rig->a.domain, NULL, &ep, NULL), -FI_ENOSYS);
	assert_int_equal(fi_tx_context(rig->a.ep, 0, NULL, &ep, NULL), -FI_ENOSYS);
	assert_int_equal(fi_ep_alias(rig->a.ep, &ep, FI_TRANSMIT), -FI_ENOSYS);
	assert_false(domain || ep || cq || cntr);
	exchange(rig, DEVICE);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(closing_releases_posted_receives, ON_ALL),
		RIG_TEST(closing_releases_sends_in_flight, ON_ALL),
		RIG_TEST(entries_outlive_their_endpoint, ON_ALL),
		RIG_TEST(closing_one_endpoint_leaves_another_working, ON_NIC | ON_SOCKETS),
		RIG_TEST(a_failed_close_leaves_the_object_usable, ON_NIC),
		RIG_TEST(a_busy_object_stays_usable, ON_NIC | ON_SOCKETS),
		RIG_TEST(a_failed_open_returns_nothing, ON_NIC),
	};

	return rig_main(tests, HMEM_COUNT(tests));
}
