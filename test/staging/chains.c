/* SPDX-License-Identifier: BSD-2-Clause */
/* Staged transmits with FI_MORE, whose copies wait for the end of their chain. */
#include <unistd.h>

#include "contract.h"
#include "scene.h"

enum {
	LINKS = 5,
	MOST_LINKS = 64
};

static const struct op *recvs[MOST_LINKS];
static const struct op *sends[MOST_LINKS];
static atomic_int accepted;

static void count_accepted(enum simnic_call call)
{
	accepted += call == SIMNIC_TRANSFER;
}

static void post_recvs(struct rig *rig, size_t count)
{
	for (size_t i = 0; i < count; i++)
		recvs[i] = post_recv(rig, HOST, LEN, 0);
	accepted = 0;
	nic->observer = count_accepted;
}

/* Opens the nodes, and leaves a chain of LINKS sends that has not ended. */
static void begin_chain(struct rig *rig, size_t recv_count)
{
	OPEN(rig, 0);
	post_recvs(rig, recv_count);
	for (size_t i = 0; i < LINKS; i++)
		sends[i] = post_send(rig, DEVICE, LEN, FI_MORE);
	assert_int_equal(accepted, 0);
}

static void expect_deliveries(struct rig *rig, size_t count)
{
	for (size_t i = 0; i < count; i++)
		expect_delivery(rig, recvs[i], sends[i]);
}

static void refuse_posts(long first, bool always)
{
	nic->fail_kinds = 1 << SIMNIC_POST;
	nic->fail_error = FI_EAGAIN;
	nic->fail_always = always;
	nic->fail_countdown = first;
}

static void a_chain_takes_one_copy_call_and_one_wait(struct rig *rig)
{
	struct op *last;
	uint64_t copies;
	uint64_t waits;

	begin_chain(rig, LINKS + 1);
	last = new_send(rig, DEVICE, LEN);
	copies = sim()->calls[SIMGPU_COPY];
	waits = sim()->calls[SIMGPU_WAIT];
	sends[LINKS] = op_post(rig, rig->a.ep, last, CALL_SEND, 0);
	assert_int_equal(accepted, LINKS + 1);
	assert_int_equal(sim()->calls[SIMGPU_COPY] - copies, 1);
	assert_int_equal(sim()->calls[SIMGPU_WAIT] - waits, 1);
	expect_deliveries(rig, LINKS + 1);
}

static void a_host_send_ends_a_chain_and_comes_after_it(struct rig *rig)
{
	begin_chain(rig, LINKS + 1);
	sends[LINKS] = post_send(rig, HOST, LEN, 0);
	assert_int_equal(accepted, LINKS + 1);
	expect_deliveries(rig, LINKS + 1);
}

static void a_receive_ends_a_chain(struct rig *rig)
{
	begin_chain(rig, LINKS);
	op_post(rig, rig->a.ep, op_new(rig, &rig->a, HOST, LEN), CALL_RECV, 0);
	assert_true(accepted >= LINKS);
	expect_deliveries(rig, LINKS);
}

static void a_poll_ends_a_chain(struct rig *rig)
{
	begin_chain(rig, LINKS);
	expect_deliveries(rig, LINKS);
}

static void a_refused_call_ends_a_chain(struct rig *rig)
{
	struct op *bad;

	begin_chain(rig, LINKS);
	bad = new_send(rig, DEVICE, LEN);
	bad->args.data.iov[0].iov_len = 4 * HMEM_KIB;
	bad->args.flags = FI_MORE;
	assert_int_equal(op_call(rig->a.ep, bad, CALL_SEND, FORM_MSG), -FI_EFAULT);
	assert_int_equal(accepted, LINKS);
	expect_deliveries(rig, LINKS);
}

static void a_chain_has_a_limit(struct rig *rig)
{
	OPEN(rig, 0);
	post_recvs(rig, MOST_LINKS);
	for (size_t i = 0; i < MOST_LINKS; i++)
		sends[i] = post_send(rig, DEVICE, LEN, FI_MORE);
	assert_int_equal(accepted, MOST_LINKS);
	expect_deliveries(rig, MOST_LINKS);
}

static void a_refusal_in_the_middle_keeps_the_order(struct rig *rig)
{
	begin_chain(rig, LINKS + 1);
	refuse_posts(2, false);
	sends[LINKS] = post_send(rig, DEVICE, LEN, 0);
	expect_deliveries(rig, LINKS + 1);
}

