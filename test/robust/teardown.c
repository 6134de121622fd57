/* SPDX-License-Identifier: BSD-2-Clause */
/* A peer that dies, queues that are full, and closing or exiting with work in flight. */
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scene.h"

enum {
	LEN = 1000,
	MESSAGES = 200,
	IN_FLIGHT = 8,
	NAME_BYTES = 256,
	PEER_SECONDS = 60
};

struct peer {
	pid_t pid;
	fi_addr_t address;
};

/* Takes one message, and then no more notice of anything. */
static void play_the_peer(struct rig *rig, int pipe)
{
	char name[NAME_BYTES] = "";
	size_t len = sizeof(name);
	struct fi_context2 context;
	char *to = rig_host(rig, LEN);

	scene_abort_on_failure();
	alarm(PEER_SECONDS);
	rig_open(rig, NULL);
	OK(fi_getname(&rig->b.ep->fid, name, &len));
	assert_int_equal(write(pipe, name, sizeof(name)), sizeof(name));
	POST(rig,
	     fi_recv(rig->b.ep, to, LEN, rig_desc(rig, &rig->b, to), FI_ADDR_UNSPEC, &context));
	rig_done(rig, rig->b.cq[RX], &context);
	rig_expect(to, LEN, 1);
	rig_expect_quiet(rig, rig->b.cq[RX]);
	assert_int_equal(write(pipe, "", 1), 1);
	for (;;)
		pause();
}

static struct peer meet_a_peer(struct rig *rig, char *from)
{
	char name[NAME_BYTES];
	struct fi_context2 context;
	struct peer peer;
	int ends[2];

	fi_freeinfo(rig_info(rig, &rig->options));
	OK(pipe(ends));
	peer.pid = fork();
	assert_true(peer.pid >= 0);
	if (peer.pid == 0)
		play_the_peer(rig, ends[1]);
	close(ends[1]);
	rig_open(rig, NULL);
	assert_int_equal(read(ends[0], name, sizeof(name)), sizeof(name));
	assert_int_equal(fi_av_insert(rig->a.av, name, 1, &peer.address, 0, NULL), 1);
	rig_fill(from, LEN, 1);
	POST(rig, fi_send(rig->a.ep, from, LEN, NULL, peer.address, &context));
	rig_done(rig, rig->a.cq[TX], &context);
	assert_int_equal(read(ends[0], name, 1), 1);
	close(ends[0]);
	return peer;
}

static void count_entries(struct fid_cq *cq, const struct fi_context2 *contexts, int *entries)
{
	struct fi_cq_err_entry entry;

	while (rig_poll(cq, &entry)) {
		const size_t index = (size_t)((struct fi_context2 *)entry.op_context - contexts);

		assert_in_range(index, 0, IN_FLIGHT - 1);
		assert_int_equal(entries[index]++, 0);
	}
}

static void outlives_a_killed_peer(struct rig *rig)
{
	/* With or without a hook, rxm cannot close once a peer has died during a rendezvous. */
	const size_t len = rig->target == ON_RXM ? 8 * HMEM_KIB : 4 * HMEM_MIB;
	char *from = rig_device(rig, len);
	const struct peer peer = meet_a_peer(rig, from);
	int64_t deadline = hmem_deadline(rig->target & ON_NIC ? 15000 : 200);
	struct fi_context2 contexts[IN_FLIGHT];
	int entries[IN_FLIGHT] = { 0 };
	size_t accepted = 0;

	while (accepted < IN_FLIGHT &&
	       !fi_send(rig->a.ep, from, len, NULL, peer.address, &contexts[accepted]))
		accepted++;
	rig_progress(rig);
	OK(kill(peer.pid, SIGKILL));
	assert_int_equal(waitpid(peer.pid, NULL, 0), peer.pid);
	assert_true(accepted > 0);
	do
		count_entries(rig->a.cq[TX], contexts, entries);
	while (rig_stats(&rig->a).in_flight && rig_retry(rig, &deadline));
	count_entries(rig->a.cq[TX], contexts, entries);

	/* Real providers may never report on these. Closing must then clear up. */
	if (!(rig->target & ON_NIC))
		return;
	for (size_t i = 0; i < accepted; i++)
		assert_int_equal(entries[i], 1);
	rig_transfer(rig, from, rig_device(rig, LEN), LEN);
}

