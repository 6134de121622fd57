/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Runs one random sequence of operations twice: on host memory with no hook, then on device memory
 * with it. Both runs must find the same data, completions and counts. Between peers, messages are
 * long enough for rendezvous, and most reads and writes go to device memory.
 *
 *   HMEM_TEST_SEED=n     which sequence; 1 unless set
 *   HMEM_TEST_LENGTH=n   operations in it; 400 unless set, or 200 between peers
 */
#include <inttypes.h>

#include "contract.h"

enum {
	ROUND = 8, /* operations in flight together */
	SLOT = 640 * 1024,
	LONGEST = 159 * 1024,
	LONGEST_BETWEEN_PEERS = SLOT - 1024,
	GAP = 16,
	USUAL_LENGTH = 400,
	INJECT_SIZE = 64
};

enum list {
	SOURCE,
	SINK,
	COMPARAND,
	LISTS
};

/* What a run finds. Every field is a word, so that a difference can be named. */
enum finding {
	TX_ENTRIES,
	TX_ERROR,
	TX_FLAGS,
	RX_ENTRIES,
	RX_ERROR,
	RX_FLAGS,
	RX_LEN,
	RX_TAG,
	RX_DATA,
	SINK_HASH,
	TX_COUNT,
	RX_COUNT,
	FINDINGS
};

static const char *const finding_names[FINDINGS] = {
	"transmit entries", "transmit error", "transmit flags", "receive entries",
	"receive error",    "receive flags",  "length",		"tag",
	"CQ data",	    "data",	      "transmit count", "receive count"
};

struct step {
	struct fi_context2 contexts[2];
	const struct call *calls[2]; /* a transmit, and for a message its receive */
	struct call_args args[2];
	struct call_list *sink;
	size_t len;
	enum memory target;
	bool unexpected;
	uint64_t *found;
};

struct run {
	struct rig *rig;
	bool hooked;
	uint64_t random;
	char *arenas[2];  /* by enum memory; a slot for each list of each step */
	char *targets[2]; /* likewise; a slot for each step */
	char *expected;	  /* what the target should come to hold */
	char *scratch;
	struct fi_rma_iov remotes[2];
	uint64_t counts[2];
	struct step steps[ROUND];
};

static uint64_t setting(const char *name, uint64_t otherwise)
{
	const char *text = getenv(name);

	return text ? strtoull(text, NULL, 0) : otherwise;
}

static size_t pick(struct run *run, size_t choices)
{
	run->random = run->random * 6364136223846793005ULL + 1442695040888963407ULL;
	return (run->random >> 33) % choices;
}

static const struct call *pick_call(struct run *run, unsigned families)
{
	const struct call *call;

	do {
		call = &calls[pick(run, CALL_COUNT)];
	} while (!(families & 1U << call->family));
	return call;
}

static size_t pick_len(struct run *run, const struct call *call)
{
	static const size_t limits[] = { 16, 300, 300, 5000, 20000, LONGEST - GAP };

	if (call->family >= CALL_ATOMIC)
		return sizeof(uint64_t) * (1 + pick(run, INJECT_SIZE / sizeof(uint64_t)));
	if (call_is_inject(call))
		return 1 + pick(run, INJECT_SIZE);
	if (run->rig->peers && !pick(run, 3))
		return 1 + pick(run, LONGEST_BETWEEN_PEERS - GAP);
	return (call->family >= CALL_WRITE) + pick(run, limits[pick(run, HMEM_COUNT(limits))]);
}

