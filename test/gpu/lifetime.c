/* SPDX-License-Identifier: BSD-2-Clause */
/* Forks, device resets, and exits after the driver has shut down. */
#include <stdio.h>
#include <stdlib.h>

#include "scene.h"

enum {
	LEN = 5000
};

static char global[128];
static struct rig *exiting;

static void transfer_and_free(struct rig *rig)
{
	char *from = rig_device(rig, LEN);
	char *to = rig_device(rig, LEN);

	rig_transfer(rig, from, to, LEN);
	rig_free(rig, from);
	rig_free(rig, to);
}

static char *allocate(void)
{
	char *buf = hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, LEN);

	assert_non_null(buf);
	return buf;
}

/* Only the simulator counts them. */
static uint64_t pageable_copies(void)
{
	return rig_on_hardware() ? 0 : sim()->pageable_copies;
}

static void starts_again_after_a_reset(struct rig *rig)
{
	uint64_t pageable;

	rig_open(rig, NULL);
	for (int round = 0; round < 3; round++) {
		char *from = allocate();
		char *to = allocate();

		/* The first copy is what reveals the reset. */
		rig_transfer(rig, from, to, LEN);
		pageable = pageable_copies();
		scene_send(rig, from, to, LEN);
		assert_int_equal(pageable_copies(), pageable);
		OK(hmem_gpu_reset(gpu));
	}
	assert_int_equal(rig_stats(&rig->a).registrations, rig->direct ? 3 : 0);
}

static void fails_a_staged_receive_whose_device_was_reset(struct rig *rig)
{
	char *from = rig_host(rig, LEN);
	struct fi_context2 contexts[2];
	struct fi_cq_err_entry entry;

	sim();
	rig_open(rig, NULL);
	transfer_and_free(rig);
	POST(rig, fi_recv(rig->b.ep, allocate(), LEN, NULL, FI_ADDR_UNSPEC, &contexts[RX]));
	OK(hmem_gpu_reset(gpu));
	POST(rig, fi_send(rig->a.ep, from, LEN, NULL, rig->a.peer, &contexts[TX]));
	entry = rig_wait(rig, rig->b.cq[RX]);
	assert_int_equal(entry.err, FI_EIO);
	assert_ptr_equal(entry.op_context, &contexts[RX]);
	rig_done(rig, rig->a.cq[TX], &contexts[TX]);
	transfer_and_free(rig);
}

static void load_and_transfer(struct rig *rig)
{
	scene_load(rig);
	transfer_and_free(rig);
}

static void lets_a_child_initialise_the_runtime(struct rig *rig)
{
	scene_map_runtime(rig);
	rig_open(rig, NULL);
	rig_transfer(rig, global, global + 64, 64);
	scene_in_child(rig, load_and_transfer);
	load_and_transfer(rig);
}

static void forbid_driver_calls(enum simgpu_call call)
{
	abort();
}

static ssize_t expect_open_mrs(void *count, const char *text, size_t len)
{
	if (nic->open_mrs != (intptr_t)count)
		abort();
	return (ssize_t)len;
}

/* Streams are flushed last of all, after every library's destructor. */
static void only_exit(struct rig *rig)
{
	FILE *last_words = fopencookie((void *)(intptr_t)nic->open_mrs, "w",
				       (cookie_io_functions_t){ .write = expect_open_mrs });

	assert_non_null(last_words);
	fputc('.', last_words);
	sim()->observer = forbid_driver_calls;
}

static void send_host_data(struct rig *rig)
{
	rig_transfer(rig, global, global + 64, 64);
	assert_int_equal(sim()->faults, 0);
}

static void keeps_a_warm_cache_across_a_fork(struct rig *rig)
{
	char *from = rig_device(rig, LEN);
	char *to = rig_device(rig, LEN);

	sim();
	rig_open(rig, NULL);
	rig_transfer(rig, from, to, LEN);
	scene_in_child(rig, only_exit);
	scene_in_child(rig, send_host_data);
	rig_transfer(rig, from, to, LEN);
	assert_int_equal(rig_stats(&rig->a).registrations, rig->direct);
}

static void shut_the_driver_down(void)
{
	void (*shut_down)(enum hmem_runtime_id) = scene_symbol("simgpu_shut_down");

	shut_down(hmem_gpu_runtime(gpu));
}

static void say_goodbye_and_close(void)
{
	struct rig *rig = exiting;

	scene_record_stderr();
	rig_transfer(rig, global, global + 64, 64);
	rig_close(rig);
	assert_int_equal(nic->open_mrs, 0);
	assert_int_equal(sim()->faults, 0);
	assert_int_equal(scene_count_in_stderr("\n"), 0);
}

static void work_and_leave_closing_to_exit(struct rig *rig)
{
	static struct fi_context2 context;

	exiting = rig;
	OK(atexit(say_goodbye_and_close));
	scene_load(rig);
	OK(atexit(shut_the_driver_down));
	rig_open(rig, NULL);
	rig_transfer(rig, allocate(), allocate(), LEN);
	POST(rig, fi_recv(rig->a.ep, allocate(), LEN, NULL, FI_ADDR_UNSPEC, &context));
}

static void closes_quietly_after_the_driver_has_shut_down(struct rig *rig)
{
	rig_need_simulator();
	scene_in_child(rig, work_and_leave_closing_to_exit);
}

static void use_the_device_too_late(struct rig *rig)
{
	struct fi_context2 context;
	char *from;

	scene_load(rig);
	rig_open(rig, NULL);
	from = allocate();
	rig_transfer(rig, from, global, 64);
	shut_the_driver_down();
	assert_true(fi_send(rig->a.ep, from, 64, NULL, rig->a.peer, &context) < 0);
	assert_int_equal(nic->violations, 0);
}

static void refuses_device_memory_after_the_driver_has_shut_down(struct rig *rig)
{
	rig_need_simulator();
	scene_in_child(rig, use_the_device_too_late);
}

int main(void)
{
	const struct rig_test together[] = {
		RIG_TEST(starts_again_after_a_reset, ON_BOTH_PATHS, WITH_CUDA | WITH_HIP),
		RIG_TEST(fails_a_staged_receive_whose_device_was_reset, ON_NIC_STAGED,
			 WITH_CUDA | WITH_HIP),
		RIG_TEST(keeps_a_warm_cache_across_a_fork, ON_BOTH_PATHS, WITH_ANY),
		SCENE_LOADING_EACH(closes_quietly_after_the_driver_has_shut_down, ON_BOTH_PATHS),
		SCENE_LOADING_EACH(refuses_device_memory_after_the_driver_has_shut_down,
				   ON_NIC_STAGED),
	};
	const struct rig_test apart[] = {
		SCENE_LOADING_EACH(lets_a_child_initialise_the_runtime, ON_NIC_STAGED),
	};

	setenv("FI_LOG_LEVEL", "warn", 1);
	return scene_main(together, HMEM_COUNT(together)) |
	       scene_main_apart(apart, HMEM_COUNT(apart));
}
