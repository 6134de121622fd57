/* SPDX-License-Identifier: BSD-2-Clause */
/* Running a table of tests on every target and runtime. */
#include <dlfcn.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig_internal.h"

enum {
	SECONDS_PER_TEST = 900,
	SECONDS_ON_A_BED = 180, /* where a crash in a provider tends to leave its lock held */
	COOPERATIONS = OVER_THE_WIRE + 1
};

static const char *const settings[] = { "MODE",		  "RUNTIMES",	     "CACHE_MAX_COUNT",
					"CACHE_MAX_SIZE", "BOUNCE_MAX_SIZE", "STATS",
					"PEER",		  "PEER_ENGINES",    "INITIATOR_ONLY",
					"HIP_WAIT",	  "PEER_IPC_CACHE",  "CPU_COPY",
					"PEER_THRESHOLD" };

struct instance {
	struct rig rig;
	const struct rig_test *test;
	char name[128];
};

struct hmem_gpu *gpu;
enum rig_runtime rig_runtime;
struct simnic_state *nic;
pid_t rig_process;

static const char *built(const char *folder, const char *name)
{
	static char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/lib/%s/%s", getenv("HMEM_TEST_PREFIX"), folder, name);
	return path;
}

static struct simgpu_state *find_sim(void)
{
	void *library = dlopen(SIMGPU_LIBRARY, RTLD_NOW | RTLD_NOLOAD);
	struct simgpu_state *(*state)(void) = library ? dlsym(library, "simgpu_state") : NULL;

	return state ? state() : NULL;
}

struct simgpu_state *sim(void)
{
	static struct simgpu_state *state;

	if (!state) {
		rig_need_simulator();
		state = find_sim();
	}
	if (!state)
		skip();
	return state;
}

void rig_set(const char *name, const char *value)
{
	char variable[128];

	snprintf(variable, sizeof(variable), HMEM_SETTING_PREFIX "%s", name);
	OK(value ? setenv(variable, value, 1) : unsetenv(variable));
}

/* Writes only atomics, as the hook's threads may still be running. */
static void stop_interfering(void)
{
	struct simgpu_state *state = find_sim();
	nic->fail_countdown = 0;
	nic->fail_kinds = 0;
	nic->fail_error = 0;
	nic->fail_always = false;
	nic->observer = NULL;
	if (!state)
		return;
	state->fail_countdown = 0;
	state->fail_kinds = 0;
	state->fail_always = false;
	state->default_stream_blocked = false;
	state->capturing = false;
	state->observer = NULL;
}

static int set_up(void **state)
{
	struct rig *rig = *state;

	alarm(rig->target & ON_BEDS && !getenv("HMEM_TEST_LENGTH") ? SECONDS_ON_A_BED :
								     SECONDS_PER_TEST);
	for (size_t i = 0; i < HMEM_COUNT(settings); i++)
		rig_set(settings[i], NULL);
	rig_set("PEER", rig->peers ? "1" : NULL);
	rig_set("PEER_ENGINES", rig->peers == OVER_THE_WIRE ? "none" : NULL);
	rig_set("PEER_THRESHOLD", rig->peers == OVER_THE_WIRE ? "256K" : NULL);
	stop_interfering();
	nic->switches = (struct simnic_switches){ 0 };
	nic->violations = 0;
	nic->open_mrs = 0;
	nic->switches.no_hmem = rig->target & (ON_NIC_STAGED | ON_STRICT_STAGED | ON_BOUND_STAGED);
	if (rig->target & (ON_STRICT_DIRECT | ON_STRICT_STAGED)) {
		nic->switches.mr_mode =
			FI_MR_LOCAL | FI_MR_ENDPOINT | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR;
		nic->switches.mode = FI_CONTEXT2 | FI_ASYNC_IOV;
	}
	if (rig->target == ON_BOUND_STAGED)
		nic->switches.mr_mode = FI_MR_ENDPOINT;
	if (rig->peers && rig->target & ON_RDMA)
		nic->switches.mr_key_size = sizeof(uint32_t);
	if (rig->peers && rig->target == ON_STRICT_STAGED)
		nic->switches.cq_data_size = sizeof(uint32_t);
	if (rig->target == ON_TCP && fi_version() < FI_VERSION(1, 18))
		rig->provider = "net";
	rig->direct = rig->target & ON_DIRECT ||
		      (rig_provider_goes_direct(rig->provider) && gpu &&
		       hmem_gpu_runtime(gpu) == rig_runtime_facts(rig_usual_runtime())->id);
	return 0;
}

static void run_instance(void **state)
{
	struct instance *instance = *state;

	instance->test->run(&instance->rig);
}

static int tear_down(void **state)
{
	struct simgpu_state *simulator = find_sim();
	struct rig *rig = *state;

	stop_interfering();
	rig_close(rig);
	if (simulator)
		simulator->model = (struct simgpu_model){ 0 };
	rig_free_buffers(rig);
	assert_int_equal(nic->violations, 0);
	assert_int_equal(nic->open_mrs, 0);
	if (simulator) {
		simulator->switches = (struct simgpu_switches){ 0 };
		assert_int_equal(atomic_exchange(&simulator->faults, 0), 0);
		assert_int_equal(atomic_exchange(&simulator->pinned_host_bytes, 0), 0);
	}
	return 0;
}