static void take_entries(struct rig *rig, struct fi_context2 (*contexts)[MESSAGES], size_t *done)
{
	struct fi_cq_err_entry entry;

	for (enum side side = TX; side <= RX; side++) {
		if (!rig_poll((side == TX ? &rig->a : &rig->b)->cq[side], &entry))
			continue;
		assert_int_equal(entry.err, 0);
		assert_in_range(done[side], 0, MESSAGES - 1);
		assert_ptr_equal(entry.op_context, &contexts[side][done[side]++]);
	}
}

/* Posts for as long as the provider lets it, and reads only when it must. */
static void flood(struct rig *rig)
{
	struct fi_context2 contexts[2][MESSAGES];
	char *from = rig_device(rig, MESSAGES * LEN);
	char *to = rig_device(rig, MESSAGES * LEN);
	size_t done[2] = { 0 };
	int64_t deadline = 0;
	size_t sent = 0;

	rig_fill(from, MESSAGES * LEN, 1);
	for (size_t i = 0; i < MESSAGES; i++)
		POST(rig,
		     fi_recv(rig->b.ep, to + i * LEN, LEN, NULL, FI_ADDR_UNSPEC, &contexts[RX][i]));
	while (done[TX] < MESSAGES || done[RX] < MESSAGES) {
		const ssize_t ret = sent == MESSAGES ?
					    -FI_EAGAIN :
					    fi_send(rig->a.ep, from + sent * LEN, LEN, NULL,
						    rig->a.peer, &contexts[TX][sent]);

		assert_true(rig_retry(rig, &deadline));
		sent += ret == 0;
		if (ret) {
			assert_int_equal(ret, -FI_EAGAIN);
			take_entries(rig, contexts, done);
		}
	}
	rig_expect(to, MESSAGES * LEN, 1);
	assert_int_equal(rig_stats(&rig->a).in_flight + rig_stats(&rig->b).in_flight, 0);
}

static void loses_nothing_to_a_full_cq(struct rig *rig)
{
	rig_open(rig, &(struct rig_options){ .cq_size = 4, .counters = rig->argument != NULL });
	flood(rig);
}

static void loses_nothing_to_a_short_transmit_queue(struct rig *rig)
{
	nic->switches.queue_depth = 1;
	rig_open(rig, NULL);
	flood(rig);
}

static void takes_nothing_for_a_storm_of_refusals(struct rig *rig)
{
	char *buf = rig_device(rig, LEN);
	struct fi_hook_hmem_stats before;
	struct fi_hook_hmem_stats after;
	struct fi_context2 context;

	/* At this level a short staged send is not queued. test/staging has the queue. */
	rig_open(rig, &(struct rig_options){ .counters = true, .threading = FI_THREAD_DOMAIN });
	rig_transfer(rig, buf, rig_device(rig, LEN), LEN);
	before = rig_stats(&rig->a);
	nic->fail_kinds = 1 << SIMNIC_POST;
	nic->fail_error = FI_EAGAIN;
	nic->fail_always = true;
	nic->fail_countdown = 1;
	for (int i = 0; i < 5000; i++) {
		assert_int_equal(fi_send(rig->a.ep, buf, LEN, NULL, rig->a.peer, &context),
				 -FI_EAGAIN);
		assert_int_equal(fi_recv(rig->a.ep, buf, LEN, NULL, FI_ADDR_UNSPEC, &context),
				 -FI_EAGAIN);
	}
	nic->fail_countdown = 0;
	after = rig_stats(&rig->a);
	before.cache_hits = after.cache_hits;
	assert_memory_equal(&after, &before, sizeof(after));
	rig_transfer(rig, buf, rig_device(rig, LEN), LEN);
	assert_int_equal(fi_cntr_read(rig->a.cntr[TX]), 2);
}

