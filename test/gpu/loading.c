/* SPDX-License-Identifier: BSD-2-Clause */
/* Runtimes that are absent, idle, late or several. Each test starts in a process that has none. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "scene.h"

/* Neither heap nor stack, so only a driver can say that it is host memory. */
static char global[128];

static void send_host_data(struct rig *rig, int count)
{
	for (int i = 0; i < count; i++)
		rig_transfer(rig, global, global + 64, 64);
}

static void expect_device_transfers(struct rig *rig)
{
	const struct fi_hook_hmem_stats before = rig_stats(&rig->a);
	struct fi_hook_hmem_stats after;

	rig_transfer(rig, rig_device(rig, 64), rig_device(rig, 64), 64);
	after = rig_stats(&rig->a);
	assert_int_equal(after.direct.operations - before.direct.operations, rig->direct);
	assert_int_equal(after.staged.operations - before.staged.operations, !rig->direct);
}

static void loads_no_runtime_itself(struct rig *rig)
{
	static const char *const libraries[] = { "libcuda.so.1", "libamdhip64.so.5",
						 "libze_loader.so.1" };

	rig_open(rig, NULL);
	scene_record_stderr();
	send_host_data(rig, 2000);
	assert_int_equal(scene_count_in_stderr("\n"), 0);
	for (size_t i = 0; i < HMEM_COUNT(libraries); i++)
		assert_null(dlopen(libraries[i], RTLD_LAZY | RTLD_NOLOAD));
}

static void notices_a_runtime_loaded_after_the_first_send(struct rig *rig)
{
	rig_open(rig, NULL);
	send_host_data(rig, 1);
	scene_load(rig);
	expect_device_transfers(rig);
}

static void notices_a_runtime_loaded_after_thousands_of_sends(struct rig *rig)
{
	rig_open(rig, NULL);
	send_host_data(rig, 3000);
	scene_load(rig);
	expect_device_transfers(rig);
}

static void notices_a_runtime_after_other_libraries_came_and_went(struct rig *rig)
{
	rig_open(rig, NULL);
	for (int i = 0; i < 40; i++) {
		void *other = dlopen(i % 2 ? "libresolv.so.2" : "libanl.so.1", RTLD_NOW);

		send_host_data(rig, i % 4 ? 600 : 1);
		if (other)
			OK(dlclose(other));
	}
	scene_load(rig);
	expect_device_transfers(rig);
}

static uint64_t contexts_created(void)
{
	uint64_t count = 0;

	for (int device = 0; device < SIMGPU_DEVICES; device++)
		count += sim()->contexts_created[device];
	return count;
}

static void leaves_initialising_to_the_program(struct rig *rig)
{
	scene_map_runtime(rig);
	rig_open(rig, NULL);
	scene_record_stderr();
	send_host_data(rig, 2000);
	assert_int_equal(sim()->calls[SIMGPU_INIT], 0);
	assert_int_equal(contexts_created(), 0);
	assert_int_equal(scene_count_in_stderr("\n"), 0);
	scene_load(rig);
	expect_device_transfers(rig);
}

static void touches_only_the_device_that_the_program_chose(struct rig *rig)
{
	scene_load(rig);
	sim()->switches.cuda_query_needs_context = true;
	rig_open(rig, NULL);
	send_host_data(rig, 10);
	assert_int_equal(contexts_created(), 0);
	OK(hmem_gpu_use(gpu, 3));
	expect_device_transfers(rig);
	assert_true(sim()->pinned_host_bytes > 0);
	rig_close(rig);
	assert_int_equal(contexts_created(), sim()->contexts_created[3]);
}

struct vendor {
	struct hmem_gpu *gpu;
	char *buf;
};

static struct vendor load_vendor(enum rig_runtime runtime)
{
	struct vendor vendor = { .gpu = rig_load_gpu(runtime) };

	assert_non_null(vendor.gpu);
	vendor.buf = hmem_gpu_alloc(vendor.gpu, HMEM_GPU_PLAIN, 64);
	assert_non_null(vendor.buf);
	return vendor;
}

static void send_between(struct rig *rig, const struct vendor *from, const struct vendor *to)
{
	static unsigned seed;

	gpu = from->gpu;
	rig_fill(from->buf, 64, ++seed);
	scene_send(rig, from->buf, to->buf, 64);
	gpu = to->gpu;
	rig_expect(to->buf, 64, seed);
}

static void gather_from(struct rig *rig, const struct vendor *vendors)
{
	char *to = rig_host(rig, 3 * 64);
	struct fi_context2 contexts[2];
	struct iovec iov[3];

	for (unsigned i = 0; i < 3; i++) {
		gpu = vendors[i].gpu;
		rig_fill(vendors[i].buf, 64, i);
		iov[i] = (struct iovec){ vendors[i].buf, 64 };
	}
	POST(rig, fi_recv(rig->b.ep, to, 3 * 64, NULL, FI_ADDR_UNSPEC, &contexts[RX]));
	POST(rig, fi_sendv(rig->a.ep, iov, NULL, 3, rig->a.peer, &contexts[TX]));
	rig_done(rig, rig->b.cq[RX], &contexts[RX]);
	rig_done(rig, rig->a.cq[TX], &contexts[TX]);
	for (unsigned i = 0; i < 3; i++)
		rig_expect(to + (size_t)i * 64, 64, i);
}

