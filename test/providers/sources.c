/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Asked for the source of a message from a peer that it has not sent to, psm3 turns the entry into
 * an error. So the hook may ask for sources only on behalf of a program that wants them.
 */
#include "bed.h"

enum {
	LEN = 4096
};

static void one_way_receives_are_read_without_sources(struct rig *rig)
{
	uint64_t sent;

	rig_open(rig, &(struct rig_options){ .caps = FI_TAGGED | (rig->argument ? FI_SOURCE : 0) });
	sent = bed_transfer_sizes(rig, &rig->b);
	assert_int_equal(rig_stats(&rig->b).staged.operations, sent);
}

static void send_back(struct rig *rig)
{
	struct fi_context2 contexts[2];

	POST(rig, fi_recv(rig->a.ep, rig_host(rig, 1), 1, NULL, FI_ADDR_UNSPEC, &contexts[RX]));
	POST(rig, fi_send(rig->b.ep, rig_host(rig, 1), 1, NULL, rig->b.peer, &contexts[TX]));
	rig_done(rig, rig->a.cq[RX], &contexts[RX]);
	rig_done(rig, rig->b.cq[TX], &contexts[TX]);
}

/* Reading the counter makes the hook take the entry, and hold it for whichever read comes. */
static void a_held_entry_keeps_its_source(struct rig *rig)
{
	char *from = rig_device(rig, LEN);
	char *to = rig_device(rig, LEN);
	struct fi_context2 contexts[2];
	struct fi_cq_tagged_entry entry;
	fi_addr_t source;

	rig_open(rig, &(struct rig_options){ .caps = FI_SOURCE, .counters = true });
	send_back(rig);
	rig_transfer(rig, from, to, LEN);
	rig_fill(from, LEN, 1);
	POST(rig, fi_recv(rig->b.ep, to, LEN, NULL, FI_ADDR_UNSPEC, &contexts[RX]));
	POST(rig, fi_send(rig->a.ep, from, LEN, NULL, rig->a.peer, &contexts[TX]));
	rig_wait_count(rig, rig->b.cntr[RX], 2);
	rig_expect(to, LEN, 1);
	assert_int_equal(RETRY(rig, fi_cq_readfrom(rig->b.cq[RX], &entry, 1, &source)), 1);
	assert_ptr_equal(entry.op_context, &contexts[RX]);
	assert_int_equal(source, rig->b.peer);
	rig_done(rig, rig->a.cq[TX], &contexts[TX]);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(one_way_receives_are_read_without_sources, ON_PSM3),
		{ "one_way_receives_are_read_without_sources+FI_SOURCE",
		  one_way_receives_are_read_without_sources, ON_PSM3, .argument = "FI_SOURCE" },
		RIG_TEST(a_held_entry_keeps_its_source, ON_PSM3),
	};

	return bed_main(tests, HMEM_COUNT(tests));
}
