/* SPDX-License-Identifier: BSD-2-Clause */
/* A peer is late, stops, dies or restarts, while rank 0 moves device memory to or from it. */
#include <unistd.h>

#include "job.h"

#define LONG_LEN (24 * HMEM_MIB) /* several times what the hook has in flight */
#define MESSAGE_LEN HMEM_MIB

enum {
	HEALTHY = 1,
	FAULTY,
	SECOND, /* a second faulty rank, or the first one's successor */
	TAG = 1,
	WORD = 8,
	DEVICE_SEED = 100,
	REGION_SEED,
	WORD_SEED,
	SETTLE_POLLS = 300,
	RETRIES = 100
};

/* Rank 0 can see the others' regions, and so what a dead rank had received. */
static struct {
	struct fi_rma_iov remote;
	char bytes[LONG_LEN];
} * regions;

static void begin(struct rig *rig)
{
	if (job_rank)
		regions[job_rank].remote =
			rig_expose(rig, &rig->a, regions[job_rank].bytes, LONG_LEN);
	job_connect(rig);
}

static char *long_buffer(void)
{
	char *buf = job_buffer(LONG_LEN);

	rig_fill(buf, LONG_LEN, DEVICE_SEED);
	return buf;
}

/* The buffer is also the context. */
static void post_long(struct rig *rig, char *buf, int rank, bool read)
{
	const struct fi_rma_iov *remote = &regions[rank].remote;
	const fi_addr_t peer = job_address(rank);

	if (read)
		POST(rig,
		     fi_read(rig->a.ep, buf, LONG_LEN, NULL, peer, remote->addr, remote->key, buf));
	else
		POST(rig, fi_write(rig->a.ep, buf, LONG_LEN, NULL, peer, remote->addr, remote->key,
				   buf));
}

/*
 * Drives the provider beneath the hook. The chunks in flight complete and no more are posted, which
 * is how things stand when the network is fast and the program has been computing.
 */
static void let_posted_chunks_finish(const struct rig *rig)
{
	struct fid_cq *inner = rig_inner(&rig->a, rig->a.cq[TX]);
	struct fi_cq_tagged_entry unused;

	for (int i = 0; i < SETTLE_POLLS; i++) {
		fi_cq_read(inner, &unused, 0);
		usleep(100);
	}
}

static void receive_message(struct rig *rig, size_t len, unsigned seed)
{
	char *buf = job_buffer(len);

	POST(rig, fi_trecv(rig->a.ep, buf, len, NULL, FI_ADDR_UNSPEC, TAG, 0, NULL));
	OK(job_wait(rig, RX).err);
	rig_expect(buf, len, seed);
}

static void send_message(struct rig *rig, char *buf, size_t len, int rank, unsigned seed)
{
	rig_fill(buf, len, seed);
	POST(rig, fi_tsend(rig->a.ep, buf, len, NULL, job_address(rank), TAG, buf));
}

static void be_healthy(struct rig *rig)
{
	receive_message(rig, WORD, WORD_SEED);
	receive_message(rig, MESSAGE_LEN, DEVICE_SEED);
}

/* Posts what be_healthy() receives, from host memory and then from device memory. */
static void send_to_the_healthy(struct rig *rig)
{
	send_message(rig, job_host(WORD), WORD, HEALTHY, WORD_SEED);
	send_message(rig, job_buffer(MESSAGE_LEN), MESSAGE_LEN, HEALTHY, DEVICE_SEED);
}

static void expect_successes(const struct rig *rig, int count, const void *not_this)
{
	for (int i = 0; i < count; i++) {
		const struct fi_cq_err_entry entry = job_wait(rig, TX);

		OK(entry.err);
		assert_ptr_not_equal(entry.op_context, not_this);
	}
}

static bool holds(const char *bytes, const char *expected)
{
	return !memcmp(bytes, expected, LONG_LEN);
}

/* The provider may report a write before it has landed. */
static void expect_whole_at_either(struct rig *rig, const char *buf)
{
	char *local = job_host(LONG_LEN);
	int64_t deadline = 0;

	rig_read(local, buf, LONG_LEN);
	while (!holds(regions[FAULTY].bytes, local) && !holds(regions[SECOND].bytes, local))
		if (!rig_retry(rig, &deadline))
			fail_msg("success was reported, and neither process has the same bytes");
}

