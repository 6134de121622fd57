/* SPDX-License-Identifier: BSD-2-Clause */
/* Each of the 37 transfer calls, with host, device and mixed buffers, down both paths. */
#include <stdio.h>
#include <string.h>

#include "calls.h"

enum {
	WORDS = 6, /* in every transfer: small enough for every provider to inject */
	BYTES = WORDS * sizeof(uint64_t),
	GUARD = 16,
	TAG = 0x7a6,
	CQ_DATA = 0xda7a
};

/* A letter for each segment of the operand, result and compare lists. */
static const char *const single_layouts[][3] = {
	{ "h", "h", "h" }, { "d", "d", "d" }, { "h", "d", "h" },
	{ "d", "h", "d" }, { "h", "h", "d" },
};
static const char *const vector_layouts[][3] = {
	{ "hhh", "hh", "h" },  { "ddd", "dd", "ddd" }, { "hdh", "dh", "hd" },
	{ "dhd", "hh", "dd" }, { "hh", "hd", "h" },
};

struct trial {
	struct rig *rig;
	const struct call *call;
	struct call_args args;
	struct fi_context2 context;
	struct fi_context2 peer_context;
	uint64_t *peer_words;  /* the other end's buffer, in host memory */
	void *cq_data_context; /* of the entry that a remote write leaves there */
	bool has_device;
};

static size_t list_count(const struct call *call)
{
	return call->family == CALL_COMPARE ? 3 : call->family == CALL_FETCH ? 2 : 1;
}

static bool is_receive(const struct call *call)
{
	return call->family == CALL_RECV || call->family == CALL_TRECV;
}

static void lay_out(struct trial *t, struct call_list *list, const char *layout, bool with_array)
{
	list->count = strlen(layout);
	list->no_desc_array = !with_array;
	for (size_t i = 0; i < list->count; i++) {
		const size_t len = BYTES / list->count;
		const bool device = layout[i] == 'd';
		char *buf = (device ? rig_device : rig_host)(t->rig, len + 2 * GUARD) + GUARD;

		list->iov[i] = (struct iovec){ buf, len };
		list->desc[i] = rig_desc(t->rig, &t->rig->a, buf);
		list->no_desc_array &= !list->desc[i];
		t->has_device |= device;
	}
}

static void store(const struct call_list *list, const uint64_t *words)
{
	for (size_t i = 0; i < list->count; i++)
		rig_write(list->iov[i].iov_base, (const char *)words + i * list->iov[i].iov_len,
			  list->iov[i].iov_len);
}

static void expect_words(const struct call_list *list, const uint64_t *words)
{
	char found[BYTES];

	for (size_t i = 0; i < list->count; i++) {
		const char *buf = list->iov[i].iov_base;

		rig_read(found + i * list->iov[i].iov_len, buf, list->iov[i].iov_len);
		rig_expect_blank(buf - GUARD, GUARD);
		rig_expect_blank(buf + list->iov[i].iov_len, GUARD);
	}
	assert_memory_equal(found, words, BYTES);
}

static const uint64_t ours[WORDS] = { 11, 22, 33, 44, 55, 66 };
static const uint64_t theirs[WORDS] = { 100, 200, 300, 400, 500, 600 };
static const uint64_t sums[WORDS] = { 111, 222, 333, 444, 555, 666 };
static const uint64_t guesses[WORDS] = { 100, 0, 300, 0, 0, 600 };
static const uint64_t swapped[WORDS] = { 11, 200, 33, 400, 500, 66 };

static void prepare(struct trial *t, struct rig *rig, const char *const layouts[3], bool with_array)
{
	const struct call *call = rig->argument;
	struct call_list *lists[] = { &t->args.data, &t->args.result, &t->args.compare };

	*t = (struct trial){ .rig = rig, .call = call };
	for (size_t i = 0; i < list_count(call); i++)
		lay_out(t, lists[i], layouts[i], with_array);
	t->peer_words = memcpy(rig_host(rig, BYTES), theirs, BYTES);
	t->args.peer = is_receive(call) ? FI_ADDR_UNSPEC : rig->a.peer;
	t->args.tag = TAG;
	t->args.cq_data = CQ_DATA;
	t->args.flags = FI_COMPLETION;
	t->args.context = &t->context;
	if (call->family >= CALL_WRITE)
		t->args.remote = rig_expose(rig, &rig->b, t->peer_words, BYTES);
	store(&t->args.data, ours);
	store(&t->args.compare, guesses);
}

/* Node b's half of a message. */
static void post_message(struct trial *t)
{
	struct rig *rig = t->rig;
	struct call_args args = { .data = { .iov = { { t->peer_words, BYTES } },
					    .desc = { rig_desc(rig, &rig->b, t->peer_words) },
					    .count = 1 },
				  .peer = rig->b.peer,
				  .tag = TAG,
				  .context = &t->peer_context };
	const struct call opposite = { "", t->call->family ^ 1, FORM_PLAIN };

	POST(rig, call_post(&opposite, rig->b.ep, &args));
}

