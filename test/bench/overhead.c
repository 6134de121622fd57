/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The cost of one send and its completion, over a provider that does nothing. Each case runs in a
 * process of its own; the cases take turns, and each figure is from its best turn.
 */
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench.h"

enum {
	TURNS = 10,
	ROUNDS = 5,
	SENDS = 100000,
	MOST_THREADS = 2
};

enum memory {
	HEAP,
	MAPPED,
	DEVICE
};

enum row {
	BARE,
	NOOP,
	BUILTIN,
	BUILTIN_TWO,
	HOST_NO_RUNTIME,
	HOST_HEAP,
	HOST_MAPPED,
	CACHED,
	CYCLE_1000,
	CACHED_TWO,
	CYCLE_10000,
	CYCLE_100000,
	HIP_WAITING,
	HIP_NOT_WAITING,
	ROWS
};

static const struct scenario {
	const char *name;
	enum bench_hook hook;
	enum memory memory;
	bool runtime;
	int threads;
	size_t buffers;
	const char *hip_wait; /* If set, the runtime is HIP, and this is the setting's value. */
} scenarios[ROWS] = {
	[BARE] = { "no hook", NO_HOOK, MAPPED, false, 1, 1, NULL },
	[NOOP] = { "noop hook", NOOP_HOOK, MAPPED, false, 1, 1, NULL },
	[BUILTIN] = { "built-in hmem hook (B)", BUILTIN_HOOK, MAPPED, false, 1, 1, NULL },
	[BUILTIN_TWO] = { "built-in hmem hook, two threads (B2)", BUILTIN_HOOK, MAPPED, false, 2, 1,
			  NULL },
	[HOST_NO_RUNTIME] = { "host, no runtime loaded", OUR_HOOK, MAPPED, false, 1, 1, NULL },
	[HOST_HEAP] = { "host heap, CUDA loaded", OUR_HOOK, HEAP, true, 1, 1, NULL },
	[HOST_MAPPED] = { "host mapping, CUDA loaded", OUR_HOOK, MAPPED, true, 1, 1, NULL },
	[CACHED] = { "device, cached", OUR_HOOK, DEVICE, true, 1, 1, NULL },
	[CYCLE_1000] = { "device, 1,000 allocations", OUR_HOOK, DEVICE, true, 1, 1000, NULL },
	[CACHED_TWO] = { "device, two threads", OUR_HOOK, DEVICE, true, 2, 1, NULL },
	[CYCLE_10000] = { "device, 10,000 allocations", OUR_HOOK, DEVICE, true, 1, 10000, NULL },
	[CYCLE_100000] = { "device, 100,000 allocations", OUR_HOOK, DEVICE, true, 1, 100000, NULL },
	[HIP_WAITING] = { "HIP, cached, with the driver's time", OUR_HOOK, DEVICE, true, 1, 1,
			  "on" },
	[HIP_NOT_WAITING] = { "the same with HIP_WAIT=off", OUR_HOOK, DEVICE, true, 1, 1, "off" },
};

struct result {
	double total; /* ns per send and completion */
	double driver;
	double heap_per_entry;
};

struct worker {
	struct bench_port port;
	char **buffers;
	size_t count;
	struct result result;
};

static pthread_barrier_t barrier;
static int (*query)(unsigned count, int *names, void **values, unsigned long long addr);

static double time_sends(const struct worker *worker)
{
	const double start = bench_now();
	struct fi_cq_data_entry entry;
	struct fi_context2 context;

	for (size_t i = 0, next = 0; i < SENDS;
	     i++, next = next + 1 == worker->count ? 0 : next + 1) {
		MUST(!fi_send(worker->port.ep, worker->buffers[next], 8, NULL, 0, &context));
		MUST(fi_cq_read(worker->port.cq, &entry, 1) == 1 && entry.op_context == &context);
	}
	return (bench_now() - start) / SENDS;
}

/* The one query that the hook makes for each buffer, with the same attributes. */
static double time_driver(const struct worker *worker)
{
	static int names[] = { 1, 7, 11, 12, 8, 6, 2, 9 };
	uint64_t found[HMEM_COUNT(names)];
	void *values[HMEM_COUNT(names)];
	double start;

	for (size_t i = 0; i < HMEM_COUNT(names); i++)
		values[i] = &found[i];
	start = bench_now();
	for (size_t i = 0, next = 0; i < SENDS;
	     i++, next = next + 1 == worker->count ? 0 : next + 1)
		MUST(!query(HMEM_COUNT(names), names, values, (uintptr_t)worker->buffers[next]));
	return (bench_now() - start) / SENDS;
}