/* Cuts `len` bytes into segments, with blank gaps. They hold `bytes`, unless that is NULL. */
static void lay_out(struct run *run, struct step *step, enum list which, size_t len,
		    const char *bytes)
{
	const enum side side = which == SINK && step->calls[RX] ? RX : TX;
	const bool atomic = step->calls[TX]->family >= CALL_ATOMIC;
	struct call_args *args = &step->args[side];
	struct call_list *list = which == COMPARAND	 ? &args->compare :
				 which == SINK && atomic ? &args->result :
							   &args->data;
	const size_t unit = atomic ? sizeof(uint64_t) : 1;
	size_t offset = ((size_t)(step - run->steps) * LISTS + which) * SLOT + pick(run, 8) * unit;

	/*
	 * Some providers take an atomic's operands in one segment only. psm3 does so for receives,
	 * and its long writes from several segments do not land, with no hook too.
	 */
	const bool cut = call_takes_vector(step->calls[side]) &&
			 (run->rig->target != ON_PSM3 || (side == TX && step->calls[RX])) &&
			 (!atomic || run->rig->target & ON_NIC) && len >= 3 * unit;

	list->count = cut ? 1 + pick(run, 3) : 1;
	for (size_t i = 0; i < list->count; i++) {
		const size_t later = list->count - 1 - i;
		const size_t part = later ? unit * (1 + pick(run, len / unit - later)) : len;
		char *buf = run->arenas[pick(run, 5) && run->hooked ? DEVICE : HOST] + offset;

		list->iov[i] = (struct iovec){ buf, part };
		list->desc[i] = rig_desc(run->rig, side == TX ? &run->rig->a : &run->rig->b, buf);
		memset(run->scratch, RIG_BLANK, part + GAP);
		if (bytes) {
			memcpy(run->scratch, bytes, part);
			bytes += part;
		}
		rig_write(buf, run->scratch, part + GAP);
		offset += part + GAP;
		len -= part;
	}
	if (which == SINK)
		step->sink = list;
}

/* Whether the message can be sent before its receive is posted. */
static bool can_come_first(const struct rig *rig, const struct step *step)
{
	const bool has_data =
		call_has_cq_data(step->calls[TX]) || step->args[TX].flags & FI_REMOTE_CQ_DATA;

	/* With no hook, sockets then loses the CQ data, and 1.17's net crashes in its counter. */
	if ((rig->target == ON_SOCKETS && has_data) || (rig->target == ON_TCP && before(1, 18)))
		return false;
	return step->calls[TX]->family == CALL_TSEND;
}

static void plan_message(struct run *run, struct step *step, char *bytes)
{
	step->calls[RX] = pick_call(run, 1U << (step->calls[TX]->family + 1));
	if (step->calls[TX]->form == FORM_MSG && pick(run, 2))
		step->args[TX].flags |= FI_REMOTE_CQ_DATA;
	step->unexpected = !pick(run, 3) && can_come_first(run->rig, step);
	lay_out(run, step, SOURCE, step->len, bytes);
	lay_out(run, step, SINK, step->len + pick(run, 2) * pick(run, GAP), NULL);
}

static void plan_access(struct run *run, struct step *step, char *bytes)
{
	const enum call_family family = step->calls[TX]->family;
	const size_t offset = (size_t)(step - run->steps) * SLOT;
	uint64_t *expected = (void *)(run->expected + offset);
	const uint64_t *operands = (const void *)bytes;

	const struct fi_rma_iov *remote;

	if (run->rig->peers && family < CALL_ATOMIC && pick(run, 4) && run->hooked)
		step->target = DEVICE;
	remote = &run->remotes[step->target];
	step->args[TX].remote =
		(struct fi_rma_iov){ remote->addr + offset, step->len, remote->key };
	rig_fill(expected, step->len, (unsigned)pick(run, 1000));
	rig_write(run->targets[step->target] + offset, expected, step->len);
	if (family != CALL_READ)
		lay_out(run, step, SOURCE, step->len, bytes);
	if (family != CALL_WRITE && family != CALL_ATOMIC)
		lay_out(run, step, SINK, step->len, NULL);
	if (family == CALL_COMPARE)
		lay_out(run, step, COMPARAND, step->len, (const char *)expected);
	if (family == CALL_WRITE || family == CALL_COMPARE)
		memcpy(expected, bytes, step->len);
	else if (family != CALL_READ)
		for (size_t i = 0; i < step->len / sizeof(uint64_t); i++)
			expected[i] += operands[i];
}

