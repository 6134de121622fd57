/* SPDX-License-Identifier: BSD-2-Clause */
/* Reading successful completions: formats, calls, batches, sources and remote CQ data. */
#include <pthread.h>
#include <unistd.h>

#include "contract.h"

enum {
	BATCH = 6,
	LONG_BATCH = 100,
	TAG = 0x7a6
};

static const size_t entry_sizes[] = {
	[FI_CQ_FORMAT_UNSPEC] = sizeof(struct fi_cq_entry),
	[FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
	[FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
	[FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
	[FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
};

/* Fills the array, asking each time for all that is missing. */
static char *read_all(struct rig *rig, struct fid_cq *cq, size_t size, size_t count,
		      fi_addr_t *sources)
{
	char *entries = rig_host(rig, size * count + GUARD);

	for (size_t done = 0; done < count;) {
		char *next = entries + done * size;
		const ssize_t ret = RETRY(
			rig, sources ? fi_cq_readfrom(cq, next, count - done, sources + done) :
				       fi_cq_read(cq, next, count - done));

		assert_in_range(ret, 1, count - done);
		done += (size_t)ret;
	}
	rig_expect_blank(entries + size * count, GUARD);
	return entries;
}

static void expect_fields(const char *bytes, size_t size, const struct op *recv,
			  const struct op *send)
{
	struct fi_cq_tagged_entry entry = { 0 };

	memcpy(&entry, bytes, size);
	assert_ptr_equal(entry.op_context, recv);
	expect_data(recv, send);
	if (size >= sizeof(struct fi_cq_msg_entry)) {
		assert_int_equal(entry.len, send->len);
		assert_int_equal(entry.flags & (FI_RECV | FI_TAGGED), FI_RECV | FI_TAGGED);
	}
	if (size >= sizeof(struct fi_cq_data_entry)) {
		assert_int_equal(entry.data, send->args.cq_data);
		assert_true(!entry.buf || entry.buf == recv->buf);
	}
	if (size == sizeof(struct fi_cq_tagged_entry))
		assert_int_equal(entry.tag, TAG);
}

static void check_batch(struct rig *rig, size_t size, size_t count, bool with_device)
{
	struct op *recvs[LONG_BATCH];
	struct op *sends[LONG_BATCH];
	const char *entries;

	for (size_t i = 0; i < count; i++) {
		recvs[i] = new_recv(rig, with_device && i % 3 ? DEVICE : HOST, LEN);
		sends[i] = new_send(rig, with_device && i % 2 ? DEVICE : HOST, 10 + i);
		recvs[i]->args.tag = sends[i]->args.tag = TAG;
		sends[i]->args.cq_data = 1000 + i;
		op_post(rig, rig->b.ep, recvs[i], CALL_TRECV, 0);
		op_post(rig, rig->a.ep, sends[i], CALL_TSEND, FI_REMOTE_CQ_DATA);
	}
	entries = read_all(rig, rig->a.cq[TX], size, count, NULL);
	for (size_t i = 0; i < count; i++)
		assert_memory_equal(entries + i * size, &sends[i]->args.context, sizeof(void *));
	entries = read_all(rig, rig->b.cq[RX], size, count, NULL);
	for (size_t i = 0; i < count; i++)
		expect_fields(entries + i * size, size, recvs[i], sends[i]);
}

/* Returns the format as the provider leaves it. */
static enum fi_cq_format open_cqs(struct node *node, enum fi_cq_format format)
{
	struct fi_cq_attr attr;

	for (enum side side = TX; side <= RX; side++) {
		attr = (struct fi_cq_attr){ .format = format };
		OK(fi_cq_open(node->domain, &attr, &node->cq[side], NULL));
	}
	return attr.format;
}

static size_t open_in_format(struct rig *rig, enum fi_cq_format format)
{
	enum fi_cq_format chosen = format;

	OPEN(rig, .caps = FI_TAGGED, .no_cq = true, .no_endpoints = true);
	for (struct node *node = &rig->a; node <= &rig->b; node++) {
		chosen = open_cqs(node, format);
		OK(fi_endpoint(node->domain, node->info, &node->ep, NULL));
		rig_bind(rig, node, node->ep);
	}
	rig->a.peer = rig_address(&rig->a, rig->b.ep);
	rig->b.peer = rig_address(&rig->b, rig->a.ep);
	return entry_sizes[chosen];
}

static void fills_every_format(struct rig *rig)
{
	need_ordered_completions(rig);
	for (enum fi_cq_format format = 0; format < HMEM_COUNT(entry_sizes); format++) {
		const size_t size = open_in_format(rig, format);

		check_batch(rig, size, BATCH, false);
		check_batch(rig, size, BATCH, true);
		rig_close(rig);
	}
}

static void reports_the_format_that_the_provider_chose(struct rig *rig)
{
	OPEN(rig, .no_cq = true, .no_endpoints = true, .unhooked = { true, false });
	assert_int_equal(open_cqs(&rig->b, FI_CQ_FORMAT_UNSPEC),
			 open_cqs(&rig->a, FI_CQ_FORMAT_UNSPEC));
}

static void reads_long_mixed_batches(struct rig *rig)
{
	size_t size;

	need_ordered_completions(rig);
	size = open_in_format(rig, FI_CQ_FORMAT_MSG);
	check_batch(rig, size, LONG_BATCH, false);
	check_batch(rig, size, LONG_BATCH, true);
}

static ssize_t read_by(int call, struct fid_cq *cq, void *entry, fi_addr_t *source)
{
	ssize_t ret;

	if (call < 2)
		return call ? fi_cq_readfrom(cq, entry, 1, source) : fi_cq_read(cq, entry, 1);
	ret = call % 2 ? fi_cq_sreadfrom(cq, entry, 1, source, NULL, 1) :
			 fi_cq_sread(cq, entry, 1, NULL, 1);
	return ret == -FI_ETIMEDOUT ? -FI_EAGAIN : ret;
}

static enum fi_wait_obj any_wait_object(const struct rig *rig)
{
	return rig->target == ON_SHM ? FI_WAIT_YIELD : FI_WAIT_UNSPEC;
}

static void delivers_through_every_read_call(struct rig *rig)
{
	need_blocking_reads(rig);
	OPEN(rig, .caps = FI_SOURCE, .wait_obj = any_wait_object(rig));
	exchange(rig, HOST);
	for (int i = 0; i < 8; i++) {
		const struct op *recv = post_recv(rig, i < 4 ? HOST : DEVICE, LEN, 0);
		const struct op *send = post_send(rig, DEVICE, LEN, 0);
		struct fi_cq_tagged_entry entry;
		fi_addr_t source = 77;

		assert_int_equal(RETRY(rig, read_by(i % 4, rig->b.cq[RX], &entry, &source)), 1);
		assert_ptr_equal(entry.op_context, recv);
		assert_int_equal(source, i % 2 ? rig->b.peer : 77);
		expect_data(recv, send);
		rig_done(rig, rig->a.cq[TX], send);
	}
}

/* Every third entry is hidden, and a message's length tells which sender it is from. */
static void keeps_sources_with_their_entries(struct rig *rig)
{
	struct fi_cq_tagged_entry entries[BATCH];
	const struct op *recvs[BATCH];
	fi_addr_t sources[BATCH];
	struct fid_ep *senders[2];
	fi_addr_t addresses[2];
	size_t shown = 0;

	OPEN(rig, .caps = FI_SOURCE, .selective = true);
	senders[0] = rig->a.ep;
	OK(fi_endpoint(rig->a.domain, rig->a.info, &senders[1], NULL));
	rig_bind(rig, &rig->a, senders[1]);
	addresses[0] = rig->b.peer;
	addresses[1] = rig_address(&rig->b, senders[1]);
	for (size_t i = 0; shown < BATCH; i++) {
		const bool hidden = i % 3 == 0;
		const struct op *recv =
			post_recv(rig, i % 3 == 1 ? HOST : DEVICE, LEN, hidden ? 0 : FI_COMPLETION);

		rig_done(rig, rig->a.cq[TX],
			 op_post(rig, senders[i % 2], new_send(rig, DEVICE, 1 + i % 2), CALL_SEND,
				 FI_COMPLETION));
		if (!hidden)
			recvs[shown++] = recv;
	}
	memcpy(entries, read_all(rig, rig->b.cq[RX], sizeof(entries[0]), BATCH, sources),
	       sizeof(entries));
	close_ep(&senders[1]);
	for (size_t i = 0; i < BATCH; i++) {
		assert_ptr_equal(entries[i].op_context, recvs[i]);
		assert_int_equal(sources[i], addresses[entries[i].len == 2]);
	}
}

static void expect_no_entry(ssize_t ret)
{
	assert_true(ret == -FI_EAGAIN || ret == -FI_ETIMEDOUT || ret == -FI_ECANCELED);
}

static void waits_out_its_timeout_past_hidden_entries(struct rig *rig)
{
	struct fi_cq_tagged_entry entry;
	const struct op *recv;
	const struct op *send;
	int64_t start;

	need_blocking_reads(rig);
	rig_skip_if(ignores_timeouts(rig), "the provider ignores timeouts");
	rig_skip_if(signals_everything(rig), "the provider reports unsignalled operations too");
	OPEN(rig, .selective = true, .wait_obj = any_wait_object(rig));
	exchange(rig, HOST);
	recv = post_recv(rig, DEVICE, LEN, 0);
	send = post_send(rig, DEVICE, LEN, FI_COMPLETION | FI_TRANSMIT_COMPLETE);
	rig_done(rig, rig->a.cq[TX], send);
	start = now_ms();
	expect_no_entry(fi_cq_sread(rig->b.cq[RX], &entry, 1, NULL, 40));
	assert_in_range(now_ms() - start, 38, PATIENCE_MS);
	expect_data(recv, send);
}

static void *signal_soon(void *cq)
{
	usleep(10000);
	return (void *)(intptr_t)fi_cq_signal(cq);
}

static void signal_ends_a_blocking_read(struct rig *rig)
{
	need_blocking_reads(rig);
	OPEN(rig, .wait_obj = any_wait_object(rig));
	for (enum memory memory = HOST; memory <= DEVICE; memory++) {
		struct fi_cq_tagged_entry entry;
		pthread_t thread;
		int64_t start;
		void *result;
		ssize_t ret;

		exchange(rig, memory);
		start = now_ms();
		OK(pthread_create(&thread, NULL, signal_soon, rig->b.cq[RX]));
		ret = fi_cq_sread(rig->b.cq[RX], &entry, 1, NULL, PATIENCE_MS);
		OK(pthread_join(thread, &result));
		assert_null(result);
		expect_no_entry(ret);
		assert_in_range(now_ms() - start, 9, PATIENCE_MS / 2);
	}
}

/* The target's entry has no context, and arrives between two that are the hook's. */
static void passes_on_the_cq_data_of_a_remote_write(struct rig *rig)
{
	char *target = rig_host(rig, LEN);
	struct fi_cq_err_entry entry;
	struct op *write;
	void *context;

	OPEN(rig, .caps = FI_RMA);
	exchange(rig, DEVICE);
	write = new_send(rig, DEVICE, LEN);
	write->args.remote = rig_expose(rig, &rig->b, target, LEN);
	write->args.cq_data = 0xda7a;
	context = rig_await_cq_data(rig);
	POST(rig, op_call(rig->a.ep, write, CALL_WRITE, FORM_DATA));
	entry = rig_wait(rig, rig->b.cq[RX]);
	assert_int_equal(entry.err, 0);
	/* efa leaves the context of an earlier operation in the entry. */
	assert_true(entry.op_context == context || rig->target == ON_EFA);
	assert_int_equal(entry.data, 0xda7a);
	assert_true(entry.flags & FI_REMOTE_CQ_DATA && entry.flags & FI_REMOTE_WRITE);
	rig_expect(target, LEN, write->seed);
	rig_done(rig, rig->a.cq[TX], write);
	exchange(rig, DEVICE);
}

static void never_follows_a_context(struct rig *rig)
{
	/* verbs marks its own unsignalled operations with the highest address. */
	const uintptr_t highest = UINTPTR_MAX - (rig->target == ON_VERBS_MSG);
	void *const contexts[] = { NULL, (void *)1, (void *)highest };

	rig_skip_if(rig->description->mode & FI_CONTEXT,
		    "under FI_CONTEXT the provider follows it");
	OPEN(rig, 0);
	for (size_t i = 0; i < 2 * HMEM_COUNT(contexts); i++) {
		struct op *recv = new_recv(rig, i % 2 ? HOST : DEVICE, LEN);
		struct op *send = new_send(rig, i % 2 ? DEVICE : HOST, LEN);

		recv->args.context = send->args.context = contexts[i / 2];
		op_post(rig, rig->b.ep, recv, CALL_RECV, 0);
		expect_delivery(rig, recv, op_post(rig, rig->a.ep, send, CALL_SEND, 0));
	}
}

static void shares_one_cq_between_both_directions(struct rig *rig)
{
	struct fi_cq_err_entry first;
	struct op *recv;
	struct op *send;
	struct fid_ep *ep;

	OPEN(rig, .no_endpoints = true);
	OK(fi_endpoint(rig->a.domain, rig->a.info, &rig->a.ep, NULL));
	ep = rig->a.ep;
	OK(fi_ep_bind(ep, &rig->a.av->fid, 0));
	OK(fi_ep_bind(ep, &rig->a.cq[TX]->fid, FI_TRANSMIT | FI_RECV));
	OK(fi_enable(ep));
	rig->a.peer = rig_address(&rig->a, ep);
	recv = op_post(rig, ep, new_recv(rig, DEVICE, LEN), CALL_RECV, 0);
	send = post_send(rig, DEVICE, LEN, 0);
	first = rig_wait(rig, rig->a.cq[TX]);
	assert_ptr_equal(first.op_context, first.flags & FI_RECV ? recv : send);
	rig_done(rig, rig->a.cq[TX], first.flags & FI_RECV ? send : recv);
	expect_data(recv, send);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(fills_every_format, ON_BOTH_PATHS | ON_REAL),
		RIG_TEST(reports_the_format_that_the_provider_chose, ON_NIC_DIRECT | ON_REAL),
		RIG_TEST(reads_long_mixed_batches, ON_NIC | ON_TCP | ON_VERBS_RDM),
		RIG_TEST(delivers_through_every_read_call, ON_ALL),
		RIG_TEST(keeps_sources_with_their_entries,
			 ON_BOTH_PATHS | ON_RXM | ON_SOCKETS | ON_VERBS_RDM),
		RIG_TEST(waits_out_its_timeout_past_hidden_entries, ON_BOTH_PATHS | ON_REAL),
		RIG_TEST(signal_ends_a_blocking_read, ON_BOTH_PATHS | ON_REAL),
		RIG_TEST(passes_on_the_cq_data_of_a_remote_write, ON_ALL),
		RIG_TEST(never_follows_a_context, ON_BOTH_PATHS | ON_REAL),
		RIG_TEST(shares_one_cq_between_both_directions,
			 ON_NIC | ON_SHM | ON_SOCKETS | ON_VERBS_RDM),
	};

	return rig_main(tests, HMEM_COUNT(tests));
}
