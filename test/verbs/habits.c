/* SPDX-License-Identifier: BSD-2-Clause */
/* Calls that verbs handles unlike the software providers. */
#include "verbs.h"

enum {
	PART = 16 /* two of these are sent inline */
};

/* verbs has fi_cq_sread(), but its fi_cq_sreadfrom() follows a NULL wait object. */
static void a_blocking_read_times_out_and_delivers(struct rig *rig)
{
	OPEN(rig, .wait_obj = FI_WAIT_UNSPEC);
	exchange(rig, HOST);
	for (enum memory memory = HOST; memory <= (gpu ? DEVICE : HOST); memory++) {
		const struct op *recv = post_recv(rig, memory, LEN, FI_COMPLETION);
		struct fi_cq_tagged_entry entry;
		const struct op *send;
		ssize_t ret;

		ret = fi_cq_sread(rig->b.cq[RX], &entry, 1, NULL, 20);
		assert_true(ret == -FI_EAGAIN || ret == -FI_ETIMEDOUT);
		send = post_send(rig, memory, LEN, FI_COMPLETION);
		assert_int_equal(fi_cq_sread(rig->b.cq[RX], &entry, 1, NULL, PATIENCE_MS), 1);
		assert_ptr_equal(entry.op_context, recv);
		expect_data(recv, send);
		rig_done(rig, rig->a.cq[TX], send);
	}
}

static void send_two_parts(struct rig *rig, enum memory first, enum memory second, uint64_t flags)
{
	const struct op *recv = post_recv(rig, HOST, 2 * PART, FI_COMPLETION);
	struct op *head = new_send(rig, first, PART);
	const struct op *tail = new_send(rig, second, PART);
	struct call_list *list = &head->args.data;

	list->iov[1] = tail->args.data.iov[0];
	list->desc[1] = tail->args.data.desc[0];
	list->count = 2;
	list->no_desc_array = flags & FI_INJECT;
	op_post(rig, rig->a.ep, head, CALL_SEND, FI_COMPLETION | flags);
	assert_int_equal(rig_done(rig, rig->b.cq[RX], recv).len, 2 * PART);
	rig_expect(recv->buf, PART, head->seed);
	rig_expect(recv->buf + PART, PART, tail->seed);
	rig_done(rig, rig->a.cq[TX], head);
}

static void send_each_mixture(struct rig *rig, uint64_t flags)
{
	OPEN(rig, 0);
	for (int i = 0; i < 4; i++)
		send_two_parts(rig, i / 2 ? DEVICE : HOST, i % 2 ? DEVICE : HOST, flags);
}

/* verbs takes a missing list of descriptors, but follows a NULL within one. */
static void injects_a_vector_that_has_no_descriptors(struct rig *rig)
{
	send_each_mixture(rig, FI_INJECT);
}

/* verbs copies a short vector with the CPU, and judges that by the first descriptor alone. */
static void sends_a_short_vector_of_mixed_memory(struct rig *rig)
{
	send_each_mixture(rig, 0);
}

/* Puts an empty device segment, which has no descriptor, before the operation's own. */
static struct op *with_empty_segment(struct rig *rig, struct op *op)
{
	struct call_list *list = &op->args.data;

	list->iov[1] = list->iov[0];
	list->desc[1] = list->desc[0];
	list->iov[0] = (struct iovec){ rig_device(rig, LEN), 0 };
	list->desc[0] = NULL;
	list->count = 2;
	return op;
}

/* verbs follows each descriptor of a list, whatever the length of its segment. */
static void an_empty_device_segment_needs_no_descriptor(struct rig *rig)
{
	const struct op *recv;

	OPEN(rig, 0);
	recv = post_recv(rig, DEVICE, 0, FI_COMPLETION);
	expect_delivery(rig, recv, post_send(rig, DEVICE, 0, FI_COMPLETION));
	for (enum memory memory = HOST; memory <= DEVICE; memory++) {
		struct op *send = with_empty_segment(rig, new_send(rig, memory, LEN));

		recv = op_post(rig, rig->b.ep, with_empty_segment(rig, new_recv(rig, memory, LEN)),
			       CALL_RECV, FI_COMPLETION);
		expect_delivery(rig, recv, op_post(rig, rig->a.ep, send, CALL_SEND, FI_COMPLETION));
	}
}

static struct call_list word_in(struct rig *rig, bool on_device, uint64_t value)
{
	const struct op *op = op_new(rig, &rig->a, on_device ? DEVICE : HOST, sizeof(value));

	rig_write(op->buf, &value, sizeof(value));
	return op->args.data;
}

/* The bits of `layout` put the operand, the result and the compare value on the device. */
static void try_atomic(struct rig *rig, enum call_family family, enum call_form form,
		       unsigned layout)
{
	uint64_t *target = (void *)rig_host(rig, sizeof(*target));
	struct op *op = op_new(rig, &rig->a, HOST, 0);
	uint64_t result;

	*target = 10;
	op->args.remote = rig_expose(rig, &rig->b, target, sizeof(*target));
	op->args.data = word_in(rig, layout & 1, 5);
	op->args.result = word_in(rig, layout & 2, 0);
	op->args.compare = word_in(rig, layout & 4, 10);
	op->args.flags = FI_COMPLETION;
	POST(rig, op_call(rig->a.ep, op, family, form));
	rig_done(rig, rig->a.cq[TX], op);
	rig_read(&result, op->args.result.iov[0].iov_base, sizeof(result));
	assert_int_equal(result, 10);
	assert_int_equal(*target, family == CALL_FETCH ? 15 : 5);
}

