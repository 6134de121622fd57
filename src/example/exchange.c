/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An ordinary libfabric program that happens to keep its buffers on a GPU. It tells libfabric
 * nothing about that, registers nothing, and copies nothing for the network's sake.
 *
 *	fi_hmem run --stats -- exchange PROVIDER
 *
 * Two processes swap messages and verify them. The hmem_gpu_ calls stand for your
 * own cudaMalloc() and cudaMemcpy().
 */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>

#include "hmem/client.h"

#define LARGEST ((size_t)4 << 20)
#define MUST(call) must(call, #call)

struct side {
	int rank;
	int socket; /* to the other side, for addresses */
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	fi_addr_t peer;
};

static void must(ssize_t result, const char *call)
{
	if (result >= 0)
		return;
	fprintf(stderr, "exchange: %s failed with %zd\n", call, result);
	exit(1);
}

static void open_endpoint(struct side *side, const char *provider)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_CONTEXT };
	struct fi_av_attr av_attr = { .type = FI_AV_TABLE };
	struct fi_info *hints = fi_allocinfo();
	struct fi_info *info;

	hints->caps = FI_MSG;
	hints->ep_attr->type = FI_EP_RDM;
	hints->fabric_attr->prov_name = strdup(provider);
	MUST(fi_getinfo(FI_VERSION(1, 15), NULL, NULL, 0, hints, &info));
	MUST(fi_fabric(info->fabric_attr, &side->fabric, NULL));
	MUST(fi_domain(side->fabric, info, &side->domain, NULL));
	MUST(fi_av_open(side->domain, &av_attr, &side->av, NULL));
	MUST(fi_cq_open(side->domain, &cq_attr, &side->cq, NULL));
	MUST(fi_endpoint(side->domain, info, &side->ep, NULL));
	MUST(fi_ep_bind(side->ep, &side->av->fid, 0));
	MUST(fi_ep_bind(side->ep, &side->cq->fid, FI_TRANSMIT | FI_RECV));
	MUST(fi_enable(side->ep));
	fi_freeinfo(info);
	fi_freeinfo(hints);
}

static void meet_peer(struct side *side)
{
	char address[256] = "";
	size_t len = sizeof(address);

	MUST(fi_getname(&side->ep->fid, address, &len));
	MUST(write(side->socket, address, sizeof(address)));
	MUST(read(side->socket, address, sizeof(address)) - 1);
	MUST(fi_av_insert(side->av, address, 1, &side->peer, 0, NULL) - 1);
}

/* Returns the number of completions, 0 or 1. */
static int poll_cq(struct side *side)
{
	struct fi_cq_entry entry;
	const ssize_t count = fi_cq_read(side->cq, &entry, 1);

	if (count == -FI_EAGAIN)
		sched_yield();
	else
		must(count, "fi_cq_read");
	return count > 0;
}

/* This is the point of it all: `out` and `in` are device addresses. */
static void swap(struct side *side, const void *out, void *in, size_t len)
{
	int completed = 0;
	ssize_t ret;

	MUST(fi_recv(side->ep, in, len, NULL, FI_ADDR_UNSPEC, NULL));
	while ((ret = fi_send(side->ep, out, len, NULL, side->peer, NULL)) == -FI_EAGAIN)
		completed += poll_cq(side);
	must(ret, "fi_send");
	while (completed < 2)
		completed += poll_cq(side);
}

static unsigned char pattern(int rank, size_t len, size_t index)
{
	return (unsigned char)(1 + (rank + len + index) % 251);
}

static void swap_all_sizes(struct side *side, struct hmem_gpu *gpu)
{
	void *out = hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, LARGEST);
	void *in = hmem_gpu_alloc(gpu, HMEM_GPU_PLAIN, LARGEST);
	unsigned char *host = malloc(LARGEST);
	size_t verified = 0;

	must(out && in && host ? 0 : -1, "allocating");
	for (size_t len = 1; len <= LARGEST; len *= 2) {
		for (size_t i = 0; i < len; i++)
			host[i] = pattern(side->rank, len, i);
		MUST(hmem_gpu_upload(gpu, out, host, len));
		swap(side, out, in, len);
		MUST(hmem_gpu_download(gpu, host, in, len));
		for (size_t i = 0; i < len; i++, verified++)
			must(host[i] == pattern(!side->rank, len, i) ? 0 : -1, "verifying");
	}
	printf("side %d: verified all %zu bytes received on a %s %s GPU\n", side->rank, verified,
	       hmem_gpu_is_simulated(gpu) ? "simulated" : "real",
	       hmem_runtime_names[hmem_gpu_runtime(gpu)]);
	MUST(hmem_gpu_free(gpu, HMEM_GPU_PLAIN, in));
	MUST(hmem_gpu_free(gpu, HMEM_GPU_PLAIN, out));
	free(host);
}

static void close_endpoint(struct side *side)
{
	char done = 0;

	/* The other side's last send may still need this side to make progress. */
	MUST(write(side->socket, &done, 1));
	while (recv(side->socket, &done, 1, MSG_DONTWAIT) < 0)
		poll_cq(side);
	MUST(fi_close(&side->ep->fid));
	MUST(fi_close(&side->cq->fid));
	MUST(fi_close(&side->av->fid));
	MUST(fi_close(&side->domain->fid));
	MUST(fi_close(&side->fabric->fid));
}

static void run_side(const char *provider, int rank, int socket)
{
	struct side side = { .rank = rank, .socket = socket };
	struct hmem_gpu *gpu = hmem_gpu_open_any();

	must(gpu ? 0 : -1, "finding a GPU");
	open_endpoint(&side, provider);
	meet_peer(&side);
	swap_all_sizes(&side, gpu);
	close_endpoint(&side);
}

int main(int argc, char **argv)
{
	int sockets[2];
	int status = 0;
	pid_t child;

	if (argc != 2) {
		fputs("usage: exchange PROVIDER\n", stderr);
		return 2;
	}
	MUST(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets));
	MUST(child = fork());
	alarm(60); /* in case the other side fails and never answers */
	close(sockets[child != 0]);
	run_side(argv[1], child == 0, sockets[child == 0]);
	if (child)
		MUST(waitpid(child, &status, 0));
	return status != 0;
}
