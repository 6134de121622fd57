/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * long_rma PROVIDER [events]
 *
 * A program for `fi_hmem run`. It writes a long device buffer and reads it back, under manual
 * progress, and prints the peak of its bounce memory. With "events" it asks for FI_RMA_EVENT, and
 * prints the target's counts too. Its status is 77 if the provider has no such endpoint.
 */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "job.h"

#define LONG_LEN (20 * HMEM_MIB)

enum {
	NOT_OFFERED = 77
};

static struct fi_info *find_provider(const char *name, uint64_t caps)
{
	struct fi_info *hints = fi_allocinfo();
	const char *source = strcmp(name, "shm") != 0 ? "127.0.0.1" : NULL;
	struct fi_info *info = NULL;

	assert_non_null(hints);
	hints->caps = caps;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading = FI_THREAD_SAFE;
	hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED;
	hints->fabric_attr->prov_name = strdup(name);
	fi_getinfo(FI_VERSION(1, 15), source, NULL, source ? FI_SOURCE : 0, hints, &info);
	fi_freeinfo(hints);
	/* Asked for "tcp", libfabric would rather layer rxm over it than give nothing. */
	if (!info || strcmp(info->fabric_attr->prov_name, name) != 0)
		exit(NOT_OFFERED);
	return info;
}

static struct fid_cntr *count_remote(const struct node *node, uint64_t access)
{
	struct fid_cntr *cntr;

	OK(fi_cntr_open(node->domain, &(struct fi_cntr_attr){ 0 }, &cntr, NULL));
	OK(fi_ep_bind(node->ep, &cntr->fid, access));
	return cntr;
}

static void open_nodes(struct rig *rig, const char *provider, struct fid_cntr **counter)
{
	for (struct node *node = &rig->a; node <= &rig->b; node++) {
		node->info = find_provider(provider, FI_RMA | (counter ? FI_RMA_EVENT : 0));
		job_open_node(node, job_is_control());
		OK(fi_endpoint(node->domain, node->info, &node->ep, NULL));
		if (counter && node == &rig->b)
			*counter = count_remote(node, FI_REMOTE_WRITE | FI_REMOTE_READ);
		rig_bind(rig, node, node->ep);
	}
	rig->a.peer = rig_address(&rig->a, rig->b.ep);
	rig->b.peer = rig_address(&rig->b, rig->a.ep);
}

static void move(struct rig *rig, struct op *op, enum call_family family, struct fid_cntr *counter)
{
	const uint64_t before = counter ? fi_cntr_read(counter) : 0;

	op_post(rig, rig->a.ep, op, family,
		FI_COMPLETION | (family == CALL_WRITE ? FI_DELIVERY_COMPLETE : 0));
	rig_done(rig, rig->a.cq[TX], op);
	rig_expect_quiet(rig, rig->a.cq[TX]);
	if (counter)
		printf("remote_%s=%" PRIu64 "\n", family == CALL_WRITE ? "writes" : "reads",
		       fi_cntr_read(counter) - before);
}

int main(int argc, char **argv)
{
	static struct rig rig;
	struct fid_cntr *counter = NULL;
	struct op *op;
	char *target;

	if (argc < 2)
		return 2;
	scene_abort_on_failure();
	gpu = hmem_gpu_open_any();
	assert_non_null(gpu);
	rig_remove_shm_regions(getpid());
	open_nodes(&rig, argv[1], argc > 2 ? &counter : NULL);
	op = new_send(&rig, job_is_control() ? HOST : DEVICE, LONG_LEN);
	target = rig_host(&rig, LONG_LEN);
	op->args.remote = rig_expose(&rig, &rig.b, target, LONG_LEN);
	move(&rig, op, CALL_WRITE, counter);
	rig_expect(target, LONG_LEN, op->seed);
	rig_fill(target, LONG_LEN, op->seed + 1);
	move(&rig, op, CALL_READ, counter);
	rig_expect(op->buf, LONG_LEN, op->seed + 1);

	if (rig.a.hook)
		printf("bounce_mib=%" PRIu64 "\n", rig_stats(&rig.a).pinned_peak / HMEM_MIB);
	rig.b.cntr[RX] = counter;
	rig_close(&rig);
	return 0;
}
