/* SPDX-License-Identifier: BSD-2-Clause */
/* Staying out of the way of the program's threads, contexts, streams and captures. */
#include <pthread.h>

#include "scene.h"

/* Long enough for a copy to be polled, and not only waited for. */
#define LEN (256 * HMEM_KIB)

enum {
	NO_DEVICE = -1,
	CAPTURE_GLOBAL = 0
};

struct errand {
	struct rig *rig;
	int device;
	char *from[2];
	char *to[2];
	uintptr_t before;
	uintptr_t after;
	int completed;
};

static uintptr_t current_device(void)
{
	int (*get_device)(int *) = hmem_gpu_symbol(gpu, "hipGetDevice");
	int device = 0;

	if (!get_device)
		return (uintptr_t)hmem_gpu_context(gpu);
	get_device(&device);
	return (uintptr_t)device;
}

/* Makes no assertion, as cmocka's work only on the main thread. */
static void *send_and_poll(void *data)
{
	struct errand *errand = data;
	const struct rig *rig = errand->rig;
	struct fi_context2 contexts[2];
	int64_t deadline = 0;

	if (errand->device != NO_DEVICE && hmem_gpu_use(gpu, errand->device))
		return NULL;
	errand->before = current_device();
	for (int i = 0; i < 2; i++)
		if (fi_send(rig->a.ep, errand->from[i], LEN, NULL, rig->a.peer, &contexts[i]))
			return NULL;
	while (errand->completed < 4 && rig_retry(rig, &deadline)) {
		struct fi_cq_tagged_entry entry;

		errand->completed += fi_cq_read(rig->b.cq[RX], &entry, 1) == 1;
		errand->completed += fi_cq_read(rig->a.cq[TX], &entry, 1) == 1;
	}
	errand->after = current_device();
	return NULL;
}

static void run_errand(struct errand *errand)
{
	struct rig *rig = errand->rig;
	struct fi_context2 contexts[2];
	pthread_t thread;

	for (unsigned i = 0; i < 2; i++) {
		rig_fill(errand->from[i], LEN, i + errand->device);
		POST(rig,
		     fi_recv(rig->b.ep, errand->to[i], LEN, NULL, FI_ADDR_UNSPEC, &contexts[i]));
	}
	OK(pthread_create(&thread, NULL, send_and_poll, errand));
	OK(pthread_join(thread, NULL));
	assert_int_equal(errand->completed, 4);
	assert_int_equal(errand->after, errand->before);
	for (unsigned i = 0; i < 2; i++)
		rig_expect(errand->to[i], LEN, i + errand->device);
}

static void works_from_a_thread_on_any_device_or_none(struct rig *rig)
{
	const uint64_t contextless = nic->contextless_registrations;
	const int last = hmem_gpu_count(gpu) - 1;
	const int devices[] = { NO_DEVICE, last };

	scene_open(rig, NULL);
	for (size_t i = 0; i < HMEM_COUNT(devices); i++)
		run_errand(&(struct errand){
			.rig = rig,
			.device = devices[i],
			.from = { scene_device_on(rig, last > 0, LEN), rig_device(rig, LEN) },
			.to = { rig_device(rig, LEN), scene_device_on(rig, last > 0, LEN) } });
	assert_int_equal(nic->contextless_registrations, contextless);
	assert_int_equal(rig_stats(&rig->a).direct.operations, rig->direct ? 4 : 0);
}

static void moves_memory_of_no_context_from_a_thread_with_none(struct rig *rig)
{
	char *mapped = scene_map(1);

	scene_open(rig, NULL);
	run_errand(&(struct errand){ .rig = rig,
				     .device = NO_DEVICE,
				     .from = { rig_alloc(rig, HMEM_GPU_POOL, LEN), mapped },
				     .to = { mapped + LEN, rig_alloc(rig, HMEM_GPU_POOL, LEN) } });
	scene_unmap(mapped, 1);
}

