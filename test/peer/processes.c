/* SPDX-License-Identifier: BSD-2-Clause */
/* Cooperation between two real processes, each with a GPU runtime of its own. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "peers.h"

#define BIG (8 * HMEM_MIB)

enum {
	NAME_BYTES = 256,
	CHILD_SECONDS = 120
};

/* Shared by the two. */
struct board {
	char names[2][NAME_BYTES];
	atomic_int steps[2];
	struct fi_rma_iov region;
	pid_t pid;
	uint64_t copied_bytes;
	struct fi_hook_hmem_stats stats;
};

static struct board *board;
static int me; /* which of them this is */

static void meet(struct rig *rig)
{
	const int step = ++board->steps[me];
	const int64_t deadline = hmem_deadline(30000);

	while (board->steps[!me] < step) {
		assert_true(hmem_time_left(deadline, 1));
		if (rig)
			rig_progress(rig);
		usleep(100);
	}
}

/* Only the simulator counts them. */
static uint64_t copied_bytes(void)
{
	return rig_on_hardware() ? 0 : sim()->copied_bytes;
}

/* Node a stands for both nodes meanwhile, so that the helpers of peers.h serve. */
static void play(struct rig *rig, void (*role)(struct rig *rig))
{
	size_t len = NAME_BYTES;
	struct node unused;

	scene_abort_on_failure();
	alarm(CHILD_SECONDS);
	scene_load(rig);
	rig_device(rig, 1); /* Until it uses its GPU, peers stage what they send to it. */
	scene_open(rig, &(struct rig_options){ .caps = PEER_CAPS, .remote_peer = true });
	OK(fi_getname(&rig->a.ep->fid, board->names[me], &len));
	meet(NULL);
	assert_int_equal(fi_av_insert(rig->a.av, board->names[!me], 1, &rig->a.peer, 0, NULL), 1);
	meet(NULL);
	unused = rig->b;
	rig->b = rig->a;
	role(rig);
	rig->b = unused;
	rig_close(rig);
	if (!rig_on_hardware())
		assert_int_equal(sim()->faults + sim()->ipc_mappings + sim()->pinned_host_bytes, 0);
	_exit(0);
}

/* This process loads no runtime, as none survives a fork. The first role must end well. */
static int run_pair(struct rig *rig, void (*first)(struct rig *rig),
		    void (*second)(struct rig *rig))
{
	pid_t pids[2];
	int statuses[2];

	/* A libfabric with GPU support would start a real runtime here. */
	if (!rig_on_hardware())
		fi_freeinfo(rig_info(rig, &rig->options));
	board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	assert_ptr_not_equal(board, MAP_FAILED);
	for (me = 0; me < 2; me++) {
		pids[me] = fork();
		assert_true(pids[me] >= 0);
		if (!pids[me])
			play(rig, me ? second : first);
	}
	for (int i = 0; i < 2; i++) {
		if (i && statuses[0])
			kill(pids[i], SIGKILL);
		assert_int_equal(waitpid(pids[i], &statuses[i], 0), pids[i]);
		rig_remove_shm_regions(pids[i]);
	}
	munmap(board, sizeof(*board));
	rig_skip_like_child(statuses[0]);
	OK(statuses[0]);
	return statuses[1];
}

/* It closes as soon as its send is complete, which the receive must survive. */
static void send_and_report(struct rig *rig, size_t len)
{
	struct op *send = op_new(rig, &rig->a, DEVICE, len);
	uint64_t before;

	rig_fill(send->buf, len, 1);
	meet(rig);
	before = copied_bytes();
	rig_done(rig, rig->a.cq[TX], post_tagged(rig, send, CALL_TSEND, 0, 0));
	board->copied_bytes = copied_bytes() - before;
	board->stats = rig_stats(&rig->a);
	board->steps[me]++;
}

/* Returns how many bytes the two GPU runtimes have copied. */
static uint64_t receive_and_count(struct rig *rig, size_t len)
{
	const struct op *recv = trecv(rig, DEVICE, len, 0);
	uint64_t copied = copied_bytes();

	meet(rig);
	assert_int_equal(rig_done(rig, rig->b.cq[RX], recv).len, len);
	copied = copied_bytes() - copied;
	meet(rig);
	rig_expect(recv->buf, len, 1);
	return copied + board->copied_bytes;
}

static void send_big(struct rig *rig)
{
	send_and_report(rig, BIG);
}

