/* SPDX-License-Identifier: BSD-2-Clause */
/* Short copies by the CPU, and the cache of the mappings that they go through. */
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "hmem/device.h"
#include "scene.h"

#define SHORT ((size_t)200)
#define LONG (128 * HMEM_KIB)
#define WINDOW (256 * HMEM_KIB)
#define MAX_PINNED (20 * HMEM_MIB)
#define WITH_MAPPINGS (WITH_CUDA | WITH_HIP)

enum {
	MAX_MAPPINGS = 64,
	THREADS = 4
};

static void configure(bool on)
{
	struct hmem_settings settings = hmem_settings_default;

	settings.cpu_copy = on;
	hmem_device_configure(&settings);
}

static void set_up(void)
{
	scene_offer_mappings();
	hmem_device_init();
	hmem_device_flush_mappings();
	configure(true);
}

/* Describes and orders the memory, as every user of the device layer does before a copy. */
static struct hmem_memory describe(const char *device)
{
	struct hmem_memory memory;

	assert_true(hmem_device_query(HMEM_ALL_RUNTIMES, device, &memory));
	OK(hmem_device_sync(&memory, (uintptr_t)device));
	return memory;
}

static struct hmem_copy plain(enum hmem_copy_direction direction, char *device, char *host,
			      size_t len)
{
	return (struct hmem_copy){
		.direction = direction, .device = (uintptr_t)device, .host = host, .len = len
	};
}

/* Returns how many copies it gave the engine. */
static uint64_t run(const struct hmem_copy copy)
{
	const struct hmem_memory memory = describe((const char *)copy.device);
	const uint64_t before = sim()->calls[SIMGPU_COPY];

	OK(hmem_device_copy(&memory, &copy, NULL));
	return sim()->calls[SIMGPU_COPY] - before;
}

/* These two check the bytes against the driver's, and return what run() does. */
static uint64_t upload(char *device, size_t len)
{
	static char host[LONG];
	static unsigned seed;
	uint64_t engine_copies;

	rig_fill(host, len, ++seed);
	engine_copies = run(plain(HMEM_TO_DEVICE, device, host, len));
	rig_expect(device, len, seed);
	return engine_copies;
}

static uint64_t download(char *device, size_t len)
{
	static char host[LONG];
	static unsigned seed = 100;
	uint64_t engine_copies;

	rig_fill(device, len, ++seed);
	engine_copies = run(plain(HMEM_TO_HOST, device, host, len));
	rig_expect(host, len, seed);
	return engine_copies;
}

static void expect_engine_only(char *device)
{
	upload(device, SHORT);
	assert_int_equal(upload(device, SHORT), 1);
	assert_int_equal(download(device, SHORT), 1);
	assert_int_equal(sim()->gdr_pinned_bytes, 0);
}

static void short_copies_share_one_mapping_and_skip_the_engine(struct rig *rig)
{
	char *device = rig_device(rig, 4096);

	set_up();
	upload(device + 1, 1);
	for (size_t len = 1; len <= SHORT; len++) {
		assert_int_equal(upload(device + len, len), 0);
		assert_int_equal(download(device + len, len), 0);
	}
	assert_int_equal(hmem_device_mapping_count, 1);
	rig_expect_blank(device, 1);
	rig_expect_blank(device + 2 * SHORT, 4096 - 2 * SHORT);
}

static void reads_have_a_lower_limit_than_writes(struct rig *rig)
{
	const size_t max_read = rig_runtime == WITH_CUDA ? 2 * HMEM_KIB : 256;
	const size_t max_write = (rig_runtime == WITH_CUDA ? 32 : 64) * HMEM_KIB;
	char *device = rig_device(rig, LONG);

	set_up();
	upload(device, 1);
	assert_int_equal(download(device, max_read), 0);
	assert_int_equal(download(device, max_read + 1), 1);
	assert_int_equal(upload(device, max_write), 0);
	assert_int_equal(upload(device, max_write + 1), 1);
}

static void a_copy_may_cross_the_end_of_a_window(struct rig *rig)
{
	char *device = rig_device(rig, 8 * WINDOW);

	set_up();
	upload(device + WINDOW - 1, SHORT);
	assert_int_equal(upload(device + WINDOW - 1, 32 * HMEM_KIB), 0);
	upload(device + 8 * WINDOW - SHORT, SHORT);
	assert_int_equal(download(device + 8 * WINDOW - SHORT, SHORT), 0);
}

