/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Runs one random job of three ranks twice: on host memory with no hook, then on device memory with
 * it. Both runs must find the same data and entries. In most rounds one rank is late or stopped,
 * and the others must finish what does not involve it. Each round has a multi-receive buffer, which
 * is cancelled at its end. The bounce pool is small, and many sizes lie around its limit.
 *
 *   HMEM_TEST_SEED=n     which sequence; 1 unless set
 *   HMEM_TEST_LENGTH=n   operations in it; 144 unless set, or 24 under ThreadSanitizer
 */
#include <inttypes.h>
#include <sys/mman.h>

#include "job.h"

#define POOL_LIMIT (512 * HMEM_KIB)
#define POOL_LIMIT_TEXT "512K"
#define SLOT (2 * POOL_LIMIT)
#define LONG_SLOT (10 * HMEM_MIB) /* the last step's, which may be moved in chunks */
#define ARENA ((ROUND - 1) * SLOT + LONG_SLOT)
#define MOST_UNTAGGED (POOL_LIMIT / 4)
#define MULTI_ROOM (ROUND * (MOST_UNTAGGED + GUARD))

enum {
	RANKS = 3,
	ROUND = 12, /* operations in flight together */
	USUAL_LENGTH = JOB_TSAN ? 24 : 144,
	NOBODY = -1,
	BRIEF_POLLS = 50
};

enum kind {
	TAGGED,
	UNTAGGED, /* received in the multi-receive buffer */
	WRITE,
	READ,
	KINDS
};

enum absence {
	LATE,	 /* it stops before it has posted anything but its multi-receive buffer */
	STOPPED, /* it stops with its own operations in flight */
	ABSENCES
};

/* What a run finds of a step. Every field is a word, so that a difference can be named. */
enum finding {
	TX_ENTRIES,
	TX_FLAGS,
	RX_ENTRIES,
	RX_FLAGS,
	RX_LEN,
	RX_TAG,
	RX_DATA,
	DATA_HASH,
	CANCELLATIONS, /* of rank N's multi-receive buffer, in step N of each round */
	FINDINGS
};

static const char *const kind_names[KINDS] = { "tagged send", "send", "write", "read" };
static const char *const finding_names[FINDINGS] = {
	"transmit entries", "transmit flags", "receive entries", "receive flags", "length", "tag",
	"CQ data",	    "data",	      "cancellations"
};

struct step {
	enum kind kind;
	int ranks[2]; /* by enum side: the initiator and the target */
	enum memory memories[2];
	size_t len;
	size_t room;
	unsigned seed;
	bool posted[2];
	uint64_t *found;
};

/* One rank's view. All ranks draw the same random numbers, and so make the same plan. */
struct run {
	struct rig *rig;
	uint64_t random;
	char *arenas[2]; /* by enum memory, with a slot for each step */
	char *region;	 /* host memory that the others read and write, likewise */
	char *multi;
	char *scratch;
	int absent;
	enum absence absence;
	struct step steps[ROUND];
};

/* Shared with the ranks, which each fill in their own side of a step. */
static struct fi_rma_iov *regions;
static uint64_t (*findings)[FINDINGS];
static size_t length;

static uint64_t setting(const char *name, uint64_t otherwise)
{
	const char *text = getenv(name);

	return text ? strtoull(text, NULL, 0) : otherwise;
}

static size_t pick(struct run *run, size_t choices)
{
	return scene_random(&run->random, choices);
}

static size_t index_of(const struct run *run, const struct step *step)
{
	return (size_t)(step - run->steps);
}

static size_t pick_len(struct run *run, const struct step *step)
{
	static const size_t limits[] = { 16, 300, 20000, MOST_UNTAGGED };
	static const size_t edges[] = { POOL_LIMIT / 4, POOL_LIMIT / 2, POOL_LIMIT,
					POOL_LIMIT * 3 / 2 };

	if (step->kind >= WRITE && index_of(run, step) == ROUND - 1 && pick(run, 2))
		return LONG_SLOT - GUARD - pick(run, HMEM_MIB);
	if (step->kind != UNTAGGED && pick(run, 2)) {
		const size_t edge = edges[pick(run, HMEM_COUNT(edges))];

		return edge - 1 + pick(run, 3);
	}
	return 1 + pick(run, limits[pick(run, HMEM_COUNT(limits))]);
}