static void gathers_from_every_device(struct rig *rig)
{
	const size_t count = hmem_min((size_t)hmem_gpu_count(gpu), 4);
	char *to = rig_host(rig, 400);
	struct fi_context2 contexts[2];
	struct iovec iov[4];

	for (size_t i = 0; i < count; i++) {
		iov[i] = (struct iovec){ scene_device_on(rig, (int)i, 100), 100 };
		rig_fill(iov[i].iov_base, 100, i);
	}
	scene_open(rig, NULL);
	POST(rig, fi_recv(rig->b.ep, to, 400, NULL, FI_ADDR_UNSPEC, &contexts[RX]));
	POST(rig, fi_sendv(rig->a.ep, iov, NULL, count, rig->a.peer, &contexts[TX]));
	rig_done(rig, rig->b.cq[RX], &contexts[RX]);
	rig_done(rig, rig->a.cq[TX], &contexts[TX]);
	for (size_t i = 0; i < count; i++)
		rig_expect(to + i * 100, 100, i);
}

/* The simulator counts a fault for each call that `hindrance` would block or forbid. */
static void live_a_whole_life_under(struct rig *rig, atomic_bool *hindrance)
{
	char *from = scene_device_on(rig, 2, LEN);
	char *to = scene_device_on(rig, 3, LEN);

	rig_fill(from, LEN, 1);
	*hindrance = true;
	scene_open(rig, NULL);
	scene_send(rig, from, to, 64);
	scene_send(rig, from, to, LEN);
	rig_close(rig);
	*hindrance = false;
	assert_int_equal(sim()->faults, 0);
	rig_expect(to, LEN, 1);
}

static void never_waits_for_the_default_stream(struct rig *rig)
{
	rig_set("HIP_WAIT", "off");
	live_a_whole_life_under(rig, &sim()->default_stream_blocked);
}

static void leaves_a_capture_undisturbed(struct rig *rig)
{
	int (*exchange_mode)(int *) =
		scene_symbol(rig_runtime == WITH_CUDA ? "cuThreadExchangeStreamCaptureMode" :
							"hipThreadExchangeStreamCaptureMode");
	int mode = CAPTURE_GLOBAL;

	live_a_whole_life_under(rig, &sim()->capturing);
	OK(exchange_mode(&mode));
	assert_int_equal(mode, CAPTURE_GLOBAL);
}

static void has_the_data_on_the_device_before_the_count(struct rig *rig)
{
	char *from = rig_host(rig, LEN);
	char *to = rig_device(rig, LEN);
	struct fi_context2 contexts[2];

	scene_open(rig, &(struct rig_options){ .counters = true });
	rig_fill(from, LEN, 1);
	POST(rig, fi_recv(rig->b.ep, to, LEN, NULL, FI_ADDR_UNSPEC, &contexts[RX]));
	POST(rig, fi_send(rig->a.ep, from, LEN, NULL, rig->a.peer, &contexts[TX]));
	rig_wait_count(rig, rig->b.cntr[RX], 1);
	rig_expect(to, LEN, 1);
	rig_done(rig, rig->b.cq[RX], &contexts[RX]);
	rig_done(rig, rig->a.cq[TX], &contexts[TX]);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(works_from_a_thread_on_any_device_or_none, ON_BOTH_PATHS, WITH_ANY),
		RIG_TEST(moves_memory_of_no_context_from_a_thread_with_none, ON_BOTH_PATHS,
			 WITH_CUDA | WITH_HIP),
		RIG_TEST(gathers_from_every_device, ON_BOTH_PATHS, WITH_ANY),
		RIG_TEST(never_waits_for_the_default_stream, ON_BOTH_PATHS, WITH_ANY),
		RIG_TEST(leaves_a_capture_undisturbed, ON_BOTH_PATHS, WITH_CUDA | WITH_HIP),
		RIG_TEST(has_the_data_on_the_device_before_the_count, ON_NIC_STAGED, WITH_ANY),
	};

	return scene_main_with_quirks(tests, HMEM_COUNT(tests));
}
