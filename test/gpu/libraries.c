/* SPDX-License-Identifier: BSD-2-Clause */
/* Several copies of a runtime in one process, and runtimes that are too old, broken or gone. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../../src/device/hip_abi.h"
#include "scene.h"

struct facts {
	enum hmem_runtime_id id;
	const char *library;
	const char *wheel_name;
	const char *needed; /* A function that the hook cannot do without. */
};

/* Neither heap nor stack, so only a driver can say that it is host memory. */
static char global[128];

static const struct facts *facts_of(const struct rig *rig)
{
	static const struct facts all[] = {
		{ HMEM_CUDA, "cuda/libcuda.so.1", "libcuda-1a2b.so.1", "cuPointerGetAttributes" },
		{ HMEM_HIP, "hip5/libamdhip64.so.5", "libamdhip64-1a2b.so.5", "hipMemcpyAsync" },
		{ HMEM_HIP, "hip6/libamdhip64.so.6", "libamdhip64-1a2b.so.6", "hipMemcpyAsync" },
		{ HMEM_HIP, "hip7/libamdhip64.so.7", "libamdhip64-1a2b.so.7", "hipMemcpyAsync" },
		{ HMEM_ZE, "ze/libze_loader.so.1", "libze_loader-1a2b.so.1", "zeEventHostReset" },
	};

	return &all[__builtin_ctz(*(const enum rig_runtime *)rig->argument)];
}

static const char *simulator_path(const char *name)
{
	static char path[PATH_MAX];

	rig_skip_if(getenv("HMEM_TEST_REAL_GPU") != NULL, "this test makes copies of a simulator");
	snprintf(path, sizeof(path), "%s/lib/hmem-hook/sim/%s", getenv("HMEM_TEST_PREFIX"), name);
	return path;
}

/* Spoils the function's name wherever it is in the file, unless `lacking` is NULL. */
static void copy_file(const char *from, const char *to, const char *lacking)
{
	const int source = open(from, O_RDONLY);
	const int target = open(to, O_WRONLY | O_CREAT, 0700);
	const size_t size = (size_t)lseek(source, 0, SEEK_END);
	char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, source, 0);
	char *found;

	assert_ptr_not_equal(bytes, MAP_FAILED);
	while (lacking && (found = memmem(bytes, size, lacking, strlen(lacking) + 1)))
		*found = '_';
	assert_int_equal(write(target, bytes, size), size);
	OK(munmap(bytes, size));
	OK(close(source));
	OK(close(target));
}

/* Loads a copy of the test's simulator under another name, and returns its path. */
static const char *map_copy(const struct rig *rig, const char *name, const char *lacking)
{
	static char path[PATH_MAX];
	char folder[] = "copy-XXXXXX";

	assert_non_null(dlopen(simulator_path(SIMGPU_LIBRARY), RTLD_NOW));
	assert_non_null(mkdtemp(folder));
	snprintf(path, sizeof(path), "./%s/%s", folder, name);
	copy_file(simulator_path(facts_of(rig)->library), path, lacking);
	assert_non_null(dlopen(path, RTLD_NOW));
	OK(unlink(path));
	OK(rmdir(folder));
	return path;
}

static struct hmem_gpu *start_copy(const struct rig *rig, const char *name)
{
	struct hmem_gpu *copy = hmem_gpu_open(facts_of(rig)->id, map_copy(rig, name, NULL));

	assert_non_null(copy);
	return copy;
}

static char *allocate(struct hmem_gpu *owner)
{
	char *device = hmem_gpu_alloc(owner, HMEM_GPU_PLAIN, 64);

	assert_non_null(device);
	return device;
}

static void uses_the_simulator_after_an_idle_real_library(struct rig *rig)
{
	static const char *const real[] = { "/usr/local/cuda/lib64/stubs/libcuda.so",
					    "libamdhip64.so.5", "libze_loader.so.1" };
	void *idle = dlopen(real[facts_of(rig)->id], RTLD_NOW);

	rig_skip_if(!idle || dlsym(idle, "simgpu_state"), "the vendor's library is not installed");
	rig_open(rig, NULL);
	rig_transfer(rig, global, global + 64, 64);
	gpu = start_copy(rig, facts_of(rig)->wheel_name);
	rig_transfer(rig, rig_device(rig, 64), rig_device(rig, 64), 64);
	assert_int_equal(rig_stats(&rig->a).staged.operations, 1);
}

