/* SPDX-License-Identifier: BSD-2-Clause */
/* HIP's own habits: work that it only queues, resets, and the HSA beneath it. */
#include <dlfcn.h>
#include <stdlib.h>

#include "../../src/device/hip_abi.h"
#include "scene.h"

/* Long enough for a rendezvous between peers. */
#define LEN HMEM_MIB

/* Long enough for staged RMA to go in chunks. */
#define LONG_LEN (16 * HMEM_MIB)

enum {
	HSA_HOST_POOL = SIMGPU_DEVICES
};

/* Neither heap nor stack, so only a driver can say that it is host memory. */
static char global[128];

static void queue_new_bytes(struct rig *rig, char *device, size_t len, unsigned seed)
{
	int (*copy)(void *, const void *, size_t, int) = scene_symbol("hipMemcpy");
	char *source = rig_device(rig, len);

	rig_fill(source, len, seed);
	OK(copy(device, source, len, HMEM_HIP_COPY_ON_DEVICE));
}

static void queue_zeros(char *device, size_t len)
{
	int (*fill)(void *, int, size_t) = scene_symbol("hipMemset");

	OK(fill(device, 0, len));
}

static void send_tagged(struct rig *rig, char *from, void *desc, char *to)
{
	struct fi_context2 contexts[2];

	POST(rig, fi_trecv(rig->b.ep, to, LEN, NULL, FI_ADDR_UNSPEC, 1, 0, &contexts[RX]));
	POST(rig, fi_tsend(rig->a.ep, from, LEN, desc, rig->a.peer, 1, &contexts[TX]));
	rig_done(rig, rig->b.cq[RX], &contexts[RX]);
	rig_done(rig, rig->a.cq[TX], &contexts[TX]);
}

static void open_tagged(struct rig *rig)
{
	rig_open(rig, &(struct rig_options){ .caps = FI_TAGGED });
}

static void sends_what_was_just_copied_on_the_device(struct rig *rig)
{
	char *device = rig_device(rig, LEN);
	char *host = rig_host(rig, LEN);

	open_tagged(rig);
	for (unsigned seed = 1; seed <= 3; seed++) {
		queue_new_bytes(rig, device, LEN, seed);
		send_tagged(rig, device, NULL, host);
		rig_expect(host, LEN, seed);
	}
}

static void sends_what_was_just_copied_under_the_programs_descriptor(struct rig *rig)
{
	char *device = rig_device(rig, LEN);
	char *host = rig_host(rig, LEN);
	void *desc;

	open_tagged(rig);
	desc = fi_mr_desc(rig_register(rig, &rig->a, device, LEN, FI_SEND));
	queue_new_bytes(rig, device, LEN, 1);
	send_tagged(rig, device, desc, host);
	rig_expect(host, LEN, 1);
}

static void receives_after_a_memset_on_another_device(struct rig *rig)
{
	char *device = scene_device_on(rig, 1, LEN);
	char *host = rig_host(rig, LEN);

	open_tagged(rig);
	for (unsigned seed = 1; seed <= 3; seed++) {
		rig_fill(host, LEN, seed);
		OK(hmem_gpu_use(gpu, 1));
		queue_zeros(device, LEN);
		OK(hmem_gpu_use(gpu, 0));
		send_tagged(rig, host, NULL, device);
		rig_expect(device, LEN, seed);
	}
}

static void write_all(struct rig *rig, char *from, const struct fi_rma_iov *target)
{
	struct fi_context2 context;
	const struct fi_msg_rma msg = { .msg_iov = &(struct iovec){ from, target->len },
					.iov_count = 1,
					.addr = rig->a.peer,
					.rma_iov = target,
					.rma_iov_count = 1,
					.context = &context };

	POST(rig, fi_writemsg(rig->a.ep, &msg, FI_COMPLETION | FI_DELIVERY_COMPLETE));
	rig_done(rig, rig->a.cq[TX], &context);
}

static void writes_a_long_buffer_that_was_just_copied(struct rig *rig)
{
	char *device = rig_device(rig, LONG_LEN);
	char *host = rig_host(rig, LONG_LEN);
	struct fi_rma_iov target;

	rig_open(rig, &(struct rig_options){ .caps = FI_RMA });
	target = rig_expose(rig, &rig->b, host, LONG_LEN);
	queue_new_bytes(rig, device, LONG_LEN, 1);
	write_all(rig, device, &target);
	rig_expect(host, LONG_LEN, 1);
}

