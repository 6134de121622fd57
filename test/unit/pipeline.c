/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The staging pipeline from a post to the application's entry, over a fake provider. That lets a
 * test give sequences of refusals and completions that only some real providers give.
 */
#include <string.h>

#include "inner/library.h"
#include "rig.h"
#include "xfer/cq.h"
#include "xfer/op_pool.h"
#include "xfer/post.h"

#define LEN ((size_t)4096)
#define QUEUED_LEN (128 * HMEM_KIB) /* A refused send of this length is worth queueing. */
#define MAX_EVENTS 8

/* A call that the provider has accepted. */
struct call {
	void *context;
	char *buf;
	uint64_t flags;
};

static struct {
	ssize_t answer; /* Every call returns this. */
	struct call calls[MAX_EVENTS];
	size_t call_count;
	struct fi_cq_err_entry entries[MAX_EVENTS];
	size_t written;
	size_t read;
} provider;

static struct hmem_domain domain;
static struct hmem_ep ep;
static struct hmem_cq cq;

static ssize_t take_call(struct fid_ep *inner, const struct hmem_xfer *xfer)
{
	assert_in_range(provider.call_count, 0, MAX_EVENTS - 1);
	if (!provider.answer)
		provider.calls[provider.call_count++] =
			(struct call){ xfer->context, xfer->lists->iov->iov_base, xfer->flags };
	return provider.answer;
}

static ssize_t give_entries(struct fid_cq *inner, void *buf, size_t count)
{
	struct fi_cq_tagged_entry *out = buf;
	size_t given = 0;

	if (provider.read == provider.written)
		return -FI_EAGAIN;
	if (provider.entries[provider.read].err)
		return -FI_EAVAIL;
	while (given < count && provider.read < provider.written &&
	       !provider.entries[provider.read].err)
		memcpy(&out[given++], &provider.entries[provider.read++], sizeof(*out));
	return (ssize_t)given;
}

static ssize_t give_error(struct fid_cq *inner, struct fi_cq_err_entry *error, uint64_t flags)
{
	if (provider.read == provider.written || !provider.entries[provider.read].err)
		return -FI_EAGAIN;
	*error = provider.entries[provider.read++];
	return 1;
}

/* Opens one endpoint with one CQ, in a domain that stages all device memory. */
static void open_pipeline(bool selective)
{
	static struct fi_ops_cq ops = { .read = give_entries, .readerr = give_error };
	static struct fid_cq inner = { .ops = &ops };
	struct hmem_ep_core *core = &ep.own_core;

	memset(&provider, 0, sizeof(provider));
	memset(&domain, 0, sizeof(domain));
	memset(&ep, 0, sizeof(ep));
	memset(&cq, 0, sizeof(cq));
	hmem_device_init();
	domain.settings = hmem_settings_default;
	domain.api_version = FI_VERSION(1, 15);
	domain.threading = FI_THREAD_DOMAIN;
	domain.manual_progress = true;
	domain.fallback[HMEM_CUDA] = FI_HOOK_HMEM_MODE_STAGE;
	hmem_domain_init(&domain);

	hmem_cq_init(&cq, &domain);
	cq.object.inner.cq = &inner;
	cq.entry_size = cq.inner_size = sizeof(struct fi_cq_tagged_entry);

	ep.core = core;
	core->domain = &domain;
	core->mr_ctx = &domain.mr_ctx;
	core->runtimes = HMEM_ALL_RUNTIMES;
	core->attr = (struct hmem_ep_attr){ .iov_limit = { 1, 1 }, .max_msg_size = SIZE_MAX };
	OK(hmem_op_pool_open(&domain, core->mr_ctx, &core->pool));
	hmem_ep_set_cq(core, HMEM_TX, &cq, selective);
	hmem_ep_set_cq(core, HMEM_RX, &cq, selective);
	hmem_ep_configure(core);
}

static void close_endpoint(void)
{
	hmem_op_pool_close(ep.core->pool);
	hmem_tx_queue_abandon(ep.core);
	ep.core = NULL;
}

/* Also checks that no bounce buffer is left in use. */
static void close_pipeline(void)
{
	if (ep.core)
		close_endpoint();
	hmem_comp_queue_destroy(&cq.comps);
	hmem_domain_destroy(&domain);
	assert_int_equal(domain.counters.pinned_bytes, 0);
}

