/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the tests of real providers share, on top of the rig. test/providers/run sets their
 * environment up. HMEM_TEST_CUDA_LIBFABRIC tells them that the libfabric in use supports CUDA.
 */
#ifndef HMEM_TEST_PROVIDERS_BED_H
#define HMEM_TEST_PROVIDERS_BED_H

#include "scene.h"
#include "standin/standin.h"

enum {
	BED_MR_BASIC = FI_MR_ALLOCATED | FI_MR_VIRT_ADDR | FI_MR_PROV_KEY
};

/* What a program asks of fi_getinfo(). Zero is the default for each. */
struct bed_request {
	const char *provider; /* the target's */
	const char *fabric;
	uint32_t api_version; /* 1.18 */
	uint64_t caps;
	int mr_mode;
};

/* Gives each test its own process, as providers read their settings and devices only once. */
int bed_main(const struct rig_test *tests, size_t count);

bool bed_has_cuda_libfabric(void);

/* These skip the test, and say why. */
void bed_need_cuda_libfabric(void);
void bed_need_release(unsigned major, unsigned minor);

/* Fails the test unless the stand-in is preloaded. */
struct standin_state *bed_standin(void);

/* Whether efa reaches peers on its own node through shm. Call it before anything is opened. */
void bed_set_efa_shm(bool enabled);

/* The caller frees them. */
struct fi_info *bed_hints(const struct rig *rig, const struct bed_request *request);

/* rig_open(), for hints that the rig would not give. */
void bed_open(struct rig *rig, const struct bed_request *request);

/* Loads the simulated CUDA and creates a context, in a test that started with no GPU. */
void bed_start_using_gpu(void);

/* Sends a tagged message from node a to node b, and checks its entries and bytes. */
void bed_transfer(struct rig *rig, void *from, void *to, size_t len);

/* The same to either node, from 16 bytes to 1 MiB of new device buffers. Returns the count. */
uint64_t bed_transfer_sizes(struct rig *rig, const struct node *receiver);

/* How many of the node's operations were staged for the reason of this name. */
uint64_t bed_staged_as(const struct node *node, const char *reason);

#endif
