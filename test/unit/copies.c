/* SPDX-License-Identifier: BSD-2-Clause */
/* Copies that run together. The simulated GPU lands each one only when it is waited for. */
#include "hmem/device.h"
#include "rig.h"

#define LEN ((size_t)4096)
#define MAX_RUNNING 16
#define MANY 50

static struct hmem_copies copies;
static struct hmem_memory memory;
static char *device;
static char *host;

static void set_up(struct rig *rig, bool overlap)
{
	hmem_device_init();
	copies = (struct hmem_copies){ .overlap = overlap };
	device = rig_device(rig, MANY * LEN);
	host = rig_alloc(rig, HMEM_GPU_PINNED, MANY * LEN);
	for (unsigned i = 0; i < MANY; i++)
		rig_fill(host + i * LEN, LEN, i);
	assert_true(hmem_device_query(HMEM_ALL_RUNTIMES, device, &memory));
}

/* Starts to copy one piece of `host`, whose seed is its index, to this offset in `device`. */
static void start(unsigned piece, size_t offset, int *error)
{
	const struct hmem_copy copy = { HMEM_TO_DEVICE, (uintptr_t)device + offset,
					host + piece * LEN, LEN };

	hmem_copy_start(&copies, &memory, &copy, error);
}

static void without_overlap_a_copy_has_landed_on_return(struct rig *rig)
{
	int error = 0;

	set_up(rig, false);
	start(1, 0, &error);
	OK(error);
	assert_int_equal(copies.count, 0);
	rig_expect(device, LEN, 1);
}

static void copies_to_the_same_bytes_land_in_order(struct rig *rig)
{
	int error = 0;

	set_up(rig, true);
	start(1, 0, &error);
	start(2, LEN - 1, &error);
	start(3, 4 * LEN, &error);
	start(4, 3 * LEN + 1, &error);
	hmem_copies_wait(&copies);
	OK(error);
	rig_expect(device, LEN - 1, 1);
	rig_expect(device + LEN - 1, LEN, 2);
	rig_expect(device + 3 * LEN + 1, LEN, 4);
}

static void neighbours_run_together_up_to_a_limit(struct rig *rig)
{
	int error = 0;

	set_up(rig, true);
	for (unsigned i = 0; i < MANY; i++) {
		start(i, i * LEN, &error);
		assert_int_equal(copies.count, i % MAX_RUNNING + 1);
	}
	hmem_copies_wait(&copies);
	OK(error);
	assert_int_equal(copies.count, 0);
	for (unsigned i = 0; i < MANY; i++)
		rig_expect(device + i * LEN, LEN, i);
}

static void a_failure_is_reported_for_its_own_copy_alone(struct rig *rig)
{
	static const enum simgpu_call steps[] = { SIMGPU_COPY, SIMGPU_WAIT };

	for (size_t step = 0; step < HMEM_COUNT(steps); step++) {
		int errors[3] = { 0 };

		set_up(rig, true);
		sim()->fail_kinds = 1U << steps[step];
		sim()->fail_countdown = 2;
		for (unsigned i = 0; i < HMEM_COUNT(errors); i++)
			start(i, i * LEN, &errors[i]);
		hmem_copies_wait(&copies);
		OK(errors[0]);
		assert_int_not_equal(errors[1], 0);
		OK(errors[2]);
		rig_expect(device, LEN, 0);
		rig_expect(device + 2 * LEN, LEN, 2);
	}
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(without_overlap_a_copy_has_landed_on_return, ON_NIC_STAGED, WITH_ANY),
		RIG_TEST(copies_to_the_same_bytes_land_in_order, ON_NIC_STAGED, WITH_ANY),
		RIG_TEST(neighbours_run_together_up_to_a_limit, ON_NIC_STAGED, WITH_ANY),
		RIG_TEST(a_failure_is_reported_for_its_own_copy_alone, ON_NIC_STAGED),
	};

	return rig_main(tests, HMEM_COUNT(tests));
}
