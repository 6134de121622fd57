/* SPDX-License-Identifier: BSD-2-Clause */
/* Work that waits for a counter. It cannot be staged, as the copy would come too early. */
#include <rdma/fi_trigger.h>

#include "contract.h"

static struct fid_cntr *open_with_trigger(struct rig *rig)
{
	OPEN(rig, .caps = FI_TRIGGER, .counters = true);
	return rig->a.cntr[RX];
}

static struct op *new_triggered_send(struct rig *rig, enum memory memory, struct fid_cntr *cntr)
{
	struct fi_triggered_context *trigger = (void *)rig_host(rig, sizeof(*trigger));
	struct op *send = new_send(rig, memory, LEN);

	*trigger = (struct fi_triggered_context){ FI_TRIGGER_THRESHOLD,
						  .trigger.threshold = { cntr, 1 } };
	send->args.context = trigger;
	send->args.flags = FI_TRIGGER;
	return send;
}

static void a_triggered_send_waits_for_its_counter(struct rig *rig)
{
	struct fid_cntr *cntr = open_with_trigger(rig);
	const struct op *recv = post_recv(rig, DEVICE, LEN, 0);
	struct op *send = new_triggered_send(rig, HOST, cntr);

	OK(op_call(rig->a.ep, send, CALL_SEND, FORM_MSG));
	rig_expect_quiet(rig, rig->b.cq[RX]);
	rig_fill(send->buf, LEN, ++send->seed);
	OK(fi_cntr_add(cntr, 1));
	expect_delivery(rig, recv, send);
}

static void a_triggered_send_of_device_memory_is_refused(struct rig *rig)
{
	struct op *send = new_triggered_send(rig, DEVICE, open_with_trigger(rig));

	assert_int_equal(op_call(rig->a.ep, send, CALL_SEND, FORM_MSG), -FI_EOPNOTSUPP);
	OK(fi_cntr_add(rig->a.cntr[RX], 1));
	exchange(rig, DEVICE);
}

struct work {
	struct fi_deferred_work item;
	struct fi_op_msg send;
	struct fi_op_cntr count;
};

static struct work *new_work(struct rig *rig, struct fid_cntr *trigger, const struct op *send)
{
	struct work *work = (void *)rig_host(rig, sizeof(*work));

	*work = (struct work){ .item = { .threshold = 1,
					 .triggering_cntr = trigger,
					 .completion_cntr = rig->a.cntr[TX],
					 .op_type = FI_OP_SEND,
					 .op.msg = &work->send },
			       .send = { .ep = rig->a.ep,
					 .msg = { .msg_iov = send->args.data.iov,
						  .iov_count = 1,
						  .addr = rig->a.peer,
						  .context = &work->item.context } } };
	return work;
}

static int queue(struct rig *rig, struct work *work)
{
	return fi_control(&rig->a.domain->fid, FI_QUEUE_WORK, &work->item);
}

static void deferred_work_runs_on_host_memory(struct rig *rig)
{
	struct fid_cntr *cntr = open_with_trigger(rig);
	const struct op *recv = post_recv(rig, DEVICE, LEN, 0);
	const struct op *send = new_send(rig, HOST, LEN);
	struct work *work = new_work(rig, cntr, send);

	OK(queue(rig, work));
	assert_ptr_equal(work->item.triggering_cntr, cntr);
	assert_ptr_equal(work->item.completion_cntr, rig->a.cntr[TX]);
	assert_ptr_equal(work->send.ep, rig->a.ep);
	rig_expect_quiet(rig, rig->b.cq[RX]);
	OK(fi_cntr_add(cntr, 1));
	rig_done(rig, rig->b.cq[RX], recv);
	expect_data(recv, send);
	/* This polls, as sockets' own fi_cntr_wait() can time out at once. */
	rig_wait_count(rig, rig->a.cntr[TX], 1);
}

static void deferred_work_on_device_memory_is_refused(struct rig *rig)
{
	struct fid_cntr *cntr = open_with_trigger(rig);

	assert_int_equal(queue(rig, new_work(rig, cntr, new_send(rig, DEVICE, LEN))),
			 -FI_EOPNOTSUPP);
	OK(fi_cntr_add(cntr, 1));
	exchange(rig, DEVICE);
}

