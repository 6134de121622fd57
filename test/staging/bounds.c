/* SPDX-License-Identifier: BSD-2-Clause */
/* What staging may cost in pinning, in copying during one call, in host memory and in stack. */
#include <stdio.h>
#include <ucontext.h>
#include <unistd.h>

#include "job.h"

#define SMALL_LIMIT (4 * HMEM_MIB) /* of the bounce pool */
#define SMALL_LIMIT_TEXT "4M"
#define MOST_COPIED_BY_A_CALL (16 * HMEM_MIB)
#define MOST_ADDED_STACK (6 * HMEM_KIB)
#define STACK_BYTES (256 * HMEM_KIB)
#define CHUNKED_LEN (9 * HMEM_MIB) /* long enough to be moved in chunks */

#ifdef HMEM_ASAN
#define SANITIZED true
#else
#define SANITIZED JOB_TSAN
#endif

enum {
	MOST_STEPS = 4,
	MOST_PEERS = 3,
	STACK_PAINT = 0xa5
};

/* A round of traffic that is repeated. Each step sends `len` bytes to a buffer of `room`. */
struct round {
	struct {
		size_t len;
		size_t room;
	} steps[MOST_STEPS];
	bool together; /* all steps are in flight at once */
};

/* Its contents do not matter, and the rig would spend long on filling it. */
static char *unfilled_device(size_t len)
{
	char *buf = hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, len);

	assert_non_null(buf);
	return buf;
}

static void await_pairs(struct rig *rig, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		OK(rig_wait(rig, rig->a.cq[TX]).err);
		OK(rig_wait(rig, rig->a.cq[RX]).err);
	}
}

/* Node a sends to itself, so that one pool serves both sides. */
static void play_round(struct rig *rig, const struct round *round, char *buf, fi_addr_t self)
{
	size_t in_flight = 0;

	for (size_t i = 0; i < MOST_STEPS && round->steps[i].len; i++) {
		POST(rig,
		     fi_recv(rig->a.ep, buf, round->steps[i].room, NULL, FI_ADDR_UNSPEC, NULL));
		POST(rig, fi_send(rig->a.ep, buf, round->steps[i].len, NULL, self, NULL));
		if (round->together)
			in_flight++;
		else
			await_pairs(rig, 1);
	}
	await_pairs(rig, in_flight);
}

/* Returns how many calls pinned memory in the rounds after the first few. */
static uint64_t count_late_pins(struct rig *rig, const struct round *round, size_t limit, int warm,
				int steady)
{
	char *buf = unfilled_device(2 * limit);
	uint64_t pins = 0;
	fi_addr_t self;

	rig_open(rig, NULL);
	self = rig_address(&rig->a, rig->a.ep);
	for (int i = 0; i < warm + steady; i++) {
		if (i == warm)
			pins = sim()->calls[SIMGPU_PIN];
		play_round(rig, round, buf, self);
	}
	pins = sim()->calls[SIMGPU_PIN] - pins;
	assert_in_range(rig_stats(&rig->a).pinned_peak, 0, limit);
	rig_close(rig);
	OK(hmem_gpu_free(gpu, HMEM_GPU_PLAIN, buf));
	return pins;
}

static void pinning_stops_with_a_huge_receive_buffer(struct rig *rig)
{
	job_skip_under_tsan();
	for (size_t mib = 129; mib <= 200; mib += 71) {
		const struct round round = { .steps = { { 8, mib * HMEM_MIB }, { 8, 8 } } };

		assert_int_equal(count_late_pins(rig, &round, 256 * HMEM_MIB, 3, 3), 0);
	}
}

static void pinning_stops_with_a_long_and_a_short_exchange(struct rig *rig)
{
	const struct round round = { .steps = { { 65 * HMEM_MIB, 65 * HMEM_MIB },
						{ HMEM_MIB, HMEM_MIB } } };

	job_skip_under_tsan();
	assert_int_equal(count_late_pins(rig, &round, 256 * HMEM_MIB, 3, 1), 0);
}

