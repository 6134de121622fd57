/* SPDX-License-Identifier: BSD-2-Clause */
/* Device memory as the target of a cooperating peer's reads and writes. */
#include <unistd.h>

#include "peers.h"

#define REGION (4 * HMEM_MIB)

struct window {
	char *buf;
	struct fi_rma_iov remote;
	struct fid_mr *mr;
};

static struct window open_window(struct rig *rig, char *buf, size_t len, uint64_t access,
				 uint64_t key)
{
	const int mr_mode = rig->b.info->domain_attr->mr_mode;
	struct window window = { buf,
				 { mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)buf : 0, len, 0 },
				 NULL };

	OK(fi_mr_reg(rig->b.domain, buf, len, access, 0, key, 0, &window.mr, NULL));
	if (mr_mode & FI_MR_ENDPOINT) {
		OK(fi_mr_bind(window.mr, &rig->b.ep->fid, 0));
		OK(fi_mr_enable(window.mr));
	}
	window.remote.key = fi_mr_key(window.mr);
	assert_true(mr_mode & FI_MR_PROV_KEY ? window.remote.key <= UINT32_MAX :
					       window.remote.key == key);
	return window;
}

static struct window device_window(struct rig *rig)
{
	char *buf = rig_device(rig, REGION);

	return (struct window){ buf, rig_expose(rig, &rig->b, buf, REGION), NULL };
}

static void write_and_read_back(struct rig *rig, const struct window *window, enum memory memory,
				size_t offset, size_t len)
{
	const struct op *write = post_access(rig, CALL_WRITE, memory, window->remote, offset, len);
	const struct op *read;

	rig_done(rig, rig->a.cq[TX], write);
	read = post_access(rig, CALL_READ, memory, window->remote, offset, len);
	rig_done(rig, rig->a.cq[TX], read);
	expect_data(read, write);
	rig_expect(window->buf + offset, len, write->seed);
}

static void reads_and_writes_any_length(struct rig *rig)
{
	static const size_t lens[] = { 0, 1, 3584, 3585, 200000, REGION - 8 };
	struct window window;
	uint64_t bytes = 0;

	OPEN(rig, .caps = PEER_CAPS);
	window = device_window(rig);
	for (size_t i = 0; i < 2 * HMEM_COUNT(lens); i++) {
		write_and_read_back(rig, &window, i % 2 ? DEVICE : HOST, 3, lens[i / 2]);
		rig_expect_blank(window.buf, 3);
		rig_expect_blank(window.buf + 3 + lens[i / 2], 5);
		bytes += 2 * lens[i / 2];
	}
	assert_int_equal(rig_stats(&rig->a).accesses.bytes, bytes);
	assert_int_equal(rig_stats(&rig->b).served.bytes, bytes);
	expect_all_quiet(rig);
}

static void takes_every_call(struct rig *rig)
{
	struct window window;
	uint64_t count = 0;

	OPEN(rig, .caps = PEER_CAPS, .counters = true);
	window = device_window(rig);
	for (const struct call *call = calls; call < calls + CALL_COUNT; call++) {
		const size_t len = call_is_inject(call) ? 64 : 100000;
		struct op *op;

		if (call->family != CALL_READ && call->family != CALL_WRITE)
			continue;
		rig_fill(window.buf, len, 0);
		op = new_access(rig, call->family, DEVICE, window.remote, 0, len);
		op->args.cq_data = ++count;
		POST(rig, call_post(call, rig->a.ep, &op->args));
		if (call_is_inject(call))
			rig_fill(op->buf, len, 0);
		if (call_has_cq_data(call)) {
			const struct fi_cq_err_entry entry = rig_wait(rig, rig->b.cq[RX]);

			rig_expect(window.buf, len, op->seed);
			assert_true(entry.flags & FI_REMOTE_WRITE &&
				    entry.flags & FI_REMOTE_CQ_DATA);
			assert_int_equal(entry.data, count);
			assert_int_equal(entry.len, len);
		}

		/* A completion means delivery, whichever level was asked for. */
		rig_wait_count(rig, rig->a.cntr[TX], count);
		rig_expect(call->family == CALL_READ ? op->buf : window.buf, len, op->seed);
		if (!call_is_inject(call))
			assert_true(rig_done(rig, rig->a.cq[TX], op).flags & FI_RMA);
	}
	assert_int_equal(count, 9);
	expect_all_quiet(rig);
	assert_int_equal(fi_cntr_read(rig->a.cntr[TX]), count);
}

