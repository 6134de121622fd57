/* SPDX-License-Identifier: BSD-2-Clause */
#include "bed.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int bed_main(const struct rig_test *tests, size_t count)
{
	int failed = 0;

	for (size_t i = 0; i < count; i++)
		failed |= rig_main(&tests[i], 1);
	return failed;
}

bool bed_has_cuda_libfabric(void)
{
	return getenv("HMEM_TEST_CUDA_LIBFABRIC") != NULL;
}

void bed_need_cuda_libfabric(void)
{
	rig_skip_if(!bed_has_cuda_libfabric(), "it needs a libfabric with CUDA support");
}

void bed_need_release(unsigned major, unsigned minor)
{
	char reason[64];

	snprintf(reason, sizeof(reason), "it needs libfabric %u.%u or later", major, minor);
	rig_skip_if(fi_version() < FI_VERSION(major, minor), reason);
}

struct standin_state *bed_standin(void)
{
	struct standin_state *(*state)(void) = dlsym(RTLD_DEFAULT, "standin_state");

	if (!state)
		fail_msg("the stand-in for libibverbs is not preloaded");
	return state ? state() : NULL;
}

void bed_set_efa_shm(bool enabled)
{
	OK(setenv("FI_EFA_ENABLE_SHM_TRANSFER", enabled ? "1" : "0", 1));
}

struct fi_info *bed_hints(const struct rig *rig, const struct bed_request *request)
{
	struct fi_info *hints = fi_allocinfo();

	assert_non_null(hints);
	hints->caps = request->caps;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->mr_mode = request->mr_mode;
	hints->fabric_attr->prov_name =
		strdup(request->provider ? request->provider : rig->provider);
	hints->fabric_attr->name = request->fabric ? strdup(request->fabric) : NULL;
	return hints;
}

static void open_node(struct rig *rig, struct node *node, const struct bed_request *request)
{
	const uint32_t version = request->api_version ? request->api_version : FI_VERSION(1, 18);
	struct fi_av_attr av = { .type = FI_AV_TABLE, .count = 16 };
	struct fi_cq_attr cq = { .format = rig->options.format };
	struct fi_info *hints;

	bed_need_release(FI_MAJOR(version), FI_MINOR(version));
	hints = bed_hints(rig, request);
	OK(fi_getinfo(version, NULL, NULL, 0, hints, &node->info));
	fi_freeinfo(hints);
	OK(fi_fabric(node->info->fabric_attr, &node->wrapped_fabric, NULL));
	node->fabric = node->wrapped_fabric;
	OK(fi_domain(node->fabric, node->info, &node->domain, NULL));
	OK(fi_open_ops(&node->domain->fid, FI_HOOK_HMEM_OPS, 0, (void **)&node->hook, NULL));
	OK(fi_av_open(node->domain, &av, &node->av, NULL));
	for (enum side side = TX; side <= RX; side++)
		OK(fi_cq_open(node->domain, &cq, &node->cq[side], NULL));
	OK(fi_endpoint(node->domain, node->info, &node->ep, NULL));
	rig_bind(rig, node, node->ep);
}

/* lnx's addresses are longer than the rig allows for. */
static fi_addr_t insert_address(const struct node *node, const struct node *peer)
{
	char name[4096] = "";
	size_t len = sizeof(name);
	fi_addr_t addr;

	OK(fi_getname(&peer->ep->fid, name, &len));
	assert_int_equal(fi_av_insert(node->av, name, 1, &addr, 0, NULL), 1);
	return addr;
}

void bed_open(struct rig *rig, const struct bed_request *request)
{
	rig->options =
		(struct rig_options){ .format = request->caps & FI_TAGGED ? FI_CQ_FORMAT_TAGGED :
									    FI_CQ_FORMAT_DATA };
	open_node(rig, &rig->a, request);
	open_node(rig, &rig->b, request);
	rig->a.peer = insert_address(&rig->a, &rig->b);
	rig->b.peer = insert_address(&rig->b, &rig->a);
}

void bed_start_using_gpu(void)
{
	gpu = rig_load_gpu(WITH_CUDA);
	assert_non_null(gpu);
	OK(hmem_gpu_use(gpu, 0));
}

static void transfer(struct rig *rig, const struct node *receiver, fi_addr_t addr, void *from,
		     void *to, size_t len)
{
	static unsigned seed;
	struct fi_context2 contexts[2];

	rig_fill(from, len, ++seed);
	POST(rig, fi_trecv(receiver->ep, to, len, NULL, FI_ADDR_UNSPEC, seed, 0, &contexts[RX]));
	POST(rig, fi_tsend(rig->a.ep, from, len, NULL, addr, seed, &contexts[TX]));
	assert_int_equal(rig_done(rig, receiver->cq[RX], &contexts[RX]).len, len);
	rig_expect(to, len, seed);
	rig_done(rig, rig->a.cq[TX], &contexts[TX]);
}

static fi_addr_t address_of(const struct rig *rig, const struct node *receiver)
{
	return receiver == &rig->a ? insert_address(&rig->a, &rig->a) : rig->a.peer;
}

void bed_transfer(struct rig *rig, void *from, void *to, size_t len)
{
	transfer(rig, &rig->b, rig->a.peer, from, to, len);
}

uint64_t bed_transfer_sizes(struct rig *rig, const struct node *receiver)
{
	const fi_addr_t addr = address_of(rig, receiver);
	char *from = rig_device(rig, HMEM_MIB);
	char *to = rig_device(rig, HMEM_MIB);
	uint64_t count = 0;

	for (size_t len = 16; len <= HMEM_MIB; len *= 16, count++)
		transfer(rig, receiver, addr, from, to, len);
	return count;
}

uint64_t bed_staged_as(const struct node *node, const char *reason)
{
	for (int i = 0; i < FI_HOOK_HMEM_MAX_REASONS; i++) {
		const char *name = node->hook->reason_name(i);

		if (name && !strcmp(name, reason))
			return rig_stats(node).fallbacks[i];
	}
	fail_msg("no reason is named %s", reason);
	return 0;
}