static void plan(struct run *run, struct step *step, uint64_t *found)
{
	const bool has_tags = run->rig->options.caps & FI_TAGGED;
	const unsigned messages = 1U << CALL_SEND | (unsigned)has_tags << CALL_TSEND;
	const unsigned rma = 1U << CALL_WRITE | 1U << CALL_READ;
	const unsigned atomics = 1U << CALL_ATOMIC | 1U << CALL_FETCH | 1U << CALL_COMPARE;
	const bool has_atomics = run->rig->options.caps & FI_ATOMIC;
	char *bytes = run->scratch + SLOT;

	*step = (struct step){ .calls[TX] =
				       pick_call(run, messages | rma | has_atomics * atomics) };
	step->found = found;
	step->len = pick_len(run, step->calls[TX]);
	for (enum side side = TX; side <= RX; side++)
		step->args[side] = (struct call_args){
			.peer = side == TX ? run->rig->a.peer : FI_ADDR_UNSPEC,
			.tag = (uint64_t)(step - run->steps),
			.cq_data = (uint64_t)(step - run->steps) + ROUND * pick(run, 1000),
			.flags = pick(run, 2) * FI_COMPLETION,
			.context = &step->contexts[side],
		};
	rig_fill(bytes, step->len, (unsigned)pick(run, 1000));
	(step->calls[TX]->family < CALL_WRITE ? plan_message : plan_access)(run, step, bytes);
}

static void post(struct run *run, struct step *step, enum side side)
{
	struct fid_ep *ep = side == TX ? run->rig->a.ep : run->rig->b.ep;

	POST(run->rig, call_post(step->calls[side], ep, &step->args[side]));
	run->counts[side]++;
}

static uint64_t hash_sink(struct run *run, const struct call_list *list)
{
	uint64_t hash = 0;

	for (size_t i = 0; list && i < list->count; i++) {
		const size_t len = list->iov[i].iov_len + GAP;

		rig_read(run->scratch, list->iov[i].iov_base, len);
		for (size_t n = 0; n < len; n++)
			hash = (hash ^ (unsigned char)run->scratch[n]) * 0x100000001b3ULL;
	}
	return hash;
}

/*
 * On sockets, the writer's FI_COMPLETION decides whether a selective target gets its entry. On efa
 * it gets none for a write that the provider emulates.
 */
static bool reports_remote_writes(const struct rig *rig)
{
	return !(rig->target & (ON_SOCKETS | ON_EFA)) || !rig->options.selective;
}

static void note_entry(struct run *run, enum side side, const struct fi_cq_err_entry *entry)
{
	const bool remote = entry->flags & FI_REMOTE_WRITE;
	struct step *step = run->steps + (remote ? entry->data % ROUND : 0);
	uint64_t *found;

	if (remote && !reports_remote_writes(run->rig))
		return;
	while (!remote && step < run->steps + ROUND - 1 &&
	       entry->op_context != &step->contexts[side])
		step++;
	/* 1.17's shm leaves rubbish in the context of a remote write. */
	assert_true(remote || entry->op_context == &step->contexts[side]);
	found = step->found + (side == TX ? TX_ENTRIES : RX_ENTRIES);
	found[0]++;
	found[TX_ERROR] = (uint64_t)entry->err;
	found[TX_FLAGS] = entry->flags;
	if (side == TX)
		return;
	step->found[RX_LEN] = entry->len;
	step->found[RX_TAG] = entry->flags & FI_TAGGED ? entry->tag : 0;
	step->found[RX_DATA] = entry->flags & FI_REMOTE_CQ_DATA ? entry->data : 0;
}

