/* SPDX-License-Identifier: BSD-2-Clause */
/* What the tests of the simulated NIC's profiles share. */
#ifndef HMEM_TEST_PROFILES_PROFILES_H
#define HMEM_TEST_PROFILES_PROFILES_H

#include <stdio.h>

#include "calls.h"
#include "hmem/compat.h"

/* Runs the tests with the NIC under this profile. */
int profile_main(const char *profile, const struct rig_test *tests, size_t count);

bool profile_is(const char *profile);

/* Names the profile's provider, and offers the modes that it demands. rig_open() can follow. */
void profile_select(struct rig *rig);
void profile_open(struct rig *rig, const struct rig_options *options);

/* The number of the node's operations that were staged for the reason of this name. */
uint64_t staged_for(const struct node *node, const char *reason);

/* Checks the reason that the hook gives for staging plain CUDA memory. */
void expect_runtime_staged(const struct node *node, const char *reason);

/* Registers device memory as a GPU-aware program does. The caller closes the MR. */
struct fid_mr *register_device(struct rig *rig, void *buf, size_t len, uint64_t access);

/* Sends a buffer that lies over two mappings from node a, and checks the bytes. */
void send_over_two_mappings(struct rig *rig);

/*
 * Makes the call on node a, on one word for each of its lists, and checks the bytes at both ends.
 * The layout has 'd' for device memory or 'h' for host memory, for the data, the result and the
 * compare value. Returns the call as the NIC last received it.
 */
struct simnic_post exercise_call(struct rig *rig, const struct call *call, const char *layout);

/* Collects what is written to stderr, until capture_end() counts the lines that hold `text`. */
void capture_begin(void);
size_t capture_end(const char *text);

#endif
