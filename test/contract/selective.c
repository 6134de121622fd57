/* SPDX-License-Identifier: BSD-2-Clause */
/* Which operations report: selective completion, default flags, and aliases with their own. */
#include "contract.h"

static void reports_only_what_was_asked_for(struct rig *rig)
{
	enum {
		COUNT = 12
	};
	const struct op *recvs[COUNT];
	const struct op *sends[COUNT];

	need_ordered_completions(rig);
	rig_skip_if(signals_everything(rig), "the provider reports unsignalled operations too");
	OPEN(rig, .selective = true);
	for (size_t i = 0; i < COUNT; i++) {
		const uint64_t flags = i % 3 == 2 ? FI_COMPLETION : 0;

		recvs[i] = post_recv(rig, i % 2 ? HOST : DEVICE, LEN, flags);
		sends[i] = post_send(rig, i % 2 ? HOST : DEVICE, LEN, flags);
	}
	for (size_t i = 2; i < COUNT; i += 3)
		expect_delivery(rig, recvs[i], sends[i]);
	for (size_t i = 0; i < COUNT; i++)
		expect_data(recvs[i], sends[i]);
	rig_expect_quiet(rig, rig->a.cq[TX]);
	rig_expect_quiet(rig, rig->b.cq[RX]);
}

static void cq_data_does_not_signal_a_send(struct rig *rig)
{
	const struct op *recv;
	struct op *send;

	OPEN(rig, .selective = true);
	recv = post_recv(rig, DEVICE, LEN, FI_COMPLETION);
	send = new_send(rig, DEVICE, LEN);
	send->args.cq_data = 42;
	op_post(rig, rig->a.ep, send, CALL_SEND, FI_REMOTE_CQ_DATA);
	assert_int_equal(rig_done(rig, rig->b.cq[RX], recv).data, 42);
	expect_data(recv, send);
	rig_expect_quiet(rig, rig->a.cq[TX]);
}

static void reports_an_unsignalled_failure(struct rig *rig)
{
	OPEN(rig, .selective = true);
	for (enum memory memory = HOST; memory <= DEVICE; memory++) {
		fail_next_transfer(FI_EIO);
		expect_error(rig, rig->a.cq[TX], post_send(rig, memory, LEN, 0), FI_EIO);
	}
}

/* One message through the calls that take no flags, then a signalled one to mark the end. */
static void expect_defaults(struct rig *rig, struct fid_ep *tx, struct fid_ep *rx, bool tx_reports,
			    bool rx_reports)
{
	for (enum memory memory = HOST; memory <= DEVICE; memory++) {
		struct op *recv = new_recv(rig, memory, LEN);
		struct op *send = new_send(rig, memory, LEN);

		POST(rig, op_call(rx, recv, CALL_RECV, FORM_PLAIN));
		POST(rig, op_call(tx, send, CALL_SEND, FORM_VECTOR));
		if (rx_reports)
			rig_done(rig, rig->b.cq[RX], recv);
		if (tx_reports)
			rig_done(rig, rig->a.cq[TX], send);
		exchange(rig, HOST);
		expect_data(recv, send);
	}
}

static void follows_default_flags(struct rig *rig)
{
	rig_skip_if(signals_everything(rig), "the provider reports unsignalled operations too");
	for (enum side side = TX; side <= RX; side++) {
		struct rig_options options = { .selective = true };

		options.op_flags[side] = FI_COMPLETION;
		rig_open(rig, &options);
		expect_defaults(rig, rig->a.ep, rig->b.ep, side == TX, side == RX);
		rig_close(rig);
	}
}

static void the_msg_calls_ignore_default_flags(struct rig *rig)
{
	const struct op *recv;
	const struct op *send;

	OPEN(rig, .selective = true, .op_flags = { FI_COMPLETION, FI_COMPLETION });
	recv = post_recv(rig, DEVICE, LEN, 0);
	send = post_send(rig, DEVICE, LEN, 0);
	exchange(rig, DEVICE);
	expect_data(recv, send);
}

static void default_flags_reach_the_provider(struct rig *rig)
{
	struct op *send;

	OPEN(rig, .selective = true, .op_flags[TX] = FI_DELIVERY_COMPLETE);
	post_recv(rig, HOST, LEN, 0);
	send = new_send(rig, DEVICE, LEN);
	OK(op_call(rig->a.ep, send, CALL_SEND, FORM_PLAIN));
	assert_int_equal(nic->last_post.flags, FI_DELIVERY_COMPLETE | FI_COMPLETION);
	rig_expect_quiet(rig, rig->a.cq[TX]);
}

static void set_defaults(struct fid_ep *ep, uint64_t flags)
{
	OK(fi_control(&ep->fid, FI_SETOPSFLAG, &flags));
}

static void follows_setopsflag(struct rig *rig)
{
	uint64_t flags = FI_TRANSMIT;

	OPEN(rig, .selective = true);
	expect_defaults(rig, rig->a.ep, rig->b.ep, false, false);
	set_defaults(rig->a.ep, FI_TRANSMIT | FI_COMPLETION);
	OK(fi_control(&rig->a.ep->fid, FI_GETOPSFLAG, &flags));
	assert_true(flags & FI_COMPLETION);
	expect_defaults(rig, rig->a.ep, rig->b.ep, true, false);
	set_defaults(rig->b.ep, FI_RECV | FI_COMPLETION);
	set_defaults(rig->a.ep, FI_TRANSMIT);
	expect_defaults(rig, rig->a.ep, rig->b.ep, false, true);
}

static void a_refused_setopsflag_changes_nothing(struct rig *rig)
{
	uint64_t flags = FI_TRANSMIT | FI_COMPLETION;

	OPEN(rig, .selective = true);
	assert_int_equal(fi_control(&rig->a.ep->fid, FI_SETOPSFLAG, &flags), -FI_ENOSYS);
	expect_defaults(rig, rig->a.ep, rig->b.ep, false, false);
}

static void aliases_have_their_own_flags(struct rig *rig)
{
	struct fid_ep *tx = NULL;
	struct fid_ep *rx = NULL;

	OPEN(rig, .selective = true);
	OK(fi_ep_alias(rig->a.ep, &tx, FI_TRANSMIT | FI_COMPLETION));
	OK(fi_ep_alias(rig->b.ep, &rx, FI_RECV | FI_COMPLETION));
	expect_defaults(rig, tx, rig->b.ep, true, false);
	expect_defaults(rig, rig->a.ep, rx, false, true);
	close_ep(&tx);
	close_ep(&rx);
	expect_defaults(rig, rig->a.ep, rig->b.ep, false, false);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(reports_only_what_was_asked_for, ON_ALL),
		RIG_TEST(cq_data_does_not_signal_a_send, ON_ALL),
		RIG_TEST(reports_an_unsignalled_failure, ON_NIC),
		RIG_TEST(follows_default_flags, ON_ALL),
		RIG_TEST(the_msg_calls_ignore_default_flags,
			 ON_BOTH_PATHS | ON_SHM | ON_RXM | ON_VERBS_RDM),
		RIG_TEST(default_flags_reach_the_provider, ON_BOTH_PATHS),
		RIG_TEST(follows_setopsflag, ON_BOTH_PATHS | ON_SOCKETS),
		RIG_TEST(a_refused_setopsflag_changes_nothing, ON_SHM),
		RIG_TEST(aliases_have_their_own_flags, ON_SOCKETS),
	};

	return rig_main(tests, HMEM_COUNT(tests));
}
