/* SPDX-License-Identifier: BSD-2-Clause */
/* What the tests of cooperating peers share. Node a initiates, and node b is the target. */
#ifndef HMEM_TEST_PEER_PEERS_H
#define HMEM_TEST_PEER_PEERS_H

#include "contract.h"
#include "scene.h"

#define PEER_CAPS (FI_TAGGED | FI_RMA)

/* Goes by rendezvous, in several chunks of which the last is short. */
#define LONG (HMEM_MIB + 12345)

static inline struct op *post_tagged(struct rig *rig, struct op *op, enum call_family family,
				     uint64_t tag, uint64_t flags)
{
	op->args.tag = tag;
	return op_post(rig, (family == CALL_TSEND ? &rig->a : &rig->b)->ep, op, family,
		       flags | FI_COMPLETION);
}

static inline struct op *tsend(struct rig *rig, enum memory memory, size_t len, uint64_t tag)
{
	return post_tagged(rig, new_send(rig, memory, len), CALL_TSEND, tag, 0);
}

static inline struct op *trecv(struct rig *rig, enum memory memory, size_t len, uint64_t tag)
{
	return post_tagged(rig, new_recv(rig, memory, len), CALL_TRECV, tag, 0);
}

/* A write of new bytes, or a read into a blank buffer, at that offset in the region. */
static inline struct op *new_access(struct rig *rig, enum call_family family, enum memory memory,
				    struct fi_rma_iov region, size_t offset, size_t len)
{
	struct op *op = family == CALL_READ ? op_new(rig, &rig->a, memory, len) :
					      new_send(rig, memory, len);

	op->args.remote = (struct fi_rma_iov){ region.addr + offset, len, region.key };
	return op;
}

static inline struct op *post_access(struct rig *rig, enum call_family family, enum memory memory,
				     struct fi_rma_iov region, size_t offset, size_t len)
{
	return op_post(rig, rig->a.ep, new_access(rig, family, memory, region, offset, len), family,
		       FI_COMPLETION);
}

/* Takes one success for each of the operations, in any order. */
static inline void await_all(struct rig *rig, struct fid_cq *cq, struct op *const *ops,
			     size_t count)
{
	char *seen = memset(rig_host(rig, count), 0, count);

	for (size_t done = 0; done < count; done++) {
		const struct fi_cq_err_entry entry = rig_wait(rig, cq);
		size_t i = 0;

		while (i < count && entry.op_context != ops[i])
			i++;
		assert_int_equal(entry.err, 0);
		assert_true(i < count && !seen[i]++);
	}
}

static inline void expect_all_quiet(struct rig *rig)
{
	struct fi_cq_err_entry entry;

	rig_expect_quiet(rig, rig->b.cq[RX]);
	assert_false(rig_poll(rig->a.cq[TX], &entry));
	assert_false(rig_poll(rig->a.cq[RX], &entry));
	assert_false(rig_poll(rig->b.cq[TX], &entry));
	for (const struct node *node = &rig->a; node <= &rig->b; node++)
		assert_true(!node->hook || !rig_stats(node).in_flight);
}

#endif
