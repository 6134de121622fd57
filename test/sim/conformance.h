/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files of the conformance test share. Each process tests one library. */
#ifndef HMEM_TEST_CONFORMANCE_H
#define HMEM_TEST_CONFORMANCE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include <cmocka.h>

#include "../../src/device/abi.h"
#include "hmem/client.h"
#include "hmem/symbols.h"
#include "hmem/util.h"

#define PAGE ((size_t)4096)

/* Too large for any driver to cut from a pool. */
#define LARGE (4 * HMEM_MIB)

/* All 0 for an address that is not device memory. */
struct extent {
	uintptr_t base;
	size_t size;
	uint64_t id;
};

/* Those that return int give the runtime's own code. */
struct ipc_calls {
	struct extent (*locate)(const void *addr);
	int (*export)(void *base, struct hmem_ipc_handle *handle);
	int (*open)(struct hmem_ipc_handle handle, pid_t exporter, char **mapped);
	int (*close)(char *mapped);
};

struct beliefs {
	/* Resolves what the plugin does, and asks its questions of a runtime not yet started. */
	const char *(*attach)(void *library);
	int (*run)(void);
	struct ipc_calls ipc;
};

extern const struct beliefs cuda_beliefs;
extern const struct beliefs hip_beliefs;
extern const struct beliefs ze_beliefs;

extern struct hmem_gpu *gpu;

/* For what no document promises, and drivers may differ in. */
void report(const char *question, bool answer);

/* These skip the test if the GPU has no such memory. Nothing is freed before the process ends. */
char *allocate(enum hmem_gpu_memory kind, size_t len);
char *two_mappings(void);

void remap(char *chunk);

/* Page-aligned host memory, and a check that device memory holds the same bytes. */
char *patterned(size_t len);
void assert_on_device(const void *device, const void *expected, size_t len);

/*
 * Checks a 2-D upload, which must have landed when it returns. The rows are not aligned, and the
 * last of them ends the allocation, so that the driver may not demand a whole pitch after it.
 */
struct rows {
	char *device;
	const char *host;
	size_t width, height, device_pitch, host_pitch;
};

void check_2d_upload(void (*upload)(const struct rows *rows));

/* The tests start this program again, with --exporter and the folder, as the other process. */
int run_ipc_tests(const struct ipc_calls *ipc, const char *folder);
int serve_as_exporter(const struct ipc_calls *ipc);

/* These are about copies by the CPU, and are skipped where the machine cannot make them. */
int run_mapping_tests(void);

bool is_open(int fd);
void on_new_thread(void *(*work)(void *), void *arg);

#endif
