/* SPDX-License-Identifier: BSD-2-Clause */
/* The program's setting, its steps, and the objects that last for its whole run. */
#include "program.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* No provider gives these flags a meaning, but they make libfabric take the calls that end in 2. */
#define SOME_FLAG FI_AFFINITY

struct step upcoming;
struct script next_script;

/* All that the program shows the provider lies here, so that its addresses can be compared. */
static _Alignas(64) char arena[HMEM_MIB];
static size_t arena_used;

void program_require(bool condition, const char *what)
{
	if (condition)
		return;
	fprintf(stderr, "the program cannot go on: %s\n", what);
	exit(1);
}

void *program_alloc(size_t len)
{
	char *bytes = arena + arena_used;

	arena_used += hmem_align_up(len, 16);
	program_require(arena_used <= sizeof(arena), "the arena is full");
	return bytes;
}

void *program_context(void)
{
	return program_alloc(sizeof(struct fi_context2));
}

void *program_keep(const void *bytes, size_t len)
{
	char *copy = program_alloc(len + TAIL_SIZE);

	memset(copy + len, TAIL_BYTE, TAIL_SIZE);
	return memcpy(copy, bytes, len);
}

/* A copy on the stack then neither ends in zeroes by luck nor survives until the next call. */
static HMEM_OUT_OF_LINE void soil_stack(void)
{
	char bytes[16 * HMEM_KIB];

	memset(bytes, 0xa5, sizeof(bytes));
	__asm__ volatile("" : : "r"(bytes) : "memory");
}

void program_step(const char *text)
{
	program_require(recording->step_count < MOST_RECORDS, "the recording is full");
	upcoming.text = text;
	recording->steps[recording->step_count++] = upcoming;
	recording->script = next_script;
	next_script = (struct script){ 0 };
	soil_stack();
}

int64_t program_observe(int64_t value)
{
	recording_begin(OBSERVATION);
	recording_add("value", (uint64_t)value);
	return value;
}

static void open_fabric(struct program *p)
{
	const bool asks = p->scenario->hmem == HMEM_ASKED_FOR;
	struct fi_info *hints = fi_allocinfo();

	program_require(hints, "fi_allocinfo");
	hints->caps = FI_MSG | FI_TAGGED | FI_COLLECTIVE | FI_MULTI_RECV | FI_TRIGGER | FI_FENCE |
		      (p->scenario->rma ? FI_RMA | FI_ATOMIC : 0) | (asks ? FI_HMEM : 0);
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading = FI_THREAD_SAFE;
	hints->domain_attr->mr_mode = asks ? FI_MR_HMEM | FI_MR_ALLOCATED : 0;
	hints->fabric_attr->prov_name = strdup(RECORDER_PROVIDER);
	MUST(fi_getinfo(FI_VERSION(1, 15), NULL, NULL, 0, hints, &p->info));
	fi_freeinfo(hints);
	MUST(fi_fabric(p->info->fabric_attr, &p->fabric, program_context()));
}

static void open_domain(struct program *p)
{
	struct fid_domain *other;

	MUST(fi_domain2(p->fabric, p->info, &other, SOME_FLAG, program_context()));
	MUST(fi_close(&other->fid));
	MUST(fi_domain(p->fabric, p->info, &p->domain, program_context()));
	STEP(fi_query_atomic(p->domain, FI_UINT64, FI_SUM, KEEP(struct fi_atomic_attr, 0),
			     FI_FETCH_ATOMIC));
	STEP(fi_query_collective(p->domain, FI_ALLREDUCE,
				 KEEP(struct fi_collective_attr, .op = FI_SUM), 0));
	STEP(fi_open_ops(&p->domain->fid, "absent", 1, program_context(), program_context()));
	STEP(fi_set_ops(&p->domain->fid, "some", 1, program_context(), program_context()));
}

static void open_queues(struct program *p)
{
	MUST(fi_wait_open(p->fabric, KEEP(struct fi_wait_attr, .wait_obj = FI_WAIT_FD),
			  &p->wait_set));
	MUST(fi_eq_open(p->fabric,
			KEEP(struct fi_eq_attr, .size = 9, .flags = FI_WRITE,
			     .wait_obj = FI_WAIT_SET, .wait_set = p->wait_set),
			&p->eq, program_context()));
	MUST(fi_cq_open(
		p->domain,
		KEEP(struct fi_cq_attr, .format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_FD),
		&p->cq, program_context()));
	MUST(fi_cntr_open(p->domain, KEEP(struct fi_cntr_attr, .wait_obj = FI_WAIT_UNSPEC),
			  &p->cntr, program_context()));
}

