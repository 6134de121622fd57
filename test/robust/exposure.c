/* SPDX-License-Identifier: BSD-2-Clause */
/* Peers cannot reach what the hook registers, and old bytes in a bounce buffer reach nobody. */
#include <string.h>

#include "scene.h"

enum {
	LEN = 4000, /* shm 1.17 hangs when it truncates more than it can inject */
	SECRET = 0x5a,
	PAYLOAD = 0x11
};

static char *filled(char *buf, size_t len, int byte)
{
	char bytes[LEN];

	rig_write(buf, memset(bytes, byte, len), len);
	return buf;
}

/* Leaves the secret in several of each node's bounce buffers. */
static void open_with_secrets(struct rig *rig, uint64_t caps)
{
	char *secret = filled(rig_device(rig, LEN), LEN, SECRET);
	char *to = rig_device(rig, LEN);
	struct fi_context2 contexts[2][4];

	rig_set("MODE", "stage");
	rig_open(rig, &(struct rig_options){ .caps = caps });
	for (size_t len = LEN; len > 100; len /= 2) {
		for (size_t i = 0; i < 4; i++) {
			POST(rig,
			     fi_recv(rig->b.ep, to, len, NULL, FI_ADDR_UNSPEC, &contexts[RX][i]));
			POST(rig,
			     fi_send(rig->a.ep, secret, len, NULL, rig->a.peer, &contexts[TX][i]));
		}
		for (size_t i = 0; i < 4; i++) {
			OK(rig_wait(rig, rig->b.cq[RX]).err);
			OK(rig_wait(rig, rig->a.cq[TX]).err);
		}
	}
}

static void expect_no_secret(const char *buf, size_t len)
{
	unsigned char bytes[LEN];

	rig_read(bytes, buf, len);
	for (size_t i = 0; i < len; i++)
		if (bytes[i] != RIG_BLANK)
			assert_int_equal(bytes[i], PAYLOAD);
}

/* Returns the receive's error. */
static int deliver(struct rig *rig, size_t sent, const struct iovec *iov, size_t count)
{
	char *from = filled(rig_device(rig, sent), sent, PAYLOAD);
	struct fi_context2 contexts[2];
	struct fi_cq_err_entry entry;

	POST(rig, fi_recvv(rig->b.ep, iov, NULL, count, FI_ADDR_UNSPEC, &contexts[RX]));
	POST(rig, fi_send(rig->a.ep, from, sent, NULL, rig->a.peer, &contexts[TX]));
	entry = rig_wait(rig, rig->b.cq[RX]);
	assert_ptr_equal(entry.op_context, &contexts[RX]);
	rig_wait(rig, rig->a.cq[TX]);
	return entry.err;
}

static void a_short_message_brings_no_old_bytes(struct rig *rig)
{
	static const size_t lens[] = { 0, 1, LEN / 2, LEN / 2 + 1, LEN - 1 };

	rig_skip_if(rig->target == ON_PSM3, "psm3 receives into one segment only");
	open_with_secrets(rig, 0);
	for (size_t i = 0; i < HMEM_COUNT(lens); i++) {
		char *to = rig_device(rig, LEN);
		const struct iovec iov[] = { { to, LEN / 2 }, { to + LEN / 2, LEN / 2 } };

		OK(deliver(rig, lens[i], iov, 2));
		expect_no_secret(to, lens[i]);
		rig_expect_blank(to + lens[i], LEN - lens[i]);
	}
}

static void a_truncated_message_brings_no_old_bytes(struct rig *rig)
{
	char *to = rig_device(rig, LEN);

	open_with_secrets(rig, 0);
	assert_int_equal(deliver(rig, LEN, &(struct iovec){ to, LEN / 2 }, 1), FI_ETRUNC);
	expect_no_secret(to, LEN / 2);
	rig_expect_blank(to + LEN / 2, LEN / 2);
}