static void post_peer(struct trial *t)
{
	if (t->call->family < CALL_WRITE)
		post_message(t);
	else if (call_has_cq_data(t->call))
		t->cq_data_context = rig_await_cq_data(t->rig);
}

/* Writes and atomics may complete before they have landed. */
static void await_peer_words(const struct trial *t, const uint64_t *words)
{
	int64_t deadline = 0;

	while (memcmp(t->peer_words, words, BYTES) != 0)
		assert_true(rig_retry(t->rig, &deadline));
}

static void check_entries(struct trial *t)
{
	const struct call *call = t->call;
	struct rig *rig = t->rig;
	struct fi_cq_err_entry entry = { 0 };

	if (is_receive(call)) {
		entry = rig_done(rig, rig->a.cq[RX], &t->context);
		assert_int_equal(entry.len, BYTES);
		assert_true(call->family != CALL_TRECV || entry.tag == TAG);
		rig_done(rig, rig->b.cq[TX], &t->peer_context);
		return;
	}
	if (!call_is_inject(call))
		rig_done(rig, rig->a.cq[TX], &t->context);
	if (call->family < CALL_WRITE)
		entry = rig_done(rig, rig->b.cq[RX], &t->peer_context);
	else if (call_has_cq_data(call))
		entry = rig_done(rig, rig->b.cq[RX], t->cq_data_context);
	assert_int_equal(!!(entry.flags & FI_REMOTE_CQ_DATA), call_has_cq_data(call));
	assert_true(!call_has_cq_data(call) || entry.data == CQ_DATA);
}

static void check_data(const struct trial *t)
{
	const enum call_family family = t->call->family;

	if (is_receive(t->call) || family == CALL_READ) {
		expect_words(&t->args.data, theirs);
		return;
	}
	if (family >= CALL_FETCH)
		expect_words(&t->args.result, theirs);
	await_peer_words(t, family == CALL_COMPARE ? swapped : family >= CALL_ATOMIC ? sums : ours);
}

static void check_untouched(const struct trial *t)
{
	const struct simnic_post *seen = &nic->last_post;

	assert_string_equal(seen->call, t->call->name);
	assert_ptr_equal(seen->buf, t->args.data.iov[0].iov_base);
	assert_ptr_equal(seen->context, call_is_inject(t->call) ? NULL : &t->context);
	assert_int_equal(seen->flags, t->call->form == FORM_MSG ? FI_COMPLETION : 0);
	assert_int_equal(rig_stats(&t->rig->a).in_flight, 0);
}

static void check_path(const struct trial *t, const struct fi_hook_hmem_stats *before)
{
	const struct fi_hook_hmem_stats after = rig_stats(&t->rig->a);
	const uint64_t direct = after.direct.operations - before->direct.operations;
	const uint64_t staged = after.staged.operations - before->staged.operations;

	assert_int_equal(direct + staged, t->has_device);
	assert_int_equal(after.in_flight, 0);

	/* Real providers take a vector directly only if it is all one kind of memory. */
	if (!(t->rig->direct && t->rig->target & ON_REAL &&
	      after.fallbacks[FI_HOOK_HMEM_MIXED_VECTOR]))
		assert_int_equal(direct,
				 t->has_device && t->rig->direct && !call_is_inject(t->call));
}

static void run_trial(struct trial *t)
{
	static const uint64_t zeros[WORDS];
	struct rig *rig = t->rig;
	const struct fi_hook_hmem_stats before = rig_stats(&rig->a);

	if (!is_receive(t->call))
		post_peer(t);
	POST(rig, call_post(t->call, rig->a.ep, &t->args));
	if (!t->has_device && rig->target & ON_NIC)
		check_untouched(t);
	if (call_is_inject(t->call))
		store(&t->args.data, zeros);
	if (is_receive(t->call))
		post_peer(t);
	check_entries(t);
	check_data(t);
	check_path(t, &before);
}

static void open_with(struct rig *rig, enum fi_threading threading)
{
	const uint64_t caps = call_caps(rig->argument);

	/* net 1.17 grants FI_ATOMIC, and answers every such call with -FI_ENOSYS. */
	if (caps & FI_ATOMIC && rig->target == ON_TCP)
		skip();
	rig_skip_if(caps & FI_ATOMIC && rig->target == ON_VERBS_MSG,
		    "verbs takes atomics on one word only, which test/verbs/habits tries");
	rig_open(rig, &(struct rig_options){ .caps = caps, .threading = threading });
}

static void open_for(struct rig *rig)
{
	open_with(rig, FI_THREAD_SAFE);
}

static const char *const *layout(const struct call *call, size_t index)
{
	return call_takes_vector(call) ? vector_layouts[index] : single_layouts[index];
}

