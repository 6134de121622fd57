/* SPDX-License-Identifier: BSD-2-Clause */
/* What a domain holds for its peers grows only with those that exchange device data, and shrinks.
 */
#include <glob.h>
#include <stdio.h>
#include <unistd.h>

#include "peers.h"

enum {
	RANKS = 16,
	MORE_THAN_SHM_HOLDS = 300
};

/* Another fabric and domain in this process is a peer like any other. */
static struct node open_peer(struct rig *rig)
{
	struct fi_av_attr av = { .type = FI_AV_TABLE };
	struct fi_cq_attr cq = { .format = FI_CQ_FORMAT_TAGGED };
	struct node node = { .info = rig->a.info };

	OK(fi_fabric(node.info->fabric_attr, &node.fabric, NULL));
	OK(fi_domain(node.fabric, node.info, &node.domain, NULL));
	OK(fi_open_ops(&node.domain->fid, FI_HOOK_HMEM_OPS, 0, (void **)&node.hook, NULL));
	OK(fi_av_open(node.domain, &av, &node.av, NULL));
	for (enum side side = TX; side <= RX; side++)
		OK(fi_cq_open(node.domain, &cq, &node.cq[side], NULL));
	OK(fi_endpoint(node.domain, node.info, &node.ep, NULL));
	rig_bind(rig, &node, node.ep);
	node.peer = rig_address(&node, rig->b.ep);
	return node;
}

static void close_peer(const struct node *node)
{
	struct fid *const fids[] = { &node->ep->fid, &node->cq[TX]->fid, &node->cq[RX]->fid,
				     &node->av->fid, &node->domain->fid, &node->fabric->fid };

	for (size_t i = 0; i < HMEM_COUNT(fids); i++)
		OK(fi_close(fids[i]));
}

/* The peer stands in for node a meanwhile. */
static void send_from(struct rig *rig, const struct node *peer, enum memory memory)
{
	const struct node own = rig->a;

	rig->a = *peer;
	expect_delivery(rig, trecv(rig, memory, LONG, 0), tsend(rig, memory, LONG, 0));
	assert_int_equal(rig_stats(peer).rendezvous.operations, memory == DEVICE);
	rig->a = own;
}

static void await_descriptors(struct rig *rig, int most)
{
	int64_t deadline = 0;

	while (scene_open_descriptors() > most)
		assert_true(rig_retry(rig, &deadline));
}

/* Both ends are in this process, so each connection counts twice. */
static void holds_descriptors_only_for_device_peers(struct rig *rig)
{
	struct node peers[RANKS];
	int before;
	int alone;

	OPEN(rig, .caps = PEER_CAPS);
	send_from(rig, &rig->a, DEVICE);
	alone = scene_open_descriptors();
	for (size_t i = 0; i < RANKS; i++)
		peers[i] = open_peer(rig);
	before = scene_open_descriptors();
	for (size_t i = 0; i < RANKS; i++)
		send_from(rig, &peers[i], HOST);
	await_descriptors(rig, before + 2 * RANKS);
	for (size_t i = 0; i < RANKS / 4; i++)
		send_from(rig, &peers[i], DEVICE);
	await_descriptors(rig, before + 2 * RANKS + 4 * (RANKS / 4));
	for (size_t i = 0; i < RANKS; i++)
		close_peer(&peers[i]);
	await_descriptors(rig, alone);
}

static void serves_more_peers_in_turn_than_shm_can_hold(struct rig *rig)
{
	struct fi_rma_iov region;
	struct node own;

	OPEN(rig, .caps = PEER_CAPS);
	region = rig_expose(rig, &rig->b, rig_device(rig, LEN), LEN);
	own = rig->a;
	for (int i = 0; i < MORE_THAN_SHM_HOLDS; i++) {
		rig->a = open_peer(rig);
		rig_done(rig, rig->a.cq[TX], post_access(rig, CALL_WRITE, HOST, region, 0, LEN));
		close_peer(&rig->a);
		rig->a = own;
	}
	assert_int_equal(rig_stats(&rig->b).served.operations, MORE_THAN_SHM_HOLDS);
}

static size_t count_cards(void)
{
	size_t count = 0;
	glob_t found;

	OK(glob("/proc/self/fd/*", 0, NULL, &found));
	for (size_t i = 0; i < found.gl_pathc; i++) {
		char target[128] = "";

		count += readlink(found.gl_pathv[i], target, sizeof(target) - 1) > 0 &&
			 strstr(target, "/dev/shm/hmem-hook.") && !access(target, F_OK);
	}
	globfree(&found);
	return count;
}

static void keeps_a_card_file_for_as_long_as_its_endpoint(struct rig *rig)
{
	OPEN(rig, .caps = PEER_CAPS);
	assert_int_equal(count_cards(), 2);
	close_ep(&rig->b.ep);
	assert_int_equal(count_cards(), 1);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(holds_descriptors_only_for_device_peers, ON_TCP | ONLY_AS_NEIGHBOURS),
		RIG_TEST(serves_more_peers_in_turn_than_shm_can_hold, ON_SHM | ONLY_AS_NEIGHBOURS),
		RIG_TEST(keeps_a_card_file_for_as_long_as_its_endpoint,
			 ON_SHM | ONLY_AS_NEIGHBOURS),
	};

	return scene_main(tests, HMEM_COUNT(tests));
}
