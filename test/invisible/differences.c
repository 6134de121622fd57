/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The hook is invisible to a provider while a program uses host memory alone: one program runs with
 * the hook and without it, and the provider must see the same but for the table below.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "compare.h"

enum {
	BATCH = 64,
	SECONDS_PER_RUN = 60,
	SCENARIOS = HMEM_OFFERS * GPU_USES * 2
};

#define OPENS "fi_@(domain|domain2|endpoint|endpoint2|scalable_ep|?(s)[tr]x_context)"
#define CQ_READS "fi_cq_?(s)read?(from)"

static bool is_step(const struct change *change, const char *call)
{
	return !strncmp(change->step->text, call, strlen(call));
}

static bool only_adds(const struct change *change, uint64_t bits)
{
	return (change->hooked & ~(bits & ~change->plain)) == change->plain;
}

static bool opens_domain(const struct change *change)
{
	return is_step(change, "fi_domain(") || is_step(change, "fi_domain2(");
}

static bool may_need_hmem(const struct scenario *scenario)
{
	return scenario->hmem != HMEM_NOT_OFFERED && (scenario->gpu == GPU_IN_USE || scenario->rma);
}

static bool adds_hmem(const struct change *change)
{
	return may_need_hmem(change->scenario) && only_adds(change, FI_HMEM);
}

static bool follows_domain(const struct change *change)
{
	return change->scenario->hmem == HMEM_ASKED_FOR && only_adds(change, FI_HMEM);
}

static bool adds_hmem_modes(const struct change *change)
{
	return may_need_hmem(change->scenario) && only_adds(change, FI_MR_HMEM | FI_MR_ALLOCATED);
}

/* The provider chooses FI_CQ_FORMAT_MSG when it is left to it. */
static bool has_narrow_cq(const struct change *change)
{
	return change->step->has_cq && change->step->cq_format < FI_CQ_FORMAT_DATA;
}

static bool widens_format(const struct change *change)
{
	return has_narrow_cq(change) && change->hooked == FI_CQ_FORMAT_DATA;
}

static bool reads_past_batch(const struct change *change)
{
	return has_narrow_cq(change) && change->count > BATCH;
}

static bool reads_one_batch(const struct change *change)
{
	return reads_past_batch(change) && change->hooked == BATCH;
}

static bool opens_unspecified_cq(const struct change *change)
{
	return is_step(change, "fi_cq_open(") && change->step->has_cq &&
	       change->step->cq_format == FI_CQ_FORMAT_UNSPEC;
}

static bool drops_more(const struct change *change)
{
	return change->scenario->gpu == GPU_IN_USE && change->scenario->hmem != HMEM_ASKED_FOR &&
	       change->hooked == (change->plain & ~FI_MORE);
}

static bool is_triggered(const struct change *change)
{
	return change->flags & FI_TRIGGER;
}

static bool adds_completion_to_trigger(const struct change *change)
{
	return is_triggered(change) && only_adds(change, FI_COMPLETION);
}

static bool follows_trigger(const struct change *change)
{
	return change->step->after_trigger;
}

static bool follows_failed_wait(const struct change *change)
{
	return is_step(change, "fi_cntr_wait(") && change->result != 0;
}

/* Every difference that a provider can see. The documentation has the same list. */
static struct difference differences[] = {
	{ "fi_getinfo", .most_extra = 2, .is_allowed = opens_domain,
	  .reason = "When a domain opens, the hook asks whether the provider offers FI_HMEM." },
	{ OPENS, "@(info|tx|rx)->caps", .is_allowed = adds_hmem,
	  .reason = "FI_HMEM cannot be added later, so it is added where the provider offers it "
		    "and a GPU is in use, or the program can become an RMA target." },
	{ "fi_endpoint", "info->caps", .is_allowed = follows_domain,
	  .reason = "An endpoint gets FI_HMEM if its domain has it, so that device buffers work on "
		    "all of them." },
	{ OPENS, "domain->mr_mode", .is_allowed = adds_hmem_modes,
	  .reason = "FI_MR_HMEM and FI_MR_ALLOCATED are the provider's conditions for FI_HMEM." },
	{ "fi_cq_open", "attr->format", .is_allowed = widens_format,
	  .reason = "A staged receive needs the length and the buffer of its entry, so a narrower "
		    "CQ is opened as FI_CQ_FORMAT_DATA." },
	{ CQ_READS, "buf", .is_allowed = has_narrow_cq,
	  .reason = "The wider entries do not fit in the program's array." },
	{ CQ_READS, "count", .is_allowed = reads_one_batch,
	  .reason = "The hook's own array has room for 64 of the wider entries." },
	{ CQ_READS, .most_extra = 1, .is_allowed = reads_past_batch,
	  .reason = "A further read fetches the entries after the first 64." },
	{ "fi_@(cq_open|close)", .most_extra = 2, .is_allowed = opens_unspecified_cq,
	  .reason = "A CQ of FI_CQ_FORMAT_UNSPEC is opened once to learn the provider's choice." },
	{ "*", "flags", .is_allowed = drops_more,
	  .reason =
		  "In a process that uses a GPU, the hook may have to refuse or hold back the call "
		  "that ends a batch, so it drops FI_MORE unless the program asked for the "
		  "provider's own FI_HMEM." },
	{ "fi_*msg", "context", .is_allowed = is_triggered,
	  .reason = "The context of a call with FI_TRIGGER names the hook's counter, so the "
		    "provider gets a copy that names its own." },
	{ "fi_*msg", "flags", .is_allowed = adds_completion_to_trigger,
	  .reason = "FI_COMPLETION tells the hook when it can free the copy of such a context." },
	{ "fi_@(cq|cntr)_!(open)", .unrestricted = true, .is_allowed = follows_trigger,
	  .reason = "After such a call the hook may have entries to hide, so it reads and waits on "
		    "CQs and counters as it does for staged operations, and drains an endpoint's "
		    "CQ when it closes. The program's results are still the same." },
	{ "fi_cntr_readerr", .most_extra = 1, .is_allowed = follows_failed_wait,
	  .reason = "After a failed fi_cntr_wait, the hook notes how many errors the program has "
		    "been told of." },
};

