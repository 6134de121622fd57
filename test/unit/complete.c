/* SPDX-License-Identifier: BSD-2-Clause */
/* Sequences of completions that only some providers give, fed straight to the engine. */
#include <stdlib.h>
#include <string.h>

#include "hmem/op.h"
#include "rig.h"

#define LEN 4096

struct receive {
	struct hmem_engine engine;
	struct hmem_space space;
	struct hmem_op_pool *pool;
	struct hmem_op *op;
	char *device;
	char *bounce;
};

static struct receive r;

static void post_staged_receive(struct rig *rig, unsigned op_flags)
{
	const struct iovec iov = { rig_device(rig, LEN), LEN };
	struct hmem_scan scan = { .addr = (uintptr_t)iov.iov_base, .len = LEN, .found = true };
	struct hmem_transfer transfer = { .kind = HMEM_RECV,
					  .must_stage = FI_HOOK_HMEM_MODE_STAGE,
					  .op_flags = op_flags,
					  .max_bytes = SIZE_MAX,
					  .context = &r,
					  .list_count = 1,
					  .lists = { { &iov, NULL, 1, 1, HMEM_FLOW_IN, 0 } } };

	memset(&r, 0, sizeof(r));
	r.engine.settings = hmem_settings_default;
	hmem_device_init();
	hmem_engine_init(&r.engine);
	hmem_space_open(&r.engine, &r.space, NULL);
	OK(hmem_op_pool_open(&r.engine, &r.space, &r.pool));
	assert_true(hmem_device_query(HMEM_ALL_RUNTIMES, iov.iov_base, &scan.memory));
	OK(hmem_op_prepare(r.pool, &transfer, &scan));
	hmem_op_posted(r.pool, &transfer, 0);
	r.op = transfer.op;
	r.device = iov.iov_base;
	r.bounce = transfer.lists[0].iov->iov_base;
}

/* Returns whether the record is still in flight. */
static bool deliver(size_t offset, size_t len, uint64_t flags, int error)
{
	struct fi_cq_tagged_entry entry = { r.op, FI_RECV | flags, len, r.bounce + offset, 0, 0 };

	rig_fill(entry.buf, len, (unsigned)offset);
	assert_int_equal(hmem_op_complete(r.op, &(struct hmem_completion){ .entry = &entry,
									   .error = error }),
			 HMEM_SHOW);
	assert_ptr_equal(entry.op_context, &r);
	assert_ptr_equal(entry.buf, r.device + offset);
	rig_expect(r.device + offset, len, (unsigned)offset);
	return !hmem_op_pool_is_idle(r.pool);
}

static void close_engine(void)
{
	hmem_op_pool_close(r.pool);
	hmem_space_close(&r.engine, &r.space);
	hmem_engine_destroy(&r.engine);
}

static void a_released_buffer_waits_for_an_earlier_message(struct rig *rig)
{
	post_staged_receive(rig, HMEM_OP_MULTI_RECV);
	assert_true(deliver(4000, 96, FI_MULTI_RECV, 0));
	assert_false(deliver(0, 4000, 0, 0));
	close_engine();
}

static void aligned_messages_still_use_a_buffer_up(struct rig *rig)
{
	post_staged_receive(rig, HMEM_OP_MULTI_RECV);
	assert_true(deliver(0, 1001, 0, 0));
	assert_false(deliver(1024, 3000, FI_MULTI_RECV, 0));
	close_engine();
}

static void a_lost_sender_does_not_end_a_multi_receive(struct rig *rig)
{
	post_staged_receive(rig, HMEM_OP_MULTI_RECV);
	assert_true(deliver(0, 0, 0, FI_ECANCELED));
	assert_false(deliver(2048, 2048, FI_MULTI_RECV, 0));
	close_engine();
}

static void a_message_from_an_unknown_sender_arrives(struct rig *rig)
{
	post_staged_receive(rig, 0);
	assert_false(deliver(0, 100, 0, FI_EADDRNOTAVAIL));
	rig_expect_blank(r.device + 100, LEN - 100);
	close_engine();
}

/* As on rxm 1.17, which reports the message's length and delivers none of it. */
static void an_empty_truncation_copies_no_old_bytes(struct rig *rig)
{
	struct fi_cq_tagged_entry entry = { .flags = FI_RECV, .len = 2 * LEN };

	post_staged_receive(rig, 0);
	rig_fill(r.bounce, LEN / 2, 1);
	hmem_op_complete(r.op, &(struct hmem_completion){ .entry = &entry, .error = FI_ETRUNC });
	rig_expect_blank(r.device, LEN);
	close_engine();
}

static void tcp_refuses_a_multi_receive_that_it_would_not_report(struct rig *rig)
{
	const struct iovec iov = { rig_device(rig, 16 * LEN), 16 * LEN };
	const struct fi_msg msg = { &iov, NULL, 1, FI_ADDR_UNSPEC, &r, 0 };

	rig_open(rig, &(struct rig_options){ .caps = FI_MULTI_RECV, .selective = true });
	assert_int_equal(fi_recvmsg(rig->a.ep, &msg, FI_MULTI_RECV), -FI_EOPNOTSUPP);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(a_released_buffer_waits_for_an_earlier_message, ON_NIC_STAGED),
		RIG_TEST(aligned_messages_still_use_a_buffer_up, ON_NIC_STAGED),
		RIG_TEST(a_lost_sender_does_not_end_a_multi_receive, ON_NIC_STAGED),
		RIG_TEST(a_message_from_an_unknown_sender_arrives, ON_NIC_STAGED),
		RIG_TEST(an_empty_truncation_copies_no_old_bytes, ON_NIC_STAGED),
		RIG_TEST(tcp_refuses_a_multi_receive_that_it_would_not_report, ON_TCP),
	};

	return rig_main(tests, HMEM_COUNT(tests));
}
