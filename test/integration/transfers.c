/* SPDX-License-Identifier: BSD-2-Clause */
/* Whole messages of every size, and what moving them costs in registrations and pinned memory. */
#include "rig.h"

#define LARGEST (64 * HMEM_MIB)

static const size_t sizes[] = {
	0, 1, 7, 64, 255, 256, 4095, 4097, 16 * HMEM_KIB + 1, 256 * HMEM_KIB, HMEM_MIB + 3, LARGEST
};

/* psm3 can stay in a call that moves 1 MiB or more until another thread drives the peer. */
static size_t longest(struct rig *rig, size_t len)
{
	return rig_longest(rig, rig->target == ON_PSM3 ? hmem_min(len, 256 * HMEM_KIB) : len);
}

static void sweep_sizes(struct rig *rig, char *(*source)(struct rig *, size_t),
			char *(*sink)(struct rig *, size_t))
{
	char *from = source(rig, longest(rig, LARGEST));
	char *to = sink(rig, longest(rig, LARGEST) + 64);

	for (size_t i = 0; i < HMEM_COUNT(sizes); i++) {
		const size_t len = longest(rig, sizes[i]);

		rig_transfer(rig, from, to, len);
		rig_expect_blank(to + len, 64);
	}
}

static void moves_0_bytes_to_64_mib(struct rig *rig)
{
	struct fi_hook_hmem_stats stats;

	rig_open(rig, NULL);
	sweep_sizes(rig, rig_device, rig_device);
	stats = rig_stats(&rig->a);
	/* The empty message counts only where the provider needs a descriptor even for that. */
	assert_in_range((rig->direct ? stats.direct : stats.staged).operations,
			HMEM_COUNT(sizes) - 1, HMEM_COUNT(sizes) - !(rig->target & ON_VERBS));
	assert_int_equal((rig->direct ? stats.staged : stats.direct).operations,
			 stats.fallbacks[FI_HOOK_HMEM_EMPTY]);
}

static void sends_to_an_unhooked_peer(struct rig *rig)
{
	rig_open(rig, &(struct rig_options){ .unhooked = { false, true } });
	sweep_sizes(rig, rig_device, rig_host);
}

static void receives_from_an_unhooked_peer(struct rig *rig)
{
	rig_open(rig, &(struct rig_options){ .unhooked = { true, false } });
	sweep_sizes(rig, rig_host, rig_device);
}

static void reads_and_writes_every_size(struct rig *rig)
{
	struct fi_context2 context;
	struct fi_rma_iov remote;
	size_t largest;
	char *source;
	char *back;

	rig_open(rig,
		 &(struct rig_options){ .caps = FI_RMA, .op_flags[TX] = FI_DELIVERY_COMPLETE });
	largest = longest(rig, LARGEST);
	source = rig_device(rig, largest);
	back = rig_device(rig, largest + 64);
	remote = rig_expose(rig, &rig->b, rig_host(rig, largest), largest);
	for (unsigned i = 1; i < HMEM_COUNT(sizes); i++) {
		const size_t len = hmem_min(sizes[i], largest);

		rig_fill(source, len, i);
		POST(rig, fi_write(rig->a.ep, source, len, NULL, rig->a.peer, remote.addr,
				   remote.key, &context));
		rig_done(rig, rig->a.cq[TX], &context);
		POST(rig, fi_read(rig->a.ep, back, len, NULL, rig->a.peer, remote.addr, remote.key,
				  &context));
		rig_done(rig, rig->a.cq[TX], &context);
		rig_expect(back, len, i);
		rig_expect_blank(back + len, 64);
	}
}

static void registers_once_for_1000_sends(struct rig *rig)
{
	char *from = rig_device(rig, HMEM_MIB);
	char *to = rig_host(rig, 512);
	const uint64_t registered = nic->device_registrations;
	struct fi_hook_hmem_stats stats;

	rig_open(rig, NULL);
	rig_skip_if(!rig->direct, "this libfabric has no direct path");
	for (size_t i = 0; i < 1000; i++)
		rig_transfer(rig, from + i * 1000, to, 512);
	stats = rig_stats(&rig->a);
	assert_int_equal(stats.registrations, 1);
	assert_int_equal(stats.cache_misses, 1);
	if (rig->target & ON_NIC)
		assert_int_equal(nic->device_registrations - registered, 1);
}

