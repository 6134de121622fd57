/* SPDX-License-Identifier: BSD-2-Clause */
/* Which path device memory takes on efa, shm and lnx, and that its bytes arrive. */
#include <stdlib.h>

#include "bed.h"

enum {
	SHORT = 4096 /* a message of efa-direct is one packet */
};

static const struct bed_request plain = { .caps = FI_TAGGED, .mr_mode = BED_MR_BASIC };
static const struct bed_request efa_direct = { .fabric = "efa-direct",
					       .caps = FI_MSG,
					       .mr_mode = BED_MR_BASIC | FI_MR_LOCAL };

static void expect_direct_transfers(struct rig *rig, const struct node *receiver)
{
	const uint64_t sent = bed_transfer_sizes(rig, receiver);

	assert_int_equal(rig_stats(&rig->a).direct.operations,
			 receiver == &rig->a ? 2 * sent : sent);
	assert_int_equal(rig_stats(&rig->a).staged.operations, 0);
	assert_int_equal(rig_stats(&rig->b).staged.operations, 0);
	if (rig->target == ON_EFA)
		assert_true(bed_standin()->device_bytes >= HMEM_MIB);
}

/* Under FI_HMEM_DEVICE_ONLY shm would use CUDA IPC, and a process cannot open its own handles. */
static void shm_sends_to_itself(struct rig *rig)
{
	bed_need_cuda_libfabric();
	bed_open(rig, &plain);
	expect_direct_transfers(rig, &rig->a);
}

/* efa gives that flag to its shm by itself. */
static void efa_stages_transmits_within_the_node(struct rig *rig)
{
	uint64_t sent;

	bed_need_cuda_libfabric();
	bed_set_efa_shm(true);
	bed_open(rig, &plain);
	sent = bed_transfer_sizes(rig, &rig->b) + bed_transfer_sizes(rig, &rig->a);
	assert_int_equal(bed_staged_as(&rig->a, "same_node"), sent);
	assert_int_equal(sim()->calls[SIMGPU_IPC_OPEN], 0);
	assert_int_equal(bed_standin()->transfers, 0);
}

static void efa_without_shm_goes_direct_within_the_node(struct rig *rig)
{
	bed_need_cuda_libfabric();
	bed_set_efa_shm(false);
	bed_open(rig, &plain);
	expect_direct_transfers(rig, &rig->a);
}

/* These are the hints of Open MPI 4.1. FI_MR_HMEM makes efa demand FI_MR_ALLOCATED as well. */
static void efa_goes_direct_with_no_mr_mode(struct rig *rig)
{
	bed_need_cuda_libfabric();
	bed_set_efa_shm(false);
	bed_open(rig, &(struct bed_request){ .caps = FI_MSG | FI_TAGGED | FI_DIRECTED_RECV });
	expect_direct_transfers(rig, &rig->b);
}

/* efa-direct refuses to register memory for an access that its device lacks. */
static void efa_direct_needs_no_rdma_write(struct rig *rig)
{
	struct fi_hook_hmem_stats stats;

	bed_need_release(2, 1);
	bed_standin()->switches.no_rdma_write = true;
	bed_open(rig, &efa_direct);
	rig_transfer(rig, rig_device(rig, SHORT), rig_device(rig, SHORT), SHORT);
	stats = rig_stats(&rig->a);
	assert_int_equal((bed_has_cuda_libfabric() ? stats.direct : stats.staged).operations, 1);
}

/* Sends from a buffer that lies over two mappings, before and after the second is replaced. */
static void send_over_two_mappings(struct rig *rig)
{
	char *start = scene_map(2);
	char *from = start + HMEM_GPU_CHUNK - SHORT / 2;
	char *to = rig_device(rig, SHORT);

	assert_int_equal(scene_route(&rig->a, from, SHORT).path, FI_HOOK_HMEM_DIRECT);
	rig_transfer(rig, from, to, SHORT);
	OK(hmem_gpu_unmap(gpu, start + HMEM_GPU_CHUNK));
	OK(hmem_gpu_map(gpu, start + HMEM_GPU_CHUNK));
	rig_transfer(rig, from, to, SHORT);
	scene_unmap(start, 2);
}

