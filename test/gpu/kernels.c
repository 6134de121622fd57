/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A "synchronous" memset or copy that is queued behind a slow kernel returns long before it lands,
 * and a transfer must not overtake it. Only hardware can say whether the hook's cure works. The
 * simulator runs no kernel, and needs none, as it lands all work as late as it may.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "scene.h"

#define LEN (64 * HMEM_KIB)
#define KERNEL_NS 200000000

enum {
	NO_JIT_COMPILER = 221
};

enum memory {
	PLAIN,
	POOL,
	VIRTUAL
};

struct race {
	enum memory memory;
	/* Has the driver give `device` the bytes of `expected`, behind a kernel. */
	void (*overwrite)(struct rig *rig, char *device, char *expected, unsigned seed);
};

static int64_t launched_ns;

static void *load_kernel(void)
{
	int (*load)(void **module, const char *path) = scene_symbol("cuModuleLoad");
	int (*find)(void **kernel, void *module, const char *name) =
		scene_symbol("cuModuleGetFunction");
	char path[PATH_MAX];
	void *module;
	void *kernel;
	int result;

	snprintf(path, sizeof(path), "%s/test/gpu/spin.ptx", getenv("HMEM_TEST_SRCDIR"));
	result = load(&module, path);
	rig_skip_if(result == NO_JIT_COMPILER, "the driver lacks libnvidia-ptxjitcompiler");
	OK(result);
	OK(find(&kernel, module, "spin"));
	return kernel;
}

/* One thread, on the default stream. */
static void launch_kernel(uint64_t nanoseconds)
{
	int (*launch)(void *kernel, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
		      unsigned shared_bytes, void *stream, void **arguments, void **extra);
	static void *kernel;

	if (!rig_on_hardware())
		return;
	launch = scene_symbol("cuLaunchKernel");
	if (!kernel)
		kernel = load_kernel();
	launched_ns = hmem_clock_ns(CLOCK_MONOTONIC);
	OK(launch(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){ &nanoseconds }, NULL));
}

static int64_t since_launch(void)
{
	return hmem_clock_ns(CLOCK_MONOTONIC) - launched_ns;
}

static void await_default_stream(void)
{
	int (*synchronize)(void *stream) = scene_symbol("cuStreamSynchronize");

	OK(synchronize(NULL));
}

static void by_memset(struct rig *rig, char *device, char *expected, unsigned seed)
{
	int (*set)(void *to, unsigned char value, size_t len) = scene_symbol("cuMemsetD8_v2");

	memset(expected, (int)seed, LEN);
	launch_kernel(KERNEL_NS);
	OK(set(device, (unsigned char)seed, LEN));
}

/* The hook never sees the source, so it cannot rely on having set a flag there. */
static void by_copy(struct rig *rig, char *device, char *expected, unsigned seed)
{
	int (*copy)(void *to, const void *from, size_t len) = scene_symbol("cuMemcpyDtoD_v2");
	char *source = rig_device(rig, LEN);

	rig_fill(expected, LEN, seed);
	rig_write(source, expected, LEN);
	launch_kernel(KERNEL_NS);
	OK(copy(device, source, LEN));
}

/* Pinning memory and loading a kernel may each wait for the GPU, which would hide the race. */
static void open_and_warm_up(struct rig *rig)
{
	rig_open(rig, NULL);
	rig_transfer(rig, rig_device(rig, LEN), rig_device(rig, LEN), LEN);
	launch_kernel(0);
	await_default_stream();
}

static char *allocate(struct rig *rig, enum memory memory)
{
	char *device;

	if (memory != VIRTUAL)
		return rig_alloc(rig, memory == POOL ? HMEM_GPU_POOL : HMEM_GPU_PLAIN, LEN);
	device = scene_map(1);
	rig_fill(device, LEN, 0);
	return device;
}

/*
 * The hook first sees the buffer when the work is already queued. By the second round it has set
 * its flag, and the driver must keep the order.
 */
