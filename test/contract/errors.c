/* SPDX-License-Identifier: BSD-2-Clause */
/* Error entries: their contents, their order and their size in each API version. */
#include "contract.h"

static void reports_a_failed_send_in_order(struct rig *rig)
{
	const struct op *recvs[2];
	const struct op *sends[3];

	OPEN(rig, 0);
	recvs[0] = post_recv(rig, DEVICE, LEN, 0);
	recvs[1] = post_recv(rig, DEVICE, LEN, 0);
	fail_next_transfer(FI_EHOSTUNREACH);
	nic->fail_countdown = 2;
	for (size_t i = 0; i < HMEM_COUNT(sends); i++)
		sends[i] = post_send(rig, DEVICE, LEN, 0);
	expect_delivery(rig, recvs[0], sends[0]);
	assert_true(expect_error(rig, rig->a.cq[TX], sends[1], FI_EHOSTUNREACH).flags & FI_SEND);
	expect_delivery(rig, recvs[1], sends[2]);
}

static void a_failed_read_leaves_its_buffer_alone(struct rig *rig)
{
	struct op *read;

	OPEN(rig, .caps = FI_RMA);
	exchange(rig, DEVICE);
	read = op_new(rig, &rig->a, DEVICE, LEN);
	read->args.remote = rig_expose(rig, &rig->b, rig_host(rig, LEN), LEN);
	/* Between peers the first access asks about the key, which must not be what fails. */
	rig_done(rig, rig->a.cq[TX], op_post(rig, rig->a.ep, read, CALL_READ, 0));
	fail_next_transfer(FI_EACCES);
	op_post(rig, rig->a.ep, read, CALL_READ, 0);
	expect_error(rig, rig->a.cq[TX], read, FI_EACCES);
	rig_expect_blank(read->buf, LEN);
}

/* A counter read makes the hook take the error, and hold it. */
static union hmem_cq_err_entry fail_a_send(struct rig *rig, enum memory memory, bool held,
					   void *err_data, size_t size)
{
	union hmem_cq_err_entry error = { .entry = { .err_data = err_data,
						     .err_data_size = size } };
	const uint64_t errors = fi_cntr_readerr(rig->a.cntr[TX]);
	struct fi_cq_tagged_entry entry;
	int64_t deadline = 0;
	const struct op *send;

	fail_next_transfer(FI_EIO);
	send = post_send(rig, memory, LEN, 0);
	while (held && fi_cntr_readerr(rig->a.cntr[TX]) == errors)
		assert_true(rig_retry(rig, &deadline));
	assert_int_equal(RETRY(rig, fi_cq_read(rig->a.cq[TX], &entry, 1)), -FI_EAVAIL);
	assert_int_equal(fi_cq_readerr(rig->a.cq[TX], &error.entry, 0), 1);
	assert_ptr_equal(error.entry.op_context, send);
	return error;
}

static const char detail[] = "the cable is loose";
static struct fi_ops_cq *nic_cq_ops;

/* Adds provider data to the NIC's errors as fi_cq(3) says, in a buffer that it then reuses. */
static ssize_t readerr_with_detail(struct fid_cq *cq, struct fi_cq_err_entry *error, uint64_t flags)
{
	static char own[sizeof(detail)];
	char *to = error->err_data_size ? error->err_data : own;
	const size_t size = to == own ? sizeof(own) : hmem_min(error->err_data_size, sizeof(own));
	const ssize_t ret = nic_cq_ops->readerr(cq, error, flags);

	memset(own, 0, sizeof(own));
	if (ret > 0) {
		error->err_data = memcpy(to, detail, size);
		error->err_data_size = size;
	}
	return ret;
}

static void passes_on_err_data(struct rig *rig)
{
	static struct fi_ops_cq ops;
	struct fid_cq *inner;

	OPEN(rig, .counters = true);
	inner = (struct fid_cq *)rig->a.hook->unwrap(&rig->a.cq[TX]->fid);
	nic_cq_ops = inner->ops;
	ops = *nic_cq_ops;
	ops.readerr = readerr_with_detail;
	inner->ops = &ops;
	for (int i = 0; i < 4; i++) {
		const enum memory memory = i % 3 ? DEVICE : HOST;
		char *own = rig_host(rig, sizeof(detail));
		struct fi_cq_err_entry error = fail_a_send(rig, memory, i / 2, NULL, 0).entry;

		assert_int_equal(error.prov_errno, FI_EIO);
		assert_string_equal(error.err_data, detail);
		assert_string_equal(
			fi_cq_strerror(rig->a.cq[TX], error.prov_errno, error.err_data, NULL, 0),
			fi_strerror(FI_EIO));

		error = fail_a_send(rig, memory, i / 2, own, 2).entry;
		assert_ptr_equal(error.err_data, own);
		assert_int_equal(error.err_data_size, 2);
		assert_memory_equal(own, detail, 2);
		rig_expect_blank(own + 2, sizeof(detail) - 2);
	}
}