/* The pool has room for this buffer, unless it rounds the size up by far too much. */
static void a_buffer_of_over_half_the_limit_is_pinned(struct rig *rig)
{
	const size_t len = SMALL_LIMIT / 2 + SMALL_LIMIT / 8;
	char *from = rig_device(rig, len);
	char *to = rig_host(rig, len);

	rig_set("BOUNCE_MAX_SIZE", SMALL_LIMIT_TEXT);
	rig_open(rig, NULL);
	OK(fi_recv(rig->a.ep, rig_device(rig, LEN), LEN, NULL, FI_ADDR_UNSPEC, NULL));
	for (int i = 0; i < 3; i++)
		rig_transfer(rig, from, to, len);
	assert_int_equal(rig_stats(&rig->a).bounce_overflows, 0);
}

static size_t size_near_the_limit(uint64_t *random)
{
	static const size_t eighths[] = { 0, 0, 1, 2, 2, 3, 4, 4, 6, 8, 9 };
	const size_t size = SMALL_LIMIT / 8 * eighths[scene_random(random, HMEM_COUNT(eighths))];

	return size ? size - 1 + scene_random(random, 3) : 1 + scene_random(random, 70000);
}

/* Most messages are short whatever their receive's size, as pinning does not depend on the data. */
static struct round random_round(uint64_t *random)
{
	struct round round = { .together = scene_random(random, 2) };
	const size_t steps = 2 + scene_random(random, MOST_STEPS - 1);

	for (size_t i = 0; i < steps; i++) {
		round.steps[i].room = size_near_the_limit(random);
		round.steps[i].len = scene_random(random, 4) ? 1 : round.steps[i].room;
	}
	return round;
}

static void pinning_stops_with_any_mix_of_sizes(struct rig *rig)
{
	uint64_t random = scene_seed(0);

	rig_set("BOUNCE_MAX_SIZE", SMALL_LIMIT_TEXT);
	for (size_t mix = 0; mix < scene_size(JOB_TSAN ? 4 : 24, 1000); mix++) {
		const struct round round = random_round(&random);
		const uint64_t pins = count_late_pins(rig, &round, SMALL_LIMIT, 8, 4);

		for (size_t i = 0; pins && i < MOST_STEPS && round.steps[i].len; i++)
			print_error("%zu bytes into %zu, %s\n", round.steps[i].len,
				    round.steps[i].room, round.together ? "together" : "in turn");
		assert_int_equal(pins, 0);
	}
}

/* Checks what has been copied since the last check. */
static void expect_little_copying(uint64_t *copied)
{
	const uint64_t now = sim()->copied_bytes;

	assert_in_range(now - *copied, 0, MOST_COPIED_BY_A_CALL);
	*copied = now;
}

/* Reads each of node a's CQs and counters in turn, any of which may move the chunks along. */
static void poll_in_turn(struct rig *rig, size_t entries, uint64_t *copied)
{
	const int64_t deadline = hmem_deadline(JOB_PATIENCE_MS);
	struct fi_cq_err_entry entry;

	for (enum side side = RX; entries; side = side == TX ? RX : TX) {
		assert_true(hmem_time_left(deadline, 1));
		if (rig_poll(rig->a.cq[side], &entry)) {
			OK(entry.err);
			entries--;
		}
		expect_little_copying(copied);
		fi_cntr_read(rig->a.cntr[side]);
		expect_little_copying(copied);
		assert_false(rig_poll(rig->b.cq[RX], &entry));
	}
}

static void move_in_small_steps(struct rig *rig, const fi_addr_t *peers, size_t count, size_t len)
{
	char *device = unfilled_device(len);
	const struct fi_rma_iov remote = rig_expose(rig, &rig->b, rig_host(rig, len), len);
	uint64_t copied = sim()->copied_bytes;
	const uint64_t before = copied;

	for (size_t i = 0; i < count; i++) {
		OK(fi_write(rig->a.ep, device, len, NULL, peers[i], remote.addr, remote.key, NULL));
		expect_little_copying(&copied);
	}
	poll_in_turn(rig, count, &copied);
	for (size_t i = 0; i < count; i++) {
		OK(fi_read(rig->a.ep, device, len, NULL, peers[i], remote.addr, remote.key, NULL));
		expect_little_copying(&copied);
	}
	poll_in_turn(rig, count, &copied);
	assert_int_equal(copied - before, 2 * count * len);
	OK(hmem_gpu_free(gpu, HMEM_GPU_PLAIN, device));
}