/* The buffer is the operation's context too. */
static ssize_t post(enum hmem_kind kind, void *buf, size_t len, uint64_t flags, fi_addr_t addr)
{
	const struct iovec iov = { buf, len };
	struct hmem_list list = hmem_byte_list(kind, &iov, NULL, 1);
	struct hmem_scan scan = { .addr = (uintptr_t)buf, .len = len };
	struct hmem_xfer xfer = { .call = take_call,
				  .family = FI_MSG,
				  .kind = kind,
				  .form = HMEM_FORM_MSG,
				  .flags = flags,
				  .context = buf,
				  .addr = addr,
				  .lists = &list,
				  .list_count = 1 };

	scan.found = hmem_device_query(HMEM_ALL_RUNTIMES, buf, &scan.memory);
	return hmem_post(&ep, &xfer, &scan);
}

static char *post_receive(struct rig *rig, uint64_t flags)
{
	char *device = rig_device(rig, LEN);

	OK(post(HMEM_RECV, device, LEN, flags, FI_ADDR_UNSPEC));
	return device;
}

/* Makes the provider write an entry for one of its calls. */
static void report(size_t call, size_t offset, size_t len, uint64_t flags, int error)
{
	assert_true(call < provider.call_count && provider.written < MAX_EVENTS);
	provider.entries[provider.written++] =
		(struct fi_cq_err_entry){ .op_context = provider.calls[call].context,
					  .flags = flags,
					  .len = len,
					  .buf = provider.calls[call].buf + offset,
					  .err = error };
}

static ssize_t read_entries(void *entries, size_t count)
{
	hmem_domain_progress(&domain);
	return hmem_cq_read_serialized(&cq, &(struct hmem_cq_read){ entries, count, NULL });
}

static struct fi_cq_err_entry expect_entry(const void *context, int error)
{
	union hmem_cq_err_entry got = { .entry.err = 0 };

	assert_int_equal(read_entries(&got, 1), error ? -FI_EAVAIL : 1);
	if (error)
		assert_int_equal(hmem_cq_readerr_serialized(&cq, &got.entry), 1);
	assert_int_equal(got.entry.err, error);
	assert_ptr_equal(got.entry.op_context, context);
	return got.entry;
}

static void expect_no_entry(void)
{
	struct fi_cq_tagged_entry entry;

	assert_int_equal(read_entries(&entry, 1), -FI_EAGAIN);
}

static bool holds_a_record(void)
{
	return !hmem_op_pool_is_idle(ep.core->pool);
}

static uint64_t in_flight(void)
{
	struct fi_hook_hmem_stats stats = { 0 };

	hmem_op_pool_add_stats(ep.core->pool, &stats);
	return stats.in_flight;
}

/* Delivers a message into the first receive, and returns whether its record is still held. */
static bool deliver(char *device, size_t offset, size_t len, uint64_t flags, int error)
{
	rig_fill(provider.calls[0].buf + offset, len, (unsigned)offset);
	report(0, offset, len, FI_RECV | flags, error);
	assert_ptr_equal(expect_entry(device, error).buf, device + offset);
	rig_expect(device + offset, len, (unsigned)offset);
	return holds_a_record();
}

static void a_released_buffer_waits_for_an_earlier_message(struct rig *rig)
{
	char *device;

	open_pipeline(false);
	device = post_receive(rig, FI_MULTI_RECV);
	assert_int_equal(in_flight(), 1);
	assert_true(deliver(device, 4000, 96, FI_MULTI_RECV, 0));
	assert_int_equal(in_flight(), 0);
	assert_false(deliver(device, 0, 4000, 0, 0));
	assert_int_equal(in_flight(), 0);
	close_pipeline();
}

/* The gap that alignment leaves cannot be told from a message that has yet to be reported. */
static void a_buffer_with_a_gap_stays_until_the_endpoint_closes(struct rig *rig)
{
	char *device;

	open_pipeline(false);
	device = post_receive(rig, FI_MULTI_RECV);
	assert_true(deliver(device, 0, 1023, 0, 0));
	assert_true(deliver(device, 1024, 3000, FI_MULTI_RECV, 0));
	assert_int_equal(in_flight(), 0);
	rig_expect_blank(device + 1023, 1);
	assert_false(hmem_bounce_flush(&domain.bounces));
	close_endpoint();
	assert_true(hmem_bounce_flush(&domain.bounces));
	close_pipeline();
}

static void a_lost_sender_does_not_end_a_multi_receive(struct rig *rig)
{
	char *device;

	open_pipeline(false);
	device = post_receive(rig, FI_MULTI_RECV);
	assert_true(deliver(device, 0, 0, 0, FI_ECANCELED));
	assert_int_equal(in_flight(), 1);
	/* After an error, even messages that add up do not prove that the provider has finished. */
	assert_true(deliver(device, 0, LEN, FI_MULTI_RECV, 0));
	assert_int_equal(in_flight(), 0);
	close_pipeline();
}

static void a_message_from_an_unknown_sender_arrives(struct rig *rig)
{
	char *device;

	open_pipeline(false);
	device = post_receive(rig, 0);
	assert_false(deliver(device, 0, 100, 0, FI_EADDRNOTAVAIL));
	rig_expect_blank(device + 100, LEN - 100);
	close_pipeline();
}