static int compare_times(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

/* The median round, because in its best one a thread may have had the machine to itself. */
static void *work(void *data)
{
	struct worker *worker = data;
	double totals[ROUNDS];
	double drivers[ROUNDS] = { 0 };

	for (int round = 0; round < ROUNDS; round++) {
		pthread_barrier_wait(&barrier);
		totals[round] = time_sends(worker);
		pthread_barrier_wait(&barrier);
		if (query)
			drivers[round] = time_driver(worker);
	}
	qsort(totals, ROUNDS, sizeof(double), compare_times);
	qsort(drivers, ROUNDS, sizeof(double), compare_times);
	worker->result.total = totals[ROUNDS / 2];
	worker->result.driver = drivers[ROUNDS / 2];
	return NULL;
}

static char **allocate(const struct scenario *scenario, struct hmem_gpu *gpu)
{
	char **buffers = calloc(scenario->buffers, sizeof(*buffers));

	MUST(buffers);
	for (size_t i = 0; i < scenario->buffers; i++) {
		if (scenario->memory == DEVICE)
			buffers[i] = hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, 256);
		else if (scenario->memory == HEAP)
			buffers[i] = malloc(256);
		else
			buffers[i] = mmap(NULL, 256, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		MUST(buffers[i] && buffers[i] != MAP_FAILED);
	}
	return buffers;
}

static struct hmem_gpu *open_gpu(const struct scenario *scenario)
{
	struct simgpu_state *state;

	if (!scenario->hip_wait)
		return scenario->runtime ? bench_gpu(&state) : NULL;
	setenv(HMEM_SETTING_PREFIX "HIP_WAIT", scenario->hip_wait, 1);
	return bench_runtime(HMEM_HIP, "hip7/libamdhip64.so.7", &state);
}

static struct result run(const struct scenario *scenario)
{
	static struct worker workers[MOST_THREADS];
	struct hmem_gpu *gpu = open_gpu(scenario);
	char **buffers = allocate(scenario, gpu);
	struct fid_domain *domain;
	pthread_t helper = 0;
	size_t heap;

	setenv(HMEM_SETTING_PREFIX "CACHE_MAX_COUNT", "unlimited", 1);
	domain = bench_domain(scenario->hook);
	if (gpu && scenario->memory != HEAP)
		query = hmem_gpu_symbol(gpu, "cuPointerGetAttributes");
	for (int i = 0; i < scenario->threads; i++)
		workers[i] = (struct worker){ .port = bench_port(domain),
					      .buffers = buffers,
					      .count = scenario->buffers };
	heap = mallinfo2().uordblks;
	time_sends(&workers[0]);
	workers[0].result.heap_per_entry =
		(double)(mallinfo2().uordblks - heap) / (double)scenario->buffers;

	pthread_barrier_init(&barrier, NULL, (unsigned)scenario->threads);
	if (scenario->threads > 1)
		MUST(!pthread_create(&helper, NULL, work, &workers[1]));
	work(&workers[0]);
	if (scenario->threads > 1)
		pthread_join(helper, NULL);
	if (scenario->memory == DEVICE)
		MUST(bench_stats(domain).registrations == scenario->buffers);
	return workers[0].result;
}

static void run_in_child(const struct scenario *scenario, struct result *best)
{
	const pid_t child = fork();
	int status;

	if (child == 0) {
		const struct result result = run(scenario);

		if (best->total == 0 || result.total < best->total)
			*best = result;
		_exit(0);
	}
	MUST(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static void print_target(const char *what, double figure, double most)
{
	printf("%-44s %8.3f %8.3f  %s\n", what, figure, most, figure <= most ? "met" : "MISSED");
}

static void print_targets(const double *own)
{
	printf("\n%-44s %8s %8s\n", "ratio", "measured", "target");
	print_target("host, no runtime / B", own[HOST_NO_RUNTIME] / own[BUILTIN], 1.0 / 12);
	print_target("host heap / B", own[HOST_HEAP] / own[BUILTIN], 1.0 / 12);
	print_target("host mapping / B", own[HOST_MAPPED] / own[BUILTIN], 1.0 / 6);
	print_target("device, cached / B", own[CACHED] / own[BUILTIN], 0.5);
	print_target("device, 1,000 allocations / B", own[CYCLE_1000] / own[BUILTIN], 0.6);
	print_target("device, two threads / B2", own[CACHED_TWO] / own[BUILTIN_TWO], 0.1);
	print_target("device, two threads / one thread", own[CACHED_TWO] / own[CACHED], 1.2);
	printf("%-44s %8.3f\n", "100,000 allocations / 10,000",
	       own[CYCLE_100000] / own[CYCLE_10000]);
}

int main(void)
{
	struct result *results = mmap(NULL, ROWS * sizeof(*results), PROT_READ | PROT_WRITE,
				      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	double own[ROWS];

	MUST(results != MAP_FAILED);
	for (int i = 0; i < TURNS * ROWS; i++)
		run_in_child(&scenarios[i % ROWS], &results[i % ROWS]);
	printf("%-44s %8s %8s %8s\n", "ns per send and completion", "total", "driver", "hook");
	for (enum row row = BARE; row < ROWS; row++) {
		own[row] = results[row].total - results[row].driver - results[BARE].total;
		printf("%-44s %8.1f %8.1f %8.1f\n", scenarios[row].name, results[row].total,
		       results[row].driver, own[row]);
	}
	print_targets(own);
	printf("\nheap per cached allocation, with the provider's %d-byte MR: %.0f bytes\n",
	       2 * HMEM_CACHE_LINE, results[CYCLE_100000].heap_per_entry);
	puts("The driver is the simulator.");
	return 0;
}
