/* SPDX-License-Identifier: BSD-2-Clause */
/* A job with no device memory must not notice that its hooks would cooperate. */
#include <dirent.h>
#include <unistd.h>

#include "peers.h"

static int count_threads(void)
{
	DIR *tasks = opendir("/proc/self/task");
	int count = 0;

	assert_non_null(tasks);
	while (readdir(tasks))
		count++;
	closedir(tasks);
	return count;
}

struct footprint {
	int threads;
	int descriptors;
};

static struct footprint footprint_of_messages(struct rig *rig, bool cooperates)
{
	struct footprint footprint;

	rig_set("PEER", cooperates ? "1" : NULL);
	OPEN(rig, .caps = PEER_CAPS);
	for (size_t len = 8; len < 2 * LONG; len *= 512)
		expect_delivery(rig, trecv(rig, HOST, len, 1), tsend(rig, HOST, len, 1));
	footprint = (struct footprint){ count_threads(), scene_open_descriptors() };
	rig_close(rig);
	return footprint;
}

static void has_no_more_threads_or_descriptors(struct rig *rig)
{
	const struct footprint alone = footprint_of_messages(rig, false);
	const struct footprint cooperating = footprint_of_messages(rig, true);

	assert_int_equal(cooperating.threads, alone.threads);
	assert_int_equal(cooperating.descriptors, alone.descriptors);
}

static void posts_a_short_receive_unchanged(struct rig *rig)
{
	struct op *recv;

	OPEN(rig, .caps = PEER_CAPS);
	recv = new_recv(rig, HOST, 256 * HMEM_KIB - 1);
	OK(op_call(rig->b.ep, recv, CALL_TRECV, FORM_PLAIN));
	assert_string_equal(nic->last_post.call, "fi_trecv");
	assert_ptr_equal(nic->last_post.context, recv);
	assert_int_equal(rig_stats(&rig->b).in_flight, 0);
	expect_delivery(rig, recv, tsend(rig, HOST, 8, 0));
}

static struct op *new_host_write(struct rig *rig)
{
	return new_access(rig, CALL_WRITE, HOST, rig_expose(rig, &rig->b, rig_host(rig, 8), 8), 0,
			  8);
}

/* Not even the first call is refused where there is no question, or the provider answers it. */
static void asks_a_peer_at_most_once(struct rig *rig)
{
	struct op *writes[4];
	int threads;

	OPEN(rig, .caps = PEER_CAPS);
	exchange(rig, HOST);
	threads = count_threads();
	for (size_t i = 0; i < HMEM_COUNT(writes); i++)
		writes[i] = new_host_write(rig);
	if (!(rig->target & (ON_SHM | ON_STRICT_STAGED | ON_VERBS | ON_SOCKETS)))
		rig_done(rig, rig->a.cq[TX], op_post(rig, rig->a.ep, writes[0], CALL_WRITE, 0));
	for (size_t i = 0; i < HMEM_COUNT(writes); i++) {
		OK(op_call(rig->a.ep, writes[i], CALL_WRITE, FORM_PLAIN));
		rig_done(rig, rig->a.cq[TX], writes[i]);
		usleep(i ? 0 : 200000);
	}
	/* sockets has threads of its own for each domain, so also for the control endpoint's. */
	if (rig->target != ON_SOCKETS)
		assert_int_equal(count_threads(), threads);
}

/* tcp reads nothing more from a connection behind an unexpected untagged message. */
static void writes_behind_an_unexpected_message(struct rig *rig)
{
	int64_t started;
	struct op *ops[2];

	OPEN(rig, .caps = PEER_CAPS);
	exchange(rig, HOST);
	ops[0] = post_send(rig, HOST, LEN, 0);
	started = now_ms();
	ops[1] = op_post(rig, rig->a.ep, new_host_write(rig), CALL_WRITE, 0);
	/* This tells an answer from giving up, which takes three seconds. */
	assert_in_range(now_ms() - started, 0, 2900);
	rig_done(rig, rig->b.cq[RX], post_recv(rig, HOST, LEN, 0));
	await_all(rig, rig->a.cq[TX], ops, 2);
}

static void writes_to_a_target_that_makes_no_call(struct rig *rig)
{
	const int64_t deadline = hmem_deadline(PATIENCE_MS);
	struct fi_cq_err_entry entry;
	struct op *write;

	OPEN(rig, .caps = PEER_CAPS);
	exchange(rig, HOST);
	write = new_host_write(rig);
	while (op_call(rig->a.ep, write, CALL_WRITE, FORM_PLAIN) == -FI_EAGAIN)
		assert_true(!rig_poll(rig->a.cq[TX], &entry) && hmem_time_left(deadline, 1));
	rig_done(rig, rig->a.cq[TX], write);
}