/* rxm 1.17 reports the message's length and delivers none of it. */
static void an_empty_truncation_copies_no_old_bytes(struct rig *rig)
{
	char *device;

	open_pipeline(false);
	device = post_receive(rig, 0);
	rig_fill(provider.calls[0].buf, LEN / 2, 1);
	report(0, 0, 2 * LEN, FI_RECV, FI_ETRUNC);
	expect_entry(device, FI_ETRUNC);
	rig_expect_blank(device, LEN);
	close_pipeline();
}

static void a_truncation_with_no_length_still_brings_its_data(struct rig *rig)
{
	char *device;

	open_pipeline(false);
	device = post_receive(rig, 0);
	rig_fill(provider.calls[0].buf, LEN, 1);
	report(0, 0, 0, FI_RECV, FI_ETRUNC);
	expect_entry(device, FI_ETRUNC);
	rig_expect(device, LEN, 1);
	close_pipeline();
}

static void a_failed_copy_spoils_only_its_own_entry(struct rig *rig)
{
	struct hmem_cntr_adjust adjust = { 0 };
	char *device[3];

	open_pipeline(false);
	hmem_op_pool_set_cntr_adjust(ep.core->pool, HMEM_RECV, &adjust);
	for (unsigned i = 0; i < HMEM_COUNT(device); i++) {
		device[i] = post_receive(rig, 0);
		rig_fill(provider.calls[i].buf, LEN, i);
		report(i, 0, LEN, FI_RECV, 0);
	}
	rig_free(rig, device[1]);
	hmem_cq_drain(&cq);
	assert_int_equal(adjust.finished, 3);
	assert_int_equal(adjust.lost, 1);
	rig_expect(device[0], LEN, 0);
	rig_expect(device[2], LEN, 2);
	expect_entry(device[0], 0);
	assert_int_equal(expect_entry(device[1], FI_EIO).len, 0);
	expect_entry(device[2], 0);
	close_pipeline();
}

/* Holding `copy_lock` stands for another thread that is in the middle of a copy. */
static void a_host_entry_overtakes_while_another_thread_copies(struct rig *rig)
{
	char *host = rig_host(rig, LEN);
	char *device;

	open_pipeline(false);
	device = post_receive(rig, 0);
	OK(post(HMEM_RECV, host, LEN, 0, FI_ADDR_UNSPEC));
	rig_fill(provider.calls[0].buf, LEN, 1);
	report(0, 0, LEN, FI_RECV, 0);
	report(1, 0, LEN, FI_RECV, 0);
	pthread_mutex_lock(&cq.copy_lock);
	expect_no_entry();
	expect_entry(host, 0);
	expect_no_entry();
	pthread_mutex_unlock(&cq.copy_lock);
	expect_entry(device, 0);
	rig_expect(device, LEN, 1);
	close_pipeline();
}

static void an_unsignalled_receive_is_copied_and_hidden(struct rig *rig)
{
	char *device;

	open_pipeline(true);
	device = post_receive(rig, 0);
	assert_true(provider.calls[0].flags & FI_COMPLETION);
	rig_fill(provider.calls[0].buf, LEN, 1);
	report(0, 0, LEN, FI_RECV, 0);
	expect_no_entry();
	rig_expect(device, LEN, 1);
	assert_false(holds_a_record());
	close_pipeline();
}

static void a_receive_that_outlives_its_endpoint_fails(struct rig *rig)
{
	char *device;

	open_pipeline(false);
	device = post_receive(rig, 0);
	report(0, 0, LEN, FI_RECV, 0);
	close_endpoint();
	expect_entry(device, FI_EIO);
	rig_expect_blank(device, LEN);
	close_pipeline();
}

static void a_short_refused_send_goes_back_to_the_application(struct rig *rig)
{
	open_pipeline(false);
	provider.answer = -FI_EAGAIN;
	assert_int_equal(post(HMEM_SEND, rig_device(rig, LEN), LEN, 0, 1), -FI_EAGAIN);
	assert_false(holds_a_record());
	close_pipeline();
}

/* Leaves a send to peer 1 in the transmit queue, and the provider still refusing. */
static char *queue_a_send(struct rig *rig)
{
	char *device = rig_device(rig, QUEUED_LEN);

	open_pipeline(false);
	rig_fill(device, QUEUED_LEN, 1);
	provider.answer = -FI_EAGAIN;
	OK(post(HMEM_SEND, device, QUEUED_LEN, 0, 1));
	return device;
}

