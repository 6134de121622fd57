/* SPDX-License-Identifier: BSD-2-Clause */
/* One-buffer operations for the contract tests. Node a transmits, and node b receives. */
#ifndef HMEM_TEST_SUPPORT_CONTRACT_H
#define HMEM_TEST_SUPPORT_CONTRACT_H

#include <stdlib.h>
#include <string.h>

#include "calls.h"
#include "hmem/compat.h"

#define OPEN(rig, ...) rig_open(rig, &(struct rig_options){ __VA_ARGS__ })

enum {
	LEN = 200,	    /* of a message whose size does not matter */
	GUARD = 64,	    /* blank bytes behind each buffer */
	PATIENCE_MS = 10000 /* for what should happen at once */
};

enum memory {
	HOST,
	DEVICE
};

/* Its address is its context. It lives as long as the test. */
struct op {
	struct fi_context2 context;
	struct call_args args;
	char *buf;
	size_t len;
	unsigned seed;
};

static inline int64_t now_ms(void)
{
	return hmem_clock_ns(CLOCK_MONOTONIC) / 1000000;
}

/* Whether the library's release is older than this one. */
static inline bool before(unsigned major, unsigned minor)
{
	return fi_version() < FI_VERSION(major, minor);
}

static inline void skip_if(bool condition)
{
	if (condition)
		skip();
}

/* Before 1.18 a blocking call on shm never times out. */
static inline bool ignores_timeouts(const struct rig *rig)
{
	return rig->target == ON_SHM && before(1, 18);
}

/* 1.17's net and efa report unsignalled operations too, and verbs all receives. */
static inline bool signals_everything(const struct rig *rig)
{
	return (rig->target & (ON_TCP | ON_EFA) && before(1, 18)) || rig->target == ON_VERBS_MSG;
}

/* rxm sends Level Zero memory by rendezvous, however short the message. */
static inline bool always_uses_rendezvous(const struct rig *rig)
{
	return rig->target & ON_VERBS_RDM && rig->direct && hmem_gpu_runtime(gpu) == HMEM_ZE;
}

/* efa promises no order of completions, and puts copies to device memory off to batch them. */
static inline void need_ordered_completions(const struct rig *rig)
{
	rig_skip_if(rig->target == ON_EFA && rig->direct,
		    "efa completes receives into device memory out of order");
	rig_skip_if(always_uses_rendezvous(rig), "rxm lets a host message overtake a rendezvous");
}

static inline void need_blocking_reads(const struct rig *rig)
{
	rig_skip_if(rig->target == ON_PSM3, "Intel's psm3 answers a blocking read with -FI_ENOSYS");
}

static inline void close_ep(struct fid_ep **ep)
{
	OK(*ep ? fi_close(&(*ep)->fid) : -FI_EINVAL);
	*ep = NULL;
}

static inline struct op *op_new(struct rig *rig, const struct node *node, enum memory memory,
				size_t len)
{
	struct op *op = memset(rig_host(rig, sizeof(*op)), 0, sizeof(*op));

	op->buf = (memory == DEVICE ? rig_device : rig_host)(rig, len + GUARD);
	op->len = len;
	op->args.data = (struct call_list){ .iov[0] = { op->buf, len },
					    .desc[0] = rig_desc(rig, node, op->buf),
					    .count = 1 };
	op->args.peer = node->peer;
	op->args.context = op;
	return op;
}

static inline struct op *new_recv(struct rig *rig, enum memory memory, size_t len)
{
	struct op *op = op_new(rig, &rig->b, memory, len);

	op->args.peer = FI_ADDR_UNSPEC;
	return op;
}

/* Each has bytes of its own. */
static inline struct op *new_send(struct rig *rig, enum memory memory, size_t len)
{
	static unsigned seeds;
	struct op *op = op_new(rig, &rig->a, memory, len);

	op->seed = ++seeds;
	rig_fill(op->buf, len, op->seed);
	return op;
}

static inline ssize_t op_call(struct fid_ep *ep, struct op *op, enum call_family family,
			      enum call_form form)
{
	return call_post(&(struct call){ "", family, form }, ep, &op->args);
}

/* Posts through the call that takes flags. */
static inline struct op *op_post(struct rig *rig, struct fid_ep *ep, struct op *op,
				 enum call_family family, uint64_t flags)
{
	op->args.flags = flags;
	POST(rig, op_call(ep, op, family, FORM_MSG));
	return op;
}

static inline struct op *post_recv(struct rig *rig, enum memory memory, size_t len, uint64_t flags)
{
	return op_post(rig, rig->b.ep, new_recv(rig, memory, len), CALL_RECV, flags);
}

static inline struct op *post_send(struct rig *rig, enum memory memory, size_t len, uint64_t flags)
{
	return op_post(rig, rig->a.ep, new_send(rig, memory, len), CALL_SEND, flags);
}

/* The receive's buffer has the message, and nothing else. */
static inline void expect_data(const struct op *recv, const struct op *send)
{
	rig_expect(recv->buf, send->len, send->seed);
	rig_expect_blank(recv->buf + send->len, recv->len - send->len + GUARD);
}

/* Takes both entries. */
static inline void expect_delivery(struct rig *rig, const struct op *recv, const struct op *send)
{
	assert_int_equal(rig_done(rig, rig->b.cq[RX], recv->args.context).len, send->len);
	expect_data(recv, send);
	rig_done(rig, rig->a.cq[TX], send->args.context);
}

static inline struct fi_cq_err_entry expect_error(struct rig *rig, struct fid_cq *cq,
						  const void *context, int error)
{
	const struct fi_cq_err_entry entry = rig_wait(rig, cq);

	assert_int_equal(entry.err, error);
	assert_ptr_equal(entry.op_context, context);
	return entry;
}

/* Also makes the connection, on providers that do so with the first message. */
static inline void exchange(struct rig *rig, enum memory memory)
{
	const struct op *recv = post_recv(rig, memory, LEN, FI_COMPLETION);

	expect_delivery(rig, recv, post_send(rig, memory, LEN, FI_COMPLETION));
}

static inline void fail_next_transfer(int error)
{
	nic->fail_kinds = 1 << SIMNIC_TRANSFER;
	nic->fail_error = error;
	nic->fail_countdown = 1;
}

static inline void fail_next_copy(void)
{
	sim()->fail_kinds = 1 << SIMGPU_COPY;
	sim()->fail_countdown = 1;
}

#endif