static void open_av(struct program *p)
{
	fi_addr_t *addrs = program_alloc(4 * sizeof(*addrs));
	char *name = program_alloc(64);

	MUST(fi_av_open(p->domain, KEEP(struct fi_av_attr, .type = FI_AV_TABLE, .count = 7), &p->av,
			program_context()));
	STEP(fi_av_insert(p->av, name, 2, addrs, FI_MORE, program_context()));
	STEP(fi_av_insert(p->av, name, 1, NULL, 0, NULL));
	STEP(fi_av_insertsvc(p->av, "node", "1", addrs, 0, program_context()));
	STEP(fi_av_insertsym(p->av, "node", 2, "1", 2, addrs, 0, program_context()));
	STEP(fi_av_lookup(p->av, 1, name, KEEP(size_t, 64)));
	STEP(fi_av_straddr(p->av, name, name + 32, KEEP(size_t, 32)) == name + 32);
	STEP(fi_av_remove(p->av, addrs, 1, 0));
}

static void open_av_set(struct program *p)
{
	struct fid_av_set *other;

	MUST(fi_av_set(p->av, KEEP(struct fi_av_set_attr, .count = 2), &p->av_set,
		       program_context()));
	MUST(fi_av_set(p->av, KEEP(struct fi_av_set_attr, .count = 3), &other, NULL));
	STEP(fi_av_set_insert(other, 1));
	STEP(fi_av_set_remove(other, 2));
	STEP(fi_av_set_union(p->av_set, other));
	STEP(fi_av_set_intersect(p->av_set, other));
	STEP(fi_av_set_diff(p->av_set, other));
	STEP(fi_av_set_addr(p->av_set, KEEP(fi_addr_t, 0)));
	MUST(fi_close(&other->fid));
}

static void use_mr(const struct program *p, struct fid_mr *mr, struct fid_ep *ep)
{
	const struct iovec *iov = KEEP(struct iovec, p->memory, 64);

	program_observe((int64_t)fi_mr_key(mr));
	STEP(fi_mr_bind(mr, &p->cntr->fid, FI_REMOTE_WRITE));
	STEP(fi_mr_bind(mr, &ep->fid, 0));
	STEP(fi_mr_enable(mr));
	STEP(fi_mr_refresh(mr, iov, 1, 0));
	STEP(fi_mr_raw_attr(mr, KEEP(uint64_t, 0), program_context(), KEEP(size_t, 8), 0));
	MUST(fi_close(&mr->fid));
}

static void register_memory(struct program *p, struct fid_ep *ep)
{
	const uint64_t access = FI_SEND | FI_RECV | (p->scenario->rma ? HMEM_FI_REMOTE_ACCESS : 0);
	struct iovec *iov = program_alloc(2 * sizeof(*iov));
	struct fid_mr *mr;

	upcoming.topic = "registration";
	p->memory = program_alloc(MEMORY_SIZE);
	iov[0] = (struct iovec){ p->memory, 100 };
	iov[1] = (struct iovec){ p->memory + 200, 300 };
	MUST(fi_mr_reg(p->domain, p->memory, 100, access, 0, 1, FI_RMA_EVENT, &mr, NULL));
	use_mr(p, mr, ep);
	MUST(fi_mr_regv(p->domain, iov, 2, access, 0, 2, 0, &mr, program_context()));
	use_mr(p, mr, ep);
	MUST(fi_mr_regattr(p->domain,
			   KEEP(struct fi_mr_attr, .mr_iov = iov, .iov_count = 2, .access = access,
				.requested_key = 3, .context = program_context()),
			   0, &mr));
	use_mr(p, mr, ep);
	STEP(fi_mr_map_raw(p->domain, 0, program_context(), 8, KEEP(uint64_t, 0), 0));
	STEP(fi_mr_unmap_key(p->domain, 3));
	MUST(fi_mr_reg(p->domain, p->memory, MEMORY_SIZE, FI_SEND | FI_RECV | FI_READ | FI_WRITE, 0,
		       4, 0, &p->mr, program_context()));
}

struct fid_ep *program_open_ep(const struct program *p, struct fi_info *info, uint64_t cq_flags)
{
	struct fid_ep *ep;

	MUST(fi_endpoint(p->domain, info, &ep, program_context()));
	MUST(fi_ep_bind(ep, &p->av->fid, 0));
	MUST(fi_ep_bind(ep, &p->eq->fid, 0));
	MUST(fi_ep_bind(ep, &p->cq->fid, FI_TRANSMIT | FI_RECV | cq_flags));
	MUST(fi_ep_bind(ep, &p->cntr->fid, FI_SEND | FI_RECV));
	MUST(fi_enable(ep));
	return ep;
}