static void serves_three_runtimes_that_arrive_one_by_one(struct rig *rig)
{
	const enum rig_runtime order[] = { WITH_ZE, *(const enum rig_runtime *)rig->argument,
					   WITH_CUDA };
	struct vendor vendors[3];

	rig_open(rig, NULL);
	for (size_t i = 0; i < 3; i++) {
		vendors[i] = load_vendor(order[i]);
		for (size_t earlier = 0; earlier < i; earlier++) {
			send_between(rig, &vendors[i], &vendors[earlier]);
			send_between(rig, &vendors[earlier], &vendors[i]);
		}
		send_host_data(rig, 1000);
	}
	gather_from(rig, vendors);
	assert_int_equal(rig_stats(&rig->a).staged.operations, rig->direct ? 0 : 7);
}

static void stages_only_the_runtime_that_the_provider_lacks(struct rig *rig)
{
	const struct vendor cuda = load_vendor(WITH_CUDA);
	const struct vendor other = load_vendor(*(const enum rig_runtime *)rig->argument);

	nic->switches.deaf_ifaces = 1 << FI_HMEM_ROCR | 1 << FI_HMEM_ZE;
	rig_open(rig, NULL);
	send_between(rig, &other, &cuda);
	send_between(rig, &cuda, &other);
	assert_int_equal(rig_stats(&rig->a).direct.operations, 1);
	assert_int_equal(rig_stats(&rig->a).fallbacks[FI_HOOK_HMEM_NO_IFACE], 1);
}

static void never_takes_one_runtimes_memory_for_anothers(struct rig *rig)
{
	struct vendor vendors[] = { load_vendor(WITH_CUDA),
				    load_vendor(*(const enum rig_runtime *)rig->argument) };

	rig_open(rig, NULL);
	for (size_t i = 0; i < 4; i++) {
		char *buf;

		gpu = vendors[i % 2].gpu;
		buf = rig_device(rig, 4 * HMEM_MIB);
		rig_transfer(rig, buf, global, 64);
		rig_free(rig, buf);
	}
	assert_int_equal(rig_stats(&rig->a).registrations, 4);
}

/* A runtime with no GPU to drive, as on a login node. */
static void treats_everything_as_host_memory_under(struct rig *rig, const char *name,
						   const char *init_name)
{
	void *library = dlopen(name, RTLD_NOW);
	int (*init)(unsigned) = library ? dlsym(library, init_name) : NULL;

	if (!init || dlsym(library, "simgpu_state")) {
		skip();
		return;
	}
	rig_open(rig, NULL);
	for (int round = 0; round < 2; round++) {
		scene_record_stderr();
		send_host_data(rig, 100);
		assert_int_equal(scene_route(&rig->a, global, 64).path, FI_HOOK_HMEM_HOST);
		assert_int_equal(scene_count_in_stderr("hmem"), 0);
		init(0);
	}
}

static void lives_with_the_real_hip_library(struct rig *rig)
{
	int (*take_error)(void);
	int usual;

	treats_everything_as_host_memory_under(rig, "libamdhip64.so.5", "hipInit");
	take_error = dlsym(dlopen("libamdhip64.so.5", RTLD_NOW), "hipGetLastError");

	/* With no GPU even this call fails, and reports that. */
	take_error();
	usual = take_error();
	send_host_data(rig, 1);
	assert_int_equal(take_error(), usual);
}

static void lives_with_the_real_level_zero_loader(struct rig *rig)
{
	treats_everything_as_host_memory_under(rig, "libze_loader.so.1", "zeInit");
}

static void lives_with_the_real_cuda_library(struct rig *rig)
{
	treats_everything_as_host_memory_under(rig, "libcuda.so.1", "cuInit");
}

int main(void)
{
	const struct rig_test tests[] = {
		RIG_TEST(loads_no_runtime_itself, ON_NIC_DIRECT, WITH_NO_GPU),
		SCENE_LOADING_EACH(notices_a_runtime_loaded_after_the_first_send, ON_NIC_STAGED),
		SCENE_LOADING_EACH(notices_a_runtime_loaded_after_thousands_of_sends,
				   ON_NIC_DIRECT),
		SCENE_LOADING(notices_a_runtime_after_other_libraries_came_and_went, ON_NIC_DIRECT,
			      CUDA),
		SCENE_LOADING_EACH(leaves_initialising_to_the_program, ON_NIC_DIRECT),
		SCENE_LOADING(touches_only_the_device_that_the_program_chose, ON_NIC_STAGED, CUDA),
		SCENE_LOADING(touches_only_the_device_that_the_program_chose, ON_NIC_STAGED, HIP6),
		SCENE_LOADING(serves_three_runtimes_that_arrive_one_by_one, ON_NIC_DIRECT, HIP5),
		SCENE_LOADING(serves_three_runtimes_that_arrive_one_by_one, ON_NIC_STAGED, HIP7),
		SCENE_LOADING(stages_only_the_runtime_that_the_provider_lacks, ON_NIC_DIRECT, HIP6),
		SCENE_LOADING(never_takes_one_runtimes_memory_for_anothers, ON_NIC_DIRECT, ZE),
		RIG_TEST(lives_with_the_real_hip_library, ON_NIC_DIRECT, WITH_NO_GPU),
		RIG_TEST(lives_with_the_real_level_zero_loader, ON_NIC_DIRECT, WITH_NO_GPU),
		RIG_TEST(lives_with_the_real_cuda_library, ON_NIC_DIRECT, WITH_NO_GPU),
	};

	setenv("FI_LOG_LEVEL", "warn", 1);
	return scene_main_apart(tests, HMEM_COUNT(tests));
}
