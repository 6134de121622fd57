/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Usage: cases [--threads] [GLOB | -GLOB]...
 *
 * The last glob that matches a case's name says whether it runs. HMEM_TEST_SKIPS has a line
 * "GLOB REASON" for each case that this MPI fails by itself. HMEM_TEST_CONTROL=1 uses no GPU.
 * HMEM_TEST_AFTER names the case after which to begin. A case that takes more seconds than
 * HMEM_TEST_TIMEOUT is taken to hang.
 */
#include <fnmatch.h>
#include <stdarg.h>
#include <unistd.h>

#include "cases.h"

enum {
	NAME_SIZE = 128
};

int rank, next, previous;
struct hmem_gpu *gpu;
struct simgpu_state *simulator;

static char **globs;
static const char *awaited; /* no case runs until this one has gone by */
static char current[NAME_SIZE];
static enum placement placement;
static atomic_bool failed;
static bool no_change_expected;
static int failed_cases;

long setting(const char *variable, long otherwise)
{
	const char *text = getenv(variable);

	return text && *text ? strtol(text, NULL, 0) : otherwise;
}

int error_class(int error)
{
	int class;

	MPI_Error_class(error, &class);
	return class;
}

void handle_errors(MPI_Errhandler handler)
{
	MPI_Comm_set_errhandler(WORLD, handler);
	MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
}

void fail(const char *format, ...)
{
	static const char *const names[] = { "host", "device", "even mix", "odd mix" };
	char text[256];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	fprintf(stderr, "%s, rank %d, %s: %s\n", current, rank, names[placement], text);
	failed = true;
}

void expect_no_change(void)
{
	no_change_expected = true;
}

static bool is_chosen(const char *name)
{
	bool chosen = !globs[0] || globs[0][0] == '-';

	if (awaited && *awaited) {
		awaited = strcmp(awaited, name) ? awaited : NULL;
		return false;
	}
	for (char **glob = globs; *glob; glob++)
		if (!fnmatch(*glob + (**glob == '-'), name, FNM_EXTMATCH))
			chosen = **glob != '-';
	return chosen;
}

void skip(const char *name, const char *reason)
{
	if (is_chosen(name) && rank == 0)
		printf("%s skipped: %.*s\n", name, (int)strcspn(reason, "\n"), reason);
}

static const char *reason_to_skip(const char *name)
{
	const char *line = getenv("HMEM_TEST_SKIPS");
	char glob[NAME_SIZE];
	int len;

	while (line && sscanf(line, "%127s %n", glob, &len) == 1) {
		if (!fnmatch(glob, name, FNM_EXTMATCH))
			return line + len;
		line = strchr(line + len, '\n');
	}
	return NULL;
}

/* The name comes out first, so that it is the last thing said by a job that crashes or hangs. */
static bool begin_case(const char *format, va_list arguments)
{
	const char *reason;

	vsnprintf(current, sizeof(current), format, arguments);
	if (!is_chosen(current))
		return false;
	if ((reason = reason_to_skip(current))) {
		skip(current, reason);
		return false;
	}
	if (rank == 0)
		printf("running %s\n", current);
	fflush(stdout);
	alarm(setting("HMEM_TEST_TIMEOUT", 60));
	failed = no_change_expected = false;
	return true;
}

static struct outcome run_once(void (*run)(void), enum placement where)
{
	const uint64_t faults = simulator ? simulator->faults : 0;

	placement = where;
	begin_run(where);
	run();
	if (simulator && simulator->faults != faults)
		fail("the GPU's driver was misused");
	return end_run();
}

/* The runner compares the digest with that of a control run, in which MPI is on its own. */
static void end_case(struct outcome reference, bool compared)
{
	uint64_t sums[] = { failed, reference.changed, reference.digest };

	forget_reference();
	MPI_Allreduce(MPI_IN_PLACE, sums, 3, MPI_UINT64_T, MPI_SUM, WORLD);
	if (compared && !sums[1] != no_change_expected) {
		fail(sums[1] ? "a buffer changed" : "no buffer changed");
		sums[0]++;
	}
	failed_cases += sums[0] != 0;
	if (rank != 0)
		return;
	if (sums[0])
		printf("%s FAILED\n", current);
	else if (compared)
		printf("%s verified %016llx\n", current, (unsigned long long)sums[2]);
	else
		printf("%s verified\n", current);
}

void compare(void (*run)(void), const char *name, ...)
{
	struct outcome reference;
	va_list arguments;
	bool begun;

	va_start(arguments, name);
	begun = begin_case(name, arguments);
	va_end(arguments);
	if (!begun)
		return;
	reference = run_once(run, ON_HOST);
	for (enum placement where = ON_DEVICE; gpu && where < PLACEMENTS; where++)
		run_once(run, where);
	end_case(reference, true);
}

void check(void (*run)(void), const char *name, ...)
{
	va_list arguments;
	bool begun;

	va_start(arguments, name);
	begun = gpu && begin_case(name, arguments);
	va_end(arguments);
	if (begun)
		end_case(run_once(run, ON_DEVICE), false);
}

/* Each rank takes a GPU of its own, so that a layer which assumes the first is caught. */
static void open_gpu(void)
{
	struct simgpu_state *(*state)(void);

	gpu = hmem_gpu_open_any();
	require(gpu && !hmem_gpu_use(gpu, rank % hmem_gpu_count(gpu)), hmem_gpu_error(), __func__);
	state = hmem_gpu_symbol(gpu, "simgpu_state");
	REQUIRE(state != NULL);
	simulator = state();
}

static void join_ranks(bool threads)
{
	int level;
	int ranks;

	MPI_Init_thread(NULL, NULL, threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
	MPI_Comm_rank(WORLD, &rank);
	MPI_Comm_size(WORLD, &ranks);
	REQUIRE(ranks == RANKS && (!threads || level == MPI_THREAD_MULTIPLE));
	next = (rank + 1) % RANKS;
	previous = (rank + RANKS - 1) % RANKS;
}

int main(int argc, char **argv)
{
	const bool threads = argc > 1 && !strcmp(argv[1], "--threads");

	globs = argv + 1 + threads;
	awaited = getenv("HMEM_TEST_AFTER");
	join_ranks(threads);
	if (!setting("HMEM_TEST_CONTROL", 0))
		open_gpu();
	make_shapes();
	query_cases();
	column_cases();
	point_to_point_cases();
	request_cases();
	collective_cases();
	local_cases();
	datatype_cases();
	random_cases();
	window_cases();
	file_cases();
	refusal_cases();
	if (threads)
		thread_cases();
	if (rank == 0)
		puts("finished");
	fflush(stdout);
	MPI_Finalize();
	return failed_cases != 0;
}
