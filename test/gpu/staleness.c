/* SPDX-License-Identifier: BSD-2-Clause */
/* Registrations of memory that has been freed: never used, and not kept for long. */
#include <unistd.h>

#include "scene.h"

/* Too large for Level Zero to pool. */
#define LEN (4 * HMEM_MIB)

static char *unfilled(size_t len)
{
	char *buf = hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, len);

	assert_non_null(buf);
	return buf;
}

static void send_once_and_free(struct rig *rig, char *to, size_t len)
{
	char *from = unfilled(len);

	rig_transfer(rig, from + len - 64, to, 64);
	OK(hmem_gpu_free(gpu, HMEM_GPU_PLAIN, from));
}

static void sends_the_new_bytes_from_a_reused_address(struct rig *rig)
{
	static const struct {
		size_t len;
		int device;
	} steps[] = { { LEN, 0 }, { LEN, 0 }, { LEN - 4096, 0 }, { 2 * LEN, 0 }, { 2 * LEN, 1 },
		      { 256, 0 }, { 256, 0 }, { 128, 0 },	 { 512, 0 },	 { 512, 1 } };
	char *to = rig_host(rig, 64);

	scene_open(rig, NULL);
	for (size_t i = 0; i < HMEM_COUNT(steps); i++) {
		OK(hmem_gpu_use(gpu, steps[i].device % hmem_gpu_count(gpu)));
		send_once_and_free(rig, to, steps[i].len);
		assert_in_range(nic->open_mrs, 1, 1 + (rig->target == ON_STRICT_DIRECT));
	}
	OK(hmem_gpu_use(gpu, 0));
	assert_int_equal(rig_stats(&rig->a).direct.operations, HMEM_COUNT(steps));
}

static void receives_into_the_new_memory_at_a_reused_address(struct rig *rig)
{
	char *from = rig_host(rig, 256);

	scene_open(rig, NULL);
	for (size_t i = 0; i < 6; i++) {
		char *to = unfilled(i < 3 ? LEN : 256);

		rig_transfer(rig, from, to, 256);
		OK(hmem_gpu_free(gpu, HMEM_GPU_PLAIN, to));
	}
	assert_int_equal(rig_stats(&rig->b).direct.operations, 6);
}

static void follows_random_frees_and_allocations(struct rig *rig)
{
	static const size_t sizes[] = { 64, 256, 256, 5000, 70000, LEN };
	uint64_t random = scene_seed(0);
	char *buffers[8] = { NULL };
	size_t lens[8] = { 0 };

	scene_open(rig, NULL);
	for (size_t step = 0; step < scene_size(200, 20000); step++) {
		const size_t i = scene_random(&random, 8);
		const size_t peer = scene_random(&random, 8);

		if (buffers[i])
			OK(hmem_gpu_free(gpu, HMEM_GPU_PLAIN, buffers[i]));
		lens[i] = sizes[scene_random(&random, HMEM_COUNT(sizes))];
		buffers[i] = unfilled(lens[i]);
		if (peer == i || !buffers[peer])
			continue;
		rig_transfer(rig, buffers[i] + lens[i] - 64, buffers[peer], 64);
		rig_transfer(rig, buffers[peer] + lens[peer] - 64, buffers[i], 64);
	}
	for (size_t i = 0; i < 8; i++)
		if (buffers[i])
			OK(hmem_gpu_free(gpu, HMEM_GPU_PLAIN, buffers[i]));
	assert_int_equal(rig_stats(&rig->a).staged.operations, 0);
}

static void dead_memory_does_not_pile_up(struct rig *rig)
{
	char *to = rig_host(rig, 64);

	sim()->switches.fresh_addresses = true;
	scene_open(rig, NULL);
	for (int i = 0; i < 1000; i++) {
		send_once_and_free(rig, to, LEN);
		assert_in_range(sim()->dead_bytes, 1, 4 * LEN);
	}
	OK(rig->a.hook->flush(rig->a.hook));
	assert_int_equal(sim()->dead_bytes, 0);
}

static void dead_memory_stays_under_the_limit(struct rig *rig)
{
	char *to = rig_host(rig, 64);
	char *buffers[10];

	rig_set("CACHE_MAX_SIZE", "12M");
	scene_open(rig, NULL);
	for (size_t i = 0; i < HMEM_COUNT(buffers); i++) {
		buffers[i] = unfilled(LEN);
		rig_transfer(rig, buffers[i], to, 64);
	}
	for (size_t i = 0; i < HMEM_COUNT(buffers); i++)
		OK(hmem_gpu_free(gpu, HMEM_GPU_PLAIN, buffers[i]));
	assert_in_range(sim()->dead_bytes, 1, 3 * LEN);
}

static void keeps_nothing_with_a_limit_of_zero(struct rig *rig)
{
	char *to = rig_host(rig, 64);

	rig_set(rig->argument, "0");
	scene_open(rig, NULL);
	for (int i = 0; i < 3; i++) {
		send_once_and_free(rig, to, LEN);
		assert_int_equal(sim()->dead_bytes, 0);
		assert_int_equal(nic->open_mrs, 0);
	}
	assert_int_equal(rig_stats(&rig->a).direct.operations, 3);
}

static void gives_memory_back_while_the_program_only_polls(struct rig *rig)
{
	char *alive = rig_device(rig, 64);
	char *to = rig_host(rig, 64);
	struct fi_cq_err_entry entry;
	int64_t deadline = 0;

	scene_open(rig, NULL);
	rig_transfer(rig, alive, to, 64);
	send_once_and_free(rig, to, LEN);
	while (sim()->dead_bytes) {
		assert_false(rig_poll(rig->a.cq[TX], &entry));
		assert_true(rig_retry(rig, &deadline));
		usleep(5000);
	}
	assert_int_equal(rig_stats(&rig->a).cache_stale, 1);
	assert_int_equal(rig_stats(&rig->a).cache_entries, 1);
}