static void outlive_a_restart(struct rig *rig)
{
	char *buf = long_buffer();
	struct fi_cq_err_entry entry;

	post_long(rig, buf, FAULTY, rig->argument);
	let_posted_chunks_finish(rig);
	job_kill(FAULTY);
	job_continue(SECOND);
	job_barrier(NULL);
	entry = job_wait(rig, TX);
	assert_ptr_equal(entry.op_context, buf);
	if (!entry.err)
		expect_whole_at_either(rig, buf);
}

static void play_restart(struct rig *rig)
{
	if (job_rank >= FAULTY)
		memset(regions[job_rank].bytes, job_rank, LONG_LEN);
	begin(rig);
	if (!job_rank) {
		outlive_a_restart(rig);
		return;
	}
	if (job_rank == SECOND) {
		assert_int_equal(regions[SECOND].remote.key, regions[FAULTY].remote.key);
		job_stop();
		job_take_over(rig, FAULTY);
	}
	job_barrier(rig);
}

/* The healthy peer's messages must not have to wait for the time limit on the dead ones. */
static void outlive_two_deaths(struct rig *rig, bool between_chunks)
{
	char *written = long_buffer();
	char *read = job_buffer(LONG_LEN);
	int failures = 0;

	if (!between_chunks) {
		job_await_stop(FAULTY);
		job_await_stop(SECOND);
	}
	post_long(rig, written, FAULTY, false);
	post_long(rig, read, SECOND, true);
	if (between_chunks)
		let_posted_chunks_finish(rig);
	job_kill(FAULTY);
	job_kill(SECOND);
	send_to_the_healthy(rig);
	for (int i = 0; i < 4; i++) {
		const struct fi_cq_err_entry entry = job_wait(rig, TX);
		const bool is_long = entry.op_context == written || entry.op_context == read;

		assert_int_equal(entry.err != 0, is_long);
		failures += is_long;
	}
	assert_int_equal(failures, 2);
	rig_expect_quiet(rig, rig->a.cq[TX]);
	if (rig->a.hook)
		assert_int_equal(rig_stats(&rig->a).in_flight, 0);
}

static void play_deaths(struct rig *rig)
{
	const bool between_chunks = rig->argument;

	begin(rig);
	if (!job_rank)
		outlive_two_deaths(rig, between_chunks);
	else if (job_rank == HEALTHY)
		be_healthy(rig);
	else if (!between_chunks)
		job_stop();
}

/* The peer is continued only when the write has been accepted, or refused many times. */
static void overwrite_the_end(struct rig *rig, char *word)
{
	const struct fi_rma_iov *remote = &regions[FAULTY].remote;
	const struct fi_rma_iov end = { remote->addr + LONG_LEN - WORD, WORD, remote->key };
	const struct iovec iov = { word, WORD };
	const struct fi_msg_rma msg = { &iov, NULL, 1, job_address(FAULTY), &end, 1, word, 0 };
	const uint64_t flags = FI_COMPLETION | FI_DELIVERY_COMPLETE;
	ssize_t ret = -FI_EAGAIN;

	for (int i = 0; i < RETRIES && ret == -FI_EAGAIN; i++) {
		ret = fi_writemsg(rig->a.ep, &msg, flags);
		rig_progress(rig);
	}
	job_continue(FAULTY);
	OK(ret == -FI_EAGAIN ? RETRY(rig, fi_writemsg(rig->a.ep, &msg, flags)) : ret);
}

static void pass_a_stopped_peer(struct rig *rig)
{
	char *stuck = long_buffer();
	char *passing = job_buffer(LONG_LEN);
	char *word = job_host(WORD);

	job_await_stop(FAULTY);
	post_long(rig, stuck, FAULTY, false);
	send_to_the_healthy(rig);
	post_long(rig, passing, HEALTHY, true);
	expect_successes(rig, 3, stuck);
	rig_expect(passing, LONG_LEN, REGION_SEED);

	rig_fill(word, WORD, WORD_SEED);
	overwrite_the_end(rig, word);
	expect_successes(rig, 2, NULL);
	rig_expect(regions[FAULTY].bytes, LONG_LEN - WORD, DEVICE_SEED);
	rig_expect(regions[FAULTY].bytes + LONG_LEN - WORD, WORD, WORD_SEED);
}