static void expect_one_copy(struct rig *rig)
{
	const uint64_t copied = receive_and_count(rig, BIG);

	if (!rig_on_hardware())
		assert_int_equal(copied, BIG);
	assert_int_equal(rig_stats(&rig->b).pulled_bytes[FI_HOOK_HMEM_IPC], BIG);
	assert_int_equal(rig_stats(&rig->b).pulled_bytes[FI_HOOK_HMEM_PROVIDER], 0);
	assert_int_equal(rig_stats(&rig->b).pinned_peak + board->stats.pinned_peak, 0);
}

static void takes_one_copy_on_one_node(struct rig *rig)
{
	OK(run_pair(rig, expect_one_copy, send_big));
}

static void expect_mappings(struct rig *rig, int count)
{
	const struct op *recv = trecv(rig, DEVICE, BIG, 0);

	meet(rig);
	rig_done(rig, rig->b.cq[RX], recv);
	assert_int_equal(sim()->ipc_mappings, count);
	assert_int_equal(rig_stats(&rig->b).pulled_bytes[FI_HOOK_HMEM_IPC], BIG);
	meet(rig);
}

/* While it is mapped, the program could not open a handle for that address itself. */
static void expect_no_mapping(struct rig *rig)
{
	expect_mappings(rig, 0);
}

static void expect_a_mapping(struct rig *rig)
{
	expect_mappings(rig, 1);
}

static void send_and_stay(struct rig *rig)
{
	meet(rig);
	rig_done(rig, rig->a.cq[TX], tsend(rig, DEVICE, BIG, 0));
	meet(rig);
}

static void keeps_a_cuda_mapping_only_if_asked(struct rig *rig)
{
	rig_need_simulator();
	OK(run_pair(rig, expect_no_mapping, send_and_stay));
	rig_set("PEER_IPC_CACHE", "on");
	OK(run_pair(rig, expect_a_mapping, send_and_stay));
}

static void use_another_gpu(void)
{
	rig_skip_if(hmem_gpu_count(gpu) < 2, "this needs two GPUs");
	OK(hmem_gpu_use(gpu, 1));
}

/* Any engine will do, as IPC between two GPUs depends on how they are wired. */
static void receive_on_another_gpu(struct rig *rig)
{
	struct fi_hook_hmem_stats stats;
	uint64_t pulled = 0;

	use_another_gpu();
	receive_and_count(rig, BIG);
	stats = rig_stats(&rig->b);
	for (int engine = 0; engine <= FI_HOOK_HMEM_PROVIDER; engine++)
		pulled += stats.pulled_bytes[engine];
	assert_int_equal(pulled, BIG);
	print_message("[ OBSERVED ] IPC carries a message between two GPUs: %s\n",
		      stats.pulled_bytes[FI_HOOK_HMEM_IPC] ? "yes" : "no");
}

static void crosses_from_one_gpu_to_another(struct rig *rig)
{
	OK(run_pair(rig, receive_on_another_gpu, send_big));
}

static void expect_cma(struct rig *rig)
{
	sim()->switches.no_ipc = true;
	assert_int_equal(receive_and_count(rig, BIG), 2 * BIG);
	assert_int_equal(rig_stats(&rig->b).pulled_bytes[FI_HOOK_HMEM_CMA], BIG);
}

static void falls_through_when_ipc_is_forbidden(struct rig *rig)
{
	OK(run_pair(rig, expect_cma, send_big));
}

static size_t huge_len(void)
{
	return scene_size(300 * HMEM_MIB, HMEM_GIB);
}

static void send_huge(struct rig *rig)
{
	send_and_report(rig, huge_len());
}

static void expect_little_bounce_memory(struct rig *rig)
{
	receive_and_count(rig, huge_len());
	assert_int_equal(rig_stats(&rig->b).pulled_bytes[FI_HOOK_HMEM_PROVIDER], huge_len());
	assert_in_range(rig_stats(&rig->b).pinned_peak, 1, 8 * HMEM_MIB);
	assert_in_range(board->stats.pinned_peak, 1, 8 * HMEM_MIB);
	assert_int_equal(rig_stats(&rig->b).bounce_overflows + board->stats.bounce_overflows, 0);
}

static void pipelines_a_huge_message(struct rig *rig)
{
	OK(run_pair(rig, expect_little_bounce_memory, send_huge));
}