static void leaves_an_idle_copy_of_hip_unstarted(struct rig *rig)
{
	map_copy(rig, "libamdhip64-idle.so", NULL);
	sim()->switches.hip_own_hsa = true;
	scene_load(rig);
	rig_open(rig, NULL);
	rig_transfer(rig, rig_device(rig, 64), global, 64);
	rig_transfer(rig, global, rig_device(rig, 64), 64);
	assert_int_equal(sim()->calls[SIMGPU_INIT], 1);
}

/* Only the copy that owns the memory has the null stream on which the new bytes are queued. */
static void send_from_one_copy_to_another(struct rig *rig, struct hmem_gpu *sender,
					  struct hmem_gpu *receiver, unsigned seed)
{
	int (*copy)(void *, const void *, size_t, int) = hmem_gpu_symbol(sender, "hipMemcpy");
	char *source = allocate(sender);
	char *from = allocate(sender);
	char *to = allocate(receiver);

	gpu = sender;
	rig_fill(source, 64, seed);
	OK(copy(from, source, 64, HMEM_HIP_COPY_ON_DEVICE));
	scene_send(rig, from, to, 64);
	gpu = receiver;
	rig_expect(to, 64, seed);
}

static void use_two_copies_of_hip(struct rig *rig, bool own_hsa)
{
	struct hmem_gpu *copies[2] = { start_copy(rig, facts_of(rig)->wheel_name) };

	sim()->switches.hip_own_hsa = own_hsa;
	gpu = copies[0];
	rig_open(rig, NULL);
	for (int i = 0; i < 1500; i++)
		scene_send(rig, global, global + 64, 64);
	send_from_one_copy_to_another(rig, copies[0], copies[0], 0);
	copies[1] = rig_load_gpu(WITH_HIP5);
	assert_non_null(copies[1]);
	for (unsigned i = 1; i <= 4; i++)
		send_from_one_copy_to_another(rig, copies[i % 2], copies[!(i % 2)], i);
	assert_int_equal(rig_stats(&rig->a).direct.operations, rig->direct ? 5 : 0);
}

static void serves_two_copies_of_hip_that_share_hsa(struct rig *rig)
{
	use_two_copies_of_hip(rig, false);
}

static void serves_two_copies_of_hip_with_an_hsa_each(struct rig *rig)
{
	use_two_copies_of_hip(rig, true);
}

/* The refusal is one line with the runtime's name and `words`, and host traffic goes on. */
static void expect_refusal(struct rig *rig, char *device, int error, const char *words)
{
	struct fi_context2 context;
	char name[16];

	snprintf(name, sizeof(name), " %s ", hmem_runtime_names[hmem_gpu_runtime(gpu)]);
	scene_record_stderr();
	assert_int_equal(fi_send(rig->a.ep, device, 64, NULL, rig->a.peer, &context), -error);
	assert_int_equal(scene_count_in_stderr("\n"), 1);
	assert_int_equal(scene_count_in_stderr(name), 1);
	assert_int_equal(scene_count_in_stderr(words), 1);
	scene_send(rig, global, global + 64, 64);
	assert_int_equal(nic->violations, 0);
}

/* The hook does not know the first copy's name, so that one only makes the memory. */
static void refuses_the_memory_of_a_runtime_that_is_too_old(struct rig *rig)
{
	char *device;

	gpu = start_copy(rig, "libunnoticed.so");
	device = allocate(gpu);
	map_copy(rig, facts_of(rig)->wheel_name, facts_of(rig)->needed);
	rig_open(rig, NULL);
	expect_refusal(rig, device, FI_EIO, facts_of(rig)->needed);
}

static void uses_a_new_runtime_beside_one_that_is_too_old(struct rig *rig)
{
	map_copy(rig, facts_of(rig)->wheel_name, facts_of(rig)->needed);
	scene_load(rig);
	rig_open(rig, NULL);
	rig_transfer(rig, rig_device(rig, 64), global, 64);
}

static void refuses_memory_while_level_zero_gives_no_context(struct rig *rig)
{
	char *device;

	scene_load(rig);
	device = rig_device(rig, 64);
	sim()->fail_kinds = 1 << SIMGPU_CONTEXT;
	sim()->fail_always = true;
	sim()->fail_countdown = 1;
	rig_open(rig, NULL);
	expect_refusal(rig, device, FI_EIO, "has started");
	sim()->fail_kinds = 0;
	rig_transfer(rig, device, global, 64);
}