/* From 2.2 efa has no MR cache, which would miss that the second mapping changed. */
static void efa_direct_goes_direct_over_two_mappings(struct rig *rig)
{
	bed_need_cuda_libfabric();
	bed_need_release(2, 2);
	bed_open(rig, &efa_direct);
	send_over_two_mappings(rig);
	assert_int_equal(rig_stats(&rig->a).direct.operations, 2);
	assert_int_equal(bed_standin()->device_bytes, 4 * SHORT);
}

/* efa sets SYNC_MEMOPS at an MR's first transfer, and CUDA refuses that for mapped memory. */
static void efa_registers_two_mappings_but_refuses_to_send(struct rig *rig)
{
	bed_need_cuda_libfabric();
	bed_need_release(2, 2);
	bed_set_efa_shm(false);
	bed_open(rig, &(struct bed_request){ .caps = FI_MSG, .mr_mode = BED_MR_BASIC });
	send_over_two_mappings(rig);
	assert_int_equal(bed_staged_as(&rig->a, "post_refused"), 2);
}

static void open_lnx(struct rig *rig, bool asks_for_hmem)
{
	bed_need_release(2, 2);
	OK(setenv("FI_LNX_PROV_LINKS", "shm", 1));
	bed_open(rig, &(struct bed_request){
			      .provider = "lnx",
			      .caps = FI_TAGGED | FI_DIRECTED_RECV | FI_SEND | FI_RECV |
				      (asks_for_hmem ? FI_HMEM : 0),
			      .mr_mode = asks_for_hmem ? FI_MR_HMEM | FI_MR_ALLOCATED : 0 });
}

/* lnx accepts every registration, and only a transfer finds that its links cannot. */
static void lnx_without_gpu_support_is_staged(struct rig *rig)
{
	uint64_t sent;

	rig_skip_if(bed_has_cuda_libfabric(), "it needs a libfabric without CUDA support");
	open_lnx(rig, rig->argument != NULL);
	sent = bed_transfer_sizes(rig, &rig->b);
	assert_int_equal(rig_stats(&rig->a).staged.operations, sent);
	assert_int_equal(rig_stats(&rig->b).staged.operations, sent);
}

/* lnx fixes its links at the process's first fi_getinfo(), which comes before the hook's. */
static void lnx_is_staged_unless_the_program_asks(struct rig *rig)
{
	uint64_t sent;

	bed_need_cuda_libfabric();
	open_lnx(rig, false);
	sent = bed_transfer_sizes(rig, &rig->b);
	assert_int_equal(bed_staged_as(&rig->a, "first_query"), sent);
}

static void lnx_goes_direct_if_the_program_asks(struct rig *rig)
{
	bed_need_cuda_libfabric();
	open_lnx(rig, true);
	expect_direct_transfers(rig, &rig->b);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(shm_sends_to_itself, ON_SHM),
		RIG_TEST(efa_stages_transmits_within_the_node, ON_EFA),
		RIG_TEST(efa_without_shm_goes_direct_within_the_node, ON_EFA),
		RIG_TEST(efa_goes_direct_with_no_mr_mode, ON_EFA),
		RIG_TEST(efa_direct_needs_no_rdma_write, ON_EFA),
		RIG_TEST(efa_direct_goes_direct_over_two_mappings, ON_EFA),
		RIG_TEST(efa_registers_two_mappings_but_refuses_to_send, ON_EFA),
		RIG_TEST(lnx_without_gpu_support_is_staged, ON_SHM),
		{ "lnx_without_gpu_support_is_staged+FI_HMEM", lnx_without_gpu_support_is_staged,
		  ON_SHM, .argument = "FI_HMEM" },
		RIG_TEST(lnx_is_staged_unless_the_program_asks, ON_SHM),
		RIG_TEST(lnx_goes_direct_if_the_program_asks, ON_SHM),
	};

	return bed_main(tests, HMEM_COUNT(tests));
}
