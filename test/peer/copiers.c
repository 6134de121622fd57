/* SPDX-License-Identifier: BSD-2-Clause */
/* The same-node copy engines between two real processes: the scene, and a run for each runtime. */
#include "copiers.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	EXIT_ABSENT = 77
};

static const struct target {
	const char *folder;
	const char *library;
	enum hmem_runtime_id runtime;
} targets[] = {
	{ "cuda", "libcuda.so.1", HMEM_CUDA },	  { "hip5", "libamdhip64.so.5", HMEM_HIP },
	{ "hip6", "libamdhip64.so.6", HMEM_HIP }, { "hip7", "libamdhip64.so.7", HMEM_HIP },
	{ "ze", "libze_loader.so.1", HMEM_ZE },
};

struct scene scene;
struct hmem_gpu *gpu;
struct simgpu_state *simulator;

/* One for each test, forked before we start a runtime, as it would not work in a later child. */
static struct {
	pid_t pid;
	int line;
} spare_owners[40];
static size_t spare_count;

static const char *simulator_path(const char *folder, const char *library)
{
	static char path[PATH_MAX];
	const char *prefix = getenv("HMEM_TEST_PREFIX");

	snprintf(path, sizeof(path), "%s/lib/hmem-hook/sim/%s/%s", prefix ? prefix : "out", folder,
		 library);
	return path;
}

/* The engine then finds it by its name. */
bool load_xpmem(void)
{
	return dlopen(simulator_path("xpmem", "libxpmem.so.0"), RTLD_NOW) != NULL;
}

static bool on_hardware(void)
{
	return getenv("HMEM_TEST_REAL_GPU") != NULL;
}

static const char *library_of(const struct target *target)
{
	return on_hardware() ? target->library : simulator_path(target->folder, target->library);
}

bool load_gpu(const char *folder)
{
	struct simgpu_state *(*state)(void);

	for (size_t i = 0; i < HMEM_COUNT(targets); i++)
		if (!strcmp(targets[i].folder, folder))
			gpu = hmem_gpu_open(targets[i].runtime, library_of(&targets[i]));
	if (!gpu || hmem_gpu_is_simulated(gpu) == on_hardware() || hmem_gpu_use(gpu, 0))
		return false;
	*(void **)&state = hmem_gpu_symbol(gpu, "simgpu_state");
	simulator = state ? state() : NULL;
	hmem_device_init();
	return true;
}

struct simgpu_state *sim(void)
{
	skip_unless(simulator, "this needs the simulator's controls");
	return simulator;
}

static unsigned count_descriptors(void)
{
	DIR *folder = opendir("/proc/self/fd");
	unsigned count = 0;

	if (!folder)
		return 0;
	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

static char pattern_at(size_t offset, unsigned seed)
{
	return (char)(offset % 251 + offset / 4096 + seed);
}

void fill_pattern(char *bytes, size_t offset, size_t len, unsigned seed)
{
	for (size_t i = 0; i < len; i++)
		bytes[i] = pattern_at(offset + i, seed);
}

void assert_pattern(const char *bytes, size_t offset, size_t len, unsigned seed)
{
	size_t matching = 0;

	while (matching < len && bytes[matching] == pattern_at(offset + matching, seed))
		matching++;
	assert_int_equal(matching, len);
}

static bool fork_spare_owner(const char *folder)
{
	int ends[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends))
		return false;
	pid = fork();
	if (!pid) {
		close(ends[0]);
		while (spare_count)
			close(spare_owners[--spare_count].line);
		exit(serve_as_owner(ends[1], folder));
	}
	close(ends[1]);
	spare_owners[spare_count].pid = pid;
	spare_owners[spare_count].line = ends[0];
	spare_count += pid > 0;
	return pid > 0;
}

static void dismiss_spare_owners(void)
{
	while (spare_count) {
		kill(spare_owners[--spare_count].pid, SIGKILL);
		waitpid(spare_owners[spare_count].pid, NULL, 0);
	}
}

static void start_owner(void)
{
	assert_int_not_equal(spare_count, 0);
	scene.owner = spare_owners[--spare_count].pid;
	scene.line = spare_owners[spare_count].line;
	assert_int_equal(send(scene.line, "", 1, MSG_NOSIGNAL), 1);
	assert_int_equal(read(scene.line, &scene.greeting, sizeof(scene.greeting)),
			 sizeof(scene.greeting));
}

struct hmem_far_memory command(struct order order)
{
	struct hmem_far_memory far;

	assert_int_equal(send(scene.line, &order, sizeof(order), MSG_NOSIGNAL), sizeof(order));
	assert_int_equal(read(scene.line, &far, sizeof(far)), sizeof(far));
	return far;
}

void kill_owner(void)
{
	siginfo_t info;

	assert_int_equal(kill(scene.owner, SIGKILL), 0);
	assert_int_equal(waitid(P_PID, (id_t)scene.owner, &info, WEXITED | WNOWAIT), 0);
}

