/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Each belief that src/device holds about a GPU runtime, put to the runtime itself: to the
 * simulators, or with HMEM_TEST_REAL_GPU=1 to the real drivers. No test knows which it has.
 */
#include "conformance.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	EXIT_ABSENT = 77
};

static const struct target {
	const char *folder;
	const char *library;
	enum hmem_runtime_id runtime;
	const struct beliefs *beliefs;
} targets[] = {
	{ "cuda", "libcuda.so.1", HMEM_CUDA, &cuda_beliefs },
	{ "hip5", "libamdhip64.so.5", HMEM_HIP, &hip_beliefs },
	{ "hip6", "libamdhip64.so.6", HMEM_HIP, &hip_beliefs },
	{ "hip7", "libamdhip64.so.7", HMEM_HIP, &hip_beliefs },
	{ "ze", "libze_loader.so.1", HMEM_ZE, &ze_beliefs },
};

struct hmem_gpu *gpu;

void report(const char *question, bool answer)
{
	print_message("[ OBSERVED ] %s: %s\n", question, answer ? "yes" : "no");
}

static char *or_skip(char *addr)
{
	if (!addr) {
		print_message("%s\n", hmem_gpu_error());
		skip();
	}
	return addr;
}

char *allocate(enum hmem_gpu_memory kind, size_t len)
{
	char *addr = hmem_gpu_alloc(gpu, kind, len);

	if (kind == HMEM_GPU_PLAIN && len <= LARGE)
		assert_non_null(addr);
	return or_skip(addr);
}

char *two_mappings(void)
{
	char *base = or_skip(hmem_gpu_reserve(gpu, 3 * HMEM_GPU_CHUNK));

	assert_int_equal(hmem_gpu_map(gpu, base), 0);
	assert_int_equal(hmem_gpu_map(gpu, base + HMEM_GPU_CHUNK), 0);
	return base;
}

void remap(char *chunk)
{
	assert_int_equal(hmem_gpu_unmap(gpu, chunk), 0);
	assert_int_equal(hmem_gpu_map(gpu, chunk), 0);
}

char *patterned(size_t len)
{
	static unsigned seed;
	char *host = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	assert_ptr_not_equal(host, MAP_FAILED);
	seed++;
	for (size_t i = 0; i < len; i++)
		host[i] = (char)(i % 251 + seed);
	return host;
}

void assert_on_device(const void *device, const void *expected, size_t len)
{
	char *seen = patterned(len);

	assert_int_equal(hmem_gpu_download(gpu, seen, device, len), 0);
	assert_memory_equal(seen, expected, len);
	munmap(seen, len);
}

void check_2d_upload(void (*upload)(const struct rows *rows))
{
	struct rows rows = { .host = patterned(LARGE),
			     .width = 13,
			     .height = 100000,
			     .device_pitch = 37,
			     .host_pitch = 17 };
	const size_t start = LARGE - (rows.height - 1) * rows.device_pitch - rows.width;
	char *base = allocate(HMEM_GPU_PLAIN, LARGE);
	char *expected = patterned(LARGE);

	assert_int_equal(hmem_gpu_upload(gpu, base, expected, LARGE), 0);
	assert_on_device(base, expected, LARGE);
	rows.device = base + start;
	upload(&rows);
	for (size_t row = 0; row < rows.height; row++)
		memcpy(expected + start + row * rows.device_pitch,
		       rows.host + row * rows.host_pitch, rows.width);
	assert_on_device(base, expected, LARGE);
}

bool is_open(int fd)
{
	return fcntl(fd, F_GETFD) >= 0;
}

void on_new_thread(void *(*work)(void *), void *arg)
{
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, work, arg), 0);
	assert_int_equal(pthread_join(thread, NULL), 0);
}

static int start(const struct target *target, const char *path, bool real)
{
	void *library = dlopen(path, RTLD_NOW);
	const char *missing = library ? target->beliefs->attach(library) : NULL;

	if (missing) {
		printf("%s lacks %s\n", path, missing);
		return EXIT_FAILURE;
	}
	gpu = hmem_gpu_open(target->runtime, path);
	if (!gpu || hmem_gpu_is_simulated(gpu) == real || hmem_gpu_use(gpu, 0)) {
		printf("%s: %s\n", path,
		       gpu ? "not a usable GPU of the kind asked for" : hmem_gpu_error());
		return real ? EXIT_ABSENT : EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}

static int examine(const struct target *target, bool real, bool as_exporter)
{
	const char *prefix = getenv("HMEM_TEST_PREFIX");
	char path[PATH_MAX];
	int status;

	snprintf(path, sizeof(path), "%s/lib/hmem-hook/sim/%s/%s", prefix ? prefix : "out",
		 target->folder, target->library);
	status = start(target, real ? target->library : path, real);
	if (status)
		return status;
	if (as_exporter)
		return serve_as_exporter(&target->beliefs->ipc);
	printf("%s\n", hmem_gpu_library(gpu));
	status = run_ipc_tests(&target->beliefs->ipc, target->folder);
	status |= run_mapping_tests();
	return target->beliefs->run() || status ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* A runtime starts once in a process, and some beliefs are about the time before. */
static int examine_in_child(const struct target *target, bool real)
{
	int status;
	pid_t child;

	fflush(stdout);
	child = fork();
	if (!child)
		exit(examine(target, real, false));
	if (child < 0 || waitpid(child, &status, 0) != child || !WIFEXITED(status))
		return EXIT_FAILURE;
	return WEXITSTATUS(status);
}

int main(int argc, char **argv)
{
	const bool real = getenv("HMEM_TEST_REAL_GPU") != NULL;
	unsigned found = 0;
	unsigned failed = 0;

	if (argc == 3 && !strcmp(argv[1], "--exporter")) {
		for (size_t i = 0; i < HMEM_COUNT(targets); i++)
			if (!strcmp(argv[2], targets[i].folder))
				return examine(&targets[i], real, true);
		return EXIT_FAILURE;
	}

	for (size_t i = 0; i < HMEM_COUNT(targets); i++) {
		const int status = examine_in_child(&targets[i], real);

		found += status != EXIT_ABSENT;
		failed += status != EXIT_ABSENT && status != EXIT_SUCCESS;
	}
	if (!found)
		printf("HMEM_TEST_REAL_GPU is set, and no runtime has a real GPU\n");
	return found && !failed ? EXIT_SUCCESS : EXIT_FAILURE;
}