static void registers_a_target_after_its_memset(struct rig *rig)
{
	char *device = rig_device(rig, LEN);
	char *host = rig_host(rig, LEN);
	struct fi_rma_iov target;

	rig_open(rig, &(struct rig_options){ .caps = FI_RMA });
	rig_fill(host, LEN, 1);
	queue_zeros(device, LEN);
	target = rig_expose(rig, &rig->b, device, LEN);
	write_all(rig, host, &target);
	rig_expect(device, LEN, 1);
}

static void serves_a_write_after_a_memset(struct rig *rig)
{
	char *device = rig_device(rig, LEN);
	char *host = rig_host(rig, LEN);
	struct fi_rma_iov target;

	rig_open(rig, &(struct rig_options){ .caps = FI_RMA });
	target = rig_expose(rig, &rig->b, device, LEN);
	rig_fill(host, LEN, 1);
	queue_zeros(device, LEN);
	write_all(rig, host, &target);
	rig_expect(device, LEN, 1);
}

/* The simulator counts a fault if anything waits for the kernel. */
static void receives_while_a_later_kernel_runs(struct rig *rig)
{
	char *from = rig_alloc(rig, HMEM_GPU_MANAGED, LEN);
	char *to = rig_device(rig, LEN);
	struct fi_context2 contexts[2];

	rig_fill(from, LEN, 1);
	open_tagged(rig);
	POST(rig, fi_trecv(rig->b.ep, to, LEN, NULL, FI_ADDR_UNSPEC, 1, 0, &contexts[RX]));
	sim()->default_stream_blocked = true;
	POST(rig, fi_tsend(rig->a.ep, from, LEN, NULL, rig->a.peer, 1, &contexts[TX]));
	rig_done(rig, rig->b.cq[RX], &contexts[RX]);
	rig_done(rig, rig->a.cq[TX], &contexts[TX]);
	sim()->default_stream_blocked = false;
	assert_int_equal(sim()->faults, 0);
	rig_expect(to, LEN, 1);
}

static uint64_t waits_in_a_send(struct rig *rig, const char *setting)
{
	char *device = rig_device(rig, 64);
	uint64_t waits;

	rig_set("HIP_WAIT", setting);
	rig_open(rig, NULL);
	scene_send(rig, device, global, 64);
	waits = sim()->calls[SIMGPU_WAIT];
	scene_send(rig, device, global, 64);
	waits = sim()->calls[SIMGPU_WAIT] - waits;
	rig_close(rig);
	return waits;
}

static void asks_an_idle_null_stream_once_unless_told_not_to(struct rig *rig)
{
	assert_int_equal(waits_in_a_send(rig, "off"), 0);
	assert_int_equal(waits_in_a_send(rig, NULL), 1);
}

static void transfer_and_reset(struct rig *rig)
{
	char *device = hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, 64);

	assert_non_null(device);
	rig_transfer(rig, device, global, 64);
	OK(hmem_gpu_reset(gpu));
}

static void uses_no_stream_from_before_a_reset(struct rig *rig)
{
	sim();
	rig_open(rig, NULL);
	for (int round = 0; round < 3; round++)
		transfer_and_reset(rig);
	assert_int_equal(sim()->faults, 0);
}

static void copies_when_the_gpu_has_no_memory_to_spare(struct rig *rig)
{
	char *device;

	sim();
	OK(hmem_gpu_reset(gpu));
	device = rig_device(rig, 64);
	sim()->switches.hip_out_of_memory = true;
	rig_open(rig, NULL);
	rig_transfer(rig, device, global, 64);
	rig_transfer(rig, global, device, 64);
}

static void leaves_hip_unstarted_when_only_hsa_is_up(struct rig *rig)
{
	int (*start_hsa)(void) = dlsym(scene_map_runtime(rig), "hsa_init");
	char *mapped;

	OK(start_hsa());
	rig_open(rig, NULL);
	rig_transfer(rig, global, global + 64, 64);
	assert_int_equal(sim()->calls[SIMGPU_INIT], 1);

	OK(setenv("HIP_VISIBLE_DEVICES", "2", 1));
	scene_load(rig);
	assert_int_equal(hmem_gpu_count(gpu), 1);
	/* HSA knows nothing of a mapping, so it is the hardest to recognise first. */
	mapped = scene_map(1);
	rig_transfer(rig, mapped, global, 64);
	assert_int_equal(rig_stats(&rig->a).staged.operations, 1);
	scene_unmap(mapped, 1);
}