static void scatters_over_several_regions(struct rig *rig)
{
	struct window windows[2];
	struct fi_rma_iov targets[2];
	struct fi_context2 context;
	struct iovec iov[2];
	struct fi_msg_rma msg = { iov, NULL, 2, 0, targets, 2, &context, 0 };
	char *bytes = rig_host(rig, 2 * LONG);
	char *found = rig_host(rig, 2 * LONG);

	OPEN(rig, .caps = PEER_CAPS);
	msg.addr = rig->a.peer;
	rig_fill(bytes, 2 * LONG, 1);
	iov[0] = (struct iovec){ bytes, 1000 };
	iov[1] = (struct iovec){ rig_device(rig, 2 * LONG), 2 * LONG - 1000 };
	rig_write(iov[1].iov_base, bytes + 1000, iov[1].iov_len);
	for (size_t i = 0; i < 2; i++) {
		windows[i] = device_window(rig);
		targets[i] = (struct fi_rma_iov){ windows[i].remote.addr + i, LONG,
						  windows[i].remote.key };
	}
	POST(rig, fi_writemsg(rig->a.ep, &msg, 0));
	rig_done(rig, rig->a.cq[TX], &context);
	for (size_t i = 0; i < 2; i++)
		rig_read(found + i * LONG, windows[i].buf + i, LONG);
	rig_expect(found, 2 * LONG, 1);

	targets[1] = rig_expose(rig, &rig->b, found, LONG);
	assert_int_equal(RETRY(rig, fi_writemsg(rig->a.ep, &msg, 0)), -FI_EOPNOTSUPP);
}

static void checks_rights_and_bounds(struct rig *rig)
{
	char *buf = rig_device(rig, 3 * LONG);
	struct window readable;
	struct window writable;

	OPEN(rig, .caps = PEER_CAPS, .counters = true);
	readable = open_window(rig, buf + LONG, LONG, FI_REMOTE_READ, 1);
	writable = open_window(rig, buf + LONG, LONG, FI_REMOTE_WRITE, 2);
	const struct {
		enum call_family family;
		const struct window *window;
		size_t offset;
		size_t len;
	} trespasses[] = {
		{ CALL_WRITE, &readable, 0, 8 },	{ CALL_READ, &writable, 0, LONG },
		{ CALL_WRITE, &writable, 1, LONG },	{ CALL_READ, &readable, LONG, 1 },
		{ CALL_WRITE, &writable, SIZE_MAX, 2 }, { CALL_READ, &readable, SIZE_MAX - 7, 16 },
		{ CALL_WRITE, &writable, LONG + 1, 0 },
	};
	for (size_t i = 0; i < HMEM_COUNT(trespasses); i++) {
		const struct op *op =
			post_access(rig, trespasses[i].family, HOST, trespasses[i].window->remote,
				    trespasses[i].offset, trespasses[i].len);

		expect_error(rig, rig->a.cq[TX], op, FI_EACCES);
		if (trespasses[i].family == CALL_READ)
			rig_expect_blank(op->buf, op->len);
	}
	rig_expect_blank(buf, 3 * LONG);
	assert_int_equal(fi_cntr_readerr(rig->a.cntr[TX]), HMEM_COUNT(trespasses));
	assert_int_equal(fi_cntr_read(rig->a.cntr[TX]), 0);
	rig_done(rig, rig->a.cq[TX], post_access(rig, CALL_WRITE, HOST, writable.remote, 0, LONG));
	OK(fi_close(&readable.mr->fid));
	OK(fi_close(&writable.mr->fid));
}

static void follows_a_key_from_host_to_device_and_back(struct rig *rig)
{
	struct fid_mr *twin;

	OPEN(rig, .caps = PEER_CAPS);
	for (int round = 0; round < 4; round++) {
		char *buf = (round % 2 ? rig_device : rig_host)(rig, LEN);
		const struct window window = open_window(rig, buf, LEN, HMEM_FI_REMOTE_ACCESS, 0);

		assert_int_equal(fi_mr_reg(rig->b.domain, rig_device(rig, LEN), LEN, FI_REMOTE_READ,
					   0, 0, 0, &twin, NULL),
				 -FI_ENOKEY);
		write_and_read_back(rig, &window, DEVICE, 0, LEN);
		OK(fi_close(&window.mr->fid));
	}
	assert_int_equal(rig_stats(&rig->b).served.operations, 4);
}