/* The simulated NIC completes each chunk at once, so its CQ is never empty while chunks remain. */
static void one_poll_copies_a_few_chunks(struct rig *rig)
{
	job_skip_under_tsan();
	OPEN(rig, .caps = FI_RMA, .counters = true);
	exchange(rig, HOST);
	move_in_small_steps(rig, &rig->a.peer, 1, 40 * HMEM_MIB);
}

static void one_poll_copies_a_few_chunks_among_several_peers(struct rig *rig)
{
	struct fid_ep *eps[MOST_PEERS];
	fi_addr_t peers[MOST_PEERS];

	job_skip_under_tsan();
	OPEN(rig, .caps = FI_RMA, .counters = true);
	for (size_t i = 0; i < MOST_PEERS; i++) {
		OK(fi_endpoint(rig->b.domain, rig->b.info, &eps[i], NULL));
		rig_bind(rig, &rig->b, eps[i]);
		peers[i] = rig_address(&rig->a, eps[i]);
	}
	move_in_small_steps(rig, peers, MOST_PEERS, 17 * HMEM_MIB);
	for (size_t i = 0; i < MOST_PEERS; i++)
		close_ep(&eps[i]);
}

static size_t resident_bytes(void)
{
	FILE *file = fopen("/proc/self/statm", "r");
	char line[128] = "";
	char *second;

	assert_non_null(file);
	assert_non_null(fgets(line, sizeof(line), file));
	OK(fclose(file));
	assert_true(strtoul(line, &second, 10) > 0);
	return strtoul(second, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
}

/* Node a reads only its receive CQ, as a program does that waits for a reply. */
static void send_and_leave_the_entry(struct rig *rig, char *from, char *to, size_t len,
				     void *context)
{
	const int64_t deadline = hmem_deadline(JOB_PATIENCE_MS);
	struct fi_cq_err_entry entry;
	ssize_t ret = -FI_EAGAIN;

	OK(fi_recv(rig->b.ep, to, len, NULL, FI_ADDR_UNSPEC, NULL));
	do {
		assert_true(hmem_time_left(deadline, 1));
		if (ret == -FI_EAGAIN)
			ret = fi_send(rig->a.ep, from, len, NULL, rig->a.peer, context);
		assert_false(rig_poll(rig->a.cq[RX], &entry));
	} while (!rig_poll(rig->b.cq[RX], &entry));
	OK(entry.err);
}

/* The sanitizers keep freed memory for a while, so under them only the hook's figures count. */
static void an_unread_transmit_cq_costs_bounded_memory(struct rig *rig)
{
	static struct fi_context2 contexts[256];
	const size_t len = SMALL_LIMIT / 16;
	char *from = rig_device(rig, len);
	char *to = rig_host(rig, len);
	struct fi_hook_hmem_stats stats;
	size_t before;

	rig_set("BOUNCE_MAX_SIZE", SMALL_LIMIT_TEXT);
	rig_open(rig, NULL);
	rig_transfer(rig, from, to, len);
	before = resident_bytes();
	for (size_t i = 0; i < HMEM_COUNT(contexts); i++)
		send_and_leave_the_entry(rig, from, to, len, &contexts[i]);
	stats = rig_stats(&rig->a);
	assert_in_range(stats.pinned_peak + stats.bounce_overflows * len, len, 4 * SMALL_LIMIT);
	if (!SANITIZED)
		assert_in_range(resident_bytes(), 0, before + 6 * SMALL_LIMIT);
	for (size_t i = 0; i < HMEM_COUNT(contexts); i++)
		rig_done(rig, rig->a.cq[TX], &contexts[i]);
	rig_expect_quiet(rig, rig->a.cq[TX]);
}

/* What runs on a stack of its own. makecontext() cannot pass pointers. */
static struct {
	struct rig *rig;
	struct op *local;
	struct op *recv;
} workload;

static void make_one_call(const struct call *call, size_t len)
{
	struct rig *rig = workload.rig;
	struct call_args *args = &workload.local->args;

	args->data.iov[0].iov_len = args->remote.len = len;
	args->result = args->compare = args->data;
	if (call->family < CALL_WRITE)
		op_post(rig, rig->b.ep, workload.recv, call->family + 1, FI_COMPLETION);
	POST(rig, call_post(call, rig->a.ep, args));
	if (!call_is_inject(call))
		OK(rig_wait(rig, rig->a.cq[TX]).err);
	if (call->family < CALL_WRITE || call_has_cq_data(call))
		OK(rig_wait(rig, rig->b.cq[RX]).err);
}

static void make_every_call(void)
{
	for (const struct call *call = calls; call < calls + CALL_COUNT; call++) {
		if (call->family == CALL_RECV || call->family == CALL_TRECV)
			continue;
		make_one_call(call, sizeof(uint64_t));
		if (call->form == FORM_PLAIN && call->family < CALL_ATOMIC)
			make_one_call(call, call->family < CALL_WRITE ? HMEM_MIB : CHUNKED_LEN);
	}
}

static size_t depth_of(void (*function)(void), char *stack)
{
	ucontext_t caller;
	ucontext_t callee;
	size_t untouched = 0;

	OK(getcontext(&callee));
	callee.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = STACK_BYTES };
	callee.uc_link = &caller;
	memset(stack, STACK_PAINT, STACK_BYTES);
	makecontext(&callee, function, 0);
	OK(swapcontext(&caller, &callee));
	while (stack[untouched] == (char)STACK_PAINT)
		untouched++;
	return STACK_BYTES - untouched;
}