/* The counter that it adds to has counted a staged send, so the hook watches it. */
static void a_staged_receive_triggers_a_deferred_count(struct rig *rig)
{
	struct work *work = (void *)rig_host(rig, sizeof(*work));
	struct fid_cntr *cntr = open_with_trigger(rig);
	int64_t start;

	exchange(rig, DEVICE);
	*work = (struct work){ .item = { .threshold = 1,
					 .triggering_cntr = cntr,
					 .op_type = FI_OP_CNTR_ADD,
					 .op.cntr = &work->count },
			       .count = { rig->a.cntr[TX], 10 } };
	OK(queue(rig, work));
	op_post(rig, rig->a.ep, new_recv(rig, DEVICE, LEN), CALL_RECV, 0);
	start = now_ms();
	op_post(rig, rig->b.ep, op_new(rig, &rig->b, DEVICE, LEN), CALL_SEND, 0);
	OK(fi_cntr_wait(rig->a.cntr[TX], 11, PATIENCE_MS));
	assert_in_range(now_ms() - start, 0, 900);
}

static struct fi_ops_msg *nic_msg_ops;
static struct fi_trigger_threshold nic_trigger;

/* Stands for a provider with both FI_HMEM and FI_TRIGGER, whose counter has already got there. */
static ssize_t send_at_once(struct fid_ep *ep, const struct fi_msg *msg, uint64_t flags)
{
	const struct fi_triggered_context *context = msg->context;

	if (flags & FI_TRIGGER)
		nic_trigger = context->trigger.threshold;
	return nic_msg_ops->sendmsg(ep, msg, flags & ~FI_TRIGGER);
}

static void a_triggered_send_takes_the_direct_path(struct rig *rig)
{
	static struct fi_ops_msg ops;
	const struct op *recv;
	struct fid_ep *inner;
	struct op *send;

	OPEN(rig, .counters = true);
	inner = (struct fid_ep *)rig->a.hook->unwrap(&rig->a.ep->fid);
	nic_msg_ops = inner->msg;
	ops = *nic_msg_ops;
	ops.sendmsg = send_at_once;
	inner->msg = &ops;
	recv = post_recv(rig, DEVICE, LEN, 0);
	send = new_triggered_send(rig, DEVICE, rig->a.cntr[RX]);
	OK(op_call(rig->a.ep, send, CALL_SEND, FORM_MSG));
	assert_ptr_equal(nic->last_post.buf, send->buf);
	assert_ptr_equal(nic_trigger.cntr, rig->a.hook->unwrap(&rig->a.cntr[RX]->fid));
	assert_int_equal(nic_trigger.threshold, 1);
	expect_delivery(rig, recv, send);
}

/* The NIC has no work queue, so -FI_ENOSYS shows that the work has reached it. */
static void deferred_work_on_the_direct_path_needs_a_descriptor(struct rig *rig)
{
	struct work *work;
	struct op *send;

	OPEN(rig, .counters = true);
	send = new_send(rig, DEVICE, LEN);
	work = new_work(rig, rig->a.cntr[RX], send);
	assert_int_equal(queue(rig, work), -FI_EOPNOTSUPP);
	send->args.data.desc[0] = fi_mr_desc(rig_register(rig, &rig->a, send->buf, LEN, FI_SEND));
	work->send.msg.desc = send->args.data.desc;
	assert_int_equal(queue(rig, work), -FI_ENOSYS);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(a_triggered_send_waits_for_its_counter, ON_SOCKETS),
		RIG_TEST(a_triggered_send_of_device_memory_is_refused, ON_SOCKETS),
		RIG_TEST(deferred_work_runs_on_host_memory, ON_SOCKETS),
		RIG_TEST(deferred_work_on_device_memory_is_refused, ON_SOCKETS),
		RIG_TEST(a_staged_receive_triggers_a_deferred_count, ON_SOCKETS),
		RIG_TEST(a_triggered_send_takes_the_direct_path, ON_DIRECT),
		RIG_TEST(deferred_work_on_the_direct_path_needs_a_descriptor, ON_DIRECT),
	};

	return rig_main(tests, HMEM_COUNT(tests));
}