static void run_race(struct rig *rig,
		     void (*transfer)(struct rig *rig, char *device, const char *queued))
{
	const struct race *race = rig->argument;
	char *queued = rig_host(rig, LEN);
	char *device;

	open_and_warm_up(rig);
	device = allocate(rig, race->memory);
	for (unsigned round = 1; round <= 2; round++) {
		race->overwrite(rig, device, queued, round);
		if (rig_on_hardware())
			print_message("[ OBSERVED ] round %u, the call returned early: %s\n", round,
				      since_launch() < KERNEL_NS / 2 ? "yes" : "no");
		transfer(rig, device, queued);

		/* A kernel that was not slow would have proved nothing. */
		await_default_stream();
		assert_true(!rig_on_hardware() || since_launch() > KERNEL_NS / 2);
	}
	if (race->memory == VIRTUAL)
		scene_unmap(device, 1);
}

static void send_the_queued_bytes(struct rig *rig, char *device, const char *queued)
{
	char *received = rig_host(rig, LEN);

	scene_send(rig, device, received, LEN);
	assert_true(!memcmp(received, queued, LEN));
}

static void receive_over_the_queued_bytes(struct rig *rig, char *device, const char *queued)
{
	const unsigned seed = 100;
	char *message = rig_host(rig, LEN);

	rig_fill(message, LEN, seed);
	scene_send(rig, message, device, LEN);
	await_default_stream();
	rig_expect(device, LEN, seed);
}

static void sends_after(struct rig *rig)
{
	run_race(rig, send_the_queued_bytes);
}

static void receives_after(struct rig *rig)
{
	run_race(rig, receive_over_the_queued_bytes);
}

/* test/gpu/guest asks the simulator the same. */
static void transfers_while_a_kernel_runs(struct rig *rig)
{
	const int64_t duration = 10LL * KERNEL_NS;
	char *from = rig_device(rig, LEN);
	char *to = rig_device(rig, LEN);

	rig_skip_if(!rig_on_hardware(), "the simulator runs no kernel");
	open_and_warm_up(rig);
	rig_transfer(rig, from, to, LEN);
	rig_fill(from, LEN, 1);
	launch_kernel(duration);
	scene_send(rig, from, to, LEN);
	assert_in_range(since_launch(), 0, duration / 2);
	await_default_stream();
	assert_true(since_launch() > duration / 2);
	rig_expect(to, LEN, 1);
}

#define RACE(function, how, memory, target) \
	{ \
		.name = #function "_" #how "+" #memory, .run = (function), .targets = (target), \
		.runtimes = WITH_CUDA, .argument = &(const struct race) \
		{ \
			memory, by_##how \
		} \
	}
#define RACES(function, how, target) \
	RACE(function, how, PLAIN, target), RACE(function, how, POOL, target), \
		RACE(function, how, VIRTUAL, target)

/* The flag for virtual memory stays on the context, so each case has a process of its own. */
int main(void)
{
	const struct rig_test tests[] = {
		RACES(sends_after, memset, ON_NIC_STAGED),
		RACES(sends_after, copy, ON_NIC_STAGED),
		RACES(receives_after, memset, ON_NIC_STAGED),
		RACES(receives_after, copy, ON_NIC_STAGED),
		RACES(sends_after, memset, ON_NIC_DIRECT),
		RACES(sends_after, copy, ON_NIC_DIRECT),
		RIG_TEST(transfers_while_a_kernel_runs, ON_NIC_STAGED, WITH_CUDA),
	};

	if (rig_on_hardware() && !getenv("HMEM_TEST_SRCDIR")) {
		fputs("set HMEM_TEST_SRCDIR to the folder that holds test/gpu/spin.ptx\n", stderr);
		return 2;
	}
	if (rig_usual_runtime() & (WITH_HIP | WITH_ZE)) {
		puts("Skipped: the kernel is PTX, which only CUDA runs");
		return 77;
	}
	return scene_main_apart(tests, HMEM_COUNT(tests));
}
