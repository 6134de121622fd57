/* SPDX-License-Identifier: BSD-2-Clause */
/* Long runs, deep queues and large buffers. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "allocator.h"
#include "hmem/arena.h"
#include "scene.h"

/* AddressSanitizer holds on to freed blocks. */
#ifdef HMEM_ASAN
#define HEAP_SLACK HMEM_GIB
#else
#define HEAP_SLACK (16 * HMEM_MIB)
#endif

enum {
	WINDOW = 16,
	LEN = 64
};

static size_t resident_bytes(void)
{
	FILE *file = fopen("/proc/self/statm", "re");
	char line[128] = "";
	char *second;

	if (file && !fgets(line, sizeof(line), file))
		line[0] = '\0';
	if (file)
		fclose(file);
	assert_true(strtoul(line, &second, 10) > 0);
	return strtoul(second, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
}

static void watch_allocations(void)
{
	if (!allocator_watch())
		skip();
}

static void run_windows(struct rig *rig, size_t operations, char *to)
{
	struct fi_context2 contexts[2][WINDOW];

	for (size_t done = 0; done < operations; done += 2 * WINDOW) {
		char *from = hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, WINDOW * LEN);

		for (size_t i = 0; i < WINDOW; i++) {
			POST(rig, fi_recv(rig->b.ep, to + i * LEN, LEN, NULL, FI_ADDR_UNSPEC,
					  &contexts[RX][i]));
			POST(rig, fi_send(rig->a.ep, from + i * LEN, LEN, NULL, rig->a.peer,
					  &contexts[TX][i]));
		}
		for (size_t i = 0; i < WINDOW; i++) {
			rig_done(rig, rig->b.cq[RX], &contexts[RX][i]);
			rig_done(rig, rig->a.cq[TX], &contexts[TX][i]);
		}
		OK(hmem_gpu_free(gpu, HMEM_GPU_PLAIN, from));
	}
}

static void keeps_its_memory_flat(struct rig *rig)
{
	char *to = rig_device(rig, WINDOW * LEN);
	size_t resident;
	long mapped;
	long blocks;

	watch_allocations();
	rig_open(rig, &(struct rig_options){ .counters = rig->argument != NULL });
	run_windows(rig, 5000, to);
	resident = resident_bytes();
	mapped = allocator.mapped_bytes;
	blocks = allocator.live;
	run_windows(rig, scene_size(50000, 10000000), to);
	assert_int_equal(allocator.mapped_bytes, mapped);
	assert_in_range(allocator.live, 0, blocks + WINDOW);
	assert_in_range(resident_bytes(), 0, resident + HEAP_SLACK);
}

static void allocates_nothing_for_host_sends(struct rig *rig)
{
	static char global[2 * LEN];
	long calls;

	watch_allocations();
	rig_open(rig, NULL);
	calls = allocator.calls;
	for (int i = 0; i < 100000; i++)
		scene_send(rig, global, global + LEN, LEN);
	assert_int_equal(allocator.calls, calls);
}

static void has_100000_operations_in_flight(struct rig *rig)
{
	const size_t count = scene_size(50000, 500000);
	struct fi_context2 *contexts = (void *)rig_host(rig, 2 * count * sizeof(*contexts));
	char *from = rig_device(rig, count * 8);
	char *to = rig_device(rig, count * 8);

	rig_open(rig, &(struct rig_options){ .cq_size = count });
	rig_fill(from, count * 8, 1);
	for (size_t i = 0; i < count; i++)
		OK(fi_recv(rig->b.ep, to + i * 8, 8, NULL, FI_ADDR_UNSPEC, &contexts[2 * i + RX]));
	for (size_t i = 0; i < count; i++)
		OK(fi_send(rig->a.ep, from + i * 8, 8, NULL, rig->a.peer, &contexts[2 * i + TX]));
	assert_int_equal(rig_stats(&rig->b).in_flight, count);
	/* Staged sends that are over give their buffers to later ones, and then are not in flight.
	 */
	if (rig->direct)
		assert_int_equal(rig_stats(&rig->a).in_flight, count);
	for (size_t i = 0; i < count; i++) {
		rig_done(rig, rig->b.cq[RX], &contexts[2 * i + RX]);
		rig_done(rig, rig->a.cq[TX], &contexts[2 * i + TX]);
	}
	rig_expect(to, count * 8, 1);
}

