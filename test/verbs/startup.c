/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What opening a domain does to the process. libfabric and the driver remember these things for
 * good, so each test has a process of its own.
 */
#include "verbs.h"

static void expect_no_context(void)
{
	for (int device = 0; device < SIMGPU_DEVICES; device++)
		assert_int_equal(sim()->contexts_created[device], 0);
}

/* Under FI_HMEM rxm pins its pools through the CUDA runtime, which makes a context on GPU 0. */
static void a_host_only_job_gets_no_context(struct rig *rig)
{
	require_direct_path(rig);
	OPEN(rig, .caps = FI_RMA);
	exchange(rig, HOST);
	rig_transfer(rig, rig_host(rig, HMEM_MIB), rig_host(rig, HMEM_MIB), HMEM_MIB);
	expect_no_context();
}

/* Most MPI programs do so: MPI_Init() opens the endpoints, and then they pick a GPU. */
static void a_runtime_that_is_loaded_late_goes_direct(struct rig *rig)
{
	require_direct_path(rig);
	OPEN(rig, .caps = FI_RMA);
	exchange(rig, HOST);
	gpu = rig_load_gpu(WITH_CUDA);
	assert_non_null(gpu);
	OK(hmem_gpu_use(gpu, 0));
	write_to_device_window(rig);
	expect_a_direct_send(rig);
}

/* One failed export makes verbs give up dma-buf for the whole process. */
static void forgo_peer_memory(const struct rig *rig)
{
	require_direct_path(rig);
	OK(setenv("HMEM_TEST_DMABUF_ONLY", "1", 1));
}

static void a_gpu_aware_program_keeps_dmabuf(struct rig *rig)
{
	const struct iovec iov = { rig_device(rig, HMEM_MIB), HMEM_MIB };
	const bool cuda = hmem_gpu_runtime(gpu) == HMEM_CUDA;
	union hmem_mr_attr attr = HMEM_EMPTY_MR_ATTR;

	forgo_peer_memory(rig);
	attr.attr = (struct fi_mr_attr){ .mr_iov = &iov,
					 .iov_count = 1,
					 .access = FI_SEND | FI_REMOTE_READ | FI_REMOTE_WRITE,
					 .iface = cuda ? FI_HMEM_CUDA : FI_HMEM_ZE };
	OPEN(rig, .caps = FI_RMA | FI_HMEM, .unhooked = { true, false });
	for (struct node *node = &rig->a; node <= &rig->b; node++) {
		struct fid_mr *mr;

		OK(fi_mr_regattr(node->domain, &attr.attr, 0, &mr));
		OK(fi_close(&mr->fid));
	}
}

static void a_plain_program_goes_direct_by_dmabuf(struct rig *rig)
{
	forgo_peer_memory(rig);
	OPEN(rig, .caps = FI_RMA);
	expect_a_direct_send(rig);
	write_to_device_window(rig);
}

/* rxm then ignores descriptors, but the target of an RMA uses none. */
static void a_window_needs_no_fi_mr_local(struct rig *rig)
{
	require_direct_path(rig);
	OK(setenv("FI_OFI_RXM_DETECT_HMEM_IFACE", "0", 1));
	OPEN(rig, .caps = FI_RMA);
	write_to_device_window(rig);
	exchange(rig, DEVICE);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(a_host_only_job_gets_no_context, ON_VERBS_RXM, WITH_NO_GPU),
		RIG_TEST(a_host_only_job_gets_no_context, ON_VERBS_RXM_LOCAL, WITH_NO_GPU),
		RIG_TEST(a_host_only_job_gets_no_context, ON_VERBS_MSG, WITH_NO_GPU),
		RIG_TEST(a_runtime_that_is_loaded_late_goes_direct, ON_VERBS_RXM, WITH_NO_GPU),
		RIG_TEST(a_runtime_that_is_loaded_late_goes_direct, ON_VERBS_RXM_LOCAL,
			 WITH_NO_GPU),
		RIG_TEST(a_runtime_that_is_loaded_late_goes_direct, ON_VERBS_MSG, WITH_NO_GPU),
		RIG_TEST(a_gpu_aware_program_keeps_dmabuf, ON_VERBS_RXM_LOCAL),
		RIG_TEST(a_gpu_aware_program_keeps_dmabuf, ON_VERBS_MSG),
		RIG_TEST(a_plain_program_goes_direct_by_dmabuf, ON_VERBS),
		RIG_TEST(a_window_needs_no_fi_mr_local, ON_VERBS_RXM),
	};
	int failed = 0;

	for (size_t i = 0; i < HMEM_COUNT(tests); i++)
		failed |= rig_main(&tests[i], 1);
	return failed;
}