static bool runs_on(const struct rig_test *test, enum rig_target target, enum rig_cooperation peers)
{
	if (!(test->targets & target) ||
	    !((test->runtimes ? test->runtimes : rig_usual_runtime()) & rig_runtime))
		return false;
	if (peers == ALONE)
		return !(test->targets & NOT_ALONE) && target != ON_BOUND_STAGED;
	if (target & ON_BEDS && getenv("HMEM_TEST_HMEM_PROVIDER"))
		return false;
	return target & AS_PEERS &&
	       (test->targets & NOT_ALONE << peers || getenv("HMEM_TEST_PEERS"));
}

static size_t list_instances(const struct rig_test *tests, size_t count, struct instance *instances,
			     struct CMUnitTest *units)
{
	static const char *const prefixes[COOPERATIONS] = { "", "peer-", "wire-" };
	const char *filter = getenv("HMEM_TEST_FILTER");
	size_t listed = 0;

	for (const struct rig_test *test = tests; test < tests + count; test++) {
		for (size_t i = 0; i < COOPERATIONS * rig_target_count; i++) {
			const enum rig_cooperation peers = i / rig_target_count;
			const struct rig_description *target = &rig_targets[i % rig_target_count];
			struct instance *instance = &instances[listed];

			if (!rig_target_is_chosen(target) || !runs_on(test, target->target, peers))
				continue;
			snprintf(instance->name, sizeof(instance->name), "%s/%s%s/%s", test->name,
				 prefixes[peers], target->name,
				 rig_runtime_facts(rig_runtime)->name);
			if (filter && fnmatch(filter, instance->name, 0))
				continue;
			instance->test = test;
			instance->rig = (struct rig){ .target = target->target,
						      .description = target,
						      .provider = target->provider,
						      .peers = peers,
						      .argument = test->argument };
			units[listed++] = (struct CMUnitTest){ instance->name, run_instance, set_up,
							       tear_down, instance };
		}
	}
	return listed;
}

static bool load_simulators(void)
{
	void *library = dlopen(built("hmem-hook/sim/nic", SIMNIC_LIBRARY), RTLD_NOW);
	struct simnic_state *(*state)(void) = library ? dlsym(library, "simnic_state") : NULL;

	if (!state) {
		fprintf(stderr, "%s\n", dlerror());
		return false;
	}
	nic = state();
	if (rig_runtime == WITH_NO_GPU)
		return true;
	gpu = rig_load_gpu(rig_runtime);
	if (gpu && !hmem_gpu_use(gpu, 0) && hmem_gpu_is_simulated(gpu) != rig_on_hardware())
		return true;
	fprintf(stderr, "no %s GPU: %s\n", rig_on_hardware() ? "real" : "simulated",
		hmem_gpu_error());
	return false;
}

static int run_group(const struct rig_test *tests, size_t count)
{
	const size_t most = count * COOPERATIONS * rig_target_count;
	struct instance *instances = calloc(most, sizeof(*instances));
	struct CMUnitTest *units = calloc(most, sizeof(*units));
	const size_t listed =
		instances && units ? list_instances(tests, count, instances, units) : 0;
	int failed = !instances || !units || (listed && !load_simulators());

	rig_process = getpid();
	if (listed && !failed)
		failed = _cmocka_run_group_tests(rig_runtime_facts(rig_runtime)->name, units,
						 listed, NULL, NULL);
	free(instances);
	free(units);
	return failed != 0;
}

static void set_environment(void)
{
	const char *plugin = getenv("HMEM_TEST_PLUGIN_FOLDER");
	const char *further = getenv("HMEM_TEST_PROVIDER_PATH");
	char path[3 * PATH_MAX];

	snprintf(path, sizeof(path), "%s:", plugin ? plugin : built("libfabric", ""));
	snprintf(path + strlen(path), PATH_MAX, "%s", built("hmem-hook/sim/nic", ""));
	if (further)
		snprintf(path + strlen(path), PATH_MAX, ":%s", further);
	setenv("FI_PROVIDER_PATH", path, 1);
	setenv("FI_HOOK", "hmem", 0);
	for (const char *const *name =
		     (const char *const[]){ "FI_TCP_IFACE", "FI_SOCKETS_IFACE", "FI_UDP_IFACE",
					    "FI_NET_IFACE", NULL };
	     *name; name++)
		setenv(*name, "lo", 1);

	/* Each of sockets' progress threads would otherwise spin for 10 ms after every message. */
	setenv("FI_SOCKETS_PE_WAITTIME", "0", 1);
	/* rxm's default pools take longer to set up than most tests take to run. */
	setenv("FI_OFI_RXM_MSG_RX_SIZE", "128", 0);
}

int rig_main(const struct rig_test *tests, size_t count)
{
	int failed = 0;

	if (!getenv("HMEM_TEST_PREFIX")) {
		fputs("set HMEM_TEST_PREFIX to the build's out/ folder\n", stderr);
		return 2;
	}
	if (!rig_chosen_targets_exist())
		return 2;
	if (!rig_usual_runtime()) {
		fputs("HMEM_TEST_REAL_GPU is set, and no runtime has a real GPU\n", stderr);
		return 1;
	}
	set_environment();
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (rig_runtime = WITH_CUDA; rig_runtime <= WITH_NO_GPU; rig_runtime <<= 1) {
		pid_t child;
		int status;

		if (rig_on_hardware() && !(rig_runtime & (rig_usual_runtime() | WITH_NO_GPU)))
			continue;
		child = fork();
		if (child == 0)
			exit(run_group(tests, count));
		if (child < 0 || waitpid(child, &status, 0) != child)
			return 2;
		rig_remove_shm_regions(child);
		if (WIFSIGNALED(status))
			printf("[  FAILED  ] killed by signal %d\n", WTERMSIG(status));
		failed |= status != 0;
	}
	return failed;
}
