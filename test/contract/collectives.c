/* SPDX-License-Identifier: BSD-2-Clause */
/* Collectives between the two nodes. Node a has rank 0. */
#include <rdma/fi_collective.h>

#include "contract.h"

enum {
	RANKS = 2,
	COUNT = 16,
	BYTES = COUNT * sizeof(uint64_t)
};

struct member {
	struct node *node;
	struct fid_av_set *set;
	struct fid_mc *mc;
	fi_addr_t group;
	struct fi_context2 context;
};

static struct member members[RANKS];

static void await_join(struct rig *rig, struct member *member)
{
	struct fi_eq_entry entry;
	uint32_t event;

	assert_int_equal(RETRY(rig, fi_eq_read(member->node->eq, &event, &entry, sizeof(entry), 0)),
			 sizeof(entry));
	assert_int_equal(event, FI_JOIN_COMPLETE);
	assert_ptr_equal(entry.context, &member->context);
	member->group = fi_mc_addr(member->mc);
}

static void join(struct rig *rig)
{
	struct fi_av_set_attr attr = { .count = RANKS, .end_addr = RANKS - 1, .stride = 1 };

	OPEN(rig, .caps = FI_COLLECTIVE, .no_endpoints = true);
	for (struct member *m = members; m < members + RANKS; m++) {
		m->node = m == members ? &rig->a : &rig->b;
		OK(fi_endpoint(m->node->domain, m->node->info, &m->node->ep, NULL));
		rig_bind(rig, m->node, m->node->ep);
	}
	for (struct member *m = members; m < members + RANKS; m++) {
		rig_address(m->node, rig->a.ep);
		rig_address(m->node, rig->b.ep);
		OK(fi_av_set(m->node->av, &attr, &m->set, NULL));
		OK(fi_av_set_addr(m->set, &m->group));
	}
	for (struct member *m = members; m < members + RANKS; m++)
		OK(fi_join_collective(m->node->ep, m->group, m->set, 0, &m->mc, &m->context));
	for (struct member *m = members; m < members + RANKS; m++)
		await_join(rig, m);
}

static void leave(void)
{
	for (struct member *m = members; m < members + RANKS; m++) {
		OK(fi_close(&m->mc->fid));
		OK(fi_close(&m->set->fid));
	}
}

static void finish(struct rig *rig)
{
	for (struct member *m = members; m < members + RANKS; m++)
		rig_done(rig, m->node->cq[TX], &m->context);
}

/* Element i is `first` + i * `step`. */
static void put_series(char *buf, uint64_t first, uint64_t step)
{
	uint64_t values[COUNT];

	for (size_t i = 0; i < COUNT; i++)
		values[i] = first + i * step;
	rig_write(buf, values, BYTES);
}

static void expect_series(const char *buf, uint64_t first, uint64_t step)
{
	uint64_t values[COUNT];

	rig_read(values, buf, BYTES);
	for (size_t i = 0; i < COUNT; i++)
		assert_int_equal(values[i], first + i * step);
}

/* Each buffer is exactly as long as its call needs. */
static char *buffer(struct rig *rig, enum memory memory, size_t blocks)
{
	return (memory == DEVICE ? rig_device : rig_host)(rig, blocks * BYTES);
}

static void check_allreduce(struct rig *rig, enum memory from, enum memory to)
{
	char *results[RANKS];

	for (size_t i = 0; i < RANKS; i++) {
		char *input = buffer(rig, from, 1);

		put_series(input, 100 * (i + 1), 1);
		results[i] = buffer(rig, to, 1);
		OK(fi_allreduce(members[i].node->ep, input, COUNT, NULL, results[i], NULL,
				members[i].group, FI_UINT64, FI_SUM, 0, &members[i].context));
	}
	finish(rig);
	for (size_t i = 0; i < RANKS; i++)
		expect_series(results[i], 300, 2);
}

static void check_allgather(struct rig *rig, enum memory from, enum memory to)
{
	char *results[RANKS];

	for (size_t i = 0; i < RANKS; i++) {
		char *input = buffer(rig, from, 1);

		put_series(input, 100 * i, 1);
		results[i] = buffer(rig, to, RANKS);
		OK(fi_allgather(members[i].node->ep, input, COUNT, NULL, results[i], NULL,
				members[i].group, FI_UINT64, 0, &members[i].context));
	}
	finish(rig);
	for (size_t i = 0; i < RANKS * RANKS; i++)
		expect_series(results[i / RANKS] + i % RANKS * BYTES, i % RANKS * 100, 1);
}

static void check_scatter(struct rig *rig, enum memory from, enum memory to)
{
	char *input = buffer(rig, from, RANKS);
	char *results[RANKS];

	for (size_t i = 0; i < RANKS; i++)
		put_series(input + i * BYTES, 100 * i, 3);
	for (size_t i = 0; i < RANKS; i++) {
		results[i] = buffer(rig, to, 1);
		OK(fi_scatter(members[i].node->ep, i ? NULL : input, COUNT, NULL, results[i], NULL,
			      members[i].group, 0, FI_UINT64, 0, &members[i].context));
	}
	finish(rig);
	for (size_t i = 0; i < RANKS; i++)
		expect_series(results[i], 100 * i, 3);
}

static void check_broadcast(struct rig *rig, enum memory from, enum memory to)
{
	char *bufs[RANKS] = { buffer(rig, from, 1), buffer(rig, to, 1) };

	put_series(bufs[0], 7, 5);
	for (size_t i = 0; i < RANKS; i++)
		OK(fi_broadcast(members[i].node->ep, bufs[i], COUNT, NULL, members[i].group, 0,
				FI_UINT64, 0, &members[i].context));
	finish(rig);
	for (size_t i = 0; i < RANKS; i++)
		expect_series(bufs[i], 7, 5);
}