static void moves_every_layout(struct rig *rig)
{
	const struct call *call = rig->argument;
	struct trial t;

	/*
	 * With no hook too, sockets handles only the first segment of an atomic's vectors, and efa
	 * up to 2.6 gives each segment of the results the same bytes.
	 */
	bool single = (rig->target == ON_SOCKETS && call->family >= CALL_ATOMIC) ||
		      (rig->target == ON_EFA && call->family >= CALL_FETCH && !rig->direct);

	/* And efa copies the descriptors of an atomic's results, even if there is no array. */
	const bool needs_array = rig->target == ON_EFA && call->family >= CALL_FETCH;

	open_for(rig);
	single |= is_receive(call) && rig->a.info->rx_attr->iov_limit == 1;
	for (size_t i = 0; i < 2 * HMEM_COUNT(single_layouts); i++) {
		prepare(&t, rig, single ? single_layouts[i / 2] : layout(call, i / 2),
			i % 2 || needs_array);
		run_trial(&t);
	}
	rig_expect_quiet(rig, rig->a.cq[TX]);
}

static void expect_nothing_left(struct rig *rig)
{
	struct fi_hook_hmem_stats stats;

	OK(rig->a.hook->flush(rig->a.hook));
	stats = rig_stats(&rig->a);
	assert_int_equal(stats.in_flight, 0);
	assert_int_equal(stats.cache_entries, 0);
	assert_int_equal(stats.pinned_bytes, 0);
}

static void survives_a_failing_provider(struct rig *rig)
{
	struct trial t;

	/* At this level a short staged transmit is not queued. test/staging has the queue. */
	open_with(rig, FI_THREAD_DOMAIN);
	for (size_t i = 0; i < HMEM_COUNT(single_layouts); i++) {
		const uint64_t staged = rig_stats(&rig->a).staged.operations;
		const int error = i % 2 ? FI_EAGAIN : FI_EHOSTUNREACH;

		prepare(&t, rig, layout(rig->argument, i), true);
		nic->fail_kinds = 1 << SIMNIC_POST;
		nic->fail_error = error;
		nic->fail_countdown = 1;
		assert_int_equal(call_post(t.call, rig->a.ep, &t.args), -error);
		assert_int_equal(rig_stats(&rig->a).staged.operations, staged);
		expect_nothing_left(rig);
		rig_expect_quiet(rig, rig->a.cq[is_receive(t.call) ? RX : TX]);
		run_trial(&t);
	}
}

static void refuses_an_overrun(struct rig *rig)
{
	const struct call *call = rig->argument;
	struct call_list *lists[3];
	struct trial t;

	open_for(rig);
	prepare(&t, rig, layout(call, 1), true);
	lists[0] = &t.args.data;
	lists[1] = &t.args.result;
	lists[2] = &t.args.compare;
	for (size_t i = 0; i < list_count(call); i++) {
		struct iovec *last = &lists[i]->iov[lists[i]->count - 1];

		last->iov_base = (char *)last->iov_base + GUARD + sizeof(uint64_t);
		assert_int_equal(call_post(call, rig->a.ep, &t.args), -FI_EFAULT);
		last->iov_base = (char *)last->iov_base - GUARD - sizeof(uint64_t);
		expect_nothing_left(rig);
	}
	run_trial(&t);
}

static void keeps_to_the_iov_limit(struct rig *rig)
{
	static const char *const most[3] = { "dhdhdd", "ddhddh", "hddddd" };
	struct trial t;

	nic->switches.iov_limit = WORDS;
	open_for(rig);
	prepare(&t, rig, most, false);
	t.args.data.iov[t.args.data.count++] = t.args.data.iov[0];
	assert_int_equal(call_post(t.call, rig->a.ep, &t.args), -FI_EINVAL);
	expect_nothing_left(rig);
	t.args.data.count--;
	run_trial(&t);
}

int main(void)
{
	static const struct rig_test kinds[] = {
		RIG_TEST(moves_every_layout, ON_NIC, WITH_ANY),
		RIG_TEST(moves_every_layout, ON_REAL),
		RIG_TEST(survives_a_failing_provider, ON_NIC),
		RIG_TEST(refuses_an_overrun, ON_BOTH_PATHS, WITH_ANY),
		RIG_TEST(keeps_to_the_iov_limit, ON_BOTH_PATHS),
	};
	static struct rig_test tests[HMEM_COUNT(kinds) * CALL_COUNT];
	static char names[HMEM_COUNT(tests)][64];
	size_t count = 0;

	for (const struct rig_test *kind = kinds; kind < kinds + HMEM_COUNT(kinds); kind++) {
		for (const struct call *call = calls; call < calls + CALL_COUNT; call++) {
			if (kind->run == keeps_to_the_iov_limit && !call_takes_vector(call))
				continue;
			snprintf(names[count], sizeof(names[count]), "%s_%s", call->name,
				 kind->name);
			tests[count] = *kind;
			tests[count].name = names[count];
			tests[count++].argument = call;
		}
	}
	return rig_main(tests, count);
}