static void sleep_on_a_region(struct rig *rig)
{
	char *region = rig_device(rig, BIG);

	board->region = rig_expose(rig, &rig->b, region, BIG);
	meet(NULL);
	meet(NULL);
	rig_expect(region, BIG, 2);
}

/* The second allocation takes the first one's address, and must not be read by the old handle. */
static void use_a_sleepers_region(struct rig *rig)
{
	meet(rig);
	for (unsigned seed = 1; seed <= 2; seed++) {
		struct op *write = new_access(rig, CALL_WRITE, DEVICE, board->region, 0, BIG);
		const struct op *read;

		rig_fill(write->buf, BIG, seed);
		rig_done(rig, rig->a.cq[TX],
			 op_post(rig, rig->a.ep, write, CALL_WRITE, FI_DELIVERY_COMPLETE));
		rig_free(rig, write->buf);
		read = post_access(rig, CALL_READ, DEVICE, board->region, 0, BIG);
		rig_done(rig, rig->a.cq[TX], read);
		rig_expect(read->buf, BIG, seed);
		rig_free(rig, read->buf);
	}
	assert_int_equal(rig_stats(&rig->a)
				 .pulled_bytes[rig->peers == AS_NEIGHBOURS ? FI_HOOK_HMEM_IPC :
									     FI_HOOK_HMEM_PROVIDER],
			 2 * BIG);
	meet(rig);
}

static void serves_from_a_sleeping_process(struct rig *rig)
{
	OK(run_pair(rig, use_a_sleepers_region, sleep_on_a_region));
}

/* In a driver call, where it holds none of the provider's locks. */
static void die_at_the_second_copy(enum simgpu_call call)
{
	static int copies;

	if (call == SIMGPU_COPY && ++copies == 2)
		raise(SIGKILL);
}

static void die_in_mid_transfer(struct rig *rig)
{
	sim()->switches.no_ipc = true;
	board->region = rig_expose(rig, &rig->b, rig_device(rig, BIG), BIG);
	tsend(rig, DEVICE, BIG, 1);
	meet(rig);
	meet(rig);
	sim()->observer = die_at_the_second_copy;
	board->steps[me]++;
	for (;;)
		pause();
}

/* A receive in mid-transfer, and a send that it never received. */
static void get_an_error_for_each_operation(struct rig *rig)
{
	const struct op *send;
	const struct op *recv;
	struct fi_cq_err_entry entry;

	meet(rig);
	send = tsend(rig, DEVICE, BIG, 3);
	rig_done(rig, rig->a.cq[TX], post_access(rig, CALL_READ, HOST, board->region, 0, 8));
	meet(rig);
	meet(rig);
	recv = trecv(rig, DEVICE, BIG, 1);
	entry = rig_wait(rig, rig->b.cq[RX]);
	assert_true(entry.err && entry.op_context == recv);
	entry = rig_wait(rig, rig->a.cq[TX]);
	assert_true(entry.err && entry.op_context == send);
	expect_all_quiet(rig);
}

static void outlives_a_peer_that_dies(struct rig *rig)
{
	rig_need_simulator();
	assert_int_equal(run_pair(rig, get_an_error_for_each_operation, die_in_mid_transfer),
			 SIGKILL);
}

static void exit_with_nothing_closed(struct rig *rig)
{
	send_big(rig);
	exit(0);
}

static void receive_big(struct rig *rig)
{
	receive_and_count(rig, BIG);
}

static void delivers_from_a_sender_that_exits_at_once(struct rig *rig)
{
	OK(run_pair(rig, receive_big, exit_with_nothing_closed));
}

static void serve_until_the_end(struct rig *rig)
{
	board->region = rig_expose(rig, &rig->b, rig_device(rig, BIG), BIG);
	board->pid = getpid();
	meet(rig);
	meet(rig);
}

static void await_stop(struct rig *rig, pid_t pid)
{
	char path[32];
	char state = 0;

	snprintf(path, sizeof(path), "/proc/%d/stat", (int)pid);
	while (state != 'T') {
		FILE *file = fopen(path, "re");

		assert_true(file && fscanf(file, "%*s %*s %c", &state) == 1);
		fclose(file);
		rig_progress(rig);
	}
}

