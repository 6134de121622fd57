/* SPDX-License-Identifier: BSD-2-Clause */
/* The program's transfers, collectives and triggered operations. */
#include "program.h"

enum {
	SEGMENT = 16,
	PEER = 3,
	GROUP = 4
};

/* The provider is done with the arguments on return, so every call can use the same. */
static struct call_args *make_args(const struct program *p, size_t count, void *desc)
{
	static struct call_args *args;
	static void *context;
	char *next = p->memory;

	if (!args) {
		args = program_alloc(sizeof(*args));
		context = program_context();
	}
	*args = (struct call_args){ .peer = PEER,
				    .remote = { 0x1000, count * SEGMENT, 77 },
				    .tag = 0x7a6,
				    .ignore = 0xf000,
				    .cq_data = 0xda7a,
				    .context = context };
	for (struct call_list *const *list =
		     (struct call_list *[]){ &args->data, &args->result, &args->compare, NULL };
	     *list; list++) {
		(*list)->count = count;
		(*list)->no_desc_array = !desc;
		for (size_t i = 0; i < count; i++, next += 2 * SEGMENT) {
			(*list)->iov[i] = (struct iovec){ next, SEGMENT };
			(*list)->desc[i] = desc;
		}
	}
	return args;
}

static void post(const struct call *call, struct fid_ep *ep, struct call_args *args)
{
	program_step(call->name);
	program_observe(call_post(call, ep, args));
}

static bool may_use(const struct program *p, const struct call *call)
{
	return p->scenario->rma || !(call_caps(call) & FI_RMA);
}

void program_post_each(const struct program *p, struct fid_ep *ep, unsigned families)
{
	for (const struct call *call = calls; call < calls + CALL_COUNT; call++)
		if (families & 1U << call->family && may_use(p, call))
			post(call, ep, make_args(p, call_takes_vector(call) ? 2 : 1, NULL));
}

/* Each list ends with 0, which is tried too. */
static const uint64_t *flags_for(enum call_family family)
{
	static const uint64_t transmit[] = { FI_COMPLETION,
					     FI_MORE,
					     FI_MORE | FI_COMPLETION | FI_INJECT,
					     FI_INJECT,
					     FI_FENCE,
					     FI_REMOTE_CQ_DATA | FI_INJECT_COMPLETE,
					     FI_TRANSMIT_COMPLETE,
					     FI_DELIVERY_COMPLETE | FI_COMPLETION,
					     0 };
	static const uint64_t read[] = { FI_COMPLETION, FI_MORE, FI_FENCE, 0 };
	static const uint64_t receive[] = { FI_COMPLETION, FI_MORE, FI_MULTI_RECV, 0 };
	static const uint64_t tagged[] = {
		FI_COMPLETION,	      FI_MORE,	FI_PEEK, FI_PEEK | FI_CLAIM, FI_CLAIM | FI_DISCARD,
		FI_PEEK | FI_DISCARD, FI_CLAIM, 0
	};

	if (family == CALL_RECV || family == CALL_TRECV)
		return family == CALL_RECV ? receive : tagged;
	return family == CALL_READ ? read : transmit;
}

static void post_with_flags(const struct program *p, const struct call *call, struct fid_ep *ep)
{
	const uint64_t *flags = flags_for(call->family);

	do {
		struct call_args *args = make_args(p, *flags & FI_MULTI_RECV ? 1 : 2, NULL);

		args->flags = *flags;
		post(call, ep, args);
	} while (*flags++);
}

static void post_variants(const struct program *p, const struct call *call, struct fid_ep *ep)
{
	const size_t count = call_takes_vector(call) ? 3 : 1;
	struct call_args *args = make_args(p, count, fi_mr_desc(p->mr));

	post(call, ep, args);
	next_script.result = -FI_EAGAIN;
	post(call, ep, args);
	/* On the direct path the hook would answer this with a second, staged call. */
	next_script.result = -FI_EINVAL;
	post(call, ep, args);
	args = make_args(p, 0, NULL);
	args->context = NULL;
	post(call, ep, args);
	if (call->form == FORM_MSG)
		post_with_flags(p, call, ep);
}

void program_transfer(const struct program *p, struct fid_ep *ep)
{
	program_post_each(p, ep, ALL_FAMILIES);
	for (const struct call *call = calls; call < calls + CALL_COUNT; call++)
		if (may_use(p, call))
			post_variants(p, call, ep);
	STEP(fi_cancel(&ep->fid, make_args(p, 0, NULL)->context));
	STEP(fi_atomicvalid(ep, FI_UINT64, FI_SUM, KEEP(size_t, 0)));
	STEP(fi_fetch_atomicvalid(ep, FI_FLOAT, FI_MIN, KEEP(size_t, 0)));
	STEP(fi_compare_atomicvalid(ep, FI_INT32, FI_CSWAP, KEEP(size_t, 0)));
}

