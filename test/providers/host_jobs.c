/* SPDX-License-Identifier: BSD-2-Clause */
/* efa and shm change their ways under FI_HMEM, so the hook adds it only where it may be needed. */
#include <stdlib.h>

#include "bed.h"

enum {
	LEN = 64 * 1024
};

static const struct bed_request messages = { .caps = FI_TAGGED, .mr_mode = BED_MR_BASIC };
static const struct bed_request accesses = { .caps = FI_TAGGED | FI_RMA, .mr_mode = BED_MR_BASIC };

static void send_host_data(struct rig *rig)
{
	for (int i = 0; i < 10; i++)
		bed_transfer(rig, rig_host(rig, LEN), rig_host(rig, LEN), LEN);
}

/* With device RDMA, efa would close its shm for FI_HMEM, and send through the NIC. */
static void keeps_shm_below_api_1_18(struct rig *rig)
{
	struct bed_request request = accesses;

	request.api_version = FI_VERSION(1, 17);
	OK(setenv("FI_EFA_USE_DEVICE_RDMA", "1", 1));
	bed_set_efa_shm(true);
	bed_open(rig, &request);
	send_host_data(rig);
	if (gpu)
		bed_transfer_sizes(rig, &rig->b);
	assert_int_equal(bed_standin()->transfers, 0);
}

/* The control for the test above. */
static void sends_through_the_nic_without_shm(struct rig *rig)
{
	struct bed_request request = accesses;

	request.api_version = FI_VERSION(1, 17);
	bed_set_efa_shm(false);
	bed_open(rig, &request);
	send_host_data(rig);
	assert_true(bed_standin()->transfers >= 10);
}

static uint64_t contexts_created(void)
{
	uint64_t count = 0;

	for (int device = 0; device < SIMGPU_DEVICES; device++)
		count += sim()->contexts_created[device];
	return count;
}

/* Under FI_HMEM, shm pins its region through cudart, which creates a context on GPU 0. */
static void a_host_only_job_gets_no_context(struct rig *rig)
{
	uint64_t before;

	bed_need_cuda_libfabric();
	bed_set_efa_shm(true);
	/* efa tries the GPU as it starts, in a context that it destroys again. */
	fi_freeinfo(rig_info(rig, &(struct rig_options){ .caps = FI_TAGGED }));
	before = contexts_created();
	bed_open(rig, &messages);
	send_host_data(rig);
	assert_int_equal(contexts_created(), before);
}

static void a_job_that_turns_to_the_gpu_later_is_staged(struct rig *rig)
{
	uint64_t sent;

	bed_need_cuda_libfabric();
	bed_set_efa_shm(true);
	bed_open(rig, &messages);
	send_host_data(rig);
	bed_start_using_gpu();
	sent = bed_transfer_sizes(rig, &rig->b);
	assert_int_equal(bed_staged_as(&rig->a, "gpu_not_in_use"), sent);
	assert_int_equal(bed_staged_as(&rig->b, "gpu_not_in_use"), sent);
}

static void mode_direct_prepares_for_a_late_gpu(struct rig *rig)
{
	uint64_t sent;

	bed_need_cuda_libfabric();
	rig_set("MODE", "direct");
	bed_set_efa_shm(false);
	bed_open(rig, &messages);
	bed_start_using_gpu();
	sent = bed_transfer_sizes(rig, &rig->b);
	assert_int_equal(rig_stats(&rig->a).direct.operations, sent);
	assert_int_equal(rig_stats(&rig->b).direct.operations, sent);
}

/* A target cannot be staged, so a domain that may have one needs FI_HMEM from the start. */
static void a_late_gpu_can_hold_an_rma_target(struct rig *rig)
{
	char *back = rig_host(rig, LEN);
	struct fi_context2 context;
	struct fi_rma_iov remote;
	char *target;

	bed_need_cuda_libfabric();
	bed_set_efa_shm(rig->argument != NULL);
	bed_open(rig, &accesses);
	send_host_data(rig);
	bed_start_using_gpu();
	target = rig_device(rig, LEN);
	rig_fill(target, LEN, 1);
	remote = rig_expose(rig, &rig->b, target, LEN);
	POST(rig,
	     fi_read(rig->a.ep, back, LEN, NULL, rig->a.peer, remote.addr, remote.key, &context));
	rig_done(rig, rig->a.cq[TX], &context);
	rig_expect(back, LEN, 1);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(keeps_shm_below_api_1_18, ON_EFA, WITH_CUDA | WITH_NO_GPU),
		RIG_TEST(sends_through_the_nic_without_shm, ON_EFA, WITH_NO_GPU),
		RIG_TEST(a_host_only_job_gets_no_context, ON_EFA, WITH_NO_GPU),
		RIG_TEST(a_host_only_job_gets_no_context, ON_SHM, WITH_NO_GPU),
		RIG_TEST(a_job_that_turns_to_the_gpu_later_is_staged, ON_EFA, WITH_NO_GPU),
		RIG_TEST(a_job_that_turns_to_the_gpu_later_is_staged, ON_SHM, WITH_NO_GPU),
		RIG_TEST(mode_direct_prepares_for_a_late_gpu, ON_EFA, WITH_NO_GPU),
		RIG_TEST(mode_direct_prepares_for_a_late_gpu, ON_SHM, WITH_NO_GPU),
		RIG_TEST(a_late_gpu_can_hold_an_rma_target, ON_EFA, WITH_NO_GPU),
		RIG_TEST(a_late_gpu_can_hold_an_rma_target, ON_SHM, WITH_NO_GPU),
		{ "a_late_gpu_can_hold_an_rma_target+shm", a_late_gpu_can_hold_an_rma_target,
		  ON_EFA, WITH_NO_GPU, "shm" },
	};

	return bed_main(tests, HMEM_COUNT(tests));
}