static void refuses_more_records_than_its_limit(struct rig *rig)
{
	char *to = rig_device(rig, LEN);
	char *host = rig_host(rig, LEN);
	struct fi_context2 contexts[2];

	rig_open(rig, NULL);
	for (size_t i = 0; i < HMEM_ARENA_MAX_ITEMS; i++)
		OK(fi_recv(rig->b.ep, to, LEN, NULL, FI_ADDR_UNSPEC, &contexts[RX]));
	assert_int_equal(fi_recv(rig->b.ep, to, LEN, NULL, FI_ADDR_UNSPEC, &contexts[RX]),
			 -FI_EAGAIN);
	OK(fi_recv(rig->b.ep, host, LEN, NULL, FI_ADDR_UNSPEC, &contexts[RX]));

	OK(fi_send(rig->a.ep, host, LEN, NULL, rig->a.peer, &contexts[TX]));
	rig_done(rig, rig->b.cq[RX], &contexts[RX]);
	rig_done(rig, rig->a.cq[TX], &contexts[TX]);
	OK(fi_recv(rig->b.ep, to, LEN, NULL, FI_ADDR_UNSPEC, &contexts[RX]));
	assert_int_equal(rig_stats(&rig->b).in_flight, HMEM_ARENA_MAX_ITEMS);
}

static void commits_little_for_200_large_receives(struct rig *rig)
{
	const size_t len = 64 * HMEM_MIB;
	char *to = rig_device(rig, 200 * len);
	char *from = rig_host(rig, LEN);
	struct fi_context2 contexts[200];
	struct fi_context2 send;
	size_t resident;

	rig_open(rig, NULL);
	rig_transfer(rig, from, to, LEN);
	resident = resident_bytes();
	for (size_t i = 0; i < 200; i++)
		POST(rig,
		     fi_recv(rig->b.ep, to + i * len, len, NULL, FI_ADDR_UNSPEC, &contexts[i]));
	assert_in_range(rig_stats(&rig->b).pinned_bytes, 0, 256 * HMEM_MIB);
	assert_in_range(resident_bytes(), 0, resident + HMEM_GIB);
	for (unsigned i = 0; i < 200; i++) {
		rig_fill(from, LEN, i);
		POST(rig, fi_send(rig->a.ep, from, LEN, NULL, rig->a.peer, &send));
		assert_int_equal(rig_done(rig, rig->b.cq[RX], &contexts[i]).len, LEN);
		rig_done(rig, rig->a.cq[TX], &send);
		rig_expect(to + i * len, LEN, i);
	}
}

static void moves_a_message_over_4_gib(struct rig *rig)
{
	const size_t len = 4 * HMEM_GIB + HMEM_MIB;
	const size_t marks[] = { 0, 2 * HMEM_GIB - LEN / 2, 4 * HMEM_GIB - LEN / 2, len - LEN };
	char *from;
	char *to;

	if (!scene_size(false, true))
		skip();
	from = rig_device(rig, len);
	to = rig_device(rig, len);
	rig_open(rig, NULL);
	for (unsigned i = 0; i < HMEM_COUNT(marks); i++)
		rig_fill(from + marks[i], LEN, i);
	scene_send(rig, from, to, len);
	for (unsigned i = 0; i < HMEM_COUNT(marks); i++)
		rig_expect(to + marks[i], LEN, i);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(keeps_its_memory_flat, ON_BOTH_PATHS),
		RIG_TEST(keeps_its_memory_flat, ON_STRICT_STAGED, WITH_CUDA, "with counters"),
		RIG_TEST(allocates_nothing_for_host_sends, ON_NIC_DIRECT, WITH_CUDA | WITH_NO_GPU),
		RIG_TEST(has_100000_operations_in_flight, ON_BOTH_PATHS),
		RIG_TEST(refuses_more_records_than_its_limit, ON_NIC_DIRECT),
		RIG_TEST(commits_little_for_200_large_receives, ON_NIC_STAGED | ON_RXM),
		RIG_TEST(moves_a_message_over_4_gib, ON_BOTH_PATHS),
	};

	return scene_main(tests, HMEM_COUNT(tests));
}