static char *allocate_through_hsa(uint64_t pool)
{
	int (*allocate)(uint64_t, size_t, uint32_t, char **) =
		scene_symbol("hsa_amd_memory_pool_allocate");
	char *addr = NULL;

	sim();
	OK(allocate(pool, LEN, 0, &addr));
	return addr;
}

static void free_through_hsa(char *addr)
{
	int (*release)(void *) = scene_symbol("hsa_amd_memory_pool_free");

	OK(release(addr));
}

static void takes_an_hsa_host_pool_for_host_memory(struct rig *rig)
{
	char *host = allocate_through_hsa(HSA_HOST_POOL);

	rig_open(rig, NULL);
	assert_int_equal(scene_route(&rig->a, host, LEN).path, FI_HOOK_HMEM_HOST);
	free_through_hsa(host);
}

static void finds_the_device_and_size_of_hsa_memory(struct rig *rig)
{
	struct fi_context2 context;
	char *device;

	OK(setenv("HIP_VISIBLE_DEVICES", "3,2", 1));
	scene_load(rig);
	device = allocate_through_hsa(2);
	rig_open(rig, NULL);
	rig_transfer(rig, device, global, 64);
	assert_int_equal(nic->last_registration.device, 1);
	assert_int_equal(fi_send(rig->a.ep, device + 1, LEN, NULL, rig->a.peer, &context),
			 -FI_EFAULT);
	free_through_hsa(device);
}

static void sees_through_a_placeholder_for_every_address(struct rig *rig)
{
	char *device = rig_device(rig, 64);

	rig_open(rig, NULL);
	assert_int_equal(scene_route(&rig->a, device, 64).path, FI_HOOK_HMEM_DIRECT);
	sim()->switches.hip_placeholder_everywhere = true;
	assert_int_equal(scene_route(&rig->a, global, 64).path, FI_HOOK_HMEM_HOST);
}

int main(void)
{
	static const struct rig_test together[] = {
		RIG_TEST(sends_what_was_just_copied_on_the_device, ON_BOTH_PATHS | AND_AS_PEERS,
			 WITH_HIP),
		RIG_TEST(sends_what_was_just_copied_under_the_programs_descriptor, ON_BOTH_PATHS,
			 WITH_HIP),
		RIG_TEST(receives_after_a_memset_on_another_device, ON_BOTH_PATHS | AND_AS_PEERS,
			 WITH_HIP),
		RIG_TEST(writes_a_long_buffer_that_was_just_copied, ON_BOTH_PATHS, WITH_HIP),
		RIG_TEST(registers_a_target_after_its_memset, ON_NIC_DIRECT, WITH_HIP),
		RIG_TEST(serves_a_write_after_a_memset, ON_NIC_STAGED | ONLY_AS_PEERS, WITH_HIP),
		RIG_TEST(receives_while_a_later_kernel_runs, ON_BOTH_PATHS | AND_AS_PEERS,
			 WITH_HIP),
		RIG_TEST(asks_an_idle_null_stream_once_unless_told_not_to, ON_NIC_DIRECT, WITH_HIP),
		RIG_TEST(uses_no_stream_from_before_a_reset, ON_NIC_STAGED, WITH_HIP),
		RIG_TEST(copies_when_the_gpu_has_no_memory_to_spare, ON_NIC_STAGED, WITH_HIP),
		RIG_TEST(takes_an_hsa_host_pool_for_host_memory, ON_NIC_DIRECT, WITH_HIP),
		RIG_TEST(sees_through_a_placeholder_for_every_address, ON_NIC_DIRECT, WITH_HIP5),
	};
	const struct rig_test apart[] = {
		SCENE_LOADING(leaves_hip_unstarted_when_only_hsa_is_up, ON_NIC_STAGED, HIP6),
		SCENE_LOADING(leaves_hip_unstarted_when_only_hsa_is_up, ON_NIC_STAGED, HIP7),
		SCENE_LOADING(finds_the_device_and_size_of_hsa_memory, ON_NIC_DIRECT, HIP6),
	};

	return scene_main(together, HMEM_COUNT(together)) |
	       scene_main_apart(apart, HMEM_COUNT(apart));
}
