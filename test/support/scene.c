/* SPDX-License-Identifier: BSD-2-Clause */
#include "scene.h"

#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	CHILD_SECONDS = 60
};

static const struct quirk {
	const char *name;
	unsigned runtimes;
	struct simgpu_switches switches;
} quirks[] = {
	{ "", WITH_ANY, { false } },
	{ "+needs-context", WITH_CUDA, { .cuda_query_needs_context = true } },
	{ "+negative-ordinal", WITH_CUDA, { .cuda_negative_host_ordinal = true } },
	{ "+id-per-reservation", WITH_CUDA, { .cuda_vmm_id_per_reservation = true } },
	{ "+id-per-pool", WITH_CUDA, { .cuda_pool_id_per_pool = true } },
	{ "+no-mapping-attributes", WITH_CUDA, { .cuda_no_mapping_attributes = true } },
	{ "+no-context-flags", WITH_CUDA, { .cuda_no_context_flags = true } },
	{ "+no-identity",
	  WITH_CUDA,
	  { .cuda_vmm_id_per_reservation = true,
	    .cuda_pool_id_per_pool = true,
	    .cuda_no_mapping_attributes = true } },
	{ "+any-access", WITH_HIP, { .hip_access_always_succeeds = true } },
	{ "+private-contexts", WITH_ZE, { .ze_private_contexts = true } },
	{ "+pools", WITH_ZE, { .ze_pools_small_allocations = true } },
	{ "+old-ids", WITH_ZE, { .ze_reuses_ids = true } },
	{ "+new-descriptors", WITH_ZE, { .ze_new_fd_per_export = true } },
};

struct variant {
	const struct rig_test *test;
	const struct quirk *quirk;
	char name[96];
};

static char recorded[256 * HMEM_KIB];
static size_t recorded_len;

int scene_main(const struct rig_test *tests, size_t count)
{
	struct fi_param *params;
	int param_count;

	/* With no tests, this only sets the environment. */
	if (rig_main(tests, 0))
		return 2;

	/* No child could use a runtime or an RDMA device that libfabric had opened here. */
	if (!rig_on_hardware() && !getenv("HMEM_TEST_HMEM_PROVIDER") && !rig_has_bed() &&
	    !fi_getparams(&params, &param_count))
		fi_freeparams(params);
	return rig_main(tests, count);
}

static void run_variant(struct rig *rig)
{
	const struct variant *variant = rig->argument;

	if (variant->quirk != &quirks[0])
		sim()->switches = variant->quirk->switches;
	rig->argument = variant->test->argument;
	variant->test->run(rig);
}

int scene_main_with_quirks(const struct rig_test *tests, size_t count)
{
	static struct variant variants[64 * HMEM_COUNT(quirks)];
	static struct rig_test table[HMEM_COUNT(variants)];
	size_t listed = 0;

	if (rig_on_hardware())
		return scene_main(tests, count);
	if (count * HMEM_COUNT(quirks) > HMEM_COUNT(variants))
		return 2;
	for (size_t i = 0; i < count * HMEM_COUNT(quirks); i++) {
		const struct rig_test *test = &tests[i / HMEM_COUNT(quirks)];
		const struct quirk *quirk = &quirks[i % HMEM_COUNT(quirks)];
		const unsigned runtimes =
			(test->runtimes ? test->runtimes : WITH_CUDA) & quirk->runtimes;
		struct variant *variant = &variants[listed];

		if (!runtimes)
			continue;
		*variant = (struct variant){ .test = test, .quirk = quirk };
		snprintf(variant->name, sizeof(variant->name), "%s%s", test->name, quirk->name);
		table[listed++] = (struct rig_test){ variant->name, run_variant, test->targets,
						     runtimes, variant };
	}
	return scene_main(table, listed);
}

int scene_main_apart(const struct rig_test *tests, size_t count)
{
	int failed = 0;

	for (size_t i = 0; i < count; i++)
		failed |= scene_main(&tests[i], 1);
	return failed;
}

struct simgpu_switches scene_quirks(void)
{
	return gpu && hmem_gpu_is_simulated(gpu) ? sim()->switches : quirks[0].switches;
}

void scene_open(struct rig *rig, const struct rig_options *options)
{
	rig_open(rig, options);
	OK(rig->a.hook->set_ze_context(
		rig->a.hook, scene_quirks().ze_private_contexts ? hmem_gpu_context(gpu) : NULL));
}

static enum rig_runtime runtime_of(const struct rig *rig)
{
	const enum rig_runtime runtime = *(const enum rig_runtime *)rig->argument;

	return runtime == WITH_CUDA ? rig_usual_runtime() : runtime;
}

void scene_load(const struct rig *rig)
{
	gpu = rig_load_gpu(runtime_of(rig));
	assert_non_null(gpu);
}

void *scene_map_runtime(const struct rig *rig)
{
	void *library = dlopen(rig_library(runtime_of(rig)), RTLD_NOW);

	assert_non_null(library);
	return library;
}