static void rows_leave_their_gaps_alone(struct rig *rig)
{
	char *device = rig_device(rig, 4096);
	char host[3][20];
	struct hmem_copy rows = { HMEM_TO_DEVICE, (uintptr_t)device, host[0], 10, 3, 100, 20 };

	set_up();
	upload(device + 1000, 1);
	for (unsigned row = 0; row < 3; row++)
		rig_fill(host[row], 10, row);
	assert_int_equal(run(rows), 0);
	memset(host, RIG_BLANK, sizeof(host));
	rows.direction = HMEM_TO_HOST;
	assert_int_equal(run(rows), 0);
	for (size_t row = 0; row < 3; row++) {
		rig_expect(device + 100 * row, 10, (unsigned)row);
		rig_expect_blank(device + 100 * row + 10, 90);
		rig_expect(host[row], 10, (unsigned)row);
		rig_expect_blank(host[row] + 10, 10);
	}
}

static void a_short_copy_comes_after_a_running_one(struct rig *rig)
{
	char *device = rig_device(rig, LONG);
	char *host = rig_alloc(rig, HMEM_GPU_PINNED, LONG + SHORT);
	const struct hmem_copy first = plain(HMEM_TO_DEVICE, device, host, LONG);
	const struct hmem_copy second = plain(HMEM_TO_DEVICE, device, host + LONG, SHORT);
	struct hmem_copies copies = { .overlap = true };
	struct hmem_memory memory;
	int error = 0;

	set_up();
	upload(device, SHORT);
	memory = describe(device);
	rig_fill(host, LONG, 1);
	rig_fill(host + LONG, SHORT, 2);
	hmem_copy_start(&copies, &memory, &first, &error);
	assert_int_equal(copies.count, 1);
	hmem_copy_start(&copies, &memory, &second, &error);
	assert_int_equal(copies.count, 0);
	OK(error);
	rig_expect(device, SHORT, 2);
}

static void memory_without_sync_memops_is_left_to_the_engine(struct rig *rig)
{
	char host[SHORT] = "";
	char *device = rig_device(rig, SHORT);
	const struct hmem_copy copy = plain(HMEM_TO_DEVICE, device, host, SHORT);
	struct hmem_memory memory;
	uint64_t before;

	set_up();
	assert_true(hmem_device_query(HMEM_ALL_RUNTIMES, device, &memory));
	OK(hmem_device_copy(&memory, &copy, NULL));
	before = sim()->gdr_copies;
	OK(hmem_device_copy(&memory, &copy, NULL));
	assert_int_equal(sim()->gdr_copies, before);
}

static void new_memory_at_an_old_address_gets_a_new_mapping(struct rig *rig)
{
	char *device = rig_device(rig, 8 * WINDOW);

	set_up();
	upload(device, SHORT);
	rig_free(rig, device);
	assert_ptr_equal(rig_device(rig, 8 * WINDOW), device);
	assert_int_equal(upload(device, SHORT), 1);
	assert_int_equal(download(device, SHORT), 0);
	assert_int_equal(hmem_device_mapping_count, 1);
	assert_int_equal(sim()->dead_bytes, 0);
}

static void an_old_description_never_reaches_freed_memory(struct rig *rig)
{
	char host[SHORT] = "";
	char *device = rig_device(rig, 8 * WINDOW);
	const struct hmem_copy copy = plain(HMEM_TO_DEVICE, device, host, SHORT);
	struct hmem_memory memory;

	set_up();
	upload(device, SHORT);
	memory = describe(device);
	rig_free(rig, device);
	assert_int_equal(hmem_device_copy(&memory, &copy, NULL), -FI_EIO);
}

static void a_sweep_lets_go_of_freed_memory_only(struct rig *rig)
{
	char *freed = rig_device(rig, 8 * WINDOW);
	char *kept = rig_device(rig, 8 * WINDOW);

	set_up();
	upload(freed, SHORT);
	upload(kept, SHORT);
	rig_free(rig, freed);
	assert_int_equal(sim()->dead_bytes, 8 * WINDOW);
	usleep(1100 * 1000);
	assert_int_equal(upload(kept, SHORT), 0);
	assert_int_equal(sim()->dead_bytes, 0);
}