static void serves_a_program_that_is_slow_to_retry(struct rig *rig)
{
	struct window window;
	struct op *write;
	int tries = 0;

	OPEN(rig, .caps = PEER_CAPS);
	window = device_window(rig);
	write_and_read_back(rig, &window, HOST, 0, 1);
	write = new_access(rig, CALL_WRITE, HOST, device_window(rig).remote, 0, LEN);
	while (op_call(rig->a.ep, write, CALL_WRITE, FORM_PLAIN) == -FI_EAGAIN) {
		assert_true(++tries < 10);
		usleep(150000);
	}
	rig_done(rig, rig->a.cq[TX], write);
}

static void asks_about_a_key_only_once(struct rig *rig)
{
	struct op *writes[2];

	OPEN(rig, .caps = PEER_CAPS);
	writes[0] = new_access(rig, CALL_WRITE, HOST, device_window(rig).remote, 0, 8);
	writes[1] = new_access(rig, CALL_WRITE, HOST, rig_expose(rig, &rig->b, rig_host(rig, 8), 8),
			       0, 8);
	for (size_t i = 0; i < 2; i++)
		rig_done(rig, rig->a.cq[TX], op_post(rig, rig->a.ep, writes[i], CALL_WRITE, 0));
	usleep(300000);
	for (size_t i = 0; i < 2; i++) {
		OK(op_call(rig->a.ep, writes[i], CALL_WRITE, FORM_PLAIN));
		rig_done(rig, rig->a.cq[TX], writes[i]);
	}
}

/* The target forgets what it has said when there is too much, and the initiator must do so too. */
static void follows_a_key_among_very_many(struct rig *rig)
{
	char *host = rig_host(rig, 8);
	struct window window;

	OPEN(rig, .caps = PEER_CAPS);
	for (uint64_t key = 1; key <= 1100; key++) {
		window = open_window(rig, host, 8, HMEM_FI_REMOTE_ACCESS, key);
		write_and_read_back(rig, &window, HOST, 0, 8);
		OK(fi_close(&window.mr->fid));
	}
	window = open_window(rig, rig_device(rig, 8), 8, HMEM_FI_REMOTE_ACCESS, 1);
	write_and_read_back(rig, &window, HOST, 0, 8);
	OK(fi_close(&window.mr->fid));
}

static void lets_a_message_pass_a_stream_of_writes(struct rig *rig)
{
	enum {
		WINDOW = 16
	};
	struct fi_cq_err_entry entry;
	struct op *write;
	struct op *send;
	struct op *recv;
	int in_flight = 0;
	int posted = 0;

	OPEN(rig, .caps = PEER_CAPS);
	write = new_access(rig, CALL_WRITE, HOST, device_window(rig).remote, 0, LEN);
	rig_done(rig, rig->a.cq[TX], op_post(rig, rig->a.ep, write, CALL_WRITE, 0));
	exchange(rig, HOST);
	recv = post_recv(rig, HOST, 8, 0);
	send = new_send(rig, HOST, 8);
	do {
		in_flight -= rig_poll(rig->a.cq[TX], &entry);
		for (; in_flight < WINDOW && !op_call(rig->a.ep, write, CALL_WRITE, FORM_PLAIN);
		     posted++)
			in_flight++;
		assert_in_range(posted, 0, WINDOW);
		rig_progress(rig);
	} while (op_call(rig->a.ep, send, CALL_SEND, FORM_PLAIN) == -FI_EAGAIN);
	for (; in_flight >= 0; in_flight--)
		OK(rig_wait(rig, rig->a.cq[TX]).err);
	rig_done(rig, rig->b.cq[RX], recv);
}

static void keeps_the_order_of_what_follows_a_write(struct rig *rig)
{
	struct window window;
	struct op *ops[5];
	struct op *notice;

	OPEN(rig, .caps = PEER_CAPS);
	window = device_window(rig);
	notice = post_recv(rig, HOST, LEN, 0);
	ops[0] = post_access(rig, CALL_WRITE, DEVICE, window.remote, 0, REGION);
	ops[1] = post_access(rig, CALL_READ, DEVICE, window.remote, 0, REGION);
	ops[2] = post_access(rig, CALL_WRITE, DEVICE, window.remote, 0, REGION);
	ops[3] = post_access(rig, CALL_WRITE, HOST, window.remote, REGION - 8, 8);
	ops[4] = post_send(rig, HOST, LEN, 0);
	rig_done(rig, rig->b.cq[RX], notice);
	rig_expect(window.buf, REGION - 8, ops[2]->seed);
	rig_expect(window.buf + REGION - 8, 8, ops[3]->seed);
	await_all(rig, rig->a.cq[TX], ops, HMEM_COUNT(ops));
	expect_data(ops[1], ops[0]);
}