static void collectives_take_device_memory(struct rig *rig)
{
	join(rig);
	for (struct member *m = members; m < members + RANKS; m++)
		OK(fi_barrier(m->node->ep, m->group, &m->context));
	finish(rig);
	for (int i = 0; i < 4; i++) {
		check_allreduce(rig, i % 2, i / 2);
		check_allgather(rig, i % 2, i / 2);
		check_scatter(rig, i % 2, i / 2);
		check_broadcast(rig, i % 2, i / 2);
	}
	leave();
}

static void an_unsupported_collective_keeps_nothing(struct rig *rig)
{
	char *result = buffer(rig, DEVICE, 1);

	OPEN(rig, 0);
	assert_int_equal(fi_reduce(rig->a.ep, buffer(rig, DEVICE, 1), COUNT, NULL, result, NULL, 0,
				   0, FI_UINT64, FI_SUM, 0, &members[0].context),
			 -FI_ENOSYS);
	assert_int_equal(fi_barrier(rig->a.ep, 0, &members[0].context), -FI_ENOSYS);
	assert_int_equal(rig_stats(&rig->a).in_flight, 0);
	rig_expect_blank(result, BYTES);
}

/* No provider has the other calls, so the NIC gets them, for a group of one. */
static ssize_t lone_alltoall(struct fid_ep *ep, const void *buf, size_t count, void *desc,
			     void *result, void *result_desc, fi_addr_t group,
			     enum fi_datatype datatype, uint64_t flags, void *context)
{
	memcpy(result, buf, count * sizeof(uint64_t));
	return fi_send(ep, NULL, 0, NULL, group, context);
}

static ssize_t lone_reduce_scatter(struct fid_ep *ep, const void *buf, size_t count, void *desc,
				   void *result, void *result_desc, fi_addr_t group,
				   enum fi_datatype datatype, enum fi_op op, uint64_t flags,
				   void *context)
{
	return lone_alltoall(ep, buf, count, desc, result, NULL, group, datatype, flags, context);
}

static ssize_t lone_reduce(struct fid_ep *ep, const void *buf, size_t count, void *desc,
			   void *result, void *result_desc, fi_addr_t group, fi_addr_t root,
			   enum fi_datatype datatype, enum fi_op op, uint64_t flags, void *context)
{
	return lone_alltoall(ep, buf, count, desc, result, NULL, group, datatype, flags, context);
}

static ssize_t lone_gather(struct fid_ep *ep, const void *buf, size_t count, void *desc,
			   void *result, void *result_desc, fi_addr_t group, fi_addr_t root,
			   enum fi_datatype datatype, uint64_t flags, void *context)
{
	return lone_alltoall(ep, buf, count, desc, result, NULL, group, datatype, flags, context);
}

static ssize_t lone_msg(struct fid_ep *ep, const struct fi_msg_collective *msg,
			struct fi_ioc *results, void **result_desc, size_t result_count,
			uint64_t flags)
{
	return lone_alltoall(ep, msg->msg_iov->addr, msg->msg_iov->count, NULL, results->addr, NULL,
			     msg->coll_addr, msg->datatype, flags, msg->context);
}

static ssize_t call_rare(int which, const struct node *node, char *in, char *out, void *context)
{
	const struct fi_msg_collective msg = { .msg_iov = &(struct fi_ioc){ in, COUNT },
					       .iov_count = 1,
					       .coll_addr = node->peer,
					       .coll = FI_ALLTOALL,
					       .datatype = FI_UINT64,
					       .context = context };

#define BUFFERS node->ep, in, COUNT, NULL, out, NULL, node->peer
	switch (which) {
	case 0:
		return fi_alltoall(BUFFERS, FI_UINT64, 0, context);
	case 1:
		return fi_reduce_scatter(BUFFERS, FI_UINT64, FI_SUM, 0, context);
	case 2:
		return fi_reduce(BUFFERS, 0, FI_UINT64, FI_SUM, 0, context);
	case 3:
		return fi_gather(BUFFERS, 0, FI_UINT64, 0, context);
	default:
		return node->ep->collective->msg(node->ep, &msg, &(struct fi_ioc){ out, COUNT },
						 NULL, 1, 0);
	}
}

static void the_other_collectives_take_device_memory(struct rig *rig)
{
	static struct fi_ops_collective ops = { .size = sizeof(ops),
						.alltoall = lone_alltoall,
						.reduce_scatter = lone_reduce_scatter,
						.reduce = lone_reduce,
						.gather = lone_gather,
						.msg = lone_msg };

	OPEN(rig, 0);
	((struct fid_ep *)rig->a.hook->unwrap(&rig->a.ep->fid))->collective = &ops;
	for (int i = 0; i < 10; i++) {
		char *input = buffer(rig, i % 2, 1);
		char *result = buffer(rig, i % 2, 2);

		put_series(input, i, 9);
		OK(call_rare(i / 2, &rig->a, input, result, &members[0].context));
		rig_done(rig, rig->a.cq[TX], &members[0].context);
		expect_series(result, i, 9);
		rig_expect_blank(result + BYTES, BYTES);
	}
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(collectives_take_device_memory, ON_RXM | ON_VERBS_RXM),
		RIG_TEST(an_unsupported_collective_keeps_nothing, ON_BOTH_PATHS | ON_SHM),
		RIG_TEST(the_other_collectives_take_device_memory, ON_BOTH_PATHS),
	};

	return rig_main(tests, HMEM_COUNT(tests));
}