void *scene_symbol(const char *name)
{
	void *symbol = hmem_gpu_symbol(gpu, name);

	rig_skip_if(!symbol && rig_on_hardware(), "this needs a call that the runtime lacks");
	if (!symbol)
		fail_msg("the runtime has no %s", name);
	return symbol;
}

char *scene_device_on(struct rig *rig, int device, size_t len)
{
	char *buf;

	rig_skip_if(device >= hmem_gpu_count(gpu), "this needs more GPUs");
	OK(hmem_gpu_use(gpu, device));
	buf = rig_device(rig, len);
	OK(hmem_gpu_use(gpu, 0));
	return buf;
}

char *scene_map(size_t chunks)
{
	char *start = hmem_gpu_reserve(gpu, chunks * HMEM_GPU_CHUNK);

	assert_non_null(start);
	for (size_t i = 0; i < chunks; i++)
		OK(hmem_gpu_map(gpu, start + i * HMEM_GPU_CHUNK));
	return start;
}

void scene_unmap(char *start, size_t chunks)
{
	for (size_t i = 0; i < chunks; i++)
		OK(hmem_gpu_unmap(gpu, start + i * HMEM_GPU_CHUNK));
}

struct fi_hook_hmem_route scene_route(const struct node *node, const void *buf, size_t len)
{
	struct fi_hook_hmem_route route;

	OK(node->hook->query_buffer(node->hook, buf, len, &route));
	return route;
}

void scene_send(struct rig *rig, void *from, void *to, size_t len)
{
	struct fi_context2 contexts[2];

	POST(rig, fi_recv(rig->b.ep, to, len, rig_desc(rig, &rig->b, to), FI_ADDR_UNSPEC,
			  &contexts[RX]));
	POST(rig, fi_send(rig->a.ep, from, len, rig_desc(rig, &rig->a, from), rig->a.peer,
			  &contexts[TX]));
	assert_int_equal(rig_done(rig, rig->b.cq[RX], &contexts[RX]).len, len);
	rig_done(rig, rig->a.cq[TX], &contexts[TX]);
}

uint64_t scene_driver_calls(void)
{
	uint64_t calls = 0;

	for (int kind = 0; kind < SIMGPU_CALL_KINDS; kind++)
		calls += sim()->calls[kind];
	return calls;
}

int scene_open_descriptors(void)
{
	DIR *folder = opendir("/proc/self/fd");
	int count = 0;

	assert_non_null(folder);
	while (folder && readdir(folder))
		count++;
	if (folder)
		closedir(folder);
	return count;
}

static ssize_t record(void *unused, const char *text, size_t len)
{
	const size_t kept = hmem_min(len, sizeof(recorded) - 1 - recorded_len);

	memcpy(recorded + recorded_len, text, kept);
	recorded_len += kept;
	recorded[recorded_len] = '\0';
	return write(STDERR_FILENO, text, len);
}

void scene_record_stderr(void)
{
	static FILE *recorder;

	if (!recorder) {
		recorder = fopencookie(NULL, "w", (cookie_io_functions_t){ .write = record });
		assert_non_null(recorder);
		setvbuf(recorder, NULL, _IONBF, 0);
		stderr = recorder;
	}
	recorded_len = 0;
	recorded[0] = '\0';
}

unsigned scene_count_in_stderr(const char *text)
{
	unsigned count = 0;

	for (const char *at = recorded; (at = strstr(at, text)); at += strlen(text))
		count++;
	return count;
}

void scene_abort_on_failure(void)
{
	setenv("CMOCKA_TEST_ABORT", "1", 1);
}

void scene_in_child(struct rig *rig, void (*body)(struct rig *rig))
{
	const pid_t child = fork();
	int status;

	if (child == 0) {
		scene_abort_on_failure();
		alarm(CHILD_SECONDS);
		body(rig);
		exit(0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	rig_remove_shm_regions(child);
	rig_skip_like_child(status);
	assert_int_equal(status, 0);
}

size_t scene_size(size_t usual, size_t soak)
{
	const char *value = getenv("HMEM_TEST_SOAK");

	return value && !strcmp(value, "1") ? soak : usual;
}

uint64_t scene_seed(unsigned stream)
{
	const char *value = getenv("HMEM_TEST_SEED");

	return (value ? strtoull(value, NULL, 0) : 1) * 1000003 + stream;
}

size_t scene_random(uint64_t *state, size_t limit)
{
	*state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
	return (size_t)(*state >> 24) % limit;
}

void scene_offer_mappings(void)
{
	char path[PATH_MAX];

	if (rig_on_hardware())
		return;
	/* The hook asks for the library by its name, and then gets this copy. */
	snprintf(path, sizeof(path), "%s/lib/hmem-hook/sim/cuda/libgdrapi.so.2",
		 getenv("HMEM_TEST_PREFIX"));
	assert_non_null(dlopen(path, RTLD_NOW));
	sim()->switches.gdrcopy = true;
	sim()->switches.large_bar = true;
}