/* The endpoint's own address stands for a healthy peer. */
static void send_past_a_stalled_write(struct rig *rig)
{
	struct op *later = new_send(rig, HOST, 8);
	struct op *write;
	const struct op *recv;
	const fi_addr_t stalled = rig->a.peer;

	meet(rig);
	write = new_access(rig, CALL_WRITE, DEVICE, board->region, 0, BIG);
	rig_done(rig, rig->a.cq[TX], post_access(rig, CALL_WRITE, HOST, board->region, 0, 8));
	kill(board->pid, SIGSTOP);
	await_stop(rig, board->pid);
	OK(op_call(rig->a.ep, write, CALL_WRITE, FORM_PLAIN));
	assert_int_equal(op_call(rig->a.ep, later, CALL_TSEND, FORM_PLAIN), -FI_EAGAIN);
	recv = trecv(rig, HOST, 8, 1);
	rig->a.peer = rig_address(&rig->a, rig->a.ep);
	rig_done(rig, rig->a.cq[TX], tsend(rig, HOST, 8, 1));
	rig_done(rig, rig->b.cq[RX], recv);
	rig->a.peer = stalled;
	kill(board->pid, SIGCONT);
	rig_done(rig, rig->a.cq[TX], write);
	meet(rig);
}

static void lets_no_peer_hold_up_another(struct rig *rig)
{
	OK(run_pair(rig, send_past_a_stalled_write, serve_until_the_end));
}

static int count_pidfds(void)
{
	int count = 0;

	for (int fd = 0; fd < 1024; fd++) {
		char path[32];
		char target[64] = "";

		snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
		count += readlink(path, target, sizeof(target) - 1) > 0 && strstr(target, "pidfd");
	}
	return count;
}

static void write_and_vanish(struct rig *rig)
{
	meet(rig);
	rig_done(rig, rig->a.cq[TX], post_access(rig, CALL_WRITE, HOST, board->region, 0, 8));
	meet(rig);
	meet(rig);
	_exit(0);
}

static void await_the_descriptor(struct rig *rig)
{
	const int64_t deadline = hmem_deadline(30000);

	board->region = rig_expose(rig, &rig->b, rig_device(rig, BIG), BIG);
	meet(rig);
	meet(rig);
	rig_skip_if(!count_pidfds(), "this kernel gives no descriptor for a process");
	meet(rig);
	while (count_pidfds()) {
		assert_true(hmem_time_left(deadline, 1));
		rig_progress(rig);
		usleep(10000);
	}
}

static void closes_the_descriptor_of_an_idle_peer_that_has_gone(struct rig *rig)
{
	OK(run_pair(rig, await_the_descriptor, write_and_vanish));
}

int main(void)
{
	enum {
		EACH = ON_RXM | ON_TCP | ON_SHM | ONLY_AS_PEERS
	};
	const struct rig_test tests[] = {
		SCENE_LOADING(takes_one_copy_on_one_node,
			      ON_RXM | ON_TCP | ON_SHM | ONLY_AS_NEIGHBOURS, CUDA),
		SCENE_LOADING(takes_one_copy_on_one_node, ON_RXM | ONLY_AS_NEIGHBOURS, HIP5),
		SCENE_LOADING(takes_one_copy_on_one_node, ON_RXM | ONLY_AS_NEIGHBOURS, HIP7),
		SCENE_LOADING(takes_one_copy_on_one_node, ON_RXM | ONLY_AS_NEIGHBOURS, ZE),
		SCENE_LOADING(keeps_a_cuda_mapping_only_if_asked, ON_RXM | ONLY_AS_NEIGHBOURS,
			      CUDA),
		SCENE_LOADING(crosses_from_one_gpu_to_another, ON_RXM | ONLY_AS_NEIGHBOURS, CUDA),
		SCENE_LOADING(falls_through_when_ipc_is_forbidden, ON_RXM | ONLY_AS_NEIGHBOURS,
			      CUDA),
		SCENE_LOADING(pipelines_a_huge_message, ON_RXM | ONLY_OVER_THE_WIRE, CUDA),
		SCENE_LOADING(serves_from_a_sleeping_process, EACH, CUDA),
		SCENE_LOADING(outlives_a_peer_that_dies, EACH, CUDA),
		SCENE_LOADING(delivers_from_a_sender_that_exits_at_once, EACH, CUDA),
		SCENE_LOADING(lets_no_peer_hold_up_another, ON_RXM | ON_TCP | ONLY_AS_PEERS, CUDA),
		SCENE_LOADING(closes_the_descriptor_of_an_idle_peer_that_has_gone,
			      ON_RXM | ON_TCP | ON_SHM | ONLY_AS_NEIGHBOURS, CUDA),
	};

	return scene_main(tests, HMEM_COUNT(tests));
}