static void queues_more_than_it_serves_at_once(struct rig *rig)
{
	enum {
		COUNT = 600,
		EACH = 6000
	};
	struct op **ops = (void *)rig_host(rig, COUNT * sizeof(struct op *));
	struct window window;

	OPEN(rig, .caps = PEER_CAPS);
	window = device_window(rig);
	for (size_t i = 0; i < COUNT; i++)
		ops[i] = new_access(rig, CALL_WRITE, HOST, window.remote, i * EACH, EACH);
	for (size_t i = 0; i < COUNT; i++) {
		op_post(rig, rig->a.ep, ops[i], CALL_WRITE, 0);
		assert_in_range(rig_stats(&rig->a).in_flight, 0, 256);
	}
	await_all(rig, rig->a.cq[TX], ops, COUNT);
	for (size_t i = 0; i < COUNT; i++)
		rig_expect(window.buf + i * EACH, EACH, ops[i]->seed);
	assert_in_range(rig_stats(&rig->b).pinned_peak, 1, HMEM_MIB);
}

static void serves_while_the_target_makes_no_call(struct rig *rig)
{
	const int64_t deadline = hmem_deadline(PATIENCE_MS);
	struct fi_cq_err_entry entry;
	struct window window;
	struct op *write;

	OPEN(rig, .caps = PEER_CAPS);
	window = device_window(rig);
	write = new_access(rig, CALL_WRITE, DEVICE, window.remote, 0, REGION);
	while (op_call(rig->a.ep, write, CALL_WRITE, FORM_DATA) == -FI_EAGAIN)
		assert_true(!rig_poll(rig->a.cq[TX], &entry) && hmem_time_left(deadline, 1));
	while (!rig_poll(rig->a.cq[TX], &entry))
		assert_true(hmem_time_left(deadline, 1));
	assert_true(!entry.err && entry.op_context == write);
	rig_expect(window.buf, REGION, write->seed);
}

static void refuses_atomics_on_device_memory_only(struct rig *rig)
{
	uint64_t *word = (void *)rig_host(rig, sizeof(*word));
	struct window window;
	struct op *op;

	OPEN(rig, .caps = PEER_CAPS | FI_ATOMIC);
	window = device_window(rig);
	op = new_access(rig, CALL_WRITE, HOST, window.remote, 0, sizeof(*word));
	op->args.result = op->args.compare = op->args.data;
	for (const struct call *call = calls; call < calls + CALL_COUNT; call++)
		if (call->family >= CALL_ATOMIC)
			assert_int_equal(RETRY(rig, call_post(call, rig->a.ep, &op->args)),
					 -FI_EOPNOTSUPP);
	rig_expect_blank(window.buf, sizeof(*word));

	*word = 0;
	op->args.remote = rig_expose(rig, &rig->b, word, sizeof(*word));
	op->args.result = new_recv(rig, DEVICE, sizeof(*word))->args.data;
	rig_done(rig, rig->a.cq[TX], op_post(rig, rig->a.ep, op, CALL_FETCH, 0));
	rig_expect(word, sizeof(*word), op->seed);
}

static void lets_go_of_a_region_when_it_closes(struct rig *rig)
{
	OPEN(rig, .caps = PEER_CAPS);
	sim()->model.bytes_per_second = 200 * HMEM_MIB;
	for (enum call_family family = CALL_WRITE; family <= CALL_READ; family++) {
		char *buf = rig_device(rig, 16 * REGION);
		const struct window window =
			open_window(rig, buf, 16 * REGION, HMEM_FI_REMOTE_ACCESS, 1);
		const uint64_t served = rig_stats(&rig->b).served.operations;
		const struct op *op = post_access(rig, family, HOST, window.remote, 0, 16 * REGION);
		int64_t deadline = 0;

		while (rig_stats(&rig->b).served.operations == served)
			assert_true(rig_retry(rig, &deadline));
		OK(fi_close(&window.mr->fid));
		rig_free(rig, buf);
		buf = rig_device(rig, 16 * REGION);
		expect_error(rig, rig->a.cq[TX], op, FI_ECANCELED);
		rig_expect_blank(buf, 16 * REGION);
	}
}