static void a_cancelled_receive_brings_no_old_bytes(struct rig *rig)
{
	char *to = rig_device(rig, LEN);
	struct fi_context2 context;

	open_with_secrets(rig, 0);
	POST(rig, fi_recv(rig->b.ep, to, LEN, NULL, FI_ADDR_UNSPEC, &context));
	assert_true(fi_cancel(&rig->b.ep->fid, &context) >= 0);
	assert_int_equal(rig_wait(rig, rig->b.cq[RX]).err, FI_ECANCELED);
	rig_expect_blank(to, LEN);

	POST(rig, fi_recv(rig->b.ep, to, LEN, NULL, FI_ADDR_UNSPEC, &context));
	rig_close(rig);
	rig_expect_blank(to, LEN);
}

static void a_failed_read_brings_no_old_bytes(struct rig *rig)
{
	char *to = rig_device(rig, LEN);
	struct fi_context2 context;
	struct fi_rma_iov remote;

	open_with_secrets(rig, FI_RMA);
	remote = rig_expose(rig, &rig->b, rig_host(rig, LEN), LEN);
	nic->fail_kinds = 1 << SIMNIC_TRANSFER;
	nic->fail_countdown = 1;
	POST(rig,
	     fi_read(rig->a.ep, to, LEN, NULL, rig->a.peer, remote.addr, remote.key, &context));
	assert_int_equal(rig_wait(rig, rig->a.cq[TX]).err, FI_EIO);
	rig_expect_blank(to, LEN);
}

static void a_failed_copy_sends_no_old_bytes(struct rig *rig)
{
	char *from = filled(rig_device(rig, LEN), LEN, PAYLOAD);
	const struct iovec iov[] = { { from, LEN / 2 }, { from + LEN / 2, LEN / 2 } };
	static struct fi_context2 contexts[2];
	char *to = rig_device(rig, LEN);

	open_with_secrets(rig, 0);
	POST(rig, fi_recv(rig->b.ep, to, LEN, NULL, FI_ADDR_UNSPEC, &contexts[RX]));
	for (enum simgpu_call call = SIMGPU_COPY; call <= SIMGPU_WAIT; call++) {
		sim()->fail_kinds = 1 << call;
		sim()->fail_always = true; /* The copies of a batch that fails are tried again. */
		sim()->fail_countdown = 1;
		assert_int_equal(fi_sendv(rig->a.ep, iov, NULL, 2, rig->a.peer, &contexts[TX]),
				 -FI_EIO);
	}
	sim()->fail_kinds = 0;
	rig_expect_quiet(rig, rig->b.cq[RX]);
	rig_expect_blank(to, LEN);
}

/* The NIC shows the test the key that a peer would have to guess. */
static void a_peer_cannot_use_the_hooks_registrations(struct rig *rig)
{
	const uint64_t remote_registrations = nic->remote_registrations;
	char *to = rig_host(rig, LEN);
	struct fi_context2 context;
	uint64_t key;

	nic->switches.mr_mode = FI_MR_LOCAL;
	rig_open(rig, &(struct rig_options){ .caps = FI_RMA });
	rig_desc(rig, &rig->b, to);
	scene_send(rig, filled(rig_device(rig, LEN), LEN, SECRET), to, LEN);
	key = nic->last_registration.key;
	assert_int_equal(nic->remote_registrations, remote_registrations);

	POST(rig, fi_read(rig->b.ep, filled(to, LEN, RIG_BLANK), LEN, rig_desc(rig, &rig->b, to),
			  rig->b.peer, 0, key, &context));
	assert_int_not_equal(rig_wait(rig, rig->b.cq[TX]).err, 0);
	rig_expect_blank(to, LEN);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(a_short_message_brings_no_old_bytes, ON_ALL),
		RIG_TEST(a_truncated_message_brings_no_old_bytes, ON_ALL),
		RIG_TEST(a_cancelled_receive_brings_no_old_bytes, ON_ALL),
		RIG_TEST(a_failed_read_brings_no_old_bytes, ON_NIC),
		RIG_TEST(a_failed_copy_sends_no_old_bytes, ON_NIC_STAGED, WITH_ANY),
		RIG_TEST(a_peer_cannot_use_the_hooks_registrations, ON_BOTH_PATHS, WITH_ANY),
	};

	return scene_main(tests, HMEM_COUNT(tests));
}
