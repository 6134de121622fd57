/* SPDX-License-Identifier: BSD-2-Clause */
/* What each target is, and which of them this run takes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig_internal.h"

#define LOOPBACK "127.0.0.1"
#define VERBS_ADDRESS "HMEM_TEST_VERBS_ADDRESS"

enum {
	MR_PLAIN = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED,
	MR_BASIC = MR_PLAIN | FI_MR_PROV_KEY
};

/* The simulated NIC's further modes follow its switches, which a test may change. */
const struct rig_description rig_targets[] = {
	{ ON_NIC_DIRECT, "direct", SIMNIC_PROVIDER, .mr_mode = MR_PLAIN },
	{ ON_NIC_STAGED, "staged", SIMNIC_PROVIDER, .mr_mode = MR_PLAIN },
	{ ON_STRICT_DIRECT, "strict-direct", SIMNIC_PROVIDER, .mr_mode = MR_PLAIN },
	{ ON_STRICT_STAGED, "strict-staged", SIMNIC_PROVIDER, .mr_mode = MR_PLAIN },
	{ ON_BOUND_STAGED, "bound-staged", SIMNIC_PROVIDER, .mr_mode = MR_PLAIN },
	{ ON_RXM, "rxm", "tcp;ofi_rxm", .mr_mode = MR_PLAIN, .source = LOOPBACK },
	{ ON_TCP, "tcp", "tcp", .mr_mode = MR_PLAIN, .source = LOOPBACK },
	{ ON_SHM, "shm", "shm", .mr_mode = MR_PLAIN },
	{ ON_SOCKETS, "sockets", "sockets", .mr_mode = MR_PLAIN, .source = LOOPBACK },
	{ ON_RXD, "rxd", "udp;ofi_rxd", .mr_mode = MR_PLAIN, .source = LOOPBACK },
	{ ON_UDP, "udp", "udp", .mr_mode = MR_PLAIN, .source = LOOPBACK },
	/* Intel's libfabric finds nothing under the layered name. */
	{ ON_VERBS_RXM, "verbs-rxm", "verbs;ofi_rxm", .asked_as = "verbs", .mr_mode = MR_BASIC,
	  .source_variable = VERBS_ADDRESS },
	{ ON_VERBS_RXM_LOCAL, "verbs-rxm-local", "verbs;ofi_rxm", .asked_as = "verbs",
	  .mr_mode = MR_BASIC | FI_MR_LOCAL, .source_variable = VERBS_ADDRESS },
	/* verbs' own CQ refuses the tagged format. */
	{ ON_VERBS_MSG, "verbs-msg", "verbs", .type = FI_EP_MSG, .format = FI_CQ_FORMAT_DATA,
	  .mr_mode = MR_BASIC | FI_MR_LOCAL, .mode = FI_RX_CQ_DATA,
	  .source_variable = VERBS_ADDRESS },
	/* Below this API, efa leaves the device's RDMA unused and gives up its shm for FI_HMEM. */
	{ ON_EFA, "efa", "efa", .mr_mode = MR_BASIC, .api_version = FI_VERSION(1, 18) },
	{ ON_PSM3, "psm3", "psm3", .mr_mode = MR_PLAIN, .mode = FI_CONTEXT },
};

const size_t rig_target_count = HMEM_COUNT(rig_targets);

/* Whether the first `len` bytes of `word` are an item of the comma-separated list. */
static bool is_listed(const char *list, const char *word, size_t len)
{
	while (list && *list) {
		const size_t item = strcspn(list, ",");

		if (item == len && !strncmp(list, word, len))
			return true;
		list += item + (list[item] == ',');
	}
	return false;
}

bool rig_target_is_chosen(const struct rig_description *target)
{
	const char *chosen = getenv("HMEM_TEST_TARGETS");

	if (!chosen)
		return !(target->target & ON_BEDS);
	return is_listed(chosen, target->name, strlen(target->name));
}

bool rig_has_bed(void)
{
	for (size_t i = 0; i < rig_target_count; i++)
		if (rig_targets[i].target & ON_BEDS && rig_target_is_chosen(&rig_targets[i]))
			return true;
	return false;
}

bool rig_chosen_targets_exist(void)
{
	const char *chosen = getenv("HMEM_TEST_TARGETS");
	size_t unknown = 1;

	if (!chosen)
		return true;
	for (const char *comma = chosen; (comma = strchr(comma, ',')); comma++)
		unknown++;
	for (size_t i = 0; i < rig_target_count; i++)
		unknown -= rig_target_is_chosen(&rig_targets[i]);
	if (unknown)
		fprintf(stderr, "HMEM_TEST_TARGETS=%s repeats a name or has an unknown one\n",
			chosen);
	return !unknown;
}

bool rig_provider_goes_direct(const char *provider)
{
	const char *direct = getenv("HMEM_TEST_HMEM_PROVIDER");

	return is_listed(direct, provider, strlen(provider)) ||
	       is_listed(direct, provider, strcspn(provider, ";"));
}

const char *rig_source(const struct rig *rig)
{
	const struct rig_description *target = rig->description;

	return target->source_variable ? getenv(target->source_variable) : target->source;
}

void rig_skip_if(bool condition, const char *reason)
{
	if (!condition)
		return;
	print_message("Skipped: %s\n", reason);
	if (getpid() != rig_process)
		_exit(RIG_EXIT_SKIPPED);
	skip();
}

void rig_skip_like_child(int status)
{
	if (WIFEXITED(status) && WEXITSTATUS(status) == RIG_EXIT_SKIPPED)
		skip();
}