static bool must_report(const struct run *run, const struct step *step, enum side side)
{
	const struct call *call = step->calls[side];

	if (!call)
		return side == RX && call_has_cq_data(step->calls[TX]) &&
		       reports_remote_writes(run->rig);
	return !call_is_inject(call) &&
	       (!run->rig->options.selective ||
		(call->form == FORM_MSG && step->args[side].flags & FI_COMPLETION));
}

static void take_entries(struct run *run, enum side side)
{
	struct fid_cq *cq = (side == TX ? &run->rig->a : &run->rig->b)->cq[side];
	struct fi_cq_err_entry entry;

	for (const struct step *step = run->steps; step < run->steps + ROUND; step++) {
		while (must_report(run, step, side) &&
		       !step->found[side == TX ? TX_ENTRIES : RX_ENTRIES]) {
			entry = rig_wait(run->rig, cq);
			note_entry(run, side, &entry);
		}
	}
	while (rig_poll(cq, &entry))
		note_entry(run, side, &entry);
}

/* A write may complete before it has landed. */
static void await_target(struct run *run, const struct step *step)
{
	const size_t offset = (size_t)(step - run->steps) * SLOT;
	int64_t deadline = 0;

	while (!step->calls[RX]) {
		rig_read(run->scratch, run->targets[step->target] + offset, step->len);
		if (!memcmp(run->scratch, run->expected + offset, step->len))
			return;
		assert_true(step->target == HOST && rig_retry(run->rig, &deadline));
	}
}

/* Where there are no counters, the entries vouch for the data. */
static void await_round(struct run *run)
{
	struct rig *rig = run->rig;

	if (!rig->options.counters) {
		take_entries(run, TX);
		take_entries(run, RX);
		return;
	}
	rig_wait_count(rig, rig->b.cntr[RX], run->counts[RX]);
	rig_wait_count(rig, rig->a.cntr[TX], run->counts[TX]);
	for (struct step *step = run->steps; step < run->steps + ROUND; step++) {
		step->found[TX_COUNT] = fi_cntr_read(rig->a.cntr[TX]);
		step->found[RX_COUNT] = fi_cntr_read(rig->b.cntr[RX]);
	}
}

/* The data is hashed before any entry is read: the counters alone must vouch for it. */
static void play_round(struct run *run, uint64_t (*found)[FINDINGS])
{
	struct step *const end = run->steps + ROUND;
	struct rig *rig = run->rig;

	for (struct step *step = run->steps; step < end; step++) {
		plan(run, step, *found++);
		if (step->calls[RX] && !step->unexpected)
			post(run, step, RX);
		else if (!step->calls[RX] && call_has_cq_data(step->calls[TX]))
			rig_await_cq_data(rig);
		post(run, step, TX);
	}
	rig_progress(rig);
	for (struct step *step = end; step-- > run->steps;)
		if (step->unexpected)
			post(run, step, RX);
	await_round(run);
	for (struct step *step = run->steps; step < end; step++)
		step->found[SINK_HASH] = hash_sink(run, step->sink);
	for (struct step *step = run->steps; step < end; step++)
		await_target(run, step);
	take_entries(run, TX);
	take_entries(run, RX);
}

static void compare_round(const struct run *run, size_t first, uint64_t (*plain)[FINDINGS])
{
	for (size_t i = 0; i < ROUND * FINDINGS; i++) {
		const struct step *step = &run->steps[i / FINDINGS];
		const uint64_t expected = plain[i / FINDINGS][i % FINDINGS];

		/* Some providers give no length for a remote write, and a served one has it. */
		if (i % FINDINGS == RX_LEN && step->target == DEVICE && !expected)
			continue;
		if (step->found[i % FINDINGS] != expected)
			fail_msg("operation %zu, %s of %zu bytes: %s is %#" PRIx64
				 ", and with no hook %#" PRIx64,
				 first + i / FINDINGS, step->calls[TX]->name, step->len,
				 finding_names[i % FINDINGS], step->found[i % FINDINGS], expected);
	}
}