static void plan(struct run *run, struct step *step, uint64_t *found)
{
	*step = (struct step){ .kind = (enum kind)pick(run, KINDS) };
	step->found = found;
	step->ranks[TX] = (int)pick(run, RANKS);
	step->ranks[RX] = (step->ranks[TX] + 1 + (int)pick(run, RANKS - 1)) % RANKS;
	for (enum side side = TX; side <= RX; side++)
		step->memories[side] = pick(run, 5) ? DEVICE : HOST;
	step->len = pick_len(run, step);
	step->room = step->len + (step->kind == TAGGED ? pick(run, GUARD / 2) : 0);
	step->seed = (unsigned)pick(run, 1000);
}

static char *buffer_of(const struct run *run, const struct step *step, enum side side)
{
	const bool exposed = side == RX && step->kind >= WRITE;

	return (exposed ? run->region : run->arenas[step->memories[side]]) +
	       index_of(run, step) * SLOT;
}

static enum side sink_side(const struct step *step)
{
	return step->kind == READ ? TX : RX;
}

static void fill_buffers(struct run *run, const struct step *step)
{
	const enum side sink = sink_side(step);
	const enum side source = sink == TX ? RX : TX;

	if (step->ranks[source] == job_rank)
		rig_fill(buffer_of(run, step, source), step->len, step->seed);
	if (step->ranks[sink] == job_rank && step->kind != UNTAGGED)
		rig_write(buffer_of(run, step, sink),
			  memset(run->scratch, RIG_BLANK, step->len + GUARD), step->len + GUARD);
}

static uint64_t hash(struct run *run, const char *buf, size_t len)
{
	rig_read(run->scratch, buf, len);
	return hmem_hash(run->scratch, len);
}

/* An untagged message carries the number of its step as CQ data. */
static ssize_t post_transmit(struct run *run, struct step *step)
{
	const size_t index = index_of(run, step);
	const struct fi_rma_iov *region = &regions[step->ranks[RX]];
	const struct fi_rma_iov remote = { region->addr + index * SLOT, step->len, region->key };
	const struct iovec iov = { buffer_of(run, step, TX), step->len };
	const fi_addr_t peer = job_address(step->ranks[RX]);
	const struct fi_msg_rma msg = { &iov, NULL, 1, peer, &remote, 1, step, 0 };
	struct fid_ep *ep = run->rig->a.ep;

	if (step->kind == TAGGED)
		return fi_tsend(ep, iov.iov_base, step->len, NULL, peer, index, step);
	if (step->kind == UNTAGGED)
		return fi_senddata(ep, iov.iov_base, step->len, NULL, index, peer, step);
	if (step->kind == WRITE)
		return fi_writemsg(ep, &msg, FI_COMPLETION | FI_DELIVERY_COMPLETE);
	return fi_readmsg(ep, &msg, FI_COMPLETION);
}

static ssize_t post_receive(struct run *run, struct step *step)
{
	if (step->kind != TAGGED)
		return 0;
	return fi_trecv(run->rig->a.ep, buffer_of(run, step, RX), step->room, NULL, FI_ADDR_UNSPEC,
			index_of(run, step), 0, step);
}

/* What gets -FI_EAGAIN is tried again in the next pass, so that no peer holds up the others. */
static void post_what_can_go(struct run *run)
{
	for (struct step *step = run->steps; step < run->steps + ROUND; step++) {
		for (enum side side = TX; side <= RX; side++) {
			ssize_t ret;

			if (step->ranks[side] != job_rank || step->posted[side])
				continue;
			ret = (side == TX ? post_transmit : post_receive)(run, step);
			step->posted[side] = ret != -FI_EAGAIN;
			OK(step->posted[side] ? ret : 0);
		}
	}
}