/* One scenario, by whether it ran with the hook. */
struct trial {
	struct scenario scenario;
	char name[80];
	bool finished[2];
	struct recording logs[2];
};

static bool succeeds(pid_t child)
{
	int status;

	return child > 0 && waitpid(child, &status, 0) == child && !status;
}

/* Starting libfabric takes far longer than the program does, so all scenarios share one start. */
static void record_all(struct trial *trials, bool hooked)
{
	program_prepare(hooked);
	for (struct trial *trial = trials; trial < trials + SCENARIOS; trial++) {
		const pid_t child = fork();

		if (child == 0) {
			alarm(SECONDS_PER_RUN);
			program_run(&trial->scenario, hooked, &trial->logs[hooked]);
			exit(0);
		}
		trial->finished[hooked] = succeeds(child);
	}
}

static bool record_in_new_process(struct trial *trials, bool hooked)
{
	const pid_t child = fork();

	if (child == 0) {
		record_all(trials, hooked);
		exit(0);
	}
	return succeeds(child);
}

static const struct recording *finished_log(const struct trial *trial, bool hooked)
{
	const struct recording *log = &trial->logs[hooked];

	if (!trial->finished[hooked])
		fail_msg("%s the hook, the program failed in %s", hooked ? "with" : "without",
			 log->step_count ? log->steps[log->step_count - 1].text : "its setup");
	return log;
}

static bool has_call(const struct recording *log, const char *name)
{
	for (size_t i = 0; i < log->record_count; i++)
		if (!strcmp(log->records[i].call, name))
			return true;
	return false;
}

static void the_provider_sees_the_same(void **state)
{
	const struct trial *trial = *state;
	const struct scenario *scenario = &trial->scenario;
	const struct recording *plain = finished_log(trial, false);
	const struct recording *hooked = finished_log(trial, true);
	const size_t unlisted =
		compare_recordings(scenario, plain, hooked, differences, HMEM_COUNT(differences));

	for (const struct call *call = calls; scenario->rma && call < calls + CALL_COUNT; call++)
		assert_true(has_call(plain, call->name));
	print_message("%zu calls compared\n", plain->step_count);
	if (unlisted)
		fail_msg("%zu differences are not in the table", unlisted);
}

static void every_listed_difference_occurs(void **state)
{
	size_t unseen = 0;

	for (size_t i = 0; i < HMEM_COUNT(differences); i++) {
		print_message("%6zu times: %s\n", differences[i].seen, differences[i].reason);
		unseen += !differences[i].seen;
	}
	assert_int_equal(unseen, 0);
}

static void describe(struct trial *trial, size_t index)
{
	static const char *const offers[] = { "no-hmem", "hmem-offered", "hmem-asked" };
	static const char *const uses[] = { "no-runtime", "idle-runtime", "gpu-in-use" };
	const struct scenario scenario = { index / 2 / GPU_USES, index / 2 % GPU_USES, index % 2 };

	trial->scenario = scenario;
	snprintf(trial->name, sizeof(trial->name), "the_provider_sees_the_same/%s/%s/%s",
		 offers[scenario.hmem], uses[scenario.gpu], scenario.rma ? "rma" : "messages");
}

int main(void)
{
	struct trial *trials = mmap(NULL, SCENARIOS * sizeof(*trials), PROT_READ | PROT_WRITE,
				    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct CMUnitTest tests[SCENARIOS + 1] = { [SCENARIOS] = cmocka_unit_test(
							   every_listed_difference_occurs) };

	if (!getenv("HMEM_TEST_PREFIX")) {
		fputs("set HMEM_TEST_PREFIX to the build's out/ folder\n", stderr);
		return 2;
	}
	if (trials == MAP_FAILED)
		return 2;
	for (size_t i = 0; i < SCENARIOS; i++) {
		describe(&trials[i], i);
		tests[i] = (struct CMUnitTest){ trials[i].name, the_provider_sees_the_same,
						.initial_state = &trials[i] };
	}
	/* This comes first, as cmocka's signal handlers would run the tests in a child too. */
	if (!record_in_new_process(trials, false) || !record_in_new_process(trials, true))
		return 2;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