/* verbs has no tags, and its atomics take one word. */
static uint64_t usable_caps(const struct rig *rig)
{
	if (rig->target == ON_VERBS_MSG)
		return FI_RMA;
	return FI_TAGGED | FI_RMA | (rig->target == ON_TCP ? 0 : FI_ATOMIC);
}

/* efa 2.6 does not count the injects that its device writes. Below API 1.18 it emulates them. */
static uint32_t api_version(const struct rig *rig)
{
	return rig->target == ON_EFA && !rig->direct && !before(2, 6) ? FI_VERSION(1, 17) : 0;
}

/* With no hook it fills `plain`, and with the hook it checks against that. */
static void play(struct rig *rig, bool hooked, size_t length, uint64_t (*plain)[FINDINGS])
{
	struct run *run = (void *)rig_host(rig, sizeof(*run));

	*run = (struct run){ .rig = rig,
			     .hooked = hooked,
			     .random = setting("HMEM_TEST_SEED", 1),
			     .arenas = { rig_host(rig, ROUND * LISTS * SLOT),
					 rig_device(rig, ROUND * LISTS * SLOT) },
			     .targets = { rig_host(rig, ROUND * SLOT),
					  rig_device(rig, ROUND * SLOT) },
			     .expected = rig_host(rig, ROUND * SLOT),
			     .scratch = rig_host(rig, 2 * SLOT) };
	OPEN(rig, .caps = usable_caps(rig), .counters = rig->target != ON_VERBS_MSG,
	     .selective = rig->argument, .unhooked = { !hooked, !hooked },
	     .api_version = api_version(rig));
	for (enum memory memory = HOST; memory <= (hooked && rig->peers ? DEVICE : HOST); memory++)
		run->remotes[memory] = rig_expose(rig, &rig->b, run->targets[memory], ROUND * SLOT);
	for (size_t first = 0; first < length; first += ROUND) {
		uint64_t found[ROUND][FINDINGS] = { { 0 } };

		play_round(run, hooked ? found : plain + first);
		if (hooked)
			compare_round(run, first, plain + first);
	}
	if (hooked)
		assert_true(rig_stats(&rig->a).direct.bytes + rig_stats(&rig->a).staged.bytes > 0);
	if (hooked && rig->peers && length >= USUAL_LENGTH / 2) {
		assert_true(rig_stats(&rig->b).served.bytes > 0);
		assert_true(rig_stats(&rig->a).rendezvous.bytes > 0 || rig->target == ON_SOCKETS);
	}
	rig_close(rig);
}

static void matches_a_run_with_no_hook(struct rig *rig)
{
	const size_t usual = rig->peers ? USUAL_LENGTH / 2 : USUAL_LENGTH;
	const size_t length = hmem_align_up(hmem_max(setting("HMEM_TEST_LENGTH", usual), 1), ROUND);
	const size_t size = length * FINDINGS * sizeof(uint64_t);
	uint64_t(*plain)[FINDINGS] = memset(rig_host(rig, size), 0, size);

	rig_skip_if(rig->argument && signals_everything(rig),
		    "the provider reports unsignalled operations too");
	rig_skip_if(rig->argument && rig->target == ON_PSM3,
		    "psm3 reports some unsignalled receives, under a context of its own");
	rig_skip_if(rig->target == ON_EFA && before(1, 18),
		    "efa 1.17 does not count injected writes");
	play(rig, false, length, plain);
	play(rig, true, length, plain);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(matches_a_run_with_no_hook, ON_ALL),
		{ "matches_under_selective_completion", matches_a_run_with_no_hook, ON_ALL,
		  .argument = "selective" },
		RIG_TEST(matches_a_run_with_no_hook, AS_PEERS & ~ON_SOCKETS),
		{ "matches_under_selective_completion", matches_a_run_with_no_hook,
		  (ON_STAGED & ~ON_SOCKETS) | ONLY_AS_NEIGHBOURS, .argument = "selective" },
	};

	return rig_main(tests, HMEM_COUNT(tests));
}