static void play_stop(struct rig *rig)
{
	if (job_rank == HEALTHY)
		rig_fill(regions[HEALTHY].bytes, LONG_LEN, REGION_SEED);
	else if (job_rank == FAULTY)
		memset(regions[FAULTY].bytes, 0, LONG_LEN);
	begin(rig);
	if (!job_rank)
		pass_a_stopped_peer(rig);
	else if (job_rank == HEALTHY)
		be_healthy(rig);
	else
		job_stop();
}

/* The provider says -FI_EAGAIN until the peer has answered its request to connect. */
static void send_to_a_late_peer(struct rig *rig)
{
	char *buf = job_buffer(MESSAGE_LEN);
	uint64_t before;

	job_await_stop(FAULTY);
	rig_fill(buf, MESSAGE_LEN, DEVICE_SEED);
	before = sim()->copied_bytes;
	OK(fi_tsend(rig->a.ep, buf, MESSAGE_LEN, NULL, job_address(FAULTY), TAG, buf));
	for (int i = 0; i < RETRIES; i++)
		rig_progress(rig);
	assert_int_equal(sim()->copied_bytes - before, MESSAGE_LEN);
	send_to_the_healthy(rig);
	expect_successes(rig, 2, buf);
	before = sim()->copied_bytes;
	job_continue(FAULTY);
	expect_successes(rig, 1, NULL);
	assert_int_equal(sim()->copied_bytes, before);
}

static void play_lateness(struct rig *rig)
{
	if (!job_rank) {
		send_to_a_late_peer(rig);
	} else if (job_rank == HEALTHY) {
		be_healthy(rig);
	} else {
		job_stop();
		receive_message(rig, MESSAGE_LEN, DEVICE_SEED);
	}
}

static void long_rma_across_a_restart_fails_or_is_whole(struct rig *rig)
{
	job_skip_under_tsan();
	job_run(rig, &(struct job){ .ranks = SECOND + 1, .run = play_restart, .caps = FI_RMA });
}

static void long_rma_with_a_dead_peer_fails(struct rig *rig)
{
	rig_skip_if(rig->argument && job_is_control(), "only the hook makes chunks");
	job_skip_under_tsan();
	job_run(rig, &(struct job){ .ranks = SECOND + 1, .run = play_deaths, .caps = FI_RMA });
}

static void a_stopped_peer_holds_up_only_itself(struct rig *rig)
{
	job_skip_under_tsan();
	job_run(rig, &(struct job){ .ranks = FAULTY + 1, .run = play_stop, .caps = FI_RMA });
}

static void a_send_to_a_late_peer_is_copied_once(struct rig *rig)
{
	rig_skip_if(job_is_control(), "only the hook accepts such a send");
	job_run(rig, &(struct job){ .ranks = FAULTY + 1, .run = play_lateness });
}

int main(void)
{
	static const struct rig_test tests[] = {
		{ "a_write_across_a_restart_fails_or_is_whole",
		  long_rma_across_a_restart_fails_or_is_whole, ON_RXM | ON_TCP, WITH_NO_GPU, NULL },
		{ "a_read_across_a_restart_fails_or_is_whole",
		  long_rma_across_a_restart_fails_or_is_whole, ON_RXM | ON_TCP, WITH_NO_GPU,
		  "read" },
		RIG_TEST(long_rma_with_a_dead_peer_fails, ON_RXM | ON_TCP, WITH_NO_GPU),
		/* The provider reports nothing then, so this lasts for the hook's time limit. */
		{ "long_rma_fails_after_a_death_between_chunks", long_rma_with_a_dead_peer_fails,
		  ON_RXM, WITH_NO_GPU, "between chunks" },
		/* shm writes to a stopped process with no help from it. */
		RIG_TEST(a_stopped_peer_holds_up_only_itself, ON_RXM | ON_TCP, WITH_NO_GPU),
		RIG_TEST(a_send_to_a_late_peer_is_copied_once, ON_RXM | ON_TCP | ON_SHM,
			 WITH_NO_GPU),
	};

	regions = job_share(JOB_MOST_RANKS * sizeof(*regions));
	return scene_main(tests, HMEM_COUNT(tests));
}