static void readerr_finds_nothing_in_a_healthy_cq(struct rig *rig)
{
	union hmem_cq_err_entry error = { .tail.src_addr = 0 };
	const struct op *recv;
	const struct op *send;

	OPEN(rig, .counters = true);
	recv = post_recv(rig, DEVICE, LEN, 0);
	send = post_send(rig, DEVICE, LEN, 0);
	rig_wait_count(rig, rig->b.cntr[RX], 1);
	assert_int_equal(fi_cq_readerr(rig->b.cq[RX], &error.entry, 0), -FI_EAGAIN);
	expect_delivery(rig, recv, send);
}

static struct fi_cq_err_entry truncate_into(struct rig *rig, const struct op *recv,
					    const struct op **send)
{
	struct fi_cq_err_entry entry;

	*send = post_send(rig, DEVICE, 3 * LEN, FI_COMPLETION);
	entry = expect_error(rig, rig->b.cq[RX], recv, FI_ETRUNC);
	rig_expect_blank(recv->buf + LEN, GUARD);
	assert_ptr_equal(rig_wait(rig, rig->a.cq[TX]).op_context, *send);
	return entry;
}

/* Providers disagree about lengths and about what is delivered, so host memory is the yardstick. */
static void require_truncation(const struct rig *rig)
{
	rig_skip_if(rig->target == ON_VERBS_MSG, "on verbs a long message ends the connection");
}

static void truncates_as_on_host_memory(struct rig *rig)
{
	struct fi_cq_err_entry entries[2];
	bool delivered = false;

	require_truncation(rig);
	rig_skip_if(
		rig->target == ON_EFA && rig->direct,
		"efa delivers part of a truncated message to host memory, and none to a device");
	for (enum memory memory = HOST; memory <= DEVICE; memory++) {
		const struct op *recv;
		const struct op *send;

		OPEN(rig, 0);
		exchange(rig, memory);
		recv = post_recv(rig, memory, LEN, 0);
		entries[memory] = truncate_into(rig, recv, &send);
		if (memory == HOST)
			delivered = memcmp(recv->buf, rig_host(rig, LEN), LEN) != 0;
		if (delivered)
			rig_expect(recv->buf, LEN, send->seed);
		else
			rig_expect_blank(recv->buf, LEN);
		assert_true(!entries[memory].buf || entries[memory].buf == recv->buf);
		rig_close(rig);
	}
	assert_int_equal(entries[DEVICE].len, entries[HOST].len);
	assert_int_equal(entries[DEVICE].olen, entries[HOST].olen);
	assert_int_equal(entries[DEVICE].flags, entries[HOST].flags);
}

static void reports_the_truncation_of_an_unsignalled_receive(struct rig *rig)
{
	const struct op *send;

	require_truncation(rig);
	OPEN(rig, .selective = true);
	assert_true(truncate_into(rig, post_recv(rig, DEVICE, LEN, 0), &send).flags & FI_RECV);
}

/* Not through fi_cq_readerr(), which in newer headers writes the newest fields itself. */
static void expect_error_of_size(struct rig *rig, size_t size, bool held)
{
	struct fi_cq_err_entry *error = memset(rig_host(rig, size + GUARD), 0, size);
	const struct op *recv = post_recv(rig, DEVICE, LEN, 0);
	struct fid_cq *cq = rig->b.cq[RX];
	struct fi_cq_tagged_entry entry;

	OK(fi_cancel(&rig->b.ep->fid, recv->args.context));
	if (held)
		OK(fi_cntr_set(rig->b.cntr[RX], 0));
	assert_int_equal(RETRY(rig, fi_cq_read(cq, &entry, 1)), -FI_EAVAIL);
	assert_int_equal(cq->ops->readerr(cq, error, 0), 1);
	assert_ptr_equal(error->op_context, recv);
	assert_int_equal(error->err, FI_ECANCELED);
	rig_expect_blank((char *)error + size, GUARD);
}

static void check_api_version(struct rig *rig, uint32_t version)
{
	const size_t size = version < FI_VERSION(1, 20) ? 80 : 88;

	OPEN(rig, .api_version = version, .counters = true);
	assert_int_equal(rig->a.fabric->api_version, version);
	exchange(rig, DEVICE);
	expect_error_of_size(rig, size, false);
	expect_error_of_size(rig, size, true);
	rig_close(rig);
}

static void serves_every_api_version(struct rig *rig)
{
	static const uint32_t versions[] = { FI_VERSION(1, 5), FI_VERSION(1, 9), FI_VERSION(1, 19),
					     FI_VERSION(1, 20), FI_VERSION(2, 0) };

	for (size_t i = 0; i < HMEM_COUNT(versions) && versions[i] < fi_version(); i++)
		check_api_version(rig, versions[i]);
	check_api_version(rig, fi_version());
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(reports_a_failed_send_in_order, ON_NIC),
		RIG_TEST(a_failed_read_leaves_its_buffer_alone, ON_NIC),
		RIG_TEST(passes_on_err_data, ON_BOTH_PATHS),
		RIG_TEST(readerr_finds_nothing_in_a_healthy_cq, ON_BOTH_PATHS | ON_SHM),
		RIG_TEST(truncates_as_on_host_memory, ON_ALL),
		RIG_TEST(reports_the_truncation_of_an_unsignalled_receive, ON_ALL),
		RIG_TEST(serves_every_api_version, ON_BOTH_PATHS | ON_SHM | ON_SOCKETS),
	};

	return rig_main(tests, HMEM_COUNT(tests));
}