/* A first run is left out, since the dynamic loader takes kilobytes to bind each new symbol. */
static size_t stack_used(struct rig *rig, enum memory memory, bool unhooked,
			 enum fi_cq_format format)
{
	size_t depth;

	OPEN(rig, .caps = FI_TAGGED | FI_RMA | FI_ATOMIC, .format = format,
	     .unhooked = { unhooked, unhooked });
	workload.rig = rig;
	workload.local = op_new(rig, &rig->a, memory, CHUNKED_LEN);
	workload.recv = new_recv(rig, memory, HMEM_MIB);
	workload.local->args.remote =
		rig_expose(rig, &rig->b, rig_host(rig, CHUNKED_LEN), CHUNKED_LEN);
	make_every_call();
	depth = depth_of(make_every_call, rig_host(rig, STACK_BYTES));
	rig_close(rig);
	return depth;
}

static void the_hook_adds_little_stack(struct rig *rig)
{
	const enum fi_cq_format format = rig->argument ? FI_CQ_FORMAT_CONTEXT : FI_CQ_FORMAT_TAGGED;
	size_t bare;

	rig_skip_if(SANITIZED, "a sanitizer changes the size of every frame");
	bare = stack_used(rig, HOST, true, format);
	for (enum memory memory = HOST; memory <= DEVICE; memory++)
		assert_in_range(stack_used(rig, memory, false, format), 1, bare + MOST_ADDED_STACK);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(pinning_stops_with_a_huge_receive_buffer, ON_NIC_STAGED),
		RIG_TEST(pinning_stops_with_a_long_and_a_short_exchange, ON_NIC_STAGED),
		RIG_TEST(a_buffer_of_over_half_the_limit_is_pinned, ON_NIC_STAGED),
		RIG_TEST(pinning_stops_with_any_mix_of_sizes, ON_NIC_STAGED),
		RIG_TEST(one_poll_copies_a_few_chunks, ON_NIC_STAGED),
		RIG_TEST(one_poll_copies_a_few_chunks_among_several_peers, ON_NIC_STAGED),
		RIG_TEST(an_unread_transmit_cq_costs_bounded_memory,
			 ON_NIC_STAGED | ON_RXM | ON_TCP | ON_SHM),
		RIG_TEST(the_hook_adds_little_stack, ON_BOTH_PATHS | ON_RXM | ON_SHM),
		{ "the_hook_adds_little_stack_with_narrow_entries", the_hook_adds_little_stack,
		  ON_NIC_STAGED, .argument = "narrow" },
	};

	return scene_main(tests, HMEM_COUNT(tests));
}