/* A sender that is refused for this long is being held back, as nothing else is running. */
static void keeps_the_back_pressure(struct rig *rig)
{
	const size_t most = 64 * HMEM_MIB / HMEM_KIB;
	struct fi_cq_err_entry entry;
	int64_t deadline;
	struct op *send;
	size_t sent = 0;

	OPEN(rig, .caps = PEER_CAPS);
	/* With a GPU, this starts the threads. */
	expect_delivery(rig, trecv(rig, gpu ? DEVICE : HOST, LONG, 0),
			tsend(rig, gpu ? DEVICE : HOST, LONG, 0));
	send = new_send(rig, HOST, HMEM_KIB);
	for (deadline = hmem_deadline(300); sent < most && hmem_time_left(deadline, 1);) {
		if (!op_call(rig->a.ep, send, CALL_TSEND, FORM_PLAIN)) {
			deadline = hmem_deadline(300);
			sent++;
		}
		rig_poll(rig->a.cq[TX], &entry);
	}
	assert_in_range(sent, 1, most - 1);
}

static void counts_remote_reads(struct rig *rig)
{
	struct fi_cntr_attr attr = { .wait_obj = FI_WAIT_UNSPEC };
	struct fi_rma_iov region;
	struct fid_mr *mr;

	OPEN(rig, .caps = PEER_CAPS | FI_RMA_EVENT, .no_endpoints = true);
	OK(fi_cntr_open(rig->b.domain, &attr, &rig->b.cntr[RX], NULL));
	for (struct node *node = &rig->a; node <= &rig->b; node++)
		OK(fi_endpoint(node->domain, node->info, &node->ep, NULL));
	OK(fi_ep_bind(rig->b.ep, &rig->b.cntr[RX]->fid, HMEM_FI_REMOTE_ACCESS));
	rig_bind(rig, &rig->a, rig->a.ep);
	rig_bind(rig, &rig->b, rig->b.ep);
	rig->a.peer = rig_address(&rig->a, rig->b.ep);
	rig->b.peer = rig_address(&rig->b, rig->a.ep);
	region = rig_expose(rig, &rig->b, rig_host(rig, LEN), LEN);
	for (uint64_t count = 1; count <= 3; count++) {
		rig_done(rig, rig->a.cq[TX], post_access(rig, CALL_READ, HOST, region, 0, LEN));
		rig_wait_count(rig, rig->b.cntr[RX], count);
		rig_expect_quiet(rig, rig->b.cq[RX]);
		assert_int_equal(fi_cntr_read(rig->b.cntr[RX]), count);
	}
	assert_int_equal(fi_cntr_readerr(rig->b.cntr[RX]), 0);
	if (gpu)
		assert_int_equal(fi_mr_reg(rig->b.domain, rig_device(rig, LEN), LEN, FI_REMOTE_READ,
					   0, 99, 0, &mr, NULL),
				 -FI_EOPNOTSUPP);
}

static void load_a_gpu_and_serve(struct rig *rig)
{
	struct op *write;
	char *region;

	OPEN(rig, .caps = PEER_CAPS);
	rig_done(rig, rig->a.cq[TX], op_post(rig, rig->a.ep, new_host_write(rig), CALL_WRITE, 0));
	scene_load(rig);
	region = rig_device(rig, LONG);
	write = post_access(rig, CALL_WRITE, HOST, rig_expose(rig, &rig->b, region, LONG), 0, LONG);
	rig_done(rig, rig->a.cq[TX], write);
	rig_expect(region, LONG, write->seed);
	expect_delivery(rig, trecv(rig, DEVICE, LONG, 0), tsend(rig, DEVICE, LONG, 0));
	assert_int_equal(rig_stats(&rig->a).rendezvous.operations, 1);
	rig_close(rig);
}

static void cooperates_once_a_gpu_comes_into_use(struct rig *rig)
{
	scene_in_child(rig, load_a_gpu_and_serve);
}

int main(void)
{
	enum {
		ON_ONE_NODE = ON_RXM | ON_TCP | ON_SHM | ONLY_AS_NEIGHBOURS,
		ON_ANY_NIC = ON_NIC_STAGED | ON_STRICT_STAGED | ON_BOUND_STAGED | ONLY_AS_NEIGHBOURS
	};
	const struct rig_test tests[] = {
		RIG_TEST(has_no_more_threads_or_descriptors, ON_ONE_NODE, WITH_NO_GPU),
		RIG_TEST(posts_a_short_receive_unchanged, ON_ANY_NIC, WITH_NO_GPU | WITH_CUDA),
		RIG_TEST(asks_a_peer_at_most_once,
			 ON_ONE_NODE | ON_ANY_NIC | ON_VERBS_RDM | ON_SOCKETS, WITH_NO_GPU),
		RIG_TEST(writes_behind_an_unexpected_message, ON_ONE_NODE, WITH_NO_GPU | WITH_CUDA),
		RIG_TEST(writes_to_a_target_that_makes_no_call, ON_RXM | ONLY_AS_NEIGHBOURS,
			 WITH_NO_GPU),
		RIG_TEST(keeps_the_back_pressure, ON_RXM | ONLY_AS_NEIGHBOURS,
			 WITH_NO_GPU | WITH_CUDA),
		RIG_TEST(counts_remote_reads, ON_SHM | ON_SOCKETS | ONLY_AS_NEIGHBOURS,
			 WITH_NO_GPU | WITH_CUDA),
		SCENE_LOADING(cooperates_once_a_gpu_comes_into_use, ON_ONE_NODE | ON_ANY_NIC, CUDA),
	};

	return scene_main(tests, HMEM_COUNT(tests));
}