static void does_not_serve_what_took_a_freed_regions_place(struct rig *rig)
{
	struct window window;

	OPEN(rig, .caps = PEER_CAPS);
	window = device_window(rig);
	rig_free(rig, window.buf);
	expect_error(rig, rig->a.cq[TX], post_access(rig, CALL_READ, HOST, window.remote, 0, 8),
		     FI_EFAULT);
	assert_ptr_equal(rig_device(rig, REGION), window.buf);
	expect_error(rig, rig->a.cq[TX], post_access(rig, CALL_WRITE, HOST, window.remote, 0, 8),
		     FI_EFAULT);
	rig_expect_blank(window.buf, 8);
}

static void counts_remote_writes(struct rig *rig)
{
	struct fi_cntr_attr attr = { .wait_obj = FI_WAIT_UNSPEC };
	struct window window;

	OPEN(rig, .caps = PEER_CAPS | FI_RMA_EVENT, .no_endpoints = true);
	OK(fi_cntr_open(rig->b.domain, &attr, &rig->b.cntr[RX], NULL));
	for (struct node *node = &rig->a; node <= &rig->b; node++)
		OK(fi_endpoint(node->domain, node->info, &node->ep, NULL));
	OK(fi_ep_bind(rig->b.ep, &rig->b.cntr[RX]->fid, FI_REMOTE_WRITE));
	rig_bind(rig, &rig->a, rig->a.ep);
	rig_bind(rig, &rig->b, rig->b.ep);
	rig->a.peer = rig_address(&rig->a, rig->b.ep);
	rig->b.peer = rig_address(&rig->b, rig->a.ep);
	window = device_window(rig);
	for (uint64_t count = 1; count <= 3; count++) {
		const struct op *write =
			post_access(rig, CALL_WRITE, DEVICE, window.remote, 0, LONG);

		rig_wait_count(rig, rig->b.cntr[RX], count);
		rig_expect(window.buf, LONG, write->seed);
		rig_done(rig, rig->a.cq[TX], write);
		assert_int_equal(fi_cntr_read(rig->b.cntr[RX]), count);
	}
}

static void counts_the_writes_to_one_region(struct rig *rig)
{
	struct fi_cntr_attr attr = { .wait_obj = FI_WAIT_UNSPEC };
	struct window windows[2];

	OPEN(rig, .caps = PEER_CAPS | FI_RMA_EVENT);
	OK(fi_cntr_open(rig->b.domain, &attr, &rig->b.cntr[RX], NULL));
	windows[0] = device_window(rig);
	windows[1] = open_window(rig, rig_device(rig, LONG), LONG, HMEM_FI_REMOTE_ACCESS, 99);
	OK(fi_mr_bind(windows[1].mr, &rig->b.cntr[RX]->fid, FI_REMOTE_WRITE));
	for (size_t i = 0; i < 2; i++)
		write_and_read_back(rig, &windows[i], DEVICE, 0, LONG);
	rig_wait_count(rig, rig->b.cntr[RX], 1);
	assert_int_equal(fi_cntr_read(rig->b.cntr[RX]), 1);
	OK(fi_close(&windows[1].mr->fid));
}

static void follows_an_address_to_a_new_peer(struct rig *rig)
{
	char *buf = rig_device(rig, LEN);
	struct window window;
	fi_addr_t address;

	OPEN(rig, .caps = PEER_CAPS);
	window = device_window(rig);
	write_and_read_back(rig, &window, HOST, 0, LEN);
	address = rig->a.peer;
	OK(fi_av_remove(rig->a.av, &address, 1, 0));
	rig->a.peer = rig_address(&rig->a, rig->a.ep);
	skip_if(rig->a.peer != address);
	rig->next_key = window.remote.key - 1;
	window = (struct window){ buf, rig_expose(rig, &rig->a, buf, LEN), NULL };
	write_and_read_back(rig, &window, HOST, 0, LEN);
}

