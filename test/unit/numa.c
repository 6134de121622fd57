/* SPDX-License-Identifier: BSD-2-Clause */
/* The NUMA policy of bounce buffers, with a folder of our own in place of sysfs. */
#include <linux/mempolicy.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "hmem/bounce.h"
#include "scene.h"

/* The PCI address of the simulator's device 1. */
#define GPU_FOLDER "/0000:e1:00.0"

enum {
	MAX_NODES = 1024
};

struct policy {
	int mode;
	unsigned long nodes[MAX_NODES / (CHAR_BIT * sizeof(unsigned long))];
};

static struct policy policy_at(const void *addr, unsigned long flags)
{
	struct policy policy = { 0 };

	rig_skip_if(syscall(SYS_get_mempolicy, &policy.mode, policy.nodes, MAX_NODES + 1UL, addr,
			    flags),
		    "memory policies are not available here");
	return policy;
}

static struct policy policy_of_buffer(const char *pci_folder, const char *device)
{
	static struct hmem_counters counters;
	struct hmem_memory memory;
	const struct hmem_bounce_request request = { .len = 100, .memory = &memory };
	struct hmem_bounce_pool pool;
	struct hmem_bounce *bounce;
	struct policy policy;

	hmem_device_init();
	assert_true(hmem_device_query(HMEM_ALL_RUNTIMES, device, &memory));
	hmem_bounce_init(&pool, &(struct hmem_bounce_config){ .counters = &counters,
							      .max_bytes = HMEM_GIB,
							      .pci_folder = pci_folder });
	OK(hmem_bounce_get(&pool, &request, &bounce));
	policy = policy_at(bounce->data, MPOL_F_ADDR);
	hmem_bounce_put(&pool, bounce);
	hmem_bounce_flush(&pool);
	return policy;
}

/* Returns the policy of a buffer for this device, while sysfs has `node` for device 1 alone. */
static struct policy policy_with(struct rig *rig, const char *node, int device)
{
	char root[] = "/tmp/hmem-pci-XXXXXX";
	char folder[sizeof(root) + sizeof(GPU_FOLDER)];
	char path[sizeof(folder) + sizeof("/numa_node")];
	struct policy policy;
	FILE *file;

	assert_non_null(mkdtemp(root));
	snprintf(folder, sizeof(folder), "%s" GPU_FOLDER, root);
	snprintf(path, sizeof(path), "%s/numa_node", folder);
	OK(mkdir(folder, 0700));
	file = fopen(path, "w");
	assert_non_null(file);
	fputs(node, file);
	OK(fclose(file));
	policy = policy_of_buffer(root, scene_device_on(rig, device, 100));
	OK(unlink(path) || rmdir(folder) || rmdir(root));
	return policy;
}

static void need_node_0_and_no_policy(void)
{
	rig_need_simulator();
	rig_skip_if(policy_at(NULL, 0).mode != MPOL_DEFAULT, "the process has a memory policy");
	rig_skip_if(!(policy_at(NULL, MPOL_F_MEMS_ALLOWED).nodes[0] & 1), "node 0 is not allowed");
}

static void a_slab_prefers_the_node_of_its_gpu(struct rig *rig)
{
	struct policy policy;

	need_node_0_and_no_policy();
	policy = policy_with(rig, "0\n", 1);
	assert_int_equal(policy.mode, MPOL_PREFERRED);
	assert_int_equal(policy.nodes[0], 1);
	assert_int_equal(policy_with(rig, "0\n", 2).mode, MPOL_DEFAULT);
}

static void a_gpu_without_a_usable_node_changes_nothing(struct rig *rig)
{
	static const char *const nodes[] = { "-1\n", "", "none\n", "1023\n", "99999999999\n" };

	need_node_0_and_no_policy();
	for (size_t i = 0; i < HMEM_COUNT(nodes); i++)
		assert_int_equal(policy_with(rig, nodes[i], 1).mode, MPOL_DEFAULT);
}

static void the_users_policy_is_not_overridden(struct rig *rig)
{
	const unsigned long node_0 = 1;
	struct policy policy;

	need_node_0_and_no_policy();
	OK(syscall(SYS_set_mempolicy, MPOL_INTERLEAVE, &node_0, 2UL));
	policy = policy_with(rig, "0\n", 1);
	OK(syscall(SYS_set_mempolicy, MPOL_DEFAULT, NULL, 0UL));
	assert_int_not_equal(policy.mode, MPOL_PREFERRED);
}

int main(void)
{
	static const struct rig_test tests[] = {
		RIG_TEST(a_slab_prefers_the_node_of_its_gpu, ON_NIC_STAGED, WITH_ANY),
		RIG_TEST(a_gpu_without_a_usable_node_changes_nothing, ON_NIC_STAGED),
		RIG_TEST(the_users_policy_is_not_overridden, ON_NIC_STAGED),
	};

	return rig_main(tests, HMEM_COUNT(tests));
}
