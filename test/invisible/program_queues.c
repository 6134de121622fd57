/* SPDX-License-Identifier: BSD-2-Clause */
/* The program's use of CQs, counters, wait sets and poll sets. */
#include <string.h>

#include "program.h"

enum {
	MANY = 100 /* entries, which is more than the hook has room for on its stack */
};

struct harvest {
	struct fi_cq_tagged_entry entries[MANY];
	fi_addr_t sources[MANY];
	union hmem_cq_err_entry error;
	size_t threshold;
};

static struct harvest *empty_harvest(void)
{
	static struct harvest *harvest;

	if (!harvest)
		harvest = program_alloc(sizeof(*harvest));
	return memset(harvest, 0, sizeof(*harvest));
}

/* Both runs are forks of one process, so the contexts in the entries are the same too. */
static void observe_harvest(const struct harvest *harvest)
{
	const uint64_t *words = (const uint64_t *)harvest;
	uint64_t digest = 0;

	for (size_t i = 0; i < sizeof(*harvest) / sizeof(*words); i++)
		digest = digest * 31 + words[i];
	program_observe((int64_t)digest);
}

static void poll_cq(struct fid_cq *cq, size_t count, struct script script)
{
	struct harvest *h = empty_harvest();

	next_script = script;
	STEP(fi_cq_read(cq, h->entries, count));
	observe_harvest(h);
	h = empty_harvest();
	next_script = script;
	STEP(fi_cq_readfrom(cq, h->entries, count, h->sources));
	observe_harvest(h);
}

static void wait_on_cq(struct fid_cq *cq, size_t count, int timeout, struct script script)
{
	struct harvest *h = empty_harvest();

	next_script = script;
	STEP(fi_cq_sread(cq, h->entries, count, NULL, timeout));
	observe_harvest(h);
	h = empty_harvest();
	next_script = script;
	STEP(fi_cq_sreadfrom(cq, h->entries, count, h->sources, &h->threshold, timeout));
	observe_harvest(h);
}

static void read_errors(struct fid_cq *cq)
{
	const struct script failure = { .error = true };
	struct harvest *h;

	poll_cq(cq, 1, failure);
	wait_on_cq(cq, 1, -1, failure);
	h = empty_harvest();
	next_script = failure;
	STEP(fi_cq_readerr(cq, &h->error.entry, 0));
	observe_harvest(h);
	STEP(fi_cq_readerr(cq, &h->error.entry, 0));
	STEP(fi_cq_strerror(cq, 5, h->sources, (char *)h, 9) == (char *)h);
}

void program_read_cq(struct fid_cq *cq, enum fi_cq_format format)
{
	static const size_t counts[] = { 0, 1, MANY };
	const struct script empty = { 0 };
	const struct script few = { .entries = 3 };
	const struct script plenty = { .entries = MANY + 1 };

	upcoming.has_cq = true;
	upcoming.cq_format = format;
	for (const size_t *count = counts; count < counts + HMEM_COUNT(counts); count++) {
		poll_cq(cq, *count, empty);
		poll_cq(cq, *count, few);
		poll_cq(cq, *count, plenty);
		wait_on_cq(cq, *count, 0, empty);
		wait_on_cq(cq, *count, LONG_WAIT_MS, few);
		wait_on_cq(cq, *count, -1, plenty);
	}
	wait_on_cq(cq, 1, SHORT_WAIT_MS, empty);
	read_errors(cq);
	STEP(fi_cq_signal(cq));
	STEP(fi_cq_sread(cq, empty_harvest()->entries, 1, NULL, -1));
	upcoming.has_cq = false;
}