/* The data is hashed as soon as its entry is seen, since it must be on the device by then. */
static void note_transmit(struct run *run, const struct fi_cq_err_entry *entry)
{
	struct step *step = entry->op_context;

	OK(entry->err);
	assert_in_range(index_of(run, step), 0, ROUND - 1);
	step->found[TX_ENTRIES]++;
	step->found[TX_FLAGS] = entry->flags;
	if (step->kind == READ)
		step->found[DATA_HASH] = hash(run, buffer_of(run, step, TX), step->len + GUARD);
}

static void note_receive(struct run *run, const struct fi_cq_err_entry *entry)
{
	const bool is_multi = entry->op_context == run->multi;
	struct step *step = is_multi ? run->steps + entry->data : entry->op_context;

	OK(entry->err);
	assert_in_range(index_of(run, step), 0, ROUND - 1);
	step->found[RX_ENTRIES]++;
	step->found[RX_FLAGS] = entry->flags;
	step->found[RX_LEN] = entry->len;
	step->found[RX_TAG] = entry->flags & FI_TAGGED ? entry->tag : 0;
	step->found[RX_DATA] = entry->flags & FI_REMOTE_CQ_DATA ? entry->data : 0;
	if (is_multi)
		assert_true(hmem_within((uintptr_t)entry->buf, entry->len, (uintptr_t)run->multi,
					MULTI_ROOM));
	step->found[DATA_HASH] = is_multi ? hash(run, entry->buf, entry->len) :
					    hash(run, buffer_of(run, step, RX), step->len + GUARD);
}

static void make_progress(struct run *run)
{
	struct fi_cq_err_entry entry;

	post_what_can_go(run);
	while (rig_poll(run->rig->a.cq[TX], &entry))
		note_transmit(run, &entry);
	while (rig_poll(run->rig->a.cq[RX], &entry))
		note_receive(run, &entry);
	rig_progress(run->rig);
}

/* This rank's first step that still lacks an entry, leaving out those that involve `absent`. */
static const struct step *unfinished(const struct run *run, int absent)
{
	for (const struct step *step = run->steps; step < run->steps + ROUND; step++) {
		if (step->ranks[TX] == absent || step->ranks[RX] == absent)
			continue;
		if ((step->ranks[TX] == job_rank && !step->found[TX_ENTRIES]) ||
		    (step->ranks[RX] == job_rank && step->kind < WRITE && !step->found[RX_ENTRIES]))
			return step;
	}
	return NULL;
}

static void finish_without(struct run *run, int absent)
{
	const int64_t deadline = hmem_deadline(JOB_PATIENCE_MS);
	const struct step *step;

	while ((step = unfinished(run, absent))) {
		if (!hmem_time_left(deadline, 1))
			fail_msg("rank %d waits for a %s of %zu bytes from %d to %d; absent: %d",
				 job_rank, kind_names[step->kind], step->len, step->ranks[TX],
				 step->ranks[RX], absent);
		make_progress(run);
	}
}

static void be_absent(struct run *run)
{
	if (run->absence == STOPPED)
		make_progress(run);
	job_stop();
}

/*
 * One of the ranks that are present continues the absent one, when its own work without that one is
 * done. shm completes an endpoint's long transmits in order, so there it only polls for a while.
 */
static void go_on_without_the_absent(struct run *run)
{
	if (job_rank == (run->absent + 1) % RANKS) {
		job_await_stop(run->absent);
		for (int i = 0; i < BRIEF_POLLS; i++)
			make_progress(run);
		if (run->rig->target != ON_SHM)
			finish_without(run, run->absent);
		job_continue(run->absent);
	}
}

static void post_multi_receive(struct run *run)
{
	const struct iovec iov = { run->multi, MULTI_ROOM };
	const struct fi_msg msg = { &iov, NULL, 1, FI_ADDR_UNSPEC, run->multi, 0 };

	POST(run->rig, fi_recvmsg(run->rig->a.ep, &msg, FI_MULTI_RECV | FI_COMPLETION));
}

