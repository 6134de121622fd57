/* SPDX-License-Identifier: BSD-2-Clause */
/* The suffix on an endpoint's name, on providers where peers have no other way to find its hook. */
#include <sys/mman.h>
#include <unistd.h>

#include "peer/wire.h"
#include "peers.h"

enum {
	SUFFIX = sizeof(struct hmem_name_suffix),
	ROOM = 128
};

static size_t plain_len(const struct node *node)
{
	char name[ROOM];
	size_t len = sizeof(name);

	OK(fi_getname(rig_inner(node, node->ep), name, &len));
	return len;
}

static void expect_rendezvous(struct rig *rig, fi_addr_t address, bool expected)
{
	const uint64_t before = rig_stats(&rig->a).rendezvous.operations;

	rig->a.peer = address;
	expect_delivery(rig, trecv(rig, DEVICE, LONG, 0), tsend(rig, DEVICE, LONG, 0));
	assert_int_equal(rig_stats(&rig->a).rendezvous.operations - before, expected);
}

static void gives_the_suffix_only_where_there_is_room(struct rig *rig)
{
	char *name = rig_host(rig, ROOM);
	size_t plain;
	size_t len = 0;

	OPEN(rig, .caps = PEER_CAPS);
	plain = plain_len(&rig->b);
	assert_int_equal(fi_getname(&rig->b.ep->fid, name, &len), -FI_ETOOSMALL);
	assert_int_equal(len, plain + SUFFIX);
	len--;
	OK(fi_getname(&rig->b.ep->fid, name, &len));
	assert_int_equal(len, plain);
	rig_expect_blank(name + plain, ROOM - plain);
	len = plain + SUFFIX;
	OK(fi_getname(&rig->b.ep->fid, name, &len));
	assert_int_equal(len, plain + SUFFIX);
	rig_expect_blank(name + len, ROOM - len);
}

static void looks_up_what_was_inserted(struct rig *rig)
{
	char names[2][ROOM];
	size_t lens[2] = { ROOM, ROOM };

	OPEN(rig, .caps = PEER_CAPS);
	OK(fi_getname(&rig->b.ep->fid, names[0], &lens[0]));
	OK(fi_av_lookup(rig->a.av, rig->a.peer, names[1], &lens[1]));
	assert_int_equal(lens[1], lens[0]);
	assert_memory_equal(names[1], names[0], lens[0]);
	lens[1] = plain_len(&rig->b);
	OK(fi_av_lookup(rig->a.av, rig->a.peer, names[1], &lens[1]));
	assert_int_equal(lens[1], plain_len(&rig->b));
}

/* The array ends with a plain name at the end of a mapping, which must not be read past. */
static void inserts_an_array_of_both_kinds_of_name(struct rig *rig)
{
	const size_t page = (size_t)getpagesize();
	char *pages =
		mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	fi_addr_t addresses[2];
	size_t lens[2];
	char *names;

	OPEN(rig, .caps = PEER_CAPS);
	OK(mprotect(pages + page, page, PROT_NONE));
	OK(fi_av_remove(rig->a.av, &rig->a.peer, 1, 0));
	lens[1] = plain_len(&rig->a);
	lens[0] = lens[1] + SUFFIX;
	names = pages + page - lens[0] - lens[1];
	OK(fi_getname(&rig->b.ep->fid, names, &lens[0]));
	OK(fi_getname(&rig->a.ep->fid, names + lens[0], &lens[1]));
	assert_int_equal(fi_av_insert(rig->a.av, names, 2, addresses, 0, NULL), 2);
	expect_rendezvous(rig, addresses[0], true);
	lens[0] = ROOM;
	OK(fi_av_lookup(rig->a.av, addresses[1], pages, &lens[0]));
	assert_int_equal(lens[0], lens[1]);
	assert_memory_equal(pages, pages + page - lens[1], lens[1]);
	OK(munmap(pages, 2 * page));
}

static void stages_for_a_plain_name_or_another_version(struct rig *rig)
{
	OPEN(rig, .caps = PEER_CAPS);
	for (int is_long = 0; is_long < 2; is_long++) {
		const size_t plain = plain_len(&rig->b);
		size_t len = is_long ? ROOM : plain;
		char name[ROOM] = "";

		OK(fi_av_remove(rig->a.av, &rig->a.peer, 1, 0));
		OK(fi_getname(&rig->b.ep->fid, name, &len));
		name[plain + offsetof(struct hmem_name_suffix, version)]++;
		assert_int_equal(fi_av_insert(rig->a.av, name, 1, &rig->a.peer, 0, NULL), 1);
		expect_rendezvous(rig, rig->a.peer, false);
	}
}

static void refuses_to_serve_where_no_peer_could_find_it(struct rig *rig)
{
	char name[ROOM];
	struct fid_mr *mr;
	size_t len;

	for (int promises = 0; promises < 2; promises++) {
		rig_set("INITIATOR_ONLY", promises ? "1" : NULL);
		OPEN(rig, .caps = PEER_CAPS, .no_endpoints = true);
		OK(fi_endpoint(rig->b.domain, rig->b.info, &rig->b.ep, NULL));
		rig_bind(rig, &rig->b, rig->b.ep);
		len = plain_len(&rig->b);
		OK(fi_getname(&rig->b.ep->fid, name, &len));
		assert_int_equal(fi_mr_reg(rig->b.domain, rig_device(rig, LEN), LEN, FI_REMOTE_READ,
					   0, 1, 0, &mr, NULL),
				 promises ? 0 : -FI_EOPNOTSUPP);
		if (promises)
			OK(fi_close(&mr->fid));
		rig_close(rig);
	}
}

static void serves_own_keys_by_virtual_address(struct rig *rig)
{
	char *region = rig_device(rig, LONG);
	const struct op *write;

	nic->switches.mr_mode = FI_MR_VIRT_ADDR;
	OPEN(rig, .caps = PEER_CAPS);
	write = post_access(rig, CALL_WRITE, HOST, rig_expose(rig, &rig->b, region, LONG), 0, LONG);
	rig_done(rig, rig->a.cq[TX], write);
	rig_expect(region, LONG, write->seed);
}

int main(void)
{
	enum {
		NAMED = ON_RDMA | ONLY_AS_NEIGHBOURS
	};
	static const struct rig_test tests[] = {
		RIG_TEST(gives_the_suffix_only_where_there_is_room, NAMED),
		RIG_TEST(looks_up_what_was_inserted, NAMED),
		RIG_TEST(inserts_an_array_of_both_kinds_of_name, NAMED),
		RIG_TEST(stages_for_a_plain_name_or_another_version, NAMED),
		RIG_TEST(refuses_to_serve_where_no_peer_could_find_it, NAMED),
		RIG_TEST(serves_own_keys_by_virtual_address, ON_NIC_STAGED | ONLY_AS_NEIGHBOURS),
	};

	return scene_main(tests, HMEM_COUNT(tests));
}