/* verbs reads the operand and the compare value with the CPU. */
static void atomics_take_device_words(struct rig *rig)
{
	rig_skip_if(before(2, 2),
		    "with no hook too, verbs takes the operand's address for its value");
	OPEN(rig, .caps = FI_ATOMIC | FI_RMA);
	for (unsigned layout = 0; layout < 8; layout++) {
		for (enum call_form form = FORM_PLAIN; form <= FORM_MSG; form++) {
			try_atomic(rig, CALL_FETCH, form, layout);
			try_atomic(rig, CALL_COMPARE, form, layout);
		}
	}
}

/* The entry of such a receive has the length of the write, whose bytes went elsewhere. */
static void a_receive_that_cq_data_uses_up_stays_blank(struct rig *rig)
{
	char *target = rig_host(rig, LEN);

	OPEN(rig, .caps = FI_RMA);
	/* Leaves old bytes in the bounce buffer. */
	exchange(rig, DEVICE);
	for (enum memory memory = HOST; memory <= DEVICE; memory++) {
		const struct op *recv = post_recv(rig, memory, LEN, FI_COMPLETION);
		struct op *write = new_send(rig, HOST, LEN);

		write->args.remote = rig_expose(rig, &rig->b, target, LEN);
		op_post(rig, rig->a.ep, write, CALL_WRITE, FI_COMPLETION | FI_REMOTE_CQ_DATA);
		assert_true(rig_done(rig, rig->b.cq[RX], recv).flags & FI_REMOTE_WRITE);
		rig_done(rig, rig->a.cq[TX], write);
		rig_expect(target, LEN, write->seed);
		rig_expect_blank(recv->buf, LEN);
	}
}

/* The info of a connection request has the address that the listener holds. */
static struct fid_domain *open_domain_at_the_listener(const struct node *node)
{
	struct fi_info *info = fi_dupinfo(node->info);
	struct fid_domain *domain;

	assert_non_null(info);
	OK(fi_getname(&node->pep->fid, info->src_addr, &info->src_addrlen));
	OK(fi_domain(node->fabric, info, &domain, NULL));
	fi_freeinfo(info);
	return domain;
}

/* verbs binds the source address of a query, and so cannot answer one for that address. */
static void a_servers_domain_goes_direct(struct rig *rig)
{
	char *window = rig_device(rig, LEN);
	struct fi_hook_hmem_route route;
	struct fi_hook_hmem_ops *hook;
	struct fid_domain *domain;
	struct fid_mr *mr;

	require_direct_path(rig);
	OPEN(rig, .caps = FI_RMA);
	domain = open_domain_at_the_listener(&rig->b);
	OK(fi_open_ops(&domain->fid, FI_HOOK_HMEM_OPS, 0, (void **)&hook, NULL));
	OK(hook->query_buffer(hook, window, LEN, &route));
	assert_int_equal(route.path, FI_HOOK_HMEM_DIRECT);
	OK(fi_mr_reg(domain, window, LEN, FI_REMOTE_WRITE, 0, 0, 0, &mr, NULL));
	OK(fi_close(&mr->fid));
	OK(fi_close(&domain->fid));
}

/*
 * verbs' cache gives one key to overlapping MRs, and under FI_ATOMIC rxm refuses a key that it has.
 * The program registers this memory only once, so the hook's own MR must not stand in its way.
 */
static void memory_that_was_sent_can_become_a_window(struct rig *rig)
{
	char *buf = rig_device(rig, HMEM_MIB);
	struct op *read;

	require_direct_path(rig);
	OPEN(rig, .caps = FI_RMA | FI_ATOMIC);
	rig_transfer(rig, buf, rig_host(rig, HMEM_MIB), HMEM_MIB);
	read = op_new(rig, &rig->b, HOST, LEN);
	read->args.remote = rig_expose(rig, &rig->a, buf, LEN);
	rig_fill(buf, LEN, 1);
	rig_done(rig, rig->b.cq[TX], op_post(rig, rig->b.ep, read, CALL_READ, FI_COMPLETION));
	rig_expect(read->buf, LEN, 1);
}

/* The same in the other order, where it is the hook's MR that would be refused. */
static void a_window_can_be_sent_directly(struct rig *rig)
{
	char *buf = rig_device(rig, HMEM_MIB);

	require_direct_path(rig);
	OPEN(rig, .caps = FI_RMA | FI_ATOMIC);
	rig_expose(rig, &rig->a, buf, HMEM_MIB);
	rig_transfer(rig, buf, rig_host(rig, HMEM_MIB), HMEM_MIB);
	assert_int_equal(rig_stats(&rig->a).direct.operations, 1);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(injects_a_vector_that_has_no_descriptors, ON_VERBS),
		RIG_TEST(sends_a_short_vector_of_mixed_memory, ON_VERBS),
		RIG_TEST(atomics_take_device_words, ON_VERBS_MSG),
		RIG_TEST(a_receive_that_cq_data_uses_up_stays_blank, ON_VERBS_MSG),
		RIG_TEST(a_servers_domain_goes_direct, ON_VERBS_MSG),
		RIG_TEST(memory_that_was_sent_can_become_a_window, ON_VERBS),
		RIG_TEST(a_window_can_be_sent_directly, ON_VERBS),
		RIG_TEST(an_empty_device_segment_needs_no_descriptor, ON_VERBS),
		RIG_TEST(a_blocking_read_times_out_and_delivers, ON_VERBS, WITH_CUDA | WITH_NO_GPU),
	};

	return rig_main(tests, HMEM_COUNT(tests));
}