/* Node b keeps its domain, its region and another endpoint, while node a takes its address. */
static void follows_an_address_to_its_next_owner(struct rig *rig)
{
	struct fi_info *info;
	struct window windows[2];
	struct fid_ep *eps[2];
	size_t len;

	OPEN(rig, .caps = PEER_CAPS);
	windows[0] = device_window(rig);
	write_and_read_back(rig, &windows[0], HOST, 0, 1);
	OK(fi_endpoint(rig->b.domain, rig->b.info, &eps[0], NULL));
	rig_bind(rig, &rig->b, eps[0]);
	info = fi_dupinfo(rig->a.info);
	len = info->src_addrlen;
	OK(fi_getname(&rig->b.ep->fid, info->src_addr, &len));
	close_ep(&rig->b.ep);
	rig_expect_quiet(rig, rig->a.cq[TX]);
	OK(fi_endpoint(rig->a.domain, info, &eps[1], NULL));
	rig_bind(rig, &rig->a, eps[1]);
	fi_freeinfo(info);

	windows[1].buf = rig_device(rig, LEN);
	rig->next_key = windows[0].remote.key - 1;
	windows[1].remote = rig_expose(rig, &rig->a, windows[1].buf, LEN);
	write_and_read_back(rig, &windows[1], HOST, 8, 8);
	rig_expect_blank(windows[0].buf + 8, 8);
	close_ep(&eps[0]);
	close_ep(&eps[1]);
}

static void lets_an_endpoint_be_set_up_beside_its_thread(struct rig *rig)
{
	struct fid_ep *second;
	struct window window;

	OPEN(rig, .caps = PEER_CAPS);
	OK(fi_endpoint(rig->b.domain, rig->b.info, &second, NULL));
	OK(fi_ep_bind(second, &rig->b.av->fid, 0));
	OK(fi_ep_bind(second, &rig->b.cq[TX]->fid, FI_TRANSMIT | FI_RECV));
	usleep(20000);
	OK(fi_enable(second));
	rig->a.peer = rig_address(&rig->a, second);
	window = device_window(rig);
	write_and_read_back(rig, &window, DEVICE, 0, LONG);
	close_ep(&second);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(reads_and_writes_any_length, AS_PEERS),
		RIG_TEST(reads_and_writes_any_length, ON_NIC_STAGED | ONLY_AS_PEERS,
			 WITH_HIP | WITH_ZE),
		RIG_TEST(takes_every_call, AS_PEERS),
		RIG_TEST(scatters_over_several_regions, AS_PEERS),
		RIG_TEST(checks_rights_and_bounds, AS_PEERS),
		RIG_TEST(follows_a_key_from_host_to_device_and_back,
			 AS_PEERS & ~ON_STRICT_STAGED & ~ON_VERBS),
		RIG_TEST(serves_a_program_that_is_slow_to_retry, ON_NIC_STAGED | ONLY_AS_PEERS),
		RIG_TEST(asks_about_a_key_only_once,
			 ON_RXM | ON_SHM | ON_RDMA | ONLY_AS_NEIGHBOURS),
		RIG_TEST(follows_a_key_among_very_many, ON_NIC_STAGED | ONLY_AS_NEIGHBOURS),
		RIG_TEST(lets_a_message_pass_a_stream_of_writes, ON_RXM | ONLY_AS_PEERS),
		RIG_TEST(keeps_the_order_of_what_follows_a_write, AS_PEERS),
		RIG_TEST(queues_more_than_it_serves_at_once, AS_PEERS),
		RIG_TEST(serves_while_the_target_makes_no_call, AS_PEERS),
		RIG_TEST(refuses_atomics_on_device_memory_only, AS_PEERS & ~ON_TCP),
		RIG_TEST(lets_go_of_a_region_when_it_closes, ON_RXM | ONLY_AS_PEERS),
		RIG_TEST(does_not_serve_what_took_a_freed_regions_place, ON_RXM | ONLY_AS_PEERS),
		RIG_TEST(follows_an_address_to_a_new_peer,
			 ON_RXM | ON_NIC_STAGED | ONLY_AS_NEIGHBOURS),
		RIG_TEST(follows_an_address_to_its_next_owner, ON_RXM | ONLY_AS_NEIGHBOURS),
		RIG_TEST(lets_an_endpoint_be_set_up_beside_its_thread,
			 ON_STAGED | ONLY_AS_NEIGHBOURS),
		RIG_TEST(counts_the_writes_to_one_region, ON_SOCKETS | ONLY_AS_NEIGHBOURS),
		/* tcp counts only the writes that have CQ data. */
		RIG_TEST(counts_remote_writes, ON_SHM | ON_SOCKETS | ONLY_AS_PEERS),
	};

	return scene_main(tests, HMEM_COUNT(tests));
}
