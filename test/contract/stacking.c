/* SPDX-License-Identifier: BSD-2-Clause */
/* Other hooks on either side of ours. The first in FI_HOOK is nearest to the provider. */
#include <stdio.h>

#include "contract.h"

static const struct stack {
	const char *hooks;
	bool below;
	bool above;
} stacks[] = {
	{ "noop;hmem", true, false },
	{ "hmem;noop", false, true },
	{ "noop;hmem;noop", true, true },
	{ "hmem;hmem", false, false },
};

static const struct stack *stack;

/* libfabric's own hooks give CQs and counters one table between them, as we do. */
static void expect_layers(const struct node *node)
{
	struct fid *cq = node->hook->unwrap(&node->cq[TX]->fid);
	struct fid *cntr = node->hook->unwrap(&node->cntr[TX]->fid);

	assert_int_equal(cq == &node->cq[TX]->fid, stack->above);
	assert_ptr_equal(node->hook->unwrap(cq), cq);
	assert_int_equal(cq->ops == cntr->ops, stack->above || stack->below);
}

static void stacks_with_other_hooks(struct rig *rig)
{
	struct fi_hook_hmem_stats stats;
	const struct op *send;
	struct op *recv;

	OPEN(rig, .counters = true, .selective = true);
	expect_layers(&rig->a);
	exchange(rig, HOST);
	exchange(rig, DEVICE);
	recv = post_recv(rig, DEVICE, LEN, 0);
	send = post_send(rig, DEVICE, LEN, 0);
	rig_wait_count(rig, rig->b.cntr[RX], 3);
	expect_data(recv, send);

	recv = post_recv(rig, DEVICE, LEN, 0);
	OK(fi_cancel(&rig->b.ep->fid, recv));
	expect_error(rig, rig->b.cq[RX], recv, FI_ECANCELED);
	stats = rig_stats(&rig->a);
	assert_int_equal((rig->direct ? stats.direct : stats.staged).operations, 2);
}

/* The rig checks the handle in each connection event. */
static void connects_through_other_hooks(struct rig *rig)
{
	OPEN(rig, .type = FI_EP_MSG);
	exchange(rig, DEVICE);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(stacks_with_other_hooks, ON_NIC | ON_RXM | ON_SHM | ON_VERBS_RDM),
		RIG_TEST(connects_through_other_hooks, ON_TCP | ON_VERBS_MSG),
	};
	int failed = 0;

	for (stack = stacks; stack < stacks + HMEM_COUNT(stacks); stack++) {
		setenv("FI_HOOK", stack->hooks, 1);
		printf("FI_HOOK=%s\n", stack->hooks);
		fflush(stdout);
		failed |= rig_main(tests, HMEM_COUNT(tests));
	}
	return failed;
}