static void the_least_recently_used_mapping_makes_room(struct rig *rig)
{
	char *device = rig_device(rig, (MAX_MAPPINGS + 1) * WINDOW);

	set_up();
	/* Each copy lies past the part that the window before it also covers. */
	device += WINDOW / 2;
	for (size_t i = 0; i <= MAX_MAPPINGS; i++) {
		upload(device + i * WINDOW, SHORT);
		assert_int_equal(upload(device, SHORT), 0);
	}
	assert_int_equal(hmem_device_mapping_count, MAX_MAPPINGS);
	assert_in_range(sim()->gdr_pinned_bytes, 1, MAX_PINNED);
	assert_int_equal(upload(device + 2 * WINDOW, SHORT), 0);
	assert_int_equal(upload(device + WINDOW, SHORT), 1);
}

static void scattered_copies_do_not_each_get_a_mapping(struct rig *rig)
{
	char *device = rig_device(rig, 2 * WINDOW * MAX_MAPPINGS);
	const int64_t start = hmem_coarse_ms();
	const uint64_t before = sim()->gdr_pins;

	set_up();
	for (size_t i = 0; i < 1000; i++)
		upload(device + i % (2 * (size_t)MAX_MAPPINGS) * WINDOW + WINDOW / 2, 8);
	assert_in_range(sim()->gdr_pins - before, MAX_MAPPINGS,
			1 + (1 + (hmem_coarse_ms() - start) / 1000) * 2 * MAX_MAPPINGS);
}

static void a_mapping_that_shows_zeros_fails_even_on_zeros(struct rig *rig)
{
	char zeros[SHORT] = "";
	char *device = rig_device(rig, SHORT);

	set_up();
	sim()->switches.gdrcopy_reads_zeros = true;
	rig_write(device, zeros, SHORT);
	run(plain(HMEM_TO_HOST, device, zeros, SHORT));
	expect_engine_only(device);
}

static void a_mapping_that_loses_writes_is_not_used(struct rig *rig)
{
	set_up();
	sim()->switches.gdrcopy_loses_writes = true;
	expect_engine_only(rig_device(rig, SHORT));
}

static void each_later_mapping_is_compared_too(struct rig *rig)
{
	char *device = rig_device(rig, SHORT);

	set_up();
	upload(rig_device(rig, SHORT), SHORT);
	assert_true(hmem_device_flush_mappings());
	sim()->switches.gdrcopy_reads_zeros = true;
	expect_engine_only(device);
}

static void a_failed_pin_is_tried_again_only_after_a_while(struct rig *rig)
{
	char *device = rig_device(rig, SHORT);

	set_up();
	sim()->switches.gdrcopy_no_room = true;
	upload(device, SHORT);
	sim()->switches.gdrcopy_no_room = false;
	expect_engine_only(device);
	usleep(1100 * 1000);
	upload(device, SHORT);
	assert_int_equal(upload(device, SHORT), 0);
}

static void without_the_module_or_the_bar_the_engine_copies(struct rig *rig)
{
	set_up();
	sim()->switches = (struct simgpu_switches){ 0 };
	expect_engine_only(rig_device(rig, SHORT));
}

static void turning_it_off_removes_the_mappings(struct rig *rig)
{
	char *device = rig_device(rig, SHORT);

	set_up();
	upload(device, SHORT);
	configure(false);
	expect_engine_only(device);
}

static void managed_and_virtual_memory_is_not_mapped(struct rig *rig)
{
	char *mapped = scene_map(1);

	set_up();
	expect_engine_only(mapped);
	expect_engine_only(rig_alloc(rig, HMEM_GPU_MANAGED, SHORT));
	scene_unmap(mapped, 1);
}

static void expect_no_mappings(struct rig *rig)
{
	assert_int_equal(hmem_device_mapping_count, 0);
	assert_false(hmem_device_flush_mappings());
	_exit(0); /* A leak check would find the parent's pins, which only the parent may release.
		   */
}

static void a_child_leaves_its_parents_mappings_alone(struct rig *rig)
{
	char *device = rig_device(rig, SHORT);

	set_up();
	upload(device, SHORT);
	scene_in_child(rig, expect_no_mappings);
	assert_int_equal(download(device, SHORT), 0);
}

