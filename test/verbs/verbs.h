/* SPDX-License-Identifier: BSD-2-Clause */
/* Shared by the tests of what is peculiar to verbs. */
#ifndef HMEM_TEST_VERBS_VERBS_H
#define HMEM_TEST_VERBS_VERBS_H

#include "contract.h"

static inline void require_direct_path(const struct rig *rig)
{
	rig_skip_if(!rig_provider_goes_direct(rig->provider),
		    "it needs a libfabric with GPU support; see HMEM_TEST_CUDA_LIBFABRIC");
}

/* Node a writes host memory into the device memory that node b exposes. */
static inline void write_to_device_window(struct rig *rig)
{
	char *window = rig_device(rig, LEN);
	struct op *write = new_send(rig, HOST, LEN);

	write->args.remote = rig_expose(rig, &rig->b, window, LEN);
	op_post(rig, rig->a.ep, write, CALL_WRITE, FI_COMPLETION | FI_DELIVERY_COMPLETE);
	rig_done(rig, rig->a.cq[TX], write);
	rig_expect(window, LEN, write->seed);
}

/* Node a sends a device buffer that is too long for rxm to copy. */
static inline void expect_a_direct_send(struct rig *rig)
{
	const struct fi_hook_hmem_stats before = rig_stats(&rig->a);

	rig_transfer(rig, rig_device(rig, HMEM_MIB), rig_host(rig, HMEM_MIB), HMEM_MIB);
	assert_int_equal(rig_stats(&rig->a).staged.operations, before.staged.operations);
	assert_int_equal(rig_stats(&rig->a).direct.operations, before.direct.operations + 1);
}

#endif
