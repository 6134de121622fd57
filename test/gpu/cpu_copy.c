/* SPDX-License-Identifier: BSD-2-Clause */
/* Short messages that the plugin stages with the CPU. test/unit/mappings.c has the details. */
#include <unistd.h>

#include "scene.h"

enum {
	LEN = 200
};

/* Sends from one device buffer to another, and returns how many copies the engine made for it. */
static uint64_t engine_copies_for_a_message(struct rig *rig, char *from, char *to, unsigned seed)
{
	uint64_t count;

	rig_fill(from, LEN, seed);
	count = sim()->calls[SIMGPU_COPY];
	scene_send(rig, from, to, LEN);
	count = sim()->calls[SIMGPU_COPY] - count;
	rig_expect(to, LEN, seed);
	return count;
}

static void open_staged(struct rig *rig)
{
	scene_offer_mappings();
	rig_set("MODE", "stage");
	rig_open(rig, NULL);
}

static void short_messages_skip_the_engine(struct rig *rig)
{
	char *from = rig_device(rig, LEN);
	char *to = rig_device(rig, LEN);
	uint64_t pins;

	open_staged(rig);
	engine_copies_for_a_message(rig, from, to, 1);
	pins = sim()->gdr_pins;
	for (unsigned seed = 2; seed < 50; seed++)
		assert_int_equal(engine_copies_for_a_message(rig, from, to, seed), 0);
	assert_int_equal(sim()->gdr_pins, pins);
	rig_close(rig);
	assert_int_equal(sim()->gdr_pinned_bytes, 0);
}

static void the_setting_turns_it_off(struct rig *rig)
{
	const uint64_t pins = sim()->gdr_pins;
	char *from = rig_device(rig, LEN);
	char *to = rig_device(rig, LEN);

	rig_set("CPU_COPY", "off");
	open_staged(rig);
	for (unsigned seed = 1; seed < 3; seed++)
		assert_int_equal(engine_copies_for_a_message(rig, from, to, seed), 2);
	assert_int_equal(sim()->gdr_pins, pins);
}

static void polling_lets_go_of_freed_memory(struct rig *rig)
{
	char *device = rig_device(rig, HMEM_GPU_CHUNK);

	open_staged(rig);
	rig_transfer(rig, device, rig_host(rig, LEN), LEN);
	rig_free(rig, device);
	assert_int_equal(sim()->dead_bytes, HMEM_GPU_CHUNK);
	for (int i = 0; sim()->dead_bytes && i < 300; i++) {
		usleep(10 * 1000);
		rig_progress(rig);
	}
	assert_int_equal(sim()->dead_bytes, 0);
}

static void a_message_does_not_overtake_a_synchronous_copy(struct rig *rig)
{
	const bool cuda = hmem_gpu_runtime(gpu) == HMEM_CUDA;
	int (*fill)(void *to, int value, size_t len) =
		scene_symbol(cuda ? "cuMemsetD8_v2" : "hipMemset");
	char *device = rig_device(rig, LEN);
	char *host = rig_host(rig, LEN);

	open_staged(rig);
	for (int value = 1; value < 4; value++) {
		OK(fill(device, value, LEN));
		scene_send(rig, device, host, LEN);
		assert_int_equal(host[LEN - 1], value);
		OK(fill(device, 0, LEN));
		rig_transfer(rig, host, device, LEN);
	}
}

/* On hardware this takes whichever way the machine has. */
static void every_length_arrives_in_memory_that_is_replaced(struct rig *rig)
{
	open_staged(rig);
	for (size_t len = 1; len < 128 * HMEM_KIB; len = 2 * len + 1) {
		char *from = rig_device(rig, len + 1);
		char *to = rig_device(rig, len + 3);

		for (int i = 0; i < 3; i++)
			rig_transfer(rig, from + 1, to + 3, len);
		rig_expect_blank(to, 3);
		rig_free(rig, from);
		rig_free(rig, to);
	}
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(short_messages_skip_the_engine, ON_NIC_STAGED | ON_SHM | AND_AS_PEERS,
			 WITH_CUDA | WITH_HIP),
		RIG_TEST(the_setting_turns_it_off, ON_NIC_STAGED, WITH_CUDA | WITH_HIP),
		RIG_TEST(polling_lets_go_of_freed_memory, ON_NIC_STAGED, WITH_CUDA),
		RIG_TEST(a_message_does_not_overtake_a_synchronous_copy, ON_NIC_STAGED,
			 WITH_CUDA | WITH_HIP),
		RIG_TEST(every_length_arrives_in_memory_that_is_replaced,
			 ON_NIC_STAGED | AND_AS_PEERS, WITH_CUDA | WITH_HIP),
	};

	return scene_main(tests, HMEM_COUNT(tests));
}