static void gives_memory_back_while_the_program_reads_a_counter(struct rig *rig)
{
	const int64_t deadline = hmem_deadline(10000);

	scene_open(rig, &(struct rig_options){ .counters = true });
	send_once_and_free(rig, rig_host(rig, 64), LEN);
	while (sim()->dead_bytes) {
		assert_int_equal(fi_cntr_read(rig->a.cntr[TX]), 1);
		assert_true(hmem_time_left(deadline, 1));
		usleep(5000);
	}
}

static void gives_memory_back_while_the_program_waits(struct rig *rig)
{
	const int64_t deadline = hmem_deadline(10000);
	struct fi_cq_tagged_entry entry;

	scene_open(rig, &(struct rig_options){ .wait_obj = FI_WAIT_UNSPEC });
	send_once_and_free(rig, rig_host(rig, 64), LEN);
	while (sim()->dead_bytes) {
		assert_int_equal(fi_cq_sread(rig->a.cq[TX], &entry, 1, NULL, 50), -FI_EAGAIN);
		assert_true(hmem_time_left(deadline, 1));
	}
}

/* As a provider whose own cache recycles the key of freed memory, and refuses a duplicate. */
static void refuse_while_memory_is_dead(enum simnic_call call)
{
	if (call == SIMNIC_REGISTER)
		nic->fail_countdown = sim()->dead_bytes != 0;
}

static void closes_a_dead_registration_that_blocks_a_new_one(struct rig *rig)
{
	char *to = rig_host(rig, 64);
	char *buffers[20];

	scene_open(rig, NULL);
	for (size_t i = 0; i < HMEM_COUNT(buffers); i++)
		buffers[i] = unfilled(LEN);
	for (size_t i = 1; i < HMEM_COUNT(buffers); i++)
		rig_transfer(rig, buffers[i], to, 64);
	OK(hmem_gpu_free(gpu, HMEM_GPU_PLAIN, buffers[12]));
	assert_int_equal(sim()->dead_bytes, LEN);
	nic->fail_kinds = 1 << SIMNIC_REGISTER;
	nic->fail_error = FI_ENOKEY;
	nic->observer = refuse_while_memory_is_dead;
	rig_transfer(rig, buffers[0], to, 64);
	assert_int_equal(rig_stats(&rig->a).staged.operations, 0);
	for (size_t i = 0; i < HMEM_COUNT(buffers); i++)
		if (i != 12)
			OK(hmem_gpu_free(gpu, HMEM_GPU_PLAIN, buffers[i]));
}

static void ignores_a_descriptor_from_before_a_free(struct rig *rig)
{
	char *from = rig_device(rig, LEN);
	char *to = rig_host(rig, 64);
	struct fi_context2 contexts[2];
	void *desc;

	scene_open(rig, NULL);
	desc = fi_mr_desc(rig_register(rig, &rig->a, from, LEN, FI_SEND));
	rig_free(rig, from);
	from = rig_device(rig, LEN);
	rig_fill(from, 64, 1);
	POST(rig, fi_recv(rig->b.ep, to, 64, NULL, FI_ADDR_UNSPEC, &contexts[RX]));
	POST(rig, fi_send(rig->a.ep, from, 64, desc, rig->a.peer, &contexts[TX]));
	rig_done(rig, rig->b.cq[RX], &contexts[RX]);
	rig_done(rig, rig->a.cq[TX], &contexts[TX]);
	rig_expect(to, 64, 1);
}

int main(void)
{
	static const struct rig_test plain[] = {
		RIG_TEST(dead_memory_does_not_pile_up, ON_NIC_DIRECT, WITH_ANY),
		RIG_TEST(dead_memory_stays_under_the_limit, ON_NIC_DIRECT, WITH_ANY),
		RIG_TEST(keeps_nothing_with_a_limit_of_zero, ON_NIC_DIRECT, WITH_ANY,
			 "CACHE_MAX_COUNT"),
		RIG_TEST(keeps_nothing_with_a_limit_of_zero, ON_NIC_DIRECT, WITH_CUDA,
			 "CACHE_MAX_SIZE"),
		RIG_TEST(gives_memory_back_while_the_program_only_polls, ON_NIC_DIRECT, WITH_HIP6),
		RIG_TEST(gives_memory_back_while_the_program_reads_a_counter, ON_STRICT_DIRECT),
		RIG_TEST(gives_memory_back_while_the_program_waits, ON_NIC_DIRECT, WITH_ZE),
		RIG_TEST(closes_a_dead_registration_that_blocks_a_new_one, ON_NIC_DIRECT, WITH_ANY),
	};
	static const struct rig_test quirky[] = {
		RIG_TEST(sends_the_new_bytes_from_a_reused_address, ON_DIRECT, WITH_ANY),
		RIG_TEST(receives_into_the_new_memory_at_a_reused_address, ON_NIC_DIRECT, WITH_ANY),
		RIG_TEST(follows_random_frees_and_allocations, ON_NIC_DIRECT, WITH_ANY),
		RIG_TEST(ignores_a_descriptor_from_before_a_free, ON_NIC_DIRECT, WITH_ANY),
	};

	return scene_main(plain, HMEM_COUNT(plain)) |
	       scene_main_with_quirks(quirky, HMEM_COUNT(quirky));
}