/* Leaves receives that wait, sends that have just been posted, and entries that nobody has read. */
static void start_work(struct rig *rig, char *buf)
{
	static struct fi_context2 contexts[2][IN_FLIGHT];

	rig_open(rig, &(struct rig_options){ .counters = true });
	rig_transfer(rig, buf, buf + LEN, LEN);
	for (size_t i = 0; i < IN_FLIGHT; i++)
		POST(rig,
		     fi_recv(rig->b.ep, buf + LEN, LEN, NULL, FI_ADDR_UNSPEC, &contexts[RX][i]));
	for (size_t i = 0; i < IN_FLIGHT / 2; i++) {
		rig_progress(rig);
		POST(rig, fi_send(rig->a.ep, buf, LEN, NULL, rig->a.peer, &contexts[TX][i]));
	}
}

static void closes_with_work_in_flight(struct rig *rig)
{
	char *buf = rig_device(rig, 2 * LEN);

	start_work(rig, buf);
	/* Only receives that nothing will match may outlive their buffer. */
	rig_progress(rig);
	rig_free(rig, buf);
	rig_close(rig);
	assert_int_equal(sim()->dead_bytes, 0);
}

static size_t list_objects(struct node *node, struct fid **objects)
{
	struct fid *const all[] = { &node->ep->fid,	  &node->cq[TX]->fid,	&node->cq[RX]->fid,
				    &node->cntr[TX]->fid, &node->cntr[RX]->fid, &node->av->fid,
				    &node->domain->fid,	  &node->fabric->fid };

	for (size_t i = 0; i < HMEM_COUNT(all); i++)
		objects[i] = all[i];
	fi_freeinfo(node->info);
	*node = (struct node){ 0 };
	return HMEM_COUNT(all);
}

static void closes_in_any_order(struct rig *rig)
{
	char *buf = rig_device(rig, 2 * LEN);
	uint64_t random = scene_seed(0);

	for (size_t round = 0; round < scene_size(30, 3000); round++) {
		struct fid *objects[16];
		size_t left;

		nic->switches.mr_outlives_ep = round % 2;
		start_work(rig, buf);
		left = list_objects(&rig->a, objects);
		left += list_objects(&rig->b, objects + left);
		for (int tries = 0; left; tries++) {
			const size_t i = scene_random(&random, left);
			const int ret = fi_close(objects[i]);

			assert_in_range(tries, 0, 2000);
			if (ret)
				assert_int_equal(ret, -FI_EBUSY);
			else
				objects[i] = objects[--left];
		}
		assert_int_equal(nic->open_mrs, 0);
		assert_int_equal(sim()->pinned_host_bytes, 0);
	}
}

static void load_and_start_work(struct rig *rig)
{
	scene_load(rig);
	start_work(rig, rig_device(rig, 2 * LEN));
}

static void exits_with_work_in_flight(struct rig *rig)
{
	fi_freeinfo(rig_info(rig, &rig->options));
	scene_in_child(rig, load_and_start_work);
}

int main(void)
{
	/* Not on shm, whose files would outlive a process that closes nothing. */
	const unsigned abandonable = ON_NIC | ON_RXM | ON_TCP;
	const struct rig_test tests[] = {
		RIG_TEST(outlives_a_killed_peer, abandonable),
		RIG_TEST(loses_nothing_to_a_full_cq, ON_NIC),
		RIG_TEST(loses_nothing_to_a_full_cq, ON_BOTH_PATHS, WITH_CUDA, "with counters"),
		RIG_TEST(loses_nothing_to_a_short_transmit_queue, ON_NIC),
		RIG_TEST(takes_nothing_for_a_storm_of_refusals, ON_NIC),
		RIG_TEST(closes_with_work_in_flight, ON_ALL),
		RIG_TEST(closes_in_any_order, ON_NIC),
		SCENE_LOADING(exits_with_work_in_flight, abandonable, CUDA),
		SCENE_LOADING(exits_with_work_in_flight, ON_NIC_STAGED, HIP6),
		SCENE_LOADING(exits_with_work_in_flight, ON_NIC_STAGED, ZE),
	};

	return scene_main(tests, HMEM_COUNT(tests));
}
