/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * After one export has failed, efa gives up dma-buf for the whole process. On a node with no
 * peer-memory module it can then register no device memory, so the hook must cause no such failure.
 */
#include "bed.h"

static void open_without_peer_memory(struct rig *rig, uint64_t hmem)
{
	bed_need_cuda_libfabric();
	bed_standin()->switches.no_peer_memory = true;
	bed_set_efa_shm(false);
	bed_open(rig, &(struct bed_request){ .caps = FI_TAGGED | FI_RMA | hmem,
					     .mr_mode = BED_MR_BASIC | (hmem ? FI_MR_HMEM : 0) });
}

/* As a program that is GPU-aware does. */
static void expect_own_registration(struct rig *rig)
{
	const struct iovec iov = { rig_device(rig, HMEM_MIB), HMEM_MIB };
	const struct fi_mr_attr attr = { .mr_iov = &iov,
					 .iov_count = 1,
					 .access = FI_SEND | FI_RECV | FI_REMOTE_READ,
					 .iface = FI_HMEM_CUDA };
	const uint64_t before = bed_standin()->dmabuf_registrations;
	struct fid_mr *mr;

	OK(fi_mr_regattr(rig->a.domain, &attr, 0, &mr));
	OK(fi_close(&mr->fid));
	assert_int_equal(bed_standin()->dmabuf_registrations, before + 1);
}

static void expect_direct_transfers(struct rig *rig)
{
	const uint64_t before = rig_stats(&rig->a).direct.operations;
	const uint64_t sent = bed_transfer_sizes(rig, &rig->b);

	assert_int_equal(rig_stats(&rig->a).direct.operations, before + sent);
}

static void stays_on_for_a_gpu_aware_program(struct rig *rig)
{
	open_without_peer_memory(rig, FI_HMEM);
	expect_own_registration(rig);
}

static void stays_on_for_a_plain_program(struct rig *rig)
{
	open_without_peer_memory(rig, 0);
	expect_direct_transfers(rig);
	assert_true(bed_standin()->dmabuf_registrations >= 2);
}

static void expect_to_stay_on_after(struct rig *rig, enum hmem_gpu_memory kind)
{
	open_without_peer_memory(rig, FI_HMEM);
	bed_transfer(rig, rig_alloc(rig, kind, HMEM_MIB), rig_alloc(rig, kind, HMEM_MIB), HMEM_MIB);
	expect_own_registration(rig);
	expect_direct_transfers(rig);
}

static void stays_on_after_pool_memory(struct rig *rig)
{
	expect_to_stay_on_after(rig, HMEM_GPU_POOL);
}

static void stays_on_after_managed_memory(struct rig *rig)
{
	expect_to_stay_on_after(rig, HMEM_GPU_MANAGED);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(stays_on_for_a_gpu_aware_program, ON_EFA),
		RIG_TEST(stays_on_for_a_plain_program, ON_EFA),
		RIG_TEST(stays_on_after_pool_memory, ON_EFA),
		RIG_TEST(stays_on_after_managed_memory, ON_EFA),
	};

	return bed_main(tests, HMEM_COUNT(tests));
}