static void registers_whole_allocations_for_local_access(struct rig *rig)
{
	static const int ifaces[] = { FI_HMEM_CUDA, FI_HMEM_ROCR, FI_HMEM_ZE };
	const struct simnic_registration *seen = &nic->last_registration;
	const int device = hmem_gpu_count(gpu) - 1;
	char *from;

	OK(hmem_gpu_use(gpu, device));
	from = rig_device(rig, 100000);
	OK(hmem_gpu_use(gpu, 0));
	rig_open(rig, NULL);
	rig_transfer(rig, from + 5000, rig_host(rig, 8), 8);
	assert_ptr_equal(seen->addr, from);
	assert_int_equal(seen->len, 100000);
	assert_int_equal(seen->access, FI_SEND | FI_RECV);
	assert_int_equal(seen->iface, ifaces[hmem_gpu_runtime(gpu)]);
	assert_int_equal(seen->device, device);
	assert_int_equal(seen->flags, 0);
}

static void pins_and_registers_bounce_buffers_once(struct rig *rig)
{
	char *from = rig_device(rig, 100000);
	char *to = rig_device(rig, 100000);
	uint64_t registrations;
	uint64_t pageable;
	uint64_t streams;
	uint64_t pins;

	rig_open(rig, NULL);
	rig_transfer(rig, from, to, 100000);
	registrations = nic->host_registrations;
	pins = sim()->calls[SIMGPU_PIN];
	streams = sim()->calls[SIMGPU_STREAM];
	pageable = sim()->pageable_copies;
	assert_true(sim()->pinned_host_bytes >= 200000);
	for (int i = 0; i < 50; i++) {
		struct fi_context2 contexts[2];

		OK(fi_recv(rig->b.ep, to, 100000, NULL, FI_ADDR_UNSPEC, &contexts[RX]));
		OK(fi_send(rig->a.ep, from, 100000, NULL, rig->a.peer, &contexts[TX]));
		rig_done(rig, rig->b.cq[RX], &contexts[RX]);
		rig_done(rig, rig->a.cq[TX], &contexts[TX]);
	}
	assert_int_equal(nic->host_registrations, registrations);
	assert_int_equal(sim()->calls[SIMGPU_PIN], pins);
	assert_int_equal(sim()->calls[SIMGPU_STREAM], streams);
	assert_int_equal(sim()->pageable_copies, pageable);
}

static void copies_back_only_what_arrived(struct rig *rig)
{
	char *from = rig_device(rig, 4096);
	char *to = rig_device(rig, 4096);
	struct fi_context2 contexts[2];

	rig_open(rig, &(struct rig_options){ .format = FI_CQ_FORMAT_CONTEXT });
	/* Leaves old bytes in the bounce buffer. */
	rig_transfer(rig, from, rig_device(rig, 4096), 4096);
	rig_fill(from, 100, 1);
	POST(rig, fi_recv(rig->b.ep, to, 4096, NULL, FI_ADDR_UNSPEC, &contexts[RX]));
	POST(rig, fi_send(rig->a.ep, from, 100, NULL, rig->a.peer, &contexts[TX]));
	rig_done(rig, rig->b.cq[RX], &contexts[RX]);
	rig_expect(to, 100, 1);
	rig_expect_blank(to + 100, 4096 - 100);
	rig_done(rig, rig->a.cq[TX], &contexts[TX]);
}

static void works_past_the_bounce_limit(struct rig *rig)
{
	enum {
		MESSAGES = 32,
		LEN = 8192
	};
	struct fi_context2 receives[2][MESSAGES];
	struct fi_context2 sends[2][MESSAGES];
	char *in[2] = { rig_device(rig, MESSAGES * LEN), rig_device(rig, MESSAGES * LEN) };
	char *out = rig_device(rig, MESSAGES * LEN);
	struct node *nodes = &rig->a;

	/* With no hook and host memory too, shm 2.6 crashes on this exchange within one process. */
	if (rig->target == ON_SHM && fi_version() >= FI_VERSION(2, 6))
		skip();
	rig_set("MODE", "stage");
	rig_set("BOUNCE_MAX_SIZE", "16K");
	rig_open(rig, &(struct rig_options){ .caps = FI_TAGGED });
	rig_fill(out, MESSAGES * LEN, 1);
	for (size_t i = 0; i < 2 * MESSAGES; i++)
		POST(rig, fi_trecv(nodes[i % 2].ep, in[i % 2] + i / 2 * LEN, LEN, NULL,
				   FI_ADDR_UNSPEC, i / 2, 0, &receives[i % 2][i / 2]));
	for (size_t i = 2 * MESSAGES; i-- > 0;)
		POST(rig, fi_tsend(nodes[i % 2].ep, out + i / 2 * LEN, LEN, NULL, nodes[i % 2].peer,
				   i / 2, &sends[i % 2][i / 2]));
	for (size_t i = 0; i < 4 * MESSAGES; i++)
		assert_int_equal(rig_wait(rig, nodes[i % 2].cq[i / 2 % 2]).err, 0);
	for (size_t n = 0; n < 2; n++) {
		rig_expect(in[n], MESSAGES * LEN, 1);
		assert_int_equal(rig_stats(&nodes[n]).pinned_peak, 2 * LEN);
		assert_true(rig_stats(&nodes[n]).bounce_overflows >= 2 * MESSAGES - 2);
	}
}

