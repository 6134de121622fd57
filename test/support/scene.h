/* SPDX-License-Identifier: BSD-2-Clause */
/* What the GPU and robustness tests share, on top of the rig. */
#ifndef HMEM_TEST_SUPPORT_SCENE_H
#define HMEM_TEST_SUPPORT_SCENE_H

#include "rig.h"

/* rig_main(), but libfabric loads its providers once and not in each child, as that is slow. */
int scene_main(const struct rig_test *tests, size_t count);

/* Runs each test on the usual driver, and on a simulator as "name+quirk" with each switch. */
int scene_main_with_quirks(const struct rig_test *tests, size_t count);

/* Gives each entry its own process, for tests that leave a runtime changed for good. */
int scene_main_apart(const struct rig_test *tests, size_t count);

/* rig_open(), which also lends the Level Zero context where the driver needs that. */
void scene_open(struct rig *rig, const struct rig_options *options);

/* All off on a real GPU. */
struct simgpu_switches scene_quirks(void);

/* Gives a simulated GPU GDRCopy or a large BAR, for this test. A real one has what it has. */
void scene_offer_mappings(void);

/* An entry for a test that loads `runtime` itself, with scene_load(). */
#define SCENE_LOADING(function, target, runtime) \
	{ \
		.name = #function "+" #runtime, .run = (function), .targets = (target), \
		.runtimes = WITH_NO_GPU, .argument = &(const enum rig_runtime) \
		{ \
			WITH_##runtime \
		} \
	}
#define SCENE_LOADING_EACH(function, target) \
	SCENE_LOADING(function, target, CUDA), SCENE_LOADING(function, target, HIP5), \
		SCENE_LOADING(function, target, HIP6), SCENE_LOADING(function, target, HIP7), \
		SCENE_LOADING(function, target, ZE)

/* Loads and initialises the entry's runtime, and sets `gpu`. CUDA stands for any real GPU. */
void scene_load(const struct rig *rig);

/* Only maps it, as a program that is linked with it does. */
void *scene_map_runtime(const struct rig *rig);

/* A function of the loaded runtime. */
void *scene_symbol(const char *name);

/* Leaves this thread on device 0. */
char *scene_device_on(struct rig *rig, int device, size_t len);

/* Consecutive mappings of HMEM_GPU_CHUNK bytes, which the test must unmap. */
char *scene_map(size_t chunks);
void scene_unmap(char *start, size_t chunks);

struct fi_hook_hmem_route scene_route(const struct node *node, const void *buf, size_t len);

/* Sends what is in `from`, from node a to node b, and waits for both entries. */
void scene_send(struct rig *rig, void *from, void *to, size_t len);

uint64_t scene_driver_calls(void);
int scene_open_descriptors(void);

/* From now on, keeps a copy of what the process prints on stderr. Each call starts afresh. */
void scene_record_stderr(void);
unsigned scene_count_in_stderr(const char *text);

/* Runs `body` in a child, which then calls exit(0). Fails the test unless that is its status. */
void scene_in_child(struct rig *rig, void (*body)(struct rig *rig));

/* cmocka cannot fail a test from another thread or process, so this makes a failure abort. */
void scene_abort_on_failure(void);

/* HMEM_TEST_SOAK=1 chooses the long form. */
size_t scene_size(size_t usual, size_t soak);

/* A generator's first state, from HMEM_TEST_SEED, and its next number below `limit`. */
uint64_t scene_seed(unsigned stream);
size_t scene_random(uint64_t *state, size_t limit);

#endif