/* Many programs have counters alone, for which the hook needs a CQ once it stages. */
static void use_endpoint_without_cq(const struct program *p)
{
	struct fid_ep *ep;

	upcoming.topic = "an endpoint without a CQ";
	MUST(fi_endpoint2(p->domain, p->info, &ep, SOME_FLAG, program_context()));
	MUST(fi_ep_bind(ep, &p->av->fid, 0));
	MUST(fi_ep_bind(ep, &p->cntr->fid, FI_SEND | FI_RECV));
	MUST(fi_enable(ep));
	program_post_each(p, ep, 1U << CALL_SEND | 1U << CALL_RECV);
	program_use_counter(p->cntr);
	MUST(fi_close(&ep->fid));
}

static void use_endpoints(struct program *p)
{
	struct fid_ep *ep = program_open_ep(p, p->info, 0);
	struct fid_ep *selective = program_open_ep(p, p->info, FI_SELECTIVE_COMPLETION);

	register_memory(p, ep);
	program_use_options(ep);
	upcoming.topic = "transfers";
	program_transfer(p, ep);
	upcoming.topic = "transfers under selective completion";
	program_transfer(p, selective);
	program_use_collectives(p, ep);
	program_use_cqs(p);
	upcoming.topic = "a bound counter";
	program_use_counter(p->cntr);
	program_use_sets(p);
	program_use_contexts(p);
	program_connect(p);
	use_endpoint_without_cq(p);
	program_trigger(p, ep);
	program_trigger(p, selective);
	upcoming.topic = "closing";
	MUST(fi_close(&selective->fid));
	MUST(fi_close(&ep->fid));
}

static void close_all(const struct program *p)
{
	MUST(fi_close(&p->mr->fid));
	MUST(fi_close(&p->av_set->fid));
	MUST(fi_close(&p->av->fid));
	MUST(fi_close(&p->cntr->fid));
	MUST(fi_close(&p->cq->fid));
	MUST(fi_close(&p->domain->fid));
	MUST(fi_close(&p->eq->fid));
	MUST(fi_close(&p->wait_set->fid));
	MUST(fi_close(&p->fabric->fid));
	fi_freeinfo(p->info);
}

static const char *built(const char *name)
{
	static char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", getenv("HMEM_TEST_PREFIX"), name);
	return path;
}

static void attach_recorder(void)
{
	void *library = dlopen(built("invisible/" RECORDER_LIBRARY), RTLD_NOW);
	__typeof__(recorder_attach) *attach = library ? dlsym(library, "recorder_attach") : NULL;

	program_require(attach, "the recording provider is missing");
	attach(recording);
}

void program_prepare(bool hooked)
{
	char path[2 * PATH_MAX];
	struct fi_param *params;
	int count;

	snprintf(path, PATH_MAX, "%s", built("invisible"));
	if (hooked) {
		snprintf(path + strlen(path), PATH_MAX + 1, ":%s", built("lib/libfabric"));
		setenv("FI_HOOK", "hmem", 1);
	} else {
		unsetenv("FI_HOOK");
	}
	setenv("FI_PROVIDER_PATH", path, 1);
	setenv("FI_PROVIDER", RECORDER_PROVIDER, 1);
	program_require(!fi_getparams(&params, &count), "libfabric does not start");
	fi_freeparams(params);
}

static void set_up_gpu(enum gpu_use use)
{
	struct hmem_gpu *device;

	if (use == NO_RUNTIME)
		return;
	device = hmem_gpu_open(HMEM_CUDA, built("lib/hmem-hook/sim/cuda/libcuda.so.1"));
	program_require(device, "the simulated GPU is missing");
	if (use == GPU_IN_USE)
		program_require(!hmem_gpu_use(device, 0), "the simulated GPU has no context");
}

/* Two runs with no hook would agree too. The provider's record of this question is dropped. */
static void check_hook(const struct program *p, bool hooked)
{
	const size_t record_count = recording->record_count;
	void *ops;

	program_require(!fi_open_ops(&p->domain->fid, FI_HOOK_HMEM_OPS, 0, &ops, NULL) == hooked,
			hooked ? "the hook is missing" : "the hook is loaded");
	recording->record_count = record_count;
}

void program_run(const struct scenario *scenario, bool hooked, struct recording *log)
{
	struct program p = { .scenario = scenario };

	recording = log;
	log->offers_hmem = scenario->hmem != HMEM_NOT_OFFERED;
	log->arena = arena;
	log->arena_size = sizeof(arena);
	attach_recorder();
	set_up_gpu(scenario->gpu);
	upcoming.topic = "opening";
	open_fabric(&p);
	open_domain(&p);
	open_queues(&p);
	open_av(&p);
	open_av_set(&p);
	use_endpoints(&p);
	check_hook(&p, hooked);
	close_all(&p);
}
