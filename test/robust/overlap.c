/* SPDX-License-Identifier: BSD-2-Clause */
/* One thread is stuck in the driver or the provider, or is polling, while another goes on. */
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include "scene.h"

enum {
	WATCHDOG_MS = 10000,
	LEN = 1000,
	RECEIVES = 8
};

/* Stops one thread at its Nth call into either simulator. */
static struct {
	atomic_long countdown;
	atomic_bool holding;
	atomic_bool open;
	atomic_bool passed;
} gate;
static _Thread_local bool is_victim;

struct errand {
	struct rig *rig;
	char *from;
	struct fi_context2 context;
	atomic_bool stop;
	atomic_long entries;
};

static void wait_for(const atomic_bool *either, const atomic_bool *other)
{
	const int64_t deadline = hmem_deadline(WATCHDOG_MS);

	while (!*either && !*other) {
		assert_true(hmem_time_left(deadline, 1));
		usleep(50);
	}
}

static void stop_at_the_gate(void)
{
	if (is_victim && --gate.countdown == 0) {
		gate.holding = true;
		wait_for(&gate.open, &gate.open);
	}
}

static void observe_driver(enum simgpu_call call)
{
	stop_at_the_gate();
}

static void observe_nic(enum simnic_call call)
{
	stop_at_the_gate();
}

static void *send_through_the_gate(void *data)
{
	struct errand *errand = data;
	const struct node *a = &errand->rig->a;

	is_victim = true;
	OK(fi_send(a->ep, errand->from, LEN, NULL, a->peer, &errand->context));
	gate.passed = true;
	return NULL;
}

static void send_tagged(struct rig *rig, char *from, char *to)
{
	struct fi_context2 contexts[2];

	POST(rig, fi_trecv(rig->b.ep, to, LEN, NULL, FI_ADDR_UNSPEC, 1, 0, &contexts[RX]));
	POST(rig, fi_tsend(rig->a.ep, from, LEN, NULL, rig->a.peer, 1, &contexts[TX]));
	rig_done(rig, rig->b.cq[RX], &contexts[RX]);
	rig_done(rig, rig->a.cq[TX], &contexts[TX]);
}

/* The victim's buffer replaces a dead one, so that its send has all the slow work to do. */
static bool overtake_at(struct rig *rig, long nth, char *warm, char *to)
{
	struct errand errand = { .rig = rig, .from = rig_device(rig, LEN) };
	struct fi_context2 context;
	pthread_t thread;

	rig_fill(errand.from, LEN, (unsigned)nth);
	gate.holding = gate.open = gate.passed = false;
	gate.countdown = nth;
	OK(pthread_create(&thread, NULL, send_through_the_gate, &errand));
	wait_for(&gate.holding, &gate.passed);
	if (gate.holding)
		send_tagged(rig, warm, to);
	gate.open = true;
	OK(pthread_join(thread, NULL));
	POST(rig, fi_recv(rig->b.ep, to, LEN, NULL, FI_ADDR_UNSPEC, &context));
	rig_done(rig, rig->b.cq[RX], &context);
	rig_done(rig, rig->a.cq[TX], &errand.context);
	rig_expect(to, LEN, (unsigned)nth);
	rig_free(rig, errand.from);
	return gate.holding;
}

static void a_stuck_thread_holds_up_no_other(struct rig *rig)
{
	char *warm = rig_device(rig, LEN);
	char *to = rig_device(rig, LEN);
	long nth = 1;

	rig_open(rig, &(struct rig_options){ .caps = FI_TAGGED });
	send_tagged(rig, warm, to);
	sim()->observer = observe_driver;
	nic->observer = observe_nic;
	while (overtake_at(rig, nth, warm, to))
		nth++;
	assert_true(nth > 3);
}

static void *poll_until_stopped(void *data)
{
	struct errand *errand = data;
	const struct node *b = &errand->rig->b;

	while (!errand->stop) {
		struct fi_cq_err_entry entry = { 0 };
		ssize_t ret = fi_cq_read(b->cq[RX], &entry, 1);

		if (ret == -FI_EAVAIL)
			ret = fi_cq_readerr(b->cq[RX], &entry, 0);
		if (ret == 1) {
			assert_ptr_equal(entry.op_context, &errand->context);
			errand->entries++;
		}
		if (b->cntr[RX])
			fi_cntr_read(b->cntr[RX]);
		sched_yield();
	}
	return NULL;
}

static void use_an_endpoint_briefly(struct errand *errand, char *to, uint64_t *random)
{
	const struct rig *rig = errand->rig;
	const size_t sends = scene_random(random, RECEIVES + 1);
	struct fi_context2 contexts[RECEIVES];
	struct fid_ep *ep;
	fi_addr_t peer;

	OK(fi_endpoint(rig->b.domain, rig->b.info, &ep, NULL));
	rig_bind(rig, &rig->b, ep);
	peer = rig_address(&rig->a, ep);
	for (size_t i = 0; i < RECEIVES; i++)
		OK(fi_recv(ep, to + i * LEN, LEN, NULL, FI_ADDR_UNSPEC, &errand->context));
	for (size_t i = 0; i < sends; i++)
		OK(fi_send(rig->a.ep, errand->from, LEN, NULL, peer, &contexts[i]));
	if (scene_random(random, 2))
		sched_yield();
	OK(fi_close(&ep->fid));
	for (size_t i = 0; i < sends; i++)
		rig_wait(rig, rig->a.cq[TX]);
}

static void closes_endpoints_while_another_thread_polls(struct rig *rig)
{
	const size_t rounds = scene_size(200, 20000);
	struct errand errand = { .rig = rig, .from = rig_device(rig, LEN) };
	char *to = rig_device(rig, RECEIVES * LEN);
	uint64_t random = scene_seed(0);
	pthread_t thread;

	nic->switches.auto_progress = rig->argument != NULL;
	rig_open(rig, &(struct rig_options){ .counters = rig->argument != NULL });
	OK(pthread_create(&thread, NULL, poll_until_stopped, &errand));
	for (size_t i = 0; i < rounds; i++)
		use_an_endpoint_briefly(&errand, to, &random);
	errand.stop = true;
	OK(pthread_join(thread, NULL));
	assert_in_range(errand.entries, 0, rounds * RECEIVES);
	assert_int_equal(rig_stats(&rig->b).in_flight, 0);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(a_stuck_thread_holds_up_no_other, ON_NIC, WITH_ANY),
		RIG_TEST(closes_endpoints_while_another_thread_polls, ON_NIC),
		RIG_TEST(closes_endpoints_while_another_thread_polls, ON_BOTH_PATHS, WITH_CUDA,
			 "with counters and a progress thread"),
	};

	scene_abort_on_failure();
	return scene_main(tests, HMEM_COUNT(tests));
}