static void cancel_multi_receive(struct run *run)
{
	const struct node *self = &run->rig->a;
	struct fi_cq_err_entry entry;

	assert_true(fi_cancel(&self->ep->fid, run->multi) >= 0);
	entry = job_wait(run->rig, RX);
	do {
		assert_ptr_equal(entry.op_context, run->multi);
		run->steps[job_rank].found[CANCELLATIONS] += entry.err == FI_ECANCELED;
	} while (rig_poll(self->cq[RX], &entry));
}

static void play_round(struct run *run, uint64_t (*found)[FINDINGS])
{
	run->absent = (int)pick(run, RANKS + 1) - 1;
	run->absence = (enum absence)pick(run, ABSENCES);
	for (struct step *step = run->steps; step < run->steps + ROUND; step++) {
		plan(run, step, *found++);
		fill_buffers(run, step);
	}
	post_multi_receive(run);
	job_barrier(run->rig);
	if (run->absent == job_rank)
		be_absent(run);
	else if (run->absent != NOBODY)
		go_on_without_the_absent(run);
	finish_without(run, NOBODY);
	job_barrier(run->rig);
	for (struct step *step = run->steps; step < run->steps + ROUND; step++)
		if (step->kind == WRITE && step->ranks[RX] == job_rank)
			step->found[DATA_HASH] =
				hash(run, buffer_of(run, step, RX), step->len + GUARD);
	cancel_multi_receive(run);
}

static void play(struct rig *rig)
{
	struct run run = { .rig = rig,
			   .random = scene_seed(0),
			   .arenas = { job_host(ARENA), job_buffer(ARENA) },
			   .region = job_host(ARENA),
			   .multi = job_buffer(MULTI_ROOM),
			   .scratch = job_host(LONG_SLOT) };

	regions[job_rank] = rig_expose(rig, &rig->a, run.region, ARENA);
	for (size_t first = 0; first < length; first += ROUND)
		play_round(&run, findings + first);
	if (rig->a.hook) {
		assert_true(rig_stats(&rig->a).staged.bytes > 0);
		assert_in_range(rig_stats(&rig->a).pinned_peak, 0, POOL_LIMIT);
		assert_int_equal(rig_stats(&rig->a).in_flight, 0);
	}
}

static void compare(uint64_t (*plain)[FINDINGS], uint64_t (*hooked)[FINDINGS])
{
	for (size_t step = 0; step < length; step++)
		for (enum finding i = 0; i < FINDINGS; i++)
			if (hooked[step][i] != plain[step][i])
				fail_msg("operation %zu: %s is %#" PRIx64
					 ", and with no hook %#" PRIx64,
					 step, finding_names[i], hooked[step][i], plain[step][i]);
}

static void three_ranks_match_a_run_with_no_hook(struct rig *rig)
{
	struct job job = { .ranks = RANKS,
			   .run = play,
			   .caps = FI_RMA | FI_MULTI_RECV,
			   .min_multi_recv = 1,
			   .unhooked = true };
	const size_t size = 2 * length * sizeof(*findings);
	uint64_t(*plain)[FINDINGS] = job_share(size);

	rig_set("BOUNCE_MAX_SIZE", POOL_LIMIT_TEXT);
	findings = plain;
	job_run(rig, &job);
	findings = plain + length;
	job.unhooked = false;
	job_run(rig, &job);
	compare(plain, findings);
	munmap(plain, size);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(three_ranks_match_a_run_with_no_hook, ON_RXM | ON_TCP | ON_SHM,
			 WITH_NO_GPU),
	};

	length = (hmem_max(setting("HMEM_TEST_LENGTH", USUAL_LENGTH), 1) + ROUND - 1) / ROUND *
		 ROUND;
	regions = job_share(RANKS * sizeof(*regions));
	return scene_main(tests, HMEM_COUNT(tests));
}