static void keeps_the_order_of_host_and_device_sends(struct rig *rig)
{
	enum {
		MESSAGES = 20,
		LEN = 3000
	};
	struct fi_context2 contexts[2][MESSAGES];
	char *to = rig_device(rig, MESSAGES * LEN);

	rig_open(rig, NULL);
	for (size_t i = 0; i < MESSAGES; i++)
		POST(rig,
		     fi_recv(rig->b.ep, to + i * LEN, LEN, NULL, FI_ADDR_UNSPEC, &contexts[RX][i]));
	for (unsigned i = 0; i < MESSAGES; i++) {
		char *from = (i % 3 ? rig_device : rig_host)(rig, LEN);

		rig_fill(from, LEN, i);
		POST(rig, fi_send(rig->a.ep, from, LEN, rig_desc(rig, &rig->a, from), rig->a.peer,
				  &contexts[TX][i]));
	}
	for (size_t i = 0; i < MESSAGES; i++) {
		assert_int_equal(rig_wait(rig, rig->b.cq[RX]).err, 0);
		assert_int_equal(rig_wait(rig, rig->a.cq[TX]).err, 0);
	}
	for (unsigned i = 0; i < MESSAGES; i++)
		rig_expect(to + (size_t)i * LEN, LEN, i);
}

static void fail_next_copy(void)
{
	sim()->fail_kinds = 1 << SIMGPU_COPY;
	sim()->fail_countdown = 1;
}

static void reports_failed_copies(struct rig *rig)
{
	char *device = rig_device(rig, 64);
	char *host = rig_host(rig, 64);
	struct fi_context2 contexts[2];
	struct fi_cq_err_entry entry;

	rig_set("MODE", "stage");
	rig_open(rig, NULL);
	rig_transfer(rig, host, rig_host(rig, 64), 64);
	fail_next_copy();
	assert_int_equal(fi_send(rig->a.ep, device, 64, NULL, rig->a.peer, &contexts[TX]), -FI_EIO);

	POST(rig, fi_recv(rig->b.ep, device, 64, NULL, FI_ADDR_UNSPEC, &contexts[RX]));
	fail_next_copy();
	POST(rig, fi_send(rig->a.ep, host, 64, rig_desc(rig, &rig->a, host), rig->a.peer,
			  &contexts[TX]));
	entry = rig_wait(rig, rig->b.cq[RX]);
	assert_int_equal(entry.err, FI_EIO);
	assert_ptr_equal(entry.op_context, &contexts[RX]);
	rig_done(rig, rig->a.cq[TX], &contexts[TX]);
	assert_int_equal(rig_stats(&rig->a).in_flight + rig_stats(&rig->b).in_flight, 0);
	rig_transfer(rig, device, rig_device(rig, 64), 64);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(moves_0_bytes_to_64_mib, ON_BOTH_PATHS | ON_REAL),
		RIG_TEST(moves_0_bytes_to_64_mib, ON_RXM, WITH_HIP6 | WITH_ZE),
		RIG_TEST(sends_to_an_unhooked_peer, ON_REAL),
		RIG_TEST(receives_from_an_unhooked_peer, ON_REAL),
		RIG_TEST(reads_and_writes_every_size, ON_STRICT_STAGED | ON_REAL),
		RIG_TEST(registers_once_for_1000_sends, ON_DIRECT, WITH_ANY),
		RIG_TEST(registers_once_for_1000_sends, ON_SHM | ON_BEDS),
		RIG_TEST(registers_whole_allocations_for_local_access, ON_NIC_DIRECT, WITH_ANY),
		RIG_TEST(pins_and_registers_bounce_buffers_once, ON_STRICT_STAGED, WITH_ANY),
		RIG_TEST(copies_back_only_what_arrived, ON_ALL),
		RIG_TEST(works_past_the_bounce_limit, ON_ALL),
		RIG_TEST(keeps_the_order_of_host_and_device_sends, ON_ALL),
		RIG_TEST(reports_failed_copies, ON_ALL),
		RIG_TEST(reports_failed_copies, ON_NIC_STAGED, WITH_HIP | WITH_ZE),
	};

	return rig_main(tests, HMEM_COUNT(tests));
}