static void post_collectives(const struct program *p, struct fid_ep *ep, void *desc, uint64_t flags)
{
	char *in = p->memory;
	char *out = p->memory + MEMORY_SIZE / 2;
	void *context = program_context();
	const struct fi_msg_collective msg = { .msg_iov = KEEP(struct fi_ioc, in, 4),
					       .desc = KEEP(void *, desc),
					       .iov_count = 1,
					       .coll_addr = GROUP,
					       .coll = FI_ALLREDUCE,
					       .datatype = FI_INT32,
					       .op = FI_SUM,
					       .context = context };

	STEP(fi_barrier(ep, GROUP, context));
	STEP(fi_barrier2(ep, GROUP, flags | FI_COMPLETION, context));
	STEP(fi_broadcast(ep, in, 4, desc, GROUP, PEER, FI_INT32, flags, context));
	STEP(fi_alltoall(ep, in, 4, desc, out, desc, GROUP, FI_INT32, flags, context));
	STEP(fi_allreduce(ep, in, 4, desc, out, desc, GROUP, FI_INT32, FI_SUM, flags, context));
	STEP(fi_allgather(ep, in, 4, desc, out, desc, GROUP, FI_INT32, flags, context));
	STEP(fi_reduce_scatter(ep, in, 4, desc, out, desc, GROUP, FI_INT32, FI_MAX, flags,
			       context));
	STEP(fi_reduce(ep, in, 4, desc, out, desc, GROUP, PEER, FI_INT32, FI_MIN, flags, context));
	STEP(fi_scatter(ep, in, 4, desc, out, desc, GROUP, PEER, FI_INT32, flags, context));
	STEP(fi_gather(ep, in, 4, desc, out, desc, GROUP, PEER, FI_INT32, flags, context));
	STEP(ep->collective->msg(ep, &msg, KEEP(struct fi_ioc, out, 4), msg.desc, 1, flags));
}

void program_use_collectives(const struct program *p, struct fid_ep *ep)
{
	struct fid_mc *mc;

	upcoming.topic = "collectives";
	MUST(fi_join_collective(ep, FI_ADDR_NOTAVAIL, p->av_set, 0, &mc, program_context()));
	program_observe((int64_t)fi_mc_addr(mc));
	post_collectives(p, ep, NULL, 0);
	post_collectives(p, ep, fi_mr_desc(p->mr), FI_MORE);
	MUST(fi_close(&mc->fid));
	MUST(fi_join(ep, program_context(), FI_SEND, &mc, program_context()));
	MUST(fi_close(&mc->fid));
}

static void post_triggered(const struct program *p, const struct call *call, struct fid_ep *ep)
{
	struct fi_cq_tagged_entry *entry = program_alloc(sizeof(*entry));
	struct call_args *args = make_args(p, 2, NULL);

	args->flags = FI_TRIGGER | FI_COMPLETION;
	args->context = KEEP(struct fi_triggered_context2, .event_type = FI_TRIGGER_THRESHOLD,
			     .trigger.threshold = { p->cntr, 9 });
	post(call, ep, args);
	upcoming.after_trigger = true;
	next_script.entries = 1;
	STEP(fi_cq_read(p->cq, entry, 1));
	program_observe(entry->op_context == args->context);
}

static void queue_work(const struct program *p, struct fid_ep *ep)
{
	const struct fi_msg msg = { .msg_iov = KEEP(struct iovec, p->memory, SEGMENT),
				    .iov_count = 1,
				    .addr = PEER,
				    .context = program_context() };
	struct fi_deferred_work *send =
		KEEP(struct fi_deferred_work, .threshold = 9, .triggering_cntr = p->cntr,
		     .completion_cntr = p->cntr, .op_type = FI_OP_SEND,
		     .op.msg = KEEP(struct fi_op_msg, ep, msg, FI_COMPLETION));
	struct fi_deferred_work *add =
		KEEP(struct fi_deferred_work, .threshold = 10, .triggering_cntr = p->cntr,
		     .op_type = FI_OP_CNTR_ADD, .op.cntr = KEEP(struct fi_op_cntr, p->cntr, 2));

	STEP(fi_control(&p->domain->fid, FI_QUEUE_WORK, send));
	STEP(fi_control(&p->domain->fid, FI_QUEUE_WORK, add));
	STEP(fi_control(&p->domain->fid, FI_CANCEL_WORK, send));
	STEP(fi_control(&p->domain->fid, FI_FLUSH_WORK, p->cntr));
	STEP(fi_control(&p->domain->fid, FI_FLUSH_WORK, NULL));
}

void program_trigger(const struct program *p, struct fid_ep *ep)
{
	struct call_args *args;

	upcoming.topic = "triggered operations";
	queue_work(p, ep);
	for (const struct call *call = calls; call < calls + CALL_COUNT; call++)
		if (call->form == FORM_MSG && may_use(p, call))
			post_triggered(p, call, ep);

	upcoming.topic = "calls after triggered operations";
	program_post_each(p, ep, ALL_FAMILIES);
	program_read_cq(p->cq, FI_CQ_FORMAT_TAGGED);
	program_use_counter(p->cntr);

	/* This one asks for no entry, and is still waiting for its trigger at the end. */
	args = make_args(p, 1, NULL);
	args->flags = FI_TRIGGER;
	args->context = KEEP(struct fi_triggered_context2, .event_type = FI_TRIGGER_THRESHOLD,
			     .trigger.threshold = { p->cntr, 99 });
	post(&(struct call){ "fi_sendmsg", CALL_SEND, FORM_MSG }, ep, args);
}