/* Returns NULL if every round trip brought its bytes back. */
static void *copy_and_flush(void *device)
{
	struct hmem_memory memory;

	if (!hmem_device_query(HMEM_ALL_RUNTIMES, device, &memory))
		return device;
	for (uint64_t i = 0; i < 5000; i++) {
		char *addr = (char *)device + i % 4 * WINDOW;
		uint64_t sent = i + (uintptr_t)device;
		uint64_t back = 0;
		const struct hmem_copy up = plain(HMEM_TO_DEVICE, addr, (char *)&sent, 8);
		const struct hmem_copy down = plain(HMEM_TO_HOST, addr, (char *)&back, 8);

		if (hmem_device_copy(&memory, &up, NULL) ||
		    hmem_device_copy(&memory, &down, NULL) || back != sent)
			return device;
		if (i % 64 == 0)
			hmem_device_flush_mappings();
	}
	return NULL;
}

static void threads_copy_while_others_unmap(struct rig *rig)
{
	char *device = rig_device(rig, 8 * WINDOW);
	const uint64_t before = sim()->gdr_copies;
	pthread_t threads[THREADS];
	void *failure;

	set_up();
	describe(device);
	for (size_t i = 0; i < THREADS; i++)
		OK(pthread_create(&threads[i], NULL, copy_and_flush, device + 8 * i));
	for (size_t i = 0; i < THREADS; i++) {
		OK(pthread_join(threads[i], &failure));
		assert_null(failure);
	}
	assert_true(sim()->gdr_copies - before > 1000);
	hmem_device_flush_mappings();
	assert_int_equal(sim()->gdr_pinned_bytes, 0);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(without_the_module_or_the_bar_the_engine_copies, ON_NIC_STAGED, WITH_ANY),
		RIG_TEST(short_copies_share_one_mapping_and_skip_the_engine, ON_NIC_STAGED,
			 WITH_MAPPINGS),
		RIG_TEST(reads_have_a_lower_limit_than_writes, ON_NIC_STAGED, WITH_MAPPINGS),
		RIG_TEST(a_copy_may_cross_the_end_of_a_window, ON_NIC_STAGED, WITH_MAPPINGS),
		RIG_TEST(rows_leave_their_gaps_alone, ON_NIC_STAGED, WITH_MAPPINGS),
		RIG_TEST(a_short_copy_comes_after_a_running_one, ON_NIC_STAGED, WITH_MAPPINGS),
		RIG_TEST(memory_without_sync_memops_is_left_to_the_engine, ON_NIC_STAGED),
		RIG_TEST(new_memory_at_an_old_address_gets_a_new_mapping, ON_NIC_STAGED,
			 WITH_MAPPINGS),
		RIG_TEST(an_old_description_never_reaches_freed_memory, ON_NIC_STAGED,
			 WITH_MAPPINGS),
		RIG_TEST(a_sweep_lets_go_of_freed_memory_only, ON_NIC_STAGED),
		RIG_TEST(the_least_recently_used_mapping_makes_room, ON_NIC_STAGED),
		RIG_TEST(scattered_copies_do_not_each_get_a_mapping, ON_NIC_STAGED),
		RIG_TEST(a_mapping_that_shows_zeros_fails_even_on_zeros, ON_NIC_STAGED),
		RIG_TEST(a_mapping_that_loses_writes_is_not_used, ON_NIC_STAGED),
		RIG_TEST(each_later_mapping_is_compared_too, ON_NIC_STAGED),
		RIG_TEST(a_failed_pin_is_tried_again_only_after_a_while, ON_NIC_STAGED),
		RIG_TEST(turning_it_off_removes_the_mappings, ON_NIC_STAGED, WITH_MAPPINGS),
		RIG_TEST(managed_and_virtual_memory_is_not_mapped, ON_NIC_STAGED, WITH_MAPPINGS),
		RIG_TEST(a_child_leaves_its_parents_mappings_alone, ON_NIC_STAGED),
		RIG_TEST(threads_copy_while_others_unmap, ON_NIC_STAGED),
	};

	return rig_main(tests, HMEM_COUNT(tests));
}
