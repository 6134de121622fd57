/* SPDX-License-Identifier: BSD-2-Clause */
/* Copies that run together. The simulated GPU lands each one only when it is waited for. */
#include <string.h>

#include "hmem/device.h"
#include "rig.h"

#define LEN ((size_t)40960) /* This is too long for a batch. */
#define SHORT_LEN ((size_t)4096)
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
static void start_part(unsigned piece, size_t offset, size_t len, int *error)
{
	const struct hmem_copy copy = { .direction = HMEM_TO_DEVICE,
					.device = (uintptr_t)device + offset,
					.host = host + piece * LEN,
					.len = len };

	hmem_copy_start(&copies, &memory, &copy, error);
}

static void start(unsigned piece, size_t offset, int *error)
{
	start_part(piece, offset, LEN, error);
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

static void short_copies_share_a_call_and_a_wait(struct rig *rig)
{
	uint64_t calls;
	uint64_t waits;
	int error = 0;

	set_up(rig, true);
	calls = sim()->calls[SIMGPU_COPY];
	waits = sim()->calls[SIMGPU_WAIT];
	for (unsigned i = 0; i < MANY; i++)
		start_part(i, i * LEN, SHORT_LEN, &error);
	hmem_copies_wait(&copies);
	OK(error);
	assert_int_equal(sim()->calls[SIMGPU_COPY] - calls, 1);
	assert_int_equal(sim()->calls[SIMGPU_WAIT] - waits, 1);
	for (unsigned i = 0; i < MANY; i++)
		rig_expect(device + i * LEN, SHORT_LEN, i);
}

static void short_and_long_copies_to_the_same_bytes_land_in_order(struct rig *rig)
{
	int error = 0;

	set_up(rig, true);
	start_part(1, 0, SHORT_LEN, &error);
	start_part(2, 0, SHORT_LEN, &error);
	start_part(3, LEN, SHORT_LEN, &error);
	start(4, LEN, &error);
	start(5, 2 * LEN, &error);
	start_part(6, 2 * LEN, SHORT_LEN, &error);
	hmem_copies_wait(&copies);
	OK(error);
	rig_expect(device, SHORT_LEN, 2);
	rig_expect(device + LEN, LEN, 4);
	rig_expect(device + 2 * LEN, SHORT_LEN, 6);
}

static void a_bad_copy_fails_alone_in_its_batch(struct rig *rig)
{
	char *freed = rig_device(rig, LEN);
	struct hmem_copy bad = { HMEM_TO_DEVICE, (uintptr_t)freed, .len = SHORT_LEN };
	struct hmem_memory gone;
	int errors[3] = { 0 };

	rig_need_simulator();
	set_up(rig, true);
	assert_true(hmem_device_query(HMEM_ALL_RUNTIMES, freed, &gone));
	rig_free(rig, freed);
	bad.host = host;
	start_part(0, 0, SHORT_LEN, &errors[0]);
	hmem_copy_start(&copies, &gone, &bad, &errors[1]);
	start_part(2, LEN, SHORT_LEN, &errors[2]);
	hmem_copies_wait(&copies);
	OK(errors[0]);
	assert_int_equal(errors[1], -FI_EIO);
	OK(errors[2]);
	rig_expect(device, SHORT_LEN, 0);
	rig_expect(device + LEN, SHORT_LEN, 2);
}

/* Describes the memory under all the rows of a copy, as a caller must. */
static void find_rows(const struct hmem_copy *copy)
{
	hmem_device_init();
	assert_true(hmem_device_query(HMEM_ALL_RUNTIMES, (void *)copy->device, &memory));
	OK(hmem_device_check_bounds(&memory, copy->device,
				    (copy->rows - 1) * copy->device_pitch + copy->len));
}

/* Makes a 2-D copy, checks that it moved only its rows' bytes, and returns the driver calls made.
 */
static uint64_t copy_rows(const struct hmem_copy *copy)
{
	const uint64_t calls = sim()->calls[SIMGPU_COPY];
	const uint64_t bytes = sim()->copied_bytes;

	find_rows(copy);
	OK(hmem_device_copy(&memory, copy, NULL));
	assert_int_equal(sim()->copied_bytes - bytes, copy->rows * copy->len);
	return sim()->calls[SIMGPU_COPY] - calls;
}

/* Copies rows into the `size` bytes at `base` and back, and compares every byte on both sides. */
static void check_round_trip(struct rig *rig, char *base, size_t size, struct hmem_copy copy,
			     uint64_t calls)
{
	const size_t host_size = copy.rows * copy.host_pitch;
	char *source = rig_host(rig, host_size);
	char *returned = rig_host(rig, host_size);
	char *expected = rig_host(rig, size);
	char *seen = rig_host(rig, size);

	rig_fill(expected, size, 1);
	for (size_t done = 0; done < size; done += HMEM_GPU_CHUNK)
		rig_write(base + done, expected + done, hmem_min(size - done, HMEM_GPU_CHUNK));
	rig_fill(source, host_size, 2);
	copy.direction = HMEM_TO_DEVICE;
	copy.host = source;
	assert_int_equal(copy_rows(&copy), calls);
	copy.direction = HMEM_TO_HOST;
	copy.host = returned;
	assert_int_equal(copy_rows(&copy), calls);

	for (size_t row = 0; row < copy.rows; row++) {
		char *from = source + row * copy.host_pitch;

		memcpy(expected + (copy.device - (uintptr_t)base) + row * copy.device_pitch, from,
		       copy.len);
		memset(from + copy.len, RIG_BLANK, copy.host_pitch - copy.len);
	}
	for (size_t done = 0; done < size; done += HMEM_GPU_CHUNK)
		rig_read(seen + done, base + done, hmem_min(size - done, HMEM_GPU_CHUNK));
	assert_memory_equal(seen, expected, size);
	assert_memory_equal(returned, source, host_size);
}

static void many_rows_take_one_driver_call(struct rig *rig)
{
	static const size_t pitches[][2] = { { 19, 7 }, { 7, 11 }, { 19, 11 }, { 7, 7 } };
	char *base = rig_device(rig, HMEM_GPU_CHUNK);

	for (size_t i = 0; i < HMEM_COUNT(pitches); i++) {
		const struct hmem_copy copy = { .device = (uintptr_t)base + 3,
						.len = 7,
						.rows = 100000,
						.device_pitch = pitches[i][0],
						.host_pitch = pitches[i][1] };

		check_round_trip(rig, base, HMEM_GPU_CHUNK, copy, 1);
	}
}

/* The first border between mappings cuts a row in two, and the second falls between rows. */
static void rows_cross_the_borders_of_mappings(struct rig *rig)
{
	const size_t size = 3 * HMEM_GPU_CHUNK;
	char *base = hmem_gpu_reserve(gpu, size);
	const struct hmem_copy copy = { .device = (uintptr_t)base,
					.len = 200,
					.rows = 6000,
					.device_pitch = 1000,
					.host_pitch = 200 };

	assert_non_null(base);
	for (size_t offset = 0; offset < size; offset += HMEM_GPU_CHUNK)
		OK(hmem_gpu_map(gpu, base + offset));
	check_round_trip(rig, base, size, copy, rig_runtime == WITH_CUDA ? 1 : 5);
	for (size_t offset = 0; offset < size; offset += HMEM_GPU_CHUNK)
		OK(hmem_gpu_unmap(gpu, base + offset));
}

static void rows_too_far_apart_for_the_driver_are_split(struct rig *rig)
{
	static const struct {
		size_t pitch;
		size_t rows;
		uint64_t calls;
	} cases[] = { { 4 * HMEM_GIB + 1, 2, 2 },
		      { 2 * HMEM_GIB, 3, 3 },
		      { 600 * HMEM_MIB, 8, 3 } };
	char *base = rig_device(rig, 5 * HMEM_GIB);
	char *rows = rig_host(rig, 8 * LEN);

	for (unsigned i = 0; i < HMEM_COUNT(cases); i++) {
		const struct hmem_copy copy = { HMEM_TO_DEVICE, (uintptr_t)base, rows, LEN,
						cases[i].rows,	cases[i].pitch,	 LEN };

		for (unsigned row = 0; row < copy.rows; row++)
			rig_fill(rows + row * LEN, LEN, 10 * i + row);
		assert_int_equal(copy_rows(&copy), cases[i].calls);
		for (unsigned row = 0; row < copy.rows; row++)
			rig_expect(base + row * copy.device_pitch, LEN, 10 * i + row);
	}
}

static void a_copy_over_a_later_row_lands_after_it(struct rig *rig)
{
	struct hmem_copy rows = { .direction = HMEM_TO_DEVICE,
				  .len = LEN,
				  .rows = 3,
				  .device_pitch = 2 * LEN,
				  .host_pitch = LEN };
	int error = 0;

	set_up(rig, true);
	rows.device = (uintptr_t)device;
	rows.host = host;
	hmem_copy_start(&copies, &memory, &rows, &error);
	start(9, 4 * LEN, &error);
	hmem_copies_wait(&copies);
	OK(error);
	rig_expect(device + 2 * LEN, LEN, 1);
	rig_expect(device + 4 * LEN, LEN, 9);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(without_overlap_a_copy_has_landed_on_return, ON_NIC_STAGED, WITH_ANY),
		RIG_TEST(copies_to_the_same_bytes_land_in_order, ON_NIC_STAGED, WITH_ANY),
		RIG_TEST(neighbours_run_together_up_to_a_limit, ON_NIC_STAGED, WITH_ANY),
		RIG_TEST(a_failure_is_reported_for_its_own_copy_alone, ON_NIC_STAGED),
		RIG_TEST(short_copies_share_a_call_and_a_wait, ON_NIC_STAGED),
		RIG_TEST(short_and_long_copies_to_the_same_bytes_land_in_order, ON_NIC_STAGED,
			 WITH_ANY),
		RIG_TEST(a_bad_copy_fails_alone_in_its_batch, ON_NIC_STAGED),
		RIG_TEST(many_rows_take_one_driver_call, ON_NIC_STAGED, WITH_ANY),
		RIG_TEST(rows_cross_the_borders_of_mappings, ON_NIC_STAGED, WITH_ANY),
		RIG_TEST(rows_too_far_apart_for_the_driver_are_split, ON_NIC_STAGED, WITH_ANY),
		RIG_TEST(a_copy_over_a_later_row_lands_after_it, ON_NIC_STAGED, WITH_ANY),
	};

	return rig_main(tests, HMEM_COUNT(tests));
}