static void a_queued_send_is_retried_with_no_second_copy(struct rig *rig)
{
	const char *device = queue_a_send(rig);
	const uint64_t copied = sim()->copied_bytes;

	expect_no_entry();
	provider.answer = 0;
	expect_no_entry();
	assert_int_equal(provider.call_count, 1);
	assert_int_equal(sim()->copied_bytes, copied);
	rig_expect(provider.calls[0].buf, QUEUED_LEN, 1);
	report(0, 0, 0, FI_SEND, 0);
	expect_entry(device, 0);
	assert_false(holds_a_record());
	close_pipeline();
}

static void a_queued_send_holds_up_only_its_own_peer(struct rig *rig)
{
	char *host = rig_host(rig, 2);

	queue_a_send(rig);
	provider.answer = 0;
	OK(post(HMEM_SEND, host, 1, 0, 2));
	OK(post(HMEM_SEND, host + 1, 1, 0, 1));
	assert_int_equal(provider.call_count, 3);
	assert_ptr_equal(provider.calls[0].buf, host);
	rig_expect(provider.calls[1].buf, QUEUED_LEN, 1);
	assert_ptr_equal(provider.calls[2].buf, host + 1);
	assert_false(hmem_has_slow_path(&ep));
	close_pipeline();
}

static void a_queued_send_that_fails_gives_an_error_entry(struct rig *rig)
{
	const char *device = queue_a_send(rig);

	provider.answer = -FI_EHOSTUNREACH;
	assert_int_equal(expect_entry(device, FI_EHOSTUNREACH).flags, FI_MSG | FI_SEND);
	assert_false(holds_a_record());
	close_pipeline();
}

static void a_queued_send_ends_with_its_address(struct rig *rig)
{
	const char *device = queue_a_send(rig);

	provider.answer = 0;
	hmem_tx_queue_forget(&ep.core->domain->tx_queue, ep.core->av, 1);
	expect_entry(device, FI_ECANCELED);
	assert_int_equal(provider.call_count, 0);
	close_pipeline();
}

static void a_queued_send_goes_with_its_endpoint(struct rig *rig)
{
	queue_a_send(rig);
	close_endpoint();
	provider.answer = 0;
	expect_no_entry();
	assert_int_equal(provider.call_count, 0);
	close_pipeline();
}

static void tcp_refuses_a_multi_receive_that_it_would_not_report(struct rig *rig)
{
	const struct iovec iov = { rig_device(rig, 16 * LEN), 16 * LEN };
	const struct fi_msg msg = { &iov, NULL, 1, FI_ADDR_UNSPEC, rig, 0 };

	rig_open(rig, &(struct rig_options){ .caps = FI_MULTI_RECV, .selective = true });
	assert_int_equal(fi_recvmsg(rig->a.ep, &msg, FI_MULTI_RECV), -FI_EOPNOTSUPP);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(a_released_buffer_waits_for_an_earlier_message, ON_NIC_STAGED),
		RIG_TEST(a_buffer_with_a_gap_stays_until_the_endpoint_closes, ON_NIC_STAGED),
		RIG_TEST(a_lost_sender_does_not_end_a_multi_receive, ON_NIC_STAGED),
		RIG_TEST(a_message_from_an_unknown_sender_arrives, ON_NIC_STAGED),
		RIG_TEST(an_empty_truncation_copies_no_old_bytes, ON_NIC_STAGED),
		RIG_TEST(a_truncation_with_no_length_still_brings_its_data, ON_NIC_STAGED),
		RIG_TEST(a_failed_copy_spoils_only_its_own_entry, ON_NIC_STAGED),
		RIG_TEST(a_host_entry_overtakes_while_another_thread_copies, ON_NIC_STAGED),
		RIG_TEST(an_unsignalled_receive_is_copied_and_hidden, ON_NIC_STAGED),
		RIG_TEST(a_receive_that_outlives_its_endpoint_fails, ON_NIC_STAGED),
		RIG_TEST(a_short_refused_send_goes_back_to_the_application, ON_NIC_STAGED),
		RIG_TEST(a_queued_send_is_retried_with_no_second_copy, ON_NIC_STAGED),
		RIG_TEST(a_queued_send_holds_up_only_its_own_peer, ON_NIC_STAGED),
		RIG_TEST(a_queued_send_that_fails_gives_an_error_entry, ON_NIC_STAGED),
		RIG_TEST(a_queued_send_ends_with_its_address, ON_NIC_STAGED),
		RIG_TEST(a_queued_send_goes_with_its_endpoint, ON_NIC_STAGED),
		RIG_TEST(tcp_refuses_a_multi_receive_that_it_would_not_report, ON_TCP),
	};

	/* The plugin's code brings its own fi_version(), which the rig calls too. */
	if (hmem_library_bind((const void *)fi_getinfo))
		return 1;
	return rig_main(tests, HMEM_COUNT(tests));
}