void program_use_cqs(const struct program *p)
{
	upcoming.topic = "a CQ of each format";
	for (enum fi_cq_format format = FI_CQ_FORMAT_UNSPEC; format <= FI_CQ_FORMAT_TAGGED;
	     format++) {
		struct fi_cq_attr *attr =
			KEEP(struct fi_cq_attr, .size = 200, .flags = FI_AFFINITY, .format = format,
			     .wait_obj = FI_WAIT_UNSPEC, .signaling_vector = 1,
			     .wait_cond = FI_CQ_COND_THRESHOLD);
		struct fid_cq *cq;

		upcoming.has_cq = true;
		upcoming.cq_format = format;
		MUST(fi_cq_open(p->domain, attr, &cq, program_context()));
		program_observe(attr->format);
		program_read_cq(cq, format);
		MUST(fi_close(&cq->fid));
	}
	upcoming.topic = "a bound CQ";
	program_read_cq(p->cq, FI_CQ_FORMAT_TAGGED);
}

void program_use_counter(struct fid_cntr *cntr)
{
	STEP(fi_cntr_set(cntr, 5));
	STEP(fi_cntr_add(cntr, 2));
	STEP(fi_cntr_read(cntr));
	STEP(fi_cntr_read(cntr));
	STEP(fi_cntr_seterr(cntr, 1));
	STEP(fi_cntr_adderr(cntr, 2));
	STEP(fi_cntr_readerr(cntr));
	STEP(fi_cntr_wait(cntr, 7, 0));
	STEP(fi_cntr_wait(cntr, 7, LONG_WAIT_MS));
	STEP(fi_cntr_wait(cntr, 7, -1));
	STEP(fi_cntr_wait(cntr, 8, 0));
	STEP(fi_cntr_wait(cntr, 8, SHORT_WAIT_MS));
	next_script.counter_error = true;
	STEP(fi_cntr_wait(cntr, 8, -1));
	STEP(fi_cntr_readerr(cntr));
}

static void use_poll_set(const struct program *p)
{
	void **contexts = program_alloc(4 * sizeof(*contexts));
	struct fid_poll *set;

	MUST(fi_poll_open(p->domain, KEEP(struct fi_poll_attr, 0), &set));
	MUST(fi_poll_add(set, &p->cntr->fid, 0));
	MUST(fi_poll_add(set, &p->cq->fid, 0));
	STEP(fi_poll(set, contexts, 4));
	next_script.entries = 1;
	STEP(fi_poll(set, contexts, 4));
	program_observe(contexts[0] == p->cq->fid.context);
	MUST(fi_poll_del(set, &p->cq->fid, 0));
	MUST(fi_poll_del(set, &p->cntr->fid, 0));
	MUST(fi_close(&set->fid));
}

static void use_wait_set(const struct program *p)
{
	struct fid_cntr *cntr;
	struct fid_cq *cq;

	MUST(fi_cq_open(p->domain,
			KEEP(struct fi_cq_attr, .format = FI_CQ_FORMAT_DATA,
			     .wait_obj = FI_WAIT_SET, .wait_set = p->wait_set),
			&cq, NULL));
	MUST(fi_cntr_open(
		p->domain,
		KEEP(struct fi_cntr_attr, .wait_obj = FI_WAIT_SET, .wait_set = p->wait_set), &cntr,
		NULL));
	STEP(fi_wait(p->wait_set, -1));
	STEP(fi_wait(p->wait_set, LONG_WAIT_MS));
	next_script.result = -FI_ETIMEDOUT;
	STEP(fi_wait(p->wait_set, 0));
	next_script.result = -FI_ETIMEDOUT;
	STEP(fi_wait(p->wait_set, SHORT_WAIT_MS));
	program_use_counter(cntr);
	MUST(fi_close(&cntr->fid));
	MUST(fi_close(&cq->fid));
}

void program_use_sets(const struct program *p)
{
	struct fid *fids[] = { &p->cq->fid, &p->cntr->fid, &p->eq->fid, &p->wait_set->fid };

	upcoming.topic = "wait objects and sets";
	for (size_t i = 0; i < HMEM_COUNT(fids); i++)
		STEP(fi_control(fids[i], FI_GETWAIT, KEEP(int, -1)));
	STEP(fi_trywait(p->fabric, fids, HMEM_COUNT(fids)));
	next_script.result = -FI_EAGAIN;
	STEP(fi_trywait(p->fabric, fids, 1));
	use_poll_set(p);
	use_wait_set(p);
}
