/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files of the copy engines' test share. This process reads, and an owner is read. */
#ifndef HMEM_TEST_PEER_COPIERS_H
#define HMEM_TEST_PEER_COPIERS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include <cmocka.h>
#include <rdma/fi_ext_hook_hmem.h>

#include "hmem/client.h"
#include "hmem/simgpu.h"
#include "peer/copy/copier.h"

#define IPC (1U << FI_HOOK_HMEM_IPC)
#define XPMEM (1U << FI_HOOK_HMEM_XPMEM)
#define CMA (1U << FI_HOOK_HMEM_CMA)
#define REFUSED (-FI_EOPNOTSUPP)

/* Too large for any driver to cut from a pool. */
#define LARGE (3 * HMEM_MIB)

/* The owner fills no more than this much of a buffer, at its end. */
#define MOST_FILLED (40 * HMEM_MIB)

#define SCENE_TEST(name) cmocka_unit_test_setup_teardown(name, open_scene, close_scene)

enum verb {
	MAP_HOST,
	ALLOCATE,
	REFILL,
	RELEASE,
	SPOIL_PROOF,
	CLOSE_COPIERS,
	SET_SWITCHES
};

struct order {
	enum verb verb;
	struct hmem_far_memory far; /* the buffer, if it exists */
	size_t len;
	unsigned seed;
	struct simgpu_switches switches;
};

struct greeting {
	struct hmem_identity identity;
	uintptr_t proof_addr;
	uint64_t proof[2];
};

/* One test's state. Its teardown checks that nothing is left open. */
extern struct scene {
	pid_t owner; /* 0 once it has been reaped */
	int line;
	struct greeting greeting;
	struct hmem_copiers *copiers;
	struct hmem_neighbour *neighbour;
	unsigned descriptors_before;
} scene;

/* NULL in the tests of host memory. */
extern struct hmem_gpu *gpu;

/* NULL there too, and with HMEM_TEST_REAL_GPU=1. */
extern struct simgpu_state *simulator;

/* Skips the test on a real GPU. */
struct simgpu_state *sim(void);

/* Checks one of the simulator's counters, in a test that has a point on a real GPU too. */
#define assert_counted(counter, expected) \
	(simulator ? assert_int_equal(simulator->counter, expected) : (void)0)

/* copiers.c */
int open_scene(void **state);
int close_scene(void **state);
bool load_xpmem(void);
bool load_gpu(const char *folder);

/* Opens scene.copiers with these engines and meets the owner, in place of an earlier meeting. */
void meet(unsigned allowed);
struct hmem_neighbour *meet_as(const struct greeting *greeting);

/* Leaves a zombie. */
void kill_owner(void);
void reap_owner(void);

struct hmem_far_memory command(struct order order);

/* Runs `work`, which asserts nothing, on a thread where the calls fail. The list ends with -1. */
void with_forbidden(const long *calls, int error, void (*work)(void *arg), void *arg);

/* `offset` is that of the first byte in its buffer. */
void fill_pattern(char *bytes, size_t offset, size_t len, unsigned seed);
void assert_pattern(const char *bytes, size_t offset, size_t len, unsigned seed);

/* copiers_owner.c: the other process. It starts at the first byte, and with NULL has no GPU. */
int serve_as_owner(int line, const char *folder);

/* copiers_device.c */
struct hmem_far_memory far_allocation(size_t len, unsigned seed);
int pull_into(char *device, const struct hmem_far_memory *far, size_t offset, size_t len);

/* Both go through a new allocation on the current device. The second also checks the bytes. */
int try_pull(const struct hmem_far_memory *far, size_t offset, size_t len);
void assert_pulls(const struct hmem_far_memory *far, size_t offset, size_t len, unsigned seed);
void set_switches(struct simgpu_switches switches);
void skip_unless(bool applies, const char *reason);

int run_host_tests(void);
int run_device_tests(const char *name);
int run_cache_tests(const char *name);

#endif