static void a_refused_chain_leaves_with_no_further_call(struct rig *rig)
{
	const int64_t deadline = now_ms() + PATIENCE_MS;

	begin_chain(rig, LINKS + 1);
	refuse_posts(1, true);
	sends[LINKS] = post_send(rig, DEVICE, LEN, 0);
	nic->fail_kinds = 0;
	while (accepted <= LINKS && now_ms() < deadline)
		usleep(1000);
	assert_int_equal(accepted, LINKS + 1);
	expect_deliveries(rig, LINKS + 1);
}

static void a_failed_copy_gives_an_error_entry_and_sends_nothing(struct rig *rig)
{
	struct fi_cq_err_entry entry;

	begin_chain(rig, LINKS - 1);
	rig_free(rig, sends[0]->buf);
	entry = rig_wait(rig, rig->a.cq[TX]);
	assert_ptr_equal(entry.op_context, sends[0]);
	assert_int_equal(entry.err, FI_EIO);
	for (size_t i = 1; i < LINKS; i++)
		expect_delivery(rig, recvs[i - 1], sends[i]);
}

static void closing_drops_a_chain(struct rig *rig)
{
	begin_chain(rig, 0);
	close_ep(&rig->a.ep);
	assert_int_equal(rig_stats(&rig->a).in_flight, 0);
	rig_expect_quiet(rig, rig->a.cq[TX]);
	assert_int_equal(accepted, 0);
}

static void another_endpoints_send_does_not_join(struct rig *rig)
{
	struct fid_ep *other;
	struct op *bad;

	begin_chain(rig, LINKS);
	OK(fi_endpoint(rig->a.domain, rig->a.info, &other, NULL));
	rig_bind(rig, &rig->a, other);
	bad = new_send(rig, DEVICE, LEN);
	sim()->fail_kinds = 1U << SIMGPU_COPY;
	sim()->fail_countdown = 1;
	assert_int_equal(op_call(other, bad, CALL_SEND, FORM_MSG), -FI_EIO);
	expect_deliveries(rig, LINKS);
	close_ep(&other);
}

static void an_open_chain_forbids_sleep(struct rig *rig)
{
	struct fid *cq;

	OPEN(rig, .wait_obj = FI_WAIT_FD);
	exchange(rig, DEVICE);
	recvs[0] = post_recv(rig, HOST, LEN, 0);
	sends[0] = post_send(rig, DEVICE, LEN, FI_MORE);
	cq = &rig->a.cq[RX]->fid;
	assert_int_equal(fi_trywait(rig->a.fabric, &cq, 1), -FI_EAGAIN);
	expect_deliveries(rig, 1);
}

/* No thread could retry it, and the program need not poll. */
static void a_short_send_does_not_wait_under_fi_thread_domain(struct rig *rig)
{
	OPEN(rig, .threading = FI_THREAD_DOMAIN);
	post_recvs(rig, 1);
	sends[0] = post_send(rig, DEVICE, LEN, FI_MORE);
	assert_int_equal(accepted, 1);
	expect_deliveries(rig, 1);
}

#define ON_STAGING_NIC (ON_NIC_STAGED | ON_STRICT_STAGED)

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(a_chain_takes_one_copy_call_and_one_wait, ON_STAGING_NIC),
		RIG_TEST(a_host_send_ends_a_chain_and_comes_after_it, ON_STAGING_NIC, WITH_ANY),
		RIG_TEST(a_receive_ends_a_chain, ON_NIC_STAGED),
		RIG_TEST(a_poll_ends_a_chain, ON_NIC_STAGED | AND_AS_PEERS),
		RIG_TEST(a_refused_call_ends_a_chain, ON_NIC_STAGED),
		RIG_TEST(a_chain_has_a_limit, ON_NIC_STAGED),
		RIG_TEST(a_refusal_in_the_middle_keeps_the_order, ON_STAGING_NIC),
		RIG_TEST(a_refused_chain_leaves_with_no_further_call, ON_NIC_STAGED),
		RIG_TEST(a_failed_copy_gives_an_error_entry_and_sends_nothing, ON_NIC_STAGED),
		RIG_TEST(another_endpoints_send_does_not_join, ON_NIC_STAGED),
		RIG_TEST(an_open_chain_forbids_sleep, ON_RXM),
		RIG_TEST(closing_drops_a_chain, ON_STAGING_NIC),
		RIG_TEST(a_short_send_does_not_wait_under_fi_thread_domain, ON_NIC_STAGED),
	};

	return scene_main(tests, HMEM_COUNT(tests));
}
