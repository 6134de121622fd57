/* SPDX-License-Identifier: BSD-2-Clause */
/* Which GPU runtimes a run has, simulated or real, and where their libraries are. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig_internal.h"

/* In the order of enum rig_runtime. Each name is also that of the simulator's folder. */
static const struct rig_runtime_facts runtimes[] = {
	{ "cuda", HMEM_CUDA, "libcuda.so.1" },	  { "hip5", HMEM_HIP, "libamdhip64.so.5" },
	{ "hip6", HMEM_HIP, "libamdhip64.so.6" }, { "hip7", HMEM_HIP, "libamdhip64.so.7" },
	{ "ze", HMEM_ZE, "libze_loader.so.1" },	  { "no-gpu", HMEM_RUNTIME_COUNT, NULL },
};

bool rig_on_hardware(void)
{
	return getenv("HMEM_TEST_REAL_GPU") != NULL;
}

void rig_need_simulator(void)
{
	rig_skip_if(rig_on_hardware() && !getenv("HMEM_TEST_SIMULATED_DRIVER"),
		    "this needs the simulator's controls");
}

/* The runtime that HMEM_TEST_GPU names, or 0. */
static enum rig_runtime chosen_runtime(void)
{
	const char *name = getenv("HMEM_TEST_GPU");

	for (size_t i = 0; name && runtimes[i].library; i++)
		if (!strcmp(name, runtimes[i].name))
			return 1 << i;
	return 0;
}

const struct rig_runtime_facts *rig_runtime_facts(enum rig_runtime runtime)
{
	if (runtime == WITH_CUDA && !rig_on_hardware() && chosen_runtime())
		runtime = chosen_runtime();
	return &runtimes[__builtin_ctz(runtime)];
}

/* A child asks, as a runtime that has started does not survive the forks that follow. */
static bool has_real_gpu(enum rig_runtime runtime)
{
	const struct rig_runtime_facts *facts = rig_runtime_facts(runtime);
	const pid_t child = fork();
	int status;

	if (child == 0) {
		const struct hmem_gpu *found = hmem_gpu_open(facts->id, facts->library);

		_exit(!found || hmem_gpu_is_simulated(found));
	}
	return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

enum rig_runtime rig_usual_runtime(void)
{
	static enum rig_runtime real;

	if (!rig_on_hardware())
		return WITH_CUDA;
	for (enum rig_runtime runtime = WITH_CUDA; !real && runtime & WITH_ANY; runtime <<= 1)
		if ((!chosen_runtime() || runtime == chosen_runtime()) && has_real_gpu(runtime))
			real = runtime;
	return real;
}

const char *rig_library(enum rig_runtime runtime)
{
	const struct rig_runtime_facts *facts = rig_runtime_facts(runtime);
	static char path[PATH_MAX];

	if (rig_on_hardware()) {
		rig_skip_if(runtime != rig_usual_runtime(), "this needs another GPU runtime");
		return facts->library;
	}
	snprintf(path, sizeof(path), "%s/lib/hmem-hook/sim/%s/%s", getenv("HMEM_TEST_PREFIX"),
		 facts->name, facts->library);
	return path;
}

struct hmem_gpu *rig_load_gpu(enum rig_runtime runtime)
{
	return hmem_gpu_open(rig_runtime_facts(runtime)->id, rig_library(runtime));
}