void reap_owner(void)
{
	int status = 0;

	assert_int_equal(waitpid(scene.owner, &status, 0), scene.owner);
	scene.owner = 0;
	assert_true(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
}

static void part(void)
{
	hmem_neighbour_forget(scene.neighbour);
	if (scene.copiers)
		hmem_copiers_close(scene.copiers);
	scene.neighbour = NULL;
	scene.copiers = NULL;
}

struct hmem_neighbour *meet_as(const struct greeting *greeting)
{
	const struct hmem_proof proof = { greeting->proof_addr, greeting->proof,
					  sizeof(greeting->proof) };

	return hmem_neighbour_meet(scene.copiers, &greeting->identity, &proof);
}

void meet(unsigned allowed)
{
	part();
	if (!hmem_copiers_open(allowed, &scene.copiers))
		scene.neighbour = meet_as(&scene.greeting);
}

int open_scene(void **state)
{
	scene = (struct scene){ .descriptors_before = count_descriptors() };
	start_owner();
	if (simulator) {
		sim()->switches = (struct simgpu_switches){ 0 };
		for (int kind = 0; kind < SIMGPU_CALL_KINDS; kind++)
			sim()->calls[kind] = 0;
		sim()->faults = sim()->copied_bytes = 0;
		sim()->fail_kinds = 0;
	}
	if (gpu) {
		assert_int_equal(hmem_gpu_use(gpu, 0), 0);
		meet(HMEM_LOCAL_COPIERS);
	}
	return 0;
}

int close_scene(void **state)
{
	unsigned left_open;

	part();
	left_open = count_descriptors();
	close(scene.line);
	if (scene.owner)
		reap_owner();
	/* A real driver opens descriptors of its own as it goes. */
	if (!gpu || simulator)
		assert_int_equal(left_open, scene.descriptors_before);
	assert_counted(ipc_mappings, 0);
	assert_counted(faults, 0);
	return 0;
}

struct filtered_work {
	const long *calls;
	int error;
	void (*work)(void *arg);
	void *arg;
};

static bool forbid(long call, int error)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (unsigned)call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (unsigned)error),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog filter = { HMEM_COUNT(rules), rules };

	return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	       !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

static void *run_filtered(void *data)
{
	const struct filtered_work *job = data;

	for (const long *call = job->calls; *call >= 0; call++)
		if (!forbid(*call, job->error))
			return NULL;
	job->work(job->arg);
	return data;
}

void with_forbidden(const long *calls, int error, void (*work)(void *arg), void *arg)
{
	struct filtered_work job = { calls, error, work, arg };
	pthread_t thread;
	void *ran;

	assert_int_equal(pthread_create(&thread, NULL, run_filtered, &job), 0);
	assert_int_equal(pthread_join(thread, &ran), 0);
	skip_unless(ran, "this kernel takes no seccomp filter");
}

void skip_unless(bool applies, const char *reason)
{
	if (applies)
		return;
	print_message("Skipped: %s\n", reason);
	skip();
}

static int load_and_test(const char *folder)
{
	if (folder && !load_gpu(folder))
		return on_hardware() ? EXIT_ABSENT : EXIT_FAILURE;
	printf("%s\n", folder ? folder : "host");
	if (!folder)
		return run_host_tests() != 0;
	return run_device_tests(folder) + run_cache_tests(folder) != 0;
}

static int run_on(const char *folder)
{
	int status = EXIT_SUCCESS;

	while (!status && spare_count < HMEM_COUNT(spare_owners))
		status = !fork_spare_owner(folder);
	if (!status)
		status = load_and_test(folder);
	dismiss_spare_owners();
	return status;
}

/* Each run has a process, and so a runtime, to itself. */
static int run_in_child(const char *folder)
{
	int status;
	pid_t child;

	fflush(stdout);
	child = fork();
	if (!child)
		exit(run_on(folder));
	if (child < 0 || waitpid(child, &status, 0) != child)
		return EXIT_FAILURE;
	if (WIFEXITED(status))
		return WEXITSTATUS(status);
	printf("the run ended with: %s\n", strsignal(WTERMSIG(status)));
	return EXIT_FAILURE;
}

int main(void)
{
	unsigned failed = run_in_child(NULL) != EXIT_SUCCESS;
	unsigned found = 0;

	for (size_t i = 0; i < HMEM_COUNT(targets); i++) {
		const int status = run_in_child(targets[i].folder);

		found += status != EXIT_ABSENT;
		failed += status != EXIT_ABSENT && status != EXIT_SUCCESS;
	}
	if (!found)
		printf("HMEM_TEST_REAL_GPU is set, and no runtime has a real GPU\n");
	return found && !failed ? EXIT_SUCCESS : EXIT_FAILURE;
}