static void refuses_memory_while_every_query_fails(struct rig *rig)
{
	char *device;

	scene_load(rig);
	device = rig_device(rig, 64);
	rig_open(rig, NULL);
	sim()->fail_kinds = 1 << SIMGPU_QUERY;
	sim()->fail_always = true;
	sim()->fail_countdown = 1;
	expect_refusal(rig, device, FI_EIO, "has started");
	sim()->fail_kinds = 0;
	rig_transfer(rig, device, global, 64);
}

static void refuses_unposted_memory_after_a_shutdown(struct rig *rig)
{
	void (*shut_down)(enum hmem_runtime_id);
	char *device;

	scene_load(rig);
	sim();
	device = allocate(gpu);
	rig_open(rig, NULL);
	shut_down = scene_symbol("simgpu_shut_down");
	shut_down(hmem_gpu_runtime(gpu));
	expect_refusal(rig, device, FI_EIO, "shut down");
}

static char *parents_memory;

static void send_the_parents_memory(struct rig *rig)
{
	expect_refusal(rig, parents_memory, FI_EIO, "in this process");
}

static void refuses_the_parents_memory_in_a_child(struct rig *rig)
{
	scene_load(rig);
	sim();
	parents_memory = allocate(gpu);
	rig_open(rig, NULL);
	scene_in_child(rig, send_the_parents_memory);
}

static void refuses_memory_from_before_a_reset_or_a_free(struct rig *rig)
{
	struct fi_context2 context;
	char *device;

	scene_load(rig);
	sim();
	device = allocate(gpu);
	rig_open(rig, NULL);
	rig_transfer(rig, device, global, 64);
	OK(hmem_gpu_runtime(gpu) == HMEM_ZE ? hmem_gpu_free(gpu, HMEM_GPU_PLAIN, device) :
					      hmem_gpu_reset(gpu));
	expect_refusal(rig, device, FI_EFAULT, "reset");
	OK(fi_recv(rig->b.ep, device, 0, NULL, FI_ADDR_UNSPEC, &context));
}

/* PGAS runtimes register the whole address space so. */
static void takes_null_for_host_memory(struct rig *rig)
{
	scene_load(rig);
	rig_open(rig, NULL);
	rig_transfer(rig, rig_device(rig, 64), global, 64);
	assert_int_equal(scene_route(&rig->a, NULL, SIZE_MAX).path, FI_HOOK_HMEM_HOST);
}

#define EACH_VENDOR(function, target) \
	SCENE_LOADING(function, target, CUDA), SCENE_LOADING(function, target, HIP6), \
		SCENE_LOADING(function, target, ZE)

int main(void)
{
	const struct rig_test tests[] = {
		EACH_VENDOR(uses_the_simulator_after_an_idle_real_library, ON_NIC_STAGED),
		SCENE_LOADING(leaves_an_idle_copy_of_hip_unstarted, ON_NIC_STAGED, HIP6),
		SCENE_LOADING(serves_two_copies_of_hip_that_share_hsa, ON_NIC_STAGED, HIP6),
		SCENE_LOADING(serves_two_copies_of_hip_that_share_hsa, ON_NIC_DIRECT, HIP7),
		SCENE_LOADING(serves_two_copies_of_hip_with_an_hsa_each, ON_NIC_STAGED, HIP7),
		SCENE_LOADING(serves_two_copies_of_hip_with_an_hsa_each, ON_NIC_DIRECT, HIP6),
		EACH_VENDOR(refuses_the_memory_of_a_runtime_that_is_too_old, ON_NIC_STAGED),
		EACH_VENDOR(uses_a_new_runtime_beside_one_that_is_too_old, ON_NIC_STAGED),
		SCENE_LOADING(refuses_memory_while_level_zero_gives_no_context, ON_NIC_STAGED, ZE),
		EACH_VENDOR(refuses_memory_while_every_query_fails, ON_NIC_STAGED),
		EACH_VENDOR(refuses_unposted_memory_after_a_shutdown, ON_NIC_STAGED),
		EACH_VENDOR(refuses_the_parents_memory_in_a_child, ON_NIC_STAGED),
		EACH_VENDOR(refuses_memory_from_before_a_reset_or_a_free, ON_NIC_DIRECT),
		EACH_VENDOR(takes_null_for_host_memory, ON_NIC_STAGED),
	};

	setenv("FI_LOG_LEVEL", "warn", 1);
	/* libfabric 2 logs to whatever `stderr` was when it started. */
	scene_record_stderr();
	return scene_main_apart(tests, HMEM_COUNT(tests));
}
