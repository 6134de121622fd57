/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The libfabric program that the shell tests run: client ACTION PROVIDER|any
 *
 *	open		opens a domain, without FI_HMEM
 *	offers		asks for FI_HMEM and lists the offers
 *	offers-mr-hmem	the same, agreeing to FI_MR_HMEM
 *	move		asks for FI_HMEM and sends device memory to itself
 *	move-and-exit	the same, and closes nothing
 */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>

#include "hmem/client.h"

#define LEN 65536
#define MUST(call) must(call, #call)

/* Static, so that what is left open on purpose is no leak. */
static struct fi_info *info;
static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_av *av;
static struct fid_cq *cq;
static struct fid_ep *ep;

static void must(ssize_t result, const char *call)
{
	if (result >= 0)
		return;
	fprintf(stderr, "client: %s: %s\n", call, fi_strerror((int)-result));
	exit(1);
}

static void ask(const char *provider, uint64_t caps, int mr_mode)
{
	struct fi_info *hints = fi_allocinfo();
	int ret;

	hints->caps = FI_MSG | caps;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | mr_mode;
	hints->fabric_attr->prov_name = strcmp(provider, "any") ? strdup(provider) : NULL;
	ret = fi_getinfo(FI_VERSION(1, 15), NULL, NULL, 0, hints, &info);
	must(hints->caps == (FI_MSG | caps) ? 0 : -FI_EOTHER, "the hints were changed");
	fi_freeinfo(hints);
	must(ret, "fi_getinfo");
}

static void list_offers(void)
{
	for (const struct fi_info *offer = info; offer; offer = offer->next)
		printf("%s hmem=%d mr_hmem=%d\n", offer->fabric_attr->prov_name,
		       !!(offer->caps & FI_HMEM), !!(offer->domain_attr->mr_mode & FI_MR_HMEM));
}

static void open_domain(void)
{
	MUST(fi_fabric(info->fabric_attr, &fabric, NULL));
	MUST(fi_domain(fabric, info, &domain, NULL));
}

static fi_addr_t open_endpoint(void)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_CONTEXT };
	struct fi_av_attr av_attr = { .type = FI_AV_TABLE };
	char name[256];
	size_t len = sizeof(name);
	fi_addr_t self;

	MUST(fi_av_open(domain, &av_attr, &av, NULL));
	MUST(fi_cq_open(domain, &cq_attr, &cq, NULL));
	MUST(fi_endpoint(domain, info, &ep, NULL));
	MUST(fi_ep_bind(ep, &av->fid, 0));
	MUST(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV));
	MUST(fi_enable(ep));
	MUST(fi_getname(&ep->fid, name, &len));
	MUST(fi_av_insert(av, name, 1, &self, 0, NULL));
	return self;
}

static void send_to_self(fi_addr_t self, const char *from, char *to)
{
	struct fi_cq_entry entry;
	ssize_t ret;

	MUST(fi_recv(ep, to, LEN, NULL, FI_ADDR_UNSPEC, NULL));
	while ((ret = fi_send(ep, from, LEN, NULL, self, NULL)) == -FI_EAGAIN)
		fi_cq_read(cq, NULL, 0);
	must(ret, "fi_send");
	for (int completed = 0; completed < 2; completed++) {
		while ((ret = fi_cq_read(cq, &entry, 1)) == -FI_EAGAIN)
			sched_yield();
		must(ret, "fi_cq_read");
	}
}

static void move(void)
{
	static char sent[LEN];
	static char received[LEN];
	struct hmem_gpu *gpu = hmem_gpu_open_any();
	char *device = gpu ? hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, 2 * LEN) : NULL;

	must(device ? 0 : -FI_ENODEV, "allocating device memory");
	for (int i = 0; i < LEN; i++)
		sent[i] = (char)(i % 251 + 1);
	MUST(hmem_gpu_upload(gpu, device, sent, LEN));
	MUST(hmem_gpu_upload(gpu, device + LEN, received, LEN));
	open_domain();
	send_to_self(open_endpoint(), device, device + LEN);
	MUST(hmem_gpu_download(gpu, received, device + LEN, LEN));
	must(memcmp(sent, received, LEN) ? -FI_EIO : 0, "comparing");
	puts("verified");
}

static void close_all(void)
{
	if (ep) {
		MUST(fi_close(&ep->fid));
		MUST(fi_close(&cq->fid));
		MUST(fi_close(&av->fid));
	}
	if (domain) {
		MUST(fi_close(&domain->fid));
		MUST(fi_close(&fabric->fid));
	}
	fi_freeinfo(info);
}

int main(int argc, char **argv)
{
	const char *action = argv[1];

	if (argc != 3)
		return 2;
	setvbuf(stdout, NULL, _IOLBF, 0);
	ask(argv[2], strcmp(action, "open") ? FI_HMEM : 0,
	    strcmp(action, "offers-mr-hmem") ? 0 : FI_MR_HMEM);
	if (!strcmp(action, "open"))
		open_domain();
	else if (!strncmp(action, "offers", 6))
		list_offers();
	else
		move();
	if (strcmp(action, "move-and-exit") != 0)
		close_all();
	if (ep)
		puts("leaving");
	return 0;
}
